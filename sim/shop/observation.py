"""What the manager knows at 18:00."""

from collections.abc import Callable
from itertools import count

import numpy as np

from policysim.sim.arrays import Array, Floats, Ints
from policysim.sim.clock import weekday_of
from policysim.sim.lanes import Lanes
from policysim.sim.shop.model import UNLIMITED, ShopModel
from policysim.sim.shop.state import ShopState


class ShopView:
    """The live state, for the built-in controllers, which only read it."""

    __slots__ = ("day", "state")

    def __init__(self, state: ShopState, day: int) -> None:
        self.state, self.day = state, day

    @property
    def on_hand(self) -> Ints:
        return np.maximum(self.state.net_stock, 0)

    @property
    def backorders(self) -> Ints:
        return np.maximum(-self.state.net_stock, 0)

    @property
    def on_order(self) -> Ints:
        return self.state.position - self.state.net_stock

    @property
    def pipeline(self) -> Ints:
        """Row k arrives in k + 1 days. Tonight's order would be the next row."""
        return np.roll(self.state.pipeline, -(self.day + 1), axis=0)[:-1]


class ShopObservation:
    """The copy that a user's controller gets: arrays with one entry per lane, and nothing about the future."""

    def __init__(self, view: ShopView, model: ShopModel, lanes: Lanes, uniform: Callable[[int, int], Floats]) -> None:
        self.day = view.day
        self.weekday = weekday_of(view.day)
        # 64 bits, so that users' arithmetic does not overflow.
        self.on_hand = view.on_hand.astype(np.int64)
        self.on_order = view.on_order.astype(np.int64)
        self.backorders = view.backorders.astype(np.int64)
        self.position = view.state.position.astype(np.int64)
        self.pipeline = view.pipeline.T.astype(np.int64)
        self.sales = view.state.sales.astype(np.int64)
        self.replication = lanes.spread(lanes.replications[:, None], np.int64)
        self.lead_days = lanes.spread(model.lead_days, np.int64)
        self.capacity: Array = lanes.spread(np.where(model.capacity == UNLIMITED, np.inf, model.capacity), float)
        self._uniform, self._draws = uniform, count()

    def random(self) -> Floats:
        """A fresh number in [0, 1) per lane, on the policy's own repeatable stream."""
        return self._uniform(self.day, next(self._draws))
