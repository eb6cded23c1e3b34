"""The goods in the warehouse: one stock of units, which become a particular product as they are picked."""

from collections import deque

import numpy as np

from policysim.sim.arrays import Floats, Ints
from policysim.sim.chain.parameters import Chain
from policysim.sim.ledger import Ledger
from policysim.sim.warehouse.fleet import Fleet
from policysim.sim.warehouse.orders import Order

ROUNDOFF = 1e-9  # of a unit, so that 0.29 t at 100 units a tonne makes 29


class Stock:
    """An entry per replication. A day's output comes in at 18:00, before the shops' orders are filled."""

    def __init__(self, terms: Chain, ledger: Ledger) -> None:
        self._terms, self._ledger = terms, ledger
        self.units: Ints = ledger.lanes.spread(terms.opening_stock or 0, np.int64)
        self.unfinished = np.zeros(ledger.lanes.size)  # today's output, and any fraction of a unit from before
        self._held: dict[int, tuple[Fleet, deque[Order]]] = {}
        self._made, self._surplus, self._nights, self._taken = map(ledger.meter, ("made", "surplus", "held", "taken"))
        ledger.price("stock", "held", terms.holding_cost)
        ledger.price("surplus", "surplus", terms.surplus_cost)

    def make(self, tonnes: Floats) -> None:
        self.unfinished += tonnes * self._terms.units_per_tonne

    def take_in(self) -> Ints:
        """The warehouse's own customers who are waiting come first."""
        made = np.floor(self.unfinished + ROUNDOFF)
        self.unfinished -= made
        self._made += made
        self.units += made.astype(np.int64)
        for lane, (fleet, orders) in self._held.items():
            while orders and self._has_taken(lane, orders[0]):
                fleet.queue.release(orders.popleft())
            fleet.call_robot()
        return made.astype(np.int64)

    def take_out(self, units: Ints) -> None:
        self.units -= units
        self._taken += units

    def close(self) -> Ints:
        """What does not fit is sold off, and the rest is charged a night's holding."""
        capacity = self._terms.stock_capacity
        surplus = np.zeros_like(self.units) if capacity is None else np.maximum(self.units - capacity, 0)
        self.units -= surplus
        self._surplus += surplus
        self._nights += self.units
        return surplus

    def serve(self, lane: int, fleet: Fleet, order: Order) -> None:
        """An order of the warehouse's own, which waits in line if the stock is short."""
        held = self._held.setdefault(lane, (fleet, deque()))[1]
        is_in_stock = not held and self._has_taken(lane, order)
        fleet.queue.receive(order, is_in_stock)
        if not is_in_stock:
            held.append(order)

    def _has_taken(self, lane: int, order: Order) -> bool:
        units = sum(order.units)
        if units > self.units[lane]:
            return False
        self.units[lane] -= units
        self._taken[lane] += units
        return True

    def measures(self, days: int) -> dict[str, Floats]:
        made, surplus, taken = (self._ledger.total(name) / days for name in ("made", "surplus", "taken"))
        growth = made - surplus - taken
        return {"made_units_per_day": made, "surplus_units_per_day": surplus, "stock_growth_per_day": growth}
