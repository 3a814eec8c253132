"""Typed rows, as the optimizers take them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from msgspec.structs import replace

from leastloss._arrays import Floats, Ints
from leastloss._data.schema import Column, Schema

T = TypeVar("T")


@dataclass(frozen=True)
class Target:
    column: Column
    values: Floats

    @property
    def classes(self) -> int:
        return len(self.column.levels)

    @cached_property
    def codes(self) -> Ints:
        return self.values.astype(np.intp)

    def counts(self, weights: Floats) -> Floats:
        """The weight of each class."""
        return np.bincount(self.codes, weights, self.classes).astype(np.float64, copy=False)

    def take(self, rows: Ints) -> "Target":
        return Target(self.column, self.values[rows])


@dataclass(frozen=True)
class Dataset:
    """Every row has all its targets, and a weight above 0."""

    schema: Schema
    features: tuple[Floats, ...]
    targets: tuple[Target, ...]
    weights: Floats
    lines: Ints  # Where each row stands in the source, for messages.
    line_word: str = "row"
    notes: tuple[str, ...] = ()
    # Work that fits of different sizes can share.
    memo: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    def remembered(self, key: object, compute: Callable[[], T]) -> T:
        if key not in self.memo:
            self.memo[key] = compute()
        return cast(T, self.memo[key])

    def take(self, rows: Ints) -> "Dataset":
        return Dataset(
            self.schema,
            tuple(values[rows] for values in self.features),
            tuple(target.take(rows) for target in self.targets),
            self.weights[rows],
            self.lines[rows],
            self.line_word,
        )

    @cached_property
    def measured_schema(self) -> Schema:
        """The schema with the ranges of these rows, and of no others."""
        return replace(
            self.schema,
            features=tuple(map(_measured, self.schema.features, self.features)),
            targets=tuple(_measured(target.column, target.values) for target in self.targets),
        )

    @cached_property
    def checksum(self) -> int:
        """Of the rows in any order. It shows a slip, and is no defence against a forger."""
        columns = [*self.features, *(target.values for target in self.targets), self.weights]
        total = 0
        for start in range(0, len(self), _BLOCK):
            mixed = np.zeros(len(self.weights[start : start + _BLOCK]), np.uint64)
            for values in columns:
                bits = values[start : start + _BLOCK].view(np.uint64)
                mixed += bits
                mixed ^= mixed >> np.uint64(29)
                mixed *= _ODD
            total += int((mixed ^ mixed >> np.uint64(32)).sum())
        return total % 2**64


_BLOCK = 1 << 14
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _measured(column: Column, values: Floats) -> Column:
    low, missing = values.min(), 0
    if np.isnan(low):
        missing = int(np.isnan(values).sum())
        if missing == len(values):
            return replace(column, low=None, high=None, missing=missing)
        low = np.nanmin(values)
    high = np.nanmax(values) if missing else values.max()
    return replace(column, low=float(low), high=float(high), missing=missing)
