"""Brings Newton's method near the optimum of a long table, with few and cheap passes over it.

A sample gives the start, and then the Hessians, so a pass over all the rows needs only the
gradient. Each such step cuts the error by the sample Hessian's relative error, a few percent.
Nothing here enters a proof.
"""

import contextlib
from dataclasses import replace

import numpy as np
from scipy import linalg

from leastloss._arrays import Floats
from leastloss._budget import OutOfTime
from leastloss._classes.linear.algebra import dense
from leastloss._classes.linear.design import Design, DesignBlock
from leastloss._classes.linear.factors import Factors
from leastloss._classes.linear.newton import SETTLED, Newton
from leastloss._classes.linear.problem import LinearProblem
from leastloss._classes.linear.scores import BlockLoss

_MOST_PASSES = 8
_LONGEST = 8.0  # A first step with a greater `largest_move` needs a line search.
_SLOWEST = 0.25  # If a step is above this share of the last, exact Hessians will do better.


@np.errstate(all="ignore")  # A step that is not finite is not taken.
def approached(
    problem: LinearProblem, scores: BlockLoss, start: Floats, rows: int
) -> tuple[Floats, bool]:
    """Better coefficients by a sample of `rows`, and whether they seem `SETTLED` already."""
    # A slight ridge keeps the start finite where only the sample is separable.
    ridge = replace(problem.penalty, l2=problem.penalty.l2 + 1e-6)
    sample = replace(problem, design=problem.design.sample(rows, problem.budget.seed))
    solution = Newton(replace(sample, penalty=ridge), scores, start).run(2e-5, False)
    flat = before = solution.coefficients[scores.first :].ravel()
    if problem.is_limited or len(problem.design.basis.replaced) or solution.timed_out:
        return flat, False
    last = _LONGEST / _SLOWEST
    with contextlib.suppress(OutOfTime, linalg.LinAlgError):  # The sample may lack a rare level.
        calibration = np.kron(np.eye(scores.free), _calibration(problem, sample.design))
        for done in range(_MOST_PASSES):
            if done < 2:  # Later steps hardly change the Hessian.
                curvature = dense(Newton(sample, scores, flat).measured(scores, flat).curvature)
                factors = Factors(
                    calibration @ curvature @ calibration.T, problem.design.check_time, 1e-6
                )
            if len(factors.skipped) or problem.budget.spent:
                break
            step = factors.solve(_negative_gradient(problem, scores, flat))
            size = problem.largest_move(step)
            if not size <= _SLOWEST * last:
                return (flat if size < last else before), False
            before, flat = flat, flat + step
            if size <= SETTLED or (done and size * size / last <= SETTLED / 2):  # The next will be.
                return flat, True
            last = size
    return flat, False


def _calibration(problem: LinearProblem, sample: Design) -> Floats:
    """The linear map of the sample's rows that gives them the whole table's Gram matrix.

    It takes away the part of a sample Hessian's error that comes from the columns alone.
    """
    grams = problem.gram, sample.fold(DesignBlock.gram) / sample.total_weight
    whole, own = (linalg.cholesky(dense(one), lower=True) for one in grams)
    return np.asarray(linalg.solve_triangular(own.T, whole.T).T)


def _negative_gradient(problem: LinearProblem, scores: BlockLoss, flat: Floats) -> Floats:
    def read(block: DesignBlock) -> Floats:
        gradients = scores.rough_gradients(block, flat)
        return np.concatenate([(one * block.weights) @ block.x for one in gradients])

    design = problem.design.for_products() if scores.free == 1 else problem.design
    gradient = design.fold(read) / design.total_weight + problem.ridge.gradient(flat)
    return np.asarray(-gradient)
