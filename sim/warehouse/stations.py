"""Where a trip ends, and the queues there."""

import math
from bisect import insort

from policysim.sim.warehouse.ways import Ways


class Stations:
    """Each serves one robot at a time, in order of arrival."""

    def __init__(self, nodes: tuple[int, ...], speed: float) -> None:
        self._speed, self._free = speed, dict.fromkeys(nodes, -math.inf)
        self._expected: dict[int, list[tuple[float, float]]] = {node: [] for node in nodes}  # arrival, seconds

    def soonest(self, last_stop: int, leaves: float, ways: Ways) -> int:
        """The one at which a robot can start dropping first, given those that are already on their way."""
        best, starts = -1, math.inf
        for metres, station in sorted((ways.between(last_stop, station), station) for station in self._free):
            arrival, free = leaves + metres / self._speed, self._free[station]
            if arrival >= starts:
                break
            for other, seconds in self._expected[station]:
                if other > max(arrival, free):
                    break
                free = max(free, other) + seconds
            if max(arrival, free) < starts:
                best, starts = station, max(arrival, free)
        return best

    def expect(self, station: int, arrival: float, seconds: float) -> None:
        insort(self._expected[station], (arrival, seconds))

    def serve(self, station: int, arrival: float, seconds: float) -> tuple[float, float]:
        """When the drop starts and ends."""
        self._expected[station].remove((arrival, seconds))
        starts = max(arrival, self._free[station])
        self._free[station] = starts + seconds
        return starts, starts + seconds
