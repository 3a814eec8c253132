"""Credibility in linear models, against known cases, a mixed model and a known variance."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize

import leastloss as ll

BY_AREA = ll.Linear(credibility=["area"])


def claims(seed, rows=20_000, areas=400, deviation=0.3):
    rng = np.random.default_rng(seed)
    sizes, effects = rng.lognormal(0, 1.5, areas), rng.normal(0, deviation, areas)
    area, x = rng.choice(areas, rows, p=sizes / sizes.sum()), rng.normal(size=rows)
    years, rates = rng.uniform(0.1, 1, rows), np.exp(effects[area] + 0.3 * x - 1)
    table = {"area": [f"a{one}" for one in area], "x": x, "years": years}
    return pl.DataFrame(table | {"y": rng.poisson(rates * years)}), area, effects


def test_the_variance_is_remls():
    table = {"area": list("aabbcc"), "y": [1.0, 3, 4, 6, 10, 12]}
    model = ll.fit(table, "y", BY_AREA)
    assert model.describe()["credibility_variances"] == {"area": pytest.approx(20, rel=1e-5)}
    assert model.predict({"area": list("abcz")}) == pytest.approx(
        [2.19, 5.048, 10.762, 6], abs=5e-4
    )
    terms = model.to_table()
    expected = np.array([[2, raw, 20 / 21] for raw in (-4, -1, 5)])
    assert terms["exposure", "raw", "credibility"][1:].to_numpy() == pytest.approx(expected, 1e-5)
    assert terms["standard_error"][0] == pytest.approx(7**0.5, rel=1e-5)
    assert model.certificate.optimal and ll.verify(model, table, search=True).passed


def test_levels_that_differ_by_chance_get_the_mean(tmp_path):
    table = {"area": list("aabbcc"), "y": [1.0, 9, 2, 10, 3, 8]}
    model = ll.fit(table, "y", BY_AREA)
    assert model.predict(table) == pytest.approx([5.5] * 6)
    assert "no_credibility" in [one.code for one in model.notes]
    model.save(tmp_path / "model.json")
    assert ll.verify(ll.load(tmp_path / "model.json"), table, search=True).passed


def test_two_crossed_columns_match_a_direct_reml():
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(12, size=90), rng.integers(6, size=90), rng.normal(size=90)
    y, w = rng.normal(size=12)[a] + rng.normal(size=6)[b] + x + rng.normal(size=90), 1 + a % 3
    design = np.column_stack([x**0, x])

    def criterion(logs):
        first, second, noise = np.exp(logs)
        spread = first * (a == a[:, None]) + second * (b == b[:, None]) + np.diag(noise / w)
        inverse = np.linalg.inv(spread)
        information = design.T @ inverse @ design
        left = y - design @ np.linalg.solve(information, design.T @ inverse @ y)
        return (
            np.linalg.slogdet(spread)[1] + np.linalg.slogdet(information)[1] + left @ inverse @ left
        )

    expected = np.exp(optimize.minimize(criterion, np.zeros(3)).x[:2])
    table = {"a": a, "b": b, "x": x, "w": 7 * w, "y": y}
    columns = dict.fromkeys("ab", "categorical")
    model = ll.fit(table, "y", ll.Linear(credibility=["a", "b"]), weights="w", columns=columns)
    found = model.describe()["credibility_variances"]
    assert [found["a"], found["b"]] == pytest.approx(expected, rel=1e-3)
    assert model.certificate.optimal and ll.verify(model, table, search=True).passed


@pytest.mark.parametrize("seed", range(5))
def test_the_error_is_near_that_of_an_oracle_who_knows_the_variance(seed):
    table, area, effects = claims(seed)
    model = ll.fit(table, "y", BY_AREA, loss="poisson", exposure="years")
    _, x, years, y = (one.to_numpy() for one in table)

    def posterior(b):
        scores = b[0] + b[1] * x + b[2:][area]
        left = years * np.exp(scores) - y
        value = np.sum(left - y * scores) + b[2:] @ b[2:] / 0.18
        return value, np.array(
            [left.sum(), left @ x, *(np.bincount(area, left, 400) + b[2:] / 0.09)]
        )

    oracle = optimize.minimize(posterior, np.zeros(402), jac=True, method="L-BFGS-B", tol=1e-12).x
    every = pl.DataFrame({"area": [f"a{one}" for one in range(400)], "x": 0.0, "years": 1.0})
    own, best = np.log(model.predict(every)), oracle[0] + oracle[2:]
    assert np.mean((own - effects + 1) ** 2) < 1.05 * np.mean((best - effects + 1) ** 2)
    assert model.certificate.optimal and str(model).count("\n") < 45
    assert "standard deviation between them" in " ".join(str(model).split())


@pytest.mark.parametrize(
    ("loss", "settings"),
    [("log", {}), ("gamma", {}), (ll.Tweedie(1.5), {"l1": 0.01}), ("squared", {"l2": 0.1})],
)
@pytest.mark.long
def test_copies_and_parts_give_the_same_proved_model(loss, settings, tmp_path):
    table = claims(1, 600, 25, 0.8)[0].drop("years").with_columns(n=1 + pl.int_range(600) % 2)
    y = pl.col("y").clip(0, 1) if loss == "log" else pl.col("y") + 0.5 * (loss == "gamma")
    table, spec = table.with_columns(y=y), ll.Linear(credibility=["area"], **settings)
    expanded = table[np.repeat(np.arange(600), table["n"])].drop("n")
    for at, part in enumerate(expanded.iter_slices(450)):
        part.write_csv(tmp_path / f"{at}.csv")
    model, other = (
        ll.fit(table, "y", spec, loss=loss, copies="n"),
        ll.fit(tmp_path, "y", spec, loss=loss),
    )
    assert model.describe()["credibility_variances"]["area"] > 0
    assert other.certificate.objective == pytest.approx(model.certificate.objective, rel=1e-5)
    assert model.certificate.optimal and ll.verify(model, table, search=True).passed


def test_poisson_loss_on_amounts_does_not_take_them_for_counts():
    table = claims(0, 4000, 60)[0]
    counts, amounts = (
        ll.fit(one, "y", BY_AREA, loss="poisson", exposure="years").to_table()["credibility"][1:61]
        for one in (table, table.with_columns(y=1000 * pl.col("y")))
    )
    assert amounts.to_list() == pytest.approx(counts.to_list(), abs=0.05)
