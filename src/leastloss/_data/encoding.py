"""Builds a dataset from a table: choosing columns, and leaving out rows that cannot be used."""

from collections.abc import Iterable

import numpy as np

from leastloss import _limits
from leastloss._arrays import Bools, Floats
from leastloss._data.dataset import Dataset, unread
from leastloss._errors import InputError, counted, joined, listed, quoted
from leastloss._io.table import Table
from leastloss._schema.cells import encode
from leastloss._schema.columns import Schema
from leastloss._schema.inference import infer
from leastloss._schema.roles import Roles, declared_in, targets_in, typed_columns, weights_of
from leastloss._schema.targets import Reading, Target


def usable_rows(table: Table, roles: Roles) -> Table:
    """The table without the rows that lack a target or weigh nothing."""
    if table.frame.height == 0:
        raise InputError("The table has no rows.")
    declared = declared_in(table, roles)
    targets = {name: infer(table, name, declared.get(name))[1] for name in targets_in(table, roles)}
    return _without_unusable(table, targets, weights_of(table, roles.weights))


def training_set(table: Table, roles: Roles, reading: Reading) -> Dataset:
    """Types and encodes a table that `usable_rows` returned."""
    return _dataset(table, *typed_columns(table, roles, reading, lambda _: table, lambda _: True))


def scoring_set(
    table: Table, schema: Schema, used: Iterable[int], may_be_empty: bool = False
) -> Dataset:
    """A table with targets, read by a model's schema. Weights count if it has their column."""
    table, schema, targets = scorable_rows(table, schema, may_be_empty)
    return _dataset(table, schema, encoded_features(table, schema, used), targets)


def scorable_rows(
    table: Table, schema: Schema, may_be_empty: bool
) -> tuple[Table, Schema, tuple[Target, ...]]:
    table.model_markers = schema.missing_markers
    if table.frame.height == 0:
        raise InputError("The table has no rows.")
    if schema.weights is not None and schema.weights not in table.frame:
        table.note(
            f"The table has no weights column {quoted(schema.weights)}, so each row counts once."
        )
        schema = Schema(schema.features, schema.targets, None, schema.missing_markers)

    def read_targets() -> dict[str, Floats]:
        return {
            column.name: encode(table, table.find(column.name), column) for column in schema.targets
        }

    targets = read_targets()
    whole, table = (
        table,
        _without_unusable(table, targets, weights_of(table, schema.weights), may_be_empty),
    )
    targets = targets if table is whole else read_targets()
    return table, schema, tuple(map(Target, schema.targets, targets.values()))


def encoded_features(table: Table, schema: Schema, used: Iterable[int]) -> list[Floats]:
    """Columns that are not `used` need not be in the table, and come back as missing."""
    table.model_markers = schema.missing_markers
    features = [unread(table.frame.height)] * len(schema.features)
    for index in used:
        column = schema.features[index]
        try:
            name = table.find(column.name)
        except InputError as error:
            raise InputError(f"The model needs the column {quoted(column.name)}. {error}") from None
        features[index] = encode(table, name, column)
    return features


def _dataset(
    table: Table, schema: Schema, features: list[Floats], targets: tuple[Target, ...]
) -> Dataset:
    height = table.frame.height
    weights = weights_of(table, schema.weights)
    return Dataset(
        schema,
        tuple(features),
        targets,
        np.ones(height) if weights is None else weights,
        table.row_lines(),
        "line" if table.separator else "row",
        tuple(table.notes),
    )


def _without_unusable(
    table: Table, targets: dict[str, Floats], weights: Floats | None, may_be_empty: bool = False
) -> Table:
    absent: Bools = np.logical_or.reduce([np.isnan(values) for values in targets.values()])
    if absent.all() and not may_be_empty:
        raise InputError(f"No row has a value for {listed(targets)}.")
    if absent.any():
        places = joined(
            [table.place_of(row) for row in absent.nonzero()[0][:5]], total=int(absent.sum())
        )
        table.note(
            f"Left out {counted(absent.sum(), 'row')} with no value for {listed(targets)}: "
            f"{places}."
        )
    if weights is not None:
        usable = (weights == 0) | (
            (weights >= _limits.SMALLEST_AMOUNT) & (weights <= _limits.LARGEST_AMOUNT)
        )
        if (wrong := ~usable & ~absent).any():
            row = int(wrong.argmax())
            found = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
            raise InputError(
                f"The weight on {table.place_of(row)} is {found}. A weight cannot be negative or "
                "missing: it must be 0, or from 1e-50 to 1e50."
            )
        if zeros := int(((weights == 0) & ~absent).sum()):
            absent |= weights == 0
            table.note(f"Left out {counted(zeros, 'row')} of weight 0.")
        if absent.all() and not may_be_empty:
            raise InputError("All the weights are zero, so there is nothing to fit.")
    return table.keeping(~absent) if absent.any() else table
