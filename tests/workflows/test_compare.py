"""Neither Ctrl-C nor one unfit candidate loses a comparison."""

import importlib
import json
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastloss as ll

X = np.random.default_rng(0).normal(size=(3, 150))
TABLE = pl.DataFrame({"a": X[0], "b": X[1], "y": X[0] + X[2]})
CANDIDATES = {"line": ll.Linear(), "stump": ll.Tree(max_depth=1), "shapes": ll.Additive()}


@pytest.fixture
def interrupt(monkeypatch):
    """Presses Ctrl-C as a candidate's turn begins. The constant's is 0."""
    module = importlib.import_module("leastloss._workflows.compare")
    selected, before = module.selected, signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt(turn, presses=1):
        turns = iter(range(99))

        def pressed(*arguments):
            for _ in range(presses * (next(turns) == turn)):
                signal.raise_signal(signal.SIGINT)
            return selected(*arguments)

        monkeypatch.setattr(module, "selected", pressed)

    yield interrupt
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(("turn", "presses"), [(0, 1), (1, 1), (2, 1), (3, 1), (2, 2)])
@pytest.mark.long
def test_ctrl_c_gives_the_candidates_that_finished(interrupt, turn, presses):
    whole = ll.compare(TABLE, "y", CANDIDATES).results
    interrupt(turn, presses)
    with pytest.raises(ll.Interrupted) as stop:
        ll.compare(TABLE, "y", CANDIDATES)
    found = stop.value.result
    assert list(found.results) == list(whole)[: max(turn, 1)]
    assert all(one.loss == whole[name].loss for name, one in found.results.items())
    assert found.describe()["unfinished"] == list(whole)[max(turn, 1) :]
    assert "Interrupted" in str(found) and "othing beats" not in str(found)


def test_the_command_prints_what_finished(interrupt, run):
    TABLE.write_csv("t.csv")
    command = ["compare", "t.csv", "--target", "y", "--max-depth", 1, "--report", "p.html"]
    interrupt(2)
    found = json.loads(run(*command, "--json", code=130).stdout)
    assert [one["name"] for one in found["models"]] == ["constant", "greedy tree"]
    page = Path("p.html").read_text("utf-8")
    assert "Interrupted" in page
    interrupt(1)
    assert "Interrupted" in run(*command, code=130).stdout
    assert Path("p.html").read_text("utf-8") == page


@pytest.mark.parametrize(
    ("unfit", "options"),
    [
        (ll.Scorecard(), {}),
        (ll.RiskScore(), {}),
        (ll.Additive(), {"loss": "worst_case"}),
        ([ll.Scorecard(), ll.RiskScore()], {}),
    ],
)
def test_a_candidate_that_cannot_serve_is_left_out(unfit, options):
    found = ll.compare(TABLE, "y", {"unfit": unfit, "line": ll.Linear()}, **options)
    assert list(found.results) == ["constant", "line"]
    assert any(one.startswith("Left out the unfit.") for one in found.notes)
    with pytest.raises(ll.InputError):
        ll.compare(TABLE, "y", {"unfit": unfit}, **options)


def test_a_choice_goes_on_without_its_unfit_members():
    found = ll.compare(TABLE, "y", {"mix": [ll.Scorecard(), ll.Linear()]})
    assert found.models["mix"].describe()["class"] == "linear"
    assert any(one.startswith("In the mix: Left out the scorecards.") for one in found.notes)


def test_too_many_coefficients_leave_out_only_the_line():
    rng = np.random.default_rng(0)
    table = {f"x{at}": rng.normal(size=300) for at in range(60)}
    table["y"] = [f"c{at % 100}" for at in range(300)]
    found = ll.compare(table, "y", {"line": ll.Linear(), "stump": ll.Tree(max_depth=1)}, folds=2)
    assert list(found.results) == ["constant", "stump"]


def test_a_card_takes_its_decisions_beside_a_rule():
    table = TABLE.with_columns(pl.col("y") > 0)
    found = ll.compare(table, "y", {"card": ll.Scorecard()}, formula="a > 0")
    assert found.results["card"].loss_name == "zero_one"
    with pytest.raises(ll.InputError, match="must give a class or a probability"):
        ll.compare(table, "y", {"card": ll.Scorecard()}, formula="a * 100")
