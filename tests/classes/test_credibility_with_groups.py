"""Credibility allows for related rows, such as the years of one person."""

import json

import numpy as np
import polars as pl
import pytest

import leastloss as ll

CLASSES = [ll.Linear(credibility=["area"]), ll.Additive(credibility=["area"])]
ROLES = {"features": ["area"], "loss": "poisson"}


def person_years(deviation, people=1200, years=5):
    rng = np.random.default_rng(1)
    area, effects = rng.integers(40, size=people), rng.normal(0, deviation, 40)
    rates = 3 * rng.gamma(1.5, 1 / 1.5, people) * np.exp(effects[area])
    person = np.repeat(np.arange(people), years)
    names = [f"a{one}" for one in area[person]]
    return pl.DataFrame({"person": person, "area": names, "y": rng.poisson(rates[person])})


def credibility(model):
    table = model.to_table()
    weights = table["credibility"].drop_nulls() if "credibility" in table.columns else []
    return weights.median() if len(weights) else 0.0


@pytest.mark.parametrize("spec", CLASSES)
@pytest.mark.parametrize("deviation", [0.0, 0.25])
def test_it_agrees_with_buhlmann_on_the_totals_by_person(spec, deviation):
    table = person_years(deviation)
    people = table.group_by("person", "area").agg(pl.col("y").sum())
    areas = people.group_by("area").agg(n=pl.len(), mean=pl.mean("y"), var=pl.var("y"))
    n, means, variances = areas["n", "mean", "var"].to_numpy().T
    within, total = np.average(variances, weights=n - 1), n.sum()
    squares = n @ (means - people["y"].mean()) ** 2 - (len(n) - 1) * within
    between = max(squares / (total - n @ n / total), 0)
    expected = np.median(n * between / (n * between + within))

    model = ll.fit(table, "y", spec, group="person", **ROLES)
    assert credibility(model) == pytest.approx(expected, abs=0.08)
    assert credibility(ll.fit(table, "y", spec, **ROLES)) > expected + 0.15
    assert credibility(ll.fit(people, "y", spec, **ROLES)) == pytest.approx(expected, abs=0.08)
    assert ll.verify(model, table).passed
    assert json.loads(model.show("request"))["group"] == "person"


@pytest.mark.parametrize("spec", CLASSES)
def test_each_fold_allows_for_the_groups(spec):
    result = ll.cross_validate(person_years(0.0), "y", spec, group="person", folds=3, **ROLES)
    assert result.loss < 1.004 * result.baseline_loss


@pytest.mark.parametrize("spec", CLASSES)
@pytest.mark.parametrize("loss", ["squared", "log", "cox"])
def test_repeating_each_persons_row_adds_no_credibility(spec, loss):
    once = person_years(0.4, 800, 1).with_columns(event=pl.col("y") > 2)
    times = np.random.default_rng(0).exponential(1 / (1 + once["y"].to_numpy()))
    once = once.with_columns(time=times, seen=1)
    target = {"squared": "y", "log": "event", "cox": ll.Survival("time", "seen")}[loss]
    plain = ll.fit(once, target, spec, features=["area"], loss=loss)
    repeated = ll.fit(
        pl.concat([once] * 4), target, spec, features=["area"], loss=loss, group="person"
    )
    assert credibility(repeated) == pytest.approx(credibility(plain), abs=0.08)


def test_levels_that_are_the_groups_keep_their_credibility():
    table = person_years(0.25)
    plain = ll.fit(table, "y", CLASSES[0], **ROLES)
    grouped = ll.fit(table.with_columns(g="area"), "y", CLASSES[0], group="g", **ROLES)
    assert credibility(grouped) == pytest.approx(credibility(plain))


def test_the_command_gives_the_same_from_a_table_in_parts(run, tmp_path):
    table = person_years(0.25)
    (tmp_path / "parts").mkdir()
    for at in range(2):  # Each person is in both parts.
        table[at::2].write_csv(f"parts/{at}.csv")
    options = "--target y --feature area --loss poisson --credibility area --group person"
    run("fit", "parts", "--model=linear", "--cv=0", "-o", "m.json", *options.split())
    whole = ll.fit(table, "y", CLASSES[0], group="person", **ROLES)
    assert credibility(ll.load("m.json")) == pytest.approx(credibility(whole), rel=1e-3)
