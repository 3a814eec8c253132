"""Cut-offs, figures by group, drift, and prediction intervals."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from runners import RUNNERS


@pytest.fixture(scope="module")
def loans(examples):
    return pl.read_csv(examples / "loans.csv", null_values="NA").head(1200)


@pytest.fixture(scope="module")
def chosen(loans):
    return ll.select(loans, "Status", [ll.Linear()], event="bad")


def test_a_cutoff_is_the_best_that_reaches_its_aim(loans, chosen):
    held_out, bad = chosen.held_out, (loans["Status"] == "bad").to_numpy()
    chances = held_out.predictions["probability"].to_numpy()
    cutoffs = np.unique(chances)
    flagged = chances >= cutoffs[:, None]
    caught, cleared = flagged[:, bad].mean(axis=1), 1 - flagged[:, ~bad].mean(axis=1)
    costs = 5 * (~flagged[:, bad]).sum(axis=1) + flagged[:, ~bad].sum(axis=1)
    assert held_out.cutoff(sensitivity=0.95) == cutoffs[caught >= 0.95].max()
    assert held_out.cutoff(specificity=0.9) == cutoffs[cleared >= 0.9].min()
    cheapest = held_out.cutoff(costs=ll.Costs({("bad", "good"): 5}))
    assert costs[cutoffs == cheapest] == costs.min()
    for wrong in ({}, {"sensitivity": 95}, {"sensitivity": 0.9, "specificity": 0.9}, {"costs": 5}):
        with pytest.raises(ll.InputError):
            held_out.cutoff(**wrong)


def test_a_cutoff_saves_and_verifies_and_leaves_the_certificate(loans, chosen, tmp_path):
    model = chosen.best.with_cutoff(chosen.held_out.cutoff(sensitivity=0.95))
    model.save(tmp_path / "m.json")
    again = ll.load(tmp_path / "m.json")
    expected = np.where(chosen.predict_proba(loans)[:, 0] >= model.cutoff, "bad", "good")
    assert again.predict(loans).tolist() == expected.tolist()
    assert again.certificate == chosen.best.certificate and ll.verify(again, loans).passed
    assert "before this cut-off" in " ".join(str(again).split())
    assert 0.95 <= again.held_out.metrics["sensitivity"] < 0.96
    assert again.with_cutoff(0.5).held_out is None
    assert ll.evaluate(again, loans).decisions["bad"] == pytest.approx((expected == "bad").mean())


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("loss", ["log", "squared"])
@pytest.mark.parametrize("model_class", [ll.Tree(max_depth=2), ll.Linear(), ll.Additive()])
@pytest.mark.long
def test_a_cutoff_on_the_first_class_is_exported(loans, model_class, loss, runner):
    rows = loans.head(300).select("Seniority", "Income", "Job")
    model = ll.fit(
        rows.with_columns(y=loans["Status"].head(300)), "y", model_class, loss=loss, event="bad"
    )
    chances = model.predict_proba(rows)[:, 0]
    for cutoff in (0, 1, *np.quantile(chances, [0.3, 0.7], method="lower")):
        cut, expected = (
            model.with_cutoff(cutoff),
            np.where(chances >= cutoff, "bad", "good").tolist(),
        )
        assert (
            cut.predict(rows).tolist() == [row[0] for row in runner(cut, rows, False)] == expected
        )


@pytest.mark.parametrize("loss", ["zero_one", "squared"])
@pytest.mark.long
def test_a_tree_shows_the_decisions_of_its_cutoff(loans, loss, tmp_path):
    model = ll.fit(loans, "Status", ll.Tree(max_depth=2), loss=loss, event="bad").with_cutoff(0.2)
    leaves = model.to_table()
    assert (leaves["prediction"] == "bad").to_list() == (leaves["probability_bad"] >= 0.2).to_list()
    assert model.show("rules").count("% bad)") == len(leaves)
    ll.report(model, tmp_path / "page.html", table=loans)


def test_groups_are_evaluations_of_their_own_rows(loans, chosen):
    groups = ll.evaluate(chosen.best, loans, by="Home").groups
    assert set(groups) == set(loans["Home"])
    for home, group in groups.items():
        alone = ll.evaluate(chosen.best, loans.filter(pl.col("Home").eq_missing(home)))
        assert (group.rows, group.confusion) == (alone.rows, alone.confusion)
        for figures in ("metrics", "decisions", "drift"):
            assert getattr(group, figures) == pytest.approx(getattr(alone, figures))


@pytest.mark.parametrize(
    ("step", "period", "first"),
    [
        (0.02, None, ["2024-01-03", "2024-01-04"]),
        (0.3, None, ["2024-01", "2024-02"]),
        (2, None, ["2024 Q1", "2024 Q2"]),
        (9, None, ["2024", "2025"]),
        (0.3, "week", ["2024-01-01", "2024-01-08"]),
    ],
)
@pytest.mark.long
def test_dates_make_periods(loans, chosen, step, period, first):
    days = [str(date(2024, 1, 3) + timedelta(int(at * step))) for at in range(len(loans))]
    groups = ll.evaluate(
        chosen.best, loans.with_columns(day=pl.Series(days)), by="day", period=period
    ).groups
    assert list(groups)[:2] == first
    assert sum(one.rows for one in groups.values()) == len(loans)


def test_drift_is_the_stability_index_and_needs_no_target():
    table = {"kind": ["a"] * 60 + ["b"] * 40, "y": [1.0] * 60 + [5.0] * 40}
    model = ll.fit(table, "y")
    assert ll.evaluate(model, table).drift == {"kind": 0, "prediction": 0}
    found = ll.evaluate(model, {"kind": ["a"] * 30 + ["b"] * 70})
    index = -0.3 * np.log(0.3 / 0.6) + 0.3 * np.log(0.7 / 0.4)
    assert found.drift == pytest.approx({"kind": index, "prediction": index})
    assert "large" in str(found) and "no loss can be measured" in found.notes[0]
    for odd in ("c", None):
        assert ll.evaluate(model, {"kind": ["a", "b", odd] * 10}).drift["kind"] > 1


def test_drift_points_to_the_column_that_moved(loans, chosen):
    drift = ll.evaluate(chosen.best, loans.drop("Status").with_columns(pl.col("Income") * 2)).drift
    assert {name for name, index in drift.items() if index > 1e-12} == {"Income", "prediction"}


def test_an_old_model_says_that_it_lacks_the_spread():
    folder = Path(__file__).parents[1] / "saved_models"
    model = ll.load(folder / "v1-constant.json")
    found = ll.evaluate(model, {model.describe()["targets"][0]: model.predict({"any": [1, 2]})})
    assert "0.1.0" in str(found)
    with pytest.raises(ll.InputError, match=r"0\.1\.0 lacks"):
        _ = found.drift


NOISES = {
    "normal": lambda rng, x, kind: rng.normal(size=len(x)),
    "skewed": lambda rng, x, kind: rng.lognormal(size=len(x)),
    "growing": lambda rng, x, kind: (0.2 + x) * rng.exponential(size=len(x)),
    "by kind": lambda rng, x, kind: (1 + 4 * kind) * rng.normal(size=len(x)),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.long
def test_prediction_intervals_cover_new_rows(noise, tmp_path):
    rng, reached = np.random.default_rng(0), []

    def drawn(rows):
        x, kind = rng.uniform(0, 5, rows), rng.random(rows) < 0.5
        return pl.DataFrame({"x": x, "kind": kind, "y": 3 * x + NOISES[noise](rng, x, kind)})

    for _ in range(8):
        model, new = ll.select(drawn(600), "y", [ll.Linear()]).best, drawn(3000)
        low, high = model.predict_interval(new).T
        inside = (low <= new["y"].to_numpy()) & (new["y"].to_numpy() <= high)
        found = ll.evaluate(model, new, by="kind")
        assert found.metrics["coverage"] == pytest.approx(inside.mean())
        halves = [one.metrics["coverage"] for one in found.groups.values()]
        by_x = [inside[new["x"] < 1.5].mean(), inside[new["x"] > 3.5].mean()]
        reached.append([inside.mean(), model.held_out.metrics["coverage"], *halves, *by_x])
    means = np.mean(reached, axis=0)
    assert all(0.88 <= one <= 0.92 for one in means[:2])
    assert all(0.85 <= one <= 0.95 for one in means[2:])
    model.save(tmp_path / "m.json")
    assert (
        ll.load(tmp_path / "m.json").predict_interval(new, 0.5) == model.predict_interval(new, 0.5)
    ).all()


def test_intervals_are_refused_without_enough_held_out_rows(chosen, loans):
    table = {"x": np.arange(50.0), "y": np.arange(50.0) ** 1.1}
    with pytest.raises(ll.InputError, match="held-out rows: take the model from select"):
        ll.fit(table, "y", ll.Tree()).predict_interval(table)
    with pytest.raises(ll.InputError, match="99% needs 199 held-out rows"):
        ll.select(table, "y", [ll.Linear()]).predict_interval(table, 0.99)
    with pytest.raises(ll.InputError, match="one number"):
        chosen.predict_interval(loans)


@pytest.mark.long
def test_the_commands(run, loans):
    loans.write_csv("t.csv")
    fit = ["fit", "t.csv", "--model", "linear", "-o", "m.json", "--json"]
    held_out = json.loads(
        run(
            *fit, "--target", "Status", "--event", "bad", "--sensitivity", 0.9, "--by", "Job"
        ).stdout
    )["held_out"]
    assert 0.9 <= held_out["metrics"]["sensitivity"] < 0.91
    assert sum(one["rows"] for one in held_out["groups"]) == len(loans)
    run("evaluate", "m.json", "t.csv", "--specificity", 0.8, "-o", "n.json", "--report", "p.html")
    found = json.loads(run("evaluate", "n.json", "t.csv", "--json").stdout)
    assert 0.8 <= found["metrics"]["specificity"] < 0.81
    assert (
        "good"
        not in pl.read_csv(run("predict", "n.json", "t.csv", "--cutoff", 0).stdout_bytes)[
            "prediction"
        ]
    )
    run(*fit, "--target", "Price")
    rows = pl.read_csv(run("predict", "m.json", "t.csv", "--interval", 0.8).stdout_bytes)
    assert 0.78 < rows["Price"].is_between(rows["low"], rows["high"]).mean() < 0.84
    assert "inside the 80% interval" in run("evaluate", "m.json", "t.csv", "--interval", 0.8).stdout


def test_a_small_tree_reaches_its_aim_itself(examples):
    loans = pl.read_csv(examples / "loans.csv", null_values="NA").head(1500)
    for aim in (0.6, 0.7, 0.8, 0.9):
        tree = ll.Tree(max_depth=1)
        found = ll.study(loans, "Status", tree, choose=False, event="bad", sensitivity=aim)
        assert ll.evaluate(found.model, loans).metrics["sensitivity"] >= aim
        assert found.held_out.metrics["sensitivity"] >= aim
