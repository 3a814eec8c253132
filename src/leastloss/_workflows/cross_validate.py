"""`cross_validate`: scores a model class on rows that its fits never saw."""

from collections.abc import Mapping, Sequence
from typing import Any

from leastloss._classes.model_class import ModelClass
from leastloss._classes.table import check_model_class
from leastloss._errors import InputError, Interrupted, require
from leastloss._io.labels import Label
from leastloss._io.table import Declared
from leastloss._losses.table import LossLike
from leastloss._messages import option
from leastloss._metrics.evaluation import Evaluation
from leastloss._optimizers import Optimizer
from leastloss._schema.survival import Survival
from leastloss._workflows.cautions.fits import weight_notes
from leastloss._workflows.held_out.found_bins import features_with_found_bins, refuse_found_bins
from leastloss._workflows.kinds import Word
from leastloss._workflows.problem import Problem, Request
from leastloss._workflows.study import study
from leastloss._workflows.validating import validated


def cross_validate(
    table: Any,
    target: str | Sequence[str] | Survival,
    model_class: ModelClass | Word | None = None,
    *,
    max_terms: int | None = None,
    monotone: Mapping[str, str] | None = None,
    folds: int | None = None,
    group: str | None = None,
    time_order: str | None = None,
    by: str | None = None,
    period: str | None = None,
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
) -> Evaluation:
    """Scores each row with a model that was fitted without it.

    Parameters
    ----------
    table, target, model_class, max_terms, monotone
        As for `fit`. Where that chooses a kind or a size, the figures allow for the choosing.
    folds : int, optional
        How many parts are held out in turn. Each gets its share of every class. By default 5, or
        3 where the kind of model is chosen on 3,000 rows or more.
    group : str, optional
        A column whose equal values mark related rows, which stay in one fold. It is no feature.
    time_order : str, optional
        A column of numbers or dates. Each fold is tested only on later rows.
    by, period
        As for `evaluate`.
    loss, optimizer, features, ignore, columns, weights, copies, event, exposure, offset
        As for `fit`.
    protected, favourable, time_limit, seed, threads
        As for `fit`.

    Returns
    -------
    Evaluation
        The held-out losses, each beside that of the best constant.

    Raises
    ------
    Interrupted
        On Ctrl-C. Its `result` has the figures of the folds so far, or is None if there are none.

    Examples
    --------
    >>> table = {"x": list(range(40)), "y": ["no"] * 20 + ["yes"] * 20}
    >>> held_out = ll.cross_validate(table, "y", ll.Tree(max_depth=1))
    >>> held_out.loss < held_out.baseline_loss
    True
    """
    arguments = dict(locals())
    request = Request.of(arguments)
    if model_class is None or isinstance(model_class, str) or max_terms is not None:
        return _studied(arguments)
    require(monotone is None, "Give ", option("monotone"), " to the class itself.")
    check_model_class(model_class)
    problem = Problem.of(request, model_class)
    with problem.budget.running():
        evaluation = validated(problem, problem.candidate(model_class))
    if evaluation is not None:
        evaluation.notes[:0] = [*problem.data.notes, *weight_notes(problem.data)]
    if evaluation is None or problem.budget.interrupted:
        raise Interrupted(evaluation)
    return evaluation


def _studied(arguments: dict[str, Any]) -> Evaluation:
    """The held-out figures of `study`, with all the study's notes."""
    try:
        found = study(**arguments)
    except Interrupted as interrupt:
        raise Interrupted(interrupt.result.held_out) from None
    if found.held_out is None:
        refuse_found_bins(features_with_found_bins(found.model._record.schema))
        raise InputError("There are too few rows to cross-validate. Name fewer folds.")
    found.held_out.notes[:] = found.notes
    return found.held_out
