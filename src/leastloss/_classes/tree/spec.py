"""The class of trees: its optimizers, its candidates for `select`, and its checks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from leastloss import _limits
from leastloss._budget import Budget
from leastloss._certificate import Claim
from leastloss._classes.directions import directions_of
from leastloss._classes.estimates import recounted_estimates, smoothing_cost
from leastloss._classes.hypothesis import Training
from leastloss._classes.model_class import CONSTANT, Method, ModelClass
from leastloss._classes.offsets import without_offset
from leastloss._classes.protocols import Branching
from leastloss._classes.surrogate import Surrogate, check_one_baseline, counts_under_cox
from leastloss._classes.task import Task
from leastloss._classes.tree.fitted import FittedTree
from leastloss._classes.tree.fitting import fit_tree, gains_of
from leastloss._classes.tree.hazards import with_cox_hazards
from leastloss._classes.tree.monotone.boxes import keeps_directions
from leastloss._classes.tree.monotone.fitting import fit_monotone
from leastloss._classes.tree.nodes import STAY
from leastloss._classes.tree.rare_levels import fit_with_pools, keeps_pools, most_levels, pools_of
from leastloss._classes.tree.settings import TreeLimits, UsualSmoothing, min_rows_of
from leastloss._classes.tree.text import tree_text
from leastloss._data.dataset import Dataset
from leastloss._display import words
from leastloss._errors import require
from leastloss._losses.base import Criterion
from leastloss._losses.capabilities import Absorbing
from leastloss._schema.columns import Schema

_LEAVES = (2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)
_FEW_BINS = 16
_FEW_LEVELS, _MANY_LEVELS = 16, 64


def _has_many_cuts(data: Dataset) -> bool:
    return any(
        column.kind != "category" and len(np.unique(values)) > _FEW_BINS
        for column, values in zip(data.schema.features, data.features, strict=True)
    )


def _absorbs(loss: Criterion) -> bool:
    return isinstance(loss, Absorbing) or counts_under_cox(loss) is not None


def _fit(spec: TreeLimits, task: Task) -> tuple[FittedTree, Claim]:
    if surrogate := counts_under_cox(task.loss):
        tree, claim = _fit(spec, surrogate.task(task))
        return with_cox_hazards(tree, task.data, spec).with_curves(task.data), claim
    task = replace(task, source=without_offset(task.source, task.loss))
    fit = partial(fit_monotone if spec.monotone else fit_tree, spec)
    if spec.max_levels is None or most_levels(task.source) <= spec.max_levels:
        return fit(task)
    return fit_with_pools(spec.max_levels, fit, task)


@dataclass(frozen=True, kw_only=True)
class Tree(TreeLimits, Branching):
    """The class of decision trees within these limits.

    Parameters
    ----------
    max_depth : int or None, default 3
        The most tests on a path, so 1 is a stump. None for no limit.
    max_leaves : int, optional
        The most leaves.
    min_leaf_rows : int, default 1
        The fewest training rows in a leaf, whatever their weights. Each copy counts.
    leaf_penalty : float, default 0
        Added to the mean loss for each leaf.
    splits : {"binary", "multiway"}, default "binary"
        "multiway" gives each category its own branch.
    smoothing : float, default 0
        Pseudo-rows in each leaf: of each class, or at the target's mean. For a time to an event the
        default is 1, so that no leaf has a risk of 0. With 0, a leaf's probability or rate is that
        of its own rows, which can be exactly 0.
    monotone : dict, optional
        "rising" or "falling", by column. It is about the predicted number, or the event's
        probability, and holds for every possible row. It takes one target, of numbers or of two
        classes.
    bins : int, optional
        Cut each number only between this many groups of about equal size. The search is then much
        quicker, and its proof covers those cuts alone.
    max_levels : int, optional
        In a category with more levels than this, pool the rarest into one, which leaves this many.
        The proof covers the trees that keep each pool together.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> ll.fit(table, "y", ll.Tree(max_leaves=2)).describe()["depth"]
    1
    """

    _fitted = FittedTree
    _by_column = ("monotone",)
    _methods = (
        Method("exact", _fit, may_not_end=True, gathers=True, takes_offset=_absorbs),
        Method("local", _fit, takes_offset=_absorbs),
        Method("greedy", _fit, in_parts=lambda loss: loss.has_bin_sums, takes_offset=_absorbs),
    )

    @property
    def _most_leaves(self) -> float:
        """The most leaves allowed. For multiway trees with no limit, a guess used for ranking."""
        is_multiway = self.splits == "multiway"
        by_depth = (
            math.inf if self.max_depth is None else (4 if is_multiway else 2) ** self.max_depth
        )
        if self.max_leaves is None:
            return by_depth
        return min(self.max_leaves, math.inf if is_multiway else by_depth)

    def _check_schema(self, schema: Schema) -> None:
        check_one_baseline(self._fitted.noun, schema)

    def _for_loss(self, loss: Criterion) -> "Tree":
        is_open = isinstance(self.smoothing, UsualSmoothing) and self._surrogate(loss) is not None
        return replace(self, smoothing=1.0) if is_open else self

    def _surrogate(self, loss: Criterion) -> Surrogate | None:
        return counts_under_cox(loss)

    def _as_plain(self) -> dict[str, Any]:
        return ModelClass._as_plain(replace(self, smoothing=float(self.smoothing)))

    def _complexity(self) -> tuple[float, ...]:
        return (1, self._most_leaves, -self.leaf_penalty) if self._most_leaves > 1 else CONSTANT

    def _candidates(self, data: Dataset, loss: Criterion, budget: Budget) -> Sequence[ModelClass]:
        most = min(self._most_leaves, _LEAVES[-1] if self.max_leaves is None else math.inf)
        sizes = [*(one for one in _LEAVES if one < most), int(most)] if most > 1 else []
        kinds = [replace(self, smoothing=self._pseudo_rows(loss))]
        if self.min_leaf_rows == 1 and not loss.is_maximum:
            # An exact search overfits more than a greedy one, so also try a regularized kind:
            # larger leaves and binned columns.
            root = data.sample_size**0.5
            low, high = (min(max(1, round(one)), 2**30) for one in (root / 6, root))
            bins = self.bins or (_FEW_BINS if _has_many_cuts(data) and not self.monotone else None)
            kinds = [
                replace(kinds[0], min_leaf_rows=low),
                replace(kinds[0], min_leaf_rows=high, bins=bins),
            ]
        if self.max_levels is None and (levels := most_levels(data)) > _FEW_LEVELS:
            # A category of many levels may be signal or noise, so it is tried whole and pooled.
            pooled = replace(kinds[-1], max_levels=_FEW_LEVELS)
            if levels > _MANY_LEVELS:
                kinds = [kinds[0], replace(kinds[0], max_levels=_MANY_LEVELS)]
            kinds.append(pooled)
        return [replace(kind, max_leaves=leaves) for kind in kinds for leaves in sizes]

    def _pseudo_rows(self, loss: Criterion) -> float:
        return self.smoothing or super()._pseudo_rows(loss)

    def _unchosen(self, loss: Criterion) -> "Tree":
        is_open = isinstance(self.smoothing, UsualSmoothing) and loss.needs_smoothing
        return replace(self, smoothing=self._pseudo_rows(loss)) if is_open else self

    def _within(self, terms: int) -> "Tree":
        return self if self._most_leaves <= terms + 1 else replace(self, max_leaves=terms + 1)

    def _without_size(self) -> ModelClass:
        return replace(self, max_depth=None, max_leaves=None, leaf_penalty=0)

    def _size(self, fitted: FittedTree) -> int:
        return fitted.leaves if self.max_leaves is None else int(self._most_leaves)

    def _smaller(self, fitted: FittedTree) -> Sequence[ModelClass]:
        return [replace(self, max_leaves=one) for one in (1, *_LEAVES) if one < fitted.leaves]

    def _penalty(self, fitted: FittedTree, data: Dataset, loss: Criterion) -> float:
        leaves = [node.estimates for node in fitted.nodes if node.test is None]
        return self.leaf_penalty * len(leaves) + smoothing_cost(leaves, self.smoothing, data, loss)

    def _broken_limits(self, fitted: FittedTree, data: Dataset) -> list[str]:
        reached = fitted.walk(data.features, np.arange(len(data)))
        is_binary = all(
            len(node.children) == 2 and (not node.test.groups or node.test.other != STAY)
            for node in fitted.nodes
            if node.test
        )
        directions = directions_of(self.monotone, data.schema)
        is_broken = {
            "max_depth": self.max_depth is not None and fitted.depth > self.max_depth,
            "max_leaves": fitted.leaves > (self.max_leaves or math.inf),
            "min_leaf_rows": any(
                data.counts[rows].sum() < min_rows_of(self) for _, rows in reached
            ),
            "splits": self.splits == "binary" and not is_binary,
            "max_levels": self.max_levels is not None
            and not keeps_pools(fitted, pools_of(data, self.max_levels)),
            "monotone": bool(directions) and not keeps_directions(fitted, data.schema, directions),
        }
        return [name for name in is_broken if is_broken[name]]

    def _recounted(self, fitted: FittedTree, task: Task) -> FittedTree:
        if surrogate := self._surrogate(task.loss):
            searched = self._recounted(fitted.as_searched(), surrogate.task(task))
            return with_cox_hazards(searched, task.data, self).with_curves(task.data)
        data, smoothing, nodes = task.data, task.smoothing(self.smoothing), list(fitted.nodes)
        for at, members in fitted.walk(data.features, np.arange(len(data))):
            rows, own = data.rows.take(members), nodes[at].estimates
            estimates = recounted_estimates(own, rows, task.loss, smoothing) if len(rows) else own
            # A monotone tree pools probabilities across leaves, so recompute only the counts.
            if fitted.is_pooled:
                pairs = zip(own, estimates, strict=True)
                estimates = tuple(structs.replace(a, counts=b.counts) for a, b in pairs)
            size, weight = int(rows.counts.sum()), float(rows.weights.sum())
            nodes[at] = structs.replace(nodes[at], rows=size, weight=weight, estimates=estimates)
        return structs.replace(fitted, nodes=tuple(nodes))

    def _up_to_depth(self, depth: int) -> ModelClass:
        return replace(self, max_depth=depth)

    def _gains(self, fitted: FittedTree, task: Task, node: int) -> dict[str, float]:
        _limits.whole("node", node, 0, len(fitted.nodes) - 1)
        if surrogate := self._surrogate(task.loss):
            task = surrogate.task(task)
        data, schema = task.data, task.data.schema
        rows = dict(fitted.walk(data.features, np.arange(len(data)))).get(node, np.arange(0))
        require(len(rows), f"No row of the table reaches node {node}.")
        data = data.take(rows)
        columns = zip((*schema.features, *schema.targets), data.columns, strict=True)
        require(
            not any(column.has_levels and (values < 0).any() for column, values in columns),
            "Gains are for the training table, but this one has categories that the model "
            "never saw.",
        )
        gains = gains_of(self, replace(task, source=data))
        unit = math.log(2) if task.loss.reading == "classes" else 1.0
        return {name: gains[name] / unit for name in sorted(gains, key=lambda one: -gains[one])}

    def _gains_text(self, fitted: FittedTree, task: Task, node: int) -> str:
        in_bits = task.loss.reading == "classes"
        measure = "information gain (bits)" if in_bits else f"fall in {task.loss.impurity().title}"
        rows = [
            [words.safe(name), f"{gain:.4f}" if in_bits else words.number(gain)]
            for name, gain in self._gains(fitted, task, node).items()
        ]
        training = Training(task.data.schema, task.data.sample_size, task.data.total_weight)
        outline = tree_text(fitted, training, numbered=True)
        return f"{outline}\n\n{words.aligned([[f'at node {node}', measure], *rows])}"
