"""What a linear fit tells its user: the scope of its bound, its notes, and why a proof failed."""

from collections.abc import Iterable, Sequence

import numpy as np

from leastloss._classes.exactness import ordinary_size
from leastloss._classes.linear.aliasing import Aliases
from leastloss._classes.linear.bases import roles_of
from leastloss._classes.linear.conditioning import Conditioned
from leastloss._classes.linear.equations import LinearEquations
from leastloss._classes.linear.prior import Prior
from leastloss._classes.linear.rounding import cancellations
from leastloss._classes.linear.settings import Regularized
from leastloss._classes.linear.solving import TargetFit
from leastloss._classes.linear.terms import LinearTerm, columns_of, names_of
from leastloss._classes.task import Task
from leastloss._errors import counted, joined, listed, quoted
from leastloss._losses.partial_likelihood import WIDEST_RANGE
from leastloss._messages import Cells, Message, Note, option_name
from leastloss._optimizers import Exact
from leastloss._schema.columns import Column, Schema

_MANY_DIGITS = 1e7


def _columns_of(terms: Iterable[int], conditioned: Conditioned) -> list[str]:
    features = conditioned.sizes.schema.features
    return [features[at].name for at in columns_of(conditioned.basis.terms[at] for at in terms)]


def scope(spec: Regularized, task: Task, conditioned: Conditioned | None) -> str:
    text = f"every linear model {'with' if spec.intercept else 'without'} an intercept"
    if task.source.schema.survival is not None:
        text = "every linear model of the log hazard"
    text += f" on {counted(len(task.source.schema.features), 'column')}"
    if spec.pairs:
        pairs = [" × ".join(map(quoted, pair)) for pair in spec.pairs]
        text += f" and the {'pairs' if len(pairs) > 1 else 'pair'} {joined(pairs)}"
    text += f", with the fixed values of {listed(spec.fixed)}" if spec.fixed else ""
    text += ", that keeps the stated directions" if spec.monotone else ""
    if spec.pools:
        text += f", with {_pools_text(spec, task.source.schema)} pooled"
    if spec.keep and spec._is_penalized:
        text += f", with {listed(spec.keep)} free of l1 and l2"
    for prior in spec.level_priors:
        text += (
            f", with a normal prior of standard deviation {prior.deviation:.4g} on the levels of "
            f"{quoted(prior.name)}"
        )
    text += spec.prior_clause
    if conditioned is not None and conditioned.findings.rounded:
        names = listed(
            _columns_of((term for term, _ in conditioned.findings.rounded), conditioned), 4
        )
        text += f", taking {names} to follow from the others exactly, and not only up to rounding"
    return text


def prior_clause(prior: Prior, terms: Sequence[LinearTerm], schema: Schema) -> str:
    return f", where the penalty is a weak normal prior on {prior.names(terms, schema)}"


def _pools_text(spec: Regularized, schema: Schema) -> str:
    pools = [(schema.features[at], len(own)) for at, own in spec.pools]
    return " and ".join(
        f"{len(column.levels) - own:,} rare levels of {quoted(column.name)}"
        for column, own in pools
    )


