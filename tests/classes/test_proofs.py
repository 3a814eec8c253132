"""Inputs on which a certificate is easily false, and the checks that would catch one."""

import json
from functools import cache

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from attacks import Attack
from leastloss._classes.linear import bases
from leastloss._classes.tree import ranking
from problems import LOSSES, Problem


def in_parts(table, folder):
    folder.mkdir()
    for at, part in enumerate(table.iter_slices(-(-len(table) // 3))):
        part.write_parquet(folder / f"{at}.parquet")
    return folder


@cache
def visits(shops):
    rng, rows = np.random.default_rng(0), 5_000
    start, stay = 1.7e9 + rng.integers(365 * 86_400, size=rows), rng.integers(60, 601, rows)
    shop = [f"shop {code}" for code in rng.integers(shops, size=rows)]
    # The shops differ, or they would be pooled, and the sparse solvers would go untested.
    y = stay / 10 + rng.normal(size=rows) + [int(one[5:]) % 3 for one in shop]
    return pl.DataFrame({"start": start, "end": start + stay, "shop": shop, "y": y})


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize(("shops", "is_split"), [(7, False), (700, False), (700, True)])
@pytest.mark.long
def test_an_end_time_is_not_redundant_beside_a_start_time(shops, is_split, loss, tmp_path):
    table = in_parts(visits(shops), tmp_path / "parts") if is_split else visits(shops)
    model = ll.fit(table, "y", ll.Linear(), loss=loss)
    assert model.certificate.optimal
    assert model.certificate.loss < 1
    assert model.describe()["coefficients"]["end"] == pytest.approx(0.1, rel=0.01)
    assert not any("redundant" in note for note in model.notes)


@pytest.mark.parametrize("loss", ["zero_one", "log"])
def test_a_fill_value_does_not_hide_a_boundary(loss):
    x = np.append(np.arange(20.0), 1e20)
    model = ll.fit({"x": x, "y": x > 9}, "y", ll.Linear(), loss=loss)
    certificate = model.certificate
    if certificate.penalty:  # The prior on a separating column.
        assert model.predict({"x": x}).tolist() == (x > 9).tolist()
    else:
        assert certificate.lower_bound == 0
        assert certificate.loss < 1e-9 or not certificate.optimal


def test_a_row_of_fill_values_does_not_make_two_columns_one():
    a, b = np.append(np.arange(20.0), 1e20), np.append(np.arange(20.0) * 7 % 20, 1e20)
    model = ll.fit({"a": a, "b": b, "y": a - b}, "y", ll.Linear())
    assert model.certificate.lower_bound == 0
    assert model.certificate.loss < 1e-20 or not model.certificate.optimal


@pytest.mark.parametrize("order", [("x", "kind"), ("kind", "x")])
@pytest.mark.parametrize("fill", [1e20, 1e30, 1e38, -1e38, 1e100])
@pytest.mark.parametrize("rows_filled", [3, 30])
def test_fill_values_that_mark_a_category_do_not_make_a_column_redundant(order, fill, rows_filled):
    x, y = [1.0, 2, 3, 4] + [fill] * rows_filled, [10.0, 20, 30, 40] + [0.0] * rows_filled
    table = {"x": x, "kind": ["a"] * 4 + ["b"] * rows_filled, "y": y}
    certificate = ll.fit(table, "y", ll.Linear(), features=order).certificate
    # A slope of 10, with the category taking off what the fill adds, fits every row.
    assert certificate.lower_bound == 0 and (not certificate.optimal or certificate.loss < 1e-9)


def test_a_column_that_varies_in_its_last_bit_is_no_worse_than_none():
    model = ll.fit({"z": [0.3, 0.3, 0.1 + 0.2, 0.1 + 0.2], "y": [1.0, 2, 3, 4]}, "y", ll.Linear())
    certificate = model.certificate
    assert certificate.loss <= 1.25
    assert certificate.lower_bound <= 0.25  # Of the line through both pairs' means.
    assert certificate.optimal or "'z'" in str(model)


def test_heavy_weights_buy_no_tolerance():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=40), np.append([1e9, 1e9], np.ones(38))
    y = x + rng.normal(size=40)
    through_the_heavy = y[0] + (x - x[0]) * (y[1] - y[0]) / (x[1] - x[0])
    least = np.abs(y - through_the_heavy)[2:].sum() / weights.sum()

    table = {"x": x, "y": y, "w": weights}
    certificate = ll.fit(table, "y", ll.Linear(), loss="absolute", weights="w").certificate

    assert certificate.lower_bound <= least * (1 + 1e-12)
    assert certificate.tolerance <= 1e-6 * certificate.objective
    assert certificate.objective == pytest.approx(least, rel=1e-6) or not certificate.optimal


@pytest.mark.parametrize("loss", ["squared", "absolute", "worst_case"])
def test_an_outlying_target_buys_no_tolerance(loss):
    table = {"x": [1, 2, 3, 4, 5], "y": [0, 0, 10, 10, 1e20]}
    model = ll.fit(table, "y", ll.Tree(max_depth=2), loss=loss)
    assert model.predict(table).tolist() == table["y"]
    assert model.certificate.optimal


def test_five_classes_among_thirteen_levels():
    codes = [*range(13)] * 2
    table = {"level": [f"v{one}" for one in codes], "y": [f"c{one % 5}" for one in codes]}
    certificate = ll.fit(table, "y", ll.Tree(max_depth=3)).certificate
    assert (certificate.total_loss, certificate.optimal) == (0, True)


def test_seven_classes_among_thirty_eight_levels():
    """Each level has its own class, but for three stray rows that no tree can put right."""
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(38), rng.integers(3, 11, 38))
    classes = rng.permutation(np.arange(38) % 7)[codes]
    strays = np.searchsorted(codes, [4, 17, 30])
    classes[strays] = (classes[strays] + 1) % 7
    table = {"model": [f"m{one}" for one in codes], "y": [f"c{one}" for one in classes]}
    certificate = ll.fit(table, "y", ll.Tree(max_depth=3)).certificate
    assert (certificate.total_loss, certificate.optimal) == (3, True)


def test_a_subset_that_no_order_of_the_levels_gives():
    cells = [(level, flag) for level in range(14) for flag in (0, 1)]
    table = {
        "level": [f"v{level:02}" for level, _ in cells],
        "flag": [flag for _, flag in cells],
        "y": [(level + flag) % 2 for level, flag in cells],
    }
    certificate = ll.fit(table, "y", ll.Tree(max_depth=2)).certificate
    assert (certificate.total_loss, certificate.optimal) == (0, True)


def test_times_that_merge_get_a_note():
    times = np.datetime64("2024-01-01", "ns") + np.arange(4) * np.timedelta64(100, "ns")
    model = ll.fit(pl.DataFrame({"when": times, "y": [0, 0, 1, 1]}), "y")
    assert any("'when'" in note and "microsecond" in note for note in model.notes)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(20))
