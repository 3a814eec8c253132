"""Poisson, gamma and Tweedie loss, with and without an exposure."""

import decimal
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.metrics import mean_tweedie_deviance

import leastloss as ll
import oracles
from leastloss import _native
from problems import random_column
from runners import RUNNERS

POWERS = [1, 1.2, 1.7, 2]
CLASSES = [ll.Constant(), ll.Tree(max_depth=2, smoothing=1), ll.Linear(), ll.Additive(pairs=1)]


def policies(power=1, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    age, area = rng.integers(18, 80, rows), rng.choice(list("abc"), rows)
    years = rng.uniform(0.1, 2, rows).round(2)
    mean = years * np.exp(1 - age / 40 + (area == "b"))
    y = rng.poisson(mean) if power == 1 else rng.gamma(rng.poisson(2 * mean) + (power == 2), 70)
    return pl.DataFrame({"age": age, "area": area, "years": years, "y": y})


def exact_leaf(power, pairs, weights, smoothing, centre):
    """A leaf's least deviance in 60 digits. Each pair is an amount and its exposure."""
    with decimal.localcontext(prec=60):
        p = Decimal(power)
        rows = [
            (Decimal(y), Decimal(e), Decimal(w)) for (y, e), w in zip(pairs, weights, strict=True)
        ]
        rows += [(Decimal(centre), Decimal(1), Decimal(smoothing))] * bool(smoothing)
        rate = sum(w * y for y, _, w in rows) / sum(w * e for _, e, w in rows)

        def half(y, mean):
            if y == 0:
                return mean ** (2 - p) / (2 - p)
            if p in (1, 2):
                return y * (y / mean).ln() - y + mean if p == 1 else y / mean - (y / mean).ln() - 1
            return (
                y ** (2 - p) / (1 - p) / (2 - p)
                - y * mean ** (1 - p) / (1 - p)
                + mean ** (2 - p) / (2 - p)
            )

        return float(sum(2 * w * e * half(y / e, rate) for y, e, w in rows))


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("seed", range(14))
def test_trees_against_enumeration(seed, power, monkeypatch):
    rng = np.random.default_rng([seed, int(10 * power)])
    rows, is_awkward = int(rng.integers(6, 15 if power % 1 else 26)), seed % 3 == 2
    columns = [
        random_column(rng, rows, kind) for kind in ("number", rng.choice(["number", "category"]))
    ]
    years, weights = (rng.choice([0.25, 1, 1, 3], rows) for _ in range(2))
    y = rng.poisson(rng.choice([0.5, 4]), rows) + 0.5 * (power == 2)
    if is_awkward:
        y = [y + 1e6, y * 1e-20, y * 10.0 ** rng.integers(9, size=rows), y][rng.integers(4)]
        weights[0], years[1] = rng.choice([1, 1e-9, 1e8], 2)
    tree = ll.Tree(
        max_depth=2 + (rows < 11),
        min_leaf_rows=int(rng.choice([1, 1, 2])),
        smoothing=float(rng.choice([0, 0, 1])),
    )
    units = weights * years
    pseudo = tree.smoothing * units.sum() / rows, float(units @ (y / years) / units.sum())
    by_leaves = oracles.least_by_leaves(
        columns,
        [list(zip(y.tolist(), years.tolist(), strict=True))],
        weights.tolist(),
        power,
        tree.max_depth,
        tree.min_leaf_rows,
        leaf=lambda power, pairs, weights, *_: exact_leaf(power, pairs, weights, *pseudo),
    )
    least = min(by_leaves.values()) / weights.sum()
    table = {"a": columns[0], "b": columns[1], "y": y, "years": years, "w": weights}
    options = {
        "loss": ll.Tweedie(power),
        "exposure": "years",
        "weights": "w",
        "features": ["a", "b"],
    }

    for name in _native.instruction_sets():
        monkeypatch.setenv("LEASTLOSS_INSTRUCTION_SET", name)
        found = ll.fit(table, "y", tree, **options).certificate
        assert found.lower_bound <= least * (1 + 1e-9) + 1e-40
        assert found.optimal or is_awkward
        assert not found.optimal or found.objective == pytest.approx(least, rel=1e-6, abs=1e-28)
    for optimizer in ("greedy", "local", ll.Greedy(bins=4)):
        assert (
            ll.fit(table, "y", tree, optimizer=optimizer, **options).certificate.objective
            >= least * (1 - 1e-6) - 1e-28
        )


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("settings", [{}, {"min_leaf_rows": 25, "smoothing": 2}])
def test_the_sweep_finds_what_the_plain_search_does(
    power, settings, monkeypatch, search=_native.Search
):
    table, tree = policies(power).with_columns(noise=np.arange(400) * 37 % 61), ll.Tree(**settings)
    swept = ll.fit(table, "y", tree, loss=ll.Tweedie(power), exposure="years")
    monkeypatch.setattr(
        _native, "Search", lambda *given, **options: search(*given, **options, without=["sweeps"])
    )
    plain = ll.fit(table, "y", tree, loss=ll.Tweedie(power), exposure="years")
    assert swept.certificate.optimal
    assert swept.certificate.objective == pytest.approx(plain.certificate.objective, rel=1e-10)


def family_of(power):
    return sm.families.Poisson() if power == 1 else sm.families.Tweedie(var_power=power)


def real_table(power):
    """Doctors' visits from the RAND experiment, and hours in affairs from Fair (1978)."""
    if power == 1:
        frame = sm.datasets.randhie.load_pandas().data.rename(columns={"mdvis": "y"})[::5]
        return frame.assign(years=1 + frame["lpi"] / 4).drop(columns="lpi")
    frame = sm.datasets.fair.load_pandas().data.rename(
        columns={"affairs": "y", "yrs_married": "years"}
    )
    return frame[frame["y"] > 0] if power == 2 else frame


@pytest.mark.parametrize("power", POWERS)
def test_linear_models_match_statsmodels(power):
    frame = real_table(power).reset_index(drop=True)
    x, groups = sm.add_constant(frame.drop(columns=["y", "years"])), np.arange(len(frame)) // 7
    glm = sm.GLM(frame["y"] / frame["years"], x, family_of(power), var_weights=frame["years"])
    peer = glm.fit(scale="X2", tol=1e-14, tol_criterion="params")
    options = {"loss": ll.Tweedie(power), "exposure": "years"}

    model = ll.fit(frame, "y", ll.Linear(), **options)
    grouped = ll.fit(frame.assign(g=groups), "y", ll.Linear(), group="g", **options)

    table = model.to_table()
    assert model.certificate.optimal and ll.verify(model, frame).passed
    assert model.certificate.total_loss == pytest.approx(peer.deviance, rel=1e-9)
    assert model.describe()["dispersion"] == pytest.approx(peer.scale, rel=1e-7)
    expected = {
        "coefficient": peer.params,
        "standard_error": peer.bse,
        "robust_standard_error": glm.fit(cov_type="HC0", start_params=peer.params).bse,
        "rate_ratio_low": np.exp(peer.conf_int()[0]),
    }
    for name, values in expected.items():
        assert table[name].to_numpy() == pytest.approx(values.to_numpy(), rel=1e-7), name
    clustered = glm.fit(cov_type="cluster", cov_kwds={"groups": groups}, start_params=peer.params)
    assert grouped.to_table()["robust_standard_error"].to_numpy() == pytest.approx(
        clustered.bse.to_numpy(), rel=1e-7
    )
    assert "overdispersion" in str(model) and "groups of g" in " ".join(str(grouped).split())


@pytest.mark.parametrize("power", POWERS)
def test_an_unpenalized_additive_model_is_the_linear_model_on_its_bins(power):
    table = policies(power)
    x = pd.get_dummies(
        table.with_columns(
            age=pl.Series(np.digitize(table["age"], [30, 50], right=True).astype(str))
        ).to_pandas()[["age", "area"]],
        drop_first=True,
    )
    family, years = family_of(power), table["years"].to_numpy()
    peer = sm.GLM(
        table["y"].to_numpy() / years, sm.add_constant(x * 1.0), family, var_weights=years
    ).fit(tol=1e-13)
    steps = ll.Additive(l1=0, shapes="steps", cuts={"age": [30, 50]})
    model = ll.fit(table, "y", steps, loss=ll.Tweedie(power), exposure="years")
    assert model.certificate.gap < 1e-8 * model.certificate.loss
    assert model.certificate.lower_bound <= peer.deviance / len(table)
    assert model.predict(table) == pytest.approx(peer.fittedvalues.to_numpy() * years, rel=1e-5)


@pytest.mark.parametrize("power", [1, 1.5, 2])
@pytest.mark.parametrize("model_class", CLASSES, ids=lambda one: type(one).__name__)
@pytest.mark.long
def test_predictions_are_totals_everywhere(model_class, power, tmp_path):
    table = policies(power)
    ll.fit(table, "y", model_class, loss=ll.Tweedie(power), exposure="years").save(
        tmp_path / "m.json"
    )
    model = ll.load(tmp_path / "m.json")
    predicted, years = model.predict(table), table["years"].to_numpy()
    by_year = mean_tweedie_deviance(
        table["y"] / years, predicted / years, sample_weight=years, power=power
    )
    assert model.certificate.loss == pytest.approx(by_year * years.mean())
    assert model.predict(table.with_columns(years=1)) * table["years"].to_numpy() == pytest.approx(
        predicted
    )
    assert ll.evaluate(model, table).loss == pytest.approx(model.certificate.loss)
    assert ll.verify(model, table, search=True).passed
    assert not ll.verify(model, table.with_columns(years=1)).checks[0].passed
    assert "for each unit of years" in " ".join(str(model).split())
    for runner in sorted(RUNNERS, key=lambda one: "postgres" in one.__name__):  # That may skip.
        assert [row[0] for row in runner(model, table.drop("y"), False)] == pytest.approx(
            predicted, rel=1e-12
        )


@pytest.mark.parametrize("power", [1, 1.5, pytest.param(2, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("model_class", CLASSES, ids=lambda one: type(one).__name__)
@pytest.mark.long
def test_a_table_in_parts_gives_the_same_model(model_class, power, tmp_path):
    table = policies(power).with_columns(g=np.arange(400) % 31)
    for at, part in enumerate(table.iter_slices(150)):
        part.write_csv(tmp_path / f"{at}.csv")
    optimizer = ll.Greedy(bins=255) if isinstance(model_class, ll.Tree) else "auto"
    options = {"loss": ll.Tweedie(power), "exposure": "years", "optimizer": optimizer, "group": "g"}
    whole, parts = (
        ll.study(one, "y", model_class, choose=False, folds=2, **options)
        for one in (table, tmp_path)
    )
    assert parts.model.predict(tmp_path) == pytest.approx(whole.model.predict(table), rel=1e-6)
    assert parts.held_out.loss == pytest.approx(whole.held_out.loss, rel=1e-3)
    assert parts.model.show("rules") == whole.model.show("rules")


@pytest.mark.parametrize("power", [1, 1.5])
@pytest.mark.parametrize("model_class", [ll.Linear(), ll.Additive(l1=0, cuts={"age": [40]})])
def test_a_category_with_no_claims_is_proved_and_named(model_class, power):
    table = policies(power).with_columns(y=pl.col("y") * (pl.col("area") != "c"))
    options = {"loss": ll.Tweedie(power), "exposure": "years"}
    model, rest = (
        ll.fit(one, "y", model_class, **options)
        for one in (table, table.filter(pl.col("area") != "c"))
    )
    assert model.certificate.optimal and any("'area'" in note for note in model.notes)
    if isinstance(model_class, ll.Linear):  # Its prior keeps the rate above 0.
        assert 5e-4 < model.describe()["rate_ratios"]["area=c"]["ratio"] < 0.1
    else:
        rates = [model.predict(table.with_columns(area=pl.lit(one))).sum() for one in "ca"]
        assert 1e-6 < rates[0] / rates[1] < 0.1
        assert model.certificate.total_loss == pytest.approx(rest.certificate.total_loss, rel=0.05)


def test_smoothing_keeps_a_leaf_without_claims_above_zero():
    table = {"x": [0, 0, 1, 1], "years": [1, 1, 1, 1], "y": [0, 0, 3, 5]}
    plain, smoothed = (
        ll.fit(table, "y", ll.Tree(smoothing=one), exposure="years") for one in (0, 1)
    )
    assert smoothed.predict(table) == pytest.approx([2 / 3, 2 / 3, 10 / 3, 10 / 3])
    assert "exactly 0" in plain.notes[0]
    assert ll.evaluate(plain, table | {"y": [1, 0, 3, 5]}).zero_probability_rows == 1
    assert (
        ll.select(policies(), "y", up_to="tree", exposure="years", folds=2).best.describe()[
            "settings"
        ]["smoothing"]
        == 1
    )


def test_exposure_alone_is_no_signal():
    rng = np.random.default_rng(0)
    years = rng.uniform(0.05, 5, 300)
    table = {"a": rng.normal(size=300), "years": years, "y": rng.poisson(years)}
    assert (
        ll.select(table, "y", up_to=ll.Linear(), exposure="years").best.describe()["class"]
        == "constant"
    )


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"y": [1, -2, 3]}, {}, "'y' is -2 on row 2"),
        ({"years": [1, 1, 0]}, {}, "exposure on row 3 is 0, but 'y' is 3"),
        ({"years": [1, -1, 1]}, {}, "exposure on row 2 is -1"),
        ({"years": [1, None, 1]}, {}, "exposure on row 2 is missing"),
        ({"y": [1, 0, 3]}, {"loss": "gamma"}, "'y' is 0 on row 2"),
        ({"y": ["a", "b", "a"]}, {}, "holds classes"),
        ({}, {"loss": "squared"}, "An exposure works with"),
        ({}, {"exposure": "y"}, "both a target and the exposure"),
        ({}, {"exposure": "year"}, "year"),
    ],
)
def test_bad_rows_are_named(changes, options, message):
    table = {"x": [1, 2, 3], "years": [1, 1, 1], "y": [1, 2, 3]} | changes
    with pytest.raises(ll.InputError, match=message):
        ll.fit(table, "y", ll.Linear(), **{"exposure": "years"} | options)


