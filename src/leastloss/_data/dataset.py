"""Typed rows, as the optimizers take them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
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


class Source(ABC):
    """Rows that may be too many to hold, and are reached one part at a time."""

    schema: Schema
    notes: tuple[str, ...]
    memo: dict[Any, Any]  # Work that several fits on these rows can share.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, read: "Callable[[Dataset], T]") -> list[T]:
        """The result for each part that has rows, in order."""

    def remembered(self, key: object, compute: Callable[[], T]) -> T:
        if key not in self.memo:
            self.memo[key] = compute()
        return cast(T, self.memo[key])

    @cached_property
    def total_weight(self) -> float:
        return float(sum(self.map(lambda part: part.weights.sum())))

    @cached_property
    def measured_schema(self) -> Schema:
        """The schema with the ranges of these rows, and of no others."""
        parts = self.map(lambda part: [_extent(values) for values in part.columns])
        known = (*self.schema.features, *self.schema.targets)
        columns = [
            _measured(column, extents) for column, *extents in zip(known, *parts, strict=True)
        ]
        split = len(self.schema.features)
        return replace(self.schema, features=tuple(columns[:split]), targets=tuple(columns[split:]))

    @cached_property
    def checksum(self) -> int:
        """Of the rows in any order. It shows a slip, and is no defence against a forger."""
        return sum(self.map(_checksum)) % 2**64

    def sample(self, rows: int, seed: int) -> "Dataset":
        """About so many rows, drawn evenly from all the parts."""
        share = rows / len(self)

        def drawn(part: Dataset) -> Dataset:
            if share >= 1:
                return part
            rng = np.random.default_rng([seed, len(part)])
            return part.take(
                np.sort(rng.choice(len(part), math.ceil(share * len(part)), replace=False))
            )

        return concatenated(self.map(drawn))


@dataclass(eq=False)
class Dataset(Source):
    """Rows in memory. Every one has all its targets, and a weight above 0."""

    schema: Schema
    features: tuple[Floats, ...]
    targets: tuple[Target, ...]
    weights: Floats
    lines: Ints  # Where each row stands in the source, for messages.
    line_word: str = "row"
    notes: tuple[str, ...] = ()
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.weights)

    def map(self, read: "Callable[[Dataset], T]") -> list[T]:
        return [read(self)]

    @property
    def columns(self) -> list[Floats]:
        return [*self.features, *(target.values for target in self.targets)]

    def take(self, rows: Ints) -> "Dataset":
        return Dataset(
            self.schema,
            tuple(values[rows] for values in self.features),
            tuple(target.take(rows) for target in self.targets),
            self.weights[rows],
            self.lines[rows],
            self.line_word,
        )


def concatenated(parts: Sequence[Dataset]) -> Dataset:
    first = parts[0]
    if len(parts) == 1:
        return first
    columns = [
        np.concatenate(pieces) for pieces in zip(*(part.columns for part in parts), strict=True)
    ]
    split = len(first.features)
    return Dataset(
        first.schema,
        tuple(columns[:split]),
        tuple(map(Target, first.schema.targets, columns[split:])),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.lines for part in parts]),
        first.line_word,
    )


def _checksum(part: Dataset) -> int:
    total, block, odd = 0, 1 << 14, np.uint64(0x9E3779B97F4A7C15)
    for start in range(0, len(part), block):
        mixed = part.weights[start : start + block].view(np.uint64).copy()
        for values in part.columns:
            mixed ^= mixed >> np.uint64(29)
            mixed *= odd
            mixed += values[start : start + block].view(np.uint64)
        mixed ^= mixed >> np.uint64(29)
        mixed *= odd
        total += int((mixed ^ mixed >> np.uint64(32)).sum())
    return total


def _extent(values: Floats) -> tuple[float, float, int]:
    """The least and greatest value (NaN if there is none), and how many are missing."""
    low = values.min()
    if not math.isnan(low):
        return low, values.max(), 0
    return np.fmin.reduce(values), np.fmax.reduce(values), int(np.isnan(values).sum())


def _measured(column: Column, extents: Sequence[tuple[float, float, int]]) -> Column:
    present = [extent for extent in extents if not math.isnan(extent[0])]
    return replace(
        column,
        low=min((float(extent[0]) for extent in present), default=None),
        high=max((float(extent[1]) for extent in present), default=None),
        missing=sum(extent[2] for extent in extents),
    )
