"""`verify`: checks a model's claims against a table, taking none of its figures on trust."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from leastloss._budget import Budget, OutOfTime
from leastloss._classes.recounting import check_rows, recount
from leastloss._classes.table import MODEL_CLASSES
from leastloss._data.dataset import Dataset
from leastloss._data.encoding import scorable_rows, training_rows_again
from leastloss._data.groups import groups_in
from leastloss._display import words
from leastloss._errors import InputError, Interrupted, counted, listed, require
from leastloss._io.table import Table
from leastloss._messages import Note, described_notes, option, prefixed, worded
from leastloss._model.model import Model, check_model
from leastloss._model.product import FittedProduct
from leastloss._model.record import ModelRecord
from leastloss._workflows.fitting import proved_on
from leastloss._workflows.verifying import changes, figures, proof
from leastloss._workflows.verifying.check import Check
from leastloss._workflows.verifying.parts import candidate_tables

_MARKS = {True: "ok", False: "FAILED", None: "unsettled"}


@dataclass(frozen=True)
class Verification:
    """The outcome of `verify`. It is true only if every check passed.

    Attributes
    ----------
    checks : list
        Each has a `name`, a `finding` in words, and `passed`: True, False, or None where it could
        not be settled.
    notes : list of Note
        How the table was read, and what the certificate does not cover.
    unchecked : list of str
        The claims in the model's text or report that no check bears on.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> ll.verify(model, {"x": [1], "y": ["no"]}).checks[0].passed
    False
    """

    checks: list[Check]
    notes: list[Note]
    unchecked: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether every check passed. One that could not be settled did not."""
        return all(check.passed for check in self.checks)

    def describe(self) -> dict[str, Any]:
        """The checks as plain data, ready for JSON."""
        return {
            "verified": self.passed,
            "checks": list(map(asdict, self.checks)),
            "unchecked": self.unchecked,
            **described_notes(self.notes),
        }

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [f"{_MARKS[check.passed]:9}  {words.safe(check.finding)}" for check in self.checks]
        if self.unchecked:
            lines.append(words.wrapped(f"Not checked: {'; '.join(self.unchecked)}."))
        if any(one.startswith("the lower bound") for one in self.unchecked):
            lines.append(
                worded(
                    "The lower bound was not checked; add ",
                    option("search", True),
                    " to prove it again.",
                )
            )
        return "\n".join(lines)


