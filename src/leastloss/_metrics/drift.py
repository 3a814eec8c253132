"""Histograms of the training rows, which a model keeps so that drift can be measured later."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import field, structs

from leastloss._arrays import EPSILON, Bools, Floats, Ints, sums_by
from leastloss._classes.hypothesis import Hypothesis
from leastloss._classes.recounting import predictions_for
from leastloss._data.cache import shared_sample
from leastloss._data.dataset import Source
from leastloss._errors import require
from leastloss._losses.base import Criterion, Predictions
from leastloss._metrics.moments import SamplingDesign
from leastloss._quantiles import quantile_cuts
from leastloss._schema.columns import Record, Schema

PREDICTION, EXPOSURE = -1, -2  # Stand-ins for a feature's column index.
SAMPLE_ROWS = 50_000
_BINS, _FINE_BINS, _MOST_LEVELS = 10, 50, 20
# With more predicted outputs than this, skip their fine bins to keep the model file small.
_MOST_FINE_PREDICTIONS = 12
_PREDICTION_ROUNDING = 256 * EPSILON
_ROUNDING = 1e-6  # Relative tolerance on the training range, for values stored as float32.


class FineHistogram(Record, frozen=True):
    """A finer histogram of a column's non-missing training values, with their moments.

    It shows shifts that the usual ten bins, or the commonest levels, would hide.
    """

    edges: tuple[float, ...]  # The bins' edges, from the least training value to the greatest.
    shares: tuple[float, ...]
    outside: float  # The share of new rows expected beyond the edges, or with an unseen level.
    # For categories: the level codes, sorted by mean prediction. `edges` are then positions in this
    # list.
    order: tuple[int, ...] = ()
    # The mean value in each of the ten usual bins. For a prediction, just the overall mean.
    centres: tuple[float, ...] = ()
    deviation: float = 0.0  # The standard deviation.
    # What a shift of the mean is divided by to make it relative: the mean of a non-negative
    # column, or the mean less 1 for probabilities over a half. 0 if there is no such scale.
    relative_to: float = field(default=0.0, name="room")

    def bins_of(self, values: Floats) -> Ints:
        """Each value's bin index. Values outside the training range get one extra, last bin."""
        if self.order:
            values = _places(values, self.order)
        bins = np.searchsorted(self.edges[1:-1], values)
        bins[(values < self.edges[0]) | (values > self.edges[-1])] = len(self.shares)
        return bins


class TrainingHistogram(Record, frozen=True):
    """The proportion of training rows in each bin of a column, with missing values last."""

    column: int
    shares: tuple[float, ...]
    cuts: tuple[float, ...] = ()
    # For categories: the levels that have their own bin. The others share one.
    codes: tuple[int, ...] = ()
    output: int = 0  # For a prediction, its index in the list from `drift_variables`.
    rows: float = 0.0  # The effective sample size. It is 0 in model files of formats 1 and 2.
    detail: FineHistogram | None = None

    def bins_of(self, values: Floats) -> Ints:
        if self.codes:
            bins = np.full(len(values), len(self.codes), np.uint8)
            for place, code in enumerate(self.codes):
                bins[values == code] = place
        else:  # With about ten cut points, comparing with each is faster than a binary search.
            bins = np.zeros(len(values), np.uint8)
            for one in self.cuts:
                bins += values > one
        bins[np.isnan(values)] = len(self.shares) - 1
        return bins

    def check(self, used: Sequence[int]) -> None:
        bins, detail = len(self.codes or self.cuts) + 2, self.detail
        is_whole = detail is None or (
            len(detail.edges) == len(detail.shares) + 1 > 1
            and len(detail.centres) in (0, 1, bins - 1)
            and min(*detail.shares, *detail.order, detail.deviation) >= 0
            and sum(detail.shares) > 0
            and 0 <= detail.outside <= 1
        )
        require(
            self.column in (PREDICTION, EXPOSURE, *used)
            and len(self.shares) == bins <= _MOST_LEVELS + 2
            and min(*self.shares, self.output, self.rows) >= 0
            and is_whole,
            "a column's bins for drift are impossible",
        )


class DriftVariable(NamedTuple):
    """The values of one column or predicted output whose drift is measured."""

    values: Floats
    has_levels: bool = False
    is_probability: bool = False


def drift_variables(schema: Schema, predictions: Sequence[Predictions]) -> list[DriftVariable]:
    """The predicted outputs whose drift is measured.

    For a numeric target that is the prediction; for two classes, the event's probability; and for
    more, the predicted class and each class's probability.
    """
    found = []
    for column, own in zip(schema.targets, predictions, strict=True):
        if own.probabilities is None:
            found.append(DriftVariable(own.values))
        elif len(column.levels) == 2:
            found.append(
                DriftVariable(own.probabilities[:, column.event_code], is_probability=True)
            )
        else:
            found.append(DriftVariable(own.values, has_levels=True))
            found += [DriftVariable(one, is_probability=True) for one in own.probabilities.T]
    return found


