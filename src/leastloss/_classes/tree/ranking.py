"""Converts columns to ranks, in one ordering or several, for the C++ search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leastloss._arrays import Floats, Ints, sums_by
from leastloss._budget import Budget, OutOfTime
from leastloss._data.dataset import Dataset
from leastloss._native import MAX_SUBSET_LEVELS, Kind, rank_values
from leastloss._quantiles import quantile_bins
from leastloss._schema.columns import Column
from leastloss._schema.targets import Target

Ranks = NDArray[np.uint32]
_MOST_ORDERS = 8  # The orderings tried for a column with too many levels to list their subsets.
_MOST_COUNTS = 1 << 24  # With more levels x classes, only those orderings are searched.


@dataclass(frozen=True)
class Feature:
    """One way to split a column: each row's rank, and the kind of test made on those ranks."""

    column: int
    kind: Kind
    ranks: Ranks
    levels: int

    def branches(self, key: int | bytes, rows: Ints) -> Ints:
        ranks = self.ranks.take(rows)
        if self.kind is Kind.MULTIWAY:
            return ranks
        if isinstance(key, bytes):  # 1 for each level of the first branch.
            return 1 - np.frombuffer(key.ljust(self.levels, b"\0"), np.int8)[ranks]
        second = (np.uint32(key) >> ranks) & 1 == 0 if self.kind is Kind.SUBSETS else ranks > key
        return second.view(np.int8)


def ranked_features(
    data: Dataset, multiway: bool, of_classes: bool, bins: int | None, budget: Budget
) -> list[Feature]:
    features = []
    for index, (column, values) in enumerate(zip(data.schema.features, data.features, strict=True)):
        if budget.spent:
            raise OutOfTime
        features += features_of_column(
            index, column, values, data.targets, data.weights, multiway, of_classes, bins
        )
    return features


def features_of_column(
    index: int,
    column: Column,
    values: Floats,
    targets: Sequence[Target],
    weights: Floats,
    multiway: bool,
    of_classes: bool,
    bins: int | None = None,
) -> list[Feature]:
    ranks, levels, has_missing = _ranks(values, len(column.levels))
    is_unordered = column.kind in ("category", "boolean")
    if bins and not is_unordered and levels - has_missing > bins:
        ranks, levels = _in_bins(ranks, targets[0].totals(weights), levels - has_missing, bins)
    if levels < 2:
        return []
    if is_unordered and multiway:
        return [Feature(index, Kind.MULTIWAY, ranks, levels)]
    if not is_unordered or levels == 2:
        features = [Feature(index, Kind.ORDERED, ranks, levels)]
        if has_missing and levels > 2:
            features.append(Feature(index, Kind.MISSING_FIRST, (ranks + 1) % levels, levels))
        return features
    if levels <= MAX_SUBSET_LEVELS:
        return [Feature(index, Kind.SUBSETS, ranks, levels)]
    features = [
        Feature(index, Kind.LEVEL_ORDER, places[ranks], levels)
        for places in _orders_by_target(targets, weights, ranks, of_classes)
    ]
    if levels * sum(target.classes for target in targets) <= _MOST_COUNTS:
        features.append(Feature(index, Kind.MANY_SUBSETS, ranks, levels))
    return features


def _ranks(values: Floats, declared_levels: int) -> tuple[Ranks, int, bool]:
    """Each row's dense rank, the number of ranks, and whether the last is for missing values."""
    if declared_levels:
        codes = np.fmin(values, declared_levels).astype(np.intp)
        present = np.bincount(codes, minlength=declared_levels + 1) > 0
        return (
            (np.cumsum(present, dtype=np.uint32) - 1)[codes],
            int(present.sum()),
            bool(present[-1]),
        )
    ranks = np.empty(len(values), np.uint32)
    levels = rank_values(np.ascontiguousarray(values), ranks)
    return ranks, levels, bool(np.isnan(values.min()))


def _in_bins(ranks: Ranks, weights: Floats, present: int, bins: int) -> tuple[Ranks, int]:
    """The ranks merged into quantile bins, and their number. Missing values stay apart."""
    by_rank = sums_by(ranks, weights)
    places = np.full(len(by_rank), bins)
    places[:present] = quantile_bins(by_rank[:present], bins)
    joined = np.cumsum(np.diff(places, prepend=places[0]) > 0, dtype=np.uint32)
    return joined[ranks], int(joined[-1]) + 1


def _orders_by_target(
    targets: Sequence[Target], weights: Floats, ranks: Ranks, of_classes: bool
) -> list[Ranks]:
    """Orderings of the levels by mean target or class proportion, as each level's rank."""
    weight = np.bincount(ranks, weights).astype(np.float64)
    orders: list[Ints] = []
    for target in targets:
        if target.exposure is not None:
            sums, exposed = (
                np.bincount(ranks, weights * one) for one in (target.values, target.exposure)
            )
            orders.append(np.argsort(sums / exposed, kind="stable"))
            continue
        if not of_classes:
            sums = np.bincount(ranks, weights * (target.values - np.median(target.values)))
            orders.append(np.argsort(sums / weight, kind="stable"))
            continue
        if target.classes > 2:
            orders.append(_by_commonest_class(target, weights, ranks, weight))
        commonest = np.argsort(-target.counts(weights), kind="stable")
        for code in commonest[: 1 if target.classes == 2 else _MOST_ORDERS]:
            sums = np.bincount(ranks, weights * (target.codes == code))
            orders.append(np.argsort(sums / weight, kind="stable"))
    return [np.argsort(order).astype(np.uint32) for order in orders[:_MOST_ORDERS]]


def _by_commonest_class(target: Target, weights: Floats, ranks: Ranks, weight: Floats) -> Ints:
    """The levels ordered by their commonest class, and then by its proportion."""
    cells, places = np.unique(
        ranks.astype(np.int64) * target.classes + target.codes, return_inverse=True
    )
    levels, codes = np.divmod(cells, target.classes)
    counts = np.bincount(places, weights)
    largest = np.lexsort((counts, levels))[np.flatnonzero(np.diff(levels, append=-1))]
    return np.lexsort((counts[largest] / weight, codes[largest]))
