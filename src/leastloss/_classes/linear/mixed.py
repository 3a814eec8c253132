"""Estimates the priors of the columns with credibility, as in a linear mixed model.

Each pass over the rows gives a working model, from which REML gives the variances and a Newton
step gives the coefficients. The other terms count as free here, with no penalty or direction.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from leastloss._arrays import Floats, Ints
from leastloss._budget import OutOfTime
from leastloss._classes.best_score import BestScore, best_log_odds
from leastloss._classes.credibility import (
    WorkingModel,
    estimated_variances,
    is_overdispersed,
    poisson_sums,
)
from leastloss._classes.directions import column_named
from leastloss._classes.group_dispersion import GroupSums, group_dispersions
from leastloss._classes.linear.algebra import dense, weighted_gram
from leastloss._classes.linear.bases import Limits, conditioned_basis, target_centres
from leastloss._classes.linear.cox import CoxPoint, partial_likelihood
from leastloss._classes.linear.design import Basis, Design, DesignBlock
from leastloss._classes.linear.layout import MAX_DENSE_COEFFICIENTS
from leastloss._classes.linear.level_figures import likelihood_scale, working_expansion
from leastloss._classes.linear.settings import LevelPrior, LinearSettings, Regularized
from leastloss._classes.linear.terms import LinearTerm, slots_of
from leastloss._classes.task import Task
from leastloss._data.cache import Cache
from leastloss._errors import require
from leastloss._losses.base import Criterion, Form
from leastloss._losses.curved import Curved
from leastloss._losses.smooth import Smooth
from leastloss._messages import option_name
from leastloss._schema.columns import Schema
from leastloss._schema.targets import Target

_MOST_PASSES = 60
_SETTLED = 1e-5  # The relative change in a variance at which it has converged.
_MOST_CELLS = 100_000_000  # In the block of X'WX that crosses the levels with the other terms.
_UNSEEN = 1e-11  # A smaller share of a term's information under Cox's loss is rounding error.
_PRIORS = Cache[Hashable, dict[str, Any]]()


def check_credibility(spec: LinearSettings, schema: Schema, loss: Criterion) -> None:
    if not spec.credibility:
        return
    require(
        isinstance(loss, Smooth),
        option_name("credibility"),
        f" works with squared, log, poisson, gamma, Tweedie and cox loss, not {loss.name}.",
    )
    require(
        len(schema.targets) == 1
        and (loss.reading != "classes" or len(schema.targets[0].levels) == 2),
        option_name("credibility"),
        " needs a model of one equation: one target, which is a number or has two classes.",
    )


def with_estimated_priors(spec: Regularized, task: Task) -> tuple[Regularized, bool]:
    """The settings with each column's prior, and whether there was time to finish."""
    free = replace(spec, l1=0, l2=0, monotone=None, prior=None)
    key, known = (free._terms_key, free.pools, task.loss), _PRIORS.on(task.source)
    if key not in known:
        kind = _Estimate if task.source.schema.survival is None else _FrailtyEstimate
        estimate = kind(free, replace(task, budget=task.budget.share(0.6)))
        try:
            start = estimate.run()
        except OutOfTime:
            return replace(spec, level_priors=estimate.priors), False
        known[key] = {"level_priors": estimate.priors, "start": start}
    return replace(spec, **known[key]), True


@dataclass(frozen=True)
class _Point:
    """Coefficients, with the sums that one pass over the rows gives there."""

    ordinary: Floats
    levels: list[Floats]  # By column: a coefficient for each level, and then for the gaps.
    deviance: float
    model: WorkingModel
    is_whole: bool  # Whether every target is a whole number.
    is_overdispersed: bool  # Whether they vary more than Poisson counts would.
    # If set, the model's diagonal block is in these combinations of the levels, one in each column.
    rotation: Floats | None = None

    def objective(self, ratios: Floats) -> float:
        squares = np.array([one @ one for one in self.levels])
        with np.errstate(all="ignore"):
            return self.deviance + float(np.sum(squares / ratios, where=squares > 0))


