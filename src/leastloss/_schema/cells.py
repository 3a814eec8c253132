"""Turns a column's cells into floats, given its type."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from leastloss._arrays import Floats
from leastloss._errors import InputError, quoted
from leastloss._io.clock import read_seconds
from leastloss._io.frames import plain_cells
from leastloss._io.names import name_of
from leastloss._io.numerals import DECIMAL_MARKS, read_numbers
from leastloss._io.singles import as_doubles
from leastloss._io.table import Table
from leastloss._messages import AS_CATEGORIES, input_option, option
from leastloss._schema import dates, labelled, levels, numbers, times, units
from leastloss._schema.columns import DATE_RANGE, Column, Schema
from leastloss._schema.missing import (
    markers_for,
    note_placeholders,
    trimmed_measurements,
    without_codes,
    without_markers,
)
from leastloss._schema.precision import floats_in


def follow(table: Table, schema: Schema) -> None:
    """Has the table read by a model's schema, so that no row's values depend on another row."""
    table.model_markers, table.model_decimal = schema.missing_markers, schema.decimal
    table.follows_format_2 = schema.reads_as_format_2
    table.follows_model = not schema.reads_as_format_2


def cells_of(table: Table, name: str, trained: Column | None = None) -> pl.Series:
    """A column's cells as text, numbers, booleans or datetimes, with null for missing values.

    `trained` is the column as it was in training, which may have markers of its own.
    """
    series = table.column(name)
    dtype = series.dtype
    if dtype.is_decimal():
        series = series.cast(pl.String).cast(pl.Float64)
    elif dtype == pl.Duration and table.follows_format_2:
        series = series.dt.total_seconds(fractional=True)  # It may differ in the last bit.
    elif dtype in (pl.Binary, pl.Duration, pl.Time):
        series = plain_cells(series)
    elif dtype in (pl.Categorical, pl.Enum, pl.Null):
        series = series.cast(pl.String)
    elif not (dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime)):
        raise InputError(
            f"{quoted(name)} holds {dtype} values, which no model here can use. Convert the "
            "column, or leave it out with ",
            option("ignore"),
            ".",
        )
    return without_markers(series, table, markers_for(table, name, trained))


def check_all_read(values: pl.Series, cells: pl.Series, table: Table, wanted: str) -> None:
    """Raises an error that cites the cells which could not be parsed as `wanted`."""
    if values.null_count() > cells.null_count():
        name, failed = name_of(cells), values.is_null() & cells.is_not_null()
        if not (
            failed := failed & pl.Series(~np.isin(table.row_lines(), table.footer_lines))
        ).any():
            return
        stray = table.cite(name, failed)
        raise InputError(
            f"{quoted(name)} should hold {wanted}, but has {stray}. Correct the cells, name the "
            "words that mean 'no value' with ",
            input_option("missing"),
            ", or fit with ",
            AS_CATEGORIES,
            ".",
        )


def floats_of(values: pl.Series) -> Floats:
    return values.cast(pl.Float64).to_numpy()


def encode(table: Table, name: str, column: Column) -> Floats:
    """The table's column `name` as floats, converted the same way as the training `column`."""
    if column.raw is not None:
        return column.binned(encode(table, name, column.raw))
    table = _with_stored_numbers(table, name, column)
    cells = cells_of(table, name, column)
    if cells.dtype.is_float() and column.has_levels:
        cells = as_doubles(cells).fill_nan(None)
    if cells.null_count() == len(cells):
        return np.full(len(cells), np.nan)
    if column.has_levels:
        return _codes(cells, table, column)
    values = (
        _moments(cells, table, column) if column.kind == "date" else _numbers(cells, table, column)
    )
    are_dates = column.kind == "date"
    floats = floats_in(values, "widened" if table.follows_format_2 else column.precision)
    floats = checked_finite(without_codes(floats, table, column), table, name, are_dates)
    units.check_unit(floats, cells, table, column)
    written = table.column(name)
    return note_merged_values(
        floats, written if written.dtype.is_decimal() else cells, table, are_dates
    )


def _with_stored_numbers(table: Table, name: str, column: Column) -> Table:
    """The table with a statistical file's own numbers in the column, if the model takes those.

    A count of years or months is a fair number. Models of format 2 also took other dates as counts,
    and took a labelled number as it was, whatever its label.
    """
    if table.follows_format_2 and not column.has_levels and name in table.labelled:
        return replace(table, labelled={})
    takes_numbers = column.kind == "number" or levels.is_numeric(column)
    if (
        takes_numbers
        and name in table.date_counts
        and (table.follows_format_2 or name in table.periods)
    ):
        counts = table.date_counts[name].gather(table.row_lines() - table.first_line)
        return replace(table, frame=counts.to_frame())
    return table


def note_merged_values(
    values: Floats, cells: pl.Series, table: Table, are_dates: bool = False
) -> Floats:
    """Returns `values`, adding a note if conversion to float made distinct cells equal."""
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
        name = quoted(name_of(cells))
        table.note(
            "precision_lost",
            f"Some times in {name} are under a microsecond apart, and were merged. To keep them "
            "apart, give the nanoseconds since a start."
            if are_dates
            else f"Some numbers in {name} are too long to tell apart, and were rounded.",
            columns=[name_of(cells)],
        )
    return values


