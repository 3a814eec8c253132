"""A figure shows the rows that were asked for, and says which they are."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll

TIMED = ll.Survival("t", "s", horizon=1)


def cohort(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=150)
    times, ill = rng.exponential(np.exp(-x)), x + rng.normal(size=150) > 0
    return pl.DataFrame({"x": x, "t": times, "s": rng.random(150) < 0.8, "ill": ill})


OLD, NEW = cohort(0), cohort(1)


def label(figure):
    return figure.texts[-1].get_text()


@pytest.mark.parametrize(
    ("target", "kind", "name", "like"),
    [
        (TIMED, ll.RiskScore(max_items=2), "kaplan_meier", "survival_curves"),
        (TIMED, ll.Tree(max_depth=1), "kaplan_meier", "survival_curves"),
        (TIMED, ll.RiskScore(max_items=2), "risk_by_total", "calibration"),
        ("ill", ll.RiskScore(max_items=2), "totals", "roc"),
        ("ill", ll.Scorecard(l1=0.001), "weight_of_evidence:x", "actual_vs_expected:x"),
        ("ill", ll.Additive(l1=0.01), "shape:x", "actual_vs_expected:x"),
        ("t", ll.Linear(), "residuals", "predicted_vs_actual"),
    ],
)
def test_a_chart_of_training_rows_refuses_another_table(target, kind, name, like):
    study = ll.study(OLD, target, kind, features=["x"], folds=0)
    for result in (study, study.model):
        with pytest.raises(ll.InputError, match=f"draw '{like}'"):
            ll.plot(result, name, NEW)
    assert "the training" in label(ll.plot(study.model, name, OLD))
    assert label(ll.plot(study.model, like, NEW)) == "Rows: the new table"


def test_held_out_rows_never_stand_in_for_a_table_that_lacks_the_chart():
    study = ll.study(OLD, TIMED, ll.Linear(), features=["x"])
    assert label(ll.plot(study, "calibration")) == "Rows: held out from the training table"
    for table in (NEW.filter(pl.col("t") < 0.5).with_columns(s=pl.col("t") < 0.2), NEW.select("x")):
        with pytest.raises(ll.InputError, match="no chart 'calibration'"):
            ll.plot(study, "calibration", table)
    assert ll.plot(study, "coefficients", NEW).axes


def test_a_recalibration_table_is_not_called_the_training_table():
    model = ll.recalibrate(ll.fit(OLD, "ill", ll.RiskScore(max_items=2), features=["x"]), NEW)
    assert label(ll.plot(model, "roc", NEW)) == "Rows: the table of the recalibration"
    with pytest.raises(ll.InputError, match="training rows"):
        ll.plot(model, "totals", NEW)


def test_survival_curves_take_cuts_that_leave_groups_empty():
    model = ll.fit(OLD, TIMED, ll.Linear(), features=["x"])
    cuts = [1e-9, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
    counts = np.bincount(np.searchsorted(cuts, model.predict(NEW)))
    assert counts[0] == 0 and counts[1:].all()
    texts = ll.plot(model, "survival_curves", NEW, cuts=cuts).axes[0].texts
    at_start = [one.get_text() for one in texts if getattr(one, "xy", None) == (0, 0)]
    assert [int(one) for one in at_start if one.isdigit()] == counts[1:].tolist()
    with pytest.raises(ll.InputError, match="only for the chart"):
        ll.plot(model, "calibration", NEW, cuts=cuts)


def test_the_command_refuses_and_takes_cuts(run):
    model = ll.fit(OLD, TIMED, ll.RiskScore(max_items=2), features=["x"])
    assert "events in all follow-up  observed by the horizon" in str(model)
    model.save("m.json")
    NEW.write_csv("new.csv")
    plot = "plot", "m.json", "--table", "new.csv", "-o", "c.png"
    assert "leave out --table" in run(*plot, "kaplan_meier", code=2).output
    assert "--cuts takes" in run(*plot, "survival_curves", "--cuts", "a", code=2).output
    assert "cuts" in run(*plot, "survival_curves", "--cuts", "0.6,0.2", code=2).output
    run(*plot, "survival_curves", "--cuts", "0.5")
