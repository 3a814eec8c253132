"""Risk scores against an enumeration of every set of questions and every choice of points."""

import itertools
import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import leastloss as ll


def questions_in(values, direction):
    """Each question's answers, and the signs that its points may have."""
    is_missing = values.is_null().to_numpy()
    known = sorted(set(values.drop_nulls()))
    if values.dtype == pl.String:
        known += [None] * bool(is_missing.any())
        sets = (
            one for size in range(len(known)) for one in itertools.combinations(known[1:], size)
        )
        return [(np.array([cell in one for cell in values]), (-1, 1)) for one in sets if one]
    above = [(values > cut).fill_null(False).to_numpy() for cut in known[:-1]]
    signs = (direction,) if direction else (-1, 1)
    found = [(one, signs) for one in above]
    if is_missing.any():
        found += [(one | is_missing, signs) for one in above] + [(is_missing, (-1, 1))]
    return found


def bisected(rises, low, high, steps):
    for _ in range(steps):
        middle = (low + high) / 2
        is_past = rises(middle) > 0
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    return (low + high) / 2


def least_losses(totals, events, others):
    """For each line of totals, the least loss over intercepts and slopes of 0 or more."""

    def residuals(scores):
        scores = np.clip(scores, -600, 600)
        return others / (1 + np.exp(-scores)) - events / (1 + np.exp(scores))

    def scores_at(slopes):
        reach = 60 + slopes * np.abs(totals).max(axis=1, keepdims=True)
        sums = lambda start: residuals(start + slopes * totals).sum(axis=1, keepdims=True)  # noqa: E731
        return bisected(sums, -reach, reach, 34) + slopes * totals

    def losses_at(slopes):
        scores = scores_at(slopes)
        costs = events * np.logaddexp(0, -scores) + others * np.logaddexp(0, scores)
        return costs.sum(axis=1, keepdims=True)

    def rises(slopes):
        return losses_at(slopes + 1e-4) - losses_at(slopes)

    zeros = np.zeros((len(totals), 1))
    return np.minimum(losses_at(bisected(rises, zeros, zeros + 100, 21)), losses_at(zeros))


def enumerated(table, spec):
    """The least objective. Shrinkage adds each row again, with the overall rate as its outcome."""
    signs = {"rising": 1, "falling": -1, None: 0}
    questions = [
        one
        for values in table.drop("y", "w")
        for one in questions_in(values, signs[(spec.monotone or {}).get(values.name)])
    ]
    answers = np.array([one for one, _ in questions]).reshape(len(questions), len(table)).T
    answers, places = np.unique(answers, axis=0, return_inverse=True)
    totals = [np.zeros(len(answers), int)]
    for size in range(1, spec.max_items + 1):
        for chosen in itertools.combinations(range(len(questions)), size):
            sizes = range(1, spec.max_points + 1)
            choices = [[sign * one for sign in questions[at][1] for one in sizes] for at in chosen]
            for points in itertools.product(*choices):
                totals += [answers[:, chosen] @ points] * (math.gcd(*points) == 1)
    weights, is_event = table["w"].to_numpy(), table["y"].to_numpy() == "yes"
    strength = spec.shrinkage / (1 - spec.shrinkage)
    rates = [np.average(one, weights=weights) for one in (is_event, ~is_event)]
    outcomes = is_event + strength * rates[0], ~is_event + strength * rates[1]
    counts = (np.bincount(places, weights * one) for one in outcomes)
    least = least_losses(np.unique(totals, axis=0), *counts).min() / weights.sum()
    return least + strength * (rates @ np.log(rates))


