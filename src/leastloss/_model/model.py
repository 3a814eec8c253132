"""The class that `fit` and `load` return."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastloss._arrays import Floats
from leastloss._certificate import Certificate
from leastloss._data.parts import fold_parts, is_in_parts, parts_of
from leastloss._data.sources import open_table
from leastloss._data.table import Table
from leastloss._data.training import encoded_features
from leastloss._display import summary
from leastloss._errors import InputError
from leastloss._files import PathLike, write_atomically
from leastloss._losses import NAMED, Criterion
from leastloss._losses.base import Predictions
from leastloss._model.explanations import explanations_of
from leastloss._model.flags import flags_of
from leastloss._model.inspection import encoded_table, gains_at
from leastloss._model.predictions import answers_of, as_read_by, labels_of
from leastloss._record import ModelRecord, encoded, read_record


class Model:
    """A fitted model. It matches a table's columns by name, and needs only those that it uses."""

    def __init__(self, record: ModelRecord, loss: Criterion | None = None) -> None:
        self._record = record
        self._loss = loss or record.criterion

    @property
    def certificate(self) -> Certificate:
        return self._record.certificate

    @property
    def classes(self) -> Any:
        """The labels in the order of `predict_proba`, or None. A list for several targets."""
        labels = [
            labels_of(column) if column.has_levels else None
            for column in self._record.schema.targets
        ]
        return labels[0] if len(labels) == 1 else labels

    @property
    def notes(self) -> list[str]:
        """What a careful user should know about the table and the fit."""
        return list(self._record.notes)

    def predict(self, table: Any) -> NDArray[Any]:
        """A label or number for each row. With several targets, a column for each."""
        targets = self._record.schema.targets
        return _side_by_side(
            self._by_part(
                table, lambda one: list(map(answers_of, targets, self._predictions(one, False)))
            )
        )

    def predict_proba(self, table: Any) -> Any:
        """A row of probabilities for each row. With several targets, a list of such arrays."""
        shares = self._by_part(table, lambda one: self._shares(self._predictions(one, True)))
        return shares[0] if len(shares) == 1 else shares

    def predict_rank(self, table: Any) -> Floats:
        """For an ordinal target under a distance: the rank from 0, before rounding to a label."""
        if self._loss.reading == "classes" or not all(
            one.has_levels for one in self._record.schema.targets
        ):
            raise InputError(
                "Only an ordinal target under a loss on distances has ranks. Use predict."
            )
        return _side_by_side(
            self._by_part(
                table, lambda part: [one.values for one in self._predictions(part, False)]
            )
        )

    def flags(self, table: Any) -> NDArray[Any]:
        """For each row, why its prediction deserves doubt, such as "extrapolation: age"; or ""."""
        return self._by_part(table, lambda one: [flags_of(self._record, one)])[0]

    def explain(self, table: Any) -> list[str]:
        """For each row, its rule, or its largest linear terms beside an average row."""
        opened = self._open(table)
        return explanations_of(self._record, self._features(opened), opened.frame.height)

    def encode(self, table: Any, *, signs: bool = False) -> pl.DataFrame:
        """The numbers that a linear model multiplies. With `signs`, binary ones are -1/1."""
        return encoded_table(self._record, self._open(table), signs)

    def gains(self, table: Any, node: int = 0) -> dict[str, float]:
        """For a tree: by column, the best gain of one test on the table's rows that reach a node.

        That is information in bits for classes, and else the fall in the greedy criterion.
        """
        return gains_at(self._record, self._loss, self._open(table), node)

    def describe(self) -> dict[str, Any]:
        """The model and its columns as plain data, ready for JSON."""
        record = self._record
        columns = (*record.schema.features, *record.schema.targets)
        return {
            "class": record.model.kind,
            **record.model.describe(record.schema),
            "targets": [column.name for column in record.schema.targets],
            "columns": {column.name: column.kind for column in columns},
            "settings": dict(record.settings),
        }

    def save(self, path: PathLike) -> None:
        """Writes JSON. An existing file is replaced whole or not at all."""
        write_atomically(path, encoded(self._record))

    def __str__(self) -> str:
        return summary.summary(self._record)

    def __repr__(self) -> str:
        return f"<Model: {summary.headline(self._record)}>"

    def _repr_html_(self) -> str:
        from leastloss._display.html import model_html

        return model_html(self._record)

    @property
    def _as_text(self) -> set[str]:
        schema = self._record.schema
        return {one.name for one in (*schema.features, *schema.targets) if one.kind != "number"}

    def _open(self, source: Any) -> Table:
        return open_table(source, as_text=self._as_text)

    def _by_part(
        self, source: Any, read: Callable[[Table], list[NDArray[Any]]]
    ) -> list[NDArray[Any]]:
        """Only the answers are gathered, and never the table."""
        if not is_in_parts(source):
            return read(self._open(source))
        jobs = [(part, lambda table: [read(table)]) for part in parts_of(source)]
        answers = fold_parts(jobs, operator.add, self._as_text) or []
        return [np.concatenate(pieces) for pieces in zip(*answers, strict=True)]

    def _features(self, table: Table) -> list[Floats]:
        return encoded_features(table, self._record.schema, self._record.model.used_columns())

    def _predictions(self, table: Table, with_shares: bool) -> list[Predictions]:
        return self._record.model.predict(self._features(table), table.frame.height, with_shares)

    def _shares(self, predictions: Sequence[Predictions]) -> list[Floats]:
        check_gives_probabilities(self._record)
        read = [
            as_read_by(NAMED["log"], self._loss, *pair)
            for pair in zip(self._record.schema.targets, predictions, strict=True)
        ]
        return [np.array(one.shares) for one in read if one is not None and one.shares is not None]


def check_gives_probabilities(record: ModelRecord) -> None:
    if record.criterion.reading == "classes":
        if not record.model.has_shares:
            raise InputError(
                f"A linear model under {record.loss.name} gives no probabilities. Fit it under log."
            )
    elif any(len(column.levels) != 2 for column in record.schema.targets):
        raise InputError("This model predicts numbers, not classes, so it has no probabilities.")


def _side_by_side(columns: list[NDArray[Any]]) -> NDArray[Any]:
    if len(columns) == 1:
        return columns[0]
    alike = len({column.dtype for column in columns}) == 1
    return np.column_stack(columns if alike else [column.astype(object) for column in columns])


def load(path: PathLike) -> Model:
    """Opens a saved model. The file is checked, and nothing in it is run."""
    return Model(read_record(path))
