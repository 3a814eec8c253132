"""`Criterion`, the interface that every loss implements, and the types that it uses."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, ClassVar, Literal, cast

import msgspec
import numpy as np

from leastloss._arrays import Bools, Floats
from leastloss._by_row import ByRow
from leastloss._errors import require
from leastloss._losses.links import LINKS, LinkName
from leastloss._schema.columns import Column, Record
from leastloss._schema.targets import Target


class Estimate(Record, frozen=True):
    """A constant prediction for a group of rows, such as a leaf."""

    value: float  # A number, a rank, or the index of a class.
    probabilities: tuple[float, ...] = msgspec.field(default=(), name="shares")  # By class.
    counts: tuple[float, ...] = ()  # The weight of each class among the rows.


@dataclass(frozen=True)
class Predictions(ByRow):
    """One target's predictions for many rows: numbers or class codes, with any probabilities."""

    values: Floats
    probabilities: Floats | None = None
    log_probabilities: Floats | None = None  # Kept since probabilities can underflow.
    decisions: Floats | None = None  # The classes chosen by a cut-off, if `values` holds ranks.
    log_odds: Floats | None = None  # Of the second of two classes, if that is the model's score.

    @classmethod
    def of(
        cls, estimates: Sequence[Estimate], index: Any, with_probabilities: bool
    ) -> "Predictions":
        """Each row's prediction, looked up in `estimates` by its entry in `index`."""
        values = np.array([estimate.value for estimate in estimates])[index]
        if not (with_probabilities and estimates[0].probabilities):
            return cls(values)
        return cls(values, np.array([estimate.probabilities for estimate in estimates])[index])

    @classmethod
    def of_scores(cls, scores: Floats, with_probabilities: bool) -> "Predictions":
        """Predictions from scores (classes x rows): the top class, and softmax probabilities."""
        chosen = (scores[1] >= scores[0] if len(scores) == 2 else last_largest(scores.T)) * 1.0
        if not with_probabilities:
            return cls(chosen)
        log_odds = scores[1] - scores[0] if len(scores) == 2 else None
        scores -= scores.max(axis=0)
        if len(scores) == 2:  # One score is now 0, so only the other needs an exponential.
            odds = np.maximum(np.exp(scores[0] + scores[1]), scores == 0)
        else:
            odds = np.exp(scores)
        total = odds.sum(axis=0)
        odds /= total
        scores -= np.log(total, out=total)
        return cls(chosen, odds.T, scores.T, log_odds=log_odds)

    @classmethod
    def constant(cls, estimate: Estimate, rows: int, with_probabilities: bool) -> "Predictions":
        values, probabilities = np.full(rows, estimate.value), estimate.probabilities
        if not (with_probabilities and probabilities):
            return cls(values)
        return cls(values, np.broadcast_to(probabilities, (rows, len(probabilities))))


@dataclass(frozen=True)
class Smoothing:
    """Pseudo-rows in every leaf: `rows` of each class, or `rows` at the value `centre`."""

    rows: float = 0.0
    centre: float = 0.0


NO_SMOOTHING = Smoothing()
Condensed = tuple[Target, Floats]  # A few weighted rows that summarize many.
Bracket = tuple[float, float]  # An interval that should contain the best constant.


class Form(Enum):
    """The kind of optimization problem that fitting a linear model under a loss is."""

    LEAST_SQUARES = auto()
    QUANTILE = auto()
    MINIMAX = auto()
    LIKELIHOOD = auto()
    CURVED = auto()
    PARTIAL_LIKELIHOOD = auto()
    DECISIONS = auto()
    OTHER = auto()


