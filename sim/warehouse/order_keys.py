"""Orders and slotting, as a scenario gives them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from policysim.sim.clock import HOURS_PER_DAY
from policysim.sim.schema import BadKey, FileFormat, Table, Whole
from policysim.sim.warehouse.layout_keys import Names

MAX_LINES = 500  # of one order
Minutes = Annotated[float, Field(ge=0, le=1_000_000)]
Profile = Annotated[list[Annotated[float, Field(ge=0, le=1e15)]], Field(min_length=24, max_length=HOURS_PER_DAY)]


class Orders(Table):
    due_minutes: Minutes = 60.0
    rush_share: Annotated[float, Field(ge=0, le=1)] = 0.0
    rush_due_minutes: Minutes | None = None
    hourly_profile: Profile | None = None

    @model_validator(mode="after")
    def _some_hour_has_orders(self) -> Self:
        if self.hourly_profile is not None and not any(self.hourly_profile):
            raise BadKey("hourly_profile", "all 24 weights are 0. Give some hour some orders.")
        return self


class PoissonOrders(Orders):
    kind: Literal["poisson"]
    per_hour: Annotated[float, Field(ge=0, le=50_000)]
    mean_lines: Annotated[float, Field(ge=1, le=100)] = 1.0
    products: Annotated[Whole, Field(ge=1, le=1_000_000)] | None = None
    top_fifth_share: Annotated[float, Field(ge=0.2, le=0.99)] = 0.2


class PlaceColumns(FileFormat):
    """How a file says where a product lies: by a place's name, by aisle and cell, or by coordinates."""

    file: str
    where: dict[str, str | list[str]] = Field(default_factory=dict)
    product: str | None = None
    location: str | None = None
    aisle: str | None = None
    cell: str | None = None
    aisle_names: Names = Field(default_factory=list)
    numbered_from: Annotated[Whole, Field(ge=0, le=1_000_000)] = 0
    cells_per_position: Annotated[Whole, Field(ge=1, le=1000)] = 1
    coordinates: Annotated[Names, Field(max_length=2)] = Field(default_factory=list)
    origin_m: Annotated[list[float], Field(min_length=2, max_length=2)] = Field(default_factory=lambda: [0.0, 0.0])

    @model_validator(mode="after")
    def _places_in_one_way(self) -> Self:
        if (self.aisle is None) != (self.cell is None):
            raise BadKey("cell" if self.aisle else "aisle", "aisle and cell go together. Name both columns.")
        ways = [key for key in ("location", "aisle", "coordinates") if getattr(self, key)]
        if len(ways) > 1:
            raise BadKey(ways[1], f"{ways[0]} already says where the products are. Keep one of the two.")
        needs = dict.fromkeys(("aisle_names", "numbered_from", "cells_per_position"), "aisle")
        for key, column in (needs | {"origin_m": "coordinates"}).items():
            if key in self.model_fields_set and column not in ways:
                raise BadKey(key, f"this has no effect without `{column}`. Name that column, or leave this out.")
        return self


class ReplayedOrders(Orders, PlaceColumns):
    kind: Literal["replay"]
    order: str = "order"
    units: str | None = None
    date: str | None = None
    time: str | None = None
    due: str | None = None
    priority: str | None = None
    priorities: Names = Field(default_factory=list)
    date_format: str | None = None
    time_unit: Literal["seconds", "minutes", "hours"] | None = None


class SlottingFile(PlaceColumns):
    kind: Literal["file"]
    picks: str | None = None


def _slotting_kind(given: Any) -> str:
    return "from a file" if isinstance(given, dict | SlottingFile) else "by rule"


AnyOrders = Annotated[PoissonOrders | ReplayedOrders, Field(discriminator="kind")]
Slotting = Annotated[
    Annotated[Literal["random", "popularity"], Tag("by rule")] | Annotated[SlottingFile, Tag("from a file")],
    Discriminator(_slotting_kind),
]
