"""What the plant's manager knows. The hidden regime is not part of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from policysim.sim.arrays import Floats, Ints
from policysim.sim.lanes import Lanes
from policysim.sim.plant.model import PlantModel


@dataclass
class PlantState:
    """An entry per lane."""

    day: int
    yard: Floats
    intake: Floats  # today's
    level: Ints  # likewise; one beyond the levels before the first day
    roster: list[Ints]  # today's shifts, and then those that are booked

    @classmethod
    def opening(cls, model: PlantModel, lanes: Lanes, day: int = 0) -> Self:
        roster = [lanes.spread(model.opening_shifts) for _ in range(model.lead_days)]
        yard, unknown = lanes.spread(model.opening_yard_tonnes, float), lanes.spread(model.supply.emission.shape[1])
        return cls(day, yard, np.zeros(lanes.size), unknown, roster)
