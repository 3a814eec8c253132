"""evaluate, cross_validate and select."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss._workflows.problem import Problem, Request


def problem_of(table, **arguments):
    return Problem.in_memory(Request.of({"table": table, "target": "y", **arguments}), [])


def noise(seed, rows=200, classes=True):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(rng.random((rows, 4))).with_columns(
        y=rng.integers(2, size=rows) if classes else rng.normal(size=rows)
    )


def test_the_baseline_comes_from_the_training_rows():
    model = ll.fit({"x": [1, 2, 3], "y": list("aab")}, "y")
    evaluation = ll.evaluate(model, {"x": [1, 3, 3, 3], "y": list("bbbc")})
    assert (evaluation.loss, evaluation.baseline_loss) == (0.5, 1)
    assert evaluation.standard_error == pytest.approx(np.std([1, 0, 0, 1], ddof=1) / 2)
    assert evaluation.confusion == {
        "a": {"a": 0, "b": 0},
        "b": {"a": 1, "b": 2},
        "(never seen)": {"a": 0, "b": 1},
    }
    assert evaluation.zero_probability_rows == 2
    assert evaluation.log_likelihood == pytest.approx(2 * np.log(1e-15))
    costs = ll.evaluate(model, {"x": [1], "y": ["b"]}, loss=ll.Costs({("b", "a"): 7}))
    assert (costs.loss, costs.baseline_loss) == (7, 0)


def test_every_suitable_loss_has_its_own_best_constant():
    model = ll.fit({"y": [1.0, 2, 9]}, "y", ll.Constant())
    losses = ll.evaluate(model, {"y": [0.0]}).losses
    assert {name: one["baseline_loss"] for name, one in losses.items()} == {
        "squared": 16,
        "absolute": 2,
        "worst_case": 5,
    }


def test_likelihood_does_not_underflow():
    table = {"y": [0, 1] * 7500}
    assert (
        ll.evaluate(ll.fit(table, "y", ll.Constant(), loss="log"), table).likelihood == "3.5e-4516"
    )


@pytest.mark.parametrize("seed", range(8))
def test_on_noise_select_returns_a_constant_and_claims_nothing(seed):
    selection = ll.select(noise(seed, 120, classes=seed % 2), "y", up_to=ll.Tree())
    assert selection.best.describe()["class"] == "constant"
    assert (
        selection.held_out.loss
        >= selection.held_out.baseline_loss - selection.held_out.standard_error
    )


@pytest.mark.long
def test_the_reported_loss_is_not_flattered_by_the_choice():
    candidates = [
        ll.Tree(max_depth=depth, min_leaf_rows=rows)
        for depth in (1, 2)
        for rows in (1, 3, 6, 10, 15, 20)
    ]
    selections = [ll.select(noise(seed, 80), "y", candidates, simplicity=0) for seed in range(16)]
    lowest = np.mean(
        [min(one["held_out_loss"] for one in selection.candidates) for selection in selections]
    )
    assert lowest < 0.45 < np.mean([selection.held_out.loss for selection in selections])


def test_a_lookup_is_perfect_in_training_and_useless_held_out():
    table = noise(0).with_columns(y=pl.col("column_0") > 0.5)
    held_out = ll.cross_validate(table, "y", ll.Lookup())
    assert ll.fit(table, "y", ll.Lookup()).certificate.loss == 0
    assert held_out.loss == held_out.baseline_loss > 0.4


def test_select_finds_the_true_size_and_draws_the_curve():
    table = noise(1, 300).with_columns(y=(pl.col("column_0") > 0.5) ^ (pl.col("column_1") > 0.5))
    selection = ll.select(table, "y", up_to=ll.Tree())
    assert selection.best.describe()["leaves"] == 4
    assert [one["leaves"] for one in selection.size_curve] == [1, 2, 3, 4, 5, 6, 8]
    assert all(one["proved"] for one in selection.size_curve)
    assert selection.size_curve[3]["training_loss"] == 0
    assert (
        ll.select(table, "y", up_to=ll.Tree(), simplicity=100).best.describe()["class"]
        == "constant"
    )
    assert (
        ll.select(table, "y", up_to=ll.Tree(), threads=1).held_out.describe()
        == selection.held_out.describe()
    )


@pytest.mark.parametrize("model_class", [ll.Tree(max_depth=2), ll.Linear(l2=0.1)])
def test_folds_equal_fits_that_never_saw_the_held_out_rows(model_class):
    rng = np.random.default_rng(0)
    table = noise(0, 120, classes=False).with_columns(
        many=pl.Series([f"v{code}" for code in rng.integers(14, size=120)]),
        gaps=pl.Series(rng.exponential(size=120)).scatter(range(0, 120, 5), None),
    )
    plan = problem_of(table, folds=5, seed=3).folds
    total = sum(
        (
            (
                ll.fit(table[split.train], "y", model_class).predict(table[split.test])
                - table["y"].to_numpy()[split.test]
            )
            ** 2
        ).sum()
        for split in plan.outer(np.arange(120))
    )
    assert ll.cross_validate(table, "y", model_class, seed=3).loss == pytest.approx(total / 120)


@pytest.mark.parametrize("count", [2, 5, 9])
@pytest.mark.parametrize(
    ("group", "time_order"), [(None, None), ("g", None), (None, "t"), ("g", "t")]
)
def test_folds_keep_their_promises(count, group, time_order):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "g": rng.integers(150, size=270),
            "t": rng.integers(40, size=270),
            "y": rng.permutation(270) < 90,
        }
    )
    problem = problem_of(table, folds=count, group=group, time_order=time_order)
    data, plan = problem.data, problem.folds
    g, t, y = (series.to_numpy() for series in table)
    outer = plan.outer(np.arange(270))
    assert len(outer) == count
    assert ("g" in [column.name for column in data.schema.features]) == (group is None)
    for split, inner in zip(outer, plan.inner(outer), strict=True):
        assert inner
        assert all(set(one.train) | set(one.test) <= set(split.train) for one in inner)
        for one in (split, *inner):
            assert not set(one.train) & set(one.test)
            assert group is None or not set(g[one.train]) & set(g[one.test])
            assert time_order is None or t[one.train].max() < t[one.test].min()
        assert group or time_order or y[split.test].sum() == 90 // count


def test_too_few_rows_or_groups():
    with pytest.raises(ll.InputError, match="at least 5 rows"):
        ll.cross_validate(noise(0, 4), "y", ll.Tree())
    with pytest.raises(ll.InputError, match="at least 5 groups"):
        ll.cross_validate(noise(0).with_columns(g=1), "y", ll.Tree(), group="g")
