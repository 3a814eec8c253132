"""The lesson's charts, against losses and steps that are worked out here."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib.contour import ContourSet

import leastloss as ll

RNG = np.random.default_rng(0)
X = np.round(RNG.uniform(10, 50, 40), 1)
Y = np.round(100 + 3 * X + RNG.normal(0, 20, 40), 1)
W = RNG.integers(1, 4, 40) * 1.0
COUNTS = RNG.poisson(W * np.exp(X / 25)) * 1.0
IS_HIGH = Y > 190
POINTS = {"x": X, "y": Y}
CLASSES = {"x": X, "y": np.where(IS_HIGH, "high", "low")}


def poisson(scores):
    means = W * np.exp(scores)
    return 2 * np.mean(COUNTS * np.log(np.maximum(COUNTS, 1) / means) - COUNTS + means)


# A table, the options, and the mean loss of the rows' scores.
CASES = {
    "squared": (POINTS, {}, lambda s: np.mean((Y - s) ** 2)),
    "weights": (POINTS | {"w": W}, {"weights": "w"}, lambda s: np.average((Y - s) ** 2, weights=W)),
    "offset": (POINTS | {"o": 9 * W}, {"offset": "o"}, lambda s: np.mean((Y - 9 * W - s) ** 2)),
    "absolute": (POINTS, {"loss": "absolute"}, lambda s: np.mean(abs(Y - s))),
    "high": (CLASSES, {"event": "high"}, lambda s: np.mean(np.logaddexp(0, s) - IS_HIGH * s)),
    "low": (CLASSES, {"event": "low"}, lambda s: np.mean(np.logaddexp(0, s) - ~IS_HIGH * s)),
    "exposure": ({"x": X, "y": COUNTS, "t": W}, {"exposure": "t"}, poisson),
}


def descended(table=POINTS, options=None, **settings):
    return ll.fit(table, "y", ll.Linear(), optimizer=ll.Gradient(**settings), **options or {})


def marks(figure, label):
    return next(one.get_xydata() for one in figure.axes[0].lines if one.get_label() == label)


def contours(figure):
    """Each contour's labelled loss, and some of its (slope, intercept) points."""
    lines = [one for one in figure.axes[0].collections if isinstance(one, ContourSet)][-1]
    labels = [float(one.get_text().replace(",", "")) for one in figure.axes[-1].get_yticklabels()]
    return labels[0], zip(labels[1:], (one.vertices[::5] for one in lines.get_paths()), strict=True)


@pytest.mark.parametrize("case", CASES)
def test_a_saved_descent_has_the_true_contours_and_optimum(case, tmp_path):
    table, options, loss = CASES[case]
    descended(table, options, max_epochs=60).save(tmp_path / "m.json")
    figure = ll.plot(ll.load(tmp_path / "m.json"), "descent")

    exact = ll.fit(table, "y", ll.Linear(), **options).describe()
    best = [exact["coefficients"]["x"], exact["intercept"]]
    assert marks(figure, "optimum")[0] == pytest.approx(best, rel=1e-5)
    least, levels = contours(figure)
    assert least == pytest.approx(loss(best[1] + best[0] * X), rel=0.01)
    for level, points in list(levels)[2:]:
        found = np.array([loss(intercept + slope * X) for slope, intercept in points])
        assert found - least == pytest.approx(level - least, rel=0.12)
    assert (tmp_path / "m.json").stat().st_size < 16_000


def test_the_contours_of_a_long_table_surround_its_own_optimum():
    x, noise = np.random.default_rng(1).normal(size=(2, 40_000))
    y = 0.02 * x + noise  # So weak that a sample's optimum is elsewhere.
    least, levels = contours(ll.plot(descended({"x": x, "y": y}), "descent"))
    level, points = list(levels)[-1]
    found = np.array([np.mean((y - intercept - slope * x) ** 2) for slope, intercept in points])
    assert found - least == pytest.approx(level - least, rel=0.15)


