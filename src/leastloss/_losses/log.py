"""Log loss: minus the natural logarithm of the probability given to the actual class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastloss import _limits, _native
from leastloss._arrays import EPSILON, Bools, Floats
from leastloss._losses.base import (
    NO_SMOOTHING,
    Criterion,
    Estimate,
    Form,
    Predictions,
    Smoothing,
    class_estimate,
    last_largest,
)
from leastloss._losses.capabilities import NativeLoss, RankedRows, Summed, Tallied
from leastloss._losses.leaf_sums import LeafSums
from leastloss._losses.smooth import Expansion, Smooth, balancing_score
from leastloss._schema.columns import Column
from leastloss._schema.targets import Target

PROBABILITY_FLOOR = 1e-15  # Stands in for a probability of zero, which would cost infinity.
_LARGEST_EXPONENT = 600.0
_LARGEST_LOG_ODDS = 80.0  # The limit on a leaf's log odds in a monotone tree.


def _log_probabilities(target: Target, predictions: Predictions) -> Floats:
    probabilities, logs = predictions.probabilities, predictions.log_probabilities
    assert probabilities is not None
    with np.errstate(divide="ignore"):
        if logs is not None:  # They are stored class by class, so this beats `take_along_axis`.
            own = logs.T.take(target.codes * len(logs) + np.arange(len(logs)))
        elif len(probabilities) and probabilities.strides[0] == 0:  # The same for all rows.
            own = np.log(probabilities[0])[target.codes]
        else:
            own = np.log(np.take_along_axis(probabilities, target.codes[:, None], axis=1)[:, 0])
    own[target.codes < 0] = -np.inf
    return own


def ruled_out(target: Target, predictions: Predictions) -> Bools:
    """The rows whose class was given probability zero."""
    return np.equal(_log_probabilities(target, predictions), -np.inf)


def log_odds_of(probabilities: Sequence[float] | Floats) -> float:
    """The log odds of the second of two classes. They are finite even for a probability of 0."""
    first, second = (math.log(max(one, math.ulp(0.0))) for one in probabilities)
    return second - first


class _WrongClass:
    """Binary log loss in terms of each row's odds on the class that it does not have.

    Formulas in those odds stay accurate when that class's probability is tiny.
    """

    def __init__(self, target: Target, scores: Floats) -> None:
        self.signs = 1 - 2 * target.values
        self.log_odds = self.signs * scores
        self.capped = np.minimum(self.log_odds, _LARGEST_EXPONENT)
        self.odds = np.exp(self.capped)

    def costs(self) -> Floats:
        return np.asarray(np.log1p(self.odds) + (self.log_odds - self.capped))

    def probabilities(self) -> tuple[Floats, Floats]:
        """Each row's probability of the wrong class, and of its actual class."""
        right = 1 / (1 + self.odds)
        return self.odds * right, right

    def derivatives(self) -> tuple[Floats, Floats]:
        wrong, right = self.probabilities()
        return self.signs * wrong, np.multiply(wrong, right, out=right)

    def relative_changes(self, moves: Floats) -> tuple[Floats, Floats]:
        """The relative change in each of `probabilities`, to first order, as the scores move."""
        (wrong, right), towards_wrong = self.probabilities(), self.signs * moves
        return right * towards_wrong, -wrong * towards_wrong


