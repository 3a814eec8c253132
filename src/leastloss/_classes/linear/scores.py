"""Log loss and its derivatives on one block of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from leastloss._arrays import Bools, Floats
from leastloss._classes.linear.algebra import Matrix, weighted_gram
from leastloss._classes.linear.design import Block
from leastloss._classes.linear.problem import Problem

# The loss after a step; the entropy and pull of the probabilities that the step would give if it
# acted on them; and the most that it moves a score.
Stepped = tuple[tuple[float, float, Floats], float]
_LARGEST_EXPONENT = 600.0


@dataclass(frozen=True)
class Scores:
    """The classes from `first` on have coefficients, in one flat vector; any before score 0."""

    classes: int
    first: int

    @classmethod
    def of(cls, problem: Problem) -> "Scores":
        classes = len(problem.column.levels)
        if classes == 2:
            return Odds(2, 1)
        # A penalty must treat three or more classes alike, so none can be the reference.
        return cls(classes, 0 if problem.penalty and classes > 2 else 1)

    @property
    def free(self) -> int:
        return self.classes - self.first

    def by_class(self, flat: Floats, width: int) -> Floats:
        return np.vstack([np.zeros((self.first, width)), flat.reshape(self.free, width)])

    def measured(self, block: Block, flat: Floats) -> tuple[float, Floats, Matrix]:
        """The total loss, minus its gradient, and its curvature."""
        loss, shares, actual = self.judged(block, flat)
        return loss, self.pull(block, shares, actual), self.curvature(block, shares)

    def stepped(self, block: Block, flat: Floats, step: Floats) -> Stepped:
        _, shares, actual = self.judged(block, flat)
        moves = self.at(block, step)
        moves -= (shares * moves).sum(axis=0)
        shares = np.maximum(shares * (1 + moves), 1e-300)
        shares /= shares.sum(axis=0)
        entropy = -(shares * np.log(shares)).sum(axis=0) @ block.weights
        after = self.judged(block, flat + step)[0]
        return (after, entropy, self.pull(block, shares, actual)), float(np.abs(moves).max())

    def at(self, block: Block, flat: Floats) -> Floats:
        """A row for each class."""
        scores = np.zeros((self.classes, len(block)))
        scores[self.first :] = (block.x @ flat.reshape(self.free, -1).T).T
        return scores

    def judged(self, block: Block, flat: Floats) -> tuple[float, Floats, Bools]:
        """The total loss, the probabilities, and where each class is the actual one."""
        scores = self.at(block, flat)
        scores -= scores.max(axis=0)
        shares = np.exp(scores)
        total = shares.sum(axis=0)
        shares /= total
        actual = block.y == np.arange(self.classes)[:, None]
        return (
            float((np.log(total) - (scores * actual).sum(axis=0)) @ block.weights),
            shares,
            actual,
        )

    def pull(self, block: Block, shares: Floats, actual: Bools) -> Floats:
        """Minus the gradient."""
        wrong = shares * ~actual  # 1 - p would lose a tiny remainder.
        shortfall = actual[self.first :] * wrong.sum(axis=0) - wrong[self.first :]
        return np.asarray((shortfall * block.weights) @ block.x).ravel()

    def curvature(self, block: Block, shares: Floats) -> Matrix:
        free = range(self.first, self.classes)
        grid: list[list[Any]] = [[None] * self.free for _ in free]
        for row, one in enumerate(free):
            rest = np.delete(shares, one, axis=0).sum(axis=0)  # 1 - p would lose a tiny remainder.
            grid[row][row] = weighted_gram(block.x, block.weights * shares[one] * rest)
            for place, other in enumerate(free[:row]):
                grid[row][place] = grid[place][row] = -weighted_gram(
                    block.x, block.weights * shares[one] * shares[other]
                )
        if self.free == 1:
            return grid[0][0]
        return (
            sparse.block_array(grid, format="csr") if sparse.issparse(block.x) else np.block(grid)
        )


class Odds(Scores):
    """Two classes, with one exponential for each row."""

    def measured(self, block: Block, flat: Floats) -> tuple[float, Floats, Matrix]:
        signs = 1 - 2 * block.y
        loss, odds = _against(signs * (block.x @ flat), block)
        right = 1 / (1 + odds)
        wrong = odds * right * block.weights
        return loss, -((signs * wrong) @ block.x), weighted_gram(block.x, wrong * right)

    def stepped(self, block: Block, flat: Floats, step: Floats) -> Stepped:
        signs = 1 - 2 * block.y
        leads, moves = signs * (block.x @ flat), signs * (block.x @ step)
        odds = np.exp(np.minimum(leads, _LARGEST_EXPONENT))
        right = 1 / (1 + odds)
        wrong = odds * right
        shift = wrong * right * moves
        largest = float((np.abs(moves) * np.maximum(right, wrong)).max())
        right, wrong = np.clip(right - shift, 1e-300, 1), np.clip(wrong + shift, 1e-300, 1)
        entropy = -float((right * np.log(right) + wrong * np.log(wrong)) @ block.weights)
        pull = -((signs * wrong * block.weights) @ block.x)
        return (_against(leads + moves, block)[0], entropy, pull), largest


def _against(leads: Floats, block: Block) -> tuple[float, Floats]:
    """From the wrong class's lead in score: the total loss, and the odds on that class."""
    capped = np.minimum(leads, _LARGEST_EXPONENT)
    odds = np.exp(capped)
    return float((np.log(1 + odds) + (leads - capped)) @ block.weights), odds
