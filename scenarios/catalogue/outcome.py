"""All that a case with a history adds to its judgement: the fit's error, the replay, and each product's own results."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from policysim.policies.plans import Limit
from policysim.scenarios.catalogue import backtest, fit_error
from policysim.scenarios.study.cases import ResolvedCase
from policysim.scenarios.study.judgement import Check, Judgement
from policysim.scenarios.study.replay import Replay, values_of
from policysim.scenarios.study.statistics import Columns, Interval, spread_of, verdict
from policysim.scenarios.study.tasks import Contender
from policysim.scenarios.study.workers import Workers
from policysim.sim.arrays import Floats
from policysim.sim.estimates import mean_and_error
from policysim.sim.metrics import COST

FILL_RATE = "fill_rate"


def kept_metrics(case: ResolvedCase) -> tuple[str, ...]:
    """Those that are needed for each product."""
    metrics = [COST, case.case.metrics[FILL_RATE], *(limit.metric for limit in case.limits if limit.per_product)]
    return tuple(dict.fromkeys(name for metric in metrics for name in metric.of or [metric.name]))


def judge(
    case: ResolvedCase,
    contenders: dict[str, Contender],
    columns: dict[str, Columns],
    own: dict[str, Columns],
    workers: Workers,
) -> tuple[Judgement, pd.DataFrame | None]:
    """`own` has each policy's results by (replication, product), if there are several. Also the table of products."""
    stage, kept = case.stages["shop"], kept_metrics(case)
    codes, shifts, totals = [product.code for product in stage.products], {}, {}
    for name, whole in contenders.items() if stage.products[0].evidence else ():
        found = fit_error.by_product(whole.parts or [replace(whole, products=tuple(stage.products))], workers)
        shifts[name], totals[name] = found[COST.name], fit_error.in_total(found)
    replay = backtest.replay(case, stage.backtest, kept, workers) if stage.backtest else None
    means = {
        name: {metric: values.mean(axis=0, dtype=float) for metric, values in each.items()}
        for name, each in own.items()
    }
    further = {name: _further_checks(case, name, codes, means.get(name), replay) for name in contenders}
    limits = tuple(limit for limit in case.limits if not (limit.per_product and own))
    judged = Judgement(case.case, limits, columns, case.vital_limits, totals, replay, further)
    return judged, _products(case, contenders, own, means, shifts, replay) if own else None


def _further_checks(
    case: ResolvedCase, policy: str, codes: list[str], means: Columns | None, replay: Replay | None
) -> list[Check]:
    checks = []
    for limit in case.limits:
        if limit.per_product and means:
            checks.append(_worst(limit, codes, means, ""))
            checks += [_worst(limit, replay.codes, replay.by_product[policy], " in the replay")] if replay else []
        elif replay:
            value = replay.outcome(policy, limit.metric, case.case.run.confidence).replayed
            checks.append(Check(limit, Interval(value, np.nan, np.nan), "in the replay"))
    return checks


def _worst(limit: Limit, codes: list[str], means: Columns, when: str) -> Check:
    values = values_of(limit.metric, means)
    excess = limit.excess(values)
    worst, others = int(excess.argmax()), int((excess > 1e-12).sum()) - 1
    where = f"for product {codes[worst]}{when}" + f" ({others:,} more miss too)" * (others > 0)
    return Check(limit, Interval(float(values[worst]), np.nan, np.nan), where)


def _products(
    case: ResolvedCase,
    contenders: dict[str, Contender],
    own: dict[str, Columns],
    means: Mapping[str, Columns],
    shifts: dict[str, Floats],
    replay: Replay | None,
) -> pd.DataFrame:
    """The intervals hold for all the products and policies at once."""
    run, baseline, fill_rate = case.case.run, case.case.baseline, case.case.metrics[FILL_RATE]
    codes = [product.code for product in case.stages["shop"].products]
    level, tables = 1 - (1 - run.confidence) / (2 * len(codes) * max(len(contenders) - 1, 1)), []
    for name, whole in contenders.items():
        change, error = mean_and_error(own[name][COST.name].astype(float) - own[baseline][COST.name])
        reach, moved = stdtrit(run.replications - 1, level) * error, 0 * change
        if shifts:
            moved, spread = spread_of(shifts[name] - shifts[baseline])
            # So few refits give a rough spread, so none is taken to be far below what like products have.
            shares = spread / np.maximum(means[baseline][COST.name], 1e-12)
            spread = np.maximum(spread, np.median(shares) * means[baseline][COST.name] * (change != 0))
            reach = np.hypot(reach, stdtrit(max(shifts[name].shape[1] // 2, 30), level) * spread)
        low, high = np.minimum(change + moved - reach, change), np.maximum(change + moved + reach, change)
        margins = run.indifference * means[baseline][COST.name]
        limits = [limit for limit in case.limits if limit.per_product or limit.metric == fill_rate]
        columns: dict[str, Any] = {
            "product": codes,
            "policy": name,
            "cost_per_day": means[name][COST.name],
            "fill_rate": values_of(fill_rate, means[name]),
            "demand_per_day": means[name]["demand_per_day"],
            "difference": change,
            "low": low,
            "high": high,
            "verdict": "baseline"
            if name == baseline
            else [verdict(Interval(0, *ends), margin) for *ends, margin in zip(low, high, margins, strict=True)],
            "meets_limits": np.all(
                [
                    np.ones(len(codes), bool),
                    *(limit.excess(values_of(limit.metric, means[name])) <= 1e-12 for limit in limits),
                ],
                axis=0,
            ),
            "rule": [rule for part in whole.parts for rule in _rules(part)],
        }
        if replay:
            for metric in (COST, fill_rate):
                replayed = pd.Series(values_of(metric, replay.by_product[name]), replay.codes)
                columns[f"replayed_{metric.name}"] = replayed.reindex(codes).to_numpy()
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True).assign(case=case.case.label)


def _rules(part: Contender) -> list[str]:
    plan, count = part.plans[0], len(part.products)
    settings = plan.settings.get("parameters", plan.settings if plan.origin in ("given", "tuned") else {})
    values = {name: np.broadcast_to(value, count) for name, value in settings.items()}
    return [", ".join(f"{name} {each[at]}" for name, each in values.items()) for at in range(count)]
