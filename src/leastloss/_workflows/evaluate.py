"""`evaluate`: scores a fitted model on a table."""

from typing import Any

import numpy as np

from leastloss._data.encoding import scoring_set
from leastloss._data.partitioned import Partitioned
from leastloss._errors import InputError, counted, listed
from leastloss._io.parts import is_in_parts, parts_of
from leastloss._io.table import Table
from leastloss._losses.base import Criterion
from leastloss._losses.table import LossLike, resolve_loss, suitable_losses
from leastloss._metrics.evaluation import Evaluation
from leastloss._metrics.scoring import Baseline, scored
from leastloss._metrics.totals import Totals
from leastloss._model.model import Model, check_model
from leastloss._schema.cells import encode
from leastloss._schema.columns import Schema
from leastloss._schema.targets import Target
from leastloss._workflows.held_out.in_parts import MOST_ROWS_TO_LIST, scores_of


def evaluate(model: Model, table: Any, *, loss: LossLike = "auto") -> Evaluation:
    """Scores a model on a table, beside the best constant for its training rows.

    Parameters
    ----------
    model : Model
        As `fit` or `load` returns it.
    table : path, Input, data frame or dict
        Rows with the target, and the columns that the model uses.
    loss : str, Quantile, Costs or Loss, default "auto"
        The main loss. By default, the one that the model was fitted under.

    Returns
    -------
    Evaluation
        The losses on these rows.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> ll.evaluate(model, {"x": [0, 9], "y": ["yes", "yes"]}).loss
    0.5
    """
    check_model(model, "evaluate")
    return evaluated(model, table, resolve_loss(loss) or model._loss, "on the table given")


def evaluated(model: Model, table: Any, main: Criterion, method: str) -> Evaluation:
    record = model._record
    baselines = _baselines(model, main)
    used = record.model.used_columns()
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
        predictions = record.model.predict(data.features, len(data), with_probabilities=True)
        rows = scored(data, predictions, model._loss, main, baselines, data.counts_copies)
        totals = Totals.of(rows)
        notes, strays = data.notes, _unseen_classes(record.schema, opened)
    evaluation = Evaluation._of(rows, record.schema, method, notes, totals=totals)
    if unseen := totals.unseen:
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
    suitable = suitable_losses(model._loss, record.schema)
    known = {name: loss for name, loss in suitable.items() if name in record.baselines}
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
