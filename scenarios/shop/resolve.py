"""From the `[shop]` table to a model, fitting any history on the way."""

from dataclasses import dataclass, field

import numpy as np

from policysim.scenarios.study.findings import Tables
from policysim.scenarios.study.inputs import Inputs, ResolvedStage
from policysim.scenarios.study.wording import FAMILY_NAMES, number, stated
from policysim.scenarios.validation import prefixed
from policysim.sim.clock import WEEKDAYS
from policysim.sim.shop.demand import Demand, stated_demand
from policysim.sim.shop.model import ShopModel
from policysim.sim.shop.parameters import HistoryDemand, ShopParameters, StatedDemand

UNPROFITABLE = (
    "A lost sale (shortage_cost) costs no more than the unit itself (unit_cost), so it is cheapest to sell nothing. "
    "With a unit_cost, shortage_cost should be the lost price, not the lost margin."
)


@dataclass(frozen=True)
class DescribedDemand:
    demand: Demand
    assumptions: dict[str, str]
    data_notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    evidence: Tables = field(default_factory=dict)


def resolve(shop: ShopParameters, inputs: Inputs) -> ResolvedStage:
    described = inputs.once(shop.demand.model_dump_json(), lambda: _described(shop.demand, inputs))
    model = ShopModel.of(shop, described.demand)
    unprofitable = not model.backorders and 0 < shop.unit_cost >= shop.shortage_cost
    return ResolvedStage(
        true=model,
        assumed=model,
        needs_warmup=shop.opening_stock is None,
        assumptions=described.assumptions | _assumptions(shop),
        data_notes=described.data_notes,
        caveats=[UNPROFITABLE] * unprofitable + described.caveats,
        evidence=described.evidence,
    )


def _described(source: StatedDemand | HistoryDemand, inputs: Inputs) -> DescribedDemand:
    if isinstance(source, HistoryDemand):
        return _fitted(source, inputs)
    demand = stated_demand(source)
    return DescribedDemand(demand, {"Demand": _demand_text(source.kind, demand)})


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
    assumptions = {
        "Demand": _demand_text(fit.candidates[0].family, fit.demand),
        "Fitted to": f"{len(days):,} days of {source.units} in {source.file}, {span}",
    }
    return DescribedDemand(
        fit.demand, assumptions, history.notes, doubts(history.units, fit), fit_tables(history.units, fit)
    )


def _demand_text(family: str, demand: Demand) -> str:
    means = demand.means
    spread = np.sqrt(demand.variances.mean() + means.var())
    text = f"{FAMILY_NAMES[family]}: {number(means.mean())} units a day, standard deviation {number(spread)}"
    if demand.period > 1:
        text += ". By weekday: " + ", ".join(f"{day} {number(mean)}" for day, mean in zip(WEEKDAYS, means, strict=True))
    return text


def _assumptions(shop: ShopParameters) -> dict[str, str]:
    lost = shop.unmet_demand == "lost"
    arrival = "the next day" if shop.lead_days == 1 else f"{shop.lead_days} days later"
    return {
        "Lead time": f"{stated(shop.lead_time_hours)} hours: an order placed at 18:00 arrives at 06:00 {arrival}",
        "Unmet demand": "Lost" if lost else "Backordered, and served first from the next delivery",
        "Capacity": "No limit" if shop.capacity is None else f"{shop.capacity:,} units, on hand and on order together",
        "Opening stock": f"{shop.opening_stock or 0:,} units, with nothing on order",
        "Holding cost": f"{stated(shop.holding_cost)} per unit on hand at 18:00",
        "Shortage cost": f"{stated(shop.shortage_cost)} per {'lost unit' if lost else 'backordered unit per night'}",
        "Order cost": f"{stated(shop.order_cost)} per order",
        "Unit cost": f"{stated(shop.unit_cost)} per unit, charged when it is sold",
    }