class Criterion(ABC):
    """The base class of losses. Optional abilities are mixed in from `capabilities.py`."""

    # Whether the loss treats a target as unordered classes or as numbers.
    reading: ClassVar[Literal["classes", "distances"]] = "distances"
    form: ClassVar[Form] = Form.OTHER
    link: ClassVar[LinkName] = "identity"
    is_maximum: ClassVar[bool] = False  # Otherwise the rows' costs are averaged.
    smooths: ClassVar[bool] = False  # Whether `best` can add pseudo-rows.
    # Whether the user wrote it. Proofs then assume that its `best` is right.
    is_users: ClassVar[bool] = False
    needs_probabilities: ClassVar[bool] = False
    takes_exposure: ClassVar[bool] = False  # Whether it can be a loss on rates.
    is_smooth: ClassVar[bool] = False  # Whether its derivative has no jumps.
    # Whether `condensed` needs an interval around the best constant, as a quantile does.
    needs_bracket: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def title(self) -> str:
        """The name of the loss's value in reports, such as "mean squared error"."""
        return f"mean {self.name} loss"

    @property
    def differentiable(self) -> bool:
        return False

    @property
    def is_convex(self) -> bool:
        """Whether the loss is known to be convex in a linear model's coefficients."""
        return self.form not in (Form.DECISIONS, Form.OTHER)

    @property
    def needs_smoothing(self) -> bool:
        """Whether an unsmoothed leaf could predict 0, and so have infinite loss on new rows."""
        return self.needs_probabilities

    @property
    def explanation(self) -> str:
        """Sentences for the model's text that explain the loss's settings, such as costs."""
        return ""

    def settings(self) -> dict[str, Any]:
        """The loss's parameters, such as a quantile's level, as a model file holds them."""
        return {}

    def with_settings(self, **settings: Any) -> "Criterion":
        """The loss with the `settings` from a model file, which are checked."""
        return replace(cast(Any, self), **settings)  # type: ignore[no-any-return]

    def check(self, targets: Sequence[Column]) -> None:  # noqa: B027 (most losses need none)
        """Raises an error if the loss or its settings do not suit these targets."""

    def refused(self, values: Floats) -> tuple[Bools, str] | None:
        """A mask of the target values outside the loss's domain, and a message; or None."""
        return None

    @abstractmethod
    def costs(self, target: Target, predictions: Predictions) -> Floats:
        """The cost of each row's prediction. The target has no exposure; see `row_costs`."""

    @abstractmethod
    def best(
        self, target: Target, weights: Floats, smoothing: Smoothing = NO_SMOOTHING
    ) -> Estimate:
        """The constant with the least loss, pseudo-rows included. Any offset is added to it."""

    def condensed(self, target: Target, weights: Floats, bracket: Bracket) -> Condensed:
        """A few weighted rows with the same best constant, even when joined to other rows.

        They act as a sufficient statistic that merges across parts. They may assume that the best
        constant lies in `bracket`.
        """
        if self.reading != "classes" or target.offset is not None:
            return target, weights
        counts = target.counts(weights)
        return Target(target.column, np.flatnonzero(counts).astype(np.float64)), counts[counts > 0]

    def bracket(self, sample: Target, weights: Floats, widening: float) -> Bracket:
        """An interval, from a sample, that should hold the whole table's best constant.

        Its width is proportional to `widening`.
        """
        return -np.inf, np.inf

    @property
    def has_bin_sums(self) -> bool:
        """Whether class counts or a sum are sufficient statistics, so histograms can be used."""
        return self.reading == "classes" or self.form is Form.LEAST_SQUARES

    def check_best(self, target: Target, weights: Floats) -> None:  # noqa: B027
        """Raises an error if `best` is seen not to minimize the loss on these rows."""

    def slopes(self, actual: Floats, predicted: Floats) -> Floats:
        """The derivative of each cost by its prediction, if `differentiable`."""
        raise NotImplementedError

    def smoothing_for(self, target: Target, weights: Floats, rows: float) -> Smoothing:
        """The pseudo-rows that smooth each leaf, where `rows` is their total weight."""
        return Smoothing(rows)

    def smoothing_penalty(self, estimate: Estimate, smoothing: Smoothing) -> float:
        """The loss of one leaf's pseudo-rows at `estimate`, less its minimum."""
        return 0.0

    def rounding(self, estimate: Estimate) -> float:
        """A bound on the mean loss added by rounding this best constant to a float."""
        return 0.0

    @abstractmethod
    def impurity(self) -> "Criterion":
        """The loss by which a greedy tree chooses its tests. It must be `Tallied`."""

    def with_offset(
        self, column: Column, predictions: Predictions, offsets: Floats | None
    ) -> Predictions:
        """The predictions of a model fitted under this loss, moved by any offsets."""
        if offsets is None:
            return predictions
        with np.errstate(over="ignore", invalid="ignore"):
            values = LINKS[self.link].with_offset(predictions.values, offsets)
        require(np.isfinite(values).all(), "An offset is so large that the prediction overflows.")
        return Predictions(values)

    def row_costs(self, targets: Sequence[Target], predictions: Sequence[Predictions]) -> Floats:
        """Each row's loss over all targets. With an exposure, that is exposure x rate loss.

        The predictions must include any offset.
        """
        pairs = zip(targets, predictions, strict=True)
        costs = (one.totals(self.costs(one.per_unit, predicted)) for one, predicted in pairs)
        return functools.reduce(np.maximum if self.is_maximum else np.add, costs)

    def total_at(self, target: Target, weights: Floats, constant: Estimate) -> float:
        """The weighted cost of predicting one estimate for all these rows."""
        everywhere = Predictions.constant(constant, len(weights), True)
        everywhere = self.with_offset(target.column, everywhere, target.offset)
        return float(self.row_costs([target], [everywhere]) @ weights)

    def mean_and_total(self, costs: Floats, weights: Floats) -> tuple[float, float]:
        if self.is_maximum:
            return float(costs.max()), float(costs.max())
        total = float((costs * weights).sum())
        return total / float(weights.sum()), total


class LossSettings(ABC):
    """A public object, such as `Quantile`, by which a user gives a loss its settings."""

    @abstractmethod
    def _criterion(self) -> Criterion: ...


def last_largest(scores: Floats) -> Any:
    """The index of the largest score along the last axis. Ties go to the later class."""
    return scores.shape[-1] - 1 - scores[..., ::-1].argmax(axis=-1)


def class_estimate(counts: Floats, choice: int, smoothing: Smoothing) -> Estimate:
    smoothed = counts + smoothing.rows
    return Estimate(
        float(choice), tuple((smoothed / smoothed.sum()).tolist()), tuple(counts.tolist())
    )


def farthest(values: Floats, *also: float) -> Floats:
    """Each value's distance to the farther end of the range of `values` and `also`."""
    return np.maximum(values - min([values.min(), *also]), max([values.max(), *also]) - values)
