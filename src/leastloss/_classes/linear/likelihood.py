"""Log loss, by Newton's method.

The bound is the entropy of any probabilities that match the table's class totals along every
column. A Newton step, applied to the probabilities and not to the scores, gives such a set.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from leastloss._arrays import Floats
from leastloss._classes.linear.algebra import (
    Matrix,
    plus_diagonal,
    solver_for,
    variances,
)
from leastloss._classes.linear.design import added
from leastloss._classes.linear.interior import minimize_quadratic
from leastloss._classes.linear.problem import Problem, Solution
from leastloss._classes.linear.scores import Scores
from leastloss._errors import quoted

_TOLERANCE = 1e-9
_SAMPLE_ROWS = 30_000


def fit_likelihood(problem: Problem) -> Solution:
    scores, design = Scores.of(problem), problem.design
    start = np.zeros(scores.free * problem.width)
    if len(start) == 0:
        loss = float(np.log(scores.classes))
        return Solution(scores.by_class(start, problem.width), loss * (1 - 1e-15), 1e-14)
    is_large = len(design) > 4 * _SAMPLE_ROWS and len(start) < _SAMPLE_ROWS / 100
    if is_large:
        # A slight ridge keeps the start finite where only the sample is separable.
        ridge = replace(problem.penalty, l2=problem.penalty.l2 + 1e-6)
        sampled = replace(
            problem, design=design.sample(_SAMPLE_ROWS, problem.budget.seed), penalty=ridge
        )
        start = (
            _Newton(sampled, scores)
            .run(start, 1e-5, certify=False)
            .coefficients[scores.first :]
            .ravel()
        )
    return _Newton(problem, scores).run(start, 1e-6 if is_large else 1e-13)


class _Newton:
    def __init__(self, problem: Problem, scores: Scores) -> None:
        self.problem, self.scores = problem, scores
        self.penalty = problem.penalty.tiled(scores.free)

    def run(self, flat: Floats, small_gain: float, certify: bool = True) -> Solution:
        objective, pull, curvature = self._measured(flat)
        bound, largest_move, stopped = 0.0, 0.0, False
        for _ in range(300):
            step = self._step(flat, pull, curvature)
            gain = pull @ step - (self.penalty.value(flat + step) - self.penalty.value(flat))
            stopped = self.problem.should_stop(objective)
            if gain <= small_gain or stopped:
                if not certify:
                    break
                reached, dual, largest_move = self._certified(flat, step)
                bound = max(bound, dual)
                if stopped or min(objective, reached) - bound <= _TOLERANCE / 8 or gain <= 1e-17:
                    flat = flat + step if reached <= objective + 1e-14 else flat
                    break
            for share in 0.5 ** np.arange(40):
                trial = self._measured(flat + share * step)
                if trial[0] <= objective - 1e-4 * share * gain + 1e-15:
                    break
            else:
                bound = max(bound, self._certified(flat, step)[1])
                break
            flat = flat + share * step
            objective, pull, curvature = trial
        solution = Solution(
            self.scores.by_class(flat, self.problem.width), bound, _TOLERANCE, stopped
        )
        if stopped or not certify or self.penalty:
            return solution
        if largest_move > 0.3:  # The loss has stopped falling, and yet the scores keep moving.
            return replace(
                solution,
                note=(
                    f"The columns separate some rows of {quoted(self.problem.column.name)} "
                    "perfectly, so no finite optimum exists. The loss is at its limit, but some "
                    "coefficients would grow without end; a small l2 penalty gives finite ones."
                ),
            )
        return replace(solution, variances=self._variances(curvature))

    def _measured(self, flat: Floats) -> tuple[float, Floats, Matrix]:
        scores, design = self.scores, self.problem.design

        sums = design.fold(lambda block: scores.measured(block, flat))
        loss, pull, curvature = design.per_weight(sums)
        return loss + self.penalty.value(flat), pull, curvature

    def _step(self, flat: Floats, pull: Floats, curvature: Matrix) -> Floats:
        extra = 2 * self.penalty.l2
        if self.scores.first == 0 and self.problem.design.basis.intercept:
            extra[0] = 1.0  # Only the differences of the intercepts matter, so the first is held.
        matrix = plus_diagonal(curvature, extra)
        if not self.penalty.l1.any():
            return solver_for(matrix)(pull - extra * flat)
        return (
            minimize_quadratic(matrix, pull + curvature @ flat, self.penalty.l1, flat, 1.0) - flat
        )

    def _certified(self, flat: Floats, step: Floats) -> tuple[float, float, float]:
        """The objective after the step, a lower bound, and the most that any score moves."""
        scores, design = self.scores, self.problem.design

        sums, largest_move = design.fold(
            lambda block: scores.stepped(block, flat, step),
            lambda one, other: (added(one[0], other[0]), max(one[1], other[1])),
        )
        after, entropy, pull = design.per_weight(sums)
        bound = entropy - self.penalty.conjugate(pull, flat, 1.0, 1.0) - 1e-13
        return after + self.penalty.value(flat + step), bound, largest_move

    def _variances(self, curvature: Matrix) -> Floats:
        to_user = self.problem.design.basis.to_user
        each = sparse.block_diag([sparse.csr_array(to_user)] * self.scores.free, format="csr")
        flat = variances(each, solver_for(curvature)) / self.problem.design.total_weight
        return self.scores.by_class(flat, to_user.shape[0])
