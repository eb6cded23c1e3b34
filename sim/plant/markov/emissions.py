"""How a day's amount is distributed in each state.

Parameters end in an axis of states, or of (state, level). Any axes before that hold several models, which are then
fitted together.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln, ndtr, ndtri, pdtr, xlogy

from policysim.sim.arrays import Array, Floats, Ints
from policysim.sim.plant.markov.levels import Scale
from policysim.sim.streams import Stream, TableSampler

FINE_LEVELS = 48
TAIL = 4.5  # standard deviations
NEGLIGIBLE = 1e-100  # a chance below this becomes 0, since arithmetic on far smaller numbers is very slow


def as_shares(counts: Floats, otherwise: Floats) -> Floats:
    """Along the last axis. A row that counted nothing is left as it was."""
    totals = counts.sum(axis=-1, keepdims=True)
    shares = np.divide(counts, totals, out=otherwise.copy(), where=totals > NEGLIGIBLE)
    shares[shares < NEGLIGIBLE] = 0
    return shares


@dataclass(frozen=True)
class Levels:
    """An amount belongs to the first level whose cut it does not exceed, or else to the last."""

    chances: Floats
    cuts: Floats
    scale: Scale
    FITTED = ("chances",)

    @property
    def means(self) -> Floats:
        return self.chances @ self.scale.means

    @property
    def size(self) -> int:
        """Free parameters for each state."""
        return len(self.cuts)

    def encode(self, amounts: Floats) -> tuple[Floats, Ints]:
        """The observations that can be told apart, and which of them each amount is."""
        return self.scale.means, np.searchsorted(self.cuts, amounts)

    def likelihoods(self, values: Floats) -> tuple[Floats, Floats | None]:
        """By (value, state), and the logarithm of any factor that was taken out of each row."""
        return self.chances.swapaxes(-1, -2), None

    def refitted(self, values: Floats, weights: Floats) -> Self:
        return replace(self, chances=as_shares(weights.swapaxes(-1, -2), self.chances))

    def picked(self, index: Array | int | None) -> Self:
        """Along the first axis: some of several models, or one model's states."""
        return replace(self, chances=self.chances[index])

    def draw(self, states: Ints, stream: Stream) -> Floats:
        levels = np.empty(len(states), np.int32)
        TableSampler(list(self.chances)).draw(stream, 0, states, 0, levels)
        return self.scale.amounts(levels, stream.uniform(1)) if self.scale.has_ranges else self.scale.means[levels]

    def as_levels(self) -> "Levels":
        return self

    def below(self, cuts: Floats) -> Floats:
        """By (state, cut), the chance of no more than that. These must be among its own cuts."""
        return self.chances.cumsum(axis=1)[:, np.searchsorted(self.cuts, cuts)]


def _scaled(logs: Floats) -> tuple[Floats, Floats]:
    """So that an amount far from every state does not underflow in all of them."""
    top = logs[..., 0].copy()
    for state in range(1, logs.shape[-1]):  # far quicker than a maximum along so short an axis
        np.maximum(top, logs[..., state], out=top)
    logs -= top[..., None]
    return np.exp(np.maximum(logs, -400, out=logs), out=logs), top


def _weighted_means(values: Floats, weights: Floats, otherwise: Floats) -> Floats:
    totals = np.ones(len(values)) @ weights
    return np.divide(values @ weights, totals, out=otherwise.copy(), where=totals > NEGLIGIBLE)


@dataclass(frozen=True)
class Poisson:
    means: Floats
    size, FITTED = 1, ("means",)

    def encode(self, amounts: Floats) -> tuple[Floats, Ints]:
        return np.unique(amounts, return_inverse=True)

    def likelihoods(self, values: Floats) -> tuple[Floats, Floats | None]:
        counts, means = values[:, None], np.maximum(self.means[..., None, :], 1e-300)
        return _scaled(xlogy(counts, means) - means - gammaln(counts + 1))

    def refitted(self, values: Floats, weights: Floats) -> Self:
        return replace(self, means=_weighted_means(values, weights, self.means))

    def picked(self, index: Array | int | None) -> Self:
        return replace(self, means=self.means[index])

    def draw(self, states: Ints, stream: Stream) -> Floats:
        return stream.poisson(0, self.means[states]).astype(float)

    def as_levels(self) -> Levels:
        """Each count, or runs of them where there are too many."""
        spreads = TAIL * np.sqrt(self.means)
        tops = np.unique(np.floor(_edges(self.means - spreads, self.means + spreads + 2, 2 * FINE_LEVELS)))
        lows = np.append(tops[0], tops[:-1] + 1)
        return _between(self.below(tops[:-1]), lows, tops)

    def below(self, cuts: Floats) -> Floats:
        return pdtr(cuts, self.means[:, None])


@dataclass(frozen=True)
class Gaussian:
    means: Floats
    deviations: Floats
    least_deviation: float = 1e-9  # or a state could shrink onto one amount, for an infinite likelihood
    size, FITTED = 2, ("means", "deviations")

    def encode(self, amounts: Floats) -> tuple[Floats, Ints]:
        distinct, which = np.unique(amounts, return_inverse=True)
        # Where few amounts repeat, it is quicker to read them in their own order.
        return (distinct, which) if 2 * len(distinct) < len(amounts) else (amounts, np.arange(len(amounts)))

    def likelihoods(self, values: Floats) -> tuple[Floats, Floats | None]:
        logs = values - self.means[..., None]  # by (state, value), which vectorises
        logs *= logs
        logs *= -0.5 / self.deviations[..., None] ** 2
        logs -= np.log(np.sqrt(2 * np.pi) * self.deviations)[..., None]
        return _scaled(logs.swapaxes(-1, -2))

    def refitted(self, values: Floats, weights: Floats) -> Self:
        centre = values.mean()  # so that large amounts keep their variance's digits
        centred, before = values - centre, self.means - centre
        means = _weighted_means(centred, weights, before)
        squares = _weighted_means(centred**2, weights, self.deviations**2 + before**2)
        deviations = np.sqrt(np.maximum(squares - means**2, self.least_deviation**2))
        return replace(self, means=means + centre, deviations=deviations)

    def picked(self, index: Array | int | None) -> Self:
        return replace(self, means=self.means[index], deviations=self.deviations[index])

    def draw(self, states: Ints, stream: Stream) -> Floats:
        return self.means[states] + self.deviations[states] * ndtri(stream.uniform(0).clip(1e-17))

    def as_levels(self) -> Levels:
        """Narrow ranges. What would be negative is 0."""
        tops = _edges(self.means - TAIL * self.deviations, self.means + TAIL * self.deviations, FINE_LEVELS)
        lows = np.append(tops[0], tops[:-1])
        return _between(self.below(tops[:-1]), lows, tops)

    def below(self, cuts: Floats) -> Floats:
        return ndtr((cuts - self.means[:, None]) / self.deviations[:, None])


def _between(below: Floats, lows: Floats, tops: Floats) -> Levels:
    return Levels(np.diff(below, prepend=0, append=1).clip(0), tops[:-1], Scale((lows + tops) / 2, lows, tops))


def _edges(lows: Floats, highs: Floats, count: int) -> Floats:
    """From 0 up, shared equally between the states' spans, so that a narrow state is not lost in a wide one's."""
    fine = np.sort(np.linspace(np.maximum(lows, 0), np.maximum(highs, 0), 8 * count), axis=None)
    return np.unique(fine[np.linspace(0, len(fine) - 1, count).astype(int)])


Emission = Levels | Poisson | Gaussian
