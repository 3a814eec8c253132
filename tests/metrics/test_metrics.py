"""Metrics against scikit-learn and statsmodels, and their intervals against repeated draws."""

import json
import math

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics as sk

import leastloss as ll
from leastloss._metrics import ranking


def given(table, **options):
    """The evaluation of the predictions in the column p."""
    return ll.evaluate(ll.fit(table, "y", ll.Formula("p"), **options), table)


def events(seed, rows=400):
    rng = np.random.default_rng(seed)
    score = rng.normal(-1, 1.5, rows).round([0, 1, 12][seed % 3])
    weights = [np.ones(rows), rng.integers(1, 5, rows) * 1.0, rng.gamma(1, 1, rows)][seed // 3 % 3]
    y = np.where(rng.random(rows) < special.expit(0.3 + 0.7 * score), "ill", "well")
    return pl.DataFrame({"p": special.expit(score), "y": y, "w": weights})


def expected_for(table):
    p, y, w = table["p"].to_numpy(), (table["y"] == "ill").to_numpy(), table["w"].to_numpy()
    false, true, _ = sk.roc_curve(y, p, sample_weight=w)
    auc, flagged = sk.roc_auc_score(y, p, sample_weight=w), p > 0.5
    line = sm.GLM(y * 1.0, sm.add_constant(special.logit(p)), sm.families.Binomial(), var_weights=w)
    intercept, slope = line.fit(tol=1e-13).params
    level = sm.GLM(
        y * 1.0, np.ones(len(y)), sm.families.Binomial(), special.logit(p), var_weights=w
    )
    return {
        "auc": auc,
        "gini": 2 * auc - 1,
        "ks": np.abs(true - false).max(),
        "average_precision": sk.average_precision_score(y, p, sample_weight=w),
        "sensitivity": sk.recall_score(y, flagged, sample_weight=w),
        "specificity": sk.recall_score(~y, ~flagged, sample_weight=w),
        "precision": sk.precision_score(y, flagged, sample_weight=w),
        "calibration_slope": slope,
        "calibration_intercept": intercept,
        "calibration_in_the_large": level.fit(tol=1e-13).params[0],
        "actual_over_expected": (w @ y) / (w @ p),
    }


@pytest.mark.parametrize("seed", range(9))
def test_metrics_of_an_event_match_the_peers(seed):
    table = events(seed)
    found = given(table, event="ill", weights="w")
    assert found.metrics == pytest.approx(expected_for(table), abs=1e-9)
    assert all(low < found.metrics[name] < high for name, (low, high) in found.intervals.items())
    assert found.total_loss == pytest.approx(found.loss * table["w"].sum())


def test_calibration_in_the_large_tells_the_level_from_the_slope():
    rng = np.random.default_rng(0)
    z = rng.normal(-3, 1.5, 100_000)
    y = rng.random(len(z)) < special.expit(-0.7 + 0.6 * z)
    found = given({"p": special.expit(z), "y": y})
    family = sm.families.Binomial()
    level = sm.GLM(y * 1.0, np.ones(len(y)), family, z).fit(cov_type="HC0")
    line = sm.GLM(y * 1.0, sm.add_constant(z), family).fit(cov_type="HC0")
    names = ("calibration_in_the_large", "calibration_intercept", "calibration_slope")
    for name, ends in zip(names, [*level.conf_int(), *line.conf_int()], strict=True):
        assert found.intervals[name] == pytest.approx(ends, abs=1e-4)
    assert found.metrics["calibration_intercept"] == pytest.approx(-0.7, abs=0.06)
    assert found.metrics["calibration_in_the_large"] == pytest.approx(0.03, abs=0.05)
    assert "calibration in the large" in str(found)
    raised = given({"p": special.expit(z + level.params[0] + 1), "y": y})
    assert "too high by 1.00" in " ".join(str(raised).split())


@pytest.mark.parametrize(
    "p", [[0.0] * 4, [1.0] * 4, [0, 0, 1, 1.0], [1e-300, 0.5, 0.5, 1], [0.3] * 4]
)
def test_calibration_in_the_large_needs_no_slope(p):
    found = given({"p": p, "y": [0, 1, 1, 1]}, loss="log")
    odds = special.logit(np.clip(p, 1e-15, 1 - 1e-15)) + found.metrics["calibration_in_the_large"]
    assert special.expit(odds).sum() == pytest.approx(3)


def test_long_tables_take_shortcuts_to_the_same_figures(monkeypatch):
    table = events(2, 3000)
    whole = given(table, event="ill")
    monkeypatch.setattr(ranking, "_STEPS_FOR_ERRORS", 300)
    short = given(table, event="ill")
    assert short.metrics == pytest.approx(whole.metrics, abs=1e-9)
    for name, ends in whole.intervals.items():
        assert short.intervals[name] == pytest.approx(ends, abs=2e-3)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_metrics_of_numbers_match_scikit_learn(offset, tmp_path):
    rng = np.random.default_rng(0)
    p, w = offset + rng.gamma(2, 2, 300), rng.gamma(1, 1, 300)
    y = offset + rng.poisson(p - offset)
    table = pl.DataFrame({"p": p, "y": y, "w": w}).sort("p")
    for at, part in enumerate(table.iter_slices(70)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    model = ll.fit(table, "y", ll.Formula("p"), weights="w", loss="poisson")
    whole, parts = ll.evaluate(model, table), ll.evaluate(model, tmp_path)
    expected = {
        "rmse": sk.root_mean_squared_error(y, p, sample_weight=w),
        "r_squared": sk.r2_score(y, p, sample_weight=w),
        "actual_over_expected": (w @ y) / (w @ p),
        "gini": 2 * sk.roc_auc_score([0] * 300 + [1] * 300, [*p, *p], sample_weight=[*w, *(w * y)])
        - 1,
    }
    for found in (whole, parts):
        assert found.metrics == pytest.approx(expected, abs=1e-9)
        for name, ends in whole.intervals.items():
            assert found.intervals[name] == pytest.approx(ends)


@pytest.mark.parametrize("seed", [1, 5, 8])
def test_a_table_in_parts_gives_the_same_figures_by_group(seed, tmp_path):
    table = events(seed).with_columns(g=pl.int_range(400) // 150)
    for at, part in enumerate(table.iter_slices(90)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    model = ll.fit(table, "y", ll.Formula("p"), event="ill", weights="w")
    whole, parts = (ll.evaluate(model, one, by="g") for one in (table, tmp_path))
    assert list(parts.groups) == [0, 1, 2]
    for key, group in parts.groups.items():
        assert group.metrics == pytest.approx(expected_for(table.filter(g=key)), abs=1e-9)
        assert group.intervals["auc"] == pytest.approx(whole.groups[key].intervals["auc"])
    assert parts.cutoff(sensitivity=0.9) == whole.cutoff(sensitivity=0.9)
    assert parts.drift == pytest.approx(whole.drift)


def test_copies_give_the_intervals_of_the_expanded_table():
    table = events(4)
    copies = table[np.repeat(np.arange(400), table["w"].cast(int))]
    weighted, repeated = given(table, event="ill", copies="w"), given(copies, event="ill")
    for name, ends in repeated.intervals.items():
        assert weighted.intervals[name] == pytest.approx(ends)


def test_related_rows_do_not_narrow_the_intervals():
    table = events(2).with_columns(patient=pl.int_range(400))
    once, often = (
        ll.cross_validate(pl.concat([table] * times), "y", ll.Formula("1 - p"), group="patient")
        for times in (1, 6)
    )
    for name, ends in once.intervals.items():
        assert often.intervals[name] == pytest.approx(ends, abs=2e-3)


@pytest.mark.parametrize(("rows", "share", "gap"), [(150, 0.3, 1.0), (800, 0.05, 1.5)])
@pytest.mark.exhaustive
def test_intervals_cover_the_truth_95_times_in_100(rows, share, gap):
    rng = np.random.default_rng(0)

    def drawn():
        y = rng.random(rows) < share
        odds = special.logit(share) + gap * (rng.normal(gap * y) - gap / 2)
        return {"p": special.expit(odds), "y": y}

    truths = {"auc": stats.norm.cdf(gap / math.sqrt(2)), "calibration_slope": 1}
    truths |= {"calibration_intercept": 0, "calibration_in_the_large": 0, "actual_over_expected": 1}
    model = ll.fit(drawn(), "y", ll.Formula("p"))
    found = [ll.evaluate(model, drawn()).intervals for _ in range(600)]
    for name, truth in truths.items():
        covered = np.mean([one[name][0] <= truth <= one[name][1] for one in found])
        assert 0.925 <= covered <= 0.975, name


def test_what_the_rows_leave_undefined_is_none():
    model = ll.fit({"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}, "y")
    found = ll.evaluate(model, {"x": [1, 2], "y": ["no", "no"]})
    assert [name for name, one in found.metrics.items() if one is not None] == ["specificity"]
    perfect = ll.evaluate(model, {"x": [1, 4], "y": ["no", "yes"]})
    assert perfect.metrics["auc"] == 1 > 0.5 > perfect.intervals["auc"][0]
    assert perfect.metrics["calibration_slope"] is None
    json.dumps(found.describe(), allow_nan=False)


def test_out_of_fold_predictions_line_up_with_the_table():
    table = events(2).with_columns(y=pl.when(pl.int_range(400) % 50 > 0).then("y"))
    found = ll.cross_validate(table, "y", ll.Linear(), ignore="w", event="ill")
    rows = found.predictions
    assert rows.columns == ["prediction", "probability", "fold"]
    assert rows["fold"].is_null().to_list() == table["y"].is_null().to_list()
    for fold in range(1, 6):
        held = (rows["fold"] == fold).fill_null(False)
        model = ll.fit(table.filter(~held), "y", ll.Linear(), ignore="w")
        own = model.predict_proba(table.filter(held))[:, 0]
        assert rows.filter(held)["probability"].to_numpy() == pytest.approx(own, abs=1e-7)
    scored = table.with_columns(p=rows["probability"]).drop_nulls()
    assert found.metrics == pytest.approx(expected_for(scored), abs=1e-9)


def test_copies_in_several_folds_each_get_a_line():
    table = events(4)
    found = ll.cross_validate(table, "y", ll.Linear(), copies="w", event="ill")
    rows = found.predictions
    scored = table[rows["row"]].with_columns(p=rows["probability"], w=rows["weight"])
    assert found.metrics == pytest.approx(expected_for(scored), abs=1e-9)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_an_exposure_earns_no_r_squared(loss):
    years = np.arange(1.0, 101)
    table = {"years": years, "y": np.random.default_rng(0).poisson(50 * years)}
    result = ll.cross_validate(table, "y", ll.Constant(), loss=loss, exposure="years")
    assert result.metrics["r_squared"] is None and "R squared" not in str(result)
