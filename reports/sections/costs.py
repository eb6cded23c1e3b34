"""The sections on cost and service that every model has."""

import numpy as np
from matplotlib.figure import Figure

from policysim.reports import plotting
from policysim.reports.document import Block, Chart, Charts, Section, Table, Text
from policysim.reports.plotting import chart, label_axes, legend, name_rows
from policysim.reports.view import CaseView
from policysim.scenarios.study.wording import (
    MEASURED_UNITS,
    WITHHELD,
    counted,
    limit_text,
    measure,
    money_decimals,
    number,
    percent,
    stated,
)
from policysim.sim.metrics import COST, COST_TAIL, Metric

MAX_ROWS_DRAWN = 16
COLUMNS_PER_TABLE = 3
FILLS = (
    (plotting.SKY, ""),
    (plotting.RED, "////"),
    (plotting.ORANGE, "...."),
    (plotting.GREEN, "\\\\\\\\"),
    (plotting.PINK, "xxxx"),
)


def overview_charts(view: CaseView, of_the_stage: list[Chart]) -> Charts:
    charts = [_cost_and_service(view, metric) for metric in view.service[:1] if metric.unit == "share"] + of_the_stage
    # An oracle's saving would dwarf the real ones.
    names = [name for name in view.drawn(MAX_ROWS_DRAWN) if name != view.baseline and not view.is_oracle(name)]
    if len(charts) > 1 and len(names) == 1:  # two fit on page one, and a single difference needs no picture
        return Charts(charts)
    return Charts([_differences_chart(view, names), *charts[-1:]] if names else charts)


def differences(view: CaseView) -> Section:
    rows = []
    for policy in view.policies:
        if change := view.differences.get((policy, COST.name)):
            places = money_decimals(change.difference, (change.high - change.low) / 2)
            row = [policy, _with_interval(change.difference, change.low, change.high, places)]
            for metric in view.service:
                found = view.differences[policy, metric.name]
                scale = plotting.scale_of(metric)
                places = money_decimals(found.difference) if metric.unit == "money" else 2
                row.append(_with_interval(scale * found.difference, scale * found.low, scale * found.high, places))
            rows.append([*row, change.verdict])
    headings = [
        "Policy",
        view.per_day("Cost"),
        *(
            f"{metric.label} (points)" if metric.unit == "share" else plotting.axis_label(metric, view)
            for metric in view.service
        ),
        "Cost verdict",
    ]
    explanation = (
        f'Each policy minus the baseline, "{view.baseline}", run by run. The {view.level} intervals in a column hold '
        "all at once, so trying many policies does not make a lucky winner more likely. A policy is equivalent if its "
        f"whole interval is within {stated(100 * view.run['indifference'])}% of the baseline's cost."
    )
    return Section(
        "Differences from the baseline",
        [Text(explanation), Table(headings, rows, "l" + "r" * (len(headings) - 2) + "l")],
    )


def requirements(view: CaseView) -> Section:
    rows = []
    for check in view.table("requirements").itertuples():
        metric = view.metrics[check.metric]
        outcome = ("met" if check.met else "missed") + ", within the margin of error" * check.close
        reached = _estimate(metric, check.mean, check.low, check.high)
        rows.append(
            [
                check.policy,
                f"{metric.label}: {limit_text(metric, check.side, check.limit)} {getattr(check, 'where', '')}".rstrip(),
                reached,
                outcome,
            ]
        )
    return Section(
        "Requirements", [Table(["Policy", "Requirement", f"Result ({view.level} interval)", "Outcome"], rows, "llrl")]
    )


def breakdown(view: CaseView) -> Section:
    role = "subtotal" if any(metric.role == "subtotal" for metric in view.metrics.values()) else "component"
    components = view.in_use(role)
    tail = [metric for metric in COST_TAIL if (view.baseline, metric.name) in view.estimates]
    places = money_decimals(min(map(view.mean, view.policies)))
    rows = [
        [
            policy,
            *(number(view.mean(policy, metric.name), places) for metric in (*components, COST, *tail)),
        ]
        for policy in view.policies
    ]
    headings = ["Policy", *(metric.label for metric in components), "Total", *["Bad run", "Worst 5%"][: len(tail)]]
    note = (
        "One run in 20 costs more than the bad run (the 95th percentile); the worst 5% is the mean of "
        "those runs (CVaR)."
        if tail
        else "Tail figures are withheld: too few of these replications lie in the tail to estimate them."
    )
    charts = [_components_chart(view, components)] if components else []
    blocks: list[Block] = [
        Charts([*charts, _distribution_chart(view)]),
        Table(headings, rows, "l" + "r" * (len(headings) - 1)),
        Text(f"All in {view.currency or 'money'} per day. {note}", "note"),
    ]
    return Section("Where the money goes, and how bad a run can be", blocks)


def all_metrics(view: CaseView) -> Section:
    blocks: list[Block] = []
    names = list(view.policies)
    shown = [
        metric
        for metric in view.metrics.values()
        if metric.role not in ("component", "subtotal", "part")
        and (view.baseline, metric.name) in view.estimates
        and any(view.mean(policy, metric.name) for policy in names)
    ]
    for group in view.in_groups(COLUMNS_PER_TABLE):
        rows = []
        for metric in shown:
            unit = {"share": "", "money": view.currency}.get(metric.unit, metric.unit)
            found = (view.estimates.get((policy, metric.name)) for policy in group)
            cells = [_estimate(metric, each.mean, each.low, each.high) if each else WITHHELD for each in found]
            rows.append(
                [
                    f"{metric.stage}: " * bool(metric.stage)
                    + metric.label
                    + (f" ({unit})" if unit in ("units", *MEASURED_UNITS) or (metric.unit == "money" and unit) else ""),
                    *cells,
                ]
            )
        blocks.append(Table(["Measure", *group], rows, "l" + "r" * len(group)))
    note = f"In brackets, each figure's own {view.level} interval. To compare policies, use the paired differences."
    return Section("All measures", [*blocks, Text(note, "note")])


