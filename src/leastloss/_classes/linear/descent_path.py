"""What a line on one column keeps of its gradient descent, so that it can be drawn with no rows.

A line is a (slope, height) pair in the user's units, where the height is its score at `centre`.
"""

import itertools
from typing import Literal

import numpy as np

from leastloss._arrays import Floats
from leastloss._errors import require
from leastloss._schema.columns import Record

Line = tuple[float, float]
Outcome = Literal["falls", "crawls", "bounces", "diverges"]

# The grid's offsets from the best line, as fractions of `reach`. They are closest near it.
GRID = np.sinh(np.linspace(-2, 2, 41)) / np.sinh(2)
HEIGHT_STRETCH = 3  # Contours can be long, so the grid reaches this much further in height.
_LARGEST_ROOT = 1e4  # A cap on the stored square roots, so that float16 cannot overflow.


class DescentPath(Record, frozen=True):
    """The steps of gradient descent, and the objective on a grid of lines around the best one."""

    centre: float
    steps: tuple[int, ...]  # The number of each step that was kept. The start is 0.
    slopes: tuple[float, ...]
    heights: tuple[float, ...]
    outcome: Outcome
    best: Line
    is_optimum: bool  # Whether `best` is the exact solver's, and not only the best pass.
    reach: Line  # How far the picture goes from `best`.
    least: float  # The objective at `best`.
    rise: float  # How far above that the objective is at the outermost contour.
    surface: bytes  # See `packed`.
    learning_rate: float | None = None
    sampled_rows: int | None = None  # How many rows the surface is from, if not from all.

    @property
    def grid(self) -> tuple[Floats, Floats]:
        """The slope and the height at each point of the surface."""
        slopes, heights = np.meshgrid(GRID * self.reach[0], GRID * self.reach[1] * HEIGHT_STRETCH)
        return self.best[0] + slopes, self.best[1] + heights

    @property
    def roots(self) -> Floats:
        """The square root of (objective - least) / rise at each point of the grid."""
        return np.frombuffer(self.surface, "<f2").astype(np.float64).reshape(len(GRID), -1)

    def check(self) -> None:
        require(
            len(self.steps) == len(self.slopes) == len(self.heights) > 0
            and all(one < other for one, other in itertools.pairwise(self.steps))
            and len(self.surface) == 2 * len(GRID) ** 2
            and np.isfinite(self.roots).all()
            and min(*self.reach, self.rise) > 0,
            "its path of gradient descent is impossible",
        )


def packed(shares: Floats) -> bytes:
    """Encodes the square roots of `shares` as float16, which is enough for a picture.

    The square root of a quadratic bowl is a cone, whose contours a coarse grid gives well.
    """
    roots = np.sqrt(np.maximum(np.nan_to_num(shares, nan=np.inf), 0))
    return np.minimum(roots, _LARGEST_ROOT).astype("<f2").tobytes()
