"""What all model classes share."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastloss._arrays import Bools, Floats
from leastloss._budget import Budget
from leastloss._classes.condensing import condensed
from leastloss._data.dataset import Dataset, Source
from leastloss._data.schema import Column, Label, Record, Schema
from leastloss._errors import InputError, listed
from leastloss._expression import Expression, Output
from leastloss._losses.base import NO_SMOOTHING, Criterion, Estimate, Predictions, Smoothing
from leastloss._optimizers import Optimizer


@dataclass(frozen=True)
class Task:
    source: Source
    loss: Criterion
    optimizer: Optimizer
    budget: Budget
    notes: list[str]  # For the user; a search adds to them.
    is_automatic: bool = False  # Whether the user left the optimizer to us.

    @property
    def data(self) -> Dataset:
        """For the optimizers that need every row at hand."""
        assert isinstance(self.source, Dataset)
        return self.source

    def smoothing(self, rows: float) -> list[Smoothing]:
        if rows and not self.loss.smooths:
            raise InputError(
                f"Smoothing works with log, squared, zero_one and costs, not {self.loss.name}."
            )
        if not rows:
            return [NO_SMOOTHING] * len(self.source.schema.targets)
        return [
            self.loss.smoothing_for(*one, rows) for one in condensed(self.source, [self.loss])[0]
        ]

    @property
    def proviso(self) -> str:
        """Ends a scope."""
        return f", if {self.loss.name}.best_constant is right" if self.loss.in_python else ""

    def rounding(self, leaves: Iterable[tuple[Sequence[Estimate], float]]) -> float:
        """Twice what it can add to the mean loss that these predictions, by weight, are floats."""
        loss, total = self.loss, self.source.total_weight
        amounts = [
            loss.rounding(estimate) * (1 if loss.is_maximum else weight / total)
            for estimates, weight in leaves
            for estimate in estimates
        ]
        return 2 * (max(amounts, default=0.0) if loss.is_maximum else sum(amounts))

    @property
    def rounding_caveat(self) -> str:
        """For a search that ended, and left a gap all the same."""
        schema = self.source.schema
        names = [*(column.name for column in schema.targets), *filter(None, [schema.weights])]
        return f"The numbers in {listed(names)} span too many digits for rounding to be ruled out."


class Hypothesis(Record, frozen=True, tag_field="class"):
    """A fitted model, over encoded columns. Its fields are its form in a model file."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def has_shares(self) -> bool:
        """Whether it gives probabilities, under a loss on classes."""
        return True

    @property
    def has_standard_errors(self) -> bool:
        return False

    def rows_reading(self, column: int, features: Sequence[Floats], rows: int) -> Bools:
        """Which rows' predictions depend on one of the used columns."""
        return np.ones(rows, bool)

    def used_columns(self) -> list[int]:
        raise NotImplementedError

    def predict(
        self, features: Sequence[Floats], rows: int, with_shares: bool
    ) -> list[Predictions]:
        """For each target."""
        raise NotImplementedError

    def term_sizes(self, features: Sequence[Floats], rows: int) -> list[Floats]:
        """For each target, the sum of the sizes of what a row's prediction adds up, if it does."""
        return []

    def to_expression(self, schema: Schema) -> list[Output]:
        raise NotImplementedError

    def describe(self, schema: Schema) -> dict[str, Any]:
        raise NotImplementedError

    def check(self, schema: Schema, class_counts: Sequence[int]) -> None:
        """Raises unless it is safe to use. `class_counts` is 0 for targets with no shares."""
        raise NotImplementedError


def outputs_of(
    example: Sequence[Estimate], build: Callable[[int, Callable[[Estimate], float]], Expression]
) -> list[Output]:
    """`build(target, read)` gives the expression whose constants are `read` from estimates."""

    def share(index: int) -> Callable[[Estimate], float]:
        return lambda estimate: estimate.shares[index]

    return [
        Output(
            build(at, lambda estimate: estimate.value),
            tuple(build(at, share(index)) for index in range(len(one.shares))),
        )
        for at, one in enumerate(example)
    ]


def require(condition: object, fault: str) -> None:
    if not condition:
        raise InputError(fault)


def check_estimates(estimates: Sequence[Estimate], class_counts: Sequence[int]) -> None:
    require(len(estimates) == len(class_counts), "a prediction does not match the targets")
    for estimate, classes in zip(estimates, class_counts, strict=True):
        shares, counts = estimate.shares, estimate.counts
        require(
            len(shares) == classes and len(counts) == classes,
            "probabilities do not match the classes",
        )
        if classes:
            require(estimate.value in range(classes), "a prediction is no class")
            require(
                min(shares) >= 0 and abs(sum(shares) - 1) < 1e-9, "probabilities do not sum to 1"
            )
            require(min(counts) >= 0 and 0 < sum(counts) < math.inf, "a count is impossible")


def nearest_level(column: Column, value: float) -> int:
    return min(max(math.floor(value + 0.5), 0), len(column.levels) - 1)


def plain_prediction(column: Column, estimate: Estimate) -> Label:
    """A class where the loss picks one; otherwise the number, which may lie between ranks."""
    if estimate.shares or (column.kind == "ordinal" and estimate.value % 1 == 0):
        return column.levels[nearest_level(column, estimate.value)]
    return estimate.value


def by_target(schema: Schema, values: Sequence[Any]) -> Any:
    """The value itself for one target; a dict by name for several."""
    if len(values) == 1:
        return values[0]
    return {column.name: value for column, value in zip(schema.targets, values, strict=True)}


def describe_estimates(schema: Schema, estimates: Sequence[Estimate]) -> dict[str, Any]:
    pairs = list(zip(schema.targets, estimates, strict=True))
    described = {"prediction": by_target(schema, [plain_prediction(*pair) for pair in pairs])}
    if estimates[0].shares:
        described["probabilities"] = by_target(
            schema,
            [dict(zip(map(str, column.levels), one.shares, strict=True)) for column, one in pairs],
        )
    return described
