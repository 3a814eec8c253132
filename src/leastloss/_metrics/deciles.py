"""Rows in ten bands of about equal size, by their predictions. Ties stay together."""

from typing import NamedTuple

import numpy as np

from leastloss._arrays import Floats, sums_by
from leastloss._metrics.ranking import Ranking


class Bands(NamedTuple):
    """The highest predictions come first."""

    low: Floats
    high: Floats
    sizes: Floats  # The weight of the rows, times any exposure.
    actual: Floats
    expected: Floats

    @classmethod
    def of_rows(cls, predicted: Floats, actual: Floats, sizes: Floats) -> "Bands":
        distinct, places = np.unique(predicted, return_inverse=True)
        return cls._of_steps(distinct, sums_by(places, sizes), sums_by(places, sizes * actual))

    @classmethod
    def of_ranking(cls, ranking: Ranking) -> "Bands":
        return cls._of_steps(ranking.probabilities, ranking.weights.sum(axis=0), ranking.weights[1])

    @classmethod
    def _of_steps(cls, predicted: Floats, sizes: Floats, actual: Floats) -> "Bands":
        tenths = (10 * (np.cumsum(sizes) - sizes / 2) / sizes.sum()).astype(np.intp)
        starts = np.flatnonzero(np.diff(tenths, prepend=-1))
        ends = predicted[starts], np.maximum.reduceat(predicted, starts)
        sums = (np.add.reduceat(one, starts) for one in (sizes, actual, sizes * predicted))
        return cls(*(one[::-1] for one in (*ends, *sums)))
