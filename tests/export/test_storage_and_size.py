"""An export gives the model's answer or refuses, whatever the storage or the model's size."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import onnxruntime
import polars as pl
import pytest

import leastloss as ll
from runners import (
    DATABASES,
    RUNNERS,
    run_duckdb,
    run_mariadb,
    run_onnx,
    run_pmml,
    run_postgres,
    run_python,
    run_sqlite,
)

TEXT_READERS = [*DATABASES, run_python, run_pmml]


def agrees(runner, model, rows, stored=None, **types):
    stored = rows if stored is None else stored
    found = runner(model, stored, False, types) if types else runner(model, stored, False)
    expected = model.predict(rows).tolist()
    assert len(set(expected)) > 1
    assert [row[0] for row in found] == pytest.approx(expected, rel=1e-11, abs=1e-11)


def singles_on_cuts():
    """A model with cuts at 0.1 and 0.7, singles beside them, and the answers for their decimals."""
    table = {"x": [0.0, 0.5, 1.0], "y": [1.0, 2.0, 3.0]}
    model = ll.fit(table, "y", ll.Lookup(), columns={"x": ll.Bands([0.1, 0.7])})
    rows = pl.DataFrame({"x": [0.1, 0.10001, 0.7, 0.70001]}, {"x": pl.Float32})
    return model, rows, [1, 2, 2, 3]


def run_numpy_rows(model, rows, probabilities):
    exec(ll.export(model, "python"), module := {})
    return [[module["predict"]({"x": one})] for one in rows["x"].to_numpy()]


def hourly(model_class):
    moments = [datetime(2024, 3, 8) + timedelta(hours=at, microseconds=7 * at) for at in range(96)]
    table = pl.DataFrame({"at": moments, "y": np.arange(96) // 12 * 1.0})
    return ll.fit(table, "y", model_class), table.drop("y")


@pytest.mark.parametrize("model_class", [ll.Tree(), ll.Linear()])
@pytest.mark.parametrize("runner", TEXT_READERS)
def test_text_with_an_offset(runner, model_class):
    model, rows = hourly(model_class)
    zones = [timezone(timedelta(minutes=one)) for one in (330, -210, 0)]
    texts = [
        one.replace(tzinfo=UTC).astimezone(zones[at % 3]).isoformat()
        for at, one in enumerate(rows["at"])
    ]
    agrees(
        runner,
        model,
        pl.DataFrame(
            {"at": [*texts, "2024-03", "2024-03-09", "2024-03-09T10:00:00Z", "NA", "", "-", " ?"]}
        ),
    )


@pytest.mark.parametrize(
    ("runner", "kind"),
    [(run_duckdb, "TIMESTAMPTZ"), (run_postgres, "TIMESTAMPTZ"), (run_mariadb, "TIMESTAMP(6)")],
)
def test_a_column_with_a_zone(runner, kind):
    model, rows = hourly(ll.Tree())
    stored = (
        rows if runner is run_mariadb else rows.select(pl.col("at").dt.replace_time_zone("UTC"))
    )
    agrees(runner, model, rows, stored, at=kind)


@pytest.mark.parametrize("runner", TEXT_READERS)
@pytest.mark.parametrize("stored", [pl.Float64, pl.Int64, pl.Boolean, pl.String])
@pytest.mark.parametrize("kind", ["boolean", "number", "categorical"])
@pytest.mark.long
def test_zero_and_one_in_any_storage(kind, stored, runner):
    rows = pl.DataFrame({"x": [0.0, 1.0, 1.0, None]})
    table = {"x": [0, 1, None] * 2, "y": [5.0, 7.0, 9.0] * 2}
    model = ll.fit(table, "y", columns={"x": kind})
    assert model.predict(rows.cast(stored)).tolist() == [5, 7, 7, 9]
    agrees(runner, model, rows.cast(stored))


@pytest.mark.parametrize("runner", TEXT_READERS)
def test_codes_stored_as_floats(runner):
    model = ll.fit(
        {"x": ["1", "10", "3+", "0"], "y": [1.0, 2, 3, 4]}, "y", columns={"x": "categorical"}
    )
    rows = pl.DataFrame({"x": [1.0, 10.0, 0.0]})
    assert model.predict(rows).tolist() == [1, 2, 4]
    agrees(runner, model, rows)


@pytest.mark.parametrize("runner", TEXT_READERS)
def test_numbers_stored_as_text_with_gaps(runner):
    model = ll.fit({"x": [1.0, 2, 3, 4, None], "y": [1.0, 2, 3, 5, 9]}, "y", ll.Linear())
    agrees(
        runner,
        model,
        pl.DataFrame(
            {"x": ["1.5", "NA", "", " 3 ", "-", "2e0", None, "?", " NA", "  ", "n.a.", "nan"]}
        ),
    )


MISREAD = [([1.0, 2000.0], "1,234"), ([date(2024, 1, 1), date(2024, 9, 1)], "13/02/2024")]


@pytest.mark.parametrize("runner", TEXT_READERS)
@pytest.mark.parametrize(("known", "text"), MISREAD)
def test_text_that_could_be_misread_is_refused(known, text, runner):
    model = ll.fit({"x": known, "y": [1.0, 2.0]}, "y")
    with pytest.raises(Exception, match=r"(?i)convert|invalid|malformed|range|ISO|not a number"):
        runner(model, pl.DataFrame({"x": [text]}), False)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("model_class", [ll.Tree(), ll.Linear(l2=0.1)])
def test_missing_codes_are_exported(model_class, runner):
    never, days = datetime(1900, 1, 1), [datetime(2024, 1, at) for at in range(1, 7)]
    rows = pl.DataFrame({"x": [1.0, 2, -200, 4, -200, 6, 3, 2], "at": [*days, never, never]})
    table = ll.Input(
        rows.with_columns(y=pl.Series([1.0, 2, 9, 4, 9, 6, 0, 0])), missing=[-200, "1900-01-01"]
    )
    model = ll.fit(table, "y", model_class)
    assert model.predict(rows[2]) == model.predict(rows[2].with_columns(x=None))
    agrees(runner, model, rows)


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "mariadb"])
def test_names_that_differ_in_case_are_refused(dialect):
    table = pl.DataFrame({"t": [1, 1, 1, 1], "T": [1, 2, 3, 4], "y": list("aabb")})
    with pytest.raises(ll.InputError, match="cannot tell the columns 't', 'T' apart"):
        ll.export(ll.fit(table, "y"), "sql", dialect=dialect)
    assert '"T"' in ll.export(ll.fit(table, "y"), "sql", dialect="postgres")


def large_model(kind):
    rng = np.random.default_rng(0)
    if kind == "terms":
        table = pl.DataFrame(rng.integers(-9, 9, (30, 1101)).astype(np.int16)).rename(
            {"column_0": "y"}
        )
        return ll.fit(table, "y", ll.Linear(l2=1.0)), table.head(5)
    if kind == "classes":
        table = pl.DataFrame({"x": np.arange(260) // 2 * 1.0, "y": np.arange(260) // 2})
        return ll.fit(
            table, "y", ll.Linear(l2=1e-3), loss="log", columns={"y": "categorical"}
        ), table[::20]
    if kind == "depth":
        table = pl.DataFrame({"x": np.arange(41.0), "y": 4.0 ** -np.arange(41)})
        model = ll.fit(
            table.with_columns(y=1 / pl.col("y")), "y", ll.Tree(max_depth=40), optimizer="greedy"
        )
        assert model.describe()["depth"] >= 19
        return model, table
    cities = [
        "Москва",
        "Санкт-Петербург",
        "Новосибирск",
        "Екатеринбург",
        "Казань",
        "Челябинск",
        "Уфа",
        "Южно-Щёкино",
    ]
    rows = pl.DataFrame({"city": cities + [one.upper() for one in cities]})
    return ll.fit({"city": cities, "y": np.arange(8.0)}, "y"), rows


@pytest.fixture(scope="module", params=["terms", "classes", "depth", "cities"])
def large(request):
    return large_model(request.param)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.long
def test_a_large_model_runs(large, runner):
    agrees(runner, *large)


@pytest.mark.exhaustive
def test_probabilities_of_many_classes():
    model, rows = large_model("classes")
    found = np.array(run_sqlite(model, rows, True))[:, 1:]
    assert found == pytest.approx(model.predict_proba(rows), abs=1e-12)


def test_linear_sql_reads_each_column_once(penguins):
    model = ll.fit(penguins, "species", ll.Linear(l2=0.1))
    for dialect in ("duckdb", "postgres"):
        sql = ll.export(model, "sql", dialect=dialect, probabilities=True)
        assert sql.count('AS "island (read)"') == 1 and len(sql) < 8000


def test_onnx_takes_numeric_categories_as_numbers():
    model = ll.fit({"k": [10, 20, 30], "y": [1.0, 2, 3]}, "y", columns={"k": "categorical"})
    (given,) = onnxruntime.InferenceSession(ll.export(model, "onnx")).get_inputs()
    assert given.type == "tensor(double)"
    agrees(run_onnx, model, pl.DataFrame({"k": [10.0, 30.0, 40.0, None]}))


@pytest.mark.parametrize("runner", [run_duckdb, run_postgres, run_mariadb, run_numpy_rows])
def test_a_single_on_a_cut_is_its_shortest_decimal(runner):
    model, rows, expected = singles_on_cuts()
    assert [row[0] for row in runner(model, rows, False)] == expected
    assert [row[0] for row in runner(model, rows.cast(pl.Float64), False)] != expected


@pytest.mark.parametrize("runner", RUNNERS)
def test_columns_of_zero_and_one_divide_as_floats(runner):
    rows = pl.DataFrame({"a": [1, 1, 0], "b": [1, 0, 1]})
    agrees(runner, ll.fit(rows.with_columns(y=0.5), "y", ll.Formula("a / (a + b)")), rows)
