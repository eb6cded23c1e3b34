"""Random numbers that are addressed, not consumed.

A draw is a pure function of (seed, purpose, stream, replication, item, time, draw number). Each part of the address
is folded in with the SplitMix64 output function (Steele, Lea and Flood, 2014).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numba import njit, uint32, uint64

from policysim.sim.arrays import Array, Floats, Ints
from policysim.sim.lanes import Lanes, id_of

GUIDE_ENTRIES = 1 << 22  # over all the tables of one sampler


class Purpose(IntEnum):
    """A policy is never judged on the draws that shaped it."""

    EVALUATION = 0
    TUNING = 1
    TRAINING = 2
    VALIDATION = 3
    SELECTION = 4


@dataclass(frozen=True)
class Streams:
    seed: int
    purpose: Purpose = Purpose.EVALUATION

    def open(self, name: str, lanes: Lanes) -> "Stream":
        address = np.array([self.seed, self.purpose, id_of(name)], np.uint64)
        return Stream(_lane_keys(address, lanes.replications.astype(np.uint64), lanes.items.astype(np.uint64)))


@dataclass(frozen=True)
class Stream:
    keys: Array

    def uniform(self, time: int, draw: int = 0) -> Floats:
        """One number in [0, 1) per lane."""
        return _uniform(self.keys, time, draw, 1)[0]

    def uniforms(self, time: int, count: int) -> Floats:
        """Draws 0 to count - 1, shaped (draw, lane)."""
        return _uniform(self.keys, time, 0, count)


class TableSampler:
    """Inverse-CDF draws of 0, 1, 2, ... from tables of probabilities.

    A guide maps the top bits of a draw straight to the result. Only where a step of the CDF falls inside a guide
    entry is there a search, so the guide's size changes speed and never results.
    """

    def __init__(self, tables: Sequence[Floats]) -> None:
        longest = max(len(table) for table in tables)
        affordable = (GUIDE_ENTRIES // len(tables)).bit_length() - 1
        self._bits = max(1, min(max(12, longest.bit_length() + 2), 18, affordable))
        steps = [_cdf_steps(table) for table in tables]
        self._steps = np.concatenate(steps)
        self._starts = np.cumsum([0, *map(len, steps)])
        self._guide = np.concatenate([self._guide_for(table_steps) for table_steps in steps])

    def _guide_for(self, steps: Array) -> Ints:
        width = np.uint64(64 - self._bits)
        lowest = np.arange(1 << self._bits, dtype=np.uint64) << width
        first = np.searchsorted(steps, lowest)
        certain = steps[first] >= lowest + ((np.uint64(1) << width) - np.uint64(1))
        return np.where(certain, first, ~first).astype(np.int32)

    def draw(self, stream: Stream, time: int, tables: Ints, offset: int, out: Ints) -> None:
        """Fill `out` with a draw per lane from table number `tables[lane] + offset`."""
        _draw_from_tables(stream.keys, time, tables, offset, self._bits, self._guide, self._steps, self._starts, out)


def _cdf_steps(table: Floats) -> Array:
    """The largest 64-bit draw that gives each value."""
    below_one = np.nextafter(1.0, 0.0)
    steps = (np.minimum(np.cumsum(table), below_one) * 2.0**64).astype(np.uint64)
    steps[np.flatnonzero(table)[-1] :] = np.iinfo(np.uint64).max
    return steps


@njit(cache=True, inline="always")
def _mix(bits: Any) -> Any:
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@njit(cache=True)
def _fold(key: Any, part: Any) -> Any:
    # The odd constant keeps an all-zero address from staying zero.
    return _mix(key + uint64(0x9E3779B97F4A7C15) * (uint64(part) + uint64(1)))


@njit(cache=True)
def _moment(time: int, draw: int) -> Any:
    return _fold(_fold(uint64(0), uint64(time)), uint64(draw))


@njit(cache=True)
def _lane_keys(address: Array, replications: Array, items: Array) -> Array:
    key = uint64(0)
    for part in address:
        key = _fold(key, part)
    keys = np.empty(replications.size * items.size, np.uint64)
    for row in range(replications.size):
        replication_key = _fold(key, replications[row])
        for column in range(items.size):
            keys[row * items.size + column] = _fold(replication_key, items[column])
    return keys


@njit(cache=True)
def _uniform(keys: Array, time: int, first: int, count: int) -> Floats:
    out = np.empty((count, keys.size))
    for draw in range(count):
        moment = _moment(time, first + draw)
        for lane in range(keys.size):
            out[draw, lane] = (_mix(keys[lane] ^ moment) >> uint64(11)) * 2.0**-53
    return out


@njit(cache=True)
def _draw_from_tables(
    keys: Array, time: int, tables: Ints, offset: int, bits: int, guide: Ints, steps: Array, starts: Ints, out: Ints
) -> None:
    moment = _moment(time, 0)
    # Two passes, because the first vectorises only without the second's search.
    for lane in range(keys.size):
        out[lane] = (_mix(keys[lane] ^ moment) >> uint64(64 - bits)) + uint64((tables[lane] + offset) << bits)
    for lane in range(keys.size):
        value = guide[uint32(out[lane])]
        if value < 0:
            value = ~value
            start, drawn = starts[tables[lane] + offset], _mix(keys[lane] ^ moment)
            while steps[start + value] < drawn:
                value += 1
        out[lane] = value
