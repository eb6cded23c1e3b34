"""A catalogue's sections. Each lists a few products, so the report is as short for ten thousand as for twenty."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from policysim.reports import plotting
from policysim.reports.document import Block, Chart, Charts, Section, Table, Text
from policysim.reports.plotting import chart, label_axes, legend
from policysim.reports.sections import by_product, shop
from policysim.reports.view import CaseView
from policysim.scenarios.study.wording import FAMILY_NAMES, number, percent


def sections(view: CaseView) -> list[Section]:
    products, policy = by_product.compared(view), by_product.featured(view)
    note = (
        f'"{policy}" against the baseline. The {view.level} intervals hold for all the products and policies '
        f"at once, so "
        "looking at many does not make a lucky one more likely."
    )
    gaining, keeping = products[products.verdict == "better"], products[products.verdict != "better"].iloc[::-1]
    missing, found = products[~products.meets_limits].sort_values("fill_rate", kind="stable"), []
    if len(view.policies) > 1:
        charts = Charts([_concentration(view, products), _by_size(products)])
        found.append(
            Section(
                "Where the saving comes from",
                [Text(note), charts, *(by_product.table(view, gaining) if len(gaining) else [])],
            )
        )
        found += [Section("Products that can keep their rule", by_product.table(view, keeping))] if len(keeping) else []
    found += (
        [Section(f'Products that miss a limit under "{policy}"', by_product.table(view, missing))]
        if len(missing)
        else []
    )
    return [*found, Section("The demand fits", _fits(view))]


def _concentration(view: CaseView, products: pd.DataFrame) -> Chart:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.plot(
            np.append(0, -products.difference.cumsum()), color=plotting.BLUE, marker="o" * (len(products) < 40), ms=3
        )
        label_axes(axes, "Products switched, best first", view.per_day("Saving"), whole="x")

    return chart(
        "How the saving adds up", "Where the curve levels off, switching more products gains little.", draw, 2.4
    )


def _by_size(products: pd.DataFrame) -> Chart:
    def draw(figure: Figure) -> None:
        axes, handles = figure.subplots(), {}
        shares = -100 * products.difference / products.cost_per_day_before.where(products.cost_per_day_before > 0)
        look: dict[str, Any] = {
            "ms": 5 if len(products) < 100 else 2,
            "mfc": "none",
            "rasterized": len(products) > 1000,
        }
        for label, chosen, marker, colour in (
            ("Clear gain", products.verdict == "better", "o", plotting.BLUE),
            ("No clear gain", products.verdict != "better", "x", plotting.GREY),
        ):
            (handles[label],) = axes.plot(products.demand_per_day[chosen], shares[chosen], marker, color=colour, **look)
        axes.set_xscale("symlog", linthresh=0.01)
        axes.xaxis.set(
            label_text="Demand (units per day)",
            major_formatter=FuncFormatter(lambda units, _: f"{units:,g}"),
            minor_formatter=NullFormatter(),
        )
        if products.demand_per_day.max() < 10 * products.demand_per_day.min():
            axes.set_xscale("linear")
        label_axes(axes, None, "Saving (% of its cost)")
        legend(figure, handles)

    return chart("Slow and fast sellers", "Each mark is a product.", draw, 2.4)


def _fits(view: CaseView) -> list[Block]:
    fits = view.table("product_fits")
    rows = [
        [
            row.product,
            FAMILY_NAMES[row.family] + ", by weekday" * row.by_weekday,
            f"{row.days:,}",
            number(row.mean),
            number(row.deviation),
            percent(row.recent_shift, 0, signed=True) if row.recent_shift else "",
        ]
        for row in fits.nlargest(by_product.MOST_LISTED, "mean").itertuples()
    ]
    headings = ["Product", "Family", "Days", "Units a day", "Deviation", "Last quarter"]
    note = (
        "The best sellers. " * (len(fits) > len(rows))
        + "The last quarter is given where it clearly differs from the whole."
    )
    return [Charts([shop.history(view)]), Table(headings, rows, "llrrrr"), Text(note, "note")]
