"""What the report shows of a shop, beyond its metrics."""

import numpy as np
import pandas as pd

from policysim.policies.ordering import dp
from policysim.policies.ordering.options import DP, Yardstick
from policysim.policies.plans import Brief
from policysim.scenarios.study.cases import Assignment, ResolvedCase
from policysim.scenarios.study.findings import Tables
from policysim.scenarios.study.tasks import Contender
from policysim.sim.clock import weekday_of
from policysim.sim.schema import BadKey
from policysim.sim.shop.diary import Diary

PATH_DAYS = (28, 180)  # at least, at most
WATCHED_REPLICATIONS = 100
WATCHED_DAYS = 182
POSITION_BINS = 120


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
    weekday = [weekday_of(contender.warmup_days + day) for day in range(days)]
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
    options: DP = Yardstick(kind="dp")
    for name, contender in contenders.items():
        assignment, plan = contender.controllers["ordering"]
        if isinstance(assignment.options, DP) and not assignment.options.lot:
            if plan.settings["cost_per_day"] is not None:  # neither discounted nor priced
                return name
            options = DP(kind="dp")  # the user has already waited for one like it
    brief = Brief(case.models["shop"], case.case.run.seed)
    try:
        dp.check(options, brief)
    except BadKey:
        return None
    return {"ordering": Assignment(options, brief)}
