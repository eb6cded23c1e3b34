"""The forward, backward and Viterbi recursions, scaled so that no length of sequence underflows.

An observation is a symbol: a row of `table`, which holds its likelihood in each state. The last row is all ones, for a
day that is missing. `states` has an entry per state. As a tuple, its length is known to the compiler, which then unrolls
the loops over states, for three times the speed.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from policysim.sim.arrays import Array, Floats, Ints

States = tuple[int, ...] | Ints

WORTH_COMPILING = 5e7  # days through the recursions, which take about as long as compiling for one number of states


def states_for(count: int, days: int) -> States:
    return tuple(range(count)) if days > WORTH_COMPILING else np.arange(count)


@njit(cache=True, inline="always", error_model="numpy")
def _update(
    states: States, before: Floats, at: Any, moves: Floats, table: Floats, row: Any, after: Floats, to: Any
) -> float:
    """Bayes' rule, on flat arrays. Returns the chance of the observation; if that is 0, the belief is unusable."""
    count, total = np.uint64(len(states)), 0.0
    for state in range(count):
        predicted = before[at * count] * moves[state]
        for earlier in range(np.uint64(1), count):
            predicted += before[at * count + earlier] * moves[earlier * count + state]
        after[to * count + state] = predicted * table[row * count + state]
        total += after[to * count + state]
    scale = 1 / total
    for state in range(count):
        after[to * count + state] *= scale
    return total


@njit(cache=True, error_model="numpy")
def update_lanes(
    states: States, before: Floats, transition: Floats, table: Floats, symbols: Ints, after: Floats
) -> None:
    """One day, for beliefs shaped (lane, state). An observation that a belief rules out counts as missing."""
    old, moves, rows, new = before.reshape(-1), transition.reshape(-1), table.reshape(-1), after.reshape(-1)
    for lane in range(np.uint64(len(symbols))):
        if not _update(states, old, lane, moves, rows, np.uint64(symbols[lane]), new, lane) > 1e-300:
            _update(states, old, lane, moves, rows, np.uint64(len(table) - 1), new, lane)


@njit(cache=True, error_model="numpy")
def forward(
    states: States,
    symbols: Ints,
    ends: Ints,
    table: Floats,
    start: Floats,
    transition: Floats,
    beliefs: Floats,
    chances: Floats,
) -> float:
    """Fill in each day's filtered belief, and the chance of its observation. Returns the log-likelihood."""
    rows, moves, flat = table.reshape(-1), transition.reshape(-1), beliefs.reshape(-1)
    stay, missing, zero = np.eye(len(states)).reshape(-1), np.uint64(len(table) - 1), np.uint64(0)
    first, logs, product = 0, 0.0, 1.0
    for end in ends:
        for day in range(np.uint64(first), np.uint64(end)):
            row, before = np.uint64(symbols[day]), day - np.uint64(1)
            if day == first:
                chance = _update(states, start, zero, stay, rows, row, flat, day)
            else:
                chance = _update(states, flat, before, moves, rows, row, flat, day)
            if not chance > 1e-300:
                chance = 0.0
                if day == first:
                    _update(states, start, zero, stay, rows, missing, flat, day)
                else:
                    _update(states, flat, before, moves, rows, missing, flat, day)
            chances[day] = chance
            if product * chance < 1e-280:  # a logarithm for every day would double the time
                logs, product = logs + math.log(product) + (math.log(chance) if chance else -math.inf), 1.0
            else:
                product *= chance
        first = end
    return logs + math.log(product)


@njit(cache=True, error_model="numpy")
def backward(
    states: States, symbols: Ints, ends: Ints, table: Floats, transition: Floats, beliefs: Floats, chances: Floats
) -> tuple[Floats, Floats, Floats]:
    """Turn filtered beliefs into smoothed ones. Returns the expected counts of first states, moves and symbols."""
    count, one = np.uint64(len(states)), np.uint64(1)
    rows, moves, flat = table.reshape(-1), transition.reshape(-1), beliefs.reshape(-1)
    firsts, pairs, seen = np.zeros(len(states)), np.zeros(len(states) ** 2), np.zeros(table.size)
    later, ahead, first = np.empty(len(states)), np.empty(len(states)), np.uint64(0)
    for end in ends:
        later[:], day = 1.0, np.uint64(end)
        while day > first:
            day -= one
            row = np.uint64(symbols[day] if chances[day] else len(table) - 1) * count
            scale = 1 / chances[day] if chances[day] else 1.0
            for state in range(count):
                flat[day * count + state] *= later[state]
                seen[row + state] += flat[day * count + state]
                ahead[state] = later[state] * (rows[row + state] * scale)
            if day > first:
                for earlier in range(count):
                    total, belief = 0.0, flat[(day - one) * count + earlier]
                    for state in range(count):
                        total += moves[earlier * count + state] * ahead[state]
                        pairs[earlier * count + state] += belief * ahead[state]
                    later[earlier] = total if belief else 0.0  # or it may grow without end where it is never used
        firsts += beliefs[first]
        first = np.uint64(end)
    return firsts, pairs.reshape(transition.shape) * transition, seen.reshape(table.shape)


@njit(cache=True)
def expected_counts(
    states: States, symbols: Ints, ends: Ints, tables: Floats, starts: Floats, transitions: Floats, work: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Baum and Welch's expectation step for several models at once. `work` has room for the beliefs and one more row."""
    logs, firsts, pairs, seen = (
        np.empty(len(tables)),
        np.empty_like(starts),
        np.empty_like(transitions),
        np.empty_like(tables),
    )
    chances, beliefs = work[: len(symbols)], work[len(symbols) :].reshape(len(symbols), len(states))
    for model in range(len(tables)):
        table, transition = tables[model], transitions[model]
        logs[model] = forward(states, symbols, ends, table, starts[model], transition, beliefs, chances)
        firsts[model], pairs[model], seen[model] = backward(states, symbols, ends, table, transition, beliefs, chances)
    return logs, firsts, pairs, seen


@njit(cache=True)
def likeliest_path(symbols: Ints, ends: Ints, log_table: Floats, log_start: Floats, log_transition: Floats) -> Array:
    count, first = len(log_start), 0
    path, came_from = np.empty(len(symbols), np.int64), np.zeros((len(symbols), count), np.int8)
    best, reached = np.empty(count), np.empty(count)
    for end in ends:
        reached[:] = log_start
        for day in range(first, end):
            for state in range(count * (day > first)):
                reached[state] = -np.inf
                for earlier in range(count):
                    if best[earlier] + log_transition[earlier, state] > reached[state]:
                        reached[state], came_from[day, state] = best[earlier] + log_transition[earlier, state], earlier
            highest = -np.inf
            for state in range(count):
                best[state] = reached[state] + log_table[symbols[day], state]
                highest = max(highest, best[state])
            if highest == -np.inf:  # an impossible observation counts as missing
                best[:] = reached
        path[end - 1] = best.argmax()
        for day in range(end - 1, first, -1):
            path[day - 1] = came_from[day, path[day]]
        first = end
    return path
