"""Written hypotheses, against DuckDB's reading of the same text."""

import functools
import json
import math
from datetime import datetime

import duckdb
import numpy as np
import polars as pl
import pytest

import leastloss as ll
from runners import RUNNERS, run_mariadb

TABLE = pl.DataFrame(
    {
        "a": [1.5, -2.0, 0.0, None, 7.25, 2.5, -0.5, 3.0],
        "b c": [2, 0, -3, 4, None, 2, 1, 3],
        "kind": ["p", "q", None, "r", "p", "q", "r", "p"],
        "ok": [True, False, True, None, False, True, True, False],
        "day": [datetime(2024, month, 1) for month in range(1, 8)] + [None],
        "y": [1.0, 2, 3, 4, 5, 6, 7, 9],
    }
)
FORMULAS = [
    '3 - 2*a/3 + "b c" / 4',
    '-a ^ 2 + POWER("b c", 3) - -1',
    'a / NULLIF("b c", 0)',
    'LEAST(a, "b c", 2) * GREATEST(a, "b c")',
    "ROUND(a) + ROUND(a / 3, 1) + FLOOR(a) + CEIL(a) + ABS(a)",
    "LN(ABS(a) + 1) + LOG10(a * a + 1) + SQRT(ABS(a)) + EXP(-a)",
    'COALESCE(a, "b c" * 10, 0)',
    "CASE kind WHEN 'p' THEN 1 WHEN 'q' THEN a END",
    "CASE WHEN kind <> 'p' THEN 1 WHEN NOT (a > 2 OR ok) THEN 2 ELSE 3 END",
    "CASE WHEN kind NOT IN ('p', 'q') OR a NOT BETWEEN 0 AND 2.5 THEN 1 ELSE 0 END",
    'IF(NOT (a <= "b c" AND a <> 0), 1, 2) + IF(kind IS NULL OR a + 1 IS NOT NULL, 10, 20)',
    "CASE WHEN day >= '2024-03-01' AND ok = TRUE THEN 5 WHEN 2 < a THEN 6 ELSE 7 END",
    "IF(day < DATE '2024-03-01 12:00' OR day = TIMESTAMP '2024-05-01', 1, 2)",
    "IF(kind NOT IN ('p', NULL), 1, 3) + IF(0.1 + 0.7 + a - a >= 0.8, 10, 20)",
]


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_means_what_it_does_in_sql(text):
    with duckdb.connect() as connection:
        connection.register("t", TABLE.to_arrow())
        rows = connection.execute(f"SELECT {text} FROM t").fetchall()
    model = ll.fit(TABLE, "y", ll.Formula(text))
    expected = [TABLE["y"].mean() if one is None else float(one) for (one,) in rows]
    assert model.predict(TABLE).tolist() == pytest.approx(expected)
    assert ((None,) in rows) == any("has no value" in note for note in model.notes)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    "text", [*FORMULAS, 'LN(a) + 1 / "b c"', "SQRT(a) + 2 ^ a + ok", "EXP(-a * 900) + 1"]
)
@pytest.mark.long
def test_its_exports_agree(text, runner):
    model = ll.fit(
        TABLE.head(6) if "900" not in text else TABLE.filter(pl.col("a") >= 0),
        "y",
        ll.Formula(text),
    )
    rows = pl.concat([TABLE, TABLE.with_columns(kind=pl.lit("new"))])
    found = [row[0] for row in runner(model, rows, False)]
    assert found == pytest.approx(model.predict(rows).tolist(), rel=1e-12)


