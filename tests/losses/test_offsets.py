"""An offset, against statsmodels, enumeration and hand-worked cases."""

import itertools
import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import special

import leastloss as ll
from runners import RUNNERS, run_duckdb, run_onnx, run_pmml, run_python, run_sqlite

POWERS = {"squared": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}
FAMILIES = {
    "squared": sm.families.Gaussian(),
    "log": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "tweedie": sm.families.Tweedie(var_power=1.5),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
CLASSES = {
    "constant": ll.Constant(),
    "linear": ll.Linear(),
    "additive": ll.Additive(),
    "tree": ll.Tree(max_depth=2),
}
PAIRINGS = [one for one in itertools.product(CLASSES, FAMILIES) if one != ("tree", "log")]


def table_for(loss, rows=120, seed=0, effect=1.0):
    """The offset follows `a`, so a fit that ignored it would get the wrong slope."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=rows).round(1), rng.integers(2, size=rows) * 1.0
    known = (a / 2 + rng.normal(size=rows)).round(2) * (np.arange(rows) % 7 > 0)
    score = known + effect * (0.3 + 0.5 * a - b)
    y = {
        "squared": lambda: score + rng.normal(size=rows),
        "log": lambda: 1 * (rng.random(rows) < special.expit(score)),
        "poisson": lambda: rng.poisson(np.exp(score)),
        "tweedie": lambda: rng.poisson(np.exp(score)) * rng.gamma(4, 1 / 4, rows),
        "gamma": lambda: np.exp(score) * rng.gamma(4, 1 / 4, rows),
    }[loss]()
    return pl.DataFrame({"a": a, "b": b, "known": known, "y": y})


def options_for(loss):
    return {"loss": ll.Tweedie(1.5) if loss == "tweedie" else loss, "offset": "known", "threads": 1}


def fit(table, model_class, loss, **options):
    return ll.fit(table, "y", model_class, **options_for(loss) | options)


def means(model, table, loss):
    return model.predict_proba(table)[:, 1] if loss == "log" else model.predict(table)


def peer(table, loss, columns, **options):
    x = np.column_stack([np.ones(len(table)), *columns])
    options = {"offset": table["known"].to_numpy()} | options
    glm = sm.GLM(table["y"].to_numpy(), x, FAMILIES[loss], **options)
    return glm.fit(tol=1e-13, scale=None if loss == "log" else "X2")


def mean_loss(loss, y, predicted):
    predicted = np.where(predicted == 0, 1e-100, predicted)  # A leaf of zeros.
    deviance = FAMILIES[loss].deviance(np.asarray(y, float), predicted) / len(y)
    return deviance / 2 if loss == "log" else deviance


def test_a_poisson_constant_and_its_baseline_have_the_offset():
    table = {"y": [1, 0, 4, 7], "known": np.log([1, 2, 3, 10])}
    model = fit(table, ll.Constant(), "poisson")
    assert model.predict(table)[-1] == pytest.approx(7.5)
    assert model.certificate.total_loss == pytest.approx(4.212, abs=5e-4)
    assert 4 * ll.evaluate(model, table).baseline_loss == pytest.approx(4.212, abs=5e-4)
    assert "The offset alone with the best constant: 1.053" in " ".join(str(model).split())


def test_a_logistic_constant_recalibrates():
    table = {"y": [0, 0, 1, 0, 0, 1], "known": special.logit([0.05, 0.2, 0.4, 0.6, 0.8, 0.95])}
    model = ll.fit(table, "y", ll.Constant(), offset="known")
    assert model.certificate.loss_name == "log"
    assert special.logit(model.predict_proba({"known": 0})[0, 1]) == pytest.approx(-1.153, abs=5e-4)
    assert "log odds of y = 1: known - 1.153" in str(model)


@pytest.mark.parametrize("loss", FAMILIES)
def test_linear_fits_and_their_errors_match_statsmodels(loss):
    table = table_for(loss)
    model, expected = fit(table, ll.Linear(), loss), peer(table, loss, table["a", "b"])
    found = model.to_table()
    assert model.certificate.optimal
    assert found["coefficient"].to_list() == pytest.approx(expected.params, rel=1e-6)
    assert found["standard_error"].to_list() == pytest.approx(expected.bse, rel=1e-6)
    assert means(model, table, loss) == pytest.approx(expected.fittedvalues, rel=1e-6)
    descent = fit(table, ll.Linear(), loss, optimizer="gradient")
    assert descent.certificate.loss == pytest.approx(model.certificate.loss, rel=1e-6)


@pytest.mark.parametrize("loss", FAMILIES)
def test_additive_fits_match_statsmodels(loss):
    table = table_for(loss)
    model = fit(table, ll.Additive(l1=0, shapes="steps", cuts={"a": [-0.5, 0.5]}), loss)
    expected = peer(table, loss, [table["a"] > -0.5, table["a"] > 0.5, table["b"]])
    assert model.certificate.optimal
    assert means(model, table, loss) == pytest.approx(expected.fittedvalues, rel=1e-6)


@pytest.mark.parametrize("kind", ["constant", "linear", "additive"])
def test_the_offset_is_on_the_log_odds_of_whichever_class_is_the_event(kind):
    table = table_for("log")
    mirrored = table.with_columns(y=1 - pl.col("y"))
    usual = fit(table, CLASSES[kind], "log", event=1)
    turned = fit(mirrored, CLASSES[kind], "log", event=0)
    expected = pytest.approx(usual.predict_proba(table)[:, 1], rel=1e-6)
    assert turned.predict_proba(table)[:, 0] == expected
    assert [row[1] for row in run_python(turned, table, True)] == expected
    assert ll.verify(turned, mirrored, search=True).passed


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_it_combines_with_weights_copies_and_an_exposure(loss):
    rng = np.random.default_rng(1)
    w, n, years = rng.uniform(0.5, 2, 120), rng.integers(1, 4, 120), rng.uniform(0.2, 3, 120)
    table = table_for(loss).with_columns(w=w, n=n, years=years)
    roles = {"weights": "w", "copies": "n", "exposure": "years"}
    rates = table.with_columns(y=pl.col("y") / years)
    for model_class, columns in [
        (ll.Constant(), []),
        (ll.Linear(), table["a", "b"]),
        (ll.Tree(max_depth=1), [table["b"]]),
        (ll.Additive(l1=0), [table["b"]]),
    ]:
        features = [one.name for one in columns] or None
        model = fit(table, model_class, loss, features=features, **roles)
        expected = peer(rates, loss, columns, var_weights=w * n * years).fittedvalues * years
        assert model.predict(table) == pytest.approx(expected, rel=1e-6)
        assert [row[0] for row in run_duckdb(model, table, False)] == pytest.approx(expected, 1e-6)
        assert ll.verify(model, table, search=True).passed


def least_tree_loss(table, loss, depth):
    """The total loss of the best tree, by trying every one."""
    x, y, known = table["a", "b"].to_numpy(), table["y"].to_numpy(), table["known"].to_numpy()

    def least(rows, depth):
        if loss == "squared":
            predicted = known[rows] + np.mean(y[rows] - known[rows])
        else:
            factors, power = np.exp(known[rows]), POWERS[loss]
            predicted = (
                factors * (y[rows] @ factors ** (1 - power)) / (factors ** (2 - power)).sum()
            )
        best = rows.sum() * mean_loss(loss, y[rows], predicted) if predicted.any() else 0.0
        for values in x.T if depth else ():
            for cut in np.unique(values[rows])[:-1]:
                sides = rows & (values <= cut), rows & (values > cut)
                best = min(best, sum(least(side, depth - 1) for side in sides))
        return best

    return least(np.ones(len(y), bool), depth)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("loss", POWERS)
def test_trees_match_enumeration(loss, seed):
    table = table_for(loss, 30, seed).with_columns(pl.col("a").round())  # Many rows repeat.
    model = fit(table, ll.Tree(max_depth=2), loss)
    assert model.certificate.optimal
    assert model.certificate.total_loss == pytest.approx(least_tree_loss(table, loss, 2))
    stump = pytest.approx(least_tree_loss(table, loss, 1))
    for optimizer in (ll.Greedy(), ll.Greedy(bins=32)):
        greedy = fit(table, ll.Tree(max_depth=1), loss, optimizer=optimizer)
        assert greedy.certificate.total_loss == stump


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_tree_keeps_its_directions(loss):
    table = table_for(loss, 60)
    model = fit(table, ll.Tree(max_depth=2, monotone={"a": "falling"}, smoothing=1), loss)
    line = {"a": np.linspace(-3, 3, 50), "b": np.zeros(50), "known": np.ones(50)}
    assert (np.diff(model.predict(line)) <= 0).all()
    assert model.certificate.optimal and ll.verify(model, table, search=True).passed


@pytest.mark.parametrize(("kind", "loss"), PAIRINGS)
def test_only_differences_between_offsets_matter(kind, loss):
    table = table_for(loss)
    plain = fit(table.drop("known"), CLASSES[kind], loss, offset=None)
    for level in (0.0, -30.0):
        level_table = table.with_columns(known=level)
        model = fit(level_table, CLASSES[kind], loss)
        assert means(model, level_table, loss) == pytest.approx(means(plain, table, loss), rel=1e-6)
        assert model.certificate.optimal == plain.certificate.optimal


@pytest.mark.parametrize(("kind", "loss"), PAIRINGS)
@pytest.mark.long
def test_it_saves_verifies_and_fits_in_parts(kind, loss, tmp_path):
    table = table_for(loss)
    optimizer = ll.Greedy(bins=255) if kind == "tree" else "auto"
    model, path = fit(table, CLASSES[kind], loss), tmp_path / "model.json"
    model.save(path)
    loaded = ll.load(path)
    assert "known" not in loaded.describe()["columns"]
    assert loaded.certificate.loss == pytest.approx(
        mean_loss(loss, table["y"], means(loaded, table, loss))
    )
    assert ll.verify(loaded, table, search=True).passed
    assert not ll.verify(loaded, table.with_columns(pl.col("known") + 1e-12)).passed
    for text in (str(loaded), loaded.show("rules"), loaded.show("table"), loaded.explain(table)[1]):
        assert "offset" in text and "known" in text

    for at, part in enumerate(table.iter_slices(50)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    parts = str(tmp_path / "*.parquet")
    whole, in_parts = (fit(one, CLASSES[kind], loss, optimizer=optimizer) for one in (table, parts))
    assert means(in_parts, parts, loss) == pytest.approx(means(whole, table, loss), rel=1e-6)
    expected = peer(table, loss, []).fittedvalues
    baseline = ll.evaluate(in_parts, parts).baseline_loss
    assert baseline == pytest.approx(mean_loss(loss, table["y"], expected))


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("loss", ["squared", "log", "poisson"])
@pytest.mark.long
def test_exports_agree(loss, runner):
    table, on_classes = table_for(loss, 60), loss == "log"
    for kind in (kind for kind, own in PAIRINGS if own == loss):
        model = fit(table, CLASSES[kind], loss)
        found = np.array(runner(model, table.drop("y"), on_classes), float)
        assert found[:, 0] == pytest.approx(model.predict(table), rel=1e-12)
        if on_classes:
            chances = model.predict_proba(table)
            assert found[:, 1:] == pytest.approx(chances, abs=1e-12)
            cut = model.with_cutoff(chances[1, 1])
            expected = (1 * (chances[:, 1] >= chances[1, 1])).tolist()
            assert cut.predict(table).tolist() == expected
            assert [row[0] for row in runner(cut, table.drop("y"), False)] == expected


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("loss", ["squared", "log"])
def test_no_export_answers_without_the_offset(loss, runner):
    table = table_for(loss, 60)
    if loss == "log":
        table = table.with_columns(y=pl.col("y").replace_strict({0: "no", 1: "yes"}))
    rows = table[:2].drop("y").with_columns(known=pl.Series([None, 1.0]))
    if runner is run_pmml and loss == "log":  # PMML has no way to give a missing class.
        with pytest.raises(ValueError, match="cannot accept missing value"):
            runner(fit(table, ll.Linear(), loss), rows, False)
        return
    lacking, whole = runner(fit(table, ll.Linear(), loss), rows, False)
    assert lacking[0] in (None, "") or np.isnan(lacking[0])
    assert whole[0] is not None


def test_onnx_stops_where_a_class_that_is_a_number_lacks_its_offset():
    table = table_for("log", 60)
    model, rows = fit(table, ll.Linear(), "log"), table.with_columns(known=np.nan)
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnx(model, rows, False)
    assert run_sqlite(model, rows, True)[0] == (None, None, None)


@pytest.mark.parametrize("loss", ["squared", "log", "poisson"])
def test_held_out_figures_have_the_offset(loss):
    table = table_for(loss, 90).with_columns(site=pl.int_range(90) % 3)
    result = ll.cross_validate(table, "y", ll.Linear(), group="site", folds=3, **options_for(loss))
    for found, columns in ((result.loss, ["a", "b"]), (result.baseline_loss, [])):
        losses = []
        for site in range(3):
            train, test = table.filter(pl.col("site") != site), table.filter(site=site)
            x = np.column_stack([np.ones(30), *(test[one] for one in columns)])
            fitted = peer(train, loss, [train[one] for one in columns])
            predicted = fitted.predict(x, offset=test["known"].to_numpy())
            losses.append(mean_loss(loss, test["y"], predicted))
        assert found == pytest.approx(np.mean(losses))


@pytest.mark.parametrize("loss", ["squared", "log", "poisson"])
def test_a_model_gets_no_credit_for_what_the_offset_knows(loss):
    table = table_for(loss, 200, effect=0)
    selection = ll.select(table, "y", [ll.Constant(), ll.Linear()], **options_for(loss))
    assert selection.best.describe()["class"] == "constant"
    result = ll.cross_validate(table, "y", ll.Linear(), **options_for(loss))
    assert "than the offset alone with the best constant" in " ".join(str(result).split())


def test_intervals_move_with_the_offset():
    table = table_for("squared", 200)
    model = ll.select(table, "y", [ll.Linear()], offset="known").best
    new = table_for("squared", 500, seed=1)
    low, high = model.predict_interval(new).T
    assert ((low <= new["y"].to_numpy()) & (new["y"].to_numpy() <= high)).mean() > 0.8
    assert np.mean(high - low) < 4.2  # 3.3 for the noise alone, and 5 with the offset in it.


@pytest.mark.long
def test_a_choice_leaves_out_what_takes_no_offset(tmp_path):
    table, options = table_for("log", 200), {"offset": "known", "threads": 1, "folds": 3}
    selection = ll.select(table, "y", [ll.Tree(), ll.Scorecard(), ll.Linear()], **options)
    assert selection.best.certificate.loss_name == "log"
    assert sum("cannot take offset=" in str(one) for one in selection.best.notes) == 2
    study = ll.study(table, "y", "any", sensitivity=0.8, **options)
    assert (study.model.predict(table)[table["y"].to_numpy() == 1] == 1).mean() >= 0.8
    comparison = ll.compare(table, "y", **options)
    assert "linear" in str(comparison)
    for result in (study, comparison):
        ll.report(result, tmp_path / "page.html")
        assert "offset alone with the best constant" in (tmp_path / "page.html").read_text("utf-8")
    errors = ll.evaluate(study.model, table, loss="zero_one").baseline_loss
    assert errors == pytest.approx(
        np.mean((peer(table, "log", []).mu >= 0.5) != table["y"].to_numpy())
    )


@pytest.mark.parametrize(
    ("model_class", "changes", "options", "message"),
    [
        (ll.Tree(), {}, {}, "Tree under log loss cannot take offset="),
        (ll.Scorecard(), {}, {}, "Scorecard under log loss cannot take"),
        (ll.RiskScore(), {}, {}, "RiskScore under log loss cannot take"),
        (ll.Lookup(), {}, {}, "Lookup under log loss cannot take"),
        (ll.Tree(), {}, {"loss": "zero_one"}, "An offset works with .* not zero_one"),
        (ll.Linear(), {}, {"loss": "absolute"}, "An offset works with .* not absolute"),
        (ll.Linear(), {"y": pl.int_range(120) % 3}, {"loss": "log"}, "'y' has 3 classes"),
        (ll.Linear(), {"known": pl.col("known").shift()}, {}, "'known' on row 1 is missing"),
        (ll.Linear(), {"known": np.inf}, {}, "'known'"),
        (ll.Linear(), {"known": "high"}, {}, "'known'"),
        (ll.Linear(), {"known": 365.0}, {"loss": "poisson"}, "logarithm .* from -100 to 100"),
        (ll.Linear(), {}, {"features": ["a", "known"]}, "both the offset and a feature"),
        (ll.Linear(), {}, {"offset": "y"}, "both a target and the offset"),
        (ll.Linear(), {}, {"offset": "knwon"}, "Did you mean 'known'"),
    ],
)
def test_what_cannot_take_it_is_refused(model_class, changes, options, message):
    table = table_for("log").with_columns(
        **{k: pl.lit(v) if isinstance(v, str) else v for k, v in changes.items()}
    )
    with pytest.raises(ll.InputError, match=message):
        ll.fit(table, "y", model_class, **{"offset": "known"} | options)


def test_a_prediction_needs_it():
    table = table_for("poisson")
    model = fit(table, ll.Linear(), "poisson")
    with pytest.raises(ll.InputError, match="needs the offset 'known'"):
        model.predict(table.drop("known"))
    with pytest.raises(ll.InputError, match="'known' on row 1 is missing"):
        ll.evaluate(model, table.drop("y").with_columns(pl.col("known").shift()))
    with pytest.raises(ll.InputError, match="overflows"):
        model.predict(table.with_columns(known=800.0))
    unused_row = table[:1].with_columns(y=pl.lit(None, pl.Int64), known=pl.lit(None, pl.Float64))
    assert ll.evaluate(model, pl.concat([table, unused_row])).loss == pytest.approx(
        model.certificate.loss
    )


def test_the_command_takes_it(run, tmp_path):
    table = table_for("poisson")
    table.write_csv(path := tmp_path / "rows.csv")
    saved = tmp_path / "model.json"
    flags = "--target y --offset known --loss poisson --model linear"
    run("fit", path, *flags.split(), "-o", saved)
    assert json.loads(saved.read_text())["schema"]["offset"] == "known"
    expected = peer(table, "poisson", table["a", "b"]).fittedvalues
    assert ll.load(saved).predict(table) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("loss", "size"), [("log", 100), ("gamma", 40), ("poisson", 40)])
@pytest.mark.parametrize("model_class", [ll.Linear(), ll.Additive(l1=0)])
def test_a_term_undoes_a_far_offset(model_class, loss, size):
    """At the start, half of the rows have almost no curvature."""
    table = table_for(loss).drop("a")
    far = table.with_columns(pl.col("known") + size * pl.col("b"))
    model, expected = fit(far, model_class, loss), peer(table, loss, [table["b"]]).fittedvalues
    assert model.certificate.optimal
    assert means(model, far, loss) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", ["constant", "linear", "tree"])
@pytest.mark.parametrize("seed", range(5))
def test_no_bound_rests_on_digits_that_a_huge_offset_rounds_away(kind, seed):
    table = table_for("squared", 30, seed).with_columns(pl.col("known", "y") + 1e13)
    residuals = table.with_columns(y=pl.col("y") - pl.col("known"), known=0.0)  # These are exact.
    least = fit(residuals, CLASSES[kind], "squared").certificate.loss
    assert fit(table, CLASSES[kind], "squared").certificate.lower_bound <= least * (1 + 1e-9)


@pytest.mark.parametrize(
    ("form", "is_noted"),
    [(lambda x: x, False), (lambda x: -x, True), (lambda x: 1 / (1 + np.exp(-x)), True)],
)
@pytest.mark.parametrize("loss", ["log", "poisson"])
def test_an_offset_of_the_wrong_sign_or_scale_gets_a_note(loss, form, is_noted):
    rng = np.random.default_rng(0)
    x, score = rng.normal(size=(2, 400))
    y = score > rng.logistic(size=400) if loss == "log" else rng.poisson(np.exp(score))
    model = ll.fit({"x": x, "o": form(score), "y": y}, "y", ll.Linear(), loss=loss, offset="o")
    is_fair = loss == "poisson" and form(1.0) > 0  # For counts, a small range is no sign of a slip.
    assert ("offset_scale" in [note.code for note in model.notes]) == (is_noted and not is_fair)
