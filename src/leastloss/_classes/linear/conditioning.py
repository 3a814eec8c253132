"""Scales the columns, finds the redundant ones, and gives the solvers a well-conditioned basis."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from scipy import linalg

from leastloss._arrays import Floats, Ints
from leastloss._classes.linear.algebra import EPSILON, Matrix, plus_diagonal, scaled, sparse_factors
from leastloss._classes.linear.design import Basis, Block, Design
from leastloss._classes.linear.spec import Linear
from leastloss._classes.linear.terms import terms_for
from leastloss._data.dataset import Source
from leastloss._errors import InputError

MAX_DENSE_COEFFICIENTS = 5_000
MAX_COEFFICIENTS = 200_000
_WELL_CONDITIONED = 1e-7  # The least eigenvalue of the columns' correlations.


@dataclass(frozen=True)
class Conditioned:
    basis: Basis
    gram: Matrix  # X'WX over the total weight.
    # X'W(y - level) and the mean of (y - level)^2, for the first target.
    moments: tuple[Floats, float] | None
    level: float

    @property
    def redundant(self) -> list[int]:
        return sorted(set(range(len(self.basis.terms))) - set(self.basis.kept.tolist()))


def conditioned(data: Source, spec: Linear, equations: int, level: float) -> Conditioned:
    basis = _first_basis(data, spec, equations)
    first = int(spec.intercept)

    def moments(block: Block) -> tuple[Matrix, Floats, float]:
        y = block.y - level
        weighted = y if block.is_unweighted else y * block.weights
        return block.gram(), block.x.T @ weighted, float(y @ weighted)

    design = Design(data, basis)
    gram, cross, squares = design.per_weight(design.fold(moments))
    powers = np.array(gram.diagonal()[first:])
    means = (gram @ np.eye(basis.width, 1))[1:, 0] if spec.intercept else 0.0
    spreads = np.sqrt(np.maximum(powers - means**2, 0))
    terms = [
        structs.replace(term, spread=float(one))
        for term, one in zip(basis.terms, spreads * basis.scales, strict=True)
    ]
    varied = np.flatnonzero(spreads > 1e-7 * np.sqrt(powers))
    factors = np.concatenate([np.ones(first), 1 / np.where(spreads > 0, spreads, 1)])
    basis = replace(basis, terms=terms, scales=basis.scales / factors[first:])
    result = _keeping(
        Conditioned(basis, scaled(gram, factors), (cross * factors, squares), level), varied
    )
    if spec.l1 or spec.l2 or result.basis.width == 0:
        return result  # A penalty is defined on these columns, and settles their redundancies.
    return _sparse_full_rank(result) if basis.is_sparse else _dense_full_rank(data, result)


def _first_basis(data: Source, spec: Linear, equations: int) -> Basis:
    terms = terms_for(data, spec.intercept)
    columns = data.measured_schema.features
    levels = sum(term.kind == "level" for term in terms)
    is_sparse = levels > 600 or (levels > 50 and len(data) * levels > 2e7)
    dense = len(terms) - levels * is_sparse
    if dense * equations > MAX_DENSE_COEFFICIENTS or len(terms) * equations > MAX_COEFFICIENTS:
        raise InputError(
            f"The linear model would have {len(terms) * equations:,} coefficients. The limits are "
            f"{MAX_COEFFICIENTS:,}, and {MAX_DENSE_COEFFICIENTS:,} outside columns of many "
            "categories."
        )
    centres, scales = np.zeros(len(terms)), np.ones(len(terms))
    for place, term in enumerate(terms):
        if spec.intercept and not (is_sparse and term.is_indicator):
            centres[place] = term.mean
        if not term.is_indicator:
            ends = np.array([columns[term.column].low, columns[term.column].high], np.float64)
            reach = np.abs(term.of(ends) - centres[place]).max()
            scales[place] = reach if reach > 1e-150 else 1.0
    gappy = frozenset(index for index, column in enumerate(columns) if column.missing)
    return Basis(terms, spec.intercept, np.arange(len(terms)), centres, scales, is_sparse, gappy)


def _keeping(old: Conditioned, places: Ints) -> Conditioned:
    first = int(old.basis.intercept)
    columns = np.concatenate([np.arange(first), places + first])
    gram = (old.gram.tocsr() if old.basis.is_sparse else old.gram)[columns][:, columns]
    moments = old.moments and (old.moments[0][columns], old.moments[1])
    return Conditioned(old.basis.keeping(places), gram, moments, old.level)


def _sparse_full_rank(full: Conditioned) -> Conditioned:
    gram, first = full.gram.tocsr(), int(full.basis.intercept)
    if first:
        # Without this, elimination could find the constant redundant in place of a term.
        while True:
            pivots = _pivots(gram)
            if pivots[0] > 1e-9 or not (pivots <= 1e-9).any():
                break
            # The constant is a sum of terms: drop the largest of them.
            null = sparse_factors(plus_diagonal(gram, np.full(gram.shape[0], 1e-13))).solve(
                np.eye(gram.shape[0], 1)
            )
            full = _keeping(
                full, np.delete(np.arange(gram.shape[0] - 1), np.abs(null[1:]).argmax())
            )
            gram = full.gram
    else:
        pivots = _pivots(gram)
    return _keeping(full, np.flatnonzero(pivots[first:] > 1e-9))


def _pivots(gram: Matrix) -> Floats:
    factors = sparse_factors(plus_diagonal(gram, 1e-14 * gram.diagonal()))
    return np.asarray(factors.U.diagonal()[factors.perm_c] / gram.diagonal())


def _dense_full_rank(data: Source, full: Conditioned) -> Conditioned:
    if linalg.eigvalsh(full.gram, subset_by_index=(0, 0))[0] > _WELL_CONDITIONED:
        return full
    basis, first = full.basis, int(full.basis.intercept)

    def triangle(rows: Floats) -> Floats:
        return np.asarray(np.linalg.qr(rows, mode="r"))

    upper = Design(data, basis).fold(
        lambda block: triangle(block.x * np.sqrt(block.weights)[:, None]),
        lambda one, other: triangle(np.vstack([one, other])),
    ) / np.sqrt(data.total_weight)
    # The constant, and then earlier columns, win ties for being kept.
    preference = np.linspace(1.001, 1, basis.width)
    pivoted, order = linalg.qr(upper * preference, mode="r", pivoting=True)
    # A column far from zero carries rounding errors that are large beside its spread.
    offset = np.abs(basis.centres / basis.scales).max(initial=0)
    noise = min(1e-11, EPSILON * (50 * np.sqrt(basis.width) + 8 * offset))
    columns = np.sort(order[: int((np.abs(pivoted.diagonal()) > noise).sum())])
    kept = _keeping(full, columns[first:] - first)
    if linalg.eigvalsh(kept.gram, subset_by_index=(0, 0))[0] > _WELL_CONDITIONED:
        return kept
    upper = triangle(upper[:, columns])
    upper *= np.sign(upper.diagonal())[:, None]
    transform = linalg.solve_triangular(upper, np.eye(len(columns)))
    return Conditioned(
        replace(kept.basis, transform=transform), np.eye(len(columns)), None, full.level
    )
