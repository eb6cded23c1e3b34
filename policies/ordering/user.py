"""A user's own ordering function or class."""

from typing import Any

from policysim.policies.ordering.options import UserOrdering
from policysim.policies.plans import Brief, Plan
from policysim.policies.user_code import UserCode
from policysim.sim.arrays import Array
from policysim.sim.decisions import Controller
from policysim.sim.errors import DecisionError, InputError
from policysim.sim.lanes import Lanes
from policysim.sim.shop.model import ONE_ITEM
from policysim.sim.shop.observation import ShopObservation, ShopView
from policysim.sim.streams import Stream

FEATURES = ONE_ITEM | {"several items"}


def check(options: UserOrdering, brief: Brief) -> None:
    UserCode(options, brief.files).load()


def prepare(options: UserOrdering, brief: Brief) -> Plan:
    keywords = ", ".join(f"{key} = {value}" for key, value in (options.model_extra or {}).items())
    return Plan(f"Your own rule, {options.kind}" + (f", with {keywords}" if keywords else ""), "given")


def start(options: UserOrdering, brief: Brief, plan: Plan, lanes: Lanes, stream: Stream) -> Controller:
    code = UserCode(options, brief.files)
    target = code.load()
    decide = None

    def order(view: ShopView) -> Any:
        nonlocal decide
        shop = ShopObservation(view, brief.model, lanes, stream.uniform)
        try:
            with code.importable():
                if decide is None:
                    decide = code.instantiate(target)
                return decide(shop)
        except (Exception, SystemExit) as error:
            first, last = lanes.replications[[0, -1]]
            raise DecisionError(f"replications {first} to {last}, day {view.day}: {code.explain(error)}") from error

    return order


def tabulate(options: UserOrdering, brief: Brief) -> tuple[Plan, dict[str, Array]]:
    raise InputError(f"{options.kind} is your own code, which may keep state, so it has no look-up table.")
