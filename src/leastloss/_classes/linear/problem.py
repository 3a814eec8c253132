"""What a linear solver is given and gives back. Losses here are means."""

from dataclasses import dataclass, field

import numpy as np

from leastloss._arrays import Floats
from leastloss._budget import Budget
from leastloss._classes.linear.algebra import Matrix
from leastloss._classes.linear.design import Design
from leastloss._data.schema import Column
from leastloss._losses.base import Criterion


@dataclass(frozen=True)
class Penalty:
    """By coefficient."""

    l1: Floats
    l2: Floats

    def __bool__(self) -> bool:
        return bool(self.l1.any() or self.l2.any())

    def tiled(self, times: int) -> "Penalty":
        return Penalty(np.tile(self.l1, times), np.tile(self.l2, times))

    def value(self, coefficients: Floats) -> float:
        return float(self.l1 @ np.abs(coefficients) + self.l2 @ coefficients**2)

    def shrunk(self, coefficients: Floats, step: Floats | float) -> Floats:
        """The proximal step."""
        size = np.maximum(np.abs(coefficients) - step * self.l1, 0)
        return np.asarray(np.sign(coefficients) * size / (1 + 2 * step * self.l2))

    def conjugate(self, pull: Floats, near: Floats, unit: float, pull_unit: float) -> float:
        """The most that pull'b - penalty(b) can be; a dual bound subtracts it.

        Without `l2` that is infinite unless the pull is within `l1`. An excess as small as rounding
        is charged as if b could be ten times as large as `near`, the solution, or as `unit`.
        """
        excess = np.maximum(np.abs(pull) - self.l1, 0)
        smooth = self.l2 > 0
        exact = float((excess[smooth] ** 2 / (4 * self.l2[smooth])).sum())
        if excess[~smooth].max(initial=0) > 1e-9 * pull_unit:
            return np.inf
        return exact + float(excess[~smooth].sum() * 10 * (np.abs(near).max(initial=0) + unit))


@dataclass(frozen=True)
class Problem:
    design: Design
    gram: Matrix  # X'WX over the total weight.
    penalty: Penalty
    loss: Criterion
    column: Column  # The target.
    budget: Budget
    level: float = 0.0  # A typical value of the target, or 0 without an intercept.
    moments: tuple[Floats, float] | None = None

    @property
    def width(self) -> int:
        return self.design.basis.width

    def should_stop(self, objective: float) -> bool:
        return self.budget.poll(lambda: f"objective {objective:.6g}")

    def raised(self, coefficients: Floats) -> Floats:
        """From a solution for the target less `level`, one for the target."""
        result = coefficients.copy()
        if self.level:
            transform = self.design.basis.transform
            result[0] += self.level / (1 if transform is None else transform[0, 0])
        return result


@dataclass(frozen=True)
class Solution:
    coefficients: Floats  # In the solvers' basis: a row for a number, or for each class.
    bound: float = 0.0
    tolerance: float = 0.0
    timed_out: bool = False
    in_user_units: Floats | None = None  # Where that is more precise than converting.
    variances: Floats | None = None  # In the user's units, shaped like those.
    history: list[float] = field(default_factory=list)
    proviso: str = ""  # Ends the scope.
    note: str | None = None
