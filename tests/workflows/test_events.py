"""Which class is the event, where the user names none."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from sklearn.linear_model import LogisticRegression

import leastloss as ll
from leastloss.sklearn import LinearClassifier, ScorecardClassifier, TreeClassifier


def table_of(common, rare, rows=400):
    """The rare class gets likelier as x rises."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    is_rare = 2 * x + rng.logistic(size=rows) > 1.5
    return pl.DataFrame({"x": x, "y": [rare if one else common for one in is_rare]})


@pytest.mark.parametrize(
    ("common", "rare", "event"),
    [
        *[(*pair[::way], pair[1]) for way in (1, -1) for pair in [(0, 1), (0.0, 1.0), (-1, 1)]],
        *[(*pair[::way], pair[1]) for way in (1, -1) for pair in [(False, True), ("No", "YES")]],
        ("good", "bad", "bad"),
        ("Bad", "Good", "Bad"),
        ("paid", "default", "default"),
        ("alive", "dead", "dead"),
        (2, 1, 1),
    ],
)
@pytest.mark.long
def test_the_event_in_memory_and_in_parts(common, rare, event, tmp_path):
    table = table_of(common, rare).sort("y")
    for at, part in enumerate(table.iter_slices(60)):  # Most parts have only one class.
        part.write_parquet(tmp_path / f"{at}.parquet")
    for source in (table, tmp_path):
        model = ll.fit(source, "y", ll.Linear())
        assert model.event == event
        assert f"The event is y = {str(event).removesuffix('.0')}".lower() in str(model).lower()


@pytest.mark.parametrize("card", [ll.Scorecard(), ll.RiskScore()], ids=repr)
def test_a_card_takes_bad_loans_as_the_risk(card):
    model = ll.fit(table_of("good", "bad"), "y", card)
    risky, safe = model.points({"x": [2, -2]})
    assert (risky < safe) == isinstance(card, ll.Scorecard)


def test_copies_and_weights_decide_which_class_is_rarer():
    table = {"x": [1, 2, 3], "y": ["left", "left", "stayed"], "n": [1, 1, 9], "even": [1, 1, 2]}
    options = {"model_class": ll.Constant(), "features": ["x"]}
    assert ll.fit(table, "y", **options).event == "stayed"
    assert ll.fit(table, "y", copies="n", **options).event == "left"
    assert ll.fit(table, "y", weights="n", **options).event == "left"
    assert ll.fit(table, "y", weights="even", **options).event == "stayed"


def test_the_folds_share_the_whole_tables_event():
    table = {"t": range(100), "x": [0, 1] * 50, "y": ["a"] * 45 + ["b"] * 55}
    rows = ll.cross_validate(table, "y", ll.Constant(), time_order="t").predictions
    assert rows["probability"].drop_nulls()[0] == 1  # The first fold has seen only "a".


@pytest.mark.parametrize(
    ("labels", "event"),
    [({1: "well", 2: "ill"}, "ill"), ({1: "ill", 2: "well"}, "well"), ({1: "yes", 2: "no"}, "yes")],
)
def test_coded_labels_take_the_higher_code(labels, event, tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4, 5], "y": [1.0, 2, 2, 2, 2]})
    pyreadstat.write_sav(frame, str(tmp_path / "t.sav"), variable_value_labels={"y": labels})
    assert ll.fit(tmp_path / "t.sav", "y", ll.Constant()).event == event


def test_a_declared_order_ends_with_the_event():
    order = {"y": ll.Ordinal(["mild", "grave"])}
    assert ll.fit(table_of("grave", "mild"), "y", ll.Constant(), columns=order).event == "grave"


@pytest.mark.parametrize("event", [None, "bad", "good"])
def test_estimators_keep_the_sign_of_scikit_learn(event):
    table = table_of("good", "bad")
    x, y = table.select("x").to_numpy(), table["y"].to_numpy()
    ours, peer = LinearClassifier(event=event).fit(x, y), LogisticRegression(C=1e12).fit(x, y)
    assert ours.coef_ == pytest.approx(peer.coef_, rel=1e-2)
    assert ours.intercept_ == pytest.approx(peer.intercept_, rel=1e-2)


def test_an_estimators_direction_is_about_its_second_class_but_a_cards_about_the_event():
    table = table_of("good", "bad")
    x, y = table.select("x").to_numpy(), table["y"].to_numpy()
    for one in (
        TreeClassifier(max_depth=1, monotone={"x0": "falling"}),
        LinearClassifier(monotone={"x0": "falling"}),
        ScorecardClassifier(monotone={"x0": "rising"}),
    ):
        assert one.fit(x, y).predict([[-2], [2]]).tolist() == ["good", "bad"]
