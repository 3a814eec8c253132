"""A loss of your own: the error as a share of the actual value, squared."""

from pathlib import Path

import numpy as np

import leastloss as ll


class RelativeSquared(ll.Loss):
    def costs(self, actual, predicted):
        return (predicted / actual - 1) ** 2

    def best_constant(self, actual, weights):
        return np.sum(weights / actual) / np.sum(weights / actual**2)

    def gradient(self, actual, predicted):  # Only linear models need it.
        return 2 * (predicted / actual - 1) / actual


penguins = Path(__file__).parent / "penguins.csv"
for model_class in (ll.Constant(), ll.Tree(max_depth=2), ll.Linear()):
    model = ll.fit(
        penguins, "body_mass_g", model_class, loss=RelativeSquared(), features=["species", "sex"]
    )
    print(model, end="\n\n")
