"""Weights, copies, exposure and early stops, in shapes and on cards."""

import itertools

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss._budget import Budget

SPECS = [
    ll.Additive(),
    ll.Additive(pairs=2),
    ll.Additive(rules=5),
    ll.Scorecard(),
    ll.RiskScore(max_items=3),
]


def table_of(seed, rows=700):
    rng = np.random.default_rng(seed)
    x, count = rng.lognormal(size=rows), rng.poisson(3, rows)
    code = np.minimum(rng.geometric(0.1, rows), 30)
    score = np.log(x) * (count > 2) + np.sin(code) - 0.5
    return pl.DataFrame(
        {
            "x": np.where(rng.random(rows) < 0.03, np.nan, x),
            "count": count,
            "code": np.char.add("c", code.astype(str)),
            "y": (score > rng.logistic(size=rows)) * 1,
            "n": rng.integers(1, 4, rows),
        }
    )


def risks(table, spec, rows, **options):
    optimizer = "local" if isinstance(spec, ll.RiskScore) else "auto"
    return ll.fit(table, "y", spec, optimizer=optimizer, **options).predict_proba(rows)


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_scaling_the_weights_changes_nothing(seed, spec):
    table = table_of(seed)
    expected = risks(table, spec, table, weights="n")
    for scale in (1e-7, 1000):
        scaled = table.with_columns(pl.col("n") * scale)
        assert risks(scaled, spec, table, weights="n") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_copies_give_the_expanded_tables_rules_where_every_rule_is_tried(seed):
    # On larger tables the search is a heuristic, whose path can turn on the rounding of a sum.
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(3, size=(3, 300))
    score = 2.5 * (a > 0) * (b > 1) - 2 * (b > 0) * (c > 1)
    table = pl.DataFrame(
        {"a": a, "b": b, "c": c, "y": score > rng.logistic(size=300), "n": rng.integers(1, 4, 300)}
    )
    expanded = table[np.repeat(np.arange(300), table["n"])].drop("n")
    spec = ll.Additive(rules=5, shapes="steps")
    counted, written = ll.fit(table, "y", spec, copies="n"), ll.fit(expanded, "y", spec)
    assert counted.describe()["rules"]
    assert counted.predict_proba(table) == pytest.approx(written.predict_proba(table), abs=1e-5)


@pytest.mark.parametrize("spec", [one for one in SPECS if not getattr(one, "rules", 0)])
@pytest.mark.parametrize("seed", range(3))
def test_copies_give_the_expanded_tables_fit(seed, spec):
    table = table_of(seed).with_columns(w=np.random.default_rng(seed).uniform(1, 5, 700))
    options = {"weights": "w"} if seed % 2 else {"ignore": "w"}
    expanded = table[np.repeat(np.arange(700), table["n"])].drop("n")
    assert risks(table, spec, table, copies="n", **options) == pytest.approx(
        risks(expanded, spec, table, **options), abs=1e-5
    )


@pytest.mark.parametrize("loss", ["poisson", ll.Tweedie(1.5), "gamma"])
@pytest.mark.parametrize("seed", range(3))
def test_splitting_a_records_exposure_changes_nothing(seed, loss):
    rng, table = np.random.default_rng(seed), table_of(seed).drop("n")
    table = table.with_columns(pl.col("code").str.slice(0, 2), years=rng.uniform(0.1, 1, 700))
    claims = rng.poisson(table["years"] * (1 + 3 * table["y"])) + 0.5 * (loss == "gamma")
    table = table.with_columns(y=claims)
    part, cost = rng.uniform(0.1, 0.9, (2, 400))
    pieces = [
        table[:400].with_columns(pl.col("years") * one, pl.col("y") * other)
        for one, other in ((part, cost), (1 - part, 1 - cost))
    ]
    split, spec = pl.concat([*pieces, table[400:]]), ll.Additive(l1=0.03, pairs=[("x", "count")])
    whole, parted = (ll.fit(one, "y", spec, loss=loss, exposure="years") for one in (table, split))
    assert whole.describe()["terms"] > 1
    assert parted.predict(table) == pytest.approx(whole.predict(table), rel=1e-4)
    assert ll.verify(parted, split, search=True).passed


