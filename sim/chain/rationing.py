"""Share out fewer units than are wanted."""

import numpy as np

from policysim.sim.arrays import Floats, Ints


def in_proportion(wanted: Ints, available: Ints, packs: Ints, chance: Floats) -> Ints:
    """Along the last axis, in whole packs. Where a share is a fraction, `chance` rounds it without favour."""
    total, available = wanted.sum(axis=-1, keepdims=True), available[..., None]
    if (total <= available).all():
        return wanted.copy()
    reached = np.floor((wanted // packs).cumsum(axis=-1) * (available / np.maximum(total, 1)) + chance[..., None])
    given = np.minimum(np.diff(reached.astype(np.int64), prepend=0) * packs, wanted)
    room = np.maximum(available - (given.cumsum(axis=-1) - given), 0)  # rounding up to a pack may have used it
    return np.where(total <= available, wanted, np.minimum(given, room - room % packs)).astype(wanted.dtype)


def rationed(rule: str, wanted: Ints, available: Ints, packs: Ints, chance: Floats) -> Ints:
    """`wanted` is by (replication, shop, product), and `packs` by (shop, product)."""
    if rule == "proportional":
        return in_proportion(wanted.reshape(len(wanted), -1), available, packs.ravel(), chance).reshape(wanted.shape)
    by_shop = wanted.sum(axis=2)
    left = np.maximum(available[:, None] - (by_shop.cumsum(axis=1) - by_shop), 0)
    return in_proportion(wanted, left, packs, chance[:, None])