def _with_interval(mean: float, low: float, high: float, places: int) -> str:
    value, least, most = (number(amount, places, signed=True) for amount in (mean, low, high))
    return value if np.isnan(low) or low == high else f"{value} ({least}\u00a0to\u00a0{most})"


def _estimate(metric: Metric, mean: float, low: float, high: float) -> str:
    if np.isnan(low):
        return measure(metric, mean)
    places = money_decimals(mean, (high - low) / 2)
    value, least, most = (percent(x, 2) if metric.unit == "share" else number(x, places) for x in (mean, low, high))
    return value if low == high else f"{value} ({least}\u00a0to\u00a0{most})"


def _differences_chart(view: CaseView, names: list[str]) -> Chart:
    def draw(figure: Figure) -> None:
        axes, looks = figure.subplots(), plotting.styles(view)
        margin = view.run["indifference"] * view.mean(view.baseline)
        axes.axvspan(-margin, margin, color="#dddddd", linewidth=0)
        axes.axvline(0, color=plotting.GREY, linewidth=1)
        for row, name in enumerate(names):
            change, look = view.differences[name, COST.name], looks.get(name, {"color": "black", "marker": "."})
            axes.plot(
                [0, change.difference], [row, row], color=look["color"], alpha=0.25, linewidth=5, solid_capstyle="butt"
            )
            axes.plot([change.low, change.high], [row, row], color="black", marker="|", markersize=12, linewidth=1)
            axes.plot(change.difference, row, color=look["color"], marker=look["marker"])
        name_rows(axes, names)
        label_axes(axes, view.per_day("Cost change"), None)

    caption = f"Left of the line is cheaper. Black bars are {view.level} intervals; the grey band counts as no change."
    return chart(
        "Cost against the baseline", caption + view.left_out(MAX_ROWS_DRAWN), draw, max(2.5, 0.6 + 0.2 * len(names))
    )


def _cost_and_service(view: CaseView, metric: Metric) -> Chart:
    def draw(figure: Figure) -> None:
        axes, handles = figure.subplots(), {}
        for name, look in plotting.styles(view).items():
            point = 100 * view.mean(name, metric.name), view.mean(name)
            (handles[name],) = axes.plot(*point, look["marker"], color=look["color"], ms=8, fillstyle="none", mew=1.8)
        for limit in limits:
            axes.axvline(100 * limit, color="black", linestyle=":", linewidth=1)
        axes.margins(0.18)
        (left, right), (bottom, _) = axes.get_xlim(), axes.get_ylim()
        axes.set_xlim(max(left, -0.06 * min(right, 100)), min(right, 100 + 0.04 * (100 - left)))
        axes.set_ylim(bottom=max(bottom, 0))
        label_axes(axes, plotting.axis_label(metric, view), view.per_day("Cost"))
        legend(figure, handles)

    limits = {check.limit for check in view.table("requirements").itertuples() if check.metric == metric.name}
    caption = (
        f"Lower and further {'right' if metric.better == 'higher' else 'left'} is better."
        + " The dotted line is the requirement." * bool(limits)
    )
    return chart("Cost and service", caption + view.left_out(), draw, 2.5)


def _components_chart(view: CaseView, components: list[Metric]) -> Chart:
    names = view.drawn(MAX_ROWS_DRAWN)

    def draw(figure: Figure) -> None:
        axes, handles, left = figure.subplots(), {}, np.zeros(len(names))
        every = [metric for metric in view.metrics.values() if metric.role == components[0].role]
        for metric in components:
            widths = [view.mean(name, metric.name) for name in names]
            color, hatch = FILLS[every.index(metric) % len(FILLS)]
            handles[metric.label] = axes.barh(
                range(len(names)), widths, 0.6, left, color=color, hatch=hatch, ec="white"
            )
            left += widths
        name_rows(axes, names)
        label_axes(axes, view.per_day("Cost"), None)
        legend(figure, handles)

    return chart(
        "Cost by stage" if components[0].role == "subtotal" else "Cost by component",
        "The mean over all runs." + view.left_out(MAX_ROWS_DRAWN),
        draw,
        max(2.5, 0.9 + 0.22 * len(names)),
    )


def _distribution_chart(view: CaseView) -> Chart:
    def draw(figure: Figure) -> None:
        axes, handles, curves = figure.subplots(), {}, view.table("cost_distribution")
        for name, look in plotting.styles(view).items():
            curve = curves[curves.policy == name]
            (handles[name],) = axes.plot(curve.cost, 100 * curve.share, color=look["color"], ls=look["linestyle"])
        axes.axhline(95, color="black", linestyle=":", linewidth=1)
        label_axes(axes, view.per_day("Cost of a run"), "Runs that cost no more (%)")
        legend(figure, handles)

    caption = (
        f"Each run is {counted(view.run['days'], 'day')}. Steeper is more predictable; the dotted line marks a bad run."
    )
    return chart("Cost distribution", caption + view.left_out(), draw, 2.5)