@dataclass(frozen=True)
class Log(Smooth, Tallied, Summed):
    """Log loss. Its smooth form is for two classes, with the second's log odds as the score.

    `SoftmaxExpansion` has the derivatives for more classes.
    """

    name = "log"
    title = "log loss"
    reading = "classes"
    form = Form.LIKELIHOOD
    smooths = True
    needs_probabilities = True
    differentiable = True
    can_separate = True
    score_name = "the log odds of the event"
    largest_offset = _limits.MAX_LOG_ODDS_OFFSET

    def costs(self, target: Target, predictions: Predictions) -> Floats:
        logs = _log_probabilities(target, predictions)
        logs[logs == -np.inf] = math.log(PROBABILITY_FLOOR)
        return 0.0 - logs

    def score_costs(self, target: Target, scores: Floats) -> Floats:
        return _WrongClass(target, scores).costs()

    def derivatives(self, target: Target, scores: Floats) -> tuple[Floats, Floats]:
        return _WrongClass(target, scores).derivatives()

    def expansion(self, target: Target, scores: Floats) -> Expansion:
        wrong = _WrongClass(target, scores)
        return Expansion(wrong.costs(), *wrong.derivatives())

    def dual_step(self, target: Target, scores: Floats, moves: Floats) -> tuple[Floats, Floats]:
        """The gradients that a Newton step predicts, and each row's duality gap.

        The gap is the Kullback-Leibler divergence of the new probabilities from the present ones.
        """
        wrong = _WrongClass(target, scores)
        shares = np.array(wrong.probabilities())
        ratios = np.maximum(1 + np.array(wrong.relative_changes(moves)), 0)
        ratios /= (shares * ratios).sum(axis=0)
        moved = shares * ratios
        return wrong.signs * moved[0], (moved * np.log(ratios + (ratios == 0))).sum(axis=0)

    def step_sizes(self, target: Target, scores: Floats, moves: Floats) -> Floats:
        """The larger relative fall of either class's probability, to first order, in each row."""
        return -np.minimum(*_WrongClass(target, scores).relative_changes(moves))

    def row_scores(self, target: Target, scores: Floats) -> Floats:
        if target.offset is None or target.column.event_code:
            return super().row_scores(target, scores)
        return scores - target.offset

    def with_offset(
        self, column: Column, predictions: Predictions, offsets: Floats | None
    ) -> Predictions:
        if offsets is None:
            return predictions
        own = predictions.log_odds
        if own is None:  # A constant model has no scores, so use its probabilities.
            assert predictions.probabilities is not None
            first = predictions.probabilities[:1]
            own = np.full(len(offsets), log_odds_of(first[0]) if len(first) else 0.0)
        scores = self.row_scores(Target(column, predictions.values, offset=offsets), own)
        return Predictions.of_scores(np.array([np.zeros(len(scores)), scores]), True)

    def best(
        self, target: Target, weights: Floats, smoothing: Smoothing = NO_SMOOTHING
    ) -> Estimate:
        counts = target.counts(weights)
        plain = class_estimate(counts, last_largest(counts), smoothing)
        if target.offset is None or not all(plain.probabilities):
            return plain
        pseudo_rows = Target(target.column, np.arange(2.0), offset=np.zeros(2))
        target = Target.joined([target, pseudo_rows])
        weights = np.append(weights, [smoothing.rows] * 2)
        ends = log_odds_of(plain.probabilities) - self.row_scores(target, np.zeros(len(weights)))
        ends = ends[weights > 0]
        score = balancing_score(self, target, weights, float(ends.min()), float(ends.max()))
        shares = np.exp(-np.logaddexp(0, [score, -score]))
        return Estimate(float(score >= 0), tuple(shares.tolist()), plain.counts)

    def smoothing_penalty(self, estimate: Estimate, smoothing: Smoothing) -> float:
        if smoothing.rows == 0:
            return 0.0
        return -smoothing.rows * sum(
            math.log(share * len(estimate.probabilities)) for share in estimate.probabilities
        )

    def rounding(self, estimate: Estimate) -> float:
        return 2 * EPSILON if np.count_nonzero(estimate.probabilities) > 1 else 0.0

    def native(self, rows: RankedRows, smoothing: Sequence[Smoothing], careful: bool) -> NativeLoss:
        codes, classes = rows.class_codes()
        added = smoothing[0].rows
        total = float(rows.weights.sum()) + added * max(classes)
        # Adding a row of weight w raises a refitted leaf's loss by at most this.
        caps = len(codes) * rows.weights * (1 + np.log(total / rows.weights))
        scale = len(codes) * total * (abs(math.log(total)) + 4) / 16
        make = _native.careful_entropy if careful else _native.entropy
        pseudo_rows = added * sum(count * math.log(count) for count in classes)
        return NativeLoss(
            make(rows.table, codes, classes, added), scale, caps, least_scale=pseudo_rows
        )

    def leaf_sums(
        self, target: Target, weights: Floats, counts: Floats, smoothing: Smoothing
    ) -> LeafSums:
        rows = np.array([counts, weights * (target.values == 0), weights * (target.values == 1)])
        pseudo = smoothing.rows * np.array([[0], [1], [1]])
        return _ClassSums(rows, pseudo, float(weights.sum() + smoothing.rows))

    def impurity(self) -> Criterion:
        return self


@dataclass(frozen=True)
class _ClassSums(LeafSums):
    """Leaf statistics for log loss: rows, and each class's weight. Values are log odds."""

    @property
    def least_pseudo_cost(self) -> float:
        return 2 * math.log(2) * float(self.pseudo[1, 0])

    def value(self, sums: Floats) -> Floats:
        logs = np.log(np.maximum(sums[1:], 1e-300))
        return np.asarray(np.clip(logs[1] - logs[0], -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))

    def cost(self, sums: Floats, values: Any) -> Floats:
        shared = (sums[1] + sums[2]) * np.log1p(np.exp(-np.abs(values)))
        return np.asarray(shared + np.maximum(values * sums[1], -values * sums[2]))

    def negative_gradient(self, sums: Floats, value: float, side: int) -> Floats:
        odds = math.exp(value)
        return np.asarray(side * (sums[2] - odds * sums[1]) / (1 + odds))

    def tilted(self, sums: Floats, amounts: Floats) -> Floats:
        return np.array([sums[0], sums[1] + amounts, sums[2] - amounts])

    def room(self, sums: Floats, side: int) -> Floats:
        return np.asarray(sums[1 if side > 0 else 2])

    def prediction(self, values: Floats) -> Floats:
        return np.where(values <= -_LARGEST_LOG_ODDS, 0, 1 / (1 + np.exp(-values)))
