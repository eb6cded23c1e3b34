"""The kinds of floor that a scenario can give."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from policysim.sim.schema import BadKey, FileFormat, Table, Whole

MAX_PLACES = 250_000
SHORTEST_M, LONGEST_M = 0.001, 100_000
Pitch = Annotated[float, Field(ge=0.01, le=1000)]


def _names(given: Any) -> Any:
    """One name or several. A place called 7 may be written without quotes."""
    return [str(name) if type(name) is int else name for name in (given if isinstance(given, list) else [given])]


Names = Annotated[list[str], BeforeValidator(_names)]


class Layout(Table):
    station: Names = Field(default_factory=list)
    parking: Names = Field(default_factory=list)
    chargers: Names = Field(default_factory=list)
    storage: Names = Field(default_factory=list)


class AisleLayout(Layout):
    kind: Literal["aisles"]
    aisles: Annotated[Whole, Field(ge=1)]
    cells: Annotated[Whole, Field(ge=1)]
    blocks: Annotated[Whole, Field(ge=1)] = 1
    aisle_pitch_m: Pitch = 3.0
    cell_pitch_m: Pitch = 1.0

    @model_validator(mode="after")
    def _is_not_too_large(self) -> Self:
        if (places := self.aisles * (self.blocks * (self.cells + 1) + 1)) > MAX_PLACES:
            raise BadKey("cells", f"the floor would have {places:,} places, and the limit is {MAX_PLACES:,}.")
        return self


class EdgeLayout(Layout, FileFormat):
    kind: Literal["edges"]
    file: str
    positions: str | None = None


class GridLayout(Layout):
    kind: Literal["grid"]
    file: str
    cell_pitch_m: Pitch = 1.0


AnyLayout = Annotated[AisleLayout | EdgeLayout | GridLayout, Field(discriminator="kind")]
