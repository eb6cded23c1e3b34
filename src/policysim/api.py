"""The Python interface."""

import datetime
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from policysim.scenarios.rollout.gate import objections
from policysim.scenarios.scenario import Scenario
from policysim.scenarios.study import folder as run_folder
from policysim.scenarios.study import inspection
from policysim.scenarios.study.cases import Study, resolve
from policysim.scenarios.study.claims import claim
from policysim.scenarios.study.conduct import conduct
from policysim.scenarios.study.conformance import rehearse
from policysim.scenarios.study.findings import Findings
from policysim.scenarios.study.workers import Progress
from policysim.sim.errors import InputError

if TYPE_CHECKING:
    from policysim.fitted_supply import FittedSupply
    from policysim.scenarios.catalogue.proposal import FittedDemand
    from policysim.scenarios.rollout.files import Source
    from policysim.scenarios.season.proposal import FittedSeason
    from policysim.scenarios.warehouse.route import Trip

PathName = str | PathLike[str]


class Results:
    """What `run` found, or `load` read back."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings

    @property
    def summary(self) -> pd.DataFrame:
        """case, policy, metric, mean, low, high"""
        return self.findings.tables["summary"]

    @property
    def comparisons(self) -> pd.DataFrame:
        """case, policy, baseline, metric, difference, low, high, verdict"""
        return self.findings.comparisons

    @property
    def replications(self) -> pd.DataFrame:
        """case, policy, replication, then a column per metric"""
        return self.findings.replications

    @property
    def backtest(self) -> pd.DataFrame:
        """case, policy, metric, replayed, expected, low, high, outside"""
        return self.findings.tables["backtest"]

    @property
    def products(self) -> pd.DataFrame:
        """A catalogue's results for each product and policy."""
        return self.findings.tables.get("products", pd.DataFrame())

    @property
    def optimum(self) -> pd.DataFrame:
        """Each policy's cost above the optimum's, as a share, in the cases where that is known."""
        return self.findings.evidence["optimum"]

    @property
    def lower_bound(self) -> pd.DataFrame:
        """The same against a lower bound, whose `basis` is stated, in the other cases."""
        return self.findings.evidence.get("lower_bound", pd.DataFrame())

    @property
    def contrasts(self) -> pd.DataFrame:
        """For a plant, what the forecast saves a day: case, name, saving, low, high, share, sentence."""
        return self.findings.evidence.get("contrasts", pd.DataFrame())

    @property
    def attribution(self) -> pd.DataFrame:
        """For a chain, what each changed decision saves a day: case, policy, decision, saving, low, high, share."""
        return self.findings.evidence.get("attribution", pd.DataFrame())

    @property
    def training(self) -> pd.DataFrame:
        """case, policy, seconds, simulated_days, converged"""
        return self.findings.evidence.get("training", pd.DataFrame())

    @property
    def learning_curves(self) -> pd.DataFrame:
        """case, policy, simulated_days, cost"""
        return self.findings.evidence.get("learning_curves", pd.DataFrame())

    @property
    def record(self) -> dict[str, Any]:
        """The content of run.json."""
        return self.findings.record

    @property
    def recommendation(self) -> dict[str, dict[str, Any]]:
        """By case. Without a sweep, the only case is "base"."""
        return self.record["recommendation"]

    @property
    def conclusions(self) -> list[dict[str, Any]]:
        """What a sweep shows as a whole: for one over `warehouse.robots`, the smallest fleet."""
        return self.record.get("conclusions", [])

    def objections(self, policy: str) -> list[str]:
        """Why the policy should not be rolled out. There are none if it passes `--gate`."""
        return objections(self.findings, policy)

    def report(self, *paths: PathName) -> None:
        """Write the report to each path, as HTML or PDF according to its ending."""
        from policysim.reports.compose import compose  # Matplotlib is slow to import
        from policysim.reports.render import write_reports

        write_reports(lambda: compose(self.findings), [Path(path) for path in paths])

    def __repr__(self) -> str:
        cases = self.recommendation
        lines = [f"{case}: " * (len(cases) > 1) + found["sentence"] for case, found in list(cases.items())[:20]]
        lines[:0] = [found["sentence"] for found in self.conclusions]
        return "\n".join([f"Results of {self.record['name']}", *lines, *["..."] * (len(cases) > 20)])


