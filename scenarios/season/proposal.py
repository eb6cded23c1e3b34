"""`fit season`: a fit in words, and a scenario that is ready to run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policysim.policies.assortment.relaxation.limits import MAX_PERIODS
from policysim.scenarios.scenario import Scenario
from policysim.scenarios.season import fit_checks
from policysim.scenarios.season.resolve import fitted, fitted_keys
from policysim.scenarios.study.export import write_new
from policysim.scenarios.study.inputs import Inputs
from policysim.scenarios.study.wording import counted, number, percent
from policysim.scenarios.sweep import as_toml
from policysim.scenarios.validation import validated
from policysim.sim.errors import InputError
from policysim.sim.season.parameters import SalesHistory, SeasonParameters

PRODUCTS_PER_SLOT = 20  # where the history does not show how many were on sale at once
FITTED = "fitted"
ASSUMED = "ASSUMED: put in your own"


@dataclass(frozen=True)
class FittedSeason:
    """`mean` and `variance` are the prior's, for sales per period at the start of the season."""

    mean: float
    variance: float
    dispersion: float
    fade_per_period: float
    fade_per_showing: float
    products: int
    periods: int
    period_days: int
    cumulative: bool
    facts: dict[str, str]
    notes: list[str]  # what was done to the data
    caveats: list[str]
    scenario: Scenario
    remarks: dict[str, str]  # on each key of [season]

    def as_json(self) -> dict[str, Any]:
        plain = {key: value for key, value in vars(self).items() if key not in ("scenario", "remarks", "facts")}
        return plain | {"shape": self.mean**2 / self.variance, "rate": self.mean / self.variance}

    def write(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Save the scenario, with comments."""
        path, settings = Path(path), self.scenario.settings
        if path.suffix.lower() != ".toml" or path.is_dir():
            raise InputError(f"{path}: a scenario is written as TOML, so name a file that ends in .toml.")
        season = dict(settings["season"])
        history = dict(season.pop("history"))
        if not Path(history["file"]).is_absolute():  # paths in a scenario start from its own folder
            file = (self.scenario.folder / history["file"]).resolve()
            history["file"] = Path(os.path.relpath(file, path.resolve().parent)).as_posix()
        lines = [f"{key} = {as_toml(settings[key])}" for key in ("name", "baseline")]
        lines += ["", "[season]"]
        lines += [f"{f'{key} = {as_toml(value)}':48} # {self.remarks[key]}" for key, value in season.items()]
        lines += ["", "# The report sets the season against this file. A fitted key that you delete is fitted again."]
        lines += ["[season.history]", *(f"{key} = {as_toml(value)}" for key, value in history.items())]
        for name, policy in settings["policies"].items():
            lines += ["", f"[policies.{name}]", f"assortment = {as_toml(policy['assortment'])}"]
        write_new(path, "\n".join([*lines, ""]).encode(), overwrite)


def propose(file: Path, options: Mapping[str, Any]) -> FittedSeason:
    """`options` holds keys of `[season.history]` and of `[season]`."""
    reading = {"file": file.as_posix(), **{key: options[key] for key in options if key in SalesHistory.model_fields}}
    given = {key: value for key, value in options.items() if key not in reading}
    source = validated(SalesHistory, reading)
    days = validated(SeasonParameters, {"slots": 1, "history": reading, **given}).period_days
    fit = fitted(source, Inputs(Path()))
    found = fitted_keys(fit, days)

    count = found["products"]
    was_limited = fit.sales.on_sale <= count / 2
    slots = round(fit.sales.on_sale if was_limited else max(count / PRODUCTS_PER_SLOT, 1))
    season = {"products": count, "slots": slots, "margin": 1.0, "lead_periods": 0, "swap_cost": 0.0}
    season |= {key: _rounded(value) for key, value in found.items()} | given
    remarks = dict.fromkeys(season, ASSUMED) | dict.fromkeys(found, FITTED)
    remarks |= dict.fromkeys(["products", "periods", *["slots"] * was_limited], "as in the history")
    remarks["period_days"] = "as in the history" if fit.sales.period_days else ASSUMED
    remarks |= dict.fromkeys(given, "as you gave it")

    kinds = ["greedy", "thompson", "caro_gallien", *["lagrangian"] * (season["periods"] <= MAX_PERIODS)]
    policies: dict[str, Any] = {kind: {"assortment": kind} for kind in kinds}
    if fit.fade or fit.dispersion > 1:
        policies |= {f"{kind}_adj": {"assortment": {"kind": kind, "adjusted": True}} for kind in kinds[2:]}
    settings = {"name": f"A season like {file.stem}", "baseline": "greedy", "policies": policies}

    prior, fade = found["prior"], found[f"fade_per_{fit.fade_by}"]
    facts = fit_checks.facts(fit) | {
        "Prior": f"Mean {number(prior['mean'])} and variance {number(prior['variance'])}, for a product's sales in "
        f"{counted(found['period_days'], 'day')}" + " before fading" * bool(fade),
        "Dispersion": f"{number(fit.dispersion)} times Poisson" if fit.dispersion > 1 else "No more than Poisson",
        "Fading": f"{percent(fade)} a {fit.fade_by}" if fade else "None that is clear",
    }
    assumed = [f"{key} = {season[key]:g}" for key, remark in remarks.items() if remark == ASSUMED]
    return FittedSeason(
        **prior,
        dispersion=fit.dispersion,
        fade_per_period=found.get("fade_per_period", 0.0),
        fade_per_showing=found.get("fade_per_showing", 0.0),
        products=count,
        periods=found["periods"],
        period_days=found["period_days"],
        cumulative=fit.sales.is_cumulative,
        facts=facts | ({"Assumed": ", ".join(assumed) + ". Put in your own"} if assumed else {}),
        notes=fit.sales.notes,
        caveats=fit_checks.doubts(fit),
        scenario=Scenario(settings | {"season": season | {"history": reading}}),
        remarks=remarks,
    )


def _rounded(value: Any) -> Any:
    """Down to four digits, so that a figure at its limit stays within it."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float) else value