def test_no_exposure_and_no_claims_is_left_out_and_predicts_nothing():
    table = {"years": [2, 0, 2], "y": [1, 0, 3]}
    model = ll.fit(table, "y", ll.Constant(), exposure="years")
    assert model.notes == ["Left out 1 row of exposure 0."]
    assert model.predict(table).tolist() == [2, 0, 2]
    with pytest.raises(ll.InputError, match="needs the exposure 'years'"):
        model.predict({"y": [1]})


@pytest.mark.parametrize("power", [0, 0.5, 3, float("nan"), "1.5", True])
def test_other_powers_are_refused(power):
    with pytest.raises(ll.InputError, match="from 1"):
        ll.Tweedie(power)


@pytest.mark.parametrize("model", ["tree", "linear", "additive"])
@pytest.mark.long
def test_the_commands(model, run, tmp_path):
    policies().write_csv(tmp_path / "t.csv")
    flags = "--exposure", "years", "--power", 1.5, "--monotone", "age=falling", "--cv", 2
    fitted = run(
        "fit",
        "t.csv",
        "--target",
        "y",
        "--model",
        model,
        *flags,
        "-o",
        "m.json",
        "--report",
        "p.html",
    )
    assert "Tweedie" in fitted.stdout and "never rises as age rises" in (
        tmp_path / "p.html"
    ).read_text("utf-8")
    scored = pl.read_csv(run("predict", "m.json", "t.csv", "--explain").stdout.encode())
    assert scored["prediction"].to_numpy() == pytest.approx(ll.load("m.json").predict("t.csv"))
    run("verify", "m.json", "t.csv")
