"""`compare`: several kinds of model, side by side on the same folds."""

import itertools
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from leastloss._budget import Budget
from leastloss._classes.additive.spec import Additive
from leastloss._classes.constant.spec import Constant
from leastloss._classes.linear.spec import Linear
from leastloss._classes.model_class import ModelClass
from leastloss._classes.tree.spec import Tree
from leastloss._data.dataset import Dataset
from leastloss._errors import InputError, require
from leastloss._io.labels import Label
from leastloss._io.table import Declared
from leastloss._losses.base import Criterion, Form
from leastloss._losses.table import LOSSES, LossLike
from leastloss._metrics.scoring import decided
from leastloss._optimizers import Greedy
from leastloss._schema.roles import Roles
from leastloss._workflows.candidates import candidates_of, classes_in, range_up_to
from leastloss._workflows.cautions.columns import deciding_column_notes, row_number_notes
from leastloss._workflows.comparison import Comparison, Entry
from leastloss._workflows.cross_validate import prepare_folds
from leastloss._workflows.held_out.folds import Folds
from leastloss._workflows.held_out.trials import Candidate, fold_notes
from leastloss._workflows.select import selected
from leastloss._workflows.selection import Selection


class _Contender(NamedTuple):
    candidates: list[Candidate]  # Cross-validation chooses among them.
    time_share: float  # Of the time that is left when its turn comes.
    is_optional: bool = False  # Whether a table that it cannot fit only gets a note.


def compare(
    table: Any,
    target: str | Sequence[str],
    candidates: Iterable[ModelClass] | Mapping[str, Any] | None = None,
    *,
    tree: Tree = Tree(),  # noqa: B008 (it is immutable)
    choose: bool = True,
    folds: int = 5,
    group: str | None = None,
    time_order: str | None = None,
    loss: LossLike = "auto",
    features: Sequence[str] | None = None,
    ignore: str | Sequence[str] = (),
    columns: Mapping[str, Declared] | None = None,
    weights: str | None = None,
    event: Label | None = None,
    exposure: str | None = None,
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
        model and an additive model. The last two have their penalty chosen.
    tree : Tree, default Tree()
        The limits of the two default trees.
    choose : bool, default True
        Whether those trees' size is chosen within the limits, or is the limits themselves.
    folds, group, time_order
        As for `cross_validate`.
    loss, features, ignore, columns, weights, event, exposure, time_limit, seed, threads
        As for `fit`.

    Returns
    -------
    Comparison
        Each candidate's held-out figures, and a verdict.

    Examples
    --------
    >>> table = {"x": list(range(40)), "y": ["no"] * 20 + ["yes"] * 20}
    >>> list(ll.compare(table, "y", {"stump": ll.Tree(max_depth=1)}).results)
    ['constant', 'stump']
    """
    budget = Budget.start(time_limit, threads, seed)
    named = None if candidates is None else _named(candidates)
    classes = (
        classes_in(tree) if named is None else [one for some in named.values() for one in some]
    )
    roles = Roles(target, features, columns, weights, ignore, event, exposure)
    data, criterion, plan = prepare_folds(
        table, roles, loss, classes, folds, seed, group, time_order
    )
    contenders = {"constant": _Contender([Candidate(Constant(), criterion, None)], 0.1)}
    for done, (name, some) in enumerate((named or {}).items()):
        if some != [Constant()]:
            require(name not in contenders, "The name 'constant' is kept for ll.Constant().")
            contenders[name] = _Contender(
                candidates_of(some, criterion, None), 1 / (len(named or ()) - done)
            )
    with budget.running():
        if named is None:
            contenders |= _usual(data, criterion, tree, choose, budget)
        return _compared(data, criterion, contenders, plan, budget)


def _named(candidates: Any) -> dict[str, list[ModelClass]]:
    if isinstance(candidates, Mapping) and candidates:
        return {str(name): classes_in(given) for name, given in candidates.items()}
    return {one._as_code(): [one] for one in classes_in(candidates)}


def _usual(
    data: Dataset, loss: Criterion, tree: Tree, choose: bool, budget: Budget
) -> dict[str, _Contender]:
    trees = range_up_to([tree], data, loss, None, budget) if choose else [tree]
    smooth = LOSSES["log"] if loss.form is Form.DECISIONS else loss
    contenders = {
        "greedy tree": _Contender(candidates_of(trees, loss, Greedy()), 0.2),
        "exact tree": _Contender(candidates_of(trees, loss, None), 0.45),
    }
    convex = range_up_to([Linear(), Additive()], data, smooth, None, budget)[1:]
    for share, (name, some) in zip(
        (0.5, 1.0), itertools.groupby(convex, lambda one: one._family()), strict=False
    ):
        contenders[name] = _Contender(
            candidates_of(list(some), smooth, None), share, is_optional=True
        )
    return contenders


def _compared(
    data: Dataset, loss: Criterion, contenders: dict[str, _Contender], folds: Folds, budget: Budget
) -> Comparison:
    warnings, entries = deciding_column_notes(data, range(len(data.features))), []
    notes = [*data.notes, *row_number_notes(data), *fold_notes(data, folds.manner, 0, 0)]
    for name, (candidates, share, is_optional) in contenders.items():
        started = time.monotonic()
        try:
            selection = selected(data, candidates, loss, folds, budget.stage(share).from_now())
        except InputError as error:
            if not is_optional:
                raise
            notes.append(f"Left out the {name}. {error}")
            continue
        if not isinstance(selection, Selection) or budget.interrupted:
            raise KeyboardInterrupt
        predictions = selection.best._record.model.predict(data.features, len(data), True)
        if candidates[0].loss != loss:
            predictions = decided(loss, data, predictions)
            notes.append(
                f"The {name} is fitted and proved under log loss, and then takes the cheapest "
                "decision."
            )
        costs = loss.row_costs(data.targets, predictions)
        training_loss = loss.mean_and_total(costs, data.weights)[0]
        entries.append(Entry(name, selection, training_loss, time.monotonic() - started))
        title = name[:1].upper() + name[1:]
        notes += [f"{title}: {note}" for note in selection.held_out.notes if note not in notes]
    comparison = Comparison(entries, loss, len(data), warnings, notes)
    notes += [one for one in comparison._best.selection.best.notes if one not in notes + warnings]
    return comparison
