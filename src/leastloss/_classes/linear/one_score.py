"""`BlockLoss` for a model of one equation: log odds, or a number under a `Curved` loss."""

import math
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.best_score import BestScore, best_log_odds
from leastloss._classes.linear.algebra import Matrix, weighted_gram
from leastloss._classes.linear.design import DesignBlock
from leastloss._classes.linear.precision import PreciseSums
from leastloss._classes.linear.problem import LinearProblem
from leastloss._classes.linear.scores import BlockLoss, Moves, SoftmaxLoss
from leastloss._classes.offsets import largest_offset
from leastloss._losses.curved import Curved
from leastloss._losses.log import Log
from leastloss._losses.smooth import Expansion, Smooth
from leastloss._schema.columns import Column
from leastloss._schema.targets import Target


@dataclass(frozen=True)
class OneScoreLoss(BlockLoss):
    """A `Smooth` loss with one score per row. Overflow is ignored: the line search rejects it."""

    loss: Smooth = field(kw_only=True)
    column: Column = field(kw_only=True)

    def target(self, block: DesignBlock) -> Target:
        return Target(self.column, block.y, offset=block.offset)

    def scores(self, block: DesignBlock, flat: Floats) -> Floats:
        return self.loss.row_scores(self.target(block), block.x @ flat)

    def _expansion(self, block: DesignBlock, scores: Floats) -> Expansion:
        return self.loss.expansion(self.target(block), scores)

    def _derivatives(self, block: DesignBlock, scores: Floats) -> tuple[Floats, Floats]:
        if self.ruled_out:
            return self._expansion(block, scores)[1:]
        return self.loss.derivatives(self.target(block), scores)

    def _largest_lead(self, block: DesignBlock, flat: Floats) -> float:
        return math.inf

    @np.errstate(all="ignore")
    def total(self, block: DesignBlock, flat: Floats) -> float:
        costs = self.loss.score_costs(self.target(block), self.scores(block, flat))
        return float((costs / self.unit) @ block.weights)

    @np.errstate(all="ignore")
    def gradients(self, block: DesignBlock, flat: Floats) -> Floats:
        return (
            self.loss.derivatives(self.target(block), self.scores(block, flat))[0][None] / self.unit
        )

    @np.errstate(all="ignore")
    def rough_gradients(self, block: DesignBlock, flat: Floats) -> Floats:
        # NumPy's exponential is several times as fast in single precision.
        y, scores = (cast(Floats, np.float32(one)) for one in (block.y, self.scores(block, flat)))
        gradients = self.loss.derivatives(Target(self.column, y), scores)[0].astype(np.float64)
        is_in_range = math.isfinite(gradients.sum())
        return gradients[None] / self.unit if is_in_range else self.gradients(block, flat)

    @np.errstate(all="ignore")
    def measured(self, block: DesignBlock, flat: Floats) -> tuple[float, Floats, Matrix]:
        costs, gradients, curvatures = self._expansion(block, self.scores(block, flat))
        weights = block.weights / self.unit
        hessian = weighted_gram(block.x, curvatures * weights)
        return float(costs @ weights), -((gradients * weights) @ block.x), hessian

    @np.errstate(all="ignore")
    def moved(
        self, block: DesignBlock, flat: Floats, step: Floats, scales: Floats
    ) -> tuple[tuple[Floats, float], Moves]:
        scores, sizes = self.scores(block, flat), abs(block.x)
        gradients, curvatures = self._derivatives(block, scores)
        steps = self.loss.step_sizes(self.target(block), scores, block.x @ step)
        fall, length = (
            np.max(one, where=curvatures > 0, initial=0) for one in (steps, sizes @ scales)
        )
        errors = (np.abs(gradients) / self.unit * block.weights) @ sizes
        moves = Moves(fall, length**2, self._largest_lead(block, flat))
        return (errors, self.total(block, flat + step)), moves

    @np.errstate(all="ignore")
    def along(
        self, block: DesignBlock, flat: Floats, sums: PreciseSums
    ) -> tuple[Floats, Floats, Floats, Floats]:
        curvatures = self._derivatives(block, self.scores(block, flat))[1] / self.unit
        moves = np.where(curvatures > 0, sums.high + sums.low, 0)
        return moves, sums.sizes, moves, curvatures * moves


class LogisticLoss(OneScoreLoss):
    """Log loss for two classes, with one exponential for each row."""

    def ruling_out(self, least: float) -> BlockLoss:
        return SoftmaxLoss(
            2, 1, least, largest_offset=self.largest_offset, event=self.column.event_code
        )

    def _largest_lead(self, block: DesignBlock, flat: Floats) -> float:
        return float(((1 - 2 * block.y) * (block.x @ flat)).max())


@dataclass(frozen=True)
class CurvedLoss(OneScoreLoss):
    """A `Curved` loss, scaled to a mean curvature of about 1 at the best constant."""

    loss: Curved = field(kw_only=True)
    best: BestScore = field(kw_only=True)

    negligible = 1e-31

    @classmethod
    def of(cls, problem: LinearProblem) -> "CurvedLoss":
        loss, design = problem.loss, problem.design
        assert isinstance(loss, Curved)
        best = BestScore.of(design.data, loss, design.target)
        unit = best.curvature / design.total_weight
        return cls(1, 0, unit=unit, loss=loss, column=problem.column, best=best)

    def counts(self, block: DesignBlock) -> Floats:
        return np.array([self.loss.has_best_score(block.y) @ block.weights])

    def intercept_radius(self, objective: float, shift: float, rarest: float) -> float:
        return 2 * (self.best.reach + abs(self.best.score) + shift / rarest)

    def _expansion(self, block: DesignBlock, scores: Floats) -> Expansion:
        whole = super()._expansion(block, scores)
        if not self.ruled_out:
            return whole
        is_costly = whole.costs / self.unit * block.weights > self.ruled_out
        return Expansion(*(one * (self.loss.has_best_score(block.y) | is_costly) for one in whole))


def class_start(problem: LinearProblem, scores: BlockLoss) -> Floats:
    """The coefficients to start from: 0, but for an intercept that balances any offset."""
    design, start = problem.design, np.zeros(scores.free * problem.width)
    if design.data.schema.offset is not None and design.basis.intercept:
        start[0] = best_log_odds(design.data)
    return start


def class_loss(problem: LinearProblem) -> BlockLoss:
    """Log loss for the problem's classes."""
    column, penalty = problem.column, problem.penalty
    classes = len(column.levels)
    if classes == 2:
        return LogisticLoss(
            2, 1, largest_offset=largest_offset(problem.design.data), loss=Log(), column=column
        )
    # A penalty must treat three or more classes alike, so none can be the reference.
    first = 0 if penalty and classes > 2 else 1
    return SoftmaxLoss(classes, first, leader=column.event_code if penalty.signs.any() else 0)
