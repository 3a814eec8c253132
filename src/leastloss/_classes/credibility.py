"""Estimates the variance of a category's levels by restricted maximum likelihood (REML).

The loss is replaced by its second-order expansion at the current fit. Under squared loss that is
exact. Under the others it is the Laplace form, and a class refits and asks again until it settles.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from leastloss._arrays import Floats, Ints

# The ratios that are tried first, as powers of 10 times the one at which an average level gets half
# its weight from its own rows.
_GRID = np.arange(-4.0, 13.0)
_MOST_SWEEPS = 20
_NEARBY = 0.2  # An earlier estimate is first improved within this many powers of 10.
# Counts are overdispersed if their variance is this many times their mean, and beyond chance.
_OVERDISPERSED, _BEYOND_CHANCE = 1.1, 4.0


def poisson_sums(residuals: Floats, means: Floats, copies: Floats) -> Floats:
    """The sum of the squared residuals, and its mean and variance if the counts are Poisson."""
    return np.array([copies @ one for one in (residuals**2, means, means + 2 * means**2)])


def is_overdispersed(sums: Floats) -> bool:
    """Whether counts with these `poisson_sums` clearly vary more than Poisson counts would."""
    squares, means, noise = sums.tolist()
    return bool(squares > max(_OVERDISPERSED * means, means + _BEYOND_CHANCE * math.sqrt(noise)))


@dataclass(frozen=True)
class WorkingModel:
    """The normal equations of a weighted least-squares fit, with a term for every level.

    The column with most levels is kept apart, since its block of X'WX is diagonal. All the other
    terms are dense: the intercept, the ordinary terms, and any other column's levels. W is such
    that a row's working response z has the variance dispersion / W.

    Attributes:
        gram, crossed, diagonal: X'WX for dense by dense terms, dense by levels, and levels.
        dense_sums, level_sums: X'Wz.
        squares: z'Wz. For precision, take any fit without the levels out of z first.
        rows: The number of rows.
        others: For each other column with credibility, the places of its levels among dense terms.
        dispersion: 1 for counts and classes, or None if it is to be estimated.
        by_groups: If rows are related, each column's dispersion between the groups within its
            levels, the diagonal block's first.
    """

    gram: Floats
    crossed: Floats
    diagonal: Floats
    dense_sums: Floats
    level_sums: Floats
    squares: float
    rows: float
    others: Sequence[Ints] = ()
    dispersion: float | None = None
    by_groups: Sequence[float] = ()

    @cached_property
    def _free(self) -> Ints:
        """The dense terms with no prior, without those that the others determine."""
        from scipy.linalg import lapack

        is_free = self.gram.diagonal() > 0
        for places in self.others:
            is_free[places] = False
        free = np.flatnonzero(is_free)
        sizes = np.sqrt(self.gram.diagonal()[free])
        if len(free) == 0:
            return free
        scaled = self.gram[np.ix_(free, free)] / np.outer(sizes, sizes)
        _, pivots, rank, _ = lapack.dpstrf(scaled, tol=1e-10)
        return np.asarray(np.sort(free[pivots[:rank] - 1]))

    @cached_property
    def _terms(self) -> Ints:
        return np.concatenate([self._free, *self.others]).astype(np.intp)

    @cached_property
    def _crossed(self) -> Any:
        """The rows of `crossed` for `_terms`. They are sparse if most levels never meet."""
        from scipy import sparse

        crossed = self.crossed[self._terms]
        return (
            sparse.csr_array(crossed) if np.count_nonzero(crossed) < crossed.size / 10 else crossed
        )

    def _eliminated(self, ratios: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The normal equations, reduced to the dense terms in units of their priors' deviations.

        Returns their Cholesky factor, the right side solved by it, those units, and the inverse of
        the diagonal block.
        """
        from scipy import linalg

        terms, crossed = self._terms, self._crossed
        counts = [len(self._free), *map(len, self.others)]
        roots = np.repeat(np.sqrt([1.0, *ratios[1:]]), counts)
        shrunk = ratios[0] / (1 + ratios[0] * self.diagonal)
        schur = self.gram[np.ix_(terms, terms)] - (crossed * shrunk) @ crossed.T
        schur = schur * np.outer(roots, roots) + np.diag(np.arange(len(terms)) >= counts[0])
        sums = roots * (self.dense_sums[terms] - crossed @ (shrunk * self.level_sums))
        lower = np.linalg.cholesky(schur)
        solved = linalg.solve_triangular(lower, sums, lower=True) if len(terms) else sums
        return lower, solved, roots, shrunk

    def solution(self, ratios: Floats) -> tuple[Floats, Floats]:
        """The coefficients of the dense terms and of the diagonal block, at these ratios."""
        from scipy import linalg

        lower, solved, roots, shrunk = self._eliminated(ratios)
        coefficients = np.zeros(len(self.gram))
        if len(solved):
            coefficients[self._terms] = roots * linalg.solve_triangular(lower.T, solved)
        return coefficients, shrunk * (self.level_sums - coefficients @ self.crossed)

    def criterion(self, ratios: Floats) -> tuple[float, float]:
        """Minus twice the restricted log likelihood, and the dispersion.

        A ratio is a column's variance over the dispersion. That of the diagonal block comes first.
        """
        try:
            lower, solved, _, shrunk = self._eliminated(ratios)
        except np.linalg.LinAlgError:
            return math.inf, math.nan
        squares = float(self.squares - shrunk @ self.level_sums**2 - solved @ solved)
        volume = np.log1p(ratios[0] * self.diagonal).sum() + 2 * np.log(lower.diagonal()).sum()
        if self.dispersion is not None:
            return float(squares / self.dispersion + volume), self.dispersion
        freedom = max(self.rows - len(self._free), 1.0)
        squares = max(squares, 1e-14 * self.squares, 1e-300)
        return float(freedom * math.log(squares) + volume), float(squares / freedom)


