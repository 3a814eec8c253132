"""Small inputs whose right answers are known, from textbooks and from other tools' faults."""

import math

import numpy as np
import polars as pl
import pytest
from pytest import approx

import leastloss as ll


@pytest.fixture
def restaurant(examples):
    return examples / "restaurant.csv"


def size(model):
    return model.certificate.total_loss, model.describe()["leaves"]


def test_restaurant_reading_and_constant(restaurant):
    model = ll.fit(
        restaurant, "WillWait", ll.Tree(max_depth=1, splits="multiway"), features=["Pat"]
    )
    assert model.describe()["nodes"][0]["values"] == [["Full"], ["None"], ["Some"]]
    constant = ll.fit(restaurant, "WillWait", ll.Constant())
    assert constant.describe()["columns"]["Est"] == "category"
    assert constant.certificate.total_loss == 6
    assert ll.fit(restaurant, "WillWait", features=["Type"]).certificate.total_loss == 6


def test_restaurant_id3(restaurant):
    model = ll.fit(
        restaurant, "WillWait", ll.Tree(max_depth=None, splits="multiway"), optimizer="greedy"
    )
    gains = model.gains(restaurant)
    assert [gains[name] for name in ("Pat", "Est", "Type")] == approx([0.5409, 0.2075, 0], abs=1e-4)
    assert model.describe()["nodes"][0]["column"] == "Pat"
    assert model.certificate.total_loss == 0


def test_restaurant_exact(restaurant):
    assert [
        size(ll.fit(restaurant, "WillWait", ll.Tree(max_depth=depth))) for depth in (1, 2, 3)
    ] == [(2, 2), (1, 4), (0, 5)]
    for splits, leaves in (("binary", 5), ("multiway", 6)):
        model = ll.fit(restaurant, "WillWait", ll.Tree(max_depth=None, splits=splits))
        assert size(model) == (0, leaves)
        assert model.certificate.stopped_by == "proof"


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("squared", (0.47637961, 1.12091388, 10.83544464)),
        ("absolute", (1.525, 0.25, 6.125)),
        ("worst_case", (-1.1, 1.64285714, 1.69285714)),
    ],
)
def test_seven_points(examples, loss, expected):
    model = ll.fit(examples / "seven_points.csv", "Y", ll.Linear(), loss=loss)
    described = model.describe()
    assert (
        described["intercept"],
        described["coefficients"]["X"],
        model.certificate.total_loss,
    ) == approx(expected, abs=1e-8)
    assert model.flags({"X": [2.9, 5.0]}).tolist() == ["", "extrapolation: X"]


def test_holidays(examples):
    table = pl.read_csv(examples / "holidays.csv")
    for loss, best in {"absolute": 2, "squared": 3.2, "worst_case": 3.5}.items():
        assert ll.fit(table, "Y", ll.Constant(), loss=loss).describe()["prediction"] == approx(best)
    shares = [0.4, 0.2, 0, 0, 0, 0.4]
    model = ll.fit(table, "Y", ll.Constant(), loss="log", columns={"Y": ll.Ordinal(range(1, 7))})
    assert model.predict_proba(table)[0] == approx(shares)
    indicators = pl.DataFrame(
        {f"Y{days}": (table["Y"] == days).cast(pl.Int64) for days in range(1, 7)}
    )
    assert ll.fit(indicators, indicators.columns, ll.Constant(), loss="squared").predict(table)[
        0
    ] == approx(shares)


@pytest.mark.parametrize(("n0", "n1"), [(3, 1), (1, 3), (2, 2), (4, 0), (0, 4)])
def test_best_constants_for_a_binary_target(n0, n1):
    table = {"y": [0] * n0 + [1] * n1}

    def best(loss):
        return ll.fit(table, "y", ll.Constant(), loss=loss).predict(table)[0]

    assert best("zero_one") == best("absolute") == (0 if n0 > n1 else 1)
    assert best("squared") == n1 / (n0 + n1)
    assert best("worst_case") == (0 if n1 == 0 else 1 if n0 == 0 else 0.5)
    words = {"y": ["no"] * n0 + ["yes"] * n1}
    for loss in ("log", "squared"):
        model = ll.fit(
            words, "y", ll.Constant(), loss=loss, columns={"y": ll.Ordinal(["no", "yes"])}
        )
        assert model.predict_proba(words)[0, 1] == n1 / (n0 + n1)


def test_lookups_agree_in_training_and_nowhere_else(restaurant):
    positive, negative = (
        ll.fit(restaurant, "WillWait", ll.Lookup(default=default)) for default in (False, True)
    )
    unseen = pl.read_csv(restaurant).with_columns(Type=pl.lit("Greek"))
    assert positive.certificate.total_loss == negative.certificate.total_loss == 0
    assert (set(positive.predict(unseen)), set(negative.predict(unseen))) == ({"No"}, {"Yes"})


