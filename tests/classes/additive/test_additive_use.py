"""An additive model's settings, its text, and how `select` chooses it."""

import itertools

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from runners import RUNNERS


def messy(seed, rows=500):
    rng = np.random.default_rng(seed)
    age, income = rng.integers(18, 80, rows), rng.lognormal(10, 0.7, rows)
    grade, job = rng.integers(3, size=rows), rng.choice(["clerk", "cook", "nurse"], rows)
    score = np.sin(age / 8) + 2 * (age > 45) * (job == "cook") - 2 * (income > 25e3) * (grade == 1)
    table = pl.DataFrame(
        {
            "age": age,
            "income": np.where(rng.random(rows) < 0.1, -1, income),
            "grade": pl.Series(np.array(list("LMH"))[grade], dtype=pl.Enum(list("LMH"))),
            "job": job,
            "day": np.datetime64("2020-01-01") + rng.integers(900, size=rows),
            "y": score + rng.normal(size=rows) / 2,
        }
    )
    return table.with_columns(table["age"].scatter(range(0, rows, 11), None))


@pytest.mark.parametrize("event", [None, "low", "high"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.long
def test_a_direction_holds_on_every_row_with_pairs(seed, event):
    table = messy(seed)
    if event:
        labels = ["low", "mid", "high"] if seed % 2 else ["low", "high"]
        table = table.with_columns(
            y=np.array(labels)[np.searchsorted([0, 1][: len(labels) - 1], table["y"])]
        )
    monotone = {"age": "rising", "income": "falling", "grade": "falling"}
    spec = ll.Additive(
        l1=[0.003, 0.01][seed // 2], pairs=6, monotone=monotone, special={"income": [-1]}
    )
    model = ll.fit(table, "y", spec, event=event)
    assert model.describe()["pairs"] and model.event == event
    assert ll.verify(model, table, search=True).passed
    sweeps = {
        "age": np.linspace(0, 99, 60),
        "income": np.geomspace(1, 1e6, 60),
        "grade": list("LMH"),
    }
    for name, values in sweeps.items():
        rows = (
            table[:60]
            .drop(name)
            .join(pl.DataFrame({name: values}), how="cross", maintain_order="left_right")
        )
        answers = (
            model.predict_proba(rows)[:, list(model.classes).index(event)]
            if event
            else model.predict(rows)
        )
        assert (np.diff(answers.reshape(60, -1)) * (1 if name == "age" else -1)).min() >= -1e-15
    assert not ll.verify(
        model._with(settings=model.describe()["settings"] | {"monotone": {"age": "falling"}}), table
    ).passed


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.long
def test_special_values_dates_and_sloping_pairs_export_exactly(runner):
    table = messy(0).with_columns(
        pl.col("day").cast(pl.Datetime), y=pl.col("y") + pl.col("day").dt.year()
    )
    spec = ll.Additive(l1=0.004, pairs=7, special={"income": [-1], "age": [30]})
    model, rows = (
        ll.fit(table, "y", spec),
        table[:150].drop("y").with_columns(pl.col("grade").cast(pl.String)),
    )
    rows = pl.concat([rows, rows.with_columns(income=pl.lit(np.nan), grade=pl.lit("new"))])
    assert [row[0] for row in runner(model, rows, False)] == pytest.approx(
        model.predict(rows), rel=1e-12
    )


def test_the_tables_say_what_the_model_predicts():
    x = np.repeat(np.arange(-1, 41.0), 3)
    y = np.where(x == -1, 50, np.minimum(x, 10) + 7 * (x > 30))
    model = ll.fit(
        {"x": x, "y": y}, "y", ll.Additive(l1=1e-7, cuts={"x": [10, 20, 30]}, special={"x": [-1]})
    )
    _, *pieces = model.to_table().select("values", pl.col("^adds.*$") + y.mean()).rows()
    assert [(label, round(first, 3), round(last, 3)) for label, first, last in pieces] == [
        ("0 to 10", 0, 10), ("over 10 to 30", 10, 10), ("over 30", 17, 17), ("exactly -1", 50, 50),
    ]  # fmt: skip
    assert model.predict({"x": [30, 30.01, -5]}) == pytest.approx([10, 17, 0], abs=1e-3)
    assert model.explain({"x": 35}) == ["y: 17.00 = base 11.31; x +5.69"]


def test_cuts_are_round_and_the_size_is_capped():
    model = ll.fit(messy(1, 3_000), "y", ll.Additive(max_terms=7, pairs=2))
    described = model.describe()
    assert described["terms"] == 7 and not model.certificate.optimal
    assert 0 < model.certificate.lower_bound < model.certificate.objective
    assert all(cut == float(f"{cut:.3g}") for cut in described["cuts"]["income"])
    # The description leaves out the cuts of a column that the model does not use.
    days = model._record.model.plain_cuts(model._record.schema)["day"]
    assert days and all(len(cut) == len("2020-01-01") for cut in days)


@pytest.mark.parametrize("model_class", [ll.Additive(), ll.Linear()])
def test_the_event_is_named_and_changes_no_probability(model_class, penguins, tmp_path):
    usual, turned = (ll.fit(penguins, "sex", model_class, event=one) for one in ("male", "female"))
    turned.save(tmp_path / "model.json")
    assert (usual.event, ll.load(tmp_path / "model.json").event) == ("male", "female")
    assert "log odds of sex = female" in str(turned) and "log odds of sex = male" in str(usual)
    assert turned.describe()["intercept"] == pytest.approx(-usual.describe()["intercept"])
    assert turned.predict_proba(penguins) == pytest.approx(usual.predict_proba(penguins), abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"monotone": {"job": "rising"}}, {}, "'job' has no order"),
        ({"monotone": {"agee": "rising"}}, {}, "Did you mean 'age'"),
        ({"monotone": {"age": "up"}}, {}, "no direction 'up'"),
        ({"cuts": {"day": [5]}}, {}, "must be a date"),
        ({"special": {"job": ["cook"]}}, {}, "holds categories"),
        ({"pairs": [("age", "age")]}, {}, "pairs must be"),
        ({}, {"loss": "absolute"}, "Use log or squared"),
        ({}, {"event": 1}, "has no event"),
    ],
)
def test_refusals(settings, options, message):
    with pytest.raises(ll.InputError, match=message):
        ll.fit(messy(0, 50), "y", ll.Additive(**settings), **options)


