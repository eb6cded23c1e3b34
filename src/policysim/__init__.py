"""Test operating policies by simulation before you roll them out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from policysim import markov
    from policysim.api import (
        check,
        decide,
        fit_demand,
        fit_season,
        fit_supply,
        load,
        load_batch,
        route,
        run,
        run_batch,
        solve,
        trace,
    )
    from policysim.results import Batch, Results
    from policysim.scenarios.scenario import Scenario
    from policysim.sim.errors import InputError, RunError

__all__ = [
    "Batch",
    "InputError",
    "Results",
    "RunError",
    "Scenario",
    "check",
    "decide",
    "fit_demand",
    "fit_season",
    "fit_supply",
    "load",
    "load_batch",
    "markov",
    "route",
    "run",
    "run_batch",
    "solve",
    "trace",
]

_HOMES = {"InputError": "sim.errors", "RunError": "sim.errors", "Scenario": "scenarios.scenario"}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `policysim --help` does not wait for the numeric libraries."""
    if name == "__version__":
        return import_module("importlib.metadata").version("policysim")
    if name == "markov":
        return import_module("policysim.markov")
    if name not in __all__:
        raise AttributeError(f"module 'policysim' has no attribute {name!r}")
    return getattr(import_module(f"policysim.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
