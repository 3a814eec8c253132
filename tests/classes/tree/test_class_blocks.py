"""The sweeps for 0/1 loss that skip blocks of cuts, on columns of many shapes."""

import numpy as np
import pytest

import leastloss as ll
from leastloss import _native
from oracles import fewest_mistakes_at_depth_two, least_loss_by_masks


def switch_off(monkeypatch, *shortcuts, search=_native.Search):
    monkeypatch.setattr(
        _native, "Search", lambda *given, **options: search(*given, **options, without=shortcuts)
    )


def case(seed, classes, rows, levels):
    rng = np.random.default_rng([seed, classes])
    x = rng.integers(np.array(levels)[:, None], size=(len(levels), rows))
    x[0, rng.random(rows) < rng.choice([0, 0.6])] = (
        levels[0] // 2
    )  # One long level among short ones.
    shares = x / np.array(levels)[:, None]
    score = np.sin(7 * shares[0]) * shares[1] + shares[-1]
    score += rng.choice([0, 0.05, 2]) * rng.normal(size=rows)
    y = np.searchsorted(np.quantile(score, np.sort(rng.random(classes - 1))), score)
    y = np.where(rng.random(rows) < 0.02, rng.integers(classes, size=rows), y)
    heavy = rng.integers(1, 8 if seed % 2 else 900, rows)
    return x, y, np.ones(rows) if seed % 3 else heavy


def table_of(x, y, weights):
    return {f"x{at}": one for at, one in enumerate(x)} | {"y": y.astype(str), "w": weights}


def check(monkeypatch, table, depth, least):
    switch_off(monkeypatch, "pairs")
    for name in _native.instruction_sets():
        monkeypatch.setenv("LEASTLOSS_INSTRUCTION_SET", name)
        model = ll.fit(table, "y", ll.Tree(max_depth=depth), loss="zero_one", weights="w")
        assert model.certificate.optimal
        assert model.certificate.total_loss == least


@pytest.mark.parametrize("classes", [2, 3, 9, 40])
@pytest.mark.parametrize("seed", range(12))
def test_depth_two_against_enumeration(seed, classes, monkeypatch):
    rows = [97, 255, 511, 1_020, 1_230][seed % 5]
    x, y, weights = case(seed, classes, rows, [150, [3, 25, 200][seed % 3]])
    check(monkeypatch, table_of(x, y, weights), 2, fewest_mistakes_at_depth_two(x, y, weights))


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("seed", range(6))
def test_depth_three_with_categories_against_enumeration(seed, classes, monkeypatch):
    x, y, weights = case(seed, classes, 400, [16, 9, 3])
    table = table_of(x, y, weights) | {"x2": [f"v{one}" for one in x[2]]}
    least = least_loss_by_masks("zero_one", x, [False, False, True], y, 3, weights)
    check(monkeypatch, table, 3, least)


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize(
    ("depth", "rows", "columns"), [(3, 2_500, 3), (2, 9_000, 16), (2, 34_000, 3)]
)
@pytest.mark.parametrize("seed", range(1, 7))
def test_blocks_change_no_tree(seed, depth, rows, columns, classes, monkeypatch):
    table = table_of(*case(seed, classes, rows, [2_000, 40] + [5_000] * (columns - 2)))

    def described():
        return ll.fit(table, "y", ll.Tree(max_depth=depth), loss="zero_one", weights="w").describe()

    expected = described()
    switch_off(monkeypatch, "blocks")
    assert described() == expected
