"""Find the wanted columns in a CSV file or a workbook, and return their cells as text."""

import csv
import datetime
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import Any

import pandas as pd
from python_calamine import CalamineError

from policysim.scenarios.study.wording import listed
from policysim.sim.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # rows
TOTALS = r"(?:grand |sub ?)?(?:totals?|totale|totaal|sum|summe|gesamt|somme):?"


@dataclass(frozen=True)
class Cells:
    columns: pd.DataFrame  # stripped text, under the names asked for, indexed by row number
    separator: str | None  # None for a workbook
    headings: list[str]  # of every column


def read_columns(
    content: bytes, name: str, wanted: Sequence[str], sheet: str | None, encoding: str, also: str
) -> Cells:
    """The header is the first row that holds every wanted name, whatever its case and spacing.

    Columns whose names match the pattern `also` come too.
    """
    if PurePath(name).suffix.lower() in WORKBOOKS:
        return _selected(_sheet(content, wanted, sheet), wanted, also, None)
    try:
        text = content.decode(encoding)
    except LookupError:
        raise InputError(f"the encoding {encoding!r} is not known.") from None
    except UnicodeError:
        raise InputError(
            f"this is not {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or set `encoding`, "
            'for example to "cp1252" or "utf-16".'
        ) from None
    lines = list(islice(io.StringIO(text, newline=""), HEADER_WITHIN))
    rows = [(row, mark, _split(line, mark)) for row, line in enumerate(lines) for mark in SEPARATORS]
    for row, separator, header in rows:
        if _holds(header, wanted):
            body = text[sum(map(len, lines[:row])) :]
            return _selected(_parsed(body, separator, len(header), row + 1), wanted, also, separator)
    raise _no_header([header for _, _, header in rows], wanted)


def plain(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def among(cells: pd.Series, values: Iterable[str]) -> pd.Series:
    wanted = set(map(plain, values))
    return cells.isin([cell for cell in cells.unique() if plain(cell) in wanted])


def rows_where(rows: pd.DataFrame, where: Mapping[str, str | list[str]]) -> pd.DataFrame:
    for column, values in where.items():
        chosen = among(rows[column], [values] if isinstance(values, str) else values)
        if not chosen.any():
            raise InputError(f"no row has {column} = {values!r}. It holds {listed('value', rows[column].unique())}.")
        rows = rows[chosen]
    return rows


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])


def _holds(header: Iterable[str], wanted: Sequence[str]) -> bool:
    return set(map(plain, wanted)) <= set(map(plain, header))


def _parsed(body: str, separator: str, width: int, first_row: int) -> pd.DataFrame:
    try:
        # The blank lines keep pandas' line numbers true. The spare column catches a row with one cell too many.
        table = pd.read_csv(
            io.StringIO("\n" * (first_row - 1) + body),
            sep=separator,
            names=range(width + 1),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )[first_row - 1 :]
    except pd.errors.ParserError as error:
        raise InputError(f"the rows do not line up ({str(error).rpartition(': ')[2].strip()}).") from None
    table.index += 1
    spilled = table.pop(width).str.strip() != ""
    if spilled.any():
        raise InputError(f"row {spilled.idxmax()} has more cells than the header. Quote any that hold {separator!r}.")
    return table


def _sheet(content: bytes, wanted: Sequence[str], sheet: str | None) -> pd.DataFrame:
    try:
        book = pd.read_excel(io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise InputError(f"this cannot be opened as a workbook ({error}).") from None
    sheets = {name: cells.to_numpy() for name, cells in book.items() if sheet is None or plain(name) == plain(sheet)}
    if not sheets:
        raise InputError(f"there is no sheet {sheet!r}. The sheets are: {', '.join(book)}.")
    tops = {name: [list(map(_text, row)) for row in rows[:HEADER_WITHIN]] for name, rows in sheets.items()}
    headers = {name: [row for row, cells in enumerate(top) if _holds(cells, wanted)] for name, top in tops.items()}
    found = [name for name in sheets if headers[name]]
    if not found:
        raise _no_header([row for top in tops.values() for row in top], wanted)
    if len(found) > 1:
        raise InputError(f"the sheets {', '.join(found)} all have these columns. Choose one with `sheet`.")
    rows, header = sheets[found[0]], headers[found[0]][0]
    return pd.DataFrame([list(map(_text, row)) for row in rows[header:]], index=range(header + 1, len(rows) + 1))


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def _selected(table: pd.DataFrame, wanted: Sequence[str], also: str, separator: str | None) -> Cells:
    header = [plain(name) for name in table.iloc[0]]
    for name in wanted:
        if header.count(plain(name)) > 1:
            raise InputError(f"row {table.index[0]} has two columns named {name!r}. Rename one.")
    others = [
        name.strip()
        for name in table.iloc[0]
        if name.strip() and re.fullmatch(also, plain(name)) and not _holds(wanted, [name])
    ]
    cells = pd.DataFrame({name: table.iloc[:, header.index(plain(name))].str.strip() for name in [*wanted, *others]})
    repeats_header = (cells == cells.iloc[0]).all(axis=1)
    headings = [name.strip() for name in table.iloc[0] if name.strip()]
    return Cells(cells[(cells != "").any(axis=1) & ~repeats_header], separator, headings)


def _no_header(rows: list[list[str]], wanted: Sequence[str]) -> InputError:
    def likeness(row: list[str]) -> tuple[int, int]:
        return len(set(map(plain, row)) & set(map(plain, wanted))), sum(map(bool, row))

    header = max(rows, key=likeness, default=[])
    if not any(header):
        return InputError("the file is empty.")
    if "\0" in "".join(header):
        return InputError('this is not UTF-8 text. Save it as CSV UTF-8, or set `encoding`, for example to "utf-16".')
    missing = " or ".join(repr(name) for name in wanted if not _holds(header, [name]))
    found = ", ".join(cell.strip()[:30] for cell in header[:30])
    return InputError(f"there is no column {missing}. The columns seem to be: {found}.")
