"""Excel workbooks."""

import io
import re
import warnings
from datetime import date, datetime, time
from typing import Any

import openpyxl
import polars as pl
from openpyxl.utils import get_column_letter

from leastloss._errors import InputError, listed, quoted, unknown
from leastloss._io import layout
from leastloss._io.table import Input, Table


class _Number(str):
    """A cell that the workbook holds as a number, so that no decimal mark is in doubt."""

    __slots__ = ()


def read_workbook(data: bytes, file: Input) -> Table:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which do not matter.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            title, rows = _chosen_sheet(book, file)
    except InputError:
        raise
    except Exception as error:  # A damaged archive fails in many ways, in several libraries.
        raise InputError(
            f"{file.name} is damaged, truncated or not an .xlsx workbook: {error}"
        ) from error
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    table = Table(pl.DataFrame(), file, letters={})
    others = [sheet.title for sheet in book.worksheets if sheet.title != title]
    choice = f" Choose another with ll.Input(sheet=...): {listed(others)}." if others else ""
    table.note(f"Read the sheet {quoted(title)}.{choice}")
    table = layout.table_of_rows(rows, list(range(1, len(rows) + 1)), table, cut_short=False)

    assert table.letters is not None
    body = [rows[table.line_of(row) - 1] for row in range(table.frame.height)]
    for name, place in table.letters.items():
        table.letters[name] = get_column_letter(int(place) + 1)
        cells = [row[int(place)] for row in body if row[int(place)]]
        if name in table.frame and cells and all(isinstance(cell, _Number) for cell in cells):
            whole = all(cell.lstrip("-").isdigit() and len(cell) < 16 for cell in cells)
            numbers = table.frame[name].cast(pl.Int64 if whole else pl.Float64, strict=False)
            table.frame = table.frame.with_columns(numbers)
    return table


def _chosen_sheet(book: Any, file: Input) -> tuple[str, list[list[str]]]:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if file.sheet is not None:
        if file.sheet not in sheets:
            raise unknown("sheet", file.sheet, sheets)
        return file.sheet, _rows_of(sheets[file.sheet])
    fallback: tuple[str, list[list[str]]] | None = None
    for title, sheet in sheets.items():
        rows = _rows_of(sheet) if sheet.sheet_state == "visible" else []
        if sum(sum(map(bool, row)) > 1 for row in rows) > 2:  # More than a cover page.
            return title, rows
        if any(map(any, rows)):
            fallback = fallback or (title, rows)
    if fallback is None:
        raise InputError(f"{file.name} has no visible sheet with anything on it.")
    return fallback


def _rows_of(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # Some programs state a smaller size than they write.
    rows = [[_text_of(cell) for cell in row] for row in sheet.iter_rows()]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return rows


def _text_of(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format or ""):
        return f"{value:0{len(cell.number_format)}}"  # A code, shown with its leading zeros.
    if isinstance(value, int | float):
        return _Number(repr(value).removesuffix(".0"))
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return value.isoformat() if isinstance(value, date | time) else str(value)
