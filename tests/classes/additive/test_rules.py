"""Rules in additive models: what the search finds, and how rules read, verify and export."""

import itertools
import re

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special
from threadpoolctl import threadpool_limits

import leastloss as ll
from leastloss._budget import Budget
from leastloss._classes.additive import rule_search
from leastloss._workflows.fitting import search
from leastloss._workflows.problem import Problem, Request
from runners import RUNNERS


def messy(seed, rows=600):
    rng = np.random.default_rng(seed)
    age, income = rng.integers(18, 80, rows) * 1.0, rng.lognormal(10, 0.7, rows)
    grade, job = rng.integers(3, size=rows), rng.choice(list("abcdef"), rows)
    day, is_unknown, has_no_age = rng.integers(900, size=rows), *(rng.random((2, rows)) < 0.15)
    score = (
        np.sin(age / 8)
        + 2 * (age > 45) * (job != "c")
        - 2 * (income > 25e3) * (grade == 1)
        + 3 * (is_unknown * (job < "c") + has_no_age * (grade > 0))
        + (day / 300) * np.maximum(age - 50, 0) / 10
    )
    return pl.DataFrame(
        {
            "age": np.where(has_no_age, np.nan, age),
            "income": np.where(is_unknown, -1, income),
            "grade": pl.Series(np.array(list("LMH"))[grade], dtype=pl.Enum(list("LMH"))),
            "job": job,
            "day": np.datetime64("2020-01-01") + day,
            "y": score + rng.normal(size=rows) / 2,
        }
    )


def rules_of(model):
    rules = model.describe()["rules"]
    return rules if isinstance(rules, list) else [one for own in rules.values() for one in own]


def every_term(table):
    """Every step, level and rule of the manual on this table, with its cost."""
    factors, terms = [], []
    for name in "abc":
        x = table[name].to_numpy()
        for cut in np.unique(x)[:-1]:
            factors += [(name, x > cut), (name, x <= cut)]
            terms.append((x > cut, 1.0))
    for level in "pqr":
        is_level = (table["kind"] == level).to_numpy()
        factors += [("kind", is_level), ("kind", ~is_level)]
        terms.append((is_level, 0.7))
    for count, cost in ((2, 2.0), (3, 2.3)):
        for chosen in itertools.combinations(factors, count):
            values = np.all([one for _, one in chosen], axis=0)
            if len({name for name, _ in chosen}) > 1 and 20 <= values.sum() < len(values):
                terms.append((values, cost))
    x, costs = map(np.array, zip(*terms, strict=True))
    return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True), costs


