"""Bad tables, options and model files give a right result or a clear error."""

import math

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss import _limits

CLASSES = [
    ll.Tree(),
    ll.Tree(max_depth=None, splits="multiway"),
    ll.Linear(),
    ll.Linear(intercept=False, l1=0.1),
    ll.Constant(),
    ll.Lookup(),
]


@pytest.mark.parametrize("model_class", CLASSES, ids=repr)
@pytest.mark.parametrize("loss", ["auto", "log", "absolute"])
@pytest.mark.parametrize(
    "table",
    [
        {"x": [1], "y": [1]},
        {"x": [1, 2, 3], "y": [7, 7, 7]},
        {"x": [5, 5], "c": ["a", "a"], "y": [0, 1]},
        {"x": [None, None], "y": [0, 1]},
        {"y": [0, 1, 1]},
    ],
    ids=["one row", "one class", "constant columns", "all missing", "no features"],
)
@pytest.mark.long
def test_degenerate_tables(table, loss, model_class, tmp_path):
    model = ll.fit(table, "y", model_class, loss=loss)
    model.save(tmp_path / "model.json")
    assert model.certificate.optimal
    assert ll.evaluate(ll.load(tmp_path / "model.json"), table).loss == pytest.approx(
        model.certificate.loss
    )
    assert len(model.predict(pl.DataFrame(table).clear())) == 0
    assert "Training" in str(model)


TABLE = {"x": [1.0, 2, 3], "y": [0, 1, 1]}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE | {"x": [1, math.inf, 2]}, {}, "'x' has infinite values.*row 2"),
        (TABLE | {"y": [1, 2, -math.inf]}, {}, "'y' has infinite"),
        (TABLE | {"y": [1e200, 0, 1]}, {}, "Rescale"),
        (TABLE | {"y": [None] * 3}, {}, "No row has a value"),
        (TABLE | {"w": [1, -1, 1]}, {"weights": "w"}, "row 2 is -1"),
        (TABLE | {"w": [1, None, 1]}, {"weights": "w"}, "missing"),
        (TABLE | {"w": [0, 0, 0]}, {"weights": "w"}, "All the weights are zero"),
        (TABLE | {"x": [[1], [2], [3]]}, {}, "no model here can use"),
        ({"x": [], "y": []}, {}, "no rows"),
        ({"y": [f"c{at}" for at in range(1001)]}, {}, "limit is 1,000"),
        (TABLE, {"features": ["xx"]}, "Did you mean 'x'"),
        (TABLE, {"features": ["y"]}, "both a target and a feature"),
        (TABLE, {"columns": {"x": "numbr"}}, "Did you mean 'number'"),
        (TABLE, {"columns": {"x": ll.Ordinal([1, 2])}}, "declared order.*row 3"),
        (TABLE, {"time_limit": -1}, "time_limit"),
        (TABLE, {"threads": 0}, "threads"),
        (TABLE, {"optimizer": "gradient"}, "Use exact or local or greedy"),
        (TABLE, {"model_class": ll.Tree}, "such as ll.Tree"),
        (TABLE, {"model_class": ll.Tree(min_leaf_rows=4)}, "only 3 rows"),
        (TABLE, {"model_class": ll.Linear(l1=1), "loss": "worst_case"}, "penalties"),
        ([1, 2], {}, "A table must be"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        ll.fit(table, "y", **options)
    assert isinstance(caught.value, ll.LeastLossError)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": -1},
        {"max_depth": 101},
        {"max_depth": 2.5},
        {"max_leaves": 0},
        {"leaf_penalty": math.nan},
        {"splits": "x"},
    ],
)
def test_impossible_trees(settings):
    with pytest.raises(ll.InputError):
        ll.Tree(**settings)


def test_a_full_cache_changes_no_result(monkeypatch):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.integers(3, size=(200, 7))).with_columns(y=rng.integers(2, size=200))
    expected = ll.fit(table, "y", ll.Tree(max_depth=4)).describe()
    monkeypatch.setattr(_limits, "CACHE_BYTES", 10_000)
    assert ll.fit(table, "y", ll.Tree(max_depth=4)).describe() == expected


def test_the_deepest_tree_is_usable(tmp_path):
    table = {"x": range(300), "y": [at % 3 for at in range(300)]}
    model = ll.fit(table, "y", ll.Tree(max_depth=None), optimizer="greedy")
    model.save(tmp_path / "deep.json")
    assert ll.load(tmp_path / "deep.json").describe()["depth"] == 100
    assert "depth limit" in model.notes[0]
    exec(ll.export(model, "python"), module := {})
    assert [module["predict"]({"x": x}) for x in table["x"]] == model.predict(table).tolist()
