"""Views of a model's workings on a table."""

import math

import numpy as np
import polars as pl

from leastloss import _limits
from leastloss._arrays import Floats, Ints
from leastloss._budget import Budget
from leastloss._classes.common import Task
from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.linear.terms import names_of
from leastloss._classes.tree.fitted import FittedTree, Node
from leastloss._classes.tree.fitting import gains_of
from leastloss._classes.tree.spec import Tree
from leastloss._data.table import Table
from leastloss._data.training import encoded_features, scoring_set
from leastloss._errors import InputError
from leastloss._losses import Criterion
from leastloss._optimizers import Greedy
from leastloss._record import ModelRecord

_MOST_ENCODED_CELLS = 2_000_000_000


def encoded_table(record: ModelRecord, table: Table, signs: bool) -> pl.DataFrame:
    model, schema = record.model, record.schema
    if not isinstance(model, FittedLinear):
        raise InputError("Only a linear model encodes its columns.")
    if len(model.terms) * table.frame.height > _MOST_ENCODED_CELLS:
        raise InputError(
            f"The encoded table would pass the limit of {_MOST_ENCODED_CELLS:,} cells. Encode "
            "fewer rows."
        )
    features = encoded_features(table, schema, {term.column for term in model.terms})
    columns = {}
    for name, term in zip(names_of(model.terms, schema), model.terms, strict=True):
        values, column = term.of(features[term.column]), schema.features[term.column]
        is_binary = term.is_indicator or column.kind == "boolean"
        if is_binary and signs:
            values = 2 * values - 1
        columns[name] = values.astype(np.int8) if is_binary and np.all(values % 1 == 0) else values
    return pl.DataFrame(columns)


def gains_at(record: ModelRecord, loss: Criterion, table: Table, node: int) -> dict[str, float]:
    tree = record.model
    if not isinstance(tree, FittedTree):
        raise InputError("Only a tree has gains.")
    _limits.whole("node", node, 0, len(tree.nodes) - 1)
    data = scoring_set(table, record.schema, range(len(record.schema.features)))
    rows = dict(tree.walk(data.features, np.arange(len(data)))).get(node, np.arange(0))
    if len(rows) == 0:
        raise InputError(f"No row of the table reaches node {node}.")
    data = data.take(rows)
    if any(
        column.has_levels and (values < 0).any()
        for column, values in zip(
            (*data.schema.features, *data.schema.targets), data.columns, strict=True
        )
    ):
        raise InputError(
            "Gains are for the training table, but this one has categories that the model never "
            "saw."
        )
    gains = gains_of(Tree(**record.settings), Task(data, loss, Greedy(), Budget.start(None, 1), []))  # type: ignore[arg-type]
    unit = math.log(2) if loss.reading == "classes" else 1.0
    return {name: gain / unit for name, gain in sorted(gains.items(), key=lambda pair: -pair[1])}


def nodes_of(record: ModelRecord, table: Table) -> Ints:
    tree = record.model
    assert isinstance(tree, FittedTree)
    return tree.apply(
        encoded_features(table, record.schema, tree.used_columns()), table.frame.height
    )


def importances_of(record: ModelRecord) -> Floats:
    """By feature: the weighted spread of predictions between its tests' branches, as a share."""
    tree = record.model
    assert isinstance(tree, FittedTree)

    def centre(node: Node) -> Floats:
        return np.concatenate([one.shares or [one.value] for one in node.estimates])

    spreads = np.zeros(len(record.schema.features))
    for node in tree.nodes:
        for child in (tree.nodes[index] for index in node.children):
            assert node.test is not None
            spreads[node.test.column] += (
                child.weight * np.square(centre(child) - centre(node)).sum()
            )
    return spreads / (spreads.sum() or 1)
