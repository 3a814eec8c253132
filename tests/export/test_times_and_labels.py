"""Times of day and labelled numbers, in formulas and exports."""

from datetime import time

import pandas as pd
import polars as pl
import pytest

import leastloss as ll
from runners import DATABASES, RUNNERS, run_onnx

SHIFTS = pl.DataFrame({"at": [time(8), time(9, 30), time(9, 30, 1), time(23)], "y": [0, 0, 5, 5]})


def predictor(model):
    exec(ll.export(model, "python"), scope := {})
    return scope["predict"]


def test_a_formula_compares_a_time_with_one_that_is_written():
    model = ll.fit(SHIFTS, "y", ll.Formula("IF(\"at\" > '09:30', 5, 0)"), loss="squared")

    assert model.predict(SHIFTS).tolist() == [0, 0, 5, 5]
    with pytest.raises(ll.InputError, match="a time such as"):
        ll.fit(SHIFTS, "y", ll.Formula("IF(\"at\" > 'noon', 5, 0)"), loss="squared")


@pytest.mark.parametrize("run", RUNNERS)
def test_an_export_takes_a_time_as_seconds(run):
    model = ll.fit(SHIFTS, "y", ll.Tree(max_depth=1), loss="squared")

    found = run(model, pl.DataFrame({"at": [28_800.0, 34_200.0, 34_201.0]}), False)

    assert [row[0] for row in found] == [0, 0, 5]


@pytest.mark.parametrize("run", DATABASES)
def test_sql_refuses_a_time_as_text(run):
    model = ll.fit(SHIFTS, "y", ll.Tree(max_depth=1), loss="squared")

    with pytest.raises(Exception, match=r"(?i)convert|invalid|json|out of range"):
        run(model, pl.DataFrame({"at": ["23:00"]}), False)


def test_python_takes_a_time_in_its_usual_forms():
    predict = predictor(ll.fit(SHIFTS, "y", ll.Tree(max_depth=1), loss="squared"))

    assert [predict({"at": one}) for one in (*SHIFTS["at"], "9:30", "09:30:01")] == [
        0,
        0,
        5,
        5,
        0,
        5,
    ]


def test_a_labelled_number_is_named_by_its_label(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    table = pd.DataFrame({"age": range(18, 90), "y": [0.0] * 71 + [5.0]})
    labels = {"age": {89: "Oldest"}}
    pyreadstat.write_sav(table, str(path := tmp_path / "ages.sav"), variable_value_labels=labels)

    model = ll.fit(path, "y", ll.Formula("IF(age = 'oldest', 5, 0)"), loss="squared")

    assert model.certificate.total_loss == 0
    assert [predictor(model)({"age": one}) for one in (88, 89, "Oldest")] == [0, 5, 5]


@pytest.fixture
def survey(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    table = pd.DataFrame(
        {
            "wind": [3.5, 8.0, -99, 12.5, -7, 20.0] * 5,
            "crew": [1.0, 2, 3, 9, 1] * 6,
            "y": [float(at * 7 % 11) for at in range(30)],
        }
    )
    pyreadstat.write_sav(
        table,
        str(path := tmp_path / "survey.sav"),
        variable_value_labels={"crew": {1: "Low", 2: "Médium", 3: "Over 3", 9: "Refused"}},
        missing_ranges={"wind": [{"lo": -999, "hi": -1}], "crew": [9]},
    )
    return path, pl.DataFrame({name: table[name].tolist() for name in ("wind", "crew")})


@pytest.mark.parametrize("crew", ["number", "categorical", ll.Bands([1, 2])], ids=str)
@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.long
def test_declared_missing_codes_and_labels_hold_in_other_tables(run, crew, survey, tmp_path):
    path, codes = survey
    ll.fit(path, "y", ll.Linear(), columns={"crew": crew}).save(tmp_path / "model.json")
    model = ll.load(tmp_path / "model.json")
    expected = model.predict(path).tolist()
    words = {1.0: "low", 2.0: "MÉDIUM", 3.0: "Over 3", 9.0: "Refused"}
    labels = codes.with_columns(pl.col("crew").replace_strict(words))

    for table in (codes, labels):
        assert model.predict(table).tolist() == expected
        if table is codes or run is not run_onnx or crew == "categorical":
            assert [row[0] for row in run(model, table, False)] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model_class", "columns"),
    [
        (ll.Tree(max_depth=2), {"x": ll.Bands([0.3, 0.7])}),
        (ll.Tree(max_depth=1), None),
        (ll.Formula("IF(x <= 0.3, 1, 0) + IF(0.7 <= x, 2, 0) + IF(x = 0.1, 4, 0)"), None),
    ],
    ids=["bands", "tree", "formula"],
)
@pytest.mark.parametrize("run", RUNNERS)
def test_a_widened_float32_stays_on_its_side_of_a_cut(run, model_class, columns):
    table = pl.DataFrame({"x": pl.Series([0.1, 0.3, 0.5, 0.7, 0.9], dtype=pl.Float32)})
    model = ll.fit(
        table.with_columns(y=pl.Series([0.0, 0, 9, 9, 7])), "y", model_class, columns=columns
    )
    typed = pl.DataFrame({"x": [at / 10 for at in range(11)]})
    expected = model.predict(typed).tolist()

    for rows in (typed, typed.cast(pl.Float32).cast(pl.Float64)):
        assert [row[0] for row in run(model, rows, False)] == expected
