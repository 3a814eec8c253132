"""`recalibrate`, against the estimating equations and statsmodels."""

import functools
import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

import leastloss as ll
from runners import run_duckdb, run_onnx, run_python


@functools.cache
def rows(seed, shift=0.0, slope=1.0):
    rng = np.random.default_rng(seed)
    x, kind = rng.normal(size=600).round(2), rng.choice(list("abc"), 600)
    score = shift + slope * (x + (kind == "a"))
    years = rng.uniform(0.2, 2, 600)
    return pl.DataFrame({"x": x, "kind": kind, "years": years}).with_columns(
        loan=np.where(rng.random(600) < expit(score), "bad", "good"),
        claims=rng.poisson(years * np.exp(score / 2)),
        price=score + rng.normal(size=600),
        prior=rng.normal(0, 0.3, 600),
    )


def fitted(target, model_class, **options):
    return ll.fit(rows(0), target, model_class, features=["x", "kind"], **options)


NEW = rows(1, -1.0, 0.6)
FOR_CLASSES = {
    "tree": ll.Tree(max_depth=2, smoothing=1),
    "linear": ll.Linear(),
    "additive": ll.Additive(rules=3, l1=2e-3),
    "risk score": ll.RiskScore(max_items=2),
    "formula": ll.Formula("1 / (1 + EXP(-x))"),
    "scorecard": ll.Scorecard(),
}


def test_the_shift_is_not_the_intercept_of_the_fit_with_a_slope():
    table = {"risk": [0.05, 0.2, 0.4, 0.6, 0.8, 0.95], "y": [0, 0, 1, 0, 0, 1]}
    model = ll.recalibrate(ll.fit(table, "y", ll.Formula("risk")), table)
    shifts = logit(model.predict_proba(table)[:, 1]) - logit(table["risk"])
    assert shifts == pytest.approx([-1.153] * 6, abs=5e-4)


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize("name", FOR_CLASSES)
@pytest.mark.long
def test_log_odds_move_as_statsmodels_says_and_claim_nothing(name, slope, tmp_path):
    old = fitted("loan", FOR_CLASSES[name], loss="log", event="bad")
    before, actual = logit(old.predict_proba(NEW)[:, 0]), (NEW["loan"] == "bad").to_numpy()
    design = sm.add_constant(before) if slope else np.ones((600, 1))
    line = sm.GLM(actual, design, sm.families.Binomial(), offset=before * (not slope)).fit()

    ll.recalibrate(old, NEW, slope=slope).save(tmp_path / "new.json")
    new = ll.load(tmp_path / "new.json")

    half_a_point = np.log(2) / 20 / 2 if name == "scorecard" else 1e-6
    chances = new.predict_proba(NEW)[:, 0]
    assert logit(chances) == pytest.approx(logit(line.fittedvalues), abs=half_a_point)
    assert new.predict(NEW).tolist() == np.where(chances > 0.5, "bad", "good").tolist()
    assert not new.certificate.optimal and new.certificate.lower_bound == 0
    assert "Proved" not in str(new) and "recalibrated on 600 rows" in str(new)
    assert ll.verify(new, NEW) and ll.verify(new, rows(0)) and not ll.verify(new, rows(2))
    for runner in (run_duckdb, run_python, run_onnx):
        found = [row[1] for row in runner(new, NEW.head(20), True)]
        assert found == pytest.approx(chances[:20], rel=1e-10)


def test_a_card_keeps_its_points_and_its_scale():
    old = fitted("loan", ll.Scorecard())
    new = ll.recalibrate(old, prevalence=0.03)
    share = (rows(0)["loan"] == "bad").mean()
    move = round((logit(share) - logit(0.03)) * 20 / np.log(2))
    assert (new.points(NEW) - old.points(NEW) == move).all()
    odds = 50 * 2 ** ((new.points(NEW) - 600) / 20)
    assert new.predict_proba(NEW)[:, 0] == pytest.approx(1 / (1 + odds))


