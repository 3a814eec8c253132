"""`write_predictions`: a table with a model's predictions beside it."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from leastloss._classes.reasons import USUAL_COUNT, ranked
from leastloss._errors import InputError, counted, quoted, unknown
from leastloss._files import PathLike, check_writable, write_atomically, write_stdout
from leastloss._io.outputs import check_apart, check_outputs
from leastloss._io.parts import TablePart, is_in_parts, parts_of
from leastloss._io.passes import fold_parts
from leastloss._io.sources import open_table
from leastloss._io.table import Table
from leastloss._io.writing import csv_of, write_table
from leastloss._losses.predictions import labels_series, predicted_codes
from leastloss._messages import Note, prefixed
from leastloss._model.flags import flags_of
from leastloss._model.model import Model, check_model
from leastloss._schema.columns import prediction_name, probability_name


@dataclass(frozen=True)
class Annotated:
    frame: pl.DataFrame
    header: list[str]  # The column names as the input file spells them.


def write_predictions(
    model: Model,
    table: Any,
    path: PathLike,
    *,
    probabilities: bool = False,
    explain: bool = False,
    points: bool = False,
    reasons: bool = False,
    interval: float | None = None,
    encoded: Literal["0/1", "-1/1"] | None = None,
    one_hot: bool = False,
    as_json: bool = False,
) -> list[Note]:
    """Writes a table's columns as they were, then the model's predictions and flags.

    Parameters
    ----------
    model : Model
        As `fit` or `load` returns it.
    table : path, Input, data frame or dict
        The rows. A dict of single values, or a pandas Series, is one row.
    path : str or path
        A .csv, .tsv, .parquet or .xlsx file, or "-" for standard output. For a table in parts, a
        name with no suffix is a new folder of parts. It may not be `table`, or a part of it.
    probabilities : bool, default False
        Whether to add a column for each class.
    explain : bool, default False
        Whether to add the result of `Model.explain`.
    points : bool, default False
        Whether to add the result of `Model.points`.
    reasons : bool, default False
        Whether to add the result of `Model.reasons`, in four columns.
    interval : float, optional
        A coverage, such as 0.9. It adds `low` and `high`, from `Model.predict_interval`.
    encoded : "0/1" or "-1/1", optional
        Write instead the result of `Model.encode`, with binary columns in this form.
    one_hot : bool, default False
        As for `Model.encode`. It implies `encoded`.
    as_json : bool, default False
        Whether to write JSON, whatever the file's name.

    Returns
    -------
    list of Note
        Notes on how the table was read, and on the rows that were flagged.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> ll.write_predictions(model, table, "scored.csv")
    []
    """
    check_model(model, "write_predictions")
    if encoded not in (None, "0/1", "-1/1"):
        raise unknown("encoding of binary columns", encoded, ("0/1", "-1/1"))

    record, loss = model._record, model._loss  # A worker needs these whole; a pickled Model is not.

    def answered(opened: Table) -> Annotated:
        if encoded is None and not one_hot:
            own = Model(record, loss)
            return _annotated(own, opened, probabilities, explain, points, reasons, interval)
        frame = record.model.encoded(record.schema, opened, encoded == "-1/1", one_hot)
        return Annotated(frame, frame.columns)

    if is_in_parts(table) and path != "-" and not Path(path).suffix and not as_json:
        return _write_parts(table, answered, Path(path))
    check_outputs([path], [table])
    opened = open_table(table, as_text=None, every_row=True)
    result = answered(opened)
    as_text = f"{result.frame.write_json()}\n".encode() if as_json else None
    if path == "-":
        write_stdout(as_text or csv_of(result.frame, result.header))
    elif as_text:
        write_atomically(path, as_text)
    else:
        write_table(result.frame, result.header, path)
    return opened.notes


def _write_parts(
    source: object, answered: Callable[[Table], Annotated], folder: Path
) -> list[Note]:
    """Writes a file of predictions for each part, and returns the first few notes."""
    parts, folder = parts_of(source, every_row=True), folder.absolute()
    check_writable(folder.parent / "_")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder.name} is already there. Name a new or empty folder.")

    def path_of(part: TablePart) -> Path:
        return folder / f"part-{part.number:05}.{'csv' if part.span is None else 'parquet'}"

    check_apart(map(path_of, parts), [source])
    folder.mkdir(exist_ok=True)

    def write(part: TablePart, table: Table) -> list[Note]:
        result = answered(table)
        write_table(result.frame, result.header, path_of(part))
        return prefixed(f"In {part.name}: ", table.notes)

    jobs = [(part, functools.partial(write, part)) for part in parts]
    return (fold_parts(jobs, operator.add, as_text=None) or [])[:10]


def _annotated(
    model: Model,
    table: Table,
    probabilities: bool,
    explain: bool,
    points: bool,
    reasons: bool,
    interval: float | None,
) -> Annotated:
    """The input's columns as they were written, and then what the model adds."""
    record, schema = model._record, model._record.schema
    features, rows = model._features(table), table.frame.height
    predictions = model._as_totals(
        table, features, record.predictions(features, rows, model._offsets(table), probabilities)
    )
    added = []
    for column, predicted in zip(schema.targets, predictions, strict=True):
        values = pl.Series(predicted.values)
        if column.has_levels:
            values = labels_series(column, predicted_codes(column, predicted))
        added.append(values.rename(prediction_name(schema, column)))
    if interval is not None:
        low, high = record.interval(features, predictions[0].values, interval).T
        added += [pl.Series("low", low), pl.Series("high", high)]
    if probabilities:
        for column, by_class in zip(schema.targets, model._probabilities(predictions), strict=True):
            added += [
                pl.Series(probability_name(schema, column, code), np.ascontiguousarray(one))
                for code, one in enumerate(by_class.T)
            ]
    if points:
        added.append(pl.Series("points", record.model.points(features, rows)))
    if reasons:
        found = ranked(record.model.reasons(schema), features, rows, USUAL_COUNT)
        added += [
            pl.Series(
                f"reason_{at + 1}", [one[at] if at < len(one) else None for one in found], pl.String
            )
            for at in range(USUAL_COUNT)
        ]
    if explain:
        added.append(pl.Series("explanation", model._explanations(table, features), pl.String))
    flags = pl.Series("flags", flags_of(record, table).tolist(), pl.String).replace("", None)
    if flags.count():
        table.note(
            "rows_flagged",
            f"{counted(flags.count(), 'row')} of {rows:,} had values that training saw rarely or "
            "never; see the column 'flags'.",
        )

    frame = table.frame
    header = [table.header.get(name, name) for name in frame.columns]
    for series in (*added, flags):
        name = series.name
        while name in frame:
            name += "_new"
        if name != series.name:
            table.note(
                "output_renamed",
                f"The table already has a column {quoted(series.name)}, so the new one is "
                f"{quoted(name)}.",
                columns=[series.name],
            )
        frame = frame.with_columns(series.rename(name))
        header.append(name)
    return Annotated(frame, header)
