"""Squared loss."""

import math
from dataclasses import replace

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.linear.algebra import Solve, plus_diagonal, solver_for, variances
from leastloss._classes.linear.design import Block, Design
from leastloss._classes.linear.interior import minimize_quadratic
from leastloss._classes.linear.problem import Problem, Solution

_CELLS_WORTH_EVERY_DIGIT = 100_000


def moments_of(problem: Problem, coefficients: Floats) -> tuple[Floats, float]:
    """X'Wr and the mean of r^2, for the residuals r of the target less its level."""
    level = problem.level

    def read(block: Block) -> tuple[Floats, float]:
        residuals = (block.y - level) - block.x @ coefficients
        weighted = residuals * block.weights
        return block.x.T @ weighted, float(residuals @ weighted)

    pull, squares = problem.design.fold(read)
    return pull / problem.design.total_weight, squares / problem.design.total_weight


def fit_least_squares(problem: Problem) -> Solution:
    design, basis = problem.design, problem.design.basis
    cross, variance = problem.moments or moments_of(problem, np.zeros(problem.width))
    if problem.penalty:
        return _penalized(problem, cross, variance)
    solve = solver_for(problem.gram)
    coefficients = solve(cross)
    least = variance - float(cross @ coefficients)
    tolerance = 1e-12 * variance * (1 + float(coefficients @ coefficients) / (variance or 1))
    precise = None
    if not basis.is_sparse and (
        basis.transform is not None or len(design) * basis.width <= _CELLS_WORTH_EVERY_DIGIT
    ):
        precise, least = _refined(problem, basis.to_user @ problem.raised(coefficients), solve)
        tolerance = 1e-12 * least
    elif tolerance > 1e-10 * least:
        for _ in range(2):
            pull, squares = moments_of(problem, coefficients)
            step = solve(pull)
            coefficients, least = coefficients + step, squares - float(pull @ step)
        tolerance = 1e-11 * max(least, 0)
    spare = design.total_weight - basis.width
    spread = variances(basis.to_user, solve) * max(least, 0) / spare if spare > 0 else None
    return Solution(
        problem.raised(coefficients)[None],
        least - tolerance / 2,
        tolerance,
        in_user_units=None if precise is None else precise[None],
        variances=None if spread is None else spread[None],
    )


def _penalized(problem: Problem, cross: Floats, variance: float) -> Solution:
    penalty, unit = problem.penalty, math.sqrt(variance) or 1.0
    curvature = plus_diagonal(2 * problem.gram, 2 * penalty.l2)
    coefficients = minimize_quadratic(
        curvature, 2 * cross, penalty.l1, np.zeros(problem.width), unit
    )
    pull, squares = moments_of(problem, coefficients)
    # The dual values are twice the residuals.
    bound = (
        squares
        + 2 * float(pull @ coefficients)
        - penalty.conjugate(2 * pull, coefficients, unit, unit)
    )
    tolerance = 1e-9 * (squares + penalty.value(coefficients)) + 1e-11 * variance
    return Solution(problem.raised(coefficients)[None], bound - 1e-14 * variance, tolerance)


def _refined(problem: Problem, user: Floats, solve: Solve) -> tuple[Floats, float]:
    """Iterative refinement, with residuals of the original columns in twice the precision."""
    basis, total = problem.design.basis, problem.design.total_weight
    powers = np.exp2(np.round(np.log2(basis.scales)))  # Dividing by these is exact.
    original = Design(
        problem.design.data,
        replace(basis, centres=0 * basis.centres, scales=powers, transform=None),
        problem.design.target,
    )
    places = np.concatenate([np.arange(int(basis.intercept)), basis.kept + 1])
    powers = np.concatenate([np.ones(int(basis.intercept)), powers])
    previous = math.inf
    for _ in range(8):
        current = user[places] * powers
        parts = original.fold(lambda block, current=current: [_exact_moments(block, current)])  # type: ignore[misc]
        *sums, squares = (math.fsum(column) / total for column in np.concatenate(parts).T)
        pull = np.zeros(len(user))
        pull[places] = np.array(sums) * powers
        pull = basis.to_user.T @ pull
        step = solve(pull)
        gain = pull @ step
        change = basis.to_user @ step
        user = user + change
        if np.all(np.abs(change) <= 1e-13 * np.abs(user)) or gain > previous / 4:
            break
        previous = gain
    # What the subtraction leaves of a perfect fit is noise.
    return user, squares - gain if squares - gain > 1e-3 * gain else 0.0


def _exact_moments(block: Block, coefficients: Floats) -> Floats:
    """Two rows, whose sum is X'Wr and then r'Wr."""
    high, low = block.y, np.zeros(len(block))
    for column, coefficient in zip(block.x.T, coefficients, strict=True):
        product, product_error = _product(column, -coefficient)
        high, sum_error = _sum(high, product)
        low += product_error + sum_error
    residuals, low = _sum(high, low)
    high, error = _product(residuals, block.weights)
    low = low * block.weights + error
    terms, errors = _product(block.x.T, high)
    small = errors.sum(axis=1) + block.x.T @ low
    while terms.shape[1] > 1:
        half = terms.shape[1] // 2
        paired, errors = _sum(terms[:, :half], terms[:, half : 2 * half])
        terms, small = np.hstack([paired, terms[:, 2 * half :]]), small + errors.sum(axis=1)
    return np.array([[*terms[:, 0], residuals @ high], [*small, 0.0]])


def _sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Knuth's sum, with its exact rounding error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Dekker's product, with its exact rounding error."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(values: Floats) -> tuple[Floats, Floats]:
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high
