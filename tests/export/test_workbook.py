"""The rating workbook, recalculated by LibreOffice."""

import dataclasses
import functools
import io
from unittest import mock

import numpy as np
import openpyxl
import polars as pl
import pytest
from policies import FEATURES, awkward_rows, fitted, policies

import leastloss as ll
from leastloss import _expression as ex
from leastloss._export.results import results_of
from runners import calculator_rows, recalculated, with_rows_typed_in

ROWS = awkward_rows()
NAMES = ["Base", "base", "a/b:c*'[d]", "History", "x" * 40, "x" * 41, "=1+1"]

# In one process, the workbooks are recalculated only once.
pytestmark = pytest.mark.xdist_group("workbooks")


@functools.cache
def tariff():
    return fitted("claims", ll.Linear(), exposure="years")


def odd_names():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.choice(["a", "A", "a ", "=b"], 60) for name in NAMES})
    table = table.with_columns(y=rng.normal(size=60))
    return ll.fit(table, "y", ll.Linear(), columns=dict.fromkeys(NAMES[:3], "verbatim")), table


def odd_cells():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "x": rng.choice(["1.5", "-999", "none", "7", "2"], 60),
            "smokes": rng.choice(["Yes", "No"], 60),
            "doors": rng.choice(["1", "2", "3+"], 60),
            "city": rng.choice(["İzmir", "ΟΔΟΣ", "Straße"], 60),
            "day": rng.choice(["2020-01-31", "2021-06-01", "2020-09-09"], 60),
            "y": rng.normal(size=60),
        }
    )
    types = {"x": "number", "doors": "categorical"}
    model = ll.fit(ll.Input(table, missing=["-999", "none"]), "y", ll.Linear(), columns=types)
    others = {"smokes": ["y", "FALSE", "1", "maybe"], "doors": ["1.0", "2.00", "2.5", "1."]}
    others["city"] = ["izmir", "οδοσ", "STRASSE", "İZMIR"]
    return model, pl.concat(
        [table, table.head(4).with_columns(pl.Series(*one) for one in others.items())]
    )


def at_a_rows_probability():
    card = fitted("bad", ll.Scorecard())
    return card.with_cutoff(float(np.sort(card.predict_proba(ROWS)[:, 0])[20]))


MODELS = {
    "tariff": tariff,
    "per-unit factors": lambda: fitted(
        "claims", ll.Linear(), False, exposure="years", offset="prior"
    ),
    "amounts": lambda: fitted("cost", ll.Linear(), False, offset="prior"),
    "log odds": lambda: fitted("bad", ll.Linear(), offset="prior"),
    "shapes, pairs and rules": lambda: fitted(
        "cost", ll.Additive(pairs=3, rules=20, special={"power": [80]}), False
    ),
    "rules that multiply": lambda: fitted(
        "claims", ll.Additive(pairs=1, rules=20, l1=1e-3), exposure="years"
    ),
    "scorecard": at_a_rows_probability,
    "risk score": lambda: fitted("bad", ll.RiskScore(max_items=2)),
    "tree of rates": lambda: fitted(
        "claims", ll.Tree(max_depth=4), exposure="years", optimizer="greedy"
    ),
    "tree of classes": lambda: fitted("grade", ll.Tree(max_depth=3), False, optimizer="greedy"),
    "lookup": lambda: fitted("cost", ll.Lookup(), features=["age", "zone", "garage"]),
    "constant": lambda: fitted("claims", ll.Constant(), exposure="years"),
    "constant class": lambda: fitted("bad", ll.Constant()),
    "odd names": odd_names,
    "odd cells": odd_cells,
}


def workbook_of_expression(change):
    """The tariff's workbook, had its predicted number been `change` of that expression."""
    (result,) = results_of(tariff()._record)
    changed = dataclasses.replace(result, value=change(result.value))
    with mock.patch("leastloss._export.workbook.book.results_of", return_value=[changed]):
        return ll.export(tariff(), "xlsx")


def edit_the_tariff(book):
    book["Base"]["B4"] = book["Base"]["B4"].value * 2
    sheet = book["home"]
    (row,) = (one for one in sheet.iter_rows() if one[0].value == "rent")
    row[2].value *= 3