def test_category_subsets():
    model = ll.fit({"x": list("abcd"), "y": [1, 0, 1, 0]}, "y")
    assert size(model) == (0, 2)
    assert "x in {a, c}" in str(model)


@pytest.mark.parametrize("optimizer", ["exact", "greedy", "local"])
def test_no_split_whose_sides_agree(optimizer):
    assert size(
        ll.fit(
            {"x": range(1, 7), "y": [0, 0, 0, 1, 0, 0]},
            "y",
            ll.Tree(max_depth=1),
            optimizer=optimizer,
        )
    ) == (1, 1)


def test_ties_go_to_the_earlier_column_for_every_seed():
    table = {"a": [0, 1], "b": [0, 1], "y": [0, 1]}
    assert {
        ll.fit(table, "y", seed=seed).predict({"a": [0], "b": [1]})[0] for seed in range(8)
    } == {0}


@pytest.mark.parametrize(
    "x",
    [
        1700000001 + np.arange(4),
        1e-9 * np.arange(1, 5),
        1 + 2.0**-52 * np.arange(4),
        [-1.7e308, -1.6e308, 1.6e308, 1.7e308],
        5e-324 * np.arange(4),
    ],
)
def test_values_that_float32_would_merge(x):
    assert size(ll.fit({"x": x, "y": [0, 0, 1, 1]}, "y")) == (0, 2)


@pytest.mark.parametrize("loss", ["squared", "absolute", "worst_case"])
@pytest.mark.parametrize("optimizer", ["exact", "greedy"])
def test_a_shifted_target_gives_the_same_tree(loss, optimizer):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {"a": rng.random(80), "b": rng.integers(5, size=80), "y": rng.integers(64, size=80) / 8}
    )
    one, other = (
        ll.fit(table.with_columns(pl.col("y") + shift), "y", loss=loss, optimizer=optimizer)
        for shift in (0, 1e9)
    )
    assert other.predict(table) - 1e9 == approx(one.predict(table), abs=1e-6)
    assert other.certificate.optimal == (optimizer == "exact")


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("optimizer", ["exact", "greedy"])
def test_one_far_value_does_not_hide_the_rest(loss, optimizer):
    table = {"x": range(7), "y": [1e15, 0, 0, 0, 1e-3, 1e-3, 1e-3]}
    assert ll.fit(table, "y", ll.Tree(max_depth=2), loss=loss, optimizer=optimizer).predict(
        table
    ) == approx(table["y"], rel=1e-12)


@pytest.mark.parametrize(
    "labels", [(-1, 1), (5, 1000), ("cat", "dog"), (False, True), (0.5, 2.5), ("1", "2")]
)
@pytest.mark.parametrize("model_class", [ll.Tree(), ll.Linear(), ll.Lookup()])
def test_labels_come_back(labels, model_class):
    table = {"x": [1, 2, 3, 4], "y": [labels[0]] * 2 + [labels[1]] * 2}
    predicted = ll.fit(table, "y", model_class).predict(table).tolist()
    assert [(type(one), one) for one in predicted] == [(type(one), one) for one in table["y"]]


def test_the_printed_threshold_goes_left():
    model = ll.fit({"x": [0.1, 0.2], "y": [0, 1]}, "y")
    assert "x <= 0.15 " in str(model)
    assert model.predict({"x": [0.15, math.nextafter(0.15, 1)]}).tolist() == [0, 1]


def test_the_search_chooses_the_side_for_missing_values():
    model = ll.fit({"x": [1, 2, 8, 9, None, None], "y": [0, 0, 1, 1, 0, 0]}, "y")
    assert model.predict({"x": [None]}).tolist() == [0]
    assert [node["rows"] for node in model.describe()["nodes"]] == [6, 4, 2]


def test_an_unseen_category_follows_the_larger_branch_and_is_flagged():
    model = ll.fit({"x": list("aab"), "y": [0, 0, 1]}, "y")
    new = {"x": ["c", None, "b"]}
    assert model.predict(new).tolist() == [0, 0, 1]
    assert model.flags(new).tolist() == ["unseen category: x", "missing: x", ""]


def test_a_value_with_no_rows_takes_its_parents_prediction():
    model = ll.fit({"x": list("aabbc"), "y": [0.0, 0, 4, 4, 12]}, "y", ll.Tree(splits="multiway"))
    assert model.predict({"x": ["z", None, "c"]}).tolist() == [4, 4, 12]


