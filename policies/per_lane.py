"""Run a controller that was written for one shop, plant or season at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from policysim.sim.arrays import Array


class PerLane:
    """Each lane has its own controller from `make`, so a class can keep what it has seen."""

    def __init__(self, make: Callable[[], Callable[[Any], Any]]) -> None:
        self._make, self._controllers = make, list[Callable[[Any], Any]]()

    def __call__(self, observation: Any) -> list[Any]:
        self._controllers = self._controllers or [self._make() for _ in observation.replication]
        shared: dict[Any, Any] = {}
        return [decide(Lane(observation, lane, shared)) for lane, decide in enumerate(self._controllers)]


class Lane:
    """One lane's part of an observation, as plain numbers where it can be."""

    def __init__(self, observation: Any, lane: int, shared: dict[Any, Any]) -> None:
        self._observation, self._lane, self._shared, self._calls = observation, lane, shared, 0

    def __getattr__(self, name: str) -> Any:
        if name not in self._shared:
            self._shared[name] = getattr(self._observation, name)
        value = self._shared[name]
        if callable(value):
            return lambda: self._draw(name)
        is_by_lane = isinstance(value, np.ndarray) and name not in getattr(self._observation, "BY_PRODUCT", ())
        return self._own(value) if is_by_lane else value

    def _draw(self, name: str) -> Any:
        """Drawn for all the lanes at once, so that a lane's draws do not depend on how many the others take."""
        self._calls += 1
        if (name, self._calls) not in self._shared:
            self._shared[name, self._calls] = self._shared[name]()
        return self._own(self._shared[name, self._calls])

    def _own(self, values: Array) -> Any:
        return values[self._lane].item() if values.ndim == 1 else values[self._lane]
