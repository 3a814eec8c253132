"""Checks a model file's claims against a table, taking none of its figures on trust."""

import math
from dataclasses import dataclass

import numpy as np

from leastloss._budget import Budget
from leastloss._certificate import MOST_TOLERANCE
from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.linear.spec import Linear
from leastloss._classes.recounting import recount
from leastloss._classes.tree.engine import min_weight_of
from leastloss._classes.tree.fitted import STAY, FittedTree
from leastloss._classes.tree.spec import Tree
from leastloss._data.dataset import Dataset
from leastloss._data.table import Table
from leastloss._data.training import scoring_set
from leastloss._errors import InputError, counted, listed
from leastloss._fitting import MODEL_CLASSES, ModelClass, fit_dataset, is_exact_fit, method_for
from leastloss._losses.base import Form
from leastloss._model.model import Model
from leastloss._optimizers import Exact
from leastloss._record import ModelRecord


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool | None  # None where it could not be settled.
    finding: str


def verified(model: Model, table: Table, budget: Budget | None) -> list[Check]:
    """With a budget, the search is run again."""
    record = model._record
    schema, claimed = record.schema, record.certificate
    try:
        model_class = MODEL_CLASSES[record.model.kind](**record.settings)  # type: ignore[arg-type]
    except TypeError as error:
        raise InputError(
            f"The model file is damaged: its settings do not suit a {record.model.kind}."
        ) from error
    data = scoring_set(table, schema, range(len(schema.features)))
    is_training = f"{data.checksum:016x}" == record.checksum and len(data) == record.rows
    loss, total = recount(record.model, data, model._loss)
    objective = loss + _penalty(record, model_class, data)
    pairs = (
        (loss, claimed.loss),
        (total, claimed.total_loss),
        (objective, claimed.objective),
        (objective, loss + claimed.penalty),
    )
    agrees = (
        all(math.isclose(*pair, rel_tol=1e-9, abs_tol=1e-300) for pair in pairs)
        and claimed.loss_name == record.loss.name
    )
    checks = [
        Check(
            "table",
            is_training,
            f"This is the training table ({counted(len(data), 'row')})."
            if is_training
            else f"This is not the training table: its {len(data):,} rows differ from the "
            f"{record.rows:,} that the model was fitted to.",
        ),
        Check(
            "loss",
            agrees,
            f"The recounted loss is {loss:.10g} and the objective {objective:.10g}; the "
            f"certificate says {claimed.loss:.10g} and {claimed.objective:.10g}.",
        ),
    ]
    inside = _is_in_class(record, model_class, data)
    checks.append(
        Check(
            "class",
            inside,
            f"The model {'keeps' if inside else 'does not keep'} to its stated limits.",
        )
    )
    if claimed.optimal:
        checks.append(_gap_checked(model, data, loss, objective))
    if is_training and claimed.lower_bound > 0 and _is_convex(record, model_class):
        from leastloss._evaluation.optimality import TooLarge  # It brings SciPy with it.

        try:
            checks.append(_conditions_checked(model, model_class, data))
        except TooLarge:
            table.note("The model is too large for a check of its optimality conditions.")
    known = {
        table.find(name)
        for name in (
            *(column.name for column in (*schema.features, *schema.targets)),
            *filter(None, [data.schema.weights]),
        )
    }
    if others := [name for name in table.frame.columns if name not in known]:
        table.note(f"The certificate does not cover models that use {listed(others)}.")
    if budget is not None and is_training:
        checks.append(_searched(model, model_class, data, objective, budget))
    return checks


def _gap_checked(model: Model, data: Dataset, loss: float, objective: float) -> Check:
    """A file's own tolerance is not taken on trust."""
    gap = objective - model.certificate.lower_bound
    if gap <= (MOST_TOLERANCE + 1e-9) * objective:
        return Check(
            "gap", True, f"The gap to the bound is at most {MOST_TOLERANCE:g} of the objective."
        )
    if objective == loss and is_exact_fit(model._record.model, data, model._loss, loss):
        return Check("gap", True, "Every row is fitted exactly, but for its own rounding.")
    return Check(
        "gap",
        False,
        f"The model is called optimal, but its objective is {gap:.10g} above its bound.",
    )


def _is_convex(record: ModelRecord, model_class: ModelClass) -> bool:
    is_smoothed = getattr(model_class, "smoothing", 0.0) > 0
    has_conditions = record.criterion.form not in (Form.DECISIONS, Form.OTHER)
    return has_conditions and not isinstance(model_class, Tree) and not is_smoothed


