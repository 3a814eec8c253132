"""`compare`: several kinds of model, side by side on the same folds."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from leastloss._classes.additive.spec import Additive
from leastloss._classes.constant.spec import Constant
from leastloss._classes.formula.spec import Formula
from leastloss._classes.linear.spec import Linear
from leastloss._classes.model_class import ModelClass
from leastloss._classes.protocols import Branching, Written
from leastloss._classes.recounting import predictions_for
from leastloss._classes.steering import unrestricted
from leastloss._classes.tree.spec import Tree
from leastloss._data.dataset import Dataset
from leastloss._errors import InputError, Interrupted, listed, require
from leastloss._io.labels import Label
from leastloss._io.table import Declared
from leastloss._losses.base import Criterion, Form
from leastloss._losses.table import LOSSES, LossLike, resolve_loss
from leastloss._messages import Note, prefixed
from leastloss._metrics.scoring import decided
from leastloss._optimizers import Greedy, Optimizer
from leastloss._schema.columns import Schema
from leastloss._schema.survival import Survival
from leastloss._workflows.candidates import (
    candidates_of,
    classes_in,
    refusals,
    without_failures,
)
from leastloss._workflows.cautions.columns import deciding_column_notes, row_number_notes
from leastloss._workflows.cautions.few_rows import rare_class_notes
from leastloss._workflows.comparison import Comparison
from leastloss._workflows.comparison_entry import Entry
from leastloss._workflows.held_out.trials import Candidate
from leastloss._workflows.kinds import Kinds
from leastloss._workflows.problem import Problem, Request
from leastloss._workflows.procedures import choosing_of, recorded_choice, usual_range
from leastloss._workflows.protecting import check_not_named
from leastloss._workflows.rival_optimizers import label_of, optimizers_in, paired
from leastloss._workflows.selecting import selected
from leastloss._workflows.selection import Selection


class _Contender(NamedTuple):
    candidates: list[Candidate]  # Cross-validation chooses among them.
    time_share: float  # Its share of the time that is left when its turn comes.
    is_optional: bool = True  # Whether failing to fit it gives a note, and not an error.
    data: Dataset | None = None  # For a formula: the same rows, with the columns that it reads.
    is_rival: bool = False  # Whether it is a fitted model of the same size as the user's formula.
    top: ModelClass | None = None  # The class whose range the candidates are, if they are one.


def compare(
    table: Any,
    target: str | Sequence[str] | Survival,
    candidates: Iterable[ModelClass] | Mapping[str, Any] | None = None,
    *,
    formula: str | Mapping[Any, Any] | Formula | None = None,
    tree: Tree = Tree(),  # noqa: B008 (it is immutable)
    choose: bool | None = True,
    optimizer: str | Optimizer | Sequence[str | Optimizer] = "auto",
    folds: int = 5,
    group: str | None = None,
    time_order: str | None = None,
    by: str | None = None,
    period: str | None = None,
    loss: LossLike = "auto",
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
) -> Comparison:
    """Cross-validates several kinds of model on the same folds, beside the best constant.

    Parameters
    ----------
    table, target
        As for `fit`.
    candidates : list or dict, optional
        Model classes, or a dict of them by name. Where a name has a list of classes, nested
        cross-validation chooses among them. By default: a greedy tree, an exact tree, a linear
        model and an additive model. The last two have their penalty chosen. A class with `fixed`
        or `keep` is also fitted without them, which gives their price.
    formula : str, dict or Formula, optional
        A hypothesis to put beside them, such as today's rule. Each model's paired difference from
        it is given, and the best tree or line of its size is added. A column that it takes for
        another system's predictions is no feature. A `Formula` may also be among the candidates.
    tree : Tree, default Tree()
        The limits of the two default trees.
    choose : bool or None, default True
        Whether those trees' size is chosen within the limits, or is the limits themselves. None
        chooses only if `tree` is given no size, as the command does.
    optimizer : str, optimizer or list of them, default "auto"
        As for `fit`. With a list, such as `["greedy", "exact"]`, each candidate is fitted by each.
        With no `candidates`, naming any means `tree` alone.
    folds, group, time_order, by, period
        As for `cross_validate`.
    loss, features, ignore, columns, weights, copies, event, exposure, offset
        As for `fit`.
    protected, favourable, time_limit, seed, threads
        As for `fit`.

    Returns
    -------
    Comparison
        Each candidate's held-out figures, and a verdict. A candidate that cannot serve the table
        is left out, with a note.

    Raises
    ------
    Interrupted
        On Ctrl-C. Its `result` compares the candidates that were finished.

    Examples
    --------
    >>> table = {"x": list(range(40)), "y": ["no"] * 20 + ["yes"] * 20}
    >>> list(ll.compare(table, "y", {"stump": ll.Tree(max_depth=1)}).results)
    ['constant', 'stump']
    >>> list(ll.compare(table, "y", [ll.Tree(max_depth=2)], optimizer=["greedy", "exact"]).results)
    ['constant', 'greedy tree', 'exact tree']
    """
    request = Request.of(locals() | {"optimizer": "auto"})
    optimizers = optimizers_in(optimizer)
    named = {} if candidates is None else _named(candidates)
    named |= _unrestricted_twins(named)
    if formula is not None:
        own_class = formula if isinstance(formula, Formula) else Formula(formula)
        named = {"formula": [own_class], **named}
    written = {
        name: some[0]
        for name, some in named.items()
        if isinstance(some[0], Written) and not some[1:]
    }
    classes = [one for name, some in named.items() if name not in written for one in some]
    classes = classes_in(tree) if candidates is None else classes or list(written.values())
    check_not_named([*classes, *written.values()], request.roles.protected)
    roles, opened = request.roles, request.opened()
    taken = [name for one in written.values() for name in one._others_predictions]
    if taken and features is None:
        opened.note(
            "predictions_left_out",
            f"The fitted models do without {listed(taken)}, taken as predictions.",
            columns=taken,
        )
        roles = replace(roles, ignore=[*roles.ignore, *taken])
    request = replace(request, table=opened, roles=roles)
    unfolded = request.with_folds(None)
    if written and resolve_loss(loss) is None:
        # A formula's default loss depends on what it returns, so read its own columns to see.
        defaults = {Problem.in_memory(unfolded, [one]).loss.name for one in written.values()}
        request = replace(request, loss="zero_one" if "zero_one" in defaults else defaults.pop())
    problem = _problem_for(request, classes)
    criterion, unfolded = problem.loss, replace(unfolded, loss=problem.loss)
    contenders = {"constant": _Contender([Candidate(Constant(), criterion, None)], 0.1, False)}
    pairings = paired(named, optimizers)
    for done, (name, (some, searcher)) in enumerate(pairings.items()):
        if some != [Constant()]:
            require(name not in contenders, "The name 'constant' is kept for ll.Constant().")
            own = Problem.in_memory(unfolded, some).dataset if name in written else None
            share = 1 / (len(pairings) - done)
            tried = candidates_of(some, _loss_to_fit(some, criterion), searcher)
            if len(tried) == 1:  # A class that lacks this optimizer must not pass for having it.
                tried = [replace(tried[0], optimizer=searcher)]
            # A formula is not optional: if it fails, the user gets an error and not a note.
            contenders[name] = _Contender(tried, share, name not in written, own)
    if formula is not None and (rival := written["formula"]._rival()):
        contenders[rival[0]] = _rival(rival[1], contenders["formula"].data, criterion)
    with problem.budget.running():
        if candidates is None:
            chooses = tree._leaves_size_open if choose is None else choose
            contenders |= _usual(problem, tree, chooses, optimizers)
        comparison = _compared(problem, contenders)
    if problem.budget.interrupted or comparison._unfinished:
        raise Interrupted(comparison)
    return comparison


def _problem_for(request: Request, classes: Sequence[ModelClass]) -> Problem:
    """The problem, whose default loss is set by those classes that can take the target."""
    try:
        return Problem.in_memory(request, classes)
    except InputError:
        plain = Problem.in_memory(request.with_folds(None), [Constant()])
        able = [one for one in classes if _takes(one, plain.data.schema)]
        if len(able) in (0, len(classes)):
            raise
        return Problem.in_memory(request, able)


def _takes(model_class: ModelClass, schema: Schema) -> bool:
    try:
        model_class._check_schema(schema)
    except InputError:
        return False
    return True


def _loss_to_fit(classes: Sequence[ModelClass], loss: Criterion) -> Criterion:
    """The loss to train under.

    It is log loss for a class that cannot minimize a decision loss directly, whose probabilities
    are then turned into decisions.
    """
    is_served = any(one._serves(loss) for one in classes)
    return LOSSES["log"] if loss.form is Form.DECISIONS and not is_served else loss


def _rival(model_class: ModelClass, own: Dataset | None, loss: Criterion) -> _Contender:
    """A fitted contender of the same size as a formula.

    A tree has as many tests, on any columns, and a linear model has the formula's columns.
    """
    is_sized = isinstance(model_class, Branching)
    loss = LOSSES["log"] if loss.form is Form.DECISIONS and not is_sized else loss
    return _Contender(
        [Candidate(model_class, loss, None)], 0.3, True, None if is_sized else own, True
    )


def _named(candidates: Any) -> dict[str, list[ModelClass]]:
    if isinstance(candidates, Mapping) and candidates:
        return {str(name): classes_in(given) for name, given in candidates.items()}
    return {one._as_code(): [one] for one in classes_in(candidates)}


def _unrestricted_twins(named: dict[str, list[ModelClass]]) -> dict[str, list[ModelClass]]:
    """For each candidate with `fixed` or `keep`, the same without them, unless that is given."""
    twins: dict[str, list[ModelClass]] = {}
    for name, some in named.items():
        free = [unrestricted(one, "fixed", "keep") for one in some]
        if free not in (*named.values(), *twins.values()):
            twins[free[0]._as_code() if name == some[0]._as_code() else f"unrestricted {name}"] = (
                free
            )
    return twins


def _usual(
    problem: Problem, tree: Tree, choose: bool, optimizers: Sequence[Optimizer | None]
) -> dict[str, _Contender]:
    """The default contenders: two trees, a linear model and an additive model.

    If optimizers were named, there is only a tree for each.
    """
    loss = problem.loss

    def trees(optimizer: Optimizer | None, share: float) -> _Contender:
        plain = candidates_of([tree], loss, optimizer)
        # If trees cannot serve, a note says so later.
        if choose and not refusals(plain, problem.dataset):
            tried = usual_range(replace(problem, optimizer=optimizer), [tree])
            return _Contender(tried, share, top=tree)
        return _Contender(plain, share)

    if any(optimizers):
        return {
            f"{label_of(one)} tree": trees(one, 1 / (len(optimizers) - done))
            for done, one in enumerate(optimizers)
        }
    smooth = LOSSES["log"] if loss.form is Form.DECISIONS else loss
    contenders = {"greedy tree": trees(Greedy(), 0.2), "exact tree": trees(None, 0.45)}
    for name, top, share in (("linear model", Linear(), 0.5), ("additive model", Additive(), 1.0)):
        # The untuned class is used instead. It fails in the same way, which gives a note.
        with suppress(InputError):
            tried = usual_range(replace(problem, loss=smooth), [top])
            contenders[name] = _Contender(tried, share, top=top)
        contenders.setdefault(name, _Contender([Candidate(top, smooth, None)], share))
    return contenders


def _compared(problem: Problem, contenders: dict[str, _Contender]) -> Comparison:
    shared, loss, folds = problem.dataset, problem.loss, problem.listed_folds
    warnings, entries = deciding_column_notes(shared, range(len(shared.features))), list[Entry]()
    notes = [*shared.notes, *row_number_notes(shared), *folds.notes, *rare_class_notes(shared)]
    unfinished, errors = list(contenders), []
    for name, contender in contenders.items():
        try:
            entry = _entry(name, contender, problem, notes)
        except InputError as error:
            if not contender.is_optional:
                raise
            notes.append(Note("candidate_left_out", f"Left out the {name}. ", error))
            unfinished.remove(name)
            errors.append(error)
            continue
        except KeyboardInterrupt:  # A second Ctrl-C, which ends the search at once.
            if not entries:
                raise
            break
        if entry is None:
            break
        unfinished.remove(name)
        entries.append(entry)
        title = name[:1].upper() + name[1:]
        remarks = entry.selection.held_out.notes + [
            note
            for note in entry.selection.best.notes
            if entry.is_written or note.code == "learning_rate_too_large"
        ]
        notes += prefixed(f"{title}: ", (note for note in remarks if note not in notes))
    if errors and len(entries) == 1 and not unfinished:
        raise errors[0]
    comparison = Comparison(entries, loss, len(shared), warnings, notes, unfinished)
    if not (best := comparison._best).is_written:
        notes += [one for one in best.selection.best.notes if one not in notes + warnings]
    return comparison


def _recorded(selection: Selection, contender: _Contender, problem: Problem) -> Selection:
    """The selection, whose model records how this contender was chosen."""
    last, choosing = contender.candidates[-1], None
    if contender.top is not None:
        choosing = choosing_of("range", Kinds([contender.top]), problem, fitted_under=last.loss)
    elif len(contender.candidates) > 1:
        kinds = Kinds([one.model_class for one in contender.candidates])
        choosing = choosing_of("list", kinds, problem, fitted_under=last.loss)
    return recorded_choice(selection, replace(problem, optimizer=last.optimizer), choosing)


def _entry(name: str, contender: _Contender, problem: Problem, notes: list[Note]) -> Entry | None:
    """The contender, chosen and scored. None if Ctrl-C came before it was finished."""
    data, started = contender.data or problem.dataset, time.monotonic()
    loss, budget = problem.loss, problem.budget
    if name == "constant":  # The constant is always fitted, since it is quick and is the baseline.
        budget = budget.despite_interrupt()
    if budget.interrupted:
        return None
    own = replace(problem, data=data, budget=budget.stage(contender.time_share).from_now())
    candidates, left_out = without_failures(
        contender.candidates, refusals(contender.candidates, data)
    )
    notes += prefixed(f"In the {name}: ", left_out)
    selection = selected(own, candidates)
    if not isinstance(selection, Selection) or budget.interrupted:
        return None
    selection = _recorded(selection, contender, own)
    predictions = predictions_for(selection.best._record.model, data, candidates[0].loss)
    if candidates[0].loss != loss:
        predictions = decided(loss, data, predictions)
        notes.append(
            Note(
                "decisions_from_log_loss",
                f"The {name} is fitted and proved under log loss, and then takes the cheapest "
                "decision.",
            )
        )
    training_loss = loss.mean_and_total(loss.row_costs(data.targets, predictions), data.weights)[0]
    seconds, optimizer = time.monotonic() - started, candidates[-1].optimizer
    return Entry(name, selection, training_loss, seconds, contender.is_rival, optimizer)
