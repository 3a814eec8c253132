"""Fits an additive model: chooses the cuts, the penalty and the pairs, solves, and prunes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from leastloss import _limits
from leastloss._arrays import EPSILON, Bools, Floats
from leastloss._budget import OutOfTime, StopReason
from leastloss._certificate import MOST_TOLERANCE, Claim
from leastloss._classes.additive.axes import Axis, axes_for, fewest_rows
from leastloss._classes.additive.binning import Binning
from leastloss._classes.additive.candidates import Block, column_block
from leastloss._classes.additive.fitted import FittedAdditive
from leastloss._classes.additive.newton import Newton, first_order_bound
from leastloss._classes.additive.pairs import Coarse, pair_binning, pair_block
from leastloss._classes.additive.problem import Point, Problem
from leastloss._classes.additive.pruning import pruned
from leastloss._classes.additive.responses import response_for
from leastloss._classes.additive.scores import Score
from leastloss._classes.additive.screening import screened_pairs
from leastloss._classes.additive.settings import AdditiveSettings, column_named, directions_of
from leastloss._classes.additive.shapes import Shape
from leastloss._classes.task import Task
from leastloss._data.cache import Cache
from leastloss._data.dataset import Dataset, Source
from leastloss._errors import counted, listed, quoted, require
from leastloss._losses.base import Criterion
from leastloss._schema.columns import Schema

_PENALTY_RULE = 1.0  # In standard errors of a term's gradient.
_MOST_ROWS_IN_THE_RULE = 100_000
_LARGE_LOG_ODDS = 15.0


@dataclass
class _Prepared:
    """What the fits of one table share, whatever their penalty and size."""

    axes: list[Axis]
    problems: list[Problem]  # By target, without pairs.
    pilot: tuple[float, list[Point]] | None = None  # The rule's penalty, and the fits near it.
    screened: dict[int, list[tuple[int, int]]] = field(default_factory=dict)
    with_pairs: dict[object, list[Problem]] = field(default_factory=dict)
    latest: dict[Problem, Point] = field(default_factory=dict)  # Where the next solve starts.


_COARSE = Cache[Axis, Coarse]()
_PREPARED = Cache[tuple[str, Criterion], _Prepared]()


def fit_additive(spec: AdditiveSettings, task: Task) -> tuple[FittedAdditive, Claim]:
    data, budget = task.source, task.budget
    prepared = _prepared(spec, task)
    l1 = penalty_by_rule(spec, task) if spec.l1 is None else spec.l1
    pairs, is_rough = _pairs(spec, task, prepared), task.is_trial and l1 > 0
    problems = _with_pairs(spec, task, prepared, pairs)
    scores, penalty, bound, doubtful, dropped = list[Score](), 0.0, 0.0, list[int](), 0
    for done, (problem, plain) in enumerate(zip(problems, prepared.problems, strict=True)):
        newton, allowed = (
            Newton(problem, budget.share(1 / (len(problems) - done)), is_rough),
            _allowed(problem, l1),
        )
        require(
            l1 or allowed.sum() <= _limits.MAX_ADDITIVE_TERMS,
            f"With no penalty this model would have {allowed.sum():,} terms; the limit is "
            f"{_limits.MAX_ADDITIVE_TERMS:,}. Give it a penalty, fewer cuts or fewer columns.",
        )
        start = prepared.latest.get(problem) or _start(problem, prepared.latest.get(plain))
        best = prepared.latest[problem] = newton.minimize(start, l1, allowed)
        own_bound, own_doubts = (0.0, []) if is_rough else _bound(newton, best, l1, allowed)
        most = (
            math.inf
            if spec.max_terms is None
            else (spec.max_terms + len(problems) - 1 - done) // len(problems)
        )
        point, kept = best, pruned(newton, best, l1, most)
        if lost := int(np.count_nonzero(best.coefficients[:, 1:]) - np.count_nonzero(kept[:, 1:])):
            allowed &= (kept != 0) | (problem.costs == 0)
            point = newton.minimize(problem.point(kept, allowed), l1, allowed)
        scores += _scores(problem, point)
        unit = problem.response.loss_unit
        penalty += unit * l1 * float(np.vdot(problem.costs, np.abs(point.coefficients)))
        bound, doubtful, dropped = bound + unit * own_bound, doubtful + own_doubts, dropped + lost
    fitted = FittedAdditive(tuple(scores), tuple(prepared.axes), tuple(pairs), l1)
    task.notes.extend(_notes(fitted, data.measured_schema))
    stopped_by: StopReason = budget.stop_reason if budget.spent else "finished"
    return fitted, Claim(
        scope=_scope(spec, fitted, data.schema),
        lower_bound=bound,
        tolerance=MOST_TOLERANCE / 10 * bound,
        penalty=penalty,
        stopped_by=stopped_by,
        caveat="" if budget.spent else _caveat(data.schema, dropped, doubtful),
    )


def _prepared(spec: AdditiveSettings, task: Task) -> _Prepared:
    data, is_penalized = task.source, spec.l1 != 0

    def compute() -> _Prepared:
        directions = directions_of(spec, data.schema)
        axes = axes_for(spec, data)
        binnings = [
            Binning.of_column(axis, spec.shapes == "lines" and axis.is_ordered and axis.is_graded)
            for axis in axes
        ]
        blocks = [Block.constant()]
        for at, (binning, moments) in enumerate(
            zip(binnings, _moments(data, binnings), strict=True)
        ):
            axes[at] = structs.replace(axes[at], shares=tuple(moments[:, 0].tolist()))
            block = column_block(binning, moments, directions.get(at, 0), is_penalized)
            blocks += [block] * bool(len(block.costs))
        problems = []
        for target, column in enumerate(data.schema.targets):
            response = response_for(data, task.loss, target)
            problems.append(Problem(data, response, blocks, response.orientation(column)))
        return _Prepared(axes, problems)

    basics = replace(spec, l1=None if is_penalized else 0, max_terms=None, pairs=0)
    return _PREPARED.get(data, (repr(basics), task.loss), compute)


def _moments(data: Source, binnings: Sequence[Binning]) -> list[Floats]:
    sums = data.fold(
        lambda part: [one.moments(part) for one in binnings],
        lambda one, other: list(map(np.add, one, other)),
    )
    return [one / data.total_weight for one in sums]


def _allowed(problem: Problem, l1: float) -> Bools:
    is_open = problem.response.start()[1].copy()
    if not l1 and len(is_open) > 1:  # Scores matter only by their differences, so one is fixed.
        is_open[np.argmax(is_open * (2 + problem.orientation))] = False
    return np.repeat(is_open[:, None], problem.costs.shape[1], axis=1)


def _start(problem: Problem, plain: Point | None) -> Point:
    """The best constant, or a fit without pairs."""
    coefficients = np.zeros(problem.costs.shape)
    first = problem.response.start()[0][:, None] if plain is None else plain.coefficients
    coefficients[:, : first.shape[1]] = first
    return problem.point(coefficients, np.ones(coefficients.shape, bool))


def penalty_by_rule(spec: AdditiveSettings, task: Task) -> float:
    """The standard error of a term's gradient, judged from the residuals of a fit near it."""
    return _pilot(spec, task)[0]


