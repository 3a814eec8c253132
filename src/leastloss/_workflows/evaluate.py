"""`evaluate`: scores a fitted model on a table."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastloss._data.partitioned import part_notes
from leastloss._errors import InputError, counted, listed, require
from leastloss._io.gathering import gathered_columns
from leastloss._io.labels import Label
from leastloss._io.parts import TablePart, is_in_parts, parts_of
from leastloss._io.passes import fold_parts
from leastloss._io.sources import open_table
from leastloss._io.table import Input, Table
from leastloss._losses.base import Criterion
from leastloss._losses.table import LossLike, resolve_loss, suitable_losses
from leastloss._messages import Note, prefixed
from leastloss._metrics.drift import EXPOSURE, PREDICTION, TrainingHistogram
from leastloss._metrics.drift_bins import missing_notes
from leastloss._metrics.evaluation import Evaluation
from leastloss._metrics.figures import Figures
from leastloss._metrics.scoring import Baseline
from leastloss._metrics.shifts import DriftSums, stability_indices
from leastloss._metrics.strata import By, Strata
from leastloss._model.column_use import column_use
from leastloss._model.model import Model, check_model
from leastloss._schema.targets import Target
from leastloss._workflows.against import Against
from leastloss._workflows.held_out.in_parts import ROWS_FOR_CHARTS
from leastloss._workflows.held_out.intervals import COVERAGE
from leastloss._workflows.judging import WHOLE, PartScorer, PartTotals
from leastloss._workflows.protecting import check_has_protected, decided_rows, protecting


def evaluate(
    model: Model,
    table: Any,
    *,
    loss: LossLike = "auto",
    by: str | None = None,
    period: str | None = None,
    coverage: float | None = None,
    against: str | Model | None = None,
    against_is_rate: bool = False,
    group: str | None = None,
    protected: str | Sequence[str] | None = None,
    favourable: Label | None = None,
) -> Evaluation:
    """Scores a model on a table, beside the best constant for its training rows.

    Parameters
    ----------
    model : Model
        As `fit` or `load` returns it.
    table : path, Input, data frame or dict
        Rows with the columns that the model uses. Without the target, they still give the drift
        and the share of each decision.
    loss : str, Quantile, Costs or Loss, default "auto"
        The main loss. By default, the one that the model was chosen by, or fitted under.
    by : str, optional
        A column by which to split every figure. Dates make periods, and numbers with over 20
        values make five bands.
    period : {"day", "week", "month", "quarter", "year"}, optional
        For dates. By default, the shortest from a month up that makes at most 36 groups.
    coverage : float, optional
        Which of the model's prediction intervals to check. By default 0.9, if it has any.
    against : str or Model, optional
        Today's tariff, for `Evaluation.against` and `double_lift`. A column holds what `predict`
        would give: each row's total, for its own exposure. For two classes it holds the probability
        of the event, and for a time to an event the risk by the horizon. A table in parts is then
        brought into memory, as it is for a time to an event or with `group`.
    against_is_rate : bool, default False
        Whether that column is instead a rate, for each unit of exposure.
    group : str, optional
        A column whose equal values mark related rows, such as the intervals of one patient.
        Standard errors and intervals then allow for them. For a time to an event, the default is
        the column that the model was fitted with, if the table has it.
    protected, favourable
        As for `fit`, for `Evaluation.fairness`. By default, those that the model was fitted with.

    Returns
    -------
    Evaluation
        The losses, metrics and drift on these rows.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> ll.evaluate(model, {"x": [0, 9], "y": ["yes", "yes"]}).loss
    0.5
    """
    check_model(model, "evaluate")
    main = resolve_loss(loss) or model._judging_loss
    method = f"on {file_name(table) or 'the table given'}"
    split, rival = By.of(by, period), Against.of(against, against_is_rate)
    model = protecting(model, protected, favourable)
    opened = opened_for(model, table, split, rival, group)
    check_has_protected(opened, protected)
    group = group or _fitted_group(model, opened)
    evaluation = evaluated(model, opened, main, method, split, coverage, group)
    return rival.added_to(evaluation) if rival else evaluation


def opened_for(
    model: Model, table: Any, by: By | None, rival: Against | None, group: str | None = None
) -> Any:
    """The table's cells in memory. A table in parts stays so, if its parts can be scored alone."""
    if rival is None and group is None and _stays_in_parts(model, table):
        return table
    also = {*filter(None, [by.column if by else None, group]), *(rival.as_text if rival else ())}
    return open_table(table, as_text=model._as_text | also)


def _fitted_group(model: Model, opened: Any) -> str | None:
    """The fit's own group column. A patient often has several rows of follow-up."""
    record = model._record
    name = record.procedure.group if record.schema.survival and record.procedure else None
    return name if name and name in opened.frame.columns else None


def _stays_in_parts(model: Model, table: Any) -> bool:
    """For a time to an event it does not, since every figure compares rows with each other."""
    return is_in_parts(table) and model._record.schema.survival is None


def file_name(table: Any) -> str:
    """What the text calls a table, or "" for a data frame."""
    return (table if isinstance(table, Input) else Input(table)).name