@pytest.mark.parametrize("runner", [None, *RUNNERS])
@pytest.mark.parametrize(
    ("text", "x", "n", "expected"),
    [
        ("IF(POWER(2, n) >= 8, 1, 0)", 0, 3, 1),
        ("FLOOR(LOG10(x))", 1000, 0, 3),
        ("FLOOR(LOG10(x)) + CEIL(LOG2(n))", 1e15 + 2, 2**29, 44),
        ("FLOOR(LOG(n, x))", 243, 3, 5),
        ("POWER(x, n)", -2, 2, 4),
        ("POWER(x, n) + POWER(x, 0)", 0, 0, 2),
        ("ABS(x) ^ (1/3)", 0, 0, 0),
        ("COALESCE(POWER(1, x), POWER(x, n), 7)", None, 0, 7),
        ("IF(x BETWEEN SYMMETRIC 65 AND 18, 1, 0)", 30, 0, 1),
        ("IF(x NOT BETWEEN SYMMETRIC 65 AND 18, 1, 0)", 30, 0, 0),
        ("IF(IF(x > 0, 0.1, 0) + IF(n > 0, 0.7, 0) >= 0.8, 1, 0)", 1, 1, 1),
        ("ROUND(1.005, 2) + x", 0, 0, 1.01),
        ("ROUND(x) + ROUND(n, -1)", 0.49999999999999994, -25, -30),
        ("ROUND(x, 2) * n", 2.675, 1, 2.67),
        ("ROUND(x, 2) * n", -0.125, 1, -0.13),
        ("FLOOR(x)", 1e20, 0, 1e20),
        ("ROUND(LN(EXP(x))) + EXP(n)", 705, -800, 705),
        ("EXP(x) / (1 + EXP(x)) + 1 / (1 + POWER(10, -x))", 800, 0, 2),
    ],
)
@pytest.mark.long
def test_exact_answers(text, x, n, expected, runner):
    rows = pl.DataFrame({"x": [x, 2, 5], "n": [n, 2, 5]}, {"x": pl.Float64, "n": pl.Float64})
    model = ll.fit(rows.with_columns(y=0.5), "y", ll.Formula(text), loss="absolute")
    assert (runner(model, rows, False)[0] if runner else model.predict(rows))[0] == expected


@pytest.mark.parametrize("runner", [one for one in RUNNERS if one is not run_mariadb])
def test_nested_guards_do_not_multiply_the_work(runner):
    text = functools.reduce(lambda inner, _: f"LN(1 + POWER({inner}, a / 9))", range(9), "ABS(a)")
    model = ll.fit(TABLE, "y", ll.Formula(text))
    assert np.ravel(runner(model, TABLE, False)) == pytest.approx(model.predict(TABLE))
    with pytest.raises(ll.InputError, match="repeats its parts"):
        ll.export(model, "sql", dialect="mariadb")


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1 / (1 + EXP(1 - 0.1 * a - 0.3 * b))", {}),
        ("1 / (1 + EXP(1 - 0.1 * a - 0.3 * b))", {"loss": "squared", "event": "no"}),
        ("EXP(0.1 * a + 0.3 * b) / (1 + EXP(0.1 * a + 0.3 * b))", {}),
        ("1 / (1 + EXP(LN(a + 1) - b / 7))", {}),
    ],
)
@pytest.mark.long
def test_a_cutoff_at_a_rows_own_probability(text, options, runner):
    """Many rows here have the same score but for its rounding, and so lie just off the cut-off."""
    rows = pl.DataFrame([(a, b) for a in range(12) for b in range(6)], ["a", "b"], orient="row")
    rows = pl.concat([rows, rows.head(1).with_columns(a=pl.lit(None, pl.Int64))])
    table = rows.with_columns(y=pl.Series(["no", "yes"] * 36 + ["no"]))
    model = ll.fit(table, "y", ll.Formula(text), **options)
    chances = np.unique(model.predict_proba(rows)[:, int("event" not in options)])
    near = chances[1:][np.diff(chances) < 1e-14]
    for cutoff in [*near[:4], *chances[3::17]]:
        cut = model.with_cutoff(float(cutoff))
        assert [row[0] for row in runner(cut, rows, False)] == cut.predict(rows).tolist()


@pytest.mark.parametrize("digits", [-2, -1, 1, 2, 5, 13])
def test_halves_are_rounded_as_in_duckdb(digits):
    halves = np.array([float(f"{at}.5e{-digits}") for at in range(-300, 300)])
    x = np.concatenate([halves, np.nextafter(halves, 0), np.nextafter(halves, np.inf)])
    table, text = pl.DataFrame({"x": x, "y": x}), f"ROUND(x, {digits})"
    with duckdb.connect() as connection:
        connection.register("t", table.to_arrow())
        expected = [one for (one,) in connection.execute(f"SELECT {text} FROM t").fetchall()]
    assert ll.fit(table, "y", ll.Formula(text)).predict(table).tolist() == expected


