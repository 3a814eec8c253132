"""A tree's training and held-out loss at each size, as a model file keeps them."""

import math
from collections.abc import Iterable
from typing import Any

from leastloss._errors import require
from leastloss._schema.columns import Record


class SizePoint(Record, frozen=True):
    """One entry of `Selection.size_curve`, for a range of trees."""

    leaves: int  # The most that were allowed.
    terms: int
    training_loss: float
    held_out_loss: float
    proved: bool

    def check(self) -> None:
        require(self.leaves > 0 <= self.terms, "its curve of loss against size is impossible")


def size_points(curve: Iterable[dict[str, Any]]) -> tuple[SizePoint, ...]:
    """The entries of a range of trees whose losses are finite, as JSON needs."""
    points = (SizePoint(**one) for one in curve if "leaves" in one)
    return tuple(one for one in points if math.isfinite(one.training_loss + one.held_out_loss))
