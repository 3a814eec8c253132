"""A table with its predictions beside it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from leastloss._data.schema import spell_label
from leastloss._data.table import Table
from leastloss._errors import counted, quoted
from leastloss._model.explanations import explanations_of
from leastloss._model.flags import flags_of
from leastloss._model.model import Model
from leastloss._model.predictions import codes_of, prediction_name, probability_name


@dataclass(frozen=True)
class Annotated:
    frame: pl.DataFrame
    header: list[str]  # As the input wrote it.


def annotated(model: Model, table: Table, probabilities: bool, explain: bool) -> Annotated:
    """The input's columns as they were written, and then what the model adds."""
    record, schema = model._record, model._record.schema
    features, rows = model._features(table), table.frame.height
    predictions = record.model.predict(features, rows, probabilities)
    added = []
    for column, predicted in zip(schema.targets, predictions, strict=True):
        values = pl.Series(predicted.values)
        if column.has_levels:
            alike = len({type(level) for level in column.levels}) == 1
            values = pl.Series(
                column.levels if alike else list(map(spell_label, column.levels))
            ).gather(codes_of(column, predicted))
        added.append(values.rename(prediction_name(schema, column)))
    if probabilities:
        for column, shares in zip(schema.targets, model._shares(predictions), strict=True):
            added += [
                pl.Series(probability_name(schema, column, code), np.ascontiguousarray(one))
                for code, one in enumerate(shares.T)
            ]
    if explain:
        added.append(pl.Series("explanation", explanations_of(record, features, rows), pl.String))
    flags = pl.Series("flags", flags_of(record, table).tolist(), pl.String).replace("", None)
    if flags.count():
        table.note(
            f"{counted(flags.count(), 'row')} of {rows:,} had values that training saw rarely or "
            "never; see the column 'flags'."
        )

    frame = table.frame
    header = [table.header.get(name, name) for name in frame.columns]
    for series in (*added, flags):
        name = series.name
        while name in frame:
            name += "_new"
        if name != series.name:
            table.note(
                f"The table already has a column {quoted(series.name)}, so the new one is "
                f"{quoted(name)}."
            )
        frame = frame.with_columns(series.rename(name))
        header.append(name)
    return Annotated(frame, header)