def notes(
    spec: Regularized,
    task: Task,
    conditioned: Conditioned,
    aliases: Aliases,
    target_fits: Sequence[TargetFit],
    uncovered: list[int],
) -> list[Note]:
    data, terms, is_penalized = task.source, conditioned.basis.terms, spec._is_penalized
    found, rows = [], round(data.sample_size)
    has_errors = task.loss.is_smooth and isinstance(task.optimizer, Exact) and not is_penalized
    roles = roles_of(terms, spec, data.schema)
    count = np.count_nonzero(~roles.is_held & ~roles.is_credible) + spec.intercept
    if count > rows:
        advice = Message(
            " The model can fit noise exactly; consider a penalty (",
            option_name("l1"),
            " or ",
            option_name("l2"),
            ").",
        )
        found.append(
            Note(
                "more_coefficients_than_rows",
                f"There are more coefficients ({count:,}) than rows ({rows:,}).",
                "" if is_penalized else advice,
            )
        )
    unseen = set(conditioned.findings.in_risk_sets) - set(uncovered)
    found += [_risk_set_note(sorted(unseen), conditioned, data.schema)] if unseen else []
    redundant = sorted(set(conditioned.findings.redundant) - set(uncovered) - unseen)
    is_shared = aliases.is_shared[1:]
    if redundant := [at for at in redundant if not (is_shared[at] or roles.is_penalized[at])]:
        names = names_of(terms, data.schema)
        columns = _columns_of(redundant, conditioned)
        found.append(
            Note(
                "redundant_terms",
                "The coefficients are not unique, because some columns are redundant: ",
                Cells(listed(names[at] for at in redundant), f"some terms of {listed(columns)}"),
                " can be worked out from the others, and got coefficient 0.",
                columns=columns,
            )
        )
    if is_shared.any():
        columns = _columns_of(np.flatnonzero(is_shared), conditioned)
        found.append(
            Note(
                "aliased_terms",
                "The coefficients are not unique, because some terms of "
                f"{listed(columns)} are redundant: the rows "
                "cannot tell them apart. They share their effect, and have no standard error. A "
                "row that combines them in a new way is flagged.",
                columns=columns,
            )
        )
    if spec.pools:
        found.append(
            Note(
                "levels_pooled",
                f"{_pools_text(spec, data.schema)} were pooled: they have too few rows, and differ "
                "too little, for coefficients of their own.",
                columns=[data.schema.features[at].name for at, _ in spec.pools],
            )
        )
    if spec.prior:
        found.append(_prior_note(spec.prior, conditioned, data.schema))
    if uncovered:
        columns = _columns_of(uncovered, conditioned)
        found.append(
            Note(
                "lost_to_rounding",
                f"Rounding hides what {listed(columns)} may add to the other "
                "columns, so it got coefficient 0, and no bound covers it.",
                columns=columns,
            )
        )
    for column, target_fit in zip(data.schema.targets, target_fits, strict=False):
        if culprits := [
            data.schema.features[at].name for at in separating(target_fit, conditioned)
        ]:
            found.append(_separation_note(column, culprits, data.schema))
        elif (target_fit.solution.timed_out or target_fit.variances.timed_out) and has_errors:
            found.append(
                Note(
                    "standard_errors_stopped",
                    "The fit was stopped before the standard errors were worked out.",
                )
            )
    if warning := rate_warning(target_fits):
        found.append(Note("learning_rate_too_large", warning))
    return found


def rate_warning(target_fits: Sequence[TargetFit]) -> str:
    """The sentences on a fixed learning rate that was too large, or "" if it was not."""
    outcomes = {one.solution.outcome for one in target_fits} - {"falls", "crawls"}
    what = "diverged" if "diverges" in outcomes else "never settled"
    text = (
        f"Gradient descent {what}, so the learning rate is too large. The model is the best pass."
    )
    return text if outcomes else ""


def descent_caveat(target_fits: Sequence[TargetFit]) -> str:
    """Why descent at a fixed learning rate ended short of the optimum, or "" if that is unknown."""
    is_slow = any(one.solution.outcome == "crawls" for one in target_fits)
    slow = "The loss was still falling at the last pass, so raise the learning rate."
    return rate_warning(target_fits) or slow * is_slow


def _risk_set_note(terms: list[int], conditioned: Conditioned, schema: Schema) -> Note:
    assert schema.survival is not None
    names, columns = names_of(conditioned.basis.terms, schema), _columns_of(terms, conditioned)
    strata = schema.survival.strata
    return Note(
        "redundant_terms",
        "Some terms are aliased with the baseline hazard, and got coefficient 0: ",
        Cells(listed(names[at] for at in terms), f"some terms of {listed(columns)}"),
        ". Among the rows at risk together",
        f" within each stratum of {quoted(strata.name)}" if strata else "",
        ", each is constant or follows from the others, so it has no hazard ratio.",
        columns=columns,
    )