def estimated_variances(
    model: WorkingModel, start: Floats | None = None, check_time: Callable[[], None] = lambda: None
) -> tuple[Floats, Floats]:
    """Each column's variance and dispersion, the diagonal block's first. None is below 0.

    The dispersion is the rows' own, unless that between the groups is larger.
    `start` has the ratios from a similar model, which saves most of the search.
    """
    sizes = [model.diagonal, *(model.gram.diagonal()[places] for places in model.others)]
    units = np.array([len(one) / one.sum() if one.sum() > 0 else 0.0 for one in sizes])
    ratios = units.copy() if start is None or not start.any() else start.copy()
    for sweep in range(_MOST_SWEEPS if model.others else 1):
        before, is_near = ratios.copy(), sweep > 0 or (start is not None and bool(start.any()))
        for at, unit in enumerate(units.tolist()):
            ratios[at] = _best_ratio(model, ratios, at, unit, is_near, check_time)
        if np.allclose(ratios, before, rtol=1e-5, atol=0):
            break
    dispersions = np.full(len(ratios), model.criterion(ratios)[1])
    for at, dispersion in enumerate(model.by_groups):
        if dispersion > dispersions[at]:
            # At a given dispersion the squares add only a constant.
            grouped = replace(model, dispersion=dispersion, squares=0.0)
            ratios[at] = _best_ratio(grouped, ratios, at, float(units[at]), False, check_time)
            dispersions[at] = dispersion
    return ratios * dispersions, dispersions


def _best_ratio(
    model: WorkingModel,
    ratios: Floats,
    at: int,
    unit: float,
    is_near: bool,
    check_time: Callable[[], None],
) -> float:
    from scipy import optimize

    def criterion(power: float) -> float:
        check_time()
        return model.criterion(np.where(np.arange(len(ratios)) == at, unit * 10**power, ratios))[0]

    # The variance is 0 unless the rows prefer another by more than rounding error.
    to_beat = criterion(-math.inf) - 1e-9 * (1 + model.rows)
    if is_near and ratios[at] * unit > 0:
        last = math.log10(ratios[at] / unit)
        near = last - _NEARBY, last + _NEARBY
        found = optimize.minimize_scalar(criterion, bounds=near, options={"xatol": 1e-7})
        if abs(found.x - last) < 0.9 * _NEARBY and found.fun < to_beat and found.x < _GRID[-1]:
            return float(unit * 10**found.x)
    values = [criterion(power) for power in _GRID]
    best = int(np.argmin(values))
    if values[best] >= to_beat:
        return 0.0
    bounds = _GRID[best] - 1, min(_GRID[best] + 1, _GRID[-1])
    found = optimize.minimize_scalar(criterion, bounds=bounds, options={"xatol": 1e-9})
    return float(unit * 10**found.x)
