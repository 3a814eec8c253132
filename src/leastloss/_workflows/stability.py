"""`stability`: repeats a model's whole procedure on bootstrap resamples of its table."""

import math
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from leastloss import _limits
from leastloss._budget import Budget
from leastloss._data.cache import release
from leastloss._data.dataset import Dataset
from leastloss._data.encoding import scorable_rows, training_rows_again
from leastloss._data.groups import groups_in
from leastloss._errors import InputError, Interrupted, counted, quoted, require
from leastloss._io.table import Table
from leastloss._messages import Note
from leastloss._model.model import Model, check_model
from leastloss._model.procedure import Procedure
from leastloss._schema.columns import Schema
from leastloss._schema.roles import Roles
from leastloss._workflows import refits
from leastloss._workflows.held_out.folds import Folds, FoldSettings
from leastloss._workflows.held_out.found_bins import features_with_found_bins, refuse_found_bins
from leastloss._workflows.problem import USUAL_FOLDS, Problem, Request
from leastloss._workflows.procedures import followed, judging_loss, procedure_of
from leastloss._workflows.refits import Refit, RowAnswers
from leastloss._workflows.resampling import Resample
from leastloss._workflows.stability_result import Stability

MOST_REPEATS = 100_000
_MOST_AT_ONCE = 16  # Each refit holds its own rows and caches.
_Outcome = Refit | Exception | None  # None if a time limit or Ctrl-C came first.