def run(
    scenario: PathName | Scenario,
    *,
    out: PathName | None = None,
    workers: int | None = None,
    report: bool = True,
    overwrite: bool = False,
    block_size: int | None = None,
    progress: Progress | None = None,
) -> Results:
    """Compare the policies of a scenario: a file, a bundled example's name or a `Scenario`.

    Nothing is written without `out`. Neither `workers` nor `block_size` (replications per task) changes any result.
    """
    study = _study(scenario)
    store = None if out is None else run_folder.WorkStore(claim(Path(out), study, overwrite), reuse=not overwrite)
    return run_study(study, store, workers, report, block_size, progress)


def run_study(
    study: Study,
    store: run_folder.WorkStore | None,
    workers: int | None,
    report: bool,
    block_size: int | None,
    progress: Progress | None,
) -> Results:
    for name, value in (("workers", workers), ("block_size", block_size)):
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}.")
    results = Results(conduct(study, store, workers, block_size, progress))
    if store and report:
        results.report(*(store.folder / name for name in run_folder.REPORTS))
    return results


def load(folder: PathName) -> Results:
    """Open a run folder."""
    return Results(run_folder.load(Path(folder)))


def check(scenario: PathName | Scenario) -> None:
    """Raise `InputError` for what is wrong with a scenario, its data or its code, without running the study."""
    rehearse(_study(scenario))


def solve(
    scenario: PathName | Scenario,
    policy: str,
    *,
    min_max: bool = False,
    product: str | None = None,
    decision: str | None = None,
) -> pd.DataFrame:
    """A policy as a look-up table. `attrs` holds its tuned parameters or, for `dp`, the exact `cost_per_day`.

    With `min_max`, or for a catalogue without a `product`: each product's nearest min/max rule, and what it costs more.
    """
    return inspection.solve(_study(scenario), policy, min_max, product, decision)


def decide(
    folder: PathName,
    policy: str,
    state: "Source",
    orders: "Source | None" = None,
    date: datetime.date | str | None = None,
    *,
    case: str | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """What a policy of a finished run does tonight. The state and the orders are files or DataFrames.

    `attrs["notes"]` lists what was left out. `reading` takes `sheet`, `encoding`, `decimal` and `date_format`.
    """
    from policysim.scenarios.rollout.tonight import decide

    return decide(Path(folder), policy, case, state, orders, date, reading)


def trace(
    scenario: PathName | Scenario,
    policy: str,
    replication: int = 0,
    days: int | None = None,
    *,
    product: str | None = None,
) -> pd.DataFrame:
    """The events of one replication, from the start of its warm-up."""
    return inspection.trace(_study(scenario), policy, replication, days, product)


def route(
    layout: PathName | Scenario,
    start: str,
    goal: str,
    via: Sequence[str] = (),
    routing: str = "optimal",
    seed: int = 0,
    changes: Mapping[str, Any] | None = None,
) -> "Trip":
    """One trip through the stops in `via`, on an edge list, a .map file or a scenario's floor.

    The result has `path`, `length` in metres, and `stops` in the order of their visits.
    """
    from policysim.scenarios.warehouse.route import route

    source = layout if isinstance(layout, Scenario) else Path(layout)
    return route(source, start, goal, [via] if isinstance(via, str) else via, routing, seed, changes or {})


def fit_demand(file: PathName, **options: Any) -> "FittedDemand":
    """Fit each product of a sales history. Options are keys of the history, or of `[shop]`.

    The result has the fits in `products`, a `scenario` to run, and `write(path)` to save that.
    """
    from policysim.scenarios.catalogue.proposal import propose

    return propose(Path(file), options)


def fit_season(file: PathName, **options: Any) -> "FittedSeason":
    """Fit a season to a table of sales by product and period. Options are keys of `[season]` or its `history`.

    The result has the prior's `mean` and `variance`, a `scenario` to run, and `write(path)` to save that.
    """
    from policysim.scenarios.season.proposal import propose

    return propose(Path(file), options)


def fit_supply(file: PathName, amount: str, **options: Any) -> "FittedSupply":
    """Fit a hidden Markov model to the column `amount` of a log of loads or of daily totals.

    The result has the `model`, its `forecast`, a `scenario` to run, `write(path)` to save that, and `report(*paths)`.
    """
    from policysim.fitted_supply import FittedSupply
    from policysim.scenarios.plant.fitting.proposal import propose

    return FittedSupply(**vars(propose(Path(file), {"amount": amount, **options})))


def _study(scenario: PathName | Scenario) -> Study:
    return resolve(scenario if isinstance(scenario, Scenario) else Scenario.from_file(scenario))
