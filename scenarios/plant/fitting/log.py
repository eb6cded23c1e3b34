"""A day's amount for each working day, from a log of loads or of daily totals."""

import datetime
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from policysim.scenarios.data.dates import MONTH, read_dates
from policysim.scenarios.data.gaps import closed_weekdays, filled
from policysim.scenarios.data.numbers import bad_cell, read_numbers
from policysim.scenarios.data.rows import data_rows
from policysim.scenarios.data.tables import Cells, column_for, plain, read_table, rows_where
from policysim.scenarios.plant.fitting.keys import SupplyFit
from policysim.scenarios.plant.fitting.search import MAX_DAYS
from policysim.scenarios.study.wording import counted, listed
from policysim.sim.clock import WEEKDAYS
from policysim.sim.errors import InputError

DATE_NAMES = r"(?:.* )?(?:date|datum|fecha|timestamp|date ?time)(?: .*)?"
STEP_NAMES = ("day", "week", "month", "year", "period", "step")
DATE_LIKE = rf"\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{2,4}}|\b{MONTH}\W*\d.*\d\d|\d\W*{MONTH}\W*\d\d"
MAX_AMOUNT = 1e9
MOST_SOURCES = 12


@dataclass(frozen=True)
class Log:
    amounts: pd.Series  # by date, or else by number; NaN where unknown
    step: str  # "day", "year", ...
    closed: list[int]  # weekdays, which are left out
    notes: list[str]  # whatever was dropped, filled or added up
    newcomers: str = ""  # a column whose values join the log at different times

    @property
    def is_dated(self) -> bool:
        return isinstance(self.amounts.index, pd.DatetimeIndex)

    def label(self, position: int) -> str:
        return str(self.amounts.index[position]).removesuffix(" 00:00:00")

    def since(self, position: int) -> "Log":
        return replace(self, amounts=self.amounts.iloc[position:])

    def next_steps(self, count: int) -> pd.Index:
        last = self.amounts.index[-1]
        if not self.is_dated:
            return pd.RangeIndex(last + 1, last + count + 1)
        days = pd.date_range(last, periods=7 * count + 1)[1:]
        return days[~days.day_of_week.isin(self.closed)][:count]


def read_log(content: bytes, name: str, source: SupplyFit) -> Log:
    wanted = list(dict.fromkeys([source.amount, *source.where, *filter(None, [source.date])]))
    cells, notes = read_table(content, name, wanted, source.sheet, source.encoding), list[str]()
    if missing := [column for column in wanted if column not in cells.columns or not cells.columns[column].any()]:
        raise InputError(f"column {missing[0]!r} is blank. If it holds formulas, open the file and save it again.")
    date = _date_column(cells, source)
    if date == source.amount:
        raise InputError(f"column {date!r} cannot hold both the dates and the amounts.")
    every = data_rows(cells.columns, [date] if date else [], [source.amount, *filter(None, [date])], notes, "amounts")
    rows = rows_where(every, source.where)
    moments = _moments(rows[date], source) if date else pd.Series(range(1, len(rows) + 1), rows.index)
    moments = _within(moments, source)
    if len(moments) < len(every):
        notes.append(f"{counted(len(every) - len(moments), 'row')} left out by `where`, `since` or `until`.")
    rows = rows.loc[moments.index]
    amounts = _amounts(rows[source.amount], source, cells.separator)
    if moments.dtype.kind == "M":
        return replace(_by_date(moments, amounts, source, notes), newcomers=_newcomers(rows, moments))
    if date is None:
        notes.append("No dates were found, so each row counts as one day, in the file's order. See `date`.")
    step = plain(date) if date and plain(date) in STEP_NAMES else "day"
    return Log(_by_number(moments, amounts, source, step, notes), step, [], notes)


def _date_column(cells: Cells, source: SupplyFit) -> str | None:
    """By its name, or else its content. Failing those, one that numbers the steps."""
    if source.date:
        return source.date
    top = cells.columns.drop(columns=source.amount).head(200)
    alike = [name for name in top if top[name].str.lower().str.count(DATE_LIKE).gt(0).mean() > 0.5]
    with_digits = replace(cells, headings=[name for name in top if top[name].str.contains(r"\d").any()])
    if found := column_for(with_digits, "date", None, DATE_NAMES):
        return found
    if len(alike) > 1:
        raise InputError(f"the date could be in column {alike[0]!r} or {alike[1]!r}. Choose one with `date`.")
    numbered = [name for name in with_digits.headings if plain(name) in STEP_NAMES]
    if len(numbered) > 1 and not alike:
        raise InputError(f"the date is split over columns {' and '.join(map(repr, numbered))}. Join them into one.")
    return next(iter(alike + numbered), None)


