"""A model beside a rival, such as today's tariff: their losses, Gini indices and double lift."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastloss._arrays import Floats, sums_by
from leastloss._losses.base import Criterion, Predictions
from leastloss._losses.table import LOSSES
from leastloss._metrics.censoring import Statistic
from leastloss._metrics.discrimination import discrimination_metrics
from leastloss._metrics.lorenz import RateRanking, gini_of_rates, lorenz_points
from leastloss._metrics.observations import CensoredObservations, Observations
from leastloss._metrics.ranking import Ranking
from leastloss._metrics.scoring import Scored
from leastloss._metrics.survival_metrics import concordance_measure
from leastloss._metrics.totals import Mean
from leastloss._quantiles import quantile_bins

_BANDS = 10


@dataclass(frozen=True)
class Rival:
    """The comparison of a model with a rival on the same rows."""

    name: str
    loss_title: str
    figures: dict[str, Any]
    double_lift: pl.DataFrame
    is_by_ratio: bool = True  # Whether the bands go by the predictions' ratio, or their difference.
    lorenz: Floats | None = None  # For rates, the points of the rival's own curve.

    @classmethod
    def of(cls, name: str, predictions: Floats, scored: Scored) -> "Rival":
        """`predictions` are the rival's for each scored row: rates, probabilities or numbers."""
        model = Observations.of(scored)
        if isinstance(model, CensoredObservations):
            return cls._at_horizon(name, model, model.predicted_as(predictions), scored)
        rival = model.predicted_as(predictions)
        loss = LOSSES["log"] if model.kind == "event" else next(iter(scored.losses.values()))
        costs = [_costs(one.predictions, scored, loss) for one in (model, rival)]
        error = Mean.of(costs[0] - costs[1], scored.design).standard_error
        figures = {
            "name": name,
            "loss_name": loss.name,
            "model": _figures(model, scored, loss),
            "against": _figures(rival, scored, loss),
            "standard_error": None if loss.is_maximum else error,
        }
        curve = lorenz_points(_rate_rankings(rival, scored)) if model.kind == "rate" else None
        bands = _double_lift(model, rival)
        return cls(name, loss.title, figures, bands, model.kind != "number", curve)

    @classmethod
    def _at_horizon(
        cls, name: str, model: CensoredObservations, rival: CensoredObservations, scored: Scored
    ) -> "Rival":
        """For a time to an event, where the rival gives only risks, so the loss is Brier's."""

        def side(observed: CensoredObservations, scores: Floats) -> dict[str, float | None]:
            order, expected = concordance_measure(scored, scores), observed.expected
            return {
                "loss": observed.brier.value,
                "concordance": order.value if order else None,
                "actual_over_expected": observed.actual / expected if expected > 0 else None,
            }

        error = Statistic(0, model.brier.influences - rival.brier.influences).error(model.design)
        figures = {
            "name": name,
            "loss_name": "brier",
            "model": side(model, scored.predictions[0].values),
            "against": side(rival, rival.predictions),
            "standard_error": error if math.isfinite(error) else None,
        }
        return cls(name, "Brier score", figures, _double_lift(model, rival))


def without_rounding_error(values: Floats) -> Floats:
    """The values to about 12 digits, so that quotients which should be equal are ties."""
    mantissas, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.round(mantissas * 2**40) / 2**40, exponents))


def _costs(predictions: Floats, scored: Scored, loss: Criterion) -> Floats:
    target, own = scored.targets[0], Predictions(predictions)
    if target.classes:
        chances = np.column_stack([1 - predictions, predictions])
        chances = chances if target.column.event_code else chances[:, ::-1]
        own = Predictions(chances.argmax(axis=1) * 1.0, chances)
    return loss.row_costs([target], [own])


def _rate_rankings(observed: Observations, scored: Scored) -> list[RateRanking]:
    rates, target, design = observed.predictions, scored.targets[0], observed.design
    return [
        RateRanking.of(rates[rows], target.take(rows), design.take(rows))
        for rows in scored.comparable_rows
    ]


def _figures(observed: Observations, scored: Scored, loss: Criterion) -> dict[str, float | None]:
    own, design, folds = observed.predictions, observed.design, scored.comparable_rows

    def mean_loss(predictions: Floats) -> float:
        return loss.mean_and_total(_costs(predictions, scored, loss), design.weights)[0]

    ratio = observed.actual / observed.expected if observed.expected > 0 else None
    gini, rebased = None, None
    if observed.kind == "rate":
        gini = gini_of_rates(_rate_rankings(observed, scored))
        # A premium has loadings, which would count against it however well it orders the risks.
        rebased = mean_loss(own * ratio) if ratio else None
    elif observed.kind == "event":
        happened = observed.outcomes > 0
        rankings = [Ranking.of(own[rows], happened[rows], design.take(rows)) for rows in folds]
        gini = discrimination_metrics(rankings)["gini"]
    return {
        "loss": mean_loss(own),
        "rebased_loss": rebased,
        "gini": gini.value if gini else None,
        "actual_over_expected": ratio,
    }


def _double_lift(model: Observations, rival: Observations) -> pl.DataFrame:
    """Bands of about equal exposure, from where the model is lowest beside the rival."""
    ours, theirs = model.predictions, rival.predictions
    if model.kind == "number":  # These may be negative, so a ratio would not order them.
        keys = ours - theirs
    else:
        keys = np.divide(ours, theirs, out=np.where(ours > 0, np.inf, 1.0), where=theirs > 0)
    # Coarser than the rates' own rounding, so that a rival in proportion gives a single band.
    with np.errstate(over="ignore"):
        distinct, steps = np.unique(keys.astype(np.float32), return_inverse=True)
    bands = quantile_bins(sums_by(steps, model.volumes, len(distinct)), _BANDS)
    filled, codes = np.unique(bands[steps], return_inverse=True)
    pairs = zip(model.split(codes, len(filled)), rival.split(codes, len(filled)), strict=True)
    return pl.DataFrame(
        {
            "low": float(keys[codes == at].min()),
            "high": float(keys[codes == at].max()),
            "rows": own.rows,
            "exposure": own.exposure,
            "actual": own.actual / own.exposure,
            "model": own.expected / own.exposure,
            "against": other.expected / own.exposure,
        }
        for at, (own, other) in enumerate(pairs)
        if own.exposure
    ).fill_nan(None)
