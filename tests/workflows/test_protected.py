"""Protected columns are never features, and evaluations give the figures for their groups."""

import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

import leastloss as ll

RULE = ll.Formula("score > 0")


def applicants(seed=0, rows=600):
    """`club` mostly tells the sex, and `town` is noise of many levels."""
    rng = np.random.default_rng(seed)
    is_woman, skill = rng.random(rows) < 0.4, rng.normal(size=rows)
    return pl.DataFrame(
        {
            "sex": np.where(is_woman, "f", "m"),
            "age": rng.integers(18, 80, rows),
            "club": np.where(is_woman ^ (rng.random(rows) < 0.1), "north", "south"),
            "score": (skill + rng.normal(size=rows) / 2).round(2),
            "town": [f"t{one}" for one in rng.integers(200, size=rows)],
            "bad": (skill + 0.5 * is_woman + rng.logistic(size=rows) > 0).astype(int),
        }
    )


def by_group(evaluation, column="sex"):
    rows = evaluation.fairness.filter(pl.col("column") == column).to_dicts()
    return {one["group"]: one for one in rows}


def ends(row, name):
    return row[f"{name}_low"], row[f"{name}_high"]


def test_the_ratio_is_of_favourable_rates_and_an_undefined_rate_is_missing():
    table = {
        "g": list("aaaabbbb"),
        "score": [1, 0, 0, 0, 1, 1, 0, 0],
        "bad": [1, 0, 1, 0] + [0] * 4,
    }
    model = ll.fit(table, "bad", RULE)
    a, b = by_group(ll.evaluate(model, table, protected=["g"]), "g").values()
    assert (a["rows"], a["favourable_rate"], a["impact_ratio"]) == (4, 0.75, 1)
    assert b["impact_ratio"] == pytest.approx(2 / 3) and b["true_positive_rate"] is None
    assert (a["true_positive_rate"], a["false_positive_rate"], b["false_positive_rate"]) == (
        0.5,
        0,
        0.5,
    )
    a, b = by_group(ll.evaluate(model, table, protected="g", favourable=1), "g").values()
    assert (a["impact_ratio"], b["impact_ratio"]) == (0.5, 1)


@pytest.mark.parametrize(
    "counts", [(30, 80, 50, 90), (0, 12, 5, 9), (7, 9, 6, 6), (2, 5000, 9, 4000)]
)
def test_the_intervals_are_wilsons_and_koopmans(counts):
    hits, size, top_hits, top_size = counts
    copies = [hits, size - hits, top_hits, top_size - top_hits]
    table = {"g": list("aabb"), "score": [0, 1, 0, 1], "bad": [0, 1, 0, 1], "n": copies}
    model = ll.fit(table, "bad", RULE, copies="n", protected="g")
    a = by_group(ll.evaluate(model, table), "g")["a"]
    assert a["rows"] == size
    assert ends(a, "favourable_rate") == pytest.approx(
        proportion_confint(hits, size, method="wilson")
    )
    if hits and top_hits < top_size:  # The peer's search fails at a rate of 0 or 1.
        expected = confint_proportions_2indep(
            *counts, method="score", compare="ratio", correction=False
        )
        assert ends(a, "impact_ratio") == pytest.approx(expected, rel=1e-4)
    for ratio in filter(None, ends(a, "impact_ratio")):  # Pearson's statistic is 3.84 at each end.
        second = np.linspace(0, min(1, 1 / ratio), 400_001)[1:-1]
        chances = np.array([ratio * second, 1 - ratio * second, second, 1 - second])
        fitted = chances[:, (np.array(copies) @ np.log(chances)).argmax()]
        expected = fitted * [size, size, top_size, top_size]
        assert ((copies - expected) ** 2 / expected).sum() == pytest.approx(3.8415, rel=0.01)


