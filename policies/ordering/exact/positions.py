"""Act on solved tables whose state is the position alone, for one item or many."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import int32, njit, uint32

from policysim.sim.arrays import Ints
from policysim.sim.decisions import Controller
from policysim.sim.shop.model import UNLIMITED


class PositionTable(NamedTuple):
    orders: Ints  # by (phase, position), in lots
    lowest: int  # the first position
    lot: int


def by_position(tables: Sequence[PositionTable]) -> Controller:
    """As levels to order up to, which also serves positions below the lowest and between two lots."""
    period, sizes = max(len(table.orders) for table in tables), np.array([table.orders.shape[1] for table in tables])
    each = (
        np.where(orders > 0, (orders + lowest + np.arange(orders.shape[1])) * lot, -UNLIMITED)
        for orders, lowest, lot in tables
    )
    levels = np.hstack([np.resize(level, (period, level.shape[1])) for level in each]).astype(np.int32)
    lots, lowest = np.array([(table.lot, table.lowest) for table in tables]).T
    items = np.column_stack([sizes.cumsum() - sizes, sizes - 1, lots // 2 - lowest * lots, lots]).astype(np.int32)
    return lambda view: _orders(view.state.position, levels[view.day % period], items)


@njit(cache=True)
def _orders(position: Ints, levels: Ints, items: Ints) -> Ints:
    orders, step = np.empty_like(position), uint32(len(items))
    for item in range(step):
        first, last, offset, lot = items[item, 0], items[item, 1], items[item, 2], items[item, 3]
        for row in range(uint32(position.size) // step):
            lane = uint32(row * step + item)
            state = max(int32(position[lane] + offset), int32(0))
            state = state if lot == 1 else int32(uint32(state) // uint32(lot))
            orders[lane] = max(levels[uint32(first + min(state, last))] - position[lane], 0)
    return orders
