"""With folds by time or group, no figure gains from the differences between the folds."""

import re

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics as sk

import leastloss as ll

DESIGNS = [{"time_order": "year"}, {"group": "year"}]


def trending(seed=0, rows=1800, signal=0.0):
    """The event gets commoner by the year, and x tells `signal` more."""
    rng = np.random.default_rng(seed)
    year, x = np.arange(rows) * 12 // rows, rng.normal(size=rows)
    y = rng.random(rows) < special.expit(-2.5 + 0.3 * year + signal * x)
    return pl.DataFrame({"year": year, "x": x, "p": special.expit(x - 1), "y": y * 1})


def by_fold(table, found):
    rows = table.with_columns(found.predictions).drop_nulls("fold")
    return [
        (one["y"].to_numpy(), one["probability"].to_numpy()) for one in rows.partition_by("fold")
    ]


def assert_guesses(found, events):
    figures = {name: found.metrics[name] for name in ("auc", "gini", "ks", "average_precision")}
    assert figures == pytest.approx({"auc": 0.5, "gini": 0, "ks": 0, "average_precision": events})
    assert found.metrics["calibration_slope"] is None


def share_of_events(found):
    counts = {label: sum(row.values()) for label, row in found.confusion.items()}
    return counts[1] / sum(counts.values())


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.long
def test_a_constant_ranks_nothing(design, weights, tmp_path):
    table = trending().with_columns(w=pl.col("p") + 0.1, side=pl.col("x") > 0)
    options = {"loss": "log", "weights": weights, "event": 1, **design}
    study = ll.study(table, "y", ll.Constant(), by="side", **options)
    for at, part in enumerate(table.iter_slices(500)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    study.model.save(tmp_path / "m.json")
    for found in (
        study.held_out,
        *study.held_out.groups.values(),
        study.model.with_cutoff(0.2).held_out,
        ll.load(tmp_path / "m.json").held_out,
        ll.cross_validate(tmp_path, "y", ll.Constant(), **options),
    ):
        assert_guesses(found, share_of_events(found))
        assert "only rows of the same fold" in " ".join(str(found).split())


@pytest.mark.parametrize("design", DESIGNS)
def test_figures_are_those_of_the_folds(design):
    table = trending(signal=1)
    found = ll.cross_validate(table, "y", ll.Linear(), features=["x"], event=1, **design)
    folds = by_fold(table, found)
    weights = [y.sum() * (1 - y).sum() / len(y) for y, _ in folds]
    auc = np.average([sk.roc_auc_score(*one) for one in folds], weights=weights)
    ks = np.mean([stats.ks_2samp(p[y == 1], p[y == 0]).statistic for y, p in folds])
    precision = np.average(
        [sk.average_precision_score(*one) for one in folds], weights=[len(y) for y, _ in folds]
    )
    y, p = map(np.concatenate, zip(*folds, strict=True))
    own = np.repeat(np.eye(5), [len(y) for y, _ in folds], axis=0)
    line = sm.GLM(y, np.column_stack([special.logit(p), own]), sm.families.Binomial())
    line = line.fit(cov_type="HC0")
    assert found.metrics["auc"] == pytest.approx(auc)
    assert found.metrics["calibration_slope"] == pytest.approx(line.params[0])
    assert ks - 0.05 < found.metrics["ks"] <= ks + 0.01
    assert precision - 0.02 < found.metrics["average_precision"] < precision
    if "time_order" in design:
        assert found.intervals["calibration_slope"] == pytest.approx(line.conf_int()[0])


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.long
def test_a_table_in_parts_gets_the_same_intervals(design, tmp_path):
    table = trending(signal=1)
    for at, part in enumerate(table.iter_slices(500)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    whole, parts = (
        ll.cross_validate(one, "y", ll.Linear(), features=["x"], **design)
        for one in (table, tmp_path)
    )
    for name, ends in whole.intervals.items():
        assert parts.intervals[name] == pytest.approx(ends, abs=1e-6)


def test_repeated_records_do_not_make_the_folds_differ(tmp_path, monkeypatch):
    monkeypatch.setattr("leastloss._workflows.held_out.in_parts.ROWS_FOR_CHARTS", 100)
    table = pl.concat([trending(rows=200, signal=1)] * 3)
    table.write_parquet(tmp_path / "all.parquet")
    whole, parts = (ll.cross_validate(one, "y", ll.Linear(), event=1) for one in (table, tmp_path))
    pooled = sk.roc_auc_score(table["y"], whole.predictions["probability"])
    assert whole.metrics["auc"] == pytest.approx(pooled) and "folds differ" not in str(whole)
    assert parts.intervals["auc"] == pytest.approx(whole.intervals["auc"])


def test_a_fold_may_lack_a_class():
    table = trending(signal=1).with_columns(y=pl.col("y") * (pl.col("year") < 10))
    options = {"time_order": "year", "loss": "log", "event": 1}
    constant = ll.cross_validate(table, "y", ll.Constant(), **options)
    assert_guesses(constant, share_of_events(constant))
    told = table.with_columns(p=0.1 + 0.8 * pl.col("y"))
    perfect = ll.cross_validate(told, "y", ll.Formula("p"), **options).metrics
    assert [perfect[name] for name in ("auc", "ks", "average_precision")] == pytest.approx([1] * 3)


def test_with_one_class_in_every_fold_nothing_is_ranked(tmp_path):
    table = trending().with_columns(y=pl.col("year") % 2)
    study = ll.study(table, "y", ll.Formula("p"), group="year", folds=12)
    assert study.held_out.metrics["auc"] is None
    assert "No fold has both outcomes" in " ".join(str(study).split())
    ll.report(study, tmp_path / "p.html")


@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson"])
def test_following_a_trend_explains_no_variance(loss):
    # The level falls and then stays, so each later constant is nearer than the pooled mean.
    year = np.arange(600) // 50
    y = np.where(year < 4, 20.0, 0) + np.random.default_rng(0).random(600)
    table = {"year": year, "y": y}
    assert (
        ll.cross_validate(table, "y", ll.Constant(), loss=loss, time_order="year").metrics[
            "r_squared"
        ]
        <= 0
    )
    table = {"year": year, "old": 10.0 * (year // 2), "y": 10.0 * (year // 2) + y % 1}
    found = ll.cross_validate(table, "y", ll.Formula("old + 0.5"), loss=loss, time_order="year")
    assert -0.05 < found.metrics["r_squared"] <= 0


def test_the_page_shows_no_gain_from_a_trend(tmp_path):
    def actual_by_decile(model_class):
        study = ll.study(trending(rows=12_000), "y", model_class, time_order="year", event=1)
        ll.report(study, tmp_path / "p.html")
        page = (tmp_path / "p.html").read_text("utf-8").partition(">Deciles")[2]
        rows = re.findall("<tr.*?</tr>", page.partition("</table>")[0], re.DOTALL)[1:]
        return [float(re.findall(r">([\d.]+)%<", row)[-2]) for row in rows]

    assert actual_by_decile(ll.Constant()) == []
    # It rises from fold to fold with the events, and within a fold it is noise.
    bands = actual_by_decile(ll.Formula("0.1 + FLOOR(year / 2) / 10 + p / 100"))
    assert len(bands) == 10 and max(bands) - min(bands) < 8


@pytest.mark.parametrize("design", [{"time_order": "year"}, {"group": "site"}])
@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.exhaustive
def test_intervals_hold_the_truth(design, signal):
    def drawn(seed, rows):
        table = trending(seed, rows, signal).with_columns(site=pl.int_range(rows) * 40 // rows)
        return ll.cross_validate(table, "y", ll.Formula("p"), event=1, **design)

    truths, found = drawn(0, 120_000).metrics, [drawn(seed, 900) for seed in range(1, 101)]
    truths["ks"] *= signal
    for name in ("auc", "ks", "average_precision", "calibration_slope", "calibration_intercept"):
        ends = np.array([one.intervals[name] for one in found])
        assert ((ends[:, 0] <= truths[name]) & (truths[name] <= ends[:, 1])).mean() >= 0.87, name
