"""The dialects that cannot be run here use only a short list of constructs, or refuse by name."""

import functools
import re
from datetime import date

import numpy as np
import polars as pl
import pytest
import sqlglot
from policies import FEATURES, awkward_rows, fitted
from sqlglot import TokenType, exp
from sqlglot.dialects import DIALECTS

import leastloss as ll
from runners import run_standard

COMMON = """
    SELECT FROM AS CASE WHEN THEN ELSE END AND OR NOT IN IS NULL LIKE CAST COALESCE NULLIF LOWER
    ABS EXP FLOOR POWER SQRT ( ) , . + - * / = < <= > >=
"""
# Every other word that each dialect's SQL may hold. The manual says which were confirmed in the
# vendor's own. Check a new one there before adding it.
WORDS = {
    "tsql": """CROSS APPLY LOG FLOAT BIGINT BIT NVARCHAR COLLATE LATIN1_GENERAL_100_BIN2 TRIM LTRIM
        TRANSLATE LEFT LEN REPLACE CONVERT DATETIMEOFFSET SWITCHOFFSET DATEDIFF_BIG MICROSECOND""",
    "oracle": """CROSS APPLY DUAL LN NUMBER TO_BINARY_DOUBLE TO_NCHAR UNISTR LTRIM RTRIM TRANSLATE
        REGEXP_LIKE DUMP SYS_EXTRACT_UTC EXTRACT DAY HOUR MINUTE SECOND TIMESTAMP WITH TIME ZONE""",
    "snowflake": """EXCLUDE LN :: DOUBLE BIGINT VARCHAR TRUE FALSE COLLATE TRIM RTRIM TRANSLATE
        CONCAT REGEXP_INSTR TYPEOF TO_VARIANT DATE_PART EPOCH_MICROSECOND
        TIMESTAMP_TZ TIMESTAMP_NTZ""",
    "bigquery": """EXCEPT LN FLOAT64 INT64 STRING TRUE FALSE COLLATE TRIM RTRIM TRANSLATE
        REGEXP_CONTAINS TIMESTAMP UNIX_MICROS""",
}
STANDARD = "LN TRIM BOTH TRAILING TRUE FALSE"
# How some databases name the standard's types, and its LN.
OWN_NAMES = "DOUBLE PRECISION FLOAT FLOAT64 BIGINT INT64 VARCHAR STRING NULLABLE LOG"
OTHERS = sorted(
    {one.lower() for one in DIALECTS}
    - {*WORDS, "duckdb", "sqlite", "postgres", "mysql", "spark", "dax", "prql", "solr", "tableau"}
)
FORMULA = functools.reduce(
    lambda inner, at: f"IF(age > {at}, {inner}, NULL)",
    range(14),
    "LOG10(power) + ROUND(SQRT(ABS(power)), 1) * EXP(age / -99) + POWER(power, age / 99)",
)


@functools.cache
def models(with_dates):
    """Pairs of a model and whether it has reasons, which between them use every construct."""
    features = [one for one in FEATURES if with_dates or one != "start"]
    fit = functools.partial(fitted, features=features)
    odd = {"c": ["1", "3+", "東京", "é"], "x": ["1", "-9", "0", "1"], "y": [True, False] * 2}
    return [
        (fit("bad", ll.Scorecard()), True),
        (fit("grade", ll.Linear(), False), False),
        (fit("claims", ll.Additive(pairs=1, rules=3), False, exposure="years"), True),
        (fit("grade", ll.Tree(max_depth=8), optimizer="greedy"), False),
        (fitted("cost", ll.Formula(FORMULA), False), False),
        (ll.fit(ll.Input(odd, missing=[-9]), "y", ll.Linear(l2=1.0)), True),
    ]


def statements(dialect, with_dates):
    for model, reasons in models(with_dates):
        options = {"reasons": reasons, "probabilities": model.classes is not None}
        yield ll.export(model, "sql", dialect=dialect, **options)


def words_in(sql, dialect):
    """The keywords, functions and operators."""
    values = TokenType.IDENTIFIER, TokenType.STRING, TokenType.NATIONAL_STRING, TokenType.NUMBER
    tokens = sqlglot.tokenize(sql, dialect)
    return {
        word for one in tokens if one.token_type not in values for word in one.text.upper().split()
    }


