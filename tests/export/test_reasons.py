"""Reason codes, from the model and from its SQL and Python."""

import functools

import numpy as np
import polars as pl
import pytest
from policies import FEATURES, awkward_rows, fitted, policies

import leastloss as ll
from runners import DATABASES, pmml_answers

MODELS = {
    "scorecard": lambda: fitted("bad", ll.Scorecard()),
    "risk score": lambda: fitted("bad", ll.RiskScore(max_items=2)),
    "linear": lambda: fitted("bad", ll.Linear(pairs=[("garage", "power")])),
    "rates": lambda: fitted("claims", ll.Linear(credibility=["home"]), False, exposure="years"),
    "additive": lambda: fitted("cost", ll.Additive(pairs=1, rules=4), False),
    "constant card": lambda: fitted("bad", ll.Scorecard(max_terms=0)),
}


@functools.cache
def model_called(name):
    return MODELS[name]()


@pytest.mark.parametrize("runner", DATABASES)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.long
def test_sql_gives_the_models_reasons(name, runner, monkeypatch):
    model, rows = model_called(name), awkward_rows()
    monkeypatch.setattr(ll, "export", functools.partial(ll.export, reasons=True))
    found = [[one for one in row[-4:] if one is not None] for row in runner(model, rows, False)]
    assert found == model.reasons(rows)


@pytest.mark.parametrize("name", MODELS)
def test_pmml_gives_the_models_reasons_and_no_more(name, monkeypatch):
    model, rows = model_called(name), awkward_rows()
    if name != "scorecard":  # It has them unasked.
        monkeypatch.setattr(ll, "export", functools.partial(ll.export, reasons=True))
    found = [[row[f"reason_{at}"] for at in range(1, 5)] for row in pmml_answers(model, rows)]
    assert found == [[*one, *[None] * (4 - len(one))] for one in model.reasons(rows)]
    assert name != "scorecard" or 3 in map(len, model.reasons(rows))


@pytest.mark.parametrize("name", MODELS)
def test_python_gives_the_models_reasons(name):
    model, rows = model_called(name), awkward_rows()
    exec(ll.export(model, "python", reasons=True), module := {})
    assert list(map(module["reasons"], rows.to_dicts())) == model.reasons(rows)


@pytest.mark.parametrize(
    "model_class",
    [
        ll.Linear(),
        ll.Linear(fixed={"power": 0.02}),
        ll.Additive(),
        ll.Additive(fixed={"power": 0.02, "garage": {True: 1}}),
    ],
)
@pytest.mark.long
def test_a_reason_is_what_a_column_adds_beyond_its_training_mean(model_class):
    model, table = fitted("bad", model_class), policies()

    def log_odds(rows):
        chances = model.predict_proba(rows)
        return np.log(chances[:, 0] / chances[:, 1])

    for row in table.head(6).to_dicts():
        # In a sum, giving every training row this row's value shows what that value adds.
        adds = {
            name: (
                log_odds(table.with_columns(pl.lit(row[name], table[name].dtype).alias(name)))
                - log_odds(table)
            ).mean()
            for name in FEATURES
        }
        expected = sorted(
            (name for name in adds if adds[name] > 1e-9), key=lambda name: -adds[name]
        )
        assert model.reasons(pl.DataFrame([row], table.schema), most=9) == [expected]


def test_what_has_no_reasons_says_so():
    for model in (fitted("bad", ll.Tree(max_depth=1)), fitted("grade", ll.Linear())):
        with pytest.raises(ll.InputError, match="give reasons"):
            ll.export(model, "sql", reasons=True)
    with pytest.raises(ll.InputError, match="SQL and Python"):
        ll.export(model_called("linear"), "onnx", reasons=True)
