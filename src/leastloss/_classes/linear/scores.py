"""Log loss and its derivatives on one block of rows."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from leastloss._arrays import Bools, Floats, Ints
from leastloss._classes.linear.algebra import Matrix, weighted_gram
from leastloss._classes.linear.design import Block
from leastloss._classes.linear.precision import Sums
from leastloss._classes.linear.problem import Penalty, Problem

_LARGEST_EXPONENT = 600.0


class Moves(NamedTuple):
    """What a step does to the probabilities, to first order. Each is the most over the rows."""

    fall: float  # As a share of the probability itself.
    length: float  # The squared length of a row, in units of the curvature's diagonal.
    lead: float  # Of a wrong class's score over the actual one's, before the step.


@dataclass(frozen=True)
class Scores:
    """The classes from `first` on have coefficients, in one flat vector; any before score 0.

    A wrong class whose probability times the row's weight is at most `ruled_out` counts as
    impossible for that row. That can only lower the loss, of this model and of every other.
    """

    classes: int
    first: int
    ruled_out: float = 0.0
    leader: int = 0  # The class that trades places with class 0 here.

    negligible: ClassVar[float] = 0.0  # An objective below this needs no more steps.

    @classmethod
    def of(cls, problem: Problem) -> "Scores":
        classes = len(problem.column.levels)
        if classes == 2:
            return Odds(2, 1)
        # A penalty must treat three or more classes alike, so none can be the reference.
        first = 0 if problem.penalty and classes > 2 else 1
        return cls(
            classes, first, leader=problem.column.event_code * bool(problem.penalty.signs.any())
        )

    def ruling_out(self, least: float) -> "Scores":
        return Scores(self.classes, self.first, least, self.leader)

    @property
    def order(self) -> Ints:
        """The class in each place here, and also the place of each class."""
        order = np.arange(self.classes)
        order[[0, self.leader]] = self.leader, 0
        return order

    def penalty(self, each: Penalty) -> Penalty:
        """For the flat vector. Of three classes or more, the others go against the leader."""
        turns = np.where((np.arange(self.first, self.classes) > 0) & (self.classes > 2), -1, 1)
        l1, l2 = (np.tile(one, self.free) for one in (each.l1, each.l2))
        return Penalty(l1, l2, np.asarray(np.kron(turns, each.signs)))

    def counts(self, block: Block) -> Floats:
        """The weights of the kinds of row that keep the intercepts from running away."""
        return np.bincount(block.y.astype(np.intp), block.weights, self.classes).astype(np.float64)

    def intercept_reach(self, objective: float, shift: float, rarest: float) -> float:
        """In a good model, no class's intercept is so low that its rows alone would cost more."""
        return 2 * (objective + 2 * shift) / rarest

    def gradients(self, block: Block, flat: Floats) -> Floats:
        """Of each row's cost, by the score of each class that has coefficients."""
        return -self._shortfalls(*self.judged(block, flat)[1:])

    def along(
        self, block: Block, flat: Floats, sums: Sums
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """What a direction does to the scores that are in play.

        It gives their moves, the sizes that those add up, and the moves as the loss feels them:
        by themselves, and times the curvature.
        """
        _, probabilities, actual = self.judged(block, flat)
        high, low, size = ((one * actual).sum(axis=0) for one in (sums.high, sums.low, sums.sizes))
        moves = np.where(probabilities > 0, (sums.high - high) + (sums.low - low), 0)
        felt = moves - (probabilities * moves).sum(axis=0)
        return moves, sums.sizes + size, felt, probabilities * felt

    @property
    def free(self) -> int:
        return self.classes - self.first

    def by_class(self, flat: Floats, width: int) -> Floats:
        return np.vstack([np.zeros((self.first, width)), flat.reshape(self.free, width)])

    def measured(self, block: Block, flat: Floats) -> tuple[float, Floats, Matrix]:
        """The total loss, minus its gradient, and its curvature."""
        loss, probabilities, actual = self.judged(block, flat)
        return loss, self.pull(block, probabilities, actual), self.curvature(block, probabilities)

    def moved(
        self, block: Block, flat: Floats, step: Floats, scales: Floats
    ) -> tuple[tuple[Floats, float], Moves]:
        """The sizes that the gradient adds up, the loss after the step, and the step's moves."""
        _, probabilities, actual = self.judged(block, flat)
        is_open = (probabilities > 0) & (np.count_nonzero(probabilities, axis=0) > 1)
        moves, scores, sizes = self.at(block, step), self.at(block, flat), abs(block.x)
        moves -= (np.where(probabilities > 0, moves, 0) * probabilities).sum(axis=0)
        lengths = (sizes**2 @ np.square(scales).reshape(self.free, -1).T).T
        leads = np.where(actual, -np.inf, scores).max(axis=0) - (scores * actual).sum(axis=0)
        errors = np.abs(self._shortfalls(probabilities, actual)) * block.weights
        # A probability that has underflowed is left out of the bound, but the actual one cannot be.
        fall = (
            np.inf
            if (probabilities[actual] == 0).any()
            else np.max(-moves, where=is_open, initial=0)
        )
        length = np.max(lengths, where=is_open[self.first :], initial=0)
        after = self.judged(block, flat + step)[0]
        return (np.asarray(errors @ sizes).ravel(), after), Moves(fall, length, leads.max())

    def at(self, block: Block, flat: Floats) -> Floats:
        """A row of scores for each class."""
        scores = np.zeros((self.classes, len(block)))
        scores[self.first :] = (block.x @ flat.reshape(self.free, -1).T).T
        return scores

    def judged(self, block: Block, flat: Floats) -> tuple[float, Floats, Bools]:
        """The total loss, the probabilities, and where each class is the actual one."""
        scores, actual = self.at(block, flat), block.y == self.order[:, None]
        top = scores.argmax(axis=0), np.arange(len(block))
        scores -= scores[top]
        probabilities = np.exp(scores)
        probabilities[top] = 0
        if self.ruled_out:
            probabilities[(probabilities * block.weights <= self.ruled_out) & ~actual] = 0
        others = probabilities.sum(axis=0)
        probabilities[top] = 1
        probabilities /= 1 + others
        return (
            float((np.log1p(others) - (scores * actual).sum(axis=0)) @ block.weights),
            probabilities,
            actual,
        )

    def pull(self, block: Block, probabilities: Floats, actual: Bools) -> Floats:
        """Minus the gradient."""
        return np.asarray(
            (self._shortfalls(probabilities, actual) * block.weights) @ block.x
        ).ravel()

    def _shortfalls(self, probabilities: Floats, actual: Bools) -> Floats:
        wrong = probabilities * ~actual  # 1 - p would lose a tiny remainder.
        return np.asarray(actual[self.first :] * wrong.sum(axis=0) - wrong[self.first :])

    def curvature(self, block: Block, probabilities: Floats) -> Matrix:
        x, width = block.x, block.x.shape[1]
        is_top = probabilities > 0.6
        rests = np.where(is_top, (probabilities * ~is_top).sum(axis=0), 1 - probabilities)
        own = [
            weighted_gram(x, one) for one in (block.weights * probabilities * rests)[self.first :]
        ]
        if self.free == 1:
            return own[0]
        roots = probabilities[self.first :] * np.sqrt(block.weights)
        if not isinstance(x, np.ndarray):
            wide = sparse.hstack([x.multiply(one[:, None]) for one in roots], format="csr")
            between = (wide.T @ wide).tocoo()
            between.data[between.row // width == between.col // width] = 0
            return sparse.block_diag(own, format="csr") - between.tocsr()
        spread = (roots[:, None, :] * x.T).reshape(-1, len(block))
        curvature = spread @ spread.T
        np.negative(curvature, out=curvature)
        for start, gram in zip(range(0, len(curvature), width), own, strict=True):
            curvature[start : start + width, start : start + width] = gram
        return curvature


class Odds(Scores):
    """Log loss for two classes, with one exponential for each row. It rules no class out."""

    def measured(self, block: Block, flat: Floats) -> tuple[float, Floats, Matrix]:
        signs = 1 - 2 * block.y
        loss, odds = _against(signs * (block.x @ flat), block)
        right = 1 / (1 + odds)
        wrong = odds * right * block.weights
        return loss, -((signs * wrong) @ block.x), weighted_gram(block.x, wrong * right)

    def gradients(self, block: Block, flat: Floats) -> Floats:
        signs = 1 - 2 * block.y
        odds = np.exp(np.minimum(signs * (block.x @ flat), _LARGEST_EXPONENT))
        return np.asarray(signs * odds / (1 + odds))[None]

    def moved(
        self, block: Block, flat: Floats, step: Floats, scales: Floats
    ) -> tuple[tuple[Floats, float], Moves]:
        signs, sizes = 1 - 2 * block.y, abs(block.x)
        leads, moves = signs * (block.x @ flat), signs * (block.x @ step)
        odds = np.exp(np.minimum(leads, _LARGEST_EXPONENT))
        right = 1 / (1 + odds)
        wrong, is_open = odds * right, odds > 0
        fall = np.max(np.maximum(wrong * moves, -right * moves), where=is_open, initial=0)
        length = np.max(sizes @ scales, where=is_open, initial=0) ** 2
        after = _against(leads + moves, block)[0]
        return ((wrong * block.weights) @ sizes, after), Moves(fall, length, leads.max())


def _against(leads: Floats, block: Block) -> tuple[float, Floats]:
    """The total loss and the odds on the wrong class, given that class's lead in score."""
    capped = np.minimum(leads, _LARGEST_EXPONENT)
    odds = np.exp(capped)
    return float((np.log1p(odds) + (leads - capped)) @ block.weights), odds
