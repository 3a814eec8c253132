"""The calls into the HiGHS solver."""

from typing import Any

import highspy
import numpy as np
from scipy import sparse

from leastloss._arrays import Floats
from leastloss._budget import Budget
from leastloss._classes.linear.algebra import Matrix


class Program:
    """Minimizes `costs` over variables between `low` and `high`."""

    def __init__(
        self,
        costs: Floats,
        low: Floats,
        high: Floats,
        budget: Budget,
        whole: bool = False,
        **options: Any,
    ) -> None:
        self.budget = budget
        self.highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        for name, value in {
            "output_flag": False,
            "random_seed": budget.seed % 2**31,
            **options,
        }.items():
            self.highs.setOptionValue(name, value)
        self.highs.addVars(len(costs), low, high)
        self.highs.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)

        if whole:
            places = np.arange(len(costs), dtype=np.int32)
            self.highs.changeColsIntegrality(len(costs), places, np.ones(len(costs), np.uint8))

        def interrupt(event: Any) -> None:
            if budget.poll(lambda: "solving"):
                event.interrupt()

        self.highs.cbMipInterrupt += interrupt
        if len(costs) > 200:  # Smaller programs end sooner than the calls would take.
            self.highs.cbSimplexInterrupt += interrupt

    def require(self, matrix: Matrix, at_least: Floats) -> None:
        rows = sparse.csr_array(matrix)
        self.highs.addRows(
            len(at_least),
            at_least,
            np.full(len(at_least), np.inf),
            rows.nnz,
            rows.indptr[:-1].astype(np.int32),
            rows.indices.astype(np.int32),
            rows.data,
        )

    def set_floors(self, at_least: Floats) -> None:
        """New ones for all the rows. Minus infinity switches a row off."""
        places, tops = np.arange(len(at_least), dtype=np.int32), np.full(len(at_least), np.inf)
        self.highs.changeRowsBounds(len(at_least), places, at_least, tops)

    def least(self) -> float:
        """The lower bound that the last solve of an integer program proved."""
        return float(self.highs.getInfo().mip_dual_bound)

    def solve(self) -> bool:
        """Whether it reached the optimum."""
        self.highs.setOptionValue(
            "time_limit", self.highs.getRunTime() + min(self.budget.seconds_left, 1e9)
        )
        self.highs.run()
        return bool(self.highs.getModelStatus() == highspy.HighsModelStatus.kOptimal)

    def values(self) -> Floats | None:
        solution = self.highs.getSolution()
        return np.array(solution.col_value) if solution.value_valid else None

    def duals(self) -> Floats:
        return np.array(self.highs.getSolution().row_dual)
