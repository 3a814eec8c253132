"""A new loss is one class and one entry in the table: here, the logarithm of cosh."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize

import leastloss as ll
from conformance import CHECKS, Case
from leastloss._losses.base import Estimate
from leastloss._losses.capabilities import Curved
from leastloss._losses.squared import Squared
from leastloss._losses.table import LOSSES


@dataclass(frozen=True)
class LogCosh(Curved):
    """Of half the error, so that its curvature changes no faster than `Curved` allows."""

    name = "log_cosh"

    def costs(self, target, predictions):
        return np.log1p(2 * np.sinh((predictions.values - target.values) / 4) ** 2)

    def best(self, target, weights, smoothing=None):
        def slope(value):
            return self.derivatives(target.values, value)[0] @ weights

        ends = target.values.min(), target.values.max()
        return Estimate(float(optimize.brentq(slope, *ends, xtol=1e-14)))

    def impurity(self):
        return Squared()

    def derivatives(self, actual, predicted):
        halves = (predicted - actual) / 2
        return np.tanh(halves) / 2, 0.25 / np.cosh(halves) ** 2


@pytest.fixture(autouse=True)
def entered(monkeypatch):
    monkeypatch.setitem(LOSSES, "log_cosh", LogCosh())


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "model_class", [ll.Tree(max_depth=2), ll.Constant(), ll.Lookup(), ll.Linear()]
)
def test_it_conforms(model_class, check, tmp_path):
    CHECKS[check](Case(model_class, LogCosh(), tmp_path))
