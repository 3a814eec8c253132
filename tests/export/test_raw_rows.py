"""Exports of models with `Bands` and `Groups` take raw rows."""

import functools

import numpy as np
import pytest
from policies import COLUMNS, awkward_rows, fitted, policies

import leastloss as ll
from leastloss import _expression as ex
from leastloss._export.python import _Writer
from leastloss._model.unbinning import on_raw_values, with_raw_columns
from runners import RUNNERS

FORMULA = (
    "CASE WHEN age <= 25 THEN 1 WHEN NOT age > 60 AND home IN ('owner', 'parents') THEN 2 "
    "WHEN home NOT IN ('a*', '~') AND start > '2020-03-01' THEN 3 WHEN age IS NULL THEN 4 "
    "WHEN zone = 3 THEN 5 ELSE 6 END"
)
BINNED = list(COLUMNS)
MODELS = {
    "tree": lambda: fitted(
        "bad", ll.Tree(max_depth=8), features=BINNED, optimizer="greedy", loss="log"
    ),
    "multiway": lambda: fitted("cost", ll.Tree(splits="multiway"), optimizer="greedy"),
    "lookup": lambda: fitted("grade", ll.Lookup(), features=["age", "zone", "start"]),
    "linear": lambda: fitted("claims", ll.Linear(), exposure="years", offset="prior"),
    "banded exposure": lambda: ll.fit(
        policies(),
        "claims",
        ll.Linear(),
        features=["years"],
        exposure="years",
        columns={"years": ll.Bands([0.5])},
    ),
    "additive": lambda: fitted("cost", ll.Additive(pairs=2, rules=5)),
    "scorecard": lambda: fitted("bad", ll.Scorecard()),
    "risk score": lambda: fitted("bad", ll.RiskScore(max_items=3), features=BINNED),
    "formula": lambda: fitted("cost", ll.Formula(FORMULA)),
}


@functools.cache
def model_called(name):
    return MODELS[name]()


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.long
def test_an_export_takes_raw_rows(name, runner):
    model, rows = model_called(name), awkward_rows()
    has_classes = model.classes is not None

    found = list(zip(*runner(model, rows, has_classes), strict=True))

    expected = model.predict(rows).tolist()
    assert len(set(expected)) > 1
    assert list(found[0]) == (expected if has_classes else pytest.approx(expected, rel=1e-12))
    for at, chances in enumerate(model.predict_proba(rows).T if has_classes else (), 1):
        assert found[at] == pytest.approx(chances, abs=1e-12)


def test_a_formula_gives_the_same_with_bins_as_without():
    plain, rows = fitted("cost", ll.Formula(FORMULA), binned=False), awkward_rows()
    assert model_called("formula").predict(rows).tolist() == plain.predict(rows).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_any_nest_of_cases_is_rewritten_to_the_same_function(seed):
    rng, schema = np.random.default_rng(seed), model_called("linear")._record.schema
    columns = {0: "age", 3: "zone"}

    def condition():
        at, takes_gaps = int(rng.choice(list(columns))), bool(rng.integers(2))
        codes = tuple(np.flatnonzero(rng.random(len(schema.features[at].levels)) < 0.5).tolist())
        kinds = ex.Among(at, codes, takes_gaps), ex.AtMost(at, 1.5, takes_gaps), ex.Equals(at, 1.0)
        return [*kinds, ex.Missing(at)][rng.choice(4, p=[0.6, 0.2, 0.1, 0.1])]

    def part(depth):
        if not depth:
            return ex.Value(0, 9.0, 1.0, 2.0) if rng.random() < 0.3 else ex.Constant(rng.random())
        tests = (tuple(condition() for _ in range(rng.integers(1, 3))) for _ in range(3))
        return ex.Case(tuple((when, part(depth - 1)) for when in tests), part(depth - 1))

    def holds(test, code):
        if code is None or isinstance(test, ex.Missing):
            return code is None and getattr(test, "if_missing", isinstance(test, ex.Missing))
        if isinstance(test, ex.Among):
            return code in test.codes
        return code <= 1.5 if isinstance(test, ex.AtMost) else code == 1

    def value(part, codes):
        if isinstance(part, ex.Case):
            met = (
                then
                for when, then in part.branches
                if all(holds(one, codes[one.column]) for one in when)
            )
            return value(next(met, part.otherwise), codes)
        if isinstance(part, ex.Value):
            return 9.0 if codes[0] is None else (codes[0] - 1) / 2
        return part.value

    given = part(2)
    source = _Writer(with_raw_columns(schema))._number(
        on_raw_values(ex.Output(given), schema).value
    )
    exec(ll.export(model_called("linear"), "python"), module := {})
    code = compile(source, "case", "eval")
    for age, band in {25: 0, 26: 1, 40.5: 1, 60: 2, 61: 3, None: None}.items():
        for zone, group in {1: 0, 2: 0, 3: 1, 10: 2, None: None}.items():
            row = {"age": age, "zone": zone}
            assert eval(code, module, {"row": row}) == value(given, {0: band, 3: group})
