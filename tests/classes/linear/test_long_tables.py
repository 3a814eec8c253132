"""Long tables, which are fitted by way of a sample, against statsmodels."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from distributed.protocol import pickle

import leastloss as ll
from leastloss import _native
from leastloss._classes.linear import design, likelihood
from leastloss._classes.linear.newton import Newton

ROWS, NAMES = 20_000, ["a", "far", "gaps", "flag"]
FAMILIES = {
    "log": ("log", sm.families.Binomial()),
    "poisson": ("poisson", sm.families.Poisson()),
    "gamma": ("gamma", sm.families.Gamma(sm.families.links.Log())),
    "tweedie": (ll.Tweedie(1.5), sm.families.Tweedie(var_power=1.5)),
}


@pytest.fixture(autouse=True)
def settled(monkeypatch):
    """Makes these tables count as long, and lists whether each try at one last pass succeeded."""
    monkeypatch.setattr(likelihood, "_SAMPLE_ROWS", 8000)
    monkeypatch.setattr(design, "_CACHED_CELLS", 50_000)
    outcomes, settle = [], Newton.settle

    def listed(*arguments):
        solution = settle(*arguments)
        outcomes.append(solution is not None)
        return solution

    monkeypatch.setattr(Newton, "settle", listed)
    return outcomes


def made_up(kind, seed, oddity=None):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, ROWS))
    flag = rng.random(ROWS) < (0.001 if oddity == "rare" else 0.3)
    known = rng.normal(size=ROWS) / 4
    scores = 0.5 * a - 0.3 * b + 0.2 * c + 0.4 * flag + known
    y = {
        "log": 1 * (scores + rng.logistic(size=ROWS) > 0),
        "poisson": rng.poisson(np.exp(scores)),
        "gamma": rng.gamma(3, np.exp(scores)),
        "tweedie": rng.gamma(rng.poisson(np.exp(scores)), 1.0),
        "classes": (np.outer(scores, [0, 1, -1]) + rng.gumbel(size=(ROWS, 3))).argmax(axis=1),
    }[kind]
    if oddity == "outliers":
        a[:3], y[:3] = [40, -60, 25], y[3:6]
    far = (1e9 if oddity == "far" else 100) + b
    columns = {"a": a, "far": far, "gaps": np.where(rng.random(ROWS) < 0.1, np.nan, c)}
    return pd.DataFrame(columns).assign(
        flag=1.0 * flag, known=known, site=np.arange(ROWS) % 200, y=y
    )


def matrix(table):
    """The terms in the model's order. Only the intercept differs, since `far` is centred."""
    gaps = table["gaps"]
    columns = table["a"], table["far"] - table["far"][0], gaps.fillna(gaps.mean()), gaps.isna()
    return np.column_stack([np.ones(ROWS), *columns, table["flag"]]).astype(float)


def check(kind, table, group=None):
    (loss, family), x = FAMILIES[kind], matrix(table)
    model = ll.fit(table, "y", ll.Linear(), loss=loss, features=NAMES, offset="known", group=group)
    peer = sm.GLM(table["y"].to_numpy(), x, family, offset=table["known"].to_numpy())
    plain = peer.fit(
        tol=1e-13, tol_criterion="params", maxiter=60, scale=None if kind == "log" else "X2"
    )
    rows, bread = (
        peer.score_obs(plain.params, scale=1),
        np.linalg.inv(peer.hessian(plain.params, scale=1, observed=True)),
    )
    factor = 1.0
    if group:
        rows = pd.DataFrame(rows).groupby(table[group]).sum().to_numpy()
        factor = 200 / 199 * (ROWS - 1) / (ROWS - x.shape[1])
    robust = np.sqrt(factor * np.square(rows @ bread).sum(axis=0))

    terms, least = model.to_table()[1:], plain.deviance / ROWS
    if kind == "log":  # statsmodels clips an outlier's probability.
        scores = x @ plain.params + table["known"]
        least = np.logaddexp(0, (1 - 2 * table["y"]) * scores).mean()
    assert terms["coefficient"].to_list() == pytest.approx(plain.params[1:], rel=1e-6)
    assert terms["standard_error"].to_list() == pytest.approx(plain.bse[1:], rel=1e-6)
    assert terms["robust_standard_error"].to_list() == pytest.approx(robust[1:], rel=1e-6)
    assert model.certificate.optimal and model.certificate.lower_bound <= least * (1 + 1e-14)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("group", [None, "site"])
@pytest.mark.parametrize("kind", FAMILIES)
@pytest.mark.long
def test_one_last_pass_gives_the_proof_and_the_errors(kind, group, seed, settled):
    check(kind, made_up(kind, seed), group)
    assert settled == [True]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("oddity", ["rare", "outliers", "far"])
@pytest.mark.parametrize("kind", ["log", "poisson"])
@pytest.mark.long
def test_what_a_sample_misses_costs_no_accuracy(kind, oddity, seed):
    check(kind, made_up(kind, seed, oddity))


