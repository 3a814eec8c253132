"""The design matrix, built a block of rows at a time so that it need not fit in memory."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from leastloss._arrays import Floats, Ints
from leastloss._classes.linear.algebra import (
    NARROW,
    STEP_OPERATIONS,
    CheckTime,
    Matrix,
    MixedMatrix,
    ScaledColumns,
    weighted_gram,
)
from leastloss._classes.linear.precision import Combinations
from leastloss._classes.linear.terms import LinearTerm, covered_by_steps, runs_of, slots_of
from leastloss._data.cache import shared_sample
from leastloss._data.dataset import Dataset, Source
from leastloss._schema.targets import Target

T = TypeVar("T")
_BLOCK_ROWS = 8192
_CACHED_CELLS = 1 << 22


@dataclass(frozen=True)
class DesignBlock:
    """A block of design rows. With an exposure, `y` holds rates and `weights` include it."""

    x: Matrix
    y: Floats
    weights: Floats
    is_unweighted: bool = False
    offset: Floats | None = None
    # The remaining fields are the table's own values. `take` and `stacked` drop them.
    features: Sequence[Floats] = ()
    exposure: Floats | None = None
    groups: Ints | None = None
    counts: Floats | None = None  # Each row's copies.
    target: Target | None = None
    related: Ints | None = None  # The same as `groups`, but also set for the rows of a fold.

    def __len__(self) -> int:
        return len(self.y)

    def gram(self) -> Matrix:
        return weighted_gram(self.x, None if self.is_unweighted else self.weights)

    def take(self, rows: Any) -> "DesignBlock":
        offset = None if self.offset is None else self.offset[rows]
        return DesignBlock(
            self.x[rows], self.y[rows], self.weights[rows], self.is_unweighted, offset
        )


def stacked(blocks: Sequence[DesignBlock]) -> DesignBlock:
    if len(blocks) == 1:
        return blocks[0]
    parts = [block.x for block in blocks]
    offsets = [block.offset for block in blocks if block.offset is not None]
    return DesignBlock(
        sparse.vstack(parts, format="csr")
        if any(map(sparse.issparse, parts))
        else np.concatenate([part.T for part in parts], axis=1).T,
        np.concatenate([block.y for block in blocks]),
        np.concatenate([block.weights for block in blocks]),
        offset=np.concatenate(offsets) if offsets else None,
    )


@dataclass(frozen=True)
class Basis:
    """The columns of the solvers' design matrix, and how they relate to the user's terms.

    They are a constant if there is an intercept, then (term - centre) / scale for each term in
    `kept`, then the `remainders`. A remainder replaces a nearly collinear term by its residual on
    the others, computed in twice the usual precision.
    """

    terms: Sequence[LinearTerm]
    intercept: bool
    kept: Ints
    centres: Floats  # `centres` and `scales` have an entry for each kept term.
    scales: Floats
    is_sparse: bool
    with_missing: frozenset[int]  # The columns with missing values.
    replaced: Ints  # The term that each remainder stands in for.
    remainders: Combinations

    @property
    def plain_width(self) -> int:
        return self.intercept + len(self.kept)

    @property
    def width(self) -> int:
        return self.plain_width + len(self.replaced)

    @property
    def places(self) -> Ints:
        """Each column's index among the user's coefficients, where the intercept's is 0."""
        return np.concatenate([np.arange(int(self.intercept)), self.kept + 1, self.replaced + 1])

    def without(self, columns: Ints) -> "Basis":
        stays = np.ones(self.width, bool)
        stays[columns] = False
        plain, extra = stays[int(self.intercept) : self.plain_width], stays[self.plain_width :]
        return replace(
            self,
            kept=self.kept[plain],
            centres=self.centres[plain],
            scales=self.scales[plain],
            replaced=self.replaced[extra],
            remainders=self.remainders.take(extra),
        )

    def matrix(self, features: Sequence[Floats], rows: int) -> Matrix:
        extra = np.zeros((0, rows))
        if len(self.replaced):
            extra = self.remainders.at(self.terms, features, rows).high
        if self.is_sparse:
            return _joined([*self._sparse_parts(features, rows), *extra], rows)
        columns = np.empty((self.width, rows))
        columns[: self.intercept], columns[self.plain_width :] = 1, extra
        body = columns[int(self.intercept) : self.plain_width]
        for index, centre, factor, out in zip(
            self.kept.tolist(), self.centres.tolist(), (1 / self.scales).tolist(), body, strict=True
        ):
            term = self.terms[index]
            np.subtract(term.on(features, term.column in self.with_missing), centre, out=out)
            out *= factor
        return columns.T

    def unbuilt(self, features: Sequence[Floats], rows: int) -> ScaledColumns:
        """The same numbers as `matrix`, for a dense basis with no remainders."""
        terms = [self.terms[at] for at in self.kept.tolist()]
        values = [one.on(features, one.column in self.with_missing) for one in terms]
        if self.intercept:
            values.insert(0, np.ones(rows))
        return ScaledColumns(values, *self._centres_and_factors)

    @functools.cached_property
    def _centres_and_factors(self) -> tuple[Floats, Floats]:
        constant = np.ones(int(self.intercept))
        return np.append(0 * constant, self.centres), np.append(constant, 1 / self.scales)

    @functools.cached_property
    def _groups(self) -> list[tuple[LinearTerm, Ints, Ints]]:
        """The kept terms in groups: the first of each group, and their places and codes."""
        terms, groups = [self.terms[index] for index in self.kept.tolist()], []
        for places in runs_of(terms, range(len(terms))):
            codes = np.array([terms[at].code for at in places])
            groups.append((terms[places[0]], np.array(places), codes))
        return groups

    def _sparse_parts(self, features: Sequence[Floats], rows: int) -> Iterator[Any]:
        """The columns in order: each full one as a vector, and the others as sparse matrices."""
        yield from np.ones((int(self.intercept), rows))
        for term, places, codes in self._groups:
            values = features[term.column]
            if term.kind != "level":
                values = (term.on(features) - self.centres[places]) / self.scales[places]
                is_local = any(one.kind == "level" for one in term.factors)
                yield sparse.csr_array(values[:, None]) if is_local else values
                continue
            by_code = np.full(codes.max() + 2, -1)  # Its last place serves missing values.
            by_code[codes] = np.arange(len(codes))
            found = by_code[slots_of(values, len(by_code) - 1)]
            hits, ends = found[found >= 0], np.append(0, np.cumsum(found >= 0))
            yield sparse.csr_array((1 / self.scales[places][hits], hits, ends), (rows, len(codes)))

    @functools.cached_property
    def to_user(self) -> Any:
        """The matrix that maps the solvers' coefficients to the user's, intercept first."""
        first, count = int(self.intercept), len(self.kept)
        places = np.arange(first, first + count)
        values = [np.ones(first), -self.centres / self.scales, 1 / self.scales]
        rows = [np.zeros(first + count, np.intp), self.kept + 1]
        matrix = sparse.csr_array(
            (
                np.concatenate(values),
                (np.concatenate(rows), np.concatenate([np.arange(first + count), places])),
            ),
            (len(self.terms) + 1, self.plain_width),
        )
        if not len(self.replaced):
            return matrix
        return sparse.hstack([matrix, sparse.csr_array(self.remainders.high.T)], format="csr")

    @functools.cached_property
    def step_sums(self) -> Any:
        """The matrix that adds steps up to their bands' numbers, and leaves all else as it is."""
        covered, size = covered_by_steps(self.terms), len(self.terms) + 1
        further = [(band + 1, at + 1) for at, own in covered.items() for band in own[1:]]
        bands, steps = np.array(further, np.intp).reshape(-1, 2).T
        sums = sparse.csr_array((np.ones(len(further)), (bands, steps)), (size, size))
        return sums + sparse.eye_array(size, format="csr")

    @functools.cached_property
    def to_reported(self) -> Any:
        """Like `to_user`, but to the numbers that get standard errors: bands', and not steps'."""
        return self.step_sums @ self.to_user