def checked_finite(values: Floats, table: Table, name: str, are_dates: bool = False) -> Floats:
    if not are_dates and math.isfinite(np.einsum("i->", values)):  # One sum is a fast check.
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


def spelled_moments(cells: pl.Series) -> pl.Series:
    """Dates or datetimes as ISO text in UTC, the same in whichever type they were stored."""
    text = cells.dt.epoch("us").cast(pl.Datetime("us")).cast(pl.String)
    return text.str.strip_suffix(".000000").str.strip_suffix(" 00:00:00")


def _codes(cells: pl.Series, table: Table, column: Column) -> Floats:
    if (labels := table.labelled.get(name_of(cells))) is not None:
        return labelled.codes_of(cells, labels, column)
    codes = levels.codes_of(spelled_moments(cells) if cells.dtype.is_temporal() else cells, column)
    if stored := list(table.number_cells.get(name_of(cells), ())):
        values = cells.set(~cells.is_in(stored).fill_null(False), None).cast(pl.Float64)
        is_found = (codes < 0) & values.is_not_null().to_numpy()
        codes = np.where(is_found, levels.codes_of(values, column), codes)
    if cells.dtype == pl.String and levels.is_numeric(column) and (codes < 0).any():
        # A level may be written as an amount, such as "1,000" or "$5".
        mark = table.settings.decimal or column.decimal or ("," if table.separator == ";" else ".")
        readings = {one: read_numbers(cells.str.strip_chars(), one) for one in DECIMAL_MARKS}
        values = readings.pop(mark)
        values = values.zip_with(values.is_not_null(), *readings.values())
        is_found = (codes < 0) & values.is_not_null().to_numpy()
        codes = np.where(is_found, levels.codes_of(values, column), codes)
    return codes


def _numbers(cells: pl.Series, table: Table, column: Column) -> pl.Series:
    name = name_of(cells)
    if cells.dtype.is_temporal():
        raise InputError(f"{quoted(name)} should hold numbers, but holds dates.")
    kind = times.kind_of_dtype(table.column(name).dtype)
    if kind and not column.time:
        # A statistical file has the same formats for times of day and for short durations.
        if kind == "clock" and name not in table.date_counts:
            raise InputError(f"{quoted(name)} should hold numbers, but holds times of day.")
        if not table.follows_format_2:  # Its file does not say whether it was fitted to durations.
            units.check_durations_for_numbers(cells, column)
        times.note_seconds(Column(name, "number", time="duration"), table)
    if cells.dtype != pl.String:
        if column.time and not kind:
            units.check_numbers_for_durations(cells, table, column)
        return cells
    written, cells = cells, trimmed_measurements(cells, table)
    note_placeholders(written, cells, table)
    values = numbers.parse_for(cells, table, column)
    if column.time:
        units.check_numbers_for_durations(values.rename(name), table, column)
        values = _filled_in(values, cells, read_seconds)
    if column.value_labels:
        values = _filled_in(values, cells, lambda rest: labelled.numbers_of_labels(rest, column))
    if {column.low, column.high} <= {0, 1}:
        values = _filled_in(values, cells, _truths)
    check_all_read(values, cells, table, "numbers")
    return values


def _truths(cells: pl.Series) -> pl.Series:
    truths = levels.codes_of(cells, Column(name_of(cells), "boolean", (False, True)))
    return pl.Series(np.where(truths < 0, np.nan, truths), nan_to_null=True)


def _filled_in(
    values: pl.Series, cells: pl.Series, read: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """The values, with `read` applied to the cells that have none yet."""
    if values.null_count() == cells.null_count():
        return values
    is_read = values.is_not_null()
    return values.zip_with(is_read, read(cells.set(is_read, None)).cast(pl.Float64))


def _moments(cells: pl.Series, table: Table, column: Column) -> pl.Series:
    if cells.dtype.is_temporal():
        return dates.of_temporal(cells)
    if table.column(name_of(cells)).dtype in (pl.Time, pl.Duration):
        raise InputError(f"{quoted(name_of(cells))} should hold dates, but holds times alone.")
    cells = trimmed_measurements(cells.cast(pl.String), table)
    values = cells.cast(pl.Float64, strict=False)
    if values.count():
        counts, values = values, dates.of_numbers(values)
        if not table.follows_format_2:
            units.check_day_counts(counts, values, table, column)
        table.note(
            "numbers_as_dates",
            f"Read the numbers in {quoted(name_of(cells))} as dates: 20240131, a year, or a "
            "spreadsheet's days, where 45322 is 2024-01-31. Stata, SPSS and SAS count otherwise.",
            columns=[name_of(cells)],
        )
    order = column.date_order
    values = _filled_in(values, cells, lambda rest: dates.parse(rest, table, order).values)
    check_all_read(values, cells, table, "dates")
    return values
