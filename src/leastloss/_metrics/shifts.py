"""The population stability index (PSI) of new rows, allowing for their sample size.

The index is the usual one, on ten bins. Further tests look for shifts that those bins hide, and
replace it only if they reach a higher grade (little, some, large). Each index is capped by its
p-value, so that chance alone gives a large shift in about one batch of twenty, of any size.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastloss._arrays import Floats, sums_by
from leastloss._metrics.drift import SAMPLE_ROWS, FineHistogram, TrainingHistogram
from leastloss._metrics.moments import SamplingDesign
from leastloss._quantiles import quantile_cuts

SOME_DRIFT, MUCH_DRIFT = 0.1, 0.25  # The usual rule of thumb in credit scoring.
_FALSE_ALARMS = 0.05
_LEAST_CAP = 0.05  # A PSI below this is never capped, since it is negligible at any sample size.
_LEAST_SHARE = 1e-4  # Replaces an empty bin's proportion, whose logarithm would be infinite.
_FEWEST_EXPECTED = 8  # Fine bins are merged until each expects this many rows.
_MOST_DEVIATIONS = 1e6
_LARGEST_INDEX = 20.0  # The most reported: about the PSI of two samples with no bin in common.


def verdict_on(index: float) -> str:
    return ("little", "some", "large")[_grade(index)]


def _grade(index: float) -> int:
    return (index > SOME_DRIFT) + (index > MUCH_DRIFT)


@dataclass(frozen=True)
class DriftSums:
    """The new rows' counts in one training histogram's bins. They add up across parts."""

    counts: Floats
    squares: float  # The sum of the squared weights.
    fine_counts: Floats
    # The weighted sums of z and z squared, where z is a value's distance from the training mean of
    # its bin, in standard deviations.
    moments: Floats

    @classmethod
    def of(
        cls, histogram: TrainingHistogram, values: Floats, design: SamplingDesign
    ) -> "DriftSums":
        bins, weights, detail = histogram.bins_of(values), design.weights, histogram.detail
        counts, squares = sums_by(bins, weights, len(histogram.shares)), float(design.squares.sum())
        fine_counts, moments = np.zeros(0), np.zeros(2)
        if detail is None:
            return cls(counts, squares, fine_counts, moments)
        if not (present := ~np.isnan(values)).all():
            values, bins, weights = values[present], bins[present], weights[present]
        fine_counts = sums_by(detail.bins_of(values), weights, len(detail.shares) + 1)
        if detail.centres and detail.deviation:
            with np.errstate(over="ignore"):
                distances = (values - np.take(detail.centres, bins, mode="clip")) / detail.deviation
            distances = distances.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
            moments = np.array([weights @ distances, weights @ distances**2])
        return cls(counts, squares, fine_counts, moments)

    def merged(self, other: "DriftSums") -> "DriftSums":
        return DriftSums(*map(np.add, vars(self).values(), vars(other).values()))

    @property
    def shares(self) -> Floats:
        return self.counts / (self.counts.sum() or 1)

    @property
    def rows(self) -> float:
        """Kish's effective sample size."""
        return float(self.counts.sum() ** 2 / self.squares) if self.squares else 0.0


class _ShiftTest(NamedTuple):
    psi: float
    p_value: float


def stability_indices(
    by_name: Mapping[str, Sequence[tuple[TrainingHistogram, DriftSums]]], training_rows: int
) -> dict[str, float]:
    """The PSI of each named column or prediction.

    Each name has one or more training histograms, each with the new rows' sums. The first gives the
    usual PSI, and the others only further tests.
    """
    found = {}
    for name, pairs in by_name.items():
        usual, *finer = (one for pair in pairs for one in _shift_tests(*pair, training_rows))
        # Bonferroni: split the 5% level equally among the names, and give half of each name's part
        # to the usual test.
        tests = len(by_name) * (2 if finer else 1)
        index = _capped(usual, tests)
        largest = max((_capped(one, tests * len(finer)) for one in finer), default=0.0)
        found[name] = largest if _grade(largest) > _grade(index) else index
    return found


