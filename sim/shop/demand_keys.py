"""The kinds of demand that a scenario can give."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from policysim.sim.schema import ROUNDING, BadKey, FileFormat, Table, Weight, Whole
from policysim.sim.shop.calendar_keys import Day

MAX_MEAN_DEMAND = 100_000
MAX_PRODUCTS = 100_000
ALL_COLUMNS = "*"
Mean = Annotated[float, Field(ge=0, le=MAX_MEAN_DEMAND)]


def check_distribution(values: Sequence[float] | None, probabilities: list[float]) -> None:
    total = math.fsum(probabilities)
    if abs(total - 1) > ROUNDING + 1e-12:
        raise BadKey("probabilities", f"they add up to {total:g}. Make them add up to 1.")
    if values is not None and len(values) != len(probabilities):
        raise BadKey("values", f"there are {len(values)} for {len(probabilities)} probabilities.")
    if values is not None and len(set(values)) < len(values):
        raise BadKey("values", "a value is listed twice. List each once.")


class ScaledByWeekday(Table):
    weekdays: Annotated[list[Weight], Field(min_length=7, max_length=7)] | None = None

    @model_validator(mode="after")
    def _some_day_trades(self) -> Self:
        if self.weekdays is not None and not any(self.weekdays):
            raise BadKey("weekdays", "all seven weights are 0. Give at least one day some demand.")
        return self


class PoissonDemand(ScaledByWeekday):
    kind: Literal["poisson"]
    mean: Mean


class GeometricDemand(ScaledByWeekday):
    kind: Literal["geometric"]
    mean: Mean


class NegativeBinomialDemand(ScaledByWeekday):
    kind: Literal["negative_binomial"]
    mean: Mean
    variance: Annotated[float, Field(ge=0)]

    @model_validator(mode="after")
    def _is_overdispersed(self) -> Self:
        if self.variance < self.mean:
            raise BadKey(
                "variance", f"{self.variance:g} is below the mean, {self.mean:g}. Use a table for steadier demand."
            )
        return self


class TableDemand(ScaledByWeekday):
    kind: Literal["table"]
    probabilities: list[Weight]
    values: list[Annotated[Whole, Field(ge=0, le=10 * MAX_MEAN_DEMAND)]] | None = None

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        check_distribution(self.values, self.probabilities)
        return self


class HistoryDemand(FileFormat):
    kind: Literal["history"]
    file: str
    date: str = "date"
    units: str | Annotated[list[str], Field(min_length=1)] = "units"
    product: str | None = None
    where: dict[str, str | list[str]] = Field(default_factory=dict)
    without: dict[str, str | list[str]] = Field(default_factory=dict)
    exclude: list[str] = Field(default_factory=list)
    since: Day | None = None
    until: Day | None = None
    date_format: str | None = None
    missing_days: Literal["zero", "unknown"] | None = None
    blank_cells: Literal["zero", "unknown"] | None = None
    family: Literal["poisson", "geometric", "negative_binomial", "table"] | None = None
    weekdays: bool | None = None
    still_sold: list[str] = Field(default_factory=list)
    largest_line: Annotated[Whole, Field(ge=1)] | None = None
    sold_out: str | None = None
    on_hand: str | None = None
    backtest: bool = True
    held_out: Annotated[float, Field(ge=0.05, le=0.5)] = 0.25
    fit_error: bool = True

    @property
    def has_a_column_each(self) -> bool:
        return self.units == ALL_COLUMNS or isinstance(self.units, list)

    @model_validator(mode="after")
    def _excludes_products(self) -> Self:
        for key in ("product", "sold_out", "on_hand") if self.has_a_column_each else ():
            if getattr(self, key):
                raise BadKey(key, "this needs a row for each product, but `units` names a column for each.")
        if self.sold_out and self.on_hand:
            raise BadKey("on_hand", "give either this or `sold_out`.")
        if self.exclude and self.product is None and self.units != ALL_COLUMNS:
            raise BadKey("exclude", "this lists product codes, so name their column with `product`.")
        return self


StatedDemand = PoissonDemand | GeometricDemand | NegativeBinomialDemand | TableDemand
AnyDemand = Annotated[StatedDemand | HistoryDemand, Field(discriminator="kind")]
