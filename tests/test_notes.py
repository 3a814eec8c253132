"""A note is a `str` with a code and columns, and each reader gets its options in their terms."""

import ast
import copy
import json
import pickle
import re
import typing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss._cli import cli
from leastloss._cli.flags import as_flag
from leastloss._note_codes import Code

pytestmark = pytest.mark.xdist_group("notes")  # So that the source is parsed once.
ROOT = Path(__file__).parents[1]
CODES = typing.get_args(Code)
# No command can pass these a value that would make a message name them.
ONLY_IN_PYTHON = {"max_epochs", "most", "simplicity"}
# The same for these messages, which are left as plain text.
PLAIN_TEXT = (
    "up_to must be",
    "A model class is",
    "A column is given by",
    " needs table=",
    ", ordered=",
)
USERS_TEXT = "ignore= or ll.Input(sheet=...)"


@pytest.fixture(scope="module")
def library():
    """Every node of the library's syntax, apart from the commands' and the docstrings."""
    folder, nodes = Path(ll.__file__).parent, []
    for path in folder.rglob("*.py"):
        if path.relative_to(folder).parts[0] not in ("_cli", "_export", "example-files"):
            every = list(ast.walk(ast.parse(path.read_text("utf-8"))))
            docstrings = {id(one.value) for one in every if isinstance(one, ast.Expr)}
            nodes += [
                (path.name, one)
                for one in every
                if not (isinstance(one, ast.Constant) and id(one) in docstrings)
            ]
    return nodes


def calls_of(library, *names):
    return [
        node
        for _, node in library
        if isinstance(node, ast.Call) and ast.unparse(node.func) in names
    ]


def test_the_manual_lists_every_code_once_and_no_other():
    rows = re.findall(
        r"(?m)^\| `(\w+)` \| .+ \| .+ \|$", (ROOT / "docs/notes.md").read_text("utf-8")
    )
    assert sorted(rows) == sorted(set(CODES)) and len(rows) == len(CODES)
    assert all(re.fullmatch("[a-z]+(_[a-z]+)*", code) for code in CODES)


@pytest.mark.long
def test_every_code_is_given_somewhere(library):
    elsewhere = [node for name, node in library if name != "_note_codes.py"]
    assert set(CODES) <= {node.value for node in elsewhere if isinstance(node, ast.Constant)}


def test_every_option_that_a_message_names_is_a_flag(library):
    options = {
        flag: one
        for name in cli.list_commands(None)
        for one in cli.get_command(None, name).params
        for flag in one.opts
    }
    named = set()
    for call in calls_of(library, "option", "input_option", "Option"):
        constants = (one.value if isinstance(one, ast.Constant) else None for one in call.args)
        name, value = [*constants, None][:2]
        named |= {(name, "" if value is None or value is True else str(value))} if name else set()
    checks = ("option_name", "_limits.whole", "_limits.amount", "_limits.share")
    named |= {(getattr(call.args[0], "value", None), "") for call in calls_of(library, *checks)}
    named = {(name, value) for name, value in named if isinstance(name, str)}
    assert len(named) > 50
    for name, value in named:
        flag, _, given = as_flag(name, value).partition(" ")
        assert (flag in options) == (name not in ONLY_IN_PYTHON), name
        if given:
            options[flag].type.convert(given, None, None)
            assert not options[flag].is_flag, name


def test_no_message_names_an_argument_in_plain_text(library):
    worded = {id(one) for call in calls_of(library, "Option") for one in call.args}
    texts = [
        node.value
        for name, node in library
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if name != "_messages.py" and id(node) not in worded
    ]
    argument = re.compile(r"\b[a-z_0-9]{2,}=(['T\d.,]| [a-z]|$)|ll\.Input")
    drawing = re.compile(r'label=|rankdir|rad=|<|="')
    found = [one for one in texts if argument.search(one) and not drawing.search(one)]
    assert [one for one in found if not any(text in one for text in PLAIN_TEXT)] == []


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=120).round(2)
    frame = pl.DataFrame(
        {
            "place": rng.permutation(120),
            USERS_TEXT: rng.choice(["a", "A", "b"], 120),
            "x": x,
            "y": ["rare", None, *np.where(x[2:] > 0, "yes", "no").tolist()],
        }
    )
    frame.write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


def facts(notes):
    assert notes and all(type(one) is ll.Note and one.code in CODES for one in notes)
    return [(one.code, one.columns) for one in notes]


