"""Tables on which held-out figures, choices and notes easily mislead."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss._workflows.held_out.copies import dealt_copies

COUNTS = pl.DataFrame({"x": list("aabb"), "y": ["yes", "no"] * 2, "n": [90, 10, 10, 90]})


def expanded(table):
    return table[np.repeat(np.arange(len(table)), table["n"])].drop("n")


def notes_with(result, *phrases):
    return [note for note in result.notes if all(phrase in note for phrase in phrases)]


@pytest.mark.parametrize("folds", [2, 5])
@pytest.mark.parametrize(
    ("model_class", "loss"), [(ll.Tree(), "zero_one"), (ll.Linear(), "log")], ids=str
)
@pytest.mark.long
def test_counts_are_held_out_like_the_rows_they_stand_for(model_class, loss, folds, tmp_path):
    COUNTS[:3].write_parquet(tmp_path / "a.parquet")
    COUNTS[3:].write_parquet(tmp_path / "b.parquet")
    rows = ll.cross_validate(expanded(COUNTS), "y", model_class, loss=loss, folds=folds)
    for table in (COUNTS, tmp_path):
        counts = ll.cross_validate(table, "y", model_class, loss=loss, folds=folds, copies="n")
        assert counts.rows == 200
        assert counts.loss == pytest.approx(rows.loss, abs=rows.standard_error)
        assert counts.baseline_loss == pytest.approx(rows.baseline_loss, rel=0.15)
        assert counts.standard_error == pytest.approx(rows.standard_error, rel=0.25)


@pytest.mark.parametrize("times", [1, 10**4, 10**12])
@pytest.mark.long
def test_counts_of_any_size_give_the_choice_of_their_rows(times):
    selection = ll.select(COUNTS.with_columns(pl.col("n") * times), "y", up_to="tree", copies="n")
    assert selection.best.describe()["leaves"] == 2
    assert selection.held_out.loss == pytest.approx(0.1)
    assert selection.held_out.standard_error == pytest.approx(0.3 / (200 * times) ** 0.5, rel=0.01)
    chosen = ll.fit(COUNTS.with_columns(pl.col("n") * times), "y", copies="n")
    assert chosen.held_out.loss == pytest.approx(-0.1 * np.log(0.1) - 0.9 * np.log(0.9), rel=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_every_copy_is_dealt_once_and_each_class_evenly(seed):
    rng = np.random.default_rng(seed)
    counts, classes = rng.integers(1, 50, 30) * 1.0, rng.integers(3, size=30) * 1.0
    dealt = dealt_copies(counts, classes, 4, rng)
    assert dealt.sum(axis=1).tolist() == counts.tolist()
    assert all(np.ptp(dealt[classes == one].sum(axis=0)) <= 2 for one in range(3))


def test_a_signal_in_a_target_that_grows_exponentially():
    x = np.arange(1, 41)
    assert ll.select({"x": x, "y": 1.3**x}, "y", up_to="tree").best.describe()["class"] == "tree"


@pytest.mark.long
def test_a_signal_in_a_target_with_one_giant():
    rng = np.random.default_rng(0)
    adults = np.append(np.exp(rng.normal(10, 1.2, 200)), 3.3e6).round()
    table = {"adults": adults, "y": adults * rng.normal(1.55, 0.05, 201)}
    assert ll.select(table, "y", up_to="tree").best.describe()["class"] == "tree"
    assert ll.fit(table, "y").describe()["terms"] > 0


@pytest.mark.parametrize("loss", ["zero_one", "log", "squared"])
@pytest.mark.long
def test_a_clean_step_in_a_dozen_rows(loss):
    table = {"x": range(12), "y": [0] * 6 + [1] * 6}
    assert ll.select(table, "y", up_to="tree", loss=loss).best.describe()["leaves"] == 2
    assert ll.select(table, "y", loss=loss).best.describe()["terms"] == 1


def test_a_stray_class_is_named_and_does_not_distort_the_baseline():
    table = {"y": ["a"] * 10 + ["b"] * 10 + ["c"]}
    result = ll.cross_validate(table, "y", ll.Constant(smoothing=1), loss="log")
    assert result.baseline_loss == pytest.approx(result.loss, rel=0.1)
    assert notes_with(result, "'c' (1 row)")


def test_weights_that_are_not_counts():
    table = {"x": range(200), "y": np.arange(200) >= 100, "w": [1 / 200] * 200}
    best = ll.select(table, "y", loss="log", weights="w").best
    assert best.predict_proba({"x": [199]})[0, 1] > 0.98
    assert ll.fit(table, "y", ll.Tree(min_leaf_rows=100), weights="w").describe()["leaves"] == 2
    with pytest.raises(ll.InputError, match="only 200 rows"):
        ll.fit(table | {"w": [50] * 200}, "y", ll.Tree(min_leaf_rows=201), weights="w")


def test_a_constant_points_to_losses_that_see_a_change_in_risk(run):
    ill = ["yes"] * 24 + ["no"] * 36 + ["yes"] * 4 + ["no"] * 136
    pl.DataFrame({"exposed": np.arange(200) < 60, "ill": ill}).write_csv("table.csv")
    shown = " ".join(run("fit", "table.csv", "--target", "ill", "--model", "tree").output.split())
    assert all(phrase in shown for phrase in ("A constant", "--loss log", "--cost"))


def test_a_model_that_is_worse_than_the_constant_is_called_worse():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(60, 5))).with_columns(
        y=rng.choice(["No", "No", "Yes"], 60)
    )
    costs = ll.Costs({("Yes", "No"): 10})
    result = ll.cross_validate(table, "y", ll.Linear(), loss=costs, optimizer="local")
    assert result.loss > result.baseline_loss
    assert "worse than the constant" in " ".join(str(result).split())
    assert notes_with(result, "log loss")


def test_one_row_with_a_gap_is_named_flagged_and_costs_the_others_nothing():
    rng = np.random.default_rng(0)
    income = rng.normal(size=300)
    table = pl.DataFrame(
        {
            "Income": income,
            "Marital": [None, *rng.choice(["married", "single"], 299).tolist()],
            "y": np.where(income + rng.logistic(size=300) > 0, "good", "bad"),
        }
    )
    model, without = (ll.fit(rows, "y", ll.Linear()) for rows in (table, table[1:]))

    errors = model.describe()["standard_errors"]
    assert errors["Income"] == pytest.approx(without.describe()["standard_errors"]["Income"], 1e-3)
    assert errors["Marital is missing"] is None
    assert notes_with(model, "'Marital' separates") and notes_with(model, "'Marital' missing")
    emptied = table.with_columns(Marital=pl.lit(None, pl.String))
    assert set(model.flags(emptied)) == {"rarely missing: Marital; separation: Marital"}
    assert set(model.flags(table[1:])) == {""}


def test_a_rare_level_is_flagged_only_where_the_tree_reads_it():
    cells = [(0, "a", 0)] * 50 + [(1, "a", 5)] * 20 + [(1, "b", 9)] * 20 + [(1, "c", 9)]
    cells += [(0, "b", 0)] * 50
    table = pl.DataFrame(cells, ["x", "kind", "y"], orient="row")
    model = ll.fit(table, "y", ll.Tree(max_depth=2))
    assert notes_with(model, "'kind' being 'c'")
    flags = model.flags({"x": [1, 0, 1], "kind": ["c", "c", "b"]})
    assert flags.tolist() == ["rare category: kind", "", ""]


@pytest.mark.parametrize("model_class", [ll.Tree(), ll.Linear()], ids=repr)
def test_a_column_that_alone_decides_the_target(model_class):
    rng = np.random.default_rng(0)
    grams = rng.normal(2900, 700, 189).round()
    table = {"age": rng.integers(15, 45, 189), "bwt": grams, "low": (grams < 2500) * 1}
    assert notes_with(ll.fit(table, "low", model_class), "'bwt' alone decides 'low'")
    table["bwt"] = grams + rng.normal(0, 500, 189)
    assert not notes_with(ll.fit(table, "low", model_class), "alone decides")


def test_a_patient_number_with_gaps_in_it():
    rng = np.random.default_rng(0)
    number = np.sort(rng.choice(310, 300, replace=False))
    table = {"pid": rng.permutation(number), "age": rng.integers(30, 90, 300)}
    model = ll.fit(table | {"death": rng.integers(2, size=300)}, "death", ll.Tree(max_depth=2))
    assert notes_with(model, "'pid'")
    assert not notes_with(model, "'age'")


def test_counts_taken_as_classes():
    rng = np.random.default_rng(0)
    table = {"district": rng.integers(4, size=64), "Claims": rng.geometric(0.03, 64)}
    model = ll.fit(table, "Claims", ll.Tree(max_depth=1), loss="log")
    assert notes_with(model, "'Claims'", "counts")
