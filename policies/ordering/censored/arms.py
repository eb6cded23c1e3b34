"""The bandit's arms: the best policy for each of a ladder of demand rates."""

import json
from dataclasses import replace
from functools import cache

import numpy as np

from policysim.policies.ordering import dp, rules
from policysim.policies.ordering.options import Arm, CappedBaseStock, MinMax
from policysim.policies.ordering.shapes import rule_controller
from policysim.policies.plans import Brief, Plan
from policysim.sim.arrays import Array, Floats, Ints
from policysim.sim.decisions import Controller
from policysim.sim.errors import RunError
from policysim.sim.lanes import Lanes
from policysim.sim.schema import BadKey
from policysim.sim.shop.model import ShopModel
from policysim.sim.shop.observation import ShopView
from policysim.sim.shop.parameters import MAX_MEAN_DEMAND
from policysim.sim.shop.state import ShopState

REACH = 24  # times the first guess, either way; beyond, the last arm is stretched
FURTHEST = 1000  # while no rate is yet worth stocking for
NEAR = 4
SMALL_TABLE = 150  # stretching cannot move an order by less than a unit, so small shops need the closest rates


def at_rate(model: ShopModel, rate: float) -> ShopModel:
    return replace(model, demands=(model.demand.times(np.array([rate])),))


def build(brief: Brief) -> tuple[dict[str, Array], float]:
    """Solved exactly where that is quick, else a tuned rule. Also returns the lowest rate that got a rule."""
    rates: list[float] = []
    stocking: list[bool] = []
    rate, settings, arrays, tuned_from = 1 / REACH, [], {}, np.inf
    most = 5 * MAX_MEAN_DEMAND / brief.model.demand.means.max()
    while not rates or rate < min(1.15 * REACH if any(stocking) else FURTHEST, most):
        plan = _best_policy(replace(brief, model=at_rate(brief.model, rate), limits=()))
        if plan.arrays:
            arrays[f"orders_{len(rates)}"] = plan.arrays["orders"]
        else:
            tuned_from = min(tuned_from, rate)
        stocking.append(bool(plan.arrays["orders"][:, 0].any()) if plan.arrays else plan.description != rules.IDLE)
        rates.append(rate)
        settings.append(plan.settings)
        rate *= _step(rate, plan)
    ladder = {"rates": np.array(rates), "stocking": np.array(stocking), "settings": np.array(json.dumps(settings))}
    return arrays | ladder, tuned_from


def _step(rate: float, plan: Plan) -> float:
    """To the next rate: short where that is cheap and the truth is likely."""
    if not plan.arrays:
        return 1.5
    if not 1 / NEAR < rate < NEAR:
        return 1.15
    return 1.025 if plan.arrays["orders"].size < SMALL_TABLE else 1.06


def _best_policy(brief: Brief) -> Plan:
    try:
        dp.check(Arm(kind="dp"), brief)
        return dp.prepare(Arm(kind="dp"), brief)
    except (BadKey, RunError):
        rule = MinMax(kind="min_max") if brief.model.batch else CappedBaseStock(kind="capped_base_stock")
        plan = rules.prepare(rule, brief)
        return replace(plan, settings={"rule": rule.kind, **plan.settings})


class Arms:
    def __init__(self, model: ShopModel, arrays: dict[str, Array]) -> None:
        self._model, self._arrays, self._settings = model, arrays, json.loads(arrays["settings"].item())
        self._rates: Floats = arrays["rates"]
        self._borders = np.sqrt(self._rates[:-1] * self._rates[1:])
        self._table = cache(self._start_table)
        stocking = self._rates[arrays["stocking"]]
        self.least_worth_stocking = stocking[0] if len(stocking) and stocking[0] > self._rates[0] else 0.0

    def order(self, view: ShopView, rates: Floats) -> Ints:
        """The nearest arm sees the stock in proportion to its own rate, and its order is scaled back."""
        nearest, wanted = np.searchsorted(self._borders, rates), np.empty(len(rates), np.int32)
        by_arm, stretch = np.argsort(nearest, kind="stable"), rates / self._rates[nearest]
        for lanes in np.split(by_arm, np.flatnonzero(np.diff(nearest[by_arm])) + 1):
            own = stretch[lanes]
            seen = ShopState(
                *(np.rint(array / own).astype(np.int32) for array in vars(view.state.take(lanes)).values())
            )
            order = self._controller(int(nearest[lanes[0]]), len(lanes))(ShopView(seen, view.day))
            # Half a pack less, since it will be rounded up to whole packs.
            wanted[lanes] = np.maximum(np.rint(order * own) - self._model.pack_size // 2, order > 0)
        return wanted

    def _controller(self, arm: int, lanes: int) -> Controller:
        parameters = dict(self._settings[arm])
        if "rule" not in parameters:
            return self._table(arm)
        return rule_controller(
            parameters.pop("rule"), parameters, self._model, Lanes(np.arange(lanes), self._model.items)
        )

    def _start_table(self, arm: int) -> Controller:
        one_lane = Lanes(np.arange(1), self._model.items)  # a table's parameters broadcast to any number
        return dp.controller(self._model, one_lane, self._settings[arm], self._arrays[f"orders_{arm}"])