def test_the_search_for_many_levels_against_enumeration(seed, loss, monkeypatch, default_limit):
    monkeypatch.setattr(ranking, "MAX_SUBSET_LEVELS", 2)
    problem = Problem.random(seed, loss, splits="binary")
    rng = np.random.default_rng(seed)
    problem.columns[0] = [f"v{code}" for code in rng.integers(6, size=len(problem.weights))]
    least = problem.optimum()[0]

    model = problem.fit()
    default_limit(1e-5)
    stopped = problem.fit(optimizer="auto")

    assert model.certificate.optimal
    assert model.certificate.objective == pytest.approx(least, abs=1e-10)
    assert problem.recount(model) == pytest.approx(model.certificate.total_loss, abs=1e-9)
    assert stopped.certificate.lower_bound <= least + 1e-13


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_thirteen_levels_against_enumeration(seed, loss):
    problem = Problem.random(seed, loss, rows=30, max_depth=1, splits="binary")
    problem.columns[0] = [f"v{row % 13}" for row in range(30)]
    certificate = problem.fit().certificate
    assert certificate.optimal
    assert certificate.objective == pytest.approx(problem.optimum()[0], abs=1e-10)


def test_a_tree_is_not_optimal_until_every_subset_is_covered(default_limit):
    default_limit(0.3)
    rng = np.random.default_rng(0)
    table = {name: rng.integers(60, size=1_500).astype(str) for name in "ab"}
    table["y"] = rng.choice(list("pqrs"), 1_500)
    columns = dict.fromkeys("ab", "categorical")
    model = ll.fit(table, "y", ll.Tree(max_depth=2), columns=columns)
    assert not model.certificate.optimal
    assert "Not all the subsets of the values of 'a', 'b'" in " ".join(str(model).split())


# A solver that blames no rows; fill values that mark a category; last bits beside a large offset.
RARE_ATTACKS = (1150, 12351, 19931)


@pytest.mark.parametrize("seed", [*range(200), *RARE_ATTACKS])
def test_awkward_numbers_get_no_false_certificate(seed, run):
    attack = Attack.random(seed)
    model = attack.fit()
    assert attack.fault(model) is None
    if seed % 4 == 0:
        model.save("model.json")
        attack.table.write_parquet("table.parquet")
        run("verify", "model.json", "table.parquet")


def failed_checks(run, path):
    found = json.loads(run("verify", path, "table.parquet", "--json", code=1).stdout)
    return {check["name"] for check in found["checks"] if not check["passed"]}


def forged(model, **fields):
    model.save("model.json")
    with open("model.json") as file:
        record = json.load(file)
    record["certificate"] |= fields
    with open("model.json", "w") as file:
        json.dump(record, file)
    return "model.json"


@pytest.mark.parametrize("loss", ["squared", "absolute", "worst_case", "log"])
@pytest.mark.parametrize("shops", [7, 700])
def test_verify_disagrees_with_a_solver_that_drops_a_needed_column(shops, loss, run, monkeypatch):
    table = visits(shops)
    if loss == "log":
        table = table.with_columns(y=pl.col("y") + np.arange(5_000) * 37 % 60 > 60)
    table.write_parquet("table.parquet")
    all_terms = bases.terms_for
    monkeypatch.setattr(
        bases, "terms_for", lambda *given: [t for t in all_terms(*given) if t.column != 1]
    )
    model = ll.fit(table, "y", ll.Linear(), loss=loss)
    model.save("model.json")
    assert model.certificate.optimal
    assert failed_checks(run, "model.json") == {"conditions"}


def test_verify_does_not_trust_a_files_tolerance(run):
    table = pl.DataFrame({"x": range(8), "y": [0.0, 5, 1, 7, 2, 9, 3, 8]})
    table.write_parquet("table.parquet")
    model = ll.fit(table, "y", optimizer="greedy", model_class=ll.Tree(max_depth=1))
    path = forged(model, optimal=True, tolerance=100.0, stopped_by="proof")
    assert failed_checks(run, path) == {"gap"}
