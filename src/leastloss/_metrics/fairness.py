"""Rates and errors in the groups of a protected column, each with its 95% interval."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastloss._arrays import NORMAL_95, Bools, Floats, Ints
from leastloss._by_row import ByRow
from leastloss._errors import require
from leastloss._metrics import measures
from leastloss._metrics.measures import Measure
from leastloss._metrics.moments import Moments, SamplingDesign
from leastloss._metrics.observations import Observations
from leastloss._metrics.scoring import Scored
from leastloss._metrics.strata import rows_by_code
from leastloss._metrics.tables import shows_metrics
from leastloss._metrics.totals import Mean
from leastloss._schema.columns import Schema
from leastloss._schema.protected import ProtectedGroups

_FOR_ALL = ("favourable_rate", "impact_ratio")
_FOR_CLASSES = (
    "true_positive_rate", "false_positive_rate", "false_negative_rate", "precision", "error_rate",
    "event_rate",
)  # fmt: skip
_FOR_NUMBERS = ("mean_prediction", "mean_error")
_ENDS = ("", "_low", "_high")
FEW_ROWS = 30  # A smaller group's rate is mostly chance.
_Figures = dict[str, Measure | None]


@dataclass(frozen=True)
class Decided(ByRow):
    """Rows with the model's answers. They need no target, as a declined applicant has none."""

    lines: Ints
    design: SamplingDesign  # With an exposure, its weights are multiplied by that.
    answers: Floats  # Class codes, numbers, rates for each unit of exposure, or risks.

    @classmethod
    def of(cls, scored: Scored) -> "Decided":
        if scored.targets[0].classes:
            return cls(scored.lines, scored.design, scored.answers[0].values)
        scored = _with_answers(scored)
        design = replace(scored.design, weights=scored.targets[0].totals(scored.weights))
        return cls(scored.lines, design, _observations(scored).predictions)

    def clustered_as(self, scored: Scored | None) -> "Decided":
        """The rows in the clusters that they have in `scored`. Any other row stands alone."""
        if scored is None or scored.units is None:
            return self
        units = scored.units.max() + 1 + np.arange(len(self.lines))
        _, ours, theirs = np.intersect1d(self.lines, scored.lines, return_indices=True)
        units[ours] = scored.units[theirs]
        return replace(self, design=replace(self.design, units=units))

    @property
    def counts(self) -> Floats:
        return np.ones(len(self.lines)) if self.design.copies is None else self.design.copies


class _Share(NamedTuple):
    """A proportion, and the number of independent rows that would measure it as well."""

    measure: Measure
    effective_rows: float


def favourable_classes(schema: Schema) -> Bools | None:
    """By class, whether it is favourable. None for a number, or if nothing says which are."""
    column = schema.targets[0]
    codes = np.arange(len(column.levels))
    if schema.favourable is not None:
        return np.asarray(codes == schema.favourable)
    return codes != column.event_code if column.levels and shows_metrics(column) else None


def fairness_table(
    columns: Sequence[ProtectedGroups], decided: Decided, scored: Scored | None, schema: Schema
) -> pl.DataFrame:
    """A row for each group. The codes are for `decided`; `scored` has its rows with a target."""
    has_classes = bool(schema.targets[0].levels)
    names = (*_FOR_ALL, *(_FOR_CLASSES if has_classes else _FOR_NUMBERS))
    rows: list[list[Any]] = []
    scored = None if scored is None else _with_answers(scored)
    for column in columns:
        members = [decided.take(one) for one in rows_by_code(column.codes).values()]
        figures = _of_answers(members, schema)
        if scored is not None:
            order = np.argsort(decided.lines)
            codes = column.codes[order[np.searchsorted(decided.lines, scored.lines, sorter=order)]]
            for code, own in _of_errors(scored, rows_by_code(codes), schema).items():
                figures[code] |= own
        for label, some, own in zip(column.labels, members, figures, strict=True):
            cells = (end for name in names for end in _cells(own.get(name)))
            rows.append([column.name, label, round(float(some.counts.sum())), *cells])
    types: dict[str, Any] = {"column": pl.String, "group": pl.String, "rows": pl.Int64}
    types |= {name + end: pl.Float64 for name in names for end in _ENDS}
    return pl.DataFrame(rows, types, orient="row")


def compared_groups(row_counts: Iterable[float]) -> list[int]:
    """The indices of the groups that may be named as the most or the least favoured.

    A group of few rows is often at an extreme by chance, so it is left out if two others remain.
    """
    counts = list(row_counts)
    large = [at for at, count in enumerate(counts) if count >= FEW_ROWS]
    return large if len(large) > 1 else list(range(len(counts)))


def disparities(table: pl.DataFrame) -> dict[str, float]:
    """By protected column, the lowest impact ratio; or for a number, the range of mean predictions.

    Groups of few rows are left out, if two others remain.
    """
    found = {}
    for groups in table.partition_by("column", maintain_order=True):
        name, groups = groups["column"][0], groups[compared_groups(groups["rows"])]
        if "mean_prediction" in groups.columns:
            if len(means := groups["mean_prediction"].drop_nulls().to_numpy()):
                found[name] = float(np.ptp(means))
        elif (rates := groups["favourable_rate"].drop_nulls().to_numpy()).any():
            found[name] = float(rates.min() / rates.max())
    return found


def _cells(measure: Measure | None) -> tuple[float | None, ...]:
    if measure is None or not measure.is_finite:
        return None, None, None
    return measure.value, measure.low, measure.high


