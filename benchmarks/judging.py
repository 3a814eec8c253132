"""The speed of the metrics, and how often the intervals hold the truth."""

import math

import numpy as np
import polars as pl
from scipy import special, stats

import leastloss as ll
from harness import Work, agree, header, measure, row, times


def events(rng: np.random.Generator, rows: int, share: float, gap: float) -> pl.DataFrame:
    """Normal scores, `gap` apart, as the true probabilities."""
    y = rng.random(rows) < share
    odds = special.logit(share) + gap * (rng.normal(gap * y) - gap / 2)
    return pl.DataFrame({"p": special.expit(odds), "y": y, "w": rng.gamma(2, 0.5, rows)})


def ours(weights: str | None) -> Work:
    table = events(np.random.default_rng(0), 10_000_000, 0.2, 1)
    model = ll.fit(table.head(1000), "y", ll.Formula("p"), weights=weights)
    return lambda: ll.evaluate(model, table), lambda found: found.metrics["auc"]


def scikit_learn(weights: str | None) -> Work:
    from sklearn.metrics import roc_auc_score

    y, p, w = (
        one.to_numpy()
        for one in events(np.random.default_rng(0), 10_000_000, 0.2, 1)["y", "p", "w"]
    )
    return lambda: roc_auc_score(y, p, sample_weight=w if weights else None), float


def metrics() -> None:
    """All of `evaluate` on 10,000,000 rows, beside roc_auc_score alone."""
    header("weights", "leastloss", "scikit-learn", "ratio")
    for weights in (None, "w"):
        own, theirs = measure(ours, weights), measure(scikit_learn, weights)
        agree(own.value, theirs.value, "the AUC")
        row("yes" if weights else "no", own, theirs, times(own.seconds / theirs.seconds))


def coverage() -> None:
    """2,000 draws for each AUC; 100 for each model of a number, each tried on 2,000 new rows."""
    rng = np.random.default_rng(0)
    header("rows", "events", "true AUC", "inside the 95% interval")
    for rows, share, gap in (
        (60, 0.4, 1),
        (200, 0.3, 1),
        (200, 0.3, 2.3),
        (1000, 0.03, 1.5),
        (5000, 0.2, 0.5),
    ):
        model = ll.fit(events(rng, rows, share, gap), "y", ll.Formula("p"))
        found = [ll.evaluate(model, events(rng, rows, share, gap)).intervals for _ in range(2000)]
        truth = stats.norm.cdf(gap / math.sqrt(2))
        inside = np.mean([one["auc"][0] <= truth <= one["auc"][1] for one in found])
        row(rows, f"{share:.0%}", f"{truth:.2f}", f"{inside:.1%}")
    noises = {
        "normal": lambda x: rng.normal(size=len(x)),
        "lognormal": lambda x: rng.lognormal(size=len(x)),
        "exponential, growing with x": lambda x: (0.2 + x) * rng.exponential(size=len(x)),
    }
    print()
    header("errors", "rows", "inside the 90% interval", "lowest third of x", "highest third")
    for name, noise in noises.items():
        for rows in (100, 1000):
            reached = []
            for _ in range(100):
                x = rng.uniform(0, 6, rows + 2000)
                table = pl.DataFrame({"x": x, "y": 3 * x + noise(x)})
                model, new = ll.select(table.head(rows), "y", [ll.Linear()]), table.tail(2000)
                inside = new["y"].is_between(*map(pl.Series, model.predict_interval(new).T))
                ends = (inside.filter(one).mean() for one in (new["x"] < 2, new["x"] > 4))
                reached.append([inside.mean(), *ends])
            row(name, rows, *(f"{one:.1%}" for one in np.mean(reached, axis=0)))


SECTIONS = (metrics, coverage)
