"""The price of a restriction, and the loop of editing a saved request."""

import json

import numpy as np
import polars as pl
import pytest

import leastloss as ll

rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {"age": rng.integers(18, 80, 300), "fuel": rng.choice(["diesel", "petrol", "lpg"], 300)}
)
TABLE = TABLE.with_columns(
    y=pl.col("age") / 20 + (pl.col("fuel") == "diesel") + rng.normal(size=300)
)
FIXED = ll.Linear(fixed={"fuel": {"diesel": 0, "petrol": 0, "lpg": 0}})


def least_squares(*columns):
    design = np.column_stack([np.ones(300), *columns]).astype(float)
    return np.linalg.lstsq(design, TABLE["y"].to_numpy())[1][0] / 300


AGE, FUELS = TABLE["age"].to_numpy(), [TABLE["fuel"] == one for one in ("diesel", "lpg")]


def held_out(model_class, **options):
    return ll.cross_validate(TABLE, "y", model_class, folds=5, **options).loss


def test_alternatives_prices_each_restriction_alone():
    bands = {"age": ll.Bands([40])}
    found = ll.alternatives(ll.fit(TABLE, "y", FIXED, columns=bands), TABLE)
    own, price = least_squares(AGE > 40), found.restrictions["fixed: fuel"]
    assert price["proved"] and price["at_least"] == price["at_most"]
    assert price["at_least"] == pytest.approx(own - least_squares(AGE > 40, *FUELS))
    change = held_out(FIXED, columns=bands) - held_out(ll.Linear(), columns=bands)
    assert price["held_out"]["difference"] == pytest.approx(change)
    assert 0 < price["held_out"]["low"] < change < price["held_out"]["high"]
    assert found.restrictions["bands: age"]["at_least"] == pytest.approx(own - least_squares(AGE))
    assert "fixed: fuel" in str(found)
    studied = ll.study(TABLE, "y", FIXED, columns=bands, alternatives=True)
    assert studied.alternatives.restrictions == found.restrictions


@pytest.mark.parametrize("candidates", [{"set": FIXED}, {"free": ll.Linear(), "set": FIXED}])
def test_compare_prices_a_restricted_candidate(candidates):
    comparison = ll.compare(TABLE, "y", candidates)
    price = comparison.restrictions["set"]
    assert len(comparison.results) == 3 and list(comparison.restrictions) == ["set"]
    assert price["at_least"] == pytest.approx(least_squares(AGE) - least_squares(AGE, *FUELS))
    assert price["held_out"]["difference"] == pytest.approx(held_out(FIXED) - held_out(ll.Linear()))
    assert "price of each restriction" in str(comparison)


@pytest.mark.parametrize("max_terms", [None, 5])
@pytest.mark.parametrize("kind", [ll.Linear, ll.Additive])
@pytest.mark.long
def test_a_choice_never_drops_a_kept_column_for_the_constant(kind, max_terms):
    noise = TABLE.with_columns(y=np.random.default_rng(1).normal(size=300))
    best = ll.select(noise, "y", up_to=kind(keep=["fuel"]), max_terms=max_terms).best
    assert "fuel" in best.describe()["used_columns"]


def test_a_request_is_edited_and_fitted_again(run, examples):
    loans = examples / "loans.csv"
    columns = ["--feature=Income", "--feature=Home", "--feature=Age"]
    run(
        "fit",
        loans,
        "--target=Status",
        "--model=scorecard",
        *columns,
        "--monotone=Income=falling",
        "--cv=0",
        "-o",
        "first.json",
    )
    run("show", "first.json", "--as", "request", "-o", "request.json")
    with open("request.json") as file:
        request = json.load(file)
    assert request["bins"]["Income"]["bands"] == list(ll.load("first.json").bins()["Income"].cuts)
    request["bins"]["Income"]["bands"] = [80, 120]
    request["bins"]["Home"]["groups"] = {"owns": ["owner", "parents"]}
    with open("request.json", "w", encoding="utf-16") as file:
        json.dump(request, file)

    run(
        "fit",
        loans,
        "--request=request.json",
        "--keep=Age",
        "--bands=Age=30",
        "--cv=0",
        "-o",
        "second.json",
    )
    run("fit", loans, "--request=second.json", "--cv=0", "-o", "third.json")

    types = {
        "Income": ll.Bands([80, 120]),
        "Age": ll.Bands([30]),
        "Home": ll.Groups({"owns": ["owner", "parents"]}),
    }
    card = ll.Scorecard(monotone={"Income": "falling"}, keep=["Age"])
    expected = ll.fit(loans, "Status", card, features=["Income", "Home", "Age"], columns=types)
    assert ll.load("second.json").points(loans).tolist() == expected.points(loans).tolist()
    assert ll.load("third.json").bins()["Income"] == types["Income"]
    assert (
        "overwrit"
        in run("fit", loans, "--request=request.json", "-o", "request.json", code=2).output
    )


@pytest.mark.parametrize(
    "options",
    [
        ["--model=linear", "--quantile=0.8", "--fixed=fuel=diesel:1,petrol:0", "--bands=age=30,50"],
        ["--model=linear", "--pairs=age,fuel", "--groups=fuel=gas:lpg,petrol"],
        ["--model=additive", "--credibility=fuel", "--fixed=age=0.05", "--l1=0.01"],
        ["--max-depth=2", "--ordinal=fuel=lpg,petrol,diesel", "--weights=age"],
        ["--formula=age / 20"],
    ],
)
def test_a_model_file_is_its_own_request(run, options):
    TABLE.write_csv("t.csv")
    run("fit", "t.csv", "--target=y", *options, "--cv=0", "-o", "first.json")
    run("fit", "t.csv", "--request=first.json", "--cv=0", "-o", "second.json")
    assert ll.load("second.json").predict(TABLE) == pytest.approx(
        ll.load("first.json").predict(TABLE)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"target": "y",', "cannot be read as a request"),
        ('{"target": "y", "colums": {}}', "colums"),
        ('{"target": "y", "columns": {"age": {"bands": [50, 30]}}}', "sorted"),
        ('{"target": "y", "model": "linear", "settings": {"depth": 1}}', "depth"),
        ('{"target": "y", "model": "forest"}', "forest"),
    ],
)
def test_a_bad_request_names_its_fault(run, text, message, tmp_path):
    TABLE.write_csv("t.csv")
    (tmp_path / "request.json").write_text(text)
    assert message in run("fit", "t.csv", "--request=request.json", code=2).output


def test_unedited_bins_are_found_again_in_each_fold(run):
    rng = np.random.default_rng(0)
    noise = pl.DataFrame(rng.normal(size=(400, 6))).with_columns(y=rng.integers(2, size=400))
    noise.write_csv("t.csv")
    first = run("fit", "t.csv", "--target=y", "--model=scorecard", "--l1=0.015", "-o", "first.json")
    assert run("fit", "t.csv", "--request=first.json").stdout == first.stdout


@pytest.mark.parametrize(
    "model_class", [ll.Linear(l1=9, keep=["fuel"]), ll.Linear(l1=9), ll.Additive(l1=9)]
)
def test_a_proof_names_the_penalty_that_the_model_avoids(model_class):
    model = ll.fit(TABLE, "y", model_class)
    assert model.certificate.penalty == 0 and "plus penalty" in " ".join(str(model).split())
