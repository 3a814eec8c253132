"""`compare` sets one class under several optimizers."""

import json
from pathlib import Path

import pytest

import leastloss as ll

SIX_LEAVES = ll.Tree(max_depth=None, max_leaves=6, splits="multiway")


def test_each_row_is_what_that_optimizer_gives_alone(examples, run):
    table = examples / "restaurant.csv"
    found = ll.compare(table, "WillWait", [SIX_LEAVES], optimizer=["greedy", "exact"])
    flags = "--max-depth", "none", "--max-leaves", 6, "--splits", "multiway", "--report", "p.html"
    both = "--optimizer", "greedy", "--optimizer", "exact", "--json"
    rows = json.loads(run("compare", table, "--target", "WillWait", *flags, *both).stdout)["models"]

    assert [one["name"] for one in rows] == list(found.results)
    for row, optimizer, errors in zip(rows[1:], ("greedy", "exact"), (1, 0), strict=True):
        alone = ll.cross_validate(table, "WillWait", SIX_LEAVES, optimizer=optimizer)
        assert row["held_out_loss"] == found.results[f"{optimizer} tree"].loss == alone.loss
        assert row["training_loss"] == pytest.approx(errors / 12)
        assert (row["optimizer"], row["certificate"]["optimal"]) == (optimizer, not errors)
    page = Path("p.html").read_text("utf-8")
    assert "the greedy tree stops at 8.3%" in page and "Loss against size" in page
    drawn = [one.get_xydata().tolist() for one in ll.plot(found, "size_curve").axes[0].lines]
    assert [[5, 0], [5, found.results["exact tree"].loss]] in drawn


def test_a_rate_that_diverges_is_named(examples, run):
    flags = "--target", "Y", "--model", "linear", "--optimizer", "exact", "--optimizer", "gradient"
    printed = run("compare", examples / "seven_points.csv", *flags, "--learning-rate", 2)
    assert "(learning_rate=2.0) linear model: Gradient descent diverged" in printed.stderr
    assert "exact linear model reaches the lowest" in " ".join(printed.stdout.split())


def test_a_class_is_never_named_for_an_optimizer_that_it_lacks(examples):
    classes = {"stump": ll.Tree(max_depth=1), "shapes": ll.Additive(), "flat": ll.Constant()}
    found = ll.compare(examples / "seven_points.csv", "Y", classes, optimizer=["greedy", "local"])
    assert list(found.results) == ["constant", "greedy stump", "local stump"]
    assert sum(one.code == "candidate_left_out" for one in found.notes) == 2


@pytest.mark.parametrize("optimizer", [[], ["greedy", "quick"], "gradient", [None]])
def test_optimizers_that_cannot_serve_are_refused(examples, optimizer):
    with pytest.raises(ll.InputError, match="optimizer"):
        ll.compare(examples / "seven_points.csv", "Y", optimizer=optimizer)
