"""Scorecards beside optbinning, and risk scores beside FasterRisk."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import leastloss as ll
from additive import frame_of, held_out_loss, readable_tables
from harness import Work, geometric_mean, header, measure, row, seconds, times
from held_out import FRESH_TABLES, TUNING_TABLES, table

Case = tuple[str, pd.DataFrame, str]
_FASTERRISK = [
    Path(sys.prefix) / "fasterrisk" / "bin" / "python",
    Path(__file__).with_name("fasterrisk_peer.py"),
]


def _two_class_tables(tables: Any) -> Iterator[Case]:
    for package, name, target, dropped in tables:
        frame = table(package, name, dropped)
        if frame[target].nunique() == 2:
            yield name, frame, target


def _groups() -> dict[str, list[Case]]:
    """Defaults were chosen on the first two groups, among other tables, and not on the last."""
    readable = [
        (one["item"], frame_of(one), one["target"])
        for one in readable_tables()
        if one["loss"] == "log"
    ]
    known = {name for name, _, _ in readable}
    return {"reference": readable} | {
        group: [case for case in _two_class_tables(tables) if case[0] not in known]
        for group, tables in (("tuning", TUNING_TABLES), ("fresh", FRESH_TABLES))
    }


def _probabilities(model: ll.Model, test: pd.DataFrame) -> Any:
    return model.predict_proba(test)[:, np.argsort(model.classes)]


def _optbinning(train: pd.DataFrame, test: pd.DataFrame, target: str) -> Any:
    """Its default bins, and logistic regression on their weights of evidence."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    x = train.drop(columns=target)
    texts = [name for name in x if not pd.api.types.is_numeric_dtype(x[name])]
    as_objects = dict.fromkeys(texts, object)
    process = BinningProcess(list(x), categorical_variables=texts)
    card = Scorecard(process, LogisticRegression(max_iter=1000))
    is_last = train[target] == train[target].max()
    card.fit(x.astype(as_objects), is_last * 1, metric_missing="empirical")
    return card.predict_proba(test[list(x)].astype(as_objects))


def _yes_no_columns(train: pd.DataFrame, rows: pd.DataFrame) -> Any:
    """Steps at 32 quantiles, each category and each gap, with 5 training rows on both sides."""
    both, columns = pd.concat([train, rows]), []
    for name, own in train.items():
        if pd.api.types.is_numeric_dtype(own):
            cuts = np.unique(np.nanquantile(own, np.arange(1, 32) / 32, method="lower"))
            columns += [both[name] > cut for cut in cuts]
        else:
            columns += [both[name] == level for level in own.dropna().unique()]
        columns.append(both[name].isna())
    answers = np.column_stack(columns) * 1
    counts = answers[: len(train)].sum(axis=0)
    return answers[len(train) :, (counts >= 5) & (counts <= len(train) - 5)]


def _fasterrisk(train: pd.DataFrame, test: pd.DataFrame, target: str) -> tuple[Any, float]:
    """Its first score of five items, and the seconds for the search alone."""
    x, y = train.drop(columns=target), np.where(train[target] == train[target].max(), 1, -1)
    given = {"x": _yes_no_columns(x, x), "y": y, "test": _yes_no_columns(x, test[list(x)])}
    text = json.dumps({name: values.tolist() for name, values in given.items()})
    done = subprocess.run(_FASTERRISK, input=text, capture_output=True, text=True, check=True)
    risks, spent = json.loads(done.stdout)
    return np.column_stack([1 - np.array(risks), risks]), spent


def _scored(frame: pd.DataFrame, target: str, way: str) -> Work:
    """The work gives the held-out loss, the seconds spent fitting, and the most terms."""

    def run() -> tuple[float, float, int]:
        spent, terms = [], [0]

        def predict(train: pd.DataFrame, test: pd.DataFrame) -> Any:
            if way == "optbinning":
                return _optbinning(train, test, target)
            if way == "FasterRisk":
                probabilities, own = _fasterrisk(train, test, target)
                spent.append(own)
                return probabilities
            start = time.perf_counter()
            if way == "select":
                model = ll.select(train, target, up_to=ll.Scorecard()).best
            elif way == "fit":
                model = ll.fit(train, target, ll.Scorecard())
            else:
                model = ll.fit(train, target, ll.RiskScore(), optimizer=way)
            spent.append(time.perf_counter() - start)
            terms.append(model.describe().get("terms", 0))
            return _probabilities(model, test)

        return held_out_loss(frame, target, predict), sum(spent) / 3, max(terms)

    return run, lambda figures: figures


def scorecards() -> None:
    """Held-out log loss in three folds, to optbinning's."""
    header("table", "optbinning", "fit", "select", "most terms")
    for group, cases in _groups().items():
        ratios = []
        for name, frame, target in cases:
            theirs, *ours = (
                measure(_scored, frame, target, way).value
                for way in ("optbinning", "fit", "select")
            )
            ratios.append([one[0] / theirs[0] for one in ours])
            shown = (f"{one:.3f}" for one in ratios[-1])
            row(name, f"{theirs[0]:.4f}", *shown, max(one[2] for one in ours))
        means = (f"{geometric_mean(one):.3f}" for one in zip(*ratios, strict=True))
        row(f"{group}: geometric mean", "", *means, "")


def risk_scores() -> None:
    """Five items: held-out log loss in three folds to FasterRisk's, and the speed of one fit."""
    header("table", "FasterRisk", "its time", "local", "default", "local's speed-up")
    for group, cases in _groups().items():
        ratios = []
        for name, frame, target in cases:
            theirs, local, auto = (
                measure(_scored, frame, target, way).value
                for way in ("FasterRisk", "local", "auto")
            )
            ratios.append([local[0] / theirs[0], auto[0] / theirs[0], theirs[1] / local[1]])
            row(name, f"{theirs[0]:.4f}", seconds(theirs[1]), *_shown(*ratios[-1]))
        means = map(geometric_mean, zip(*ratios, strict=True))
        row(f"{group}: geometric mean", "", "", *_shown(*means))


def _shown(local: float, auto: float, speed: float) -> tuple[str, ...]:
    return f"{local:.3f}", f"{auto:.3f}", times(speed)


def _proof(kind: str) -> Work:
    rng = np.random.default_rng(0)
    common = rng.normal(size=(5000, 1)) * (3 if kind == "columns that move together" else 0)
    x = rng.normal(size=(5000, 20)) + common > rng.uniform(-1, 1, 20)
    effects = {
        "no signal": np.zeros(20),
        "equal effects": np.full(20, 0.5),
        "one column nearly decides": np.append(9, rng.normal(size=19) / 3),
    }.get(kind, rng.normal(size=20))
    score = x @ effects
    frame = pd.DataFrame(x * 1).add_prefix("x")
    frame["y"] = score - score.mean() > rng.logistic(size=5000)
    return lambda: ll.fit(frame, "y", ll.RiskScore()), lambda model: model.certificate.optimal


def risk_score_proofs() -> None:
    """The best score of up to five items, on 5,000 made-up rows of 20 yes/no columns."""
    header("table", "time", "proved")
    kinds = ("random effects", "equal effects", "no signal", "columns that move together")
    for kind in (*kinds, "one column nearly decides"):
        timing = measure(_proof, kind)
        row(kind, timing, "yes" if timing.value else "no")


SECTIONS = (scorecards, risk_scores, risk_score_proofs)
