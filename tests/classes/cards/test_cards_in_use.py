"""Scorecards and risk scores as their users meet them."""

import json
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest

import leastloss as ll
from runners import RUNNERS

CLASSES = [ll.Scorecard, ll.RiskScore]


@pytest.fixture(scope="module")
def loans(examples):
    return pl.read_csv(examples / "loans.csv")


@pytest.fixture(scope="module")
def card(loans):
    return ll.fit(loans, "Status", ll.Scorecard(special={"Assets": [0]}), event="bad")


def test_the_table_gives_each_bins_own_figures(card, loans):
    table = card.to_table()
    for (name,), bins in table[1:].group_by("column"):
        assert bins["rows"].sum() == len(loans) and bins["values"][-1] == "missing"
        assert bins["rows"][-1] == loans[name].null_count()
    bad, has_records = loans["Status"] == "bad", loans["Records"] == "yes"
    shares = np.array(
        [
            [(side & own).sum() / own.sum() for own in (~bad, bad)]
            for side in (~has_records, has_records)
        ]
    )
    evidence = np.log(shares[:, 0] / shares[:, 1])
    records = table.filter(column="Records")[:2]
    assert records["values"].to_list() == ["no", "yes"]
    assert records["event_rate"][1] == pytest.approx(bad.filter(has_records).mean())
    assert records["weight_of_evidence"].to_numpy() == pytest.approx(evidence)
    assert records["information_value"][0] == pytest.approx(
        (shares[:, 0] - shares[:, 1]) @ evidence
    )
    assert records["points"][0] > records["points"][1]
    special = table.filter(column="Assets", values="exactly 0")
    assert special["rows"].item() == (loans["Assets"] == 0).sum()


def points_by_hand(table, row):
    """Reads the printed labels, as a person would."""

    def holds(label, value):
        if value is None or label == "missing":
            return value is None and label == "missing"
        if isinstance(value, str):
            return value in label.split(", ") or label == "any other"
        numbers = [float(one.replace(",", "")) for one in label.split() if one[-1].isdigit()]
        if label.startswith("exactly"):
            return value == numbers[0]
        is_above = not label.startswith("over") or value > numbers[0]
        return is_above and (" to " not in label or value <= numbers[-1])

    found = {}
    for name, label, points in table[1:].select("column", "values", "points").rows():
        if holds(label, row[name]) and (name not in found or label.startswith("exactly")):
            found[name] = points
    return found


def test_points_and_reasons_can_be_worked_from_the_table(card, loans):
    table = card.to_table()
    rows = pl.concat(
        [loans[::40], loans[:5].with_columns(Job=pl.lit("pilot"), Income=pl.col("Income") * -9)]
    )
    best = dict(table[1:].group_by("column").agg(pl.max("points")).rows())
    for row, total, reasons in zip(
        rows.to_dicts(), card.points(rows), card.reasons(rows), strict=True
    ):
        found = points_by_hand(table, row)
        assert total == table["points"][0] + sum(found.values())
        lost = [name for name in found if found[name] < best[name]]
        assert reasons == sorted(lost, key=lambda name: found[name] - best[name])[:4]


@pytest.mark.parametrize("l1", [None, 0])
def test_no_weak_small_bin_has_points_of_its_own(loans, l1):
    model = ll.fit(loans, "Status", ll.Scorecard(l1=l1, max_terms=None), event="bad")
    for _, bins in model.to_table()[1:].group_by("column"):
        small = bins.filter(pl.col("rows") < 0.02 * len(loans))
        main = bins.filter(~pl.col("values").is_in(["missing", "any other"]))
        assert set(small["values"]) <= {"missing", "any other"}
        average = np.average(main["points"], weights=main["rows"])
        assert np.abs(small["points"].to_numpy() - average).max(initial=0) <= 0.5


def test_a_small_bin_from_the_users_own_cuts_is_named(loans):
    spec = ll.Scorecard(l1=0, cuts={"Age": [19, 40]})
    model = ll.fit(loans, "Status", spec, event="bad", features=["Age"])
    assert "up to 19" in str(model) and any("cuts given for 'Age'" in one for one in model.notes)


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("event", ["bad", "good"])
@pytest.mark.long
def test_a_direction_is_about_the_event_and_holds_everywhere(kind, event, loans):
    free = ll.fit(loans, "Status", kind(), event=event, features=["Seniority", "Job"])
    grid = {"Seniority": np.arange(-5, 60, 0.5), "Job": ["fixed"] * 130}
    for direction, sign in (("rising", 1), ("falling", -1)):
        spec = kind(monotone={"Seniority": direction})
        model = ll.fit(loans, "Status", spec, event=event, features=["Seniority", "Job"])
        steps = sign * np.diff(model.predict_proba(grid)[:, int(event == "good")])
        is_natural = (direction == "falling") == (event == "bad")
        assert (steps >= 0).all() and steps.any() == is_natural
        forged = free._with(settings=model._record.settings)
        assert ll.verify(forged, loans).checks[2].passed == is_natural


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("work", [ll.fit, ll.cross_validate, ll.study])
@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("species", "exactly two classes, but 'species' has 3 classes"),
        ("body_mass_g", "exactly two classes, but 'body_mass_g' holds numbers"),
        (["sex", "island"], "takes one target"),
    ],
)
def test_any_other_target_is_refused(kind, work, target, message, penguins):
    with pytest.raises(ll.InputError, match=message):
        work(penguins, target, kind())


