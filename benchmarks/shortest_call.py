"""`ll.fit(table, target)` with no other argument, beside a tuned LightGBM and EBM."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import leastloss as ll
from additive import frame_of, held_out_loss, readable_tables
from harness import Work, data_folder, geometric_mean, header, measure, row, seconds, times
from held_out import table

# No default was chosen on these. The lists were fixed before their first run, and must be neither
# edited to improve a figure nor used for tuning. Package, table, target, and dropped columns.
_OTHER_TABLES = (
    ("AER", "CPS1988", "wage", ()),
    ("AER", "HealthInsurance", "insurance", ()),
    ("carData", "Arrests", "released", ()),
    ("Ecdat", "Males", "wage", ("nr",)),
    ("ggplot2", "txhousing", "median", ("volume",)),
    ("modeldata", "hpc_data", "class", ()),
    ("modeldata", "stackoverflow", "Salary", ()),
    ("modeldata", "wa_churn", "churn", ()),
    ("openintro", "email", "spam", ()),
    ("survival", "flchain", "death", ("futime", "chapter")),
)
_OTHER_FILES = {"grid": "squared", "htru": "log", "page": "log"}

Case = tuple[str, pd.DataFrame, str, bool]  # Name, table, target, and whether that holds classes.


def _hard_cases() -> Iterator[Case]:
    for entry in json.loads((data_folder() / "hard" / "tables.json").read_text()):
        if "file" in entry:
            frame = pd.read_csv(data_folder() / entry["file"]).drop(columns=entry["drop"])
        else:
            frame = frame_of(entry)
        yield entry["name"], frame, entry["target"], entry["loss"] == "log"


def _other_cases() -> Iterator[Case]:
    for package, name, target, dropped in _OTHER_TABLES:
        frame = table(package, name, dropped)
        yield name, frame, target, frame[target].nunique() <= 4
    for name, loss in _OTHER_FILES.items():
        yield name, pd.read_csv(data_folder() / "trees" / f"{name}.csv.gz"), "y", loss == "log"


def _tuned_lightgbm(train: pd.DataFrame, target: str, has_classes: bool) -> Any:
    """Its leaves and rounds are chosen on the last fifth of the rows, and it is then refitted."""
    import lightgbm

    x, y, cut = train.drop(columns=target), train[target], len(train) * 4 // 5
    kind = lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor
    settings, tried = {"learning_rate": 0.05, "verbose": -1, "n_jobs": 1}, []
    for leaves in (4, 8, 31):
        model = kind(num_leaves=leaves, n_estimators=2000, **settings)
        stop = lightgbm.early_stopping(50, verbose=False)
        model.fit(x[:cut], y[:cut], eval_set=[(x[cut:], y[cut:])], callbacks=[stop])
        tried.append((*model.best_score_["valid_0"].values(), leaves, model.best_iteration_))
    _, leaves, rounds = min(tried)
    return kind(num_leaves=leaves, n_estimators=rounds, **settings).fit(x, y)


def _ebm(train: pd.DataFrame, target: str, has_classes: bool) -> Any:
    """Its defaults, pairs included, but two outer bags for fourteen."""
    from interpret import glassbox

    kind = getattr(glassbox, f"ExplainableBoosting{'Classifier' if has_classes else 'Regressor'}")
    return kind(outer_bags=2, n_jobs=1).fit(train.drop(columns=target), train[target])


# By name: how a peer is fitted, and how many numbers its predictions are added up from.
_PEERS = {
    "LightGBM": (
        _tuned_lightgbm,
        lambda model: sum(one["num_leaves"] for one in model.booster_.dump_model()["tree_info"]),
    ),
    "EBM": (_ebm, lambda model: sum(len(np.unique(one)) for one in model.term_scores_)),
}


def _loss(model: Any, x: pd.DataFrame, y: pd.Series, classes: Any) -> float:
    if classes is None:
        return float(np.mean(np.square(y - model.predict(x))))
    own = model.predict_proba(x)[np.arange(len(y)), [list(classes).index(one) for one in y]]
    return float(-np.log(np.maximum(own, 1e-15)).mean())


def _timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result, and the processor time that it took on one thread."""
    with threadpool_limits(1):
        started = time.process_time()
        return work(*arguments, **options), time.process_time() - started


def _beside(peers: Sequence[str], cases: Iterable[Case], **options: Any) -> None:
    each = ("loss, to {}'s", "time, to {}'s", "{}'s size")
    header("table", "chosen", "terms", "CPU time", *(b.format(a) for a in peers for b in each))
    figures = []
    for name, whole, target, has_classes in cases:
        frame = whole.dropna(subset=[target])
        frame = frame.sample(min(len(frame), 15_000), random_state=0)
        if has_classes:
            frame[target] = frame[target].astype(str)
        texts = frame.drop(columns=target).select_dtypes(exclude=["number", "bool"])
        coded, cut = frame.astype(dict.fromkeys(texts, "category")), len(frame) * 2 // 3
        kinds = {target: "verbatim"} if has_classes else {}  # Some classes are coded as numbers.
        model, ours = _timed(ll.fit, frame[:cut], target, columns=kinds, threads=1, **options)
        y, x = frame[target][cut:], coded[cut:].drop(columns=target)
        own = _loss(model, frame[cut:], y, model.classes if has_classes else None)
        figures.append([model.describe()["terms"], ours])
        for fit, size_of in map(_PEERS.get, peers):
            peer, theirs = _timed(fit, coded[:cut], target, has_classes)
            loss = _loss(peer, x, y, peer.classes_ if has_classes else None)
            figures[-1] += own / loss, ours / theirs, size_of(peer)
        choice = model._record.choice
        row(name, choice.standings[choice.chosen].kind.replace(" model", ""), *_shown(figures[-1]))
    is_size = [True, False, *(False, False, True) * len(peers)]
    columns = zip(is_size, np.transpose(figures), strict=True)
    means = [np.median(one) if by_median else geometric_mean(one) for by_median, one in columns]
    row("geometric mean, or median size", "", *_shown(means))


