"""When a shop trades, orders and takes deliveries, and how the year moves its demand."""

import math
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from policysim.sim.arrays import Array, Floats
from policysim.sim.clock import DAYS_IN_YEAR, WEEKDAYS
from policysim.sim.errors import InputError
from policysim.sim.shop.parameters import ShopParameters

NEW_YEAR_MONDAY = date(2029, 1, 1)  # any year that starts on a Monday gives the months their days


@dataclass(frozen=True)
class Calendar:
    """Each pattern starts on day 1 and repeats: it has 1, 7 or 364 entries."""

    open_days: tuple[bool, ...] = (True,)
    order_nights: tuple[bool, ...] = (True,)

    @classmethod
    def of(cls, shop: ShopParameters) -> "Calendar":
        weekday = np.array([WEEKDAYS[day % 7] for day in range(DAYS_IN_YEAR)])
        holiday = np.isin(np.arange(DAYS_IN_YEAR), [_place_in_run(shop, day) for day in shop.closed_dates])
        is_open = ~np.isin(weekday, shop.closed_weekdays) & ~holiday
        orders = is_open if shop.order_weekdays is None else np.isin(weekday, shop.order_weekdays) & ~holiday
        if not (is_open.any() and orders.any()):
            raise InputError("shop.closed_dates: no day is left on which to trade and to order.")
        return cls(tuple(shortest(is_open).tolist()), tuple(shortest(orders).tolist()))

    @property
    def period(self) -> int:
        return max(len(self.open_days), len(self.order_nights))

    def is_open(self, day: int) -> bool:
        return self.open_days[(day - 1) % len(self.open_days)]

    def can_order(self, day: int) -> bool:
        return self.order_nights[(day - 1) % len(self.order_nights)]

    def next_open(self, day: int) -> int:
        """That day, or the first open one after it."""
        while not self.is_open(day):
            day += 1
        return day

    def next_order(self, day: int) -> int:
        """That evening, or the first after it that takes orders."""
        while not self.can_order(day):
            day += 1
        return day

    @property
    def longest_closure(self) -> int:
        return max(self.next_open(day) - day for day in range(len(self.open_days)))

    @property
    def longest_gap(self) -> int:
        """Days from one order night to the next."""
        return 1 + max(self.next_order(day) - day for day in range(len(self.order_nights)))


def demand_factors(shop: ShopParameters) -> Floats:
    """What the season and the promotions multiply demand by, from day 1 on."""
    factors = np.ones(DAYS_IN_YEAR)
    if shop.season:
        months = [(NEW_YEAR_MONDAY + timedelta(day)).month - 1 for day in range(DAYS_IN_YEAR)]
        weights = np.array(shop.season)[months if len(shop.season) == 12 else np.arange(DAYS_IN_YEAR) // 7]
        if np.ptp(weights):
            factors = np.roll(weights / weights.mean(), -_first_day(shop))
    for promotion in shop.promotions:
        factors[(_place_in_run(shop, promotion.start) + np.arange(promotion.days)) % DAYS_IN_YEAR] *= promotion.factor
    return shortest(factors)


def shortest(pattern: Array) -> Array:
    """A year's pattern as one day's or one week's, if that is all there is to it."""
    period = next(
        days for days in (1, 7, len(pattern)) if np.array_equal(pattern, np.resize(pattern[:days], len(pattern)))
    )
    return pattern[:period]


def _place_in_year(day: date) -> int:
    """By ISO week and weekday, so that a Friday stays a Friday. Week 53 counts as week 1."""
    _, week, weekday = day.isocalendar()
    return (7 * (week - 1) + weekday - 1) % DAYS_IN_YEAR


def _first_day(shop: ShopParameters) -> int:
    return 0 if shop.start_date is None else 7 * math.floor(_place_in_year(shop.start_date) / 7)


def _place_in_run(shop: ShopParameters, day: date) -> int:
    return (_place_in_year(day) - _first_day(shop)) % DAYS_IN_YEAR
