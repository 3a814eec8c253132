"""Bands, kept and fixed columns on cards, and the bins that a fit gives back."""

import itertools
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import optimize

import leastloss as ll

LOANS, CUTS = "examples/loans.csv", {"Age": [19, 30, 45], "Income": [80, 120, 200]}


def fit(spec, **options):
    return ll.fit(LOANS, "Status", spec, event="bad", **options)


@pytest.mark.parametrize("kind", [ll.Scorecard, lambda **own: ll.Additive(shapes="steps", **own)])
def test_bands_and_cuts_give_one_model(kind):
    bands = {name: ll.Bands(cuts) for name, cuts in CUTS.items()}
    one, other = fit(kind(cuts=CUTS)), fit(kind(), columns=bands)
    assert np.allclose(one.predict_proba(LOANS), other.predict_proba(LOANS), atol=1e-6)
    assert one.to_table()["values"].to_list() == other.to_table()["values"].to_list()


@pytest.mark.parametrize(
    "spec",
    [ll.Scorecard(special={"Assets": [0], "Age": [30]}), ll.Additive(), ll.RiskScore(max_items=2)],
)
@pytest.mark.long
def test_bins_come_back_from_a_file_and_a_refit(spec, tmp_path):
    fit(spec).save(tmp_path / "card.json")
    bins = ll.load(tmp_path / "card.json").bins()
    again = fit(ll.Scorecard(keep=list(bins)), columns=bins)
    assert len(bins) > 1 and {name: again.bins()[name] for name in bins} == bins
    checks = ll.verify(again, LOANS, search=True)
    assert checks.passed, str(checks)


def test_fixed_points_are_printed_as_given(tmp_path):
    fixed = {"Records": {"yes": -40, "no": 5}, "Home": {"owner": 100}, "Age": 1}
    fit(ll.Scorecard(fixed=fixed, keep=["Price"])).save(tmp_path / "card.json")
    card = ll.load(tmp_path / "card.json")
    points = dict(card.to_table().filter("fixed").select("values", "points").rows())
    assert [points[one] for one in ("yes", "no", "owner", "over 29 to 30")] == [-40, 5, 100, 30]
    assert "Price" in card.to_table()["column"] and card.certificate.gap < 0.01
    checks = ll.verify(card, LOANS, search=True)
    assert checks.passed, str(checks)
    with pytest.raises(ll.InputError, match="whole points"):
        ll.Scorecard(fixed={"Age": 0.5})


@pytest.mark.parametrize("seed", range(4))
def test_a_score_that_keeps_a_column_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(3, size=(80, 3))
    y = (x[:, 0] + x[:, 1] - 2 > rng.logistic(size=80)) * 1
    questions = [(at, x[:, at] > cut) for at in range(3) for cut in (0, 1)]

    def least(total):
        def loss(line):
            return np.logaddexp(0, (1 - 2 * y) * (line[0] + line[1] * total)).mean()

        return optimize.minimize(loss, [0, 0]).fun

    best = min(
        least(first * one + second * other)
        for (_, one), (at, other) in itertools.combinations(questions, 2)
        for first, second in [(1, 1), (1, -1), (1, 2), (1, -2), (2, 1), (2, -1), (0, 1)]
        if at == 2
    )
    table = pl.DataFrame(x, list("abc"), orient="row").with_columns(y=y)
    model = ll.fit(table, "y", ll.RiskScore(max_items=2, max_points=2, keep=["c"], shrinkage=0))
    assert model.certificate.loss == pytest.approx(best, rel=1e-6) and model.certificate.optimal
    assert "c" in model.to_table()["column"] and ll.verify(model, table, search=True).passed


@pytest.mark.parametrize("kind", [ll.Scorecard, lambda **own: ll.Additive(shapes="steps", **own)])
def test_every_type_of_column_gives_its_bins_back(kind, tmp_path):
    rng = np.random.default_rng(0)
    day, grade, flag, age = (rng.integers(top, size=2000) for top in (900, 4, 2, 80))
    score = (day > 400) * 1.0 + (grade > 1) - flag + (age > 40) + 2 * (age == 0) - 1
    table = {
        "day": [date(2020, 1, 1) + timedelta(int(one)) for one in day],
        "grade": np.take(list("dcba"), grade),
        "flag": flag == 1,
        "age": age,
        "y": (score > rng.logistic(size=2000)) * 1,
    }
    columns = {"grade": ll.Ordinal(list("edcba")), "age": ll.Bands([0, 20, 40, 60])}
    first = ll.fit(table, "y", kind(special={"age": [0]}), columns=columns)
    bins = first.bins()
    assert set(bins) == {"day", "grade", "flag", "age"} and bins["age"] == columns["age"]
    ll.fit(table, "y", kind(keep=list(bins)), columns=bins).save(tmp_path / "card.json")
    again = ll.load(tmp_path / "card.json")
    assert again.bins() == bins and again.certificate.loss < first.certificate.loss + 1e-3
    assert ll.verify(first, table, search=True) and ll.verify(again, table, search=True)