def _moments(cells: pd.Series, source: SupplyFit) -> pd.Series:
    """Dates, or small whole numbers such as years."""
    if source.date_format is None and cells.str.fullmatch(r"\d+").all():
        numbers = cells.astype(float)
        if numbers.min() < 10_000 and numbers.max() <= MAX_DAYS:
            return numbers.astype(np.int64)
    return read_dates(cells, source.date_format)


def _within(moments: pd.Series, source: SupplyFit) -> pd.Series:
    for key, side in (("since", "ge"), ("until", "le")):
        limit = getattr(source, key)
        if limit is None:
            continue
        if moments.dtype.kind == "M" and isinstance(limit, int) and 1900 <= limit <= 2200:  # a whole year
            limit = datetime.date(limit, *((1, 1) if key == "since" else (12, 31)))
        if (moments.dtype.kind == "M") != isinstance(limit, datetime.date):
            wanted = "a date such as 2026-12-31" if moments.dtype.kind == "M" else "a number, as the rows have no dates"
            raise InputError(f"`{key}` must be {wanted}.")
        kept = moments[getattr(moments, side)(limit if isinstance(limit, int) else pd.Timestamp(limit))]
        if kept.empty:
            span = f"{moments.min()} to {moments.max()}".replace(" 00:00:00", "")
            raise InputError(f"`{key}` leaves no rows. They run from {span}.")
        moments = kept
    return moments


def _amounts(cells: pd.Series, source: SupplyFit, separator: str | None) -> pd.Series:
    amounts = read_numbers(cells, source.decimal, separator) * source.scale
    for wrong, problem in (
        (
            amounts < 0,
            "is negative. Take a correction off the load that it undoes, or keep the inbound rows with `where`.",
        ),
        (amounts > MAX_AMOUNT, f"is above the limit of {MAX_AMOUNT:,.0f}. Count in larger units, with `scale`."),
    ):
        if wrong.any():
            raise bad_cell(cells, wrong, problem)
    if not amounts.any():
        raise InputError(f"column {cells.name!r} shows no amount on any day.")
    return amounts


def _by_date(dates: pd.Series, amounts: pd.Series, source: SupplyFit, notes: list[str]) -> Log:
    gaps = dates.drop_duplicates().sort_values().diff().dt.days.dropna()
    is_regular = gaps.median() >= 7 and (abs(gaps - gaps.median()) <= gaps.median() / 10).mean() > 0.7
    if source.missing_days is None and gaps.median() > 1 and not is_regular and amounts.min() > 0:
        source = source.model_copy(update={"missing_days": "zero"})  # a weighbridge lists only the days with a load
    known, closed = filled(dates, amounts, source, notes, "intake")
    calendar = pd.date_range(dates.min(), dates.max())
    if idle := sorted(set(closed_weekdays(known.index[known > 0], calendar)) | set(closed)):
        notes[:] = [note for note in notes if not note.startswith("No figures for")]
        notes.append(f"Nothing comes on {', '.join(WEEKDAYS[day] for day in idle)}: left out as not working days.")
    # Rounded, so that the order in which loads were added cannot move a day across a cut.
    return Log(known.reindex(calendar[~calendar.day_of_week.isin(idle)]).round(9), "day", idle, notes)


def _by_number(numbers: pd.Series, amounts: pd.Series, source: SupplyFit, step: str, notes: list[str]) -> pd.Series:
    if numbers.duplicated().any():
        if not (numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing):
            raise InputError(
                f"the numbers in column {numbers.name!r} repeat out of order. Give dates, or choose one series "
                f"with `where`."
            )
        notes.append(f"Rows with the same {step} were added up.")
    if amounts.isna().any():
        outcome = "counted as 0" if source.blank_cells == "zero" else "treated as unknown"
        notes.append(f"Blank amounts ({listed('row', amounts.index[amounts.isna()])}): {outcome} (see `blank_cells`).")
        amounts = amounts.fillna(0) if source.blank_cells == "zero" else amounts
    steps, totals = pd.RangeIndex(numbers.min(), numbers.max() + 1), amounts.groupby(numbers).sum(skipna=False)
    is_zero = source.missing_days == "zero" or (source.missing_days is None and numbers.duplicated().any())
    if len(totals) < len(steps):
        outcome = "counted as 0" if is_zero else "treated as unknown"
        notes.append(f"{counted(len(steps) - len(totals), step)} with no row: {outcome} (see `missing_days`).")
    return totals.reindex(steps, fill_value=0 if is_zero else np.nan).round(9)


def _newcomers(rows: pd.DataFrame, dates: pd.Series) -> str:
    span, found = dates.max() - dates.min(), []
    for name in rows:
        values = rows[name].unique()
        if 1 < len(values) <= MOST_SOURCES and all(re.search(r"[^\W\d]", value) for value in values):
            first, last = (dates.groupby(rows[name]).agg(end) for end in ("min", "max"))
            if first.max() - first.min() > span / 4 and (last - first).median() > span / 4:
                found.append(name)
    return found[-1] if found else ""