@pytest.mark.parametrize("kind", CLASSES)
def test_with_no_event_named_a_card_is_about_the_bad_class(kind, loans):
    model = ll.fit(loans, "Status", kind(), features=["Records"])
    safe, risky = model.points({"Records": ["no", "yes"]})
    assert model.event == "bad" and (safe > risky) == (kind is ll.Scorecard)


@pytest.mark.parametrize("kind", CLASSES)
def test_a_fold_may_lack_the_event(kind):
    table = {"x": list(range(40)), "y": [1] + [0] * 39}
    assert 0 < ll.cross_validate(table, "y", kind()).loss < 2


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    "spec", [ll.Scorecard(special={"points": [0], "grade": ["none"]}), ll.RiskScore(max_items=8)]
)
@pytest.mark.long
def test_every_kind_of_column_exports_with_its_points(spec, runner):
    rng, rows, grades = np.random.default_rng(0), 3000, ["none", "low", "mid", "high"]
    days, number, grade, shop = (rng.integers(0, most, rows) for most in (900, 30, 4, 9))
    gaps = rng.random((3, rows)) < 0.1
    score = (days > 400) + (number < 9) * 2 + (grade == 3) - (shop < 2) * 2 + 2 * gaps.sum(axis=0)
    table = pl.DataFrame(
        {
            "opened": [datetime(2020, 1, 1) + timedelta(int(one)) for one in days],
            "points": pl.Series(number / 10).scatter(np.flatnonzero(gaps[0]), None),
            "grade": pl.Series(np.take(grades, grade)).scatter(np.flatnonzero(gaps[1]), None),
            "shop": [f"it's {one}" for one in shop],
            "other": pl.Series(rng.random(rows)).scatter(np.flatnonzero(gaps[2]), None),
            "y": np.where(score > 2 + rng.logistic(size=rows), "yes", "no"),
        }
    )
    model = ll.fit(table, "y", spec, columns={"grade": ll.Ordinal(grades)}, optimizer="exact")
    assert set(model.to_table()["column"].drop_nulls()) == set(table.columns) - {"y"}
    some = table[:150].drop("y")
    new = some.with_columns(shop=pl.lit("new"), grade=pl.lit("new"))
    given = pl.concat([some, new, some.clear(1)])
    found = runner(model, given, True)
    assert [row[-1] for row in found] == model.points(given).tolist()
    assert all(type(row[-1]) is int for row in found)
    assert [row[0] for row in found] == model.predict(given).tolist()
    assert np.array([row[1:3] for row in found]) == pytest.approx(model.predict_proba(given))
    assert 'AS "points_new"' in ll.export(model, "sql")


def test_a_risk_follows_from_the_total_and_the_card_is_short(loans):
    model = ll.fit(loans, "Status", ll.RiskScore(), event="bad")
    risks = {one["total"]: one["risk"] for one in model.describe()["risks"]}
    assert model.predict_proba(loans)[:, 0] == pytest.approx(
        [risks[one] for one in model.points(loans)]
    )
    assert list(risks.values()) == sorted(risks.values()) and min(risks) == 0
    assert set(model.to_table()["points"]) <= {1, 2, 3, 4, 5} and len(model.to_table()) == 5
    assert model.show("rules").count("\n") < 40


def test_a_total_that_separates_the_classes_gets_modest_risks():
    table = {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}
    model = ll.fit(table, "y", ll.RiskScore(shrinkage=0))
    # Each total has two rows, and a pseudo-row that is half an event.
    assert model.predict_proba(table)[:, 1] == pytest.approx([1 / 6, 1 / 6, 5 / 6, 5 / 6])
    assert not model.certificate.optimal and any("separates" in one for one in model.notes)
    assert ll.verify(model, table, search=True).passed


def test_only_cards_have_points(penguins):
    with pytest.raises(ll.InputError, match="has points; this is a tree"):
        ll.fit(penguins, "sex", ll.Tree(max_depth=1)).points(penguins)
    with pytest.raises(ll.InputError, match="give reasons; this is a tree"):
        ll.fit(penguins, "sex", ll.Tree(max_depth=1)).reasons(penguins)


