"""What must not change a fit, for every class and loss: the scale of the weights, the way that
copies are written, and how a record's exposure is divided."""

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from conformance import example_of, serves
from leastloss._classes.table import MODEL_CLASSES
from leastloss._losses.table import resolve_loss
from problems import LOSSES as PLAIN_LOSSES
from problems import ON_CLASSES, loss_argument

LOSSES = {name: loss_argument(name) for name in PLAIN_LOSSES} | {
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": ll.Tweedie(1.5),
}
CLASSES = {
    "leaf sizes": ll.Tree(max_depth=2, min_leaf_rows=9),
    "smoothed": ll.Tree(max_depth=2, smoothing=1),
    "monotone": ll.Tree(max_depth=2, min_leaf_rows=6, monotone={"x": "rising"}),
    "binned": ll.Tree(max_depth=2, bins=4),
    "penalized": ll.Linear(l1=0.01),
    "fixed penalty": ll.Additive(l1=0.02),
}


def class_named(name, loss):
    if name in CLASSES:
        return CLASSES[name]
    return ll.Tree(max_depth=2) if name == "tree" else example_of(name, resolve_loss(LOSSES[loss]))


def can_fit(name, loss):
    criterion = resolve_loss(LOSSES[loss])
    is_refused = {
        "smoothed": not criterion.smooths,
        "monotone": criterion.is_maximum,
        "penalized": criterion.is_maximum or loss in ("zero_one", "costs"),
    }
    return serves(class_named(name, loss), criterion) and not is_refused.get(name)


PAIRS = [(one, loss) for one in [*MODEL_CLASSES, *CLASSES] for loss in LOSSES if can_fit(one, loss)]


def table_of(seed, loss, rows=60):
    rng = np.random.default_rng([seed, list(LOSSES).index(loss)])
    x, kind = rng.normal(size=rows).round(1), rng.choice(["p", "q", "r"], rows)
    years, score = rng.uniform(0.1, 2, rows), x + (kind == "p")
    y = {
        "poisson": rng.poisson(years * np.exp(score)),
        "gamma": years * rng.gamma(2, np.exp(score / 2)),
        "tweedie": rng.gamma(rng.poisson(years * np.exp(score / 2)), 50),
    }.get(loss, score + rng.normal(size=rows))
    if loss in ON_CLASSES:
        y = np.where(y > 0.7, "b", "a")
    weights, copies = rng.uniform(0.2, 4, rows), rng.integers(1, 4, rows)
    return pl.DataFrame({"x": x, "kind": kind, "y": y, "years": years, "w": weights, "n": copies})


def fit(table, name, loss, **roles):
    model_class = class_named(name, loss)
    return ll.fit(table, "y", model_class, loss=LOSSES[loss], features=["x", "kind"], **roles)


def check_alike(one, other, table, loss, with_errors=True):
    """Under the losses with ties among their best models, the objective must agree."""
    if loss in ("zero_one", "costs", "absolute", "quantile", "worst_case"):
        assert one.certificate.objective == pytest.approx(other.certificate.objective, rel=1e-6)
        return
    predict = ll.Model.predict_proba if loss == "log" else ll.Model.predict
    assert predict(one, table) == pytest.approx(predict(other, table), rel=1e-4, abs=1e-9)
    for name in ("standard_error", "robust_standard_error") * with_errors:
        tables = [model.to_table().to_dict(as_series=False) for model in (one, other)]
        errors = [np.array(table.get(name, []), float) for table in tables]
        assert errors[0] == pytest.approx(errors[1], rel=1e-5, nan_ok=True)


@pytest.mark.parametrize(("name", "loss"), PAIRS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_scaling_the_weights_changes_nothing(seed, name, loss):
    table = table_of(seed, loss)
    table = table.with_columns(w="n") if seed == 1 else table  # Whole weights are no different.
    scaled = table.with_columns(pl.col("w") * [1e-4, 18.001, 1e6][seed])
    one, other = (fit(rows, name, loss, weights="w") for rows in (table, scaled))
    check_alike(one, other, table, loss)
    assert one.certificate.objective == pytest.approx(other.certificate.objective, rel=1e-6)


@pytest.mark.parametrize(("name", "loss"), PAIRS)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_copies_give_the_expanded_tables_fit_and_errors(seed, name, loss):
    table, roles = table_of(seed, loss), {"weights": "w"} if seed else {}
    expanded = table[np.repeat(np.arange(len(table)), table["n"])]
    one, other = fit(table, name, loss, copies="n", **roles), fit(expanded, name, loss, **roles)
    check_alike(one, other, table, loss)
    if one.certificate.loss == pytest.approx(other.certificate.loss):
        assert str(one).splitlines()[0].endswith(f"{len(expanded)} rows")


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize(
    "name", ["constant", "lookup", "tree", "binned", "linear", "penalized", "fixed penalty"]
)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_splitting_a_records_exposure_changes_nothing(seed, name, loss):
    """Settings that count rows, such as a least leaf size, do see the extra rows."""
    table, rng = table_of(seed, loss, 300), np.random.default_rng(seed)
    time, amount = rng.uniform(0.02, 0.98, (2, 100))
    first, second = (
        table[:100].with_columns(pl.col("years") * one, pl.col("y") * other)
        for one, other in [(time, amount), (1 - time, 1 - amount)]
    )
    split = pl.concat([first, second, table[100:]], how="vertical_relaxed")
    one, other = (fit(rows, name, loss, exposure="years") for rows in (table, split))
    check_alike(one, other, table, loss, with_errors=False)
