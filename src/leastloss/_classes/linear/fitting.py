"""Fits a linear model, and bases its claim on the coefficients as rounded to the user's units."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from scipy import sparse

from leastloss._arrays import EPSILON, Floats
from leastloss._budget import OutOfTime
from leastloss._certificate import Claim
from leastloss._classes.condensing import condensed
from leastloss._classes.constant.spec import Constant, fit_constant
from leastloss._classes.directions import column_named, orientation_of
from leastloss._classes.linear import remarks
from leastloss._classes.linear.aliasing import Aliases
from leastloss._classes.linear.bases import (
    NO_LIMITS,
    Limits,
    aliases_in,
    conditioned_basis,
    roles_of,
    target_centres,
)
from leastloss._classes.linear.conditioning import Conditioned
from leastloss._classes.linear.cox import CoxPoint
from leastloss._classes.linear.cox_centring import centred
from leastloss._classes.linear.design import Basis, Design
from leastloss._classes.linear.equations import Equation, Output
from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.linear.levels import Credibility
from leastloss._classes.linear.prior import Prior, strength_of
from leastloss._classes.linear.problem import LinearProblem, Penalty, Ridge
from leastloss._classes.linear.rounding import cancellations, informative_last_digits
from leastloss._classes.linear.settings import Regularized
from leastloss._classes.linear.shrinking import wanted_prior
from leastloss._classes.linear.solving import TargetFit, fit_target
from leastloss._classes.linear.terms import LinearTerm, columns_of
from leastloss._classes.recounting import recount
from leastloss._classes.task import Task
from leastloss._errors import InputError
from leastloss._losses.base import Form, Smoothing
from leastloss._losses.links import LINKS
from leastloss._messages import Note
from leastloss._optimizers import Exact

_TOLERANCE = 5e-7  # The gap that counts as optimal, relative to the objective.


@dataclass(frozen=True)
class _SolvedModel:
    model: FittedLinear
    target_fits: list[TargetFit]  # By target.
    penalty: float = 0.0
    solved: tuple[Basis, CoxPoint] | None = None


@dataclass(frozen=True)
class LinearResult:
    """A fitted linear model, with what its solver claims and notes."""

    model: FittedLinear
    claim: Claim
    notes: list[Note]
    wanted_prior: Prior | None = None  # The prior to refit with, if separation was found.
    solved: tuple[Basis, CoxPoint] | None = None  # The solver's last pass, if it kept that.


def fit_linear(spec: Regularized, task: Task, limits: Limits = NO_LIMITS) -> LinearResult:
    """Fits a linear model under `limits`, which `monotone.py` derives from `spec.monotone`."""
    if spec._is_penalized and task.loss.form in (Form.MINIMAX, Form.DECISIONS):
        raise InputError(
            "The penalties l1 and l2 work with squared, log, absolute and quantile loss and the "
            f"deviances, not {task.loss.name}."
        )
    task = replace(task, budget=task.budget.reserving(_seconds_to_finish(task)))
    try:
        conditioned = conditioned_basis(spec, task, limits)
        aliases = aliases_in(spec, task, conditioned, limits)
        fit = _fitted(spec, task, conditioned, aliases)
    except OutOfTime:
        return _unfinished(spec, task)

    combine: Callable[[list[float]], float] = max if task.loss.is_maximum else sum
    solutions = [one.solution for one in fit.target_fits]
    objective = combine([one.objective for one in solutions])
    ordinary = combine(
        [one.objective if one.ordinary is None else one.ordinary for one in solutions]
    )
    timed_out = any(one.timed_out for one in solutions)
    bound, tolerance = combine([max(one.bound, 0.0) for one in solutions]), 0.0
    is_slight = objective - bound > _TOLERANCE * objective > fit.penalty > 0
    if spec._is_penalized and is_slight and not timed_out:
        bound = max(bound, _bound_without_penalty(spec, task))
    if bound:
        tolerance = _TOLERANCE * min(ordinary, objective) + 1e-10 * objective
    # Recompute the loss if it is unproved, or if rounding to the user's units could raise it.
    is_proved = objective - bound <= tolerance and not conditioned.findings.rounded
    if not is_proved or _may_round_badly(task, conditioned, fit, objective):
        fit, reached = _best_as_rounded(spec, task, conditioned, aliases, fit, objective)
        tolerance += abs(reached - objective) if objective - bound <= tolerance else 0.0
    uncovered = [
        *conditioned.findings.undecided,
        *informative_last_digits(task, conditioned, fit.model),
    ]
    separating = {at for one in fit.target_fits for at in remarks.separating(one, conditioned)}
    separating |= set(
        columns_of(fit.model.terms[at] for at in (spec.prior.terms if spec.prior else ()))
    )
    claim = Claim(
        scope=remarks.scope(spec, task, None if uncovered else conditioned),
        lower_bound=0.0 if uncovered else bound,
        tolerance=tolerance,
        penalty=fit.penalty,
        stopped_by=task.budget.stop_reason if timed_out else "finished",
        caveat=remarks.descent_caveat(fit.target_fits)
        or ("" if timed_out else remarks.caveat(task, conditioned, uncovered, fit.model)),
        separating=tuple(sorted(separating)),
    )
    notes = remarks.notes(spec, task, conditioned, aliases, fit.target_fits, uncovered)
    prior = wanted_prior(spec, task, conditioned, aliases, fit.target_fits)
    return LinearResult(fit.model, claim, notes, prior, fit.solved)


def _unfinished(spec: Regularized, task: Task) -> LinearResult:
    """The best constant, as the result of a fit that was stopped before it had a model."""
    claim = Claim(scope=remarks.scope(spec, task, None), stopped_by=task.budget.stop_reason)
    note = Note(
        "fit_stopped", "The fit was stopped before any column was fitted, so this is a constant."
    )
    return LinearResult(_constant(spec, task), claim, [note])


def _seconds_to_finish(task: Task) -> float:
    """An estimate of the time to build the model and recompute its loss."""
    schema = task.source.schema
    equations = sum(len(column.levels) or 1 for column in schema.targets)
    levels = sum(len(column.levels) for column in schema.features)
    return equations * (3e-9 * len(task.source) * (len(schema.features) + 10) + 5e-6 * levels)


def _bound_without_penalty(spec: Regularized, task: Task) -> float:
    """The unpenalized fit's bound, which also holds with a penalty and is better for a tiny one."""
    claim = fit_linear(replace(spec, l1=0, l2=0), replace(task, optimizer=Exact())).claim
    return claim.lower_bound if claim.scope == remarks.scope(spec, task, None) else 0.0


