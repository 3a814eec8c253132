"""Reading a time to an event, Cox's loss, and the baseline hazard."""

import numpy as np
import polars as pl
import pytest
from cox_oracle import cox_loss

import leastloss as ll
from leastloss._losses.partial_likelihood import PartialLikelihood
from leastloss._schema.columns import Column
from leastloss._schema.risk_sets import FollowUp
from leastloss._schema.targets import Target
from runners import RUNNERS

A = {"t": [2, 3, 5, 7, 8, 10, 12, 15], "s": [1, 1, 0, 1, 1, 0, 1, 0], "x": [1, 0, 1, 1, 0, 1, 0, 0]}
TIES = {"t": [1, 1, 1, 2, 2, 3, 3, 4], "s": [1, 1, 1, 1, 0, 1, 1, 0], "x": [1, 1, 0, 1, 0, 1, 0, 0]}


def given(table, coefficient, **options):
    """The model with a known coefficient of x."""
    target = ll.Survival("t", "s", **options)
    return ll.fit(table, target, ll.Formula(f"EXP({coefficient} * x)"))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("spread", [1, 40])
@pytest.mark.parametrize("has_entry", [False, True])
def test_the_loss_and_its_derivatives_follow_the_definition(seed, spread, has_entry):
    rng, rows = np.random.default_rng(seed), 60
    time, status = rng.integers(1, 25, rows) * 1.0, rng.random(rows) < 0.6
    entry = time - rng.integers(1, 12, rows) if has_entry else None
    strata = rng.integers(3, size=rows) * 1.0 if seed % 2 else None
    weights, scores = rng.uniform(0.1, 5, rows), spread * rng.normal(size=rows)
    target = Target(
        Column("t", "number"), time, follow_up=FollowUp(status, entry, strata, weights, None)
    )
    own, columns = PartialLikelihood(target, scores), rng.normal(size=(rows, 2))
    move, step = columns @ [1, 2], 1e-3

    low, middle, high = (
        cox_loss(scores + one * move, time, status, entry, strata, weights)
        for one in (-step, 0, step)
    )

    assert own.total == pytest.approx(middle, rel=1e-12) == own.costs @ weights
    assert (own.gradients * weights) @ move == pytest.approx((high - low) / 2 / step, rel=1e-4)
    curvature = pytest.approx((high - 2 * middle + low) / step**2, rel=1e-3, abs=1e-5)
    assert (own.gradient_changes(move) * weights) @ move == curvature
    hessian = (columns.T * weights * own.expected) @ columns - own.centring(columns)
    assert [1, 2] @ hessian @ [1, 2] == curvature


def test_copies_are_tied_rows():
    copies = [3, 1, 1, 2, 1, 1, 1, 1]
    target, formula = ll.Survival("t", "s", horizon=7), ll.Formula("EXP(x)")
    short = ll.fit(A | {"n": copies}, target, formula, copies="n")
    long = ll.fit({name: np.repeat(one, copies) for name, one in A.items()}, target, formula)
    assert short.certificate.loss == pytest.approx(long.certificate.loss)
    assert short.predict(A) == pytest.approx(long.predict(A))


@pytest.mark.parametrize(
    ("times", "horizon"), [(TIES["t"], 2), ([0.3, 0.3, 0.1 + 0.2, 0.5, 0.5, 0.7, 0.7, 0.9], 0.5)]
)
def test_the_baseline_follows_efron_and_rounding_breaks_no_tie(times, horizon):
    risks = given(TIES | {"t": times}, 1.1339, horizon=horizon).predict({"x": [0, 1]})
    assert risks == pytest.approx([0.2787, 0.6377], abs=1e-4)


def test_a_curve_steps_at_each_event_and_ends_with_the_follow_up(tmp_path):
    given(A, 0.4442).save(tmp_path / "m.json")
    model = ll.load(tmp_path / "m.json")
    (curve,) = model.predict_survival({"x": 0}, [1, 2, 6, 7, 100])
    assert curve == pytest.approx([1, 0.9069, 0.8082, 0.6864, np.nan], abs=1e-4, nan_ok=True)
    assert "risk of s = 1 by t = 8" in str(model) and "round time" in str(model)
    assert ll.verify(model, A) and not ll.verify(model, A | {"s": A["s"][::-1]})


@pytest.mark.parametrize(
    ("status", "event"),
    [
        ([2, 2, 1, 2, 2, 1, 2, 1], 2),
        ([one == 1 for one in A["s"]], None),
        ([1 - one for one in A["s"]], 0),
        (["dead" if one else "alive" for one in A["s"]], "dead"),
    ],
)
def test_any_two_codes_serve_once_the_event_is_named(status, event):
    assert given(A | {"s": status}, 1, event=event).predict(A) == pytest.approx(
        given(A, 1).predict(A)
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"s": [2, 2, 1, 2, 2, 1, 2, 1]}, {}, "has the codes 1, 2"),
        ({"s": [2, 1, 2, 0, 1, 0, 0, 0]}, {"event": 2}, "Competing events"),
        ({"s": [0] * 8}, {}, "has the event"),
        ({}, {"event": 3}, "no status"),
        ({"t": [-1, *A["t"][1:]]}, {}, "below 0"),
        ({"from": [2] * 8}, {"entry": "from"}, "'from' is not before 't'"),
        ({}, {"horizon": 16}, "after the longest follow-up"),
        ({"t": ["2020-01-01"] * 8}, {}, "must hold numbers"),
    ],
)
def test_bad_follow_up_names_its_fault(change, options, message):
    with pytest.raises(ll.InputError, match=message):
        given(A | change, 1, **options)


def test_cox_loss_and_a_survival_target_need_each_other():
    with pytest.raises(ll.InputError, match="under cox loss, not squared"):
        ll.fit(A, ll.Survival("t", "s"), ll.Linear(), loss="squared")
    with pytest.raises(ll.InputError, match="Survival"):
        ll.fit(A, "t", ll.Linear(), loss="cox")


@pytest.mark.parametrize("runner", RUNNERS)
def test_an_export_gives_the_risk_in_each_stratum(runner):
    table = pl.DataFrame(A).with_columns(site=pl.Series(list("cababbaa")))
    model = given(table, 2, horizon=6, strata="site")
    rows = pl.DataFrame({"x": [0.0, 1, 9, 0, 0, 0], "site": ["a", "b", "b", "c", "new", None]})
    found = np.array(runner(model, rows, False), float).ravel()
    assert np.isnan(found).tolist() == [False] * 3 + [True] * 3
    assert found == pytest.approx(model.predict(rows), nan_ok=True)
    assert "short_follow_up" in [
        one.code
        for one in ll.fit(
            table, ll.Survival("t", "s", horizon=6, strata="site"), ll.Constant()
        ).notes
    ]


@pytest.mark.parametrize(
    ("names", "target", "is_noted"),
    [
        (("dtime", "death"), 0, True),
        (("futime", "fustat"), 1, True),
        (("tenure", "Churn"), 1, True),
        (("years_at_address", "default"), 1, False),
        (("time", "marital_status"), 0, False),
    ],
)
def test_a_plain_fit_of_a_time_beside_its_status_points_to_survival(names, target, is_noted):
    model = ll.fit(dict(zip(names, (A["t"], A["s"]), strict=True)), names[target], ll.Constant())
    assert ("looks_like_survival" in [one.code for one in model.notes]) == is_noted


def test_a_loans_term_beside_good_or_bad_is_not_taken_for_follow_up(examples):
    model = ll.fit(examples / "loans.csv", "Status", ll.Constant())
    assert "looks_like_survival" not in [one.code for one in model.notes]
