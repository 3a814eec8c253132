"""Losses on a predicted class: 0/1, and a cost for each kind of mistake."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastloss import _limits, _native
from leastloss._arrays import Floats
from leastloss._data.dataset import Target
from leastloss._data.levels import code_of_label
from leastloss._data.schema import Column, Label, plain_label
from leastloss._errors import InputError, quoted, unknown
from leastloss._losses.base import (
    NO_SMOOTHING,
    Criterion,
    Estimate,
    Form,
    NativeLoss,
    Predictions,
    Rows,
    Smoothing,
    class_estimate,
    last_largest,
)
from leastloss._losses.log import Log


@dataclass(frozen=True)
class Costs:
    """What each mistake costs, as `{(actual, predicted): amount}`. Other mistakes cost 1."""

    amounts: Mapping[tuple[Label, Label], float]

    def __post_init__(self) -> None:
        if not isinstance(self.amounts, Mapping) or not all(
            isinstance(pair, tuple) and len(pair) == 2 for pair in self.amounts
        ):
            raise InputError("Costs takes a dict such as {('bad', 'good'): 5}.")
        checked = {
            (plain_label(pair[0]), plain_label(pair[1])): _limits.amount(
                f"The cost of {pair}", amount
            )
            for pair, amount in self.amounts.items()
        }
        object.__setattr__(self, "amounts", checked)

    def __hash__(self) -> int:
        return hash(frozenset(self.amounts.items()))


@dataclass(frozen=True)
class Decisions(Criterion):
    amounts: tuple[tuple[Label, Label, float], ...] | None = None

    reading = "classes"
    form = Form.DECISIONS
    smooths = True  # Only the probabilities, which this loss does not look at.

    @property
    def name(self) -> str:
        return "zero_one" if self.amounts is None else "costs"

    @property
    def title(self) -> str:
        return "error rate" if self.amounts is None else "cost per row"

    def settings(self) -> dict[str, Any]:
        return {"costs": self.amounts}

    def check(self, targets: Sequence[Column]) -> None:
        for *pair, _ in self.amounts or ():
            for label in pair:
                if all(code_of_label(column, label) is None for column in targets):
                    levels = [level for column in targets for level in column.levels]
                    raise unknown(f"class of {quoted(targets[0].name)} called", label, levels)

    def matrix(self, column: Column) -> Floats:
        """By actual and predicted class. An extra last row serves classes never seen."""
        matrix = 1 - np.eye(len(column.levels) + 1, len(column.levels))
        for actual, predicted, amount in self.amounts or ():
            row, place = code_of_label(column, actual), code_of_label(column, predicted)
            if row is not None and place is not None:
                matrix[row, place] = amount
        return matrix

    def costs(self, target: Target, predictions: Predictions) -> Floats:
        if self.amounts is None:
            return np.not_equal(target.values, predictions.values).astype(np.float64)
        return self.matrix(target.column)[target.codes, predictions.values.astype(np.intp)]

    def decide(self, column: Column, counts: Floats) -> Any:
        """The cheapest class, from counts or probabilities along the last axis."""
        return last_largest(
            counts if self.amounts is None else -(counts @ self.matrix(column)[:-1])
        )

    def best(
        self, target: Target, weights: Floats, smoothing: Smoothing = NO_SMOOTHING
    ) -> Estimate:
        counts = target.counts(weights)
        return class_estimate(counts, self.decide(target.column, counts), smoothing)

    def native(self, rows: Rows, smoothing: Sequence[Smoothing], careful: bool) -> NativeLoss:
        codes, classes = rows.class_codes()
        whole = bool(np.all(np.rint(rows.weights) == rows.weights))
        if self.amounts is None and not careful:
            caps = rows.weights * len(codes)
            return NativeLoss(_native.mistakes(rows.table, codes, classes), caps.sum(), caps, whole)
        matrices = [self.matrix(target.column)[:-1] for target in rows.targets]
        caps = rows.weights * sum(
            matrix.max(axis=1)[code] for matrix, code in zip(matrices, codes, strict=True)
        )
        return NativeLoss(
            _native.costs(rows.table, codes, classes, [matrix.ravel() for matrix in matrices]),
            caps.sum(),
            caps,
            whole and all(np.all(matrix % 1 == 0) for matrix in matrices),
        )

    def impurity(self) -> Criterion:
        return Log()
