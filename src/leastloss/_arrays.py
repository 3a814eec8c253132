"""Names for the kinds of array that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

EPSILON = 2.0**-52  # The gap between 1 and the next float.
NORMAL_95 = 1.959963984540054  # The standard errors on each side of a 95% interval.


def sums_by(codes: Ints | Bools, weights: Floats | None, count: int = 0) -> Floats:
    """The weight of each code, or its rows if there are no weights."""
    return np.bincount(codes, weights, count).astype(np.float64, copy=False)