def training_histograms(
    fitted: Hypothesis, source: Source, loss: Criterion
) -> tuple[TrainingHistogram, ...]:
    """Histograms of the model's used columns, then of any exposure, then of its predictions."""
    used, schema = fitted.used_columns(), source.schema
    data = shared_sample(source, SAMPLE_ROWS, 0, used)
    outputs = drift_variables(schema, predictions_for(fitted, data, loss))
    columns = [
        (at, DriftVariable(data.features[at], schema.features[at].has_levels)) for at in used
    ]
    exposure = data.targets[0].exposure
    if exposure is not None and all(schema.features[at].name != schema.exposure for at in used):
        columns.append((EXPOSURE, DriftVariable(exposure)))
    design, first = SamplingDesign.of(data.rows), next(one for one in outputs if not one.has_levels)
    fine_bins = _FINE_BINS if len(outputs) <= _MOST_FINE_PREDICTIONS else 1
    return (
        *(_histogram(at, one, design, first.values, _FINE_BINS) for at, one in columns),
        *(
            structs.replace(_histogram(PREDICTION, one, design, first.values, fine_bins), output=at)
            for at, one in enumerate(outputs)
        ),
    )


def _histogram(
    column: int, own: DriftVariable, design: SamplingDesign, predicted: Floats, fine_bins: int
) -> TrainingHistogram:
    present = ~np.isnan(own.values)
    values = own.values if present.all() else own.values[present]
    distinct, rows = _counted(values)

    def by_value(amounts: Floats) -> Floats:
        return sums_by(np.unique(values, return_inverse=True)[1], amounts[present])

    # Whole numbers are added up several times as fast.
    sizes: Any = rows if (design.weights == 1).all() else by_value(design.weights)
    # Put no cut between predictions that differ only by rounding error, since they may swap order
    # when recomputed.
    rounding_error = (
        _PREDICTION_ROUNDING * float(np.quantile(np.abs(values), 0.9))
        if column == PREDICTION
        else 0.0
    )
    if own.has_levels:
        codes = np.sort(distinct[np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]]).astype(int)
        histogram = TrainingHistogram(
            column, (0.0,) * (len(codes) + 2), codes=tuple(codes.tolist())
        )
    else:
        cuts = _cuts(distinct, _last_in_bins_at_gaps(distinct, sizes, _BINS, rounding_error))
        histogram = TrainingHistogram(column, (0.0,) * (len(cuts) + 2), cuts)
    bins = histogram.bins_of(distinct)
    counts = _sums_by_runs(bins, sizes, len(histogram.shares))
    counts[-1] = design.weights[~present].sum()

    detail = None
    # The proportion of values seen only once estimates that of unseen values (Good-Turing).
    is_single = (rows if design.copies is None else by_value(design.copies)) == 1
    if own.has_levels and len(distinct) > _MOST_LEVELS:
        means = by_value(design.weights * predicted) / sizes
        detail = _fine_histogram_of_levels(distinct, sizes, is_single, means)
    elif not own.has_levels and len(distinct):
        groups = np.zeros(len(bins), np.intp) if column == PREDICTION else bins
        detail = _fine_histogram_of_numbers(distinct, sizes, is_single, fine_bins, rounding_error)
        detail = _with_moments(detail, distinct, sizes, groups, own.is_probability)
    shares = tuple((counts / counts.sum()).tolist())
    return structs.replace(
        histogram, shares=shares, rows=_rounded(design.effective_rows), detail=detail
    )


def _run_starts(values: Floats | Ints) -> Ints:
    """The index at which each run of equal values starts."""
    return np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])


def _counted(values: Floats) -> tuple[Floats, Ints]:
    """The distinct values in order, and how often each occurs."""
    ordered = np.sort(values)
    firsts = _run_starts(ordered)
    if len(firsts) == len(values):
        return ordered, np.ones(len(values), np.intp)
    return ordered[firsts], np.diff(firsts, append=len(values))


def _sums_by_runs(codes: Ints, amounts: Floats, count: int = 0) -> Floats:
    """`sums_by`, for codes that come in long runs, on which that is slow."""
    firsts = _run_starts(codes)
    return sums_by(codes[firsts], np.add.reduceat(amounts, firsts), count)


