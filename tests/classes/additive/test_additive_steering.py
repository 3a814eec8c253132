"""Kept, fixed and credibility columns, against closed forms and a general-purpose solver."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize

import leastloss as ll

BANDS = {"age": ll.Bands([30, 45, 60])}


def policies(seed, rows=500):
    rng = np.random.default_rng(seed)
    age, area = rng.integers(18, 80, rows), rng.integers(25, size=rows)
    fuel, bonus = rng.choice(["diesel", "gas", "petrol"], rows), rng.integers(6, size=rows)
    score = (age - 50) / 40 + rng.normal(size=25)[area] / 2 + (fuel == "gas") * (bonus > 2)
    return pl.DataFrame(
        {
            "age": age,
            "area": np.char.add("a", area.astype(str)),
            "fuel": fuel,
            "bonus": bonus,
            "noise": pl.Series(rng.normal(size=rows)).set(pl.Series(age == 20), None),
            "squared": score + rng.normal(size=rows),
            "poisson": rng.poisson(np.exp(score)),
            "gamma": rng.gamma(2, np.exp(score)),
            "log": (score > rng.logistic(size=rows)) * 1,
        }
    )


def fit(table, loss, spec, **options):
    options.setdefault("features", ["age", "area", "fuel", "bonus", "noise"])
    return ll.fit(table, loss, spec, loss=loss, **options)


def check_saved(model, table, path):
    model.save(path / "model.json")
    loaded = ll.load(path / "model.json")
    assert (loaded.predict(table) == model.predict(table)).all()
    checks = ll.verify(loaded, table, search=True)
    assert checks.passed, str(checks)
    return loaded


def test_the_base_is_fitted_around_fixed_factors():
    table = {"fuel": ["petrol", "petrol", "diesel", "diesel"], "y": [1, 3, 2, 6]}
    spec = ll.Additive(fixed={"fuel": {"diesel": 1.1, "petrol": 1.0}})
    model = ll.fit(table, "y", spec, loss="poisson")
    assert model.predict(table)[[0, 2]] == pytest.approx([20 / 7, 22 / 7])
    assert model.to_table().filter("fixed")["factor_at_start"].to_list() == [1.1, 1.0]
    assert model.certificate.optimal and "×1.100  fixed" in str(model)


def test_credibility_has_the_reml_variance():
    table = {"g": list("aabbcc"), "y": [1.0, 3, 4, 6, 10, 12]}
    model = ll.fit(table, "y", ll.Additive(credibility=["g"]))
    expected = [6 - 80 / 21, 6 - 20 / 21, 6 + 100 / 21, 6]
    assert model.predict({"g": list("abcz")}) == pytest.approx(expected, abs=1e-5)
    assert model.describe()["credibility"]["g"]["variance"] == pytest.approx(20, rel=1e-5)
    row = model.to_table().filter(values="a").select("exposure", "raw", "credibility").row(0)
    assert row == pytest.approx((2, -4, 20 / 21), rel=1e-5) and model.certificate.optimal


def test_levels_that_differ_by_chance_get_the_mean(tmp_path):
    table = {"g": list("aabbcc"), "y": [1.0, 9, 2, 10, 3, 8]}
    model = ll.fit(table, "y", ll.Additive(credibility=["g"]))
    assert model.predict(table) == pytest.approx([5.5] * 6)
    assert "no_credibility" in [note.code for note in model.notes]
    check_saved(model, table, tmp_path)


@pytest.mark.parametrize("l1", [0, 5.0])
def test_a_steered_optimum_matches_a_general_solver(l1):
    table = policies(0).with_columns(shift=pl.col("bonus") % 2 / 3)
    fixed = {"fuel": {"diesel": 1.1, "petrol": 1.0}, "bonus": 0.95}
    spec = ll.Additive(l1=l1, keep=["age"], fixed=fixed, credibility=["area"])
    names = ["age", "area", "fuel", "bonus"]
    model = fit(table, "poisson", spec, columns=BANDS, features=names, offset="shift")
    y, fuel = table["poisson"].to_numpy(), table["fuel"].to_numpy()
    bands = np.eye(4)[np.searchsorted([30, 45, 60], table["age"])]
    x = np.column_stack([bands, fuel == "gas", table["area"].to_dummies().to_numpy()])
    known = (table["shift"] + np.log(0.95) * table["bonus"]).to_numpy() + np.log(1.1) * (
        fuel == "diesel"
    )
    ridge = (np.arange(x.shape[1]) > 4) / model.describe()["credibility"]["area"]["variance"]
    found = optimize.root(lambda b: x.T @ (np.exp(x @ b + known) - y) + ridge * b, 0 * ridge)
    assert model.predict(table) == pytest.approx(np.exp(x @ found.x + known), rel=1e-6)
    assert model.certificate.penalty == pytest.approx(ridge @ found.x**2 / len(y), rel=1e-5)
    assert model.certificate.optimal and model.describe()["terms"] == 5


@pytest.mark.parametrize(
    ("loss", "more"),
    [
        ("squared", {"rules": 3}),
        ("poisson", {"pairs": 2, "monotone": {"age": "rising"}}),
        ("log", {"shapes": "steps", "rules": 2, "max_terms": 12}),
        ("gamma", {"cuts": {"noise": [0]}}),
    ],
)
@pytest.mark.long
def test_a_steered_model_saves_verifies_and_exports(loss, more, tmp_path):
    table = policies(1)
    spec = ll.Additive(keep=["noise", "age"], fixed={"bonus": 1.05}, credibility=["area"], **more)
    model = check_saved(fit(table, loss, spec), table, tmp_path)
    names = set(model.to_table()["column"].drop_nulls())
    assert {"noise", "age", "bonus", "area"} <= names
    assert not any("×" in one and ("area" in one or "bonus" in one) for one in names)
    assert model.certificate.lower_bound > 0 and "kept" in model.certificate.scope
    assert "for each unit" in str(model) and "CASE" in ll.export(model, "sql")


def test_a_kept_level_with_one_outcome_stays_modest(tmp_path):
    table = {"g": ["a"] * 100 + ["b"] * 30 + ["c"], "y": [0, 0, 0, 1] * 25 + [0] * 30 + [1]}
    model = ll.fit(table, "y", ll.Additive(keep=["g"]))
    a, b, c = np.asarray(model.predict_proba({"g": list("abc")}))[:, 1]
    assert 0.005 < b < 0.05 and a == pytest.approx(0.25, abs=0.02) and a < c < 0.7
    assert model.certificate.optimal and "weak_prior" in [note.code for note in model.notes]
    check_saved(model, table, tmp_path)


def test_a_kept_slope_that_separates_stays_finite(tmp_path):
    table = {"x": list(range(60)), "y": [0] * 30 + [1] * 30}
    model = ll.fit(table, "y", ll.Additive(keep=["x"]))
    assert np.asarray(model.predict_proba(table)).min() > 1e-6
    check_saved(model, table, tmp_path)


def test_unlisted_bands_keep_the_direction(tmp_path):
    table = policies(2)
    spec = ll.Additive(fixed={"age": {40: 0.5}}, monotone={"age": "falling"})
    model = check_saved(fit(table, "squared", spec, columns=BANDS), table, tmp_path)
    assert model.to_table().filter(column="age")["adds_at_start"].to_list() == [0.5] * 4


def test_two_credibility_columns_and_several_classes(tmp_path):
    table = policies(3)
    check_saved(fit(table, "squared", ll.Additive(credibility=["fuel", "area"])), table, tmp_path)
    model = ll.fit(table, "fuel", ll.Additive(keep=["age"]), features=["age"], columns=BANDS)
    assert check_saved(model, table, tmp_path).certificate.optimal


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fixed": {"fuel": {"gas": 0}}}, "above 0"),
        ({"fixed": {"fuel": {"coal": 1}}}, "no value"),
        ({"fixed": {"bonus": 0.9}, "monotone": {"bonus": "rising"}}, "break the direction"),
        ({"fixed": {"bonus": 2}, "pairs": [("bonus", "age")]}, "both"),
        ({"keep": ["area"], "max_terms": 3}, "cannot hold"),
        ({"credibility": ["age"]}, "categories"),
    ],
)
def test_bad_steering_names_its_cause(settings, message):
    with pytest.raises(ll.InputError, match=message):
        fit(policies(0), "poisson", ll.Additive(**settings))


def test_verify_finds_a_changed_fixed_value(tmp_path):
    table, path = policies(0), tmp_path / "model.json"
    fit(table, "squared", ll.Additive(fixed={"fuel": {"gas": 0.123}})).save(path)
    path.write_text(path.read_text().replace("0.123", "0.124", 1))
    assert "limits: fixed" in str(ll.verify(ll.load(path), table))


def test_selection_never_drops_a_kept_column():
    table = policies(0).select("noise", "log")
    assert (
        "noise"
        in ll.select(table, "log", up_to=ll.Additive(keep=["noise"])).best.to_table()["column"]
    )


def test_credibility_is_near_an_oracle_that_knows_the_variance():
    rng = np.random.default_rng(0)
    sizes, truth = rng.lognormal(0, 1.5, 400), rng.normal(0, 0.3, 400)
    area, years = rng.choice(400, 30_000, p=sizes / sizes.sum()), rng.uniform(0.1, 1, 30_000)
    claims, names = rng.poisson(0.3 * years * np.exp(truth[area])), [f"a{at}" for at in range(400)]
    table = {"area": np.take(names, area), "years": years, "y": claims}
    model = ll.fit(table, "y", ll.Additive(credibility=["area"]), loss="poisson", exposure="years")
    actual, expected, best = np.bincount(area, claims, 400), np.bincount(area, 0.3 * years, 400), 0
    base = 0.0  # The oracle knows the variance, and estimates the rest.
    for _ in range(500):
        means = expected * np.exp(base + best)
        best = best + (actual - means - best / 0.09) / (means + 1 / 0.09)
        base += np.log(actual.sum() / (expected @ np.exp(base + best)))
    found = np.log(model.predict({"area": names, "years": [1.0] * 400}) / 0.3)
    assert np.mean((found - truth) ** 2) < 1.05 * np.mean((base + best - truth) ** 2)
    assert model.certificate.optimal and len(str(model).splitlines()) < 60


def test_credibility_on_a_table_with_no_claims():
    table = {"g": list("aabbcc"), "y": [0] * 6}
    model = ll.fit(table, "y", ll.Additive(credibility=["g"]), loss="poisson")
    assert model.predict(table).max() < 1e-9
    assert model.describe()["credibility"]["g"]["variance"] == 0