def _pilot(spec: AdditiveSettings, task: Task) -> tuple[float, list[Point]]:
    prepared = _prepared(replace(spec, l1=None), task)
    if prepared.pilot is not None:
        return prepared.pilot
    rate = _PENALTY_RULE / math.sqrt(min(task.source.copies, _MOST_ROWS_IN_THE_RULE))
    penalties, points = [], []
    for problem in prepared.problems:
        newton, point = (
            Newton(problem, task.budget.share(0.5), is_rough=True),
            _start(problem, None),
        )
        l1, least = rate * point.noise, rate * point.noise / 30
        while l1 > 1e-12:
            point = newton.minimize(point, l1, _allowed(problem, l1))
            before, l1 = l1, max(rate * point.noise, least)
            if l1 > 0.8 * before:
                break
        penalties.append(l1 if l1 > 1e-12 else rate)
        points.append(point)
        prepared.latest.setdefault(problem, point)
    prepared.pilot = float(f"{min(penalties):.2g}"), points
    return prepared.pilot


def _pairs(spec: AdditiveSettings, task: Task, prepared: _Prepared) -> list[tuple[int, int]]:
    if not isinstance(spec.pairs, int):
        named = ([column_named(task.source.schema, name) for name in pair] for pair in spec.pairs)
        return list({frozenset(pair): (pair[0], pair[1]) for pair in named}.values())
    if spec.pairs and spec.pairs not in prepared.screened:
        problems = _prepared(replace(spec, l1=None), task).problems
        fits = list(zip(problems, _pilot(spec, task)[1], strict=True))
        columns = _coarse(task.source, prepared.axes)
        prepared.screened[spec.pairs] = screened_pairs(
            fits, columns, spec.pairs, task.budget.share(0.3)
        )
    return prepared.screened.get(spec.pairs, [])


def _coarse(data: Source, axes: Sequence[Axis]) -> list[Coarse]:
    """The axes as pairs see them. Categories go in the order of the first target's mean."""

    def sums_of(axis: Axis, part: Dataset) -> Any:
        target = part.targets[0]
        values = target.values == target.column.event_code if target.classes else target.values
        return np.bincount(axis.codes(part.features[axis.column]), part.weights * values, axis.bins)

    def coarse(axis: Axis) -> Coarse:
        if axis.is_ordered:
            return Coarse.of(axis, np.zeros(0))
        sums = np.sum(data.map(partial(sums_of, axis), [axis.column]), axis=0)[:-2]
        means = sums / data.total_weight / axis.shares[:-2]
        # Rounding must not decide between levels with equal means.
        return Coarse.of(axis, np.array([float(f"{one:.11g}") for one in means]))

    return [_COARSE.get(data, axis, partial(coarse, axis)) for axis in axes]


