"""Turns a column's cells into floats, given its type."""

import math

import numpy as np
import polars as pl

from leastloss._arrays import Floats
from leastloss._errors import InputError, quoted
from leastloss._io.labels import MISSING_MARKERS
from leastloss._io.table import Table
from leastloss._schema import dates, levels, numbers
from leastloss._schema.columns import DATE_RANGE, Column

_SHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
# Among categories these could be values; among numbers and dates they cannot.
_PLACEHOLDERS = (
    "-",
    "--",
    ".",
    "\u2013",
    "\u2014",
    "na",
    "Na",
    "N/a",
    "n.a.",
    "N.A.",
    "NAN",
    "Null",
    "NaT",
    "\\N",
)


def cells_of(table: Table, name: str) -> pl.Series:
    """Text, numbers, booleans or moments, and null where a value is missing."""
    series = table.frame[name]
    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer() or dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return series
    if dtype.is_decimal():
        return series.cast(pl.String).cast(pl.Float64)
    if dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Null, pl.Time):
        raise InputError(
            f"{quoted(name)} holds {dtype} values, which no model here can use. Convert the "
            "column, or leave it out with ignore=."
        )
    series = series.cast(pl.String)
    trimmed = series.str.strip_chars(levels.SPACES)
    absent = trimmed.is_in(table.markers)
    if not table.typed and (errors := trimmed.is_in(_SHEET_ERRORS)).any():
        table.note(
            f"Read spreadsheet errors in {quoted(name)} as missing: {table.cite(name, errors)}."
        )
        absent |= errors
    return series.set(absent.fill_null(False), None) if absent.any() else series


def trimmed_measurements(cells: pl.Series, table: Table) -> pl.Series:
    cells = cells.str.strip_chars()
    if table.markers != MISSING_MARKERS:
        return cells
    absent = cells.is_in(_PLACEHOLDERS)
    return cells.set(absent.fill_null(False), None) if absent.any() else cells


def check_all_read(values: pl.Series, cells: pl.Series, table: Table, wanted: str) -> None:
    if values.null_count() > cells.null_count():
        name = cells.name
        stray = table.cite(name, values.is_null() & cells.is_not_null())
        raise InputError(
            f"{quoted(name)} should hold {wanted}, but has {stray}. Correct the cells, name the "
            "words that mean 'no value' with ll.Input(missing=...), or fit with "
            "columns={name: 'categorical'}."
        )


def floats_of(values: pl.Series) -> Floats:
    return values.cast(pl.Float64).to_numpy()


def encode(table: Table, name: str, column: Column) -> Floats:
    """The table's column `name`, read as the training table's `column` was."""
    cells = cells_of(table, name)
    if cells.dtype.is_float() and column.has_levels:
        cells = cells.fill_nan(None)
    if cells.null_count() == len(cells):
        return np.full(len(cells), np.nan)
    if column.has_levels:
        return _codes(cells, table, column)
    values = (
        _moments(cells, table, column) if column.kind == "date" else _numbers(cells, table, column)
    )
    are_dates = column.kind == "date"
    floats = checked_finite(floats_of(values), table, name, are_dates)
    written = table.frame[name]
    return note_merged_values(
        floats, written if written.dtype.is_decimal() else cells, table, are_dates
    )


def note_merged_values(
    values: Floats, cells: pl.Series, table: Table, are_dates: bool = False
) -> Floats:
    """Returns `values`, with a note if cells that differ only in their last digits became one."""
    dtype = cells.dtype
    if dtype == pl.String and are_dates:
        is_fine = cells.str.contains(r"[.,]\d{6}\d*[1-9]").any()
    elif dtype.is_temporal():
        is_fine = getattr(dtype, "time_unit", None) == "ns"
    else:
        is_fine = dtype.is_decimal()
    if dtype.is_float() or not (is_fine or np.fmax.reduce(np.abs(values), initial=0) > 2**53):
        return values
    if cells.drop_nulls().n_unique() > len(np.unique(values[~np.isnan(values)])):
        name = quoted(cells.name)
        table.note(
            f"Some times in {name} are under a microsecond apart, and were merged. To keep them "
            "apart, give the nanoseconds since a start."
            if are_dates
            else f"Some numbers in {name} are too long to tell apart, and were rounded."
        )
    return values


def checked_finite(values: Floats, table: Table, name: str, are_dates: bool = False) -> Floats:
    if not are_dates and math.isfinite(np.einsum("i->", values)):  # Faster than testing each.
        return values
    wrong = (values < DATE_RANGE[0]) | (values > DATE_RANGE[1]) if are_dates else np.isinf(values)
    if wrong.any():
        what = "dates outside the years 1 to 9999" if are_dates else "infinite values"
        places = (
            table.cite(name, pl.Series(wrong))
            if not are_dates
            else table.place_of(int(wrong.argmax()), name)
        )
        raise InputError(
            f"{quoted(name)} has {what}: {places}. Correct them, or leave the cells empty."
        )
    return values


def _codes(cells: pl.Series, table: Table, column: Column) -> Floats:
    if cells.dtype.is_temporal():
        cells = cells.cast(pl.String)
    codes = levels.codes_of(cells, column)
    if cells.dtype == pl.String and levels.is_numeric(column) and (codes < 0).any():
        # 2.0 and 2 are one level.
        values = numbers.parse(cells.str.strip_chars(), table, column.decimal).values
        codes = np.where(
            (codes < 0) & values.is_not_null().to_numpy(), levels.codes_of(values, column), codes
        )
    return codes


def _numbers(cells: pl.Series, table: Table, column: Column) -> pl.Series:
    if cells.dtype.is_temporal():
        raise InputError(f"{quoted(cells.name)} should hold numbers, but holds dates.")
    if cells.dtype != pl.String:
        return cells
    cells = trimmed_measurements(cells, table)
    values = numbers.parse(cells, table, column.decimal).values
    if (column.low, column.high) == (0, 1) and values.count() == 0:
        truths = levels.codes_of(cells, Column(cells.name, "boolean", (False, True)))
        values = pl.Series(np.where(truths < 0, np.nan, truths)).fill_nan(None)
    check_all_read(values, cells, table, "numbers")
    return values


def _moments(cells: pl.Series, table: Table, column: Column) -> pl.Series:
    if cells.dtype.is_temporal():
        return dates.of_temporal(cells)
    cells = trimmed_measurements(cells.cast(pl.String), table)
    as_numbers = cells.cast(pl.Float64, strict=False)
    if as_numbers.count() == cells.count():
        values = dates.of_numbers(as_numbers)
        table.note(f"Read the numbers in {quoted(cells.name)} as dates.")
    else:
        values = dates.parse(cells, table, column.date_order).values
    check_all_read(values, cells, table, "dates")
    return values
