"""Staffing as a Markov decision process over (cell, yard, bookings), for the Bellman solvers."""

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from policysim.policies.staffing.layout import Layout
from policysim.sim.arrays import Floats, Ints
from policysim.sim.plant.phases import outcomes

ATOMS = 120  # amounts that stand for the ranges of all the levels
LEAK = 1e-5  # a day's chance of moving to cell 0, so that every cell has the same cost in the long run


def day_outcomes(layout: Layout) -> tuple[Floats, Floats]:
    """The closing yard and the cost without a roster change, by (shifts, level, yard, atom)."""
    model, scale = layout.model, layout.model.supply.scale
    atoms = scale.atoms(max(ATOMS // len(scale.means), 2))[:, None, :]
    shifts = np.arange(model.max_shifts + 1)[:, None, None, None]
    return outcomes(model, layout.tonnes[:, None], atoms, shifts, shifts)


def change_costs(layout: Layout) -> Floats:
    """By (shifts before, shifts)."""
    counts = np.arange(layout.model.max_shifts + 1)
    return outcomes(layout.model, 0, 0, counts, counts[:, None])[1] - outcomes(layout.model, 0, 0, counts, counts)[1]


class Problem:
    """`moves` has, for each level, the chance by (cell, next cell) that the next day to be worked has that level."""

    period, discount = 1, 1.0

    def __init__(self, layout: Layout, moves: list[csr_array]) -> None:
        cells, yards, self._rosters = layout.shape
        self.size, self._places = cells * yards * self._rosters, cells * yards
        closing, costs = day_outcomes(layout)
        chances = np.array([each.sum(axis=1) for each in moves])
        self._costs = np.einsum("lc,sly->scy", chances, costs.mean(axis=-1)).reshape(len(costs), -1)
        to_first = np.zeros(cells, int)
        leaky = [
            (1 - LEAK) * each + csr_array((LEAK * own, (np.arange(cells), to_first)), each.shape)
            for each, own in zip(moves, chances, strict=True)
        ]
        self._moves = [_joint(leaky, by_level, yards) for by_level in np.interp(closing, layout.tonnes, range(yards))]

        choices = layout.model.max_shifts + 1
        roster, booking = np.indices((self._rosters, choices))
        self._worked = booking if layout.horizon == 1 else roster // (self._rosters // choices)
        self._next, self._changes = (
            (roster * choices + booking) % self._rosters,
            change_costs(layout)[roster % choices, booking],
        )
        self._is_at_once = layout.horizon == 1

    def backup(self, phase: int, next_values: Floats, tie: float) -> tuple[Floats, Ints]:
        values = next_values.reshape(self._places, self._rosters)
        if self._is_at_once:  # tomorrow's shifts are then also the roster that follows
            after = [self._costs[shifts] + moves @ values[:, shifts] for shifts, moves in enumerate(self._moves)]
            totals = [each[:, None] + self._changes[:, booking] for booking, each in enumerate(after)]
        else:
            by_shifts = np.hstack(
                [costs[:, None] + moves @ values for costs, moves in zip(self._costs, self._moves, strict=True)]
            )
            columns = self._worked * self._rosters + self._next
            totals = [by_shifts[:, each] + changes for each, changes in zip(columns.T, self._changes.T, strict=True)]
        least, best = totals[0], np.zeros(totals[0].shape, np.int8)
        for booking, total in enumerate(totals[1:], 1):
            best[total < least - tie] = booking
            np.minimum(least, total, out=least)
        return least.reshape(-1), best.reshape(-1)

    def follow(self, phase: int, actions: Ints) -> tuple[csr_array, Floats]:
        place, roster = np.divmod(np.arange(self.size), self._rosters)
        worked = self._worked[roster, actions]
        rows = sparse.vstack(self._moves, format="csr")[worked * self._places + place]
        columns = rows.indices * self._rosters + np.repeat(self._next[roster, actions], np.diff(rows.indptr))
        moves = csr_array((rows.data, columns, rows.indptr), (self.size, self.size))
        return moves, self._costs[worked, place] + self._changes[roster, actions]


def _joint(moves: list[csr_array], closing: Floats, yards: int) -> csr_array:
    """By (cell, yard) and the same tomorrow. A yard between two nodes is shared between them."""
    below = np.minimum((closing + 1e-9).astype(int), yards - 1)
    upper, starts = np.where(closing - below > 1e-9, closing - below, 0), np.indices(closing.shape[1:])[0].reshape(-1)
    parts = []
    for cells, low, share in zip(moves, below.reshape(len(moves), -1), upper.reshape(len(moves), -1), strict=True):
        places = np.tile(starts, 2), np.append(low, np.minimum(low + 1, yards - 1))
        kernel = csr_array((np.append(1 - share, share) / closing.shape[-1], places), (yards, yards))
        kernel.eliminate_zeros()
        parts.append(sparse.kron(cells, kernel, "coo"))
    rows, columns, chances = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("row", "col", "data")
    )
    return csr_array((chances, (rows, columns)), parts[0].shape)
