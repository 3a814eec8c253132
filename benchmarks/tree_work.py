"""Tree fits to be timed: ours and each peer's."""

import contextlib
from typing import Any

import numpy as np
import polars as pl

import leastloss as ll
from harness import Work, data_folder


def table(name: str) -> pl.DataFrame:
    """A reference table, or a made-up one named like "smooth-200000-20"."""
    if "-" not in name:
        return pl.read_csv(data_folder() / "trees" / f"{name}.csv.gz", infer_schema_length=None)
    kind, rows, columns = name.split("-")
    rng = np.random.default_rng(0)
    shape = (int(columns), int(rows))
    if kind in ("smooth", "numeric"):
        # Exact in float32, to which scikit-learn rounds.
        x = rng.integers(2**20, size=shape) / 2**18 - 2
    else:
        x = rng.integers(2 if kind == "binary" else 4, size=shape) * 1.0
    score = x[0] * x[1] + np.sin(3 * x[2]) + x[3] - x[4] * x[5] / 2 + rng.normal(size=shape[1])
    frame = pl.DataFrame({f"x{index}": values for index, values in enumerate(x)})
    if kind == "categorical":
        frame = frame.select(pl.all().cast(pl.Int8).cast(pl.String).cast(pl.Categorical))
    return frame.with_columns(y=score if kind == "numeric" else (score > np.median(score)) * 1)


def arrays(name: str) -> tuple[Any, Any]:
    frame = table(name)
    x = frame.drop("y")
    x = x.to_dummies() if name.startswith("categorical") else x
    return np.ascontiguousarray(x.to_numpy(), dtype=np.float64), frame["y"].to_numpy()


def ours(name: str, tree: ll.Tree, options: dict[str, Any]) -> Work:
    frame = table(name)
    options = {"loss": "zero_one", "optimizer": "exact", "threads": 1} | options
    return lambda: ll.fit(frame, "y", tree, **options), lambda model: (
        model.certificate,
        model.describe(),
    )


def _fitted(estimator: Any, x: Any, y: Any) -> Any:
    estimator.fit(x, y)  # Not every peer returns itself.
    return estimator


def _classifier(make: Any, x: Any, y: Any) -> Work:
    return lambda: _fitted(make(), x, y), lambda fitted: int((fitted.predict(x) != y).sum())


def contree(name: str, depth: int) -> Work:
    from pycontree import ConTree

    return _classifier(lambda: ConTree(max_depth=depth), *arrays(name))


def pytrees(name: str, depth: int, seconds: float) -> Work:
    from pytrees import ConTreeClassifier

    options = {"max_time": seconds, "use_lds": True, "sort_by_heuristic": True}
    return _classifier(lambda: ConTreeClassifier(max_depth=depth, **options), *arrays(name))


def streed_classifier(name: str, depth: int) -> Work:
    from pystreed import STreeDClassifier

    x, y = arrays(name)
    return _classifier(lambda: STreeDClassifier(max_depth=depth), x.astype(np.int32), y)


def streed_regressor(name: str, depth: int) -> Work:
    from pystreed import STreeDRegressor

    x, y = arrays(name)
    tests = np.hstack([column[:, None] <= np.unique(column)[:-1] for column in x.T]).astype(
        np.int32
    )
    return (
        lambda: _fitted(STreeDRegressor(max_depth=depth, cost_complexity=0), tests, y),
        lambda fitted: float(((fitted.predict(tests) - y) ** 2).sum()),
    )


def imodels(name: str, penalty: float, seconds: float) -> Work:
    from imodels import FastSmallTreeClassifier

    x, y = arrays(name)
    with contextlib.redirect_stdout(None):  # Its compiler runs, and says so, on first use.
        FastSmallTreeClassifier().fit(x[::50, :2], y[::50])
    return (
        lambda: FastSmallTreeClassifier(regularization=penalty, time_limit=seconds).fit(x, y),
        lambda fitted: (bool(fitted.optimal_), float(fitted.objective_)),
    )


def scikit_learn(name: str, depth: int) -> Work:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    x, y = arrays(name)
    if name.startswith("numeric"):
        regressor = DecisionTreeRegressor(max_depth=depth, random_state=0)
        return lambda: regressor.fit(x, y), lambda fitted: float(
            ((fitted.predict(x) - y) ** 2).sum()
        )
    return _classifier(
        lambda: DecisionTreeClassifier(criterion="entropy", max_depth=depth, random_state=0), x, y
    )


def lightgbm(name: str, depth: int) -> Work:
    import lightgbm

    x, y = arrays(name)
    options = {
        "objective": "regression", "max_depth": depth, "num_leaves": 2**depth, "learning_rate": 1,
        "min_data_in_leaf": 1, "num_threads": 1, "force_col_wise": True, "verbose": -1,
    }  # fmt: skip
    return (
        lambda: lightgbm.train(options, lightgbm.Dataset(x, y), num_boost_round=1),
        lambda fitted: float(((fitted.predict(x) - y) ** 2).sum()),
    )


def our_predict(name: str, depth: int) -> Work:
    frame = table(name)
    model = ll.fit(frame.head(100_000), "y", ll.Tree(max_depth=depth), optimizer="greedy")
    return lambda: model.predict(frame), len


def scikit_learn_predict(name: str, depth: int) -> Work:
    from sklearn.tree import DecisionTreeRegressor

    x, y = arrays(name)
    fitted = DecisionTreeRegressor(max_depth=depth).fit(x[:100_000], y[:100_000])
    return lambda: fitted.predict(x), len
