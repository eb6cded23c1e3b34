"""Tell a lasting rise or fall from regimes, which come back."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from policysim.sim.arrays import Floats

BLOCKS, LEAST_BLOCK = 10, 6  # a regime that lasts much less than a block hardly links one block's mean to the next
CLEAR, ABSENT = 0.01, 0.15  # p-values
NOTICEABLE = 0.1  # of the mean, from the first block to the last
LEAST_STEADY_DAYS = 60


@dataclass(frozen=True)
class Trend:
    early: float  # the mean of the first fifth
    late: float  # and of the last
    steady_from: int  # the position from which there is no sign of it, or else of the shortest stretch worth fitting
    has_levelled: bool


def trend_in(amounts: Floats) -> Trend | None:
    known = np.flatnonzero(~np.isnan(amounts))
    values = amounts[known]
    if len(values) < BLOCKS * LEAST_BLOCK or not _slopes(values, CLEAR):
        return None
    days, least = len(values), max(LEAST_STEADY_DAYS, len(values) // 10)
    while days > least and _slopes(values[-days:], ABSENT):
        days = max(int(0.85 * days), least)
    first = len(values) - days
    first += int((values[first:] > 0).argmax())  # a log of loads can only start on a day that has one
    fifth = len(values) // 5
    return Trend(values[:fifth].mean(), values[-fifth:].mean(), int(known[first]), not _slopes(values[-days:], ABSENT))


def _slopes(values: Floats, level: float) -> bool:
    """Student's test of a straight line through the means of the blocks."""
    means = np.array([block.mean() for block in np.array_split(values, BLOCKS)])
    times = np.arange(BLOCKS) - (BLOCKS - 1) / 2
    slope = times @ means / (times @ times)
    if abs(slope) * (BLOCKS - 1) <= NOTICEABLE * values.mean():
        return False
    error = np.sqrt(np.sum((means - means.mean() - slope * times) ** 2) / (BLOCKS - 2) / (times @ times))
    return bool(2 * stdtr(BLOCKS - 2, -abs(slope) / max(error, 1e-300)) < level)
