"""Page one of a sweep: a line for each case."""

import math
from collections import Counter, defaultdict
from importlib import import_module

from policysim.reports.document import Block, Points, Table, Text, Verdict
from policysim.reports.sections.decision import CAUTIONS, gap_text
from policysim.reports.view import CaseView, Views
from policysim.scenarios.study.wording import counted, joined, key_in_words, listed, measure, money, money_range
from policysim.scenarios.sweep import case_values

MAX_ROWS = 200
NO_BREAK = "\u00a0"


def subtitle(views: Views) -> str:
    return f"A sweep of {counted(len(views.cases), 'case')}"


def overview(views: Views, with_charts: bool = False) -> list[Block]:
    """Any conclusion about the sweep as a whole comes before its cases."""
    blocks: list[Block] = []
    for conclusion in views.record.get("conclusions", []):
        section = import_module(f"policysim.reports.sections.{conclusion['kind']}")
        blocks += section.overview(views, conclusion) + (section.charts(views, conclusion) if with_charts else [])
    verdict = _verdict(views.cases)
    blocks.append(Text(" ".join(["Case by case.", verdict.sentence, *verdict.remarks])) if blocks else verdict)
    return blocks + _cases(views)


def _cases(views: Views) -> list[Block]:
    has_gaps = any(view.gaps for view in views.cases)
    keys = list(views.record["scenario"]["sweep"])
    values = case_values(views.record["scenario"])
    rows = [
        [str(number), *shown, *_outcome(view)[: None if has_gaps else -1]]
        for number, (view, shown) in enumerate(zip(views.cases[:MAX_ROWS], values, strict=False), 1)
    ]
    service = [metric.label for metric in views.cases[0].service]
    figures = [f"Saving per {_saving_span(views.cases[0])} (interval)", *service, *["Above optimum"] * has_gaps]
    headings = [
        "Case",
        *(key_in_words(key).capitalize() for key in keys),
        "Choose",
        *figures,
    ]
    blocks: list[Block] = [
        Table(headings, rows, "l" * (len(keys) + 2) + "r" * len(figures)),
        Text("Figures are for the chosen policy. Each case's intervals stand alone: they do not hold jointly.", "note"),
    ]
    if len(views.cases) > MAX_ROWS:
        blocks.append(
            Text(f"These are the first {MAX_ROWS} cases. comparisons.csv and run.json hold them all.", "note")
        )
    for key, title in CAUTIONS.items():
        cases = defaultdict(list)
        for number, view in enumerate(views.cases, 1):
            for item in view.record[key]:
                cases[item].append(number)
        commonest = sorted(cases.items(), key=lambda pair: -len(pair[1]))[:8]
        items = [
            item + f" (In {listed('case', where)}.)" * (len(where) < len(views.cases)) for item, where in commonest
        ]
        blocks += [Points(title, items)] if items else []
    return blocks


def _verdict(cases: list[CaseView]) -> Verdict:
    counts = Counter((view.recommendation["action"], view.chosen) for view in cases)
    advice = {
        "switch": 'switch to "{}"',
        "keep": 'keep the baseline, "{}",',
        "none": "no policy meets the requirements",
    }
    parts = [
        f"{advice[action].format(policy)} in {'all ' * (count == len(cases))}{counted(count, 'case')}"
        for (action, policy), count in counts.most_common()
    ]
    sentence = joined(parts) + "."
    sentence = sentence[0].upper() + sentence[1:] if len(parts) == 1 else f"It depends on the case: {sentence}"
    shared = set.intersection(*(set(view.recommendation["remarks"]) for view in cases))
    remarks = [remark for remark in cases[0].recommendation["remarks"] if remark in shared]
    if undecided := sum(any(row.verdict == "undecided" for row in view.differences.values()) for view in cases):
        remarks.append(f"A comparison is undecided in {counted(undecided, 'case')}.")
    return Verdict(sentence, remarks, next(iter(counts))[0] if len(counts) == 1 else "keep")


def _saving_span(view: CaseView) -> str:
    """Seasons may differ in length, so their days cannot be compared."""
    return "day" if view.span["name"] == "year" else view.span["name"]


def _outcome(view: CaseView) -> list[str]:
    if view.chosen is None:
        return ["none", "", *[""] * len(view.service), ""]
    saving, text = view.recommendation[f"saving_per_{_saving_span(view)}"], money(0, view.currency, 0)
    if saving:
        mean, low, high = (math.nan if end is None else end for end in saving.values())
        text, span = money_range(mean, low, high, view.currency)
        text += f" ({span.replace(' ', NO_BREAK)})" * (low != high)
    service = []
    for metric in view.service:
        now, before = (
            measure(metric, view.mean(policy, metric.name), view.currency) for policy in (view.chosen, view.baseline)
        )
        service.append(f"{before} → {now}" if saving else now)
    return [view.chosen, text, *service, gap_text(view, view.chosen) if view.gaps_tell else "unknown"]
