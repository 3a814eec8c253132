"""A frequency model times a severity model: its predictions, its file and its exports."""

import functools

import numpy as np
import polars as pl
import pytest
from policies import COLUMNS, FEATURES, awkward_rows, policies
from sklearn.metrics import mean_tweedie_deviance

import leastloss as ll
from runners import RUNNERS, recalculated, with_rows_typed_in

SMALL = {"years": [1, 0.5, 1, 0.5], "claims": [0, 1, 3, 0], "average": [None, 1000, 200, None]}
# The severity models never see the home "rent", and have bins of their own.
TABLE = policies().with_columns(claims=pl.when(home="rent").then(0).otherwise("claims"))
TABLE = TABLE.with_columns(average=pl.when(pl.col("claims") > 0).then(pl.col("cost").exp() * 100))
TABLE = TABLE.with_columns(total=pl.col("average") * pl.col("claims"))
OWN_BINS = {"age": ll.Bands([30]), "zone": "categorical"}
PAIRS = {
    "factors": (ll.Linear(), ll.Linear(), "average", {"loss": "gamma", "weights": "claims"}),
    "totals": (ll.Additive(), ll.Additive(), "total", {"loss": "gamma", "exposure": "claims"}),
    "trees": (ll.Tree(max_depth=2), ll.Tree(max_depth=2), "average", {"weights": "claims"}),
    "constant": (ll.Linear(), ll.Constant(), "average", {"weights": "claims"}),
}


@functools.cache
def models(name):
    counts, costs, target, options = PAIRS[name]
    frequency = ll.fit(
        TABLE, "claims", counts, features=FEATURES, columns=COLUMNS, exposure="years"
    )
    severity = ll.fit(TABLE, target, costs, features=FEATURES, columns=OWN_BINS, **options)
    return frequency, severity, ll.product(frequency, severity)


def small(target, **options):
    loss = "gamma" if target == "average" else "poisson"
    return ll.fit(SMALL, target, ll.Constant(), **{"loss": loss} | options)


def test_claims_weight_the_severity():
    frequency = small("claims", exposure="years")
    cost = ll.product(frequency, small("average", weights="claims"))
    assert cost.predict({"years": 1}) == pytest.approx([1600 / 3])
    assert cost.predict(SMALL).sum() == pytest.approx(1600)
    assert ll.evaluate(cost, SMALL).metrics["actual_over_expected"] == pytest.approx(1)
    assert "severity_unweighted" in [
        one.code for one in ll.product(frequency, small("average")).notes
    ]


@pytest.mark.parametrize("name", PAIRS)
def test_a_saved_product_is_the_two_predictions_multiplied(name, tmp_path):
    frequency, severity, cost = models(name)
    cost.save(tmp_path / "cost.json")
    cost, rows = ll.load(tmp_path / "cost.json"), awkward_rows()
    expected = frequency.predict(rows) * severity.predict(rows.with_columns(claims=1))

    assert cost.predict(rows.drop("claims")) == pytest.approx(expected, rel=1e-12)
    assert all(one.startswith("frequency ") and "× severity " in one for one in cost.explain(rows))
    assert cost.to_table()["model"].unique().sort().to_list() == ["frequency", "severity"]
    assert not cost.certificate.optimal and cost.held_out is None and "Proved" not in str(cost)
    assert ll.verify(cost, TABLE) and not ll.verify(cost, TABLE.head(300))