def _capped(check: _ShiftTest, tests: int) -> float:
    """The PSI, capped so that it shows a large shift only if significant among `tests` tests."""
    cap = MUCH_DRIFT * _FALSE_ALARMS / max(check.p_value * tests, 1e-300)
    return float(min(check.psi, max(cap, _LEAST_CAP), _LARGEST_INDEX))


def _shift_tests(
    histogram: TrainingHistogram, sums: DriftSums, training_rows: int
) -> list[_ShiftTest]:
    """The tests for one histogram: usual bins, values out of range, fine bins, and the mean."""
    if not sums.rows:
        return [_ShiftTest(0.0, 1.0)]
    rows = np.array([histogram.rows or min(training_rows, SAMPLE_ROWS), sums.rows])
    shares = np.array([histogram.shares, sums.shares])
    checks, detail = [_psi_test(shares, rows)], histogram.detail
    rows = rows * (1 - shares[:, -1])  # The sample sizes without missing values.
    if detail is None or rows.min() < 0.5:
        return checks
    weight = float(sums.fine_counts.sum())
    outside = np.array([detail.outside, sums.fine_counts[-1] / weight])
    is_wider = outside[1] > outside[0]
    beyond = (
        _psi_test(np.array([outside, 1 - outside]).T, rows) if is_wider else _ShiftTest(0.0, 1.0)
    )
    checks += [beyond, _fine_bin_test(detail, sums.fine_counts[:-1], rows * (1 - outside))]
    if detail.centres:
        checks.append(_mean_shift_test(detail, sums.moments / weight, rows, beyond.p_value))
    return checks


def psi_terms(expected: Sequence[float] | Floats, actual: Floats) -> Floats:
    """What each bin adds to the PSI, from its shares of the two samples."""
    old, new = np.maximum(expected, _LEAST_SHARE), np.maximum(actual, _LEAST_SHARE)
    return np.asarray((new - old) * np.log(new / old))


def _psi_test(shares: Floats, rows: Floats) -> _ShiftTest:
    """The PSI between two samples' bin proportions, with the p-value of a G-test."""
    index = float(psi_terms(*shares).sum())
    shares = shares[:, shares.any(axis=0)]
    if index <= _LEAST_CAP or (bins := shares.shape[1]) < 2:
        return _ShiftTest(index, 1.0)
    from scipy import special

    pooled = rows @ shares / rows.sum()
    statistic = 2 * rows @ special.rel_entr(shares, pooled).sum(axis=1)
    williams = 1 + (bins + 1) / 6 * (1 / rows).sum()
    return _ShiftTest(index, float(special.chdtrc(bins - 1, max(statistic, 0) / williams)))


def _fine_bin_test(detail: FineHistogram, counts: Floats, rows: Floats) -> _ShiftTest:
    """The PSI on as many fine bins as the sample sizes allow, less its expected value by chance."""
    if (most := int(rows.min() / _FEWEST_EXPECTED)) < 2:
        return _ShiftTest(0.0, 1.0)
    fine = np.array([detail.shares, counts])
    fine /= fine.sum(axis=1, keepdims=True)
    shares = np.add.reduceat(fine, np.append(0, quantile_cuts(fine[0], most) + 1), axis=1)
    index, p_value = _psi_test(shares, rows)
    return _ShiftTest(index - (shares.shape[1] - 1) * (1 / rows).sum(), p_value)


def _mean_shift_test(
    detail: FineHistogram, moments: Floats, rows: Floats, p_outside: float
) -> _ShiftTest:
    """The squared shift of the mean in standard deviations, as a PSI, with its p-value.

    That is the PSI of two normal distributions, so the same rule of thumb holds. For a non-negative
    column, the squared log ratio of the means is used if it is larger.
    """
    shift, index = float(moments[0]), float(moments[0] ** 2)
    if detail.relative_to:
        ratio = 1 + shift * detail.deviation / detail.relative_to
        index = max(index, math.log(max(ratio, 0.01)) ** 2)
    noise = float((1 / rows).sum())
    # Use the larger of the two samples' variances, so that one outlier is not significant.
    variance = noise * max(moments[1] - shift**2, 1)
    normal = math.erfc(abs(shift) / math.sqrt(2 * variance))
    chebyshev = noise / max(shift**2, noise)
    return _ShiftTest(index, min(normal, chebyshev, p_outside))
