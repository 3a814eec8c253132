"""What a card's validator reads: scores as cuts, bands, calibration, PSI bins and the opening."""

import html
import json
import re

import numpy as np
import polars as pl
import pytest
from scipy import stats

import leastloss as ll


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    income = rng.integers(10_000, 100_000, rows)
    job = rng.choice(["a1", "a2", "b", "c"], rows)
    town = rng.choice(["x", "y", "rare1", "rare2"], rows, p=[0.49, 0.49, 0.01, 0.01])
    odds = np.exp(-1.2 - income / 40_000 + (job == "b") * 0.9 + (town == "x") * 0.8)
    status = np.where(rng.random(rows) < odds / (1 + odds), "bad", "good")
    sex = rng.choice(["f", "m"], rows)
    return pl.DataFrame({"income": income, "job": job, "town": town, "sex": sex, "y": status})


TRAIN, NEW = loans(1500, 0), loans(600, 1)
IS_BAD = (NEW["y"] == "bad").to_numpy()
BINS = {"income": ll.Bands([30_000, 60_000]), "job": ll.Groups({"a": ["a1", "a2"]})}


@pytest.fixture(scope="module")
def card():
    return ll.fit(TRAIN, "y", ll.Scorecard(), columns=BINS, protected="sex")


@pytest.fixture(scope="module")
def score():
    return ll.fit(TRAIN, "y", ll.RiskScore(max_items=3), columns=BINS, ignore="sex")


def page_text(model, tmp_path, **options):
    ll.report(model, tmp_path / "page.html", table=NEW, **options)
    page = re.sub(r"(?s)<(svg|style).*?</\1>", "", (tmp_path / "page.html").read_text("utf-8"))
    return " ".join(html.unescape(re.sub("<.*?>", " ", page)).split())


@pytest.mark.parametrize("kind", ["card", "score"])
def test_a_score_on_a_cut_goes_with_the_higher_scores(kind, request, tmp_path):
    model = request.getfixturevalue(kind)
    points = model.points(NEW)
    for cut in np.unique(points)[1:]:
        model.with_cutoff(points=cut).save(tmp_path / "m.json")
        decided = ll.load(tmp_path / "m.json")
        accepted = points >= cut if kind == "card" else points < cut
        assert ((decided.predict(NEW) == "good") == accepted).all()
    assert ll.evaluate(decided, NEW).acceptance == pytest.approx(
        {"accept_rate": accepted.mean(), "accepted_bad_rate": IS_BAD[accepted].mean()}
    )
    assert ll.evaluate(decided, NEW.drop("y")).acceptance["accepted_bad_rate"] is None
    assert re.search(rf"Cut-off: .*{cut}\s+or\s+more", re.sub("<.*?>", " ", decided.show("svg")))


@pytest.mark.parametrize("kind", ["card", "score"])
@pytest.mark.parametrize("is_given", [True, False])
def test_score_bands_match_a_count_of_the_points(kind, is_given, request):
    model = request.getfixturevalue(kind)
    points, risks = model.points(NEW), model.predict_proba(NEW)[:, 0]
    cuts = [*np.unique(points)[[2, 1]], points.max() + 1] if is_given else None
    bands, accepted = ll.evaluate(model, NEW).grades(points=cuts), np.zeros(len(NEW), bool)
    assert bands["rows"].sum() == len(NEW) and len(bands) > 2
    assert bands["high" if kind == "card" else "low"][0] is None
    for one in bands.iter_rows(named=True):
        low, high = (-1e9 if one["low"] is None else one["low"]), one["high"]
        inside = (low <= points) & (points <= (1e9 if high is None else high))
        accepted |= inside
        assert (one["goods"], one["bads"]) == ((inside & ~IS_BAD).sum(), (inside & IS_BAD).sum())
        assert one["expected"] == pytest.approx(risks[inside].sum())
        assert one["bad_rate"] == (pytest.approx(IS_BAD[inside].mean()) if inside.any() else None)
        assert one["accept_rate"] == pytest.approx(accepted.mean())
        if accepted.any():
            assert one["accepted_bad_rate"] == pytest.approx(IS_BAD[accepted].mean())


def test_scores_that_cannot_be_cuts_are_refused(card):
    line, judged = ll.fit(TRAIN, "y", ll.Linear()), ll.evaluate(card, NEW)
    folds = ll.cross_validate(TRAIN, "y", ll.RiskScore(max_items=1), folds=2)
    for call, message in [
        (lambda: card.with_cutoff(points=550.5), "whole number"),
        (lambda: card.with_cutoff(points=-5000), "too close to 1"),
        (lambda: card.with_cutoff(0.1, points=550), "not both"),
        (lambda: line.with_cutoff(points=550), "Only a scorecard"),
        (lambda: judged.grades(points=[550, 550]), "different scores"),
        (lambda: judged.grades([0.1], points=[550]), "not both"),
        (lambda: ll.evaluate(line, NEW).grades(points=[550]), "Only a scorecard"),
        (lambda: folds.grades(points=[1]), "its own scale"),
    ]:
        with pytest.raises(ll.InputError, match=message):
            call()
    folds = ll.cross_validate(TRAIN, "y", ll.Scorecard(), folds=2)
    below = (folds.predictions["probability"] > 1 / (1 + 50 * 2 ** (-50.5 / 20))).sum()
    assert folds.grades(points=[550])["rows"][1] == below > 0


