"""Find the wanted columns in a CSV file or a workbook, and return their cells as text."""

import csv
import datetime
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import PurePath
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv as arrow_csv
from python_calamine import CalamineError

from policysim.scenarios.study.wording import listed
from policysim.sim.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SEPARATORS = ",;\t|"
HEADER_WITHIN, TOP = 100, 4_000_000  # rows, characters
LARGE = 2_000_000  # bytes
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
    return _selected(*_from_header(content, name, wanted, sheet, encoding, also), wanted, also)


def read_table(content: bytes, name: str, wanted: Sequence[str], sheet: str | None, encoding: str) -> Cells:
    """Every column that has a heading. With no wanted name to go by, the header is the first full row."""
    table, separator = _from_header(content, name, wanted, sheet, encoding)
    table = table.apply(lambda column: column.str.strip())
    table = table.loc[:, (table != "").any()]
    if table.iat[0, 0] == "":  # the corner of a pivot table, or an exported index
        table.iat[0, 0] = "(first column)"
    own = {plain(name): name for name in wanted}
    headings = [own.get(plain(name), name) for name in table.iloc[0] if name]
    return replace(_selected(table, separator, headings, "$^"), headings=headings)


def column_for(cells: Cells, key: str, named: str | None, usual_names: str) -> str | None:
    """The column that the user named under this key, or else the one whose name matches the pattern.

    A unit in brackets is no part of a name.
    """
    found = [name for name in cells.headings if re.fullmatch(usual_names, plain(re.sub(r"[(\[].*[)\]]$", "", name)))]
    if named is None and len(found) > 1:
        raise InputError(f"the {key} could be in column {found[0]!r} or {found[1]!r}. Choose one with `{key}`.")
    return named or next(iter(found), None)


def _from_header(
    content: bytes, name: str, wanted: Sequence[str], sheet: str | None, encoding: str, also: str = ".*"
) -> tuple[pd.DataFrame, str | None]:
    """The header and all below it, and the separator. Of a large file, only the wanted and matching columns."""
    if PurePath(name).suffix.lower() in WORKBOOKS:
        return _sheet(content, wanted, sheet), None
    try:
        text = content.decode(encoding)
    except LookupError:
        raise InputError(f"the encoding {encoding!r} is not known.") from None
    except UnicodeError:
        raise InputError(
            f"this is not {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or set `encoding`, "
            'for example to "cp1252" or "utf-16".'
        ) from None
    lines = list(islice(io.StringIO(text[:TOP], newline=""), HEADER_WITHIN))
    tops = {mark: [_split(line, mark) for line in lines] for mark in SEPARATORS}
    headers = {mark: row for mark, top in tops.items() if (row := _header_row(top, wanted)) is not None}
    if not headers or "\0" in text[:4]:
        raise _no_header([row for top in tops.values() for row in top], wanted)

    def fit(mark: str) -> tuple[bool, int, int]:
        """Whether the separator splits the header, how many rows it splits alike, and into how many cells."""
        width = len(tops[mark][headers[mark]])
        return width > 1, sum(len(row) == width for row in tops[mark]), width

    separator = min(headers, key=headers.__getitem__) if wanted else max(headers, key=fit)
    row = headers[separator]
    header, start = tops[separator][row], sum(map(len, lines[:row]))
    if len(content) > LARGE and not ('"' in text and f'{separator} "' in text):
        needed = [
            at for at, heading in enumerate(header) if _holds(wanted, [heading]) or re.fullmatch(also, plain(heading))
        ]
        if (regular := _parsed_if_regular(content, encoding, separator, header, needed, row)) is not None:
            return regular, separator
    return _parsed(text[start:], separator, len(header), row + 1), separator


def _header_row(rows: list[list[str]], wanted: Sequence[str]) -> int | None:
    if wanted:
        return next((number for number, row in enumerate(rows) if _holds(row, wanted)), None)
    filled = {number: count for number, row in enumerate(rows) if (count := sum(bool(cell.strip()) for cell in row))}
    usual = median_high(filled.values()) if filled else 0
    return next((number for number in filled if filled[number] + (not rows[number][0].strip()) >= usual), None)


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


def _parsed_if_regular(
    content: bytes, encoding: str, separator: str, header: list[str], needed: list[int], above: int
) -> pd.DataFrame | None:
    """Arrow reads text ten times as fast as pandas, but not rows of other lengths, or a space before a quote."""
    names = list(map(str, range(len(header))))
    try:
        table = arrow_csv.read_csv(
            pyarrow.py_buffer(content),
            arrow_csv.ReadOptions(column_names=names, skip_rows=above, encoding=encoding.removesuffix("-sig")),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in content, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pyarrow.large_string()),
                include_columns=[names[at] for at in needed],
            ),
        )
    except pyarrow.ArrowInvalid:
        return None
    cells = table.to_pandas().astype(str).set_axis(range(above + 1, above + 1 + len(table)))
    cells.attrs["header"] = header
    return cells


def _sheet(content: bytes, wanted: Sequence[str], sheet: str | None) -> pd.DataFrame:
    try:
        book = pd.read_excel(io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise InputError(f"this cannot be opened as a workbook ({error}).") from None
    sheets = {name: cells.to_numpy() for name, cells in book.items() if sheet is None or plain(name) == plain(sheet)}
    if not sheets:
        raise InputError(f"there is no sheet {sheet!r}. The sheets are: {', '.join(book)}.")
    tops = {name: [list(map(_text, row)) for row in rows[:HEADER_WITHIN]] for name, rows in sheets.items()}
    headers = {name: row for name, top in tops.items() if (row := _header_row(top, wanted)) is not None}
    found = [name for name in headers if sheets[name].shape[1] > 1] or list(headers)  # a page of notes is no table
    if not found:
        raise _no_header([row for top in tops.values() for row in top], wanted)
    if len(found) > 1:
        alike = "all have these columns" if wanted else "each hold a table"
        raise InputError(f"the sheets {', '.join(found)} {alike}. Choose one with `sheet`.")
    rows, header = sheets[found[0]], headers[found[0]]
    return pd.DataFrame([list(map(_text, row)) for row in rows[header:]], index=range(header + 1, len(rows) + 1))


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def _selected(table: pd.DataFrame, separator: str | None, wanted: Sequence[str], also: str) -> Cells:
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
    repeats_header = np.all([cells[name] == cells[name].iloc[0] for name in cells], axis=0)
    is_data = np.any([cells[name] != "" for name in cells], axis=0) & ~repeats_header
    headings = [name.strip() for name in table.attrs.get("header", table.iloc[0]) if name.strip()]
    return Cells(cells[1:] if is_data[1:].all() else cells[is_data], separator, headings)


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