def _shown(figures: Sequence[float]) -> list[str]:
    terms, spent, *others = figures
    cells = [f"{terms:.0f}", seconds(spent)]
    for loss, slower, size in np.reshape(others, (-1, 3)):
        cells += f"{loss:.3f}", times(slower), f"{size:,.0f}"
    return cells


def shortest_call() -> None:
    """Twelve tables with interactions, on which the defaults were tuned."""
    _beside(["LightGBM", "EBM"], _hard_cases())


def shortest_call_in_60_terms() -> None:
    """The same with `max_terms=60`."""
    _beside(["LightGBM"], _hard_cases(), max_terms=60)


def shortest_call_elsewhere() -> None:
    """Thirteen tables of over 3,000 rows, on which nothing was tuned."""
    _beside(["LightGBM"], _other_cases())


def shortest_call_on_readable() -> None:
    """Eight tables in three folds, beside LightGBM's stored losses."""
    header("table", "loss, to LightGBM's")
    ratios = []
    for entry in readable_tables():

        def predict(train: pd.DataFrame, test: pd.DataFrame, entry: Any = entry) -> Any:
            model = ll.fit(train, entry["target"], threads=1)
            if entry["loss"] == "squared":
                return model.predict(test)
            return model.predict_proba(test)[:, np.argsort(model.classes)]

        loss = held_out_loss(frame_of(entry), entry["target"], predict)
        ratios.append(loss / entry["peers"]["lightgbm"])
        row(entry["item"], f"{ratios[-1]:.3f}")
    row("geometric mean", f"{geometric_mean(ratios):.3f}")


def _made_up(rows: int, columns: int, signal: float, has_classes: bool, seed: int) -> pd.DataFrame:
    """Normal columns, of which five have shapes or a product that `signal` scales."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(columns, rows))
    score = signal * (x[0] + np.abs(x[1]) - 0.8 + np.sin(2 * x[2]) + (x[3] > 0) * x[4])
    y = score > rng.logistic(size=rows) if has_classes else score + rng.normal(size=rows)
    return pd.DataFrame({**{f"x{at}": own for at, own in enumerate(x)}, "y": y})


def shortest_call_optimism() -> None:
    """The reported held-out loss over that on 20,000 new rows, for 10 made-up tables a line."""
    header("signal", "target", "rows", "reported over true", "constant kept")
    for signal, name in ((0.0, "none"), (0.15, "weak")):
        for has_classes in (False, True):
            new = _made_up(20_000, 10, signal, has_classes, 1000)
            for rows in (300, 2400):
                ratios, constants = [], 0
                for seed in range(10):
                    model = ll.fit(_made_up(rows, 10, signal, has_classes, seed), "y", threads=1)
                    true = _loss(model, new, new["y"], model.classes if has_classes else None)
                    ratios.append(model.held_out.loss / true)
                    constants += model.describe()["terms"] == 0
                target = "classes" if has_classes else "number"
                row(name, target, f"{rows:,}", f"{np.mean(ratios):.3f}", f"{constants} of 10")


def _large(rows: int, has_classes: bool, is_ours: bool) -> Work:
    frame, new = (_made_up(size, 20, 1.0, has_classes, size) for size in (rows, 200_000))

    def fitted() -> Any:
        if is_ours:
            return ll.fit(frame, "y", threads=1)
        return _tuned_lightgbm(frame, "y", has_classes)

    classes = [False, True] if has_classes else None
    return fitted, lambda model: _loss(model, new.drop(columns="y"), new["y"], classes)


def shortest_call_on_a_million() -> None:
    """1,000,000 made-up rows of 20 columns. Memory is the extra peak, over the table's size."""
    header("target", "time", "LightGBM", "ratio", "memory", "loss, to a tenth's", "to LightGBM's")
    for has_classes in (False, True):
        ours, tenth, theirs = (
            measure(_large, rows, has_classes, is_ours)
            for rows, is_ours in ((1_000_000, True), (100_000, True), (1_000_000, False))
        )
        row(
            "classes" if has_classes else "number",
            ours,
            theirs,
            times(ours.seconds / theirs.seconds),
            times(ours.extra_bytes / 160e6),
            f"{ours.value / tenth.value:.4f}",
            f"{ours.value / theirs.value:.4f}",
        )


SECTIONS = (
    shortest_call,
    shortest_call_in_60_terms,
    shortest_call_elsewhere,
    shortest_call_on_readable,
    shortest_call_optimism,
    shortest_call_on_a_million,
)
