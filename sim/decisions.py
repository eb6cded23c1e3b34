"""The one call through which every decision goes."""

from collections.abc import Callable, Generator
from typing import Any, Protocol

import simpy

Controller = Callable[[Any], Any]


class Asker(Protocol):
    def ask(self, observation: Any) -> Generator[simpy.Event, Any, Any]: ...


class Decision:
    """Puts a stage's question to its controller or, without one, pauses the run until someone answers."""

    def __init__(self, env: simpy.Environment, controller: Controller | None) -> None:
        self._env = env
        self._controller = controller
        self._asked = env.event()
        self._answered = env.event()

    def ask(self, observation: Any) -> Generator[simpy.Event, Any, Any]:
        if self._controller is not None:
            return self._controller(observation)
        asked, self._asked, self._answered = self._asked, self._env.event(), self._env.event()
        asked.succeed(observation)
        return (yield self._answered)

    def run_to_question(self) -> Any:
        """Run until the stage next asks, and return its observation."""
        return self._env.run(until=self._asked)

    def answer(self, action: Any) -> None:
        self._answered.succeed(action)
