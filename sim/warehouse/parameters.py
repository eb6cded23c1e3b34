"""The `[warehouse]` table of a scenario."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from policysim.sim.clock import HOURS_PER_DAY
from policysim.sim.schema import BadKey, Money, Table, Whole
from policysim.sim.warehouse.layout_keys import AnyLayout
from policysim.sim.warehouse.order_keys import AnyOrders, Slotting

MAX_ROBOTS = 1000
MAX_ORDERS_PER_TRIP = 50
Seconds = Annotated[float, Field(ge=0, le=3600)]


def _hour(given: Any) -> Any:
    """A clock time, in quotes or not, as hours."""
    clock = re.fullmatch(r"(\d{1,2}):([0-5]\d)(:00)?", str(given))
    return int(clock[1]) + int(clock[2]) / 60 if clock else given


Hour = Annotated[float, Field(ge=0, le=HOURS_PER_DAY), BeforeValidator(_hour)]
Hours = Annotated[list[Hour], Field(min_length=2, max_length=2)]


class Battery(Table):
    run_hours: Annotated[float, Field(gt=0, le=10_000)]
    charge_minutes: Annotated[float, Field(ge=0, le=10_000)]
    charge_below: Annotated[float, Field(ge=0, le=0.9)] = 0.2
    top_up_minutes: Annotated[float, Field(ge=0, le=10_000)] = 5.0
    chargers: Annotated[Whole, Field(ge=1, le=MAX_ROBOTS)] | None = None

    @model_validator(mode="after")
    def _tops_up_for_long_enough(self) -> Self:
        if 0 < self.top_up_minutes < 0.5:
            raise BadKey("top_up_minutes", "it must be 0, for no topping up, or at least 0.5.")
        return self


class WarehouseParameters(Table):
    layout: AnyLayout
    robots: Annotated[Whole, Field(ge=1, le=MAX_ROBOTS)]
    orders: AnyOrders
    speed_m_per_s: Annotated[float, Field(ge=0.01, le=100)] = 1.5
    pick_seconds: Seconds = 10.0
    drop_seconds: Seconds = 10.0
    orders_per_trip: Annotated[Whole, Field(ge=1, le=MAX_ORDERS_PER_TRIP)] = 1
    units_per_trip: Annotated[Whole, Field(ge=1, le=10**9)] | None = None
    traffic: bool = True
    station_choice: Literal["soonest", "nearest"] = "soonest"
    spacing_m: Annotated[float, Field(ge=0.1, le=1000)] = 1.0
    slotting: Slotting | None = None
    working_hours: Hours | None = None
    battery: Battery | None = None
    robot_cost_per_hour: Money = 0.0
    travel_cost_per_km: Money = 0.0
    late_cost_per_hour: Money = 0.0

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        hours = self.working_hours
        if hours and hours != [0, HOURS_PER_DAY] and hours[0] % HOURS_PER_DAY == hours[1] % HOURS_PER_DAY:
            raise BadKey("working_hours", "they start and end at the same time. Leave this out for a 24-hour day.")
        if self.layout.chargers and self.battery is None:
            raise BadKey("battery", "the layout has chargers, so give a battery: { run_hours, charge_minutes }.")
        if self.layout.chargers and self.battery and self.battery.chargers is not None:
            raise BadKey("battery.chargers", "layout.chargers already lists them. Keep one of the two.")
        return self
