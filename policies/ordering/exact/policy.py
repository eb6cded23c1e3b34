"""Solve a shop, and act on the solution."""

from dataclasses import dataclass

import numpy as np

from policysim.policies import bellman
from policysim.policies.ordering.exact import sizing
from policysim.policies.ordering.exact.spaces import Space
from policysim.policies.ordering.options import DP
from policysim.sim.arrays import Ints
from policysim.sim.decisions import Controller
from policysim.sim.schema import BadKey
from policysim.sim.shop.model import UNLIMITED, ShopModel
from policysim.sim.shop.observation import ShopView

WIDENINGS = 8
HURRIED_LOAD = 0.01
HURRIED_WORK = 0.5  # sweeps x load: a few seconds


@dataclass(frozen=True)
class Solved:
    model: ShopModel  # in lots
    lot: int
    capacity: int  # in units
    space: Space
    solution: bellman.Solution  # phase 0 is Sunday evening


def solve_shop(model: ShopModel, options: DP) -> Solved:
    lot, capacity = options.lot or sizing.choose_lot(model, options.discount), model.capacity
    model = sizing.in_lots(model, lot)
    space = sizing.first_space(model, options.discount)
    for _ in range(WIDENINGS):
        iterative = space.sizes()[0] > bellman.DIRECT_STATES
        hurried_load = HURRIED_LOAD if iterative else sizing.QUICK
        sizing.refuse_if_too_large(model, space, hurried_load if options.hurried else 1)
        problem = space.problem(model, options.discount)
        if options.hurried and iterative:
            solution = bellman.solve(problem, "value_iteration", int(HURRIED_WORK / sizing.load(model, space)))
        else:
            solution = bellman.solve(problem, options.method)
        wider = sizing.widened(model, space, solution, space.floor_binds(problem, solution))
        if wider is None:
            return Solved(model, lot, capacity, space, solution)
        space = wider
    raise BadKey(
        "kind", "at these costs, backorders would be left to pile up. Raise shop.shortage_cost, or any discount."
    )


def table_controller(space: Space, lot: int, capacity: int, orders: Ints) -> Controller:
    """`orders` is shaped (phase, state), in lots."""
    look_up = _look_up(space, lot, orders)
    if capacity == UNLIMITED or lot == 1:
        return look_up
    return lambda view: np.minimum(look_up(view), capacity - view.on_hand - view.on_order).clip(0)


def _look_up(space: Space, lot: int, orders: Ints) -> Controller:
    if space.by_position:
        # As levels to order up to, which also serves positions below the lowest and between two lots.
        levels = np.where(orders > 0, (orders + space.positions()) * lot, -UNLIMITED).astype(np.int32)
        offset = lot // 2 - space.bounds.lowest * lot

        def by_position(view: ShopView) -> Ints:
            position = view.state.position
            state = position if lot == 1 and offset == 0 else (position + offset) // lot
            order = levels[view.day % len(levels)].take(state, mode="clip")
            order -= position
            return np.maximum(order, 0, out=order)

        return by_position

    def by_pipeline(view: ShopView) -> Ints:
        table = orders[view.day % len(orders)]
        if lot == 1:
            return table[space.locate(view.state.net_stock, view.pipeline)]
        # Rounding the running total keeps the errors from adding up along the pipeline.
        totals = (np.vstack([view.state.net_stock, view.pipeline]).cumsum(axis=0) + lot // 2) // lot
        order = table[space.locate(totals[0], np.diff(totals, axis=0))]
        return np.where(order > 0, (totals[-1] + order) * lot - view.state.position, 0)

    return by_pipeline