class _Estimate:
    def __init__(self, spec: Regularized, task: Task) -> None:
        assert isinstance(task.loss, Smooth)
        self.spec, self.task, self.loss, schema = spec, task, task.loss, task.source.schema
        places = [column_named(schema, name) for name in spec.credibility or ()]
        self.columns = sorted(places, key=lambda at: -len(schema.features[at].levels))
        self.sizes = [len(schema.features[at].levels) + 1 for at in self.columns]
        self.is_poisson = isinstance(self.loss, Curved) and self.loss.degree == 1
        # A ratio is a variance over the dispersion.
        self.ratios, self.dispersions = np.zeros(len(places)), np.ones(len(places))

    @property
    def priors(self) -> tuple[LevelPrior, ...]:
        data = self.task.source
        unit = likelihood_scale(self.loss) / 2 / data.sample_size
        found = zip(self.columns, self.ratios.tolist(), self.dispersions.tolist(), strict=True)
        return tuple(
            LevelPrior(
                data.schema.features[at].name,
                math.sqrt(ratio * dispersion),
                unit / ratio if ratio else 0.0,
            )
            for at, ratio, dispersion in sorted(found)
        )

    def run(self) -> dict[Hashable, float]:
        """Estimates the ratios, and returns the coefficients that were reached."""
        task, loss = self.task, self.loss
        basis = conditioned_basis(self.spec, task, Limits()).basis
        others = basis.width + sum(self.sizes[1:])
        require(
            others * (others + self.sizes[0]) <= _MOST_CELLS,
            f"A column of {self.sizes[0] - 1:,} levels with credibility cannot be fitted beside "
            f"{others:,} other terms. Merge some levels with ll.Groups.",
        )
        centre = target_centres(self.spec, task, len(basis.terms))[0]
        design = Design(task.source, basis, task.budget.check_time, 0, centre)
        design.is_one_block = task.source.schema.survival is not None
        start = np.zeros(basis.width)
        if isinstance(loss, Curved):
            start[: basis.intercept] = BestScore.of(task.source, loss, 0).score
        elif loss.form is Form.LIKELIHOOD:
            start[: basis.intercept] = best_log_odds(task.source)
        point = self._measured(design, start, [np.zeros(size) for size in self.sizes])
        is_counted = self.is_poisson and point.is_whole
        if is_counted or loss.form in (Form.LIKELIHOOD, Form.PARTIAL_LIKELIHOOD):
            point = self._converged(design, point, 1.0)
            if not (is_counted and point.is_overdispersed):
                return self._by_key(basis, point)
        return self._by_key(basis, self._converged(design, point, None))

    def _by_key(self, basis: Basis, point: _Point) -> dict[Hashable, float]:
        keys: list[Hashable] = [None, *(one.key for one in basis.terms)]
        for at, size in zip(self.columns, self.sizes, strict=True):
            keys += [LinearTerm(at, "level", code).key for code in range(size - 1)]
            keys.append(LinearTerm(at, "missing").key)
        values = np.concatenate([basis.to_user @ point.ordinary, *point.levels])
        return dict(zip(keys, values.tolist(), strict=True))

    def _converged(self, design: Design, point: _Point, dispersion: float | None) -> _Point:
        gain, check_time = math.inf, design.check_time
        for _ in range(_MOST_PASSES):
            model, before = replace(point.model, dispersion=dispersion), self.ratios
            if dispersion is not None:  # The squares then add only a constant, which may be huge.
                model = replace(model, squares=0.0)
            variances, dispersions = estimated_variances(model, before, check_time)
            if not (scale := dispersions.min()) > 0:
                break
            self.ratios, self.dispersions = variances / dispersions, dispersions
            if gain < 0.1 * scale and np.allclose(self.ratios, before, rtol=_SETTLED, atol=0):
                break
            if (lower := self._descended(design, point, model)) is None:
                break
            point, gain = lower, point.objective(self.ratios) - lower.objective(self.ratios)
        return point

    def _descended(self, design: Design, point: _Point, model: WorkingModel) -> _Point | None:
        """The point after a Newton step, which is halved until it lowers the objective."""
        terms, first = model.solution(self.ratios)
        first = first if point.rotation is None else point.rotation @ first
        step, aims = terms[: len(point.ordinary)], [first, *(terms[at] for at in model.others)]
        objective = point.objective(self.ratios)
        longest = max(float(np.abs(one).max(initial=0)) for one in (step, *aims))
        # A step of many units of a log rate is far outside the range of the expansion.
        share = 1.0 if self.loss.form is Form.LEAST_SQUARES else min(1.0, 30 / max(longest, 1))
        for _ in range(12):
            levels = [
                (old + share * (aim - old)) * (ratio > 0)
                for old, aim, ratio in zip(point.levels, aims, self.ratios, strict=True)
            ]
            trial = self._measured(design, point.ordinary + share * step, levels)
            reached = trial.objective(self.ratios)
            if math.isfinite(reached) and reached <= objective * (1 + 1e-10):
                return trial
            share /= 2
        return None

    def _measured(self, design: Design, ordinary: Floats, levels: list[Floats]) -> _Point:
        loss, data, columns, sizes = self.loss, design.data, self.columns, self.sizes
        column, scale = data.schema.targets[0], likelihood_scale(loss)
        unit, is_poisson = 1 / (scale * data.row_weight), self.is_poisson

        @np.errstate(all="ignore")
        def read(block: DesignBlock) -> tuple[Any, ...]:
            slots = [
                slots_of(block.features[at], size - 1)
                for at, size in zip(columns, sizes, strict=True)
            ]
            own = sum(one[at] for one, at in zip(levels, slots, strict=True))
            target = Target(column, block.y, offset=block.offset)
            costs, gradients, curvatures = working_expansion(loss, target, block.x @ ordinary + own)
            shares = block.weights * unit
            weights = curvatures * shares
            # W z, for a working response z from which the ordinary terms are left out.
            sums = weights * own - gradients * shares
            x = block.x
            if len(slots) > 1:
                indicators = map(_indicators, slots[1:], sizes[1:])
                x = sparse.hstack([sparse.csr_array(x), *indicators], format="csr")
            return (
                2 * float(costs @ shares),
                weighted_gram(x, weights),
                _indicators(slots[0], sizes[0], weights).T @ x,
                np.bincount(slots[0], weights, sizes[0]),
                sums @ x,
                np.bincount(slots[0], sums, sizes[0]),
                float(sums @ (sums / np.maximum(weights, 1e-300))),
                _count_sums(block, curvatures / scale) if is_poisson else np.zeros(4),
                [_group_sums(block, slots, sizes, gradients * shares, weights)],
            )

        deviance, gram, crossed, diagonal, *sums, count_sums, group_sums = design.fold(read)
        ends = np.cumsum([len(ordinary), *sizes[1:]])
        others = list(map(np.arange, ends[:-1], ends[1:]))
        model = WorkingModel(
            dense(gram),
            dense(crossed).T,
            diagonal,
            sums[0],
            sums[1],
            sums[2],
            data.sample_size,
            others,
            by_groups=group_dispersions(group_sums, sizes),
        )
        is_whole, varies_more = not count_sums[0], is_overdispersed(count_sums[1:])
        return _Point(ordinary, levels, deviance, model, is_whole, varies_more)


