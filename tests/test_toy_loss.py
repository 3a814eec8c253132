"""A new loss is one class and one entry in the table: here, Poisson deviance with an offset."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import xlogy
from sklearn.linear_model import PoissonRegressor

import leastloss as ll
from conformance import CHECKS, Case
from leastloss._losses.base import Estimate
from leastloss._losses.capabilities import Curved
from leastloss._losses.squared import Squared
from leastloss._losses.table import LOSSES


@dataclass(frozen=True)
class Deviance(Curved):
    exposure: str | None = None

    name = "toy_deviance"
    link = "log"

    @property
    def offset(self):
        return self.exposure

    def settings(self):
        return {"exposure": self.exposure}

    def costs(self, target, predictions):
        actual, mean = target.values, predictions.values
        return np.maximum(2 * (xlogy(actual, actual / mean) - actual + mean), 0)

    def best(self, target, weights, smoothing=None):
        return Estimate(float(np.average(target.values, weights=weights)))

    def impurity(self):
        return Squared()

    def derivatives(self, actual, scores):
        return 2 * (np.exp(scores) - actual), 2 * np.exp(scores)

    def dual(self, actual, gradients):
        mean = actual + gradients / 2
        least = 2 * (xlogy(actual, actual) - xlogy(mean, np.abs(mean)) + mean - actual)
        return np.where(mean >= 0, least, -np.inf)


@pytest.fixture(autouse=True)
def entered(monkeypatch):
    monkeypatch.setitem(LOSSES, "toy_deviance", Deviance())


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    ("model_class", "exposure"),
    [
        (ll.Tree(max_depth=2), None),
        (ll.Constant(), None),
        (ll.Lookup(), None),
        (ll.Linear(), None),
        (ll.Linear(), "years"),
    ],
)
def test_it_conforms(model_class, exposure, check, tmp_path):
    CHECKS[check](Case(model_class, Deviance(exposure), tmp_path))


@pytest.mark.parametrize("l2", [0, 0.1])
def test_the_link_and_the_offset_give_scikit_learns_fit(l2):
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=(200, 2)), rng.uniform(0.1, 3, 200)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    claims = rng.poisson(years * np.exp(x @ [0.5, -0.2]))
    table = {"a": x[:, 0], "b": x[:, 1], "years": years, "y": claims}
    peer = PoissonRegressor(alpha=l2 / years.mean(), tol=1e-12, solver="newton-cholesky")
    peer.fit(x, claims / years, years)

    model = ll.fit(table, "y", ll.Linear(l2=l2), loss=Deviance("years"))

    assert model.certificate.optimal
    assert model.predict(table) == pytest.approx(years * peer.predict(x), rel=1e-6)
