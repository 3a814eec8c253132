"""The calibration table of an event: its predicted and actual rates by decile."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from leastloss._arrays import Floats
from leastloss._metrics.deciles import Bands
from leastloss._metrics.measures import Measure, wilson_interval
from leastloss._metrics.ranking import Ranking, joint_error

_FIGURES = "low", "high", "rows", "events", "predicted", "actual", "actual_low", "actual_high"
_SCHEMA = {"group": pl.Int64, **dict.fromkeys(_FIGURES, pl.Float64)}


def event_calibration(folds: Sequence[Ranking]) -> pl.DataFrame:
    """A row for each of the `Bands`, lowest risks first."""
    bands = Bands(*(one[::-1] for one in Bands.of_rankings(folds)))
    edges = np.append(0, np.cumsum(bands.sizes)) / bands.sizes.sum()
    rows, coarse = [], [one.coarse for one in folds]
    for at, (low, high, size, events, expected) in enumerate(zip(*bands, strict=True)):
        shares = [_shares_between(one, edges[at], edges[at + 1]) for one in coarse]
        rate = _rate(coarse, shares, float(events / size), float(size))
        own = low, high, size, events, expected / size, rate.value, rate.low, rate.high
        rows.append((at + 1, *own))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _shares_between(fold: Ranking, start: float, end: float) -> Floats:
    """How much of each probability's weight lies between two quantiles of the fold."""
    running = np.append(0, np.cumsum(fold.weights.sum(axis=0)))
    inside = np.diff(running.clip(start * running[-1], end * running[-1]))
    return np.asarray(inside / np.where(np.diff(running) > 0, np.diff(running), 1))


def _rate(folds: Sequence[Ranking], shares: Sequence[Floats], rate: float, size: float) -> Measure:
    """A band's event rate with Wilson's interval, which allows for weights and clusters."""

    def error(by_outcome: Floats) -> float:
        influences = [np.outer(by_outcome, own) / size for own in shares]
        pairs = zip(folds, influences, strict=True)
        alone = sum(float((one.squares * own**2).sum()) for one, own in pairs) ** 0.5
        # A few clusters can cancel by chance, so they never count as more than independent rows.
        return float(max(alone, joint_error(folds, influences)))

    return wilson_interval(rate, error(np.array([-rate, 1 - rate])), error(np.ones(2)) ** -2)
