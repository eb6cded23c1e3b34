"""`fit demand`: the fits in words, and a scenario that is ready to run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from policysim.policies.ordering import dp
from policysim.policies.ordering.options import Yardstick
from policysim.policies.plans import Brief
from policysim.scenarios.catalogue.description import fits_table
from policysim.scenarios.catalogue.resolve import fitted
from policysim.scenarios.data.lines import PRODUCT_HEADINGS
from policysim.scenarios.data.tables import column_for, read_table
from policysim.scenarios.proposals import ASSUMED, GIVEN, Proposal
from policysim.scenarios.scenario import Scenario
from policysim.scenarios.schema import RunSettings
from policysim.scenarios.shop.resolve import resolve
from policysim.scenarios.study.inputs import Inputs
from policysim.scenarios.validation import prefixed, validated
from policysim.sim.errors import InputError
from policysim.sim.schema import BadKey
from policysim.sim.shop.demand_keys import HistoryDemand
from policysim.sim.shop.parameters import ShopParameters

USUAL_NAMES = {
    "date": r".*date.*|datum|fecha|timestamp",
    "units": r"(?:units?|quantity|qty|pieces)(?: sold)?|sales|sold|demand|menge",
    "product": PRODUCT_HEADINGS,
}
PLACEHOLDERS = {"lead_time_hours": 36, "holding_cost": 0.05, "shortage_cost": 5.0, "order_cost": 10.0}


@dataclass(frozen=True)
class FittedDemand(Proposal):
    products: pd.DataFrame  # product, family, by_weekday, days, mean, deviation, recent_shift
    skipped: dict[str, str]

    def as_json(self) -> dict[str, Any]:
        return {
            "products": self.products.to_dict("records"),
            "skipped": self.skipped,
            "caveats": self.caveats,
            "notes": self.notes,
        }


def propose(file: Path, options: Mapping[str, Any]) -> FittedDemand:
    """`options` holds keys of the history and of `[shop]`."""
    reading = {"kind": "history", "file": file.as_posix()} | {
        key: options[key] for key in options if key in HistoryDemand.model_fields
    }
    given, inputs = {key: value for key, value in options.items() if key not in reading}, Inputs(Path())
    reading |= _columns(validated(HistoryDemand, reading | {"exclude": []}), inputs)
    if isinstance(given.get("products"), str | Path):
        given["products"] = {"file": Path(given["products"]).as_posix()}
    shop = PLACEHOLDERS | given | {"demand": reading}
    quick = validated(ShopParameters, shop | {"demand": reading | {"backtest": False}}, "shop")
    assert isinstance(quick.demand, HistoryDemand)
    stage, found = resolve(quick, inputs, RunSettings()), fitted(quick.demand, inputs)
    has_rule = all(product.true.current_rule for product in stage.products)
    kinds = {"current": "current"} if has_rule else {"top_up": "base_stock"}
    kinds |= {"min_max": "min_max"} | (
        {"optimal": "dp"} if all(_solves_quickly(each.assumed) for each in stage.products) else {}
    )
    settings = {"name": file.stem, "shop": shop, "policies": {name: {"ordering": kind} for name, kind in kinds.items()}}
    remarks = {
        f"shop.{key}": GIVEN if key in given else ASSUMED for key in (*PLACEHOLDERS, *given) if key != "products"
    }
    remarks["policies.top_up"] = (
        'The baseline. Put in the rule that you use, as in { kind = "min_max", min = 3, max = 8 }.'
    )
    assumed = ", ".join(f"{key} = {value:g}" for key, value in PLACEHOLDERS.items() if key not in given)
    facts = {key: stage.assumptions[key] for key in ("Demand", "Fitted to")}
    facts["Columns"] = ", ".join(f"{key} = {reading[key]!r}" for key in USUAL_NAMES if key in reading)
    facts |= (
        {"Assumed": f"{assumed}{', where the product table gives none' * ('products' in given)}. Put in your own"}
        if assumed
        else {}
    )
    return FittedDemand(
        facts,
        stage.data_notes,
        stage.caveats,
        Scenario(settings),
        remarks,
        file.stem,
        fits_table(found),
        found.histories.skipped,
    )


def _columns(source: HistoryDemand, inputs: Inputs) -> dict[str, str]:
    """Those that were not named."""
    keys = [
        key
        for key in USUAL_NAMES
        if key not in source.model_fields_set and not (key == "product" and source.has_a_column_each)
    ]
    if not keys:
        return {}
    content = inputs.read(source.file)
    with prefixed(source.file):
        cells = read_table(content, source.file, [], source.sheet, source.encoding)
        found = {key: name for key in keys if (name := column_for(cells, key, None, USUAL_NAMES[key]))}
        if "date" in keys:
            found.setdefault("date", cells.headings[0])
        others = [name for name in cells.headings if name not in (*found.values(), source.date, source.product)]
        if "units" in keys and "units" not in found:
            if len(others) != 1:
                raise InputError(
                    f"name the column of sales with `units`, or a column for each product by repeating it. "
                    f"There are: {', '.join(others)}."
                )
            found["units"] = others[0]
    return found


def _solves_quickly(model: Any) -> bool:
    try:
        dp.check(Yardstick(kind="dp"), Brief(model))
    except BadKey:
        return False
    return dp.can_join(model)
