"""The named tables that reports draw on, beyond the statistics."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from policysim.scenarios.study import yardsticks
from policysim.scenarios.study.cases import ResolvedCase
from policysim.scenarios.study.findings import Tables
from policysim.scenarios.study.judgement import Judgement
from policysim.scenarios.study.tasks import Contender
from policysim.scenarios.study.workers import Workers
from policysim.sim.metrics import COST

ILLUSTRATED_CASES = 3  # a longer sweep illustrates one: that of its conclusion, or else the first
CURVE_POINTS = 201
WATCHED_REPLICATIONS, WATCHED_DAYS, WINDOWS = 1000, 1100, 28


def gather(
    cases: list[ResolvedCase],
    contenders: list[dict[str, Contender]],
    judged: list[Judgement],
    workers: Workers,
    conclusions: list[dict[str, Any]],
) -> Tables:
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    labels = [case.case.label for case in cases]
    foremost = labels.index(conclusions[0]["case"]) if conclusions else 0
    for index in range(len(cases)) if len(cases) <= ILLUSTRATED_CASES else [foremost]:
        case = cases[index]
        found = [("cost_distribution", _cost_distribution(judged[index]))]
        if not case.is_catalogue and any(
            plan.origin == "learning" for contender in contenders[index].values() for plan in contender.plans
        ):
            found.append(("cost_over_time", _cost_over_time(contenders[index], case.case.run.replications)))
        for stage in case.stages.values():
            found += stage.evidence.items()
            for policy, contender in () if case.is_catalogue else contenders[index].items():
                pictures = case.part("evidence").illustrate(contender, case.case.run.replications)
                found += [(title, table.assign(policy=policy)) for title, table in pictures.items()]
        if compare := getattr(None if case.is_catalogue else case.part("evidence"), "compare", None):
            found += compare(judged[index], contenders[index], workers).items()
        for title, table in found:
            parts[title].append(table.assign(case=case.case.label))
    tables = {title: pd.concat(pieces, ignore_index=True) for title, pieces in parts.items()}
    return tables | _training(contenders) | yardsticks.measure(cases, contenders, judged, workers)


def _cost_distribution(judged: Judgement) -> pd.DataFrame:
    shares = np.linspace(0, 1, CURVE_POINTS)
    return pd.concat(
        pd.DataFrame({"policy": policy, "share": shares, "cost": np.quantile(columns[COST.name], shares)})
        for policy, columns in judged.columns.items()
    )


def _cost_over_time(contenders: dict[str, Contender], replications: int) -> pd.DataFrame:
    """From the very first day, for policies that learn as they trade and those that they are set against."""
    parts = []
    for policy, contender in contenders.items():
        whole_run = min(contender.warmup_days + contender.days, WATCHED_DAYS)
        window = 7 * max(round(whole_run / 7 / WINDOWS), 1)
        days = np.arange(window, whole_run + 1, window)
        with contender.world(contender.shared_worlds(range(min(replications, WATCHED_REPLICATIONS)))[0]) as world:
            costs = [world.measure(0, window)[COST.name].sum(axis=1).mean() for _ in days]
        parts.append(pd.DataFrame({"policy": policy, "day": days, "cost": costs}))
    return pd.concat(parts)


def _training(contenders: list[dict[str, Contender]]) -> Tables:
    times, curves = [], []
    for case in contenders:
        for policy, contender in case.items():
            plans = [plan for plan in contender.plans if plan.origin != "given"]
            points = [(contender.case_label, policy, *point) for plan in plans for point in plan.curve]
            if plans:
                days = sum(plan.curve[-1][0] for plan in plans if plan.curve)
                times.append(
                    (contender.case_label, policy, sum(plan.seconds for plan in plans), days, contender.converged)
                )
            curves += points
    return {
        "training": pd.DataFrame(times, columns=["case", "policy", "seconds", "simulated_days", "converged"]),
        "learning_curves": pd.DataFrame(curves, columns=["case", "policy", "simulated_days", "cost"]),
    }
