"""A look-up table for a policy that has no list of states: the orders in the states that it reaches."""

from collections.abc import Callable

import numpy as np

from policysim.policies.ordering.columns import evening_columns, full_state_names
from policysim.policies.plans import Brief
from policysim.policies.state_index import StateIndex
from policysim.sim.arrays import Array, Ints
from policysim.sim.clock import DAYS_IN_YEAR
from policysim.sim.decisions import Controller
from policysim.sim.lanes import Lanes
from policysim.sim.shop.model import ShopModel
from policysim.sim.shop.observation import ShopView
from policysim.sim.streams import Purpose, Streams
from policysim.sim.world import World

REPLICATIONS = 1000


def visited_table(brief: Brief, controller: Callable[[Lanes], Controller]) -> dict[str, Array]:
    """From the opening stock, through the warm-up and a year."""
    model: ShopModel = brief.model
    lanes, days = Lanes(np.arange(REPLICATIONS), model.items), min(model.settling_days, DAYS_IN_YEAR) + DAYS_IN_YEAR
    decide, names = controller(lanes), full_state_names(model, model.shelf_life_days)
    seen = StateIndex(len(names) + 2, REPLICATIONS * days)

    def watched(view: ShopView) -> Ints:
        order = decide(view)
        stock = view.stock_by_days_left if model.shelf_life_days else view.on_hand
        evening = np.full_like(order, (view.day - 1) % model.period)
        due = view.open_orders(model.longest_wait - 1)[::-1]
        seen.add(np.vstack([evening, *[view.backorders] * model.backorders, stock, due, order]).T)
        return order

    World({"shop": model}, lanes, Streams(brief.seed, Purpose.VALIDATION), {"ordering": watched}).run(days)
    evening, *columns = seen.states[np.lexsort(seen.states.T[::-1])].T.astype(np.int64)
    return evening_columns(evening + 1, model.period) | dict(zip([*names, "order"], columns, strict=True))
