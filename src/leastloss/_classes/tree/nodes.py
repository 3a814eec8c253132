"""A fitted tree: a flat list of nodes, parents before children."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from leastloss import _expression as ex
from leastloss import _limits, _native
from leastloss._arrays import Bools, Floats, Ints
from leastloss._classes.estimates import check_estimates, describe_estimates, outputs_of
from leastloss._classes.follow_up import Observed
from leastloss._classes.hypothesis import Training
from leastloss._classes.rules import Leaf, RuleList
from leastloss._errors import require
from leastloss._losses.base import Estimate, Predictions
from leastloss._schema.columns import Column, Record, Schema

STAY = -1  # No branch: the row takes the prediction of the node itself.


class Test(Record, frozen=True):
    """The question that a node asks about one column.

    With `groups`, branch i takes the levels in group i. Otherwise branch 0 takes the values up to
    `threshold`, or every value if there is no threshold.
    """

    column: int
    missing: int  # The branch for missing values.
    saw_missing: bool = False  # Whether training rows here had missing values.
    threshold: float | None = None
    groups: tuple[tuple[int, ...], ...] | None = None
    other: int = STAY  # The branch for levels in no group.

    def branches_of(self, values: Floats) -> Ints:
        absent = np.isnan(values)
        if self.groups is None:
            above = absent if self.threshold is None else values > self.threshold
            return (above | absent if self.missing else above).view(np.int8)
        top = max(max(group, default=0) for group in self.groups) + 1
        table = np.full(top + 2, self.other)  # Its last place serves unseen values, coded -1.
        for branch, group in enumerate(self.groups):
            table[list(group)] = branch
        return np.where(absent, self.missing, table[np.fmin(values, top).astype(np.intp)])


# The tested column's weights by level, or in equal-width bars. There is a row for each class of the
# first target (the last may pool several), or one row for a numeric target.
Histogram = tuple[tuple[float, ...], ...]


class Node(Record, frozen=True):
    rows: int
    weight: float
    estimates: tuple[Estimate, ...]
    test: Test | None = None
    children: tuple[int, ...] = ()
    histogram: Histogram = ()
    observed: Observed | None = None  # For a leaf, if the target is a time to an event.
    # For a time to an event: the rate that the search gave it, under the Poisson deviance.
    searched_rate: float | None = None


class TreeNodes(RuleList, frozen=True):
    """A tree's nodes and predictions. `FittedTree` adds its display."""

    nodes: tuple[Node, ...]
    is_pooled: bool = False  # Whether leaves were pooled, and unseen values routed, for `monotone`.

    negates_tests: ClassVar[bool] = True

    @property
    def leaves(self) -> int:
        return sum(node.test is None for node in self.nodes)

    @property
    def term_count(self) -> int:
        return self.leaves - 1

    @property
    def depth(self) -> int:
        depths = [0] * len(self.nodes)
        for index, node in enumerate(self.nodes):
            for child in node.children:
                depths[child] = depths[index] + 1
        return max(depths)

    def used_columns(self) -> list[int]:
        return sorted({node.test.column for node in self.nodes if node.test})

    def walk(
        self, features: Sequence[Floats], rows: Ints, index: int = 0
    ) -> Iterator[tuple[int, Ints]]:
        """Each node, parents first, with the rows that reach it."""
        yield index, rows
        node = self.nodes[index]
        if node.test and len(rows):
            branches = node.test.branches_of(features[node.test.column][rows])
            for child, members in zip(
                node.children, rows_by_branch(rows, branches, len(node.children)), strict=True
            ):
                yield from self.walk(features, members, child)

    def rows_reading(self, column: int, features: Sequence[Floats], rows: int) -> Bools:
        is_below = np.zeros(len(self.nodes), bool)
        for index, node in enumerate(self.nodes):
            is_below[index] |= node.test is not None and node.test.column == column
            is_below[list(node.children)] = is_below[index]
        return is_below[self.apply(features, rows)]

    def apply(self, features: Sequence[Floats], rows: int) -> Ints:
        """The node at which each row ends."""
        used = self.used_columns()
        ends = np.zeros(rows, np.int32)
        columns = [np.ascontiguousarray(features[column]) for column in used]
        places = {column: place for place, column in enumerate(used)}
        tests = [_routing(index, node, places) for index, node in enumerate(self.nodes)]
        _native.route(columns, tests, ends)
        return ends

    def predict(
        self, features: Sequence[Floats], rows: int, with_probabilities: bool
    ) -> list[Predictions]:
        ends = self.apply(features, rows)
        by_target = zip(*(node.estimates for node in self.nodes), strict=True)
        return [Predictions.of(estimates, ends, with_probabilities) for estimates in by_target]

    def leaf(self, node: int | None, training: Training) -> Leaf:
        one = self.nodes[node or 0]
        ratio, overall = None, self.nodes[0].estimates[0].value
        if training.schema.survival is not None and len(self.nodes) > 1 and overall > 0:
            ratio = one.estimates[0].value / overall
        return Leaf(one.estimates, one.rows, one.weight, one.observed, ratio)

    def nodes_reached(self, features: Sequence[Floats], rows: int) -> Sequence[int | None]:
        return list(self.apply(features, rows).tolist())

    def to_expression(self, schema: Schema) -> list[ex.Output]:
        return outputs_of(self.nodes[0].estimates, self._expression)

    def _expression(
        self, target: int, read: Callable[[Estimate], float], index: int = 0
    ) -> ex.Expression:
        node = self.nodes[index]
        own = ex.Constant(read(node.estimates[target]), index)
        test = node.test
        if test is None:
            return own
        below = [self._expression(target, read, child) for child in node.children]
        if test.groups is not None:
            branches = tuple(
                ((ex.Among(test.column, group, test.missing == branch),), below[branch])
                for branch, group in enumerate(test.groups)
                if branch != test.other
            )
            return ex.Case(branches, own if test.other == STAY else below[test.other])
        if test.threshold is None:
            return ex.Case((((ex.Missing(test.column),), below[1]),), below[0])
        return ex.Case(
            (((ex.AtMost(test.column, test.threshold, test.missing == 0),), below[0]),), below[1]
        )

    def describe(self, schema: Schema) -> dict[str, Any]:
        nodes = []
        for node in self.nodes:
            described = {"rows": node.rows, **describe_estimates(schema, node.estimates)}
            if node.test:
                described |= _describe_test(node.test, schema.features[node.test.column])
                described["children"] = list(node.children)
            nodes.append(described)
        return {"leaves": self.leaves, "depth": self.depth, "nodes": nodes}

    def description(self, training: Training) -> dict[str, Any]:
        described = self.describe(training.schema)
        if training.schema.survival is not None:
            for at, node in enumerate(described["nodes"]):
                node |= self.leaf(at, training).survival_description(training)
        return described

    def check(self, schema: Schema, class_counts: Sequence[int]) -> None:
        require(all(0 <= one.rows < 2**63 for one in self.nodes), "a node has an impossible count")
        reached = sorted(child for node in self.nodes for child in node.children)
        require(
            self.nodes and reached == list(range(1, len(self.nodes))),
            "the nodes do not form a tree",
        )
        for index, node in enumerate(self.nodes):
            require(all(child > index for child in node.children), "the nodes form a cycle")
            require(node.rows > 0 and node.weight > 0, "a node has no rows")
            for row in node.histogram:
                require(len(row) == len(node.histogram[0]), "a histogram is uneven")
                require(min(row, default=0) >= 0, "a count is impossible")
            check_estimates(node.estimates, class_counts)
            has_curve = schema.survival is not None and node.test is None
            require((node.observed is not None) == has_curve, "a curve does not suit its node")
            require(schema.survival is None or node.estimates[0].value >= 0, "a hazard is negative")
            require((node.searched_rate or 0) >= 0, "a hazard is negative")
            if node.observed is not None:
                node.observed.check(node.rows)
            if node.test is None:
                require(not node.children, "a leaf has children")
            else:
                require(0 <= node.test.column < len(schema.features), "a test names no column")
                _check_test(node.test, schema.features[node.test.column], len(node.children))
        require(self.depth <= _limits.MAX_DEPTH, f"the tree is deeper than {_limits.MAX_DEPTH}")


