"""Act on solved tables whose state is the position alone, for one item or many."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import int32, njit, uint32

from policysim.sim.arrays import Ints
from policysim.sim.decisions import Controller
from policysim.sim.lanes import Lanes
from policysim.sim.shop.model import UNLIMITED
from policysim.sim.shop.observation import ShopView


class PositionTable(NamedTuple):
    orders: Ints  # by (phase, position), in lots
    lowest: int  # the first position
    lot: int


def by_position(tables: Sequence[PositionTable], lanes: Lanes) -> Controller:
    """As levels to order up to, which also serves positions below the lowest and between two lots."""
    period, sizes = max(len(table.orders) for table in tables), np.array([table.orders.shape[1] for table in tables])
    each = (
        np.where(orders > 0, (orders + lowest + np.arange(orders.shape[1])) * lot, -UNLIMITED)
        for orders, lowest, lot in tables
    )
    levels = np.hstack([np.resize(level, (period, level.shape[1])) for level in each]).astype(np.int32)
    lots, lowest = np.array([(table.lot, table.lowest) for table in tables]).T
    where = tuple(map(lanes.spread, (sizes.cumsum() - sizes, sizes - 1, lots // 2 - lowest * lots, lots)))
    order = np.empty(lanes.size, np.int32)

    def decide(view: ShopView) -> Ints:
        _order(view.state.position, levels[view.day % period], *where, order)
        return order

    return decide


@njit(cache=True)
def _order(position: Ints, levels: Ints, first: Ints, last: Ints, offset: Ints, lot: Ints, order: Ints) -> None:
    for lane in range(position.size):
        state = max(int32(position[lane] + offset[lane]), int32(0))
        state = state if lot[lane] == 1 else int32(uint32(state) // uint32(lot[lane]))
        order[lane] = max(levels[uint32(first[lane] + min(state, last[lane]))] - position[lane], 0)
