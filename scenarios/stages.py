"""The stages that a scenario can hold. The runner and the statistics know them only through this table."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from policysim.policies.options import Options, UserOptions
from policysim.policies.ordering import options as ordering
from policysim.sim.metrics import Metric
from policysim.sim.schema import Table
from policysim.sim.shop import metrics as shop_metrics
from policysim.sim.shop.parameters import ShopParameters


@dataclass(frozen=True)
class DecisionSchema:
    kinds: Mapping[str, type[Options]]
    users_own: type[UserOptions]


@dataclass(frozen=True)
class StageSchema:
    parameters: type[Table]
    decisions: Mapping[str, DecisionSchema]
    metrics: tuple[Metric, ...]
    package: str  # with the modules `resolve`, `caveats`, `evidence`, `bounds` and `trace`

    def part(self, name: str) -> Any:
        """Imported late, because these need the numeric libraries."""
        return import_module(f"{self.package}.{name}")


STAGES = {
    "shop": StageSchema(
        ShopParameters,
        {"ordering": DecisionSchema(ordering.KINDS, ordering.UserOrdering)},
        shop_metrics.METRICS,
        "policysim.scenarios.shop",
    ),
}
