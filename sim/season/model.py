"""A season's resolved parameters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from policysim.sim.arrays import Array, Floats, Ints
from policysim.sim.clock import EVENING_HOUR
from policysim.sim.lanes import id_of

CERTAIN = 2.0**200  # the rate of a prior without variance: no sale moves it, and no draw strays from its mean
PRODUCTS_PER_WORLD = 100_000  # over its replications, so that its arrays stay in the processor's cache
PRODUCT_PERIODS_PER_TASK = 20_000_000


@dataclass(frozen=True)
class Catalogue:
    """An entry per product. Its sales per period are Poisson, at a rate drawn from Gamma(shape, rate)."""

    codes: Array
    ids: Ints
    margin: Floats
    shape: Floats
    rate: Floats

    @classmethod
    def of(cls, codes: list[str], margin: Floats | float, mean: Floats | float, variance: Floats | float) -> Self:
        """In the order of their codes, so that nothing depends on how a file was sorted."""
        order = sorted(range(len(codes)), key=lambda at: (len(codes[at]), codes[at]))
        margins, means, variances = (np.broadcast_to(x, len(codes))[order] for x in (margin, mean, variance))
        ids = np.array([id_of(codes[at]) for at in order])
        return cls(np.array(codes)[order], ids, margins, means, np.ones(len(codes))).with_prior(means, variances)

    def with_prior(self, mean: Floats | float, variance: Floats | float) -> Self:
        rate = np.full(len(self.ids), mean / np.maximum(variance, mean / CERTAIN))
        return replace(self, shape=mean * rate, rate=rate)

    @property
    def mean(self) -> Floats:
        return self.shape / self.rate

    @property
    def variance(self) -> Floats:
        return np.where(self.rate < CERTAIN, self.mean / self.rate, 0.0)


@dataclass(frozen=True)
class SeasonModel:
    catalogue: Catalogue
    slots: int  # no more than there are products
    periods: int
    period_days: int = 7
    lead_periods: int = 0
    swap_cost: float = 0.0
    dispersion: float = 1.0  # the variance of a period's sales over their mean
    fade_per_period: float = 0.0
    fade_per_showing: float = 0.0

    features = frozenset[str]()
    day_ends_hour = EVENING_HOUR

    @property
    def products(self) -> int:
        return len(self.catalogue.ids)

    @property
    def items(self) -> Ints:
        """A lane is a whole assortment. Its products are a further axis of the state."""
        return np.zeros(1, np.int64)

    @property
    def measuring_days(self) -> int:
        return self.periods * self.period_days

    @property
    def replications_per_world(self) -> int:
        return max(PRODUCTS_PER_WORLD // self.products, 1)

    def lanes_per_task(self, days: int) -> int:
        return max(PRODUCT_PERIODS_PER_TASK // (PRODUCTS_PER_WORLD * self.periods), 1) * self.replications_per_world

    @property
    def departures(self) -> list[str]:
        """The ways in which sales are not Poisson at a fixed rate."""
        found = {
            "appeal fades": self.fade_per_period or self.fade_per_showing,
            "sales vary more than Poisson": self.dispersion > 1,
        }
        return [text for text, holds in found.items() if holds]
