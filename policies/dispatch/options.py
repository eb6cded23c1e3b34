"""The dispatch controllers that a scenario can name."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from policysim.policies.options import Options, UserOptions
from policysim.sim.schema import BadKey, Whole


class InSequence(Options):
    module = "policysim.policies.dispatch.sequences"
    batch: Annotated[Whole, Field(ge=1)] = 1

    def check_with(self, tables: Mapping[str, Any]) -> None:
        if self.batch > (most := tables["warehouse"].orders_per_trip):
            raise BadKey("batch", f"a robot carries at most {most} (warehouse.orders_per_trip).")


class Savings(Options):
    module = "policysim.policies.dispatch.savings"
    hold_minutes: Annotated[float, Field(ge=0, le=1440)] = 0.0


class UserDispatch(UserOptions):
    module = "policysim.policies.dispatch.user"


KINDS: dict[str, type[Options]] = {
    "fifo": InSequence,
    "priority": InSequence,
    "due_date": InSequence,
    "savings": Savings,
}