class _FrailtyEstimate(_Estimate):
    """The same under Cox's loss, whose risk sets link each level to every other.

    The prior is the same in any rotation of a column's levels, so one makes their block diagonal.
    """

    def _measured(self, design: Design, ordinary: Floats, levels: list[Floats]) -> _Point:
        block, data, width = design.block(), design.data, len(ordinary)
        require(
            width + sum(self.sizes) <= MAX_DENSE_COEFFICIENTS,
            f"Under cox loss, the levels with credibility and the other terms may number "
            f"{MAX_DENSE_COEFFICIENTS:,}, and these are {width + sum(self.sizes):,}. Merge some "
            "levels with ll.Groups.",
        )
        slots = [
            slots_of(block.features[at], size - 1)
            for at, size in zip(self.columns, self.sizes, strict=True)
        ]
        indicators = list(map(_indicators, slots, self.sizes))
        x = sparse.hstack([sparse.csr_array(block.x), *indicators[1:], indicators[0]], format="csr")
        flat = np.concatenate([ordinary, *levels[1:], levels[0]])
        own = partial_likelihood(replace(block, x=x), flat)
        hessian, sums, deviance = np.zeros((len(flat), len(flat))), np.zeros(len(flat)), math.inf
        group_sums = []
        if own.is_in_range and block.related is not None:
            assert block.target is not None
            derivatives = working_expansion(self.loss, block.target, x @ flat)[1:]
            amounts = (one * block.weights / data.row_weight for one in derivatives)
            group_sums = _group_sums(block, slots, self.sizes, *amounts)
        if own.is_in_range:
            hessian, sizes = CoxPoint(own, x, design.check_time).hessian_of(own)
            is_seen = hessian.diagonal() > _UNSEEN * sizes  # The constant is not, nor a stratum.
            hessian *= np.outer(is_seen, is_seen) / data.row_weight
            gradient = (own.gradients * block.weights) @ x * is_seen / data.row_weight
            sums = hessian[:, width:] @ flat[width:] - gradient
            deviance = 2 * own.total / data.row_weight
        ends = np.cumsum([width, *self.sizes[1:]])
        split = ends[-1]
        diagonal, rotation = np.linalg.eigh(hessian[split:, split:])
        is_seen = diagonal > _UNSEEN * diagonal.max()
        rotation *= is_seen
        model = WorkingModel(
            hessian[:split, :split],
            hessian[:split, split:] @ rotation,
            diagonal * is_seen,
            sums[:split],
            sums[split:] @ rotation,
            0.0,
            data.sample_size,
            list(map(np.arange, ends[:-1], ends[1:])),
            by_groups=group_dispersions([group_sums], self.sizes),
        )
        return _Point(ordinary, levels, deviance, model, False, False, rotation)


def _group_sums(
    block: DesignBlock, slots: list[Ints], sizes: list[int], *amounts: Floats
) -> list[GroupSums]:
    """Each column's sums by group and level, or none if the rows have no groups."""
    if (groups := block.related) is None:
        return []
    return [GroupSums.of(groups, *one, *amounts) for one in zip(slots, sizes, strict=True)]


def _indicators(slots: Ints, size: int, values: Floats | None = None) -> Any:
    """The sparse matrix with one entry in each row, in the column of that row's level."""
    values = np.ones(len(slots)) if values is None else values
    return sparse.csr_array((values, slots, np.arange(len(slots) + 1)), (len(slots), size))


def _count_sums(block: DesignBlock, rates: Floats) -> Floats:
    """What a test of Poisson counts needs, in sums that rows of tiny exposure cannot dominate.

    They are the targets that are no whole numbers, the squared residuals, and those squares' mean
    and variance if the targets are such counts.
    """
    assert block.counts is not None
    exposure = 1.0 if block.exposure is None else block.exposure
    actual, means = block.y * exposure, rates * exposure
    fractions = np.count_nonzero(np.abs(actual - np.rint(actual)) > 1e-9 * actual)
    return np.append(fractions, poisson_sums(actual - means, means, block.counts))
