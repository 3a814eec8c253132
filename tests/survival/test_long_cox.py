"""The shortcuts for long tables of times to an event, and hazards that underflow."""

import numpy as np
import pytest
import test_linear_against_r as beside_r
from cox_oracle import cox_loss

import leastloss as ll
from leastloss._classes.linear import cox, likelihood, proportionality
from leastloss._schema import risk_sets


@pytest.mark.parametrize("case", ["cancer", "veteran", "veteran_pair", "gbsg"])
def test_rows_merged_by_their_times_match_r(case, tmp_path, monkeypatch):
    monkeypatch.setattr(risk_sets, "_MANY_TIES", 1)
    monkeypatch.setattr(cox, "_BLOCK_ROWS", 50)
    beside_r.test_coefficients_errors_curves_and_tests_match_r(case, tmp_path)


@pytest.mark.parametrize("many_ties", [1, 8])
def test_one_last_pass_gives_the_errors_and_tests_of_r(many_ties, tmp_path, monkeypatch):
    monkeypatch.setattr(risk_sets, "_MANY_TIES", many_ties)
    monkeypatch.setattr(likelihood, "_SAMPLE_ROWS", 1490)
    monkeypatch.setattr("leastloss._classes.linear.approach._SLOWEST", 0.9)  # The sample is small.
    monkeypatch.setattr("leastloss._classes.linear.approach._MOST_PASSES", 30)
    target, features = beside_r.CASES["rotterdam"][:2]
    with monkeypatch.context() as shared:  # The tests must take the solver's own last pass.
        shared.delattr(proportionality, "_point_of")
        ll.fit(beside_r.table_of("rotterdam"), target, ll.Linear(), features=features.split())
    beside_r.test_coefficients_errors_curves_and_tests_match_r("rotterdam", tmp_path)


@pytest.mark.parametrize("seed", range(3))
def test_no_model_beats_the_bound_of_a_long_table(seed, monkeypatch):
    rng, rows = np.random.default_rng(seed), 5000
    x, strata, weights = (
        rng.normal(size=(rows, 2)),
        rng.integers(3, size=rows),
        rng.uniform(1, 3, rows),
    )
    time = np.ceil(3 * rng.exponential(np.exp(x @ [0.5, -0.3]))).clip(max=6) + strata
    status = (rng.random(rows) < 0.1) & (time > 1)  # Some rows are never at risk.
    table = {"t": time, "s": status, "a": x[:, 0], "b": x[:, 1], "site": strata, "w": weights}
    monkeypatch.setattr(likelihood, "_SAMPLE_ROWS", 2400)
    model = ll.fit(table, ll.Survival("t", "s", strata="site"), ll.Linear(), weights="w")
    best = model.to_table().filter(status="fitted")["coefficient"].to_numpy()

    here, *near = (
        cox_loss(x @ (best + step), time, status, None, strata, weights) / weights.sum()
        for step in 1e-5 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    )
    assert model.certificate.optimal and model.certificate.loss == pytest.approx(here, rel=1e-12)
    assert model.certificate.lower_bound <= here < min(near)


def test_a_hazard_that_underflows_stays_below_the_others_beside_an_outlier():
    rng, rows = np.random.default_rng(0), 300
    x = rng.normal(size=rows)
    time, status = rng.exponential(np.exp(-x)), np.ones(rows, bool)
    x[:2], time[:2], status[1] = [150, -2000], [time.min() / 2, time.max() * 2], False
    model = ll.fit({"t": time, "s": status, "x": x}, ll.Survival("t", "s"), ll.Linear())
    slope = model.to_table().filter(status="fitted")["coefficient"].item()

    assert np.exp(slope * x[1]) == 0 and model.certificate.optimal
    assert model.certificate.total_loss == pytest.approx(
        cox_loss(slope * x, time, status), rel=1e-9
    )


@pytest.mark.parametrize("hazards", [[1e100, 1e-300, 0], [2, 2, 0]])
def test_a_risk_set_whose_hazards_are_all_zero_keeps_a_total(hazards):
    table = {"t": [1, 2, 3], "s": [1, 1, 1], "h": np.array(hazards, float)}
    model = ll.fit(table, ll.Survival("t", "s"), ll.Formula("h"))
    # The last row is alone at risk, so its event costs nothing.
    assert model.certificate.total_loss == pytest.approx(
        np.log(1 + hazards[1] / hazards[0]), abs=1e-9
    )
