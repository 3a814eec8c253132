"""`evaluate` and `cross_validate`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from leastloss._budget import Budget
from leastloss._cautions.fits import weight_notes
from leastloss._data.cells import encode
from leastloss._data.dataset import Dataset, Source, Target
from leastloss._data.partitioned import Partitioned
from leastloss._data.parts import is_in_parts, parts_of
from leastloss._data.schema import Schema
from leastloss._data.table import Declared, Table
from leastloss._data.training import Roles, scoring_set
from leastloss._errors import InputError, counted, listed
from leastloss._evaluation.evaluation import Evaluation
from leastloss._evaluation.folds import Folds
from leastloss._evaluation.in_parts import (
    MOST_ROWS_TO_LIST,
    PartFolds,
    scores_of,
    validated_in_parts,
)
from leastloss._evaluation.scoring import scored
from leastloss._evaluation.trials import Candidate, Trials, limited
from leastloss._fitting import ModelClass, prepare, prepare_parts, stays_in_parts
from leastloss._losses import Criterion, LossLike, resolve_loss, suitable_losses
from leastloss._model.model import Model
from leastloss._optimizers import Optimizer, resolve_optimizer
from leastloss._record import Baseline


def evaluate(model: Model, table: Any, *, loss: LossLike = "auto") -> Evaluation:
    """Scores a model on a table, beside the best constant for its training rows.

    Args:
        loss: The main loss. By default, the one that the model was fitted under.
    """
    if not isinstance(model, Model):
        raise InputError(
            "evaluate takes a model first, as fit or load returns it, and then a table."
        )
    record = model._record
    main = resolve_loss(loss) or model._loss
    baselines = _baselines(model, main)
    used, totals = record.model.used_columns(), None
    if is_in_parts(table):
        parts = Partitioned.read_by(parts_of(table), record.schema, used)
        scores = scores_of(parts, record.model, model._loss, main, baselines, parts.counts_copies)
        rows, totals, notes = scores.sample, scores.totals, parts.notes
        names = [column.name for column in record.schema.targets]
        is_listed = totals.unseen and len(parts) <= MOST_ROWS_TO_LIST
        strays = _unseen_classes(record.schema, parts.cells(names)) if is_listed else []
    else:
        opened = model._open(table)
        data = scoring_set(opened, record.schema, used)
        predictions = record.model.predict(data.features, len(data), with_shares=True)
        rows = scored(data, predictions, model._loss, main, baselines, data.counts_copies)
        notes, strays = data.notes, _unseen_classes(record.schema, opened)
    evaluation = Evaluation(rows, record.schema, "on the table given", notes, totals=totals)
    if unseen := evaluation._totals.unseen:
        evaluation.notes.append(
            f"The class of {counted(unseen, 'row')} never occurred in training, and counts as a "
            f"mistake, for the constant too{': ' * bool(strays)}{listed(strays, 5)}."
        )
    return evaluation


def _unseen_classes(schema: Schema, table: Table) -> list[object]:
    strays = []
    for column in schema.targets:
        if column.has_levels:
            name = table.find(column.name)
            strays += (
                table.frame[name].filter(encode(table, name, column) < 0).unique().sort().to_list()
            )
    return strays


def _baselines(model: Model, main: Criterion) -> dict[str, Baseline]:
    record = model._record
    known = suitable_losses(model._loss, record.schema)
    if main.name in known and main.settings() == known[main.name].settings():
        return record.baselines
    if main.reading != "classes" or "log" not in known:
        raise InputError(
            f"This model can be scored under {listed(known)}. For another loss, use "
            "cross_validate or fit again."
        )
    # The best constant for any loss on classes follows from the training counts.
    main.check(record.schema.targets)
    estimates = tuple(
        main.best(
            Target(column, np.arange(len(one.counts), dtype=np.float64)), np.array(one.counts)
        )
        for column, one in zip(
            record.schema.targets, record.baselines["log"].estimates, strict=True
        )
    )
    return record.baselines | {main.name: Baseline(estimates, np.nan)}


def cross_validate(
    table: Any,
    target: str | Sequence[str],
    model_class: ModelClass,
    *,
    folds: int = 5,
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
) -> Evaluation:
    """Scores each row with a model that was fitted without it. Other arguments are as for `fit`.

    Args:
        folds: How many parts are held out in turn. Each gets its share of every class.
        group: A column whose equal values mark related rows, which stay together. It is no feature.
        time_order: A column of numbers or dates. Each fold is tested only on later rows.
    """
    budget = Budget.start(time_limit, threads, seed)
    chosen = resolve_optimizer(optimizer)
    roles = Roles(target, features, columns, weights)
    data: Source
    if stays_in_parts(table, model_class, chosen):
        data, criterion = prepare_parts(table, roles.without(group), loss, model_class, chosen)
        dealt = PartFolds.of(data, folds, seed, group, time_order)
        with budget.running():
            evaluation = validated_in_parts(
                Candidate(model_class, criterion, chosen), dealt, budget
            )
    else:
        data, criterion, plan = prepare_folds(
            table, roles, loss, [model_class], folds, seed, group, time_order
        )
        with budget.running():
            evaluation = validated(data, Candidate(model_class, criterion, chosen), plan, budget)
    if evaluation is None:
        raise KeyboardInterrupt
    evaluation.notes[:0] = [*data.notes, *weight_notes(data, asdict(model_class), False)]
    return evaluation


def prepare_folds(
    source: Any,
    roles: Roles,
    loss: Any,
    model_classes: Sequence[object],
    count: int,
    seed: int,
    group: str | None,
    time_order: str | None,
) -> tuple[Dataset, Criterion, Folds]:
    table, data, criterion = prepare(source, roles.without(group), loss, model_classes)
    return data, criterion, Folds.of(table, data, count, seed, group, time_order)


def validated(
    data: Dataset, candidate: Candidate, folds: Folds, budget: Budget
) -> Evaluation | None:
    """None after Ctrl-C."""
    splits = folds.outer(np.arange(len(data)))
    trials = Trials(data, [candidate], splits, limited(budget, [candidate]))
    if budget.interrupted:
        return None
    return trials.evaluation(
        folds, [(split, 0) for split in splits], candidate.loss, "cross-validation"
    )
