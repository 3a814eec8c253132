"""The logistic regression of the outcome on the log odds that were predicted."""

import numpy as np

from leastloss._arrays import Floats
from leastloss._losses.log import PROBABILITY_FLOOR
from leastloss._metrics import measures
from leastloss._metrics.measures import Measure
from leastloss._metrics.ranking import Ranking

_MOST_STEPS = 100
_LAST_STEP = 1e-5  # Newton's method squares the error, so about 1e-10 is left after it.


def calibration_metrics(ranking: Ranking) -> dict[str, Measure | None]:
    """Both are None unless the outcomes overlap in rank, for the slope is then not finite."""
    names, odds = ("calibration_slope", "calibration_intercept"), _log_odds(ranking)
    if not _overlap(odds, ranking.weights):
        return dict.fromkeys(names)
    rough = ranking.rough
    centre = float(np.average(_log_odds(rough), weights=rough.weights.sum(axis=0)))
    places, line = _log_odds(rough) - centre, np.zeros(2)
    if rough is not ranking and _overlap(places, rough.weights):
        line = _fitted(places, rough.weights, line)
    line = _fitted(odds - centre, ranking.weights, line)
    chances = _chances(places, line)
    inverse = np.linalg.pinv(_information(places, rough.weights.sum(axis=0), chances))
    surprises = np.array([-chances, 1 - chances])
    found: dict[str, Measure | None] = {}
    for name, mix in zip(names, np.array([[0, 1], [1, -centre]]), strict=True):
        constant, slope = mix @ inverse
        error = rough.error(surprises * (constant + slope * places))
        found[name] = measures.symmetric(float(mix @ line), error)
    return found


def _log_odds(ranking: Ranking) -> Floats:
    chances = np.clip(ranking.probabilities, PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    return np.log(chances / (1 - chances))


def _overlap(places: Floats, weights: Floats) -> bool:
    present = weights > 0
    lowest, highest = places[present.argmax(axis=1)], places[-1 - present[:, ::-1].argmax(axis=1)]
    return bool(present.any(axis=1).all() and (lowest < highest[::-1]).all())


def _chances(places: Floats, line: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(np.minimum(-line[0] - line[1] * places, 700))))


def _information(places: Floats, sizes: Floats, chances: Floats) -> Floats:
    curvature = sizes * chances * (1 - chances)
    moved = curvature * places
    return np.array([[curvature.sum(), moved.sum()], [moved.sum(), moved @ places]])


def _fitted(places: Floats, weights: Floats, line: Floats) -> Floats:
    def cost(line: Floats) -> float:
        scores = line[0] + line[1] * places
        return float(sizes @ np.logaddexp(0, scores) - weights[1] @ scores)

    sizes, reach = weights.sum(axis=0), np.array([1, np.abs(places[[0, -1]]).max()])
    for _ in range(_MOST_STEPS):
        chances = _chances(places, line)
        surprises = weights[1] - sizes * chances
        gradient = [surprises.sum(), surprises @ places]
        step = np.linalg.pinv(_information(places, sizes, chances)) @ gradient
        # A step that moves no score by more than 1 cannot overshoot.
        while np.abs(step) @ reach > 1 and cost(line + step) > cost(line):
            step /= 2
        line = line + step
        if np.abs(step) @ reach < _LAST_STEP:
            break
    return line