def cases():
    """By name: a workbook, the rows to type in, the expected columns, and any edit."""
    for name, make in MODELS.items():
        model, rows = made if isinstance(made := make(), tuple) else (made, ROWS)
        expected = {"prediction": model.predict(rows)}
        if model.classes is not None:
            pairs = zip(model.classes, model.predict_proba(rows).T, strict=True)
            expected |= {f"probability_{label}": chances for label, chances in pairs}
        if name in ("scorecard", "risk score"):
            expected["points"] = model.points(rows)
        yield name, (ll.export(model, "xlsx"), rows, expected, None)

    claims = tariff().predict(ROWS)
    rents = ROWS["home"].is_in(["rent", "\u00a0Rent"]).fill_null(False).to_numpy()
    edited = {"prediction": claims * np.where(rents, 6, 2)}
    yield "edited", (ll.export(tariff(), "xlsx"), ROWS, edited, edit_the_tariff)
    for name, model_class, loss in [
        ("times factors", ll.Linear(), "gamma"),
        ("times amounts", ll.Linear(), "squared"),
        ("times a tree", ll.Tree(max_depth=2), "squared"),
    ]:
        table = policies().with_columns(pl.col("cost").exp())
        severity = ll.fit(
            table,
            "cost",
            model_class,
            features=FEATURES,
            loss=loss,
            columns={"zone": "categorical"},
        )
        by = results_of(severity._record)[0].value
        workbook = workbook_of_expression(
            lambda own, by=by: ex.Adjusted(ex.Adjusted(own.value, "*", by), "*", own.by)
        )
        yield name, (workbook, ROWS, {"prediction": claims * severity.predict(ROWS)}, None)
    ramp = ex.Clipped(ex.Value(4, 0.0, 60.0, 50.0))
    both = ex.Apply("*", (ramp, ex.Clipped(ex.Value(0, 0.0, 70.0, -45.5))))
    parked = ex.Case((((ex.Among(5, (1,), False),), both),), ex.Constant(0.0))
    slopes = ex.Exponential(ex.Affine(0.1, ((0.7, both), (-0.4, parked))))
    share = ((ROWS["power"] - 60) / 50).clip(0, 1) * ((70 - ROWS["age"]) / 45.5).clip(0, 1)
    logs = 0.1 + share.fill_null(0) * (0.7 - 0.4 * ROWS["garage"].fill_null(False).cast(int))
    sloped = {"prediction": logs.exp().to_numpy()}
    yield "two slopes", (workbook_of_expression(lambda _: slopes), ROWS, sloped, None)
    workbook = workbook_of_expression(
        lambda own: ex.Exponential(ex.Affine(0.3, ((0.5, own.value.value),)))
    )
    rates = np.exp(0.3) * np.sqrt(claims / ROWS["years"].to_numpy())
    yield "recalibrated", (workbook, ROWS, {"prediction": rates}, None)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    given = dict(cases())
    books = [with_rows_typed_in(book, rows, edit) for book, rows, _, edit in given.values()]
    found = recalculated(books, tmp_path_factory.mktemp("workbooks"))
    return {
        name: (given[name][0], given[name][2], rows)
        for name, rows in zip(given, found, strict=True)
    }


@pytest.fixture(autouse=True, scope="module")
def _fewer_rows():
    with mock.patch("leastloss._export.workbook.calculator.ROWS", 65):
        yield


JOINED = ["times factors", "times amounts", "times a tree", "two slopes", "recalibrated"]


@pytest.mark.parametrize("name", [*MODELS, *JOINED, "edited"])
@pytest.mark.long
def test_the_calculator_gives_the_models_predictions(results, name):
    _, expected, rows = results[name]
    for heading, values in expected.items():
        wanted = values.tolist()
        found = [row[heading] for row in rows[1:]]
        assert found == (
            wanted if isinstance(wanted[0], str) else pytest.approx(wanted, rel=1e-10, abs=1e-12)
        )


@pytest.mark.parametrize("name", [*MODELS, *JOINED])
@pytest.mark.long
def test_the_stored_values_are_those_of_the_formulas(results, name):
    workbook, _, rows = results[name]
    stored = calculator_rows(io.BytesIO(workbook))[0]
    for heading, value in rows[0].items():
        is_number = isinstance(value, int | float)
        assert (stored[heading] or 0) == (
            pytest.approx(value, rel=1e-9, abs=1e-12) if is_number else value or 0
        ), heading


def test_the_cases_cover_each_kind_of_sheet(results):
    def sheets(name):
        return openpyxl.load_workbook(io.BytesIO(results[name][0]), read_only=True).sheetnames

    for name in ("shapes, pairs and rules", "rules that multiply"):
        assert "Rules" in sheets(name)
        assert any("×" in one for one in sheets(name))
    assert sheets("times factors") == sheets("tariff")


def test_unseen_values_are_named(results):
    flagged = [row["unseen values in"] or "" for row in results["tariff"][2][1:]]
    for name in ("home", "zone"):
        expected = [f"unseen category: {name}" in one for one in tariff().flags(ROWS)]
        assert [name in one for one in flagged] == expected
        assert any(expected)


def test_the_sheets_read_as_a_tariff(run):
    tariff().save("model.json")
    run("export", "model.json", "--to", "xlsx", "-o", "tariff.xlsx")
    book = openpyxl.load_workbook("tariff.xlsx", data_only=True)

    bounds = [row[:2] for row in book["age"].values]
    assert bounds[1:] == [(None, 25), (25, 40.5), (40.5, 60), (60, None), ("(missing)", None)]
    homes = {row[0]: row[1] for row in book["home"].values}
    assert homes.items() >= {"owner": "owns", "Parents": "owns", "=1+1": "=1+1", "~": "odd"}.items()
    assert {"00501", "1e3", "(any other value)", "(missing)"} <= set(homes)
    assert book["Base"]["A4"].value == "Base rate"


def test_text_that_looks_like_markup_stays_text():
    model = ll.fit({"c": ["<r>&</r>", "b"] * 3, "y": [1.0, 2, 2, 3, 1, 4]}, "y", ll.Linear())
    assert (
        openpyxl.load_workbook(io.BytesIO(ll.export(model, "xlsx")))["c"]["A2"].value == "<r>&</r>"
    )


@pytest.mark.parametrize(
    ("target", "model_class", "loss", "cause"),
    [
        ("grade", ll.Linear(), "log", "each of 3 classes"),
        (["cost", "claims"], ll.Linear(), "squared", "several targets"),
        ("bad", ll.Linear(), "squared", "rounded to a class"),
        ("cost", ll.Formula("power / 2"), "squared", "a written formula"),
    ],
)
def test_what_it_cannot_hold_is_refused_by_name(target, model_class, loss, cause):
    with pytest.raises(ll.InputError, match=cause):
        ll.export(fitted(target, model_class, features=["power"], loss=loss), "xlsx")
