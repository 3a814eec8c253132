"""The input and output of the linear solvers. Losses here are means over the rows."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from leastloss._arrays import Bools, Floats
from leastloss._budget import Budget
from leastloss._classes.linear.algebra import Matrix, submatrix
from leastloss._classes.linear.conditioning import Conditioned
from leastloss._classes.linear.descent_path import DescentPath, Outcome
from leastloss._classes.linear.design import Design, DesignBlock
from leastloss._classes.linear.factors import Factors
from leastloss._losses.base import Criterion, Form
from leastloss._schema.columns import Column


@dataclass(frozen=True)
class Penalty:
    """The L1 and L2 weights, and the sign constraint, of each coefficient."""

    l1: Floats
    l2: Floats
    signs: Floats  # 1 or -1 where the coefficient may not have the other sign.

    def __bool__(self) -> bool:
        """Whether there is an L1 or L2 penalty. Sign constraints alone do not count."""
        return bool(self.l1.any() or self.l2.any())

    @property
    def is_free(self) -> Bools:
        return np.asarray((self.l1 == 0) & (self.l2 == 0))

    def allowed(self, coefficients: Floats) -> Floats:
        """The coefficients, with those of a forbidden sign set to 0."""
        return np.where(coefficients * self.signs < 0, 0.0, coefficients)

    def unblocked(self, negative_gradient: Floats, at: Floats) -> Floats:
        """The projected negative gradient: 0 where it pushes a coefficient past its sign limit.

        No feasible model gains from those components, so a bound may leave them out.
        """
        return np.where((at == 0) & (negative_gradient * self.signs < 0), 0.0, negative_gradient)

    def value(self, coefficients: Floats) -> float:
        return float(self.l1 @ np.abs(coefficients) + self.l2 @ coefficients**2)

    def shrunk(self, coefficients: Floats, step: Floats | float) -> Floats:
        """The proximal operator of the penalty and the sign constraints, for this step size."""
        size = np.maximum(np.abs(coefficients) - step * self.l1, 0)
        return self.allowed(np.sign(coefficients) * size / (1 + 2 * step * self.l2))

    def radius(self, objective: float) -> float:
        """A bound on the penalized coefficients' L1 norm, in any model this good or better."""
        l1, l2 = float(self.l1.max()), float(self.l2.max())
        return min(
            objective / l1 if l1 else math.inf,
            math.sqrt(len(self.l2) * objective / l2) if l2 else math.inf,
        )

    def least_change(
        self,
        at: Floats,
        negative_gradient: Floats,
        errors: Floats,
        radius: float,
        free_radius: float,
        free_gram: Factors | None = None,
    ) -> float:
        """A lower bound on penalty(b) + g'(b - at) over b, where g is the loss's gradient at `at`.

        Adding the loss at `at` gives a lower bound on the objective. g may be off by `errors`. It
        covers the b whose L1 norm is within `radius`, and whose unpenalized coefficients are within
        `free_radius` of those of `at`: each by itself, or together in the norm of `free_gram`.
        """
        negative_gradient = self.unblocked(negative_gradient, at)
        is_free = self.is_free
        largest = np.abs(negative_gradient) + errors
        excess = np.maximum(largest - self.l1, 0)[~is_free]
        conjugate = float(excess.max(initial=0)) * radius
        if self.l2.any():
            conjugate = min(conjugate, float(excess @ excess) / (4 * float(self.l2.max())))
        own = float((negative_gradient * at - errors * np.abs(at))[~is_free].sum())
        slope = float(largest[is_free].sum())
        if free_gram is not None:
            if len(free_gram.skipped):
                return -math.inf
            slope = free_gram.inverse_norm(negative_gradient[is_free], errors[is_free])
        return own - conjugate - slope * free_radius


@dataclass(frozen=True)
class Ridge:
    """The sum of squares of `rows @ coefficients`: a prior, as a smooth part of the objective."""

    rows: Matrix  # Sparse.
    levels: int = 0  # How many of them are for levels with credibility.

    def __bool__(self) -> bool:
        return bool(self.rows.shape[0])

    @classmethod
    def none(cls, width: int) -> "Ridge":
        return cls(sparse.csr_array((0, width)))

    def for_classes(self, classes: int, first: int) -> "Ridge":
        """The same prior on the stacked coefficients of the classes from `first` on."""
        if classes <= 2:
            return self
        contrasts = math.sqrt(2) * (np.eye(classes) - 1 / classes)[:, first:]
        return Ridge(sparse.csr_array(sparse.kron(contrasts, self.rows)))

    def value(self, coefficients: Floats) -> float:
        return float(np.square(self.rows @ coefficients).sum())

    def gradient(self, coefficients: Floats) -> Floats:
        return np.asarray(2 * (self.rows.T @ (self.rows @ coefficients)))

    def gradient_sizes(self, coefficients: Floats) -> Floats:
        """The sums of the gradient's absolute terms, which scale its rounding error."""
        return Ridge(abs(self.rows)).gradient(np.abs(coefficients))

    @cached_property
    def curvature(self) -> Matrix:
        return 2 * (self.rows.T @ self.rows)


