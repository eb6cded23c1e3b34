"""The terms on which products rent slots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from policysim.policies.assortment.beliefs import LEAST_APPEAL
from policysim.policies.assortment.relaxation import ladder
from policysim.policies.assortment.relaxation.families import Family
from policysim.policies.assortment.relaxation.ladder import Ladder, Solution
from policysim.sim.arrays import Floats


@dataclass(frozen=True)
class Market:
    """Where the whole season fades, each period's money is counted as if it did not, and later ones are discounted.

    That leaves out only that faded sales teach less.
    """

    slots: int
    periods: int
    swap_cost: float = 0.0
    after_a_period: float = 1.0  # the share of appeal that is left
    after_a_showing: float = 1.0

    @cached_property
    def weights(self) -> Floats:
        return np.maximum(self.after_a_period ** np.arange(self.periods), LEAST_APPEAL)

    @cached_property
    def entry_costs(self) -> Floats:
        return self.swap_cost * (np.arange(self.periods) > 0) / self.weights

    def ladder(self, family: Family, prices: Floats, nodes: int, finest_step: float = 1.0) -> Ladder:
        novelty = np.maximum(self.after_a_showing ** np.arange(self.periods), LEAST_APPEAL)
        rates = (family.rate + np.cumsum(novelty) - novelty) / novelty
        # No nodes are spent on margins that the prior all but rules out.
        reach = novelty * family.margin * (family.roots[-1] + 10 * np.sqrt(family.roots[-1]) + 40) / family.rate
        close = np.minimum.outer([prices.min() - self.swap_cost, prices.max() + self.swap_cost], reach)
        return ladder.build(family.margin, rates, family.roots, close * rates / family.margin, nodes, finest_step)

    def solve(self, rungs: Ladder, prices: Floats, softness: float = 0.0) -> Solution:
        return ladder.solve(rungs, prices, self.entry_costs, self.after_a_period, softness)
