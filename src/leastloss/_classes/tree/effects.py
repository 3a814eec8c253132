"""Each column's effect in a tree: the variance of the predictions that its tests account for."""

import math
from collections.abc import Iterator

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.effects import ColumnEffect, Effects
from leastloss._classes.tree.nodes import Test, TreeNodes
from leastloss._classes.tree.text import branch_label
from leastloss._display import words
from leastloss._errors import counted
from leastloss._schema.columns import Schema

_LONGEST_LABEL = 40


def tree_effects(tree: TreeNodes, schema: Schema) -> Effects:
    tests: dict[int, list[Test]] = {}
    for node in sorted(tree.nodes, key=lambda one: -one.weight):
        if node.test:
            tests.setdefault(node.test.column, []).append(node.test)
    details = {
        at: f"in {counted(len(own), 'test')}; the one that most rows reach: "
        + words.shortened(branch_label(own[0], schema.features[at], 0, 3), _LONGEST_LABEL)
        for at, own in tests.items()
    }
    effects = [
        ColumnEffect(at, target, subject, size, words.plus_or_minus(size), details[at])
        for target, subject, values in _outputs(tree, schema)
        for at, size in _standard_deviations(tree, values).items()
    ]
    definition = (
        "the square root of the variance of the predictions that its tests account for, over the "
        "training rows"
    )
    return Effects(effects, definition)


def _outputs(tree: TreeNodes, schema: Schema) -> Iterator[tuple[int, str, Floats]]:
    """Each number or probability that the tree predicts: its target, name and value by node."""
    for target, column in enumerate(schema.targets):
        estimates, name = [one.estimates[target] for one in tree.nodes], words.safe(column.name)
        if not estimates[0].probabilities:
            subject = f"rank of {name}" if column.has_levels else f"predicted {name}"
            if schema.exposure is not None or schema.survival is not None:
                subject = words.rate_of(schema, column)
            yield target, subject, np.array([one.value for one in estimates])
            continue
        for code in [column.event_code] if len(column.levels) == 2 else range(len(column.levels)):
            subject = f"probability of {name} = {words.level(column, code)}"
            yield target, subject, np.array([one.probabilities[code] for one in estimates])


def _standard_deviations(tree: TreeNodes, values: Floats) -> dict[int, float]:
    """By column, the root of the between-branch variance of the leaves' values."""
    means, sizes = values.copy(), dict[int, float]()
    for index, node in reversed(list(enumerate(tree.nodes))):
        if node.test is None:
            continue
        shares = np.array([tree.nodes[at].weight for at in node.children]) / tree.nodes[0].weight
        below = means[list(node.children)]
        means[index] = shares @ below / (shares.sum() or 1)
        at = node.test.column
        sizes[at] = math.hypot(sizes.get(at, 0.0), *(np.sqrt(shares) * (below - means[index])))
    return sizes
