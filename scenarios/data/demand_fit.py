"""Fit daily demand by maximum likelihood, and choose the family and the weekday effect by BIC."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, xlogy

from policysim.sim.arrays import Floats, Ints
from policysim.sim.errors import InputError
from policysim.sim.shop.demand import Demand, counts_table

FAMILIES = ("poisson", "geometric", "negative_binomial", "table")


@dataclass(frozen=True)
class Candidate:
    family: str
    weekdays: bool
    parameters: int
    log_likelihood: float
    bic: float
    dispersion: float  # see `counts_table`


@dataclass(frozen=True)
class DemandFit:
    demand: Demand
    candidates: list[Candidate]  # best first


def fit_demand(
    history: pd.Series, family: str | None = None, weekdays: bool | None = None, closed: Sequence[int] = ()
) -> DemandFit:
    """Closed weekdays stay without demand, whether or not the open ones differ from each other."""
    units, weekday = history.to_numpy(), history.index.day_of_week.to_numpy()
    open_days = [day for day in range(7) if day not in closed]
    groupings = {False: [units[np.isin(weekday, open_days)]], True: [units[weekday == day] for day in open_days]}
    enough_weeks = min(map(len, groupings[True])) >= 2
    if weekdays and not enough_weeks:
        raise InputError("a weekday pattern needs each weekday at least twice. Add history, or remove `weekdays`.")
    patterns = [weekdays] if weekdays is not None else [False, True] if enough_weeks else [False]
    candidates = sorted(
        (_candidate(name, groupings[pattern]) for name in ([family] if family else FAMILIES) for pattern in patterns),
        key=lambda candidate: candidate.bic,
    )
    best = candidates[0]
    tables = [
        np.bincount(group) / len(group) if best.family == "table" else counts_table(group.mean(), best.dispersion)
        for group in groupings[best.weekdays]
    ]
    if closed:
        by_weekday = dict(zip(open_days, cycle(tables)))
        tables = [by_weekday.get(day, np.ones(1)) for day in range(7)]
    return DemandFit(Demand(tuple(tables), None if best.family == "table" else best.dispersion), candidates)


def _candidate(family: str, groups: list[Ints]) -> Candidate:
    units = np.concatenate(groups)
    means = np.concatenate([np.full(len(group), group.mean()) for group in groups])
    dispersion, parameters = float(family == "geometric"), len(groups)
    if family == "negative_binomial":
        best = minimize_scalar(lambda log: -_log_likelihood(units, means, math.exp(log)), bounds=(-14, 8))
        dispersion, parameters = math.exp(best.x), parameters + 1
    if family == "table":
        counts = [np.unique(group, return_counts=True)[1] for group in groups]
        log_likelihood = sum(float(xlogy(count, count / count.sum()).sum()) for count in counts)
        # Values in the range that never came up are parameters too; else a table would win by memorising the days.
        pack = max(int(np.gcd.reduce(units)), 1)
        parameters = sum(int(np.ptp(group)) // pack + 1 for group in groups)
    else:
        log_likelihood = _log_likelihood(units, means, dispersion)
    bic = parameters * math.log(len(units)) - 2 * log_likelihood
    return Candidate(family, len(groups) > 1, parameters, log_likelihood, bic, dispersion)


def _log_likelihood(units: Ints, means: Floats, dispersion: float) -> float:
    terms = xlogy(units, means) - gammaln(units + 1)
    if dispersion == 0:
        return float((terms - means).sum())
    shape = 1 / dispersion
    terms += gammaln(units + shape) - gammaln(shape) - units * np.log(shape + means) - shape * np.log1p(means / shape)
    return float(terms.sum())
