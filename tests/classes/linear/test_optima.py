"""Linear models against plain solvers that share no code with them."""

import itertools
import json

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special

import leastloss as ll


def frame(x, y, weights=None):
    columns = {f"x{index}": column for index, column in enumerate(x.T)}
    return pl.DataFrame(columns | {"y": y, "w": np.ones(len(y)) if weights is None else weights})


def random_rows(seed, rows=None):
    rng = np.random.default_rng(seed)
    rows, columns = rows or int(rng.integers(3, 80)), int(rng.integers(1, 6))
    if seed % 2:  # Few values force ties.
        x, y = rng.integers(4, size=(rows, columns)) * 1.0, rng.integers(5, size=rows) * 1.0
    else:
        x = rng.normal(size=(rows, columns))
        y = x @ rng.normal(size=columns) + rng.standard_t(2, rows)
    if seed % 5 == 0:
        x = np.column_stack([x, x[:, 0] - 2 * x[:, -1]])
    return rng, x, y, rng.integers(1, 5, rows) * 1.0 if seed % 3 else np.ones(rows)


def least_loss(loss, design, y, weights, l1=None):
    shares, (rows, columns) = weights / weights.sum(), design.shape
    if loss == "squared":
        solution = np.linalg.lstsq(design * np.sqrt(shares)[:, None], y * np.sqrt(shares))[0]
        return shares @ (y - design @ solution) ** 2
    if loss == "worst_case":
        ones = np.ones((rows, 1))
        return optimize.linprog(
            np.eye(columns + 1)[-1],
            np.block([[design, -ones], [-design, -ones]]),
            np.concatenate([y, -y]),
            bounds=(None, None),
        ).fun
    under, over = (1, 1) if loss == "absolute" else (loss.level, 1 - loss.level)
    l1 = np.zeros(columns) if l1 is None else l1
    return optimize.linprog(
        np.concatenate([l1, l1, under * shares, over * shares]),
        A_eq=np.hstack([design, -design, np.eye(rows), -np.eye(rows)]),
        b_eq=y,
    ).fun


def check(certificate, least, unit=1.0):
    assert certificate.optimal, certificate
    assert certificate.objective / unit == pytest.approx(least, rel=1e-7, abs=1e-9)
    assert certificate.lower_bound / unit <= least + 1e-11
    assert certificate.tolerance / unit < 1e-6 * (least + 1)


@pytest.mark.parametrize("loss", ["squared", "absolute", ll.Quantile(0.9), "worst_case"], ids=str)
@pytest.mark.parametrize("seed", range(60))
def test_distances_at_any_scale(seed, loss):
    rng, x, y, weights = random_rows(seed)
    intercept = seed % 7 != 0
    least = least_loss(loss, np.column_stack([np.ones((len(y), int(intercept))), x]), y, weights)
    unit = 10.0 ** rng.integers(-9, 10)
    table = frame(x * 10.0 ** rng.integers(-9, 10, x.shape[1]), y * unit, weights)

    model = ll.fit(table, "y", ll.Linear(intercept=intercept), loss=loss, weights="w")

    check(model.certificate, least, unit**2 if loss == "squared" else unit)


def standardized(x, weights):
    centred = x - np.average(x, axis=0, weights=weights)
    spread = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    return np.column_stack([np.ones(len(x)), centred[:, spread > 1e-9] / spread[spread > 1e-9]])


def minimize_smooth(loss_and_gradient, penalized, l1, l2):
    """Splits each coefficient into two positive parts, so that the l1 term is smooth."""

    def objective(parts):
        plus, minus = np.split(parts, 2)
        b = plus - minus
        loss, gradient = loss_and_gradient(b)
        gradient = gradient + 2 * l2 * penalized * b
        value = loss + l1 * penalized @ (plus + minus) + l2 * penalized @ b**2
        return value, np.concatenate([gradient + l1 * penalized, l1 * penalized - gradient])

    start = np.zeros(2 * len(penalized))
    options = {"ftol": 1e-16, "gtol": 1e-12, "maxiter": 10_000}
    return optimize.minimize(
        objective, start, jac=True, bounds=[(0, None)] * len(start), options=options
    ).fun


