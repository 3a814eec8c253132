"""The design matrix, made a block of rows at a time: it never needs to exist whole."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from leastloss._arrays import Floats, Ints
from leastloss._classes.linear.algebra import Matrix, weighted_gram
from leastloss._classes.linear.terms import Term
from leastloss._data.dataset import Dataset, Source

T = TypeVar("T")
_BLOCK_ROWS = 8192
_CACHED_CELLS = 1 << 22


@dataclass(frozen=True)
class Block:
    x: Matrix
    y: Floats
    weights: Floats
    is_unweighted: bool = False

    def __len__(self) -> int:
        return len(self.y)

    def gram(self) -> Matrix:
        return weighted_gram(self.x, None if self.is_unweighted else self.weights)

    def take(self, rows: Any) -> "Block":
        return Block(self.x[rows], self.y[rows], self.weights[rows], self.is_unweighted)


def stacked(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    parts = [block.x for block in blocks]
    return Block(
        sparse.vstack(parts, format="csr")
        if any(map(sparse.issparse, parts))
        else np.concatenate([part.T for part in parts], axis=1).T,
        np.concatenate([block.y for block in blocks]),
        np.concatenate([block.weights for block in blocks]),
    )


@dataclass(frozen=True)
class Basis:
    """The solvers' columns: a constant if there is an intercept, then (term - centre) / scale for
    each term that is `kept`, all times `transform`."""

    terms: Sequence[Term]
    intercept: bool
    kept: Ints
    centres: Floats  # These two are by kept term.
    scales: Floats
    is_sparse: bool
    gappy: frozenset[int]  # The columns with missing values.
    transform: Floats | None = None

    @property
    def width(self) -> int:
        return self.intercept + len(self.kept)

    def keeping(self, places: Ints) -> "Basis":
        return replace(
            self, kept=self.kept[places], centres=self.centres[places], scales=self.scales[places]
        )

    def matrix(self, features: Sequence[Floats], rows: int) -> Matrix:
        if self.is_sparse:
            return self._sparse_matrix(features, rows)
        columns = np.empty((self.width, rows))
        columns[: self.intercept] = 1
        body = columns[int(self.intercept) :]
        for index, centre, out in zip(self.kept.tolist(), self.centres.tolist(), body, strict=True):
            term = self.terms[index]
            np.subtract(term.of(features[term.column], term.column in self.gappy), centre, out=out)
        body *= (1 / self.scales)[:, None]
        return columns.T if self.transform is None else (self.transform.T @ columns).T

    def _sparse_matrix(self, features: Sequence[Floats], rows: int) -> Matrix:
        parts: list[Any] = [sparse.csr_array(np.ones((rows, int(self.intercept))))]
        terms = [self.terms[index] for index in self.kept]
        for (column, kind), group in itertools.groupby(
            range(len(terms)), lambda at: (terms[at].column, terms[at].kind)
        ):
            places = np.array(list(group))
            if kind != "level":
                values = (
                    terms[places[0]].of(features[column]) - self.centres[places]
                ) / self.scales[places]
                parts.append(sparse.csr_array(values[:, None]))
                continue
            codes = np.array([terms[at].code for at in places])
            found = np.minimum(np.searchsorted(codes, features[column]), len(codes) - 1)
            hits = np.flatnonzero(codes[found] == features[column])
            parts.append(
                sparse.csr_array(
                    (1 / self.scales[places][found[hits]], (hits, found[hits])), (rows, len(codes))
                )
            )
        return sparse.hstack(parts, format="csr")

    @functools.cached_property
    def to_user(self) -> Any:
        """Times the solvers' coefficients, it gives the intercept and each term's coefficient."""
        first, count = int(self.intercept), len(self.kept)
        places = np.arange(first, first + count)
        values = [np.ones(first), -self.centres / self.scales, 1 / self.scales]
        rows = [np.zeros(first + count, np.intp), self.kept + 1]
        matrix = sparse.csr_array(
            (
                np.concatenate(values),
                (np.concatenate(rows), np.concatenate([np.arange(first + count), places])),
            ),
            (len(self.terms) + 1, self.width),
        )
        return matrix if self.transform is None else matrix @ self.transform


def added(one: Any, other: Any) -> Any:
    return tuple(map(added, one, other)) if isinstance(one, tuple) else one + other


@dataclass
class Design:
    """One target's rows. Solvers only make passes over them, so they may lie on other machines."""

    data: Source
    basis: Basis
    target: int = 0
    _cached: list[Block] | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.data)

    @property
    def total_weight(self) -> float:
        return self.data.total_weight

    def fold(self, read: Callable[[Block], T], merge: Callable[[T, T], T] = added) -> T:
        basis, target = self.basis, self.target
        if isinstance(self.data, Dataset) and (
            basis.is_sparse or len(self) * basis.width <= _CACHED_CELLS
        ):
            if self._cached is None:
                self._cached = list(_blocks(self.data, basis, target))
            return functools.reduce(merge, map(read, self._cached))
        return self.data.fold(
            lambda part: functools.reduce(merge, map(read, _blocks(part, basis, target))), merge
        )

    def per_weight(self, sums: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(part / self.total_weight for part in sums)

    def whole(self) -> Block:
        return stacked(self.fold(lambda block: [block]))

    def sample(self, rows: int, seed: int) -> "Design":
        return Design(self.data.sample(rows, seed), self.basis, self.target)


def _blocks(data: Dataset, basis: Basis, target: int) -> Iterator[Block]:
    step = 64 * _BLOCK_ROWS if basis.is_sparse else _BLOCK_ROWS
    for start in range(0, len(data), step):
        rows = slice(start, start + step)
        y = data.targets[target].values[rows]
        x = basis.matrix([values[rows] for values in data.features], len(y))
        yield Block(x, y, data.weights[rows], data.schema.weights is None)
