"""Picks the simplest candidate that is within noise of the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastloss._arrays import Floats, Ints
from leastloss._evaluation.folds import Folds, Split
from leastloss._evaluation.scoring import read_by
from leastloss._evaluation.totals import standard_error
from leastloss._evaluation.trials import Trials
from leastloss._losses import Criterion
from leastloss._selection.candidates import complexity


@dataclass(frozen=True)
class Contest:
    costs: Floats  # By candidate and held-out row; for a maximum, by candidate and fold.
    weights: Floats
    units: Ints | None

    @classmethod
    def of(
        cls, trials: Trials, splits: Sequence[Split], folds: Folds, loss: Criterion
    ) -> "Contest":
        parts = []
        for split in splits:
            test = trials.data.take(split.test)
            costs = []
            for index, candidate in enumerate(trials.candidates):
                read = read_by(
                    loss,
                    candidate.loss,
                    test,
                    trials.predictions(split, index, test, loss, loss.needs_shares),
                )
                assert read is not None
                costs.append(loss.row_costs(test.targets, read))
            parts.append(
                np.max(costs, axis=1, keepdims=True) if loss.is_maximum else np.array(costs)
            )
        if loss.is_maximum:
            return cls(np.hstack(parts), np.ones(len(parts)), None)
        rows = np.concatenate([split.test for split in splits])
        return cls(
            np.hstack(parts),
            trials.data.weights[rows],
            None if folds.groups is None else folds.groups[rows],
        )

    @property
    def means(self) -> Floats:
        return np.asarray(self.costs @ (self.weights / self.weights.sum()))

    def noise(self, index: int, other: int | None = None) -> float:
        """The standard error of one candidate's loss, or of the difference between two."""
        costs = self.costs[index] if other is None else self.costs[index] - self.costs[other]
        return standard_error(costs, self.weights, self.units) or 0.0

    def winner(self, trials: Trials, simplicity: float) -> int:
        means = self.means
        best = int(means.argmin())
        ranks = [complexity(candidate.model_class) for candidate in trials.candidates]
        # The best of many beats a constant by a standard error or two even on pure noise.
        luck = math.sqrt(2 * math.log(len(ranks))) + 0.4 if simplicity else 0.0
        close = [
            index
            for index, rank in enumerate(ranks)
            if means[index]
            <= means[best] * (1 + 1e-12)
            + max(simplicity, luck if rank == (0,) else 0) * self.noise(index, best)
        ]
        return min(close, key=lambda index: (ranks[index], means[index]))
