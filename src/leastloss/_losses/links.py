"""How a linear model's score stands for a predicted number."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from leastloss import _expression as ex
from leastloss._arrays import Floats
from leastloss._errors import require

LinkName = Literal["identity", "log"]


@dataclass(frozen=True)
class Link:
    """A prediction's score and the reverse, each on arrays and as an expression for exports."""

    score: Callable[[Any], Any]
    prediction: Callable[[Any], Any]
    score_expression: Callable[[ex.Expression], ex.Expression]
    prediction_expression: Callable[[ex.Expression], ex.Expression]


def _same(value: Any) -> Any:
    return value


LINKS: dict[LinkName, Link] = {
    "identity": Link(_same, _same, _same, _same),
    "log": Link(np.log, np.exp, ex.Logarithm, ex.Exponential),
}


def offsets_of(link: LinkName, values: Floats) -> Floats:
    """What the values of an offset column add to the rows' scores."""
    with np.errstate(all="ignore"):
        offsets = np.asarray(LINKS[link].score(values))
    require(np.isfinite(offsets).all(), f"The offset is missing, or has no {link}, in some rows.")
    return offsets
