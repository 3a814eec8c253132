"""Fits one target: picks the solver for the loss, and refines its result on the residuals."""

import contextlib
import math
from dataclasses import dataclass, field, replace

import numpy as np

from leastloss._arrays import Floats
from leastloss._budget import OutOfTime
from leastloss._classes.linear import least_squares, likelihood, quantile
from leastloss._classes.linear.precision import error_share
from leastloss._classes.linear.problem import LinearProblem, Solution
from leastloss._classes.linear.standard_errors import Variances, has_sampling_weights, variances_of
from leastloss._classes.task import Task
from leastloss._losses.base import Form
from leastloss._optimizers import Gradient, Local

_MOST_ROWS_TO_PROVE_UNASKED = 400
_MOST_ROUNDS = 5
_BY_NEWTON = (Form.LIKELIHOOD, Form.CURVED, Form.PARTIAL_LIKELIHOOD)


@dataclass(frozen=True)
class TargetFit:
    """One target's solution, with its coefficients in the user's units, penalty and variances."""

    solution: Solution
    user_coefficients: Floats  # A row for each equation, with the intercept first.
    penalty: float
    variances: Variances = field(default_factory=Variances)


def fit_target(problem: LinearProblem, task: Task) -> TargetFit:
    """Fits one target, and rescales its objective from per exposure to per weight."""
    target_fit, volume = _solved(problem, task), task.source.mean_volume
    own = target_fit.solution
    solution = replace(
        own,
        objective=volume * own.objective,
        bound=volume * own.bound,
        ordinary=own.ordinary and volume * own.ordinary,
        history=[volume * one for one in own.history],
    )
    return replace(target_fit, solution=solution, penalty=volume * target_fit.penalty)


def _solved(problem: LinearProblem, task: Task) -> TargetFit:
    # Some solvers are imported on use, since HiGHS is slow to load.
    form, optimizer = problem.loss.form, task.optimizer
    if isinstance(optimizer, Gradient):
        return _by_descent(problem, task, optimizer)
    if form is Form.DECISIONS:
        from leastloss._classes.linear.decisions import fit_decisions

        asked = 0 if isinstance(optimizer, Local) else np.inf
        most_rows = _MOST_ROWS_TO_PROVE_UNASKED if task.is_automatic else asked
        return _in_user_units(problem, fit_decisions(problem, most_rows))
    target_fit = _exactly(problem)
    if not problem.wants_errors:
        return target_fit
    try:
        return replace(target_fit, variances=variances_of(problem, target_fit.solution))
    except OutOfTime:
        is_unscaled = form is Form.CURVED or has_sampling_weights(problem)
        plain = None if is_unscaled else target_fit.solution.variances
        return replace(target_fit, variances=Variances(plain, timed_out=True))


def _by_descent(problem: LinearProblem, task: Task, settings: Gradient) -> TargetFit:
    from leastloss._classes.linear.descent import Descent
    from leastloss._classes.linear.descent_tracing import path_of

    descent = Descent(problem, settings)
    solution, optimum = descent.run(), None
    if problem.loss.form is not Form.OTHER:
        with contextlib.suppress(OutOfTime):  # Solve exactly too, for the bound.
            solved = _exactly(problem)
            exact = solved.solution
            ordinary = min(exact.objective, exact.ordinary or math.inf)
            solution = replace(
                solution, bound=exact.bound, ordinary=ordinary, unbounded=exact.unbounded
            )
            if not exact.timed_out and (exact.unbounded is None or not exact.unbounded.any()):
                optimum = solved.user_coefficients[-1]
    if descent.is_line and not task.is_trial and len(task.source.schema.targets) == 1:
        path = path_of(descent, solution, optimum, task.source.mean_volume)
        solution = replace(solution, path=path)
    return _in_user_units(problem, solution)


def _in_user_units(problem: LinearProblem, solution: Solution) -> TargetFit:
    design = problem.design
    user_coefficients = (design.basis.to_user @ solution.coefficients.T).T
    penalty = sum(map(problem.penalty.value, solution.coefficients))
    return TargetFit(
        solution,
        user_coefficients
        if design.baseline_model is None
        else user_coefficients + design.baseline_model,
        penalty,
    )


def _once(problem: LinearProblem) -> TargetFit:
    if problem.loss.form is Form.MINIMAX:
        from leastloss._classes.linear.minimax import fit_minimax

        return _in_user_units(problem, fit_minimax(problem))
    solvers = {
        Form.LEAST_SQUARES: least_squares.fit_least_squares,
        Form.QUANTILE: quantile.fit_quantile,
        Form.LIKELIHOOD: likelihood.fit_likelihood,
        Form.CURVED: likelihood.fit_curved,
        Form.PARTIAL_LIKELIHOOD: likelihood.fit_cox,
    }
    return _in_user_units(problem, solvers[problem.loss.form](problem))


def _exactly(problem: LinearProblem) -> TargetFit:
    target_fit = _once(problem)
    if problem.loss.form in _BY_NEWTON or problem.is_limited:
        return target_fit
    with contextlib.suppress(OutOfTime):
        if problem.ridge:  # The solver has refined this fit already.
            return _with_variances(problem, target_fit)
        # Iterative refinement: rounding errors scale with the target, so refit on the residuals.
        for _ in range(_MOST_ROUNDS):
            solution = target_fit.solution
            if (
                solution.objective - solution.bound <= 1e-8 * solution.objective
                or solution.timed_out
            ):
                break
            again = _on_residuals(problem, target_fit.user_coefficients[0])
            if again.solution.timed_out or np.array_equal(
                again.user_coefficients, target_fit.user_coefficients
            ):
                bound = max(again.solution.bound, target_fit.solution.bound)
                solution = target_fit.solution if again.solution.timed_out else again.solution
                target_fit = replace(target_fit, solution=replace(solution, bound=bound))
                break
            target_fit = again
        if problem.loss.form is Form.LEAST_SQUARES:
            target_fit = replace(
                target_fit,
                user_coefficients=least_squares.polished(problem, target_fit.user_coefficients[0])[
                    None
                ],
            )
            target_fit = _with_variances(problem, target_fit)
        return target_fit
    return replace(target_fit, solution=replace(target_fit.solution, timed_out=True))


def _with_variances(problem: LinearProblem, target_fit: TargetFit) -> TargetFit:
    variances = least_squares.variances_of(problem, target_fit.solution.objective)
    return replace(target_fit, solution=replace(target_fit.solution, variances=variances))


def _on_residuals(problem: LinearProblem, user_coefficients: Floats) -> TargetFit:
    again = replace(
        problem,
        design=replace(problem.design, baseline_model=user_coefficients),
        known_moments=None,
    )
    target_fit, sizes = _once(again), problem.conditioned.sizes
    error = error_share(len(sizes.schema.features)) * float(
        np.abs(user_coefficients) @ sizes.largest
    )
    bound = max(target_fit.solution.bound, 0.0)
    bound -= error * (2 * math.sqrt(bound) if problem.loss.form is Form.LEAST_SQUARES else 1)
    return replace(
        target_fit,
        solution=replace(target_fit.solution, bound=bound, baseline_model=user_coefficients),
    )
