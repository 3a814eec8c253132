"""How `select` divides its time, or its work, between the folds and the final fits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastloss._arrays import Ints
from leastloss._budget import Budget
from leastloss._data.dataset import Dataset
from leastloss._workflows.held_out.trials import Candidate, limited, needs_limit

# Under a limit, a table with more values than this is cross-validated on a sample.
_MOST_CELLS = 1_000_000
# The least work that all the folds of the usual trees share, in default work limits.
_LEAST_FOR_TRIALS = 0.06
_CELLS_FOR_A_WHOLE_LIMIT = 1_000_000
# The work for fitting the other sizes to all the rows, as a share of the folds' work.
_FOR_A_CURVE = 0.25


def rows_to_use(data: Dataset, seed: int, budget: Budget) -> Ints:
    most = max(10_000, _MOST_CELLS // max(len(data.features), 10))
    if len(data) <= most or budget.seconds_left > 10 * len(data) / most:
        return np.arange(len(data))
    return np.sort(np.random.default_rng(seed).choice(len(data), most, replace=False))


class StageBudgets:
    """The budget of each stage of a choice.

    The stages share any time limit that the user gave; otherwise each gets a work limit of its own.
    """

    def __init__(self, whole: Budget, candidates: Sequence[Candidate], data: Dataset) -> None:
        self.whole, self.candidates, self.data = whole, candidates, data
        searched = list(filter(needs_limit, candidates))
        self._uses_work_limits = bool(searched) and not whole.has_limit
        self._are_usual_trees = bool(searched) and all(one.is_quick for one in searched)
        by_size = len(data) * len(data.features) / _CELLS_FOR_A_WHOLE_LIMIT
        self._for_trials = min(max(by_size, _LEAST_FOR_TRIALS), 1) if self._are_usual_trees else 1

    def _own(self, limits: float) -> Budget:
        return replace(self.whole.from_now().or_default(limits), is_brief=self._are_usual_trees)

    def rows_to_use(self, seed: int) -> Ints:
        return rows_to_use(self.data, seed, limited(self.whole, self.candidates))

    def first(self) -> Budget:
        return self._own(0) if self._uses_work_limits else self.whole.share(0.02)

    def trials(self) -> Budget:
        return self._own(self._for_trials) if self._uses_work_limits else self.whole.stage(0.65)

    def winner(self, share: float) -> Budget:
        # No deadline is set, so `search` sets the default one only if the fit needs it.
        if self._uses_work_limits:
            return replace(self.whole.from_now(), is_brief=self._are_usual_trees)
        return self.whole.share(share)

    def curve(self, left: int, points: int) -> Budget:
        return (
            self._own(self._for_trials * _FOR_A_CURVE / points)
            if self._uses_work_limits
            else self.whole.share(1 / left)
        )
