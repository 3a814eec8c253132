"""Gives a category's levels a common normal prior, and estimates its variance within the fit."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from leastloss._arrays import Floats
from leastloss._budget import Budget, OutOfTime
from leastloss._classes.additive.binning import Binning
from leastloss._classes.additive.candidates import TermBlock
from leastloss._classes.additive.elimination import LevelSums, within_levels
from leastloss._classes.additive.free_terms import no_term
from leastloss._classes.additive.newton import Newton
from leastloss._classes.additive.problem import AdditiveProblem, Point, scores_of, start_for
from leastloss._classes.additive.settings import Shrinkage
from leastloss._classes.credibility import (
    WorkingModel,
    estimated_variances,
    is_overdispersed,
    poisson_sums,
)
from leastloss._classes.group_dispersion import GroupSums, group_dispersions
from leastloss._data.dataset import Dataset
from leastloss._losses.curved import Curved

_MOST_ROUNDS, _SETTLED = 10, 5e-3
_RIGID = 1e9  # The ridge that stands for a variance of 0 until the estimate settles.


def credible_block(binning: Binning, moments: Floats, is_largest: bool) -> TermBlock:
    """An indicator for each bin, with a prior. The largest column's tables are sparse."""
    from scipy import sparse

    count = binning.size
    tables: Any = sparse.eye_array(count, format="csr") if is_largest else np.eye(count)
    zeros, ones = np.zeros(count), np.ones(count)
    block = TermBlock(binning, tables, zeros, ones, zeros, zeros, moments, no_term)
    return replace(block, ridge=_RIGID, held=np.arange(count), is_credible=True)


def with_shrinkage(problem: AdditiveProblem, found: Mapping[int, Shrinkage]) -> AdditiveProblem:
    """The problem with these priors. A column whose variance is 0 has no terms."""
    blocks = []
    for block in problem.blocks:
        if not block.is_credible:
            blocks.append(block)
        elif weight := found[block.binning.axes[0].column].weight:
            blocks.append(replace(block, ridge=weight / problem.response.prior_unit))
    return replace(problem, blocks=blocks)


def estimated_shrinkage(
    problem: AdditiveProblem, fit: Callable[[AdditiveProblem, Point], Point], budget: Budget
) -> tuple[dict[int, Shrinkage], AdditiveProblem, Point, bool]:
    """Alternates between `fit` and REML.

    Returns each column's prior, the last problem and its fit, and whether time ran out.
    """
    response, rows = problem.response, problem.data.sample_size
    known, point, was_stopped = (
        response.known_dispersion(problem.data),
        start_for(problem, None),
        False,
    )
    columns = [one.binning.axes[0].column for one in problem.blocks if one.is_credible]
    found = dict.fromkeys(columns, Shrinkage(0.0, 0.0))
    # If every row has the same outcome, no level differs.
    for done in range(_MOST_ROUNDS if response.start()[1].any() else 0):
        blocks = _credible_blocks(problem)
        try:  # The first estimate needs only sums by level, and there is no model without it.
            own = budget if done else Budget.start(None, 1)
            own.check_time()
            if done and known is not None and _are_overdispersed_counts(problem, point, known):
                known = None
            variances, dispersions = estimated_variances(_working_model(problem, point, known, own))
        except OutOfTime:
            was_stopped = True
            break
        pairs = zip(variances.tolist(), dispersions.tolist(), strict=True)
        ridges = [dispersion / (one * rows) if one > 0 else 0.0 for one, dispersion in pairs]
        found = {
            block.binning.axes[0].column: Shrinkage(
                variance * response.score_unit**2, ridge * response.prior_unit
            )
            for block, variance, ridge in zip(blocks, variances.tolist(), ridges, strict=True)
        }
        ridges = [one or _RIGID for one in ridges]
        if done and np.allclose(ridges, [one.ridge for one in blocks], rtol=_SETTLED, atol=0):
            break
        problem = problem.with_blocks(
            {one: replace(one, ridge=ridge) for one, ridge in zip(blocks, ridges, strict=True)}
        )
        point = fit(problem, problem.point(point.coefficients, np.ones(problem.costs.shape, bool)))
    return found, problem, point, was_stopped


