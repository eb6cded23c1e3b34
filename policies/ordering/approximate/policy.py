"""ADP with a value function on features, from the brief to the plan."""

from dataclasses import replace

from policysim.policies.ordering import rules
from policysim.policies.ordering.approximate.greedy import Appraiser, Greedy
from policysim.policies.ordering.approximate.training import (
    ROUND_EFFORT,
    Trained,
    train,
    untrained,
    validate,
    validation_days,
)
from policysim.policies.ordering.options import ADP, KINDS
from policysim.policies.ordering.pricing import price_note, priced
from policysim.policies.ordering.shapes import rule_controller
from policysim.policies.ordering.trials import Trial, try_out
from policysim.policies.plans import Brief, Plan
from policysim.sim.arrays import Floats
from policysim.sim.decisions import Controller
from policysim.sim.lanes import Lanes
from policysim.sim.shop.model import ShopModel
from policysim.sim.streams import Purpose

DESCRIPTION = "Order by approximate dynamic programming"
FINAL_DAYS = 60_000  # at least, to choose between the trained policy and a rule


def prepare(options: ADP, brief: Brief) -> Plan:
    model: ShopModel = brief.model
    appraiser = Appraiser(model)
    trained = train(brief, appraiser, untrained(model), options.effort, options.rounds)
    appraiser, weights, prices = _meeting_limits(options, brief, appraiser, trained)
    arrays = {"prior": appraiser.prior, "weights": weights}
    plan = Plan(
        DESCRIPTION, "trained", {"prices": prices}, arrays, price_note(prices), False, trained.curve, trained.converged
    )
    return _or_a_rule(plan, brief, appraiser)


def start(model: ShopModel, plan: Plan, lanes: Lanes) -> Controller:
    if "rule" in plan.settings:
        return rule_controller(plan.settings["rule"], plan.settings["parameters"], model, lanes)
    appraiser = Appraiser(replace(model, **plan.settings["prices"]), plan.arrays["prior"])
    return Greedy(appraiser, plan.arrays["weights"], lanes.size)


def _meeting_limits(
    options: ADP, brief: Brief, unpriced: Appraiser, trained: Trained
) -> tuple[Appraiser, Floats, dict[str, float]]:
    """Prices are searched with the weights held, which is quick; the weights are trained at those; then once more."""

    def search(weights: Floats) -> tuple[Appraiser, dict[str, float]]:
        return priced(brief, Appraiser, lambda appraiser: validate(brief, appraiser, weights).misses[:, 0])

    appraiser, prices = search(trained.weights) if brief.limits else (unpriced, {})
    if not prices:
        return unpriced, trained.weights, {}
    told = replace(brief, model=replace(brief.model, **prices))
    weights = train(told, appraiser, trained.weights, options.effort, 3).weights
    better, better_prices = search(weights)
    return (better, weights, better_prices) if better_prices else (appraiser, trained.weights, prices)


def _or_a_rule(plan: Plan, brief: Brief, appraiser: Appraiser) -> Plan:
    """Where a simple rule is optimal, learning can only add noise. The rule is then the better answer."""
    days = max(validation_days(appraiser, ROUND_EFFORT), FINAL_DAYS)

    def trial_of(candidate: Plan) -> Trial:
        return try_out(
            brief, lambda lanes: start(brief.model, candidate, lanes), purpose=Purpose.SELECTION, total_days=days
        )

    best, best_trial = plan, trial_of(plan)
    for kind in ("capped_base_stock", "min_max")[: 1 + bool(brief.model.batch)]:
        rule = rules.prepare(KINDS[kind](kind=kind), brief)  # type: ignore[arg-type]
        note = f"Training did not beat a tuned {kind}, so it follows that rule."
        settings = {"rule": kind, "parameters": rule.settings}
        candidate = replace(plan, description=rule.description, settings=settings, arrays={}, notes=[note])
        trial = trial_of(candidate)
        meets, best_meets = not trial.misses.any(), not best_trial.misses.any()
        if meets > best_meets or (meets == best_meets and best_trial.is_dearer_than(trial, 0.5, 1e-9)):
            best, best_trial = candidate, trial
    return best