def _last_in_bins(sizes: Floats, count: int) -> Ints:
    """The index of the last value in each bin but the top one, for bins of about equal weight."""
    if len(sizes) <= count:
        return np.arange(max(len(sizes) - 1, 0))
    if sizes.min() > 0:
        return quantile_cuts(sizes, count)
    weighted = np.flatnonzero(sizes)  # Values of no weight must not form a bin by themselves.
    return weighted[quantile_cuts(sizes[weighted], count)]


def _last_in_bins_at_gaps(
    distinct: Floats,
    sizes: Floats,
    count: int,
    rounding_error: float,
    splits_at_modes: bool = False,
) -> Ints:
    """The index of the last value in each bin, cutting only at gaps wider than `rounding_error`.

    With `splits_at_modes`, a value frequent enough to fill a bin gets a bin to itself.
    """
    gaps = np.arange(max(len(distinct) - 1, 0))
    if rounding_error:
        gaps = gaps[distinct[1:] > distinct[:-1] + rounding_error]
    if not len(gaps):
        return gaps
    runs = sizes if len(gaps) + 1 == len(sizes) else np.add.reduceat(sizes, np.append(0, gaps + 1))
    ends = _last_in_bins(runs, count)
    if splits_at_modes and runs.max() * count > (total := runs.sum()):
        is_mode = runs * count > total
        ends = np.union1d(ends, np.flatnonzero(is_mode[:-1] | is_mode[1:]))
    return np.asarray(gaps[ends])


def _cuts(distinct: Floats, ends: Ints) -> tuple[float, ...]:
    return tuple((distinct[ends] / 2 + distinct[ends + 1] / 2).tolist())


def _shares(sizes: Floats, ends: Ints) -> tuple[float, ...]:
    return tuple(map(_rounded, np.add.reduceat(sizes, np.append(0, ends + 1)) / sizes.sum()))


def _rounded(value: float) -> float:
    return float(f"{value:.7g}")


def _fine_histogram_of_numbers(
    distinct: Floats, sizes: Floats, is_single: Bools, count: int, rounding_error: float
) -> FineHistogram:
    ends = _last_in_bins_at_gaps(distinct, sizes, count, rounding_error, splits_at_modes=True)
    low, high = distinct[[0, -1]].tolist()
    low, high = (
        low - abs(low) * _ROUNDING - rounding_error,
        high + abs(high) * _ROUNDING + rounding_error,
    )
    edges = (low, *_cuts(distinct, ends), high)
    outside = min(sizes[[0, -1]] @ is_single[[0, -1]] / sizes.sum(), 1)
    return FineHistogram(
        tuple(np.nan_to_num(edges).tolist()), _shares(sizes, ends), _rounded(outside)
    )


def _fine_histogram_of_levels(
    codes: Floats, sizes: Floats, is_single: Bools, means: Floats
) -> FineHistogram:
    """The fine histogram of a categorical column, binning levels of similar mean prediction."""
    order = np.argsort(means, kind="stable")
    outside, repeated = sizes @ is_single / sizes.sum(), (sizes * ~is_single)[order]
    repeated = repeated if repeated.any() else sizes[order]
    ends = _last_in_bins(repeated, _FINE_BINS)
    edges = (0.0, *(ends + 0.5).tolist(), float(len(order)))
    levels = tuple(codes[order].astype(int).tolist())
    return FineHistogram(edges, _shares(repeated, ends), _rounded(outside), levels)


def _with_moments(
    detail: FineHistogram, distinct: Floats, sizes: Floats, groups: Ints, is_probability: bool
) -> FineHistogram:
    """The fine histogram with the column's means and standard deviation filled in."""
    shares, scale = sizes / sizes.sum(), float(np.abs(distinct[[0, -1]]).max()) or 1.0
    mean = float(shares @ distinct)
    deviation = scale * math.sqrt(shares @ (distinct / scale - mean / scale) ** 2)
    if not math.isfinite(deviation):
        return detail
    totals = _sums_by_runs(groups, shares)
    centres = _sums_by_runs(groups, shares * distinct) / np.where(totals, totals, 1)
    relative_to = mean if distinct[0] >= 0 else 0.0
    if is_probability and mean > 0.5:
        relative_to = mean - 1
    return structs.replace(
        detail,
        centres=tuple(centres.tolist()),
        deviation=max(deviation, _ROUNDING * abs(mean)),
        relative_to=relative_to,
    )


def _places(codes: Floats, order: Sequence[int]) -> Floats:
    """Each level code's position in `order`, or -1 if it is not there."""
    known = np.array(order)
    places = known.argsort()
    found = places[np.minimum(np.searchsorted(known[places], codes), len(known) - 1)]
    return np.where(known[found] == codes, found, -1.0)
