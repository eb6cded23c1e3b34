"""The ordering controllers that a scenario can name."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from policysim.policies.options import Options, UserOptions
from policysim.sim.schema import BadKey, Whole
from policysim.sim.shop.parameters import MAX_UNITS, Units


class Rule(Options):
    """A parameter that is left out is tuned."""

    module = "policysim.policies.ordering.rules"


class BaseStock(Rule):
    level: Units | None = None


class MinMax(Rule):
    min: Annotated[Whole, Field(ge=-MAX_UNITS, le=MAX_UNITS)] | None = None
    max: Units | None = None

    @model_validator(mode="after")
    def _min_is_not_above_max(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise BadKey("min", f"{self.min} is above max, {self.max}. Lower min or raise max.")
        return self


class CappedBaseStock(Rule):
    level: Units | None = None
    cap: Units | None = None


class Constant(Rule):
    quantity: Units | None = None


class FillCapacity(Rule):
    pass


class DP(Options):
    module = "policysim.policies.ordering.dp"
    hurried: ClassVar[bool] = False
    discount: Annotated[float, Field(gt=0, le=1)] = 1.0
    method: Literal["auto", "policy_iteration", "value_iteration"] = "auto"
    lot: Annotated[Whole, Field(ge=1, le=MAX_UNITS)] | None = None


class Yardstick(DP):
    """The optimum, solved only to be compared with. It gives up rather than keep the user waiting."""

    hurried = True


class UserOrdering(UserOptions):
    module = "policysim.policies.ordering.user"


KINDS: dict[str, type[Options]] = {
    "base_stock": BaseStock,
    "min_max": MinMax,
    "capped_base_stock": CappedBaseStock,
    "constant": Constant,
    "fill_capacity": FillCapacity,
    "dp": DP,
}
