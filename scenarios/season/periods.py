"""Put the periods of a sales history in order, whether they are headings or the cells of a column."""

import re
import warnings
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from policysim.scenarios.data.dates import MONTH, SERIAL, read_dates
from policysim.scenarios.data.numbers import bad_cell
from policysim.sim.arrays import Ints

MONTHS = re.findall(r"\w{3}(?=[|)])", MONTH)
FULL_DATE = rf"\d+[-/. ]\d+[-/. ]\d+.*|(?:19|20)\d\d[01]\d[0-3]\d|{SERIAL}|.*\d.*[a-z]{{3}}.*\d.*|[a-z]+.*\d+\D+\d{{4}}"
WEEK_WORDS = r"\b(?:w|wk|week|kw|cw)(?![a-z])|\dw\d"
MONTH_WORDS = rf"\bmonth|{MONTH}"
DAY_WORDS = r"\bday"


class Periods(NamedTuple):
    positions: Ints  # from 0, for each label; a period that the file skips leaves a gap
    days: int | None  # the length of one, if the labels tell


def form_of(heading: str) -> str | None:
    """What is left of a period's heading without its date or number. None if it has neither."""
    text = heading.lower()
    if not re.search(rf"\d|\b{MONTH}\b", text) or re.search(r"total|\bsum\b|average|gesamt", text):
        return None
    return re.sub(
        rf"(?<=\d)(?:t|st|nd|rd|th)(?![a-z])|\b{MONTH}|[\W\d_]", "", re.sub(r"(?<=\d)(?=[a-z]{3})", " ", text)
    )


def from_headings(headings: list[str]) -> Periods:
    """Column order is time, unless the headings plainly run backwards. A spreadsheet often garbles their dates."""
    positions, labels = np.arange(len(headings)), pd.Series(headings).str.lower()
    if labels.str.fullmatch(FULL_DATE).all():
        gaps = [_day_numbers(labels, day_first).diff().dropna() for day_first in (True, False)]
        # The right reading of an ambiguous date is the one that keeps an even pace.
        ((step, count),) = max((Counter(each).most_common(1) or [(0, 0)] for each in gaps), key=lambda top: top[0][1])
        is_even = step != 0 and abs(step) <= 366 and (2 * count > len(headings) - 1 or 28 <= abs(step) <= 31)
        return Periods(positions[::-1] if is_even and step < 0 else positions, int(abs(step)) if is_even else None)
    keys = [_sort_key(label) for label in labels]
    runs_backwards = len(keys) > 2 and all(later < earlier for earlier, later in pairwise(keys))
    return Periods(positions[::-1] if runs_backwards else positions, _days_by_name(" ".join(labels)))


def from_cells(cells: pd.Series, date_format: str | None) -> Periods:
    labels = cells.drop_duplicates().str.lower()
    if date_format or (labels.str.fullmatch(FULL_DATE).any() and not labels.str.contains(WEEK_WORDS).any()):
        days = (read_dates(cells, date_format) - pd.Timestamp(0)).dt.days.to_numpy()
        positions, step = _spaced(days)
        return Periods(positions, min(step, 366) if len(labels) > 1 else None)
    keys = {label: _sort_key(label) for label in labels}
    if (wrong := labels.map(lambda label: not keys[label] or len(keys[label]) != len(keys[labels.iloc[0]]))).any():
        raise bad_cell(cells[labels.index], wrong, "is not a date or a numbered period like the others.")
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys.values())))}
    order = cells.str.lower().map({label: ranks[key] for label, key in keys.items()}).to_numpy()
    if len(next(iter(ranks))) == 1:
        order = _from_longest_gap(np.array([key[0] for key in ranks]))[order]
    return Periods(order, _days_by_name(f"{cells.name} {labels.iloc[0]}".lower()))


def _from_longest_gap(numbers: Ints) -> Ints:
    """Weeks 49 to 52 and 1 to 8, or months 11, 12, 1 and 2, run over the new year."""
    gaps = np.diff(numbers)
    wraps = len(gaps) and numbers[0] == 1 and numbers[-1] in (12, 52, 53) and gaps.max() > numbers[-1] / 4
    after = gaps.argmax() + 1 if wraps else 0
    ordered = np.concatenate([numbers[:after] + numbers[-1], numbers[after:]])
    return np.unique(ordered, return_inverse=True)[1]


def _spaced(days: Ints) -> tuple[Ints, int]:
    distinct, inverse = np.unique(days, return_inverse=True)
    gaps = np.diff(distinct)
    step = int(np.bincount(gaps).argmax()) if len(gaps) else 1
    return np.append(0, np.maximum(np.rint(gaps / step), 1).cumsum()).astype(int)[inverse], step


def _day_numbers(labels: pd.Series, day_first: bool) -> pd.Series:
    serial = labels.str.fullmatch(SERIAL)
    with warnings.catch_warnings(action="ignore"):  # about the dates that only the other order can read
        dates = pd.to_datetime(labels.where(~serial), format="mixed", dayfirst=day_first, errors="coerce", utc=True)
    return (dates - pd.Timestamp("1899-12-30", tz="UTC")).dt.days.fillna(pd.to_numeric(labels.where(serial).str[:5]))


def _sort_key(label: str) -> tuple[int, ...]:
    """Its numbers, with any year first."""
    numbers = [int(digits) for digits in re.findall(r"\d+", re.sub(r"^(\d+)[.,]0+$", r"\1", label))]
    if month := re.search(rf"\b{MONTH}", label):
        return (*numbers, MONTHS.index(month[1]) + 1)
    return tuple(sorted(numbers, key=lambda number: not 1900 < number < 2200))


def _days_by_name(text: str) -> int | None:
    found = [days for words, days in ((WEEK_WORDS, 7), (MONTH_WORDS, 30), (DAY_WORDS, 1)) if re.search(words, text)]
    return found[0] if found else None
