"""A controller is called every evening. Each array in `shop` has one entry per simulated shop."""

import numpy as np


def stock_up_for_weekend(shop, usual, weekend):
    level = weekend if shop.weekday in (1, 2, 3) else usual  # Tuesday to Thursday evening
    return np.maximum(level - shop.position, 0)


class FollowSales:
    """A class can remember things between evenings, with one entry per simulated shop."""

    def __init__(self, days_of_cover, first_guess=20.0):
        self.days_of_cover = days_of_cover
        self.forecast = first_guess

    def __call__(self, shop):
        self.forecast = 0.95 * self.forecast + 0.05 * shop.sales
        return np.maximum(np.ceil(self.days_of_cover * self.forecast) - shop.position, 0)
