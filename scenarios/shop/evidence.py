"""What the report shows of a shop, beyond its metrics."""

import numpy as np
import pandas as pd

from policysim.policies.ordering import dp
from policysim.policies.ordering.exact.sizing import QUICK
from policysim.policies.ordering.options import DP
from policysim.policies.plans import Brief
from policysim.scenarios.study.cases import Assignment, ResolvedCase
from policysim.scenarios.study.findings import Tables
from policysim.scenarios.study.judgement import Judgement
from policysim.scenarios.study.tasks import Contender
from policysim.scenarios.study.wording import joined, percent
from policysim.sim.schema import BadKey
from policysim.sim.shop.diary import Diary

PATH_DAYS = (28, 180)  # at least, at most
WATCHED_REPLICATIONS = 100
WATCHED_DAYS = 182
POSITION_BINS = 120
FEW_ORDERS = 15
DRIFT = 0.02  # of demand


def illustrate(contender: Contender, replications: int) -> Tables:
    """Watch the first measured days of the first replications."""
    diary, days = Diary(), min(contender.days, WATCHED_DAYS)
    with contender.world(range(min(replications, WATCHED_REPLICATIONS))) as world:
        world.run(contender.warmup_days)
        world.stages["shop"].watchers.append(diary)
        world.run(days)
    model = contender.models["shop"]
    shown = min(days, int(np.clip(4 * max(model.cycle_days, model.lead_days), *PATH_DAYS)))
    path = {name: diary[name][:shown, 0] for name in ("net_stock", "delivery", "demand", "sales", "closing_stock")}
    position, order = diary["position"], diary["order"]
    width = int(np.ptp(position)) // POSITION_BINS + 1
    weekday = (contender.warmup_days + np.arange(days) - 1) % 7
    decisions = pd.DataFrame(
        {
            "weekday": np.repeat(weekday, position.shape[1]),
            "position": position.ravel() // width * width,
            "order": order.ravel(),
        }
    )
    by_position = decisions.groupby("position").order.agg(order="mean", least="min", most="max", nights="size")
    by_weekday = decisions.groupby(["weekday", "position"]).order.mean().reset_index().assign(width=width)
    tables = {
        "stock_path": pd.DataFrame({"day": np.arange(1, shown + 1), **path}),
        "orders_by_position": by_position.reset_index(),
    }
    follows_weekday = model.demand.period > 1 and contender.controllers["ordering"][1].origin == "solved"
    return tables | ({"orders_by_weekday": by_weekday} if follows_weekday else {})


def optimum(case: ResolvedCase, contenders: dict[str, Contender]) -> str | dict[str, Assignment] | None:
    """The listed policy that is the long-run optimum, or else one to solve, if that is no great burden."""
    options, model, affordable = DP(kind="dp"), case.models["shop"], QUICK
    for name, contender in contenders.items():
        assignment, plan = contender.controllers["ordering"]
        if isinstance(assignment.options, DP) and not assignment.options.lot:
            if plan.settings["cost_per_day"] is not None:  # neither discounted nor priced
                return name
            affordable = 1  # the user has already waited for one like it
    try:
        load = dp.checked_load(options, model)
    except BadKey:
        return None
    return {"ordering": Assignment(options, Brief(model, case.case.run.seed))} if load <= affordable else None


def caveats(case: ResolvedCase, judged: Judgement) -> list[str]:
    """Signs that the measured days do not stand for the long run, or that a policy did not run as written."""
    few, drifting, found = [], [], []
    for policy, estimates in judged.estimates.items():
        mean = {name: estimate.mean for name, estimate in estimates.items()}
        leaving = mean["demand_per_day" if case.models["shop"].backorders else "served_per_day"]
        if case.models["shop"].order_cost and 0 < mean["orders_per_day"] * case.days < FEW_ORDERS:
            few.append(f'"{policy}"')
        elif abs(mean["units_ordered_per_day"] - leaving) > DRIFT * mean["demand_per_day"] + 1 / case.days:
            drifting.append(f'"{policy}"')
        if mean["orders_cut_per_day"]:
            found.append(
                f'The capacity cut the orders of "{policy}" on {percent(mean["orders_cut_per_day"])} of nights.'
            )
    if few:
        found.append(
            f"Fewer than {FEW_ORDERS} orders fall in the measured days for {joined(few)}, so the cost depends on "
            "where the run starts and ends. Raise run.days."
        )
    if drifting:
        found.append(
            f"Stock had not settled for {joined(drifting)}: it was still rising or falling over the measured days, "
            "so a longer run would give another cost."
        )
    return found
