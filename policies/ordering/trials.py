"""Try controllers on the tuning stream, against the cost and the service limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from policysim.policies.plans import Brief
from policysim.sim.arrays import Floats, Ints
from policysim.sim.clock import DAYS_IN_YEAR
from policysim.sim.decisions import Controller
from policysim.sim.estimates import contributions, mean_and_error
from policysim.sim.lanes import Lanes
from policysim.sim.metrics import COST
from policysim.sim.shop.model import ShopModel
from policysim.sim.streams import Purpose, Streams
from policysim.sim.world import World

TRIAL_DAYS = 200_000  # per candidate
ROUGH_REPLICATIONS = 16
MARGIN = 3.0  # standard errors inside a limit, so that the evaluation's own draws meet it too


@dataclass(frozen=True)
class Trial:
    cost: Floats  # by candidate
    misses: Floats  # (limit, candidate): how far beyond the limit, or 0


def usual_stock(model: ShopModel) -> tuple[int, int]:
    """Roughly the position before and after an order."""
    cover = int(model.mean_lead_days * model.demand.means[0])
    return cover, cover + int(model.batch)


def try_out(
    brief: Brief,
    controller: Callable[[Lanes], Controller],
    candidates: int = 1,
    opening_range: tuple[Ints | int, Ints | int] | None = None,
    rough: bool = False,
) -> Trial:
    """Candidates are items with one id, so all meet the same demand.

    Opening stock is spread over `opening_range`. Replications then start at every point of an order cycle, and no
    candidate gains from where its last order happens to fall.
    """
    model: ShopModel = brief.model
    step = max(model.period, 7)
    days = step * int(max(DAYS_IN_YEAR, 12 * model.cycle_days) / step)
    full = max(TRIAL_DAYS // days, 2 * ROUGH_REPLICATIONS)
    replications = ROUGH_REPLICATIONS if rough else full
    lanes = Lanes(np.arange(replications), np.repeat(model.items, candidates))
    least, most = opening_range or usual_stock(model)
    opening = least + (most - least) * (lanes.replications[:, None] + 0.5) / replications
    world = World(
        {"shop": replace(model, opening_stock=np.rint(opening).clip(0, model.capacity))},
        lanes,
        Streams(brief.seed, Purpose.TUNING),
        {"ordering": controller(lanes)},
    )
    measured = world.measure(min(model.settling_days, 2 * days), days)
    misses = np.zeros((len(brief.limits), candidates))
    for miss, limit in zip(misses, brief.limits, strict=True):
        estimate, error = mean_and_error(contributions(limit.metric, measured))
        miss[:] = np.maximum(limit.excess(estimate) + MARGIN * error * np.sqrt(replications / full), 0)
    return Trial(measured[COST.name].mean(axis=0), misses)
