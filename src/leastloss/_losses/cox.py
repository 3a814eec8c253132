"""Cox's loss: minus the log partial likelihood of times to an event."""

import math
from dataclasses import dataclass, replace

import numpy as np

from leastloss._arrays import Floats
from leastloss._losses.base import NO_SMOOTHING, Criterion, Estimate, Form, Predictions, Smoothing
from leastloss._losses.deviance import ZERO_FLOOR, Deviance
from leastloss._losses.partial_likelihood import HEADROOM, WIDEST_RANGE, PartialLikelihood
from leastloss._losses.smooth import Expansion, Smooth
from leastloss._schema.targets import Target

_LEAST_LOG = -HEADROOM  # The baseline hazard is a sum of reciprocals, and must stay finite.
_WIDEST_SPAN = HEADROOM + WIDEST_RANGE


def log_hazards(relative: Floats) -> Floats:
    """The logarithms of relative hazards. A hazard of 0 counts as a tiny share of the least other.

    A share of the largest would do harm: beside an outlier, it can exceed every ordinary hazard.
    A hazard too small for its reciprocal, or for a sum beside the largest, is raised to that limit.
    """
    is_positive = relative > 0
    if not is_positive.any():
        return np.full(len(relative), math.log(ZERO_FLOOR))
    known = np.log(relative[is_positive])
    known = np.maximum(known, max(known.max() - _WIDEST_SPAN, _LEAST_LOG))
    logs = np.full(len(relative), known.min() + math.log(ZERO_FLOOR))
    logs[is_positive] = known
    return logs


@dataclass(frozen=True)
class Cox(Smooth):
    """A prediction is a relative hazard, and only the ratios of those matter.

    A row's cost depends on the other rows, so every method needs them all. The curvatures are only
    the diagonal part of the Hessian, which they bound from above. `PartialLikelihood` has the rest.
    """

    name = "cox"
    title = "Cox loss"
    form = Form.PARTIAL_LIKELIHOOD
    link = "log"
    smooths = True
    can_separate = True
    needs_smoothing = True
    score_name = "the log hazard"

    def costs(self, target: Target, predictions: Predictions) -> Floats:
        return self.score_costs(target, log_hazards(predictions.values))

    def score_costs(self, target: Target, scores: Floats) -> Floats:
        return PartialLikelihood(target, scores).costs

    def derivatives(self, target: Target, scores: Floats) -> tuple[Floats, Floats]:
        own = PartialLikelihood(target, scores)
        return own.gradients, own.expected

    def expansion(self, target: Target, scores: Floats) -> Expansion:
        own = PartialLikelihood(target, scores)
        return Expansion(own.costs, own.gradients, own.expected)

    def dual_step(self, target: Target, scores: Floats, moves: Floats) -> tuple[Floats, Floats]:
        """The gradients that a Newton step predicts, and gaps whose sum bounds the duality gap."""
        own, size = PartialLikelihood(target, scores), float(np.ptp(moves))
        changes = own.gradient_changes(moves - moves.mean())
        gaps = (1 + size) / 2 * (moves - moves.mean()) * changes
        return own.gradients + changes, gaps if size <= 1 else np.full(len(moves), np.inf)

    def step_sizes(self, target: Target, scores: Floats, moves: Floats) -> Floats:
        """The moves' range, which bounds the relative fall of any row's share of a risk set."""
        return np.full(len(moves), np.ptp(moves))

    def best(
        self, target: Target, weights: Floats, smoothing: Smoothing = NO_SMOOTHING
    ) -> Estimate:
        return Estimate(1.0)  # Every constant has the same loss.

    def impurity(self) -> Criterion:
        return Deviance(1)

    def as_counts(self, target: Target, scores: Floats) -> Target:
        """The events as counts, with the cumulative baseline hazard at these scores as exposure.

        Their Poisson log likelihood bounds the partial likelihood, and touches it at these scores.
        A row that was never at risk at an event has an exposure of 0.
        """
        own = PartialLikelihood(target, self.row_scores(target, scores))
        exposure = own.cumulative_hazards * np.exp(-own.tops[own.sets.row_strata])
        return replace(
            target, values=own.events.astype(np.float64), exposure=exposure, follow_up=None
        )