def _ridge(spec: Regularized, task: Task, conditioned: Conditioned, target: int) -> Ridge:
    """The prior against separation and those of the levels with credibility, as one penalty."""
    data, basis = task.source, conditioned.basis
    if spec.prior is None and not spec.level_priors:
        return Ridge.none(basis.width)
    by_column = {one.column: one.strength for one in _credibility(spec, task)}
    strengths = np.array([by_column.get(one.column, 0.0) for one in basis.terms])
    levels = int(np.count_nonzero(strengths[basis.kept]))
    if spec.prior:
        strength = strength_of(data, task.loss, target)
        strengths[list(spec.prior.terms)] = strength / np.square(spec.prior.deviations)
    places = np.flatnonzero(strengths)
    if not len(places):
        return Ridge.none(basis.width)
    roots = np.sqrt(strengths[places] / data.mean_volume)
    return Ridge(sparse.diags_array(roots) @ basis.to_user[places + 1], levels)


def _credibility(spec: Regularized, task: Task) -> tuple[Credibility, ...]:
    return tuple(
        Credibility(column_named(task.source.schema, one.name), one.deviation, one.strength)
        for one in spec.level_priors
    )


def _start(spec: Regularized, basis: Basis) -> Floats | None:
    """`spec.start` in the solvers' basis, unless a penalty or a limit may make it a poor one."""
    is_limited = spec._is_penalized or spec.monotone or spec.prior
    if spec.start is None or is_limited or len(basis.replaced):
        return None
    values = np.array([spec.start.get(basis.terms[at].key, 0.0) for at in basis.kept.tolist()])
    intercept = [spec.start[None] + values @ basis.centres] * basis.intercept
    return np.append(intercept, values * basis.scales)