def test_the_textbook_cases(examples):
    line, points = ll.Formula("3 - 2*X/3"), examples / "seven_points.csv"
    totals = [
        ll.fit(points, "Y", line, loss=one).certificate.total_loss
        for one in ("squared", "absolute", "worst_case")
    ]
    assert totals == pytest.approx([46.97, 10.1667, 6.6], abs=5e-3)
    rule = ll.Formula("CASE WHEN Type = 'Thai' THEN 'Yes' ELSE 'No' END")
    assert ll.fit(examples / "restaurant.csv", "WillWait", rule).certificate.loss == 0.5
    pets = {"pet": ["cat", "dog"]}
    model = ll.fit(pets, "pet", ll.Formula({"cat": "0.5", "dog": "0.45", "panda": "0.05"}))
    assert math.exp(-model.certificate.total_loss) == pytest.approx(0.225)
    assert ll.evaluate(model, pets).likelihood == "0.225"
    assert model.classes.tolist() == ["cat", "dog", "panda"] and ll.verify(model, pets, search=True)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("y", "text", "options", "expected"),
    [
        ("aab", "x > 1", {}, "abb"),
        ("aab", "x > 1", {"event": "a"}, "baa"),
        ("aab", "old", {}, "bab"),
        ("aab", "x / 5", {}, "aab"),
        ("aab", "x / 5", {"loss": ll.Costs({("b", "a"): 2})}, "abb"),
        ("abc", {"a": "1 - x / 3", "b": "x / 9", "c": "2 * x / 9"}, {}, "acc"),
        ([1, 2, 3], "4 - x", {"loss": "zero_one"}, [3, 2, 1]),
        ([0, 0, 1], "CASE WHEN x = 2 THEN 1 ELSE 0 END", {}, [0, 1, 0]),
    ],
)
@pytest.mark.long
def test_what_a_formula_can_give(y, text, options, expected, runner, tmp_path):
    table = pl.DataFrame({"x": [1, 2, 3], "old": list("bab"), "y": list(y)})
    ll.fit(table, "y", ll.Formula(text), **options).save(tmp_path / "m.json")
    model = ll.load(tmp_path / "m.json")
    assert model.predict(table).tolist() == list(expected)
    assert [row[0] for row in runner(model, table, False)] == list(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("knd = 'p'", "no column 'knd'. Did you mean 'kind'"),
        ("kind = 'z'", "no value of 'kind' called 'z'"),
        ("kind + 1", "holds categories"),
        ("day - 1", "holds dates"),
        ("y", "both a target and a feature"),
        ("read_csv('x')", "cannot use"),
        ("__import__('os')", "cannot use '__import__'"),
        ("SUM(a)", "cannot use 'SUM'"),
        ("DROP TABLE t", "statement"),
        ("SELECT 1", "statement"),
        ("1; 2", "one expression"),
        ("a + (SELECT 1)", "cannot hold"),
        ("a +", "cannot be read"),
        ("'a", "never closed"),
        ("", "one expression"),
        ("LOG(a)", "Use LN or LOG10"),
        ("NULL", "no value for any row"),
        ("(" * 500 + "a" + ")" * 500, "too deeply nested|cannot be read"),
        ("ROUND(" * 30 + "a" + ", 1)" * 30, "too deeply nested"),
        ("18 <= a <= 65", "cannot chain comparisons, as in '18 <= a <= 65'"),
        ("a = 1 = ok", "cannot chain"),
        ("a + 2e", "'2e' is not a number"),
        ("ROUND(a, 1, 2)", "ROUND takes one number"),
        ("FLOOR(a, 1)", "FLOOR takes one number"),
        ("CEIL(a TO DAY)", "CEIL takes one number"),
        ("LOG10(a, 2)", "LOG10 takes one number"),
        ("IF(ok, , 2)", "cannot be read at ', ,'"),
        ("CASE WHEN ok THEN 1 ELSE END", "cannot be read"),
        ("a IN kind", "cannot hold the part 'a IN kind'"),
        ("a % 2", "cannot hold the part 'a % 2'"),
        ("t.a", "cannot hold the part 't.a'"),
        ("ok IS TRUE", "IS goes with NULL"),
        ("day > 'NA'", "holds dates"),
        ("DATE '2024-01-01' + 1", "can only be compared"),
        ("CAST(a AS INT)", "cannot use 'CAST'"),
        ("DATE_TRUNC()", "cannot"),
        (None, "A formula is text"),
    ],
)
def test_a_bad_formula_gets_a_clear_error(text, message):
    with pytest.raises(ll.InputError, match=message):
        ll.fit(TABLE, "y", ll.Formula(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x * 100", "must give a class or a probability"),
        ("'maybe'", "no value of 'y' called 'maybe'"),
        ({"no": 0.5, "yes": 0.6}, "add up to 1.1"),
        ({"no": 1}, "no probability for 'yes'"),
    ],
)
def test_what_is_no_class_or_probability_is_refused(text, message):
    with pytest.raises(ll.InputError, match=message):
        ll.fit({"x": [1, 2, 3], "y": ["no", "no", "yes"]}, "y", ll.Formula(text))