def case_of(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([12, 30, 100, 400]))
    codes = rng.integers(0, 2, (4, rows))
    if seed % 5 == 1:  # Columns that repeat each other, or nearly.
        codes[1], codes[2, 1:] = 1 - codes[0], codes[0, 1:]
    score = rng.normal(size=4) @ (codes - 0.5) * rng.choice([0, 1, 4, 30])
    table = pl.DataFrame({f"x{at}": own for at, own in enumerate(codes)})
    is_plain = seed % 3 > 0
    if not is_plain:
        scale, start = [(1, 0), (1e-9, 0), (1, 1e15), (1e140, 0)][seed // 3 % 4]
        number = pl.Series((codes[0] + codes[1]) * float(scale) + start)
        table = pl.DataFrame(
            {
                "x0": number.scatter(rng.choice(rows, rows // 4), None),
                "kind": np.array(["a", "b", "c"])[codes[2] + codes[3]],
            }
        )
    y = score > rng.logistic(size=rows)
    y[:2] = True, False
    spread = [0, 0, 1, 4][seed % 4]
    table = table.with_columns(
        y=np.where(y, "yes", "no"), w=10 ** rng.uniform(-spread, spread, rows)
    )
    monotone = {"x0": str(rng.choice(["rising", "falling"]))} if seed % 2 else None
    items = int(rng.integers(1, 5 if is_plain else 4))
    points = int(rng.integers(1, 3 if items > 3 - (not is_plain) else 5))
    return table, ll.RiskScore(max_items=items, max_points=points, monotone=monotone, shrinkage=0)


def check_case(seed):
    table, spec = case_of(seed)
    best = enumerated(table, spec)
    model = ll.fit(table, "y", spec, weights="w", features=table.drop("y", "w").columns)
    assert model.certificate.lower_bound <= best * (1 + 1e-10)
    assert ll.verify(model, table).passed
    totals, is_event = model.points(table), table["y"].to_numpy() == model.event
    if np.ptp(totals) and totals[is_event].min() >= totals[~is_event].max():
        # The slope is kept finite, but the questions and points must still be the best.
        distinct, places = np.unique(totals, return_inverse=True)
        counts = (np.bincount(places, table["w"].to_numpy() * one) for one in (is_event, ~is_event))
        limit = least_losses(distinct[None], *counts).min() / table["w"].sum()
        assert limit == pytest.approx(best, rel=1e-6, abs=1e-14)
        assert model.certificate.lower_bound == pytest.approx(best, rel=1e-6, abs=1e-14)
        assert model.certificate.loss > best and not model.certificate.optimal
    else:
        assert model.certificate.loss == pytest.approx(best, rel=1e-6, abs=1e-14)
        assert model.certificate.optimal


@pytest.mark.parametrize("seed", range(36))
@pytest.mark.long
def test_the_best_score_is_found_and_proved(seed):
    check_case(seed)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("shrinkage", [None, 0.9])
@pytest.mark.long
def test_the_best_shrunk_score_is_found_and_proved(seed, shrinkage):
    table, spec = case_of(seed)
    spec, features = replace(spec, shrinkage=shrinkage), table.drop("y", "w").columns
    model = ll.fit(table, "y", spec, weights="w", features=features)
    best = enumerated(table, replace(spec, shrinkage=model.describe()["shrinkage"]))
    assert model.certificate.lower_bound <= best * (1 + 1e-9)
    assert model.certificate.objective == pytest.approx(best, rel=1e-6)
    assert model.certificate.optimal and ll.verify(model, table, search=True).passed
    chances, is_yes = model.predict_proba(table), table["y"].to_numpy() == "yes"
    costs = -np.log(np.where(is_yes, chances[:, 1], chances[:, 0]))
    assert model.certificate.loss == pytest.approx(np.average(costs, weights=table["w"]))
    assert np.average(chances[:, 1] - is_yes, weights=table["w"]) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_the_proof_finds_the_best_with_no_good_start(seed, monkeypatch):
    monkeypatch.setattr(
        "leastloss._classes.risk_score.search.QuestionSearch.grow", lambda *_, **__: []
    )
    check_case(seed + 100)


def test_twenty_yes_no_columns_are_proved():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (5000, 20))
    table = pl.DataFrame(x).with_columns(
        y=x[:, :5] @ [3, -2, 2, 1, 1] > 2 + rng.logistic(size=5000)
    )
    model = ll.fit(table, "y", ll.RiskScore(), optimizer="exact")
    assert model.certificate.optimal and model.describe()["shrinkage"] == 0
    assert dict(model.to_table().select("column", "points").rows()) == {
        f"column_{at}": points for at, points in enumerate([3, 2, 2, 1, 1])
    }


def test_sets_of_categories_that_were_not_tried_leave_it_unproved_with_a_true_bound():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 14, 3000)
    y = rng.random(3000) < np.where(codes % 2, 0.7, 0.3)
    table = {"shop": [f"s{one}" for one in codes], "y": y}
    model = ll.fit(table, "y", ll.RiskScore(max_items=1, shrinkage=0))
    counts = np.array([np.bincount(codes % 2, one) for one in (y, ~y)])
    halves = -(counts * np.log(counts / counts.sum(axis=0))).sum() / 3000
    assert 0.99 * halves < model.certificate.lower_bound <= halves < model.certificate.loss
    assert "categories of 'shop'" in " ".join(str(model).split())


@pytest.mark.long
def test_a_proof_out_of_reach_gives_a_gap_at_once(examples):
    model = ll.fit(examples / "loans.csv", "Status", ll.RiskScore(), optimizer="exact")
    longer = ll.fit(examples / "loans.csv", "Status", ll.RiskScore(max_items=12), optimizer="local")
    assert model.certificate.stopped_by == "finished" and not model.certificate.optimal
    assert 0.3 < model.certificate.lower_bound < longer.certificate.loss < model.certificate.loss
    assert ll.verify(model, examples / "loans.csv", search=True).passed


def test_the_quick_search_finds_a_pair_that_a_greedy_choice_would_miss():
    rng = np.random.default_rng(0)
    a, noise = rng.random(4000) < 0.5, rng.random((3, 4000))
    b = a ^ (noise[0] < 0.2)  # Alone, each of these says less than c or d.
    y = (1.0 * a - b) * 6 > rng.logistic(size=4000)
    table = {"a": a, "b": b, "c": y ^ (noise[1] < 0.37), "d": y ^ (noise[2] < 0.37), "y": y}
    one, two = (
        ll.fit(table, "y", ll.RiskScore(max_items=count), optimizer="local") for count in (1, 2)
    )
    assert set(one.to_table()["column"]) <= {"c", "d"}
    assert set(two.to_table()["column"]) == {"a", "b"}