def verify(
    model: Model,
    table: Any,
    *,
    search: bool = False,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Verification:
    """Checks a model's certificate against its training table, taking no figure on trust.

    It checks the table, the loss, the class's limits, the gap, the best constants, and the counts
    and standard errors that the model prints. For a convex fit it also checks the optimality
    conditions, by another route than the solver's. It names the claims that it did not check.

    Parameters
    ----------
    model : Model
        As `fit` or `load` returns it.
    table : path, Input, data frame or dict
        The training table. The order of its rows does not matter. For a product, each model that
        was fitted to it is checked, as is a severity model of its rows with claims.
    search : bool, default False
        Whether to run the exact search again, and so prove the lower bound anew.
    time_limit, seed, threads
        As for `fit`.

    Returns
    -------
    Verification
        Each check, and whether all `passed`.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> ll.verify(model, table, search=True).passed
    True
    """
    check_model(model, "verify")
    budget = Budget.start(time_limit, threads, seed)
    opened = model._open(table, model._record.model.group_column)
    with budget.running():
        verification = _verified(model, opened, budget, search)
    if budget.interrupted:
        raise Interrupted(verification)
    return verification


def _verified(model: Model, table: Table, budget: Budget, search: bool) -> Verification:
    record, claimed = model._record, model.certificate
    is_known = record.model.kind in MODEL_CLASSES or isinstance(record.model, FittedProduct)
    require(is_known, f"There is no model class {record.model.kind!r}.")
    if not record.is_as_fitted:
        return _changed_verified(model, table, budget, search)
    data = training_rows_again(table, record.schema)
    check_rows(data, model._loss)
    is_training = record.was_fitted_to(data)
    checks = [_table_checked(record, data, is_training)]
    if record.refit_reason:
        finding = f"The model is from an older release, and must be refitted. {record.refit_reason}"
        return Verification([*checks, Check("refit", False, finding)], table.notes)

    if is_training:
        record = record.with_values(data, model._loss)
        model = Model(record, model._loss)
    model_class = record.model_class
    rows, measure = proved_on(model_class, data, model._loss)
    searched = record.model.as_searched()
    loss, total = recount(searched, rows, measure)
    objective = loss + model_class._penalty(searched, rows, measure)
    checks += [proof.loss_checked(record, loss, total, objective), _class_checked(record, rows)]
    checks += proof.contradictions(claimed)
    if claimed.optimal:
        checks.append(proof.gap_checked(model, rows, measure, loss, objective))
    _note_other_columns(table, data)
    if not is_training:
        return Verification(checks, table.notes)

    if claimed.lower_bound > 0 and measure.is_convex:
        with suppress(OutOfTime):  # If time runs out, the report lists the bound as not checked.
            if (lowest := model_class._lowest_nearby(record.model, rows, measure)) is not None:
                checks.append(proof.conditions_checked(model, lowest))
    checks.append(figures.totals_checked(model, data))
    grouped = _with_groups(data, table, record)
    if grouped and (check := figures.model_figures_checked(model, grouped, budget)):
        # Older releases worked some standard errors out by other rules.
        checks += [check] if check.passed or record.fitted_in_format is None else []
    if search:
        checks += proof.searches(model, data, objective, budget)
    return Verification(checks, table.notes, _unchecked(record, {one.name for one in checks}))


def _changed_verified(model: Model, table: Table, budget: Budget, search: bool) -> Verification:
    """Checks what little a product or a recalibrated model claims. A product's parts have more."""
    record = model._record
    if record.recalibrations:
        checks = changes.recalibration_checks(model, table)
        return Verification(checks, table.notes, ["its numbers, which are no optimum of any class"])
    assert isinstance(record.model, FittedProduct)
    return _product_verified(record.model, table, budget, search)


def _product_verified(
    product: FittedProduct, table: Table, budget: Budget, search: bool
) -> Verification:
    """Checks each model that the table suits. If one does, the other is unsettled, not failed."""
    found: dict[str, Verification] = {}
    errors: dict[str, InputError] = {}
    assert product.schema.cost is not None
    for name, record, _ in product.parts:
        for rows, which in candidate_tables(table, product.schema.cost, name == "severity"):
            try:
                own = _verified(Model(record), rows, budget, search)
            except InputError as error:
                errors.setdefault(name, error)
                continue
            if own.checks[0].passed:
                if which:
                    finding = f"It was fitted to {which} ({counted(record.rows, 'row')})."
                    own.checks[0] = replace(own.checks[0], finding=finding)
                found[name] = own
                break
    if not found and len(errors) == len(product.parts):
        raise InputError("For the frequency model: ", errors["frequency"])
    checks, notes = [], []
    for name, record, _ in product.parts:
        finding = (
            f"Not checked, since this is not its training table, of {counted(record.rows, 'row')}. "
            "To check it, run verify again with that table."
        )
        own = found.get(name, Verification([Check("table", None if found else False, finding)], []))
        prefix = f"{name.capitalize()}: "
        checks += [replace(one, finding=prefix + one.finding) for one in own.checks]
        notes += prefixed(prefix, dict.fromkeys(own.notes))
    unchecked = dict.fromkeys(
        claim
        if all(claim in one.unchecked for one in found.values())
        else f"{claim} of the {name} model"
        for name, own in found.items()
        for claim in own.unchecked
    )
    return Verification(checks, notes, list(unchecked))


def _table_checked(record: ModelRecord, data: Dataset, is_training: bool) -> Check:
    if is_training:
        return Check("table", True, f"This is the training table ({counted(len(data), 'row')}).")
    return Check(
        "table",
        False,
        f"This is not the training table: its {len(data):,} rows differ from the "
        f"{record.rows:,} that the model was fitted to.",
    )


def _class_checked(record: ModelRecord, data: Dataset) -> Check:
    if broken := record.model_class._broken_limits(record.model, data):
        limits = ", ".join(broken)
        return Check("class", False, f"The model does not keep to its stated limits: {limits}.")
    return Check("class", True, "The model keeps to its stated limits.")


def _note_other_columns(table: Table, data: Dataset) -> None:
    schema = data.schema
    names = [*(one.name for one in (*schema.features, *schema.target_sources)), *schema.amounts]
    known = set(map(table.find, names))
    if others := [name for name in table.frame.columns if name not in known]:
        table.note(
            "columns_not_covered",
            f"The certificate does not cover models that use {listed(others)}.",
            columns=others,
        )


def _with_groups(data: Dataset, table: Table, record: ModelRecord) -> Dataset | None:
    """The rows in the groups that the model's errors allow for. None if the table lacks those."""
    if (name := record.model.group_column) is None:
        return data
    if name not in table.frame:
        return None
    return data.grouped(name, groups_in(scorable_rows(table, data.schema, False)[0], name))


def _unchecked(record: ModelRecord, checked: set[str]) -> list[str]:
    """The claims in the model's text or report that these checks do not cover."""
    claimed = record.certificate
    has_bound = claimed.lower_bound > 0
    is_open = {
        "the lower bound": has_bound and not {"bound", "conditions"} & checked,
        "the wording of the proof's scope": "bound" not in checked,
        "the proved depth": claimed.proved_depth and "depth" not in checked,
        "the price of the directions": record.unconstrained and "price" not in checked,
        "the model's own counts and errors": "figures" not in checked,
        "why the search stopped": not claimed.optimal,
        "the held-out figures": record.held_out,
        "the choice among kinds": record.choice,
        "the prediction intervals": record.widths,
        "the notes and flags": record.notes or record.weak_spots,
        "the histograms kept for charts and drift": True,
    }
    return [claim for claim in is_open if is_open[claim]]
