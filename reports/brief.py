"""Page one without its charts, for the terminal and for a notebook. Neither waits for Matplotlib."""

from policysim.reports.document import Document, Facts, Section, Text
from policysim.reports.sections import backtest, by_product, decision, robustness, sweep
from policysim.reports.view import Views
from policysim.scenarios.study.findings import Findings

MOST_CASES = 20


def in_brief(findings: Findings) -> Document:
    views, name = Views(findings), findings.record["name"]
    if findings.is_sweep:
        blocks = (
            sweep.overview(views) + robustness.tables(views) + sweep.cases(views, MOST_CASES) + sweep.cautions(views)
        )
        return Document(name, sweep.subtitle(views), [Section("", blocks)])
    view = views.cases[0]
    note = " ".join(filter(None, [decision.best_text(view), view.cost_note]))
    blocks = [
        decision.verdict(view),
        decision.tiles(view),
        decision.scoreboard(view),
        *backtest.blocks(view),
        *by_product.in_brief(view),
        *decision.contrasts(view),
        *[Text(note, "note")] * bool(note),
        Facts(decision.descriptions(view)),
        *decision.cautions(view),
    ]
    return Document(name, decision.subtitle(view), [Section("", blocks)])
