"""Trees on categories of many levels."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll
import oracles
from runners import RUNNERS


def noisy(rows, levels, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    codes = "c" + pl.Series(rng.integers(levels, size=rows)).cast(str)
    return pl.DataFrame({"x": x, "code": codes, "y": (x + rng.logistic(size=rows) > 0) * 1})


@pytest.mark.parametrize(("rows", "levels"), [(4000, 1000), (2000, 100), (600, 60)])
@pytest.mark.long
def test_a_category_of_noise_costs_nothing(rows, levels):
    table, new = noisy(rows, levels, 0), noisy(20_000, levels, 1)
    with_noise, without = (
        ll.evaluate(ll.select(table, "y", up_to=ll.Tree(), ignore=one, folds=3).best, new).loss
        for one in ((), "code")
    )
    assert with_noise < without + 0.01


def test_a_category_of_many_small_levels_is_still_used_if_it_matters():
    table = noisy(1000, 100, 0)
    table = table.with_columns(y=table["code"].str.slice(1).cast(int) % 2)
    assert ll.select(table, "y", up_to=ll.Tree(), folds=3).held_out.loss < 0.02


def skewed(seed):
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(8), [9, 8, 7, 3, 2, 2, 1, 1])
    x, y = rng.integers(4, size=33) * 1.0, rng.normal(size=8)[codes] + rng.normal(size=33)
    return pl.DataFrame({"x": x, "code": [f"c{one}" for one in codes], "y": y})


@pytest.mark.parametrize("splits", ["binary", "multiway"])
@pytest.mark.parametrize("seed", range(5))
def test_the_proof_is_about_the_pooled_levels(seed, splits):
    table = skewed(seed)
    model = ll.fit(table, "y", ll.Tree(max_depth=2, max_levels=4, splits=splits))
    pooled = [one if one < "c3" else "rare" for one in table["code"]]
    by_leaves = oracles.least_by_leaves(
        [table["x"].to_list(), pooled], [table["y"].to_list()], [1] * 33, "squared", 2,
        multiway=splits == "multiway",
    )  # fmt: skip
    assert model.certificate.optimal and "pooled" in model.certificate.scope
    assert ((model.predict(table) - table["y"]) ** 2).sum() == pytest.approx(
        min(by_leaves.values())
    )
    assert ll.verify(model, table, search=True).passed


def test_pools_work_with_directions_parts_and_exports(tmp_path):
    table = skewed(0)
    table.write_parquet(tmp_path / "a.parquet")
    rare = pl.DataFrame({"x": 1.0, "code": ["c3", "c4", "c7", "new"]})
    for model in (
        ll.fit(table, "y", ll.Tree(max_depth=2, max_levels=4, monotone={"x": "rising"})),
        ll.fit(tmp_path, "y", ll.Tree(max_levels=4), optimizer="greedy"),
    ):
        assert "code" in model.describe()["used_columns"]
        assert len(set(model.predict(rare))) == 1 and ll.verify(model, table).passed
        assert [row[0] for row in RUNNERS[0](model, rare, False)] == model.predict(rare).tolist()
