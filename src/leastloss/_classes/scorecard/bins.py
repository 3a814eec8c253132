"""One column of a scorecard: its bins, their points, and their training rows."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from leastloss import _expression as ex
from leastloss._arrays import Floats, Ints
from leastloss._classes.additive.pieces import special_label, spelled
from leastloss._classes.cards.card import MOST_POINTS
from leastloss._display import words
from leastloss._errors import joined, require
from leastloss._schema.columns import Column, Record


def range_labels(column: Column, cuts: Sequence[float]) -> list[str]:
    """The label of each range between these cuts."""
    ends = [spelled(column, cut) for cut in cuts]
    middle = (f"over {low} to {high}" for low, high in itertools.pairwise(ends))
    return [f"up to {ends[0]}", *middle, f"over {ends[-1]}"] if ends else ["any value"]


class Bin(Record, frozen=True):
    """One bin of a scorecard's column, with its points and its training counts.

    For a range, `values` holds the upper cut (nothing for the last range). For levels and special
    values it lists them.
    """

    kind: Literal["range", "levels", "special", "other", "missing"]
    values: tuple[float, ...] = ()
    points: int = 0
    is_average: bool = False  # Whether it gets its column's average points, not a fitted number.
    rows: int = 0
    events: float = 0.0  # The weighted count of events. `others` is that of non-events.
    others: float = 0.0
    is_fixed: bool = False
    is_held: bool = False  # Whether a weak prior draws its points towards a centre.
    centre: float | None = None  # In a fixed column. Otherwise it is the column's mean.

    @property
    def is_main(self) -> bool:
        """Whether the bin is a range or a set of levels, and not special, other or missing."""
        return self.kind in ("range", "levels")

    @property
    def weight(self) -> float:
        return self.events + self.others


class Characteristic(Record, frozen=True):
    """One column of a scorecard.

    Its bins are in this order: the main ones (ranges or levels), any special values, "any other" if
    the column has levels, and missing.
    """

    column: int
    bins: tuple[Bin, ...]
    # Whether the user gave the cuts, so bins with equal points are not merged.
    keeps_cuts: bool = False
    other_is_main: bool = False  # Whether "any other" counts in the column's average.
    is_free: bool = False  # Whether it is kept or fixed, and so bears no L1 penalty.
    prior_weight: float = 0.0  # The penalty on a held bin's squared distance, in log odds.

    @property
    def cuts(self) -> list[float]:
        return [value for one in self.bins if one.kind == "range" for value in one.values]

    @property
    def term_count(self) -> int:
        """The number of free parameters. Neighbouring bins with equal points count as one."""
        if any(one.is_fixed for one in self.bins):
            return sum(one.rows > 0 and not one.is_fixed for one in self.bins)
        points = [one.points for one in self.bins if one.is_main and self.keeps_cuts]
        ties = sum(one == other for one, other in itertools.pairwise(points))
        return sum(not one.is_average for one in self.bins) - 1 - ties

    @property
    def span(self) -> int:
        return self.best_points - min(one.points for one in self.bins)

    def shown(self, column: Column, most_levels: int = 1_000_000) -> list[tuple[int, Bin, str]]:
        """The place, bin and label of each line. Bands leave no value for "any other"."""
        lines = enumerate(zip(self.bins, self.labels(column, most_levels), strict=True))
        return [(at, *own) for at, own in lines if not (column.cuts and own[0].kind == "other")]

    @property
    def best_points(self) -> int:
        return max(one.points for one in self.bins)

    def places(self, values: Floats) -> Ints:
        """Each value's bin."""
        last = len(self.bins) - 1
        is_ranged = self.bins[0].kind == "range"
        places = np.searchsorted(self.cuts, values) if is_ranged else np.full(len(values), last - 1)
        for at, one in enumerate(self.bins):
            if one.kind in ("levels", "special"):
                places[np.isin(values, one.values)] = at
        places[np.isnan(values)] = last
        return places

    def points_for(self, values: Floats) -> Ints:
        return np.array([one.points for one in self.bins], np.int64)[self.places(values)]

    def to_expression(self, column: Column) -> ex.Expression:
        def condition(one: Bin) -> ex.Condition:
            if column.has_levels:
                return ex.Among(self.column, tuple(map(int, one.values)), False)
            if one.kind == "special":
                return ex.Equals(self.column, one.values[0])
            return ex.AtMost(self.column, one.values[0], False)

        *present, missing = self.bins
        named = sorted((one for one in present if one.values), key=lambda one: one.is_main)
        rest = next(one for one in present if not one.values)
        branches = [(ex.Missing(self.column), missing), *((condition(one), one) for one in named)]
        return ex.Case(
            tuple(((when,), ex.Constant(float(one.points))) for when, one in branches),
            ex.Constant(float(rest.points)),
        )

    def labels(self, column: Column, most_levels: int = 1_000_000) -> list[str]:
        ranges = range_labels(column, self.cuts)
        bands = range_labels(column.raw, column.cuts) if column.raw and column.cuts else []

        def label(at: int, one: Bin) -> str:
            if bands and one.values:
                return joined([bands[int(code)] for code in one.values], most_levels)
            if one.kind == "levels":
                return joined([words.level(column, int(code)) for code in one.values], most_levels)
            if one.kind == "special":
                return special_label(column, one.values[0])
            return ranges[at] if one.is_main else "any other" if one.kind == "other" else "missing"

        return [label(at, one) for at, one in enumerate(self.bins)]

    def members(self, column: Column) -> list[list[str]]:
        """For each bin, its raw values if its label hides them: in "any other" or in a group."""
        found: list[list[str]] = [[] for _ in self.bins]
        if not column.has_levels or column.cuts:
            return found
        raw = column.raw or column
        codes = np.array(column.groups or range(len(column.levels)), np.float64)
        for code, place in enumerate(self.places(codes).tolist()):
            if column.holds(codes[code]):
                found[place].append(words.level(raw, code))
        labels = ([words.level(column, int(code)) for code in one.values] for one in self.bins)
        return [
            [] if set(own) == set(named) else own for own, named in zip(found, labels, strict=True)
        ]

    def evidence(self) -> tuple[list[float | None], float]:
        """Each bin's weight of evidence (higher is safer), and the column's information value.

        A bin that lacks a class gets half a row of each, so that both stay finite.
        """
        events, others = (
            sum(one.events for one in self.bins),
            sum(one.others for one in self.bins),
        )
        half_row = (events + others) / sum(one.rows for one in self.bins) / 2
        weights: list[float | None] = []
        information = 0.0
        for one in self.bins:
            if not (one.weight and events and others):
                weights.append(None)
                continue
            added = 0.0 if one.events and one.others else half_row
            safe, risky = (one.others + added) / others, (one.events + added) / events
            weights.append(evidence := math.log(safe) - math.log(risky))
            information += (safe - risky) * evidence
        return weights, information

    def check(self, column: Column) -> None:
        kinds = [one.kind for one in self.bins]
        mains, specials = sum(one.is_main for one in self.bins), kinds.count("special")
        expected = ["levels" if column.has_levels else "range"] * mains + ["special"] * specials
        expected += ["other", "missing"] if column.has_levels else ["missing"]
        named = [value for one in self.bins if one.kind != "range" for value in one.values]
        sizes = [len(one.values) for one in self.bins]
        require(
            (mains or column.kind == "category")
            and kinds == expected
            and (
                all(sizes[:mains])
                if column.has_levels
                else sizes[:mains] == [1] * (mains - 1) + [0]
            )
            and sizes[mains:] == [1] * specials + [0] * (1 + column.has_levels)
            and (column.kind == "category" or not self.other_is_main)
            and self.cuts == sorted(set(self.cuts))
            and len(named) == len(set(named))
            and all(column.holds(value) for value in (*named, *self.cuts)),
            "the bins do not suit their column",
        )
        require(
            any(one.rows and one.weight for one in self.bins)
            and 0 <= self.prior_weight < 1e100
            and all(
                abs(one.points) <= MOST_POINTS
                and abs(one.centre or 0) <= MOST_POINTS
                and 0 <= one.rows < 2**63
                and all(
                    weight == 0 or 1e-100 < weight < 1e100 for weight in (one.events, one.others)
                )
                for one in self.bins
            ),
            "a bin's figures are impossible",
        )
