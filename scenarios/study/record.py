"""The content of run.json."""

import json
import platform
from typing import Any

from policysim.scenarios.stages import STAGES
from policysim.scenarios.study.cases import ResolvedCase, Study
from policysim.scenarios.study.findings import FORMAT_VERSION
from policysim.scenarios.study.judgement import Judgement
from policysim.scenarios.study.keys import digest, versions
from policysim.scenarios.study.recommendation import Recommendation, recommend
from policysim.scenarios.study.tasks import Contender
from policysim.scenarios.study.wording import joined, measure


def contents(study: Study) -> dict[str, int]:
    """The replications of each policy in each case, by a hash of all else that its figures and verdict depend on."""
    found = {}
    for resolved in study.cases:
        case = resolved.case
        run = case.run.model_dump(exclude={"replications", "currency", "days", "warmup_days"})
        shared = digest(versions()["policysim"], case.label, case.baseline, run, resolved.warmup_days, resolved.days)
        for name, policy in resolved.policies.items():
            assignments = {decision: assignment.key for decision, assignment in policy.items()}
            found[digest(shared, resolved.models, name, assignments)] = case.run.replications
    return found


def run_record(study: Study, judged: list[Judgement], contenders: list[dict[str, Contender]]) -> dict[str, Any]:
    scenario, first = study.scenario, study.cases[0].case
    cases, recommendations = {}, {}
    for resolved, judgement, policies in zip(study.cases, judged, contenders, strict=True):
        case = cases[resolved.case.label] = _case_record(resolved, judgement, policies)
        recommendation = recommend(judgement, case["policies"][resolved.case.baseline]["origin"])
        recommendations[resolved.case.label] = _recommendation_record(recommendation, resolved.case.span)
    record = {
        "format_version": FORMAT_VERSION,
        "name": first.name,
        "recommendation": recommendations,
        "conclusions": [
            STAGES[stage].part(module).conclude(study, judged)
            for stage in first.stages
            for key, module in STAGES[stage].conclusions.items()
            if key in scenario.settings["sweep"] and len(study.cases) > 1
        ],
        "seed": first.run.seed,
        "source": scenario.source,
        "changes": scenario.changes,
        "scenario": scenario.settings,
        "versions": {"python": platform.python_version(), **versions()},
        "inputs": study.input_hashes,
        "metrics": [vars(metric) for metric in first.metrics.values()],
        "cases": cases,
        "contents": contents(study),
    }
    # As it will be read back: strict JSON, with null for an interval that does not exist.
    return json.loads(json.dumps(record, default=str), parse_constant=lambda _: None)


def _case_record(resolved: ResolvedCase, judged: Judgement, contenders: dict[str, Contender]) -> dict[str, Any]:
    case, stages = resolved.case, resolved.stages
    caveats = [caveat for stage in stages.values() for caveat in stage.caveats]
    caveats += resolved.part("caveats").caveats(resolved, judged, contenders)
    unsettled = [f'"{name}"' for name, contender in contenders.items() if not contender.converged]
    if unsettled:
        caveats.append(
            f"Training did not converge for {joined(unsettled)}, so a higher `effort` may find a cheaper policy."
        )
    baseline = judged.estimates[case.baseline]
    figures = {name: measure(case.metrics[name], found.mean, case.run.currency) for name, found in baseline.items()}
    return {
        "baseline": case.baseline,
        "oracles": case.oracles,
        "span": {"name": case.span, "days": case.span_days},
        "cost_note": " ".join(stage.cost_note.format(**figures) for stage in stages.values()),
        "run": case.run.model_dump() | {"days": resolved.days, "warmup_days": resolved.warmup_days},
        "stages": {name: table.model_dump() for name, table in case.stages.items()},
        "assumptions": {label: text for stage in stages.values() for label, text in stage.assumptions.items()},
        "data_notes": [note for stage in stages.values() for note in stage.data_notes],
        "caveats": caveats,
        "products": sum(len(stage.products) for stage in stages.values() if stage.is_catalogue),
        "fit_error": bool(judged.shifts),
        "backtest": judged.replay
        and {key: getattr(judged.replay, key) for key in ("first", "last", "days", "unknown", "left_out", "trained")},
        "policies": {name: _policy_record(contender) for name, contender in contenders.items()},
    }


def _policy_record(contender: Contender) -> dict[str, Any]:
    plans = contender.plans
    return {
        "description": _description(contender),
        "origin": next((plan.origin for plan in plans if plan.origin != "given"), "given"),
        "converged": contender.converged,
        "notes": [note for plan in plans for note in plan.notes],
        "controllers": {
            decision: assignment.options.model_dump() | plan.settings
            for decision, (assignment, plan) in contender.controllers.items()
        },
    }


def _description(contender: Contender) -> str:
    """Many controllers are told apart by the names of their decisions."""
    texts = {decision: plan.description for decision, (_, plan) in contender.controllers.items()}
    if "chain" not in contender.models:
        return "; ".join(texts.values())
    return ". ".join(f"{decision.capitalize()}: {text}" for decision, text in texts.items())


def _recommendation_record(recommendation: Recommendation, span: str) -> dict[str, Any]:
    fields = vars(recommendation).copy()
    savings = {"day": fields.pop("saving_per_day"), "year": None, span: fields.pop("saving_per_span")}
    return fields | {f"saving_per_{name}": saving and saving._asdict() for name, saving in savings.items()}
