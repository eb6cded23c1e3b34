"""Prepare every policy, evaluate it in blocks, and judge each case."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from policysim.scenarios.study.cases import Assignment, ResolvedCase, Study
from policysim.scenarios.study.statistics import Columns
from policysim.scenarios.study.tasks import Contender, Prepare, unpacked
from policysim.scenarios.study.workers import Workers
from policysim.sim.arrays import Floats
from policysim.sim.estimates import ratio
from policysim.sim.metrics import Metric

Entry = tuple[ResolvedCase, str, dict[str, Assignment]]  # a case, a policy's name and its controllers


def prepare(entries: Sequence[Entry], workers: Workers, optional: bool = False) -> list[Contender]:
    """Controllers with the same inputs are prepared once. Optional policies that fail are left out."""
    tasks = {
        assignment.key: Prepare(assignment, f"policies.{name}.{decision}", optional)
        for case, name, policy in entries
        for decision, assignment in (case.referees | policy).items()
    }
    results = workers.run("Tuning, solving and training", list(tasks.values()))
    plans = {task.assignment.key: unpacked(arrays) for task, arrays in results if arrays}
    return [
        Contender.of(case, name, policy, plans)
        for case, name, policy in entries
        if all(assignment.key in plans for assignment in policy.values())
    ]


def evaluate(
    contenders: Sequence[Contender],
    replications: Sequence[int],
    names: Sequence[str],
    workers: Workers,
    block_size: int | None = None,
) -> Floats:
    """A row for each named metric, holding the contenders' replications end to end. Derived ones are left unset."""
    starts = np.cumsum([0, *replications])
    first_column = {id(contender): start for contender, start in zip(contenders, starts, strict=False)}
    tasks = [
        block
        for contender, count in zip(contenders, replications, strict=True)
        for block in contender.blocks(count, block_size)
    ]
    values = np.empty((len(names), starts[-1]))
    for task, arrays in workers.run("Simulating", tasks):
        start = first_column[id(task.contender)] + task.replications.start
        for row, name in enumerate(names):
            if name in arrays:
                values[row, start : start + len(task.replications)] = arrays[name]
    return values


def simulate(
    study: Study, workers: Workers, block_size: int | None
) -> tuple[list[dict[str, Contender]], list[dict[str, Columns]], pd.DataFrame]:
    """By case and policy, the contenders and their replications; and those replications as one table."""
    entries = [(case, name, policy) for case in study.cases for name, policy in case.policies.items()]
    contenders = prepare(entries, workers)
    counts = [case.case.run.replications for case, _, _ in entries]
    metrics = [metric for metric in study.cases[0].case.metrics.values() if metric.per_replication]
    names = [metric.name for metric in metrics]
    values = evaluate(contenders, counts, names, workers, block_size)
    _fill_ratios(metrics, dict(zip(names, values, strict=True)))

    prepared, parts = iter(contenders), iter(np.split(values, np.cumsum(counts)[:-1], axis=1))
    by_case = [{name: next(prepared) for name in case.policies} for case in study.cases]
    columns: list[dict[str, Columns]] = [
        {name: dict(zip(names, next(parts), strict=True)) for name in case.policies} for case in study.cases
    ]
    table = {
        "case": _repeated((contender.case_label for contender in contenders), counts),
        "policy": _repeated((contender.name for contender in contenders), counts),
        "replication": np.concatenate([np.arange(count) for count in counts]),
        **dict(zip(names, values, strict=True)),
    }
    return by_case, columns, pd.DataFrame(table, copy=False)


def _fill_ratios(metrics: list[Metric], rows: dict[str, Floats]) -> None:
    for metric in metrics:
        if metric.kind == "ratio":
            rows[metric.name][:] = ratio(metric, *(rows[name] for name in metric.of))


def _repeated(labels: Iterable[str], counts: list[int]) -> pd.Categorical:
    once = list(labels)
    codes = {label: code for code, label in enumerate(dict.fromkeys(once))}
    return pd.Categorical.from_codes(
        np.repeat(np.array([codes[label] for label in once], np.int16), counts), list(codes)
    )
