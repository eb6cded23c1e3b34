"""One product's daily demand, from daily totals or till lines."""

from dataclasses import dataclass

import pandas as pd

from policysim.scenarios.data.dates import read_dates
from policysim.scenarios.data.numbers import bad_cell, read_numbers
from policysim.scenarios.data.tables import plain, read_columns
from policysim.sim.clock import WEEKDAYS
from policysim.sim.errors import InputError
from policysim.sim.shop.parameters import MAX_MEAN_DEMAND, HistoryDemand

MIN_DAYS = 5
MAX_DAILY_UNITS = 10 * MAX_MEAN_DEMAND
CLOSED_AFTER = 3  # weeks without a figure for a weekday
TILL_LINES = 0.1  # the share of dates that repeat
FEW_GAPS = 0.02


@dataclass(frozen=True)
class History:
    units: pd.Series  # by date; unknown days are left out
    notes: list[str]  # whatever was dropped, filled or added up


def read_history(content: bytes, source: HistoryDemand) -> History:
    wanted = list(dict.fromkeys([source.date, source.units, *source.where, *filter(None, [source.product])]))
    cells = read_columns(content, source.file, wanted, source.sheet, source.encoding)
    notes: list[str] = []
    rows = _one_product(cells.columns, source, notes)
    units = read_numbers(rows[source.units], source.decimal, cells.separator)
    for wrong, problem in (
        (units < 0, "is negative. Take returns off the sale that they undo, or remove them."),
        (units % 1 > 0, "is not a whole number. Count in whole units, such as portions or grams."),
        (units > MAX_DAILY_UNITS, f"is above the limit of {MAX_DAILY_UNITS:,}. Count in larger units."),
    ):
        if wrong.any():
            raise bad_cell(rows[source.units], wrong, problem)
    dates = read_dates(rows[source.date], source.date_format)

    lines = dates.value_counts()
    blank = units.isna()
    daily = units.groupby(dates).sum().mask(blank.groupby(dates).any())
    if blank.any():
        notes.append(
            f"{_counted(daily.isna().sum(), 'day')} with a blank cell ({_listed('row', blank.index[blank])}): "
            "treated as unknown and left out."
        )
    if (lines > 1).any():
        notes.append(f"{_counted((lines > 1).sum(), 'date')} with several rows: the rows were added up.")
    daily = _with_absent_days(daily, source.missing_days, (lines > 1).mean() > TILL_LINES, notes).dropna()
    if len(daily) < MIN_DAYS:
        raise InputError(f"only {_counted(len(daily), 'day')} of demand found. A fit needs at least {MIN_DAYS}.")
    if not daily.any():
        raise InputError(f"column {source.units!r} shows no demand on any day.")
    return History(daily.astype(int), notes)


def _one_product(rows: pd.DataFrame, source: HistoryDemand, notes: list[str]) -> pd.DataFrame:
    totals = rows[source.date].str.fullmatch(r"(?:grand |sub ?)?(?:totals?|sum):?", case=False)
    if totals.any():
        notes.append(f"Totals ({_listed('row', rows.index[totals])}) were left out.")
    kept = rows[~totals]
    if len(kept) and not any(map(str.isdigit, "".join(kept.iloc[0][[source.date, source.units]]))):
        kept = kept[1:]  # a second line of headings, such as the units
    data_rows = len(kept)
    if kept.empty:
        raise InputError("there are no rows under the header.")
    for column, values in source.where.items():
        chosen = _among(kept[column], [values] if isinstance(values, str) else values)
        if not chosen.any():
            raise InputError(f"no row has {column} = {values!r}. It holds {_listed('value', kept[column].unique())}.")
        kept = kept[chosen]
    if source.product is not None:
        kept = kept[~_among(kept[source.product], source.exclude)]
        products = kept[source.product].unique()
        if len(set(map(plain, products))) != 1:
            raise InputError(
                f"column {source.product!r} holds {_counted(len(products), 'product')}, and a shop simulates one. "
                f'Choose it, as in where = {{ {source.product} = "{next(iter(products), "CODE")}" }}.'
            )
    if others := data_rows - len(kept):
        notes.append(f"{_counted(others, 'row')} left out by `where` or `exclude`.")
    return kept


def _among(cells: pd.Series, values: list[str]) -> pd.Series:
    wanted = set(map(plain, values))
    return cells.isin([cell for cell in cells.unique() if plain(cell) in wanted])


def _with_absent_days(daily: pd.Series, meaning: str | None, till_lines: bool, notes: list[str]) -> pd.Series:
    calendar = pd.date_range(daily.index[0], daily.index[-1])
    listed = set(daily.dropna().index.day_of_week)
    if meaning is None and len(daily) >= MIN_DAYS and daily.index.diff().min().days >= 7:
        raise InputError(
            "the dates are a week or more apart, and demand is needed by day. If nothing was wanted on the days "
            'between, set missing_days = "zero".'
        )
    closed = sorted(set(range(7)) - listed) if len(calendar) >= 7 * CLOSED_AFTER else []
    full = daily.reindex(calendar).mask(calendar.day_of_week.isin(closed), 0)
    if closed:
        notes.append(f"No figures for {', '.join(WEEKDAYS[day] for day in closed)}: taken as days without demand.")
    absent = full.isna() & ~calendar.isin(daily.index)
    if not absent.any():
        return full
    found = f"{_counted(absent.sum(), 'day')} with no row, from {absent.idxmax():%Y-%m-%d}"
    if meaning is None:
        # Totals that never show a 0, though they come close, may have had their zeros left out.
        if not till_lines and 0 < daily.min() <= 2 and absent.sum() > max(FEW_GAPS * len(calendar), 1):
            raise InputError(f'{found}. Say what they mean: set missing_days = "zero" or missing_days = "unknown".')
        meaning = "zero" if till_lines else "unknown"
    treatment = "counted as no demand" if meaning == "zero" else "treated as unknown and left out"
    notes.append(f"{found}: {treatment} (see `missing_days`).")
    return full.mask(absent, 0) if meaning == "zero" else full


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (int(count) != 1)}"


def _listed(noun: str, values: pd.Index) -> str:
    shown = ", ".join(map(str, values[:5]))
    return f"{noun}{'s' * (len(values) > 1)} {shown}{f' and {len(values) - 5:,} more' * (len(values) > 5)}"
