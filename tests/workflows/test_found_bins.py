"""Bins that a fit chose by the outcomes are never scored on folds or resamples of a table."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastloss as ll

rng = np.random.default_rng(0)
NOISE = pl.DataFrame(rng.normal(size=(300, 4))).with_columns(y=rng.integers(2, size=300))
REFUSAL = "An earlier fit chose the bins of 'column_"


@pytest.fixture(scope="module")
def bins():
    found = ll.fit(NOISE, "y", ll.Scorecard(l1=0.01)).bins()
    assert found
    return found


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (ll.cross_validate, {"model_class": ll.Linear()}),
        (ll.cross_validate, {"model_class": "scorecard"}),
        (ll.select, {"up_to": ll.Linear()}),
        (ll.select, {}),
        (ll.fit, {}),
        (ll.compare, {"candidates": {"line": ll.Linear()}}),
        (ll.study, {"model_class": ll.Linear(), "folds": 3}),
        (ll.study, {"model_class": ll.Linear(), "sensitivity": 0.9}),
        (ll.study, {"model_class": ll.Linear(), "stability": 2}),
    ],
)
def test_what_needs_folds_is_refused(bins, function, options):
    with pytest.raises(ll.InputError, match=REFUSAL):
        function(NOISE.head(250), "y", columns=bins, **options)


def test_a_table_in_parts_is_refused(bins, tmp_path):
    for at in range(2):
        NOISE.slice(150 * at, 150).write_parquet(tmp_path / f"{at}.parquet")
    with pytest.raises(ll.InputError, match=REFUSAL):
        ll.cross_validate(tmp_path, "y", ll.Linear(), columns=bins)


@pytest.mark.parametrize("model_class", ["scorecard", ll.Linear()])
def test_one_class_is_fitted_and_tested_without_held_out_figures(bins, model_class):
    found = ll.study(NOISE, "y", model_class, columns=bins, test=NOISE.head(20))
    assert found.held_out is None and found.model.held_out is None and found.test.rows == 20
    (note,) = (one for one in found.notes if one.code == "bins_from_outcomes")
    assert set(note.columns) == set(bins)


def test_a_saved_model_remembers_where_its_bins_came_from(bins, run):
    NOISE.write_csv("t.csv")
    ll.fit(NOISE, "y", ll.Linear(), columns=bins).save("model.json")
    model = ll.load("model.json")
    with pytest.raises(ll.InputError, match=REFUSAL):
        ll.stability(model, NOISE, 2)
    with pytest.raises(ll.InputError, match=REFUSAL):
        ll.cross_validate(NOISE, "y", ll.Linear(), columns=model.bins())
    prices = ll.alternatives(model, NOISE).restrictions
    assert prices and all(one["held_out"] is None for one in prices.values())
    assert REFUSAL in run("fit", "t.csv", "--request=model.json", "-o", "again.json").output
    again = ll.load("again.json")
    assert again.held_out is None and again.bins() == bins


def test_bins_that_a_request_holds_are_not_cross_validated(run):
    NOISE.write_csv("t.csv")
    request = json.loads(ll.fit(NOISE, "y", ll.Scorecard(l1=0.01)).show("request"))
    for one in request["bins"].values():
        del one["unedited"]
    Path("request.json").write_text(json.dumps(request))
    run("fit", "t.csv", "--request=request.json", "-o", "model.json")
    assert ll.load("model.json").held_out is None


def test_your_own_bins_are_cross_validated(bins):
    own = {name: ll.Bands(one.cuts) for name, one in bins.items()}
    assert ll.cross_validate(NOISE, "y", ll.Linear(), columns=own).rows == 300
    assert ll.cross_validate(NOISE, "y", ll.Linear(), columns=bins, ignore=list(bins)).rows == 300
