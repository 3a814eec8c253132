"""Scoring and cross-validation for a table that stays in its parts."""

import functools
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from leastloss import _limits
from leastloss._arrays import Ints
from leastloss._budget import Budget
from leastloss._classes.hypothesis import Hypothesis
from leastloss._classes.recounting import predictions_for
from leastloss._data.dataset import Dataset
from leastloss._data.partitioned import Partitioned
from leastloss._errors import InputError, require
from leastloss._losses.base import Criterion
from leastloss._messages import option
from leastloss._metrics.evaluation import Evaluation
from leastloss._metrics.scoring import Baseline, Scored, joined_folds, scored
from leastloss._metrics.totals import Totals
from leastloss._workflows.cautions.few_rows import rare_class_notes
from leastloss._workflows.fitting import baselines_of, search
from leastloss._workflows.held_out.folds import Folds, FoldSettings
from leastloss._workflows.held_out.found_bins import features_with_found_bins, refuse_found_bins
from leastloss._workflows.held_out.trials import Candidate, stop_notes

ROWS_FOR_CHARTS = 20_000
# Up to this many rows, the folds are the same as in memory. Larger tables draw them by part.
MOST_ROWS_TO_LIST = 2_000_000


@dataclass(frozen=True)
class Scores:
    totals: Totals
    sample: Scored

    def merged(self, other: "Scores") -> "Scores":
        return Scores(self.totals.merged(other.totals), Scored.joined([self.sample, other.sample]))


def scores_of(
    data: Partitioned,
    model: Hypothesis,
    trained: Criterion,
    main: Criterion,
    baselines: Mapping[str, Baseline],
    step: int,
) -> Scores:
    """The model's totals over all the parts, with every `step`-th row kept for the charts."""

    def score(part: Dataset) -> Scored:
        predictions = predictions_for(model, part, trained)
        return scored(part, predictions, trained, main, baselines)

    def read(part: Dataset) -> Scores:
        return Scores(Totals.of(score(part)), score(part.take(np.arange(0, len(part), step))))

    return data.fold(read, Scores.merged, model.used_columns())


@dataclass(frozen=True)
class PartFolds:
    data: Partitioned
    count: int
    seed: int
    listed: Folds | None

    @classmethod
    def of(cls, data: Partitioned, settings: FoldSettings) -> "PartFolds":
        count, seed = _limits.whole("folds", settings.count, 2, 1000), settings.seed
        require(
            settings.by is None,
            "For a table in parts, ",
            option("by"),
            " works with evaluate, and not with folds.",
        )
        names = [name for name in (settings.group, settings.time_order) if name is not None]
        if len(data) > MOST_ROWS_TO_LIST:
            if names:
                raise InputError(
                    f"Groups and a time order work on up to {MOST_ROWS_TO_LIST:,} rows in parts. "
                    "Split the table yourself, and use evaluate."
                )
            return cls(data, count, seed, None)
        table = data.cells(names) if names else None
        return cls(data, count, seed, Folds.of(table, data, settings))

    def splits(self) -> Iterator[tuple[Partitioned, Partitioned, Ints | None]]:
        """The training rows, the held-out rows, and the groups of those."""
        data, folds = self.data, self.listed
        refuse_found_bins(features_with_found_bins(data.schema))
        if folds is not None:
            for split in folds.outer(np.arange(len(data))):
                test = data.take(split.test, split.test_counts)
                yield split.training(data), test, split.test_groups
            return
        for fold in range(self.count):
            yield self._dealt(fold, held=False), self._dealt(fold, held=True), None

    def _dealt(self, fold: int, held: bool) -> Partitioned:
        data = self.data
        choose = functools.partial(_dealt_rows, self.seed, self.count, fold, held)
        sizes = data.map(lambda part: len(choose(part)), ())
        return data.choosing([choose] * len(sizes), sizes)


def _dealt_rows(seed: int, count: int, fold: int, held: bool, part: Dataset) -> Dataset:
    """A part's rows inside or outside a fold, drawn so that every pass gets the same ones."""
    own = zlib.crc32(np.ascontiguousarray(part.targets[0].values[:1000]).tobytes())
    rng = np.random.default_rng([seed, own, len(part)])
    if part.rows.copies is None:
        folds = rng.integers(count, size=len(part), dtype=np.int16)
        return part.take(np.flatnonzero((folds == fold) == held))
    left = part.counts.astype(np.int64)
    for turn in range(fold + 1):
        hand = rng.binomial(left, 1 / (count - turn))
        left -= hand
    counts = np.asarray(hand if held else part.counts - hand, np.float64)
    return part.take(np.flatnonzero(counts), counts[counts > 0])


def validated_in_parts(candidate: Candidate, folds: PartFolds, budget: Budget) -> Evaluation | None:
    """Cross-validates one candidate on a table in parts. None if Ctrl-C left it no fold."""
    loss, parts, fits, late = candidate.loss, [], [], 0
    folded_by = folds.listed.folded_by if folds.listed else None
    keeps_rows = folded_by or (folds.listed and folds.listed.groups is not None)
    step = 1 if keeps_rows else -(-len(folds.data) // ROWS_FOR_CHARTS)
    for done, (train, test, groups) in enumerate(folds.splits()):
        share = budget.share(1 / (folds.count - done))
        fitted, claim = search(train, candidate.model_class, loss, candidate.optimizer, share, [])
        if budget.interrupted:
            break
        scores = scores_of(
            test,
            fitted,
            loss,
            loss,
            baselines_of(train, loss),
            step,
        )
        sample = replace(scores.sample, rows=replace(scores.sample.rows, groups=groups))
        parts.append(Scores(scores.totals, sample))
        fits.append(fitted)
        late += claim.stopped_by == "time_limit"
    if not fits:
        return None
    if keeps_rows:  # A fold or a group can span parts, so all the scored rows were kept.
        rows = joined_folds([one.sample for one in parts], folded_by)
        whole = Scores(Totals.of(rows), rows)
    else:
        whole = functools.reduce(Scores.merged, parts)
    manner = folds.listed.manner if folds.listed else ""
    method = f"held out by {folds.count}-fold cross-validation{manner}"
    notes = [*(folds.listed.notes if folds.listed else ()), *rare_class_notes(folds.data)]
    return Evaluation._of(
        whole.sample,
        folds.data.schema,
        method,
        notes + stop_notes(budget, late, len(fits), folds.count),
        fits,
        whole.totals,
    )
