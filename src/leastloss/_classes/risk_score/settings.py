"""The settings of a risk score, as its optimizers take them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from leastloss import _limits
from leastloss._classes.directions import checked_monotone


@dataclass(frozen=True, kw_only=True)
class RiskScoreSettings:
    max_items: int = 5
    max_points: int = 5
    monotone: Mapping[str, str] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        checked = {
            "max_items": _limits.whole("max_items", self.max_items, 0, _limits.MAX_ITEMS),
            "max_points": _limits.whole("max_points", self.max_points, 1, _limits.MAX_ITEM_POINTS),
            "monotone": checked_monotone(self.monotone),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
