"""The shortest call: the kind and the size are chosen, the same way from every entry point."""

import json
import sys

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss.sklearn import AutoClassifier, AutoRegressor


def made_up(score, rows=500, columns=4, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, size=(columns, rows)).round(2)
    y = score(x) + noise * rng.normal(size=rows)
    return pl.DataFrame({**{f"x{at}": own for at, own in enumerate(x)}, "y": y})


def curved(x):
    return 4 * np.abs(x[0]) + 3 * np.sin(3 * x[1]) + 4 * (x[2] > 0) * x[3]


@pytest.fixture(scope="module")
def table():
    return made_up(curved)


@pytest.fixture(scope="module")
def model(table):
    return ll.fit(table, "y")


@pytest.mark.long
def test_every_entry_point_makes_the_same_choice(table, model, run):
    table.write_csv("t.csv")
    run("fit", "t.csv", "--target", "y", "-o", "m.json")
    estimator = AutoRegressor().fit(table.drop("y").to_pandas(), table["y"].to_numpy())
    others = ll.select(table, "y").best, ll.study(table, "y").model, ll.load("m.json")

    for other in (*others, estimator.model_):
        assert other.predict(table) == pytest.approx(model.predict(table), rel=1e-9)
        assert other.held_out.loss == pytest.approx(model.held_out.loss, rel=1e-9)
    assert ll.cross_validate(table, "y").loss == model.held_out.loss


@pytest.mark.long
def test_the_choice_is_good_on_new_rows_and_says_so(table, model, tmp_path):
    new = made_up(curved, 5000, seed=1)
    true = np.mean((new["y"].to_numpy() - model.predict(new)) ** 2)

    assert true < 1.35  # The noise alone gives 1, and the best sum of shapes 2.3.
    assert model.held_out.loss == pytest.approx(true, rel=0.2)
    assert ll.verify(model, table).passed
    model.save(tmp_path / "m.json")
    assert ll.load(tmp_path / "m.json").show("full") == model.show("full")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.long
def test_threads_do_not_change_the_choice(table, model, threads):
    assert ll.fit(table, "y", threads=threads).show("full") == model.show("full")


@pytest.mark.parametrize(
    ("score", "kind"),
    [
        (lambda x: 0 * x[0], "constant"),
        (lambda x: np.where(x[0] > 0.3, np.where(x[1] > 0, 9, 2), -3), "tree"),
        (lambda x: 3 * x[0] - 2 * x[1] + x[2] + 2 * x[3], "linear"),
    ],
)
@pytest.mark.long
def test_a_simpler_kind_wins_where_it_is_the_truth(score, kind):
    assert ll.fit(made_up(score), "y").describe()["class"] == kind


@pytest.mark.long
def test_classes_are_judged_by_log_loss_unless_costs_are_given(table):
    labels = table.with_columns(
        y=pl.when(pl.col("y") > 3).then(pl.lit("bad")).otherwise(pl.lit("ok"))
    )
    plain, priced = (
        ll.fit(labels, "y", loss=one) for one in ("auto", ll.Costs({("bad", "ok"): 4}))
    )

    assert (plain.held_out.loss_name, priced.held_out.loss_name) == ("log", "costs")
    estimator = AutoClassifier().fit(labels.drop("y").to_pandas(), labels["y"].to_list())
    assert (
        estimator.predict(labels.drop("y").to_pandas()).tolist() == plain.predict(labels).tolist()
    )


@pytest.mark.parametrize("most", [1, 4, 9])
@pytest.mark.parametrize("kind", [None, "tree", "linear", "additive"])
@pytest.mark.long
def test_max_terms_bounds_whatever_is_chosen(table, kind, most):
    chosen = ll.fit(table, "y", kind, max_terms=most)
    assert 1 <= chosen.describe()["terms"] <= most


@pytest.mark.parametrize("event", ["bad", "ok"])
@pytest.mark.long
def test_costs_become_the_cutoff_of_a_model_of_probabilities(event, tmp_path):
    def labelled(rows, seed):
        made = made_up(curved, rows, seed=seed)
        return made.with_columns(y=np.where(made["y"] > 3, "bad", "ok"))

    table, new, costs = labelled(800, 0), labelled(5000, 1), ll.Costs({("bad", "ok"): 4})
    ll.fit(table, "y", loss=costs, event=event).save(tmp_path / "m.json")
    model = ll.load(tmp_path / "m.json")
    predicted, actual = model.predict(new), new["y"].to_numpy()
    cost = np.mean((predicted != actual) * np.where(actual == "bad", 4, 1))

    assert model.cutoff == pytest.approx(0.2 if event == "bad" else 0.8)
    assert ll.evaluate(model, new).loss == pytest.approx(cost)
    assert model.held_out.loss == pytest.approx(cost, abs=3 * model.held_out.standard_error)
    assert cost < 0.8 * ll.evaluate(ll.fit(table, "y", "tree", loss=costs), new).loss
    assert ll.verify(model, table).passed
    ll.report(model, tmp_path / "page.html", table=new)


