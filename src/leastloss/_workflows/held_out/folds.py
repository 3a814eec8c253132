"""Which rows are held out together."""

import itertools
from dataclasses import dataclass, replace
from typing import TypeVar, cast

import numpy as np

from leastloss._arrays import Floats, Ints
from leastloss._data.dataset import Dataset, Source
from leastloss._data.groups import groups_in
from leastloss._data.rows import Rows
from leastloss._errors import InputError, counted, quoted
from leastloss._io.table import Table
from leastloss._messages import Note, option
from leastloss._metrics.scoring import FoldedBy
from leastloss._metrics.strata import By, Grouping
from leastloss._schema.inference import infer
from leastloss._workflows.held_out.copies import dealt_copies
from leastloss._workflows.held_out.found_bins import features_with_found_bins, refuse_found_bins
from leastloss._workflows.held_out.repeats import before_binning, merged_groups, repeats_in

S = TypeVar("S", bound=Source)
_MOST_FOLDS_TO_PAIR = 7
_MOST_CELLS_KEPT = 50_000_000
_FEW_REPEATS = 0.002  # A smaller share of the rows hardly affects the fit, so its note is short.


@dataclass(frozen=True)
class FoldSettings:
    """What the user asked of the folds."""

    count: int | None  # None for no cross-validation.
    seed: int = 0
    group: str | None = None
    time_order: str | None = None
    by: By | None = None  # Splits the held-out figures, and not the folds.
    is_default: bool = False  # Whether the user did not give the number of folds.


@dataclass(frozen=True)
class Split:
    """The training rows and the held-out rows of one fold."""

    name: frozenset[object]  # Splits with one name have the same training rows.
    train: Ints
    test: Ints
    # In a table of counts, a row may have copies on both sides.
    train_counts: Floats | None = None
    test_counts: Floats | None = None
    folded_by: FoldedBy = None
    test_groups: Ints | None = None  # Held-out rows that share a number are not independent.

    def training(self, data: S) -> S:
        return cast(S, data.take(self.train, self.train_counts))

    def held_out(self, data: Dataset) -> Dataset:
        return replace(data.take(self.test), rows=self.held_out_rows(data))

    def held_out_rows(self, data: Dataset) -> Rows:
        """The held-out rows without their features."""
        rows = replace(data.rows.take(self.test), groups=self.test_groups)
        return rows if self.test_counts is None else rows.with_copies(self.test_counts)


