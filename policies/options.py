"""The part of a scenario that chooses a controller."""

from typing import ClassVar

from pydantic import ConfigDict, Field

from policysim.sim.schema import Table


class Options(Table):
    """`module` names the file that implements the controller, so that reading a scenario does not load it."""

    module: ClassVar[str]
    kind: str


class UserOptions(Options):
    """`kind = "rules.py:top_up"`. Other keys go to the function or class as keywords."""

    model_config = ConfigDict(extra="allow")
    uses: list[str] = Field(default_factory=list)

    @property
    def file(self) -> str:
        return self.kind.rpartition(":")[0]

    @property
    def name(self) -> str:
        return self.kind.rpartition(":")[2]
