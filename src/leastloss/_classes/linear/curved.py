"""Newton's method for any loss with a link, a gradient, a curvature and a dual."""

import contextlib
import operator

import numpy as np

from leastloss._arrays import Floats
from leastloss._budget import OutOfTime
from leastloss._classes.linear.algebra import Matrix, plus_diagonal, weighted_gram
from leastloss._classes.linear.design import Block
from leastloss._classes.linear.interior import minimize_quadratic
from leastloss._classes.linear.problem import Problem, Solution
from leastloss._losses.base import Predictions
from leastloss._losses.capabilities import Curved
from leastloss._losses.links import LINKS, offsets_of
from leastloss._schema.targets import Target

_MOST_STEPS = 100
_REACH = 1e3  # On standardized columns, how far from the fit the bound allows for rounding.


def fit_curved(problem: Problem) -> Solution:
    loss, design, penalty = problem.loss, problem.design, problem.penalty
    assert isinstance(loss, Curved)
    link = LINKS[loss.link]

    def scores_of(block: Block, at: Floats) -> Floats:
        offset = problem.offset
        added = 0 if offset is None else offsets_of(loss.link, block.features[offset])
        return np.asarray(block.x @ at + added)

    def objective_at(at: Floats) -> float:
        def read(block: Block) -> float:
            with np.errstate(all="ignore"):  # A step that overflows is halved.
                predictions = Predictions(link.prediction(scores_of(block, at)))
                return float(
                    loss.costs(Target(problem.column, block.y), predictions) @ block.weights
                )

        return float(design.fold(read, operator.add)) / design.total_weight + penalty.value(at)

    def newton_step(at: Floats) -> Floats:
        def read(block: Block) -> tuple[Floats, Matrix]:
            gradients, curvatures = loss.derivatives(block.y, scores_of(block, at))
            return -(gradients * block.weights) @ block.x, weighted_gram(
                block.x, curvatures * block.weights
            )

        pull, curvature = design.per_weight(design.fold(read))
        matrix, spent = plus_diagonal(curvature, 2 * penalty.l2), lambda: problem.budget.spent
        linear = pull + curvature @ at
        return (
            minimize_quadratic(matrix, linear, penalty.l1, at, 1.0, design.check_time, spent) - at
        )

    def bound_at(at: Floats, objective: float) -> float:
        """The gradients after one more step balance every column, so they are a dual point."""
        step = newton_step(at)

        def read(block: Block) -> tuple[float, Floats, Floats]:
            scores = scores_of(block, at)
            gradients, curvatures = loss.derivatives(block.y, scores)
            duals = gradients + curvatures * (block.x @ step)
            value = (loss.dual(block.y, duals) + duals * scores) @ block.weights
            weighted = duals * block.weights
            return float(value), -weighted @ block.x, np.abs(weighted) @ abs(block.x)

        value, pull, sizes = design.per_weight(design.fold(read))
        reach = penalty.reach(objective) if penalty else 0.0
        change = penalty.least_change(at, pull, problem.shape.noise * sizes, reach, _REACH)
        return float(value * (1 - problem.shape.noise) + change)

    at, bound, timed_out = np.zeros(problem.width), 0.0, True
    objective = objective_at(at)
    with contextlib.suppress(OutOfTime):
        for _ in range(_MOST_STEPS):
            step = newton_step(at)
            trials = (at + step / 2**halvings for halvings in range(60))
            lower = next((one for one in trials if objective_at(one) < objective), None)
            if lower is None or problem.should_stop(objective):
                break
            at, objective = lower, objective_at(lower)
        bound, timed_out = bound_at(at, objective), problem.budget.spent
    return Solution(at[None], objective, bound, timed_out)
