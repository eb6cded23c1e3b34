"""A Gamma belief about the demand rate, learned from sales that an empty shelf may cut short.

A day on which stock was left shows the demand. A day that sold out shows only that demand was at least the sales, so
the belief moves to the Gamma with the mean and variance that this implies. Taking such sales for demand would lower
the estimate, then the stock, then the sales, without end.
"""

import math
from statistics import NormalDist

import numpy as np
from numba import njit

from policysim.sim.arrays import Array, Floats, Ints

PRIOR_SHAPE = 1.0  # the first guess counts for as much as one sale
TOO_UNLIKELY = 1e-5  # a streak of sell-outs that the belief gave this chance shows it to be wrong
SHAKEN = 0.25  # the share of its evidence that it then keeps, each day that the streak goes on
NEGLIGIBLE = 1e-9


class RateBelief:
    """The rate is a multiple of the first guess. Demand has variance mean + dispersion x mean^2."""

    def __init__(self, lanes: int, dispersion: float, memory_days: float | None) -> None:
        self._beliefs = np.repeat([[PRIOR_SHAPE], [PRIOR_SHAPE], [1.0]], lanes, axis=1)
        self._shape, self._exposure, _chance_of_streak = self._beliefs
        self._dispersion, self._retention = dispersion, 1 - 1 / (memory_days or math.inf)
        self._days = 0

    @property
    def mean(self) -> Floats:
        return self._shape / self._exposure

    @property
    def optimistic(self) -> Floats:
        """The quantile 1 - 1 / days, as in Bayes-UCB, by Wilson and Hilferty's approximation.

        It leaves out the first guess, which must not be what stops a product from being tried.
        """
        ninth = 1 / (9 * self._shape)
        root = 1 - ninth + NormalDist().inv_cdf(1 - 1 / (self._days + 10)) * np.sqrt(ninth)
        return self._shape * root * root * root / np.maximum(self._exposure - PRIOR_SHAPE, 1e-9)

    def observe(self, guessed_mean: float, units: Ints, sold_out: Array) -> None:
        self._days += 1
        if guessed_mean > 0:
            _update(self._beliefs, guessed_mean, self._dispersion, self._retention, units, sold_out)


@njit(cache=True)
def _update(beliefs: Floats, guessed: float, dispersion: float, retention: float, units: Ints, sold_out: Array) -> None:
    for lane in range(beliefs.shape[1]):
        events, exposure, streak = beliefs[0, lane], beliefs[1, lane], beliefs[2, lane]
        if sold_out[lane] and not units[lane]:
            continue  # an empty shelf says nothing
        kept = max(SHAKEN if streak < TOO_UNLIKELY else retention, min(PRIOR_SHAPE / events, 1.0))
        events, exposure = events * kept, exposure * kept
        mean = guessed * events / exposure
        chance, demand, doubt = 1.0, float(units[lane]), 0.0
        if sold_out[lane]:
            chance, demand, doubt = at_least(
                units[lane], mean, mean + mean**2 * (dispersion + (1 + dispersion) / events)
            )
        noise = 1 + dispersion * mean  # an overdispersed day counts for that much less
        events, exposure = events + demand / noise, exposure + guessed / noise
        shrink = events / (events + doubt / noise**2)
        beliefs[0, lane], beliefs[1, lane] = events * shrink, exposure * shrink
        beliefs[2, lane] = streak * chance if sold_out[lane] else 1.0


@njit(cache=True)
def at_least(least: int, mean: float, variance: float) -> tuple[float, float, float]:
    """The chance that a negative binomial is at least `least`, and its mean and variance if it is."""
    lot = max(min(math.sqrt(variance) / 50, variance / mean / 2), 1.0)  # a wide one is summed in lots
    mean, variance, units = mean / lot, variance / lot**2, max(round(least / lot), 1)
    failure, size = 1 - mean / variance, mean**2 / (variance - mean)
    upwards = units > mean  # whichever tail is the shorter
    units -= not upwards
    log_ways = math.lgamma(units + size) - math.lgamma(size) - math.lgamma(units + 1)
    nearest = math.exp(log_ways + size * math.log1p(-failure) + units * math.log(failure))
    term, share, first, second = 1.0, 0.0, 0.0, 0.0  # relative to the nearest value's chance
    while term > NEGLIGIBLE * share:
        share, first, second = share + term, first + term * (units - mean), second + term * (units - mean) ** 2
        if upwards:
            term *= failure * (units + size) / (units + 1)
        else:
            term *= units / (failure * (units - 1 + size)) if units else 0.0
        units += 1 if upwards else -1
    chance = nearest * share
    if not upwards:
        share, first, second = 1 - chance, -nearest * first, variance - nearest * second
    spread = max(second / share - (first / share) ** 2, 0.0)
    return chance if upwards else share, (mean + first / share) * lot, spread * lot**2
