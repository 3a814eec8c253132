"""`verify` fails a file in which any printed claim was edited, or says that it did not check it."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastloss as ll

SAVED = Path(__file__).parents[1] / "saved_models"


def loans():
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=(3, 300)).round(1), rng.choice(["p", "q", "r"], 300)
    score = x[0] + np.sin(3 * x[1]) + (kind == "p") + rng.logistic(size=300)
    return pl.DataFrame(x.T).with_columns(kind=kind, site=np.arange(300) // 6, y=score > 0.5)


def fitted(name):
    model_class, options = {
        "tree": (ll.Tree(max_depth=2), {}),
        "monotone": (ll.Tree(max_depth=2, monotone={"column_0": "falling"}), {}),
        "linear": (ll.Linear(), {}),
        "grouped": (ll.Linear(), {"group": "site"}),
        "additive": (ll.Additive(l1=0.02), {}),
        "scorecard": (ll.Scorecard(l1=0.02), {}),
        "risk score": (ll.RiskScore(max_items=2), {}),
        "constant": (ll.Constant(), {}),
        "lookup": (ll.Lookup(), {}),
    }[name]
    return ll.fit(loans(), "y", model_class, ignore="site", **options)


def forged(model, place, change, path):
    model.save(path)
    holder = document = json.loads(path.read_text())
    *steps, last = (int(one) if one.isdigit() else one for one in place.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = change(holder[last])
    path.write_text(json.dumps(document))
    return ll.load(path)


def more(value):
    return value + 1 if isinstance(value, int) else value * 1.01 + 1e-3


EDITS = {
    "tree": [
        "certificate.gap",
        "baselines.zero_one.training_loss",
        "baselines.log.training_loss",
        "weight",
        "schema.features.0.high",
        "model.nodes.1.rows",
        "model.nodes.2.weight",
        "model.nodes.2.estimates.0.counts.0",
    ],
    "monotone": [
        "model.nodes.0.estimates.0.counts.1",
        "unconstrained.loss",
        "unconstrained.objective",
    ],
    "linear": [
        "model.equations.0.1.standard_errors.1",
        "model.equations.0.1.robust_errors.2",
        "model.terms.0.fill",
        "model.terms.1.spread",
    ],
    "grouped": ["model.equations.0.1.robust_errors.1", "model.grouping.1"],
    "additive": ["model.scores.0.shapes.0.strength"],
    "scorecard": [
        "model.characteristics.0.bins.0.rows",
        "model.characteristics.0.bins.1.events",
        "model.bands.2.expected_events",
    ],
    "risk score": ["model.bands.0.others"],
    "constant": ["model.estimates.0.counts.0"],
    "lookup": ["model.entries.3.rows"],
}


@pytest.mark.parametrize("name", EDITS)
@pytest.mark.long
def test_an_edited_figure_or_scope_fails(name, tmp_path):
    model, table, path = fitted(name), loans().reverse(), tmp_path / "m.json"
    honest = ll.verify(forged(model, "rows", int, path), table, search=True)
    assert honest.passed and "the model's own counts and errors" not in honest.unchecked
    for place in EDITS[name]:
        needs_search = place.startswith("unconstrained")
        assert not ll.verify(forged(model, place, more, path), table, search=needs_search), place
    for change in (lambda one: one + ", taking in every forest", lambda one: "every model"):
        wider = forged(model, "certificate.scope", change, path)
        assert not ll.verify(wider, table, search=True)
        assert "the wording of the proof's scope" in ll.verify(wider, table).unchecked


def test_a_proved_depth_is_proved_again(tmp_path, default_limit):
    path, table = tmp_path / "m.json", loans()
    assert not ll.verify(
        forged(fitted("tree"), "certificate.proved_depth", lambda _: 9, path), table
    )
    default_limit(0.003)
    stopped = ll.fit(table, "y", ll.Tree(max_depth=4))
    assert 1 <= stopped.certificate.proved_depth < 4
    assert "the proved depth" in ll.verify(stopped, table).unchecked

    def depth_passes(model):
        return {one.name: one.passed for one in ll.verify(model, table, search=True).checks}[
            "depth"
        ]

    assert depth_passes(stopped)
    greedy = ll.fit(table, "y", ll.Tree(max_depth=3), optimizer="greedy")
    assert depth_passes(forged(greedy, "certificate.proved_depth", lambda _: 3, path)) is False


def test_what_cannot_be_checked_is_named():
    model = ll.study(loans(), "y", ll.Linear(), group="site").model
    verification = ll.verify(model, loans().drop("site"))
    assert verification.passed
    assert {"the held-out figures", "the model's own counts and errors"} <= {
        *verification.unchecked
    }
    assert "Not checked: " in str(verification) and verification.describe()["unchecked"]


@pytest.mark.parametrize("path", sorted(SAVED.glob("v*-*.json")), ids=lambda path: path.stem)
@pytest.mark.long
def test_older_files_verify_or_say_why_to_refit(path, penguins):
    verification = ll.verify(ll.load(path), penguins, search=True)
    failed = [one for one in verification.checks if not one.passed]
    reason = REFITS.get(path.stem)
    assert [one.name for one in failed] == ["refit"] * bool(reason)
    assert not reason or reason in failed[0].finding


REFITS = {"v2-tree-monotone": "short exposures", "v2-scorecard": "more bins"}