def test_max_terms_is_refused_where_it_cannot_be_kept(table):
    with pytest.raises(ll.InputError, match="max_terms"):
        ll.fit(table, "y", "lookup", max_terms=3)


def test_time_order_tests_only_on_later_rows(table):
    dated = table.with_columns(day=np.arange(len(table)))
    assert ll.fit(dated, "y", "linear", time_order="day").held_out.rows < len(table)
    with pytest.raises(ll.InputError, match="no folds"):
        ll.fit(dated, "y", ll.Linear(), time_order="day")


@pytest.mark.long
def test_a_word_does_what_the_command_does_and_an_object_is_fitted_as_given(table, run):
    table.write_csv("t.csv")
    for word in ("tree", "linear", "additive"):
        shown = json.loads(run("fit", "t.csv", "--target", "y", "--model", word, "--json").stdout)
        assert ll.fit(table, "y", word).held_out.loss == pytest.approx(shown["held_out"]["loss"])
    assert ll.fit(table, "y", ll.Tree(max_depth=1)).held_out is None
    with pytest.raises(ll.InputError, match="additive"):
        ll.fit(table, "y", "aditive")


@pytest.mark.long
def test_factors_win_where_effects_multiply():
    prices = made_up(lambda x: x[0] + x[1] + x[2] + x[3], noise=0.05).with_columns(
        pl.col("y").exp()
    )
    factors, sums = (ll.fit(prices, "y", loss=loss) for loss in ("auto", "squared"))

    assert (factors.certificate.loss_name, sums.certificate.loss_name) == ("poisson", "squared")
    assert factors.held_out.loss_name == "squared"
    assert factors.held_out.loss < sums.held_out.loss / 2
    assert "Multiplying factors predicted better" in " ".join(str(factors).split())
    assert ll.verify(factors, prices).passed


@pytest.mark.long
def test_sums_are_kept_where_effects_add():
    amounts = made_up(lambda x: 100 + 3 * x[0] + x[1])
    assert ll.fit(amounts, "y").certificate.loss_name == "squared"


@pytest.mark.long
def test_two_columns_that_act_only_together_are_found_among_thirty():
    hidden = made_up(lambda x: 2 * np.sign(x[17]) * np.sign(x[23]), 1500, 30)
    assert ll.fit(hidden, "y").held_out.loss < 1.3  # Without the pair it is 5.


@pytest.mark.long
def test_a_direction_holds_in_whatever_is_chosen(table):
    chosen = ll.fit(table, "y", monotone={"x3": "rising"})
    grid = [chosen.predict(table.with_columns(x3=at)) for at in np.linspace(-1.5, 1.5, 13)]
    assert np.diff(grid, axis=0).min() >= -1e-12
    assert np.ptp(grid, axis=0).max() > 1


@pytest.mark.long
def test_a_table_in_parts(table, model, tmp_path):
    (tmp_path / "parts").mkdir()
    for at, part in enumerate(table.iter_slices(200)):
        part.write_parquet(tmp_path / "parts" / f"{at}.parquet")
    chosen = ll.fit(tmp_path / "parts", "y")
    assert chosen.held_out.loss == pytest.approx(model.held_out.loss, rel=0.05)
    assert chosen.predict(table) == pytest.approx(model.predict(table), abs=0.5)


@pytest.mark.long
def test_a_large_table_is_chosen_on_a_sample_and_fitted_whole(table, monkeypatch):
    monkeypatch.setattr("leastloss._workflows.choosing_kinds._MOST_ROWS", 300)
    chosen = ll.fit(table, "y")
    assert chosen.held_out.rows == 300
    assert "folds_sampled" in [note.code for note in chosen.notes]
    assert ll.verify(chosen, table).passed


@pytest.mark.long
def test_progress_is_shown_in_a_notebook(table, monkeypatch):
    shown = []
    stream = type("OutStream", (), {"__module__": "ipykernel.iostream"})()
    stream.write, stream.flush, stream.isatty = shown.append, lambda: None, lambda: False
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("leastloss._budget._NOTEBOOK_DELAY", 0.0)
    ll.fit(table, "y")
    assert any("trying the" in line for line in shown)