def test_prevalences_follow_one_another_and_drop_the_held_out_figures(tmp_path):
    old = ll.fit(rows(0), "loan", "linear", features=["x"])
    ll.recalibrate(old, prevalence=0.2).save(tmp_path / "first.json")
    new = ll.recalibrate(ll.load(tmp_path / "first.json"), prevalence=0.03)
    shift = logit(0.03) - logit((rows(0)["loan"] == "bad").mean())
    moved = logit(new.predict_proba(NEW)[:, 0]) - logit(old.predict_proba(NEW)[:, 0])
    assert moved == pytest.approx(np.full(600, shift))
    assert old.held_out and new.held_out is None and np.isnan(new.certificate.loss)
    actual = (NEW["loan"] == "bad").mean()
    constant = -actual * np.log(0.03) - (1 - actual) * np.log(0.97)
    assert ll.evaluate(new, NEW).baseline_loss == pytest.approx(constant)


@pytest.mark.parametrize("model_class", [ll.Constant(), ll.Tree(), ll.Linear(), ll.Additive()])
@pytest.mark.parametrize("offset", [None, "prior"])
def test_totals_come_right(model_class, offset):
    for target, options in {"claims": {"exposure": "years"}, "price": {}}.items():
        new = ll.recalibrate(fitted(target, model_class, offset=offset, **options), NEW)
        assert new.predict(NEW).sum() == pytest.approx(NEW[target].sum())


def test_a_rate_with_a_slope_is_a_poisson_regression_on_its_logarithm():
    old = fitted("claims", ll.Linear(), exposure="years")
    design = sm.add_constant(np.log(old.predict(NEW) / NEW["years"].to_numpy()))
    line = sm.GLM(
        NEW["claims"].to_numpy(), design, sm.families.Poisson(), exposure=NEW["years"].to_numpy()
    ).fit()
    assert ll.recalibrate(old, NEW, slope=True).predict(NEW) == pytest.approx(line.fittedvalues)


@pytest.mark.long
def test_a_report_does_not_call_the_recalibration_table_new(tmp_path):
    new = ll.recalibrate(fitted("loan", ll.Scorecard()), NEW)
    for table, is_new in ((NEW, False), (rows(0), False), (rows(2), True)):
        ll.report(new, tmp_path / "page.html", table=table)
        assert ("nothing is known" not in (tmp_path / "page.html").read_text("utf-8")) == is_new


def test_a_changed_file_cannot_claim_a_proof(tmp_path):
    ll.recalibrate(fitted("loan", ll.Linear()), NEW).save(path := tmp_path / "m.json")
    plain = json.loads(path.read_text())
    plain["certificate"] |= {"optimal": True, "lower_bound": plain["certificate"]["objective"]}
    path.write_text(json.dumps(plain))
    with pytest.raises(ll.InputError, match="changed after its fit"):
        ll.load(path)


@pytest.mark.parametrize(
    ("target", "model_class", "arguments", "message"),
    [
        ("loan", ll.Linear(), {}, "Give a table"),
        ("loan", ll.Linear(), {"table": NEW, "prevalence": 0.1}, "not both"),
        ("loan", ll.Linear(), {"prevalence": 0}, "between 0 and 1"),
        ("loan", ll.Linear(), {"prevalence": 0.1, "slope": True}, "needs a table"),
        ("loan", ll.Linear(), {"table": NEW.filter(loan="bad")}, "only one class"),
        ("loan", ll.Linear(), {"table": rows(3, 0, -1), "slope": True}, "calibration slope"),
        ("loan", ll.Constant(), {"table": NEW, "slope": True}, "one prediction"),
        ("loan", ll.Linear(fixed={"x": 1}), {"table": NEW, "slope": True}, "were fixed"),
        ("price", ll.Linear(), {"prevalence": 0.1}, "two classes"),
        ("kind", ll.Constant(), {"table": NEW}, "3 classes"),
    ],
)
def test_what_cannot_be_recalibrated_says_why(target, model_class, arguments, message):
    with pytest.raises(ll.InputError, match=message):
        ll.recalibrate(ll.fit(rows(0), target, model_class, features=["x"]), **arguments)


def test_the_command(run):
    fitted("loan", ll.Linear()).save("old.json")
    NEW.write_csv("new.csv")
    assert "lowered by" in run("recalibrate", "old.json", "new.csv", "-o", "new.json").output
    assert ll.load("new.json").predict_proba(NEW)[:, 0].sum() == pytest.approx(
        (NEW["loan"] == "bad").sum()
    )
    assert "prevalence of 3%" in run("recalibrate", "old.json", "--prevalence", 0.03).output
