"""Linear Cox models: known cases, steering, aliasing, separation, and how they are shown."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cox_oracle import cox_loss
from msgspec import structs
from scipy import optimize

import leastloss as ll
from leastloss._model.model import Model
from runners import RUNNERS

A = {"t": [2, 3, 5, 7, 8, 10, 12, 15], "s": [1, 1, 0, 1, 1, 0, 1, 0], "x": [1, 0, 1, 1, 0, 1, 0, 0]}
TIES = {"t": [1, 1, 1, 2, 2, 3, 3, 4], "s": [1, 1, 1, 1, 0, 1, 1, 0], "x": [1, 1, 0, 1, 0, 1, 0, 0]}
TARGET = ll.Survival("t", "s")


def patients(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    age, dose, site = rng.normal(60, 10, rows), rng.normal(size=rows), rng.integers(4, size=rows)
    time = rng.exponential(np.exp(-0.05 * (age - 60) + 0.5 * dose - 0.5 * site))
    end = rng.exponential(2, rows)
    table = {"t": np.ceil(np.minimum(time, end) * 100), "s": time < end, "age": age, "dose": dose}
    return pl.DataFrame(table | {"site": np.array(list("abcd"))[site]})


def codes(model):
    return [one.code for one in model.notes]


def coefficients(model):
    return model.describe()["coefficients"]


@pytest.mark.parametrize("times", [TIES["t"], [0.3, 0.3, 0.1 + 0.2, 0.5, 0.5, 0.7, 0.7, 0.9]])
def test_ties_follow_efron_and_rounding_breaks_none(times):
    model = ll.fit(TIES | {"t": times}, ll.Survival("t", "s", horizon=times[3]), ll.Linear())
    row = model.to_table().select("coefficient", "standard_error").row(0)
    assert row == pytest.approx((1.1339, 0.8806), abs=1e-4)
    assert model.predict({"x": [0, 1]}) == pytest.approx([0.2787, 0.6377], abs=1e-4)


@pytest.mark.parametrize(
    ("option", "scale", "expected"),
    [
        ("copies", 1, (1.0120, 0.8629)),
        ("weights", 1, (0.8866, 0.7548)),
        ("weights", 1e-9, (0.8866, 0.7548)),
    ],
)
def test_copies_are_rows_and_weights_are_ratios(option, scale, expected):
    table = A | {"n": np.array([3, 1, 1, 2, 1, 1, 1, 1]) * scale}
    model = ll.fit(table, TARGET, ll.Linear(), **{option: "n"})
    row = model.to_table().select("coefficient", "standard_error").row(0)
    assert row == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("group", [None, "family"])
def test_copies_give_every_figure_of_the_expanded_table(group):
    table = patients(60).with_columns(n=pl.int_range(60) % 3 + 1, family=pl.int_range(60) // 2)
    options = {"features": ["age", "site"], "group": group}
    short = ll.fit(table, TARGET, ll.Linear(), copies="n", **options)
    long = ll.fit(table[np.repeat(np.arange(60), table["n"])], TARGET, ll.Linear(), **options)
    one, other = (own.to_table().select(pl.col(pl.Float64)).to_numpy() for own in (short, long))
    assert one == pytest.approx(other, nan_ok=True)
    one, other = (own.describe()["proportional_hazards"]["overall"] for own in (short, long))
    assert one == pytest.approx(other)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_curve_steps_at_each_event_and_no_intercept_is_shown(intercept):
    model = ll.fit(A, TARGET, ll.Linear(intercept=intercept))
    (curve,) = model.predict_survival({"x": 0}, [1, 2, 6, 7, 100])
    (row,) = model.to_table().to_dicts()
    margin = np.exp(1.959964 * row["standard_error"])

    assert curve == pytest.approx([1, 0.9069, 0.8082, 0.6864, np.nan], abs=1e-4, nan_ok=True)
    assert row["coefficient"] == pytest.approx(0.4442, abs=1e-4)
    assert [row[f"hazard_ratio{end}"] for end in ("_low", "", "_high")] == pytest.approx(
        np.exp(row["coefficient"]) * np.array([1 / margin, 1, margin])
    )
    assert "intercept" not in model.describe() and "hazard ratio" in str(model)
    assert ll.verify(model, A, search=True)


@pytest.mark.parametrize("has_outlier", [False, True])
def test_a_far_origin_or_a_harmless_outlier_changes_no_risk(has_outlier):
    table = patients()
    moved = table.with_columns(pl.col("age") + 1e6)
    if has_outlier:
        moved = pl.concat([moved, moved.head(1).with_columns(s=False, dose=1e7)])
    plain, model = (ll.fit(one, TARGET, ll.Linear()) for one in (table, moved))
    assert model.certificate.optimal and ll.verify(model, moved)
    assert model.predict(moved)[:200] == pytest.approx(plain.predict(table), rel=1e-6)


def test_hazards_beyond_floating_point_are_not_proved_and_the_column_is_named():
    table = patients()
    table = pl.concat([table, table.head(1).with_columns(t=0.5, s=True, age=1e6)])
    model = ll.fit(table, TARGET, ll.Linear())
    assert not model.certificate.optimal and "hazards that 'age' gives" in " ".join(
        str(model).split()
    )


def test_a_level_with_no_events_gets_a_modest_ratio_and_is_named():
    table = A | {"x": ["flag" if at in (2, 5) else "plain" for at in range(8)]}
    model = ll.fit(table, TARGET, ll.Linear())
    is_flagged = np.array(table["x"]) == "flag"
    best = optimize.minimize_scalar(
        lambda b: cox_loss(b * is_flagged, A["t"], A["s"]) + b**2 / 2 / 2.5**2
    ).x

    assert coefficients(model) == pytest.approx({"x=flag": best}) and -3 < best < 0
    assert "x=flag" in model.notes[codes(model).index("separation")]
    assert model.certificate.optimal and ll.verify(model, table, search=True)


@pytest.mark.parametrize("has_entry", [False, True])
@pytest.mark.parametrize("kind", ["first", "order", "sum", "kept", "direction", "blocked"])
@pytest.mark.long
def test_monotone_likelihood_gets_a_prior_on_just_its_terms(kind, has_entry):
    table = patients(80).with_columns(start=pl.col("t") - 60 - pl.int_range(80))
    never = ~pl.col("s") & (pl.int_range(80) % 2 == 0)
    column, settings, expected = {
        "first": (pl.col("t") <= 5, {}, {"z"}),
        "order": (-1.0 * pl.col("t").rank("dense"), {}, {"z"}),
        "sum": (pl.col("dose") + never, {}, {"z", "dose"}),
        "kept": (never, {"l1": 0.01, "keep": ["z"]}, {"z"}),
        "direction": (never, {"monotone": {"z": "falling", "dose": "rising"}}, {"z"}),
        "blocked": (never, {"monotone": {"z": "rising"}}, set()),
    }[kind]
    table = table.with_columns(z=column * 1.0)
    target = ll.Survival("t", "s", entry="start" if has_entry else None)
    model = ll.fit(table, target, ll.Linear(**settings), features=["age", "dose", "z"])

    assert set(model.describe().get("prior_standard_deviations", ())) == expected
    assert model.certificate.optimal and ll.verify(model, table, search=True)


@pytest.mark.parametrize("settings", [{}, {"l2": 0.01}, {"monotone": {"z": "falling"}}])
@pytest.mark.parametrize("kind", ["stratum", "level", "period"])
def test_a_column_that_is_constant_in_every_risk_set_is_aliased(kind, settings):
    table, target = patients(), ll.Survival("t", "s", strata="site")
    table = table.with_columns(z=pl.col("site").rank("dense") * 0.1)
    if kind == "level":
        table = table.with_columns(z=pl.col("site") == "b")
    elif kind == "period":
        target = ll.Survival("t", "s", entry="start")
        early = table.with_columns(
            t=pl.col("t").clip(0, 20), s=pl.col("s") & (pl.col("t") <= 20), start=0, z=0.0
        )
        table = pl.concat([early, table.filter(pl.col("t") > 20).with_columns(start=20, z=1.0)])
    model = ll.fit(table, target, ll.Linear(**settings), features=["z", "age"])
    without = ll.fit(table, target, ll.Linear(l2=settings.get("l2", 0)), features=["age"])

    assert coefficients(model) == pytest.approx(coefficients(without) | {"z": 0})
    note = model.notes[codes(model).index("redundant_terms")]
    assert "aliased" in note and list(note.columns) == ["z"]
    assert model.certificate.optimal and ll.verify(model, table, search=True)


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_sum_that_is_constant_within_strata_is_aliased(is_whole):
    table, target = patients(), ll.Survival("t", "s", strata="site")
    table = table.with_columns(pl.col("age").round(0 if is_whole else 1))
    table = table.with_columns(year=pl.col("age") + 1900 + 7 * pl.col("site").rank("dense"))
    spec = ll.Linear(monotone={"age": "falling"})
    model = ll.fit(table, target, spec, features=["age", "year"])
    alone = coefficients(ll.fit(table, target, ll.Linear(), features=["age"]))["age"]

    assert coefficients(model) == pytest.approx({"age": 0, "year": alone})
    model = ll.fit(table, target, ll.Linear(), features=["age", "year"])
    assert coefficients(model) == pytest.approx({"age": alone, "year": 0})
    assert model.certificate.optimal and ("rounding" in model.certificate.scope) != is_whole


def test_fixed_values_are_hazard_ratios_and_the_rest_is_fitted_around_them():
    table = patients().select("t", "s", "age", "dose")
    model = ll.fit(table, TARGET, ll.Linear(fixed={"age": 1.1}))
    known = np.log(1.1) * table["age"].to_numpy()
    best = optimize.minimize_scalar(
        lambda b: cox_loss(known + b * table["dose"].to_numpy(), table["t"], table["s"])
    )
    assert model.to_table()["hazard_ratio"].to_list() == pytest.approx([1.1, np.exp(best.x)])
    assert model.certificate.total_loss == pytest.approx(best.fun)
    assert model.certificate.optimal and ll.verify(model, table, search=True)
    with pytest.raises(ll.InputError, match="is a hazard ratio"):
        ll.fit(table, TARGET, ll.Linear(fixed={"age": -1}))


@pytest.mark.parametrize(
    "settings",
    [
        {"monotone": {"age": "rising", "dose": "rising"}},
        {"monotone": {"age": "rising"}, "l1": 0.02, "keep": ["site"]},
        {"monotone": {"age": "rising"}, "fixed": {"age": {40: 1, 70: 1.5}}},
        {"pairs": [("age", "dose")], "l2": 0.01},
        {"credibility": ["site"], "l1": 0.01},
    ],
)
def test_steering_of_bands_is_proved_and_verified(settings, tmp_path):
    table, columns = patients(), {"age": ll.Bands([45, 55, 58, 60, 65])}
    ll.fit(table, TARGET, ll.Linear(**settings), columns=columns).save(tmp_path / "m.json")
    model = ll.load(tmp_path / "m.json")
    if "monotone" in settings:
        assert model.to_table().filter(column="age")["hazard_ratio"].is_sorted()
    assert model.certificate.optimal and ll.verify(model, table, search=True)


def test_credibility_finds_the_variance_of_many_levels_and_none_in_the_strata(monkeypatch):
    rng, rows = np.random.default_rng(0), 1500
    clinic, site, effects = (
        rng.integers(60, size=rows),
        rng.integers(3, size=rows),
        rng.normal(size=60),
    )
    time = rng.exponential(np.exp(-0.7 * effects[clinic] - site))
    table = {"t": time, "s": rng.random(rows) < 0.8, "clinic": clinic, "site": site, "twin": site}
    target, spec = ll.Survival("t", "s", strata="site"), ll.Linear(credibility=["clinic", "twin"])
    columns = dict.fromkeys(("clinic", "twin"), "categorical")
    model = ll.fit(table, target, spec, columns=columns)
    levels = model.to_table().filter(column="clinic")

    expected = {"clinic": 0.49 * effects.var(), "twin": 0}
    assert model.describe()["credibility_variances"] == pytest.approx(expected, rel=0.2)
    assert (levels["raw"].log().abs() > levels["coefficient"].abs()).all()
    assert 0.8 < levels["credibility"].mean() < 0.95 and model.certificate.optimal
    monkeypatch.setattr("leastloss._classes.linear.cox._MOST_MEANS", 0)  # As for a huge table.
    by_batches = ll.fit(table, target, spec, columns=columns).to_table()
    assert by_batches["standard_error"].to_numpy() == pytest.approx(
        model.to_table()["standard_error"].to_numpy(), rel=1e-4, nan_ok=True
    )


@pytest.mark.parametrize("size", [0, 1.5])
def test_rare_levels_are_pooled_unless_they_differ(size):
    rng, code = np.random.default_rng(0), np.arange(1200) % 80
    time = rng.exponential(np.exp(size * rng.normal(size=80)[code]))
    table = {"t": time, "s": rng.random(1200) < 0.8, "code": [f"c{one}" for one in code]}
    model = ll.fit(table, TARGET, ll.Linear())
    assert ("levels_pooled" in codes(model)) == (size == 0) and model.certificate.optimal


def test_a_long_table_starts_from_a_sample_and_reaches_the_same_model(monkeypatch):
    table = patients(2000)
    plain = ll.fit(table, TARGET, ll.Linear(), features=["age"])
    monkeypatch.setattr("leastloss._classes.linear.likelihood._SAMPLE_ROWS", 300)
    model = ll.fit(table, TARGET, ll.Linear(), features=["age"])
    assert model.certificate.optimal
    assert coefficients(model) == pytest.approx(coefficients(plain), rel=1e-4)


def test_a_stopped_fit_gives_a_draft(monkeypatch):
    monkeypatch.setattr("leastloss._classes.linear.draft._SECONDS", None)
    model = ll.fit(patients(6000), TARGET, ll.Linear(), time_limit=1e-6)
    assert "fit_stopped" in codes(model) and not model.certificate.optimal
    assert coefficients(model)["dose"] == pytest.approx(-0.5, abs=0.06)


def test_a_column_whose_effect_fades_is_named_and_strata_mend_it(tmp_path):
    rng, table = np.random.default_rng(1), patients(600)
    arm = rng.random(600) < 0.5
    table = table.with_columns(
        arm=arm, t=rng.weibull(np.where(arm, 0.6, 2)) * (-table["dose"]).exp()
    )
    model = ll.fit(table, TARGET, ll.Linear(), features=["age", "arm"])
    note = model.notes[codes(model).index("hazards_not_proportional")]
    ll.report(model, tmp_path / "r.html", table=table)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")

    assert list(note.columns) == model.describe()["proportional_hazards"]["failed"] == ["arm"]
    assert "strata=" in note and "fails for arm" in " ".join(str(model).split())
    assert "changes with time" in page and "Hazard ratio of s = " in page
    mended = ll.fit(table, ll.Survival("t", "s", strata="arm"), ll.Linear(), features=["age"])
    assert "hazards_not_proportional" not in codes(mended)


def test_the_check_of_proportional_hazards_allows_for_the_number_of_columns():
    rng = np.random.default_rng(0)
    table = {f"x{at}": rng.normal(size=500) for at in range(40)}
    model = ll.fit(table | {"t": rng.exponential(size=500), "s": [1] * 500}, TARGET, ll.Linear())
    tests = model.describe()["proportional_hazards"]["columns"].values()
    assert min(one["p_value"] for one in tests) < 0.05
    assert "hazards_not_proportional" not in codes(model)


@pytest.mark.parametrize("settings", [{}, {"l1": 0.01}])
def test_verify_finds_a_step_downhill_from_a_wrong_model(settings):
    table = patients()
    model = ll.fit(table, ll.Survival("t", "s", strata="site"), ll.Linear(**settings))
    record = model._record
    ((equation,),) = record.model.equations
    wrong = structs.replace(
        equation, coefficients=tuple(0.95 * one for one in equation.coefficients)
    )
    bound = record.certificate.lower_bound * (1 + 1e-5)  # Above the optimum, and below this model.
    record = structs.replace(
        record,
        model=structs.replace(record.model, equations=((wrong,),)),
        certificate=replace(record.certificate, lower_bound=bound),
    )
    checks = {one.name: one.passed for one in ll.verify(Model(record), table).checks}
    assert checks["conditions"] is False


def test_a_changed_test_of_proportional_hazards_is_caught(tmp_path):
    table, path = patients(), tmp_path / "m.json"
    ll.fit(table, TARGET, ll.Linear()).save(path)
    saved = json.loads(path.read_text(encoding="utf-8"))
    saved["model"]["hazard_tests"][0]["p_value"] = 0.999
    path.write_text(json.dumps(saved), encoding="utf-8")
    assert not ll.verify(ll.load(path), table)
    saved["model"]["hazard_tests"][0]["columns"] = [9]
    path.write_text(json.dumps(saved), encoding="utf-8")
    with pytest.raises(ll.InputError, match="proportional hazards"):
        ll.load(path)


@pytest.mark.parametrize("runner", RUNNERS)
def test_an_export_gives_the_risk(runner):
    table = patients()
    model = ll.fit(table, TARGET, ll.Linear())
    found = np.array(runner(model, table.drop("t", "s"), False), float).ravel()
    assert found == pytest.approx(model.predict(table), rel=1e-5)


def test_reasons_and_explanations_name_what_raises_the_hazard():
    model = ll.fit(patients(), TARGET, ll.Linear())
    row = {"age": 95, "dose": 1, "site": "a"}
    assert model.explain(row)[0].startswith("age ×")
    assert model.reasons(row) == [["age"]]


@pytest.mark.long
def test_select_chooses_a_penalty_and_alternatives_are_found():
    table = patients().with_columns(twin=pl.col("age") + np.sin(np.arange(200)) / 10)
    selection = ll.select(table, TARGET, up_to=ll.Linear())
    assert "dose" in selection.best.describe()["hazard_ratios"]
    assert "twin" in str(ll.alternatives(ll.fit(table, TARGET, ll.Linear(l1=0.01)), table))


def test_gradient_descent_is_refused():
    with pytest.raises(ll.InputError, match="cannot fit Linear under cox loss"):
        ll.fit(A, TARGET, ll.Linear(), optimizer="gradient")