def _credible_blocks(problem: AdditiveProblem) -> list[TermBlock]:
    """The blocks with a prior, in the order of a working model's columns."""
    blocks = (one for one in problem.blocks if one.is_credible)
    return sorted(blocks, key=lambda one: one is not problem.level_block)


def _are_overdispersed_counts(problem: AdditiveProblem, point: Point, dispersion: float) -> bool:
    """Whether the target is counts that vary about this fit more than Poisson counts would."""
    response, tables = problem.response, problem.tables(point.coefficients)
    if not isinstance(response.loss, Curved):
        return False

    def read(part: Dataset) -> Floats:
        # In units of Poisson's dispersion, a row's curvature is its expected count.
        means = response.curvatures(part, scores_of(part, tables, 1))[0] / dispersion
        return poisson_sums(part.targets[response.target].values - means, means, part.counts)

    return is_overdispersed(problem.data.fold(read, np.add))


def _working_model(
    problem: AdditiveProblem, point: Point, dispersion: float | None, budget: Budget
) -> WorkingModel:
    """The normal equations for the working residuals plus what the levels add."""
    problem = replace(problem, response=problem.response.with_expected_curvatures())
    response, data, coefficients = problem.response, problem.data, point.coefficients[0]
    is_used = (coefficients != 0) | (problem.costs[0] == 0)
    places, tables = np.flatnonzero(is_used & ~problem.is_level), problem.tables(point.coefficients)
    sums = LevelSums.of(problem, point.coefficients, places, data)
    sample = Newton(problem, budget).hessian_sample()
    gram = within_levels(problem, point.coefficients, sums, sample, budget)
    gram += sums.means @ sums.crossed.T

    binnings = [cast(Binning, one.binning) for one in _credible_blocks(problem)]
    row_weight = data.row_weight

    def read(part: Dataset) -> tuple[float, list[GroupSums]]:
        scores = scores_of(part, tables, 1)
        gradients = response.costs_and_gradients(part, scores)[1][0]
        curvatures = np.maximum(response.curvatures(part, scores)[0], 1e-300)
        squares = float(np.square(gradients) / curvatures @ part.weights)
        if part.groups is None:
            return squares, []
        amounts = [one * part.weights / row_weight for one in (gradients, curvatures)]
        return squares, [
            GroupSums.of(part.groups, one.on(part)[0], one.size, *amounts) for one in binnings
        ]

    part_squares, group_sums = zip(*data.map(read), strict=True)
    by_groups = group_dispersions(group_sums, [one.size for one in binnings])

    residuals = problem.priors(point.coefficients)[1][0] - point.gradient[0]
    dense = (coefficients * problem.is_credible)[places]
    levels, by_level = (sums.rotated(one[problem.is_level]) for one in (coefficients, residuals))
    dense_sums = gram @ dense + sums.crossed @ levels + residuals[places]
    level_sums = dense @ sums.crossed + sums.diagonal * levels + by_level
    squares = sum(part_squares) / data.total_weight + dense @ dense_sums
    squares += levels @ level_sums + residuals @ (coefficients * problem.is_credible)
    others = [
        np.flatnonzero(problem.owners[places] == at)
        for at, block in enumerate(problem.blocks)
        if block.is_credible and block is not problem.level_block
    ]
    rows = data.sample_size
    gram, crossed, diagonal, dense_sums, level_sums = (
        rows * one for one in (gram, sums.crossed, sums.diagonal, dense_sums, level_sums)
    )
    return WorkingModel(
        gram,
        crossed,
        diagonal,
        dense_sums,
        level_sums,
        rows * squares,
        rows,
        others,
        dispersion,
        by_groups,
    )
