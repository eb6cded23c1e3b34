"""What no policy can beat in a plant, and what the forecast is worth there."""

from policysim.policies.plans import Brief
from policysim.policies.staffing.dp import horizon_of
from policysim.policies.staffing.options import KINDS
from policysim.scenarios.schema import RunSettings
from policysim.scenarios.study.cases import Assignment, ResolvedCase
from policysim.scenarios.study.statistics import Interval, verdict
from policysim.scenarios.study.tasks import Contender
from policysim.scenarios.study.wording import money, money_range, percent, stated
from policysim.scenarios.study.yardsticks import Contrast, Policy
from policysim.sim.plant.model import PlantModel


def optimum(case: ResolvedCase, contenders: dict[str, Contender]) -> Policy | None:
    """Among the policies that cannot see the regime."""
    model: PlantModel = case.models["plant"]
    return _solved("dp", model, case) if horizon_of(model) == model.lead_days else None


def lower_bound(case: ResolvedCase) -> None:
    return None


def contrasts(case: ResolvedCase) -> list[Contrast]:
    """Each for the least cost, whatever the requirements."""
    stage = case.stages["plant"]
    if len(stage.true.supply.start) == len(stage.assumed.supply.start) == 1:
        return []
    blind, informed = (_solved(kind, stage.assumed, case) for kind in ("yard_dp", "dp"))
    return [
        Contrast("forecast", "The forecast", blind, informed, _of_the_forecast),
        Contrast("regime", "Knowing the regime", informed, _solved("oracle", stage.true, case), _of_the_regime),
    ]


def _solved(kind: str, model: PlantModel, case: ResolvedCase) -> Policy:
    return {"staffing": Assignment(KINDS[kind](kind=kind), Brief(model, case.case.run.seed))}


def _of_the_forecast(saving: Interval, cost: float, run: RunSettings) -> str:
    against = "the best roster that goes by the yard alone"
    outcome = verdict(saving, run.indifference * cost)
    if outcome == "equivalent":
        return (
            f"The forecast is worth next to nothing: it changes the cost of {against} by under "
            f"{stated(100 * run.indifference)}%."
        )
    if outcome == "undecided":
        return f"These runs cannot tell whether the forecast pays, against {against}."
    daily = saving if saving.mean > 0 else Interval(-saving.mean, -saving.high, -saving.low)
    amount, span = money_range(*daily, run.currency)
    return (
        f"{'The forecast is worth' if saving.mean > 0 else 'Acting on this forecast loses'} {amount} a day "
        f"({stated(100 * run.confidence)}% interval {span}), or "
        f"{money(daily.mean * run.days_per_year, run.currency)} a "
        f"year: {percent(daily.mean / cost)} of the cost of {against}."
    )


def _of_the_regime(saving: Interval, cost: float, run: RunSettings) -> str:
    if not saving.low > 0:
        return "Knowing each day's regime for certain would save nothing more that these runs can show."
    return f"Knowing each day's regime for certain would save {money(saving.mean, run.currency)} a day more."
