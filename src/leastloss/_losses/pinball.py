"""Absolute loss and quantile (pinball) loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from leastloss import _native
from leastloss._arrays import Floats
from leastloss._errors import InputError, quoted
from leastloss._losses.base import (
    NO_SMOOTHING,
    Bracket,
    Condensed,
    Criterion,
    Estimate,
    LossSettings,
    Predictions,
    Smoothing,
    farthest,
)
from leastloss._losses.capabilities import Kinked, NativeLoss, RankedRows, Tallied
from leastloss._schema.targets import Target


@dataclass(frozen=True)
class Quantile(LossSettings):
    """The loss whose best prediction is a quantile of the target.

    Parameters
    ----------
    level : float
        Between 0 and 1. Predicting a unit too little costs `level`, and a unit too much costs `1 -
        level`.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": [3.0, 5.0, 7.0, 9.0]}
    >>> ll.fit(table, "y", ll.Constant(), loss=ll.Quantile(0.9)).predict({"x": 1}).tolist()
    [9.0]
    """

    level: float

    def __post_init__(self) -> None:
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            raise InputError(f"A quantile must lie between 0 and 1; got {quoted(self.level)}.")
        object.__setattr__(self, "level", float(self.level))

    def _criterion(self) -> Criterion:
        return Pinball(self.level)


@dataclass(frozen=True)
class Pinball(Kinked, Tallied):
    level: float | None = None  # None for absolute loss.

    needs_bracket = True
    differentiable = True  # Everywhere but at a perfect prediction.

    @property
    def name(self) -> str:
        return "absolute" if self.level is None else "quantile"

    @property
    def title(self) -> str:
        return "mean absolute error" if self.level is None else f"{self.level:g}-quantile loss"

    @property
    def under(self) -> float:
        return 1.0 if self.level is None else self.level

    @property
    def over(self) -> float:
        return 1.0 if self.level is None else 1 - self.level

    def settings(self) -> dict[str, Any]:
        return {} if self.level is None else {"level": self.level}

    def with_settings(self, **settings: Any) -> Criterion:
        return Quantile(**settings)._criterion()

    def costs(self, target: Target, predictions: Predictions) -> Floats:
        shortfall = target.values - predictions.values
        if self.level is None:
            return np.abs(shortfall, out=shortfall)
        return np.maximum(self.under * shortfall, -self.over * shortfall) + 0.0

    def slopes(self, actual: Floats, predicted: Floats) -> Floats:
        return np.select([actual > predicted, actual < predicted], [-self.under, self.over])

    def best(
        self, target: Target, weights: Floats, smoothing: Smoothing = NO_SMOOTHING
    ) -> Estimate:
        """The weighted quantile. If several values are equally good, the highest."""
        share = self.under / (self.under + self.over)
        if weights.min() == weights.max():
            place = min(int(share * len(weights)), len(weights) - 1)
            return Estimate(float(np.partition(target.values, place)[place]))
        order = np.argsort(target.values)
        below = np.cumsum(weights[order])
        place = int(np.searchsorted(below[:-1], share * below[-1], side="right"))
        return Estimate(float(target.values[order[place]]))

    def bracket(self, sample: Target, weights: Floats, widening: float) -> Bracket:
        share = self.under / (self.under + self.over)
        margin = 2 * widening * float(np.linalg.norm(weights / weights.sum()))  # 4 standard errors.
        low, high = (
            Pinball(level).best(sample, weights).value if 0 < level < 1 else (level - 0.5) * np.inf
            for level in (share - margin, share + margin)
        )
        return low, high

    def condensed(self, target: Target, weights: Floats, bracket: Bracket) -> Condensed:
        """The distinct values and their weights, with those beyond `bracket` pooled at its ends."""
        low, high = np.nextafter(bracket, [-np.inf, np.inf])
        values, places = np.unique(np.clip(target.values, low, high), return_inverse=True)
        return Target(target.column, values), np.bincount(places, weights).astype(np.float64)

    def native(self, rows: RankedRows, smoothing: Sequence[Smoothing], careful: bool) -> NativeLoss:
        caps, scale = np.zeros(len(rows.weights)), 0.0
        steeper = max(self.under, self.over)
        for target in rows.targets:
            caps += steeper * rows.weights * farthest(target.values)
            middle = Pinball().best(target, rows.weights).value
            scale += steeper * float((rows.weights * np.abs(target.values - middle)).sum())
        values = [np.ascontiguousarray(target.values) for target in rows.targets]
        loss = _native.pinball(rows.table, values, self.under, self.over, careful)
        return NativeLoss(loss, scale, caps)

    def impurity(self) -> Criterion:
        return self
