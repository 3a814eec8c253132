"""Corrects robust standard errors that few rows or groups inform.

A robust variance adds up squared residuals by row or by group. If one site alone is treated, its
coefficient fits that site's total exactly, and the variance collapses. The effective number of
groups (Carter, Schnepel and Steigerwald, 2017) measures that for each coefficient: it is
(sum of s)^2 / (sum of s^2), where s is a group's share in the coefficient's variance.
"""

from typing import Any

import numpy as np
from scipy import sparse

from leastloss._arrays import Bools, Floats, Ints
from leastloss._classes.linear.algebra import dense
from leastloss._classes.linear.design import DesignBlock
from leastloss._classes.linear.problem import LinearProblem
from leastloss._classes.linear.wald import ENOUGH, FEWEST_ROWS, widened_multiples

_FEWEST_GROUPS = 3.5  # Below this effective count, no robust error is given.
_MANY_ROWS = 50_000  # With more rows, only 0/1 terms are checked, to save time.
_MANY_TERMS = 50  # With more such terms, only those that hold in fewer rows than this are checked.


def small_sample_corrections(problem: LinearProblem) -> tuple[Bools, tuple[tuple[int, float], ...]]:
    """A mask of robust errors to withhold, and (index, critical value) for wider intervals."""
    data, is_binary = problem.design.data, problem.conditioned.sizes.is_binary
    groups = data.grouping[1] if data.grouping else 0
    is_checked = np.ones(len(is_binary), bool)
    if not groups and data.sample_size > _MANY_ROWS:
        shares = np.array([1.0, *(one.mean for one in problem.design.basis.terms)])
        is_checked = is_binary & (shares < 1)
        if is_checked.sum() > _MANY_TERMS:
            is_checked &= shares * data.sample_size < _MANY_TERMS
    counts = np.full(len(is_binary), np.inf)
    if is_checked.any():
        counts[is_checked] = _effective_counts(problem, np.flatnonzero(is_checked), groups)
    is_withheld = counts < (_FEWEST_GROUPS if groups else FEWEST_ROWS)
    if not groups and data.schema.weights is None:  # No interval rests on the robust errors.
        return is_withheld, ()
    few = np.flatnonzero(~is_withheld & (counts < ENOUGH))
    multiples = widened_multiples(counts[few], groups, data.schema.survival is not None)
    return is_withheld, tuple(zip(few.tolist(), multiples.tolist(), strict=True))


def summing(groups: Ints, amounts: Floats, count: int) -> Any:
    """The matrix that adds rows up by group, each times its amount."""
    return sparse.csr_array((amounts, (groups, np.arange(len(groups)))), (count, len(groups)))


def _effective_counts(problem: LinearProblem, places: Ints, groups: int) -> Floats:
    design = problem.design
    sides = problem.factors.solve(dense(design.basis.to_reported[places].T))
    sides /= np.abs(sides).max(axis=0).clip(1e-300)
    unit, step = design.total_weight / design.data.sample_size, 4_000_000 // len(places)

    mean_volume = design.data.mean_volume

    def read(block: DesignBlock) -> Any:
        assert block.counts is not None
        each = block.weights / block.counts / unit
        if block.exposure is not None:  # A rate's variance falls with its exposure.
            each = each / np.sqrt(block.exposure / mean_volume)
        total: Any = sparse.csr_array((groups, len(places))) if groups else 0.0
        for rows in (slice(start, start + step) for start in range(0, len(block), step)):
            shares, counts = (
                np.square((block.x[rows] @ sides) * each[rows, None]),
                block.counts[rows],
            )
            if block.groups is None:
                total = total + np.array([counts @ shares, counts @ np.square(shares)])
                continue
            own, members = np.unique(block.groups[rows], return_inverse=True)
            sums = summing(members, counts, len(own)) @ shares
            total = total + summing(own, np.ones(len(own)), groups) @ sparse.csr_array(sums)
        return total

    sums = design.fold(read)
    total, squares = (sums.sum(axis=0), sums.power(2).sum(axis=0)) if groups else sums
    with np.errstate(all="ignore"):
        return np.asarray(np.where(squares > 0, total**2 / squares, np.inf))
