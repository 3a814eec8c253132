"""A smooth loss on one block of rows, as a function of the coefficients."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from leastloss._arrays import Floats, Ints
from leastloss._classes.linear.algebra import Matrix, weighted_gram
from leastloss._classes.linear.design import Design, DesignBlock
from leastloss._classes.linear.precision import PreciseSums
from leastloss._classes.linear.problem import Penalty
from leastloss._losses.softmax import SoftmaxExpansion


class Moves(NamedTuple):
    """The maxima over the rows that the dual bound needs for a Newton step."""

    fall: float  # The step's size, as `Smooth.step_sizes` measures it.
    length: float  # The squared length of a row, in units of the curvature's diagonal.
    lead: float  # A wrong class's score less the actual class's, before the step and any offset.


@dataclass(frozen=True)
class BlockLoss(ABC):
    """A smooth loss on blocks of rows, as a function of one flat vector of coefficients.

    The vector stacks the classes from `first` on; an earlier class has score 0. A numeric target
    counts as one class. The loss here is the user's divided by `unit`.
    """

    classes: int
    first: int
    ruled_out: float = 0.0  # See `ruling_out`.
    leader: int = 0  # The class that is swapped with class 0 inside the solver.
    unit: float = 1.0
    largest_offset: float = 0.0  # For classes, the largest absolute offset.

    negligible: ClassVar[float] = 0.0  # An objective below this needs no more steps.
    # How many steps may be cut short by overflow, before the optimum is taken to be out of range.
    most_overflows: ClassVar[float] = math.inf

    def ruling_out(self, least: float) -> "BlockLoss":
        """The loss without the nearly separated outcomes, whose weighted cost is at most `least`.

        That can only lower the loss, of this model and of every other.
        """
        return replace(self, ruled_out=least)

    def trusted_share(self, design: Design, flat: Floats, step: Floats) -> float:
        """The share of a Newton step from which the line search starts."""
        return 1.0

    @property
    def free(self) -> int:
        """The number of equations that have coefficients."""
        return self.classes - self.first

    @property
    def order(self) -> Ints:
        """The permutation between the solver's and the user's classes, which is its own inverse."""
        order = np.arange(self.classes)
        order[[0, self.leader]] = self.leader, 0
        return order

    def by_class(self, flat: Floats, width: int) -> Floats:
        return np.vstack([np.zeros((self.first, width)), flat.reshape(self.free, width)])

    def penalty(self, each: Penalty) -> Penalty:
        """The penalty on the flat vector. With 3 or more classes, non-events get the other sign."""
        turns = np.where((np.arange(self.first, self.classes) > 0) & (self.classes > 2), -1, 1)
        l1, l2 = (np.tile(one, self.free) for one in (each.l1, each.l2))
        return Penalty(l1, l2, np.asarray(np.kron(turns, each.signs)))

    def counts(self, block: DesignBlock) -> Floats:
        """Each class's total weight. A class with none has no finite intercept."""
        return np.bincount(block.y.astype(np.intp), block.weights, self.classes).astype(np.float64)

    def intercept_radius(self, objective: float, shift: float, rarest: float) -> float:
        """A bound on the distance from this model's intercepts to an optimal model's.

        `shift` bounds the mean size of the other terms, and `rarest` is the least class share.
        """
        return 2 * (objective + 2 * shift) / rarest + 2 * self.largest_offset

    @abstractmethod
    def total(self, block: DesignBlock, flat: Floats) -> float:
        """The total loss."""

    @abstractmethod
    def gradients(self, block: DesignBlock, flat: Floats) -> Floats:
        """The gradient of the loss by each row's score in each equation, for a weight of 1."""

    def rough_gradients(self, block: DesignBlock, flat: Floats) -> Floats:
        """`gradients`, perhaps faster and to fewer digits. They must enter no proof."""
        return self.gradients(block, flat)

    @abstractmethod
    def measured(self, block: DesignBlock, flat: Floats) -> tuple[float, Floats, Matrix]:
        """The total loss, minus its gradient, and its Hessian."""

    @abstractmethod
    def moved(
        self, block: DesignBlock, flat: Floats, step: Floats, scales: Floats
    ) -> tuple[tuple[Floats, float], Moves]:
        """The sum of the gradient's absolute terms, the loss after the step, and its `Moves`."""

    def along(
        self, block: DesignBlock, flat: Floats, sums: PreciseSums
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """What a direction does to the scores that are not ruled out, given its terms' sums.

        Returns their moves, the sums of the moves' absolute terms, the moves less any shift that
        the loss ignores, and those times the curvature. It serves `ruling_out`.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class SoftmaxLoss(BlockLoss):
    """Log loss, with a score for each class."""

    event: int = 0  # The class to whose score any offset is added.

    def softmax(self, block: DesignBlock, flat: Floats) -> SoftmaxExpansion:
        floors = self.ruled_out / block.weights if self.ruled_out else None
        scores = self._products(block, flat)
        if block.offset is not None:
            scores[self.event] += block.offset
        return SoftmaxExpansion(block.y == self.order[:, None], scores, floors)

    def _products(self, block: DesignBlock, flat: Floats) -> Floats:
        """The columns times the coefficients, by class and row."""
        scores = np.zeros((self.classes, len(block)))
        scores[self.first :] = (block.x @ flat.reshape(self.free, block.x.shape[1]).T).T
        return scores

    def total(self, block: DesignBlock, flat: Floats) -> float:
        return float(self.softmax(block, flat).costs @ block.weights)

    def gradients(self, block: DesignBlock, flat: Floats) -> Floats:
        return self.softmax(block, flat).gradients[self.first :]

    def descent_direction(self, block: DesignBlock, softmax: SoftmaxExpansion) -> Floats:
        """Minus the gradient of the total loss."""
        return -np.asarray((softmax.gradients[self.first :] * block.weights) @ block.x).ravel()

    def measured(self, block: DesignBlock, flat: Floats) -> tuple[float, Floats, Matrix]:
        softmax = self.softmax(block, flat)
        loss = float(softmax.costs @ block.weights)
        return loss, self.descent_direction(block, softmax), self._hessian(block, softmax)

    def moved(
        self, block: DesignBlock, flat: Floats, step: Floats, scales: Floats
    ) -> tuple[tuple[Floats, float], Moves]:
        softmax, scores, sizes = (
            self.softmax(block, flat),
            self._products(block, flat),
            abs(block.x),
        )
        is_possible, actual = softmax.probabilities > 0, softmax.is_actual
        is_open = is_possible & (np.count_nonzero(is_possible, axis=0) > 1)
        changes = softmax.relative_changes(self._products(block, step))
        lengths = (sizes**2 @ np.square(scales).reshape(self.free, -1).T).T
        leads = np.where(actual, -np.inf, scores).max(axis=0) - (scores * actual).sum(axis=0)
        errors = np.abs(softmax.gradients[self.first :]) * block.weights
        # The bound can drop a wrong class whose probability underflowed, but not the actual class.
        fall = np.max(-changes, where=is_open, initial=0) if is_possible[actual].all() else np.inf
        length = np.max(lengths, where=is_open[self.first :], initial=0)
        after = self.total(block, flat + step)
        return (np.asarray(errors @ sizes).ravel(), after), Moves(fall, length, leads.max())

    def along(
        self, block: DesignBlock, flat: Floats, sums: PreciseSums
    ) -> tuple[Floats, Floats, Floats, Floats]:
        softmax = self.softmax(block, flat)
        probabilities, actual = softmax.probabilities, softmax.is_actual
        high, low, size = ((one * actual).sum(axis=0) for one in (sums.high, sums.low, sums.sizes))
        moves = np.where(probabilities > 0, (sums.high - high) + (sums.low - low), 0)
        changes = softmax.relative_changes(moves)
        return moves, sums.sizes + size, changes, probabilities * changes

    def _hessian(self, block: DesignBlock, softmax: SoftmaxExpansion) -> Matrix:
        x, width = block.x, block.x.shape[1]
        own = [weighted_gram(x, one) for one in block.weights * softmax.curvatures[self.first :]]
        if self.free == 1:
            return own[0]
        roots = softmax.probabilities[self.first :] * np.sqrt(block.weights)
        if not isinstance(x, np.ndarray):
            wide = sparse.hstack([x.multiply(one[:, None]) for one in roots], format="csr")
            between = (wide.T @ wide).tocoo()
            between.data[between.row // width == between.col // width] = 0
            return sparse.block_diag(own, format="csr") - between.tocsr()
        scaled = (roots[:, None, :] * x.T).reshape(-1, len(block))
        hessian = scaled @ scaled.T
        np.negative(hessian, out=hessian)
        for start, gram in zip(range(0, len(hessian), width), own, strict=True):
            hessian[start : start + width, start : start + width] = gram
        return hessian