@pytest.mark.parametrize("name", ["factors", "totals"])
@pytest.mark.long
def test_it_is_evaluated_and_recalibrated_on_the_whole_cost(name, tmp_path):
    cost, years = models(name)[2], TABLE["years"].to_numpy()
    actual = TABLE["total"].fill_null(0).to_numpy()
    rates = mean_tweedie_deviance(
        actual / years, cost.predict(TABLE) / years, sample_weight=years, power=1.5
    )
    assert ll.evaluate(cost, TABLE).loss == pytest.approx(rates * years.mean())
    assert ll.evaluate(cost, TABLE).rows == len(TABLE)
    factors = ll.evaluate(cost, TABLE).actual_vs_expected
    assert (
        "claims" not in factors["column"]
        and "over 25 to 40.5" in factors.filter(column="age")["level"]
    )
    with pytest.raises(ll.InputError, match="not a cost"):
        ll.evaluate(cost, TABLE, against=models(name)[0])
    dearer = TABLE.with_columns(pl.col("average", "total") * 1.2)
    ll.recalibrate(cost, dearer).save(tmp_path / "dearer.json")
    assert ll.load(tmp_path / "dearer.json").predict(TABLE).sum() == pytest.approx(
        1.2 * actual.sum()
    )
    ll.report(cost, tmp_path / "page.html", table=TABLE)
    assert "nothing is known" in (tmp_path / "page.html").read_text("utf-8")


def test_a_level_that_only_one_model_saw_is_flagged():
    flags = models("factors")[2].flags(TABLE.filter(home="rent").head(1))
    assert "unseen category: home" in flags[0]


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("name", PAIRS)
def test_an_export_needs_no_count_of_claims(name, runner):
    cost, rows = models(name)[2], awkward_rows().drop("claims")
    assert np.ravel(runner(cost, rows, False)).tolist() == pytest.approx(
        cost.predict(rows), rel=1e-11
    )


@pytest.mark.long
def test_the_workbook_gives_the_premiums(tmp_path):
    costs, rows = [models(name)[2] for name in PAIRS], awkward_rows()
    books = [with_rows_typed_in(ll.export(one, "xlsx"), rows) for one in costs]
    for cost, found in zip(costs, recalculated(books, tmp_path), strict=True):
        assert [row["prediction"] for row in found[1:]] == pytest.approx(cost.predict(rows))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (("claims", {"exposure": "years"}), ("average", {"exposure": "years"}), "units cannot be"),
        (("average", {"weights": "claims"}), ("claims", {}), "frequency model first"),
        (("claims", {}), ("claims", {}), "Both models predict"),
        (("claims", {}), ("average", {"loss": "absolute"}), "does not predict a mean"),
        (("claims", {"loss": "log"}), ("average", {}), "predicts the classes"),
    ],
)
def test_units_that_cannot_be_multiplied_are_refused(first, second, message):
    with pytest.raises(ll.InputError, match=message):
        ll.product(small(first[0], **first[1]), small(second[0], **second[1]))


def test_a_severity_that_uses_the_count_is_refused():
    severity = ll.fit(TABLE, "average", ll.Linear(), features=["claims"])
    with pytest.raises(ll.InputError, match="uses 'claims'"):
        ll.product(models("factors")[0], severity)


def test_the_commands(run):
    frequency, severity, cost = models("factors")
    frequency.save("f.json")
    severity.save("s.json")
    TABLE.write_parquet("rows.parquet")
    assert "Severity: expected average" in run("product", "f.json", "s.json", "-o", "c.json").output
    run("predict", "c.json", "rows.parquet", "--explain", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["prediction"].to_numpy() == pytest.approx(
        cost.predict(TABLE)
    )
    run("evaluate", "c.json", "rows.parquet", "--json")
    for form in ("full", "rules", "table", "columns"):
        run("show", "c.json", "--as", form)
    assert "made from" in run("alternatives", "c.json", "rows.parquet", code=2).output


def test_drift_covers_banded_and_grouped_columns():
    frequency, _, cost = models("factors")
    moved = TABLE.with_columns(age=95.0, zone=1)
    own, expected = (ll.evaluate(one, moved).drift for one in (cost, frequency))
    assert own["age"] == pytest.approx(expected["age"]) and min(own["age"], own["zone"]) > 1


def test_claims_with_no_cost_are_not_dropped_in_silence():
    with pytest.raises(ll.InputError, match="'average' is missing in"):
        ll.evaluate(models("factors")[2], TABLE.with_columns(average=pl.col("average").shift()))
