"""Runs each kind of export for real. Each runner gives a row of outputs for each row."""

import os
import sqlite3
from datetime import datetime

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

import leastloss as ll

TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Int64: "BIGINT",
    pl.String: "TEXT",
    pl.Boolean: "BOOLEAN",
    pl.Datetime: "TIMESTAMP",
}


def run_sql(connection, dialect, model, rows, probabilities):
    rows = rows.with_columns(row=pl.int_range(len(rows)))
    columns = ", ".join(
        '"' + name.replace('"', '""') + f'" {TYPES[dtype.base_type()]}'
        for name, dtype in rows.schema.items()
    )
    connection.execute(f'CREATE TEMPORARY TABLE "my ""table" ({columns})')
    if dialect == "duckdb":
        connection.register("given", rows.to_arrow())
        connection.execute('INSERT INTO "my ""table" SELECT * FROM given')
    else:
        values = [
            [str(cell) if isinstance(cell, datetime) else cell for cell in row]
            for row in rows.rows()
        ]
        marks = ", ".join(["%s" if dialect == "postgres" else "?"] * rows.width)
        connection.cursor().executemany(f'INSERT INTO "my ""table" VALUES ({marks})', values)
    sql = ll.export(model, "sql", dialect=dialect, table='my "table', probabilities=probabilities)
    return [
        row[rows.width :]
        for row in sorted(connection.execute(sql).fetchall(), key=lambda row: row[rows.width - 1])
    ]


def run_duckdb(model, rows, probabilities):
    with duckdb.connect() as connection:
        return run_sql(connection, "duckdb", model, rows, probabilities)


def run_sqlite(model, rows, probabilities):
    connection = sqlite3.connect(":memory:")
    try:
        return run_sql(connection, "sqlite", model, rows, probabilities)
    finally:
        connection.close()


def run_postgres(model, rows, probabilities):
    if "LEASTLOSS_POSTGRES" not in os.environ:
        pytest.skip("LEASTLOSS_POSTGRES does not hold a PostgreSQL server's connection string")
    import psycopg

    with psycopg.connect(os.environ["LEASTLOSS_POSTGRES"]) as connection:
        return run_sql(connection, "postgres", model, rows, probabilities)


def run_python(model, rows, probabilities):
    exec(ll.export(model, "python"), module := {})
    results = []
    for row in rows.iter_rows(named=True):
        answers, by_class = (
            module["predict"](row),
            module["predict_proba"](row) if probabilities else {},
        )
        if not isinstance(answers, dict):
            answers, by_class = {"y": answers}, {"y": by_class}
        results.append(
            [
                value
                for name, answer in answers.items()
                for value in (answer, *by_class.get(name, {}).values())
            ]
            + ([module["points"](row)] if "points" in module else [])
        )
    return results


def run_onnx(model, rows, probabilities):
    exported = ll.export(model, "onnx")
    onnx.checker.check_model(onnx.load_from_string(exported), full_check=True)
    session = onnxruntime.InferenceSession(exported)
    inputs = {}
    for one in session.get_inputs():
        series = (
            rows[one.name].dt.epoch("us") if rows[one.name].dtype == pl.Datetime else rows[one.name]
        )
        is_text = one.type == "tensor(string)"
        inputs[one.name] = (
            series.cast(pl.String).fill_null("") if is_text else series.cast(pl.Float64)
        ).to_numpy()
    return np.hstack(
        [output.astype(object).reshape(len(rows), -1) for output in session.run(None, inputs)]
    ).tolist()


RUNNERS = [run_duckdb, run_sqlite, run_postgres, run_python, run_onnx]