def _routing(
    index: int, node: Node, places: dict[int, int]
) -> tuple[int, float | None, Sequence[int], int, int]:
    test, nexts = node.test, (*node.children, index)  # STAY picks the last.
    if test is None:
        return -1, None, (), index, index
    place, missing, other = places[test.column], nexts[test.missing], nexts[test.other]
    if test.groups is None:
        threshold = math.inf if test.threshold is None else test.threshold
        return place, threshold, node.children, missing, other
    by_level = [other] * (max(max(group, default=0) for group in test.groups) + 1)
    for child, group in zip(node.children, test.groups, strict=True):
        for code in group:
            by_level[code] = child
    return place, None, by_level, missing, other


def rows_by_branch(rows: Ints, branches: Ints, count: int) -> list[Ints]:
    if count <= 4:
        return [rows.compress(branches == branch) for branch in range(count)]
    order = np.argsort(branches, kind="stable")
    return np.split(rows[order], np.searchsorted(branches[order], np.arange(count)))[1:]


def _describe_test(test: Test, column: Column) -> dict[str, Any]:
    described: dict[str, Any] = {
        "column": column.name,
        "missing_branch": None if test.missing == STAY else test.missing,
    }
    if test.groups is not None:
        described["values"] = [[column.levels[code] for code in group] for group in test.groups]
        described["other_branch"] = None if test.other == STAY else test.other
    threshold, raw = test.threshold, column.raw or column
    if column.cuts and test.groups and len(test.groups) == 2 and all(test.groups):
        threshold = column.cuts[min(map(max, test.groups))]
    if threshold is not None:
        described["threshold"] = raw.spell(threshold) if raw.kind == "date" else threshold
    return described


def _check_test(test: Test, column: Column, branches: int) -> None:
    require(column.has_levels == (test.groups is not None), "a test does not suit its column")
    if test.groups is None:
        allowed = (1,) if test.threshold is None else (0, 1)
        require(branches == 2 and test.missing in allowed, "a test has the wrong branches")
        require(test.threshold is None or column.holds(test.threshold), "a threshold is impossible")
        return
    codes = [code for group in test.groups for code in group]
    require(len(test.groups) == branches > 1, "a test has the wrong branches")
    require(
        STAY <= test.missing < branches and STAY <= test.other < branches,
        "a test has the wrong branches",
    )
    require(test.missing != STAY or test.other == STAY, "a test has the wrong branches")
    require(
        len(set(codes)) == len(codes) and all(map(column.holds, codes)), "a test names no value"
    )
