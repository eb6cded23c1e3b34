"""A world that is run one decision at a time, from outside."""

from typing import Any

from policysim.sim.world import World


class Stepper:
    """The world must have no controller for this decision. `Ledger.settle` gives the cost of each step."""

    def __init__(self, world: World, decision: str) -> None:
        self._env, self._decision = world.env, world.decisions[decision]
        self.observation: Any = self._decision.run_to_question()
        world.ledger.clear()  # what came before the first decision is not its doing

    def step(self, action: Any) -> Any:
        """Act, and run to the next decision."""
        self._decision.answer(action)
        self.observation = self._decision.run_to_question()
        return self.observation

    def finish(self, action: Any) -> None:
        """Take the last decision of a run that ends by itself."""
        self._decision.answer(action)
        self._env.run()
