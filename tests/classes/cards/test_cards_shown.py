"""A card's charts, and its cut-off as a score."""

import re

import numpy as np
import polars as pl
import pytest

import leastloss as ll


@pytest.fixture(scope="module")
def loans(examples):
    return pl.read_csv(examples / "loans.csv")["Status", "Records", "Income", "Seniority"]


def test_a_columns_chart_has_the_evidence_and_points_of_each_bin_with_rows(loans):
    card = ll.fit(loans, "Status", ll.Scorecard())
    (axes,) = ll.plot(card, "weight_of_evidence:Records").axes
    good, bad = (loans.filter(Status=one)["Records"] for one in ("good", "bad"))
    evidence = [np.log((good == one).mean() / (bad == one).mean()) for one in ("no", "yes")]
    assert [one.get_text() for one in axes.get_yticklabels()] == ["no", "yes"]
    assert [bar.get_width() for bar in axes.patches] == pytest.approx(evidence)
    points = card.points({"Records": ["no", "yes"], "Income": [90, 90], "Seniority": [3, 3]})
    shown = [int(one.get_text()) for one in axes.texts[1:]]
    assert shown[0] - shown[1] == points[0] - points[1] > 0


@pytest.mark.parametrize("model_class", [ll.Scorecard(), ll.RiskScore(max_items=2)])
@pytest.mark.parametrize("event", ["bad", "good"])
def test_a_cut_off_as_a_score_divides_the_rows_as_the_predictions_do(loans, model_class, event):
    card = ll.fit(loans, "Status", model_class, event=event)
    fitted, points = card._record.model, card.points(loans)
    own = card.predict_proba(loans)[0, fitted.event]
    for cutoff in (0.3, own, np.nextafter(own, 1)):
        score, side = re.search(r"(-?\d+) or (\w+)", fitted.cutoff_in_points(cutoff)).groups()
        is_event = points >= int(score) if side == "more" else points <= int(score)
        assert (is_event == (card.with_cutoff(cutoff).predict(loans) == event)).all()
    assert fitted.cutoff_in_points(0) == fitted.cutoff_in_points(1) == ""
