"""Files, pages, descriptions and exports hold no values of the columns that are not used."""

import copy
import datetime
import json
import pickle
import pickletools
import re

import numpy as np
import polars as pl
import pytest

import leastloss as ll

ROWS = 600
GRADES = ll.Ordinal(["zq-low", "zq-mid", "zq-high", "zq-none"])
COLUMNS = {"columns": {"grade": GRADES}}
CLASSES = {
    "constant": ll.Constant(),
    "tree": ll.Tree(max_depth=1),
    "lasso": ll.Linear(l1=0.12),
    "lasso through 0": ll.Linear(l1=0.12, intercept=False),
    "additive": ll.Additive(l1=0.2, pairs=1),
    "steps": ll.Additive(l1=0.2, shapes="steps"),
    "scorecard": ll.Scorecard(l1=0.1),
    "risk score": ll.RiskScore(max_items=1),
    "formula": ll.Formula("x > 0"),
}
_NUMBER = re.compile(r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?(?:e\+?\d+)?(?![\w.])")


def people(seed=0):
    """Only x predicts y. Each other column's values can be told from all else in a file."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=ROWS).round(1)
    emails = [f"zq{at % 200}@example.org" for at in rng.permutation(ROWS)]
    salaries = [f"{one}.25" for one in rng.integers(777_000, 778_000, ROWS)]
    days = rng.integers(0, 300, ROWS).tolist()
    return pl.DataFrame(
        {
            "x": x,
            "email": [one.upper() if at % 50 == 0 else one for at, one in enumerate(emails)],
            "salary": ["--" if at % 97 == 0 else one for at, one in enumerate(salaries)],
            "born": [str(datetime.date(1931, 1, 1) + datetime.timedelta(one)) for one in days],
            "grade": rng.choice(["zq-low", "zq-mid", "zq-high"], ROWS),
            "town": rng.choice(["zq-leeds", "ZQ-Leeds", "zq-york", "zq-hull", "N/A"], ROWS),
            "y": (x + 0.4 * rng.normal(size=ROWS) > 0).astype(int),
        }
    )


def leaks(text):
    """The values of the unused columns in some text, however a number or date is written."""
    text = re.sub(r'\s(d|points|id|href|xlink:href|clip-path)="[^"]*"', "", text)  # Of drawings.
    numbers = [float(one.replace(",", "")) for one in _NUMBER.findall(text)]
    are_salaries = [one for one in numbers if 777_000 <= one <= 778_001]
    are_dates = [one for one in numbers if -1.24e15 <= one <= -1.2e15 or -14_246 <= one <= -13_900]
    return [
        *re.findall(r"(?i)zq[-\d][\w@.]*|1931-\d\d|'--'|&#39;--", text),
        *are_salaries,
        *are_dates,
    ]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    whole, parts = folder / "people.csv", folder / "parts"
    whole.write_text(f"Staff of zq-leeds\n\n{people().write_csv()}\nSource: zq-payroll\n")
    parts.mkdir()
    for at, part in enumerate(people().iter_slices(ROWS // 2)):
        part.write_csv(parts / f"{at}.csv")
    return {"in memory": whole, "in parts": parts}


def page_of(result, folder, **options):
    ll.report(result, folder / "page.html", **options)
    return (folder / "page.html").read_text()


def test_the_search_for_leaks_finds_each_kind(sources):
    model = ll.fit(sources["in memory"], "y", ll.Linear(l2=1), **COLUMNS)
    found = leaks(model.show("columns") + " ".join(model.notes))
    assert {"zq-low", "1931-01", "zq-payroll", "'--'"} <= set(found)
    assert any(isinstance(one, float) for one in found)


@pytest.mark.parametrize("where", ["in memory", "in parts"])
@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.long
def test_a_model_shares_no_unused_value_and_still_verifies(name, where, sources, tmp_path):
    table = sources["in memory" if name == "formula" else where]
    model = ll.fit(table, "y", CLASSES[name], **({} if name == "formula" else COLUMNS))
    assert set(model.describe()["used_columns"]) == (set() if name == "constant" else {"x"})
    model.save(tmp_path / "model.json")
    loaded = ll.load(tmp_path / "model.json")

    shared = {
        "file": (tmp_path / "model.json").read_text(),
        "page": page_of(model, tmp_path, table=table),
        "description": json.dumps(model.describe()),
        "text": loaded.show("rules") + loaded.show("table") + loaded.show("columns"),
        **{form: ll.export(model, form) for form in ("sql", "python", "pmml")},
        "onnx": ll.export(model, "onnx").decode("latin-1"),
    }
    assert {key: found for key in shared if (found := leaks(shared[key]))} == {}
    assert loaded.describe() == model.describe()
    assert [one.code for one in loaded.notes] == [one.code for one in model.notes]
    assert name == "formula" or leaks(" ".join(model.notes))  # In memory they are whole.

    checked, fresh = (ll.verify(one, table, search=True) for one in (loaded, model))
    assert checked.passed and checked.checks == fresh.checks
    assert "new table" not in (page := page_of(loaded, tmp_path, table=table))
    assert not leaks(page)
    if name != "formula":
        prices = [ll.alternatives(one, table).describe() for one in (loaded, model)]
        assert prices[0] == prices[1]
    if name == "tree":
        assert loaded.gains(table) == model.gains(table)


@pytest.mark.parametrize("name", ["tree", "lasso", "additive", "risk score"])
def test_a_pickle_shares_no_unused_value_and_a_copy_keeps_them(name, sources):
    table = sources["in memory"]
    model = ll.fit(table, "y", CLASSES[name], **COLUMNS)
    pickled = pickle.dumps(model)
    assert not leaks(" ".join(str(value) for _, value, _ in pickletools.genops(pickled)))
    again = pickle.loads(pickled)
    assert again.predict(people(1)).tolist() == model.predict(people(1)).tolist()
    assert ll.verify(again, table).passed
    for twin in (copy.copy(model), copy.deepcopy(model)):
        assert leaks(twin.show("columns"))


@pytest.mark.parametrize("where", ["in memory", "in parts"])
@pytest.mark.parametrize("workflow", ["study", "select", "compare"])
@pytest.mark.long
def test_a_choice_shares_no_unused_value(workflow, where, sources, tmp_path):
    table, stump, options = sources[where], CLASSES["tree"], {"folds": 2, **COLUMNS}
    if workflow == "study":
        result = ll.study(table, "y", stump, test=people(1), ignore="town", **options)
        model, described = result.model, result.describe()["model"]
    elif workflow == "select":
        result = ll.select(table, "y", up_to=stump, **options)
        model, described = result.best, result.best.describe()
    else:
        # The lasso is left out, with an error that lists the towns.
        refused = ll.Linear(l1=0.12, reference={"town": "nowhere"})
        result = ll.compare(table, "y", {"stump": stump, "lasso": refused}, **options)
        assert any(one.code == "candidate_left_out" and leaks(one) for one in result.notes)
        model, described = result.models["stump"], result.describe()["models"]
    model.save(tmp_path / "model.json")
    assert model.held_out is not None and leaks(" ".join(model.notes))
    assert not leaks((tmp_path / "model.json").read_text())
    assert not leaks(page_of(result, tmp_path) + json.dumps(described))


def test_the_command_prints_the_values_and_does_not_write_them(run, sources, tmp_path):
    options = [
        "--target",
        "y",
        "--max-depth",
        "1",
        "--cv",
        "2",
        "--json",
        "-o",
        "m.json",
        "--report",
        "p.html",
    ]
    result = run("fit", sources["in memory"], *options)
    assert leaks(result.stderr)
    assert not leaks(json.dumps(json.loads(result.stdout)["model"]))
    assert not leaks((tmp_path / "m.json").read_text() + (tmp_path / "p.html").read_text())


def test_notes_keep_the_values_of_a_used_column(tmp_path):
    table = {"town": ["Leeds", "leeds", "York", "York"] * 5, "y": [1.0, 1.0, 3.0, 3.0] * 5}
    model = ll.fit(table, "y", CLASSES["tree"])
    model.save(tmp_path / "model.json")
    assert ll.load(tmp_path / "model.json").notes == model.notes
    assert "'Leeds' = 'leeds'" in model.notes[0]


def test_a_loaded_lasso_encodes_only_the_columns_that_it_can_read(sources, tmp_path):
    ll.fit(sources["in memory"], "y", CLASSES["lasso"]).save(tmp_path / "model.json")
    assert ll.load(tmp_path / "model.json").encode(people()).columns == ["x"]


def test_aliased_columns_give_no_value_away_and_sums_are_still_flagged(tmp_path):
    rng = np.random.default_rng(0)
    x, team, start = rng.integers(0, 99, 200), rng.integers(0, 4, 200), datetime.date(1931, 1, 1)
    table = pl.DataFrame(
        {
            "x": x,
            "team": [f"t{one}" for one in team],
            "born": [start + datetime.timedelta(one) for one in x.tolist()],
            "salary": 777_000.0 + 200 * team**1.1,
            "bonus": 777_500.0,
            "y": x + team + rng.normal(size=200),
        }
    )
    model = ll.fit(table, "y", ll.Linear())
    assert model.describe()["used_columns"] == ["x", "team"]
    model.save(tmp_path / "model.json")
    loaded, saved = (
        ll.load(tmp_path / "model.json"),
        json.loads((tmp_path / "model.json").read_text()),
    )

    assert len(saved["model"]["relations"]) == 1  # That born is x days after a start.
    del saved["model"]["relations"][0]["constant"]
    assert not leaks(json.dumps(saved))
    assert not any(loaded.flags(table))
    later = table.with_columns(pl.col("born") + datetime.timedelta(1))
    assert all("unseen combination" in one for one in loaded.flags(later))
    assert (checked := ll.verify(loaded, table, search=True)).passed, str(checked)
