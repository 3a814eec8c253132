"""Absolute and quantile loss.

On a large table only the rows near the fit are kept, and the rest are averaged into one row above
it and one below (Portnoy and Koenker, 1997). Averaging can only lower the loss, so the smaller
problem's bound holds for the table, and they agree once no averaged row has changed side.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from leastloss._arrays import Floats
from leastloss._classes.linear.algebra import solver_for, weighted_gram
from leastloss._classes.linear.design import Block, stacked
from leastloss._classes.linear.interior import Kinks, minimize_kinked
from leastloss._classes.linear.problem import Problem, Solution
from leastloss._losses.pinball import Pinball

_PRECISION = 1e-12


def fit_quantile(problem: Problem) -> Solution:
    design = problem.design
    sample_rows = int(0.6 * (len(design) * max(problem.width, 2)) ** (2 / 3))
    if len(design) < max(4 * sample_rows, 5_000):
        solution = _solve(problem, design.whole(), None, _PRECISION)
    else:
        solution = _by_undecided_rows(problem, sample_rows)
    return replace(solution, coefficients=problem.raised(solution.coefficients)[None])


def _typical(residuals: Floats) -> float:
    sizes = np.abs(residuals)
    return float(max(np.median(sizes), 1e-3 * sizes.mean()))


def _solve(problem: Problem, rows: Block, start: Floats | None, precision: float) -> Solution:
    """For the target less its level."""
    loss, penalty = problem.loss, problem.penalty
    assert isinstance(loss, Pinball)
    shares, y = rows.weights / rows.weights.sum(), rows.y - problem.level
    if start is None:
        start = np.zeros(problem.width)
        if not penalty:
            fitted = solver_for(weighted_gram(rows.x, shares))(rows.x.T @ (shares * y))
            start = min(start, fitted, key=lambda one: shares @ np.abs(y - rows.x @ one))
    residuals = y - rows.x @ start
    floor = 1e-14 * float(shares @ np.abs(y))
    unit = max(_typical(residuals), floor)
    if unit == 0:
        return Solution(start)
    step, duals = minimize_kinked(
        Kinks(rows.x, y / unit, -loss.over * shares, loss.under * shares),
        penalty.l1,
        2 * penalty.l2 * unit,
        np.zeros(problem.width),
        start / unit,
        1.0,
        precision * min(loss.under, loss.over),
        lambda: problem.should_stop(float(shares @ np.abs(residuals))),
    )
    coefficients = step * unit
    residuals = y - rows.x @ coefficients
    pull = rows.x.T @ duals
    # Written around the solution, so that a large target does not cancel.
    centre = coefficients if penalty else np.zeros(problem.width)
    bound = duals @ residuals + pull @ centre - penalty.conjugate(pull, centre, unit, 1.0)
    objective = shares @ np.maximum(loss.under * residuals, -loss.over * residuals) + penalty.value(
        coefficients
    )
    return Solution(
        coefficients, bound - floor, 1e-9 * max(objective, unit) + 4 * floor, problem.budget.spent
    )


def _by_undecided_rows(problem: Problem, sample_rows: int) -> Solution:
    design, loss, level = problem.design, problem.loss, problem.level
    assert isinstance(loss, Pinball)
    sample = design.sample(sample_rows, problem.budget.seed).whole()
    first = _solve(problem, sample, None, 1e-4).coefficients
    # How uncertain a row's fitted value is grows with its distance from the centre.
    inverse = None if design.basis.is_sparse else solver_for(problem.gram)(np.eye(problem.width))

    def margins(block: Block) -> Floats:
        distance = (
            1.0
            if inverse is None
            else np.sqrt(np.einsum("ij,ij->j", inverse @ block.x.T, block.x.T).clip(1e-300))
        )
        return np.asarray((block.y - level - block.x @ first) / distance)

    sampled = np.abs(margins(sample))
    share, tried = 2.0 * sample_rows / len(design), list[Floats]()
    solution, kept = Solution(first), 0
    while not problem.budget.spent:
        band = float(np.quantile(sampled, share)) if share < 1 else np.inf
        rows, undecided = _reduced(problem, margins, band, tried)
        if tried and undecided == kept:
            return solution
        if tried and undecided > 2 * kept:  # The band was too narrow to hold the fit in place.
            share, tried = 2 * share, []
            continue
        kept = undecided
        solution = _solve(problem, rows, first, _PRECISION)
        tried.append(solution.coefficients)
    return replace(solution, timed_out=True)


def _reduced(
    problem: Problem, margins: Callable[[Block], Floats], band: float, tried: list[Floats]
) -> tuple[Block, int]:
    """The rows in the band or on the other side of a fit tried before, then the two averages."""
    level = problem.level

    def read(block: Block) -> tuple[list[Block], Floats, Floats, Floats]:
        margin = margins(block)
        sides = np.array([margin > band, margin < -band])
        for coefficients in tried:
            residuals = block.y - level - block.x @ coefficients
            sides &= [residuals >= 0, residuals <= 0]
        weights = sides * block.weights
        return (
            [block.take(np.flatnonzero(~sides.any(axis=0)))],
            weights @ block.x,
            weights @ (block.y - level),
            weights.sum(axis=1),
        )

    blocks, x, y, weights = problem.design.fold(read)
    undecided, some = sum(map(len, blocks)), weights > 0
    averages = x[some] / weights[some, None]
    blocks.append(
        Block(
            sparse.csr_array(averages) if problem.design.basis.is_sparse else averages,
            y[some] / weights[some] + level,
            weights[some],
        )
    )
    return stacked(blocks), undecided