def test_held_out_figures_match_a_count_of_the_held_out_predictions():
    table = applicants().with_columns(w=np.random.default_rng(0).lognormal(size=600))
    table = table.with_columns(sex=pl.when(pl.int_range(600) % 50 > 0).then("sex"))
    held_out = ll.cross_validate(
        table, "bad", ll.Linear(), ignore="town", weights="w", protected=["sex", "age"]
    )
    said, bad, weights = (
        one.to_numpy() for one in (held_out.predictions["prediction"], table["bad"], table["w"])
    )
    groups = by_group(held_out)
    assert list(groups) == ["f", "m", "missing"]
    for name, row in groups.items():
        own = (table["sex"].fill_null("missing") == name).to_numpy()
        for key, hits, among in (
            ("favourable_rate", said == 0, own),
            ("true_positive_rate", said == 1, own & (bad == 1)),
            ("false_positive_rate", said == 1, own & (bad == 0)),
            ("false_negative_rate", said == 0, own & (bad == 1)),
            ("precision", bad == 1, own & (said == 1)),
            ("error_rate", said != bad, own),
            ("event_rate", bad == 1, own),
        ):
            assert row[key] == pytest.approx(np.average(hits[among], weights=weights[among]))
        assert row["rows"] == own.sum()
    low, high = ends(groups["m"], "favourable_rate")  # Unequal weights are worth fewer rows.
    assert high - low > 1.2 * 2 * 1.96 * 0.5 / np.sqrt(groups["m"]["rows"])
    bands = by_group(held_out, "age")
    assert len(bands) == 5 and all(100 < one["rows"] < 140 for one in bands.values())


def test_groups_of_related_rows_do_not_narrow_the_intervals():
    single = applicants(rows=200).with_row_index("person")
    options = {"protected": "sex", "group": "person"}
    found = [
        ll.cross_validate(one, "bad", RULE, **options).fairness.select("^.*_(low|high)$").to_numpy()
        for one in (single, pl.concat([single] * 4))
    ]
    assert found[1] == pytest.approx(found[0], abs=0.03, nan_ok=True)


def test_a_number_has_its_mean_prediction_and_error():
    table = applicants().with_columns(years=0.5 + pl.col("age") / 40)
    model = ll.fit(table, "score", ll.Linear(), features=["club", "bad"], protected="sex")
    own, women = by_group(ll.evaluate(model, table))["f"], table.filter(sex="f")
    errors = DescrStatsW(model.predict(women) - women["score"].to_numpy())
    assert (own["mean_error"], *ends(own, "mean_error")) == pytest.approx(
        (errors.mean, *errors.tconfint_mean())
    )
    assert own["mean_prediction"] == pytest.approx(model.predict(women).mean())
    assert own["impact_ratio"] is None

    model = ll.fit(table, "bad", ll.Linear(), features=["score"], exposure="years", protected="sex")
    own, expected = by_group(ll.evaluate(model, table))["f"], model.predict(women).sum()
    assert own["mean_prediction"] == pytest.approx(expected / women["years"].sum())
    assert own["mean_error"] == pytest.approx(
        (expected - women["bad"].sum()) / women["years"].sum()
    )


def test_rows_with_no_outcome_still_count_in_the_favourable_rate():
    table = applicants()
    model = ll.fit(table, "bad", RULE, protected="sex")
    accepted_only = table.with_columns(bad=pl.when(pl.col("score") <= 0).then("bad"))
    whole, some, none = (
        by_group(ll.evaluate(model, one))["f"] for one in (table, accepted_only, table.drop("bad"))
    )
    assert whole["favourable_rate"] == some["favourable_rate"] == none["favourable_rate"] < 1
    assert some["true_positive_rate"] == 0 and none["true_positive_rate"] is None


def test_more_classes_need_a_favourable_one(penguins):
    options = {"protected": "sex", "features": ["bill_length_mm"]}
    plain = ll.cross_validate(penguins, "species", ll.Tree(max_depth=2), **options)
    assert plain.fairness["favourable_rate"].is_null().all() and "favourable=" in str(plain)
    named = ll.cross_validate(
        penguins, "species", ll.Tree(max_depth=2), favourable="Adelie", **options
    )
    is_female = pl.read_csv(penguins)["sex"] == "female"
    share = (named.predictions["prediction"].filter(is_female) == "Adelie").mean()
    assert by_group(named)["female"]["favourable_rate"] == pytest.approx(share)


