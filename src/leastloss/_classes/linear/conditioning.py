"""Builds a well-conditioned basis that spans the same models as the user's terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from leastloss._arrays import EPSILON, Bools, Floats, Ints
from leastloss._classes.exactness import SAMPLE_ROWS
from leastloss._classes.linear.algebra import CheckTime, Matrix, dense, scaled, submatrix
from leastloss._classes.linear.design import Basis, Design, DesignBlock
from leastloss._classes.linear.factors import Factors
from leastloss._classes.linear.layout import MAX_DENSE_COEFFICIENTS
from leastloss._classes.linear.precision import Combinations
from leastloss._classes.linear.redundancy import Dependence, Redundancies
from leastloss._classes.linear.settings import Regularized
from leastloss._classes.linear.sizes import TermSizes
from leastloss._classes.linear.terms import LinearTerm
from leastloss._data.dataset import Source
from leastloss._errors import InputError

MAX_COEFFICIENTS = 200_000
_MOST_DENSE_LEVELS = 600
_WELL_CONDITIONED = 2e-8  # The least eigenvalue of the columns' correlations.
# Thresholds on a column's Cholesky pivot, tried in turn until the rest are well conditioned.
_PIVOTS = (1e-9, 1e-6, 1e-4, 1e-2, 0.2)
_MOST_ROUNDS = 12
_MOST_INFLATION = 1e6  # The largest variance inflation factor of a sign-constrained coefficient.


@dataclass(frozen=True)
class TermRoles:
    """How a fit treats each term. Every array is by term."""

    signs: Floats  # 1 or -1 where the coefficient must keep that sign.
    is_held: Bools  # Whether it is not fitted at all, as a fixed term is not.
    is_flat: Bools  # Whether a direction holds it at 0 in this fit.
    is_penalized: Bools
    has_prior: Bools  # The weak prior against separation.
    is_credible: Bools


@dataclass(frozen=True)
class Conditioned:
    """A basis for the design matrix, with its Gram matrix and the redundant terms found."""

    basis: Basis
    sizes: TermSizes
    gram: Matrix  # X'WX over the total weight.
    # X'Wy and the mean of y^2, where y is the first target less the design's baseline model.
    moments: tuple[Floats, float]
    findings: Redundancies
    signs: Floats | None = None  # By term: 1 or -1 where the solvers keep a coefficient's sign.
    # The standardized basis before collinear terms were removed, without those under credibility.
    whole: "Conditioned | None" = None

    @property
    def column_signs(self) -> Floats:
        signs = np.zeros(len(self.basis.terms)) if self.signs is None else self.signs
        return np.asarray(np.append(0.0, signs)[self.basis.places])

    @property
    def noise(self) -> float:
        """A bound on the relative rounding error of a column, or of a sum over rows or columns."""
        return (8 + math.sqrt(len(self.sizes.schema.features))) * EPSILON + self.findings.noise

    def without(self, columns: Ints) -> "Conditioned":
        if not len(columns):
            return self
        stays = np.delete(np.arange(self.basis.width), columns)
        gram = submatrix(self.gram, stays)
        moments = self.moments[0][stays], self.moments[1]
        return replace(self, basis=self.basis.without(columns), gram=gram, moments=moments)


def first_basis(
    data: Source, terms: Sequence[LinearTerm], spec: Regularized, equations: int
) -> tuple[Basis, TermSizes]:
    """The initial basis, with every term centred and scaled to within 1; and the terms' sizes."""
    levels = sum(term.kind == "level" for term in terms)
    is_sparse = levels > _MOST_DENSE_LEVELS or (
        levels > 50 and (len(data) * levels > 2e7 or bool(spec.level_priors))
    )
    dense = len(terms) - levels * is_sparse
    if dense * equations > MAX_DENSE_COEFFICIENTS or len(terms) * equations > MAX_COEFFICIENTS:
        raise InputError(
            f"The linear model would have {len(terms) * equations:,} coefficients. The limits are "
            f"{MAX_COEFFICIENTS:,}, and {MAX_DENSE_COEFFICIENTS:,} outside columns of many "
            "categories."
        )
    sizes = TermSizes(terms, data.measured_schema, data.sample(SAMPLE_ROWS, 0))
    centres = np.zeros(len(terms))
    for place, term in enumerate(terms if spec.intercept else ()):
        if is_sparse and any(one.kind == "level" for one in term.factors):
            continue  # Centring would fill in its zeros.
        centres[place] = (
            term.mean if term.is_indicator else _centre(term.mean, sizes.sampled(place + 1))
        )
    half_ranges = np.abs(sizes.ends[1:] - centres[:, None]).max(axis=1, initial=0)
    columns = data.measured_schema.features
    return Basis(
        terms,
        spec.intercept,
        np.arange(len(terms)),
        centres,
        np.where(half_ranges > 1e-280, half_ranges, 1.0),
        is_sparse,
        frozenset(index for index, column in enumerate(columns) if column.missing),
        np.arange(0),
        Combinations.of(np.zeros((0, len(terms) + 1))),
    ), sizes


