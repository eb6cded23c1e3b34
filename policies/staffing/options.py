"""The staffing controllers that a scenario can name."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from policysim.policies.options import Effort, Options, StepSize, UserOptions
from policysim.sim.schema import BadKey, Whole

Weight = Annotated[float, Field(ge=-1e6, le=1e6)]


class Constant(Options):
    module = "policysim.policies.staffing.constant"
    shifts: Annotated[Whole, Field(ge=0)] | None = None

    def check_with(self, tables: Mapping[str, Any]) -> None:
        if (self.shifts or 0) > (most := tables["plant"].max_shifts):
            raise BadKey("shifts", f"{self.shifts:,} is above plant.max_shifts, {most}.")


class YardRule(Options):
    module = "policysim.policies.staffing.yard_rule"
    base: Weight | None = None
    per_yard: Weight | None = None
    per_booked: Weight | None = None
    slack: Annotated[float, Field(ge=0, le=1e6)] | None = None


class DP(Options):
    module = "policysim.policies.staffing.dp"


class Oracle(DP):
    is_oracle = True


class Learner(Options):
    module = "policysim.policies.staffing.learners"
    effort: Effort = 1.0
    step_size: StepSize = "harmonic"


class UserStaffing(UserOptions):
    module = "policysim.policies.staffing.user"


KINDS: dict[str, type[Options]] = {
    "constant": Constant,
    "yard_rule": YardRule,
    "yard_dp": DP,
    "dp": DP,
    "adp": Learner,
    "q_learning": Learner,
    "oracle": Oracle,
}