@pytest.mark.parametrize("in_parts", [False, True])
def test_the_model_remembers_them_and_never_needs_them(in_parts, tmp_path):
    table = source = applicants().with_columns(sex="zq" + pl.col("sex"))
    if in_parts:
        (source := tmp_path / "parts").mkdir()
        for at, part in enumerate(table.iter_slices(300)):
            part.write_csv(source / f"{at}.csv")
    options = {"protected": ["SEX", "age"], "columns": {"age": ll.Bands([40])}, "ignore": "town"}
    ll.fit(source, "bad", ll.Linear(), **options).save(path := tmp_path / "model.json")
    model, bare = ll.load(path), table.drop("sex", "age")
    assert (
        list(model.describe()["columns"]) == ["club", "score", "bad"]
        and "zq" not in path.read_text()
    )
    assert [one.columns for one in model.notes if one.code == "proxy_features"] == [("sex", "club")]
    assert len(model.predict(bare)) == 600 and ll.verify(model, source).passed
    groups = ll.evaluate(model, source).fairness["group"].to_list()
    assert groups == ["zqf", "zqm", "up to 40", "over 40"]
    assert "no column sex" in str(ll.evaluate(model, table.drop("sex")))
    assert "none of the protected" in str(ll.evaluate(model, bare))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t, **o: ll.fit(t, "bad", ll.Linear(), features=["sex"], **o), "out of features"),
        (lambda t, **o: ll.fit(t, "bad", ll.Formula("Sex = 'f'"), **o), "out of the formula"),
        (lambda t, **o: ll.compare(t, "bad", formula="sex = 'f'", **o), "out of the formula"),
        (lambda t, **o: ll.fit(t, "bad", ll.Scorecard(keep=["sex"]), **o), "out of keep"),
        (lambda t, **o: ll.fit(t, "bad", monotone={"sex": "rising"}, **o), "out of monotone"),
        (lambda t, **o: ll.study(t, "bad", [ll.Linear(keep=["sex"]), ll.Tree()], **o), "of keep"),
        (lambda t, **o: ll.select(t, "bad", [ll.Linear(pairs=[("sex", "age")])], **o), "of pairs"),
        (lambda t, **o: ll.fit(t, "sex", ll.Constant(), **o), "both protected and"),
        (lambda t, **o: ll.fit(t, "bad", RULE, offset="age", protected="age"), "and the offset"),
        (lambda t, **o: ll.fit(t, "bad", RULE, protected="sax"), "Did you mean 'sex'"),
        (lambda t, **o: ll.evaluate(ll.fit(t, "bad", RULE), t, protected="sax"), "no column"),
        (lambda t, **o: ll.evaluate(ll.fit(t, "bad", RULE), t).fairness, "no protected"),
        (lambda t, **o: ll.fit(t, "bad", RULE, favourable=0), "needs protected"),
        (lambda t, **o: ll.fit(t, "bad", RULE, favourable="good", **o), "no class of 'bad'"),
        (lambda t, **o: ll.fit(t, "score", ll.Constant(), favourable=1, **o), "names a class"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(ll.InputError, match=message):
        call(applicants(rows=60), protected="sex")


def test_an_audit_of_a_model_that_uses_the_column_says_so():
    table = applicants()
    model = ll.fit(table, "bad", ll.Linear(), ignore="town")
    assert "uses sex itself" in str(ll.evaluate(model, table, protected="sex"))


@pytest.mark.parametrize("seed", range(5))
def test_proxies_are_named_and_noise_is_not(seed):
    rng, table = np.random.default_rng(seed + 100), applicants(seed)
    rare = rng.choice(["a", "b", "c"], 600, p=[0.6, 0.37, 0.03])
    table = table.with_columns(
        *(pl.Series(f"noise{k}", rng.integers(k, size=600)).cast(str) for k in (2, 50, 400)),
        origin=rare,
        language=np.where(rare == "c", "x", "y"),
        from_middle=(pl.col("age") - 50).abs() + rng.normal(size=600),
    )
    for rows in (table, pl.concat([table] * 3)):
        held_out = ll.cross_validate(rows, "bad", ll.Constant(), protected=["sex", "origin", "age"])
        found = held_out.proxies.select("column", "feature").rows()
        assert found == [("sex", "club"), ("origin", "language"), ("age", "from_middle")]
        assert [one.columns for one in held_out.notes if one.code == "proxy_features"] == found
    correlation = np.corrcoef(table["sex"] == "f", table["club"] == "north")[0, 1]
    assert held_out.proxies["strength"][0] == pytest.approx(correlation, abs=0.01)


@pytest.mark.long
def test_alternatives_lists_and_saves_a_less_disparate_model(run):
    table = applicants(1, 1000).drop("town", "age")
    branch = pl.when(pl.int_range(1000) % 10 == 0).then(pl.lit("west")).otherwise("club")
    table.with_columns(branch=branch).write_csv("t.csv")
    fit = "fit t.csv --target bad --model linear --protected sex --cutoff 0.6 -o m.json"
    assert "lowest impact ratio by sex" in run(*fit.split()).stdout
    found = ll.alternatives(ll.load("m.json"), "t.csv")
    own, best = found.disparities[0], found.less_disparate[0]
    assert own["without"] == [] and set(best["without"]) == {"club", "branch"}
    assert ["score"] not in [one["without"] for one in found.less_disparate]
    again = ll.study("t.csv", "bad", ll.Linear(), features=["score"], protected="sex", cutoff=0.6)
    assert best["held_out_loss"] == pytest.approx(again.held_out.loss)
    assert best["impact_ratios"]["sex"] == pytest.approx(
        again.held_out.fairness["impact_ratio"].min()
    )
    assert best["impact_ratios"]["sex"] > own["impact_ratios"]["sex"] + 0.05

    run(*shlex.split("alternatives m.json t.csv --without club --without branch -o fair.json"))
    saved = ll.load("fair.json")
    assert (saved.predict(table) == again.model.predict(table)).all() and ll.verify(
        saved, "t.csv"
    ).passed
    described = json.loads(run("alternatives", "m.json", "t.csv", "--json").stdout)
    assert described["disparities"][1]["impact_ratios"] == best["impact_ratios"]


def test_the_commands_give_the_figures(run):
    applicants(rows=150).drop("town").write_csv("t.csv")
    run(*shlex.split("fit t.csv --target bad --max-depth 1 --cv 0 -o m.json"))
    audit = "evaluate m.json t.csv --protected sex --favourable 1 --json --report p.html"
    described, page = json.loads(run(*audit.split()).stdout), Path("p.html").read_text()
    assert described["proxies"][0]["feature"] == "club" and "predicted as 1" in page
    assert f"is {min(one['impact_ratio'] for one in described['fairness']):.3f}, for" in page

    run(
        *shlex.split(
            "fit t.csv --request m.json --protected age --bands age=40 --favourable 0 -o n.json"
        )
    )
    again = json.loads(run(*shlex.split("fit t.csv --request n.json --json")).stdout)
    assert [one["group"] for one in again["held_out"]["fairness"]] == ["up to 40", "over 40"]

    found = ll.compare("t.csv", "bad", {"stump": ll.Tree(max_depth=1)}, protected="sex", folds=2)
    assert "held-out lowest impact ratio" in str(found)
    assert found.describe()["models"][1]["fairness"] == found.results["stump"].fairness.to_dicts()


def test_a_time_to_an_event_has_its_mean_risk(examples):
    table, target = pl.read_csv(examples / "gbsg.csv"), ll.Survival("rfstime", "status")
    model = ll.fit(table, target, ll.Formula("1 + nodes / 9"), protected="meno")
    own = by_group(ll.evaluate(model, table.drop("rfstime", "status")), "meno")["1"]
    assert own["mean_prediction"] == pytest.approx(model.predict(table.filter(meno=1)).mean())


def test_a_product_keeps_the_protected_columns_of_both_models(tmp_path):
    table = applicants().with_columns(cost=pl.col("age") * 9.0)
    options = {"features": ["club"], "loss": "gamma"}
    frequency = ll.fit(
        table, "bad", ll.Linear(), features=["score"], loss="poisson", protected="sex"
    )
    severity = ll.fit(table, "cost", ll.Linear(), protected="age", **options)
    ll.product(frequency, severity).save(tmp_path / "cost.json")
    assert set(ll.evaluate(ll.load(tmp_path / "cost.json"), table).fairness["column"]) == {
        "sex",
        "age",
    }
    with pytest.raises(ll.InputError, match="severity model uses the protected 'sex'"):
        ll.product(frequency, ll.fit(table, "cost", ll.Linear(), features=["sex"], loss="gamma"))


def test_a_group_of_few_rows_is_not_the_reference():
    x = [0] * 30 + [1] * 10 + [0] * 20 + [1] * 20 + [0, 1]
    table = {"x": x, "y": x, "who": ["a"] * 40 + ["b"] * 40 + ["lucky", "unlucky"]}
    result = ll.evaluate(ll.fit(table, "y", ll.Tree(), protected=["who"]), table)
    ratios = {one["group"]: one for one in result.fairness.to_dicts()}
    assert {name: one["impact_ratio"] for name, one in ratios.items()} == pytest.approx(
        {"a": 1, "b": 2 / 3, "lucky": 4 / 3, "unlucky": 0}
    )
    assert ratios["lucky"]["impact_ratio_low"] < 1 < 4 / 3 < ratios["lucky"]["impact_ratio_high"]
    assert "or more, is 0.667, for b against a" in " ".join(str(result).split())
