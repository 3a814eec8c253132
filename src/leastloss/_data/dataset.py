"""Encoded rows as arrays, which the optimizers read."""

import dataclasses
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from msgspec.structs import replace

from leastloss import _native
from leastloss._arrays import Floats, Ints
from leastloss._data.rows import Rows
from leastloss._messages import Note
from leastloss._schema.columns import Column, Schema
from leastloss._schema.targets import Target

T = TypeVar("T")
_BLOCK_ROWS = 1 << 16
# A column's least and greatest value (NaN if it has none), and its number of missing values.
Extent = tuple[float, float, int]


class Source(ABC):
    """A table of encoded rows that is read one part at a time, so need not fit in memory."""

    schema: Schema
    notes: tuple[Note, ...]
    # The name of the column of groups (such as patients) and the number of groups. `take` drops it.
    grouping: tuple[str, int] | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def fold(
        self,
        read: "Callable[[Dataset], T]",
        merge: Callable[[T, T], T],
        features: Sequence[int] | None = None,
    ) -> T:
        """Applies `read` to each part, and merges the results in order.

        Columns that are not among `features` may come as missing.
        """

    @abstractmethod
    def take(self, rows: Ints, copies: Floats | None = None) -> "Source":
        """The rows at these indices, with their numbers of copies replaced if `copies` is given."""

    @abstractmethod
    def in_memory(self, features: Sequence[int] | None = None) -> "Dataset": ...

    @abstractmethod
    def grouped(self, name: str, groups: Ints) -> Self:
        """The same rows, each assigned to its group in `groups`, from the column `name`."""

    @abstractmethod
    def changed(self, change: "Callable[[Dataset], Dataset]") -> "Source":
        """The rows after `change` is applied to each part. It must keep every row in order."""

    def map(self, read: "Callable[[Dataset], T]", features: Sequence[int] | None = None) -> list[T]:
        return self.fold(lambda part: [read(part)], operator.add, features)

    @cached_property
    def total_weight(self) -> float:
        return float(sum(self.map(lambda part: part.weights.sum())))

    @cached_property
    def total_volume(self) -> float:
        """The sum over the rows of weight times exposure (or of weight, with no exposure)."""
        if self.schema.exposure is None:
            return self.total_weight
        return float(sum(self.map(lambda part: part.volumes.sum(), ())))

    @property
    def mean_volume(self) -> float:
        """The weighted mean exposure, or 1 if there is no exposure."""
        return self.total_volume / self.total_weight

    @cached_property
    def sample_size(self) -> int:
        """The number of rows, counting each of a row's copies."""
        if self.schema.copies is None:
            return len(self)
        return int(sum(self.map(lambda part: part.counts.sum(), ())))

    @property
    def row_weight(self) -> float:
        """The mean weight of one row. Settings given in rows are multiplied by it."""
        return self.total_weight / self.sample_size

    @cached_property
    def measured_schema(self) -> Schema:
        """The schema with each column's range and missing count computed from these rows."""
        return measured(self.schema, self.map(extents_of))

    @cached_property
    def checksum(self) -> int:
        """An order-independent checksum of the rows. It detects accidents, not tampering."""
        return sum(self.map(checksum_of)) % 2**64

    def sample(self, rows: int, seed: int, features: Sequence[int] | None = None) -> "Dataset":
        """A random sample of `rows` rows, the same however the table is divided into parts."""
        if rows >= len(self):
            return self.in_memory(features)
        chosen = np.random.default_rng(seed).choice(len(self), rows, replace=False, shuffle=False)
        return self.take(np.sort(chosen)).in_memory(features)


