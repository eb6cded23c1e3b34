"""The `dp` controller: the exact optimum, by dynamic programming."""

import math
from dataclasses import asdict

from policysim.policies.ordering.exact import sizing
from policysim.policies.ordering.exact.policy import Solved, solve_shop, table_controller
from policysim.policies.ordering.exact.spaces import Bounds
from policysim.policies.ordering.exact.table import lookup_table
from policysim.policies.ordering.options import DP
from policysim.policies.ordering.pricing import priced
from policysim.policies.ordering.trials import try_out
from policysim.policies.plans import Brief, Plan
from policysim.sim.arrays import Array, Floats
from policysim.sim.decisions import Controller
from policysim.sim.lanes import Lanes
from policysim.sim.schema import BadKey
from policysim.sim.shop.model import UNLIMITED, ShopModel
from policysim.sim.streams import Stream

FEATURES = frozenset({"backorders", "a capacity", "a weekday pattern"})


def check(options: DP, brief: Brief) -> None:
    model: ShopModel = brief.model
    if model.backorders and not model.shortage_cost:
        raise BadKey("kind", "backorders that cost nothing are never worth filling. Raise shop.shortage_cost above 0.")
    if math.isinf(model.economic_order) or (not model.holding_cost and model.capacity == UNLIMITED):
        raise BadKey("kind", "with free holding, more stock is always better. Set shop.holding_cost or shop.capacity.")
    needed = model.lead_days * model.demand.means.mean()
    if model.backorders and needed and model.spare_supply <= 0:
        raise BadKey(
            "kind",
            f"backorders grow without end under any policy: shop.capacity is {model.capacity:,}, and {needed:,.4g} "
            "units are wanted in a lead time. Raise the capacity.",
        )
    model = sizing.in_lots(model, options.lot or sizing.choose_lot(model, options.discount))
    sizing.refuse_if_too_large(model, sizing.first_space(model, options.discount))


def prepare(options: DP, brief: Brief) -> Plan:
    return _plan(options, brief, *_solve(options, brief))


def start(options: DP, brief: Brief, plan: Plan, lanes: Lanes, stream: Stream) -> Controller:
    lot = plan.settings["lot"]
    space = sizing.space_for(brief.model, Bounds(**plan.settings["bounds"]), plan.settings["capped"])
    return table_controller(space, lot, brief.model.capacity, plan.arrays["orders"])


def tabulate(options: DP, brief: Brief) -> tuple[Plan, dict[str, Array]]:
    solved, prices = _solve(options, brief)
    return _plan(options, brief, solved, prices), lookup_table(solved, options.discount)


def _solve(options: DP, brief: Brief) -> tuple[Solved, dict[str, float]]:
    cover = int(brief.model.lead_days * brief.model.demand.means.mean())
    opening_range = cover, cover + int(brief.model.economic_order)

    def misses(solved: Solved) -> Floats:
        controller = table_controller(solved.space, solved.lot, solved.capacity, solved.solution.actions)
        return try_out(brief, lambda _: controller, opening_range=opening_range).misses[:, 0]

    return priced(brief, lambda model: solve_shop(model, options), misses)


def _plan(options: DP, brief: Brief, solved: Solved, prices: dict[str, float]) -> Plan:
    description = "Order from a solved table" + (" for each weekday" if brief.model.demand.period > 1 else "")
    if options.discount < 1:
        description += f", discounting by {options.discount:g} a day"
    notes = []
    if solved.lot > 1:
        notes.append(f"Solved in lots of {solved.lot:,} units, so it is approximate.")
    if prices:
        told = " and ".join(f"the {key.replace('_', ' ')} were {price:,.5g}" for key, price in prices.items())
        notes.append(f"To meet the requirements, it was solved as if {told}. It is charged the real costs.")
    settings = {
        "lot": solved.lot,
        "bounds": asdict(solved.space.bounds),
        "capped": sizing.is_capped(solved.space),
        "cost_per_day": None if prices else solved.solution.cost_per_day,
    }
    return Plan(description, "solved", settings, {"orders": solved.solution.actions}, notes, solved.lot == 1)