def test_costs_change_the_decision_and_not_the_rate():
    model = ll.fit(
        {"y": ["good"] * 4 + ["bad"]}, "y", ll.Constant(), loss=ll.Costs({("bad", "good"): 5})
    )
    assert (model.describe()["prediction"], model.certificate.total_loss) == ("bad", 4)
    assert "→ bad  (5 rows, 20% bad)" in str(model)


def test_logistic_has_no_hidden_penalty():
    model = ll.fit({"x": [0] * 5 + [1] * 5, "y": [1, 0, 0, 0, 0, 1, 1, 1, 1, 0]}, "y", ll.Linear())
    assert model.predict_proba({"x": [0, 1]})[:, 1] == approx([0.2, 0.8], abs=1e-10)
    assert model.describe()["standard_errors"]["x"] == approx(
        math.sqrt(1 + 1 / 4 + 1 / 4 + 1), rel=1e-5
    )
    assert model.notes == []


def test_separation_is_noted():
    model = ll.fit({"x": [0, 0, 0, 1, 1], "y": [0, 1, 0, 1, 1]}, "y", ll.Linear())
    assert "no finite optimum" in model.notes[0]
    assert model.describe()["prior_standard_deviations"] == {"x": 2.5}
    assert model.certificate.optimal and model.predict_proba({"x": 1})[0, 1] < 0.9


def test_badly_scaled_columns():
    model = ll.fit({"a": [0, 1e8, 0, 1e8], "b": [0, 0, 1, 1], "y": [0, 1, 5, 6]}, "y", ll.Linear())
    assert model.describe()["coefficients"] == approx({"a": 1e-8, "b": 5}, rel=1e-14, abs=0)
    assert model.certificate.total_loss == approx(0, abs=1e-28)
    assert model.certificate.optimal


def test_redundant_columns_and_too_many_coefficients_are_noted():
    model = ll.fit({"a": [1, 2, 4], "b": [11, 12, 14], "y": [3, 6, 12]}, "y", ll.Linear())
    assert sum(model.describe()["coefficients"].values()) == approx(3)
    assert "not unique" in model.notes[0]
    assert (
        "more coefficients"
        in ll.fit({"a": [1, 2], "b": [5, 3], "y": [1.0, 2]}, "y", ll.Linear()).notes[0]
    )


def test_a_hopeless_search_returns_a_tree_and_a_gap(default_limit):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.random((500, 10))).with_columns(y=rng.integers(2, size=500))
    model = ll.fit(table, "y", ll.Tree(max_depth=5), time_limit=0.2)
    certificate = model.certificate
    assert (certificate.optimal, certificate.stopped_by) == (False, "time_limit")
    assert certificate.gap > 0
    default_limit(0.2)
    assert (
        ll.fit(table, "y", ll.Tree(max_depth=5)).certificate.loss
        <= ll.fit(table, "y", ll.Tree(max_depth=5), optimizer="greedy").certificate.loss
    )


def test_conflicting_rows_are_named():
    model = ll.fit({"x": [1, 2, 2, 3], "y": list("aabb")}, "y", ll.Tree(max_depth=None))
    assert size(model) == (1, 2)
    assert model.certificate.optimal
    assert "rows 2, 3" in model.notes[0]


def test_ordinals_work_through_their_ranks():
    order = {"x": ll.Ordinal(["S", "M", "L"]), "y": ll.Ordinal(["low", "mid", "high"])}
    table = {"x": list("SSMLL"), "y": ["low", "mid", "high", "low", "low"]}
    model = ll.fit(table, "y", loss="squared", columns=order)
    assert model.predict_rank(table).tolist() == [0.5, 0.5, 2, 0, 0]
    assert model.predict(table).tolist() == ["mid", "mid", "high", "low", "low"]
    assert size(ll.fit(table, "y", ll.Tree(max_depth=1), loss="worst_case", columns=order)) == (
        1,
        1,
    )


@pytest.mark.long
def test_known_optima(reference_data):
    quick = [
        "bank",
        "raisin",
        "wilt",
        "bidding",
        "occupancy",
        "page",
        "rice",
        "room",
        "segment",
        "concrete",
        "fish",
        "qsar",
        "query1",
    ]
    optima = pl.read_csv(reference_data / "trees" / "optima.csv", infer_schema_length=None)
    chosen = optima.filter(
        (pl.col("depth") == 2) | (pl.col("table").is_in(quick) & (pl.col("depth") == 3))
    )
    assert len(chosen) == 33
    for one in chosen.iter_rows(named=True):
        path = reference_data / "trees" / f"{one['table']}.csv.gz"
        certificate = ll.fit(
            path, "y", ll.Tree(max_depth=one["depth"]), loss=one["loss"], optimizer="exact"
        ).certificate
        assert certificate.optimal
        assert certificate.total_loss == approx(one["optimum"], rel=1e-9), one
