"""Put the sections together into the document."""

from dataclasses import replace
from importlib import import_module

from policysim.reports.brief import page_one
from policysim.reports.document import Document, Facts, Section, Text
from policysim.reports.sections import (
    backtest,
    costs,
    decision,
    measures,
    method,
    overview_charts,
    robustness_charts,
    sweep,
    training,
)
from policysim.reports.view import CaseView, Views
from policysim.scenarios.study.findings import Findings

MAX_CASE_TABLES = 50
MAX_BESIDE_CHARTS = 5  # policies; any more fill page one by themselves


def compose(findings: Findings) -> Document:
    views = Views(findings)
    first = views.cases[0]
    if not findings.is_sweep:
        subtitle, sections = decision.subtitle(first), _in_full(first, "")
    else:
        subtitle, sections = sweep.subtitle(views), [Section("", sweep.page_one(views, with_charts=True))]
        sections += [*robustness_charts.sections(views), Section("Case by case", sweep.cases(views))]
        briefly = []
        for place, view in enumerate(views.cases):
            title = f"Case {view.record['number']}: {view.label}"
            if len(view.table("cost_distribution")):
                sections += _in_full(view, title)
            elif place < MAX_CASE_TABLES:
                briefly.append(_in_brief(view, title))
        sections += briefly
    return Document(findings.record["name"], subtitle, [*sections, method.reproduction(views)])


def _in_full(view: CaseView, title: str) -> list[Section]:
    first_page = page_one(view)
    details = [measures.differences(view)] if view.differences else []
    details += [measures.requirements(view)] if len(view.table("requirements")) else []
    details.append(costs.breakdown(view))
    names = ["catalogue"] if view.record.get("products") else view.record["stages"]
    stages = [import_module(f"policysim.reports.sections.{stage}") for stage in names]
    foremost = [stage.foremost_chart(view) for stage in stages if hasattr(stage, "foremost_chart")]
    remarks = len(view.record["caveats"]) + len(view.record["data_notes"])
    has_room = len(view.policies) + (1 + remarks) * bool(view.record.get("backtest")) <= MAX_BESIDE_CHARTS
    beside = first_page if has_room else details[0].blocks
    beside.append(overview_charts.charts(view, foremost))
    details += [section for stage in stages for section in stage.sections(view)]
    details += training.sections(view)
    details += [measures.all_metrics(view), method.assumptions(view)]
    return [Section(title, first_page, new_page=bool(title)), replace(details[0], new_page=True), *details[1:]]


def _in_brief(view: CaseView, title: str) -> Section:
    sentences = " ".join([view.recommendation["sentence"], *view.recommendation["remarks"]])
    return Section(
        title,
        [
            Text(sentences),
            decision.scoreboard(view),
            *backtest.blocks(view),
            *decision.contrasts(view),
            Facts(decision.descriptions(view)),
            *training.in_brief(view),
        ],
    )
