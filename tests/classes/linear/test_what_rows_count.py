"""Weights, copies and exposure in linear models."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal

import leastloss as ll

LOSSES = {"squared": "squared", "log": "log", "poisson": "poisson", "tweedie": ll.Tweedie(1.5)}
CLASSES = {"plain": ll.Linear(), "l1": ll.Linear(l1=0.01), "l2": ll.Linear(l2=0.05)}
FEATURES = ["x", "area"]
pytestmark = pytest.mark.filterwarnings("ignore:cov_type not fully supported")


def policies(loss, seed=0, rows=240, is_awkward=False):
    rng = np.random.default_rng(seed)
    x, years = rng.normal(size=rows), rng.uniform(0.1, 2, rows)
    area = rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1])
    claims = rng.poisson(years * np.exp(x / 2))
    if is_awkward:  # A separated level, and gaps.
        claims[area == "c"], x[::9] = 0, np.nan
    amounts = rng.gamma(2 * claims + (loss == "gamma"), 50)
    y = {"log": 1 * (claims > 0), "poisson": claims}.get(loss, amounts)
    others = {"w": rng.uniform(0.5, 4, rows), "n": rng.integers(1, 4, rows), "years": years}
    site = np.arange(rows) % 40
    return pl.DataFrame({"x": x, "area": area, "y": y, "site": site} | others).fill_nan(None)


def fitted(table, model_class, loss, **options):
    return ll.fit(
        table, "y", model_class, loss=LOSSES.get(loss, loss), features=FEATURES, **options
    )


def assert_same(one, other):
    assert_frame_equal(one.to_table(), other.to_table(), rel_tol=1e-6, abs_tol=1e-9)
    assert one.certificate.objective == pytest.approx(other.certificate.objective, rel=1e-8)
    assert one.describe().get("dispersion") == pytest.approx(other.describe().get("dispersion"))
    assert one.certificate.optimal and one.certificate.scope == other.certificate.scope


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.long
def test_scaling_the_weights_changes_nothing(seed, loss, kind):
    table = policies(loss, seed, is_awkward=seed % 2)
    models = [
        fitted(table.with_columns(w=pl.col("w") * scale), CLASSES[kind], loss, weights="w")
        for scale in (1, 1e-6, 1e7)
    ]
    for other in models[1:]:
        assert_same(models[0], other)
        assert other.notes == models[0].notes


@pytest.mark.parametrize("options", [{}, {"group": "site"}, {"weights": "w"}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.long
def test_copies_give_the_expanded_tables_fit_and_errors(seed, loss, options):
    table = policies(loss, seed, is_awkward=seed % 2)
    expanded = table[np.repeat(np.arange(len(table)), table["n"])]
    options = options | {"exposure": "years"} if loss in ("poisson", "tweedie") else options
    assert_same(
        fitted(table, ll.Linear(), loss, copies="n", **options),
        fitted(expanded, ll.Linear(), loss, **options),
    )


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.long
def test_splitting_a_record_changes_no_coefficient(seed, loss, kind):
    table = policies(loss, seed, is_awkward=seed % 2)
    is_split = (pl.col("area") == "b") | (pl.col("x") > 0).fill_null(True)
    share = 0.3 if loss == "gamma" or seed % 4 == 1 else 1.0  # Of the target, for the first piece.
    pieces = [
        table.filter(is_split).with_columns(years=pl.col("years") * years, y=pl.col("y") * part)
        for years, part in ((0.3, share), (0.7, 1 - share))
    ]
    split = pl.concat([table.filter(~is_split), *pieces], how="vertical_relaxed")
    whole, other = (
        fitted(one, CLASSES[kind], loss, exposure="years", weights="w") for one in (table, split)
    )
    expected = whole.to_table()["coefficient"].to_numpy()
    assert other.to_table()["coefficient"].to_numpy() == pytest.approx(expected, rel=1e-6, abs=1e-8)
    assert other.certificate.optimal and ll.verify(other, split, search=True).passed


def peer_of(table, loss, weights, rates):
    x = np.column_stack([np.ones(len(table)), table["x"], *(table["area"] == one for one in "bc")])
    if loss == "squared":
        return sm.WLS(rates, x, weights)
    family = sm.families.Binomial()
    if loss != "log":
        power = {"poisson": 1, "tweedie": 1.5, "gamma": 2}[loss]
        family = sm.families.Poisson() if power == 1 else sm.families.Tweedie(var_power=power)
    return sm.GLM(rates, x, family, var_weights=weights)


@pytest.mark.parametrize(
    ("loss", "exposure"),
    [(one, None) for one in (*LOSSES, "gamma")] + [("tweedie", "years"), ("gamma", "years")],
)
def test_weighted_fits_and_errors_match_statsmodels(loss, exposure):
    table = policies(loss, rows=600)
    years = table["years"].to_numpy() if exposure else 1
    peer = peer_of(table, loss, table["w"].to_numpy() * years, table["y"].to_numpy() / years)
    precise = {} if loss == "squared" else {"tol": 1e-13, "tol_criterion": "params"}
    plain = peer.fit(**precise, **{"scale": "X2"} if loss == "poisson" else {})
    robust = peer.fit(cov_type="HC1" if loss == "squared" else "HC0", **precise)
    by_site = peer.fit(cov_type="cluster", cov_kwds={"groups": table["site"].to_numpy()}, **precise)

    terms, grouped = (
        fitted(table, ll.Linear(), loss, weights="w", exposure=exposure, group=one)
        .to_table()
        .filter(status="fitted")
        for one in (None, "site")
    )

    assert terms["coefficient"].to_numpy() == pytest.approx(plain.params, rel=1e-6)
    expected = (robust if loss == "log" else plain).bse
    assert terms["standard_error"].to_numpy() == pytest.approx(expected, rel=1e-5)
    assert terms["robust_standard_error"].to_numpy() == pytest.approx(robust.bse, rel=1e-5)
    assert grouped["robust_standard_error"].to_numpy() == pytest.approx(by_site.bse, rel=1e-5)
    if loss != "squared":
        ends = terms.select(one for one in terms.columns if one.endswith(("_low", "_high")))
        assert ends[:2].to_numpy() == pytest.approx(np.exp(robust.conf_int()[:2]), rel=1e-5)


def test_averages_of_claims_are_real_rows():
    rng = np.random.default_rng(0)
    claims, x = 1 + rng.poisson(4, 300), rng.normal(size=300)
    table = {"x": x, "claims": claims, "y": rng.gamma(claims, 1000 / claims)}
    described = ll.fit(table, "y", ll.Linear(), loss="gamma", weights="claims").describe()
    for key in ("standard_errors", "robust_standard_errors"):
        assert described[key]["x"] == pytest.approx(1500**-0.5, rel=0.15)