def _fitted(
    spec: Regularized, task: Task, conditioned: Conditioned, aliases: Aliases
) -> _SolvedModel:
    data, loss, basis = task.source, task.loss, conditioned.basis
    columns, centres = data.measured_schema.targets, target_centres(spec, task, len(basis.terms))
    penalized = np.append(0.0, roles_of(basis.terms, spec, data.schema).is_penalized)[basis.places]
    target_fits = []
    for index, (column, centre) in enumerate(zip(columns, centres, strict=True)):
        budget = task.budget.share(1 / (len(columns) - index))
        design = Design(data, basis, budget.check_time, index, centre, not loss.is_maximum)
        design.is_one_block = data.schema.survival is not None
        moments = conditioned.moments if index == 0 else None
        turn = orientation_of(column, None)
        penalty = Penalty(spec.l1 * penalized, spec.l2 * penalized, turn * conditioned.column_signs)
        ridge = _ridge(spec, task, conditioned, index)
        problem = LinearProblem(design, conditioned, penalty, loss, column, budget, ridge, moments)
        problem = replace(problem, start=_start(spec, basis), wants_errors=not task.is_trial)
        target_fits.append(fit_target(problem, task))
    histories = [one.solution.history for one in target_fits]
    history = tuple(
        sum(one[min(epoch, len(one) - 1)] for one in histories)
        for epoch in range(max(map(len, histories)))
    )
    equations = tuple(_equations(one, conditioned, aliases, spec.prior) for one in target_fits)
    model = structs.replace(
        _model(spec, task, basis.terms, equations, history),
        prior=spec.prior,
        relations=aliases.relations,
        path=target_fits[0].solution.path,
    )
    if model.is_cox:
        model = centred(model, data.in_memory(), conditioned.sizes)
    own = sum(one.penalty for one in target_fits)
    last = target_fits[0].solution.sums
    solved = (basis, last) if isinstance(last, CoxPoint) else None
    return _SolvedModel(model, target_fits, own + model.prior_penalty(data, loss), solved)


def _model(
    spec: Regularized,
    task: Task,
    terms: Sequence[LinearTerm],
    groups: Sequence[tuple[Equation, ...]],
    history: tuple[float, ...],
) -> FittedLinear:
    loss = task.loss
    output: Output = "number"
    if loss.reading == "classes":
        output = "probabilities" if loss.needs_probabilities else "class"
    return FittedLinear(
        tuple(terms),
        tuple(groups),
        output,
        history,
        loss.link,
        task.source.grouping,
        weighted=task.source.schema.weights is not None,
        pooled=tuple(at for at, _ in spec.pools),
        credibility=_credibility(spec, task),
        is_cox=task.source.schema.survival is not None,
    )


def _equations(
    target_fit: TargetFit, conditioned: Conditioned, aliases: Aliases, prior: Prior | None
) -> tuple[Equation, ...]:
    user_coefficients, variances = (
        aliases.shared(target_fit.user_coefficients),
        target_fit.variances,
    )
    is_fitted = np.zeros(user_coefficients.shape, dtype=bool)
    is_fitted[:, conditioned.basis.places] = True
    is_open = np.tile(aliases.is_shared, (len(is_fitted), 1))
    if target_fit.solution.unbounded is not None:
        is_open |= target_fit.solution.unbounded != 0
    if prior is not None:
        is_open[:, [at + 1 for at in prior.terms]] = True
        is_open[:, 0] |= prior.moves_intercept
    # Whether the rows determine each coefficient or, for a step, the number of its band.
    sums = conditioned.basis.step_sums
    known = (sums @ is_fitted.T > 0).T & (sums @ is_open.T == 0).T

    def errors(squares: Floats | None, index: int) -> tuple[float | None, ...]:
        if (
            squares is None
            or np.isinf(squares).any()
            or (index == 0 and len(user_coefficients) > 1)
        ):
            return ()
        roots = np.sqrt(np.maximum(squares[index], 0))
        pairs = zip(roots.tolist(), known[index] & ~np.isnan(roots), strict=True)
        return tuple(one if has else None for one, has in pairs) if known.any() else ()

    return tuple(
        Equation(
            float(row[0]),
            tuple(row[1:].tolist()),
            plain := errors(variances.plain, index),
            errors(variances.robust, index) if plain else (),
            variances.dispersion if plain else None,
            tuple(one for one in variances.multiples if plain and known[index, one[0]]),
        )
        for index, row in enumerate(user_coefficients + 0.0)
    )