def _joined(parts: Sequence[Any], rows: int) -> Matrix:
    """The sparse matrix of these parts side by side, each a vector or a sparse matrix."""
    first, ends = np.zeros(rows, np.int32), np.arange(rows + 1, dtype=np.int32)
    is_full = [isinstance(one, np.ndarray) for one in parts]
    blocks = [
        sparse.csr_array((one, first, ends), (rows, 1)) if full else one
        for one, full in zip(parts, is_full, strict=True)
    ]
    matrix = MixedMatrix(sparse.hstack([sparse.csr_array((rows, 0)), *blocks], format="csr"))
    if any(is_full) and not all(is_full):
        rest = [one for one in parts if not isinstance(one, np.ndarray)]
        is_rest = ~np.repeat(is_full, [one.shape[1] for one in blocks])
        matrix.split = (
            np.array(list(itertools.compress(parts, is_full))).T,
            sparse.hstack(rest, format="csr"),
            np.argsort(np.argsort(is_rest, kind="stable")),
        )
    return matrix


def added(one: Any, other: Any) -> Any:
    return tuple(map(added, one, other)) if isinstance(one, tuple) else one + other


def sums_and_maxima(one: Any, other: Any) -> Any:
    """Merges two (sums, maxima) pairs, adding the sums and keeping the larger maxima."""
    return added(one[0], other[0]), tuple(map(np.maximum, one[1], other[1]))


