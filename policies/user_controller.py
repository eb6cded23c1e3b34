"""What the user's own controller has in common for every decision."""

from typing import Any

from policysim.policies.options import UserOptions
from policysim.policies.plans import Brief, Plan
from policysim.policies.user_code import UserCode
from policysim.sim.arrays import Array
from policysim.sim.errors import DecisionError, InputError
from policysim.sim.lanes import Lanes


class UserController:
    """A class is instantiated at the first decision, so that its errors have a place in the run."""

    def __init__(self, options: UserOptions, brief: Brief) -> None:
        self._code = UserCode(options, brief.files)
        self._target = self._code.load()
        self._decide: Any = None

    def __call__(self, observation: Any) -> Any:
        try:
            with self._code.importable():
                if self._decide is None:
                    self._decide = self._code.instantiate(self._target)
                return self._decide(observation)
        except (Exception, SystemExit) as error:
            raise DecisionError(self._code.explain(error)) from error

    def over(self, lanes: Lanes, when: str, observation: Any) -> Any:
        """For a decision that all the lanes take together."""
        try:
            return self(observation)
        except DecisionError as error:
            first, last = lanes.replications[[0, -1]]
            raise DecisionError(f"replications {first} to {last}, {when}: {error}") from error.__cause__


def check(options: UserOptions, brief: Brief) -> None:
    UserCode(options, brief.files).load()


def prepare(options: UserOptions, brief: Brief) -> Plan:
    keywords = ", ".join(f"{key} = {value}" for key, value in (options.model_extra or {}).items())
    return Plan(f"Your own rule, {options.kind}" + (f", with {keywords}" if keywords else ""), "given")


def tabulate(options: UserOptions, brief: Brief) -> tuple[Plan, dict[str, Array]]:
    raise InputError(f"{options.kind} is your own code, which may keep state, so it has no look-up table.")
