"""A fit that is stopped keeps its best model, and says why it stopped."""

import itertools

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss._budget import Budget

CASES = {
    "squared": (ll.Linear(), "squared", "auto"),
    "lasso": (ll.Linear(l1=0.01), "squared", "auto"),
    "absolute": (ll.Linear(), "absolute", "auto"),
    "worst_case": (ll.Linear(), "worst_case", "auto"),
    "log": (ll.Linear(), "log", "auto"),
    "ridge": (ll.Linear(l2=0.01), "log", "auto"),
    "monotone": (ll.Linear(monotone={"column_0": "falling"}), "log", "auto"),
    "poisson": (ll.Linear(), "poisson", "auto"),
    "zero_one": (ll.Linear(), "zero_one", "local"),
    "gradient": (ll.Linear(), "log", "gradient"),
}


def table_for(loss):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 4))
    score = x.sum(axis=1) + rng.normal(size=300)
    kind = np.where((score < 0) & (np.arange(300) < 20), "separated", "usual")
    y = {"log": score > 0, "zero_one": score > 0, "poisson": np.maximum(score, 0).round()}
    return pl.DataFrame(x).with_columns(kind=kind, y=y.get(loss, score))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("looks", [0, 2, 5, 40, 75])
@pytest.mark.long
def test_ctrl_c_at_any_moment(looks, case, monkeypatch):
    model_class, loss, optimizer = CASES[case]
    table, poll, count, sessions = table_for(loss), Budget.poll, itertools.count(), []

    def interrupting(budget, status=None):
        sessions.append(budget.call)
        if next(count) == looks:
            sessions[0].interrupted_at = -np.inf
        return poll(budget, status)

    monkeypatch.setattr(Budget, "poll", interrupting)
    monkeypatch.setattr("leastloss._classes.linear.draft._SECONDS", None)
    try:
        model = ll.fit(table, "y", model_class, loss=loss, optimizer=optimizer)
        assert model.certificate.stopped_by == "proof"
    except ll.Interrupted as stop:
        model = stop.result
        assert model.certificate.stopped_by == "interrupt" or model.certificate.optimal
    monkeypatch.undo()
    assert (
        model.certificate.loss
        < 0.95 * ll.fit(table, "y", ll.Constant(), loss=loss).certificate.loss
    )
    assert ll.verify(model, table).passed
