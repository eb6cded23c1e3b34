"""Where a shop's goods and customers come from."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from policysim.sim.arrays import Array, Ints
from policysim.sim.lanes import Lanes
from policysim.sim.shop.model import ShopModel
from policysim.sim.shop.state import ShopState
from policysim.sim.streams import Streams, TableSampler


class Supplier(Protocol):
    def deliveries(self, day: int, state: ShopState) -> Iterator[tuple[int, Ints]]:
        """What comes this morning: the day of each open order, and the units of it."""


class Customers(Protocol):
    def demand(self, day: int) -> Ints: ...


class OutsideSupplier:
    """Delivers each order in full on the first open morning after its lead time.

    A random lead time is drawn morning by morning, given that the order has not come yet. The state then holds no
    secret, and orders may overtake each other.
    """

    def __init__(self, model: ShopModel, lanes: Lanes, streams: Streams) -> None:
        self._model = model
        leads = np.unique(model.lead_days).tolist()
        self._lanes_by_lead: dict[int, Array | None] = {
            lead: None if len(leads) == 1 else lanes.spread(model.lead_days == lead, np.bool_) for lead in leads
        }
        self._chances: dict[tuple[int, int], dict[int, float]] = {}
        self._period = len(model.calendar.open_days)
        if len(model.delays) > 1:
            self._stream = streams.open("lead time", lanes)

    def deliveries(self, day: int, state: ShopState) -> Iterator[tuple[int, Ints]]:
        for lead, chosen in self._lanes_by_lead.items():
            if (key := (day % self._period, lead)) not in self._chances:
                self._chances[key] = self._model.arrival_chances(day, lead)
            for age, chance in self._chances[key].items():
                units = state.placed(day - age)
                if chance < 1:
                    units = units * (self._stream.uniform(day, age) < chance)
                yield day - age, units if chosen is None else units * chosen


class RandomCustomers:
    """Independent days, each drawn from its own table."""

    def __init__(self, model: ShopModel, lanes: Lanes, streams: Streams) -> None:
        period = max(demand.period for demand in model.demands)
        days = [[demand.on(day) for demand in model.demands] for day in range(period)]
        distinct = {tuple(map(id, tables)): tables for tables in days}  # a year repeats most of its days
        offsets = {key: place * len(model.demands) for place, key in enumerate(distinct)}
        self._offsets = [offsets[tuple(map(id, tables))] for tables in days]
        self._sampler = TableSampler([table for tables in distinct.values() for table in tables])
        self._tables = lanes.spread(model.demand_index)
        self._stream = streams.open("demand", lanes)
        self._demand = np.empty(lanes.size, np.int32)

    def demand(self, day: int) -> Ints:
        self._sampler.draw(self._stream, day, self._tables, self._offsets[day % len(self._offsets)], self._demand)
        return self._demand


class ReplayedCustomers(RandomCustomers):
    def __init__(self, model: ShopModel, lanes: Lanes, streams: Streams) -> None:
        super().__init__(model, lanes, streams)
        assert model.replay is not None
        self._replay, self._replayed = model.replay, self._demand.reshape(lanes.shape)[: model.replays]

    def demand(self, day: int) -> Ints:
        demand, known = super().demand(day), self._replay[day - 1]
        np.copyto(self._replayed, known, where=known >= 0)
        return demand
