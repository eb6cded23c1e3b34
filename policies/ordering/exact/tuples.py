"""Number the tuples of orders that a pipeline can hold."""

import numpy as np

from policysim.sim.arrays import Floats, Ints

COUNTLESS = 1e100


def counts_by_total(length: int, largest: int, top: int) -> Floats:
    """[k, t] is the number of k-tuples with entries up to `largest` that add up to t, for t up to `top`."""
    counts = np.zeros((length + 1, top + 1))
    counts[0, 0] = 1
    for shorter in range(length):
        running = np.cumsum(counts[shorter])
        running[largest + 1 :] -= running[: max(top - largest, 0)].copy()
        counts[shorter + 1] = running.clip(0, COUNTLESS)
    return counts


class Tuples:
    """Ranked by total, then as in a dictionary. Those that fit under any limit are then the first so many."""

    def __init__(self, length: int, largest: int, top: int) -> None:
        self._length, self._largest, self._top = length, largest, top
        self._counts = counts_by_total(length, largest, top).astype(np.int64)
        self._running = self._counts.cumsum(axis=1)
        self.up_to: Ints = self._running[length]  # how many have at most each total

    def rank(self, entries: Ints) -> Ints:
        """`entries` is shaped (place, tuple)."""
        left = entries.sum(axis=0)
        rank = (self.up_to - self._counts[self._length])[left]
        for place, entry in enumerate(entries[:-1]):
            after = self._running[self._length - place - 1]
            rank += after[left] - after[left - entry]
            left -= entry
        return rank

    def listed(self) -> Ints:
        """All of them in rank order, shaped (place, tuple)."""
        entries = np.zeros((0, 1), np.int32)
        for _ in range(self._length):
            parent, entry = ragged(np.minimum(self._top - entries.sum(axis=0), self._largest) + 1)
            entries = np.vstack([entries[:, parent], entry])
        return entries[:, np.argsort(entries.sum(axis=0), kind="stable")]


def ragged(lengths: Ints) -> tuple[Ints, Ints]:
    """The row and the place within it of each entry, for rows of these lengths laid end to end."""
    row = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    starts = (np.cumsum(lengths) - lengths).astype(np.int32)
    return row, np.arange(len(row), dtype=np.int32) - starts[row]
