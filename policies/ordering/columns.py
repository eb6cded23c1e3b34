"""The names of a look-up table's columns."""

import numpy as np

from policysim.sim.arrays import Array, Ints
from policysim.sim.clock import WEEKDAYS
from policysim.sim.shop.model import ShopModel


def monday_first(period: int) -> list[int]:
    """The phases, from the evening of day 1."""
    return [(day + 1) % period for day in range(period)]


def evening_columns(phases: Ints, period: int) -> dict[str, Array]:
    """Which evening each row is for."""
    days = (phases - 1) % period
    columns = {"week_of_run": days // 7 + 1, "weekday": np.array(WEEKDAYS)[days % 7]}
    return dict(list(columns.items())[2 - (period > 1) - (period > 7) :])


def due_columns(pipeline: Ints, first_day: int) -> dict[str, Ints]:
    return {f"due_in_{_days(day)}": due for day, due in enumerate(pipeline, first_day)}


def full_state_names(model: ShopModel, ages: int) -> list[str]:
    """Any backorders, the stock (by days left, with a shelf life), then the open orders from the oldest."""
    stock = [f"lasts_{_days(left)}" for left in range(1, ages + 1)] if model.shelf_life_days else ["on_hand"]
    orders = [f"ordered_{_days(age)}_ago" for age in range(model.longest_wait - 1, 0, -1)]
    return ["backorders"] * model.backorders + stock + (["on_order"] if len(orders) == 1 else orders)


def _days(count: int) -> str:
    return f"{count}_day{'s' * (count > 1)}"
