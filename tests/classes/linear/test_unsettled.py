"""What the rows cannot settle gets no narrow interval, and predictions that need it are flagged."""

import itertools

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import leastloss as ll


def trial(loss):
    rng = np.random.default_rng(0)
    drug = rng.choice(["untreated", "a", "b"], 300, p=[0.4, 0.3, 0.3])
    dose = np.where(drug == "untreated", "none", rng.choice(["low", "high"], 300))
    age = rng.normal(size=300)
    y = age + (drug == "a") + (dose == "high") + rng.logistic(size=300)
    y = {"log": y > 1, "poisson": np.maximum(y, 0).round()}.get(loss, y)
    return pl.DataFrame({"drug": drug, "dose": dose, "age": age, "y": y})


@pytest.mark.parametrize("l2", [0, 0.01])
@pytest.mark.parametrize("loss", ["squared", "log", "poisson"])
@pytest.mark.long
def test_a_drug_at_no_dose_is_flagged_in_any_order_of_the_columns(loss, l2):
    table, answers = trial(loss), []
    rows = {"drug": ["a", "untreated", "a"], "dose": ["none", "low", "low"], "age": [0.0] * 3}
    for order in itertools.permutations(rows):
        model = ll.fit(table, "y", ll.Linear(l2=l2), loss=loss, features=order)
        flags = model.flags(rows).tolist()
        assert [one.partition(":")[0] for one in flags] == ["unseen combination"] * 2 + [""]
        assert "drug" in flags[0] and "dose" in flags[0] and "age" not in flags[0]
        assert not any("combination" in one for one in model.flags(table))
        answers.append(model.predict_proba(rows) if loss == "log" else model.predict(rows))
        assert answers[-1] == pytest.approx(answers[0], rel=1e-6) and model.certificate.optimal
    assert ll.verify(model, table, search=True).passed
    if not l2:
        errors = model.describe()["standard_errors"]
        assert {name for name in errors if not errors[name]} == {"drug=untreated", "dose=none"}


def test_the_command_flags_it(run):
    trial("squared").write_csv("trial.csv")
    pl.DataFrame({"drug": ["a"], "dose": ["none"], "age": [0.0]}).write_csv("new.csv")
    run("fit", "trial.csv", "--target", "y", "--model", "linear", "--cv", 0, "-o", "m.json")
    assert "unseen combination: drug, dose" in run("predict", "m.json", "new.csv").stdout


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_numbers_that_follow_from_others(loss):
    rng = np.random.default_rng(0)
    celsius, z = 10 * rng.normal(size=(2, 60))
    table = {"celsius": celsius, "fahrenheit": 1.8 * celsius + 32, "z": z, "y": celsius + z**2}
    model = ll.fit(table, "y", ll.Linear(), loss=loss)
    rows = {"celsius": np.float32([3.3, 3.3]), "fahrenheit": np.float32([37.94, 38]), "z": [0, 0]}
    assert model.flags(rows).tolist() == ["", "unseen combination: celsius, fahrenheit"]
    assert model.flags({"celsius": 3.3, "z": 0}).tolist() == [""]


def sites(treated, seed=0, count=60):
    rng = np.random.default_rng(seed)
    site = np.arange(20 * count) // 20
    y = rng.random(len(site)) < rng.beta(6, 14, count)[site]
    return pl.DataFrame(
        {"site": site, "treated": site < treated, "age": rng.normal(size=len(site)), "y": y}
    )


@pytest.mark.parametrize("loss", ["log", "squared", "poisson"])
@pytest.mark.parametrize("treated", [1, 2, 3])
def test_a_few_treated_sites_get_no_robust_error(treated, loss):
    table = sites(treated)
    if loss != "log":
        table = table.with_columns(y=pl.col("y") * (1.5 + (pl.col("age") > 0)))
    model = ll.fit(table, "y", ll.Linear(), loss=loss, group="site")
    errors = model.describe()["robust_standard_errors"]
    assert errors["treated"] is None and errors["age"] > 0
    assert "Too few groups inform [treated" in " ".join(str(model).split())
    if loss == "log":
        assert model.describe()["odds_ratios"]["treated"]["low"] is None


@pytest.mark.parametrize(("treated", "count"), [(4, 40), (3, 6)])
@pytest.mark.long
def test_intervals_from_few_groups_cover_the_truth(treated, count):
    ratios = [
        ll.fit(sites(treated, seed, count), "y", ll.Linear(), group="site").describe()
        for seed in range(60)
    ]
    ratios = [one["odds_ratios"]["treated"] for one in ratios]
    assert sum(one["low"] < 1 < one["high"] for one in ratios) >= 54


def test_a_level_of_one_row_gets_no_robust_error():
    rng = np.random.default_rng(0)
    kind, y = np.array(["a"] * 30 + ["b"] * 20 + ["c"]), rng.normal(size=51)
    peer = sm.OLS(y, np.column_stack([np.ones(51), kind == "b", kind == "c"]))
    terms = ll.fit({"kind": kind, "y": y}, "y", ll.Linear()).to_table().filter(status="fitted")
    assert terms["standard_error"].to_numpy() == pytest.approx(peer.fit().bse)
    robust = peer.fit(cov_type="HC1").bse
    assert terms["robust_standard_error"].to_list() == pytest.approx([*robust[:2], None])