@dataclass(frozen=True)
class LinearProblem:
    """One target's rows, loss and penalty, as a linear solver takes them."""

    design: Design
    conditioned: Conditioned
    penalty: Penalty
    loss: Criterion
    column: Column  # The target.
    budget: Budget
    ridge: Ridge
    known_moments: tuple[Floats, float] | None = None
    start: Floats | None = None  # For Newton's method on one equation.
    wants_errors: bool = False  # Whether standard errors will be asked for.

    @property
    def width(self) -> int:
        return self.design.basis.width

    @property
    def is_limited(self) -> bool:
        """Whether there is an L1 or L2 penalty, or a sign constraint."""
        return bool(self.penalty or self.penalty.signs.any())

    @cached_property
    def largest_values(self) -> Floats:
        """A bound on each column's absolute values. It is infinite for a remainder."""
        basis, largest = self.design.basis, np.full(self.width, np.inf)
        ends = self.conditioned.sizes.ends[basis.kept + 1]
        reaches = np.abs(ends - basis.centres[:, None]).max(axis=1, initial=0) / basis.scales
        largest[: basis.plain_width] = np.append(np.ones(int(basis.intercept)), reaches)
        return largest

    def largest_move(self, step: Floats) -> float:
        """The most that one coefficient's step, in any equation, moves any row's score."""
        return float((np.abs(step).reshape(-1, self.width) * self.largest_values).max())

    @cached_property
    def gram(self) -> Matrix:
        """The Gram matrix. Under squared loss a prior is just more rows, so it includes those."""
        if self.ridge and self.loss.form is Form.LEAST_SQUARES:
            return self.conditioned.gram + self.ridge.curvature / 2
        return self.conditioned.gram

    @cached_property
    def factors(self) -> Factors:
        """The factorization of the Gram matrix."""
        return Factors(self.gram, self.design.check_time)

    @property
    def has_free_terms(self) -> bool:
        """Whether the L1 and L2 penalties leave out any coefficient but the intercept."""
        return bool(self.penalty.is_free[int(self.design.basis.intercept) :].any())

    @cached_property
    def free_gram(self) -> Factors | None:
        """The factorized Gram matrix of the unpenalized columns, if more than the intercept's."""
        if not self.has_free_terms:
            return None
        places = np.flatnonzero(self.penalty.is_free)
        return Factors(submatrix(self.gram, places), self.design.check_time)

    @property
    def spare_rows(self) -> int:
        """The residual degrees of freedom. As in REML, levels with credibility use up none."""
        return self.design.data.sample_size - self.width + self.ridge.levels

    @property
    def column_sizes(self) -> Floats:
        """The root of each column's mean square."""
        return np.asarray(np.sqrt(self.gram.diagonal()))

    def moments(self, coefficients: Floats | None = None) -> tuple[Floats, float]:
        """X'Wr and the mean r^2, for residuals r of the rows and any prior; by default at 0."""
        if coefficients is None and self.known_moments is not None:
            return self.known_moments

        def read(block: DesignBlock) -> tuple[Floats, float]:
            residuals = block.y if coefficients is None else block.y - block.x @ coefficients
            weighted = residuals * block.weights
            return block.x.T @ weighted, float(residuals @ weighted)

        products, squares = self.design.per_weight(self.design.fold(read))
        if self.ridge and coefficients is not None:
            products = products - self.ridge.gradient(coefficients) / 2
            squares += self.ridge.value(coefficients)
        return products, squares

    def radius(self, objective: float, predictions: float) -> float:
        """`Penalty.radius`, tightened by a bound on the size of a good model's `predictions`."""
        radius = self.penalty.radius(objective)
        if radius < 1e4 * predictions or len(self.factors.skipped):
            return radius
        # A weak penalty bounds the coefficients poorly, so use the Gram matrix's least eigenvalue.
        least = self.factors.least_eigenvalue * float(self.column_sizes.min()) ** 2
        return min(radius, predictions * math.sqrt(self.width / least))

    def should_stop(self, objective: float) -> bool:
        return self.budget.poll(lambda: f"objective {objective:.6g}")


@dataclass(frozen=True)
class Solution:
    """A solver's coefficients, and a lower bound for every model in the span of the basis.

    Attributes:
        coefficients: In the solvers' basis: a row for a number, or for each class.
        ordinary: The objective with huge residuals clipped, where their size cannot affect the fit.
        variances: In the user's units, a row for each row of coefficients.
        unbounded: Shaped like those: a direction that is 0 except for the coefficients that
            separation leaves with no finite best. It is infinite under complete separation.
        factors: The factorized Hessian, if that gave the variances.
        baseline_model: In the user's units: the model to which these coefficients add.
        sums: A last pass that the standard errors can use too: `RowSums` or a `CoxPoint`.
        outcome, path: Of gradient descent. Only a line on one column has a path.
    """

    coefficients: Floats
    objective: float
    bound: float = 0.0
    timed_out: bool = False
    ordinary: float | None = None
    variances: Floats | None = None
    unbounded: Floats | None = None
    factors: Factors | None = None
    baseline_model: Floats | None = None
    history: list[float] = field(default_factory=list)
    sums: object = None
    outcome: Outcome = "falls"
    path: DescentPath | None = None
