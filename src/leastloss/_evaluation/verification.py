"""Checks a model file's claims against a table, taking none of its figures on trust."""

import math
from dataclasses import dataclass

import numpy as np

from leastloss._budget import Budget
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
from leastloss._fitting import MODEL_CLASSES, ModelClass, fit_dataset, method_for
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


def _penalty(record: ModelRecord, model_class: ModelClass, data: Dataset) -> float:
    fitted, loss = record.model, record.criterion
    if isinstance(fitted, FittedLinear) and isinstance(model_class, Linear):
        spreads = []
        for term in fitted.terms:
            values = term.of(data.features[term.column])
            centre = np.average(values, weights=data.weights) if model_class.intercept else 0.0
            spreads.append(math.sqrt(np.average((values - centre) ** 2, weights=data.weights)))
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
        again = fit_dataset(data, model_class, model._loss, Exact(), budget).certificate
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
            f"A new search proved only {again.lower_bound:.10g} of the claimed {bound:.10g}. Give "
            "it more time.",
        )
    if claimed.optimal and again.scope != claimed.scope:
        return Check(
            "bound", False, f"The model is optimal, but the true scope of that is {again.scope}."
        )
    proved = "the model optimal" if claimed.optimal else f"a bound of {again.lower_bound:.10g}"
    return Check("bound", True, f"A new search proved {proved}, among {again.scope}.")