def least_objective(table, classes, l1):
    """By L-BFGS-B, with each coefficient split into a positive and a negative part."""
    x, costs = every_term(table)
    y, count = table["y"].to_numpy(), classes if classes > 2 else 1
    x = np.vstack([np.ones(len(y)), x])
    prices = l1 * np.append(0, costs) * (1 if classes else 2 * y.std())

    def objective(flat):
        parts = flat.reshape(2, count, -1)
        scores = (parts[0] - parts[1]) @ x
        if classes:
            logs = special.log_softmax(np.vstack([0 * scores[: classes - count], scores]), axis=0)
            loss = -logs[y, np.arange(len(y))]
            slopes = (np.exp(logs) - np.eye(classes)[:, y])[-count:]
        else:
            loss, slopes = np.square(scores[0] - y), 2 * (scores - y)
        gradient = slopes @ x.T / len(y)
        value = loss.mean() + (parts * prices).sum()
        return value, np.ravel([prices + gradient, prices - gradient])

    size, options = 2 * count * len(x), {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 5_000}
    return optimize.minimize(
        objective, np.zeros(size), jac=True, bounds=[(0, None)] * size, options=options
    ).fun


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_the_lasso_over_rules_matches_a_solver_that_is_given_every_rule(seed, classes):
    rng = np.random.default_rng(seed)
    a, b, c, kind = rng.integers([[3], [3], [2], [3]], size=(4, 300))
    y = (
        2 * (a > 0) * (b < 2)
        - 3 * (a == 1) * (kind == 0)
        + 2 * (c != (b > 0))
        + rng.logistic(size=300)
    )
    if classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)
    table = pl.DataFrame({"a": a, "b": b, "c": c, "kind": np.array(list("pqr"))[kind], "y": y})
    spec = ll.Additive(l1=0.015, rules=100, shapes="steps")
    model = ll.fit(table, "y", spec, loss="log" if classes else "squared")
    least = least_objective(table, classes, 0.015)
    assert rules_of(model) and model.certificate.objective >= least * (1 - 1e-7)
    assert model.certificate.lower_bound == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("kind", ["product", "xor", "xor of classes"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_two_of_thirty_columns_with_no_effect_alone_are_found(seed, kind):
    rng = np.random.default_rng(seed)
    x, (one, other) = rng.normal(size=(4_000, 30)), rng.choice(np.arange(10, 30), 2, replace=False)
    x = x if kind == "product" else np.sign(x)
    score = x[:, :10].sum(axis=1) / 2 + x[:, one] * x[:, other]
    y = score + rng.normal(size=len(x))
    table = pl.DataFrame(x).with_columns(y=y > 0 if kind == "xor of classes" else y)
    model, plain = (ll.fit(table[:2_000], "y", ll.Additive(rules=count)) for count in (10, 0))
    assert set(rules_of(model)[0]["columns"]) >= {f"column_{one}", f"column_{other}"}
    assert ll.evaluate(model, table[2_000:]).loss < 0.9 * ll.evaluate(plain, table[2_000:]).loss


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("seed", range(4))
def test_where_no_columns_act_together_the_default_penalty_keeps_few_rules(seed, classes):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1_500, 10))
    y = seed % 2 * x[:, 0] + rng.normal(size=len(x))
    table = pl.DataFrame(x).with_columns(y=y > 0 if classes else y)
    assert len(rules_of(ll.fit(table, "y", ll.Additive(rules=40)))) <= 2


@pytest.mark.parametrize("event", [None, "low", "high"])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_a_direction_holds_on_every_row(seed, event):
    table = messy(seed)
    if event:
        labels = ["low", "mid", "high"] if seed % 2 else ["low", "high"]
        codes = np.searchsorted([1, 3][: len(labels) - 1], table["y"])
        table = table.with_columns(y=np.array(labels)[codes])
    monotone = {"age": "rising", "income": "falling", "grade": "falling"}
    spec = ll.Additive(l1=0.01, rules=40, monotone=monotone, special={"income": [-1]})
    model = ll.fit(table, "y", spec, event=event)
    assert {name for rule in rules_of(model) for name in rule["columns"]} & set(monotone)
    assert ll.verify(model, table, search=True).passed
    sweeps = {"age": np.arange(99.0), "income": np.geomspace(1, 1e6, 60), "grade": list("LMH")}
    for name, values in sweeps.items():
        rows = table[:60].drop(name)
        rows = rows.join(pl.DataFrame({name: values}), how="cross", maintain_order="left_right")
        answers = (
            model.predict_proba(rows)[:, list(model.classes).index(event)]
            if event
            else model.predict(rows)
        )
        assert (np.diff(answers.reshape(60, -1)) * (1 if name == "age" else -1)).min() >= -1e-15


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.long
def test_every_kind_of_factor_exports_exactly(runner):
    table = messy(0).with_columns(pl.col("day").cast(pl.Datetime))
    model = ll.fit(table, "y", ll.Additive(l1=0.005, rules=60, special={"income": [-1]}))
    relations = [[one["relation"] for one in rule["factors"]] for rule in rules_of(model)]
    assert set().union(*relations) == {"<=", ">", "in", "not in", "ramp", "=", "missing"}
    assert any(own.count("ramp") == 2 for own in relations)
    rows = table[:100].drop("y").with_columns(pl.col("grade").cast(pl.String))
    odd = [
        rows.with_columns(income=pl.lit(np.nan), grade=pl.lit("new"), job=pl.lit("new")),
        rows.with_columns(age=pl.col("age") * 100, job=pl.lit(None, pl.String)),
    ]
    rows = pl.concat([rows, *odd])
    assert [row[0] for row in runner(model, rows, False)] == pytest.approx(
        model.predict(rows), rel=1e-11
    )


