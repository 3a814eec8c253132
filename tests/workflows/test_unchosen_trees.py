"""A tree whose size was left open is smoothed even where no folds can choose that size."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll


def table_of(rows, loss):
    """Only the upper half of the rows have any events."""
    x = np.arange(rows) % 8
    return pl.DataFrame({"x": x, "y": x > 3 if loss == "log" else 3 * (x > 3)})


def lowest(model, table, loss):
    return np.min(model.predict_proba(table) if loss == "log" else model.predict(table))


@pytest.mark.parametrize("loss", ["log", "poisson"])
@pytest.mark.parametrize("word", ["tree", "auto"])
@pytest.mark.parametrize(("rows", "folds"), [(8, {}), (16, {}), (80, {"folds": 0})])
def test_no_leaf_predicts_zero(loss, word, rows, folds):
    table = table_of(rows, loss)
    model = ll.study(table, "y", word, loss=loss, **folds).model
    # Each half gets one more row of each class, or one more at the mean of 1.5.
    expected = 1 / (rows / 2 + 2) if loss == "log" else 1.5 / (rows / 2 + 1)
    assert lowest(model, table, loss) == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["log", "poisson"])
def test_no_leaf_predicts_zero_for_a_table_in_parts(loss, tmp_path):
    table = table_of(80, loss)
    table[:40].write_parquet(tmp_path / "a.parquet")
    table[40:].write_parquet(tmp_path / "b.parquet")
    model = ll.fit(tmp_path, "y", "tree", loss=loss)
    assert lowest(model, table, loss) > 0
    assert any(one.code == "no_choice_in_parts" and "smoothing=1" in one for one in model.notes)


@pytest.mark.parametrize("loss", ["log", "poisson"])
@pytest.mark.parametrize(
    ("spec", "choose"),
    [(ll.Tree(smoothing=0), None), (ll.Tree(max_depth=2), None), (ll.Tree(), False)],
)
def test_a_tree_that_the_user_specified_is_fitted_as_given(loss, spec, choose):
    table = table_of(16, loss)
    assert lowest(ll.study(table, "y", spec, loss=loss, choose=choose).model, table, loss) == 0
