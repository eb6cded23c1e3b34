"""What counts as an order, whichever controller gave it."""

from typing import Any

import numpy as np

from policysim.sim.arrays import Array, Ints
from policysim.sim.errors import DecisionError
from policysim.sim.lanes import Lanes
from policysim.sim.shop.model import UNLIMITED


def checked_order(action: Any, lanes: Lanes, day: int) -> Ints:
    """The action as whole 32-bit units per lane."""
    try:
        order = np.asarray(action)
    except ValueError:  # ragged
        order = np.empty(0, object)
    if order.shape != (lanes.size,) or order.dtype.kind not in "iuf":
        raise DecisionError(
            f"replications {lanes.replications[0]} to {lanes.replications[-1]}, day {day}: the order is "
            f"{_described(action, order)}. Return an array of numbers shaped like shop.on_hand, such as "
            "np.maximum(level - shop.position, 0) or np.full_like(shop.on_hand, 3)."
        )
    if order.dtype.kind == "f":
        _refuse(~np.isfinite(order) | (order != np.floor(order)), order, lanes, day)
    if order.min() < 0:
        _refuse(order < 0, order, lanes, day)
    if order.dtype == np.int32:
        return np.ascontiguousarray(order)
    return np.minimum(order, np.int64(UNLIMITED)).astype(np.int32)


def _described(action: Any, order: Array) -> str:
    if order.dtype.kind == "b":
        return "true or false"
    if order.dtype.kind not in "iuf":
        return "None" if action is None else f"a {type(action).__name__} that does not hold numbers"
    # Most often np.max(x, 0) was written for np.maximum(x, 0), so one number is not spread over the lanes.
    return f"the single number {order}" if order.ndim == 0 else f"an array of shape {order.shape}"


def _refuse(wrong: Array, order: Array, lanes: Lanes, day: int) -> None:
    if wrong.any():
        lane = int(wrong.argmax())
        raise DecisionError(
            f"replication {lanes.replication_of(lane)}, day {day}: the order is {order[lane]}. "
            "It must be a whole number, not negative or NaN."
        )
