"""The trivial predictor: one answer for every row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastloss import _expression, _limits
from leastloss._arrays import Floats
from leastloss._certificate import Claim
from leastloss._classes.common import (
    Hypothesis,
    Task,
    check_estimates,
    describe_estimates,
    outputs_of,
)
from leastloss._classes.condensing import condensed
from leastloss._data.schema import Schema
from leastloss._losses.base import Estimate, Predictions


@dataclass(frozen=True, kw_only=True)
class Constant:
    """Every model that ignores the features.

    Args:
        smoothing: Pseudo-rows of each class, added before frequencies are taken.
    """

    smoothing: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "smoothing", _limits.amount("smoothing", self.smoothing))


class FittedConstant(Hypothesis, frozen=True, tag="constant"):
    estimates: tuple[Estimate, ...]

    def used_columns(self) -> list[int]:
        return []

    def predict(
        self, features: Sequence[Floats], rows: int, with_shares: bool
    ) -> list[Predictions]:
        return [
            Predictions(
                np.full(rows, one.value),
                np.broadcast_to(one.shares, (rows, len(one.shares)))
                if with_shares and one.shares
                else None,
            )
            for one in self.estimates
        ]

    def to_expression(self, schema: Schema) -> list[_expression.Output]:
        return outputs_of(
            self.estimates, lambda at, read: _expression.Constant(read(self.estimates[at]))
        )

    def describe(self, schema: Schema) -> dict[str, Any]:
        return describe_estimates(schema, self.estimates)

    def check(self, schema: Schema, class_counts: Sequence[int]) -> None:
        check_estimates(self.estimates, class_counts)


def fit_constant(spec: Constant, task: Task) -> tuple[FittedConstant, Claim]:
    data, loss = task.source, task.loss
    smoothing = task.smoothing(spec.smoothing)
    estimates = tuple(
        loss.best(*rows, one)
        for rows, one in zip(condensed(data, [loss])[0], smoothing, strict=True)
    )
    penalty = sum(map(loss.smoothing_penalty, estimates, smoothing)) / data.total_weight
    scope = "every constant" + task.proviso
    return FittedConstant(estimates), Claim(
        scope=scope,
        penalty=penalty,
        by_formula=True,
        tolerance=task.rounding([(estimates, data.total_weight)]),
        caveat=task.rounding_caveat,
    )
