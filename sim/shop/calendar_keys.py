"""Weekdays, dates, seasons and promotions, as a scenario gives them."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from policysim.sim.clock import DAY_NAMES, DAYS_IN_YEAR
from policysim.sim.schema import Table, Weight, Whole

Factor = Annotated[float, Field(ge=0, le=1000)]


def _weekday(name: Any) -> Any:
    if not isinstance(name, str):
        return name
    matches = [day[:3] for day in DAY_NAMES if len(name.strip()) > 2 and day.startswith(name.strip().capitalize())]
    return matches[0] if matches else name


def _day(text: Any) -> Any:
    """ISO dates only: others are read differently in different countries."""
    try:
        return date.fromisoformat(text) if isinstance(text, str) else text
    except ValueError:
        raise ValueError(f"write a date as year-month-day, such as 2027-12-25, not {text!r}.") from None


Weekday = Annotated[Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], BeforeValidator(_weekday)]
Day = Annotated[date, Field(ge=date(1900, 1, 1), le=date(2200, 1, 1)), BeforeValidator(_day)]


class Span(Table):
    start: Day
    days: Annotated[Whole, Field(ge=1, le=DAYS_IN_YEAR)]


class Promotion(Span):
    factor: Factor


def _is_a_season(weights: list[float]) -> list[float]:
    if len(weights) not in (0, 12, 52):
        raise ValueError(f"give 12 monthly weights or 52 weekly ones, not {len(weights)}.")
    if weights and not any(weights):
        raise ValueError("all the weights are 0. Give some part of the year some demand.")
    return weights


DayOrSpan = Annotated[
    Annotated[Day, Tag("one day")] | Annotated[Span, Tag("several")],
    Discriminator(lambda given: "several" if isinstance(given, dict | Span) else "one day"),
]
Season = Annotated[list[Weight], AfterValidator(_is_a_season)]
