"""Turns a gradient descent on one column into a `DescentPath`, in the user's units."""

from collections.abc import Callable

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.linear.descent import Descent
from leastloss._classes.linear.descent_path import GRID, HEIGHT_STRETCH, DescentPath, packed
from leastloss._classes.linear.problem import Solution

_MOST_ROWS = 5_000  # The surface takes a pass over the rows for each point of its grid.
_MARGIN = 1.4  # The picture reaches this many times as far as the farthest step that it shows.
# A path that diverges is shown until it is so many times as far from the optimum as it began. A
# first step may go further, so that there is something to see.
_FARTHEST, _FARTHEST_FIRST_STEP = 4, 20


@np.errstate(all="ignore")
def path_of(
    descent: Descent, solution: Solution, optimum: Floats | None, volume: float
) -> DescentPath | None:
    """The path, or None if there is nothing to draw. The model must be a line on one column.

    `optimum` is the exact solver's intercept and slope, and `volume` the mean exposure.
    """
    problem, visited = descent.problem, np.array(list(descent.visited.values()))
    # A column that no step used must leave nothing of its values in the model's file.
    if not visited[:, 1].any() or problem.budget.spent:
        return None
    basis, baseline = problem.design.basis, problem.design.baseline_model
    centre, scale = float(basis.centres[0]), float(basis.scales[0])
    level = 0.0 if baseline is None else float(baseline[0])
    best = solution.coefficients[-1]
    if optimum is not None:
        best = np.array([optimum[0] + optimum[1] * centre - level, optimum[1] * scale])
    shown = _shown(visited, best, solution.outcome == "diverges")
    reach = _MARGIN * float(np.abs(shown - best).max())
    reach *= _FARTHEST / _MARGIN if len(shown) == 1 else 1

    objective, least = _quick_objective(descent, best), descent.objective(best)
    # Of two classes the second has the equation, but the event's log odds are printed.
    sign = -1 if problem.loss.reading == "classes" and problem.column.event_code == 0 else 1
    offsets = sign * reach * GRID
    surface = np.array(
        [
            [objective(best + np.array([HEIGHT_STRETCH * up, along])) for along in offsets]
            for up in offsets
        ]
    )
    # The outermost contour passes a little beyond the worst line that is shown.
    rises = np.array([objective(one) - least for one in shown])
    rise = max(np.max(rises, where=np.isfinite(rises), initial=0), 0.0)
    rise = 1.3 * min(rise, _FARTHEST_FIRST_STEP**2 * rises[0])
    if not (reach > 0 and rise > 1e-12 * abs(least)):
        return None
    return DescentPath(
        centre,
        tuple(descent.visited),
        tuple((sign * visited[:, 1] / scale + 0.0).tolist()),
        tuple((sign * (visited[:, 0] + level)).tolist()),
        solution.outcome,
        (float(sign * best[1] / scale), float(sign * (best[0] + level))),
        optimum is not None,
        (reach / scale, reach),
        volume * least,
        float(volume * rise),
        packed((surface - least) / rise),
        descent.settings.learning_rate,
        _MOST_ROWS if len(descent.rows) > _MOST_ROWS else None,
    )


def _shown(visited: Floats, best: Floats, diverges: bool) -> Floats:
    """The steps that the picture must hold: all, or the first few of a path that diverges."""
    if not diverges:
        return visited
    distances = np.abs(visited - best).max(axis=1)
    limit = _FARTHEST * distances[0]
    if distances[1] <= _FARTHEST_FIRST_STEP * distances[0]:
        limit = max(limit, distances[1])
    return visited[np.logical_and.accumulate(distances <= limit)]


def _quick_objective(descent: Descent, best: Floats) -> Callable[[Floats], float]:
    """The objective. On a long table it is a sample's, tilted to match all the rows at `best`."""
    rows = descent.rows
    if len(rows) <= _MOST_ROWS:
        return descent.objective
    sample = rows.take(np.random.default_rng(0).choice(len(rows), _MOST_ROWS, replace=False))
    step = 1e-4 * descent.unit

    def error(flat: Floats) -> float:
        return descent.objective(flat) - descent.objective(flat, sample)

    shift = error(best)
    tilt = np.array([error(best + one) - error(best - one) for one in step * np.eye(2)]) / (
        2 * step
    )
    return lambda flat: descent.objective(flat, sample) + shift + float(tilt @ (flat - best))
