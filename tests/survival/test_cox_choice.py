"""Choosing a size and a kind under Cox loss."""

import numpy as np
import pytest

import leastloss as ll
from leastloss._workflows.choosing import HeldOutCosts
from leastloss._workflows.kinds import Kinds

TARGET = ll.Survival("time", "died")


def table_of(score, rows, seed=0, events=0.6):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(4, rows)).round(1)
    time = rng.exponential(size=rows) / np.exp(score(*x))
    end = np.sort(time)[round(events * rows) - 1]
    return dict(zip("abcd", x, strict=True)) | {"time": np.minimum(time, end), "died": time <= end}


@pytest.mark.long
def test_on_noise_the_constant_usually_wins():
    tables = (table_of(lambda *_: 0, 150, seed) for seed in range(6))

    chosen = [ll.select(one, TARGET, up_to=ll.Additive(rules=20)).model_class for one in tables]

    assert sum(isinstance(one, ll.Constant) for one in chosen) >= 5


def test_a_gain_that_is_a_small_share_of_the_loss_is_not_given_up():
    table = table_of(lambda a, *_: 0.3 * a, 1500)

    selection = ll.select(table, TARGET, up_to=ll.Additive(rules=20))

    losses = [one["held_out_loss"] for one in selection.candidates]
    assert max(losses) < 1.01 * min(losses)
    assert selection.best.to_table()["column"][1] == "a"
    assert "per event" in str(selection) and "factors" not in str(selection)


def test_candidates_that_were_dropped_early_keep_their_distance(tmp_path):
    table = table_of(lambda a, b, *_: 1.5 * (a > 0) * (b > 0), 3000)

    ll.select(table, TARGET, up_to=ll.Additive(rules=20)).save(tmp_path / "model.json")

    choice = ll.load(tmp_path / "model.json")._record.choice
    constant, shapes, rules = choice.best_of_each_kind
    assert shapes.is_estimate and rules is choice.standings[choice.chosen]
    assert 0.2 < (shapes.loss - rules.loss) / (constant.loss - rules.loss) < 0.5


@pytest.mark.parametrize("events", [1, 3])
@pytest.mark.parametrize("up_to", [ll.Additive(), ll.Additive(rules=5, pairs=1)])
@pytest.mark.long
def test_folds_with_no_events_break_nothing(events, up_to):
    table = table_of(lambda *_: 0, 60, events=events / 60)

    selection = ll.select(table, TARGET, up_to=up_to)

    assert np.isfinite([one["held_out_loss"] for one in selection.candidates]).all()
    assert isinstance(selection.model_class, ll.Constant)


def test_a_candidate_whose_hazards_overflow_cannot_win():
    study = ll.study(table_of(lambda *_: 0, 20), TARGET, ll.Constant(), folds=0)
    costs = np.ones((3, 20))
    costs[0, 0], costs[1, 0] = -np.inf, np.nan

    held_out = HeldOutCosts.of([costs], [study._data.rows], study.model._loss)

    assert held_out.means.argmin() == 2 and not held_out.is_within(4, 0, 2)


@pytest.mark.parametrize("extra", [{}, {"entry": "start"}, {"strata": "site"}])
def test_trees_are_offered_only_without_entry_and_strata(extra):
    kinds = Kinds.of(None, {"target": ll.Survival("time", "died", **extra)})

    assert isinstance(kinds.fallback, ll.Linear if extra else ll.Tree) and kinds.is_automatic
