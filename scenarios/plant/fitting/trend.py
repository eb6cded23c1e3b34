"""Tell a lasting rise or fall from regimes, which come back."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from policysim.sim.arrays import Floats

BLOCKS, LEAST_BLOCK = 30, 3
CLEAR, ABSENT = 0.005, 0.15  # p-values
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
    if len(values) < LEAST_STEADY_DAYS // 2 or not _slopes(values, CLEAR):
        return None
    days, least = len(values), max(LEAST_STEADY_DAYS, len(values) // 10)
    while days > least and _slopes(values[-days:], ABSENT):
        days = max(int(0.85 * days), least)
    first = len(values) - days
    first += int((values[first:] > 0).argmax())  # a log of loads can only start on a day that has one
    fifth = len(values) // 5
    return Trend(values[:fifth].mean(), values[-fifth:].mean(), int(known[first]), not _slopes(values[-days:], ABSENT))


def _slopes(values: Floats, level: float) -> bool:
    """Student's test of a straight line through the means of blocks. Neighbours that are alike count for less."""
    blocks = min(BLOCKS, len(values) // LEAST_BLOCK)
    means = np.array([block.mean() for block in np.array_split(values, blocks)])
    times = (np.arange(blocks) - (blocks - 1) / 2) / blocks
    rise = times @ means / (times @ times)
    residuals = means - means.mean() - rise * times
    squares = max(residuals @ residuals, 1e-300)
    likeness = np.clip(residuals[1:] @ residuals[:-1] / squares + 3 / blocks, 0, 0.9)  # a fitted line hides that much
    freedom = max(blocks * (1 - likeness) / (1 + likeness) - 2, 2)
    error = np.sqrt(squares / freedom / (times @ times))
    return bool(abs(rise) > NOTICEABLE * values.mean() and 2 * stdtr(freedom, -abs(rise) / error) < level)