@pytest.mark.long
def test_the_commands_write_the_card_and_the_reasons(run, loans, tmp_path):
    loans.rename({"Records": "=1+1"}).write_csv("loans.csv")
    options = "--target Status --event bad --model scorecard --cv 0 --double-odds 40 -o m.json"
    run("fit", "loans.csv", *options.split(), "--report", "page.html")
    model, page = ll.load("m.json"), (tmp_path / "page.html").read_text("utf-8")
    assert model.describe()["settings"]["double_odds"] == 40
    assert all(one in page for one in ("weight of evidence", "observed rate", "share of the class"))
    assert "information_value" in run("show", "m.json", "--as", "table").stdout
    for name in ("card.csv", "card.xlsx"):
        run("show", "m.json", "--as", "table", "-o", name)
    assert pl.read_csv("card.csv").equals(model.to_table())
    cells = list(openpyxl.load_workbook("card.xlsx").active.rows)[1:]
    assert [row[5].value for row in cells] == model.to_table()["points"].to_list()
    assert {row[0].data_type for row in cells if row[0].value == "=1+1"} == {"s"}
    run("predict", "m.json", "loans.csv", "--points", "--reasons", "-o", "scored.csv")
    scored = pl.read_csv("scored.csv")
    assert scored["points"].to_list() == model.points("loans.csv").tolist()
    given = scored.select(pl.col("^reason_[1-4]$")).rows()
    assert [list(filter(None, one)) for one in given] == model.reasons("loans.csv")


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.long
def test_a_table_in_parts_gives_the_same_card(kind, loans, tmp_path):
    for at in range(3):
        loans[at::3].write_parquet(tmp_path / f"{at}.parquet")
    whole, parted = (ll.fit(one, "Status", kind(), event="bad") for one in (loans, tmp_path))
    assert parted.points(loans).tolist() == whole.points(loans).tolist()
    assert sorted(parted.points(tmp_path)) == sorted(whole.points(loans))


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.long
def test_a_damaged_card_is_refused_or_still_works(kind, loans, tmp_path):
    rng, path, refused = np.random.default_rng(0), tmp_path / "m.json", 0
    ll.fit(loans, "Status", kind(), features=["Income", "Home"]).save(path)
    text = path.read_text()
    for _ in range(300):
        plain = json.loads(text)
        holder, key = plain, "model"
        while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.95:
            holder = holder[key]
            keys = list(holder) if isinstance(holder, dict) else range(len(holder))
            key = keys[rng.integers(len(keys))]
        holder[key] = [-1, 0, 7, 10**30, 1e308, 0.5, [], "in", "range", True][rng.integers(10)]
        path.write_text(json.dumps(plain))
        try:
            model = ll.load(path)
        except ll.InputError:
            refused += 1
            continue
        assert np.isfinite(model.predict_proba(loans[:9])).all()
        assert str(model) and model.describe() and model.show("svg") and ll.export(model, "python")
    assert 100 < refused < 300


@pytest.mark.parametrize("kind", CLASSES)
def test_missing_counts_even_where_every_category_is_rare(kind, tmp_path, default_limit):
    default_limit(0.5)
    table = {
        "referrer": [f"r{at % 100}" for at in range(300)] + [None] * 300,
        "y": [0] * 300 + [1, 0] * 150,
    }
    ll.fit(table, "y", kind()).save(tmp_path / "m.json")
    model = ll.load(tmp_path / "m.json")
    assert model.predict_proba({"referrer": ["r1", None]})[:, 1] == pytest.approx(
        [0, 0.5], abs=0.06
    )
    assert ll.verify(model, table).passed


def test_a_card_is_compared_with_a_tree_under_the_loss_that_both_serve(penguins):
    comparison = ll.compare(penguins, "sex", [ll.RiskScore(max_items=1), ll.Tree(max_depth=1)])
    assert {one.loss_name for one in comparison.results.values()} == {"log"}


def test_with_no_time_to_find_questions_a_risk_score_is_the_constant(loans, monkeypatch):
    monkeypatch.setattr("leastloss._budget._GRACE_SECONDS", 0)
    model = ll.fit(loans, "Status", ll.RiskScore(), time_limit=0)
    assert model.certificate.stopped_by == "time_limit" and model.certificate.lower_bound == 0
    assert model.predict_proba(loans[:1])[0, 0] == pytest.approx((loans["Status"] == "bad").mean())


def test_the_text_gives_a_cut_off_as_a_score(card):
    # At 600 the odds are 50 to 1, so at 520 they are 3.125 to 1, a risk of 24.2%.
    assert "That is a score of 519 or less." in " ".join(str(card.with_cutoff(0.245)).split())
