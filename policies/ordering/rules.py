"""The rule controllers: `base_stock`, `min_max`, `capped_base_stock`, `constant` and `fill_capacity`."""

import math

import numpy as np

from policysim.policies.ordering.options import Rule
from policysim.policies.ordering.shapes import SHAPES, rule_controller
from policysim.policies.ordering.tuning import tune
from policysim.policies.plans import Brief, Plan
from policysim.sim.arrays import Array
from policysim.sim.decisions import Controller
from policysim.sim.errors import InputError
from policysim.sim.lanes import Lanes
from policysim.sim.schema import BadKey
from policysim.sim.shop.model import UNLIMITED
from policysim.sim.shop.observation import ShopView
from policysim.sim.shop.state import ShopState
from policysim.sim.streams import Stream

FEATURES = frozenset({"backorders", "a capacity", "a weekday pattern"})
MAX_ROWS = 5_000_000


def check(options: Rule, brief: Brief) -> None:
    if options.kind == "fill_capacity" and brief.model.capacity == UNLIMITED:
        raise BadKey("kind", "fill_capacity needs shop.capacity. Set it, or use base_stock.")
    if _is_tuned(options, brief) and math.isinf(brief.model.economic_order):
        raise BadKey(
            "kind",
            "with an order cost but free holding or free backorders, a larger order is always cheaper, so there is "
            "nothing to tune. Give shop.holding_cost and shop.shortage_cost, or a capacity.",
        )


def prepare(options: Rule, brief: Brief) -> Plan:
    parameters = _given(options, brief)
    tuned = _is_tuned(options, brief)
    if tuned:
        parameters |= tune(options.kind, parameters, brief)
    shape = SHAPES[options.kind]
    reorder_point, level, cap = shape.general(**parameters)
    idle = cap == 0 or (not brief.model.backorders and (level == 0 or reorder_point < 0))
    return Plan(
        "Never order" if idle else shape.wording.format(**parameters), "tuned" if tuned else "given", parameters
    )


def start(options: Rule, brief: Brief, plan: Plan, lanes: Lanes, stream: Stream) -> Controller:
    return rule_controller(options.kind, plan.settings, lanes)


def tabulate(options: Rule, brief: Brief) -> tuple[Plan, dict[str, Array]]:
    plan = prepare(options, brief)
    values = [0, *plan.settings.values()]
    lowest, highest = min(values) - max(values) * brief.model.backorders, min(max(values), brief.model.capacity)
    if highest - lowest > MAX_ROWS:
        raise InputError(f"the table would have over {MAX_ROWS:,} rows. The rule is: {plan.description}.")
    position = np.arange(lowest, highest + 1, dtype=np.int32)
    decide = rule_controller(options.kind, plan.settings, Lanes(position, brief.model.items))
    wanted = decide(ShopView(ShopState(position, position, np.zeros((1, len(position)), np.int32), position), 0))
    return plan, {"position": position, "order": np.minimum(wanted, brief.model.capacity - position.clip(0))}


def _given(options: Rule, brief: Brief) -> dict[str, int]:
    known = {"capacity": brief.model.capacity, **options.model_dump(exclude_none=True)}
    return {name: known[name] for name in SHAPES[options.kind].parameters if name in known}


def _is_tuned(options: Rule, brief: Brief) -> bool:
    return len(_given(options, brief)) < len(SHAPES[options.kind].parameters)
