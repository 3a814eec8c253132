"""No bound of a linear Cox fit lies above what an independent solver reaches, on awkward tables."""

import numpy as np
import pytest
from scipy import optimize

import leastloss as ll


def awkward_problem(seed):
    rng = np.random.default_rng(seed)
    rows, width = int(rng.choice([3, 6, 12, 30, 70])), int(rng.integers(1, 5))

    def sometimes(share):
        return rng.random() < share

    x = rng.normal(size=(rows, width))
    x = np.where(rng.random(width) < 0.3, x > 0.5, x)
    effects = rng.normal(size=width) * rng.choice([0, 1, 1, 8])  # The last nearly separates.
    time = np.argsort(np.argsort(np.log(rng.exponential(size=rows)) - x @ effects)) + 1.0
    time = np.ceil(time / rng.choice([1, 1, 3, rows / 2]))
    status = rng.random(rows) < rng.choice([0.3, 0.7, 1])
    status[rng.integers(rows)] = True
    table = {"t": time, "s": status}
    if sometimes(0.3):
        table["entry"] = time - rng.integers(1, rows, rows)
    if sometimes(0.3):
        table["site"] = rng.integers(rng.choice([2, 5]), size=rows)
        x[:, 0] = x[:, 0] * rng.choice([0, 1e-6, 1, 1]) + table["site"] * sometimes(0.5)
    if width > 1 and sometimes(0.25):
        x[:, -1] = 2 * x[:, 0] + rng.choice([0, 1e-9, 1e-4]) * x[:, -1]
    if sometimes(0.2):
        x[rng.integers(rows), rng.integers(width)] = rng.choice([-1, 1]) * 10 ** rng.uniform(1, 9)
    if sometimes(0.3):
        x = (x + rng.choice([0, 2000, 1e6], width)) * 10.0 ** rng.integers(-12, 13, width)
    if sometimes(0.3):
        table["w"] = np.exp(rng.normal(size=rows) * rng.choice([0.5, 6])) * 10 ** rng.uniform(-6, 6)
    if sometimes(0.15):
        table["known"] = rng.normal(size=rows) * rng.choice([1, 10])
    names = [f"x{at}" for at in range(width)]
    settings = {name: 10 ** rng.uniform(-6, 0) for name in ("l1", "l2") if sometimes(0.2)}
    settings["keep"] = names[: sometimes(0.3)]
    if sometimes(0.3):
        chosen = rng.choice(["rising", "falling"], rng.integers(1, width + 1)).tolist()
        settings["monotone"] = dict(zip(names, chosen, strict=False))
    return table | dict(zip(names, x.T, strict=True)), names, settings


class Oracle:
    """The objective by its definition, in long doubles, on standardized columns."""

    def __init__(self, table, names, settings, priors):
        time, status, rows = table["t"], table["s"], len(table["t"])
        weights = table.get("w", np.ones(rows)).astype(np.longdouble)
        self.weights = weights = weights / weights.sum()
        entry, strata = table.get("entry", time - np.inf), table.get("site", np.zeros(rows))
        x = np.array([table[name] for name in names], np.longdouble).T
        x = x - np.median(x, axis=0)
        deviations = np.sqrt(weights @ (x - weights @ x) ** 2)
        self.units = np.where(deviations > 0, deviations, 1)
        self.x, self.offset, self.events = x / self.units, table.get("known", 0), weights * status
        terms, self.means = [], []
        for row in np.flatnonzero(status):
            at_risk = (strata == strata[row]) & (entry < time[row]) & (time >= time[row])
            failing = at_risk & status & (time == time[row])
            self.means.append(weights[failing].mean())
            shares = at_risk - failing * (failing[:row].sum() / failing.sum())
            terms.append(weights * shares / self.means[-1])
        self.terms = np.array(terms)
        is_penalized = ~np.isin(names, settings["keep"])
        self.l1, self.l2 = (settings.get(one, 0) * is_penalized for one in ("l1", "l2"))
        widths = np.array([priors.get(name, np.inf) for name in names]) * self.units
        self.l2 = self.l2 + 1 / (2 * rows * widths**2)
        self.directions = [settings.get("monotone", {}).get(name) for name in names]

    def value_and_gradient(self, parts):
        """At coefficients that are given as their positive and then their negative parts."""
        plus, minus = np.split(parts.astype(np.longdouble), 2)
        b = plus - minus
        scores = self.x @ b + self.offset
        tops = np.where(self.terms > 0, scores, -np.inf).max(axis=1)
        risks = self.terms * np.exp(np.minimum(scores - tops[:, None], 0))
        totals = risks.sum(axis=1)
        loss = self.means @ (np.log(totals) + tops) - self.events @ scores
        gradient = (self.means / totals @ risks - self.events) @ self.x + 2 * self.l2 * b
        value = loss + self.l1 @ (plus + minus) + self.l2 @ b**2
        return float(value), np.append(self.l1 + gradient, self.l1 - gradient).astype(float)

    def parts_of(self, coefficients):
        b = (coefficients * self.units).astype(float)
        return np.maximum(np.append(b, -b), 0)

    def least_from(self, start):
        bounds = [
            (0, 0 if one == barred else 1e7)
            for barred in ("falling", "rising")
            for one in self.directions
        ]
        options = {"ftol": 1e-15, "gtol": 1e-13, "maxfun": 150}
        return optimize.minimize(
            self.value_and_gradient, start, jac=True, bounds=bounds, options=options
        ).fun


def checked_fit(seed):
    table, names, settings = awkward_problem(seed)

    def given(name):
        return name if name in table else None

    model = ll.fit(
        table,
        ll.Survival("t", "s", entry=given("entry"), strata=given("site")),
        ll.Linear(**settings),
        features=names,
        columns=dict.fromkeys(names, "numeric"),
        weights=given("w"),
        offset=given("known"),
    )
    described, claimed = model.describe(), model.certificate
    oracle = Oracle(table, names, settings, described.get("prior_standard_deviations", {}))
    own = oracle.parts_of(np.array([described["coefficients"].get(name, 0) for name in names]))
    least = min(oracle.least_from(start) for start in (own, 0 * own))

    assert claimed.lower_bound <= least * (1 + 1e-9) + 1e-12, seed
    if claimed.optimal:
        assert oracle.value_and_gradient(own)[0] <= least * (1 + 1.1e-6) + 1e-12, seed
    return model


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.long
def test_no_bound_is_above_an_independent_optimum(seed):
    models = [checked_fit(25 * seed + one) for one in range(25)]
    assert sum(one.certificate.optimal for one in models) >= 20


@pytest.mark.exhaustive
def test_no_bound_is_above_an_independent_optimum_in_1000_fits():
    assert sum(checked_fit(seed).certificate.optimal for seed in range(1000)) >= 900