@dataclass(eq=False)
class Dataset(Source):
    """Encoded rows in memory. Every row has all its targets, and a positive weight."""

    schema: Schema
    features: tuple[Floats, ...]
    rows: Rows
    line_word: str = "row"
    notes: tuple[Note, ...] = ()
    grouping: tuple[str, int] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.rows.targets

    @property
    def weights(self) -> Floats:
        """Each row's total weight in the loss: the user's weight times its copies."""
        return self.rows.weights

    @property
    def volumes(self) -> Floats:
        """Each row's weight times its exposure, or just its weight if there is no exposure."""
        return self.targets[0].totals(self.weights)

    @property
    def counts(self) -> Floats:
        """Each row's number of copies, as an array even if the table has no copies column."""
        return self.rows.counts

    @property
    def lines(self) -> Ints:
        return self.rows.lines

    @property
    def groups(self) -> Ints | None:
        return self.rows.groups

    def fold(
        self,
        read: "Callable[[Dataset], T]",
        merge: Callable[[T, T], T],
        features: Sequence[int] | None = None,
    ) -> T:
        return read(self)

    def in_memory(self, features: Sequence[int] | None = None) -> "Dataset":
        return self

    def grouped(self, name: str, groups: Ints) -> Self:
        rows = dataclasses.replace(self.rows, groups=groups)
        return dataclasses.replace(self, rows=rows, grouping=(name, int(groups.max()) + 1))

    def changed(self, change: "Callable[[Dataset], Dataset]") -> "Dataset":
        return change(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the dataset without its caches and its unread columns."""
        features = tuple(None if _is_unread(values) else values for values in self.features)
        return _rebuilt, (self.schema, features, self.rows, self.line_word)

    @property
    def columns(self) -> list[Floats]:
        return [*self.features, *(target.values for target in self.targets)]

    def blocks(self) -> "Iterator[Dataset]":
        """The rows in runs that fit the processor's cache, unless their losses are coupled."""
        if len(self) <= _BLOCK_ROWS or self.schema.survival is not None:
            yield self
            return
        for start in range(0, len(self), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            features = tuple(one[rows] for one in self.features)
            yield Dataset(self.schema, features, self.rows.take(rows), self.line_word)

    def take(self, rows: Ints, copies: Floats | None = None) -> "Dataset":
        taken = self.rows.take(rows)
        return Dataset(
            self.schema,
            tuple(unread(len(rows)) if _is_unread(one) else one[rows] for one in self.features),
            taken if copies is None else taken.with_copies(copies),
            self.line_word,
        )


def unread(rows: int) -> Floats:
    """An all-NaN placeholder, which takes no memory, for a column that was not read."""
    return np.broadcast_to(np.nan, rows)


def _is_unread(values: Floats) -> bool:
    return values.strides == (0,) and len(values) > 0 and math.isnan(values[0])


def _rebuilt(
    schema: Schema, features: Sequence[Floats | None], rows: Rows, line_word: str
) -> Dataset:
    columns = tuple(unread(len(rows)) if one is None else one for one in features)
    return Dataset(schema, columns, rows, line_word)


def concatenated(parts: Sequence[Dataset]) -> Dataset:
    first = parts[0]
    if len(parts) == 1:
        return first
    columns = [
        unread(sum(map(len, pieces))) if all(map(_is_unread, pieces)) else np.concatenate(pieces)
        for pieces in zip(*(part.features for part in parts), strict=True)
    ]
    rows = Rows.joined([part.rows for part in parts])
    return Dataset(first.schema, tuple(columns), rows, first.line_word)


def checksum_of(part: Dataset) -> int:
    extras = part.targets[0].exposure, part.rows.copies, part.targets[0].offset
    amounts = [one for one in extras if one is not None]
    if (own := part.targets[0].follow_up) is not None:
        parts = own.events.astype(np.float64), own.entries, own.strata
        amounts += [one for one in parts if one is not None]
    columns = part.weights, *part.columns, *amounts
    return _native.checksum([np.ascontiguousarray(one).view(np.uint64) for one in columns])


def extents_of(part: Dataset) -> list[Extent]:
    return [_extent(values) for values in part.columns]


def measured(schema: Schema, parts: Sequence[Sequence[Extent]]) -> Schema:
    """The schema with each column's range and missing count merged from those of the parts."""
    known, split = (*schema.features, *schema.targets), len(schema.features)
    columns = [_measured(column, extents) for column, *extents in zip(known, *parts, strict=True)]
    return replace(schema, features=tuple(columns[:split]), targets=tuple(columns[split:]))


def _extent(values: Floats) -> Extent:
    low = values.min()
    if not math.isnan(low):
        return low, values.max(), 0
    return np.fmin.reduce(values), np.fmax.reduce(values), int(np.isnan(values).sum())


def _measured(column: Column, extents: Sequence[Extent]) -> Column:
    present = [extent for extent in extents if not math.isnan(extent[0])]
    return replace(
        column,
        low=min((float(extent[0]) for extent in present), default=None),
        high=max((float(extent[1]) for extent in present), default=None),
        missing=sum(extent[2] for extent in extents),
    )