def evaluated(
    model: Model,
    table: Any,
    main: Criterion,
    method: str,
    by: By | None = None,
    coverage: float | None = None,
    group: str | None = None,
) -> Evaluation:
    record, opened = (
        model._record,
        None if _stays_in_parts(model, table) else model._open(table, by.column if by else None),
    )
    if coverage is None and record.widths and record.widths.most_coverage >= COVERAGE:
        coverage = COVERAGE
    judge = PartScorer(model, main, _baselines(model, main), None, coverage, group=group)
    if opened is None:
        judge, found = _judged_in_parts(judge, parts_of(table), by)
    else:
        require(opened.frame.height, "The table has no rows.")
        judge = replace(judge, strata=Strata.of(opened, by, record.schema) if by else None)
        found = judge(opened)
    if WHOLE not in found.scores and not record.histograms:
        raise InputError(
            f"No row has a value for {listed(one.name for one in record.schema.targets)}."
        )

    evaluation = _evaluation(judge, found, WHOLE, method)
    evaluation.notes[:0] = part_notes(found.notes) if opened is None else found.notes
    if judge.strata is not None:
        evaluation._by = judge.strata.column
        for code in sorted(found.unlabelled.keys() - {WHOLE}):
            evaluation.groups[judge.strata.labels[code]] = _evaluation(judge, found, code, method)
    if opened is not None:
        for one in evaluation.groups.values():
            one._table_lines, one._cells = one._scored.lines if one._scored else None, opened
        evaluation._table_lines, evaluation._cells = opened.row_lines(), opened
        evaluation._decide = functools.partial(decided_rows, model)
    else:
        evaluation._gather = functools.partial(_gathered, model, table, main, method)
    evaluation._record_model(column_use(record), record.model, record.cutoff)
    evaluation.notes += missing_notes(evaluation._tallies)
    if WHOLE in found.scores and (unseen := found.scores[WHOLE].totals.unseen):
        evaluation.notes.append(
            Note(
                "unseen_class",
                f"The class of {counted(unseen, 'row')} never occurred in training, and counts as "
                "a mistake, for the constant too: "
                f"{listed(sorted(found.unseen_classes, key=str), 5)}.",
                columns=[one.name for one in record.schema.targets if one.has_levels],
            )
        )
    return evaluation


def _gathered(model: Model, table: Any, main: Criterion, method: str) -> Evaluation:
    return evaluated(model, model._open(table), main, method)


def _judged_in_parts(
    judge: PartScorer, parts: list[TablePart], by: By | None
) -> tuple[PartScorer, PartTotals]:
    model, schema = judge.model, judge.model._record.schema

    def read(part: TablePart, table: Table) -> PartTotals | None:
        if not table.frame.height:
            return None
        found = judge(table)
        return replace(found, notes=prefixed(f"In {part.name}: ", found.notes))

    as_text = model._as_text | ({by.column} if by else set())
    strata = Strata.of(gathered_columns(parts, [by.column]), by, schema) if by else None
    kept = -(-ROWS_FOR_CHARTS // len(parts))
    judge = replace(judge, strata=strata, kept_rows=kept)
    columns = (
        *(schema.features[at] for at in model._record.model.used_columns()),
        *schema.target_sources,
    )
    names = {one.name for one in columns} | {
        *schema.amounts,
        by.column if by else None,
    }
    jobs = [(part, functools.partial(read, part)) for part in parts]
    found = fold_parts(jobs, PartTotals.merged, as_text, set(filter(None, names)))
    if found is None:
        raise InputError("The table has no rows.")
    return judge, found


def _evaluation(judge: PartScorer, found: PartTotals, code: int, method: str) -> Evaluation:
    record, totals = judge.model._record, found.unlabelled[code]
    schema = record.schema
    if scores := found.scores.get(code):
        evaluation = Evaluation._of(
            scores.sample, schema, method, totals=scores.totals, coverage=judge.coverage
        )
    else:
        evaluation = Evaluation(Figures.without_target(method, totals.rows, schema), schema)
    evaluation._count_decisions(totals.decisions)
    by_name = _tallies_by_name(judge.model, totals.tallies)
    evaluation._drift = stability_indices(by_name, record.rows)
    evaluation._tallies = {name: pairs[0] for name, pairs in by_name.items()}
    evaluation._drift_rows = max((one.rows for one in totals.tallies), default=0.0)
    return evaluation


def _tallies_by_name(
    model: Model, tallies: list[DriftSums]
) -> dict[str, list[tuple[TrainingHistogram, DriftSums]]]:
    record, by_column = model._record, dict[int, list[tuple[TrainingHistogram, DriftSums]]]()
    for histogram, tally in zip(record.histograms, tallies, strict=True):
        if histogram.column != EXPOSURE or tally.rows:
            by_column.setdefault(histogram.column, []).append((histogram, tally))
    names = dict(enumerate(one.name for one in record.schema.features))
    names |= {EXPOSURE: str(record.schema.exposure), PREDICTION: "prediction"}
    by_name: dict[str, list[tuple[TrainingHistogram, DriftSums]]] = {}
    for column, pairs in by_column.items():
        by_name[names[column] + "_new" * (names[column] in by_name)] = pairs
    return by_name


def _baselines(model: Model, main: Criterion) -> dict[str, Baseline]:
    record = model._record
    suitable = suitable_losses(model._loss, record.schema)
    # With an offset, the one baseline model is scored under every loss.
    has_offset = record.schema.offset is not None
    known = {
        name: loss for name, loss in suitable.items() if name in record.baselines or has_offset
    }
    if main.name in known and main.settings() == known[main.name].settings():
        return record.baselines
    if main.reading != "classes" or "log" not in known:
        raise InputError(
            f"This model can be scored under {listed(known)}. For another loss, use "
            "cross_validate or fit again."
        )
    main.check(record.schema.targets)
    if has_offset:
        return record.baselines
    # The best constant for any loss on classes follows from the training counts.
    estimates = tuple(
        main.best(
            Target(column, np.arange(len(one.counts), dtype=np.float64)), np.array(one.counts)
        )
        for column, one in zip(
            record.schema.targets, record.baselines["log"].estimates, strict=True
        )
    )
    return record.baselines | {main.name: Baseline(estimates, np.nan)}
