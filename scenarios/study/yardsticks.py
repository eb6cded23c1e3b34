"""How far each policy is from the best possible: against the optimum or, failing that, a lower bound on it."""

import numpy as np
import pandas as pd

from policysim.scenarios.stages import STAGES
from policysim.scenarios.study import statistics
from policysim.scenarios.study.cases import ResolvedCase
from policysim.scenarios.study.findings import Tables
from policysim.scenarios.study.judgement import Judgement
from policysim.scenarios.study.runner import Entry, evaluate, prepare
from policysim.scenarios.study.tasks import Contender
from policysim.scenarios.study.workers import Workers
from policysim.sim.arrays import Floats
from policysim.sim.metrics import COST

GAP = ["gap", "low", "high"]


def measure(
    cases: list[ResolvedCase], contenders: list[dict[str, Contender]], judged: list[Judgement], workers: Workers
) -> Tables:
    optima, bounds = _optima(cases, contenders, judged, workers), []
    rows = []
    for resolved, judgement in zip(cases, judged, strict=True):
        case = resolved.case
        if case.label in optima:
            contender, reference = optima[case.label]
            exact = all(plan.exact for plan in contender.plans)
            rows += [(case.label, policy, reference.mean(), exact, *gap) for policy, gap in _gaps(judgement, reference)]
            continue
        (stage,) = resolved.stages
        if found := STAGES[stage].part("bounds").lower_bound(resolved):
            gaps = _gaps(judgement, np.full(case.run.replications, found.cost))
            if not any(gap.high < 0 for _, gap in gaps):  # or else the run is too short to stand for the long run
                bounds += [(case.label, policy, *found, *gap) for policy, gap in gaps]
    return {
        "optimum": pd.DataFrame(rows, columns=["case", "policy", "optimal_cost", "exact", *GAP]),
        "lower_bound": pd.DataFrame(bounds, columns=["case", "policy", "bound", "exact", "basis", *GAP]),
    }


def _gaps(judged: Judgement, reference: Floats) -> list[tuple[str, statistics.Interval]]:
    return [
        (policy, statistics.excess_share(columns[COST.name], reference, judged.case.run.confidence))
        for policy, columns in judged.columns.items()
    ]


def _optima(
    cases: list[ResolvedCase], contenders: list[dict[str, Contender]], judged: list[Judgement], workers: Workers
) -> dict[str, tuple[Contender, Floats]]:
    """By case, the optimum and its cost in each replication. A listed policy serves if it is the optimum."""
    best: dict[str, tuple[Contender, Floats]] = {}
    unlisted: list[Entry] = []
    for resolved, listed, judgement in zip(cases, contenders, judged, strict=True):
        (stage,) = resolved.stages
        found = STAGES[stage].part("bounds").optimum(resolved, listed)
        if isinstance(found, str):
            best[resolved.case.label] = listed[found], judgement.columns[found][COST.name]
        elif found is not None:
            unlisted.append((resolved, "the optimum", found))
    replications = {resolved.case.label: resolved.case.run.replications for resolved in cases}
    solved = prepare(unlisted, workers, optional=True)
    counts = [replications[contender.case_label] for contender in solved]
    (costs,) = evaluate(solved, counts, [COST.name], workers)
    for contender, part in zip(solved, np.split(costs, np.cumsum(counts, dtype=int)), strict=False):
        best[contender.case_label] = contender, part
    return best
