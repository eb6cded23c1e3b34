"""One SimPy environment that runs a block of replications."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import simpy

from policysim.sim.arrays import Floats, Ints
from policysim.sim.clock import EVENING_HOUR, time_of
from policysim.sim.decisions import Controller, Decision
from policysim.sim.lanes import Lanes
from policysim.sim.ledger import Ledger
from policysim.sim.metrics import COST, component_name
from policysim.sim.shop.stage import standalone_shop
from policysim.sim.streams import Streams


class Stage(Protocol):
    state: Any
    watchers: list[Callable[..., None]]

    def totals(self) -> Mapping[str, Ints]:
        """The ledger's totals under the names of the stage's per-day metrics."""


class Model(Protocol):
    """A stage's resolved parameters."""

    @property
    def items(self) -> Ints: ...
    @property
    def features(self) -> frozenset[str]: ...
    @property
    def bytes_per_lane(self) -> int: ...
    @property
    def measuring_days(self) -> int: ...


BUILDERS: dict[str, Callable[..., Stage]] = {"shop": standalone_shop}


class World:
    """Starts at 18:00 on `day`, from the given states or the models' opening ones.

    A decision without a controller pauses the run; see `Decision`.
    """

    def __init__(
        self,
        models: Mapping[str, Model],
        lanes: Lanes,
        streams: Streams,
        controllers: Mapping[str, Controller | None],
        states: Mapping[str, Any] | None = None,
        day: int = 0,
    ) -> None:
        self.env = simpy.Environment(time_of(day, EVENING_HOUR))
        self.ledger = Ledger(lanes)
        self.day = day
        self.decisions = {name: Decision(self.env, controller) for name, controller in controllers.items()}
        self.stages = {
            name: BUILDERS[name](self.env, model, streams, self.ledger, self.decisions, (states or {}).get(name))
            for name, model in models.items()
        }

    def run(self, days: int) -> None:
        """Stop just before an evening's decisions, which belong to the next day."""
        if days:
            self.day += days
            self.env.run(until=time_of(self.day, EVENING_HOUR))

    def measure(self, warmup_days: int, days: int) -> dict[str, Floats]:
        """Every per-day metric, shaped (replication, item)."""
        self.run(warmup_days)
        self.ledger.clear()
        self.run(days)
        costs = {component_name(name): cost / days for name, cost in self.ledger.costs().items()}
        amounts = {name: total / days for stage in self.stages.values() for name, total in stage.totals().items()}
        return {COST.name: sum(costs.values(), np.zeros(self.ledger.lanes.shape)), **costs, **amounts}


def lanes_for(models: Mapping[str, Model], replications: range) -> Lanes:
    (model,) = models.values()
    return Lanes(np.arange(replications.start, replications.stop), model.items)
