"""How a linear model's score stands for a predicted number."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from leastloss import _expression as ex

LinkName = Literal["identity", "log"]


@dataclass(frozen=True)
class Link:
    """A prediction's score and the reverse, which is also an expression for exports."""

    score: Callable[[Any], Any]
    prediction: Callable[[Any], Any]
    prediction_expression: Callable[[ex.Expression], ex.Expression]


def _same(value: Any) -> Any:
    return value


LINKS: dict[LinkName, Link] = {
    "identity": Link(_same, _same, _same),
    "log": Link(np.log, np.exp, ex.Exponential),
}
