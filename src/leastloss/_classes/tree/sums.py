"""The search for a loss that adds up over the leaves."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from leastloss import _native
from leastloss._classes.tree.building import Plan
from leastloss._classes.tree.engine import TIE_BREAK, Engine, Outcome, Prepared
from leastloss._losses.base import Criterion, NativeLoss, Rows, Smoothing

# Below this share of the scale, a loss is too small for the fast sums to judge it well.
_TOO_SMALL = 1e-4


def _remade(
    loss: Criterion, smoothing: Sequence[Smoothing], careful: bool, rows: Rows
) -> _native.Loss:
    return loss.native(rows, smoothing, careful).loss


def search_sum(engine: Engine, smoothing: Sequence[Smoothing], hints: list[Plan]) -> Outcome:
    task, rows = engine.task, engine.rows
    total = task.data.total_weight
    penalty = engine.spec.leaf_penalty * total
    greedy, grown = engine.greedy_plan()
    starts = [greedy, *hints]

    def prepared(
        native: NativeLoss, scale: float, careful: bool
    ) -> tuple[NativeLoss, float, Prepared]:
        tiny = scale * TIE_BREAK
        remake = None if task.loss.in_python else partial(_remade, task.loss, smoothing, careful)
        # A leaf's pseudo-rows are not charged once for each group in it, so groups give no floor.
        floors = not engine.spec.smoothing
        search = engine.prepare(native.loss, penalty + tiny, tiny / 8, native.caps, floors, remake)
        return native, scale, search

    # Searches that differ only in their size limits share one cache of solved subtrees.
    key = (
        id(rows),
        task.loss,
        replace(engine.spec, max_depth=None, max_leaves=None),
        engine.proves,
    )
    if task.data.memo.get("search", (None,))[0] != key:
        first = task.loss.native(rows, smoothing, careful=False)
        task.data.memo["search"] = (
            key,
            prepared(first, (first.scale + penalty) or 1.0, careful=False),
        )
    native, scale, search = task.data.memo["search"][1]
    first_scale = scale

    def status(best: float, bound: float) -> str:
        return f"best {best / total:.5g}, bound {bound / total:.5g}"

    while True:
        tiny = scale * TIE_BREAK
        found = engine.run(search, starts, status)
        allowance = 1.25 * tiny * (engine.most_leaves + 1) + 2.0**-52 * scale * math.sqrt(
            len(rows.weights)
        )
        is_whole = native.whole and not penalty and allowance < 0.25
        if (
            is_whole
            or not native.refinable
            or found.cost > _TOO_SMALL * scale
            or not found.finished
        ):
            break
        # Far-off values have swamped the rest: count again with care, at the scale of the result.
        careful = task.loss.native(rows, smoothing, careful=True)
        least = max(tiny * TIE_BREAK**2, 1e-290)
        pricing = engine.prepare(careful.loss, penalty + least, least / 8, None, floors=False)
        priced = engine.run(pricing, [found.plan], status, only_prune=True)
        if priced.cost <= least * (priced.leaves + 1):
            return Outcome(found.plan, finished=grown, proved_depth=found.proved_depth)
        native, scale, search = prepared(replace(careful, caps=None), priced.cost, careful=True)
        greedy, grown = engine.greedy_plan(careful=True, shrink=scale / first_scale)
        starts = [greedy, found.plan]

    if not engine.proves:
        return Outcome(found.plan, finished=found.finished and grown)
    bound = found.bound - allowance
    if is_whole:
        bound, allowance = math.ceil(bound), 2.0**-52 * found.cost
    return Outcome(
        found.plan, bound / total, 2 * allowance / total, found.finished, found.proved_depth
    )
