"""A table of the training rows: fitting without generalizing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastloss import _expression as ex
from leastloss._arrays import Floats
from leastloss._certificate import Claim
from leastloss._classes.common import (
    Hypothesis,
    Task,
    by_target,
    check_estimates,
    outputs_of,
    plain_prediction,
    require,
)
from leastloss._data.dataset import Target
from leastloss._data.levels import code_of_label
from leastloss._data.schema import Column, Label, Record, Schema, plain_label
from leastloss._errors import InputError, quoted, unknown
from leastloss._losses.base import Estimate, Predictions

_Key = tuple[float | None, ...]


@dataclass(frozen=True, kw_only=True)
class Lookup:
    """Memorizes the training rows.

    Args:
        default: The prediction for every other row. None for the best constant.
    """

    default: Label | None = None

    def __post_init__(self) -> None:
        if self.default is not None:
            object.__setattr__(self, "default", plain_label(self.default))


class Entry(Record, frozen=True):
    key: _Key
    rows: int
    estimates: tuple[Estimate, ...]


class FittedLookup(Hypothesis, frozen=True, tag="lookup"):
    entries: tuple[Entry, ...]
    default: tuple[Estimate, ...]

    def used_columns(self) -> list[int]:
        return list(range(len(self.entries[0].key)))

    def find(self, features: Sequence[Floats], rows: int) -> list[int]:
        """Each row's entry, or -1."""
        places = {entry.key: place for place, entry in enumerate(self.entries)}
        return [places.get(key, -1) for key in _keys(features, rows)]

    def predict(
        self, features: Sequence[Floats], rows: int, with_shares: bool
    ) -> list[Predictions]:
        found = np.array(self.find(features, rows), np.intp)
        return [
            Predictions.of(
                [*(entry.estimates[at] for entry in self.entries), default], found, with_shares
            )
            for at, default in enumerate(self.default)
        ]

    def to_expression(self, schema: Schema) -> list[ex.Output]:
        matches = [
            tuple(map(_match, range(len(entry.key)), schema.features, entry.key))
            for entry in self.entries
        ]

        def case(at: int, read: Callable[[Estimate], float]) -> ex.Expression:
            values = [
                ex.Constant(read(entry.estimates[at]), place)
                for place, entry in enumerate(self.entries)
            ]
            if not schema.features:
                return values[0]
            return ex.Case(
                tuple(zip(matches, values, strict=True)), ex.Constant(read(self.default[at]))
            )

        return outputs_of(self.default, case)

    def describe(self, schema: Schema) -> dict[str, Any]:
        default = by_target(schema, list(map(plain_prediction, schema.targets, self.default)))
        return {"entries": len(self.entries), "default": default}

    def check(self, schema: Schema, class_counts: Sequence[int]) -> None:
        require(self.entries, "the lookup is empty")
        check_estimates(self.default, class_counts)
        for entry in self.entries:
            require(len(entry.key) == len(schema.features), "a row does not match the columns")
            for column, value in zip(schema.features, entry.key, strict=True):
                require(value is None or column.holds(value), "a row holds an impossible value")
            check_estimates(entry.estimates, class_counts)


def _match(index: int, column: Column, value: float | None) -> ex.Condition:
    if value is None:
        return ex.Missing(index)
    return ex.Among(index, (int(value),), False) if column.has_levels else ex.Equals(index, value)


def _keys(features: Sequence[Floats], rows: int) -> list[_Key]:
    columns = [
        [None if math.isnan(value) else value for value in values.tolist()] for values in features
    ]
    return list(zip(*columns, strict=True)) if columns else [()] * rows


def fit_lookup(spec: Lookup, task: Task) -> tuple[FittedLookup, Claim]:
    data, loss = task.data, task.loss
    groups: dict[_Key, list[int]] = {}
    for row, key in enumerate(_keys(data.features, len(data))):
        groups.setdefault(key, []).append(row)
    entries, mixed = [], []
    for key, members in groups.items():
        rows = np.array(members)
        estimates = tuple(
            loss.best(target.take(rows), data.weights[rows]) for target in data.targets
        )
        entries.append(Entry(key, len(rows), estimates))
        if len(rows) > 1 and any(np.ptp(target.values[rows]) for target in data.targets):
            mixed.append((estimates, float(data.weights[rows].sum())))
    default = tuple(_default(spec.default, target, task) for target in data.targets)
    scope = "every function of the features" + task.proviso
    return FittedLookup(tuple(entries), default), Claim(
        scope=scope, by_formula=True, tolerance=task.rounding(mixed), caveat=task.rounding_caveat
    )


def _default(label: Label | None, target: Target, task: Task) -> Estimate:
    best = task.loss.best(target, task.data.weights)
    column = target.column
    if label is None:
        return best
    if not column.has_levels:
        try:
            value = float(label)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(
                f"The default for {quoted(column.name)} must be a number; got {quoted(label)}."
            )
        return Estimate(value)
    code = code_of_label(column, label)
    if code is None:
        raise unknown(f"value of {quoted(column.name)} called", label, column.levels)
    shares = tuple(float(index == code) for index in range(len(best.shares)))
    return Estimate(float(code), shares, best.counts)