@pytest.mark.parametrize(("rate", "batch"), [(0.1, 40), (0.9, 40), (1.1, 40), (0.05, 8)])
def test_the_path_is_the_textbooks(rate, batch):
    z, (height, slope), steps = (X - X.mean()) / X.std(), (Y.mean(), 0.0), []
    for step in range(7):
        steps.append([slope / X.std(), height - slope / X.std() * X.mean()])
        rows = slice(step * batch % 40, step * batch % 40 + batch)
        errors = height + slope * z[rows] - Y[rows]
        height, slope = (
            height - 2 * rate * errors.mean(),
            slope - 2 * rate * (errors * z[rows]).mean(),
        )
    figure = ll.plot(descended(learning_rate=rate, batch_size=batch, max_epochs=50), "descent")
    assert marks(figure, "steps")[:7] == pytest.approx(np.array(steps))
    assert ("diverges" in figure.texts[0].get_text()) == (rate > 1)


@pytest.mark.parametrize(
    ("case", "rate", "said"),
    [
        ("squared", 1, "never settled"),
        ("squared", 1.01, "diverged"),
        ("squared", 1e40, "diverged"),
        ("high", 60, "rate is too large"),
        ("exposure", 1000, "diverged"),
        ("absolute", 1e6, "diverged"),
    ],
)
@pytest.mark.long
def test_too_large_a_rate_is_said_and_drawn(case, rate, said, tmp_path):
    descended(*CASES[case][:2], learning_rate=rate, max_epochs=200).save(tmp_path / "m.json")
    model = ll.load(tmp_path / "m.json")
    assert said in " ".join(str(model).split()) and not model.certificate.optimal
    assert "learning_rate_too_large" in [one.code for one in model.notes]
    assert "too large" in ll.plot(model, "descent").texts[0].get_text()


@pytest.mark.parametrize("rate", [1e-6, 0.5, 0.95])
def test_a_rate_that_works_gets_no_warning(rate):
    model = descended(learning_rate=rate)
    assert not model.notes and model.certificate.optimal == (rate > 0.1)


def test_other_models_have_the_loss_curve_or_say_what_they_lack():
    wide = descended(POINTS | {"w": W})
    for figure in (ll.plot(wide, "descent"), ll.plot(descended(), "loss_curve")):
        assert figure.axes[0].get_xlabel() == "passes over the rows"
    changed = ll.recalibrate(descended(CLASSES), prevalence=0.1)
    for model in (ll.fit(POINTS, "y", ll.Linear()), changed):
        with pytest.raises(ll.InputError, match=r"fitted with optimizer=.gradient"):
            ll.plot(model, "descent", POINTS if model is not changed else None)
    with pytest.raises(ll.InputError, match="one column of numbers"):
        ll.plot(wide, "losses", POINTS | {"w": W})


@pytest.mark.parametrize("change", [{"surface": "AAAA"}, {"steps": [0]}, {"reach": [0, 1]}])
def test_a_damaged_path_is_refused(change, tmp_path):
    descended().save(path := tmp_path / "m.json")
    plain = json.loads(path.read_text("utf-8"))
    plain["model"]["path"] |= change
    path.write_text(json.dumps(plain))
    with pytest.raises(ll.InputError, match="path of gradient descent"):
        ll.load(path)


def least_line_loss(x, y, loss):
    """The least loss of any line. The best slope joins two of the points, but for squared loss."""
    if loss == "squared":
        return np.mean((y - np.polyval(np.polyfit(x, y, 1), x)) ** 2)
    one, other = np.nonzero(x[:, None] > x)
    rests = y - ((y[one] - y[other]) / (x[one] - x[other]))[:, None] * x
    if loss == "worst_case":
        return np.ptp(rests, axis=1).min() / 2
    return abs(rests - np.median(rests, axis=1, keepdims=True)).mean(axis=1).min()


