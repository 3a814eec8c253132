"""Applies a model's probability cut-off to its text and its exports."""

import itertools
from collections.abc import Callable

import numpy as np

from leastloss import _expression as ex
from leastloss._arrays import Floats
from leastloss._classes.calculating import calculated
from leastloss._display import words
from leastloss._losses.base import Estimate, Predictions
from leastloss._metrics.cutoffs import cut
from leastloss._schema.columns import Column

_FARTHEST = 1e300
# How far two evaluators may differ on a probability, as a share of it, after a few inexact steps.
_ROUNDING = 1e-13
_PROBES, _MOST_CHANGES = 20_000, 60


def cutoff_sentence(column: Column, cutoff: float, is_as_fitted: bool, in_points: str) -> str:
    event = words.level(column, column.event_code)
    rule = f"It predicts {event} where the probability of that is at least {cutoff:.6g}."
    caveat = (
        "The training loss and the proof are about the model as it was fitted, before this cut-off."
        if is_as_fitted
        else "The probability is recalibrated, so some decisions differ from the original's."
    )
    return " ".join(filter(None, (rule, in_points, caveat)))


def decided_estimate(column: Column, cutoff: float, estimate: Estimate) -> Estimate:
    """A leaf's estimate, with its class replaced by the one that the cut-off chooses."""
    (decided,) = cut([Predictions.of([estimate], [0], True)], column, cutoff)
    code = float((decided.values if decided.decisions is None else decided.decisions)[0])
    later = min(max(estimate.value, 0.0), 1.0)
    shares = estimate.probabilities or (1 - later, later)
    return Estimate(code, shares, estimate.counts or shares)


def decision_expression(column: Column, cutoff: float, chance: ex.Expression) -> ex.Expression:
    """An expression for the class that the cut-off gives, from the event's probability.

    Where it can, it compares the underlying score and not the probability, since languages round
    exponentials differently.
    """

    def is_later(predictions: Predictions) -> bool:
        (decided,) = cut([predictions], column, cutoff)
        return bool((decided.values if decided.decisions is None else decided.decisions)[0])

    def above(score: ex.Expression, is_enough: Callable[[float], bool]) -> ex.Expression:
        return ex.Largest((ex.Affine(_least(is_enough), ()), score))

    match chance:
        case ex.Constant() | ex.Case():
            event = column.event_code
            return ex.mapped(chance, lambda one: event if one >= cutoff else 1 - event)
        case ex.Softmax((first, second), _):
            is_zero = isinstance(first, ex.Affine) and not first.terms and not first.intercept
            lead = second if is_zero else ex.Affine(0.0, ((1.0, second), (-1.0, first)))
            return above(
                lead, lambda one: is_later(Predictions.of_scores(np.array([[0], [one]]), True))
            )
        case ex.Clipped(rank) | ex.Affine(1.0, ((-1.0, ex.Clipped(rank)),)) if _is_exact(rank):
            return above(rank, lambda one: is_later(Predictions(np.array([one]))))
    classes = ex.Constant(column.event_code * 1.0), ex.Constant(1.0 - column.event_code)
    return ex.Apply("case", (_reaches(chance, cutoff), *classes))


def _is_exact(part: ex.Expression | ex.Condition) -> bool:
    """Whether every evaluator gets the same bits. They do not for EXP, LN and POWER."""
    return not any(
        isinstance(one, ex.Apply) and one.function in ("exp", "ln", "^")
        for one in ex.nodes_of(part)
    )


def _reaches(chance: ex.Expression, cutoff: float) -> ex.Apply:
    """The test that a formula's probability is at least the cut-off, whichever way it is rounded.

    A cut-off is often some row's own probability, which another evaluator may put a bit lower. So
    the test leaves a margin. If the probability depends on one exact score, as a logistic curve
    does, then the scores that the model puts inside the margin are left out again.
    """
    if _is_exact(chance):
        return ex.Apply("<=", (ex.Constant(cutoff), chance))
    tests = [ex.Apply("<=", (ex.Constant(cutoff * (1 - _ROUNDING)), chance))]
    if (score := _only_score(chance)) is not None:
        curve = ex.replaced(chance, lambda one: ex.Reading(0) if _same(one, score) else None)
        for low, high in _ranges_just_below(curve, cutoff):
            ends = (ex.Constant(low), score), (score, ex.Constant(high))
            inside = ex.Apply("and", tuple(ex.Apply("<=", pair) for pair in ends))
            # A comparison with a missing score is NULL in SQL, and so would its negation be.
            count = ex.Apply("case", (inside, ex.Constant(1.0), ex.Constant(0.0)))
            tests.append(ex.Apply("=", (count, ex.Constant(0.0))))
    return ex.Apply("and", tuple(tests))


def _same(one: object, other: ex.Expression) -> bool:
    return one is other or (isinstance(one, ex.Reading) and one == other)


def _only_score(chance: ex.Expression) -> ex.Expression | None:
    """The one exact number through which the columns reach `chance`, if there is such a number."""
    pending, seen = list[ex.Expression | ex.Condition]([chance]), set[int]()
    scores: list[ex.Expression] = []
    while pending:
        if isinstance(part := pending.pop(), ex.Condition):
            return None
        if id(part) in seen or not ex.columns_of(part):
            continue
        seen.add(id(part))
        if ex.is_test(part) or not _is_exact(part):
            pending += ex.children_of(part)
        else:
            scores.append(part)
    return scores[0] if scores and all(_same(one, scores[0]) for one in scores) else None


def _ranges_just_below(curve: ex.Expression, cutoff: float) -> list[tuple[float, float]]:
    """The ranges of scores at which the curve, an expression of a score, just misses the cut-off.

    There may be several, since rounding makes a rising curve dip.
    """

    def chances(scores: Floats | float) -> Floats:
        return calculated(curve, [np.atleast_1d(scores)], np.size(scores))

    def crossing(level: float, low: float, high: float) -> float:
        """A score from `low` to `high` at which the curve has just passed the level."""
        side = chances(high)[0] >= level
        return _least(lambda one: (chances(one)[0] >= level) == side, low, high)

    levels = cutoff * (1 - 2 * _ROUNDING), cutoff * (1 + _ROUNDING / 10)
    sizes = np.geomspace(1e-12, 1e18, 300)
    wide = np.concatenate([-sizes[::-1], sizes])
    ends = []
    for level in levels:
        if not len(steps := np.flatnonzero(np.diff(chances(wide) >= level))):
            return []
        ends.append(crossing(level, wide[steps[0]], wide[steps[0] + 1]))
    scores = np.unique(np.linspace(min(ends), max(ends), _PROBES))
    is_below = chances(scores) < cutoff
    changes = np.flatnonzero(np.diff(is_below))
    if len(changes) > _MOST_CHANGES:  # The curve is all but level here.
        return []
    starts = [scores[0], *(crossing(cutoff, scores[at], scores[at + 1]) for at in changes)]
    return [
        (float(start), float(np.nextafter(stop, -np.inf)))
        for start, stop in itertools.pairwise([*starts, scores[-1]])
        if start < stop and chances(start)[0] < cutoff
    ]


def _least(
    is_enough: Callable[[float], bool], least: float = -_FARTHEST, most: float = _FARTHEST
) -> float:
    """The least float for which a monotone predicate holds, by bisection on its bit pattern."""

    def value(place: int) -> float:
        return float(np.sign(place) * np.int64(abs(place)).view(np.float64))

    low, high = (
        int(np.sign(one)) * int(np.float64(abs(one)).view(np.int64)) for one in (least, most)
    )
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(value(middle)) else (middle + 1, high)
    return value(low)
