"""Signs on coefficients, against general solvers that share nothing with ours."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special

import leastloss as ll

LOSSES = {
    "squared": "squared",
    "log": "log",
    "poisson": "poisson",
    "gamma": "gamma",
    "absolute": "absolute",
    "quantile": ll.Quantile(0.8),
    "worst_case": "worst_case",
}


def smooth_cost(loss, y, scores):
    if loss == "squared":
        return np.square(y - scores), 2 * (scores - y)
    if loss == "log":
        return np.logaddexp(0, scores) - y * scores, special.expit(scores) - y
    means = np.exp(scores.clip(-50, 50))
    if loss == "gamma":
        return 2 * (y / means - np.log(y / means) - 1), 2 * (1 - y / means)
    return 2 * (special.xlogy(y, y / means) - y + means), 2 * (means - y)


def least_objective(loss, x, y, signs, l1, l2):
    """Each coefficient is a part above 0 less a part below it."""
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    x = np.hstack([np.ones((len(y), 1)), x[:, signs >= 0], -x[:, signs <= 0]])
    rows, width = x.shape
    bounds, is_slope = [(None, None)] + [(0, None)] * (width - 1), np.arange(width) > 0
    if loss == "worst_case":
        ones = np.ones((rows, 1))
        limits = np.block([[x, -ones], [-x, -ones]]), np.append(y, -y)
        return optimize.linprog(np.eye(width + 1)[-1], *limits, bounds=[*bounds, (0, None)]).fun
    if loss in ("absolute", "quantile"):
        prices = np.repeat([1, 1] if loss == "absolute" else [0.8, 0.2], rows) / rows
        matrix = np.hstack([x, np.eye(rows), -np.eye(rows)])
        return optimize.linprog(
            np.append(l1 * is_slope, prices),
            A_eq=matrix,
            b_eq=y,
            bounds=bounds + [(0, None)] * 2 * rows,
        ).fun

    def objective(b):
        costs, slopes = smooth_cost(loss, y, x @ b)
        return costs.mean() + (l1 * b + l2 * b * b) @ is_slope, slopes @ x / rows + (
            l1 + 2 * l2 * b
        ) * is_slope

    options = {"ftol": 0, "gtol": 1e-11}
    return optimize.minimize(
        objective, np.zeros(width), jac=True, bounds=bounds, options=options
    ).fun


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(16))
def test_against_a_general_solver(seed, loss):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(80, 6)) @ (np.eye(6) + rng.normal(size=(6, 6)) / 3) * 4).round() / 4
    if seed % 4 == 1:
        x[:, 5] = x[:, 0] + x[:, 1] * (seed % 8 == 1)
    score = x @ rng.normal(size=6) / 5
    y = {
        "log": 1 * (score > rng.logistic(size=80)),
        "poisson": rng.poisson(np.exp(score)),
        "gamma": rng.gamma(2, np.exp(score)),
    }.get(loss, score + rng.normal(size=80))
    signs = np.append(rng.choice([-1, 1], 2), rng.choice([-1, 0, 1], 4))
    l1 = 0.02 * (seed % 4 == 2 and loss != "worst_case")
    l2 = 0.05 * (seed % 8 == 3 and loss in ("squared", "log", "poisson", "gamma"))
    least = least_objective(loss, x, y, signs, l1, l2)
    moved = x * 2.0 ** rng.integers(-20, 20, 6)
    table = {f"x{at}": one for at, one in enumerate(moved.T)} | {"y": y}
    monotone = {
        f"x{at}": ["falling", "rising"][int(one > 0)] for at, one in enumerate(signs) if one
    }

    model = ll.fit(table, "y", ll.Linear(monotone=monotone, l1=l1, l2=l2), loss=LOSSES[loss])

    assert model.certificate.optimal and model.certificate.lower_bound <= least + 1e-10
    assert model.certificate.objective == pytest.approx(least, rel=1e-7)
    assert (signs * list(model.describe()["coefficients"].values()) >= 0).all()
    assert ll.verify(model, table).passed


@pytest.mark.parametrize("loss", ["squared", "absolute", "worst_case"])
@pytest.mark.parametrize("directions", list(itertools.product(["rising", "falling"], repeat=2)))
@pytest.mark.long
def test_columns_that_differ_only_in_their_last_digits(directions, loss):
    rng = np.random.default_rng(0)
    start, wait = 1.7e9 + rng.integers(10**8, size=60), rng.integers(60, size=60)
    table = {"start": start, "end": start + wait, "y": wait + rng.normal(size=60)}
    monotone = dict(zip(("start", "end"), directions, strict=True))
    model = ll.fit(table, "y", ll.Linear(monotone=monotone), loss=loss)
    allowed = [["start"], ["end"], ["start", "end"]]
    fits = [ll.fit(table, "y", ll.Linear(), loss=loss, features=one) for one in allowed]
    turns = {name: 1 if one == "rising" else -1 for name, one in monotone.items()}
    feasible = [
        one
        for one in fits
        if all(turns[name] * b >= 0 for name, b in one.describe()["coefficients"].items())
    ]
    least = min(
        one.certificate.loss for one in [*feasible, ll.fit(table, "y", ll.Constant(), loss=loss)]
    )
    assert model.certificate.lower_bound <= least * (1 + 1e-9)
    assert (
        model.certificate.loss == pytest.approx(least, rel=1e-6) and ll.verify(model, table).passed
    )


@pytest.mark.parametrize("l2", [0, 0.01])
@pytest.mark.parametrize("event", ["Adelie", "Chinstrap", "Gentoo"])
def test_among_three_classes_the_events_probability_keeps_the_direction(penguins, event, l2):
    features, linear = (
        ["body_mass_g", "bill_depth_mm"],
        ll.Linear(monotone={"body_mass_g": "rising"}, l2=l2),
    )
    model = ll.fit(penguins, "species", linear, features=features, event=event)
    rows = {"body_mass_g": np.linspace(-1e4, 2e4, 200), "bill_depth_mm": np.full(200, 17.0)}
    probabilities = model.predict_proba(rows)[:, model.classes.tolist().index(event)]
    assert (np.diff(probabilities) >= -1e-15).all() and ll.verify(model, penguins).passed
    assert model.certificate.optimal


def test_the_text_gives_the_price_and_verify_sees_a_broken_sign():
    table = {"x": [1, 2, 3, 4], "y": [4.0, 3.0, 2.0, 1.0]}
    model = ll.fit(table, "y", ll.Linear(monotone={"x": "rising"}))
    assert "That costs 1.25 in training loss" in " ".join(str(model).split())
    assert not ll.verify(
        ll.fit(table, "y", ll.Linear())._with(settings=model._record.settings), table
    )
    falling = model._record.settings | {"monotone": {"x": "falling"}}
    assert [
        one.name for one in ll.verify(model._with(settings=falling), table).checks if not one.passed
    ] == ["conditions"]


@pytest.mark.parametrize("loss", ["squared", "log", "poisson", "absolute"])
def test_gradient_descent_keeps_the_signs(loss):
    table = {"x": [1, 2, 3, 4, 5, 6], "z": [0, 1, 0, 2, 2, 1], "y": [1, 1, 0, 1, 0, 0]}
    model = ll.fit(table, "y", ll.Linear(monotone={"x": "rising"}), loss=loss, optimizer="gradient")
    assert model.describe()["coefficients"]["x"] == 0
