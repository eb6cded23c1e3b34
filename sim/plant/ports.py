"""Where the plant's intake comes from."""

from typing import Protocol

import numpy as np

from policysim.sim.arrays import Floats, Ints
from policysim.sim.lanes import Lanes
from policysim.sim.plant.model import SupplyModel
from policysim.sim.streams import Streams, TableSampler


class Gate(Protocol):
    regime: Ints  # today's hidden state

    def deliveries(self, day: int) -> tuple[Ints, Floats]:
        """The day's level and tonnes in each lane."""


class HiddenSupply:
    """Drawn from the hidden Markov model. Days must be asked for in order."""

    def __init__(self, supply: SupplyModel, lanes: Lanes, streams: Streams, day: int) -> None:
        self._scale, self._states = supply.scale, len(supply.start)
        self._regimes, self._levels, self._within = (
            streams.open(name, lanes) for name in ("regime", "level", "tonnes")
        )
        self._sampler = TableSampler([*supply.transition, *supply.emission, supply.start])
        self.regime: Ints
        self._spare: Ints
        self.regime, self._spare, self._level = (np.zeros(lanes.size, np.int32) for _ in range(3))
        self._sampler.draw(self._regimes, day, self._spare, 2 * self._states, self.regime)

    def deliveries(self, day: int) -> tuple[Ints, Floats]:
        self._sampler.draw(self._regimes, day, self.regime, 0, self._spare)
        self.regime, self._spare = self._spare, self.regime
        self._sampler.draw(self._levels, day, self.regime, self._states, self._level)
        if self._scale.has_ranges:
            return self._level, self._scale.amounts(self._level, self._within.uniform(day))
        return self._level, self._scale.means.take(self._level, mode="wrap")
