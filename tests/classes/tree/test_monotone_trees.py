"""Trees that keep directions: against enumeration, on every possible row, and beside a peer."""

import dataclasses
import itertools

import numpy as np
import polars as pl
import pytest
from sklearn import tree as peers

import leastloss as ll
from leastloss._classes.tree.monotone import coupling
from monotone_oracles import least_total
from problems import LOSSES, ON_CLASSES, loss_argument

NAMES = ["zero_one", "costs", "log", "squared", "absolute", "quantile", "poisson"]


def random_case(seed, loss):
    rng = np.random.default_rng([seed, NAMES.index(loss)])
    rows, columns, directions = int(rng.integers(8, 40)), [], {}
    score = rng.normal(size=rows) * rng.choice([0.2, 1])
    for at in range(rng.choice([1, 2, 2, 2, 3])):
        codes = rng.integers(rng.integers(2, 7 - 3 * (at == 2)), size=rows)
        score += rng.normal(size=6)[codes] + rng.normal() * codes / 2
        is_category = at and rng.random() < 0.3
        column = [f"v{code % 4}" if is_category else code / 2 for code in codes.tolist()]
        if rng.random() < 0.3:
            column[2:] = [None if rng.random() < 0.2 else one for one in column[2:]]
        columns.append(column)
        if not is_category and (at == 0 or rng.random() < 0.4):
            directions[at] = int(rng.choice([-1, 1]))
    target = score.round(rng.choice([0, 2])).tolist()
    if loss in ON_CLASSES:
        target = ["a", "b", *np.where(score[2:] > np.median(score), "b", "a").tolist()]
    elif loss == "poisson":
        target = (1.0 * rng.poisson(np.exp((score - score.mean()).clip(-3, 3)))).tolist()
    tree = ll.Tree(
        max_depth=int(rng.choice([1, 2, 2, 2, 2])),
        max_leaves=3 if rng.random() < 0.15 else None,
        min_leaf_rows=3 if rng.random() < 0.2 else 1,
        leaf_penalty=0.01 if rng.random() < 0.15 else 0,
        smoothing=0.5 if loss in ("log", "squared", "poisson") and rng.random() < 0.25 else 0,
        monotone={f"x{at}": ["falling", "rising"][one > 0] for at, one in directions.items()},
    )
    weights = (rng.uniform(0.9, 3, rows) if rng.random() < 0.4 else np.ones(rows)).tolist()
    return columns, directions, target, weights, tree


def fitted(columns, target, weights, loss, tree, **options):
    table = {f"x{at}": one for at, one in enumerate(columns)} | {"y": target, "w": weights}
    given = loss if loss == "poisson" else loss_argument(loss)
    event = "b" if loss in ON_CLASSES else None
    return ll.fit(table, "y", tree, loss=given, weights="w", event=event, **options), table


def check_every_row(model, columns, directions):
    """On a grid with values between, beyond and outside those of the table."""
    values = [
        [*sorted(set(one) - {None}), "new", None]
        if isinstance(one[0], str)
        else [*np.arange(-0.5, 3.5, 0.25).tolist(), None]
        for one in columns
    ]
    grid = pl.DataFrame(
        list(itertools.product(*values)),
        [f"x{at}" for at in range(len(values))],
        orient="row",
        infer_schema_length=None,
    )
    heights = [model.predict(grid)]
    if model.classes is not None:
        heights = [heights[0] == "b", model.predict_proba(grid)[:, 1]]
    for height, (at, direction) in itertools.product(heights, directions.items()):
        along = np.moveaxis(1.0 * height.reshape(list(map(len, values))), at, 0)[:-1]
        assert (direction * np.diff(along, axis=0) >= 0).all()


@pytest.mark.parametrize("loss", NAMES)
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.long
def test_against_enumeration(seed, loss, monkeypatch):
    monkeypatch.setattr(coupling, "_FEW_PAIRS", [1, 400][seed % 2])
    columns, directions, target, weights, tree = random_case(seed, loss)
    least = least_total(columns, directions, target, weights, LOSSES.get(loss, loss), tree) / sum(
        weights
    )

    model, table = fitted(columns, target, weights, loss, tree)

    assert model.certificate.optimal and model.certificate.lower_bound <= least + 1e-13
    assert model.certificate.objective == pytest.approx(least, abs=1e-10)
    deeper = fitted(columns, target, weights, loss, dataclasses.replace(tree, max_depth=4))[0]
    assert deeper.certificate.lower_bound - 1e-13 <= deeper.certificate.objective <= least + 1e-10
    others = [{"optimizer": "greedy"}, {"optimizer": "local"}, {"time_limit": 0}]
    quick = [fitted(columns, target, weights, loss, tree, **one)[0] for one in others]
    assert all(
        one.certificate.lower_bound - 1e-12 <= least <= one.certificate.objective + 1e-10
        for one in quick
    )
    for one in (model, deeper, *quick):
        check_every_row(one, columns, directions)
        assert ll.verify(one, table).passed


