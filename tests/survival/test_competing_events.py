"""Censoring at a competing event, which the user must ask for."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll

RNG = np.random.default_rng(0)
X = RNG.normal(size=120)
TABLE = pl.DataFrame({"x": X, "t": RNG.exponential(np.exp(-X)), "s": RNG.choice([0, 1, 2, 2], 120)})
RECODED = TABLE.with_columns(s=pl.col("s") // 2)
PLAIN = ll.Survival("t", "s", horizon=1)
WORDS = ["alive", "transplant", "dead"]


@pytest.mark.parametrize(
    ("kind", "codes"),
    [
        (ll.Linear(), [0, 1, 2]),
        (ll.Tree(max_depth=1), WORDS),
        (ll.RiskScore(max_items=1), [5, 9, 7]),
    ],
)
def test_it_is_the_fit_to_a_recoded_status(kind, codes, tmp_path):
    table = TABLE.with_columns(s=pl.Series([codes[one] for one in TABLE["s"]]))
    target = ll.Survival("t", "s", event=codes[2], censored=codes[:2], horizon=1)
    study, plain = ll.study(table, target, kind, stability=1), ll.study(RECODED, PLAIN, kind)
    study.model.save(tmp_path / "m.json")
    model = ll.load(tmp_path / "m.json")
    assert model.predict(table) == pytest.approx(plain.model.predict(table))
    assert study.held_out.metrics == pytest.approx(plain.held_out.metrics)
    assert ll.evaluate(model, table).loss == pytest.approx(ll.evaluate(plain.model, RECODED).loss)
    assert ll.verify(model, table)
    assert "cause-specific" in str(model) and "cause-specific" not in str(plain.model)


@pytest.mark.parametrize("codes", [[0, 1, 2], [1, 3, 0], WORDS])
def test_a_named_code_may_first_appear_in_a_later_table(codes):
    table = TABLE.with_columns(s=pl.Series([codes[one] for one in TABLE["s"]]))
    target = ll.Survival("t", "s", event=codes[2], censored=list(map(str, codes[:2])), horizon=1)
    model = ll.fit(table.filter(TABLE["s"] != 1), target, ll.Linear())
    plain = ll.fit(RECODED.filter(TABLE["s"] != 1), PLAIN, ll.Linear())
    assert ll.evaluate(model, table).loss == pytest.approx(ll.evaluate(plain, RECODED).loss)
    with pytest.raises(ll.InputError, match="should be"):
        ll.evaluate(model, table.with_columns(s=8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": 2}, "other codes with censored="),
        ({"censored": [0, 1]}, "needs event="),
        ({"event": 2, "censored": 0}, "also has 1"),
        ({"event": 2, "censored": [0, 1, 2]}, "both the event and censored"),
        ({"event": 2, "censored": [0, "one"]}, "no status"),
    ],
)
def test_every_code_needs_one_meaning(options, message):
    with pytest.raises(ll.InputError, match=message):
        ll.fit(TABLE, ll.Survival("t", "s", **options), ll.Linear())


def test_the_command_censors_and_repeats_the_request(run):
    TABLE.write_csv("t.csv")
    fit = [
        "fit",
        "t.csv",
        "--target",
        "t",
        "--status",
        "s",
        "--event",
        "2",
        "--horizon",
        "1",
        "--model",
        "linear",
        "--cv",
        "0",
    ]
    assert "--censored" in run(*fit, code=2).output
    first = run(*fit, "--censored", 0, "--censored", 1, "-o", "m.json").stdout
    assert run("fit", "t.csv", "--request", "m.json", "--cv", 0).stdout == first
    assert "cause-specific" in first
    run("verify", "m.json", "t.csv")
    assert f"{RECODED['s'].sum()} events" in run("evaluate", "m.json", "t.csv").stdout
