"""Separated outcomes get finite, modest estimates, and a proof of what was solved."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import optimize, special

import leastloss as ll
from leastloss.sklearn import LinearClassifier

KINDS = ("level", "reference", "number", "sum", "gap", "twin gaps", "nested gaps", "classes")


def separated(kind, seed=0, rows=120):
    rng = np.random.default_rng(seed)
    x, z, u = rng.normal(size=(3, rows))
    area = rng.choice(list("abcd"), rows, p=[0.5, 0.25, 0.15, 0.1])
    y = 1 * (x + rng.logistic(size=rows) > 0)
    if kind in ("level", "reference"):
        y[area == "da"[kind == "reference"]] = 0
    elif kind in ("number", "sum"):
        y = 1 * (x + z * (kind == "sum") > 0)
    elif kind == "classes":
        y += rng.random(rows) < 0.4
        y[(area == "d") & (y == 2)] = 0
    else:
        y[:2], z[:2] = 1, np.nan
        u[: 2 * (kind == "twin gaps")] = np.nan
        if kind == "nested gaps":  # Only the two rows that lack z alone are separated.
            z[2:30] = u[2:30] = np.nan
    return pl.DataFrame({"x": x, "z": z, "u": u, "area": area, "y": y}).fill_nan(None)


def posterior_mode(model, table, poisson=False, rising=()):
    """The least objective under the documented prior, on the terms that the model names."""
    encoded, y = model.encode(table), table["y"].to_numpy()
    x = np.column_stack([np.ones(len(y)), encoded.to_numpy()])
    scales = np.where(np.isin(x, (0, 1)).all(axis=0), 1, 2 * x.std(axis=0))
    has_prior = np.isin(["", *encoded.columns], list(model.describe()["prior_standard_deviations"]))
    precisions, classes = has_prior * (scales / 2.5) ** 2, 1 if poisson else y.max() + 1

    def objective(flat):
        b = flat.reshape(classes, -1)
        if poisson:
            means = np.exp(x @ b[0])
            deviance = 2 * (special.xlogy(y, y / means) - y + means).sum()
            return deviance + precisions @ b[0] ** 2, 2 * (means - y) @ x + 2 * precisions * b[0]
        logs, centred = special.log_softmax(x @ b.T, axis=1), b - b.mean(axis=0)
        gradient = (np.exp(logs) - np.eye(classes)[y]).T @ x + 2 * precisions * centred
        return (centred**2 @ precisions).sum() - logs[np.arange(len(y)), y].sum(), gradient.ravel()

    bounds = [(None, None)] * (classes * x.shape[1])
    for name in rising:
        at = 1 + encoded.columns.index(name)
        bounds[at], bounds[at + x.shape[1]] = (0, 0), (0, None)
    options = {"ftol": 0, "gtol": 1e-9}
    found = optimize.minimize(
        objective, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options
    )
    return found.fun / len(y)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.long
def test_the_fit_is_the_posterior_mode(seed, kind, tmp_path):
    table = separated(kind, seed)
    ll.fit(table, "y", ll.Linear(), loss="log").save(tmp_path / "model.json")
    model = ll.load(tmp_path / "model.json")

    least, certificate = posterior_mode(model, table), model.certificate
    assert certificate.optimal and certificate.lower_bound <= least + 1e-12
    assert certificate.objective == pytest.approx(least, rel=1e-7)
    assert certificate.penalty > 0 and "normal prior" in certificate.scope
    terms = model.to_table()
    assert terms["coefficient"].abs().max() < 7
    shrunk = terms.filter(pl.col("term").is_in(list(model.describe()["prior_standard_deviations"])))
    assert shrunk["standard_error"].is_null().all()
    assert "A weak normal prior shrinks" in " ".join(str(model).split())
    assert ll.verify(model, table, search=True).passed


@pytest.mark.parametrize("kind", ["gap", "twin gaps", "nested gaps"])
def test_a_blank_moves_a_risk_modestly_and_is_flagged(kind):
    table = separated(kind)
    model, whole = ll.fit(table, "y", ll.Linear()), table[30:]
    blanked = whole.with_columns(z=pl.lit(None, pl.Float64))
    before, after = (special.logit(model.predict_proba(one)[:, 1]) for one in (whole, blanked))
    assert np.abs(after - before).max() < 4
    assert all("z" in one for one in model.flags(blanked))
    assert all(name.endswith("missing") for name in model.describe()["prior_standard_deviations"])
    turned = ll.fit(table[table.columns[::-1]], "y", ll.Linear())
    assert turned.predict_proba(blanked) == pytest.approx(model.predict_proba(blanked), rel=1e-6)


def test_held_out_it_beats_the_constant():
    rng = np.random.default_rng(1)
    x, labs = 2 * rng.normal(size=200), rng.normal(size=(8, 200))
    labs[rng.random((8, 200)) < 0.015] = np.nan
    table = {f"lab{at}": one for at, one in enumerate(labs)}
    result = ll.cross_validate(table | {"x": x, "y": x > rng.logistic(size=200)}, "y", ll.Linear())
    assert result.loss < 0.9 * result.baseline_loss


def test_a_finite_but_absurd_estimate_is_shrunk_too():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=200), [-22, -4])
    y = np.append(x[:200] > rng.logistic(size=200) / 1.5, [False, True])
    table = {"x": x, "flag": np.arange(202) >= 200, "y": y}
    plain = sm.Logit(y, np.column_stack([np.ones(202), x, table["flag"]])).fit(disp=0, maxiter=99)
    assert plain.params[2] > 15
    assert ll.fit(table, "y", ll.Linear()).describe()["coefficients"]["flag"] < 7


@pytest.mark.parametrize("kind", ["level", "reference"])
def test_a_level_with_no_claims(kind):
    table = separated(kind).with_columns(y=pl.col("y") * (1 + (pl.col("u") > 0)))
    model = ll.fit(table, "y", ll.Linear(), loss="poisson")
    assert model.certificate.optimal and ll.verify(model, table, search=True).passed
    assert model.certificate.objective == pytest.approx(posterior_mode(model, table, True), 1e-7)
    rates = [
        ll.fit(
            table.with_columns(y=pl.col("y") * unit), "y", ll.Linear(), loss=ll.Tweedie(1.5)
        ).predict(table)
        / unit
        for unit in (1, 1e6)
    ]
    assert rates[0] == pytest.approx(rates[1], rel=1e-6) and rates[0].min() > 5e-4


def test_counts_that_are_fitted_exactly():
    table = {"area": list("aabbc"), "y": [5, 5, 0, 0, 2]}
    model = ll.fit(table, "y", ll.Linear(), loss="poisson")
    assert model.certificate.optimal and 0.05 < model.predict({"area": "b"})[0] < 1


@pytest.mark.parametrize("kind", ["level", "sum", "twin gaps"])
def test_with_directions(kind):
    table = separated(kind).with_columns(u=-pl.col("u"))
    model = ll.fit(table, "y", ll.Linear(monotone={"x": "rising", "u": "rising"}))
    assert model.certificate.optimal and ll.verify(model, table, search=True).passed
    least = posterior_mode(model, table, rising=["x", "u"])
    assert model.certificate.objective == pytest.approx(least, rel=1e-7)


def test_a_direction_that_rules_separation_out_needs_no_prior():
    table = {"x": [1, 2, 3, 4], "y": [1, 1, 0, 0]}
    model = ll.fit(table, "y", ll.Linear(monotone={"x": "rising"}))
    assert model.certificate.optimal and model.certificate.penalty == 0


@pytest.mark.parametrize("kind", ["nested gaps", "number", "classes"])
@pytest.mark.long
def test_every_way_to_fit_agrees(kind, tmp_path):
    table = separated(kind)
    for at, part in enumerate(table.iter_slices(70)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    estimator = LinearClassifier().fit(table.drop("y"), table["y"].to_numpy())
    certificates = [
        ll.fit(tmp_path, "y", ll.Linear(), loss="log").certificate,
        ll.fit(table, "y", ll.Linear(), loss="log", optimizer="gradient").certificate,
        estimator.certificate_,
    ]
    expected = ll.fit(table, "y", ll.Linear(), loss="log").certificate
    for one in certificates:
        assert one.objective == pytest.approx(expected.objective, rel=1e-6)
        assert one.scope == expected.scope


def test_verify_sees_an_edited_prior(tmp_path):
    table, path = separated("level"), tmp_path / "model.json"
    ll.fit(table, "y", ll.Linear()).save(path)
    assert path.read_text().count("2.5\n") == 1
    path.write_text(path.read_text().replace("2.5\n", "25.0\n"))
    assert not ll.verify(ll.load(path), table).passed