@dataclass(frozen=True)
class Folds:
    count: int
    seed: int
    strata: Floats
    groups: Ints | None
    times: Floats | None
    manner: str  # How the folds were made, as words to follow "cross-validation" in the text.
    counts: Floats | None  # Each row's copies, in a table of counts.
    # The line numbers of all the table's rows, including those that were dropped.
    table_lines: Ints
    grouping: Grouping | None  # The groups of `by=`, by which the held-out figures are broken down.
    notes: tuple[Note, ...]
    cells: Table | None = None  # The table as it was read, for held-out figures by every column.
    found_bins: tuple[str, ...] = ()  # Features whose bins rule out any honest fold.

    @classmethod
    def of(cls, table: Table | None, source: Source, settings: FoldSettings) -> "Folds":
        """The folds for the rows of `source`. `table` has the group and time columns."""
        group, time_order, by = settings.group, settings.time_order, settings.by
        data, groups, times = source.in_memory(features=()), None, None
        lines = data.lines if table is None or table.every_line is None else table.every_line
        grouping = None if table is None or by is None else Grouping.of(table, by, data.schema)
        manner = ""
        if table is not None and group is not None:
            groups = groups_in(table, group)
            manner = f", keeping each {quoted(group)} together"
        if table is not None and time_order is not None:
            column, times = infer(table, table.find(time_order))
            if column.kind == "category" or np.isnan(times).any():
                raise InputError(
                    f"The time order {quoted(time_order)} needs a number or a date in every row."
                )
            manner += f", testing only on later {quoted(time_order)}"
        count, notes = settings.count or 0, []
        repeats = repeats_in(before_binning(source, table), time_order)
        if (together := _with_repeats(groups, repeats, count)) is not None:
            groups = together
            notes.append(_repeats_note(data, together, is_grouped=group is not None))
        strata, counts = (
            data.targets[0].values,
            data.rows.copies if data.sample_size > len(data) else None,
        )
        if (own := data.targets[0].follow_up) is not None:  # Deal out the events evenly.
            strata = strata + own.events * (np.ptp(strata) + 1)
        size = 0 if table is None else table.frame.height * table.frame.width
        cells = table if isinstance(source, Dataset) and size <= _MOST_CELLS_KEPT else None
        return cls(
            count,
            settings.seed,
            strata,
            groups,
            times,
            manner,
            counts,
            lines,
            grouping,
            (*notes,),
            cells,
            features_with_found_bins(data.schema),
        )

    @property
    def folded_by(self) -> FoldedBy:
        """Whether the folds are split by "group" or by "time". None for random folds."""
        if not self.manner:  # Folds that only keep duplicate rows together still count as random.
            return None
        return "group" if self.times is None else "time"

    def take(self, rows: Ints) -> "Folds":
        """The folds for a sample of the rows."""
        return replace(
            self,
            strata=self.strata[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            counts=None if self.counts is None else self.counts[rows],
        )

    def outer(self, rows: Ints) -> list[Split]:
        refuse_found_bins(self.found_bins)
        splits = self._splits(rows, self.count, "outer")
        if len(splits) < self.count:
            if self.times is not None:
                what = f"{self.count + 1} different times, with rows left to train on"
            else:
                what = f"{self.count} {'rows' if self.groups is None else 'groups'}"
            raise InputError(
                f"Cross-validation with {self.count} folds needs at least {what}. Use fewer folds."
            )
        return splits

    def inner(self, outer: list[Split]) -> list[list[Split]]:
        """For each outer split, splits of its training rows alone."""
        if self.times is not None and self.groups is None:
            first = self._splits(outer[0].train, 1, "first")
            return [first + outer[:index] for index in range(len(outer))]
        if self.times is not None or not 3 <= len(outer) <= _MOST_FOLDS_TO_PAIR:
            return [self._splits(split.train, 3, split.name, split.train_counts) for split in outer]
        # A fit that leaves out folds i and j is shared by the inner folds of i and of j.
        inner: list[list[Split]] = [[] for _ in outer]
        for (i, one), (j, other) in itertools.combinations(enumerate(outer), 2):
            train = np.intersect1d(one.train, other.train, assume_unique=True)
            counts = None
            if one.train_counts is not None and other.train_counts is not None:
                assert self.counts is not None
                counts = sum(
                    [
                        one.train_counts[np.searchsorted(one.train, train)],
                        other.train_counts[np.searchsorted(other.train, train)],
                    ],
                    -self.counts[train],
                )
                train, counts = train[counts > 0], counts[counts > 0]
            name = one.name | other.name
            inner[i].append(replace(other, name=name, train=train, train_counts=counts))
            inner[j].append(replace(one, name=name, train=train, train_counts=counts))
        return inner

    def _splits(
        self, rows: Ints, count: int, family: object, counts: Floats | None = None
    ) -> list[Split]:
        """Splits these rows into folds. `counts` are their copies, if some are already held out."""
        if counts is None:
            counts = np.ones(len(rows)) if self.counts is None else self.counts[rows]
        if self.counts is not None and self.times is None and self.groups is None:
            rng = np.random.default_rng(self.seed)
            hands = (
                dealt_copies(counts, self.strata[rows], int(min(count, counts.sum())), rng).T * 1.0
            )
            return [
                Split(
                    frozenset({(family, fold)}),
                    rows[held < counts],
                    rows[held > 0],
                    (counts - held)[held < counts],
                    held[held > 0],
                )
                for fold, held in enumerate(hands)
                if 0 < held.sum() < counts.sum()
            ]
        if self.times is not None:
            blocks = _blocks_in_time(self.times[rows], counts, count + 1)
            pairs = [(rows[blocks < fold], rows[blocks == fold]) for fold in range(1, count + 1)]
            if self.groups is not None:
                pairs = [
                    (train[~np.isin(self.groups[train], self.groups[test])], test)
                    for train, test in pairs
                ]
        else:
            folds = self._dealt(rows, counts, count)
            pairs = [(rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds)]
        return [
            Split(
                frozenset({(family, fold)}),
                train,
                test,
                folded_by=self.folded_by,
                test_groups=None if self.groups is None else self.groups[test],
            )
            for fold, (train, test) in enumerate(pairs)
            if len(train) and len(test)
        ]

    def _dealt(self, rows: Ints, counts: Floats, count: int) -> Ints:
        """Each row's fold, stratified by dealing the rows in turn in order of the target."""
        rng = np.random.default_rng(self.seed)
        units = (
            np.arange(len(rows))
            if self.groups is None
            else np.unique(self.groups[rows], return_inverse=True)[1]
        )
        sizes = np.bincount(units, counts)
        count = min(count, len(sizes))
        order = np.lexsort(
            (rng.random(len(sizes)), np.bincount(units, self.strata[rows] * counts) / sizes)
        )
        folds = np.zeros(len(sizes), np.intp)
        if sizes.max() == 1:
            rounds = np.tile(np.arange(count), (len(sizes) // count + 1, 1))
            few_kinds = len(np.unique(self.strata[rows])) * count <= len(rows)
            folds[order] = (rounds if few_kinds else rng.permuted(rounds, axis=1)).ravel()[
                : len(sizes)
            ]
            return folds[units]
        filled = np.zeros(count)
        # In each round, the largest group goes to the fold with fewest rows.
        for start in range(0, len(order), count):
            hand = order[start : start + count]
            takers = np.argsort(filled, kind="stable")[: len(hand)]
            hand = hand[np.argsort(-sizes[hand], kind="stable")]
            folds[hand] = takers
            filled[takers] += sizes[hand]
        return folds[units]


def _repeats_note(data: Dataset, groups: Ints, is_grouped: bool) -> Note:
    if data.sample_size > len(data):
        return Note(
            "repeated_records",
            "The rows look like individuals, and not like counts of separate observations. So each "
            "row's copies stayed in one fold, and no model was tested on a row that it had seen. "
            "If the numbers say how much each row matters, give them as ",
            option("weights"),
            ".",
        )
    repeats = len(data) - int(groups.max()) - 1
    if not is_grouped and repeats < _FEW_REPEATS * len(data):
        return Note(
            "repeated_records",
            f"Rows with the same values stayed in one fold ({counted(repeats, 'repeat')}).",
        )
    extra = "" if is_grouped else f" ({counted(repeats, 'repeat')})"
    return Note(
        "repeated_records",
        "Duplicates: some records are in the table more than once, beyond what chance would "
        f"give{extra}. Each stayed in one fold, so that no model was tested on a copy of a row "
        "that it had seen. The fit itself counts every row, so drop any that were entered twice "
        "by mistake.",
    )


def _with_repeats(groups: Ints | None, repeats: Ints | None, folds: int) -> Ints | None:
    """The user's groups, merged where they share a duplicate record.

    None if there are no duplicates, or the merged groups are too large to fold.
    """
    if repeats is None:
        return None
    merged = repeats if groups is None else merged_groups(groups, repeats)
    is_new = groups is None or merged.max() < groups.max()
    # Shared records can chain most groups into one, which no folds could divide.
    is_divisible = merged.max() + 1 >= folds and np.bincount(merged).max() <= len(merged) / 2
    return merged if is_new and is_divisible else None


def _blocks_in_time(times: Floats, counts: Floats, count: int) -> Ints:
    """Each row's period, among periods of about equal size. Rows of one time stay together."""
    places = np.unique(times, return_inverse=True)[1]
    sizes = np.bincount(places, counts)
    if len(sizes) < count:
        return places
    wanted = np.searchsorted(np.cumsum(sizes), np.arange(1, count) * sizes.sum() / count) + 1
    steps = np.arange(1, count)
    starts = np.minimum(np.maximum.accumulate(wanted - steps), len(sizes) - count) + steps
    return np.searchsorted(starts, places, side="right")