def nesting_of(node):
    return isinstance(node, exp.Case) + max(map(nesting_of, node.iter_expressions()), default=0)


@pytest.mark.parametrize("dialect", WORDS)
@pytest.mark.long
def test_a_vendors_sql_has_only_the_listed_constructs(dialect):
    used = set()
    for sql in statements(dialect, True):
        (statement,) = sqlglot.parse(sql, dialect)
        assert "Untested" in sql.splitlines()[0] and nesting_of(statement) <= 10
        used |= words_in(sql, dialect)
    assert used - set(COMMON.split()) == set(WORDS[dialect].split())


@pytest.mark.parametrize("dialect", OTHERS)
@pytest.mark.long
def test_any_other_dialect_has_only_standard_sql(dialect):
    for model, reasons in models(False)[-2:]:
        sql = ll.export(model, "sql", dialect=dialect, reasons=reasons)
        assert words_in(sql, dialect) <= set(f"{COMMON} {STANDARD} {OWN_NAMES}".split())


@pytest.mark.parametrize("at", range(5))
@pytest.mark.long
def test_standard_sql_gives_the_models_answers(at, monkeypatch):
    (model, reasons), rows = models(False)[at], awkward_rows()
    monkeypatch.setattr(ll, "export", functools.partial(ll.export, reasons=reasons))
    found, expected = run_standard(model, rows, False), model.predict(rows).tolist()
    wanted = pytest.approx(expected, rel=1e-12) if model.classes is None else expected
    assert [row[0] for row in found] == wanted
    if reasons:
        assert [list(filter(None, row[-4:])) for row in found] == model.reasons(rows)


@pytest.mark.parametrize("dialect", [*OTHERS, "mysql"])
def test_any_other_dialect_refuses_dates(dialect):
    model = ll.fit({"day": [date(2024, 1, 1), date(2024, 9, 1)], "y": [1.0, 2]}, "y", ll.Lookup())
    with pytest.raises(ll.InputError, match=f"SQL for {dialect} cannot hold the dates in 'day'"):
        ll.export(model, "sql", dialect=dialect)


@pytest.mark.parametrize(
    ("dialect", "name", "cause"),
    [
        ("trino", "x", "the verbatim column 'x'"),
        ("oracle", 'a"b', "the name"),
        ("bigquery", "a.b", "the name 'a.b'"),
        ("spark", "${x}", "the name"),
        ("tsql", "x" * 129, "the name"),
        ("tableau", "x", "no SQL dialect"),
    ],
)
def test_what_a_dialect_cannot_hold_is_refused_by_name(dialect, name, cause):
    model = ll.fit({name: ["a", "A"], "y": [1.0, 2]}, "y", ll.Lookup(), columns={name: "verbatim"})
    with pytest.raises(ll.InputError, match=cause):
        ll.export(model, "sql", dialect=dialect)


def test_oracle_has_no_empty_text_and_no_bare_star():
    for sql in statements("oracle", True):
        assert "''" not in sql and not re.search(r"SELECT\s+\*", sql) and sql.isascii()
    assert r"UNISTR('\6771\4eac')" in sql


def test_oracle_lists_at_most_a_thousand_values():
    table = pl.DataFrame({"k": [f"v{at}" for at in range(2100)], "y": np.arange(2100) % 2 * 1.0})
    groups = ll.Groups({str(side): table["k"][side::2].to_list() for side in (0, 1)})
    sql = ll.export(ll.fit(table, "y", ll.Lookup(), columns={"k": groups}), "sql", dialect="oracle")
    lists = sqlglot.parse_one(sql, "oracle").find_all(exp.In)
    assert max(len(one.expressions) for one in lists) == 1000


def test_sql_server_has_bits_and_unicode_and_minds_trailing_spaces():
    table = {"x": ["東京", "a", "a "], "y": [True, False, True]}
    model = ll.fit(table, "y", ll.Lookup(), columns={"x": "verbatim"})
    sql = ll.export(model, "sql", dialect="tsql")
    assert "CAST(1 AS BIT)" in sql and "N'東京|'" in sql and "N'a |'" in sql
    assert TokenType.STRING not in {one.token_type for one in sqlglot.tokenize(sql, "tsql")}
