"""Builds a dataset from a table: choosing columns, and leaving out rows that cannot be used."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from leastloss import _limits
from leastloss._arrays import Bools, Floats, Ints
from leastloss._data.cells import encode
from leastloss._data.dataset import Dataset, Target, unread
from leastloss._data.inference import as_classes, infer, is_identifier
from leastloss._data.schema import Column, Schema
from leastloss._data.table import Declared, Table
from leastloss._errors import InputError, counted, joined, listed, quoted

Reading = Literal["classes", "distances", "either"]


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns."""

    target: str | Sequence[str]
    features: Sequence[str] | None = None
    columns: Mapping[str, Declared] | None = None
    weights: str | None = None
    ignore: Sequence[str] = field(default=())

    def __post_init__(self) -> None:
        if self.columns is not None and not isinstance(self.columns, Mapping):
            raise InputError("columns must be a dict, such as {'zip': 'categorical'}.")

    def without(self, name: str | None) -> "Roles":
        return self if name is None else replace(self, ignore=[*self.ignore, name])


def names_in(table: Table, given: object) -> list[str]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(dict.fromkeys(table.find(name) for name in (given if several else [given])))  # type: ignore[attr-defined]


def usable_rows(table: Table, roles: Roles) -> Table:
    """Without the rows that lack a target or weigh nothing."""
    if table.frame.height == 0:
        raise InputError("The table has no rows.")
    declared = declared_in(table, roles)
    targets = {name: infer(table, name, declared.get(name))[1] for name in targets_in(table, roles)}
    return _without_unusable(table, targets, weights_of(table, roles.weights))


def training_set(table: Table, roles: Roles, reading: Reading) -> Dataset:
    """`table` must come from `usable_rows`."""
    return _dataset(table, *typed_columns(table, roles, reading, lambda _: table, lambda _: True))


def feature_names(table: Table, roles: Roles) -> list[str]:
    targets = targets_in(table, roles)
    if roles.features is None:
        weights = [] if roles.weights is None else [table.find(roles.weights)]
        ignored = {*targets, *weights, *names_in(table, roles.ignore)}
        return [name for name in table.frame.columns if name not in ignored]
    names = names_in(table, roles.features)
    if clash := [name for name in names if name in targets]:
        raise InputError(f"{listed(clash)} cannot be both a target and a feature.")
    return names


def typed_columns(
    table: Table,
    roles: Roles,
    reading: Reading,
    holder_of: Callable[[str], Table],
    has_few_repeats: Callable[[str], bool],
) -> tuple[Schema, list[Floats], tuple[Target, ...]]:
    """`holder_of` gives the table with a column's cells, or with a stand-in for them."""
    declared = declared_in(table, roles)
    typed = [infer(holder_of(name), name, declared.get(name)) for name in targets_in(table, roles)]
    if reading == "either":
        two_valued = all(column.has_levels or _is_two_valued(values) for column, values in typed)
        reading = "classes" if two_valued else "distances"
    targets = tuple(_target(holder_of(one[0].name), *one, reading) for one in typed)

    features, identifiers = [], []
    for name in feature_names(table, roles):
        column, values = infer(holder_of(name), name, declared.get(name))
        is_asked_for = roles.features is not None or name in declared
        if not is_asked_for and has_few_repeats(name) and is_identifier(table, column, values):
            identifiers.append(name)
        else:
            features.append((column, values))
    if identifiers:
        table.note(
            f"Left out {listed(identifiers)}: a different value in each row identifies rows, and "
            "predicts nothing. To use such a column, name it with --feature."
        )
    schema = Schema(
        tuple(column for column, _ in features),
        tuple(target.column for target in targets),
        None if roles.weights is None else table.find(roles.weights),
        table.markers,
    )
    return schema, [values for _, values in features], targets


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


def declared_in(table: Table, roles: Roles) -> dict[str, Declared]:
    return {table.find(name): kind for name, kind in (roles.columns or {}).items()}


def targets_in(table: Table, roles: Roles) -> list[str]:
    names = names_in(table, roles.target)
    if not names:
        raise InputError("Name at least one target column.")
    if roles.weights is not None and table.find(roles.weights) in names:
        raise InputError(f"{quoted(roles.weights)} cannot be both a target and the weights.")
    return names


def weights_of(table: Table, name: str | None) -> Floats | None:
    if name is None:
        return None
    name = table.find(name)
    return encode(table, name, Column(name, "number"))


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


def _is_two_valued(values: Floats) -> bool:
    low, high = values.min(), values.max()
    return bool(low < high and np.all((values == low) | (values == high)))


def _look_like_counts(values: Floats, rows: Ints) -> bool:
    """Codes for classes are few and run without gaps. Counts thin out towards the top."""
    if len(values) < 4 or values[0] < 0:
        return False
    has_gaps = len(values) > 5 and values[-1] - values[0] >= len(values)
    return bool(has_gaps or len(values) > 30 or 5 * rows[-1] < rows.max())


def _target(table: Table, column: Column, values: Floats, reading: Reading) -> Target:
    name = quoted(column.name)
    if column.kind == "date":
        raise InputError(
            f"The target {name} holds dates. Turn them into a number, such as days since a start."
        )
    if reading == "distances":
        if column.kind == "category" and len(column.levels) > 2:
            raise InputError(
                f"This loss measures distances, but {name} holds {len(column.levels)} categories "
                "with no order. Use zero_one or log, or declare the order with --ordinal "
                "(in Python, ll.Ordinal)."
            )
        low, high = values.min(), values.max()
        size, spread = max(-low, high), high / 2 - low / 2
        if size > _limits.LARGEST_AMOUNT or 0 < spread < _limits.SMALLEST_AMOUNT:
            raise InputError(
                f"The target {name} is outside the limits of 1e-50 to 1e50. Rescale it."
            )
        return Target(column, values)
    if column.kind == "number":
        whole = bool(np.all(np.rint(values) == values))
        column, codes = as_classes(
            column,
            values,
            table.typed and table.frame[column.name].dtype in (pl.Float32, pl.Float64),
        )
        count = len(column.levels)
        if count > 2 and (not whole or count > max(50, len(values) / 4)):
            raise InputError(
                f"This loss counts classes, but {name} holds measurements ({count:,} different "
                "numbers). Use squared or absolute, or declare the column --categorical."
            )
        if _look_like_counts(np.array(column.levels), np.bincount(codes.astype(np.intp))):
            table.note(
                f"The values of {name} look like counts or amounts, but this loss takes them as "
                f"{count} classes with no order. Use squared or absolute, or declare the column "
                "--categorical."
            )
        values = codes
    if len(column.levels) > _limits.MAX_CLASSES:
        raise InputError(
            f"The target {name} has {len(column.levels):,} classes; the limit is "
            f"{_limits.MAX_CLASSES:,}."
        )
    if len(column.levels) == 1:
        table.note(f"The target {name} has only one class, so every model predicts it.")
    return Target(column, values)
