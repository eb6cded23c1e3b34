"""The Python interface."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from policysim.scenarios.scenario import Scenario
from policysim.scenarios.study import folder as run_folder
from policysim.scenarios.study import inspection
from policysim.scenarios.study.cases import Study, resolve
from policysim.scenarios.study.claims import claim
from policysim.scenarios.study.conduct import conduct
from policysim.scenarios.study.findings import Findings
from policysim.scenarios.study.workers import Progress
from policysim.sim.errors import InputError

if TYPE_CHECKING:
    from policysim.fitted_supply import FittedSupply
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
    inspection.rehearse(_study(scenario))


def solve(scenario: PathName | Scenario, policy: str) -> pd.DataFrame:
    """A policy as a look-up table. `attrs` holds its tuned parameters or, for `dp`, the exact `cost_per_day`."""
    return inspection.solve(_study(scenario), policy)


def trace(scenario: PathName | Scenario, policy: str, replication: int = 0, days: int | None = None) -> pd.DataFrame:
    """The events of one replication, from the start of its warm-up."""
    return inspection.trace(_study(scenario), policy, replication, days)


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
