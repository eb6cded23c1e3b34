"""All that a shop remembers. With the day, it is enough to restart a world."""

from dataclasses import dataclass

import numpy as np

from policysim.sim.arrays import Ints
from policysim.sim.lanes import Lanes
from policysim.sim.shop.model import ShopModel


@dataclass
class ShopState:
    """32-bit lane arrays, changed in place."""

    net_stock: Ints  # on hand, or minus the backorders
    position: Ints  # net stock + on order
    pipeline: Ints  # row (day % rows) holds what arrives on that day
    sales: Ints  # off the shelf on the latest day

    @classmethod
    def opening(cls, model: ShopModel, lanes: Lanes) -> "ShopState":
        stock = lanes.spread(model.opening_stock)
        pipeline = np.zeros((np.max(model.lead_days), lanes.size), np.int32)
        return cls(stock, stock.copy(), pipeline, np.zeros_like(stock))

    def arriving(self, day: int) -> Ints:
        return self.pipeline[day % len(self.pipeline)]
