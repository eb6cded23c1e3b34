"""Sort a catalogue's priors into the few families that each get a ladder."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from policysim.sim.arrays import Floats, Ints

SUREST_SHAPE = 1e9  # anything surer is solved as this, where single sales still count in floating point
ROOTS = 48  # first shapes in a family's ladder


@dataclass(frozen=True)
class Priors:
    """The distinct (margin, shape, rate) of a catalogue, and how many products have each."""

    margin: Floats
    shape: Floats
    rate: Floats
    counts: Floats
    of_product: Ints

    @classmethod
    def among(cls, margin: Floats, shape: Floats, rate: Floats) -> Self:
        blur = np.minimum(SUREST_SHAPE / shape, 1)
        rows = np.column_stack([margin, shape * blur, rate * blur])
        distinct, of_product, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
        margins, shapes, rates = np.ascontiguousarray(distinct.T)
        return cls(margins, shapes, rates, counts.astype(float), of_product.reshape(-1))

    @property
    def worth(self) -> Floats:
        """The expected margin per period."""
        return self.margin * self.shape / self.rate


@dataclass(frozen=True)
class Family:
    margin: float
    rate: float
    roots: Floats
    counts: Floats  # of products at each root


def each_alone(priors: Priors) -> list[Family]:
    return [
        Family(priors.margin[at], priors.rate[at], priors.shape[at : at + 1], priors.counts[at : at + 1])
        for at in range(len(priors.counts))
    ]


def traits_of(priors: Priors, price: float, periods: int) -> Floats:
    """By prior, logarithms of how sure it is of the margin and how slowly it learns, as far as that matters."""
    sureness, rate = np.minimum(priors.rate / priors.margin, 1e4 / price), np.minimum(priors.rate, 100 * periods)
    return np.column_stack([np.log(sureness), np.log1p(rate)])


def grouped(priors: Priors, traits: Floats, weights: Floats, most: int) -> tuple[list[Family], Ints]:
    """Families with like traits, and each prior's family. Members keep their own expected margin."""
    groups = [np.arange(len(weights))]
    spreads = [_spread(traits, weights)]
    while len(groups) < most and (widths := np.max(spreads, axis=1)).max() > 1e-12 * weights.sum():
        widest = int(widths.argmax())
        members, along = groups.pop(widest), int(spreads.pop(widest).argmax())
        above = traits[members, along] > np.average(traits[members, along], weights=weights[members])
        for part in (members[above], members[~above]):
            groups.append(part)
            spreads.append(_spread(traits[part], weights[part]))

    families, family_of = [], np.empty(len(weights), np.int64)
    for number, members in enumerate(groups):
        log_sureness, log_rate = np.average(traits[members], axis=0, weights=weights[members])
        sureness, rate, family_of[members] = np.exp(log_sureness), np.expm1(log_rate), number
        roots = _roots(priors.worth[members] * sureness, priors.counts[members], weights[members])
        families.append(Family(rate / sureness, rate, *roots))
    return families, family_of


def _spread(traits: Floats, weights: Floats) -> Floats:
    return (weights[:, None] * (traits - np.average(traits, axis=0, weights=weights)) ** 2).sum(axis=0)


def _roots(shapes: Floats, counts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """At most ROOTS of the shapes, closest where they matter most, with the others' counts shared between them."""
    roots = np.unique(shapes)
    if len(roots) > ROOTS:
        roots = np.unique(np.quantile(shapes, np.linspace(0, 1, ROOTS), weights=weights, method="inverted_cdf"))
    place = np.interp(shapes, roots, np.arange(len(roots)))
    below = place.astype(int)
    upper = counts * (place - below)
    shared = np.bincount(below, counts - upper, len(roots) + 1) + np.bincount(below + 1, upper, len(roots) + 1)
    return roots, shared[:-1].astype(float)
