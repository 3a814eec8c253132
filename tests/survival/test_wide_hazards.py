"""Relative hazards that span more than one float's exponential can hold."""

import numpy as np
import pytest
from cox_oracle import cox_loss

import leastloss as ll


@pytest.mark.parametrize("strata", [None, "site"])
@pytest.mark.parametrize("ends", [(-100, 700), (-600, 200), (-550, 700)], ids=str)
@pytest.mark.parametrize("order", [1, -1])
def test_a_formula_has_its_true_loss_and_a_risk_for_every_row(ends, order, strata, tmp_path):
    rng = np.random.default_rng(0)
    table = {
        "x": np.repeat(np.linspace(*ends, 10), 4)[::order] - rng.uniform(0, 2, 40),
        "t": 1 + np.arange(40) // 2,
        "s": np.arange(40) % 5 > 0,
        "site": np.arange(40) % 2,
        "w": rng.uniform(0.5, 3, 40),
    }
    target = ll.Survival("t", "s", horizon=19, strata=strata)
    ll.fit(table, target, ll.Formula("EXP(x)"), weights="w").save(tmp_path / "model.json")
    model = ll.load(tmp_path / "model.json")

    total = cox_loss(table["x"], table["t"], table["s"], None, table.get(strata), table["w"])
    assert model.certificate.loss == pytest.approx(total / table["w"].sum(), rel=1e-9)
    risks = model.predict(table)
    assert ((risks >= 0) & (risks <= 1)).all() and ll.verify(model, table).passed
    assert 1 - model.predict_survival(table, [19])[:, 0] == pytest.approx(risks)


def test_hazards_beyond_every_limit_still_give_a_loss():
    table = {"x": [900, 800, 0, -740, -900, -901], "t": [1, 2, 3, 4, 5, 6], "s": [1] * 6}
    model = ll.fit(table, ll.Survival("t", "s", horizon=6), ll.Formula("EXP(x)"))
    assert 0 < model.certificate.loss < 1 and np.isfinite(model.predict(table)).all()