def stability(
    model: Model,
    table: Any,
    repeats: int = 100,
    *,
    group: str | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Stability:
    """Refits a model on bootstrap resamples, with any choice of its kind, size and cut-off.

    It shows how often each column is used, how far one row's prediction moves, and how much the
    training figures flatter the model.

    Parameters
    ----------
    model : Model
        As `fit` or `load` returns it. One that was recalibrated, or a product, is refused.
    table : path, Input, data frame or dict
        The training table. A table in parts is brought into memory.
    repeats : int, default 100
        The number of resamples. Each takes about as long as the fit did.
    group : str, optional
        A column that marks related rows, which are drawn together. By default, that of the fit.
    time_limit : float, optional
        Seconds for the whole call. The figures are then for the refits that were finished.
    seed : int, default 0
        For drawing the resamples.
    threads : int, optional
        By default, one for each processor. The result does not depend on it.

    Returns
    -------
    Stability
        Printing it gives the tables.

    Raises
    ------
    Interrupted
        On Ctrl-C. Its `result` has the figures of the refits so far.

    Examples
    --------
    >>> table = {"x": list(range(40)), "y": ["no"] * 20 + ["yes"] * 20}
    >>> ll.stability(ll.fit(table, "y", ll.Tree(max_depth=1)), table, repeats=5).columns
    {'x': 1.0}
    """
    check_model(model, "stability")
    repeats = _limits.whole("repeats", repeats, 1, MOST_REPEATS)
    budget = Budget.start(time_limit, threads, seed)
    with budget.running():
        found = stability_of(model, table, repeats, budget, group)
    if budget.interrupted:
        raise Interrupted(found)
    return found


def check_one_target(schema: Schema) -> None:
    require(len(schema.targets) == 1, "Stability is for a model of one target.")


def stability_of(
    model: Model, table: Any, repeats: int, budget: Budget, group: str | None = None
) -> Stability:
    """The same, within a budget whose Ctrl-C the caller handles."""
    bootstrap = _Bootstrap.of(model, table, group)
    apparent = refits.figures_on(model, bootstrap.cells, model._judging_loss)
    outcomes = _outcomes(bootstrap.refit, repeats, budget)
    done = [one for one in outcomes if isinstance(one, Refit)]
    by_row, change = pl.DataFrame({"prediction": bootstrap.answers.values}), {}
    if done:
        by_row = refits.changes_by_row(bootstrap.answers, done)
        change = refits.overall_change(bootstrap.answers, done, by_row, bootstrap.data.weights)
    uses = Counter(name for one in done for name in one.columns)
    names = sorted(
        (one.name for one in model._record.schema.features), key=lambda name: -uses[name]
    )
    return Stability(
        model,
        len(done),
        sum(isinstance(one, Exception) for one in outcomes),
        {name: uses[name] / len(done) for name in names if done},
        {
            kind: count / len(done)
            for kind, count in Counter(one.kind for one in done).most_common()
        },
        [one.terms for one in done],
        apparent,
        refits.mean_optimism(done, apparent),
        bootstrap.in_table_order(by_row),
        change,
        [*bootstrap.notes, *_outcome_notes(outcomes, budget)],
        bootstrap.units,
        bootstrap.steps,
    )


@dataclass(frozen=True)
class _Bootstrap:
    """A model with its procedure and its training rows, from which each refit starts."""

    model: Model
    procedure: Procedure
    cells: Table  # The rows that were trained on.
    data: Dataset
    settings: FoldSettings
    folds: Folds
    answers: RowAnswers

    @classmethod
    def of(cls, model: Model, table: Any, group: str | None) -> "_Bootstrap":
        record = model._record
        require(
            record.is_as_fitted,
            "A recalibrated model or a product did not come from one fit, so it cannot be "
            "refitted. Ask for the stability of the fitted model, or of each of the two.",
        )
        check_one_target(record.schema)
        refuse_found_bins(features_with_found_bins(record.schema))
        procedure = procedure_of(model)
        group = procedure.group if group is None else group
        opened = model._open(table, group)
        data = training_rows_again(opened, record.schema)
        require(
            record.was_fitted_to(data),
            "This is not the table that the model was fitted to, so its fit cannot be repeated.",
        )
        cells = replace(scorable_rows(opened, record.schema, False)[0], notes=[])
        count, is_default = procedure.folds or USUAL_FOLDS, procedure.folds is None
        settings = FoldSettings(
            count, procedure.seed, group, procedure.time_order, None, is_default
        )
        folds = replace(Folds.of(cells, data, settings), cells=None)
        if group is not None:
            data = data.grouped(group, groups_in(cells, group))
            require(np.ptp(groups_in(cells, group)), f"{quoted(group)} has only one group to draw.")
        return cls(model, procedure, cells, data, settings, folds, RowAnswers.of(model, cells))

    def refit(self, turn: int, seed: int, budget: Budget) -> Refit | None:
        """The procedure on one resample, or None if it was stopped."""
        model, procedure, rng = self.model, self.procedure, np.random.default_rng([seed, turn])
        resample = Resample.of(self.data, self.folds, self.cells, rng)
        target = resample.data.targets[0]
        if target.follow_up is not None:
            require(target.follow_up.events.any(), "The resample has no event.")
        if target.classes > 1:
            require(np.ptp(target.values), "The resample has only one class.")
        budget = replace(budget, seed=procedure.seed)
        budget = budget.or_default() if procedure.had_time_limit else budget
        loss, optimizer = judging_loss(model, procedure), procedure.own_optimizer
        named = loss if procedure.choosing and procedure.choosing.is_loss_named else "auto"
        request = Request(None, Roles(()), named, optimizer, budget, self.settings)
        problem = Problem(resample.data, loss, optimizer, budget, resample.folds, request)
        try:
            refit = followed(procedure, model, problem)
        finally:
            release(resample.data)
        if budget.interrupted:
            return None
        cells = replace(self.cells, notes=[])
        return Refit.of(refit, resample.cells, cells, model._judging_loss, self.answers)

    def in_table_order(self, by_row: pl.DataFrame) -> pl.DataFrame:
        """The figures with a line for every row of the table, null if it was not trained on."""
        lines = self.folds.table_lines
        rows = pl.DataFrame({"row": np.arange(len(lines))})
        by_row = by_row.with_columns(row=np.searchsorted(lines, self.data.lines))
        return rows.join(by_row, "row", "left", maintain_order="left").drop("row")

    @property
    def units(self) -> str:
        if self.settings.group is not None:
            return f"the groups of {self.settings.group}"
        return "the rows" if self.folds.groups is None else "the distinct records"

    @property
    def steps(self) -> list[str]:
        own = self.procedure.choosing
        kinds = {one.name for one in own.classes} if own else set()
        return (
            ["kind"] * (len(kinds) > 1)
            + ["size"] * bool(own)
            + ["cut-off"] * bool(self.procedure.aim)
        )

    @property
    def notes(self) -> list[Note]:
        if self.model._record.procedure is not None:
            return []
        text = (
            "This model has no record of how it was asked for, so each refit is of its own class, "
            f"{self.model._record.model_class._as_code()}. If that was chosen from others, the "
            "figures understate the instability and the optimism."
        )
        return [Note("no_procedure", text)]


def _outcomes(
    refit: Callable[[int, int, Budget], Refit | None], repeats: int, whole: Budget
) -> list[_Outcome]:
    """Each resample's refit, or why there is none.

    Each has work limits of its own, so that it is the same on any number of threads. One that the
    time limit cuts short would not be the model's procedure, and is dropped.
    """
    workers, is_over = min(whole.threads, repeats, _MOST_AT_ONCE), False

    def is_abandoned() -> bool:
        return is_over or whole.spent

    def job(turn: int) -> _Outcome:
        if is_abandoned():
            return None
        own = Budget.start(None, whole.threads // workers)
        own.call.started = math.inf  # Progress is shown some time after this, so never.
        own = replace(own, quiet=True, is_abandoned=is_abandoned)
        try:
            return refit(turn, whole.seed, own)
        except (InputError, ArithmeticError, np.linalg.LinAlgError) as error:
            return None if own.interrupted else error.with_traceback(None)

    with ThreadPoolExecutor(workers) as pool:
        futures = [pool.submit(job, turn) for turn in range(repeats)]
        try:
            while pending := wait(futures, 0.1).not_done:
                whole.poll(lambda: f"refitting, {repeats - len(pending)} of {repeats} done")
        finally:
            is_over = True
    return [one.result() for one in futures]


def _outcome_notes(outcomes: list[_Outcome], budget: Budget) -> list[Note]:
    notes, asked = [], counted(len(outcomes), "resample")
    if errors := [one for one in outcomes if isinstance(one, Exception)]:
        lead = f"Of {asked}, {len(errors):,} could not be fitted, and the figures leave those out. "
        notes.append(Note("refits_failed", lead, "The first reason: ", errors[0]))
    if skipped := sum(one is None for one in outcomes):
        cause = "Ctrl-C" if budget.interrupted else "The time limit"
        notes.append(Note("refits_skipped", f"{cause} left {skipped:,} of the {asked} unfitted."))
    if stopped := sum(isinstance(one, Refit) and one.was_stopped for one in outcomes):
        text = (
            f"The work limit stopped the search in {counted(stopped, 'refit')}, so the figures are "
            "for the best models found by then."
        )
        notes.append(Note("refits_stopped", text))
    return notes
