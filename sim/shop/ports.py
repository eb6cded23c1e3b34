"""Where a shop's goods and customers come from."""

from typing import Protocol

import numpy as np

from policysim.sim.arrays import Array, Ints
from policysim.sim.clock import weekday_of
from policysim.sim.lanes import Lanes
from policysim.sim.shop.model import ShopModel
from policysim.sim.shop.state import ShopState
from policysim.sim.streams import Streams, TableSampler


class Supplier(Protocol):
    def order(self, day: int, quantity: Ints, state: ShopState) -> None:
        """Take tonight's order, and enter it in the pipeline by the day that it will arrive."""


class Customers(Protocol):
    def demand(self, day: int) -> Ints: ...


class FixedDelay:
    """Delivers in full, after each lane's lead time."""

    def __init__(self, model: ShopModel, lanes: Lanes) -> None:
        delays = np.unique(model.lead_days).tolist()
        self._lanes_by_delay: dict[int, Array | bool] = {
            delay: len(delays) == 1 or lanes.spread(model.lead_days == delay, np.bool_) for delay in delays
        }

    def order(self, day: int, quantity: Ints, state: ShopState) -> None:
        for delay, chosen in self._lanes_by_delay.items():
            due = state.arriving(day + delay)
            np.add(due, quantity, out=due, where=chosen)


class RandomCustomers:
    """Independent days, each drawn from its weekday's table."""

    def __init__(self, model: ShopModel, lanes: Lanes, streams: Streams) -> None:
        self._period = max(demand.period for demand in model.demands)
        self._sampler = TableSampler([demand.on(1 + day) for demand in model.demands for day in range(self._period)])
        self._tables = lanes.spread(model.demand_index * self._period)
        self._stream = streams.open("demand", lanes)
        self._demand = np.empty(lanes.size, np.int32)

    def demand(self, day: int) -> Ints:
        self._sampler.draw(self._stream, day, self._tables, weekday_of(day) % self._period, self._demand)
        return self._demand
