"""The candidates that are tried by default, and which of two is simpler."""

import math
from dataclasses import replace

import numpy as np

from leastloss._classes.constant import Constant
from leastloss._classes.linear.spec import Linear
from leastloss._classes.tree.spec import Tree
from leastloss._data.dataset import Dataset
from leastloss._fitting import ModelClass
from leastloss._losses import Criterion
from leastloss._losses.base import Form

_LEAVES = (2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)


def sizes_below(most: float) -> list[int]:
    return [leaves for leaves in _LEAVES if leaves < most]


def _pseudo_rows(data: Dataset, loss: Criterion) -> float:
    """One row's weight under log loss, where a pure leaf would give a held-out row no chance."""
    return float(f"{data.total_weight / data.copies:.3g}") if loss.needs_shares else 0.0


def tree_range(largest: Tree, data: Dataset, loss: Criterion) -> list[ModelClass]:
    """The constant, and trees up to the size of `largest`."""
    most = min(most_leaves(largest), _LEAVES[-1] if largest.max_leaves is None else math.inf)
    sizes = [*sizes_below(most), int(most)] if most > 1 else []
    smoothing = largest.smoothing or _pseudo_rows(data, loss)
    rows = data.copies
    weight_of_a_row = data.total_weight / rows
    floors = [largest.min_leaf_rows]
    if largest.min_leaf_rows == 1 and not loss.is_maximum:
        floors = sorted(
            {min(max(1, round(weight_of_a_row * one)), 2**30) for one in (rows**0.5 / 6, rows**0.5)}
        )
    trees = [
        replace(largest, max_leaves=leaves, min_leaf_rows=floor, smoothing=smoothing)
        for floor in floors
        for leaves in sizes
    ]
    return [Constant(smoothing=smoothing), *trees]


def linear_range(plain: Linear, data: Dataset, loss: Criterion) -> list[ModelClass]:
    """The constant, and linear models from a strong penalty to none."""
    constant = Constant(smoothing=_pseudo_rows(data, loss))
    if loss.form in (Form.MINIMAX, Form.DECISIONS):
        return [constant, plain]
    spread = (
        max(math.sqrt(np.cov(one.values, aweights=data.weights, ddof=0)) for one in data.targets)
        or 1.0
    )
    # Coefficients come in the target's units, and losses in those units or their square.
    l1_unit, l2_unit = {Form.LEAST_SQUARES: (spread, 1.0), Form.LIKELIHOOD: (0.5, 0.1)}.get(
        loss.form, (1.0, 1 / spread)
    )
    lassos = [replace(plain, l1=float(f"{l1_unit * one:.1g}")) for one in (0.1, 0.02, 0.004)]
    ridges = [replace(plain, l2=float(f"{l2_unit * one:.1g}")) for one in (1, 0.1, 0.01, 0.001)]
    return [constant, *lassos, *ridges, plain]


def most_leaves(tree: Tree) -> float:
    by_depth = (
        math.inf
        if tree.max_depth is None
        else (4 if tree.splits == "multiway" else 2) ** tree.max_depth
    )
    return (
        by_depth
        if tree.max_leaves is None
        else min(tree.max_leaves, math.inf if tree.splits == "multiway" else by_depth)
    )


def complexity(model_class: ModelClass) -> tuple[float, ...]:
    if isinstance(model_class, Tree):
        return (
            (1, most_leaves(model_class), -model_class.leaf_penalty)
            if most_leaves(model_class) > 1
            else (0,)
        )
    if isinstance(model_class, Linear):
        return (2, -model_class.l1, -model_class.l2)
    return (0,) if isinstance(model_class, Constant) else (3,)
