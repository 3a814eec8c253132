"""Fits a linear model: one solver for each form of loss."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastloss._arrays import Floats
from leastloss._certificate import Claim
from leastloss._classes.common import Task
from leastloss._classes.linear.algebra import EPSILON
from leastloss._classes.linear.conditioning import Conditioned, conditioned
from leastloss._classes.linear.design import Design
from leastloss._classes.linear.fitted import Equation, FittedLinear
from leastloss._classes.linear.problem import Penalty, Problem, Solution
from leastloss._classes.linear.spec import Linear
from leastloss._classes.linear.terms import names_of
from leastloss._errors import InputError, counted, listed
from leastloss._losses.base import Form
from leastloss._optimizers import Gradient, Local

_MOST_ROWS_TO_PROVE_UNASKED = 400


def fit_linear(spec: Linear, task: Task) -> tuple[FittedLinear, Claim]:
    data, loss = task.source, task.loss
    if (spec.l1 or spec.l2) and loss.form in (Form.MINIMAX, Form.DECISIONS):
        raise InputError(
            "The penalties l1 and l2 work with squared, log, absolute and quantile loss, not "
            f"{loss.name}."
        )
    columns = data.measured_schema.targets
    on_classes = loss.reading == "classes"
    levels = [
        0.0 if on_classes or not spec.intercept else one
        for one in data.remembered("levels", lambda: _levels(task))
    ]
    equations = max(max(len(column.levels) - 1, 1) for column in columns) if on_classes else 1
    key = ("conditioned", spec.intercept, bool(spec.l1 or spec.l2), on_classes)
    shape = data.remembered(key, lambda: conditioned(data, spec, equations, levels[0]))
    basis = shape.basis
    penalized = (np.arange(basis.width) >= spec.intercept).astype(np.float64)
    penalty = Penalty(spec.l1 * penalized, spec.l2 * penalized)

    solutions = []
    for index, column in enumerate(columns):
        budget = task.budget.share(1 / (len(columns) - index))
        moments = shape.moments if index == 0 else None
        problem = Problem(
            Design(data, basis, index),
            shape.gram,
            penalty,
            loss,
            column,
            budget,
            levels[index],
            moments,
        )
        solutions.append(_solved(problem, task))
    in_user_units = [
        (basis.to_user @ one.coefficients.T).T if one.in_user_units is None else one.in_user_units
        for one in solutions
    ]

    task.notes.extend(_notes(spec, shape, task) + [one.note for one in solutions if one.note])
    histories = [one.history for one in solutions]
    fitted = FittedLinear(
        tuple(basis.terms),
        tuple(
            _equations(user, one.variances, shape)
            for user, one in zip(in_user_units, solutions, strict=True)
        ),
        "number" if not on_classes else "probabilities" if loss.needs_shares else "class",
        tuple(
            sum(one[min(epoch, len(one) - 1)] for one in histories)
            for epoch in range(max(map(len, histories)))
        ),
    )
    combine: Callable[[list[float]], float] = max if loss.is_maximum else sum
    bounds = [max(one.bound, 0.0) for one in solutions]
    roundings = [
        _rounding(task, shape, user, bound)
        for user, bound in zip(in_user_units, bounds, strict=True)
    ]
    return fitted, Claim(
        scope=_scope(spec, shape, task) + max((one.proviso for one in solutions), key=len),
        lower_bound=combine(bounds),
        tolerance=combine(
            [one.tolerance + rounding for one, rounding in zip(solutions, roundings, strict=True)]
        ),
        penalty=sum(penalty.value(row) for one in solutions for row in one.coefficients),
        stopped_by=task.budget.stop_reason
        if any(one.timed_out for one in solutions)
        else "finished",
    )


def _levels(task: Task) -> list[float]:
    """A value near the middle of each target."""
    sample = task.source.sample(1001, 0, features=())
    return [float(np.median(target.values)) for target in sample.targets]


def _solved(problem: Problem, task: Task) -> Solution:
    # Each solver is imported on use, since some bring HiGHS with them.
    form, optimizer = problem.loss.form, task.optimizer
    if isinstance(optimizer, Gradient):
        from leastloss._classes.linear.descent import descend

        solution = descend(problem, optimizer)
        if form is Form.OTHER or (problem.budget.spent and form is not Form.LEAST_SQUARES):
            return solution
        exact = _exactly(problem)  # For its bound alone: how far the descent is from the optimum.
        return replace(solution, bound=exact.bound, tolerance=exact.tolerance, note=exact.note)
    if form is Form.DECISIONS:
        from leastloss._classes.linear.decisions import fit_decisions

        asked = 0 if isinstance(optimizer, Local) else np.inf
        return fit_decisions(problem, _MOST_ROWS_TO_PROVE_UNASKED if task.is_automatic else asked)
    return _exactly(problem)


def _exactly(problem: Problem) -> Solution:
    if problem.loss.form is Form.MINIMAX:
        from leastloss._classes.linear.minimax import fit_minimax

        return fit_minimax(problem)
    from leastloss._classes.linear import least_squares, likelihood, quantile

    solvers = {
        Form.LEAST_SQUARES: least_squares.fit_least_squares,
        Form.QUANTILE: quantile.fit_quantile,
        Form.LIKELIHOOD: likelihood.fit_likelihood,
    }
    return solvers[problem.loss.form](problem)


def _equations(user: Floats, variances: Floats | None, shape: Conditioned) -> tuple[Equation, ...]:
    known = np.zeros(user.shape[1], dtype=bool)
    known[0], known[shape.basis.kept + 1] = shape.basis.intercept, True
    equations = []
    for index, row in enumerate(user + 0.0):
        errors: tuple[float | None, ...] = ()
        if variances is not None and np.isfinite(variances).all() and (index or len(user) == 1):
            roots = np.sqrt(np.maximum(variances[index], 0)).tolist()
            errors = tuple(one if has else None for one, has in zip(roots, known, strict=True))
        equations.append(Equation(float(row[0]), tuple(row[1:].tolist()), errors))
    return tuple(equations)


def _rounding(task: Task, shape: Conditioned, user: Floats, bound: float) -> float:
    """How far the loss can move because predictions are rounded, as they are made in user units."""
    if task.loss.form in (Form.DECISIONS, Form.OTHER):
        return 0.0
    terms = shape.basis.terms
    sizes = np.array(
        [
            1.0,
            *(abs(term.mean) + term.spread * (6 if task.loss.is_maximum else 1) for term in terms),
        ]
    )
    error = 4 * EPSILON * float((np.abs(user) @ sizes).max())
    return error * (error + 2 * bound**0.5) if task.loss.form is Form.LEAST_SQUARES else error


def _notes(spec: Linear, shape: Conditioned, task: Task) -> list[str]:
    notes, terms, rows = [], shape.basis.terms, len(task.source)
    if len(terms) + spec.intercept > rows:
        advice = (
            ""
            if spec.l1 or spec.l2
            else " The model can fit noise exactly; consider a penalty (l1 or l2)."
        )
        notes.append(
            f"There are more coefficients ({len(terms) + spec.intercept:,}) than rows "
            f"({rows:,}).{advice}"
        )
    if shape.redundant and not (spec.l1 or spec.l2):
        names = names_of(terms, task.source.schema)
        notes.append(
            "The coefficients are not unique, because some columns are redundant: "
            f"{listed(names[index] for index in shape.redundant)} "
            "can be worked out from the others, and got coefficient 0."
        )
    return notes


def _scope(spec: Linear, shape: Conditioned, task: Task) -> str:
    scope = f"every linear model {'with' if spec.intercept else 'without'} an intercept"
    scope += f" on {counted(len(task.source.schema.features), 'column')}"
    if shape.redundant:
        scope += f" (less {counted(len(shape.redundant), 'term')} found redundant)"
    return scope
