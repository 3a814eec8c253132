"""Cox's partial likelihood at one set of scores, with Efron's rule for ties.

Each term is the logarithm of a sum of exponentials, as under a softmax over the rows at risk. So
the Hessian by the scores is a diagonal, less the outer product of each term's probabilities.
"""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from leastloss._arrays import Floats
from leastloss._schema.risk_sets import is_long
from leastloss._schema.targets import Target

# The logarithm of the widest ratio of hazards for which sums and their reciprocals stay in range.
WIDEST_RANGE = 600.0
# Where a risk set would underflow, the top score is moved up to this, which doubles that range.
HEADROOM = 660.0
_BLOCK = 4096
Means = tuple[Floats, Floats]  # See `PartialLikelihood.means`.


class PartialLikelihood:
    """Minus the log partial likelihood, and its derivatives. The scores include any offset.

    Only the weights' ratios count. With equal weights it is the same as in R's `survival`.
    """

    @np.errstate(all="ignore")
    def __init__(self, target: Target, scores: Floats) -> None:
        assert target.follow_up is not None
        self.sets = sets = target.risk_sets
        self.events: Any = target.follow_up.events
        self.weights = target.follow_up.weights
        # A stratum's scores may all be moved together, which keeps their exponentials in range.
        self.tops = np.array([scores.max()])
        if len(sets.codes) > 1:
            self.tops = np.full(len(sets.codes), -np.inf)
            np.maximum.at(self.tops, sets.row_strata, scores)
        self._highest = self.tops.max()
        others, failing = self._sum_risks(scores)
        if self.totals.min(initial=np.inf) < np.exp(-HEADROOM):
            self.tops = self.tops - HEADROOM + np.log(max(self.weights.max(), 1))
            others, failing = self._sum_risks(scores)
        # By term: its total risk, as a share of that of its whole set.
        self.shares = sets.remaining * sets.by_term(failing / self.totals)
        self.shares += sets.by_term(others / self.totals)
        self._factors: Floats | None = None

    def _sum_risks(self, scores: Floats) -> tuple[Floats, Floats]:
        """Sets the hazards relative to `tops`. Returns each set's survivors' and events' risk."""
        tops = self.tops[self.sets.row_strata] if len(self.tops) > 1 else self.tops
        self.scores = scores - tops
        self.hazards = np.exp(self.scores)
        self.risks = self.weights * self.hazards
        others, failing = self.sets.sums(self.risks)
        self.totals = others + failing  # By set.
        return others, failing

    def reweighted(self, factors: Floats) -> Self:
        """The same with each risk set's part of the derivatives times a factor of 0 or more."""
        other = copy.copy(self)
        for name, member in vars(PartialLikelihood).items():
            if isinstance(member, cached_property):
                vars(other).pop(name, None)
        other._inverse_sums, other._square_sums = self._inverse_sums, self._square_sums
        other._factors, other.events = factors, self.sets.by_row(None, factors)
        return other

    def _weighted(self, by_set: Floats) -> Floats:
        return by_set if self._factors is None else by_set * self._factors

    @cached_property
    @np.errstate(all="ignore")
    def _inverse_sums(self) -> list[Floats]:
        """For each set, the sums over its terms of 1 / share, and of that times `remaining`."""
        inverses = 1 / self.shares
        return [self.sets.over_terms(one) for one in (inverses, inverses * self.sets.remaining)]

    @cached_property
    def _square_sums(self) -> list[Floats]:
        """Likewise for 1 / share^2, times `remaining` to the powers 0, 1 and 2."""
        squares, remaining = 1 / np.square(self.shares), self.sets.remaining
        mixed = squares * remaining
        return [self.sets.over_terms(one) for one in (squares, mixed, mixed * remaining)]

    @property
    @np.errstate(all="ignore")
    def is_in_range(self) -> bool:
        """Whether no risk set's hazards are so far below the largest of all that they underflow."""
        levels = np.log(self.totals / self.sets.event_weights) + self.tops[self.sets.strata]
        return bool(self._highest - levels.min(initial=np.inf) < WIDEST_RANGE)

    @cached_property
    @np.errstate(all="ignore")
    def _log_totals(self) -> Floats:
        """For each set, the mean logarithm of its terms' total risks, in rows of its events."""
        sets = self.sets
        mean = sets.over_terms(np.log(self.shares)) / sets.event_weights
        return np.asarray(mean + np.log(self.totals * sets.ties / sets.event_weights))

    @cached_property
    def costs(self) -> Floats:
        """Each row's part of the loss. The weighted sum of these is the loss.

        A row's part includes its expected less its actual events, which sum to 0. That makes it
        the row's whole influence on the loss, as a standard error needs.
        """
        costs, rows = self.gradients.copy(), self.sets.event_rows
        costs[rows] += self._log_totals[self.sets.event_sets] - self.scores[rows]
        return costs

    @property
    def total(self) -> float:
        rows = self.sets.event_rows
        parts = self._log_totals[self.sets.event_sets] - self.scores[rows]
        return float(parts @ self.weights[rows])

    @cached_property
    @np.errstate(all="ignore")
    def increments(self) -> Floats:
        """For each set, the rise in the cumulative hazard of a row whose score is its `tops`."""
        return self._weighted(self._inverse_sums[0]) / self.totals

    @cached_property
    @np.errstate(all="ignore")
    def cumulative_hazards(self) -> Floats:
        """For each row, the cumulative hazard over its follow-up, at the score in `tops`."""
        own = self._weighted(self._inverse_sums[1]) / self.totals
        return self.sets.by_row(self.increments, own)

    @cached_property
    @np.errstate(all="ignore")
    def expected(self) -> Floats:
        """Each row's expected events. Times the weights, they are the Hessian's diagonal part."""
        return np.asarray(self.cumulative_hazards * self.hazards)

    @cached_property
    def gradients(self) -> Floats:
        """The gradient by each row's score, for each unit of its weight."""
        return np.asarray(self.expected - self.events)

    @cached_property
    def _products(self) -> list[Floats]:
        """For each set, the factors of survivors by survivors, by events, and events by events."""
        return [self._weighted(one) for one in self._square_sums]

    def means(self, columns: Any) -> Means:
        """For each set, the parts of the columns' risk-weighted mean from survivors and events."""
        sets = self.sets
        if is_long(columns) and not sets.merges_rows:
            others, failing = np.empty((2, columns.shape[1], len(sets)))
            for at, column in enumerate(columns.T):
                others[at], failing[at] = self.means(column)
            return others.T, failing.T
        if columns.ndim == 1:
            others, failing = sets.sums(columns * self.risks)
            return others / self.totals, failing / self.totals
        others, failing = sets.sums(columns, self.risks)
        return others / self.totals[:, None], failing / self.totals[:, None]

    def centring(self, columns: Any, means: Means | None = None) -> Floats:
        """What to take from X' diag(weights * expected) X, to get the Hessian by X's coefficients.

        `columns` is X, with a row for each row. It may be sparse. Its `means` save time.
        """
        (others, failing), (both, mixed, own) = means or self.means(columns), self._products
        # Completing the square leaves a second part only in the sets that have tied events.
        shares, tied = mixed / np.where(both > 0, both, 1), np.flatnonzero(self.sets.ties > 1)
        part = _times(np.sqrt(np.maximum(own - mixed * shares, 0)[tied]), failing[tied])
        total = part.T @ part
        for at in (slice(start, start + _BLOCK) for start in range(0, len(both), _BLOCK)):
            part = _times(np.sqrt(both[at]), others[at] + _times(shares[at], failing[at]))
            total += part.T @ part
        return np.asarray(total)

    def gradient_changes(self, moves: Floats) -> Floats:
        """The first-order change in `gradients` when the scores move: the Hessian's product.

        `moves` may have a column for each of several moves.
        """
        shared = self.sets.at_rows(self._cumulative_means(*self.means(moves)))
        return _times(self.expected, moves) - _times(self.hazards, shared)

    def _cumulative_means(self, others: Floats, failing: Floats) -> Floats:
        """By cell, `cumulative_hazards` with each term's part times that term's mean."""
        both, mixed, own = self._products_per_risk
        return self.sets.by_cell(
            _times(both, others) + _times(mixed, failing),
            _times(mixed, others) + _times(own, failing),
        )

    @cached_property
    def _products_per_risk(self) -> list[Floats]:
        return [one / self.totals for one in self._products]

    def score_residuals(
        self, columns: Floats, means: Means | None = None, step: int | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        """Each row's part in the score of the columns' coefficients, for a weight of 1.

        They come in blocks of `step` rows, or in one. `columns` may be a vector.
        """
        sets, (others, failing) = self.sets, means or self.means(columns)
        first, second = (one / sets.event_weights for one in self._inverse_sums)
        # An event is compared with the average of its set's terms' means.
        averages = sets.by_cell(None, _times(first, others) + _times(second, failing))
        averages, cumulative = map(
            np.asfortranarray, (averages, self._cumulative_means(others, failing))
        )
        step = step or len(columns)
        for rows in (slice(start, start + step) for start in range(0, len(columns), step)):
            residuals = _times(self.hazards[rows], sets.at_rows(cumulative, rows))
            residuals -= sets.at_rows(averages, rows)
            residuals -= _times(self.gradients[rows], columns[rows])
            yield rows, residuals


def _times(factors: Floats, values: Floats) -> Floats:
    """Each entry of a vector, or each row of a matrix, times its factor."""
    return values * (factors if values.ndim == 1 else factors[:, None])
