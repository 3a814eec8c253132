"""Greedy trees and the passes around them, against plain NumPy."""

from functools import partial

import numpy as np
import pytest

import leastloss as ll
from leastloss import _native

COLUMNS = {
    "even": lambda rng, rows: rng.uniform(-2, 2, rows),
    "tied": lambda rng, rows: rng.integers(-3, 40, rows) * rng.choice([1.0, -1.0], rows),
    "constant": lambda rng, rows: np.full(rows, 7.0),
    "skewed": lambda rng, rows: np.exp(8 * rng.normal(size=rows)),
    "every magnitude": lambda rng, rows: (
        rng.choice([1, -1], rows) * 10 ** rng.uniform(-320, 308, rows)
    ),
    "last bits": lambda rng, rows: np.append(1 + rng.integers(99, size=rows) * 2.0**-52, 1e9),
    "subnormal": lambda rng, rows: rng.integers(-50, 50, rows) * 5e-324,
    "extremes": lambda rng, rows: rng.choice([-1.7e308, 1.7e308, np.inf, 0.0, -0.0, 1.0], rows),
}


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("rows", [1, 24, 25, 3_000])
@pytest.mark.parametrize("gaps", [0, 0.1, 1])
def test_ranks_are_those_of_a_sort(kind, rows, gaps):
    rng = np.random.default_rng(rows)
    values = COLUMNS[kind](rng, rows)
    values[rng.random(len(values)) < gaps] = np.nan
    ranks = np.empty(len(values), np.uint32)
    distinct, expected = np.unique(values, return_inverse=True)
    assert _native.rank_values(values, ranks) == len(distinct)
    assert ranks.tolist() == expected.tolist()


def case(seed, classes):
    rng = np.random.default_rng([seed, classes])
    rows = rng.choice([300, 5_000])
    x = [rng.normal(size=rows).round(digits) for digits in (9, 1, 0, 2)]
    x.append(-x[0])  # Every cut of this column ties with an earlier one.
    score = rng.choice([0, 1, 30]) * (x[0] * x[1] + np.sin(3 * x[3])) + rng.normal(size=rows)
    if classes:
        y = np.searchsorted(
            np.quantile(score, np.sort(rng.uniform(0.02, 0.98, classes - 1))), score
        )
    else:
        y = [score, 1e6 + score.round(), np.exp(np.minimum(score, 8))][rng.integers(3)]
    weights = [np.ones(rows), rng.integers(1, 5, rows), 10 ** rng.uniform(-2, 1, rows)][seed % 3]
    order = (
        np.argsort(y) if seed % 2 else np.arange(rows)
    )  # Then ties, too, are in order of target.
    return [one[order] for one in x], y[order], weights[order] * 1.0, int(rng.choice([1, 1, 20]))


def costs_of_first_rows(y, weights, classes):
    weight = np.cumsum(weights)
    if not classes:
        y = y - y.mean()
        return np.cumsum(weights * y * y) - np.cumsum(weights * y) ** 2 / weight
    counts = np.cumsum(weights[:, None] * (y[:, None] == np.arange(classes)), axis=0)
    return -(counts * np.log(np.where(counts > 0, counts / weight[:, None], 1))).sum(axis=1)


def cost_of_each_cut(values, y, weights, classes, floor):
    """By the number of rows before it, less one. Impossible cuts cost infinity."""
    order = np.argsort(values)
    before = costs_of_first_rows(y[order], weights[order], classes)[:-1]
    after = costs_of_first_rows(y[order[::-1]], weights[order[::-1]], classes)[-2::-1]
    sizes = np.arange(1, len(y))
    allowed = (np.diff(values[order]) > 0) & (np.minimum(sizes, len(y) - sizes) >= floor)
    return np.where(allowed, before + after, np.inf)


@pytest.mark.parametrize("classes", [0, 2, 3, 8])
@pytest.mark.parametrize("seed", range(12))
def test_every_test_of_a_greedy_tree_is_the_best_for_its_rows(seed, classes):
    x, y, weights, floor = case(seed, classes)
    table = {f"x{at}": one for at, one in enumerate(x)} | {"y": y, "w": weights}
    tree, loss = ll.Tree(max_depth=4, min_leaf_rows=floor), "log" if classes else "squared"
    nodes = ll.fit(table, "y", tree, loss=loss, optimizer="greedy", weights="w").describe()["nodes"]

    def check(node, rows, depth):
        if depth == 4 or len(rows) == 1:
            return
        costs = [cost_of_each_cut(one[rows], y[rows], weights[rows], classes, floor) for one in x]
        least = min(one.min() for one in costs)
        leaf = costs_of_first_rows(y[rows], weights[rows], classes)[-1]
        if "children" not in node:
            assert least >= leaf - 1e-6
            return
        column = int(node["column"][1])
        passes = x[column][rows] <= node["threshold"]
        assert column < 4
        assert costs[column][passes.sum() - 1] <= least + 1e-6
        for child, side in zip(node["children"], (passes, ~passes), strict=True):
            check(nodes[child], rows[side], depth + 1)

    check(nodes[0], np.arange(len(y)), 0)


@pytest.mark.parametrize("classes", [0, 2, 4, 7])
@pytest.mark.parametrize("seed", range(12))
def test_screening_changes_no_tree(seed, classes, monkeypatch):
    x, y, weights, floor = case(seed, classes)
    rng = np.random.default_rng(seed)
    x[1][rng.random(len(y)) < 0.2] = np.nan
    table = {f"x{at}": one for at, one in enumerate(x)} | {"y": y, "w": weights}
    for levels in (5, 30):
        table[f"c{levels}"] = [f"v{one}" for one in (x[3] * 9).astype(int) % levels]
    tree, loss = ll.Tree(max_depth=7, min_leaf_rows=floor), "log" if classes else "squared"
    fit = partial(ll.fit, table, "y", tree, loss=loss, optimizer="greedy", weights="w")
    screened = fit().describe()
    monkeypatch.setattr(_native, "grow", partial(_native.grow, screens=False))
    assert fit().describe() == screened
