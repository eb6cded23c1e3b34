"""Which replication and item each array entry stands for."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from policysim.sim.arrays import Array, Ints


def id_of(name: str) -> int:
    """A 63-bit id that is the same in every process and release."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), "little") >> 1


@dataclass(frozen=True)
class Lanes:
    """A grid of (replication, item). Lane arrays hold it flattened, so that compiled loops over them vectorise.

    Both axes carry ids, never positions: a lane meets the same draws in any block. Items that repeat an id share
    their draws, which is how tuning compares candidates on the same demand.
    """

    replications: Ints
    items: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.replications), len(self.items)

    @cached_property
    def size(self) -> int:
        return len(self.replications) * len(self.items)

    def spread(self, value: ArrayLike, dtype: DTypeLike = np.int32) -> Array:
        """A new lane array from anything that broadcasts to (replication, item)."""
        grid = np.empty(self.shape, dtype)
        grid[...] = value
        return grid.reshape(-1)

    def replication_of(self, lane: int) -> int:
        return int(self.replications[lane // len(self.items)])
