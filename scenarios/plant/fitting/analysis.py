"""All that is worked out from a log."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from policysim.scenarios.plant.fitting.holdout import Holdout, held_out
from policysim.scenarios.plant.fitting.keys import SupplyFit
from policysim.scenarios.plant.fitting.log import Log, read_log
from policysim.scenarios.plant.fitting.search import searched
from policysim.scenarios.plant.fitting.trend import Trend, trend_in
from policysim.scenarios.study.inputs import Inputs
from policysim.scenarios.validation import prefixed
from policysim.sim.arrays import Ints
from policysim.sim.plant.markov.estimation import Fit


@dataclass(frozen=True)
class Analysis:
    file: Path
    options: SupplyFit
    log: Log
    fit: Fit  # to the whole log
    candidates: list[Fit]
    holdout: Holdout | None
    trend: Trend | None
    recent: Log  # the days that stand for today: all of them, unless there is a trend
    current: Fit  # to those

    @cached_property
    def regimes(self) -> Ints:
        """The likeliest path, numbered from 0."""
        return self.fit.model.viterbi(self.log.amounts.to_numpy())

    @cached_property
    def forecast(self) -> pd.DataFrame:
        days = self.options.forecast_days
        found = self.current.model.forecast(self.recent.amounts.to_numpy(), days, self.options.confidence)
        columns = {"date" if self.log.is_dated else self.log.step: self.log.next_steps(days)}
        columns |= {"mean": found.mean, "low": found.low, "high": found.high, "total": found.mean.cumsum()}
        columns |= {"total_low": found.total_low, "total_high": found.total_high}
        return pd.DataFrame(columns | {f"regime_{state}": chances for state, chances in enumerate(found.states.T, 1)})


def analyse(file: Path, options: SupplyFit) -> Analysis:
    content = Inputs(Path()).read(file.as_posix())
    with prefixed(str(file)):
        log = read_log(content, file.name, options)
        fit, candidates = searched(log.amounts.to_numpy(), options)
    trend = trend_in(log.amounts.to_numpy())
    recent = log.since(trend.steady_from) if trend and log.amounts.iloc[trend.steady_from :].count() >= 30 else log
    current = fit if recent is log else searched(recent.amounts.to_numpy(), options)[0]
    return Analysis(
        file, options, log, fit, candidates, held_out(log.amounts, options, fit.states), trend, recent, current
    )
