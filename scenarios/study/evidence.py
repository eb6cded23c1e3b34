"""The named tables that reports draw on, beyond the statistics."""

from collections import defaultdict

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

ILLUSTRATED_CASES = 3  # a longer sweep illustrates its first case alone
CURVE_POINTS = 201


def gather(
    cases: list[ResolvedCase], contenders: list[dict[str, Contender]], judged: list[Judgement], workers: Workers
) -> Tables:
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for index in range(len(cases) if len(cases) <= ILLUSTRATED_CASES else 1):
        case = cases[index]
        found = [("cost_distribution", _cost_distribution(judged[index]))]
        for name, stage in case.stages.items():
            found += stage.evidence.items()
            for policy, contender in contenders[index].items():
                pictures = STAGES[name].part("evidence").illustrate(contender, case.case.run.replications)
                found += [(title, table.assign(policy=policy)) for title, table in pictures.items()]
        for title, table in found:
            parts[title].append(table.assign(case=case.case.label))
    tables = {title: pd.concat(pieces, ignore_index=True) for title, pieces in parts.items()}
    return tables | {"optimum": _distances(cases, contenders, judged, workers)}


def _cost_distribution(judged: Judgement) -> pd.DataFrame:
    shares = np.linspace(0, 1, CURVE_POINTS)
    return pd.concat(
        pd.DataFrame({"policy": policy, "share": shares, "cost": np.quantile(columns[COST.name], shares)})
        for policy, columns in judged.columns.items()
    )


def _distances(
    cases: list[ResolvedCase], contenders: list[dict[str, Contender]], judged: list[Judgement], workers: Workers
) -> pd.DataFrame:
    """Each policy's cost above the optimum's, on the same replications. A listed policy serves if it is the optimum."""
    best: dict[str, tuple[Contender, Floats]] = {}
    unlisted: list[Entry] = []
    for resolved, listed, judgement in zip(cases, contenders, judged, strict=True):
        (stage,) = resolved.stages
        found = STAGES[stage].part("evidence").optimum(resolved, listed)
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

    rows = []
    for judgement in judged:
        case = judgement.case
        if case.label not in best:
            continue
        contender, reference = best[case.label]
        exact = all(plan.exact for _, plan in contender.controllers.values())
        for policy, columns in judgement.columns.items():
            gap = statistics.excess_share(columns[COST.name], reference, case.run.confidence)
            rows.append((case.label, policy, reference.mean(), exact, *gap))
    return pd.DataFrame(rows, columns=["case", "policy", "optimal_cost", "exact", "gap", "low", "high"])