def test_a_rule_says_in_the_users_units_what_it_adds():
    x, kind = np.tile(np.arange(0, 41.0), 30), np.repeat(list("pqr"), 410)
    table = {"x": x, "kind": kind, "y": 5 + 0.3 * np.maximum(x - 10, 0) * (kind == "q")}
    model = ll.fit(table, "y", ll.Additive(l1=1e-5, rules=1, max_terms=1))
    label = "per 10 of x over 10 (up to 40), where kind = q"
    assert re.search(rf"\+3(\.0+)?  {re.escape(label)}\n", str(model))
    assert model.to_table().select("column", "values", pl.col("adds_at_start").round(2)).rows() == [
        (None, "base", 5.0),
        ("x × kind", label, 3.0),
    ]
    rows = {"x": [25, 1e9, 25], "kind": ["q", "q", "p"]}
    assert model.predict(rows) == pytest.approx([9.5, 14, 5], abs=0.01)
    explained = model.explain(rows)
    assert f"({label}) +4.50" in explained[0] and "rule" not in explained[2]


@pytest.mark.parametrize(
    ("target", "options", "settings"),
    [
        ("y", {"weights": "n"}, {}),
        ("y", {"copies": "n"}, {}),
        ("y", {}, {"pairs": [("job", "grade")]}),
        ("y", {"offset": "n"}, {"shapes": "steps"}),
        ("y", {}, {"l1": 0, "cuts": {"age": [45], "income": [25e3], "day": ["2021-01-01"]}}),
        (["y", "n"], {}, {}),
        ("count", {"loss": "poisson", "exposure": "n"}, {}),
        ("size", {"loss": "gamma"}, {}),
        ("is_high", {"offset": "n"}, {"l1": 0.015}),
    ],
)
@pytest.mark.long
def test_rules_help_save_and_verify_with_every_role(target, options, settings, tmp_path):
    table, rng = messy(1, 1_200), np.random.default_rng(0)
    n, mean = rng.integers(1, 4, len(table)), np.exp(table["y"].to_numpy() / 4)
    table = table.with_columns(n=n, count=rng.poisson(5 * n * mean), size=mean, is_high=mean > 1.6)
    unused = {"y", "count", "size", "is_high"} - set(np.ravel(target))
    table = table.drop(unused)
    spec = {"max_terms": 25, "special": {"income": [-1]}} | settings
    model, plain = (
        ll.fit(table[:800], target, ll.Additive(rules=count, **spec), **options)
        for count in (12, 0)
    )
    model.save(tmp_path / "model.json")
    model = ll.load(tmp_path / "model.json")
    assert 0 < len(rules_of(model)) <= 12 and model.describe()["terms"] <= 25
    assert ll.evaluate(model, table[800:]).loss < 0.97 * ll.evaluate(plain, table[800:]).loss
    assert "no rules but this model's" in model.certificate.scope and model.certificate.lower_bound
    assert (verification := ll.verify(model, table[:800], search=True)).passed, str(verification)
    fewer = model._with(settings=model.describe()["settings"] | {"rules": 1})
    assert not ll.verify(fewer, table[:800]).passed


def test_a_hinge_ends_where_the_rows_of_its_rule_do():
    rng = np.random.default_rng(0)
    kind = rng.choice(["small", "large"], 2_000)
    x = np.where(kind == "small", rng.uniform(0, 10, 2_000), rng.uniform(0, 1_000, 2_000))
    y = x * (kind == "small") + rng.normal(size=2_000) / 10
    model = ll.fit({"x": x, "kind": kind, "y": y}, "y", ll.Additive(rules=5))
    near, *far = model.predict({"x": [9, 500, 1e9], "kind": ["small"] * 3})
    assert near == pytest.approx(9, abs=0.3) and max(far) < 20


