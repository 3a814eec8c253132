"""Fits a linear model, pooling rare levels and adding a prior against separation if needed.

Both needs show only after a first fit: in its residuals, or in infinite coefficients. The model is
then refitted, and the claim is about that last problem.
"""

import contextlib
import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from leastloss._certificate import Claim
from leastloss._classes.linear import remarks
from leastloss._classes.linear.bases import roles_of, solver_terms
from leastloss._classes.linear.draft import draft_task
from leastloss._classes.linear.fitting import LinearResult, fit_linear
from leastloss._classes.linear.mixed import with_estimated_priors
from leastloss._classes.linear.monotone import fit_monotone
from leastloss._classes.linear.penalties import penalty_of
from leastloss._classes.linear.pooling import rare_pools, supported_pools
from leastloss._classes.linear.settings import Regularized, Steering
from leastloss._classes.recounting import recount
from leastloss._classes.task import Task
from leastloss._errors import InputError, counted, quoted
from leastloss._losses.smooth import Smooth
from leastloss._messages import Note

_MOST_PRIORS = 4  # Under `monotone`, a prior on some terms can leave others to separate.


def fit_regularized(spec: Regularized, task: Task) -> tuple[Regularized, LinearResult]:
    """The settings with the pools and the priors that were chosen, and the fit under them."""
    if not spec.is_settled:
        spec = replace(spec, pools=rare_pools(spec, task.source))
    is_estimated = True
    if spec.credibility and not spec.level_priors:
        spec, is_estimated = with_estimated_priors(spec, task)
    if spec.is_settled:
        best = _solved(spec, task)
    else:
        spec, best = _with_supported_pools(spec, task)
        best = _with_prior(spec, best, task)
    if _was_stopped(best) and not best.model.used_columns():
        best = _or_a_draft(spec, best, task)
    if is_estimated:
        return spec, replace(best, notes=[*best.notes, *_no_variance_notes(spec)])
    note = Note("fit_stopped", "The fit was stopped before the variance between levels settled.")
    claim = replace(best.claim, stopped_by=task.budget.stop_reason)
    return spec, replace(best, claim=claim, notes=[*best.notes, note])


def _no_variance_notes(spec: Regularized) -> list[Note]:
    return [
        Note(
            "no_credibility",
            f"The levels of {quoted(one.name)} differ no more than chance would make them, so "
            "their estimated variance is 0, and each gets the overall mean.",
            columns=[one.name],
        )
        for one in spec.level_priors
        if not one.deviation
    ]


def _solved(spec: Regularized, task: Task) -> LinearResult:
    return (fit_monotone if spec.monotone else fit_linear)(spec, task)


def _with_supported_pools(spec: Regularized, task: Task) -> tuple[Regularized, LinearResult]:
    spec = _with_prior_on_kept_terms(spec, task)
    pooled = _solved(spec, task)
    if not spec.pools or task.budget.spent:
        return spec, pooled
    pools = supported_pools(spec.pools, pooled.model, task.source, task.loss)
    if pools == spec.pools:
        return spec, pooled
    with contextlib.suppress(InputError):  # Too many coefficients.
        wider = _with_prior_on_kept_terms(replace(spec, pools=pools), task)
        again = _solved(wider, task)
        if not _was_stopped(again) or _objective(again, task) < _objective(pooled, task):
            return wider, again
        return spec, _as_stopped(pooled, again)
    return spec, pooled


def _with_prior_on_kept_terms(spec: Regularized, task: Task) -> Regularized:
    """The settings with a prior on any terms that separate, and that the penalty leaves out.

    The penalized coefficients stay finite, so a fit of the kept terms alone finds those.
    """
    data, loss = task.source, task.loss
    is_open = spec._is_penalized and isinstance(loss, Smooth) and loss.can_separate
    if not is_open or not Steering.of(spec, data.schema).kept:
        return spec
    spec = replace(spec, prior=None, prior_clause="")
    roles = roles_of(terms := solver_terms(spec, data), spec, data.schema)
    others = frozenset(np.flatnonzero(roles.is_penalized | roles.is_credible).tolist())
    alone, task = replace(spec, l1=0, l2=0, held=others), replace(task, is_trial=True)
    task = replace(task, budget=task.budget.share(0.4))
    if (prior := _with_prior(alone, _solved(alone, task), task).model.prior) is None:
        return spec
    return replace(spec, prior=prior, prior_clause=remarks.prior_clause(prior, terms, data.schema))


def _with_prior(spec: Regularized, best: LinearResult, task: Task) -> LinearResult:
    if getattr(task.optimizer, "learning_rate", None):
        return best  # A fixed learning rate asks for plain descent on the plain loss.
    for _ in range(_MOST_PRIORS):
        if (prior := best.wanted_prior) is None:
            break
        clause = remarks.prior_clause(prior, best.model.terms, task.source.schema)
        spec = replace(spec, prior=prior, prior_clause=clause)
        again = _solved(spec, task)
        if _was_stopped(again):
            model = structs.replace(best.model, prior=prior)
            penalty = model.prior_penalty(task.source, task.loss)
            if recount(model, task.source, task.loss)[0] + penalty < _objective(again, task):
                return _as_stopped(best, again)
        best = again
    return best


def _or_a_draft(spec: Regularized, constant: LinearResult, task: Task) -> LinearResult:
    """The better of a stopped fit's constant, and a quick fit to a few rows and columns."""
    steering, schema = Steering.of(spec, task.source.schema), task.source.schema
    spec = replace(spec, start=None)
    left_out = steering.credible.union(steering.fixed)
    spec = replace(
        spec, pools=(), prior=None, prior_clause="", pairs=None, level_priors=(), pins=()
    )
    for at in left_out:
        spec = spec._without_column(schema.features[at].name)
    small = draft_task(task, left_out)
    spec = _with_prior_on_kept_terms(spec, small)
    draft = _with_prior(spec, _solved(spec, small), small)
    model = structs.replace(draft.model, relations=(), history=(), path=None)
    claim = Claim(
        scope=constant.claim.scope if left_out else draft.claim.scope,
        penalty=penalty_of(model, spec, task.source, task.loss),
        stopped_by=constant.claim.stopped_by,
    )
    note = Note(
        "fit_stopped",
        "The fit was stopped before it had a model of the whole table. This one is from "
        f"{counted(len(small.source), 'row')} and the {len(model.used_columns())} columns most "
        "correlated with the target.",
    )
    draft = LinearResult(model, claim, [note])
    is_better = model.used_columns() and _objective(draft, task) < _objective(constant, task)
    return draft if is_better else constant


def _was_stopped(outcome: LinearResult) -> bool:
    return outcome.claim.stopped_by != "finished"


def _as_stopped(earlier: LinearResult, stopped: LinearResult) -> LinearResult:
    return replace(earlier, claim=replace(earlier.claim, stopped_by=stopped.claim.stopped_by))


def _objective(outcome: LinearResult, task: Task) -> float:
    try:
        return recount(outcome.model, task.source, task.loss)[0] + outcome.claim.penalty
    except InputError:  # Its predictions overflow.
        return math.inf