@dataclass
class Design:
    """One target's design matrix, which solvers read in passes, so its rows may be remote.

    Attributes:
        baseline_model: Coefficients in the user's units. If given, `y` is that model's residual.
        weighted: False gives every row the weight 1.
        equations: How many sets of coefficients a pass works on, which sets the size of a block.
        is_one_block: True keeps all the rows in one block, for a loss that couples them.
        is_built: False gives blocks whose `x` is `ScaledColumns`.
    """

    data: Source
    basis: Basis
    check_time: CheckTime
    target: int = 0
    baseline_model: Floats | None = None
    weighted: bool = True
    equations: int = 1
    is_one_block: bool = False
    is_built: bool = True
    _cached: list[DesignBlock] | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.data)

    @property
    def total_weight(self) -> float:
        return self.data.total_volume if self.weighted else float(len(self.data))

    def fold(self, read: Callable[[DesignBlock], T], merge: Callable[[T, T], T] = added) -> T:
        blocks = functools.partial(
            _blocks,
            self.basis,
            self.target,
            self.baseline_model,
            self.weighted,
            self.is_built,
            self._block_rows,
        )
        if not isinstance(self.data, Dataset):
            self.check_time()
            return self.data.fold(
                lambda part: functools.reduce(merge, map(read, blocks(part))), merge
            )
        if self._cached is None and self._is_kept:
            self._cached = list(self._timed(blocks(self.data)))
        return functools.reduce(merge, map(read, self._timed(self._cached or blocks(self.data))))

    @property
    def _is_kept(self) -> bool:
        """Whether the blocks of a table in memory are kept from one pass to the next."""
        is_small = len(self) * self.basis.width <= _CACHED_CELLS
        return self.is_one_block or self.basis.is_sparse or is_small

    def for_products(self) -> "Design":
        """The design that is fastest for products with vectors."""
        return self if self._is_kept or len(self.basis.replaced) else replace(self, is_built=False)

    def for_grams(self) -> "Design":
        """The design that is fastest for those and for `weighted_gram`."""
        return self.for_products() if self.basis.width <= NARROW else self

    def _timed(self, blocks: Any) -> Iterator[DesignBlock]:
        for block in blocks:
            self.check_time()
            yield block

    @property
    def _block_rows(self) -> int:
        if self.is_one_block:
            return len(self)
        if not self.is_built:
            return int(np.clip(_CACHED_CELLS / 8 / self.basis.width, 1024, 4 * _BLOCK_ROWS))
        if not self.basis.is_sparse:
            pairs = max(self.basis.width * self.equations, 1) ** 2
            return int(np.clip(STEP_OPERATIONS / pairs, 256, _BLOCK_ROWS))
        pairs = ((1 + len(self.data.schema.features)) * self.equations) ** 2
        return int(np.clip(STEP_OPERATIONS / 200 / pairs, 64, 32 * _BLOCK_ROWS))

    def per_weight(self, sums: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(part / self.total_weight for part in sums)

    def whole(self) -> DesignBlock:
        return stacked(self.fold(lambda block: [replace(block, features=())]))

    def block(self) -> DesignBlock:
        """The rows of a design that is one block, with the table's own values."""
        assert self.is_one_block and isinstance(self.data, Dataset)
        return self.fold(lambda block: block)

    def sample(self, rows: int, seed: int) -> "Design":
        return replace(self, data=shared_sample(self.data, rows, seed))


def _blocks(
    basis: Basis,
    target: int,
    baseline_model: Floats | None,
    weighted: bool,
    is_built: bool,
    step: int,
    data: Dataset,
) -> Iterator[DesignBlock]:
    counts = np.broadcast_to(1.0, len(data)) if data.rows.copies is None else data.rows.copies
    for start in range(0, len(data), step):
        rows = slice(start, start + step)
        # The table's own target has its risk sets already.
        own = data.targets[target] if step >= len(data) else data.targets[target].take(rows)
        features = [one[rows] for one in data.features]
        y = own.rates
        if baseline_model is not None and baseline_model[1:].any():
            sums = Combinations.of(baseline_model[None]).at(basis.terms, features, len(y))
            y = (y - sums.high[0]) - sums.low[0]
        elif baseline_model is not None:
            y = y - baseline_model[0]
        yield DesignBlock(
            (basis.matrix if is_built else basis.unbuilt)(features, len(y)),
            y,
            own.totals(data.weights[rows]) if weighted else np.ones(len(y)),
            not weighted or not (data.schema.is_weighted or own.exposure is not None),
            own.offset,
            features,
            own.exposure,
            None if data.grouping is None or data.groups is None else data.groups[rows],
            counts[rows],
            own,
            None if data.groups is None else data.groups[rows],
        )
