"""The settings of a linear model, as its optimizers take them."""

from dataclasses import dataclass

import numpy as np

from leastloss import _limits
from leastloss._errors import InputError, quoted


@dataclass(frozen=True, kw_only=True)
class LinearSettings:
    intercept: bool = True
    l1: float = 0.0
    l2: float = 0.0

    @property
    def _is_penalized(self) -> bool:
        return bool(self.l1 or self.l2)

    def __post_init__(self) -> None:
        if not isinstance(self.intercept, bool | np.bool_):
            raise InputError(f"intercept must be True or False; got {quoted(self.intercept)}.")
        object.__setattr__(self, "intercept", bool(self.intercept))
        object.__setattr__(self, "l1", _limits.amount("l1", self.l1))
        object.__setattr__(self, "l2", _limits.amount("l2", self.l2))
