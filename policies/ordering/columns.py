"""The names of a look-up table's columns."""

import numpy as np

from policysim.sim.arrays import Array, Ints
from policysim.sim.clock import DAYS_IN_YEAR, WEEKDAYS
from policysim.sim.shop.model import ShopModel


def monday_first(model: ShopModel) -> list[int]:
    """The phases, from the first evening of the week or year."""
    return [(day + 1 + model.calendar.lead_in) % model.period for day in range(model.period)]


def evening_columns(phases: Ints, model: ShopModel) -> dict[str, Array]:
    """Which evening each row is for."""
    if model.period == 1:
        return {}
    calendar, columns = model.calendar, {}
    days = (phases - 1 - calendar.lead_in) % model.period
    if model.period == DAYS_IN_YEAR and calendar.start:
        columns["date"] = calendar.dates(days + 1 + calendar.lead_in).astype(str)
    elif model.period == DAYS_IN_YEAR:
        columns["week"] = days // 7 + 1
    return columns | {"weekday": np.array(WEEKDAYS)[days % 7]}


def due_columns(pipeline: Ints, first_day: int) -> dict[str, Ints]:
    return {f"due_in_{_days(day)}": due for day, due in enumerate(pipeline, first_day)}


def full_state_names(model: ShopModel, ages: int) -> list[str]:
    """Any backorders, the stock (by days left, with a shelf life), then the open orders from the oldest."""
    stock = [f"lasts_{_days(left)}" for left in range(1, ages + 1)] if model.shelf_life_days else ["on_hand"]
    orders = [f"ordered_{_days(age)}_ago" for age in range(model.longest_wait - 1, 0, -1)]
    return ["backorders"] * model.backorders + stock + (["on_order"] if len(orders) == 1 else orders)


def _days(count: int) -> str:
    return f"{count}_day{'s' * (count > 1)}"