@pytest.mark.parametrize(("l1", "l2"), [(0.05, 0), (0, 0.1), (0.02, 0.03), (5, 0)])
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.long
def test_penalized_distances(seed, l1, l2):
    _, x, y, weights = random_rows(seed)
    design, shares = standardized(x, weights), weights / weights.sum()
    penalized = 1.0 * (np.arange(design.shape[1]) > 0)
    table, spec = frame(x * 1e4 + 50, y, weights), ll.Linear(l1=l1, l2=l2)

    def squared(b):
        residuals = y - design @ b
        return shares @ residuals**2, -2 * design.T @ (shares * residuals)

    model = ll.fit(table, "y", spec, loss="squared", weights="w")
    check(model.certificate, minimize_smooth(squared, penalized, l1, l2))
    for loss in ("absolute", ll.Quantile(0.2)):
        model = ll.fit(table, "y", spec, loss=loss, weights="w")
        if l2 == 0:
            check(model.certificate, least_loss(loss, design, y, weights, l1 * penalized))
        else:
            descent = ll.fit(table, "y", spec, loss=loss, weights="w", optimizer="gradient")
            assert model.certificate.optimal
            assert (
                model.certificate.lower_bound
                <= descent.certificate.objective
                <= model.certificate.objective * 1.001
            )
    if l1 == 5:
        assert not any(model.describe()["coefficients"].values())


@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.02, 0), (0, 0.1), (0.01, 0.01)])
@pytest.mark.parametrize("seed", range(20))
def test_log_loss(seed, l1, l2):
    rng, x, _, weights = random_rows(seed, rows=90)
    classes = 2 + seed % 3
    y = (x[:, :1] * np.arange(classes) / 2 + rng.gumbel(size=(90, classes))).argmax(axis=1)
    y[:classes] = np.arange(classes)
    design, shares = standardized(x, weights), weights / weights.sum()
    free = 1 if classes == 2 else classes

    def log_loss(b):
        logs = special.log_softmax(
            np.column_stack([np.zeros((90, classes - free)), design @ b.reshape(free, -1).T]),
            axis=1,
        )
        errors = (np.exp(logs) - np.eye(classes)[y]) * shares[:, None]
        return -shares @ logs[np.arange(90), y], (errors[:, -free:].T @ design).ravel()

    least = minimize_smooth(log_loss, np.tile(1.0 * (np.arange(design.shape[1]) > 0), free), l1, l2)
    table = frame(x * 10.0 ** rng.integers(-9, 10, x.shape[1]), y, weights)

    model = ll.fit(table, "y", ll.Linear(l1=l1, l2=l2), loss="log", weights="w")

    check(model.certificate, least)
    assert -shares @ np.log(model.predict_proba(table)[np.arange(90), y]) == pytest.approx(
        model.certificate.loss
    )


def fewest_errors_in_the_plane(x, costs):
    """Some best line is, but for a slight turn, one through two of the points."""
    least = costs.sum(axis=0).min()
    for a, b in itertools.combinations(np.unique(x, axis=0), 2):
        for turn in (-1e-6, 1e-6):
            along = x @ ((b - a) @ np.array([[turn, 1], [-1, turn]]))
            for threshold in np.unique(along):
                above = (along > threshold) * 1
                least = min(
                    least,
                    costs[np.arange(len(x)), above].sum(),
                    costs[np.arange(len(x)), 1 - above].sum(),
                )
    return least


@pytest.mark.parametrize("miss", [1, 3])
@pytest.mark.parametrize("seed", range(10))
def test_fewest_mistakes(seed, miss):
    rng = np.random.default_rng(seed)
    x = rng.integers(5, size=(24, 2)) * 1.0 if seed % 2 else rng.standard_t(1, size=(24, 2))
    y = (x[:, 0] - x[:, 1] + 2 * rng.normal(size=24) > 0) * 1
    least = fewest_errors_in_the_plane(x, np.column_stack([miss * y, 1 - y]))
    table, loss = (
        frame(x * [1e-6, 1e6], y).drop("w"),
        "zero_one" if miss == 1 else ll.Costs({(1, 0): miss}),
    )

    model = ll.fit(table, "y", ll.Linear(), loss=loss)
    local = ll.fit(table, "y", ll.Linear(), loss=loss, optimizer="local")

    predicted = model.predict(table)
    assert (np.where(y, miss, 1) * (predicted != y)).sum() == model.certificate.total_loss == least
    assert model.certificate.optimal
    assert local.certificate.lower_bound <= least / 24 <= local.certificate.loss + 1e-12


def test_fewest_mistakes_among_three_classes():
    table = pl.DataFrame({"x": range(12), "y": list("aaabbcbbccac")})
    model = ll.fit(table, "y", ll.Linear(), loss="zero_one")
    assert model.certificate.total_loss == 2
    assert model.certificate.optimal
    assert model.certificate.scope == "every linear model with an intercept on 1 column"


