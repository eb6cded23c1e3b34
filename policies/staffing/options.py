"""The staffing controllers that a scenario can name."""

from typing import Annotated

from pydantic import Field

from policysim.policies.options import Effort, Options, StepSize, UserOptions
from policysim.sim.schema import Whole


class Constant(Options):
    module = "policysim.policies.staffing.constant"
    shifts: Annotated[Whole, Field(ge=0)] | None = None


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
    "yard_dp": DP,
    "dp": DP,
    "adp": Learner,
    "q_learning": Learner,
    "oracle": Oracle,
}
