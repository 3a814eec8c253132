"""Scorecards beside optbinning, and risk scores beside FasterRisk."""

import itertools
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
                model = ll.fit(train, target, ll.RiskScore(shrinkage=0), optimizer=way)
            spent.append(time.perf_counter() - start)
            terms.append(model.describe().get("terms", 0))
            return _probabilities(model, test)

        return held_out_loss(frame, target, predict), sum(spent) / 3, max(terms)

    return run, lambda figures: figures


def scorecards() -> None:
    """Held-out log loss in three folds, to optbinning's, on tables that nothing was tuned on."""
    _beside_optbinning("fresh")


def scorecards_when_tuning() -> None:
    """The same on the tables that the defaults were chosen on."""
    _beside_optbinning("reference", "tuning")


def _beside_optbinning(*groups: str) -> None:
    header("table", "optbinning", "fit", "select", "most terms")
    for group, cases in ((one, _groups()[one]) for one in groups):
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
    """Five items: held-out log loss to FasterRisk's, and the speed. Neither is shrunk."""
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


_NEW_ROWS = 4000
_SIGNALS = {"weak": 0.6, "moderate": 1.1, "strong": 2.0}  # The true score's standard deviation.


def _made_up(rng: Any, rows: int, columns: int, signal: str, events: float, timed: bool) -> Any:
    """Training rows and new ones. Columns may be correlated or noise, and a third are yes/no."""
    count = rows + _NEW_ROWS
    x = rng.normal(size=(count, columns)) + rng.choice([0, 0.6]) * rng.normal(size=(count, 1))
    x[:, ::3] = x[:, ::3] > rng.uniform(-1, 1, x[0, ::3].shape)
    is_used = rng.permutation(columns) < rng.integers(2, columns + 1)
    score = x / x.std(axis=0) @ (rng.normal(size=columns) * is_used)
    score *= _SIGNALS[signal] / score.std()
    frame = pd.DataFrame(x.round(2)).add_prefix("x")
    if timed:
        # Log hazards are scaled so that they tell rows apart about as well as the log odds do.
        times, ends = rng.exponential(size=count) / np.exp(0.75 * score), rng.uniform(1, 3, count)
        ends *= np.quantile(times / ends, events)
        frame["t"], frame["y"] = np.minimum(times, ends), times <= ends
    else:
        latent = score + rng.logistic(size=count)
        frame["y"] = latent > np.quantile(latent, 1 - events)
    return frame[:rows], frame[rows:]


def _on_new_rows(model: ll.Model, new: pd.DataFrame) -> tuple[float, float, float]:
    """The calibration slope, the loss, and the mean predicted risk less the true one."""
    from scipy.optimize import minimize

    y, about = new["y"].to_numpy(), model.describe()
    if "t" in new:
        order, risks = np.argsort(-new["t"].to_numpy()), model.predict(new)
        scores, y = (about["slope"] * model.points(new))[order], y[order]
        is_early = new["t"].to_numpy()[order] <= about["survival"]["horizon"]
        actual = 1 - np.prod(1 - (y & is_early) / np.arange(1, len(y) + 1))

        def loss(line: Any) -> float:
            return float(
                np.mean(y * (np.logaddexp.accumulate(line[1] * scores) - line[1] * scores))
            )
    else:
        risks, actual = model.predict_proba(new)[:, 1], y.mean()
        scores = np.log(risks / (1 - risks))

        def loss(line: Any) -> float:
            return float(np.logaddexp(0, (1 - 2 * y) * (line[0] + line[1] * scores)).mean())

    slope = minimize(loss, [0, 1], tol=1e-7).x[1] if np.ptp(scores) else 0.0
    return slope, loss([0, 1]), risks.mean() - actual


def risk_score_calibration(repeats: int = 2) -> None:
    """Calibration slopes on new rows of five-item scores, by local search on small made-up tables.

    Every fit counts. One that gives all rows the same risk counts as a slope of 0.
    """
    header("tables", "fits", "unshrunk", "default", "median", "loss change", "mean risk", "time")
    cases = list(itertools.product((100, 250, 500), (5, 10, 20), _SIGNALS, (0.1, 0.3, 0.5)))
    for kind in ("two classes", "survival"):
        rng, found = np.random.default_rng(2024), []
        target = ll.Survival("t", "y") if kind == "survival" else "y"
        for case in cases * repeats:
            train, new = _made_up(rng, *case, kind == "survival")
            found.append([])
            for shrinkage in (0, None):
                start = time.process_time()
                model = ll.fit(train, target, ll.RiskScore(shrinkage=shrinkage), optimizer="local")
                spent = time.process_time() - start
                found[-1].append((*_on_new_rows(model, new), spent))
        groups = {"all": (0, None)} | {f"{rows} rows": (0, rows) for rows in (100, 250, 500)}
        groups |= {f"{signal} signal": (2, signal) for signal in _SIGNALS}
        for name, (at, value) in groups.items():
            is_in = [value in (None, case[at]) for case in cases * repeats]
            chosen = np.array(found)[is_in]
            before, after = chosen.mean(axis=0)
            slopes = (f"{one:.2f}" for one in (before[0], after[0], np.median(chosen[:, 1, 0])))
            changes = f"{after[1] - before[1]:+.3f}", f"{after[2]:+.3f}"
            row(f"{kind}: {name}", len(chosen), *slopes, *changes, times(after[3] / before[3]))


SECTIONS = (
    scorecards,
    scorecards_when_tuning,
    risk_scores,
    risk_score_proofs,
    risk_score_calibration,
)
