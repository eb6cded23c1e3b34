"""From the `[shop]` table to a model, fitting any history on the way."""

from dataclasses import dataclass, field

import numpy as np

from policysim.scenarios.schema import RunSettings
from policysim.scenarios.shop.assumptions import assumptions, demand_text, likely_mistakes, misinformation
from policysim.scenarios.study.findings import Tables
from policysim.scenarios.study.inputs import Inputs, ResolvedStage
from policysim.scenarios.validation import prefixed
from policysim.sim.shop.demand import Demand, stated_demand
from policysim.sim.shop.demand_keys import HistoryDemand, StatedDemand
from policysim.sim.shop.model import ShopModel
from policysim.sim.shop.parameters import ShopParameters


@dataclass(frozen=True)
class DescribedDemand:
    demand: Demand
    assumptions: dict[str, str]
    data_notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    evidence: Tables = field(default_factory=dict)


def resolve(shop: ShopParameters, inputs: Inputs, run: RunSettings) -> ResolvedStage:
    described, warmup_days = _shared(shop.demand, inputs), run.warmup_days
    if warmup_days is None:
        warmup_days = ShopModel.of(shop, described.demand).settling_days if shop.opening_stock is None else 0
    model = assumed = ShopModel.of(shop, described.demand, warmup_days)
    caveats = likely_mistakes(shop) + described.caveats
    changes = {key: value for key, value in shop.assumed if value is not None and key in vars(shop)}
    told = shop.model_copy(update=changes | {"start_date": shop.first_monday})
    forecast = _shared(told.demand, inputs)
    if untrue := misinformation(shop, told, None if forecast is described else forecast.assumptions["Demand"]):
        assumed = ShopModel.of(told, forecast.demand.times(np.array([shop.assumed.demand_factor])), warmup_days)
        caveats.append(untrue)
    return ResolvedStage(
        true=model,
        assumed=assumed,
        warmup_days=warmup_days,
        assumptions=described.assumptions | assumptions(shop),
        data_notes=list(dict.fromkeys(described.data_notes + forecast.data_notes)),
        caveats=caveats,
        evidence=described.evidence,
    )


def _shared(source: StatedDemand | HistoryDemand, inputs: Inputs) -> DescribedDemand:
    return inputs.once(source.model_dump_json(), lambda: _described(source, inputs))


def _described(source: StatedDemand | HistoryDemand, inputs: Inputs) -> DescribedDemand:
    if isinstance(source, HistoryDemand):
        return _fitted(source, inputs)
    demand = stated_demand(source)
    return DescribedDemand(demand, {"Demand": demand_text(source.kind, demand)})


def _fitted(source: HistoryDemand, inputs: Inputs) -> DescribedDemand:
    # Imported here: most of their cost is SciPy's optimiser, which a stated demand does not need.
    from policysim.scenarios.data.demand_fit import fit_demand
    from policysim.scenarios.data.fit_checks import doubts, fit_tables
    from policysim.scenarios.data.history import read_history

    with prefixed("shop.demand.file"):
        content = inputs.read(source.file)
    with prefixed(source.file):
        history = read_history(content, source)
        fit = fit_demand(history.units, source.family, source.weekdays, history.closed)
    days = history.units.index
    span = f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}"
    facts = {
        "Demand": demand_text(fit.candidates[0].family, fit.demand),
        "Fitted to": f"{len(days):,} days of {source.units} in {source.file}, {span}",
    }
    return DescribedDemand(fit.demand, facts, history.notes, doubts(history.units, fit), fit_tables(history.units, fit))
