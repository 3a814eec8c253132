"""Weights, copies and exposure in folds and in held-out figures."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll


@pytest.mark.parametrize("power", [1, 1.2, 1.5, 1.9])
def test_a_short_record_with_a_claim_does_not_raise_the_premium(power):
    table = {"years": [0.02, 0.98, 1, 1, 1], "cost": [100, 0, 0, 0, 0]}
    for model_class in (ll.Constant(), ll.Tree(), ll.Linear(), ll.Additive()):
        model = ll.fit(table, "cost", model_class, loss=ll.Tweedie(power), exposure="years")
        assert model.predict({"years": 1}) == pytest.approx([25])


def test_a_weighted_row_is_held_out_whole(examples):
    table = pl.read_csv(examples / "loans.csv", null_values="NA")
    table = table.with_columns(w=np.arange(len(table)) % 3 + 1)
    result = ll.cross_validate(table, "Status", ll.Tree(max_depth=1), weights="w")
    assert len(result.predictions) == result.rows == 4454


@pytest.mark.long
def test_a_table_of_counts_given_as_weights_points_to_copies(examples, run):
    stones = examples / "kidney_stones.csv"
    target = pl.read_csv(stones).columns[2]
    assert "--copies" in run("fit", stones, "--target", target, "--weights", "patients").output
    shown = run("fit", stones, "--target", target, "--copies", "patients", "--loss", "log").output
    assert "700 rows" in shown and "--copies" not in shown
    rng = np.random.default_rng(0)
    averages = {"x": rng.normal(size=50), "y": rng.random(50), "claims": rng.integers(1, 9, 50)}
    assert ll.fit(averages, "y", ll.Constant(), weights="claims").notes == []


@pytest.mark.parametrize(
    ("copies", "message"),
    [
        ([1, 1.5], "row 2 is 1.5.*weights="),
        ([1, -1], "is -1"),
        ([1, None], "missing"),
        ([0, 0], "0 copies"),
    ],
)
def test_copies_are_whole_numbers(copies, message):
    with pytest.raises(ll.InputError, match=message):
        ll.fit({"y": [1.0, 2.5], "n": copies}, "y", ll.Constant(), copies="n")


def test_a_networks_smoothing_is_in_rows():
    table = {"a": ["x", "x"], "b": ["u", "v"], "n": [30, 10]}
    chance = {
        role: ll.Network.fit(table, [("a", "b")], smoothing=1, **{role: "n"}).query("b")["u"]
        for role in ("weights", "copies")
    }
    assert chance == pytest.approx({"weights": 2.5 / 4, "copies": 31 / 42})


def noise(seed, design, loss):
    """Rows whose features say nothing of the target on new rows, and the options for them."""
    rng, rows = np.random.default_rng([seed, len(design), len(loss)]), 240
    x, shift, table, options = rng.normal(size=(rows, 4)), np.zeros(rows), {}, {}
    if "groups" in design:  # The features identify the group, and groups differ.
        group = np.arange(rows) // 6
        x, shift = x[group] + 0.05 * x, shift + 1.5 * rng.normal(size=rows)[group]
        table["g"], options["group"] = group, "g"
    if "time" in design:
        shift = shift + np.linspace(-1, 1, rows)
        table["t"] = np.arange(rows)
        options |= {"time_order": "t", "ignore": "t"}
    if "weights" in design:
        table["w"], options["weights"] = rng.integers(1, 12, rows), "w"
    score = shift + rng.normal(size=rows)
    y = {"log": score > 0, "squared": score, "gamma": np.exp(score / 2)}[loss]
    whole = pl.DataFrame(x).with_columns(y=y, **table)
    return pl.concat([whole] * (3 if "repeats" in design else 1)), options | {"loss": loss}


@pytest.mark.parametrize(
    "design",
    ["weights", "repeats", "groups", "time", "weights repeats", "weights repeats groups time"],
)
@pytest.mark.parametrize(
    ("model_class", "loss"),
    [
        *[(ll.Tree(max_depth=2, smoothing=1), loss) for loss in ("log", "squared", "gamma")],
        *[
            (one, loss)
            for one in (ll.Linear(), ll.Additive())
            for loss in ("log", "squared", "gamma")
        ],
        (ll.Lookup(), "squared"),
        (ll.Scorecard(), "log"),
        (ll.RiskScore(max_items=2), "log"),
    ],
    ids=lambda one: one if isinstance(one, str) else type(one).__name__,
)
@pytest.mark.long
def test_noise_shows_no_held_out_gain(model_class, loss, design):
    results = []
    for seed in range(4):
        table, options = noise(seed, design, loss)
        results.append(ll.cross_validate(table, "y", model_class, folds=3, threads=1, **options))
    assert np.mean([one.loss / one.baseline_loss for one in results]) > 0.98
    if loss == "log":
        # One run's AUC varies by about 0.04, but by 0.1 where there are only 30 groups to test on.
        reach = 0.15 if "groups time" in design else 0.08
        assert np.mean([one.metrics["auc"] for one in results]) < 0.5 + reach
    else:
        assert np.mean([one.metrics["r_squared"] for one in results]) < 0.03


RATING = [ll.Linear(), ll.Additive(), ll.Tree(max_levels=16, max_leaves=4)]


@pytest.mark.parametrize("model_class", RATING, ids=lambda one: type(one).__name__)
def test_a_large_rating_cell_is_not_pooled_for_having_few_rows(model_class):
    table = pl.DataFrame(
        {
            "state": ["A", "B", "C"] * 2 + [f"s{at}" for at in range(60)] * 4,
            "years": [2e4] * 6 + [1.0] * 240,
            "claims": [1000, 2000, 6000] * 2 + ([1] + [0] * 9) * 24,
        }
    )
    model = ll.fit(table, "claims", model_class, exposure="years")
    assert model.predict(table[:3]) == pytest.approx([1000, 2000, 6000], rel=0.25)


@pytest.mark.parametrize("model_class", RATING[:2], ids=lambda one: type(one).__name__)
@pytest.mark.parametrize("seed", range(4))
def test_levels_of_two_rows_that_agree_are_not_pooled(seed, model_class):
    rng, region = np.random.default_rng(seed), np.arange(100) // 2
    claims = rng.poisson(1000 * np.exp(rng.normal(0, 0.4, 50))[region])
    table = {"region": [f"r{one}" for one in region], "years": [1e4] * 100, "claims": claims}
    model = ll.fit(table, "claims", model_class, exposure="years")
    assert np.corrcoef(model.predict(table), claims)[0, 1] > 0.8
