"""`select`: chooses among model classes, and says how well the choosing does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from msgspec import structs

from leastloss import _limits
from leastloss._budget import Budget
from leastloss._cautions.fits import no_gain_notes
from leastloss._classes.constant import Constant
from leastloss._classes.linear.spec import Linear
from leastloss._classes.tree.spec import Tree
from leastloss._data.dataset import Dataset
from leastloss._data.table import Declared
from leastloss._data.training import Roles
from leastloss._display import words
from leastloss._errors import InputError, Interrupted
from leastloss._evaluation.evaluation import Evaluation
from leastloss._evaluation.folds import Folds
from leastloss._evaluation.trials import Candidate, Trials, limited
from leastloss._evaluation.validation import prepare_folds
from leastloss._fitting import ModelClass, fit_dataset
from leastloss._losses import Criterion, LossLike
from leastloss._model.model import Model
from leastloss._optimizers import Optimizer, resolve_optimizer
from leastloss._selection.candidates import (
    complexity,
    linear_range,
    most_leaves,
    sizes_below,
    tree_range,
)
from leastloss._selection.choosing import Contest

SIMPLICITY = 0.25
_MOST_CELLS = 1_000_000  # Past this, a time-limited choice is made on a sample of the rows.


@dataclass(frozen=True, repr=False)
class Selection:
    """The outcome of `select`.

    Attributes:
        best: The chosen model class, fitted to all the rows.
        model_class: That class.
        held_out: Of the whole procedure, choosing included, on rows that the choice never saw.
        candidates: Each one's `model_class`, `held_out_loss` and `standard_error`. The lowest of
            these is flattered by having been picked; quote `held_out` instead.
        size_curve: For trees, by `leaves`: `training_loss`, `held_out_loss`, and whether the
            former is `proved`.
    """

    best: Model
    model_class: ModelClass
    held_out: Evaluation
    candidates: list[dict[str, Any]]
    size_curve: list[dict[str, Any]]

    def __repr__(self) -> str:
        return (
            f"<Selection: {settings_of(self.model_class)}, held-out {self.held_out.loss_name} "
            f"{self.held_out.loss:.6g}>"
        )

    def __str__(self) -> str:
        return f"{self.best}\n\n{self._choice()}\n\n{self.held_out}"

    def _repr_html_(self) -> str:
        return self.best._repr_html_() + self.held_out._repr_html_()

    def _choice(self) -> str:
        text = f"Chosen from {len(self.candidates)} candidates: {settings_of(self.model_class)}"
        if not self.size_curve:
            return text
        name = self.held_out.loss_name
        rows = [
            [
                str(one["leaves"]),
                words.loss_value(name, one["training_loss"]),
                "yes" if one["proved"] else "no",
                words.loss_value(name, one["held_out_loss"]),
            ]
            for one in self.size_curve
        ]
        return (
            f"{text}\n"
            f"{words.aligned([['leaves', 'training', 'proved', 'held out'], *rows], left=0)}"
        )


def settings_of(model_class: ModelClass) -> str:
    """As Python, without the settings that are at their defaults."""
    changed = [
        f"{one.name}={getattr(model_class, one.name)!r}"
        for one in fields(model_class)
        if getattr(model_class, one.name) != one.default or one.name == "max_depth"
    ]
    return f"{type(model_class).__name__}({', '.join(changed)})"


def select(
    table: Any,
    target: str | Sequence[str],
    candidates: Iterable[ModelClass] | None = None,
    *,
    up_to: Tree | Linear | None = None,
    folds: int = 5,
    simplicity: float = SIMPLICITY,
    group: str | None = None,
    time_order: str | None = None,
    loss: LossLike = "auto",
    optimizer: str | Optimizer = "auto",
    features: Sequence[str] | None = None,
    columns: Mapping[str, Declared] | None = None,
    weights: str | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Selection:
    """Chooses a model class by cross-validation, and fits it.

    Other arguments are as for `cross_validate`.

    Args:
        candidates: The model classes to try. By default, a constant and a range of trees.
        up_to: In place of `candidates`, the top of that range: a `Tree` for sizes up to its own
            (by default, depth 3), or a `Linear` for a range of penalties.
        simplicity: A simpler candidate wins unless it is worse by this many standard errors. A
            constant gets a wider margin. 0 takes the lowest held-out loss.

    Raises:
        Interrupted: On Ctrl-C, holding the best model so far.
    """
    budget = Budget.start(time_limit, threads, seed)
    chosen, simplicity = resolve_optimizer(optimizer), _limits.amount("simplicity", simplicity)
    if candidates is not None and up_to is not None:
        raise InputError("Give either candidates or up_to, not both.")
    if not isinstance(up_to, Tree | Linear | None):
        raise InputError("up_to must be an ll.Tree(...) or an ll.Linear(...).")
    top = up_to or Tree()
    given = (
        [top]
        if candidates is None
        else list(candidates)
        if isinstance(candidates, Iterable)
        else [candidates]
    )
    if not given:
        raise InputError("select needs at least one candidate.")
    data, criterion, plan = prepare_folds(
        table,
        Roles(target, features, columns, weights),
        loss,
        given,
        folds,
        seed,
        group,
        time_order,
    )
    classes = range_up_to(top, data, criterion) if candidates is None else given
    with budget.running():
        selection = selected(
            data, candidates_of(classes, criterion, chosen), criterion, plan, budget, simplicity
        )
    if not isinstance(selection, Selection) or budget.interrupted:
        raise Interrupted(selection.best if isinstance(selection, Selection) else selection)
    return selection


def range_up_to(top: Tree | Linear, data: Dataset, loss: Criterion) -> list[ModelClass]:
    return tree_range(top, data, loss) if isinstance(top, Tree) else linear_range(top, data, loss)


def candidates_of(
    classes: Sequence[ModelClass], loss: Criterion, optimizer: Optimizer | None
) -> list[Candidate]:
    return [
        Candidate(one, loss, optimizer if isinstance(one, Tree | Linear) else None)
        for one in dict.fromkeys(classes)
    ]


def selected(
    data: Dataset,
    candidates: Sequence[Candidate],
    loss: Criterion,
    folds: Folds,
    budget: Budget,
    simplicity: float = SIMPLICITY,
) -> Selection | Model:
    """Just a model, if Ctrl-C came before there was a choice."""
    budget = limited(budget, candidates)

    def fitted(index: int, share: float) -> Model:
        one = candidates[index]
        return fit_dataset(data, one.model_class, one.loss, one.optimizer, budget.share(share))

    rows = _rows_to_use(data, folds, budget)
    outer = folds.outer(rows)
    inner = folds.inner(outer) if len(candidates) > 1 else [[] for _ in outer]
    ranks = [complexity(one.model_class) for one in candidates]
    trees = [index for index, one in enumerate(candidates) if isinstance(one.model_class, Tree)]
    # Something to show after Ctrl-C; it also sorts the columns while there is surely time.
    first = fitted(max(trees, key=ranks.__getitem__), 0.02) if trees else None
    trials = Trials(
        data,
        candidates,
        [*outer, *(split for splits in inner for split in splits)],
        budget.stage(0.65),
    )
    if budget.interrupted:
        return first or fitted(0, 1)

    simplest = ranks.index(min(ranks))
    picks = [
        Contest(trials, splits, folds, loss).winner(simplicity) if splits else simplest
        for splits in inner
    ]
    method = "nested cross-validation" if len(candidates) > 1 else "cross-validation"
    held_out = trials.evaluation(folds, list(zip(outer, picks, strict=True)), loss, method)
    if len(rows) < len(data):
        held_out.notes.append(
            f"To keep to the time limit, cross-validation used {len(rows):,} of the {len(data):,} "
            "rows."
        )
    contest = Contest(trials, outer, folds, loss)
    winner, costs = contest.winner(simplicity), contest.all_rows
    family = _family(
        candidates,
        winner if winner in trees or not trees else min(trees, key=costs.means.__getitem__),
    )
    models = {winner: fitted(winner, 0.75 if family else 1)}
    for done, index in enumerate(family):
        if index not in models and not budget.with_grace().spent:
            models[index] = fitted(index, 1 / (len(family) - done))
    best = models[winner]
    if len(candidates) > 1 and isinstance(candidates[winner].model_class, Constant):
        notes = (*best.notes, *no_gain_notes(best._record))
        best = Model(structs.replace(best._record, notes=notes), best._loss)
    return Selection(
        best,
        candidates[winner].model_class,
        held_out,
        [
            {
                "model_class": one.model_class,
                "held_out_loss": float(costs.means[index]),
                "standard_error": costs.noise(index),
            }
            for index, one in enumerate(candidates)
        ],
        [
            _point(candidates[index].model_class, models[index], float(costs.means[index]))
            for index in family
            if index in models
        ],
    )


def size_curve_of(
    data: Dataset, largest: Candidate, model: Model, folds: Folds, budget: Budget
) -> list[dict[str, Any]]:
    """For a tree whose size the user fixed: that tree, and the smaller ones like it."""
    tree = largest.model_class
    assert isinstance(tree, Tree)
    smaller = [
        replace(tree, max_leaves=leaves) for leaves in (1, *sizes_below(model.describe()["leaves"]))
    ]
    candidates = [
        replace(largest, model_class=one) for one in smaller if model.describe()["leaves"] > 1
    ] + [largest]
    outer = folds.outer(_rows_to_use(data, folds, budget))
    trials = Trials(data, candidates, outer, budget.stage(0.7))
    if budget.interrupted:
        return []
    models = [
        fit_dataset(data, one.model_class, one.loss, one.optimizer, budget.share(0.5))
        for one in candidates[:-1]
    ]
    means = Contest(trials, outer, folds, largest.loss).all_rows.means.tolist()
    return list(map(_point, [one.model_class for one in candidates], [*models, model], means))


def _rows_to_use(data: Dataset, folds: Folds, budget: Budget) -> np.ndarray:
    most = max(10_000, _MOST_CELLS // max(len(data.features), 10))
    if len(data) <= most or budget.seconds_left > 10 * len(data) / most:
        return np.arange(len(data))
    return np.sort(np.random.default_rng(folds.seed).choice(len(data), most, replace=False))


def _family(candidates: Sequence[Candidate], member: int) -> list[int]:
    """The constant and the trees that differ from one candidate only in size, smallest first."""

    def sizeless(one: ModelClass) -> object:
        return (
            replace(one, max_depth=None, max_leaves=None, leaf_penalty=0)
            if isinstance(one, Tree)
            else None
        )

    kind = sizeless(candidates[member].model_class)
    family = [
        index
        for index, one in enumerate(candidates)
        if isinstance(one.model_class, Constant) or sizeless(one.model_class) == kind
    ]
    return (
        sorted(family, key=lambda index: complexity(candidates[index].model_class)) if kind else []
    )


def _point(model_class: ModelClass, model: Model, held_out_loss: float) -> dict[str, Any]:
    leaves = 1
    if isinstance(model_class, Tree):
        is_capped = model_class.max_leaves is not None
        leaves = int(most_leaves(model_class)) if is_capped else model.describe()["leaves"]
    certificate = model.certificate
    return {
        "leaves": leaves,
        "training_loss": certificate.loss,
        "held_out_loss": held_out_loss,
        "proved": certificate.optimal,
    }
