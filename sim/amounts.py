"""What counts as an order or a booking, whichever controller gave it."""

from typing import Any, NamedTuple

import numpy as np

from policysim.sim.arrays import Array, Ints
from policysim.sim.errors import DecisionError
from policysim.sim.lanes import Lanes

MOST = 1 << 30  # any more counts as this


class Wording(NamedTuple):
    noun: str
    like: str  # an array of the observation
    examples: str


def checked_amounts(action: Any, lanes: Lanes, day: int, wording: Wording) -> Ints:
    """The action as whole 32-bit units per lane."""
    try:
        amounts = np.asarray(action)
    except ValueError:  # ragged
        amounts = np.empty(0, object)
    if amounts.shape != (lanes.size,) or amounts.dtype.kind not in "iuf":
        raise DecisionError(
            f"replications {lanes.replications[0]} to {lanes.replications[-1]}, day {day}: the {wording.noun} is "
            f"{_described(action, amounts)}. Return an array of numbers shaped like {wording.like}, such as "
            f"{wording.examples}."
        )
    if amounts.dtype.kind == "f":
        _refuse(~np.isfinite(amounts) | (amounts != np.floor(amounts)), amounts, lanes, day, wording)
    if amounts.min() < 0:
        _refuse(amounts < 0, amounts, lanes, day, wording)
    if amounts.dtype == np.int32:
        return np.ascontiguousarray(amounts)
    return np.minimum(amounts, np.int64(MOST)).astype(np.int32)


def _described(action: Any, amounts: Array) -> str:
    if amounts.dtype.kind == "b":
        return "true or false"
    if amounts.dtype.kind not in "iuf":
        return "None" if action is None else f"a {type(action).__name__} that does not hold numbers"
    # Most often np.max(x, 0) was written for np.maximum(x, 0), so one number is not spread over the lanes.
    return f"the single number {amounts}" if amounts.ndim == 0 else f"an array of shape {amounts.shape}"


def _refuse(wrong: Array, amounts: Array, lanes: Lanes, day: int, wording: Wording) -> None:
    if wrong.any():
        lane = int(wrong.argmax())
        raise DecisionError(
            f"replication {lanes.replication_of(lane)}, day {day}: the {wording.noun} is {amounts[lane]}. "
            "It must be a whole number, not negative or NaN."
        )