def _centre(mean: float, sample: Floats) -> float:
    """The mean, or the median if outliers make the mean so large that centring loses digits."""
    low, middle, high = np.sort(sample)[np.array([1, 2, 3]) * len(sample) // 4]
    return mean if abs(mean - middle) <= 1e3 * (high - low) else float(middle)


def well_conditioned(design: Design, sizes: TermSizes, roles: TermRoles) -> Conditioned:
    """A well-conditioned basis for a design that is on the initial basis.

    A nearly collinear term loses its sign constraint, since it does not keep a column of its own.
    Terms under a penalty or a prior always keep their columns, since the penalty is defined on them
    and makes their coefficients unique.
    """
    every = _standardized(design, sizes, roles.is_held)
    whole = every.without(_columns_of(every, roles.is_credible))
    allowed = every.without(_columns_of(every, roles.is_flat))
    own, has_prior = allowed.basis, roles.is_penalized | roles.has_prior | roles.is_credible
    if roles.is_penalized.any() and has_prior[own.kept].all():
        return replace(allowed, signs=roles.signs, whole=whole)
    signs = roles.signs * np.isin(np.arange(len(has_prior)), own.kept)
    while True:
        is_forced = (signs != 0) | has_prior
        conditioned = _independent(design, allowed.without(_columns_of(allowed, is_forced)))
        if not is_forced.any():
            return replace(conditioned, whole=whole)
        is_kept = is_forced[own.kept] | np.isin(own.kept, conditioned.basis.kept)
        kept, centres, scales = (one[is_kept] for one in (own.kept, own.centres, own.scales))
        basis = replace(conditioned.basis, kept=kept, centres=centres, scales=scales)
        if len(basis.replaced):
            conditioned = _measured(replace(design, basis=basis), sizes, conditioned.findings)
        else:
            dropped = np.flatnonzero(~is_kept) + int(own.intercept)
            conditioned = replace(allowed.without(dropped), findings=conditioned.findings)
        free = conditioned.without(_columns_of(conditioned, has_prior))
        inflated = _inflated_columns(free, _columns_of(free, signs != 0), design.check_time)
        if not len(inflated):
            return replace(conditioned, signs=signs, whole=whole)
        signs[free.basis.places[inflated] - 1] = 0


def _columns_of(conditioned: Conditioned, is_chosen: Bools) -> Ints:
    return np.flatnonzero(is_chosen[conditioned.basis.kept]) + int(conditioned.basis.intercept)


def _inflated_columns(conditioned: Conditioned, columns: Ints, check_time: CheckTime) -> Ints:
    """Those of `columns` whose variance inflation factor is above `_MOST_INFLATION`."""
    if not len(columns):
        return columns
    across = dense(
        (conditioned.gram.tocsr() if conditioned.basis.is_sparse else conditioned.gram)[columns]
    ).T
    rest = np.delete(across, columns, axis=0)
    left = across[columns] - rest.T @ Factors(conditioned.without(columns).gram, check_time).solve(
        rest
    )
    values, vectors = np.linalg.eigh(left)
    inflations = np.square(vectors) @ (1 / np.maximum(values, 1e-14))
    return np.asarray(columns[inflations > _MOST_INFLATION])


def _independent(design: Design, conditioned: Conditioned) -> Conditioned:
    """Drops exactly collinear columns, and replaces nearly collinear ones by their residuals."""
    sizes = conditioned.sizes
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        collinear = _collinear_columns(conditioned, design.check_time)
        if not len(collinear):
            break
        sound = conditioned.without(collinear)
        terms = conditioned.basis.places[collinear] - 1
        if sound.basis.width == len(design):  # With a column for each row, any other is dependent.
            return replace(
                sound, findings=conditioned.findings.joined(Redundancies(exact=tuple(terms)))
            )
        if not rounds_left:
            return replace(
                sound, findings=conditioned.findings.joined(Redundancies(undecided=tuple(terms)))
            )
        factors = Factors(sound.gram, design.check_time)
        dependence = Dependence(replace(design, basis=sound.basis), factors, sizes)
        findings, replaced, remainders = dependence.examined(terms)
        conditioned = replace(sound, findings=conditioned.findings.joined(findings))
        if not len(replaced):
            break
        basis = replace(
            sound.basis,
            replaced=np.concatenate([sound.basis.replaced, replaced]),
            remainders=Combinations.stacked([sound.basis.remainders, remainders]),
        )
        conditioned = _measured(replace(design, basis=basis), sizes, conditioned.findings)
    return conditioned


def _measured(design: Design, sizes: TermSizes, findings: Redundancies) -> Conditioned:
    """The design's basis with its Gram matrix and moments, from one pass over the rows."""

    def moments(block: DesignBlock) -> tuple[Matrix, Floats, float]:
        weighted = block.y if block.is_unweighted else block.y * block.weights
        return block.gram(), weighted @ block.x, float(block.y @ weighted)

    gram, cross, squares = design.per_weight(design.for_grams().fold(moments))
    return Conditioned(design.basis, sizes, gram, (cross, squares), findings)


def _standardized(design: Design, sizes: TermSizes, is_held: Bools) -> Conditioned:
    """A basis in which each term has standard deviation 1, without constant or held terms."""
    basis, first = design.basis, int(design.basis.intercept)
    for _ in range(3):
        conditioned = _measured(replace(design, basis=basis), sizes, Redundancies())
        powers = np.array(conditioned.gram.diagonal()[first:])
        means = (
            (conditioned.gram @ np.eye(basis.width, 1))[1:, 0] if first else np.zeros(len(powers))
        )
        # Recentre these, or their variance would cancel away.
        off_centre = means**2 > 0.99 * powers
        centres = basis.centres + np.where(off_centre, means * basis.scales, 0)
        if np.array_equal(centres, basis.centres):
            break
        basis = replace(basis, centres=centres)
    basis, deviations = conditioned.basis, np.sqrt(np.maximum(powers - means**2, 0))
    terms = [
        structs.replace(term, standard_deviation=one)
        for term, one in zip(basis.terms, (deviations * basis.scales).tolist(), strict=True)
    ]
    lows, highs = sizes.ends[1:].T
    is_constant = (lows == highs) & (first or highs == 0)
    is_lost = ~is_constant & (
        (deviations <= 1e-3 * np.sqrt(powers)) | (deviations * basis.scales < 1e-280)
    )
    factors = np.concatenate([np.ones(first), 1 / np.where(is_constant | is_lost, 1, deviations)])
    findings = Redundancies(
        exact=tuple(np.flatnonzero(is_constant & ~is_held)),
        undecided=tuple(np.flatnonzero(is_lost & ~is_held)),
    )
    return Conditioned(
        replace(basis, terms=terms, scales=basis.scales / factors[first:]),
        sizes,
        scaled(conditioned.gram, factors),
        (conditioned.moments[0] * factors, conditioned.moments[1]),
        findings,
    ).without(np.flatnonzero(is_constant | is_lost | is_held) + first)


def _collinear_columns(conditioned: Conditioned, check_time: CheckTime) -> Ints:
    """The columns that are nearly collinear with earlier ones, so spoil the conditioning."""
    basis = conditioned.basis
    last = [*range(int(basis.intercept)), *range(basis.plain_width, basis.width)]
    for pivot in _PIVOTS:
        least = np.full(basis.width, pivot)
        least[: basis.intercept] = _PIVOTS[0]
        factors = Factors(conditioned.gram, check_time, least, last)
        while basis.intercept and 0 in factors.skipped:
            # Some level indicators sum to the intercept's column, which was therefore skipped. Move
            # one of them after it, to be skipped instead.
            parts = np.abs(factors.solve(dense(conditioned.gram @ np.eye(basis.width, 1))[:, 0]))
            parts[last] = -1
            last.append(int(parts.argmax()))
            factors = Factors(conditioned.gram, check_time, least, last)
        if factors.least_eigenvalue > _WELL_CONDITIONED / (100 if basis.is_sparse else 1):
            break
    return factors.skipped
