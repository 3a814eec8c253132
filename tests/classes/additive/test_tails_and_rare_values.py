"""Far values, small bins, mass points and rare levels, in shapes and on cards."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from runners import RUNNERS

CLASSES = [ll.Additive, ll.Scorecard, ll.RiskScore]


def fitted(table, spec, **options):
    optimizer = "local" if isinstance(spec, ll.RiskScore) else "auto"
    return ll.fit(table, "y", spec, optimizer=optimizer, **options)


def stones(far):
    """Prices that climb with the width, in one grade only. The far widths are in the other."""
    rng = np.random.default_rng(0)
    width, is_fine = rng.uniform(4, 9, 1500), rng.random(1500) < 0.5
    price = 500 * np.exp((width - 4) * np.where(is_fine, 0.7, 0.1)) * rng.lognormal(0, 0.05, 1500)
    width[np.flatnonzero(~is_fine)[: len(far)]] = far
    return pl.DataFrame({"width": width, "grade": np.where(is_fine, "fine", "poor"), "y": price})


@pytest.mark.parametrize("loss", ["squared", "gamma", "log"])
@pytest.mark.parametrize("far", [[58.9], [15, 22, 31.8], [-70], [*range(50, 62)]])
def test_no_slope_runs_on_to_a_far_value(far, loss):
    table = stones(far)
    if loss == "log":
        noise = np.random.default_rng(1).logistic(size=len(table))
        table = table.with_columns(y=np.log(table["y"].to_numpy() / 1500) > noise)
    model = ll.fit(table, "y", ll.Additive(pairs=1), loss=loss)
    rows = {"width": [58.9, -70], "grade": ["fine"] * 2}
    if loss == "log":
        assert model.predict_proba(rows).min() > 0.01
    else:
        assert table["y"].min() / 4 < model.predict(rows).min()
        assert model.predict(rows).max() < 1.2 * table["y"].max()
    assert ll.verify(model, table, search=True).passed


def test_a_tail_with_no_gap_keeps_its_slope():
    x = np.exp(np.linspace(0, 5, 500))
    model = ll.fit({"x": x, "y": 2 * x}, "y", ll.Additive())
    assert model.predict({"x": x[-1]}) == pytest.approx(2 * x[-1], rel=0.01)


@pytest.fixture(scope="module")
def with_far_steps():
    x = np.concatenate([np.linspace(0, 10, 1201), [-999] * 10, [500] * 10])
    y = np.where(x == -999, 30, np.where(x == 500, -20, x))
    spec = ll.Additive(l1=1e-7, cuts={"x": [-100, 100]})
    return ll.fit({"x": x, "y": y}, "y", spec), y.mean()


def test_the_table_shows_steps_beyond_the_slopes(with_far_steps, tmp_path):
    model, mean = with_far_steps
    table = model.to_table()[1:].select("values", pl.col("^adds.*$") + mean, "share_of_rows")
    found = [(label, round(a), round(b), round(n * 1221)) for label, a, b, n in table.rows()]
    assert found == [
        ("up to -100", 30, 30, 10), ("over -100 to 0", 0, 0, 0), ("over 0 to 10", 0, 10, 1201),
        ("over 10 to 100", 10, 10, 0), ("over 100", -20, -20, 10),
    ]  # fmt: skip
    model.save(tmp_path / "m.json")
    assert ll.load(tmp_path / "m.json").show("svg")


@pytest.mark.parametrize("runner", RUNNERS)
def test_far_values_export_exactly(runner, with_far_steps):
    rows = pl.DataFrame({"x": [-999.0, -50, 5, 50, 500]})
    found = [row[0] for row in runner(with_far_steps[0], rows, False)]
    assert found == pytest.approx([30, 0, 5, 10, -20], abs=1e-3)
    model = ll.fit(stones([58.9]), "y", ll.Additive(pairs=1), loss="gamma")
    rows = pl.DataFrame({"width": [3.0, 8.5, 58.9], "grade": ["fine"] * 3})
    assert [row[0] for row in runner(model, rows, False)] == pytest.approx(model.predict(rows))


def small_bin(kind, is_rare, rng):
    """A column that sets the rare rows apart; then a value of those, and some of the others."""
    rows = len(is_rare)
    number, names = rng.uniform(0, 100, rows), np.char.add("n", np.arange(700).astype(str))
    return {
        "flag": (is_rare * 1, [1, 0]),
        "level": (np.where(is_rare, "rare", rng.choice(list("abc"), rows)), ["rare", "a", "new"]),
        "among many": (np.where(is_rare, "rare", rng.choice(names, rows)), ["rare", "n1", None]),
        "gap": (np.where(is_rare, np.nan, number), [np.nan, 50]),
        "seldom known": (np.where(is_rare, number, np.nan), [50, np.nan]),
        "sentinel": (np.where(is_rare, -999, number), [-999, 1, 50]),
        "middle": (np.where(is_rare, 50, number), [50, 49, 51]),
        "top": (np.where(is_rare, 100, number), [100, 99]),
        "tail": (np.where(is_rare, 100 + number / 50, number), [101, 99]),
    }[kind]


@pytest.mark.parametrize("model_class", CLASSES)
@pytest.mark.parametrize("rare", [40, 150])
@pytest.mark.parametrize(
    "kind",
    ["flag", "level", "among many", "gap", "seldom known", "sentinel", "middle", "top", "tail"],
)
@pytest.mark.long
def test_a_strong_small_bin_is_kept(kind, rare, model_class):
    rng, rows = np.random.default_rng(0), np.arange(8000)
    x, values = small_bin(kind, rows < rare, rng)
    table = {"x": x, "y": np.where(rows < rare, rows % 5 < 3, rng.random(8000) < 0.04) * 1}
    model = fitted(table, model_class())
    own, *others = model.predict_proba({"x": values})[:, 1]
    assert own > 0.35 and max(others) < 0.1
    assert ll.verify(model, table, search=model_class is not ll.RiskScore).passed


@pytest.mark.parametrize("mass", [0, 700, 1000])
def test_a_mass_point_leaves_cuts_for_the_other_values(mass):
    x = np.append(np.full(19_600, mass), np.random.default_rng(0).uniform(1, 1000, 400))
    model = ll.fit({"x": x, "y": 50.0 * ((x >= 1) & (x <= 500))}, "y", ll.Additive())
    assert model.predict({"x": [10, 400, 600, 990]}) == pytest.approx([50, 50, 0, 0], abs=1)


def test_a_card_keeps_every_bin_that_the_user_gave(examples):
    cuts = {
        "Age": [25, 35, 45, 55],
        "Time": [12, 24, 36, 48],
        "Expenses": [40, 60, 80],
        "Price": [1000, 1500, 99_999],
    }
    for spec in (ll.Scorecard(cuts=cuts), ll.Scorecard(cuts=cuts, max_terms=3)):
        model = ll.fit(examples / "loans.csv", "Status", spec, event="bad")
        bins = model.to_table().filter(pl.col("column").is_in(cuts), pl.col("values") != "missing")
        assert len(bins) == 18 and model.describe()["terms"] <= spec.max_terms
        assert ll.verify(model, examples / "loans.csv", search=True).passed


def test_given_cuts_stay_in_a_shape_of_steps_and_idle_ones_are_named():
    x = np.arange(200.0)
    spec = ll.Additive(shapes="steps", cuts={"x": [49, 99]})
    model = ll.fit({"x": x, "y": 5 * (x > 99) + x % 2}, "y", spec)
    assert model.to_table()["values"][1:].to_list() == ["up to 49", "over 49 to 99", "over 99"]
    assert any("'x' neither steps nor bends at 49," in note for note in model.notes)


def test_a_small_special_value_has_its_own_points():
    x = np.append(np.arange(2970) % 100, [-1] * 30)
    y = np.append(np.arange(2970) // 100 % 5 == 0, np.arange(30) % 2 == 0) * 1
    model = ll.fit({"x": x, "y": y}, "y", ll.Scorecard(special={"x": [-1]}))
    assert model.predict_proba({"x": [-1, 5]})[:, 1] == pytest.approx([0.45, 0.2], abs=0.05)


@pytest.mark.parametrize("model_class", CLASSES)
@pytest.mark.parametrize("word", ["missing", "any other"])
def test_a_level_is_not_mistaken_for_one_of_our_labels(word, model_class):
    rows = np.arange(900)
    kind = [[word, None, "plain"][at % 3] for at in rows]
    model = fitted(
        {"kind": kind, "y": (rows // 3 % 10 < np.take([9, 1, 5], rows % 3)) * 1}, model_class()
    )
    table = model.to_table()
    labels = table["question" if model_class is ll.RiskScore else "values"].to_list()
    assert len(set(labels)) == len(labels) and any(f"'{word}'" in one for one in labels)
    assert f"'{word}'" in str(model)


def with_levels(seed, levels, effect=0.0, rows=10_000):
    rng = np.random.default_rng(seed)
    x, codes = rng.normal(size=rows), rng.integers(levels, size=rows)
    score = x + effect * rng.normal(size=levels)[codes] - 1
    y = (score > rng.logistic(size=rows)) * 1
    return pl.DataFrame({"x": x, "code": np.char.add("c", codes.astype(str)), "y": y})


@pytest.mark.parametrize("spec", [ll.Additive(pairs=1), ll.Scorecard(), ll.RiskScore()])
@pytest.mark.parametrize("levels", [30, 100, 500, 2500])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_a_category_of_noise_is_not_used(seed, levels, spec):
    assert set(fitted(with_levels(seed, levels), spec).to_table()["column"].drop_nulls()) == {"x"}


def test_many_levels_that_matter_are_not_pooled():
    table = with_levels(0, 200, effect=0.7, rows=16_000)
    train, test = table[:10_000], table[10_000:]
    with_them, without = (
        ll.evaluate(ll.fit(train, "y", ll.Additive(), features=names), test).loss
        for names in (["x", "code"], ["x"])
    )
    assert with_them < without - 0.015


def test_levels_are_judged_after_the_other_columns():
    table = with_levels(0, 50, rows=3000)
    is_odd = table["code"].str.slice(1).cast(int) % 2
    noise = np.random.default_rng(1).normal(size=3000)
    table = table.with_columns(y=100 * table["x"] + 10 * is_odd + noise)
    model = ll.fit(table, "y", ll.Additive())
    assert model.certificate.loss < 2 and ll.verify(model, table, search=True).passed


@pytest.mark.parametrize(
    "spec", [ll.Additive(), ll.Additive(l1=0), ll.Scorecard(), ll.Scorecard(l1=0), ll.RiskScore()]
)
@pytest.mark.parametrize("is_complete", [False, True])
def test_separation_gives_modest_risks(is_complete, spec):
    rows = np.arange(200)
    table = {"flag": (rows < 20) * 1, "y": ((rows < 20) | (rows % 3 == 0) & (not is_complete)) * 1}
    model = ll.fit(table, "y", spec)
    assert 1e-4 < model.predict_proba(table).min() < 0.15
    assert ll.verify(model, table, search=True).passed


def test_a_level_with_only_zeros_gets_a_modest_factor():
    table = {"kind": ["a"] * 50 + ["b"] * 10, "y": [1, 3] * 25 + [0] * 10}
    model = ll.fit(table, "y", ll.Additive(l1=0), loss="poisson")
    rates = model.predict({"kind": ["a", "b"]})
    assert rates[0] == pytest.approx(2, rel=0.02) and 0.005 < rates[1] < 0.2
    assert model.certificate.optimal and any("only zeros" in note for note in model.notes)


def test_a_steep_fit_that_does_not_separate_has_no_penalty():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=300), 15)
    table = {"x": x, "y": (3 * x > rng.logistic(size=301)) * 1}
    model = ll.fit(table, "y", ll.Additive(l1=0, cuts={"x": []}))
    assert model.describe()["l1"] == 0 and model.certificate.optimal
    assert model.predict_proba({"x": 15}).min() < 1e-12
