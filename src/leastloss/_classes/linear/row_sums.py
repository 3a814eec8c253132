"""The sums over rows that standard errors need, which one pass gives with the loss and gradient."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from leastloss._arrays import Floats
from leastloss._classes.linear.algebra import Matrix, weighted_gram
from leastloss._classes.linear.design import Design, DesignBlock
from leastloss._classes.linear.problem import LinearProblem
from leastloss._losses.curved import Curved
from leastloss._losses.smooth import Smooth
from leastloss._schema.columns import Column
from leastloss._schema.targets import Target

MOST_ROBUST_COEFFICIENTS = 2_000


class RowSums(NamedTuple):
    """Totals at one model with one score for each row, in the loss's own units."""

    loss: float
    gradient: Floats
    gradient_size: float  # The sum of the rows' absolute gradients by their scores.
    curvature: Matrix  # The Hessian.
    # The rest are 0 where they are not needed. The first two serve a `Curved` loss.
    information: Matrix  # Fisher's.
    pearson: float
    meat: Matrix

    @classmethod
    def at(cls, problem: LinearProblem, flat: Floats) -> "RowSums":
        loss, design = problem.loss, problem.design
        assert isinstance(loss, Smooth)
        is_robust = problem.wants_errors and can_be_robust(problem, design)
        groups = group_count(design) if is_robust else None
        read = partial(_sums_of, loss, problem.column, flat, problem.wants_errors, groups)
        return cls(*(design if groups else design.for_grams()).fold(read))


@np.errstate(all="ignore")
def _sums_of(
    loss: Smooth,
    column: Column,
    flat: Floats,
    wants_errors: bool,
    groups: int | None,
    block: DesignBlock,
) -> tuple[Matrix, ...]:
    """One block's `RowSums`. With None for `groups`, it leaves out the meat."""
    target, weights = Target(column, block.y, offset=block.offset), block.weights
    scores = loss.row_scores(target, block.x @ flat)
    costs, gradients, observed = loss.expansion(target, scores)
    curvature, amounts = weighted_gram(block.x, observed * weights), gradients * weights
    information, pearson = 0.0, 0.0
    if wants_errors and isinstance(loss, Curved):
        expected = loss.expected_curvatures(column, scores)
        pearson = float(amounts @ (gradients / np.maximum(expected, 1e-300)))
        is_same = np.array_equal(expected, observed)
        information = curvature if is_same else weighted_gram(block.x, expected * weights)
    meat = 0.0 if groups is None else meat_of(block, gradients[None], groups)
    size = np.abs(amounts).sum()
    return costs @ weights, amounts @ block.x, size, curvature, information, pearson, meat


def group_count(design: Design) -> int:
    return design.data.grouping[1] if design.data.grouping else 0


def can_be_robust(problem: LinearProblem, design: Design) -> bool:
    if problem.ridge.levels:  # A sandwich would leave out the variance between those levels.
        return False
    size = design.basis.width * design.equations
    is_long = design.data.sample_size > size
    return 0 < size <= MOST_ROBUST_COEFFICIENTS and is_long and group_count(design) != 1


def meat_of(block: DesignBlock, gradients: Floats, groups: int) -> Matrix:
    """The sandwich's middle: the sum of the gradients' outer products, or their sums by group."""
    assert block.counts is not None
    amounts = gradients * (block.weights if groups else block.weights / np.sqrt(block.counts))
    if len(gradients) == 1 and not groups:
        return weighted_gram(block.x, amounts[0] ** 2)
    row_gradients: Matrix
    if isinstance(block.x, np.ndarray):
        row_gradients = (amounts[:, None, :] * block.x.T).reshape(-1, len(block)).T
    else:
        row_gradients = sparse.hstack(
            [block.x.multiply(one[:, None]) for one in amounts], format="csr"
        )
    if block.groups is None:
        return row_gradients.T @ row_gradients
    places = block.groups, np.arange(len(block))
    return sparse.csr_array((np.ones(len(block)), places), (groups, len(block))) @ sparse.csr_array(
        row_gradients
    )
