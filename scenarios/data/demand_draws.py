"""Demand as it might have been fitted to another history of the same product: the error of a fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from policysim.scenarios.data.demand_fit import DemandFit, dispersion_of
from policysim.sim.arrays import Array, Ints
from policysim.sim.lanes import id_of
from policysim.sim.shop.demand import Demand, counts_table

WEEKS_FOR_BLOCKS = 26


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that a worker needs to refit one product."""

    code: str
    units: Ints  # on open days
    days: Ints  # since a Monday
    family: str
    by_weekday: bool
    fitted: Demand

    @classmethod
    def of(cls, code: str, history: pd.Series, fit: DemandFit, closed: list[int]) -> "Evidence":
        days = history.index.to_numpy("datetime64[D]").astype(np.int64) + 3
        is_open, best = ~np.isin(days % 7, closed), fit.candidates[0]
        units = history.to_numpy(np.int32)[is_open]
        return cls(code, units, days[is_open].astype(np.int32), best.family, best.weekdays, fit.demand)

    def draws(self, pairs: int) -> list[Demand]:
        """Fits to a random half of the history, and to the other half. Each errs as much as the whole fit may.

        A long history is halved by whole weeks, so that runs of busy days count for what they are.
        """
        chance, found = np.random.default_rng(id_of(self.code.casefold())), []
        weeks = np.unique(self.days // 7, return_inverse=True)[1]
        for _ in range(pairs):
            if weeks.max() >= WEEKS_FOR_BLOCKS:
                half = (chance.permutation(weeks.max() + 1) % 2 == 0)[weeks]
            else:
                half = np.lexsort((chance.random(len(weeks)), self.days % 7)).argsort() % 2 == 0
            found += [self._refitted(half), self._refitted(~half)]
        return found

    def _refitted(self, half: Array) -> Demand:
        groups = self.days % 7 * self.by_weekday
        means = np.bincount(groups, self.units, 7) / np.maximum(np.bincount(groups, minlength=7), 1)
        counts = np.bincount(groups[half], minlength=7)
        halves = np.where(counts > 0, np.bincount(groups[half], self.units[half], 7) / np.maximum(counts, 1), means)
        dispersion = None
        if self.family != "table":
            whole, part = (dispersion_of(self.units[days], means[groups[days]]) for days in (slice(None), half))
            dispersion = max(part + (self.fitted.dispersion - whole if self.fitted.dispersion else 0), 0)
        tables = {}
        for group in np.unique(groups).tolist():
            units = self.units[(groups == group) & (half | (counts[group] == 0))]
            tables[group] = (
                np.bincount(units) / len(units) if dispersion is None else counts_table(halves[group], dispersion)
            )
        is_open = np.bincount(self.days % 7, minlength=7) > 0 if self.fitted.period > 1 else [True]
        shut = np.ones(1)
        return Demand(
            tuple(tables[day * self.by_weekday] if flag else shut for day, flag in enumerate(is_open)), dispersion
        )
