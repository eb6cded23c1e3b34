"""Move between arrays shaped (replication, product) and assortments, which are shaped (replication, slot)."""

import numpy as np
from numba import njit

from policysim.sim.arrays import Array, Floats, Ints
from policysim.sim.season.state import EMPTY


def add_at(by_product: Array, assortment: Ints, amounts: Array | float) -> None:
    _add_at(by_product, assortment, np.full(assortment.shape, amounts, by_product.dtype))


@njit(cache=True)
def _add_at(by_product: Array, assortment: Ints, amounts: Array) -> None:
    for row in range(len(assortment)):
        for slot, product in enumerate(assortment[row]):
            if product != EMPTY:
                by_product[row, product] += amounts[row, slot]


@njit(cache=True)
def taken(by_product: Array, assortment: Ints) -> Floats:
    """0 for an empty slot."""
    found = np.zeros(assortment.shape)
    for row in range(len(assortment)):
        for slot, product in enumerate(assortment[row]):
            if product != EMPTY:
                found[row, slot] = by_product[row, product]
    return found


def as_mask(assortment: Ints, products: int) -> Array:
    counts = np.zeros((len(assortment), products), np.int16)
    add_at(counts, assortment, 1)
    return counts > 0


@njit(cache=True)
def newcomers(assortment: Ints, before: Ints, products: int) -> Ints:
    """How many of each replication's products are not in the other assortment."""
    counts, last_seen = np.zeros(len(assortment), np.int32), np.full(products, -1, np.int32)
    for row in range(len(assortment)):
        for product in before[row]:
            if product != EMPTY:
                last_seen[product] = row
        for product in assortment[row]:
            counts[row] += product != EMPTY and last_seen[product] != row
    return counts
