"""A course of training for a table: many shops trade side by side, and the table is tried after each round."""

from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from policysim.policies.ordering.shapes import rule_controller
from policysim.policies.ordering.tabular.layout import Layout
from policysim.policies.ordering.trials import stocked, try_out
from policysim.policies.ordering.tuning import tune
from policysim.policies.plans import Brief, Plan
from policysim.policies.pricing import IGNORES_LIMITS
from policysim.policies.smoothing import Estimates
from policysim.policies.state_index import StateIndex
from policysim.policies.trials import Trial, settled
from policysim.sim.arrays import Array, Floats, Ints
from policysim.sim.lanes import Lanes
from policysim.sim.ledger import Ledger
from policysim.sim.shop.observation import ShopView
from policysim.sim.stepper import Stepper
from policysim.sim.streams import Purpose, Streams
from policysim.sim.world import World

ROUNDS = 12
STOCKTAKES = 10  # in a round
LEAST_STEPS = 3000  # for values to travel, however many shops there are
MOST_SHOPS = 8192
STUCK = 0.02  # above a tuned rule


class Learner(Protocol):
    estimates: Estimates
    index: StateIndex

    def order(self, view: ShopView, ledger: Ledger, uniforms: Floats, progress: float) -> Ints:
        """Learn from the step that led here, and act. A lane explores when its draw is low."""

    def table(self) -> dict[str, Array]: ...


def train(learner: Learner, layout: Layout, brief: Brief, days: int, description: str, long_run: bool = True) -> Plan:
    """`days` is the total over all the shops. `long_run` says that it aims for the least average cost."""
    shops = int(np.clip(days // (2 * LEAST_STEPS), 64, MOST_SHOPS))
    steps = max(days // shops // (ROUNDS * STOCKTAKES), 1)
    lanes, streams = Lanes(np.arange(shops), layout.model.items), Streams(brief.seed, Purpose.TRAINING)
    world = World({"shop": stocked(layout.model, shops)}, lanes, streams, {"ordering": None})
    stepper, chance = Stepper(world, "ordering"), streams.open("exploration", lanes)
    # Random orders keep a slow seller full and a tight shop in backlog, so some shops explore less.
    days_between_orders = max(layout.model.cycle_days, 1 / (layout.model.demand.mean or 1), 1)
    reluctance = np.geomspace(1, max(days_between_orders**1.5, 1 + 9 * layout.model.backorders), shops)
    tried: list[tuple[Trial, dict[str, Array]]] = []
    for stocktake in range(1, ROUNDS * STOCKTAKES + 1):
        progress = stocktake / (ROUNDS * STOCKTAKES)
        for _ in range(steps):
            view = stepper.observation
            stepper.step(learner.order(view, world.ledger, reluctance * chance.uniform(view.day), progress))
        learner.estimates.take_stock(progress**2)  # later values count for more
        if stocktake % STOCKTAKES == 0:
            tried.append((_validate(layout, brief, table := learner.table()), table))

    (last, table), (kept, converged) = tried[-1], settled(tried)
    converged &= learner.index.size < learner.index.capacity  # or some states were never learned
    converged = converged and not (long_run and _is_beaten_by_a_rule(last, brief))
    curve = [(number * STOCKTAKES * steps * shops, trial.cost.item()) for number, (trial, _) in enumerate(tried, 1)]
    notes = [f"It counts in lots of {layout.lot:,} units."] * (layout.lot > 1) + [IGNORES_LIMITS] * bool(brief.limits)
    settings = {"lot": layout.lot, "states": len(table["states"])}
    return Plan(description, "trained", settings, kept, notes, False, curve, converged)


def _is_beaten_by_a_rule(learned: Trial, brief: Brief) -> bool:
    """Learning that is stuck also has a flat curve."""
    brief = replace(brief, limits=())
    kind = "min_max" if brief.model.batch else "base_stock"
    start = partial(rule_controller, kind, tune(kind, {}, brief), brief.model)
    return learned.is_dearer_than(try_out(brief, start, purpose=Purpose.VALIDATION), 3, STUCK)


def _validate(layout: Layout, brief: Brief, table: dict[str, Array]) -> Trial:
    return try_out(replace(brief, limits=()), lambda lanes: layout.controller(table, lanes), purpose=Purpose.VALIDATION)
