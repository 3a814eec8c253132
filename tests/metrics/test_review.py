"""The tables for reviewers, and their charts, against independent oracles."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn.metrics import mean_poisson_deviance, roc_auc_score

import leastloss as ll

N, RNG = 1500, np.random.default_rng(0)
X, AREA, YEARS = RNG.integers(5, size=N), RNG.integers(3, size=N), RNG.uniform(0.2, 1, N)
POLICIES = pl.DataFrame(
    {
        "x": X,
        "area": np.array(["north", "south", "west"])[AREA],
        "email": [f"zq{at % 9}@example.org" for at in range(N)],
        "years": YEARS,
        "w": RNG.uniform(1, 3, N),
        "premium": 300 * (1 + X // 2) * YEARS,
        "y": RNG.poisson(YEARS * np.exp(0.3 * X - 1 + 0.7 * (AREA == 0))),
    }
)
A, B, C = RNG.normal(size=(3, N))
LOANS = pl.DataFrame(
    {"id": np.arange(N), "a": A, "twin": A, "b": B, "c": C, "one": 1, "noise": RNG.normal(size=N)}
).with_columns(y=RNG.random(N) < special.expit(1.5 * A + B + C - 2))


def gini(rates, exposure, actual):
    return (
        2 * roc_auc_score([0] * N + [1] * N, [*rates, *rates], sample_weight=[*exposure, *actual])
        - 1
    )


def test_pricing_figures_with_weights_ties_and_exposure(tmp_path):
    model = ll.fit(POLICIES, "y", ll.Linear(), features=["x"], exposure="years", weights="w")
    found, w, y = (
        ll.evaluate(model, POLICIES, against="premium"),
        *POLICIES.select("w", "y").to_numpy().T,
    )
    assert found.metrics["gini"] == pytest.approx(gini(X, w * YEARS, w * y))
    across, up = found.lorenz.to_numpy().T
    assert 1 - 2 * np.trapezoid(up, across) == pytest.approx(found.metrics["gini"])
    theirs = found.against["against"]
    assert theirs["gini"] == pytest.approx(gini(X // 2, w * YEARS, w * y))
    loss = mean_poisson_deviance(y, POLICIES["premium"], sample_weight=w)
    assert theirs["loss"] == pytest.approx(loss)
    assert (found.double_lift["actual"] * found.double_lift["exposure"]).sum() == pytest.approx(
        w @ y
    )
    north = found.actual_vs_expected.filter(level="north").row(0, named=True)
    own = w * (AREA == 0)
    assert north["ratio"] == pytest.approx(own @ y / (own @ model.predict(POLICIES)))
    assert north["differs"] and not north["used"]
    assert "zq" not in json.dumps(found.describe(tables=True))
    for at, part in enumerate(POLICIES.iter_slices(800)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    parts = ll.evaluate(model, tmp_path)
    assert parts.intervals["gini"] == pytest.approx(found.intervals["gini"])
    assert parts.actual_vs_expected["ratio"].to_list() == pytest.approx(
        found.actual_vs_expected["ratio"].to_list()
    )


def test_folds_by_group_give_a_constant_no_gini():
    found = ll.cross_validate(POLICIES, "y", ll.Constant(), exposure="years", group="x")
    assert found.metrics["gini"] == pytest.approx(0, abs=1e-12)


def test_credit_and_clinical_tables():
    tree = ll.Tree(max_depth=2, monotone={"b": "falling"})
    model = ll.fit(LOANS, "y", tree, loss="squared", ignore="c")
    found, y = ll.evaluate(model, LOANS), LOANS["y"].to_numpy()
    reasons = dict(found.information_values.select("column", "reason").iter_rows())
    assert {reasons.pop("a"), reasons.pop("twin")} == {None, "similar"}
    assert reasons == {
        "id": "identifier",
        "b": "against_direction",
        "c": "ignored",
        "one": "single_value",
        "noise": "too_weak",
    }
    rows, rate = (
        found.weights_of_evidence.filter(column="b").select("rows", "event_rate").to_numpy().T
    )
    bad, good = rows * rate / y.sum(), rows * (1 - rate) / (~y).sum()
    value = found.information_values.filter(column="b")["information_value"].item()
    assert value == pytest.approx((good - bad) @ np.log(good / bad))

    model = ll.fit(LOANS, "y", ll.Linear(), features=["a"])
    found, risks = ll.evaluate(model, LOANS), model.predict_proba(LOANS)[:, 1]
    benefit = np.where(y, 1, -1 / 3)
    wanted = 0.25, benefit @ (risks >= 0.25) / N, benefit.mean()
    assert found.net_benefit.filter(threshold=0.25).row(0) == pytest.approx(wanted)
    for low, high, *_, p_value in found.grades([0.02, 0.1]).iter_rows():
        own = (risks > low) & (risks <= high)
        tail = stats.poisson_binom.sf(y[own].sum() - 1, risks[own])
        assert p_value == pytest.approx(tail, rel=1e-3)
    with pytest.raises(ll.InputError, match="rising"):
        found.grades([0.3, 0.1])


@pytest.mark.long
def test_commands_pages_and_plots(run):
    POLICIES.write_csv("p.csv")
    LOANS.write_csv("l.csv")
    fit = "fit p.csv --target y --exposure years --model linear --feature x -o m.json --json"
    out = json.loads(run(*fit.split(), "--report", "p.html", "--against", "premium").stdout)
    page = Path("p.html").read_text()
    assert out["held_out"]["actual_vs_expected"] and "north" not in Path("m.json").read_text()
    assert all(one in page for one in ("Lorenz", "double lift", "north")) and "zq0" not in page
    run(
        *[
            "fit",
            "l.csv",
            "--target",
            "y",
            "--model",
            "scorecard",
            "--cv",
            "0",
            "-o",
            "c.json",
            "--report",
            "c.html",
        ]
    )
    assert "only identifies rows" in Path("c.html").read_text()
    assert "p-value" in run("evaluate", "c.json", "l.csv", "--grades", "0.1,0.3").stdout
    run("plot", "c.json", "roc", "--table", "l.csv", "-o", "roc.pdf")
    assert Path("roc.pdf").read_bytes().startswith(b"%PDF")
    assert ll.plot(ll.load("m.json"), "coefficients")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(ll.InputError, match=r"'risk_by_total'.*svg"):
        ll.plot(ll.load("c.json"), "card")


def test_copies_count_as_rows_and_a_tariff_may_be_a_rate():
    counted = POLICIES.with_columns(n=1 + AREA, rate=300.0 * (1 + X // 2))
    model = ll.fit(counted, "y", ll.Linear(), features=["x"], exposure="years", copies="n")
    short = ll.evaluate(model, counted, against="premium")
    expanded = counted[np.repeat(np.arange(N), 1 + AREA)].drop("n")
    long = ll.evaluate(model, expanded, against="rate", against_is_rate=True)
    assert short.intervals["gini"] == pytest.approx(long.intervals["gini"])
    assert short.against["against"] == pytest.approx(long.against["against"])
    assert short.grades([0.8]).to_numpy() == pytest.approx(long.grades([0.8]).to_numpy())
    errors = [one.actual_vs_expected["standard_error"].to_list() for one in (short, long)]
    assert errors[0] == pytest.approx(errors[1])
    with pytest.raises(ll.InputError, match="row 1, 'premium' is -"):
        ll.evaluate(model, counted.with_columns(-pl.col("premium")), against="premium")


def test_plot_takes_each_kind_of_result():
    table = LOANS.select("a", "b", "y").head(300)
    compared = ll.compare(table, "y", {"line": ll.Linear()}, folds=2)
    additive = ll.fit(table, "y", ll.Additive())
    assert ll.plot(compared, "roc").axes[0].get_ylabel().startswith("sensitivity")
    assert (
        ll.plot(ll.evaluate(additive, table), "decision_curve").axes[0].get_ylabel()
        == "net benefit"
    )
    assert ll.plot(additive, "double_lift", table, against=compared.models["line"]).axes[0].lines
    assert ll.plot(ll.alternatives(additive, table), "shape:a").axes[0].lines
