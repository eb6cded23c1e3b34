"""What the buyer knows. The products' true appeal is not part of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from policysim.sim.arrays import Floats, Ints
from policysim.sim.season.model import SeasonModel

EMPTY = -1  # a slot without a product


@dataclass
class SeasonState:
    """An assortment is shaped (replication, slot), and holds positions in the catalogue in rising order."""

    periods_closed: int
    planned: list[Ints]  # the assortments that are chosen but not yet shown, soonest first
    on_show: Ints  # now or, between periods, last
    sales: Ints  # of that assortment, once its period has closed
    # Shaped (replication, product):
    units_sold: Floats
    times_shown: Ints
    times_planned: Ints
    # Where shelves can be empty, in periods of ordinary trade:
    shelf_time: Floats | float = 1.0  # of each slot, in the period that closed last
    time_missed: Floats | float = 0.0  # by product, how far the shelf time in all falls short of `times_shown`

    @classmethod
    def opening(cls, model: SeasonModel, replications: int) -> Self:
        slots, products = (replications, model.slots), (replications, model.products)
        counts = np.zeros(products, np.int16), np.zeros(products, np.int16)
        return cls(0, [], np.full(slots, EMPTY, np.int32), np.zeros(slots, np.int64), np.zeros(products), *counts)

    @property
    def next_to_choose(self) -> int:
        """The period, from 0."""
        return self.periods_closed + len(self.planned)

    @property
    def latest(self) -> Ints:
        """The assortment that the next one to be chosen will replace."""
        return self.planned[-1] if self.planned else self.on_show