def separating(target_fit: TargetFit, conditioned: Conditioned) -> list[int]:
    """The features whose coefficients would grow without end, strongest first."""
    if target_fit.solution.unbounded is None:
        return []
    terms = conditioned.basis.terms
    effects = (np.abs(target_fit.user_coefficients) * (target_fit.solution.unbounded != 0)).max(
        axis=0
    )[1:]
    effects *= [term.standard_deviation for term in terms]
    order = np.argsort(-effects, kind="stable")[: np.count_nonzero(effects)].tolist()
    return columns_of(terms[at] for at in order)


def _separates(names: list[str], targets: Sequence[Column], schema: Schema) -> str:
    subject = f"{quoted(names[0])} separates" if len(names) == 1 else f"{listed(names, 4)} separate"
    if schema.survival is not None:
        return f"{subject} some rows that have the event from the others at risk"
    rows = "of" if targets[0].levels else "with no"
    return f"{subject} some rows {rows} {' or '.join(quoted(one.name) for one in targets)}"


def _prior_note(prior: Prior, conditioned: Conditioned, schema: Schema) -> Note:
    names = _columns_of(prior.terms, conditioned)
    return Note(
        "separation",
        f"{_separates(names, schema.targets, schema)} perfectly, or nearly, so the loss alone has "
        "no finite optimum, or an absurd one. A weak normal prior shrinks ",
        Cells(prior.names(conditioned.basis.terms, schema), f"some terms of {listed(names)}"),
        ", for which there is no standard error.",
        columns=names,
    )


def _separation_note(target: Column, names: list[str], schema: Schema) -> Note:
    return Note(
        "separation",
        f"{_separates(names, [target], schema)} perfectly, so no finite optimum exists. The loss "
        "is at its limit, but some coefficients would grow without end, and have no standard "
        "error. A small ",
        option_name("l2"),
        " penalty gives finite ones.",
        columns=names,
    )


def caveat(
    task: Task, conditioned: Conditioned, uncovered: list[int], model: LinearEquations
) -> str:
    """The explanation to give if a finished solver leaves a gap, naming the columns at fault."""
    if not isinstance(task.optimizer, Exact) and not uncovered:
        return ""
    basis, sizes = conditioned.basis, conditioned.sizes
    alike = basis.places[cancellations(conditioned) > _MANY_DIGITS] - 1
    sentences, weights = [], sizes.sample.weights
    if weights.max() > _MANY_DIGITS * weights.min() and not task.loss.is_maximum:
        alike = alike[:0]
        name = quoted(sizes.schema.weights)
        sentences.append(
            f"The weights in {name} differ so much that rounding hides the light rows."
        )
    if names := _columns_of([*uncovered, *alike.tolist()], conditioned):
        sentences.append(
            f"Only the last digits tell {listed(names, 4)} from a constant or from other columns, "
            "and rounding blurs them. Leave it out, or give the difference as a column."
        )
    far = _columns_of(
        np.flatnonzero((sizes.largest > _MANY_DIGITS * sizes.ordinary)[1:]), conditioned
    )
    for column, target in zip(sizes.schema.targets, sizes.sample.targets, strict=True):
        usual = ordinary_size(np.abs(target.values))
        if max(abs(column.low or 0), abs(column.high or 0)) > _MANY_DIGITS * usual > 0:
            far.append(column.name)
    if far:
        sentences.append(
            f"Some values of {listed(far, 4)} are so large that rounding hides the rest. If they "
            "stand for missing values, mark them as missing."
        )
    if model.is_cox:
        ranges = np.abs(model.equations[0][0].coefficients) * np.ptp(sizes.ends[1:], axis=1)
        if ranges.sum() > WIDEST_RANGE / 2:
            names = _columns_of(np.flatnonzero(ranges > ranges.max() / 3), conditioned)
            sentences.append(
                f"The hazards that {listed(names, 4)} gives some rows are too far apart for "
                "floating point, so its coefficient may be cut short. Check it for extreme values, "
                "or for a leak of the time."
            )
    return " ".join(sentences) or (task.rounding_caveat if task.loss.is_convex else "")