def _conditions_checked(model: Model, model_class: ModelClass, data: Dataset) -> Check:
    from leastloss._evaluation.convex_fits import lowest_objective_nearby

    bound = model.certificate.lower_bound
    lowest = lowest_objective_nearby(model._record.model, model_class, model._loss, data)
    if lowest < bound * (1 - MOST_TOLERANCE):
        return Check(
            "conditions",
            False,
            f"The optimality conditions do not hold: a step downhill reaches an objective of "
            f"{lowest:.10g}, below the claimed bound of {bound:.10g}.",
        )
    holds = "The optimality conditions hold: no" if model.certificate.optimal else "No"
    return Check("conditions", True, f"{holds} step downhill from the model gets below its bound.")


def _penalty(record: ModelRecord, model_class: ModelClass, data: Dataset) -> float:
    fitted, loss = record.model, record.criterion
    if isinstance(fitted, FittedLinear) and isinstance(model_class, Linear):
        if not model_class._is_penalized:
            return 0.0
        from leastloss._evaluation.convex_fits import spreads_of

        spreads = spreads_of(fitted, model_class, data)
        scaled = (
            np.array([one.coefficients for group in fitted.equations for one in group]) * spreads
        )
        return float(
            model_class.l1 * np.abs(scaled).sum() + model_class.l2 * np.square(scaled).sum()
        )
    leaves = (
        [node.estimates for node in fitted.nodes if node.test is None]
        if isinstance(fitted, FittedTree)
        else [getattr(fitted, "estimates", ())]
    )
    smoothing = [
        loss.smoothing_for(target, data.weights, getattr(model_class, "smoothing", 0.0))
        for target in data.targets
    ]
    pseudo = sum(sum(map(loss.smoothing_penalty, leaf, smoothing)) for leaf in leaves)
    return float(
        getattr(model_class, "leaf_penalty", 0.0) * len(leaves) + pseudo / data.total_weight
    )


def _is_in_class(record: ModelRecord, model_class: ModelClass, data: Dataset) -> bool:
    fitted = record.model
    if isinstance(fitted, FittedLinear) and isinstance(model_class, Linear):
        return model_class.intercept or not any(
            one.intercept for group in fitted.equations for one in group
        )
    if not (isinstance(fitted, FittedTree) and isinstance(model_class, Tree)):
        return True
    lightest = min(
        data.weights[rows].sum() for _, rows in fitted.walk(data.features, np.arange(len(data)))
    )
    is_binary = all(
        len(node.children) == 2 and (not node.test.groups or node.test.other != STAY)
        for node in fitted.nodes
        if node.test
    )
    return bool(
        fitted.depth <= (math.inf if model_class.max_depth is None else model_class.max_depth)
        and fitted.leaves <= (model_class.max_leaves or math.inf)
        and lightest >= min_weight_of(model_class)
        and (is_binary or model_class.splits == "multiway")
    )


def _searched(
    model: Model, model_class: ModelClass, data: Dataset, objective: float, budget: Budget
) -> Check:
    claimed = model.certificate
    method_for(model_class, model._loss, Exact())
    with budget.running():
        record = fit_dataset(data, model_class, model._loss, Exact(), budget)._record
    again = record.certificate
    # A file that claims optimality claims its own objective, whatever tolerance it gives itself.
    bound = objective if claimed.optimal else claimed.lower_bound
    slack = 2 * again.tolerance + 1e-12 * objective
    if again.objective < bound - slack:
        return Check(
            "bound",
            False,
            f"A new search found a model with objective {again.objective:.10g}, below the claimed "
            f"bound of {bound:.10g}.",
        )
    if again.lower_bound < bound - slack:
        return Check(
            "bound",
            None,
            f"A new search proved only {again.lower_bound:.10g} of the claimed {bound:.10g}. "
            + (record.caveat if again.stopped_by == "finished" else "Give it more time."),
        )
    # What follows the class in a scope only narrows it.
    if claimed.optimal and not claimed.scope.startswith(again.scope.partition(", taking")[0]):
        return Check(
            "bound", False, f"The model is optimal, but the true scope of that is {again.scope}."
        )
    proved = "the model optimal" if claimed.optimal else f"a bound of {again.lower_bound:.10g}"
    return Check("bound", True, f"A new search proved {proved}, among {again.scope}.")
