"""The steps of a pricing review on policy years, some of which have nil claims."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll

RNG, N = np.random.default_rng(0), 600
CLAIMS = RNG.poisson(1, N)
TABLE = pl.DataFrame(
    {
        "holder": 1000 + np.arange(N) // 3,
        "zone": RNG.choice(list("abc"), N),
        "age": RNG.integers(18, 80, N),
        "income": np.repeat(RNG.integers(20, 60, N // 3), 3),
        "years": RNG.uniform(0.5, 1, N),
        "claims": CLAIMS,
        "cost": RNG.gamma(2, 50, N) * np.where(np.arange(N) % 10, CLAIMS, CLAIMS == 0),
    }
)
PAID = TABLE.filter(pl.col("claims") > 0, pl.col("cost") > 0)


def frequency(features=("zone", "age")):
    return ll.fit(TABLE, "claims", ll.Linear(), exposure="years", features=list(features))


def severity(table):
    return ll.fit(table, "cost", ll.Linear(), loss="gamma", exposure="claims", features=["zone"])


def test_amounts_with_no_exposure_are_counted():
    count = TABLE.filter(pl.col("claims") == 0, pl.col("cost") > 0).height
    with pytest.raises(ll.InputError, match=f"There are {count} such rows"):
        severity(TABLE)


def test_a_severity_of_the_paid_claims_is_verified_on_the_whole_table(run):
    ll.product(frequency(), severity(PAID)).save("p.json")
    TABLE.write_csv("t.csv")
    said = run("verify", "p.json", "t.csv").stdout
    assert "Severity: It was fitted to the rows where 'claims' and 'cost' are above 0" in said
    assert not ll.verify(ll.load("p.json"), TABLE.with_columns(pl.col("cost") * 2))


def test_each_model_is_checked_on_the_table_that_suits_it():
    capped = PAID.filter(pl.col("cost") < 300)
    product = ll.product(frequency(), severity(capped))
    for table, other in ((TABLE, "Severity"), (capped, "Frequency")):
        checks = ll.verify(product, table).checks
        (left,) = (one for one in checks if not one.passed)
        assert left.passed is None and len(checks) > 3
        assert left.finding.startswith(other) and "run verify again" in left.finding
    assert [one.passed for one in ll.verify(product, TABLE.head(99)).checks] == [False, False]


def test_a_feature_adds_to_those_of_a_request(run):
    frequency(["zone"]).save("first.json")
    TABLE.write_csv("t.csv")
    run("fit", "t.csv", "--request=first.json", "--feature=age", "--cv=0", "-o", "next.json")
    assert ll.load("next.json").describe()["used_columns"] == ["zone", "age"]


def test_the_charts_show_both_tariffs():
    today = frequency(["income"])
    result = ll.evaluate(frequency(), TABLE, against=today)
    lines = ll.plot(result, "lorenz").axes[0].lines[1:]
    for line, side in zip(lines, ("model", "against"), strict=True):
        across, up = line.get_xydata().T
        gini = result.against[side]["gini"]
        assert 1 - np.diff(across) @ (up[1:] + up[:-1]) == pytest.approx(gini, abs=1e-4)
        assert line.get_label().endswith(f"Gini {gini:.3f}")
    ticks = ll.plot(result, "double_lift").axes[0].get_xticklabels()
    for tick, (low, high) in zip(ticks, result.double_lift["low", "high"].rows(), strict=True):
        assert low - 0.005 <= float(tick.get_text()) <= high + 0.005


def test_the_groups_own_numbers_are_no_factor():
    options = {"exposure": "years", "features": ["zone"], "group": "holder"}
    for result in (
        ll.evaluate(frequency(), TABLE, group="holder"),
        ll.cross_validate(TABLE, "claims", ll.Linear(), **options),
    ):
        columns = set(result.actual_vs_expected["column"])
        assert "income" in columns and "holder" not in columns