@pytest.mark.parametrize("seed", range(2))
def test_weighted_averages_of_noise_give_few_terms(seed):
    rng = np.random.default_rng(seed)
    claims = rng.poisson(4, 300) + 1
    table = pl.DataFrame(rng.normal(size=(300, 6))).with_columns(
        n=claims, y=rng.gamma(claims, 1000 / claims)
    )
    assert ll.fit(table, "y", ll.Additive(), loss="gamma", weights="n").describe()["terms"] < 10


def test_a_sample_by_outcome_gives_one_card_that_beats_the_constant():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 5))
    table = pl.DataFrame(x).with_columns(y=(x[:, 0] - 3.3 > rng.logistic(size=20_000)) * 1)
    train, test = table[:7000], table[7000:]
    sample = pl.concat([train.filter(y=1), train.filter(y=0)[::18]])
    one, other = (
        ll.fit(
            sample.with_columns(w=np.where(sample["y"], 1, w)),
            "y",
            ll.Scorecard(),
            weights="w",
            event=1,
        )
        for w in (18, 18.001)
    )
    assert one.points(test).tolist() == other.points(test).tolist()
    assert (
        ll.evaluate(one, test).loss
        < 0.95 * ll.evaluate(ll.fit(train, "y", ll.Constant(), loss="log"), test).loss
    )


@pytest.mark.parametrize("spec", [ll.Additive(), ll.Scorecard()])
def test_one_heavy_row_is_no_bin(spec):
    table = {"kind": ["a"] * 300 + ["b"], "y": [0, 0, 1] * 100 + [1], "w": [1] * 300 + [100]}
    assert not ll.fit(table, "y", spec, weights="w").describe()["terms"]


@pytest.fixture
def stop_at(monkeypatch):
    """Makes the limit pass, grace and all, at a stage's n-th look at the budget."""

    def stop_at(stage, looks, ends_all=True):
        seen, poll = itertools.count(1), Budget.poll
        has_passed = False

        def stopping(budget, status=None):
            nonlocal has_passed
            is_stage = status is not None and status() == stage
            has_passed = has_passed or (is_stage and next(seen) >= looks)
            return (has_passed and (ends_all or is_stage)) or poll(budget, status)

        monkeypatch.setattr(Budget, "poll", stopping)

    return stop_at


@pytest.mark.parametrize(
    ("spec", "stage", "looks", "ends_all"),
    [
        (ll.Additive(), "fitting shapes", 2, True),
        (ll.Additive(pairs=[("x", "code")], special={"count": [0]}), "dividing columns", 2, False),
        (ll.Additive(rules=9), "finding rules", 1, True),
        (ll.Additive(l1=0.01, rules=9), "finding rules", 5, True),
        (ll.Additive(l1=0.01, rules=9), "dividing columns", 3, False),
        (ll.Scorecard(), "fitting shapes", 2, True),
        (ll.Scorecard(), "dividing columns", 2, False),
        (ll.RiskScore(), "finding questions", 2, False),
        (ll.RiskScore(), "searching", 3, True),
    ],
)
def test_a_stopped_fit_gives_the_best_so_far_and_the_reason(
    spec, stage, looks, ends_all, stop_at, tmp_path
):
    table = table_of(0).drop("n")
    constant = ll.fit(table, "y", ll.Constant(), loss="log").certificate.loss
    stop_at(stage, looks, ends_all)
    ll.fit(table, "y", spec, time_limit=1000).save(tmp_path / "m.json")
    model = ll.load(tmp_path / "m.json")
    assert model.certificate.stopped_by == "time_limit" and "time limit" in " ".join(
        str(model).split()
    )
    assert model.certificate.loss < 0.98 * constant and not model.certificate.optimal
    assert ends_all or model.certificate.lower_bound == 0
    assert ll.verify(model, table).passed


@pytest.mark.parametrize("spec", SPECS)
def test_with_no_time_left_the_moments_of_grace_give_a_first_answer(spec):
    model = ll.fit(table_of(0).drop("n"), "y", spec, time_limit=0)
    assert model.certificate.stopped_by == "time_limit" and model.describe()["terms"]