def test_a_last_pass_far_from_the_optimum_is_not_trusted(monkeypatch, settled):
    monkeypatch.setattr("leastloss._classes.linear.approach.SETTLED", 1.0)
    check("log", made_up("log", 0))
    assert settled == [False]


@pytest.mark.parametrize("kind", ["log", "poisson"])
def test_a_table_in_parts_gets_the_same_fit_by_passes_that_can_be_sent(kind, settled, monkeypatch):
    fold, table = design.Design.fold, made_up(kind, 0)

    def sent(own, read, *rest):
        return fold(own, pickle.loads(pickle.dumps(read)), *rest)

    monkeypatch.setattr(design.Design, "fold", sent)
    whole, parts = (
        ll.fit(one, "y", ll.Linear(), loss=kind, features=NAMES).to_table()
        for one in (table, dd.from_pandas(table, 3))
    )
    assert settled == [True, True]
    for name in ("coefficient", "standard_error", "robust_standard_error"):
        assert parts[name].to_list() == pytest.approx(whole[name].to_list(), rel=1e-7)


def test_three_classes():
    table = made_up("classes", 0)
    model = ll.fit(table, "y", ll.Linear(), loss="log", features=NAMES)
    peer = sm.MNLogit(table["y"].to_numpy(), matrix(table)).fit(tol=1e-12, disp=False)
    terms = model.to_table().drop_nulls("standard_error")
    for name, values in {"coefficient": peer.params, "standard_error": peer.bse}.items():
        assert terms[name].to_numpy().reshape(2, -1)[:, 1:] == pytest.approx(
            values.T[:, 1:], rel=1e-6
        )


def test_separation_by_a_few_rows_is_found():
    table = made_up("log", 0, "rare")
    table.loc[table["flag"] == 1, "y"] = 1
    model = ll.fit(table, "y", ll.Linear(), loss="log", features=NAMES)
    assert any("separat" in note.code and "flag" in note.columns for note in model.notes)


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (127, 3), (129, 4), (256, 7), (1501, 21)])
@pytest.mark.parametrize("instruction_set", _native.instruction_sets())
def test_products_of_scaled_columns(rows, width, instruction_set):
    rng = np.random.default_rng(0)
    centres, factors, slopes = rng.normal(size=(3, width)) * [[1e9], [1], [1]]
    values, roots = rng.normal(size=(width, rows)) + centres[:, None], rng.random(rows)
    x = (values.T - centres) * factors
    columns = _native.ScaledColumns(list(values), centres, factors, instruction_set)
    scores, sums, gram = np.ones(rows), np.empty(width), np.empty((width, width))

    columns.add_scores(slopes, scores)
    assert scores.tolist() == sum((x * slopes).T, np.ones(rows)).tolist()  # In the same order.
    columns.sums(roots, sums)
    assert sums == pytest.approx(roots @ x, abs=1e-11)
    for given, weights in ((roots, roots**2), (None, 1)):
        columns.gram(given, gram.ravel())
        assert gram == pytest.approx(x.T * weights @ x, abs=1e-10)


@pytest.mark.parametrize("kind", ["log", "classes", "poisson"])
def test_recounts_by_block_and_baselines_by_class_are_those_of_the_rows(kind, monkeypatch):
    monkeypatch.setattr("leastloss._data.dataset._BLOCK_ROWS", 3001)
    monkeypatch.setattr("leastloss._classes.condensing._SAMPLE_ROWS", 1000)
    table, loss = made_up(kind, 0), kind.replace("classes", "log")
    model, y = ll.fit(table, "y", ll.Linear(), loss=loss, features=NAMES), table["y"].to_numpy()
    if loss == "log":
        own = -np.log(model.predict_proba(table)[np.arange(ROWS), y]).mean()
        shares = np.bincount(y) / ROWS
        baselines = {"log": -shares @ np.log(shares), "zero_one": 1 - shares.max()}
    else:
        deviance = FAMILIES[kind][1].deviance
        own = deviance(y, model.predict(table)) / ROWS
        baselines = {"poisson": deviance(y, np.full(ROWS, y.mean())) / ROWS}
    assert model.certificate.loss == pytest.approx(own, rel=1e-12)
    for name, value in baselines.items():
        assert model._record.baselines[name].training_loss == pytest.approx(value, rel=1e-12)


def test_the_text_shows_narrow_intervals_and_says_when_robust_errors_are_far_larger():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    plain, wild = (
        " ".join(str(ll.fit({"x": x, "y": y}, "y", ll.Linear(), loss="poisson")).split())
        for y in (
            rng.poisson(np.exp(5 + x / 2)),
            rng.poisson(np.exp(x / 2) * np.where(x > 2, rng.gamma(0.05, 20, ROWS), 1)),
        )
    )
    assert re.search(r"1\.65 1\.64\d to 1\.6[45]\d", plain) and "over twice" not in plain
    assert "For x, the robust error is over twice" in wild
