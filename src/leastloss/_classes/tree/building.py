"""Converts the C++ search's plan, a tree of ranks, to a fitted tree in the user's values."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from leastloss._arrays import Floats, Ints
from leastloss._classes.tree.fitted import FittedTree
from leastloss._classes.tree.nodes import STAY, Histogram, Node, Test, rows_by_branch
from leastloss._classes.tree.ranking import Feature
from leastloss._classes.tree.thresholds import between_moments, between_numbers
from leastloss._data.dataset import Dataset
from leastloss._losses.base import Criterion, Smoothing
from leastloss._native import Kind, sum_bars
from leastloss._schema.columns import Column

# None for a leaf, else the feature, the key of its cut, and a plan for each branch.
Plan: TypeAlias = tuple[int, int | bytes, list["Plan"]] | None

_HISTOGRAM_STEPS = 24
_HISTOGRAM_CLASSES = 8  # Further classes share one colour in pictures.
# Building a tree cannot stop half way, so time limits allow for it at this rate.
_SECONDS_FOR_A_NODE = 1e-4
_NODES_ALWAYS_BUILT = 2_000


def branches_of(plan: Plan, features: Sequence[Feature], rows: Ints) -> list[tuple[Plan, Ints]]:
    """The branches of a test that some rows reach, each with those rows."""
    if plan is None:
        return []
    feature, key, below = plan
    parts = rows_by_branch(rows, features[feature].branches(key, rows), len(below))
    return [(subplan, part) for subplan, part in zip(below, parts, strict=True) if len(part)]


def leaves_of(plan: Plan, features: Sequence[Feature], rows: Ints) -> Iterator[Ints]:
    if plan is None:
        yield rows
    for subplan, part in branches_of(plan, features, rows):
        yield from leaves_of(subplan, features, part)


def seconds_to_build(plan: Plan) -> float:
    return _SECONDS_FOR_A_NODE * sum(_widths_of(plan))


def buildable(plan: Plan, seconds: float) -> Plan:
    """The plan, cut to the depth that `build_tree` can finish within `seconds`."""
    most = max(seconds / _SECONDS_FOR_A_NODE, _NODES_ALWAYS_BUILT)
    fits = np.cumsum(_widths_of(plan)) <= most

    def down_to(plan: Plan, depth: int) -> Plan:
        if plan is None or depth == 0:
            return None
        return plan[0], plan[1], [down_to(one, depth - 1) for one in plan[2]]

    return plan if fits.all() else down_to(plan, int(fits.sum()) - 1)


def _widths_of(plan: Plan) -> list[int]:
    widths, level = [], [plan]
    while level:
        widths.append(len(level))
        level = [below for one in level if one is not None for below in one[2]]
    return widths


def build_tree(
    plan: Plan,
    features: Sequence[Feature],
    data: Dataset,
    loss: Criterion,
    smoothing: Sequence[Smoothing],
) -> FittedTree:
    nodes: list[Node] = []
    is_unweighted, counts = not data.schema.is_weighted, data.rows.copies

    def add(plan: Plan, rows: Ints) -> int:
        index = len(nodes)
        weights = data.weights[: len(rows)] if is_unweighted else data.weights[rows]
        targets = [target.take(rows) for target in data.targets]
        estimates = tuple(
            loss.best(target, weights, pseudo)
            for target, pseudo in zip(targets, smoothing, strict=True)
        )
        size = len(rows) if counts is None else int(counts[rows].sum())
        nodes.append(Node(size, float(weights.sum()), estimates))
        if plan is not None:
            feature = features[plan[0]]
            column, values = (
                data.measured_schema.features[feature.column],
                data.features[feature.column],
            )
            branches = branches_of(plan, features, rows)
            classes = targets[0].codes if estimates[0].counts else None
            histogram = histogram_of(column, values.take(rows), weights, classes)
            del targets, classes  # A deep tree would hold a copy for every level.
            parts = [values.take(part) for _, part in branches]
            if np.isnan(parts[0][0]) and np.isnan(parts[0]).all():  # "Is missing" comes second.
                branches, parts = [*branches[1:], branches[0]], [*parts[1:], parts[0]]
            children = tuple(add(*branch) for branch in branches)
            heavier = int(nodes[children[1]].weight > nodes[children[0]].weight)
            test = test_between(feature, column, parts, heavier)
            nodes[index] = replace(nodes[index], test=test, children=children, histogram=histogram)
        return index

    add(plan, np.arange(len(data)))
    return FittedTree(tuple(nodes))


def test_between(feature: Feature, column: Column, parts: list[Floats], heavier: int) -> Test:
    """The test that separates these branches' values. Unseen values go to the `heavier` one."""
    other = STAY if feature.kind is Kind.MULTIWAY else heavier
    missing, saw_missing = other, False
    if column.missing:
        for branch, values in enumerate(parts):
            if (absent := np.isnan(values)).any():
                missing, saw_missing, parts[branch] = branch, True, values[~absent]
    if column.has_levels:
        groups = [np.flatnonzero(np.bincount(values.astype(np.intp))).tolist() for values in parts]
        if column.kind == "ordinal":
            cut = (groups[0][-1] + groups[1][0] + 1) // 2 if groups[1] else len(column.levels)
            groups = [list(range(cut)), list(range(cut, len(column.levels)))]
        if other != STAY and not groups[1]:
            other = 0  # The test asks only whether there is a value.
        return Test(
            feature.column, missing, saw_missing, groups=tuple(map(tuple, groups)), other=other
        )
    if len(parts[1]) == 0:
        return Test(feature.column, missing, saw_missing)
    between = between_moments if column.kind == "date" else between_numbers
    return Test(
        feature.column, missing, saw_missing, between(float(parts[0].max()), float(parts[1].min()))
    )


def histogram_of(
    column: Column, values: Floats, weights: Floats, classes: Ints | None
) -> Histogram:
    assert column.low is not None and column.high is not None
    steps = len(column.levels) or _HISTOGRAM_STEPS
    if steps > 2 * _HISTOGRAM_STEPS or column.low / 2 == column.high / 2:
        return ()
    start = column.low / 2
    span = None if column.has_levels else column.high / 2 - start
    sums = sum_bars(values, weights, classes, _HISTOGRAM_CLASSES, steps, start, span)
    return tuple(map(tuple, sums))
