"""Random formulas mean what DuckDB takes them to mean, in the model and in every export.

LEASTLOSS_FORMULAS sets how many are tried.
"""

import functools
import os

import numpy as np
import polars as pl
import pytest
from random_formulas import NO_VALUE, Formulas, awkward_rows, in_duckdb

import leastloss as ll
from runners import RUNNERS, run_mariadb, run_spark

_IN_A_BATCH, _ROWS = 20, 26
BATCHES = range(-(-int(os.environ.get("LEASTLOSS_FORMULAS", 60)) // _IN_A_BATCH))


@functools.lru_cache(maxsize=1)
def batch_of(number):
    """Some formulas, rows for them, and DuckDB's answers."""
    rng = np.random.default_rng(number)
    texts, rows = [Formulas(rng).smooth(4) for _ in range(_IN_A_BATCH)], awkward_rows(rng, _ROWS)
    return texts, rows, in_duckdb(texts, rows)


def answers(runner, texts, rows):
    """An array of formulas x rows, from one model in which a column picks the formula.

    A formula that is refused for its length has NaN.
    """
    cases = " ".join(f"WHEN {at} THEN {text}" for at, text in enumerate(texts))
    table = pl.concat(rows.with_columns(pick=pl.lit(at * 1.0)) for at in range(len(texts)))
    formula = ll.Formula(f"COALESCE(CASE pick {cases} END, {NO_VALUE})")
    model = ll.fit(table.with_columns(y=pl.int_range(len(table))), "y", formula, loss="absolute")
    try:
        return np.array(runner(model, table, False), float).reshape(len(texts), -1)
    except ll.InputError as error:  # MariaDB names no steps, so a whole batch may be too long.
        if "repeats its parts" not in str(error):
            raise
        if len(texts) == 1:
            return np.full((1, len(rows)), np.nan)
        return np.vstack([answers(runner, [one], rows) for one in texts])


def run_model(model, rows, probabilities):
    return model.predict(rows)


@pytest.mark.parametrize(
    "runner", [run_model, *RUNNERS, pytest.param(run_spark, marks=pytest.mark.exhaustive)]
)
@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.long
def test_a_random_formula_agrees_with_duckdb(batch, runner):
    texts, rows, expected = batch_of(batch)

    found = answers(runner, texts, rows)

    refused = np.isnan(found).all(axis=1)
    assert refused.sum() <= (runner is run_mariadb)
    differences = [
        (texts[at], rows.row(int(row), named=True), found[at, row], expected[at, row])
        for at, row in np.argwhere(~np.isclose(found, expected, rtol=1e-12, atol=1e-300))
        if not refused[at]
    ]
    assert not differences[:1]
    assert (expected == NO_VALUE).mean() < 0.7
