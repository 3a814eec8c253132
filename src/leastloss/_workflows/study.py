"""`study`: a model with the evidence on how it holds up, as the `fit` command gives it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from leastloss import _limits
from leastloss._classes.model_class import ModelClass
from leastloss._classes.protocols import Tunable
from leastloss._data.dataset import Source
from leastloss._data.encoding import usable_rows
from leastloss._errors import Interrupted, require
from leastloss._io.labels import Label
from leastloss._io.parts import is_in_parts
from leastloss._io.sources import open_table
from leastloss._io.table import Declared, Input, Table
from leastloss._losses.table import LossLike
from leastloss._messages import Note, described_notes, option, prefixed
from leastloss._metrics.evaluation import Evaluation
from leastloss._metrics.strata import By
from leastloss._model import summary
from leastloss._model.model import Model
from leastloss._model.sizes import size_points
from leastloss._optimizers import Optimizer
from leastloss._schema.survival import Survival
from leastloss._workflows.aiming import aimed
from leastloss._workflows.alternatives import Alternatives, alternatives_to
from leastloss._workflows.evaluate import evaluated
from leastloss._workflows.held_out.folds import Folds
from leastloss._workflows.held_out.found_bins import (
    features_with_found_bins,
    found_bins_note,
    refuse_found_bins,
)
from leastloss._workflows.held_out.in_parts import PartFolds
from leastloss._workflows.held_out.intervals import with_held_out
from leastloss._workflows.held_out.trials import limited
from leastloss._workflows.kinds import Kinds, Word, problem_for
from leastloss._workflows.problem import Problem, Request
from leastloss._workflows.procedures import choosing_of, recorded, recorded_choice, with_aim
from leastloss._workflows.protecting import check_not_named
from leastloss._workflows.result_text import result_html, result_text
from leastloss._workflows.selecting import chosen_among, size_curve_of
from leastloss._workflows.selection import Selection
from leastloss._workflows.stability import MOST_REPEATS, check_one_target, stability_of
from leastloss._workflows.stability_result import Stability
from leastloss._workflows.validating import validated

_FEWEST_ROWS_TO_CHOOSE = 20


@dataclass(repr=False)
class Study:
    """The outcome of `study`. Printing it gives the text of the `fit` command.

    Attributes
    ----------
    model : Model
        The fitted model, with its held-out figures.
    held_out, test : Evaluation or None
        The figures from cross-validation, and on the test table.
    selection : Selection or None
        How the size was chosen, if it was.
    size_curve : list of dict
        As for `Selection`.
    alternatives : Alternatives or None
        The best model without each column, if they were asked for.
    stability : Stability or None
        The refits on resamples, if they were asked for.
    stopped_by : str or None
        "time_limit" or "interrupt", if that cut short the fit or the choice of its size.

    Examples
    --------
    >>> table = {"x": list(range(40)), "y": ["no"] * 20 + ["yes"] * 20}
    >>> ll.study(table, "y").held_out.rows
    40
    """

    _data: Source
    model: Model
    held_out: Evaluation | None = None
    selection: Selection | None = None
    size_curve: list[dict[str, Any]] = field(default_factory=list)
    alternatives: Alternatives | None = None
    stopped_by: str | None = None
    _remarks: list[Note] = field(default_factory=list)
    _test_table: Any = None
    _test_name: str = ""
    _by: By | None = None
    _test_group: str | None = None
    stability: Stability | None = None

    @cached_property
    def test(self) -> Evaluation | None:
        """The figures on the test table, counted on first use, so that no fault loses the fit."""
        if self._test_table is None:
            return None
        name = self._test_name
        own = self._test_table, self.model._judging_loss, f"tested on {name}", self._by
        test = evaluated(self.model, *own, group=self._test_group)
        test.notes = prefixed(f"In {name}: ", test.notes)
        return test

    @cached_property
    def notes(self) -> list[Note]:
        """The notes of the model and of its evaluations, each once."""
        held_out = (note for one in self._evaluations for note in one.notes)
        refits = self.stability.notes if self.stability else ()
        return list(dict.fromkeys([*self.model.notes, *self._remarks, *held_out, *refits]))

    @property
    def _asked_for(self) -> list[object]:
        return [self.test, self.alternatives, self.stability]

    @property
    def _evaluations(self) -> list[Evaluation]:
        return [one for one in (self.held_out, self.test) if one is not None]

    def describe(self, *, tables: bool = False) -> dict[str, Any]:
        """The study as plain data, ready for JSON. `tables` is as for `Evaluation.describe`."""
        described = {
            "rows": self.model.rows,
            "loss": self.model._record.loss.name,
            "model": self.model.describe(),
            "certificate": asdict(self.model.certificate),
            "held_out": self._evaluations[0].describe(tables=tables) if self._evaluations else None,
            **described_notes(self.notes),
        }
        if self.test is not None:
            described["test"] = self.test.describe(tables=tables)
        if self.alternatives is not None:
            described["alternatives"] = self.alternatives.describe()
            described["restrictions"] = self.alternatives.restrictions
            described |= self.alternatives._described_disparities()
        if self.stability is not None:
            described["stability"] = self.stability.describe()
        return described | ({"size_curve": self.size_curve} if self.size_curve else {})

    def __str__(self) -> str:
        choice = self.selection._choice() if self.selection else ""
        return result_text(self.model, choice, self.held_out, self.notes, self._asked_for)

    def _repr_html_(self) -> str:
        return result_html(self.model, self.held_out, self.notes, self._asked_for)

    def __repr__(self) -> str:
        return f"<Study: {summary.headline(self.model._record)}>"


def study(
    table: Any,
    target: str | Sequence[str] | Survival,
    model_class: ModelClass | Sequence[ModelClass] | Word | None = None,
    *,
    max_terms: int | None = None,
    monotone: Mapping[str, str] | None = None,
    choose: bool | None = None,
    folds: int | None = None,
    test: Any = None,
    size_curve: bool = False,
    alternatives: bool = False,
    stability: int | None = None,
    group: str | None = None,
    time_order: str | None = None,
    by: str | None = None,
    period: str | None = None,
    cutoff: float | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    loss: LossLike = "auto",
    optimizer: str | Optimizer = "auto",
    features: Sequence[str] | None = None,
    ignore: str | Sequence[str] = (),
    columns: Mapping[str, Declared] | None = None,
    weights: str | None = None,
    copies: str | None = None,
    event: Label | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    protected: str | Sequence[str] = (),
    favourable: Label | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Study:
    """Does what the `fit` command does: chooses a size, fits, and scores on unseen rows.

    Unlike `select`, it does without the choice or the folds, and says so, where a table is too
    small or is in parts.

    Parameters
    ----------
    table, target
        As for `fit`.
    model_class : model class, list of them, or word, optional
        As for `fit`, or for `up_to` in `select`. By default the kind and the size are chosen.
    max_terms, monotone
        As for `fit`.
    choose : bool, optional
        Whether to choose a size or penalty, as `select(up_to=model_class)` does. By default it does
        for no class, a list, a `Tree` that is given no size, and an `Additive` or `Scorecard` with
        no `l1`. Other classes are fitted as given. True also brings a table's parts into memory.
    folds : int, optional
        The folds of cross-validation, or 0 for none. By default as for `cross_validate`.
    test : path, Input, data frame or dict, optional
        A second table to score the model on.
    size_curve : bool, default False
        Whether to fit the smaller trees too, for the report, when no size is chosen.
    alternatives : bool, default False
        Whether to price each column too, as `alternatives` does, in a third of any time limit.
    stability : int, optional
        The repeats for `stability`, which then gets half of any time limit. With it, a table in
        parts is brought into memory.
    group, time_order
        As for `cross_validate`. A linear model's robust standard errors are by group.
    by, period
        As for `evaluate`. They split the held-out figures, and those of the test table.
    cutoff : float, optional
        As for `Model.with_cutoff`.
    sensitivity, specificity : float, optional
        In place of `cutoff`, what `Evaluation.cutoff` is to reach on the held-out rows. With any
        of the three, the default loss is log.
    loss, optimizer, features, ignore, columns, weights, copies, event, exposure, offset
        As for `fit`.
    protected, favourable, time_limit, seed, threads
        As for `fit`.

    Returns
    -------
    Study
        The model and its evidence.

    Raises
    ------
    Interrupted
        On Ctrl-C. Its `result` is the study so far.

    Examples
    --------
    >>> table = {"x": list(range(40)), "y": ["no"] * 20 + ["yes"] * 20}
    >>> ll.study(table, "y", "tree", test={"x": [3], "y": ["no"]}).test.loss
    0.0
    """
    arguments = locals()
    request, kinds = (
        Request.of(arguments | {"folds": folds or None}),
        Kinds.of(model_class, arguments),
    )
    request = request.with_folds(None) if folds == 0 else request
    check_not_named(kinds.classes, request.roles.protected)
    count = request.folds.count
    require(
        (count and kinds.tops) or not choose,
        option("choose", True),
        " needs a size or a penalty, and cross-validation.",
    )
    is_open = kinds.is_open if choose is None else choose
    chooses = bool(count) and is_open
    plan = _Plan(kinds, chooses, bool(folds or choose or group or time_order), size_curve, is_open)
    given = {"cutoff": cutoff, "sensitivity": sensitivity, "specificity": specificity}
    aims = {key: _limits.share(key, aim) for key, aim in given.items() if aim is not None}
    require(
        len(aims) < 2,
        "Give only one of ",
        option("cutoff"),
        ", ",
        option("sensitivity"),
        " and ",
        option("specificity"),
        ".",
    )
    require(count or not aims.keys() - {"cutoff"}, "Choosing a cut-off needs cross-validation.")
    request = replace(request, loss="log" if aims and loss == "auto" else loss)
    name = (test if isinstance(test, Input) else Input(test)).name or "the test table"
    if test is not None and not is_in_parts(test):
        # Read it now, so that a bad file fails before the fit.
        test = open_table(test, as_text=None)
    cells, repeats = None, 0
    if stability is not None:
        repeats = _limits.whole("stability", stability, 1, MOST_REPEATS)
    # Refits, disparities and the price of a column's bins all need the cells.
    if repeats or (alternatives and (request.roles.protected or not is_in_parts(table))):
        request = replace(request, table=request.opened())
        cells = usable_rows(request.table, request.roles)
    problem = (
        problem_for(request, kinds, gathers=bool(choose))
        if chooses
        else Problem.of(request, kinds.fallback)
    )
    if repeats:
        check_one_target(problem.data.schema)
    if folds or choose or repeats or aims.keys() - {"cutoff"} or (chooses and kinds.classes[1:]):
        refuse_found_bins(
            features_with_found_bins(problem.data.schema)
        )  # These cannot do without folds.
    budget = problem.budget
    with budget.running():
        own = budget.share(0.5) if repeats else budget
        found = _studied(problem.within(own.share(2 / 3) if alternatives else own), plan)
        if aims and not budget.interrupted:
            _aim(found, aims)
        if alternatives and not budget.interrupted:
            found.alternatives = alternatives_to(found.model, problem.gathered().within(own), cells)
        if repeats and not budget.interrupted:
            found.stability = stability_of(found.model, request.table, repeats, budget)
    found._test_table, found._test_name, found._by = test, name, request.folds.by
    if isinstance(target, Survival) and isinstance(test, Table) and group in test.frame.columns:
        found._test_group = group  # A patient's intervals are related in the test table too.
    if budget.interrupted:
        raise Interrupted(found)
    return found


def _aim(found: Study, aims: dict[str, float]) -> None:
    model, remarks = aimed(found.model, found.held_out, found._data, aims)
    found.model, found.held_out = with_aim(model, aims), model.held_out or found.held_out
    found._remarks += remarks


@dataclass(frozen=True)
class _Plan:
    """What `study` is to do, as far as the table allows."""

    kinds: Kinds
    chooses: bool
    insists: bool  # Whether the user asked for folds, so that too few rows is an error.
    wants_curve: bool
    is_open: bool  # Whether the user left the size to us, even if no folds can choose it.


def _studied(problem: Problem, plan: _Plan) -> Study:
    """Chooses, fits and cross-validates, leaving out what the table is too small or large for."""
    rows, remarks, budget = problem.data.sample_size, [], problem.budget
    if problem.folds and (names := features_with_found_bins(problem.data.schema)):
        problem, plan = replace(problem, folds=None), replace(plan, chooses=False)
        remarks.append(found_bins_note(names))
    elif problem.folds and not plan.insists and rows < 2 * problem.folds.count:
        problem, plan = replace(problem, folds=None), replace(plan, chooses=False)
        remarks.append(
            Note(
                "too_few_rows_to_hold_out",
                "There are too few rows to hold any out, so nothing is known about unseen rows.",
            )
        )
    elif plan.chooses and not plan.insists and rows < _FEWEST_ROWS_TO_CHOOSE:
        plan = replace(plan, chooses=False)
        remarks.append(
            Note(
                "too_few_rows_to_choose",
                f"There are too few rows to choose a size by, so this is the best "
                f"{_without_choice(problem, plan)[1]._as_code()}.",
            )
        )
    elif plan.chooses and isinstance(problem.folds, PartFolds) and not plan.kinds.is_raced:
        plan = replace(plan, chooses=False)
        remarks.append(_no_choice_note(_without_choice(problem, plan)[1]))
    found = _chosen(problem, plan) if plan.chooses else _fixed(problem, plan)
    found._remarks += remarks
    is_cut_short = found.model.certificate.stopped_by in ("time_limit", "interrupt") or bool(
        found.selection and found.selection._was_stopped
    )
    if budget.interrupted or (is_cut_short and not budget.counts_work):
        found.stopped_by = budget.stop_reason
    return found


def _no_choice_note(model_class: ModelClass) -> Note:
    exact = (" ", option("optimizer", "exact"), " gathers its parts, and proves the model.")
    can_gather = any(one.gathers for one in model_class._methods)
    return Note(
        "no_choice_in_parts",
        f"No size is chosen for a table in parts, so this is {model_class._as_code()}. "
        "If it fits in memory, ",
        option("choose", True),
        " chooses the size.",
        *(exact if can_gather else ()),
    )


def _chosen(problem: Problem, plan: _Plan) -> Study:
    outcome = chosen_among(problem, plan.kinds)
    if isinstance(outcome, Selection):
        outcome = recorded_choice(outcome, problem, choosing_of("kinds", plan.kinds, problem))
        return Study(problem.data, outcome.best, outcome.held_out, outcome, outcome.size_curve)
    note = Note("choice_stopped", "Interrupted before cross-validation could choose a size.")
    return Study(problem.data, outcome, _remarks=[note])


def _without_choice(problem: Problem, plan: _Plan) -> tuple[Problem, ModelClass]:
    """The problem and the class to fit when cross-validation chooses nothing."""
    model_class = plan.kinds.fallback
    if plan.kinds.is_automatic:
        problem = problem.for_class(model_class)
    elif not model_class._serves(problem.loss):
        model_class = replace(plan.kinds, classes=plan.kinds.classes[:1]).fallback
    if plan.is_open and isinstance(model_class, Tunable):
        model_class = model_class._unchosen(problem.loss)
    return problem, model_class


def _fixed(problem: Problem, plan: _Plan) -> Study:
    problem, model_class = _without_choice(problem, plan)
    candidate, budget = problem.candidate(model_class), problem.budget
    problem.check_folds()
    model = problem.fit(candidate, budget.share(0.6 if problem.folds else 1))
    found = Study(problem.data, recorded(model, problem))
    if problem.folds is None or budget.interrupted:
        return found
    with_curve = False
    if isinstance(problem.folds, Folds):
        budget = limited(budget, [candidate], 1.6)
        with_curve = plan.wants_curve and candidate.size_curve is not None
    held_out = validated(problem.within(budget.share(0.6 if with_curve else 1)), candidate)
    if held_out is not None:
        found.model, found.held_out = with_held_out(found.model, held_out, problem.data, budget)
    if with_curve and not budget.interrupted:
        found.size_curve = size_curve_of(problem.within(budget), candidate, found.model)
        found.model = found.model._with(size_curve=size_points(found.size_curve))
    return found
