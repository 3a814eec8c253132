"""A target column, read as classes or as distances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from leastloss import _limits
from leastloss._arrays import Floats, Ints
from leastloss._errors import InputError, quoted
from leastloss._io.table import Table
from leastloss._schema.columns import Column
from leastloss._schema.inference import as_classes

Reading = Literal["classes", "distances", "either"]


@dataclass(frozen=True)
class Target:
    column: Column
    values: Floats
    exposure: Floats | None = None  # By row. A prediction for the row is this times a rate.

    @classmethod
    def joined(cls, pieces: "Sequence[Target]") -> "Target":
        exposures = [one.exposure for one in pieces if one.exposure is not None]
        values = np.concatenate([one.values for one in pieces])
        return cls(pieces[0].column, values, np.concatenate(exposures) if exposures else None)

    @classmethod
    def of_rates(cls, column: Column, rates: Floats, units: Floats, degree: float) -> "Target":
        """The reverse of `as_rates`, for rows of weight 1."""
        exposure = units ** (1 / degree) if degree else np.ones(len(rates))
        return cls(column, rates * exposure, exposure)

    @property
    def rates(self) -> Floats:
        return self.values if self.exposure is None else self.values / self.exposure

    def as_rates(self, weights: Floats, degree: float) -> tuple[Floats, Floats]:
        """Values and weights with no exposure, and the same loss if it has that degree."""
        return self.rates, weights if self.exposure is None else weights * self.exposure**degree

    def totals(self, rates: Floats) -> Floats:
        return rates if self.exposure is None else rates * self.exposure

    @property
    def classes(self) -> int:
        return len(self.column.levels)

    @cached_property
    def codes(self) -> Ints:
        return self.values.astype(np.intp)

    def counts(self, weights: Floats) -> Floats:
        """The weight of each class."""
        return np.bincount(self.codes, weights, self.classes).astype(np.float64, copy=False)

    def take(self, rows: Ints | slice) -> "Target":
        exposure = None if self.exposure is None else self.exposure[rows]
        return Target(self.column, self.values[rows], exposure)


def is_two_valued(values: Floats) -> bool:
    low, high = values.min(), values.max()
    return bool(low < high and np.all((values == low) | (values == high)))


def _look_like_counts(values: Floats, rows: Ints) -> bool:
    """Codes for classes are few and run without gaps. Counts thin out towards the top."""
    if len(values) < 4 or values[0] < 0:
        return False
    has_gaps = len(values) > 5 and values[-1] - values[0] >= len(values)
    return bool(has_gaps or len(values) > 30 or 5 * rows[-1] < rows.max())


def target_of(table: Table, column: Column, values: Floats, reading: Reading) -> Target:
    name = quoted(column.name)
    if column.kind == "date":
        raise InputError(
            f"The target {name} holds dates. Turn them into a number, such as days since a start."
        )
    if reading == "distances":
        if column.kind == "category" and len(column.levels) > 2:
            raise InputError(
                f"This loss measures distances, but {name} holds {len(column.levels)} categories "
                "with no order. Use zero_one or log, or declare the order with "
                "columns={name: ll.Ordinal(...)}."
            )
        low, high = values.min(), values.max()
        size, spread = max(-low, high), high / 2 - low / 2
        if size > _limits.LARGEST_AMOUNT or 0 < spread < _limits.SMALLEST_AMOUNT:
            raise InputError(
                f"The target {name} is outside the limits of 1e-50 to 1e50. Rescale it."
            )
        return Target(column, values)
    if column.kind == "number":
        whole = bool(np.all(np.rint(values) == values))
        column, codes = as_classes(
            column,
            values,
            table.typed and table.frame[column.name].dtype in (pl.Float32, pl.Float64),
        )
        count = len(column.levels)
        if count > 2 and (not whole or count > max(50, len(values) / 4)):
            raise InputError(
                f"This loss counts classes, but {name} holds measurements ({count:,} different "
                "numbers). Use squared or absolute, or declare the column with "
                "columns={name: 'categorical'}."
            )
        if _look_like_counts(np.array(column.levels), np.bincount(codes.astype(np.intp))):
            table.note(
                f"The values of {name} look like counts or amounts, but this loss takes them as "
                f"{count} classes with no order. Use squared or absolute, or declare the column "
                "with columns={name: 'categorical'}."
            )
        values = codes
    if len(column.levels) > _limits.MAX_CLASSES:
        raise InputError(
            f"The target {name} has {len(column.levels):,} classes; the limit is "
            f"{_limits.MAX_CLASSES:,}."
        )
    if len(column.levels) == 1:
        table.note(f"The target {name} has only one class, so every model predicts it.")
    return Target(column, values)