def test_every_result_gives_notes_with_codes_and_columns(table, tmp_path):
    stump = ll.Tree(max_depth=2)
    study = ll.study(table, "y", stump, folds=2, test=table)
    comparison = ll.compare(table, "y", [stump], folds=2)
    assert {
        ("missing_target", ("y",)),
        ("merged_spellings", (USERS_TEXT,)),
        ("row_number", ("place",)),
        ("rare_class", ("y",)),
    } <= set(facts(study.model.notes)) & set(facts(study.notes)) & set(facts(comparison.notes))
    assert facts(study.held_out.notes) == [("rare_class", ("y",))]
    assert facts(study.test.notes)[0] == ("missing_target", ("y",))
    assert facts(comparison.warnings) == [("possible_leak", ("x",))]
    verification = ll.verify(study.model, table)
    assert ("missing_target", ("y",)) in facts(verification.notes)
    far = pl.read_csv(table).with_columns(x=99.0)
    assert ("rows_flagged", ()) in facts(ll.write_predictions(study.model, far, tmp_path / "p.csv"))
    cells = {"a": ["1+", "2"], "b": ["p", "q"], "c": ["u", "v"]}
    network = ll.Network.fit(cells, [("a", "c"), ("b", "c")])
    assert facts(network.notes) == [("unseen_parent_combination", ("c", "a", "b"))]
    assert facts(network.write(tmp_path / "n.bif")) == [("bif_renamed", ())]

    for result in (study, study.held_out, comparison, verification):
        described = result.describe()
        assert described["notes"] == result.notes and {str} == set(map(type, described["notes"]))
        assert described["note_details"] == [
            {"code": one.code, "columns": list(one.columns), "text": one} for one in result.notes
        ]


def test_notes_survive_saving_pickling_and_copying(table, tmp_path):
    model = ll.study(table, "y", ll.Linear(l2=0.1), folds=2).model
    model.save(tmp_path / "model.json")
    for again in (
        ll.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
    ):
        for notes, own in (
            (again.notes, model.notes),
            (again.held_out.notes, model.held_out.notes),
        ):
            assert notes == own and facts(notes) == facts(own)


def test_a_note_on_a_part_keeps_its_code(table, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for at, part in enumerate(pl.read_csv(table).iter_slices(60)):
        part.write_csv(folder / f"{at}.csv")
    model = ll.fit(folder, "y", ll.Linear(l2=0.1))
    gathered = ll.verify(model, folder).notes
    for notes in (model.notes, ll.evaluate(model, folder).notes, gathered):
        facts(notes)
        assert "missing_target" in {one.code for one in notes}
    assert any(one.startswith("In 0.csv: ") and one.columns == ("y",) for one in model.notes)


@pytest.mark.parametrize("name", ["v1-linear", "v2-additive"])
def test_older_notes_are_unclassified_and_are_saved_unchanged(name, tmp_path):
    path = ROOT / "tests/saved_models" / f"{name}.json"
    model = ll.load(path)
    assert set(facts(model.notes)) == {("unclassified", ())}
    model.save(tmp_path / "again.json")
    old, new = (json.loads(one.read_text())["notes"] for one in (path, tmp_path / "again.json"))
    assert old == new == model.notes


def test_commands_word_options_as_flags_and_leave_users_text_alone(run, table, tmp_path):
    fit = "--target y --model linear --l2 0.1 --cv 2 --json -o m.json --report fit.html"
    outputs = [run("fit", table, *fit.split()), run("show", "m.json", "--json")]
    shown = run("show", "m.json").stderr
    run("evaluate", "m.json", table, "--report", "loaded.html")
    pages = [(tmp_path / name).read_text() for name in ("fit.html", "loaded.html")]
    for text in (outputs[0].stderr, *(one.stdout for one in outputs), shown, *pages):
        assert "leave it out with --ignore." in text and "with --keep-spelling." in text
        assert USERS_TEXT in text and "ll.Input(keep" not in text
    for output in outputs:
        described = json.loads(output.stdout)
        assert [one["text"] for one in described["note_details"]] == described["notes"]
        assert "row_number" in [one["code"] for one in described["note_details"]]
    # The file has the options themselves, and Python's wording is back after a command.
    model = ll.load(tmp_path / "m.json")
    assert any("with ignore=." in one for one in model.notes)
    assert "with ignore=." in str(ll.compare(table, "y", [ll.Tree(max_depth=1)], folds=2))


def test_an_error_keeps_its_options_inside_another_and_through_a_pickle(run, table, tmp_path):
    model = ll.fit(table, "y", ll.Tree(max_depth=1))
    model.save(tmp_path / "m.json")
    (folder := tmp_path / "parts").mkdir()
    for name in ("0.csv", "1.csv"):
        (folder / name).write_text("x,y\n1,yes\nfew,no\n")
    assert re.search(
        r"In \d.csv: .* with --missing, or fit with --categorical\.",
        run("evaluate", "m.json", folder, code=2).stderr,
    )
    with pytest.raises(ll.InputError, match=r"ll\.Input\(missing=\.\.\.\)") as caught:
        ll.evaluate(model, folder)
    assert pickle.loads(pickle.dumps(caught.value)).args[0]._parts == caught.value.args[0]._parts
    assert (
        "--max-leaves must be"
        in run("fit", table, "--target", "y", "--max-leaves", 0, code=2).stderr
    )