@pytest.mark.parametrize("seed", range(12))
def test_awkward_numbers_give_no_false_bound(seed):
    columns, directions, target, weights, tree = random_case(seed, "squared")
    target[0], weights[1] = target[0] + [1e4, 1e9, 0][seed % 3], [1e-12, 1, 1, 1e9][seed % 4]
    least = least_total(columns, directions, target, weights, "squared", tree) / sum(weights)
    model = fitted(columns, target, weights, "squared", tree)[0]
    assert model.certificate.lower_bound <= least * (1 + 1e-9)
    assert not model.certificate.optimal or model.certificate.objective <= least * (1 + 1e-6)
    check_every_row(model, columns, directions)


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.exhaustive
def test_no_higher_loss_than_scikit_learn(seed, depth):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 3)).round(1)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + rng.normal(size=len(x))
    peer = peers.DecisionTreeRegressor(max_depth=depth, monotonic_cst=[1, -1, 0]).fit(x, y)
    table = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": y}
    model = ll.fit(table, "y", ll.Tree(max_depth=depth, monotone={"a": "rising", "b": "falling"}))
    assert model.certificate.loss <= np.mean(np.square(peer.predict(x) - y)) + 1e-12


def test_leaves_share_a_value_and_the_text_gives_the_price():
    table = {"x": [1, 2, 3, 4], "y": [0.0, 4.0, 2.0, 3.0]}
    model = ll.fit(table, "y", ll.Tree(max_depth=2, monotone={"x": "rising"}))
    assert model.predict(table).tolist() == [0, 3, 3, 3]
    assert "That costs 0.5 in training loss" in " ".join(str(model).split())


def test_a_direction_is_about_the_event():
    table = {"x": [1, 2, 3, 4], "y": ["bad", "bad", "good", "good"]}
    tree = ll.Tree(max_depth=1, monotone={"x": "falling"})
    assert [ll.fit(table, "y", tree, event=one).certificate.loss for one in ("bad", "good")] == [
        0,
        0.5,
    ]


def test_verify_finds_neighbours_that_no_training_row_shows():
    # At z = 2, raising x takes the prediction from 5 down to 3.
    table = {"x": [0, 0, 1, 1], "z": [0, 1, 0, 9], "y": [0.0, 5.0, 3.0, 90.0]}
    free = ll.fit(table, "y", ll.Tree(max_depth=2))
    assert free.predict({"x": [0, 1], "z": [2, 2]}).tolist() == [5, 3]
    for column, is_kept in (("x", False), ("z", True)):
        forged = free._with(settings=free._record.settings | {"monotone": {column: "rising"}})
        assert ll.verify(forged, table).passed == is_kept


def test_many_values_under_absolute_loss_get_an_honest_gap():
    rng = np.random.default_rng(0)
    x = rng.integers(9, size=2000)
    table = {"x": x, "y": np.sin(x) + x / 4 + rng.normal(size=len(x))}
    model = ll.fit(table, "y", ll.Tree(max_depth=2, monotone={"x": "rising"}), loss="absolute")
    assert not model.certificate.optimal and ll.verify(model, table).passed
    assert (
        model.certificate.loss < ll.fit(table, "y", ll.Constant(), loss="absolute").certificate.loss
    )


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({}, {"target": "species"}, "two classes"),
        ({}, {"loss": "worst_case", "target": "body_mass_g"}, "under worst_case"),
        ({"splits": "multiway"}, {}, "binary"),
        ({}, {"optimizer": ll.Greedy(bins=8)}, "without bins"),
        ({"monotone": {"island": "rising"}}, {}, "no order"),
    ],
)
def test_what_cannot_keep_a_direction_is_refused(penguins, settings, options, message):
    tree = ll.Tree(**{"monotone": {"bill_length_mm": "rising"}} | settings)
    with pytest.raises(ll.InputError, match=message):
        ll.fit(penguins, model_class=tree, **{"target": "sex"} | options)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_stump_is_proved_beside_many_categories(loss):
    rng = np.random.default_rng(0)
    x, shop = rng.integers(2, size=200), rng.integers(14, size=200)
    table = {"x": x, "shop": [f"s{one}" for one in shop], "y": rng.poisson(9 - 8 * x + shop % 3)}
    model = ll.fit(table, "y", ll.Tree(max_depth=1, monotone={"x": "rising"}), loss=loss)
    by_shop = ll.fit(table, "y", ll.Tree(max_depth=1), loss=loss, features=["shop"])
    assert model.certificate.optimal
    assert model.certificate.loss == pytest.approx(by_shop.certificate.loss)


def test_the_automatic_choice_keeps_directions(run, penguins, default_limit):
    default_limit(3)
    flags = "--model", "auto", "--monotone", "body_mass_g=rising", "--feature", "body_mass_g"
    result = run("fit", penguins, "--target", "bill_length_mm", *flags, "--cv", 2)
    assert "never falls as body_mass_g rises" in " ".join(result.stdout.split())
