import re
import tomllib
from pathlib import Path

import pytest

import policysim
from policysim.scenarios.plant.fitting.keys import SupplyFit
from policysim.scenarios.schema import Requirement, RunSettings
from policysim.scenarios.stages import STAGES
from policysim.sim.chain import parameters as chain
from policysim.sim.chain.metrics import STAGE_OF, metrics_of
from policysim.sim.metrics import COST, COST_TAIL
from policysim.sim.plant.parameters import Plant, Supply
from policysim.sim.season import parameters as season
from policysim.sim.shop.calendar_keys import Promotion
from policysim.sim.shop.demand_keys import HistoryDemand
from policysim.sim.shop.parameters import Assumed, ProductTable, ShopParameters
from policysim.sim.warehouse.layout_keys import AisleLayout, EdgeLayout, GridLayout
from policysim.sim.warehouse.order_keys import PoissonOrders, ReplayedOrders, SlottingFile
from policysim.sim.warehouse.parameters import Battery, WarehouseParameters

WAREHOUSE_TABLES = (
    WarehouseParameters,
    Battery,
    AisleLayout,
    EdgeLayout,
    GridLayout,
    PoissonOrders,
    ReplayedOrders,
    SlottingFile,
)
SEASON_TABLES = (season.SeasonParameters, season.Prior, season.CatalogueFile, season.SalesHistory, season.Assumed)
PLANT_TABLES = (Supply, Plant, SupplyFit)
ROOT = Path(__file__).parents[2]
PAGES = sorted((ROOT / "docs").glob("*.md"))


def test_every_package_is_listed_for_the_wheel():
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([package, *marker.parent.relative_to(ROOT / folder).parts])
        for package, folder in setup["package-dir"].items()
        for marker in (ROOT / folder).rglob("__init__.py")
    }
    assert found == set(setup["packages"])


def test_the_manual_names_every_key_controller_and_metric():
    manual = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = {
        key
        for table in (
            RunSettings,
            ShopParameters,
            HistoryDemand,
            ProductTable,
            Requirement,
            Assumed,
            Promotion,
            *WAREHOUSE_TABLES,
            *SEASON_TABLES,
            *PLANT_TABLES,
            *(chain.Chain, chain.SupplyStop, chain.RobotsOut, chain.DemandSurge),
        )
        for key in table.model_fields
    }
    names |= {metric.name for metric in metrics_of(frozenset(STAGE_OF))}
    for stage in STAGES.values():
        names |= {metric.name for metric in (COST, *COST_TAIL, *stage.metrics)}
        for decision in stage.decisions.values():
            names |= {*decision.kinds, *(key for options in decision.kinds.values() for key in options.model_fields)}
    assert [name for name in names if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    "page",
    [
        "scenarios.md",
        "shop.md",
        "own-policies.md",
        "commands.md",
        "warehouse.md",
        "robot-controllers.md",
        "season.md",
        "assortment.md",
        "plant.md",
        "staffing.md",
        "supply.md",
        "rollout.md",
        "chain.md",
    ],
)
def test_the_manuals_examples_run(page, here):
    """A block that opens with a file's name is saved as that file. Other Python blocks are run."""
    blocks = re.findall(r"```(toml|python)\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    for language, block in blocks:
        if named := re.match(r"# (\w+\.\w+)\n", block):
            (here / named[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, {})
    for file in here.glob("*.toml"):
        policysim.run(file, out=file.stem, report=False)
    assert list(here.rglob("run.json"))
