"""Summarizes a table in parts by a few weighted rows that have the same best constant."""

import math
from collections.abc import Sequence

import numpy as np

from leastloss._data.cache import Cache
from leastloss._data.dataset import Dataset, Source, unread
from leastloss._data.rows import Rows
from leastloss._losses.base import Condensed, Criterion
from leastloss._schema.targets import Target

_SAMPLE_ROWS = 200_000
_SAMPLES = Cache[None, Dataset]()
_CONDENSED = Cache[tuple[Criterion, int], Condensed]()  # By loss and target.


def condensed(data: Source, losses: Sequence[Criterion]) -> list[list[Condensed]]:
    """For each loss and target: weighted rows with the same best constant as the whole table."""
    if isinstance(data, Dataset):
        return [[(target, data.weights) for target in data.targets] for _ in losses]
    pairs = [(loss, index) for loss in losses for index in range(len(data.schema.targets))]
    for widening in (1.0, 8.0, math.inf):
        if waiting := [pair for pair in pairs if pair not in _CONDENSED.on(data)]:
            _try_condensing(data, waiting, widening)
    return [
        [_CONDENSED.on(data)[loss, index] for index in range(len(data.schema.targets))]
        for loss in losses
    ]


def by_class(data: Source) -> Source:
    """A row for each class, if every constant has the same loss on those as on the whole table."""
    if not isinstance(data, Dataset) or len(data.targets) > 1 or len(data) < _SAMPLE_ROWS:
        return data
    (target,), schema = data.targets, data.schema
    is_plain = target.exposure is None and target.offset is None and target.follow_up is None
    if not (is_plain and target.column.has_levels) or schema.is_weighted:
        return data
    counts = np.bincount(target.codes)
    codes = np.flatnonzero(counts)
    rows = Rows(
        (Target(target.column, codes.astype(float)),), counts[codes].astype(float), None, codes
    )
    return Dataset(schema, (unread(len(codes)),) * len(schema.features), rows)


def _try_condensing(data: Source, pairs: list[tuple[Criterion, int]], widening: float) -> None:
    """Condenses the rows in one pass, keeping the results whose constant is in its bracket."""
    brackets = [(-math.inf, math.inf)] * len(pairs)
    if widening < math.inf and any(loss.needs_bracket for loss, _ in pairs):
        sample = _SAMPLES.get(data, None, lambda: data.sample(_SAMPLE_ROWS, 0, features=()))
        brackets = [
            loss.bracket(sample.targets[at], sample.weights, widening) for loss, at in pairs
        ]
    jobs = list(zip(pairs, brackets, strict=True))

    def read(part: Dataset) -> list[Condensed]:
        return [loss.condensed(part.targets[at], part.weights, near) for (loss, at), near in jobs]

    def merge(firsts: list[Condensed], seconds: list[Condensed]) -> list[Condensed]:
        return [
            loss.condensed(
                Target.joined([one[0], other[0]]),
                np.concatenate([one[1], other[1]]),
                near,
            )
            for ((loss, _), near), one, other in zip(jobs, firsts, seconds, strict=True)
        ]

    for ((loss, at), (low, high)), rows in zip(jobs, data.fold(read, merge, ()), strict=True):
        if low <= loss.best(*rows).value <= high:
            _CONDENSED.on(data)[loss, at] = rows
