"""A proof for linear classifiers on small tables.

A mixed-integer program needs a box around the coefficients and a margin around the boundary. A wide
box makes its arithmetic unsound and a narrow one cuts off good models, so rows are scaled to length
1, which lets the box be [-1, 1] at no loss. The margin remains, and the scope states it.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from leastloss._arrays import Floats, Ints
from leastloss._classes.linear.algebra import Matrix, dense
from leastloss._classes.linear.highs import Program
from leastloss._classes.linear.problem import Problem, Solution
from leastloss._losses.base import last_largest

_MARGIN = 1e-5
_MOST_CELLS = 2_000_000


def proved(
    problem: Problem, x: Matrix, costs: Floats, start: Solution, most_rows: float
) -> Solution:
    """With a bound, and with the program's model if it found one."""
    classes, width = start.coefficients.shape
    if not most_rows or x.shape[0] * width * classes > _MOST_CELLS:
        return start
    x, group = np.unique(dense(x), axis=0, return_inverse=True)
    costs = np.column_stack([np.bincount(group.ravel(), column) for column in costs.T])
    start = replace(start, bound=float(costs.min(axis=1).sum()))
    if len(x) > most_rows:
        return start
    robust = _robust_scaling(x, problem.design.basis.intercept)
    x = x @ robust
    lengths = np.abs(x).sum(axis=1)
    fixed = float(costs[lengths == 0, -1].sum())  # All scores tie there, whatever the model.
    x, costs = x[lengths > 0] / lengths[lengths > 0, None], costs[lengths > 0]

    # A binary variable for each row and each class that would save something on its worst.
    savings = costs.max(axis=1, keepdims=True) - costs
    rows, labels = np.nonzero(savings > 0)
    if len(rows) == 0:
        return start
    unit, free = savings[rows, labels].min(), (classes - 1) * width
    unit = max(unit, 1e-6 * savings.max())
    program = Program(
        np.concatenate([np.zeros(free), -savings[rows, labels] / unit]),
        np.concatenate([np.full(free, -1.0), np.zeros(len(rows))]),
        np.ones(free + len(rows)),
        problem.budget,
        mip_rel_gap=0.0,
        mip_abs_gap=1e-7,
        mip_feasibility_tolerance=1e-8,
        primal_feasibility_tolerance=1e-8,
    )
    binary = np.arange(free, free + len(rows), dtype=np.int32)
    program.highs.changeColsIntegrality(len(rows), binary, np.ones(len(rows), np.uint8))
    reach = min(classes - 1, 2) + _MARGIN
    for rival in range(classes):
        chosen = np.flatnonzero(labels != rival)
        signs = (np.eye(classes)[labels[chosen]] - np.eye(classes)[rival])[:, 1:]
        leads = (signs[:, :, None] * x[rows[chosen], None, :]).reshape(len(chosen), free)
        switches = sparse.eye_array(len(rows), format="csr")[chosen]
        program.require(
            sparse.hstack([sparse.csr_array(leads), -reach * switches]),
            np.full(len(chosen), _MARGIN - reach),
        )
    _suggest(
        program,
        np.linalg.solve(robust, (start.coefficients - start.coefficients[0]).T).T,
        x,
        rows,
        labels,
    )

    finished = program.solve()
    values = program.values()
    coefficients = start.coefficients
    if values is not None:
        coefficients = np.vstack([np.zeros(width), values[:free].reshape(-1, width) @ robust.T])
    bound = fixed + costs.max(axis=1).sum() + unit * program.highs.getInfo().mip_dual_bound
    if not (finished or problem.budget.spent) or not np.isfinite(bound) or bound <= start.bound:
        return replace(start, coefficients=coefficients, timed_out=problem.budget.spent)
    proviso = (
        f" that keeps a margin of {_MARGIN:g} from the rows it gets right, with coefficients in "
        "the box [-1, 1] on scaled columns"
    )
    return Solution(coefficients, bound, 1e-5 * unit, not finished, proviso=proviso)


def _robust_scaling(x: Floats, intercept: bool) -> Floats:
    """By medians, so that one far row does not squeeze the others into the margin."""
    centres = np.median(x, axis=0) * intercept
    distances = np.abs(x - centres)
    scales = np.array(
        [
            np.median(column[column > 1e-12]) if column.max() > 1e-12 else 1.0
            for column in distances.T
        ]
    )
    scaling = np.diag(1 / scales)
    if intercept:
        scaling[0] = -centres / scales / x[0, 0]
        scaling[0, 0] = 1 / x[0, 0]
    return scaling


def _suggest(program: Program, coefficients: Floats, x: Floats, rows: Ints, labels: Ints) -> None:
    coefficients = coefficients / (np.abs(coefficients).max() or 1)
    scores = x @ coefficients.T
    clear = np.diff(np.sort(scores, axis=1)[:, -2:], axis=1)[:, 0] >= _MARGIN
    chosen = (last_largest(scores)[rows] == labels) & clear[rows]
    values = np.concatenate([coefficients[1:].ravel(), chosen])
    program.highs.setSolution(len(values), np.arange(len(values), dtype=np.int32), values)
