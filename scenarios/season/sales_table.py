"""Read a sales history, long or wide, as a grid of products and periods."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from policysim.scenarios.data.numbers import UNKNOWN, bad_cell, read_numbers, refuse_blanks
from policysim.scenarios.data.tables import TOTALS, Cells, column_for, read_table, rows_where
from policysim.scenarios.season import periods
from policysim.scenarios.season.codes import code_column
from policysim.scenarios.study.wording import counted, listed
from policysim.sim.arrays import Array, Floats
from policysim.sim.errors import InputError
from policysim.sim.season.parameters import SalesHistory

MAX_CELLS = 20_000_000
MAX_UNITS = 1e12
PERIOD_NAMES = (
    r"(invoice|order|sales?)? ?date",
    r"(period|week|wk|month|day|release)( ?(no\.?|number|start\w*|end\w*))?",
)
UNITS_NAMES = (
    r"(cumulative )?(units( sold)?|quantity|qty|sold)( to date)?",
    r"(cumulative |unit )?(sales|demand)( to date)?",
)


@dataclass(frozen=True)
class SalesTable:
    figures: Floats  # by (product, period); NaN where the file gives none
    is_garbled: Array  # likewise: true where it has a word in place of a figure
    period_days: int | None
    layout: str  # in words
    notes: list[str]


def read_sales_table(content: bytes, source: SalesHistory) -> SalesTable:
    named = [*filter(None, (source.product, source.period, source.units)), *source.where]
    cells = read_table(content, source.file, named, source.sheet, source.encoding)
    rows, notes = rows_where(cells.columns, source.where), list[str]()
    if rows.empty:
        raise InputError("there are no rows under the header.")
    period, units = (
        next(filter(None, (column_for(cells, key, getattr(source, key), names) for names in usual)), None)
        for key, usual in (("period", PERIOD_NAMES), ("units", UNITS_NAMES))
    )
    forms = {heading: periods.form_of(heading) for heading in cells.headings}
    dated = [heading for heading, form in forms.items() if form is not None]
    product = code_column(cells, source.product, [period, units, *source.where])
    if source.period or source.units or (len(dated) < 2 and period) or (period and units):
        return _long(rows, cells, source, product, period, units, notes)
    return _wide(
        rows, cells, source, product, {heading: forms[heading] for heading in dated if heading != product}, notes
    )


def _wide(
    rows: pd.DataFrame, cells: Cells, source: SalesHistory, product: str, forms: dict[str, str | None], notes: list[str]
) -> SalesTable:
    commonest = Counter(forms.values()).most_common(2)
    if not commonest:
        raise InputError(
            "no sales by period were found. Give a column for each period, headed by its date or number, or name the "
            f"`period` and `units` columns. The columns are: {', '.join(cells.headings[:30])}."
        )
    if len(commonest) == 2 and commonest[0][1] < 2 * commonest[1][1] and commonest[1][1] > 1:
        one, other = (next(name for name in forms if forms[name] == form) for form, _ in commonest)
        raise InputError(f"the periods could be the columns like {one!r} or those like {other!r}. Remove one set.")
    columns = [heading for heading, form in forms.items() if form == commonest[0][0]]
    if others := [heading for heading in cells.headings if heading not in (product, *columns, *source.where)]:
        notes.append(f"Not periods, and left out: {listed('column', list(map(repr, others)))}.")
    rows = _data_rows(rows, [product], columns, notes)
    if len(rows) * len(columns) > MAX_CELLS:
        raise InputError(f"it has {len(rows) * len(columns):,} cells of sales, and the limit is {MAX_CELLS:,}.")
    figures, is_word = _figures(rows[columns], source, cells, notes)

    # Rows that differ in something such as the shop are parts of a product's sales. Others are the same sales twice.
    traits = [
        product,
        *(name for name in others if rows[name].str.contains(r"[^\d\s.,'-]").any() or _names_a_place(name)),
    ]
    order = figures.isna().add(figures == 0).sum(axis=1).sort_values(kind="stable").index
    repeats = rows.loc[order].duplicated(traits).sort_index()
    if repeats.any():
        where = listed("row", rows.index[repeats])
        notes.append(
            f"{counted(repeats.sum(), 'row')} repeated a product, and only its fullest was kept. Left out: {where}."
        )
    codes = rows.loc[~repeats, product]
    if codes.duplicated().any():
        notes.append(f"{counted(codes.duplicated().sum(), 'row')} added to an earlier row of the same product.")
    found = periods.from_headings(columns)
    totals = figures[~repeats].groupby(codes).sum(min_count=1).to_numpy()[:, found.positions]
    is_garbled = is_word[~repeats].groupby(codes).any().to_numpy()[:, found.positions]
    layout = f"products in {product!r}, and a column a period from {columns[0]!r} to {columns[-1]!r}"
    return SalesTable(totals, is_garbled, found.days, layout, notes)


def _names_a_place(heading: str) -> bool:
    return any(word in heading.lower() for word in ("store", "shop", "branch", "size"))


def _long(
    rows: pd.DataFrame,
    cells: Cells,
    source: SalesHistory,
    product: str,
    period: str | None,
    units: str | None,
    notes: list[str],
) -> SalesTable:
    rest = [heading for heading in cells.headings if heading not in (product, period, units, *source.where)]
    if len(rest) == 1 and [period, units].count(None) == 1:
        period, units = period or rest[0], units or rest[0]
    if period is None or units is None:
        key = "units" if period else "period"
        raise InputError(
            f"it is not clear which column holds the {key}. Set `{key}` to one of: {', '.join(rest[:30])}."
        )
    rows = _data_rows(rows, [product, period], [units], notes)
    figures, is_word = (table[units].to_numpy() for table in _figures(rows[[units]], source, cells, notes))
    found, (products, codes) = periods.from_cells(rows[period], source.date_format), pd.factorize(rows[product], True)
    shape = len(codes), found.positions.max() + 1
    if shape[0] * shape[1] > MAX_CELLS:
        raise InputError(f"{shape[0]:,} products over {shape[1]:,} periods is above the limit of {MAX_CELLS:,} in all.")
    cell, is_known = products * shape[1] + found.positions, ~np.isnan(figures)
    lines, totals, words = (
        np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape)
        for weights in (is_known, np.nan_to_num(figures), is_word | ~is_known)
    )
    if extra := int(np.maximum(lines - 1, 0).sum()):
        notes.append(f"{counted(extra, 'row')} added to an earlier row of the same product and period.")
    layout = f"products in {product!r}, periods in {period!r} and sales in {units!r}"
    return SalesTable(np.where(lines > 0, totals, np.nan), (words > 0) & (lines == 0), found.days, layout, notes)


def _data_rows(rows: pd.DataFrame, labels: list[str], figures: list[str], notes: list[str]) -> pd.DataFrame:
    """Without totals, and without lines of text such as a second row of headings or a footnote."""
    is_total = pd.concat([rows[name].str.fullmatch(f"(?:.* )?{TOTALS}", case=False) for name in labels], axis=1).any(
        axis=1
    )
    is_total.iloc[-1] |= not any(rows[labels].iloc[-1])
    is_text = pd.Series(False, rows.index)
    for end in (slice(None), slice(None, None, -1)):
        for row in rows.index[end]:
            if any(map(str.isdigit, "".join(rows.loc[row, [*labels[1:], *figures]]))):
                break
            is_text[row] = True
    if is_total.any():
        notes.append(f"Totals ({listed('row', rows.index[is_total])}) were left out.")
    rows = rows[~is_total & ~is_text]
    if rows.empty:
        raise InputError("there are no sales under the header.")
    for name in labels:
        refuse_blanks(rows[name])
    return rows


def _figures(
    text: pd.DataFrame, source: SalesHistory, cells: Cells, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """And where a word stands instead. The columns are read together, so that they share one number format."""
    flat = pd.Series(text.to_numpy().reshape(-1), pd.MultiIndex.from_product([text.index, text.columns]), str)
    distinct = flat.drop_duplicates()
    words = distinct[~distinct.str.contains(r"\d") & (distinct != "")]
    is_word = flat.isin(words)
    if unusual := [repr(word[:20]) for word in words if word.lower() not in UNKNOWN]:
        notes.append(f"{counted(is_word.sum(), 'cell')} with no figure counted as unknown: {listed('word', unusual)}.")
    values = read_numbers(flat.mask(is_word, ""), source.decimal, cells.separator)
    for wrong, problem in (
        (values % 1 > 0, "is not a whole number. Give the units sold, not their value."),
        (values.abs() > MAX_UNITS, "is too large to be a number of units."),
    ):
        if wrong.any():
            raise bad_cell(flat, wrong, problem)
    return pd.DataFrame(values.to_numpy().reshape(text.shape), text.index, text.columns), pd.DataFrame(
        is_word.to_numpy().reshape(text.shape), text.index, text.columns
    )
