"""For each goal, the moves that lead to it and the distance by them."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np
from numba import njit

from policysim.sim.arrays import Array, Floats, Ints
from policysim.sim.warehouse.floor import Floor

TABLE_BYTES = 400_000_000
TIE = 1e-10  # ways whose lengths differ by less than this share are equally short


class Ways:
    """The shortest ways or, given `known` (goals, and a bit for each move to each), the shortest among those moves.

    A goal gets its row when it is first needed. When the table is full it starts again, so a large floor costs time
    and not memory. Row numbers therefore hold only until the next `ensure`.
    """

    def __init__(self, floor: Floor, known: tuple[Ints, Array] | None = None) -> None:
        self.floor = floor
        self._known = known and dict(zip(known[0].tolist(), known[1], strict=True))
        self._into = np.argsort(floor.heads, kind="stable").astype(np.int32)
        self._first_into = np.searchsorted(floor.heads[self._into], np.arange(floor.size + 1)).astype(np.int32)
        self._tails, self._lengths = floor.tails[self._into], floor.metres[self._into]
        self._every_move = np.full(-(-len(floor.heads) // 8), 255, np.uint8)
        self.row_of = np.zeros(floor.size, np.int32)
        self._allocate(min(floor.size, TABLE_BYTES // (4 * floor.size + len(self._every_move))))

    def _allocate(self, rows: int) -> None:
        self._goals: set[int] = set()
        self.moves = np.empty((rows, len(self._every_move)), np.uint8)  # move m is bit m % 8 of byte m // 8
        self.metres = np.empty((rows, self.floor.size), np.float32)

    def ensure(self, goals: Collection[int]) -> None:
        if self._goals.issuperset(goals):
            return
        wanted = set(goals)
        if len(self._goals) + len(wanted - self._goals) > len(self.metres):
            self._allocate(max(len(self.metres), len(wanted)))
        for goal in wanted - self._goals:
            row = self.row_of[goal] = len(self._goals)
            allowed = self._known[goal] if self._known else self._every_move
            graph = self._first_into, self._into, self._tails, self._lengths
            _spread_from(goal, *graph, allowed, self.moves[row], self.metres[row])
            self._goals.add(goal)

    def to(self, goal: int) -> Floats:
        """From every node; infinite where there is no way."""
        self.ensure((goal,))
        return self.metres[self.row_of[goal]]

    def between(self, start: int, goal: int) -> float:
        self.ensure((goal,))
        return self.metres.item(self.row_of.item(goal), start)

    def nearest(self, start: int, goals: Sequence[int]) -> int:
        if len(goals) == 1:
            return goals[0]
        self.ensure(goals)
        metres_at, row_of = self.metres.item, self.row_of.item
        metres = [metres_at(row_of(goal), start) for goal in goals]
        return goals[metres.index(min(metres))]

    def along(self, start: int, waypoints: Sequence[int]) -> float:
        return sum(map(self.between, [start, *waypoints], waypoints))


_kept: dict[Hashable, Ways] = {}


def ways_on(floor: Floor, known: tuple[Ints, Array] | None = None, label: Hashable = None) -> Ways:
    """Shared by every replication that this process runs on the floor. `label` tells one `known` from another."""
    key = floor.key, label
    ways = _kept[key] = _kept.pop(key) if key in _kept else Ways(floor, known)
    if len(_kept) > 2:
        del _kept[next(iter(_kept))]
    return ways


def reachable(floor: Floor, start: int) -> Array:
    """Which nodes a robot can get to from the start."""
    moves = np.arange(len(floor.heads), dtype=np.int32)
    allowed, metres = np.full(-(-len(moves) // 8), 255, np.uint8), np.empty(floor.size, np.float32)
    _spread_from(start, floor.first, moves, floor.heads, floor.metres, allowed, allowed.copy(), metres)
    return np.isfinite(metres)


@njit(cache=True)
def _spread_from(
    goal: int, first: Ints, moves: Ints, others: Ints, lengths: Floats, allowed: Array, chosen: Array, out: Floats
) -> None:
    """Bellman and Moore's queue. Links are cut to similar lengths, so it seldom takes a node twice."""
    size = out.size
    metres, queue, queued = np.full(size, np.inf), np.empty(size + 1, np.int32), np.zeros(size, np.bool_)
    metres[goal], queue[0], front, back = 0.0, goal, 0, 1
    while front != back:
        node = queue[front]
        front, queued[node] = front + 1 if front < size else 0, False
        for entry in range(first[node], first[node + 1]):
            other, through = others[entry], metres[node] + lengths[entry]
            if through < metres[other] * (1 - TIE / 1000) and allowed[moves[entry] >> 3] >> (moves[entry] & 7) & 1:
                metres[other] = through
                if not queued[other]:
                    queue[back], queued[other] = other, True
                    back = back + 1 if back < size else 0
    chosen[:] = 0
    for node in range(size):
        out[node] = metres[node]
        for entry in range(first[node], first[node + 1]):
            leads = metres[node] + lengths[entry] <= metres[others[entry]] * (1 + TIE) < np.inf
            chosen[moves[entry] >> 3] |= allowed[moves[entry] >> 3] & (leads << (moves[entry] & 7))