@pytest.mark.parametrize("has_outlier", [False, True])
def test_each_line_is_the_best_under_its_loss(has_outlier):
    y = Y + 900 * has_outlier * (np.arange(40) == 7)
    table = {"x": [*X, None], "y": [*y, 5.0]}
    before, after = ll.plot(ll.fit(table, "y", ll.Linear()), "losses", table).axes
    (outlier,) = next(one.get_xydata() for one in after.lines if one.get_gid() == "outlier")
    assert ("made-up" in after.get_title("left")) != has_outlier
    assert (outlier.tolist() == [X[7], y[7]]) == has_outlier
    ordinary = np.delete([X, y], [7] * has_outlier, axis=1)
    measures = {"squared": lambda e: np.mean(e**2), "absolute": np.mean, "worst_case": np.max}
    for axes, (x, y) in ((before, ordinary), (after, np.column_stack([ordinary, outlier]))):
        for loss, measure in measures.items():
            ends = next(one.get_data() for one in axes.lines if one.get_gid() == loss)
            found = measure(abs(y - np.interp(x, *ends)))
            assert found == pytest.approx(least_line_loss(x, y, loss))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([date(2024, 1, 1) + timedelta(9 * at) for at in range(40)], Y),
        (X + 1e9, Y * 1e-9),
        (X, 2 * X),
        (X, X * 0 + 3),
        ([1.0, 1, 1, 1, 2], [1.0, 2, 3, 4, 50]),
    ],
)
@pytest.mark.long
def test_awkward_points_make_a_report(x, y, tmp_path):
    table = {"x": x, "y": y}
    model = descended(table, {"loss": "squared"}, learning_rate=0.7)
    ll.report(model, tmp_path / "page.html", table=table)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert ("Under other losses" in page) == ("slope of x" in page) == (np.ptp(y) > 0)


def test_a_saved_tree_keeps_its_curve_and_the_commands_draw(run):
    pl.DataFrame(POINTS).write_csv("t.csv")
    fit = "fit", "t.csv", "--target", "y", "--cv", 2, "-o", "m.json"
    found = json.loads(run(*fit, "--optimizer", "greedy", "--json").stdout)["size_curve"]
    figure = ll.plot(ll.load("m.json"), "size_curve")
    for label, key in (("training", "training_loss"), ("held out", "held_out_loss")):
        assert marks(figure, label).tolist() == [[one["leaves"], one[key]] for one in found]
    run("plot", "m.json", "size_curve", "-o", "sizes.png")
    assert "--optimizer gradient" in run("plot", "m.json", "descent", "-o", "d.png", code=2).output
    run(*fit, "--model", "linear", "--optimizer", "gradient", "--learning-rate", 2)
    run("plot", "m.json", "descent", "-o", "descent.svg")
    run("plot", "m.json", "losses", "--table", "t.csv", "-o", "losses.pdf")


def test_a_choice_of_kinds_has_the_chosen_kinds_training_loss():
    found = ll.select(POINTS, "y", up_to=[ll.Tree(max_depth=1), ll.Linear()], folds=4)
    trained = [one for one in found.size_curve if "training_loss" in one]
    assert {one["name"] for one in trained} == {"linear model"}
    # A line fits three quarters of the rows a little better than it fits them all.
    least, whole = min(one["training_loss"] for one in trained), least_line_loss(X, Y, "squared")
    assert 0.9 * whole < least <= whole
    dotted = [one for one in ll.plot(found, "size_curve").axes[0].lines if one.get_ls() == ":"]
    assert min(dotted[0].get_ydata()) == least


@pytest.mark.parametrize(
    ("far_x", "far_y"), [([400.0], [0.0]), ([3.0, 4.0, 5.0, 6.0], [300.0, 340.0, 380.0, 400.0])]
)
def test_a_far_x_and_several_outliers_are_found(far_x, far_y):
    x = np.arange(20.0)
    table = {"x": np.append(x, far_x), "y": np.append(2 * x + np.sin(7 * x), far_y)}
    after = ll.plot(ll.fit(table, "y", ll.Linear()), "losses", table).axes[1]
    marked = next(one.get_xydata() for one in after.lines if one.get_gid() == "outlier")
    assert sorted(marked[:, 0]) == far_x


def test_a_rate_that_is_too_small_is_named_and_one_step_counts_as_one():
    table = {"x": X, "y": Y}
    slow, exact = (
        ll.fit(table, "y", ll.Linear(), optimizer=ll.Gradient(learning_rate=rate))
        for rate in (1e-4, 0.5)
    )
    assert "raise the learning rate" in " ".join(str(slow).split())
    assert ll.plot(exact, "descent").texts[0].get_text() == "Learning rate 0.5: 1 step"


def test_show_writes_no_svg_into_a_png(run, penguins):
    ll.fit(penguins, "sex", ll.Tree(max_depth=1)).save("tree.json")
    assert ".svg" in run("show", "tree.json", "--as", "svg", "-o", "tree.png", code=2).output
