"""Rounds of simulate, optimise and update, each checked on a validation stream before it is kept."""

from dataclasses import dataclass, replace

import numpy as np

from policysim.policies.ordering.approximate.greedy import Appraiser, Greedy
from policysim.policies.ordering.approximate.regression import Regression
from policysim.policies.ordering.approximate.rivals import STEP_EFFORT, Rivals, horizon
from policysim.policies.ordering.approximate.values import FEATURE_COUNT
from policysim.policies.ordering.trials import Trial, try_out
from policysim.policies.plans import Brief
from policysim.sim.arrays import Floats
from policysim.sim.clock import DAYS_IN_YEAR
from policysim.sim.shop.model import ShopModel
from policysim.sim.streams import Purpose

ROUNDS = (6, 14)  # at least, at most
ROUND_EFFORT = 6e8  # roughly, nanoseconds
SHOPS = (50, 1000)  # that trade side by side
NIGHTS = (3, 28)  # sampled in a round
STEPS = (0.7, 0.25, 0.08)  # towards the new fit, until one does no harm
VALIDATION_DAYS = (10_000, 400_000)
SETTLED = 0.001  # of the cost: a smaller change is no change


@dataclass(frozen=True)
class Trained:
    weights: Floats
    curve: list[tuple[int, float]]
    converged: bool


def untrained(model: ShopModel) -> Floats:
    return np.zeros((min(model.period, 7), FEATURE_COUNT))


def validation_days(appraiser: Appraiser, effort: float) -> int:
    return int(np.clip(effort / appraiser.forecast.effort, *VALIDATION_DAYS))


def validate(brief: Brief, appraiser: Appraiser, weights: Floats) -> Trial:
    days = validation_days(appraiser, ROUND_EFFORT / 2.5)
    return try_out(
        brief, lambda lanes: Greedy(appraiser, weights, lanes.size), purpose=Purpose.VALIDATION, total_days=days
    )


def train(brief: Brief, appraiser: Appraiser, weights: Floats, effort: float, most_rounds: int | None) -> Trained:
    """`effort` multiplies the samples of each round."""
    model: ShopModel = brief.model
    brief, budget = replace(brief, limits=()), effort * ROUND_EFFORT
    pair_effort = 2 * horizon(model) * (appraiser.forecast.effort + STEP_EFFORT)
    fewest, most = (round(nights * max(effort, 1)) for nights in NIGHTS)
    if model.period > 1:
        fewest = max(fewest, 7 if model.period == 7 else 13)
    rivals = Rivals(appraiser, model, brief.seed, int(np.clip(budget / pair_effort / fewest, *SHOPS)))
    regression, suspect = Regression(len(weights)), None
    # A year is sampled every 29th day, which works through the weekdays too.
    spacing = 29 if model.period == DAYS_IN_YEAR else 1

    current = best = validate(brief, appraiser, weights)
    curve, quiet = [(0, current.cost.item())], 0.0
    while len(curve) <= (most_rounds or ROUNDS[1]) and (len(curve) <= ROUNDS[0] or quiet < 2):
        rivals.adopt(weights, suspect)
        spent = rivals.effort
        for night in range(most):
            if night >= fewest and rivals.effort > spent + budget:
                break
            regression.add(rivals.compare(spacing), weights)
        fitted, suspect, before = regression.fit(), None, current
        for step in STEPS:
            proposed = weights + step * (fitted - weights)
            trial = validate(brief, appraiser, proposed)
            if not trial.is_dearer_than(best, 3, SETTLED):
                weights, current = proposed, trial
                break
            suspect = proposed if suspect is None else suspect
        best = min(best, current, key=lambda trial: trial.cost.item())
        # A step that had to be cut short says that the fit is still wrong somewhere, so it gets longer to settle.
        quiet = 0 if before.is_dearer_than(current, 2, SETTLED) else quiet + (1 if suspect is None else 0.5)
        curve.append((rivals.simulated_days, current.cost.item()))
    return Trained(weights, curve, quiet >= 2)
