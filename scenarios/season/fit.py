"""Fit a season's prior, dispersion and fading to last season's sales.

Fading and dispersion are judged within each product, so they do not depend on the prior. The prior then matches the
mean and variance of the products' rates, less the part of that variance which is only chance.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from policysim.scenarios.season.sales import Sales, known_sales
from policysim.scenarios.season.sales_table import read_sales_table
from policysim.sim.arrays import Array, Floats, Ints
from policysim.sim.errors import InputError
from policysim.sim.season.parameters import MAX_DISPERSION, MEANS, SalesHistory, most_variance

# A season gets fading or extra variance, and so loses its bound, only if the history plainly shows them.
TREND_ERRORS, LEAST_TREND = 2.0, 0.1  # standard errors, and the logarithm of the change over the whole history
DISPERSION_ERRORS, LEAST_DISPERSION = 3.0, 1.1
STEEPEST = 3.0  # the logarithm of one period's change


@dataclass(frozen=True)
class SeasonFit:
    mean: float  # of the products' sales per period, before any fading
    variance: float
    dispersion: float
    fade: float  # a share, per period or showing
    fade_by: Literal["period", "showing"]
    growth: float  # where sales clearly rose instead, by this share a period
    is_floored: bool  # the variance is the least that the history cannot rule out
    rates: Floats  # each product's estimate
    exposures: Floats  # and the periods that it rests on, weighed by the appeal left in them
    sales: Sales

    def over(self, days: int) -> Self:
        """For periods of another length than the history's."""
        times = days / (self.sales.period_days or days)
        return replace(
            self,
            mean=self.mean * times,
            variance=self.variance * times**2,
            fade=1 - (1 - self.fade) ** times,
            rates=self.rates * times,
            exposures=self.exposures / times,
        )


def fit_history(content: bytes, source: SalesHistory) -> SeasonFit:
    sales = known_sales(read_sales_table(content, source), source)
    _, product = np.unique(sales.spans["product"], return_inverse=True)
    if product.max() == 0:
        raise InputError("it has sales of one product. A prior describes how products differ, so it needs several.")
    time, length, units = (sales.spans[name].to_numpy() for name in ("time", "length", "units"))
    totals: Array = np.bincount(product, units)

    slope, error = _trend(product, time, length, units)
    slope *= bool(abs(slope) > TREND_ERRORS * error and abs(slope) * np.ptp(time) > LEAST_TREND)
    dispersion = _dispersion(product, units, _expected(product, length * np.exp(slope * (time - time.mean())), totals))

    launches = np.full(len(totals), np.inf)
    np.minimum.at(launches, product, time - (length - 1) / 2)
    # The first figure of running totals, and a first jump, hide a period of sales.
    ages = {"period": time, "showing": time - launches[product] + sales.is_cumulative}
    exposures: dict[str, Array] = {
        by: np.bincount(product, length * np.exp(min(slope, 0) * age)) for by, age in ages.items()
    }
    # The wrong reading makes late starters look unlike the others. If all start together, the two are the same.
    spreads = {by: np.std(totals / exposure) / np.mean(totals / exposure) for by, exposure in exposures.items()}
    fade_by = source.fade_by or ("showing" if spreads["showing"] < 0.95 * spreads["period"] else "period")
    rates = totals / exposures[fade_by]
    mean, variance, floor = _moments(rates, exposures[fade_by], dispersion)
    if not MEANS[0] <= mean <= MEANS[1]:
        raise InputError(f"its products sell {mean:,.3g} a period on average, and the limit is {MEANS[1]:,.0f}.")
    return SeasonFit(
        mean,
        min(max(variance, floor), most_variance(mean)),
        dispersion,
        -math.expm1(min(slope, 0)) + 0.0,
        fade_by,
        math.expm1(max(slope, 0)),
        variance < floor,
        rates,
        exposures[fade_by],
        sales,
    )


def _expected(product: Ints, weights: Floats, totals: Array) -> Floats:
    return weights * (totals / np.bincount(product, weights))[product]


def _trend(product: Ints, time: Floats, length: Floats, units: Floats) -> tuple[float, float]:
    """The slope of log sales over time, by Poisson likelihood given each product's total, and its standard error."""
    totals, slope, steepest = np.bincount(product, units), 0.0, min(STEEPEST, 200 / max(float(np.ptp(time)), 1))
    for _ in range(50):
        weights = length * np.exp(slope * (time - time.mean()))
        centred = time - (np.bincount(product, weights * time) / np.bincount(product, weights))[product]
        expected = _expected(product, weights, totals)
        information, scores = expected @ centred**2, (units - expected) * centred
        if information < 1e-9:
            return 0.0, math.inf
        step = np.clip(scores.sum() / information, -steepest / 10, steepest / 10)
        slope = float(np.clip(slope + step, -steepest, steepest))
        if abs(step) < 1e-10:
            break
    # Products stray from the trend in their own ways, and a good week lifts them all.
    by_product, by_period = np.bincount(product, scores), np.bincount(np.rint(time - time.min()).astype(int), scores)
    return slope, float(math.sqrt(max(information, by_product @ by_product, by_period @ by_period)) / information)


def _dispersion(product: Ints, units: Floats, expected: Floats) -> float:
    """Pearson's statistic over its degrees of freedom."""
    sold = expected > 0
    freedom = sold.sum() - len(np.unique(product[sold]))
    if freedom < 1:
        return 1.0
    ratio = float(((units[sold] - expected[sold]) ** 2 / expected[sold]).sum() / freedom)
    is_clear = ratio > max(1 + DISPERSION_ERRORS * math.sqrt(2 / freedom), LEAST_DISPERSION)
    return min(ratio, MAX_DISPERSION) if is_clear else 1.0


def _moments(rates: Floats, exposures: Floats, dispersion: float) -> tuple[float, float, float]:
    """The mean and variance of the true rates, and how large that variance could be without showing."""
    count, weights = len(rates), exposures
    for _ in range(5):  # a product that was seen briefly counts for less
        mean = float(np.average(rates, weights=weights))
        noise = dispersion * mean / exposures
        variance = float(np.average((rates - mean) ** 2 * count / (count - 1) - noise, weights=weights))
        floor = float(np.average(noise, weights=weights)) * math.sqrt(2 / (count - 1))
        weights = 1 / (max(variance, floor) + noise)
    return mean, variance, floor
