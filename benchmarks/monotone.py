"""Trees that keep directions, beside scikit-learn's with `monotonic_cst`."""

import time

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import leastloss as ll
from harness import geometric_mean, header, row, seconds
from held_out import FRESH_TABLES, table


def monotone_trees() -> None:
    """Training loss on the numeric columns. Each column gets a random direction, or none."""
    results: dict[int, list[tuple[float, bool, float]]] = {depth: [] for depth in (1, 2, 3, 4)}
    for package, name, target, dropped in FRESH_TABLES:
        frame = table(package, name, dropped).dropna()
        x, y = frame.drop(columns=target).select_dtypes("number"), frame[target]
        if x.empty or (y.dtype.kind not in "if" and y.nunique() > 2):
            continue
        signs = np.append(1, np.random.default_rng(0).choice([-1, 0, 1], x.shape[1] - 1))
        monotone = {
            one: "rising" if sign > 0 else "falling"
            for one, sign in zip(x, signs, strict=True)
            if sign
        }
        for depth, own in results.items():
            kind = DecisionTreeClassifier if y.nunique() == 2 else DecisionTreeRegressor
            predicted = (
                kind(max_depth=depth, monotonic_cst=signs, random_state=0).fit(x, y).predict(x)
            )
            theirs = np.mean(predicted != y if y.nunique() == 2 else np.square(predicted - y))
            start, tree = time.perf_counter(), ll.Tree(max_depth=depth, monotone=monotone)
            ours = ll.fit(frame, target, tree, features=list(x), threads=1).certificate
            own.append((ours.loss / theirs, ours.optimal, time.perf_counter() - start))
    header("depth", "tables", "ratio of losses", "worst ratio", "proved", "median time", "longest")
    for depth, own in results.items():
        ratios, proved, spent = zip(*own, strict=True)
        spread = f"{geometric_mean(ratios):.3f}", f"{max(ratios):.3f}"
        row(depth, len(own), *spread, sum(proved), seconds(np.median(spent)), seconds(max(spent)))


SECTIONS = (monotone_trees,)
