"""The sweep for quantile loss, on more distinct targets than its grids hold."""

import itertools

import numpy as np
import pytest

import leastloss as ll
from leastloss import _native


def with_outliers(y, rng, size):
    y[rng.choice(len(y), 3, replace=False)] = size * np.array([1, -0.7, 0.3])
    return y


TARGETS = {
    "normal": lambda y, rng: y,
    "far": lambda y, rng: 1e12 + y.round(3),
    "tiny": lambda y, rng: 1e-40 * np.exp(y),
    "skewed": lambda y, rng: np.exp(2.5 * y),
    "outliers": lambda y, rng: with_outliers(y, rng, 1e3),
    "huge outliers": lambda y, rng: with_outliers(y, rng, 1e13),
    "clusters": lambda y, rng: 1e5 * np.sign(y) + rng.normal(size=len(y)),
    "counts": lambda y, rng: rng.poisson(np.exp(y / 2)) * 1.0,
    "mostly zero": lambda y, rng: np.maximum(y - 0.3, 0),
    "last bits": lambda y, rng: 1 + (20 * y).round() * 2.0**-52,
}
LEVELS = [None, 0.9, 0.25, 0.995, 1e-4]


def masks_of(x, category):
    """Every test: each cut with the missing values on either side, and each set of levels."""
    masks = []
    for column in x:
        gaps = np.isnan(column)
        for value in np.unique(column[~gaps]):
            masks += [column <= value, (column <= value) | gaps]
    levels = np.unique(category)[1:]
    for size in range(len(levels)):
        masks += [np.isin(category, one) for one in itertools.combinations(levels, size + 1)]
    return np.unique(masks, axis=0)


def least_loss(masks, y, weights, counts, level, tree):
    """Tries every tree, with every target as each leaf's prediction."""
    errors = y[:, None] - np.unique(y)
    under, over = (1, 1) if level is None else (level, 1 - level)
    amounts = np.column_stack(
        [weights[:, None] * np.maximum(under * errors, -over * errors), counts]
    )

    def leaves(sums):
        return np.where(sums[..., -1] >= tree.min_leaf_rows, sums[..., :-1].min(axis=-1), np.inf)

    def least(rows, depth):
        own, tests = amounts[rows], masks[:, rows]
        best = float(leaves(own.sum(axis=0)))
        if depth == 1:
            tests = tests * 1.0
            return min(best, float((leaves(tests @ own) + leaves((1 - tests) @ own)).min()))
        for test in tests:
            if test.any() and not test.all():
                best = min(best, least(rows[test], depth - 1) + least(rows[~test], depth - 1))
        return best

    return least(np.arange(len(y)), tree.max_depth)


@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("seed", range(5))
def test_against_enumeration(seed, kind, depth, monkeypatch):
    rng = np.random.default_rng([seed, depth, list(TARGETS).index(kind)])
    rows = rng.choice([90, 200, 450]) if depth == 2 else rng.integers(40, 90)
    values = [rng.choice([8, 40, 70]), 12] if depth == 2 else [14, 4]
    x = np.array([rng.integers(one, size=rows) for one in values], float)
    category = rng.integers(5 if depth == 2 else 3, size=rows)
    signal = np.sin(5 * x[0] / values[0]) * (category % 3 - 1) + x[1] / values[1] - 0.5
    x[1, rng.random(rows) < rng.choice([0, 0.1])] = np.nan
    y = TARGETS[kind](signal * rng.choice([0.1, 2]) + rng.normal(size=rows), rng)
    role, weights = [
        ("weights", np.ones(rows)),
        ("copies", rng.choice([1.0, 2, 30], rows)),
        ("weights", rng.uniform(0.5, 2, rows)),
        ("weights", 10 ** rng.uniform(-3, 3, rows)),
    ][rng.integers(4)]
    counts = weights if role == "copies" else np.ones(rows)
    floor = max(1, int(rng.choice([0, 0, 0.03, 0.12]) * counts.sum()))
    tree, level = ll.Tree(max_depth=depth, min_leaf_rows=floor), LEVELS[rng.integers(len(LEVELS))]
    least = least_loss(masks_of(x, category), y, weights, counts, level, tree)

    table = {"a": x[0], "b": x[1], "c": [f"v{one}" for one in category], "y": y, "w": weights}
    loss = "absolute" if level is None else ll.Quantile(level)
    for name in _native.instruction_sets():
        monkeypatch.setenv("LEASTLOSS_INSTRUCTION_SET", name)
        found = ll.fit(table, "y", tree, loss=loss, **{role: "w"}).certificate
        assert found.optimal
        assert found.objective * weights.sum() == pytest.approx(least, rel=1e-8, abs=0)
        assert found.lower_bound * weights.sum() <= least * (1 + 1e-12)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.long
def test_noise_gives_the_same_tree_without_the_sweep(seed, kind, monkeypatch):
    """Many trees nearly tie on noise, so a bound that is slightly too high loses the best."""
    rng = np.random.default_rng([seed, list(TARGETS).index(kind)])
    rows, depth = (1200, 2) if seed % 2 else (110, 3)
    table = {name: rng.normal(size=rows).round(2) for name in "abc"}
    table["y"] = TARGETS[kind](rng.normal(size=rows), rng)
    tree = ll.Tree(
        max_depth=depth,
        max_leaves=[None, None, depth + 1][seed % 3],
        min_leaf_rows=rng.choice([1, rows // 10]),
        leaf_penalty=rng.choice([0, 1e-3]) * np.median(np.abs(np.diff(table["y"]))),
    )
    loss, search = ll.Quantile(rng.choice([0.5, 0.5, 0.1, 0.98])), _native.Search

    def described(without, threads=1):
        monkeypatch.setattr(_native, "Search", lambda *a, **k: search(*a, **k, without=without))
        model = ll.fit(table, "y", tree, loss=loss, optimizer="exact", threads=threads)
        assert model.certificate.optimal
        return model.describe()

    assert described(()) == described(("blocks",), threads=2) == described(("sweeps",))