def test_a_table_in_parts_gives_the_same_model(tmp_path):
    table, spec = messy(2), ll.Additive(pairs=2, special={"income": [-1]})
    for at, (start, stop) in enumerate(itertools.pairwise([0, 90, 300, 500])):
        table[start:stop].write_parquet(tmp_path / f"{at}.parquet")
    whole, parts = (ll.fit(one, "y", spec) for one in (table, tmp_path))
    assert parts.predict(table) == pytest.approx(whole.predict(table), abs=1e-6)


@pytest.mark.parametrize(
    ("truth", "kind"),
    [
        (lambda a, b: 0 * a, "constant"),
        (lambda a, b: 4.0 * (a > 0) * (b > 0), "tree"),
        (lambda a, b: a - b, "linear"),
        (lambda a, b: np.abs(a) + np.sin(2 * b), "additive"),
    ],
)
@pytest.mark.long
def test_any_takes_the_simplest_kind_that_fits(truth, kind):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 300)).round(1)
    selection = ll.select({"a": a, "b": b, "y": truth(a, b) + noise / 3}, "y", up_to="any")
    assert selection.best.describe()["class"] == kind and not selection.best.describe().get("pairs")
    assert len(selection.families) == 5 and "additive model with rules" in str(selection)


def test_the_command_takes_every_setting(run):
    messy(0, 200).with_columns(
        y=pl.when(pl.col("y") > 0).then(pl.lit("bad")).otherwise(pl.lit("good"))
    ).write_csv("t.csv")
    options = (
        "--model additive --event bad --max-terms 9 --pairs 1 --shapes steps --monotone age=rising"
    )
    more = ["--cuts", "day=2021-01-01", "--special", "income=-1", "-o", "m.json"]
    printed = run("fit", "t.csv", "--target", "y", *options.split(), *more).stdout
    assert "Chosen from 9 candidates" in printed and "log odds of y = bad" in printed
    assert "FAILED" not in run("verify", "m.json", "t.csv", "--search").stdout


def test_several_targets_share_the_terms():
    x = np.linspace(-2, 2, 200)
    model = ll.fit({"x": x, "y": x, "z": np.sin(3 * x)}, ["y", "z"], ll.Additive(max_terms=6))
    assert [len(one[0]["pieces"]) > 3 for one in model.describe()["shapes"].values()] == [
        False,
        True,
    ]
    assert model.describe()["terms"] == 6
