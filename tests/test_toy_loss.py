"""A new smooth loss is one class and one entry in the table: here, the logarithm of cosh."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize

import leastloss as ll
from conformance import CHECKS, Case
from leastloss._losses.curved import Curved
from leastloss._losses.table import LOSSES


@dataclass(frozen=True)
class LogCosh(Curved):
    """Of half the error, so that its curvature changes no faster than `Curved` allows."""

    name = "log_cosh"

    def score_costs(self, target, scores):
        return np.log1p(2 * np.sinh((scores - target.values) / 4) ** 2)

    def derivatives(self, target, scores):
        halves = (scores - target.values) / 2
        return np.tanh(halves) / 2, 0.25 / np.cosh(halves) ** 2


@pytest.fixture(autouse=True)
def entered(monkeypatch):
    monkeypatch.setitem(LOSSES, "log_cosh", LogCosh())


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "model_class", [ll.Tree(max_depth=2), ll.Constant(), ll.Lookup(), ll.Linear(), ll.Additive()]
)
@pytest.mark.long
def test_it_conforms(model_class, check, tmp_path):
    CHECKS[check](Case(model_class, LogCosh(), tmp_path))


def least_log_cosh(columns, y, prices=0.0):
    """The least mean loss plus `prices` times the coefficients' sizes, by L-BFGS."""
    x = np.column_stack([np.ones(len(y)), *columns])

    def objective(parts):  # The positive and the negative part of each coefficient.
        halves = (x @ (parts[: x.shape[1]] - parts[x.shape[1] :]) - y) / 2
        slopes, each = x.T @ np.tanh(halves) / 2 / len(y), np.tile(prices + 0 * x[0], 2)
        loss = np.mean(np.logaddexp(halves, -halves) - np.log(2))
        return loss + each @ parts, np.concatenate([slopes, -slopes]) + each

    start, options = np.zeros(2 * x.shape[1]), {"ftol": 0, "gtol": 1e-12}
    bounds = [(0, None)] * len(start)
    return optimize.minimize(objective, start, jac=True, bounds=bounds, options=options).fun


@pytest.mark.parametrize(("level", "offset"), [(0, None), (-300, None), (0, "known")])
@pytest.mark.parametrize("kind", ["linear", "lasso", "additive"])
def test_its_fits_are_proved_and_match_another_minimizer(kind, level, offset):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 200))
    y = (a + 2 * (b > 0) + rng.standard_t(2, 200)).round()  # Some are exactly 0.
    cuts = {"a": [-1, 0, 1], "b": [0]}
    steps = [a > -1, a > 0, a > 1, b > 0]
    model_class, columns, prices = {
        "linear": (ll.Linear(), [a, b], 0.0),
        "lasso": (ll.Linear(l1=0.02), [a, b], 0.02 * np.array([0, a.std(), b.std()])),
        "additive": (ll.Additive(l1=0, shapes="steps", cuts=cuts), steps, 0.0),
    }[kind]
    known = {"known": 3 * a + rng.normal(size=200)} if offset else {}
    table = {"a": a, "b": b, "y": y + level + known.get("known", 0), **known}

    model = ll.fit(table, "y", model_class, loss="log_cosh", offset=offset)

    least = least_log_cosh(columns, y, prices)
    assert model.certificate.optimal
    assert model.certificate.objective == pytest.approx(least, rel=1e-8)
    assert model.certificate.lower_bound <= least * (1 + 1e-12)
    assert ll.verify(model, table, search=True).passed


def test_a_penalized_additive_fit_is_proved():
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=400)
    table = {"x": x, "y": 9.0 * (x > 1) + rng.normal(size=400)}

    model = ll.fit(
        table, "y", ll.Additive(l1=0.1, shapes="steps", cuts={"x": [1]}), loss="log_cosh"
    )

    assert model.certificate.optimal
    price = model.certificate.penalty / np.ptp(model.predict(table))
    least = least_log_cosh([x > 1], table["y"], np.array([0, price]))
    assert model.certificate.objective == pytest.approx(least, rel=1e-8)
