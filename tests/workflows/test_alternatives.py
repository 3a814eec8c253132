"""The best model without each column."""

import json

import polars as pl
import pytest

import leastloss as ll
import oracles

TABLE = {
    "income": [1, 2, 3, 4, 5, 6, 7, 8],
    "age": [0, 0, 1, 1, 0, 1, 0, 1],
    "months": [0, 0, 12, 12, 0, 12, 0, 12],
    "y": ["no", "no", "no", "no", "no", "yes", "no", "yes"],
}


def test_prices_match_an_enumeration():
    model = ll.fit(TABLE, "y", ll.Tree(max_depth=2))
    found = ll.alternatives(model, TABLE)
    assert list(found) == ["income", "age"]
    for name, other in found.items():
        columns = [TABLE[one] for one in TABLE if one not in (name, "y")]
        least = min(oracles.least_by_leaves(columns, [TABLE["y"]], [1] * 8, "zero_one", 2).values())
        assert other.certificate.optimal and other.certificate.total_loss == least
        assert ll.verify(other, TABLE, search=True).passed
    assert "2 more errors" in str(found) and "age can be dropped for nothing" in str(found)


@pytest.mark.parametrize(
    "model_class",
    [
        ll.Linear(monotone={"bill_depth_mm": "rising"}, reference={"species": "Gentoo"}),
        ll.Additive(pairs=[("species", "bill_depth_mm")], cuts={"bill_depth_mm": [17]}),
        ll.Tree(max_depth=2, monotone={"bill_depth_mm": "rising"}),
    ],
)
def test_settings_about_the_dropped_column_go_with_it(penguins, model_class):
    model = ll.fit(penguins, "body_mass_g", model_class, features=["species", "bill_depth_mm"])
    found = ll.alternatives(model, penguins)
    assert set(found) == {"species", "bill_depth_mm"}
    for name, other in found.items():
        assert other.certificate.objective > model.certificate.objective
        assert len(other.predict(pl.read_csv(penguins).drop(name))) == 344


def test_an_unproved_price_is_a_range(penguins):
    model = ll.fit(penguins, "sex", ll.Tree(max_depth=3))
    prices, true = (ll.alternatives(model, penguins, time_limit=one) for one in (0, None))
    assert " to " in str(prices)
    for name, price in prices.describe().items():
        assert price["at_least"] <= true.describe()[name]["at_most"] <= price["at_most"]


def test_another_table_is_refused():
    with pytest.raises(ll.InputError, match="not the table"):
        ll.alternatives(ll.fit(TABLE, "y"), pl.DataFrame(TABLE)[1:])


def test_the_commands(run, tmp_path):
    pl.DataFrame(TABLE).write_csv(tmp_path / "t.csv")
    run(
        "fit",
        "t.csv",
        "--target",
        "y",
        "--max-depth",
        2,
        "--alternatives",
        "-o",
        "m.json",
        "--report",
        "fit.html",
    )
    prices = json.loads(
        run("alternatives", "m.json", "t.csv", "--json", "--report", "p.html").stdout
    )
    assert prices["income"]["at_least"] == 0.25
    for page in ("fit.html", "p.html"):
        assert "What each column is worth" in (tmp_path / page).read_text("utf-8")
    run("alternatives", "m.json", "t.csv", "--without", "age", "-o", "other.json")
    assert "age" not in ll.load("other.json").describe()["columns"]
