"""A user's own ordering function or class."""

from typing import Any

from policysim.policies import user_controller
from policysim.policies.ordering.options import UserOrdering
from policysim.policies.plans import Brief, Plan
from policysim.sim.decisions import Controller
from policysim.sim.errors import DecisionError
from policysim.sim.lanes import Lanes
from policysim.sim.shop.model import ONE_ITEM
from policysim.sim.shop.observation import ShopObservation, ShopView
from policysim.sim.streams import Stream

FEATURES = ONE_ITEM | {"several items"}
check, prepare, tabulate = user_controller.check, user_controller.prepare, user_controller.tabulate


def start(options: UserOrdering, brief: Brief, plan: Plan, lanes: Lanes, stream: Stream) -> Controller:
    decide = user_controller.UserController(options, brief)

    def order(view: ShopView) -> Any:
        try:
            return decide(ShopObservation(view, brief.model, lanes, stream.uniform))
        except DecisionError as error:
            first, last = lanes.replications[[0, -1]]
            raise DecisionError(f"replications {first} to {last}, day {view.day}: {error}") from error.__cause__

    return order
