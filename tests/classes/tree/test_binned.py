"""Greedy growth over histograms, beside growth over rows."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss._classes.tree import binned
from problems import Problem

BINNED = ll.Greedy(bins=255)


@pytest.mark.parametrize("loss", ["zero_one", "costs", "log", "squared"])
@pytest.mark.parametrize("seed", range(40))
def test_with_a_bin_for_each_value_it_is_the_plain_greedy_tree(seed, loss, monkeypatch):
    problem = Problem.random(seed, loss, rows=120, max_depth=[1, 2, 3, 5][seed % 4])
    if loss == "squared":  # Sums cannot see past a test that gains nothing, so there must be none.
        problem.targets = np.random.default_rng(seed).normal(size=(1 + seed % 2, 120)).tolist()
    if seed % 3 == 0:
        monkeypatch.setattr(binned, "_CELLS_IN_A_PASS", 1)

    plain, model = problem.fit(optimizer="greedy"), problem.fit(optimizer=BINNED)

    assert problem.recount(model) == pytest.approx(model.certificate.total_loss)
    assert model.certificate.objective == pytest.approx(plain.certificate.objective)
    assert [node["rows"] for node in model.describe()["nodes"]] == [
        node["rows"] for node in plain.describe()["nodes"]
    ]
    assert "at most 255 bins" in model.certificate.scope


@pytest.mark.parametrize("bins", [2, 16, 255])
def test_leaves_count_the_rows_that_the_printed_thresholds_send_them(bins, tmp_path):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(5000) < 0.4, 0, rng.normal(size=5000))
    table = pl.DataFrame({"x": np.where(rng.random(5000) < 0.1, np.nan, x), "y": np.sin(2 * x)})
    ll.fit(table, "y", ll.Tree(max_depth=9), optimizer=ll.Greedy(bins=bins)).save(tmp_path / "m")

    model = ll.load(tmp_path / "m")

    nodes = model.describe()["nodes"]
    assert len({node["threshold"] for node in nodes if "threshold" in node}) < bins
    groups = table.group_by(leaf=pl.Series(model.predict(table))).agg(pl.len(), pl.mean("y"))
    assert groups["leaf"].to_numpy() == pytest.approx(groups["y"].to_numpy())
    assert sorted(groups["len"]) == sorted(one["rows"] for one in nodes if "children" not in one)


def test_a_loss_without_sums_is_refused():
    with pytest.raises(ll.InputError, match="not absolute"):
        ll.fit({"x": [1, 2, 3], "y": [1, 5, 2]}, "y", loss="absolute", optimizer=BINNED)


@pytest.mark.parametrize("optimizer", ["exact", ll.Greedy(bins=255)], ids=["rows", "bins"])
def test_a_card_counts_each_class_at_each_level(optimizer):
    table = {"x": ["a", "a", "a", "b", "b", None], "y": list("ppqqqq"), "w": [1, 2, 1, 4, 1, 1]}
    model = ll.fit(table, "y", ll.Tree(max_depth=1), weights="w", optimizer=optimizer)
    assert model._record.model.nodes[0].histogram == ((3, 0), (1, 5))
