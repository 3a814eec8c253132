"""A tree's hazard ratios are Cox's, though its tests are searched under a stand-in."""

import json

import numpy as np
import polars as pl
import pytest
from cox_oracle import cox_loss
from scipy.optimize import minimize

import leastloss as ll

TARGET = ll.Survival("t", "s", horizon=0.2)


def groups(ratios, rows, seed=0):
    """Every row has the event, which is where the stand-in's rates are flattest."""
    rng = np.random.default_rng(seed)
    x = np.arange(rows) % len(ratios)
    return pl.DataFrame({"x": x, "t": rng.exponential(1 / np.array(ratios)[x]), "s": True})


def ratios_of(model):
    ratios = model.to_table()["hazard_ratio"].to_numpy()
    return ratios / ratios[0]


@pytest.mark.parametrize("monotone", [None, {"x": "rising"}], ids=str)
@pytest.mark.parametrize("ratio", [4, 10, 100])
def test_strong_effects_keep_their_size(ratio, monotone):
    table = groups([1, ratio], 4000)
    model = ll.fit(table, TARGET, ll.Tree(max_depth=1, monotone=monotone))
    assert ratios_of(model)[1] == pytest.approx(ratio, rel=0.15)
    leaves = model.to_table()
    assert leaves["prediction"].to_numpy() == pytest.approx(leaves["observed_risk"], abs=0.02)
    assert model.certificate.optimal and ll.verify(model, table, search=True).passed
    assert "That is about its tests" in " ".join(str(model).split())


@pytest.mark.parametrize("seed", range(3))
def test_with_no_smoothing_the_ratios_have_the_least_cox_loss(seed):
    rng = np.random.default_rng(seed)
    table = groups([1, 20, 5], 60, seed).with_columns(
        pl.col("t").round(2) + 0.01,
        s=rng.random(60) < 0.8,
        w=rng.uniform(0.3, 3, 60),
        known=rng.normal(0, 0.3, 60),
    )
    model = ll.fit(table, TARGET, ll.Tree(max_depth=2, smoothing=0), weights="w", offset="known")
    x, t, s, w, known = (table[name].to_numpy() for name in ("x", "t", "s", "w", "known"))
    best = minimize(lambda logs: cox_loss(np.append(0, logs)[x] + known, t, s, weights=w), [0, 0])
    assert ratios_of(model)[1:] == pytest.approx(np.exp(best.x), rel=0.01)


def test_directions_hold_where_cox_would_reverse_them():
    table = groups([1, 12, 8, 40], 400)
    model = ll.fit(table, TARGET, ll.Tree(max_depth=2, monotone={"x": "rising"}))
    risks = model.predict({"x": [0, 1, 2, 3]})
    assert (np.diff(risks) >= 0).all() and ll.verify(model, table).passed


def test_with_no_smoothing_ratios_stay_finite_and_a_leaf_with_no_events_has_no_risk():
    table = {"x": np.arange(12) // 4, "t": np.arange(1, 13) / 25, "s": np.arange(12) < 8}
    model = ll.fit(table, TARGET, ll.Tree(smoothing=0))
    ratios = ratios_of(model)
    assert 1e-7 < ratios[1] < 0.01 and ratios[2] == 0 and ll.verify(model, table).passed


@pytest.mark.parametrize("field", ["estimates", "searched_rate"])
def test_a_changed_leaf_fails_verification(field, tmp_path):
    table, path = groups([1, 10], 200), tmp_path / "model.json"
    ll.fit(table, TARGET, ll.Tree(max_depth=1)).save(path)
    assert ll.verify(ll.load(path), table).passed
    saved = json.loads(path.read_text())
    nodes = saved["model"]["nodes"]
    nodes[1][field] = nodes[0][field]
    path.write_text(json.dumps(saved))
    assert not ll.verify(ll.load(path), table).passed