def _constant(spec: Regularized, task: Task, like: FittedLinear | None = None) -> FittedLinear:
    """The best linear model with no coefficient but its intercept."""
    loss, terms, groups = task.loss, like.terms if like else (), []
    for target, weights in condensed(task.source, [loss])[0]:
        best = loss.best(
            target, weights, Smoothing(1e-12 * float(weights.min()) * loss.needs_probabilities)
        )
        intercepts = LINKS[loss.link].score(np.array([best.value or 1e-300 * (loss.link == "log")]))
        if loss.needs_probabilities:
            intercepts = np.log(best.probabilities) - math.log(best.probabilities[0])
        elif loss.reading == "classes":
            intercepts = 1.0 * (np.arange(target.classes) == best.value) - (best.value == 0)
        zeros = (0.0,) * len(terms)
        groups.append(tuple(Equation(one * spec.intercept, zeros) for one in intercepts.tolist()))
    if like is None:
        return _model(spec, task, terms, groups, ())
    return structs.replace(like, equations=tuple(groups))


def _may_round_badly(
    task: Task, conditioned: Conditioned, fit: _SolvedModel, objective: float
) -> bool:
    """Whether rounding in the model's predictions could use up much of the tolerance."""
    size = max(
        float((np.abs(one.user_coefficients) @ conditioned.sizes.largest).max())
        for one in fit.target_fits
    )
    scale = math.sqrt(objective) if task.loss.form is Form.LEAST_SQUARES else objective
    return task.loss.form is Form.DECISIONS or 8 * EPSILON * size > _TOLERANCE * scale / 8


def _best_as_rounded(
    spec: Regularized,
    task: Task,
    conditioned: Conditioned,
    aliases: Aliases,
    fit: _SolvedModel,
    objective: float,
) -> tuple[_SolvedModel, float]:
    """The best model by recomputed objective, and that objective.

    The candidates are this fit, refits without the columns that round worst, and the constant.
    """

    def recounted(one: _SolvedModel) -> float:
        try:
            return recount(one.model, task.source, task.loss)[0] + one.penalty
        except InputError:  # Its predictions overflow.
            return math.inf

    is_hurried = task.budget.spent and math.isfinite(objective)
    is_trusted = is_hurried and not _may_round_badly(task, conditioned, fit, objective)
    best, least = fit, objective if is_trusted else recounted(fit)
    ratios, left_out = cancellations(conditioned), 0
    with contextlib.suppress(OutOfTime):
        for most in (1e14, 1e11):
            columns = np.flatnonzero(ratios > most)
            if least > objective * (1 + _TOLERANCE) and len(columns) > left_out:
                other = _fitted(spec, task, conditioned.without(columns), aliases)
                left_out = len(columns)
                # Prefer the smaller model unless it is worse by more than chance would explain.
                if (reached := recounted(other)) < least * (1 + 10 / len(task.source)):
                    best, least = other, reached
    if fit.model.history and math.isfinite(least):  # Gradient descent has beaten the constant.
        return best, least
    constant = _SolvedModel(_constant(spec, task, fit.model), [])
    if spec.intercept:  # A `Constant` has the same loss, and is faster to score.
        reached = recount(fit_constant(Constant(), task)[0], task.source, task.loss)[0]
    else:
        reached = recounted(constant)
    return (constant, reached) if reached < least * (1 - 1e-12) else (best, least)