def test_a_value_that_the_fit_sets_apart_still_takes_part_in_rules():
    rng = np.random.default_rng(0)
    x, z = rng.integers(100, size=4_000), rng.integers(2, size=4_000)
    y = 8 * (x == 70) + 3 * (x > 50) * z + rng.normal(size=4_000) / 2
    table = {"x": x, "z": z, "y": y}
    model = ll.fit(table, "y", ll.Additive(rules=1))
    assert "exactly 70" in str(model) and ll.verify(model, table, search=True).passed
    assert np.diff(model.predict({"x": [70, 70], "z": [0, 1]})) == pytest.approx(3, abs=0.3)


def test_a_candidate_gives_one_model_whatever_was_fitted_before():
    def trials(chosen):
        spec, budget = ll.Additive(rules=30), Budget.start(None, 1)
        problem = Problem.of(
            Request.of({"table": messy(2), "target": "y", "loss": "squared"}), spec
        )
        candidates = spec._candidates(problem.data, problem.loss, budget)
        runs = [
            [one.l1 for one in own] for _, own in itertools.groupby(candidates, ll.Additive._family)
        ]
        assert len(runs) == 2 and all(run == sorted(run, reverse=True) for run in runs)
        ruled = [one for one in candidates if one.rules]
        return [
            search(problem.data, ruled[at], problem.loss, None, budget, [], True)[0]
            for at in chosen
        ]

    in_order, backwards = trials([0, 1, 2, 3]), trials([3, 1])
    assert backwards == [in_order[3], in_order[1]] and in_order[3].rule_count


def test_rules_from_a_sample_are_fitted_to_all_the_parts(monkeypatch, tmp_path):
    monkeypatch.setattr(rule_search, "SAMPLE_ROWS", 700)
    table, spec = messy(3, 1_500).drop("grade"), ll.Additive(l1=0.022, rules=15)
    for at in range(3):
        table[500 * at :][:500].write_parquet(tmp_path / f"{at}.parquet")
    whole, parts = (ll.fit(one, "y", spec) for one in (table, tmp_path))
    assert rules_of(parts) and ll.verify(parts, table, search=True).passed
    assert parts.predict(table) == pytest.approx(whole.predict(table), abs=1e-3)


@pytest.mark.parametrize("rows", [2, 3, 9, 30])
@pytest.mark.parametrize("columns", [["age"], ["age", "job", "same", "empty"]])
@pytest.mark.long
def test_tiny_tables_and_useless_columns_give_a_model(rows, columns):
    table = messy(0)[:rows].with_columns(same=1.0, empty=np.nan).select(*columns, "y")
    for own in (table, table.with_columns(y=1.5), table.with_columns(y=np.arange(rows) % 3 == 0)):
        for l1 in (None, 1e-6, 50):
            assert ll.verify(ll.fit(own, "y", ll.Additive(l1=l1, rules=5)), own).passed


@pytest.mark.long
def test_the_rules_do_not_depend_on_the_threads_of_blas():
    table, predictions = messy(4, 5_001), []
    for threads in (1, 3):
        with threadpool_limits(threads):
            predictions.append(ll.fit(table, "y", ll.Additive(l1=0.002, rules=200)).predict(table))
    assert predictions[0] == pytest.approx(predictions[1], abs=1e-6)


@pytest.mark.parametrize("l1", [None, 0.01])
def test_a_target_with_nothing_to_fit_gets_no_terms(l1):
    table = messy(0).with_columns(y=0)
    assert not ll.fit(table, "y", ll.Additive(l1=l1, rules=5), loss="poisson").describe()["terms"]
    rows = table.with_columns(y=np.arange(len(table)) == 0)
    assert not rules_of(ll.select(rows, "y", up_to=ll.Additive(l1=l1, rules=5), folds=2).best)
