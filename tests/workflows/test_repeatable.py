"""With no time limit, neither the clock nor the threads change a result."""

import itertools

import numpy as np
import pytest

import leastloss as ll
from leastloss import _budget
from problems import LOSSES, Problem


def noisy(rows, columns=6):
    rng = np.random.default_rng(0)
    table = {f"x{at}": rng.normal(size=rows).round(2) for at in range(columns)}
    score = table["x0"] * table["x1"] + table["x2"] + rng.normal(size=rows)
    return table | {"kind": rng.choice(list("abcdef"), rows), "y": (score > 0) * 1}


def on_a_busy_machine(monkeypatch):
    """Each look at the clock in Python finds that a minute has gone."""

    class Racing:
        monotonic = itertools.count(0.0, 60.0).__next__

    monkeypatch.setattr(_budget, "time", Racing)


@pytest.mark.parametrize(
    ("model_class", "loss", "rows"),
    [
        (ll.Tree(max_depth=4), "zero_one", 2000),
        (ll.Tree(max_depth=4, max_leaves=9, min_leaf_rows=20), "log", 2000),
        (ll.Tree(), "squared", 20_000),
        (ll.Tree(max_depth=4), "absolute", 1000),
        (ll.Tree(max_depth=4, monotone={"x2": "falling"}), "log", 1000),
        (ll.RiskScore(max_items=14), "log", 20_000),
        (ll.Linear(), "zero_one", 150),
    ],
    ids=lambda one: str(one)[:12],
)
@pytest.mark.long
def test_a_stopped_search_is_the_same_each_time(
    model_class, loss, rows, monkeypatch, default_limit
):
    default_limit(0.2)
    table = noisy(rows)
    first = ll.fit(table, "y", model_class, loss=loss, threads=1)
    assert first.certificate.stopped_by == "time_limit"
    on_a_busy_machine(monkeypatch)
    for threads in (2, 5):
        again = ll.fit(table, "y", model_class, loss=loss, threads=threads)
        assert (again.describe(), again.certificate) == (first.describe(), first.certificate)


@pytest.mark.long
def test_a_choice_is_the_same_each_time(monkeypatch, default_limit):
    default_limit(2)
    table = noisy(3000)
    first = ll.select(table, "y", up_to=ll.Tree(), threads=1)
    assert any("stopped the search" in note for note in first.held_out.notes)
    on_a_busy_machine(monkeypatch)
    for threads in (3, 40):
        again = ll.select(table, "y", up_to=ll.Tree(), threads=threads)
        assert (again.candidates, again.size_curve) == (first.candidates, first.size_curve)
        assert again.best.describe() == first.best.describe()
        assert again.held_out.describe() == first.held_out.describe()


@pytest.mark.long
def test_more_rows_give_no_worse_model_for_lack_of_time(default_limit):
    default_limit(0.5)
    every = noisy(150_000, 3)
    few = {name: values[:3000] for name, values in every.items()}
    small, large = (ll.select(table, "y", up_to=ll.Tree()).best for table in (few, every))
    assert ll.evaluate(large, every).loss <= ll.evaluate(small, every).loss + 0.005


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.long
def test_bounds_hold_wherever_the_work_runs_out(seed, loss, default_limit):
    problem = Problem.random(seed, loss, rows=120, max_depth=3, splits="binary")
    rng = np.random.default_rng(seed)
    problem.columns += [*rng.random((3, 120)).round(2).tolist(), rng.choice(list("abcdef"), 120)]
    least = problem.fit().certificate.objective
    for seconds in (1e-4, 1e-3, 4e-3, 0.015):
        default_limit(seconds)
        found = problem.fit(optimizer="auto", threads=1 + seed % 2).certificate
        assert found.lower_bound <= least + 1e-13 <= found.objective + 1e-11
        assert not found.optimal or found.objective == pytest.approx(least, abs=1e-10)
