"""Where to look for a rule's parameters, and what they may be."""

import math

import numpy as np

from policysim.policies.ordering.shapes import SHAPES
from policysim.sim.arrays import Array, Ints
from policysim.sim.shop.model import UNLIMITED, ShopModel
from policysim.sim.shop.parameters import MAX_UNITS


def allowed(kind: str, given: dict[str, int], free: list[str], points: Ints) -> Array:
    reorder_point, level, _ = SHAPES[kind].general(**given, **dict(zip(free, points.T, strict=True)))
    # min = max is only another spelling of min = max - 1.
    gap = np.minimum(level, 1) if free == ["min", "max"] else 0
    return np.broadcast_to(reorder_point + gap <= level, len(points))


def likely_range(name: str, model: ShopModel) -> tuple[int, int]:
    days = model.calendar.longest_gap if name in ("cap", "quantity") else model.cover_days
    mean, variance = model.demand.means.max(), model.demand.variances.max()
    ample = math.ceil(days * mean + 5 * math.sqrt(days * variance)) + 2
    batch = math.ceil(model.batch)
    if name == "min":
        return -batch, ample
    return 0, ample + 2 * batch * (name == "max")


def bounds(name: str, model: ShopModel, given: dict[str, int]) -> tuple[int, int]:
    most = min(model.capacity, MAX_UNITS)
    if name == "min":
        return -MAX_UNITS if model.backorders else 0, min(given.get("max", most), most)
    if name == "max":
        least = max(given.get("min", 0), 0)
        return least, max(least, most)
    if name == "quantity" and model.capacity == UNLIMITED and not model.shelf_life_days:
        # From mean demand up, stock wanders off without end, which a trial of finite length would forgive.
        packs = round(model.demand.mean / np.mean(model.calendar.order_nights) / model.pack_size, 9)
        enough = math.ceil(packs) * model.pack_size
        most = enough - model.pack_size * (not model.backorders and model.drifts_on(enough))
        return 0, max(most, model.smallest_order) if model.backorders else most * (most >= model.smallest_order)
    return 0, most
