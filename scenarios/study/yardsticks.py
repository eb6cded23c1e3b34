"""How far each policy is from the best possible: against the optimum or, failing that, a lower bound on it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from policysim.scenarios.schema import RunSettings
from policysim.scenarios.study import statistics
from policysim.scenarios.study.cases import Assignment, ResolvedCase
from policysim.scenarios.study.findings import Tables
from policysim.scenarios.study.judgement import Judgement
from policysim.scenarios.study.runner import evaluate, prepare
from policysim.scenarios.study.tasks import Contender
from policysim.scenarios.study.workers import Workers
from policysim.sim.arrays import Floats
from policysim.sim.metrics import COST

GAP = ["gap", "low", "high"]

Policy = dict[str, Assignment]
Known = dict[tuple[str, ...], tuple[Contender, Floats]]  # by case and controllers, the cost in each replication


class Contrast(NamedTuple):
    """What one thing is worth: the cost of a policy without it, less that of one that has it."""

    name: str
    label: str
    without: list[Policy]  # the cheapest of these counts
    having: Policy
    sentence: Callable[[statistics.Interval, float, RunSettings], str]  # from the saving, and the cost without


def measure(
    cases: list[ResolvedCase], contenders: list[dict[str, Contender]], judged: list[Judgement], workers: Workers
) -> Tables:
    optima, contrasts = {}, []
    for resolved, listed in zip(cases, contenders, strict=True):
        part = resolved.part("bounds")
        if found := part.optimum(resolved, listed):
            optima[resolved.case.label] = resolved, resolved.policies[found] if isinstance(found, str) else found
        contrasts += [(resolved, contrast) for contrast in getattr(part, "contrasts", lambda _: [])(resolved)]
    sides = [(resolved, policy) for resolved, contrast in contrasts for policy in (*contrast.without, contrast.having)]
    known = _costs([*optima.values(), *sides], cases, contenders, judged, workers)

    rows, bounds = [], []
    for resolved, judgement in zip(cases, judged, strict=True):
        case = resolved.case
        if case.label in optima and (best := known.get(_key(*optima[case.label]))):
            contender, reference = best
            exact = all(plan.exact for plan in contender.plans)
            rows += [(case.label, policy, reference.mean(), exact, *gap) for policy, gap in _gaps(judgement, reference)]
            continue
        if found := resolved.part("bounds").lower_bound(resolved):
            gaps = _gaps(judgement, np.full(case.run.replications, found.cost))
            if not any(gap.high < 0 for _, gap in gaps):  # or else the run is too short to stand for the long run
                bounds += [(case.label, policy, *found, *gap) for policy, gap in gaps]
    return {
        "optimum": pd.DataFrame(rows, columns=["case", "policy", "optimal_cost", "exact", *GAP]),
        "lower_bound": pd.DataFrame(bounds, columns=["case", "policy", "bound", "exact", "basis", *GAP]),
    } | _contrasted(contrasts, known)


def _gaps(judged: Judgement, reference: Floats) -> list[tuple[str, statistics.Interval]]:
    return [
        (policy, statistics.excess_share(columns[COST.name], reference, judged.case.run.confidence))
        for policy, columns in judged.columns.items()
    ]


def _contrasted(contrasts: list[tuple[ResolvedCase, Contrast]], known: Known) -> Tables:
    rows = []
    for resolved, contrast in contrasts:
        keys = [_key(resolved, policy) for policy in (contrast.having, *contrast.without)]
        if known.keys() >= set(keys):
            having, *others = (known[key][1] for key in keys)
            without = min(others, key=np.mean)
            run, cost = resolved.case.run, without.mean()
            saving = statistics.interval(without - having, run.confidence)
            share, sentence = saving.mean / cost if cost else 0.0, contrast.sentence(saving, cost, run)
            rows.append((resolved.case.label, contrast.name, contrast.label, *saving, share, sentence))
    columns = ["case", "name", "label", "saving", "low", "high", "share", "sentence"]
    return {"contrasts": pd.DataFrame(rows, columns=columns)} if rows else {}


def _key(case: ResolvedCase, policy: Policy) -> tuple[str, ...]:
    return case.case.label, *(assignment.key for assignment in policy.values())


def _costs(
    wanted: list[tuple[ResolvedCase, Policy]],
    cases: list[ResolvedCase],
    contenders: list[dict[str, Contender]],
    judged: list[Judgement],
    workers: Workers,
) -> Known:
    """Of the listed policies, and of the wanted ones that can be solved."""
    known = {
        _key(case, policy): (listed[name], judgement.columns[name][COST.name])
        for case, listed, judgement in zip(cases, contenders, judged, strict=True)
        for name, policy in case.policies.items()
        if not case.is_catalogue
    }
    unlisted = {_key(case, policy): (case, "the optimum", policy) for case, policy in wanted}
    solved = prepare([entry for key, entry in unlisted.items() if key not in known], workers, optional=True)
    replications = {resolved.case.label: resolved.case.run.replications for resolved in cases}
    counts = [replications[contender.case_label] for contender in solved]
    (costs,) = evaluate(solved, counts, [COST.name], workers)
    for contender, part in zip(solved, np.split(costs, np.cumsum(counts, dtype=int)), strict=False):
        known[contender.case_label, *(each.key for each, _ in contender.controllers.values())] = contender, part
    return known