def _with_pairs(
    spec: AdditiveSettings, task: Task, prepared: _Prepared, pairs: list[tuple[int, int]]
) -> list[Problem]:
    if pairs and tuple(pairs) not in prepared.with_pairs:
        data, directions = task.source, directions_of(spec, task.source.schema)
        coarse = [_coarse(data, [prepared.axes[at] for at in pair]) for pair in pairs]
        binnings = [pair_binning(pair[0], pair[1], spec.shapes == "lines") for pair in coarse]
        least = (0.0 if spec.l1 == 0 else fewest_rows(data) * (1 - 1e-9)) / data.copies
        blocks = [
            pair_block(*three, directions, least)
            for three in zip(binnings, coarse, _moments(data, binnings), strict=True)
        ]
        prepared.with_pairs[tuple(pairs)] = [
            replace(one, blocks=[*one.blocks, *(block for block in blocks if len(block.costs))])
            for one in prepared.problems
        ]
    return prepared.with_pairs.get(tuple(pairs), prepared.problems)


def _bound(newton: Newton, point: Point, l1: float, allowed: Bools) -> tuple[float, list[int]]:
    """A bound for models of any size, and the columns that stood in its way."""
    bound, doubtful = 0.0, list[int]()
    if l1:
        bound = first_order_bound(newton.problem, point, l1, allowed)
    else:
        from leastloss._classes.additive.unpenalized import unpenalized_bound  # It brings SciPy.

        with suppress(OutOfTime):
            bound, doubtful = unpenalized_bound(newton, point, allowed)
    # Standardizing rounds the target, and a class with no rows keeps a trace of probability.
    return max(bound - 16 * EPSILON * (math.sqrt(max(bound, 0)) + point.noise), 0.0), doubtful


def _scores(problem: Problem, point: Point) -> list[Score]:
    response, scores = problem.response, []
    for equation, coefficients in enumerate(point.coefficients * response.score_unit):
        shapes = []
        for owner in np.unique(problem.owners[coefficients != 0]).tolist():
            block, own = (
                problem.blocks[owner],
                coefficients[problem.starts[owner] : problem.starts[owner + 1]],
            )
            if owner == 0:
                continue
            terms = tuple(
                structs.replace(
                    block.term(at),
                    mean=min(max(float(block.means[at]), 0.0), 1.0),
                    coefficient=float(own[at] / block.spreads[at]),
                )
                for at in np.flatnonzero(own).tolist()
            )
            columns = tuple(axis.column for axis in block.binning.axes)
            shapes.append(Shape(columns, terms, block.strength(own)))
        shapes.sort(key=lambda shape: (len(shape.columns), -float(f"{shape.strength:.9g}")))
        intercept, code = float(coefficients[0]) + response.centre, response.code_of(equation)
        is_log_odds = (
            code is not None and len(problem.data.schema.targets[response.target].levels) == 2
        )
        scores.append(Score(response.target, code, intercept, tuple(shapes), is_log_odds))
    return scores


def _scope(spec: AdditiveSettings, fitted: FittedAdditive, schema: Schema) -> str:
    pairs = f" and {counted(len(fitted.pairs), 'pair')}" * bool(fitted.pairs)
    directions = ", whose terms keep the stated directions" * bool(spec.monotone)
    return (
        f"every additive model of {spec.shapes}, of any size, on the chosen cuts of "
        f"{counted(len(schema.features), 'column')}{pairs}{directions}"
    )


def _caveat(schema: Schema, dropped: int, doubtful: Sequence[int]) -> str:
    if doubtful:
        names = listed(schema.features[at].name for at in doubtful)
        return f"With no penalty, rounding hides the best shapes for {names}."
    if dropped:
        return (
            f"To keep it small, pruning dropped {counted(dropped, 'weak term')} of the best model."
        )
    return "There are too many terms, or the numbers span too many digits, to close the gap."


def _notes(fitted: FittedAdditive, schema: Schema) -> list[str]:
    notes = []
    for axis in fitted.axes:
        if (
            not axis.is_ordered
            and axis.shares[-2] > 0.2
            and len(schema.features[axis.column].levels) > 20
        ):
            notes.append(
                f"{axis.shares[-2]:.0%} of the rows have a value of "
                f"{quoted(schema.features[axis.column].name)} "
                "that is too rare for a term of its own. Those values are taken as one."
            )
    separating = {
        schema.features[at].name
        for score in fitted.scores
        for shape in score.shapes
        for at in shape.columns
        if not fitted.l1
        and score.code is not None
        and max(abs(one.coefficient) for one in shape.terms) > _LARGE_LOG_ODDS
    }
    if separating:
        notes.append(
            f"Some ranges of {listed(sorted(separating))} seem to separate the classes, "
            "so their terms have no finite best value and their probabilities are too sure. A "
            "penalty prevents that."
        )
    return notes