@pytest.mark.long
def test_compare_gives_the_paired_difference(run):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = 2 * x + rng.normal(size=200)
    table = pl.DataFrame({"x": x, "old": 1.5 * x + rng.normal(size=200) / 9, "y": y})
    found = ll.compare(table, "y", {"line": ll.Linear()}, formula="old")
    assert list(found.models["line"].describe()["coefficients"]) == ["x"]
    gaps = (found.results["line"].predictions["prediction"] - y) ** 2 - (table["old"] - y) ** 2
    reach = 1.959964 * gaps.std() / math.sqrt(200)
    expected = {"difference": gaps.mean(), "low": gaps.mean() - reach, "high": gaps.mean() + reach}
    assert found.differences["line"] == pytest.approx(expected)

    table.write_csv("t.csv")
    rule = "CASE WHEN x > 1 THEN 2 ELSE 0 END"
    command = ["compare", "t.csv", "--target", "y", "--formula", rule, "--max-depth", 1]
    models = json.loads(run(*command, "--json", "--report", "p.html").stdout)["models"]
    best = ll.fit(table, "y", ll.Tree(max_depth=1)).certificate.loss
    assert [one["training_loss"] for one in models if "its size" in one["name"]] == [
        pytest.approx(best)
    ]


@pytest.fixture(scope="module")
def risks():
    """5% events, and true probabilities with an AUC near 0.77 that seldom pass one half."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    risk = 1 / (1 + np.exp(3.4 - x))
    return pl.DataFrame({"x": x, "p": risk, "y": (rng.random(2000) < risk) * 1})


@pytest.mark.parametrize("text", ["p", "1 / (1 + EXP(3.4 - x))"])
@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes"), (1, 2)])
@pytest.mark.long
def test_probabilities_are_judged_as_probabilities(risks, text, labels):
    expected = -np.log(np.where(risks["y"], risks["p"], 1 - risks["p"])).mean()
    table, formula = risks.with_columns(y=pl.Series(labels).gather(risks["y"])), ll.Formula(text)
    stump = {"stump": ll.Tree(max_depth=1)}
    found = ll.compare(table, "y", stump, formula=text, event=labels[1])
    assert "Nothing beats" not in found.verdict
    results = [
        found.results["formula"],
        ll.compare(table, "y", stump | {"old": formula}, event=labels[1]).results["old"],
        ll.cross_validate(table, "y", formula, event=labels[1]),
        ll.study(table, "y", formula, event=labels[1]).held_out,
        ll.select(table, "y", [ll.Constant(), formula], event=labels[1]).held_out,
        ll.evaluate(ll.fit(table, "y", formula, event=labels[1]), table),
    ]
    for result in results:
        assert (result.loss_name, result.loss) == ("log", pytest.approx(expected))
        assert "than the constant" not in str(result)


@pytest.mark.long
def test_the_commands_judge_probabilities_as_probabilities(risks, run):
    risks.write_csv("t.csv")
    for command in (["fit"], ["compare", "--max-depth", 1]):
        found = json.loads(
            run(*command, "t.csv", "--target", "y", "--formula", "p", "--json").stdout
        )
        assert found["loss"] == "log" and found.get("best") != "constant"


@pytest.mark.parametrize("text", ["p > 0.1", "IF(p > 0.1, 1, 0)", "y2"])
def test_decisions_are_judged_by_their_errors(risks, text):
    table = risks.with_columns(y2=pl.col("y").reverse())
    assert ll.fit(table, "y", ll.Formula(text)).certificate.loss_name == "zero_one"
    both = ll.compare(table, "y", [ll.Formula(text), ll.Formula("p")])
    assert both.describe()["loss"] == "zero_one"
