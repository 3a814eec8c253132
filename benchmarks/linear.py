"""Linear models beside their peers, on 20 made-up columns with heavy-tailed noise."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import leastloss as ll
from harness import Work, agree, header, measure, row, speed_up, times


def table(rows: int, loss: str) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20, rows)).T, columns=[f"x{at}" for at in range(20)])
    y = frame.to_numpy() @ rng.normal(size=20) / 2 + rng.standard_t(3, rows)
    return frame.assign(y=(y > 0) * 1 if loss == "log" else y)


def ours(rows: int, loss: str) -> Work:
    frame = table(rows, loss)
    ll.fit(frame.head(100), "y", ll.Linear(), loss=loss)  # Imports are not timed, for anyone.
    return lambda: ll.fit(frame, "y", ll.Linear(), loss=loss), lambda model: model.certificate


def scikit_learn(rows: int, loss: str) -> Work:
    from sklearn import linear_model, metrics

    frame = table(rows, loss)
    x, y = frame.drop(columns="y"), frame["y"]
    estimator, score = {
        "squared": (linear_model.LinearRegression(tol=0), metrics.mean_squared_error),
        "absolute": (linear_model.QuantileRegressor(alpha=0), metrics.mean_absolute_error),
        "log": (linear_model.LogisticRegression(C=np.inf), metrics.log_loss),
    }[loss]
    return lambda: estimator.fit(x, y), lambda fitted: score(
        y, fitted.predict_proba(x) if loss == "log" else fitted.predict(x)
    )


def statsmodels(rows: int, loss: str) -> Work:
    from statsmodels.api import QuantReg, add_constant

    frame = table(rows, loss)
    x, y = add_constant(frame.drop(columns="y")), frame["y"]
    return lambda: QuantReg(y, x).fit(), lambda fitted: float(fitted.resid.abs().mean())


def full_program(rows: int, loss: str) -> Work:
    from scipy.optimize import linprog

    frame = table(rows, loss)

    def solve() -> Any:
        x, y, ones = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy(), np.ones((rows, 1))
        limits = np.block([[x, ones, -ones], [-x, -ones, -ones]])
        return linprog(np.eye(22)[-1], limits, np.concatenate([y, -y]), bounds=(None, None))

    return solve, lambda result: result.fun


def linear() -> None:
    """The whole fit from a pandas frame. Memory is the extra peak, beside the numbers' own size."""
    _beside(
        ("squared", 1_000_000, "scikit-learn `LinearRegression`", scikit_learn),
        ("absolute", 10_000, "scikit-learn `QuantileRegressor`", scikit_learn),
        ("absolute", 1_000_000, "statsmodels `QuantReg`", statsmodels),
        ("worst_case", 100_000, "the full program in HiGHS", full_program),
    )


def logistic_regression() -> None:
    """The whole fit from a pandas frame. Ours includes the proof and the standard errors."""
    _beside(("log", 1_000_000, "scikit-learn lbfgs", scikit_learn))


def _beside(*cases: tuple[str, int, str, Callable[[int, str], Work]]) -> None:
    header("loss", "rows", "peer", "leastloss", "peer's time", "speed-up", "memory")
    for loss, rows, name, peer in cases:
        own, theirs = measure(ours, rows, loss), measure(peer, rows, loss)
        agree(own.value.loss, theirs.value, loss, 1e-5)
        proved = "" if own.value.optimal else " (not proved)"
        memory = times(own.extra_bytes / (rows * 21 * 8))
        row(loss, f"{rows:,}", name, f"{own}{proved}", theirs, speed_up(own, theirs), memory)


def _many_levels(loss: str) -> Work:
    frame = table(100_000, "squared")
    frame["shop"] = pd.Categorical(np.random.default_rng(1).integers(5_000, size=len(frame)))
    ll.fit(frame.head(100), "y", ll.Linear(), loss=loss)
    return lambda: ll.fit(frame, "y", ll.Linear(), loss=loss), lambda model: model.certificate


def many_levels() -> None:
    """100,000 rows with a column of 5,000 categories, which would be 4,000 MB as a dense matrix."""
    header("loss", "time", "extra memory", "proved")
    for loss in ("squared", "absolute"):
        timing = measure(_many_levels, loss)
        row(
            loss,
            timing,
            f"{timing.extra_bytes / 1e6:.0f} MB",
            "yes" if timing.value.optimal else "no",
        )


def _claims(variant: str) -> Work:
    rng, rows, areas = np.random.default_rng(0), 1_000_000, 10_000
    frame, sizes = table(rows, "squared").iloc[:, :5], rng.lognormal(0, 1, areas)
    area, years = rng.choice(areas, rows, p=sizes / sizes.sum()), rng.uniform(0.1, 1, rows)
    rates = np.exp(rng.normal(0, 0.3, areas)[area] + frame.to_numpy().sum(axis=1) / 10 - 1.5)
    frame = frame.assign(years=years, y=rng.poisson(rates * years))
    if variant != "without the column":
        frame["area"] = pd.Categorical(area)
    spec = ll.Linear(credibility=["area"] if variant == "with credibility" else None)

    def fit(rows: pd.DataFrame) -> ll.Model:
        return ll.fit(rows, "y", spec, loss="poisson", exposure="years")

    fit(frame.head(10_000))
    return lambda: fit(frame), lambda model: model.certificate


def credibility() -> None:
    """Poisson fits to 1,000,000 rows, of 5 numbers and a column of 10,000 areas."""
    header("fit", "time", "credibility's time over it", "proved")
    variants = "with credibility", "with the column, and no credibility", "without the column"
    timings = [measure(_claims, one) for one in variants]
    for variant, timing in zip(variants, timings, strict=True):
        ratio = times(timings[0].seconds / timing.seconds)
        row(variant, timing, ratio, "yes" if timing.value.optimal else "no")


def _overrun(case: str, loss: str) -> Work:
    rng = np.random.default_rng(0)
    rows, columns = {"2,000 x 2,000": (2_000, 2_000), "500 classes": (20_000, 9)}.get(
        case, (200_000, 5)
    )
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).rename(columns=str)
    y = frame["0"] + rng.normal(size=rows)
    for at, levels in enumerate(_CATEGORIES.get(case, ())):
        frame[f"c{at}"] = pd.Categorical(rng.integers(levels, size=rows))
    classes = 500 if case == "500 classes" else 2
    frame["y"] = pd.qcut(y, classes, labels=False) if loss in ("log", "zero_one") else y
    ll.fit(frame[["0", "y"]].head(100), "y", ll.Linear())
    return (
        lambda: ll.fit(frame, "y", ll.Linear(), loss=loss, time_limit=3),
        lambda model: model.certificate,
    )


_CATEGORIES = {"50,000 categories": (50_000,), "two columns of 10,000 categories": (10_000, 10_000)}


def time_limits() -> None:
    """The whole call, given a limit of 3 s. A star marks a fit that was proved in that time."""
    losses = ("squared", "absolute", "worst_case", "log", "zero_one")
    header("table", *losses)
    for case in ("500 classes", "2,000 x 2,000", *_CATEGORIES):
        timings = [
            measure(_overrun, case, loss) if case != "500 classes" or loss == "log" else None
            for loss in losses
        ]
        row(case, *(f"{one}{'*' * one.value.optimal}" if one else "" for one in timings))


SECTIONS = (linear, logistic_regression, many_levels, credibility, time_limits)
