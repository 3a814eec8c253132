"""Fits candidates to many training sets at once, inside one time limit."""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from leastloss._arrays import Ints
from leastloss._budget import Budget
from leastloss._data.dataset import Dataset
from leastloss._evaluation.evaluation import Evaluation
from leastloss._evaluation.folds import Folds, Split
from leastloss._evaluation.scoring import decided, joined_scores, scored
from leastloss._fitting import ModelClass, baselines_of, method_for, search
from leastloss._losses import Criterion
from leastloss._losses.base import Predictions
from leastloss._optimizers import Optimizer
from leastloss._record import Fitted


@dataclass(frozen=True)
class Candidate:
    model_class: ModelClass
    loss: Criterion  # It may differ from the loss by which the candidate is judged.
    optimizer: Optimizer | None


@dataclass(frozen=True)
class Trial:
    fitted: Fitted
    timed_out: bool


def limited(budget: Budget, candidates: Sequence[Candidate], times: float = 1.0) -> Budget:
    """With the default time limit, if a search that the user did not ask for might not end."""
    methods = [
        (one.optimizer, method_for(one.model_class, one.loss, one.optimizer)) for one in candidates
    ]
    needs_limit = any(optimizer is None and method.may_not_end for optimizer, method in methods)
    return budget.or_default(times) if needs_limit else budget


def fit_all(data: Dataset, candidates: Sequence[Candidate], budget: Budget) -> list[Trial]:
    trials = []
    for done, one in enumerate(candidates):
        fitted, claim = search(
            data,
            one.model_class,
            one.loss,
            one.optimizer,
            budget.share(1 / (len(candidates) - done)),
            [],
        )
        trials.append(Trial(fitted, claim.stopped_by in ("time_limit", "interrupt")))
    return trials


class Trials:
    """Each candidate, fitted to the training rows of each split."""

    def __init__(
        self,
        data: Dataset,
        candidates: Sequence[Candidate],
        splits: Sequence[Split],
        budget: Budget,
    ) -> None:
        self.data, self.candidates = data, candidates
        sets = {split.name: split.train for split in splits}
        workers = min(budget.threads, len(sets))
        each = replace(budget, threads=budget.threads // workers, quiet=True, sharers=workers)
        turns = itertools.count()

        def job(rows: Ints) -> list[Trial]:
            rounds_left = -(-(len(sets) - next(turns)) // workers)
            return (
                []
                if budget.interrupted
                else fit_all(data.take(rows), candidates, each.share(1 / rounds_left))
            )

        with ThreadPoolExecutor(workers) as pool:
            futures = [pool.submit(job, rows) for rows in sets.values()]
            while pending := wait(futures, 0.05).not_done:
                budget.poll(
                    lambda: (
                        f"cross-validating, {len(sets) - len(pending)} of {len(sets)} training "
                        "sets done"
                    )
                )
        self.results = {name: future.result() for name, future in zip(sets, futures, strict=True)}

    def predictions(
        self, split: Split, index: int, test: Dataset, loss: Criterion, with_shares: bool
    ) -> list[Predictions]:
        is_own = self.candidates[index].loss == loss
        predictions = self.results[split.name][index].fitted.predict(
            test.features, len(test), with_shares or not is_own
        )
        return predictions if is_own else decided(loss, test, predictions)

    def evaluation(
        self, folds: Folds, chosen: Sequence[tuple[Split, int]], loss: Criterion, method: str
    ) -> Evaluation:
        """Of one candidate for each split."""
        parts = []
        for split, index in chosen:
            test = self.data.take(split.test)
            parts.append(
                scored(
                    test,
                    self.predictions(split, index, test, loss, with_shares=True),
                    self.candidates[index].loss,
                    loss,
                    baselines_of(self.data.take(split.train), loss),
                    None if folds.groups is None else folds.groups[split.test],
                )
            )
        trials = [self.results[split.name][index] for split, index in chosen]
        notes = []
        if late := sum(trial.timed_out for trial in trials):
            notes.append(
                f"The time limit stopped the search in {late} of {len(trials)} folds, so the "
                "held-out "
                "figures are for the best models found by then, and may vary between runs."
            )
        method = f"held out by {folds.count}-fold {method}{folds.manner}"
        return Evaluation(
            joined_scores(parts),
            self.data.schema,
            method,
            notes,
            [trial.fitted for trial in trials],
        )
