"""What every loss offers to the optimizers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Literal

import numpy as np

from leastloss import _native
from leastloss._arrays import Floats
from leastloss._data.dataset import Target
from leastloss._data.schema import Column, Record


class Estimate(Record, frozen=True):
    """One prediction for a group of rows."""

    value: float  # A number, a rank, or the index of a class.
    shares: tuple[float, ...] = ()  # The probability of each class.
    counts: tuple[float, ...] = ()  # The weight of each class among the rows.


@dataclass(frozen=True)
class Predictions:
    values: Floats
    shares: Floats | None = None
    log_shares: Floats | None = None  # Where the shares may have underflowed.

    @classmethod
    def of(cls, estimates: Sequence[Estimate], index: Any, with_shares: bool) -> "Predictions":
        values = np.array([estimate.value for estimate in estimates])[index]
        if not (with_shares and estimates[0].shares):
            return cls(values)
        return cls(values, np.array([estimate.shares for estimate in estimates])[index])


@dataclass(frozen=True)
class Smoothing:
    """Pseudo-rows in every leaf: `rows` of each class, or `rows` at the value `centre`."""

    rows: float = 0.0
    centre: float = 0.0


NO_SMOOTHING = Smoothing()
Condensed = tuple[Target, Floats]  # Rows and their weights.
Bracket = tuple[float, float]


@dataclass(frozen=True)
class Rows:
    """Training rows, with the native table that ranks them."""

    table: _native.Table
    targets: Sequence[Target]
    weights: Floats

    def class_codes(self) -> tuple[list[Any], list[int]]:
        codes = [target.values.astype(np.uint16) for target in self.targets]
        return codes, [target.classes for target in self.targets]


@dataclass(frozen=True)
class NativeLoss:
    loss: _native.Loss
    scale: float  # Rounding errors are a small multiple of 1e-16 of this.
    caps: Floats | None = None  # By row: the most that adding it can raise a tree's loss.
    whole: bool = False  # Whether every loss is a whole number.
    least_scale: float = 0.0  # With `careful=True` the scale is the result's, or this if more.


class Form(Enum):
    """The mathematical problem that a loss poses to a linear model."""

    LEAST_SQUARES = auto()
    QUANTILE = auto()
    MINIMAX = auto()
    LIKELIHOOD = auto()
    DECISIONS = auto()
    OTHER = auto()


class Criterion(ABC):
    reading: ClassVar[Literal["classes", "distances"]] = "distances"
    form: ClassVar[Form]
    is_maximum: ClassVar[bool] = False
    smooths: ClassVar[bool] = False
    in_python: ClassVar[bool] = False
    needs_shares: ClassVar[bool] = False
    is_smooth: ClassVar[bool] = False
    needs_bracket: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def title(self) -> str:
        """What one number of this loss is, in words."""
        return f"mean {self.name} loss"

    @property
    def differentiable(self) -> bool:
        return False

    def settings(self) -> dict[str, Any]:
        """The fields of its record in a model file, other than the name."""
        return {}

    def check(self, targets: Sequence[Column]) -> None:  # noqa: B027 (most losses need none)
        """Refuses settings that do not fit these targets."""

    @abstractmethod
    def costs(self, target: Target, predictions: Predictions) -> Floats:
        """By row."""

    @abstractmethod
    def best(
        self, target: Target, weights: Floats, smoothing: Smoothing = NO_SMOOTHING
    ) -> Estimate:
        """The constant with the least loss, pseudo-rows included."""

    def condensed(self, target: Target, weights: Floats, bracket: Bracket) -> Condensed:
        """Rows that can stand in for these, beside any others, when a best constant is sought.

        This is the loss's mergeable statistic. It may assume that the constant lies in `bracket`.
        """
        if self.reading != "classes":
            return target, weights
        counts = target.counts(weights)
        return Target(target.column, np.flatnonzero(counts).astype(np.float64)), counts[counts > 0]

    def bracket(self, sample: Target, weights: Floats, doubt: float) -> Bracket:
        """Where the best constant of the whole table should lie, if `needs_bracket`."""
        return -np.inf, np.inf

    @property
    def has_bin_sums(self) -> bool:
        """Whether class counts or a sum say all that a greedy tree needs of a group of rows."""
        return self.reading == "classes" or self.form is Form.LEAST_SQUARES

    def check_best(self, target: Target, weights: Floats) -> None:  # noqa: B027
        """Refuses a loss whose `best` cannot be trusted."""

    def slopes(self, actual: Floats, predicted: Floats) -> Floats:
        """The derivative of each cost by its prediction, if `differentiable`."""
        raise NotImplementedError

    def smoothing_for(self, target: Target, weights: Floats, rows: float) -> Smoothing:
        return Smoothing(rows)

    def smoothing_penalty(self, estimate: Estimate, smoothing: Smoothing) -> float:
        """What the pseudo-rows of one leaf cost, above the least that they could."""
        return 0.0

    def rounding(self, estimate: Estimate) -> float:
        """The most that it can add to the mean loss that this best constant is held in floats."""
        return 0.0

    @abstractmethod
    def native(self, rows: Rows, smoothing: Sequence[Smoothing], careful: bool) -> NativeLoss:
        """For the tree search. A maximum is searched through `_native.within` instead."""

    @abstractmethod
    def impurity(self) -> "Criterion":
        """The loss by which a greedy tree chooses its tests."""

    def row_costs(self, targets: Sequence[Target], predictions: Sequence[Predictions]) -> Floats:
        costs = self.costs(targets[0], predictions[0])
        for target, predicted in zip(targets[1:], predictions[1:], strict=True):
            costs = (np.maximum if self.is_maximum else np.add)(
                costs, self.costs(target, predicted)
            )
        return costs

    def mean_and_total(self, costs: Floats, weights: Floats) -> tuple[float, float]:
        if self.is_maximum:
            return float(costs.max()), float(costs.max())
        total = float((costs * weights).sum())
        return total / float(weights.sum()), total


def last_largest(scores: Floats) -> Any:
    """Ties go to the later class, along the last axis."""
    return scores.shape[-1] - 1 - scores[..., ::-1].argmax(axis=-1)


def class_estimate(counts: Floats, choice: int, smoothing: Smoothing) -> Estimate:
    smoothed = counts + smoothing.rows
    return Estimate(
        float(choice), tuple((smoothed / smoothed.sum()).tolist()), tuple(counts.tolist())
    )


def farthest(values: Floats, *also: float) -> Floats:
    """Each value's distance to the farther end of the range that a leaf can predict."""
    return np.maximum(values - min([values.min(), *also]), max([values.max(), *also]) - values)
