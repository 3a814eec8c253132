"""Detects a mismatch between a column's unit in training and in new rows."""

import numpy as np
import polars as pl

from leastloss._arrays import Floats
from leastloss._errors import InputError, quoted
from leastloss._io.clock import SECONDS_PER_DAY
from leastloss._io.labels import spell_label
from leastloss._io.names import name_of
from leastloss._io.table import Table
from leastloss._schema.columns import MICROSECONDS_PER_DAY, Column

_SIGNS = {"USD": "$", "CAD": "$", "AUD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
# A value within `_NEAR` times an end of the training range is plausible. One beyond `_FAR` times it
# suggests another unit.
_NEAR, _FAR = 3, 10
_LARGEST_FRACTION = 1.5  # A column with larger values cannot have held percentages as fractions.
_OTHER_ORIGINS = (-3_653, 0)  # The first days of 1960 and 1970, in days since 1970.


def check_unit(values: Floats, cells: pl.Series, table: Table, column: Column) -> None:
    """Raises an error if new values seem to be in another unit than the training column.

    Percentages are read as fractions, so 0.25 is accepted for 25%, but 25 is not.
    """
    name = name_of(cells)
    old, new = column.unit, table.units.get(name)
    if old == new or column.low is None or column.high is None:
        return
    sizes = np.abs(values[(values != 0) & ~np.isnan(values)])
    if not len(sizes):
        return
    usual, largest = float(np.median(sizes)), max(-column.low, column.high)
    if old and new:
        is_wrong = old != _SIGNS.get(new) and new != _SIGNS.get(old)
    elif new == "%":
        # Training had 25 for 25% if the new values are too small for it, and suit it times 100.
        reach = _NEAR * sizes.max()
        is_too_small = reach < largest and (largest > _LARGEST_FRACTION or reach < column.low)
        is_wrong = bool(is_too_small and 100 * usual < _NEAR * largest)
    else:
        is_wrong = old == "%" and usual > _NEAR * largest
    if is_wrong:
        ends = (
            f"{100 * one:g}%" if old == "%" else f"{one:g} {old or ''}".strip()
            for one in (column.low, column.high)
        )
        raise InputError(
            f"{quoted(name)} ran from {' to '.join(ends)} in training, but has "
            f"{table.cite(name, pl.Series(~np.isnan(values)), 3)} here. Write it in the same unit."
        )


def check_numbers_for_durations(numbers: pl.Series, table: Table, column: Column) -> None:
    """Raises an error if the plain numbers in a column of times seem to count another unit.

    pandas writes a duration to a spreadsheet as days, and to a database as nanoseconds.
    """
    if (largest := _largest(column)) is None or not len(sizes := _sizes(numbers)):
        return
    assert column.low is not None
    if np.median(sizes) > _FAR * largest:
        unit = "a smaller unit, such as the nanoseconds that pandas writes to a database"
    # Counts of days look like a few seconds, so also test whether they suit the range as days.
    elif _FAR * sizes.max() < column.low or SECONDS_PER_DAY * sizes.max() < _NEAR * largest:
        unit = "a larger unit, such as the days that pandas writes to a spreadsheet"
    else:
        return
    raise InputError(
        f"{quoted(column.name)} held times from {_range(column)} seconds in training, but has the "
        f"plain numbers {table.cite(name_of(numbers), numbers.is_not_null(), 3)} here. They seem "
        f"to count {unit}. Convert them to seconds. If they are seconds, write them as 00:00:20."
    )


def check_durations_for_numbers(seconds: pl.Series, column: Column) -> None:
    """Raises an error if durations, read as seconds, are far above a column of plain numbers."""
    largest, sizes = _largest(column), _sizes(seconds)
    if largest is not None and len(sizes) and np.median(sizes) > _FAR * largest:
        raise InputError(
            f"{quoted(column.name)} held plain numbers from {_range(column)} in training, but "
            f"holds durations here, which are read as seconds: about {np.median(sizes):g}. Convert "
            "them to numbers in the unit of training, such as days."
        )


def check_day_counts(numbers: pl.Series, moments: pl.Series, table: Table, column: Column) -> None:
    """Raises an error if plain numbers, read as `moments`, really count days from 1960 or 1970."""
    is_count = ((numbers < 1e7) & moments.is_not_null()).fill_null(False)  # Not YYYYMMDD.
    if column.low is None or column.high is None or not is_count.any():
        return
    low, high = column.low / MICROSECONDS_PER_DAY, column.high / MICROSECONDS_PER_DAY

    def days_outside(days: Floats) -> float:
        return float(np.abs(days - np.clip(days, low, high)).mean())

    read = moments.filter(is_count).to_numpy()
    distance, counts = (
        days_outside(read / MICROSECONDS_PER_DAY),
        numbers.filter(is_count).to_numpy(),
    )
    nearest = min(days_outside(counts + origin) for origin in _OTHER_ORIGINS)
    if distance > 365 and 2 * nearest < distance:
        raise InputError(
            f"{quoted(column.name)} held dates from {_range(column)} in training, but has the "
            f"plain numbers {table.cite(name_of(numbers), is_count, 3)} here. A spreadsheet would "
            f"mean {column.spell(read[0])} by the first. They seem to count days from 1960, as "
            "Stata and SAS do, or from 1970, as R does. Write them as dates, such as 2024-01-31."
        )


def _sizes(numbers: pl.Series) -> Floats:
    """The absolute values, without gaps, and without 0, which is the same in any unit."""
    sizes = np.abs(numbers.cast(pl.Float64).to_numpy())
    return np.asarray(sizes[sizes > 0])


def _largest(column: Column) -> float | None:
    """The largest absolute value in training, unless that is unknown or 0."""
    return max(-(column.low or 0.0), column.high or 0.0) or None


def _range(column: Column) -> str:
    spell = column.spell if column.kind == "date" else spell_label
    return " to ".join(spell(one or 0.0) for one in (column.low, column.high))
