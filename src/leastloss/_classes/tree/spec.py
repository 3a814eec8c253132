"""The set of trees that a fit may choose from."""

from dataclasses import dataclass
from typing import Literal

from leastloss import _limits
from leastloss._errors import unknown


@dataclass(frozen=True, kw_only=True)
class Tree:
    """Every decision tree within these limits.

    Args:
        max_depth: The most tests on a path, so 1 is a stump. None for no limit.
        max_leaves: The most leaves. None for no limit.
        min_leaf_rows: The fewest training rows in a leaf. With weights, the least weight.
        leaf_penalty: Added to the mean loss for each leaf.
        splits: "multiway" gives each category its own branch.
        smoothing: Pseudo-rows in each leaf: of each class, or at the target's mean.
    """

    max_depth: int | None = 3
    max_leaves: int | None = None
    min_leaf_rows: int = 1
    leaf_penalty: float = 0.0
    splits: Literal["binary", "multiway"] = "binary"
    smoothing: float = 0.0

    def __post_init__(self) -> None:
        checked: dict[str, float] = {
            "min_leaf_rows": _limits.whole("min_leaf_rows", self.min_leaf_rows, 1),
            "leaf_penalty": _limits.amount("leaf_penalty", self.leaf_penalty),
            "smoothing": _limits.amount("smoothing", self.smoothing),
        }
        if self.max_depth is not None:
            checked["max_depth"] = _limits.whole("max_depth", self.max_depth, 0, _limits.MAX_DEPTH)
        if self.max_leaves is not None:
            checked["max_leaves"] = _limits.whole("max_leaves", self.max_leaves, 1)
        if self.splits not in ("binary", "multiway"):
            raise unknown("kind of splits", self.splits, ("binary", "multiway"))
        for name, value in checked.items():
            object.__setattr__(self, name, value)
