"""A shop's parameters, resolved to numbers."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from policysim.sim.arrays import Ints
from policysim.sim.shop.demand import Demand
from policysim.sim.shop.parameters import ShopParameters

UNLIMITED = 1 << 30  # as a capacity

PerLane = Any  # a number, or an array that broadcasts to (replication, item)


@dataclass(frozen=True, eq=False)
class ShopModel:
    demands: tuple[Demand, ...]
    holding_cost: PerLane
    shortage_cost: PerLane
    order_cost: PerLane = 0.0
    unit_cost: PerLane = 0.0
    stockout_cost: PerLane = 0.0  # per day with unmet demand; how a solver is steered to a limit on those
    lead_days: PerLane = 2
    capacity: PerLane = UNLIMITED
    backorders: PerLane = False
    opening_stock: PerLane = 0
    demand_index: PerLane = 0  # into `demands`
    items: Ints = field(default_factory=lambda: np.zeros(1, np.int64))

    @classmethod
    def of(cls, shop: ShopParameters, demand: Demand) -> "ShopModel":
        return cls(
            demands=(demand,),
            holding_cost=shop.holding_cost,
            shortage_cost=shop.shortage_cost,
            order_cost=shop.order_cost,
            unit_cost=shop.unit_cost,
            lead_days=shop.lead_days,
            capacity=UNLIMITED if shop.capacity is None else shop.capacity,
            backorders=shop.unmet_demand == "backorder",
            opening_stock=shop.opening_stock or 0,
        )

    @property
    def demand(self) -> Demand:
        """For a shop with one item."""
        (demand,) = self.demands
        return demand

    @property
    def features(self) -> frozenset[str]:
        """What a controller must support to run here."""
        present = {
            "backorders": np.any(self.backorders),
            "a capacity": np.any(self.capacity != UNLIMITED),
            "a weekday pattern": any(demand.period > 1 for demand in self.demands),
            "several items": len(self.items) > 1,
        }
        return frozenset(feature for feature, is_present in present.items() if is_present)

    @property
    def bytes_per_lane(self) -> int:
        return 4 * int(np.max(self.lead_days)) + 256

    @property
    def settling_days(self) -> int:
        """The default warm-up: whole weeks, enough to forget an empty start."""
        days = max(28, 5 * self.lead_days, 2 * self.cycle_days)
        if self.backorders and self.spare_supply > 0:
            # The backlog of the first lead time clears only as fast as the capacity allows.
            backlog, variance = self.lead_days * self.demand.means.mean(), self.demand.variances.mean()
            days += min(2 * backlog // self.spare_supply + 4 * variance // self.spare_supply**2, 7300)
        return 7 * math.ceil(days / 7)

    @property
    def spare_supply(self) -> float:
        """The units a day beyond mean demand that the capacity lets through."""
        return round(self.capacity / self.lead_days - float(self.demand.means.mean()), 9)

    def drifts_on(self, quantity: int) -> bool:
        """Whether ordering this much every night lets stock or backorders wander off without end."""
        excess = round(quantity - float(self.demand.means.mean()), 9)
        if excess == 0 and not self.demand.variances.any():
            return False
        return (excess >= 0 and self.capacity == UNLIMITED) or (excess <= 0 and self.backorders)

    @property
    def measuring_days(self) -> int:
        """The default length of a run: whole years, with so many orders that one more or less hardly shows."""
        return 365 * min(max(math.ceil(150 * self.cycle_days / 365), 1), 20)

    @property
    def cycle_days(self) -> float:
        """Roughly the days between orders, up to a year."""
        return min(self.economic_order / self.demand.means.mean(), 365) if 0 < self.economic_order < math.inf else 0.0

    @property
    def economic_order(self) -> float:
        """The classic order quantity for one item, allowing for planned backorders. It only sizes searches."""
        fixed = 2 * self.order_cost * self.demand.means.mean()
        if fixed == 0:
            return 0.0
        rates = [self.holding_cost, self.shortage_cost] if self.backorders else [self.holding_cost]
        best = math.sqrt(fixed * sum(1 / rate for rate in rates)) if all(rates) else math.inf
        return best if self.capacity == UNLIMITED else float(min(best, self.capacity))
