"""One product's daily demand, from daily totals or till lines."""

from dataclasses import dataclass

import pandas as pd

from policysim.scenarios.data.dates import read_dates
from policysim.scenarios.data.gaps import filled
from policysim.scenarios.data.numbers import bad_cell, read_numbers
from policysim.scenarios.data.tables import TOTALS, among, plain, read_columns, rows_where
from policysim.scenarios.study.wording import counted, listed
from policysim.sim.errors import InputError
from policysim.sim.shop.demand_keys import MAX_MEAN_DEMAND, HistoryDemand

MIN_DAYS = 5
MAX_DAILY_UNITS = 10 * MAX_MEAN_DEMAND
# Headings that would mean several products were about to be added together.
PRODUCT_HEADINGS = r"(product|item|article|sku|stock(?= ?code)) ?(code|id|no\.?|number|name)?"


@dataclass(frozen=True)
class History:
    units: pd.Series  # by date; unknown days are left out
    closed: list[int]  # weekdays
    notes: list[str]  # whatever was dropped, filled or added up


def read_history(content: bytes, source: HistoryDemand) -> History:
    wanted = list(dict.fromkeys([source.date, source.units, *source.where, *filter(None, [source.product])]))
    cells = read_columns(content, source.file, wanted, source.sheet, source.encoding, also=PRODUCT_HEADINGS)
    notes: list[str] = []
    rows = _chosen(_data_rows(cells.columns[(cells.columns[wanted] != "").any(axis=1)], source, notes), source, notes)
    dates = read_dates(rows[source.date], source.date_format)
    product = source.product or next((name for name in rows if name not in wanted), None)
    if product and (source.product or (not source.where and dates.duplicated().any())):
        _refuse_several_products(rows[product])

    units = read_numbers(rows[source.units], source.decimal, cells.separator)
    for wrong, problem in (
        (units < 0, "is negative. Take returns off the sale that they undo, or remove them."),
        (units % 1 > 0, "is not a whole number. Count in whole units, such as portions or grams."),
        (units > MAX_DAILY_UNITS, f"is above the limit of {MAX_DAILY_UNITS:,}. Count in larger units."),
    ):
        if wrong.any():
            raise bad_cell(rows[source.units], wrong, problem)
    if units.isna().all():
        raise InputError(f"column {source.units!r} is blank. If it holds formulas, open the file and save it again.")
    if not units.any():
        raise InputError(f"column {source.units!r} shows no demand on any day.")

    daily, closed = filled(dates, units, source, notes)
    if len(daily) < MIN_DAYS:
        raise InputError(f"only {counted(len(daily), 'day')} of demand found. A fit needs at least {MIN_DAYS}.")
    return History(daily.astype(int), closed, notes)


def _data_rows(rows: pd.DataFrame, source: HistoryDemand, notes: list[str]) -> pd.DataFrame:
    totals = rows[source.date].str.fullmatch(TOTALS, case=False)
    if totals.any():
        notes.append(f"Totals ({listed('row', rows.index[totals])}) were left out.")
    rows = rows[~totals]
    if len(rows) and not any(map(str.isdigit, "".join(rows.iloc[0][[source.date, source.units]]))):
        rows = rows[1:]  # a second line of headings, such as the units
    if rows.empty:
        raise InputError("there are no rows under the header.")
    return rows


def _chosen(rows: pd.DataFrame, source: HistoryDemand, notes: list[str]) -> pd.DataFrame:
    kept = rows_where(rows, source.where)
    if source.product is not None:
        kept = kept[~among(kept[source.product], source.exclude)]
    if kept.empty:
        raise InputError("`exclude` leaves no product.")
    if len(kept) < len(rows):
        notes.append(f"{counted(len(rows) - len(kept), 'row')} left out by `where` or `exclude`.")
    return kept


def _refuse_several_products(codes: pd.Series) -> None:
    if (count := len(set(map(plain, codes.unique())))) > 1:
        raise InputError(
            f"column {codes.name!r} holds {count:,} products, and a shop simulates one. "
            f'Choose it, as in where = {{ "{codes.name}" = "{codes.iloc[0]}" }}.'
        )
