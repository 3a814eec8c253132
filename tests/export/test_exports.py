"""Every export, run for real on random models and awkward rows."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from runners import RUNNERS

NAMES = {
    "x": 'we"ird\nname',
    "n": "select",
    "c": "it's -- /* c */",
    "v": "grüße\\",
    "b": "flag?",
    "d": "day; DROP",
    "o": "size",
    "k": "t3",
}
WORDS = ["red", "O'Neil", 'a"b', "École", "x\ny", "Na", "back\\slash", "%s -- ?", "東京"]
EPOCH = datetime(1970, 1, 1)


def random_table(rng, rows, awkward=False):
    words = WORDS + (
        [" RED ", "ÉCOLE", "red\t", "never seen", "NA", " ", "na"] if awkward else ["Red "]
    )
    table = {
        "x": rng.normal(size=rows) * 10.0 ** rng.integers(-3, 3),
        "n": rng.integers(-3, 9, rows),
        "c": rng.choice(words, rows),
        "v": rng.choice(["a", "A", "a ", "b"], rows),
        "b": rng.random(rows) < 0.4,
        "d": [
            datetime(2020, 1, 1) + timedelta(hours=int(hours))
            for hours in rng.integers(900, size=rows)
        ],
        "o": rng.choice(["S", "M", "L", *["xl", "s"] * awkward], rows),
        "k": rng.choice([10, 20, 30, *[40] * awkward], rows),
    }
    frame = pl.DataFrame({NAMES[key]: values for key, values in table.items()})
    return frame.select(series.set(pl.Series(rng.random(rows) < 0.12), None) for series in frame)


def random_model(seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng, 70)
    model_class = [
        ll.Tree(),
        ll.Tree(splits="multiway"),
        ll.Linear(l2=0.01),
        ll.Tree(max_depth=7),
        ll.Linear(),
        ll.Lookup(),
        ll.Constant(),
    ][seed % 7]
    labels, loss = [
        (["it's", 'a "b"', "c\nd"], "log"), ([-1, 1], "log"), ([False, True], "squared"),
        ([0.5, 1.7, -3e5], "squared"), (["lo", "mid", "hi"], "absolute"),
    ][seed % 5]  # fmt: skip
    targets = ["y", "z"] if seed % 6 == 5 else ["y"]
    columns = {
        NAMES["o"]: ll.Ordinal(["S", "M", "L"]),
        NAMES["k"]: "categorical",
        NAMES["v"]: "verbatim",
    }
    if loss == "absolute":
        columns |= dict.fromkeys(targets, ll.Ordinal(labels))
    training = table.with_columns(**{name: rng.choice(labels, 70) for name in targets})
    optimizer = "greedy" if isinstance(model_class, ll.Tree) else "auto"
    model = ll.fit(training, targets, model_class, loss=loss, columns=columns, optimizer=optimizer)

    rows = [
        table,
        random_table(rng, 60, awkward=True),
        table.head(5).with_columns(pl.lit(np.nan).alias(NAMES["x"])),
    ]
    for node in model.describe().get("nodes", ()):
        if node.get("column") == NAMES["x"] and "threshold" in node:
            edges = np.nextafter(node["threshold"], [-np.inf, node["threshold"], np.inf]).tolist()
        elif node.get("column") == NAMES["d"] and "threshold" in node:
            edges = [
                datetime.fromisoformat(node["threshold"]) + timedelta(milliseconds=step)
                for step in (-1, 0, 1)
            ]
        else:
            continue
        rows += [table.with_columns(pl.lit(edge).alias(node["column"])) for edge in edges]
    return model, pl.concat(rows), labels if loss != "squared" or labels == [False, True] else None


every_runner = pytest.mark.parametrize("runner", RUNNERS)


@every_runner
@pytest.mark.parametrize("seed", range(35))
def test_an_export_agrees_with_the_model(seed, runner):
    model, rows, labels = random_model(seed)
    probabilities = labels is not None and "mid" not in labels
    answers = model.predict(rows).reshape(len(rows), -1).T
    by_class = (
        model.predict_proba(rows) if probabilities else [np.zeros((len(rows), 0))] * len(answers)
    )
    by_class = by_class if isinstance(by_class, list) else [by_class]

    found = iter(zip(*runner(model, rows, probabilities), strict=True))

    for answer, share in zip(answers, by_class, strict=True):
        assert list(next(found)) == (
            answer.tolist() if labels else pytest.approx(answer.tolist(), rel=1e-12, abs=1e-12)
        )
        for column in share.T:
            assert next(found) == pytest.approx(column, rel=0, abs=1e-12)
    assert next(found, None) is None


@every_runner
@pytest.mark.long
def test_thresholds_and_missing_values_are_exact(runner):
    rng = np.random.default_rng(0)
    for low in (
        0.1,
        1e-300,
        -1e300,
        *(rng.normal(size=12) * 10.0 ** rng.integers(-30, 30, 12)).tolist(),
    ):
        x = [low, np.nextafter(low, np.inf)]
        model = ll.fit({"x": x, "y": [0, 1]}, "y")
        assert [row[0] for row in runner(model, pl.DataFrame({"x": x}), False)] == [0, 1]
    model = ll.fit({"x": [0.1, 0.2], "y": [0, 1]}, "y")
    assert runner(model, pl.DataFrame({"x": [0.15]}), False)[0][0] == 0
    model = ll.fit({"x": [1, 2, 8, 9, None, None], "y": [0, 0, 1, 1, 0, 0]}, "y")
    assert [row[0] for row in runner(model, pl.DataFrame({"x": [None, 9.0]}), False)] == [0, 1]
