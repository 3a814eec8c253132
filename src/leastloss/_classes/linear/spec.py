"""The set of linear models that a fit may choose from."""

from dataclasses import dataclass

import numpy as np

from leastloss import _limits
from leastloss._errors import InputError, quoted


@dataclass(frozen=True, kw_only=True)
class Linear:
    """Every weighted sum of the columns.

    The objective is the mean loss, plus `l1` times the sum of the coefficients' sizes, plus `l2`
    times the sum of their squares. For that, columns are scaled to a standard deviation of 1.

    Args:
        intercept: Whether there is a constant term. It is never penalized.
    """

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
