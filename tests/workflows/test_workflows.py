"""What the commands do, called from Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leastloss as ll

STUMP = ll.Tree(max_depth=1)


@pytest.fixture(scope="module")
def frame(penguins):
    return pd.read_csv(penguins)


@pytest.fixture(scope="module")
def selection(frame):
    return ll.select(frame, "species", up_to=ll.Tree(max_depth=2), loss="log")


def page_of(result, tmp_path, **options):
    ll.report(result, tmp_path / "page.html", **options)
    return (tmp_path / "page.html").read_text("utf-8")


def test_a_selection_predicts_and_keeps_its_figures_in_its_file(selection, frame, tmp_path):
    selection.save(tmp_path / "model.json")
    loaded = ll.load(tmp_path / "model.json")
    assert selection.predict(frame).tolist() == loaded.predict(frame).tolist()
    assert (selection.predict_proba(frame) == loaded.predict_proba(frame)).all()
    assert loaded.held_out.describe() == selection.held_out.describe()
    assert str(loaded.held_out) == str(selection.held_out)
    assert "nested cross-validation, 344 rows: the log loss is" in str(loaded)
    assert "nested cross-validation" in page_of(loaded, tmp_path)
    assert ll.fit(frame, "species", STUMP).held_out is None


@pytest.mark.parametrize("model_class", [ll.Tree(), ll.Linear(l2=0.1), ll.Additive(), ll.Lookup()])
def test_one_row_is_a_dict_or_a_series(model_class):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=30), "D")
    table = pd.DataFrame(
        {
            "n": pd.array([None, *rng.integers(5, size=29)], "Int64"),
            "code": rng.choice([10, 20, 30], 30),
            "word": [*rng.choice(["u", "v"], 29), None],
            "flag": rng.random(30) < 0.5,
            "day": days.where(np.arange(30) != 3),
            "y": rng.normal(size=30),
        }
    )
    for frame in (table, table[["code", "y"]]):  # A row of the second has only floats.
        model = ll.fit(frame, "y", model_class, columns={"code": "categorical"})
        rows, expected = [row for _, row in frame.iterrows()], model.predict(frame).tolist()
        assert [model.predict(row)[0] for row in rows] == expected
        assert [model.predict(row.to_dict())[0] for row in rows] == expected


@pytest.mark.parametrize("ignore", ["island", ["island"]])
def test_ignore_leaves_a_column_out_of_every_workflow(ignore, frame):
    options = {"ignore": ignore, "features": ["island", "sex"]}
    for model in (
        ll.fit(frame, "species", STUMP, ignore=ignore),
        ll.select(frame, "species", [STUMP], **options).best,
        ll.compare(frame, "species", [STUMP], **options).models["Tree(max_depth=1)"],
        ll.study(frame, "species", STUMP, **options).model,
    ):
        assert "island" not in model.describe()["columns"] and "sex" in model.describe()["columns"]
    assert ll.cross_validate(frame, "species", STUMP, **options).loss > 0.5
    with pytest.raises(ll.InputError, match="Did you mean 'island'"):
        ll.fit(frame, "species", ignore="islnd")


def test_compare_puts_the_candidates_on_the_same_folds(frame, tmp_path):
    named = {"<b>stump": STUMP, "line": [ll.Linear(l2=1), ll.Linear(l2=0.001)]}
    comparison = ll.compare(frame, "body_mass_g", named)
    assert list(comparison.results) == ["constant", "<b>stump", "line"]
    assert (
        comparison.results["<b>stump"].loss == ll.cross_validate(frame, "body_mass_g", STUMP).loss
    )
    assert comparison.verdict.startswith("The line has the lowest")
    assert json.loads(json.dumps(comparison.describe()))["best"] == "line"
    for text in (page_of(comparison, tmp_path), comparison._repr_html_()):
        assert "&lt;b&gt;stump" in text and "<b>stump" not in text


def test_a_report_tells_the_training_table_from_another(selection, frame, tmp_path):
    model = ll.fit(frame[::2], "body_mass_g", ll.Linear())
    assert "No rows were held out" in page_of(model, tmp_path, table=frame[::2])
    assert "other than the training table, 170 rows" in page_of(model, tmp_path, table=frame[1::2])
    assert "How stable" in page_of(selection, tmp_path)


def test_verify_names_what_failed(frame):
    model = ll.fit(frame, "species", ll.Tree(max_depth=2))
    verification = ll.verify(model._with(settings={"max_depth": 1}), frame)
    assert not verification.passed and not verification
    assert "does not keep to its stated limits: max_depth" in str(verification)
    assert "search=True" in str(ll.verify(model, frame))


def test_a_table_has_a_row_for_each_leaf_or_coefficient():
    table = {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}
    assert ll.fit(table, "y", STUMP).to_table().rows() == [("x <= 2.5", 2, 4), ("x > 2.5", 2, 8)]
    line = ll.fit(table, "y", ll.Linear()).to_table()
    assert line["coefficient"].to_list() == pytest.approx([1, 2])


def test_a_fault_in_the_test_table_does_not_lose_the_model(frame, run, penguins):
    frame[["species"]].to_csv("test.csv", index=False)
    run(
        "fit",
        penguins,
        "--target",
        "species",
        "--max-depth",
        1,
        "--test",
        "test.csv",
        "-o",
        "m.json",
        code=2,
    )
    assert ll.load("m.json").held_out.rows == 344


def test_messages_name_arguments_in_python_and_flags_in_commands(run):
    Path("t.csv").write_text("ignore=,y\n01/02/2024,1\n03/04/2024,2\n")
    with pytest.raises(ll.InputError, match=r"ll.Input\(date_order='dmy'\)") as caught:
        ll.fit("t.csv", "y")
    assert "--" not in str(caught.value)
    message = run("fit", "t.csv", "--target", "y", code=2).stderr
    assert "--date-order dmy or --date-order mdy" in message and "'ignore='" in message
    assert (
        "--max-leaves must be"
        in run("fit", "t.csv", "--target", "y", "--max-leaves", 0, code=2).stderr
    )