def _of_answers(groups: Sequence[Decided], schema: Schema) -> list[_Figures]:
    """The figures that need no target."""
    if not schema.targets[0].levels:
        return [{"mean_prediction": _mean(one.answers, one.design)} for one in groups]
    if (is_favourable := favourable_classes(schema)) is None:
        return [{} for _ in groups]
    shares = [_share(is_favourable[one.answers.astype(np.intp)], one.design) for one in groups]
    compared = [shares[at] for at in compared_groups(one.counts.sum() for one in groups)]
    top = max(compared, key=lambda one: (one.measure.value, one.effective_rows))
    return [
        {"favourable_rate": one.measure, "impact_ratio": _ratio(one, top)}
        if top.measure.value
        else {"favourable_rate": one.measure}
        for one in shares
    ]


def _of_errors(scored: Scored, groups: dict[int, Ints], schema: Schema) -> dict[int, _Figures]:
    """By group, the figures that set the answers beside the target."""
    target, design = scored.targets[0], scored.design
    if not target.classes:
        observed = _observations(scored)
        return {at: {"mean_error": _mean_error(observed.take(rows))} for at, rows in groups.items()}
    said, everyone = scored.answers[0].values, np.ones(len(design.weights), bool)
    rates = {"error_rate": (said != target.values, everyone)}  # The hits, and among which rows.
    if (has_event := shows_metrics(target.column)) or schema.favourable is not None:
        # With no event, every class but the favourable one stands for it.
        happened, flagged = (
            one == target.column.event_code if has_event else one != schema.favourable
            for one in (target.values, said)
        )
        rates |= {
            "true_positive_rate": (flagged, happened),
            "false_positive_rate": (flagged, ~happened),
            "false_negative_rate": (~flagged, happened),
            "precision": (happened, flagged),
            "event_rate": (happened, everyone),
        }

    def rate(hits: Bools, rows: Ints) -> Measure | None:
        return _share(hits[rows], design.take(rows)).measure if len(rows) else None

    return {
        at: {name: rate(hits, rows[among[rows]]) for name, (hits, among) in rates.items()}
        for at, rows in groups.items()
    }


def _observations(scored: Scored) -> Observations:
    observed = Observations.of(scored)
    require(
        scored.targets[0].follow_up is None or observed.kind != "rate",
        "Figures by group for a time to an event need risks by the horizon, which these rows lack.",
    )
    return observed


def _with_answers(scored: Scored) -> Scored:
    """The rows that have a prediction. In a stratum that training never saw, a risk is unknown."""
    is_known = ~np.isnan(scored.answers[0].values)
    return scored if is_known.all() else scored.take(np.flatnonzero(is_known))


def _mean(values: Floats, design: SamplingDesign) -> Measure:
    """A weighted mean with Student's interval."""
    from scipy import special

    mean = Mean.of(values, design)
    if (error := mean.standard_error) is None:
        return Measure(mean.value)
    reach = error * float(special.stdtrit(mean.units - 1, 0.975))
    return Measure(mean.value, mean.value - reach, mean.value + reach)


def _mean_error(group: Observations) -> Measure | None:
    """The mean prediction less the mean outcome, for each unit of any exposure."""
    if not (group.exposure > 0 and math.isfinite(group.actual)):  # Its follow-up is too short.
        return None
    error = (group.expected - group.actual) / group.exposure
    # These have the mean and the standard error of the ratio of the two totals.
    scale = float(group.design.weights.sum()) / group.exposure
    return _mean(error - scale * (group.residuals + error * group.exposures), group.design)


def _share(hits: Bools, design: SamplingDesign) -> _Share:
    """The weighted proportion of hits, with Wilson's interval."""
    moments = Moments.of_cells(hits, 2, design)
    total = float(moments.sums.sum())
    value = float(moments.sums[1]) / total
    error = moments.error(np.array([-value, 1 - value])) / total
    # With no variation to measure, the weights of the rows or clusters alone give the sample size.
    rows = (total / moments.error(np.ones(2))) ** 2
    if error > 1e-9:
        rows = value * (1 - value) / error**2
    if design.units is not None:  # A few clusters can agree by chance, and are never worth more.
        rows = min(rows, design.effective_rows)
    return _Share(measures.wilson_interval(value, 0, rows), rows)


def _ratio(own: _Share, top: _Share) -> Measure:
    """The ratio of two proportions, with Koopman's score interval. Either may be 0 or 1."""
    from scipy.optimize import brentq

    if own is top:
        return Measure(1.0)
    (first, size), (second, other_size) = (
        (one.measure.value, one.effective_rows) for one in (own, top)
    )

    def excess(log_ratio: float) -> float:
        """How far the proportions are from this ratio, beyond the 95% limit."""
        ratio, hits = math.exp(log_ratio), first * size + second * other_size
        # The likeliest second proportion at this ratio is the smaller root of a quadratic.
        middle = size * (ratio + first) + other_size * (1 + second * ratio)
        root = math.sqrt(max(middle**2 - 4 * (size + other_size) * ratio * hits, 0))
        base = 2 * hits / (middle + root)
        variance = ratio * base * ((1 - ratio * base) / size + ratio * (1 - base) / other_size)
        return abs(first - ratio * second) - NORMAL_95 * math.sqrt(max(variance, 0))

    def end(direction: int) -> float | None:
        centre = math.log(first / second) if first else -100.0
        inside, outside = centre + direction * 1e-9, direction * 100.0
        if excess(inside) >= 0:
            return first / second
        return math.exp(brentq(excess, inside, outside)) if excess(outside) > 0 else None

    return Measure(first / second, (end(-1) or 0.0) if first else 0.0, end(1))
