"""Every export of a model of a time to an event gives the risk by the horizon."""

import functools
import io
from unittest import mock

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss import _expression as ex
from runners import RUNNERS, calculator_rows, recalculated, run_spark, with_rows_typed_in

TABLE = pl.DataFrame(
    {
        "t": [2, 3, 5, 7, 8, 10, 12, 15, 4, 9],
        "s": [1, 1, 1, 1, 1, 0, 1, 0, 1, 1],
        "x": [1.5, 0, 1, 3, 0, 1, 0, 0, 2, 4],
        "site": list("abcbccbbdd"),  # The one row of site a ends before the horizon.
        "prior": np.linspace(-0.3, 0.3, 10),
    }
)
ROWS = pl.DataFrame(
    {
        "x": [0.0, 1, 2, 60, None, 1, 1, 1],
        "site": ["b", "c", "D", "b", "c", "a", "new", None],
        "prior": [0.0, 0.2, -1, 0, 0.1, 0, 0, 0],
    }
)
X = ROWS["x"].fill_null(0.5).to_numpy()


def split(threshold, low, high):
    low, high = (one if isinstance(one, ex.Case) else ex.Constant(one) for one in (low, high))
    return ex.Case((((ex.AtMost(0, threshold, True),), low),), high)


TOTAL = ex.Affine(1.0, ((1.0, split(0.5, 0.0, 2.0)), (1.0, split(1.5, 0.0, 3.0))))
POINTS = 1 + 2 * (X > 0.5) + 3 * (X > 1.5)
# By name: the form in which a class gives its relative hazards, and their values for ROWS.
SHAPES = {
    "constant": (ex.Output(ex.Constant(1.0)), np.ones(8)),
    "line": (
        ex.Output(ex.Exponential(ex.Affine(-0.2, ((0.4, ex.Value(0, 0.5)),)))),
        np.exp(0.4 * X - 0.2),
    ),
    "tree": (
        ex.Output(split(0.5, 0.7, split(1.5, 1.1, 2.5))),
        np.select([X <= 0.5, X <= 1.5], [0.7, 1.1], 2.5),
    ),
    "card": (
        ex.Output(ex.Exponential(ex.Affine(-1.0, ((0.3, TOTAL),))), points=TOTAL),
        np.exp(0.3 * POINTS - 1),
    ),
}
CASES = [(shape, *extras) for shape in SHAPES for extras in [(None, None), ("site", "prior")]]
CASES += [("tree", "site", None)]


@functools.cache
def baseline_model(strata, offset):
    target = ll.Survival("t", "s", horizon=6, strata=strata)
    return ll.fit(TABLE, target, ll.Constant(), features=["x"], offset=offset)


def with_shape(shape, strata, offset):
    """A model, the patch that gives its exports this shape, and the risks that they must give."""
    model, (output, relative) = baseline_model(strata, offset), SHAPES[shape]
    patch = mock.patch.multiple(
        type(model._record.model), to_expression=lambda *_: [output], used_columns=lambda _: [0]
    )
    return model, patch, 1 - (1 - model.predict(ROWS)) ** relative


@pytest.mark.parametrize(
    "runner", [*RUNNERS, pytest.param(run_spark, marks=pytest.mark.exhaustive)]
)
@pytest.mark.parametrize(("shape", "strata", "offset"), CASES)
def test_an_export_gives_the_risk(shape, strata, offset, runner):
    model, patch, risks = with_shape(shape, strata, offset)
    with patch:
        found = np.array(runner(model, ROWS, False), float).T
    assert found[0] == pytest.approx(risks, abs=1e-12, nan_ok=True)
    assert np.isnan(risks).sum() == (3 if strata else 0)
    assert found[1:].tolist() == ([POINTS.tolist()] if shape == "card" else [])


@pytest.mark.long
def test_the_workbook_gives_the_risk(tmp_path):
    books, expected = [], []
    for case in CASES:
        model, patch, risks = with_shape(*case)
        with patch, mock.patch("leastloss._export.workbook.calculator.ROWS", 10):
            books.append(ll.export(model, "xlsx"))
        expected.append(risks)

    results = recalculated([with_rows_typed_in(one, ROWS) for one in books], tmp_path)

    for case, book, risks, (example, *rows) in zip(CASES, books, expected, results, strict=True):
        found = np.array([row["prediction"] for row in rows], float)
        np.testing.assert_allclose(found, risks, rtol=1e-10, err_msg=str(case))
        hazards = SHAPES[case[0]][1] * (np.exp(ROWS["prior"].to_numpy()) if case[2] else 1)
        assert [row["relative hazard"] for row in rows] == pytest.approx(hazards)
        assert case[0] != "card" or [row["points"] for row in rows] == POINTS.tolist()
        stored = calculator_rows(io.BytesIO(book))[0]["prediction"]
        assert (stored or 0) == pytest.approx(example["prediction"] or 0)
