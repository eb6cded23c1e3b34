"""The copy of the state that a user's controller gets."""

from itertools import count

import numpy as np

from policysim.sim.arrays import Floats
from policysim.sim.lanes import Lanes
from policysim.sim.season.model import CERTAIN, SeasonModel
from policysim.sim.season.slots import add_at, as_mask
from policysim.sim.season.state import SeasonState
from policysim.sim.streams import Stream

DRAWS_PER_PERIOD = 1 << 20


class SeasonObservation:
    """Arrays are shaped (replication, product), apart from `products` and `margin`, which broadcast to that."""

    BY_PRODUCT = ("products", "margin")

    def __init__(self, state: SeasonState, model: SeasonModel, lanes: Lanes, stream: Stream) -> None:
        catalogue = model.catalogue
        self.period = state.next_to_choose + 1
        self.periods_left = model.periods - state.next_to_choose
        self.periods, self.slots = model.periods, model.slots
        self.lead_periods, self.swap_cost = model.lead_periods, model.swap_cost
        self.replication = lanes.replications.copy()
        self.products, self.margin = catalogue.codes.copy(), catalogue.margin.copy()
        self.units_sold = state.units_sold.astype(np.int64)
        self.times_shown = state.times_shown.astype(np.int64)
        self.times_planned = state.times_planned.astype(np.int64)
        self.shelf_time = self.times_shown - state.time_missed
        self.shape, self.rate = catalogue.shape + self.units_sold, catalogue.rate + self.shelf_time
        self.mean = self.shape / self.rate
        self.variance = np.where(self.rate < CERTAIN, self.mean / self.rate, 0.0)
        self.current = as_mask(state.latest, model.products)
        self.last_shown = as_mask(state.on_show, model.products)
        self.last_sales = np.zeros_like(self.units_sold)
        add_at(self.last_sales, state.on_show, state.sales)
        self._stream, self._times = stream, count(state.next_to_choose * DRAWS_PER_PERIOD)

    def random(self) -> Floats:
        """A fresh number in [0, 1) for each product, on the policy's own repeatable stream."""
        return self._stream.uniform(next(self._times)).reshape(self.mean.shape)

    def sample(self) -> Floats:
        """A fresh draw of sales per period from each product's belief."""
        return self._stream.gamma(next(self._times), np.ascontiguousarray(self.shape, float)) / self.rate
