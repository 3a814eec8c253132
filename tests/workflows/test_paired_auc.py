"""`compare` gives DeLong's interval for the difference between two AUCs."""

import json

import numpy as np
import polars as pl
import pytest

import leastloss as ll

FORMULA = "1 / (1 + EXP(-ROUND(x)))"  # It has many ties.


def table_of(seed, rows=400):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    y = (x + 0.7 * z + rng.logistic(size=rows) > 0.5).astype(int)
    return pl.DataFrame({"x": x, "z": z, "y": y})


def placements(chances, y, weights):
    """From every pair of rows: the AUC, and each row's share of its error."""
    events, others = weights * y / (weights @ y), weights * (1 - y) / (weights @ (1 - y))
    wins = (np.sign(chances[:, None] - chances) + 1) / 2
    auc = events @ wins @ others
    return auc, events * (wins @ others - auc) + others * (events @ wins - auc)


def delong(first, second, y):
    """The difference and its standard error, as in DeLong, DeLong and Clarke-Pearson (1988)."""
    wins = [(np.sign(one[y == 1, None] - one[y == 0]) + 1) / 2 for one in (first, second)]
    gaps = wins[0] - wins[1]
    by_event, by_other = gaps.mean(axis=1), gaps.mean(axis=0)
    variance = by_event.var(ddof=1) / len(by_event) + by_other.var(ddof=1) / len(by_other)
    return gaps.mean(), np.sqrt(variance)


def compared(table, **options):
    found = ll.compare(table, "y", {"line": ll.Linear()}, formula=FORMULA, **options)
    rows = [found.results[name].predictions for name in ("line", "formula")]
    own = found.differences["line"]
    error = (own["auc_high"] - own["auc_low"]) / 2 / 1.959964
    return found, [one["probability"].to_numpy() for one in rows], rows[0], error


@pytest.mark.parametrize("seed", range(3))
def test_the_interval_is_delongs(seed):
    table = table_of(seed)
    found, chances, _, error = compared(table)
    value, expected = delong(*chances, table["y"].to_numpy())
    assert found.differences["line"]["auc_difference"] == pytest.approx(value)
    assert error == pytest.approx(expected, rel=0.006)  # Student's quantile widens ours a little.


def test_copies_count_as_rows():
    table = table_of(0, 150).with_columns(pl.all().round(0)).group_by("x", "z", "y").len("n")
    table = table.sort("x", "z", "y").with_columns(pl.col("n") * 4)
    found, chances, rows, error = compared(table, copies="n")
    times, y = rows["weight"].cast(int), table["y"].to_numpy()[rows["row"]]
    value, expected = delong(*(np.repeat(one, times) for one in (*chances, y)))
    assert found.differences["line"]["auc_difference"] == pytest.approx(value)
    assert error == pytest.approx(expected, rel=0.006)


def test_weights_count_only_by_their_ratios():
    weights = np.random.default_rng(0).lognormal(size=400) * 1e6
    table = table_of(1).with_columns(w=weights)
    found, chances, _, error = compared(table, weights="w")
    ours, theirs = (placements(one, table["y"].to_numpy(), weights) for one in chances)
    assert found.differences["line"]["auc_difference"] == pytest.approx(ours[0] - theirs[0])
    assert error == pytest.approx(np.linalg.norm(ours[1] - theirs[1]), rel=0.025)


def test_groups_are_the_units_and_rows_are_ranked_within_folds():
    single = table_of(2, 300).with_row_index("person")
    errors = []
    for table in (single, pl.concat([single] * 4)):
        found, chances, _, error = compared(table, group="person")
        aucs = [found.results[name].metrics["auc"] for name in ("line", "formula")]
        assert found.differences["line"]["auc_difference"] == pytest.approx(aucs[0] - aucs[1])
        errors.append(error)
    pooled, expected = delong(*chances, table["y"].to_numpy())
    assert pooled != pytest.approx(aucs[0] - aucs[1])
    assert errors[1] == pytest.approx(errors[0], rel=0.1) and errors[1] > 1.7 * expected


def test_pooling_close_probabilities_hardly_moves_the_interval(monkeypatch):
    exact = compared(table_of(0))[3]
    monkeypatch.setattr("leastloss._metrics.ranking._STEPS_FOR_ERRORS", 100)
    pooled = compared(table_of(0))[3]
    assert pooled != exact and pooled == pytest.approx(exact, rel=0.01)


def test_with_no_formula_the_reference_is_the_best_model():
    candidates = {"line": ll.Linear(), "stump": ll.Tree(max_depth=1)}
    found = ll.compare(table_of(0), "y", candidates, loss="log")
    assert list(found.differences) == ["constant", "stump"]
    own, (line, stump) = found.differences["stump"], map(found.results.get, ("line", "stump"))
    assert own["difference"] == pytest.approx(stump.loss - line.loss)
    assert own["auc_difference"] == pytest.approx(stump.metrics["auc"] - line.metrics["auc"])
    assert f"{own['auc_low']:+.3f} to {own['auc_high']:+.3f}" in str(found)


@pytest.mark.long
def test_the_command_and_the_report_give_it(run, tmp_path):
    table_of(0, 120).write_csv("t.csv")
    options = ["--formula", FORMULA, "--max-depth", 1, "--cv", 2, "--report", "p.html", "--json"]
    own = json.loads(run("compare", "t.csv", "--target", "y", *options).stdout)["differences"]
    page = (tmp_path / "p.html").read_text()
    assert f"{own['linear model']['auc_low']:+.3f} to" in page and "Its AUC is" in page
