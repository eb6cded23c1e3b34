"""Choose the parameters of a rule that the scenario left out."""

import math

import numpy as np

from policysim.policies.ordering.shapes import SHAPES, rule_controller
from policysim.policies.ordering.trials import try_out
from policysim.policies.plans import Brief
from policysim.policies.search import minimise
from policysim.sim.arrays import Array, Floats, Ints
from policysim.sim.shop.model import UNLIMITED, ShopModel
from policysim.sim.shop.parameters import MAX_UNITS


def tune(kind: str, given: dict[str, int], brief: Brief) -> dict[str, int]:
    """The cheapest parameters that meet the limits, or else those that come nearest."""
    model: ShopModel = brief.model
    free = [name for name in SHAPES[kind].parameters if name not in given]
    floor, ceiling = np.array([_limits(name, model, given) for name in free]).T

    def named(points: Ints) -> dict[str, Ints | int]:
        return {**given, **dict(zip(free, points.T, strict=True))}

    def allowed(points: Ints) -> Array:
        reorder_point, level, _ = SHAPES[kind].general(**named(points))
        # min = max is only another spelling of min = max - 1.
        gap = np.minimum(level, 1) if free == ["min", "max"] else 0
        return ((points >= floor) & (points <= ceiling)).all(axis=1) & (reorder_point + gap <= level)

    def score(points: Ints, rough: bool) -> tuple[Floats, Floats]:
        parameters = named(points)
        cycle = (0, 0) if kind == "constant" else SHAPES[kind].general(**parameters)[:2]
        trial = try_out(brief, lambda lanes: rule_controller(kind, parameters, model, lanes), len(points), cycle, rough)
        return trial.shortfall(brief.limits), trial.cost

    low, high = np.array([_likely_range(name, model) for name in free]).T
    low = np.clip(low, floor, ceiling)
    high = np.clip(high + (given.get("min", 0) > 0) * low, floor, ceiling)
    # Where the trials cannot tell two reorder points apart, the higher is the safer.
    leaning = np.array([-1 if name == "min" else 2 for name in free])
    return dict(zip(free, minimise(score, low, high, allowed, leaning), strict=True))


def _likely_range(name: str, model: ShopModel) -> tuple[int, int]:
    days = model.calendar.longest_gap if name in ("cap", "quantity") else model.cover_days
    mean, variance = model.demand.means.max(), model.demand.variances.max()
    ample = math.ceil(days * mean + 5 * math.sqrt(days * variance)) + 2
    batch = math.ceil(model.batch)
    if name == "min":
        return -batch, ample
    return 0, ample + 2 * batch * (name == "max")


def _limits(name: str, model: ShopModel, given: dict[str, int]) -> tuple[int, int]:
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
