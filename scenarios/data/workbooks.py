"""A workbook's sheet as text, from its header down."""

import datetime
import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
from python_calamine import CalamineError

from policysim.scenarios.data.headers import HEADER_WITHIN, header_row, no_header, plain
from policysim.sim.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_sheet(content: bytes, wanted: Sequence[str], sheet: str | None) -> pd.DataFrame:
    try:
        book = pd.read_excel(io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise InputError(f"this cannot be opened as a workbook ({error}).") from None
    sheets = {name: cells.to_numpy() for name, cells in book.items() if sheet is None or plain(name) == plain(sheet)}
    if not sheets:
        raise InputError(f"there is no sheet {sheet!r}. The sheets are: {', '.join(book)}.")
    tops = {name: [list(map(_text, row)) for row in rows[:HEADER_WITHIN]] for name, rows in sheets.items()}
    headers = {name: row for name, top in tops.items() if (row := header_row(top, wanted)) is not None}
    found = [name for name in headers if sheets[name].shape[1] > 1] or list(headers)  # a page of notes is no table
    if not found:
        raise no_header([row for top in tops.values() for row in top], wanted)
    if len(found) > 1:
        alike = "all have these columns" if wanted else "each hold a table"
        raise InputError(f"the sheets {', '.join(found)} {alike}. Choose one with `sheet`.")
    rows, header = sheets[found[0]], headers[found[0]]
    return pd.DataFrame([list(map(_text, row)) for row in rows[header:]], index=range(header + 1, len(rows) + 1))


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)
