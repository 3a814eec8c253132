"""The dispersion of a category's level totals when rows are related, such as one person's years.

Related rows err together, so a level's total varies more than its rows' own dispersion implies. The
ratio is the design effect. It is measured between the groups within each level, so that true
differences between levels do not count towards it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastloss._arrays import Floats, Ints

_LEAST_FREEDOM = 3  # With fewer comparisons between groups, the estimate would be mostly noise.


class GroupSums(NamedTuple):
    """A column's sums for each pair of a group and a level that has rows."""

    keys: Ints  # The group times the number of levels, plus the level.
    gradients: Floats
    curvatures: Floats

    @classmethod
    def of(cls, groups: Ints, levels: Ints, size: int, *amounts: Floats) -> "GroupSums":
        """Adds up the rows' weighted gradients and curvatures, for a column of `size` levels."""
        return cls._by_key(groups.astype(np.int64) * size + levels, *amounts)

    @classmethod
    def _by_key(cls, keys: Ints, *amounts: Floats) -> "GroupSums":
        distinct, places = np.unique(keys, return_inverse=True)
        return cls(distinct, *(np.bincount(places, one).astype(np.float64) for one in amounts))

    @classmethod
    def merged(cls, parts: Sequence["GroupSums"]) -> "GroupSums":
        return cls._by_key(*map(np.concatenate, zip(*parts, strict=True)))

    @np.errstate(all="ignore")
    def dispersion(self, size: int) -> float:
        """The clustered variance of the levels' gradients, over their curvature.

        It is 0 if the groups cannot be told from the levels, as when each level is one group.
        """
        levels = self.keys % size
        gradients, curvatures = (
            np.bincount(levels, one)[levels] for one in (self.gradients, self.curvatures)
        )
        leverages = self.curvatures / curvatures
        is_compared = (leverages > 0) & (leverages < 1 - 1e-9)
        if is_compared.sum() - len(np.unique(levels[is_compared])) < _LEAST_FREEDOM:
            return 0.0
        squares = np.square(self.gradients - leverages * gradients)
        # Centring on a level's own mean takes a share, the leverage, out of each group's variance.
        expected = self.curvatures * (1 - leverages)
        found = float(squares[is_compared].sum() / expected[is_compared].sum())
        return found if np.isfinite(found) else 0.0


def group_dispersions(parts: Sequence[Sequence[GroupSums]], sizes: Sequence[int]) -> list[float]:
    """Each column's dispersion, from its sums in each part. It is empty if the parts are."""
    by_column = zip(zip(*parts, strict=True), sizes, strict=False)
    return [GroupSums.merged(own).dispersion(size) for own, size in by_column]