@pytest.mark.parametrize("loss", ["absolute", ll.Quantile(0.05)], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_keeping_only_undecided_rows(seed, loss):
    rng, x, y, weights = random_rows(seed, rows=6000)
    x = np.column_stack([x, rng.random(6000) < 0.002])
    shares, design = weights / weights.sum(), np.column_stack([np.ones(6000), x])
    under, over = (1, 1) if loss == "absolute" else (0.05, 0.95)
    bounds = np.column_stack([-over * weights, under * weights])
    least = (
        -optimize.linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=bounds).fun
        / weights.sum()
    )
    check(ll.fit(frame(x, y, shares), "y", ll.Linear(), loss=loss, weights="w").certificate, least)


@pytest.mark.parametrize("loss", ["squared", "log", "absolute"])
@pytest.mark.parametrize("batch_size", [None, 16])
@pytest.mark.long
def test_gradient_descent_needs_no_tuning(loss, batch_size):
    _, x, y, weights = random_rows(2, rows=200)
    table = frame(x * 1e6 + 1e8, y > 0 if loss == "log" else y * 1e-5, weights)
    least = ll.fit(table, "y", ll.Linear(), loss=loss, weights="w").certificate.loss

    model = ll.fit(
        table,
        "y",
        ll.Linear(),
        loss=loss,
        weights="w",
        optimizer=ll.Gradient(batch_size=batch_size),
    )
    early = ll.fit(
        table,
        "y",
        ll.Linear(),
        loss=loss,
        weights="w",
        optimizer=ll.Gradient(batch_size=batch_size, max_epochs=1),
    )

    history = model.describe()["loss_history"]
    assert history[0] > min(history) == pytest.approx(model.certificate.loss)
    assert model.certificate.loss == pytest.approx(least, rel=1e-4)
    assert not early.certificate.optimal
    assert early.certificate.gap == pytest.approx(early.certificate.loss - least, rel=1e-3)


NIST_LIMITS = {
    "Norris": 14.1,
    "Pontius": 13.5,
    "NoInt1": 14.7,
    "NoInt2": 15,
    "Filip": 7.6,
    "Longley": 14.6,
    "Wampler2": 13.2,
}
NIST_LIMITS |= {f"Wampler{number}": 15 for number in (1, 3, 4, 5)}


@pytest.mark.parametrize("name", NIST_LIMITS)
def test_nist_certified_values(name, reference_data):
    certified = json.loads((reference_data / "nist" / "certified.json").read_text())[name]
    table = pl.read_csv(reference_data / "nist" / f"{name}.csv", infer_schema=False).cast(
        pl.Float64
    )
    if "x" in table:
        powers = {
            f"x{power}": table["x"].to_numpy() ** power
            for power in range(1, certified["degree"] + 1)
        }
        table = pl.DataFrame(powers | {"y": table["y"]})

    model = ll.fit(table, "y", ll.Linear(intercept=certified["intercept"]), loss="squared")

    described, first = model.describe(), int(not certified["intercept"])
    found = [described["intercept"], *described["coefficients"].values()][first:]
    assert found == pytest.approx(
        certified["coefficients"], rel=10 ** (1 - NIST_LIMITS[name]), abs=0
    )
    errors = [described["intercept_standard_error"], *described["standard_errors"].values()][first:]
    assert errors == pytest.approx(certified["standard_errors"], rel=1e-5, abs=1e-13)
    assert model.certificate.optimal


@pytest.mark.parametrize("loss", ["squared", "absolute", "log", "worst_case"])
@pytest.mark.long
def test_many_levels_stay_sparse_and_give_the_dense_optimum(loss):
    rng = np.random.default_rng(0)
    codes, x = np.arange(2800) % 700, rng.normal(size=2800)
    y = x + np.sin(codes) + rng.normal(size=2800)
    table = pl.DataFrame(
        {
            "shop": [f"s{code}" for code in codes],
            "region": [f"r{code % 7}" for code in codes],
            "x": x,
            "y": y > 0 if loss == "log" else y,
        }
    )
    spec = ll.Linear(l2=0.01 * (loss == "log"))

    model = ll.fit(table, "y", spec, loss=loss)
    dense = ll.fit(model.encode(table).with_columns(table["y"]), "y", spec, loss=loss)

    assert model.certificate.optimal
    assert model.certificate.objective == pytest.approx(dense.certificate.objective, rel=1e-7)
