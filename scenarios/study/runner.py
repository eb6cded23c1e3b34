"""Prepare every policy, evaluate it in blocks, and judge each case."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from policysim.scenarios.catalogue import parts, simulation
from policysim.scenarios.catalogue.outcome import kept_metrics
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
        for block in (() if contender.parts else contender.blocks(count, block_size))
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
) -> tuple[list[dict[str, Contender]], list[dict[str, Columns]], list[dict[str, Columns]], pd.DataFrame]:
    """By case and policy: the contenders, their replications, and a catalogue's by product. Then all in one table."""
    entries = [(case, name, policy) for case in study.cases for name, policy in case.policies.items()]
    plain = iter(prepare([entry for entry in entries if not entry[0].is_catalogue], workers))
    contenders = [
        parts.prepare(case, name, case.stages["shop"].products, case.warmup_days, case.days, workers)
        if case.is_catalogue
        else next(plain)
        for case, name, _ in entries
    ]
    counts = [case.case.run.replications for case, _, _ in entries]
    metrics = [metric for metric in study.cases[0].case.metrics.values() if metric.per_replication]
    names = [metric.name for metric in metrics]
    values = evaluate(contenders, counts, names, workers, block_size)
    by_product: dict[str, dict[str, Columns]] = {case.case.label: {} for case in study.cases}
    for (case, name, _), whole, end, count in zip(entries, contenders, np.cumsum(counts), counts, strict=True):
        if whole.parts:
            totals, by_product[case.case.label][name] = simulation.simulate(
                whole.parts, count, workers, kept_metrics(case), block_size
            )
            for metric, total in totals.items():
                values[names.index(metric), end - count : end] = total
    _fill_ratios(metrics, dict(zip(names, values, strict=True)))

    prepared, pieces = iter(contenders), iter(np.split(values, np.cumsum(counts)[:-1], axis=1))
    by_case = [{name: next(prepared) for name in case.policies} for case in study.cases]
    columns: list[dict[str, Columns]] = [
        {name: dict(zip(names, next(pieces), strict=True)) for name in case.policies} for case in study.cases
    ]
    table = {
        "case": _repeated((contender.case_label for contender in contenders), counts),
        "policy": _repeated((contender.name for contender in contenders), counts),
        "replication": np.concatenate([np.arange(count) for count in counts]),
        **dict(zip(names, values, strict=True)),
    }
    return by_case, columns, list(by_product.values()), pd.DataFrame(table, copy=False)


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