def test_the_commands_take_scores(card, run):
    card.save("m.json")
    NEW.write_csv("new.csv")
    accepted = card.points(NEW) >= 550
    flags = "evaluate", "m.json", "new.csv", "--cutoff-points", 550, "--grade-points", "550,570"
    found = json.loads(run(*flags, "--json", "-o", "cut.json").stdout)
    assert found["acceptance"]["accept_rate"] == pytest.approx(accepted.mean())
    assert found["grades"][1]["accept_rate"] == pytest.approx(accepted.mean())
    assert found["calibration"] and found["drift_bins"]
    assert "bad rate of accepts" in run(*flags).stdout
    run("predict", "m.json", "new.csv", "--cutoff-points", 550, "-o", "out.csv")
    for decided in (pl.read_csv("out.csv")["prediction"], ll.load("cut.json").predict(NEW)):
        assert list(decided == "good") == list(accepted)


def test_a_card_lists_the_values_behind_its_labels(card):
    table = card.to_table()
    members = {(a, b): c for a, b, c in table["column", "values", "members"].rows() if c}
    assert members == {("job", "a"): "a1, a2", ("town", "any other"): "rare1, rare2"}
    assert "over 30,000 to 60,000" in table["values"]
    for text in (card.show("rules"), card.show("svg")):
        assert "holds rare1, rare2" in text and "job = a stands for a1, a2" in text


def test_the_report_opens_with_ranking_and_names_scores(card, tmp_path):
    text = page_text(card, tmp_path, grades=[0.1])
    assert "its Gini is" in text and "it catches" not in text and "lower cut-off" not in text
    assert "Every row gets the favourable decision" in text and "same for all" not in text
    lowest = min(one for one in range(500, 600) if 1 / (1 + 50 * 2 ** ((one - 600) / 20)) <= 0.1)
    assert f"{lowest} or more up to 0.1" in text and "Deciles of score" in text
    text = page_text(card.with_cutoff(points=520), tmp_path, grade_points=[520, 560])
    assert "of the rows (scores of 520 or more)" in text and "520 to 559" in text
    assert "lower cut-off" not in text and "no cut-off" not in text


def test_calibration_of_an_event_has_wilsons_intervals(card):
    judged, risks = ll.evaluate(card, NEW), card.predict_proba(NEW)[:, 0]
    table = judged.calibration
    for one in table.iter_rows(named=True):
        inside = (one["low"] <= risks) & (risks <= one["high"])
        ends = stats.binomtest(IS_BAD[inside].sum(), inside.sum()).proportion_ci(method="wilson")
        assert list(one.values())[3:] == pytest.approx(
            [
                inside.sum(),
                IS_BAD[inside].sum(),
                risks[inside].mean(),
                IS_BAD[inside].mean(),
                *ends,
            ],
            abs=1e-5,
        )
    drawn = np.array(ll.plot(judged, "calibration").axes[0].collections[0].get_segments())[::-1]
    assert drawn[:, :, 1] == pytest.approx(table["actual_low", "actual_high"].to_numpy())
    twice = pl.concat([NEW.with_row_index("id")] * 2)
    assert ll.evaluate(card, twice, group="id").calibration["actual_high"].to_list() == (
        pytest.approx(table["actual_high"].to_list())
    )


def test_the_psi_can_be_worked_out_from_its_bins(card):
    judged = ll.evaluate(card, NEW.head(40))
    bins = judged.drift_bins.filter(column="prediction")
    lows = [int(one.split()[0]) if "less" not in one else 0 for one in bins["bin"]]
    old, new = (
        np.diff([0, *((card.points(rows) >= low).mean() for low in lows)])
        for rows in (TRAIN, NEW.head(40))
    )
    assert pytest.approx(np.array([old, new])) == bins["expected", "actual"].to_numpy().T
    new = np.maximum(new, 1e-4)
    plain = (new - old) @ np.log(new / old)
    assert bins["psi"].sum() == pytest.approx(plain) == bins["column_psi"][0]
    assert judged.drift["prediction"] == 0.05 < plain
    assert re.search(rf"prediction +little +≤ 0.05 +{plain:.3f}", str(judged))


def test_a_used_column_that_has_gone_missing_gets_a_note(card):
    def notes(missing):
        income = pl.when(pl.int_range(pl.len()) >= missing).then("income")
        found = ll.evaluate(card, NEW.with_columns(income, sex=None)).notes
        return [one for one in found if one.code == "more_missing"]

    assert not notes(0) and not notes(30)
    assert "'income', which is missing in 50% of the rows" in notes(300)[0]
    empty = NEW.with_columns(income=None)
    study = ll.study(TRAIN, "y", ll.Linear(), folds=0, test=empty)
    assert any("missing in every row" in one for one in study.notes)


def test_rows_that_only_bins_make_alike_are_not_duplicates():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(1500, 4))).with_columns(y=rng.integers(2, size=1500))
    near = table.head(30).with_columns(pl.col("column_0") + 1e-6)

    def notes(rows):
        columns = {"column_0": ll.Bands([0])}
        found = ll.cross_validate(pl.concat([table, rows]), "y", ll.Constant(), columns=columns)
        return [one for one in found.notes if one.code == "repeated_records"]

    assert not notes(near)
    assert "more than once" in notes(table.head(100))[0]
    assert notes(table.head(2)) == ["Rows with the same values stayed in one fold (2 repeats)."]
