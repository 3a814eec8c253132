"""What a printed result must say, and what it must not."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import leastloss as ll

X = np.random.default_rng(0).normal(size=(2, 200))
TABLE = pl.DataFrame({"x": X[0] + X[1], "later": X[1] > 0, "y": X[1] > 0})
STUMP = ll.Tree(max_depth=1)


def test_leakage_is_printed_once(run):
    study = ll.study(TABLE, "y", STUMP)
    study.model.save("m.json")
    for result in (study, study.model, ll.load("m.json"), ll.select(TABLE, "y", [STUMP])):
        assert str(result).count("Possible leakage") == 1
        assert result._repr_html_().count("Possible leakage") == 1
    assert study.model.show("full").count("Possible leakage") == 1
    assert "Note:" not in str(ll.study(TABLE, "y", STUMP, ignore="later"))
    TABLE.write_csv("t.csv")
    for command in ("fit t.csv --target y --max-depth 1", "show m.json"):
        printed = run(*command.split())
        assert printed.stderr.count("Possible leakage") == 1 and "leakage" not in printed.stdout


def test_corrected_figures_stay_in_range_and_decisions_need_a_cutoff():
    model = ll.fit(TABLE, "y", ll.Linear(), loss="log", ignore="later")
    found = ll.stability(model, TABLE, repeats=2)
    assert "sensitivity" not in str(found)
    for decider in (model.with_cutoff(0.2), ll.fit(TABLE, "y", STUMP, loss="zero_one")):
        assert "sensitivity" in str(ll.stability(decider, TABLE, repeats=2))
    extreme = replace(found, optimism={"sensitivity": 2, "auc": -2, "loss": 9})
    assert extreme.corrected == {"sensitivity": 0, "auc": 1, "loss": 0}


def test_a_missing_status_is_not_taken_for_a_slip():
    table = {"edema": [0, 1, 0, 1, 1, 0], "days": [2, 3, 5, 7, 8, 10]}
    model = ll.fit(table | {"dead": [1, 1, 0, 1, 1, 0]}, ll.Survival("days", "dead"), ll.Constant())
    assert "no column 'dead'. The choices" in ll.evaluate(model, table).notes[0]
    with pytest.raises(ll.InputError, match="Did you mean 'edema'"):
        ll.fit(table, "oedema")
