"""What is chosen: the same from Python and the command, whatever cannot serve or is stopped."""

import json
import signal

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss._workflows.held_out import trials


def signal_table(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    return pl.DataFrame(x).with_columns(y=(2 * x[:, 0] + rng.logistic(size=rows) > 0) * 1)


@pytest.mark.parametrize(
    ("flags", "model_class"),
    [
        ("--model tree", ll.Tree()),
        ("--max-depth 3", ll.Tree(max_depth=3)),
        ("--max-leaves 7", ll.Tree(max_leaves=7)),
        ("--model linear", ll.Linear()),
        ("--model linear --l2 0.1", ll.Linear(l2=0.1)),
        ("--model additive", ll.Additive()),
        ("--model additive --l1 0.01", ll.Additive(l1=0.01)),
        ("--model scorecard", ll.Scorecard()),
        ("--model risk-score --max-items 2", ll.RiskScore(max_items=2)),
        ("--model constant", ll.Constant()),
        ("--model lookup", ll.Lookup()),
        ("--model auto", "any"),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
@pytest.mark.long
def test_study_and_the_command_give_the_same_model(flags, model_class, run):
    signal_table(120).write_csv("t.csv")
    shown = run("fit", "t.csv", "--target", "y", "--cv", 3, "--json", *flags.split()).stdout
    described = json.loads(json.dumps(ll.study("t.csv", "y", model_class, folds=3).describe()))
    assert json.loads(shown)["model"] == described["model"]
    assert json.loads(shown)["held_out"]["loss"] == described["held_out"]["loss"]


def test_a_linear_study_has_no_penalty_unless_one_is_to_be_chosen(penguins):
    plain = ll.fit(penguins, "body_mass_g", ll.Linear())
    assert ll.study(penguins, "body_mass_g", ll.Linear()).model.certificate == plain.certificate
    assert ll.study(penguins, "body_mass_g", ll.Linear(), choose=True).selection is not None


def test_a_kind_past_its_limit_is_left_out(default_limit):
    default_limit(0.3)
    rng = np.random.default_rng(0)
    y = np.arange(600) % 100
    table = pl.DataFrame(rng.normal(size=(600, 60))).with_columns(
        x=y, y="c" + pl.Series(y).cast(str)
    )
    found = ll.study(table, "y", "any", folds=2)
    assert found.model.describe()["class"] == "tree"
    assert any(note.startswith("Left out the linear models.") for note in found.notes)
    with pytest.raises(ll.InputError, match="limit"):
        ll.select(table, "y", [ll.Constant(), ll.Linear()], folds=2)


def test_a_candidate_that_cannot_take_the_target_is_left_out(penguins):
    found = ll.select(penguins, "species", [ll.Scorecard(), ll.Tree(max_depth=1)], loss="log")
    assert found.model_class == ll.Tree(max_depth=1)
    assert any("Left out the scorecards" in note for note in found.best.notes)


def test_the_work_does_not_depend_on_how_many_trees_are_given(monkeypatch):
    limits, start = [], trials.Trials.__init__

    def watched(self, data, candidates, splits, budget):
        limits.extend([budget.seconds_left] * bool(candidates))
        start(self, data, candidates, splits, budget)

    monkeypatch.setattr(trials.Trials, "__init__", watched)
    for count in (11, 12, 13):
        trees = [ll.Tree(max_depth=1, min_leaf_rows=one + 1) for one in range(count)]
        ll.select(signal_table(60), "y", trees, folds=2)
    assert limits == pytest.approx([10, 10, 10])


def test_the_default_limit_is_not_called_a_time_limit(default_limit):
    default_limit(1e-4)
    found = ll.study(signal_table(), "y", ll.Tree(max_depth=4))
    text = " ".join([*str(found).split(), *found.notes])
    assert "time limit" not in text and text.count("work limit") >= 2
    assert found.stopped_by is None
    stopped = ll.study(signal_table(), "y", ll.Tree(max_depth=4), time_limit=0)
    assert "its time limit" in str(stopped) and stopped.stopped_by == "time_limit"


@pytest.fixture
def ctrl_c_in_fold(monkeypatch):
    """Presses Ctrl-C as the fits of one fold start."""

    def press(fold):
        calls, fit_all = iter(range(1000)), trials.fit_all

        def pressing(*arguments):
            if next(calls) == fold:
                signal.getsignal(signal.SIGINT)(signal.SIGINT, None)
            return fit_all(*arguments)

        monkeypatch.setattr(trials, "fit_all", pressing)

    monkeypatch.setattr("leastloss._budget._SECONDS_AFTER_CTRL_C", 60.0)
    return press


@pytest.mark.parametrize("top", [ll.Tree(), ll.Linear(), ll.Additive(), ll.Scorecard()], ids=repr)
def test_ctrl_c_in_a_choice_gives_a_real_model(top, ctrl_c_in_fold):
    ctrl_c_in_fold(0)
    with pytest.raises(ll.Interrupted) as caught:
        ll.select(signal_table(), "y", up_to=top, threads=1)
    assert "column_0" in caught.value.result.describe()["used_columns"]


def test_ctrl_c_in_cross_validation_gives_the_folds_so_far(ctrl_c_in_fold):
    ctrl_c_in_fold(2)
    with pytest.raises(ll.Interrupted) as caught:
        ll.cross_validate(signal_table(), "y", ll.Tree(max_depth=1), threads=1)
    assert caught.value.result.rows == 360
    assert any("after 3 of the 5 folds" in note for note in caught.value.result.notes)


def test_a_stopped_run_keeps_a_good_file(run, ctrl_c_in_fold, monkeypatch, tmp_path):
    signal_table().write_csv("t.csv")
    command = ["fit", "t.csv", "--target", "y", "-o", "m.json", "--threads", 1]
    ctrl_c_in_fold(0)
    run(*command, "--model", "additive", code=130)
    good = (tmp_path / "m.json").read_bytes()
    assert ll.load("m.json").describe()["used_columns"]

    monkeypatch.setattr("leastloss._budget._GRACE_SECONDS", 0.0)
    assert "left as it was" in run(*command, "--model", "tree", "--time-limit", 0).output
    assert (tmp_path / "m.json").read_bytes() == good
