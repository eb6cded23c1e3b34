"""Shops that have no best policy, so that no solver or learner can look for it."""

import math

from policysim.sim.schema import BadKey
from policysim.sim.shop.model import UNLIMITED, ShopModel


def check_solvable(model: ShopModel) -> None:
    if model.backorders and not model.shortage_cost:
        raise BadKey("kind", "backorders that cost nothing are never worth filling. Raise shop.shortage_cost above 0.")
    free_to_keep = not model.holding_cost and not (model.shelf_life_days and model.waste_cost + model.unit_cost)
    if math.isinf(model.economic_order) or (free_to_keep and model.capacity == UNLIMITED):
        raise BadKey("kind", "with free holding, more stock is always better. Set shop.holding_cost or shop.capacity.")
    if model.backorders and model.demand.mean and model.spare_supply <= 0:
        raise BadKey(
            "kind",
            f"backorders grow without end under any policy: shop.capacity, {model.capacity:,}, lets "
            f"{model.demand.mean + model.spare_supply:,.4g} units a day through, and {model.demand.mean:,.4g} are "
            "wanted. Raise the capacity.",
        )
