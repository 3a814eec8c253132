"""Scores summed up, in a form that merges across the parts of a table."""

import math
from dataclasses import dataclass

import numpy as np

from leastloss._arrays import Floats, Ints
from leastloss._losses.base import Criterion
from leastloss._losses.predictions import predicted_codes
from leastloss._metrics.scoring import Scored


@dataclass(frozen=True)
class Mean:
    """A weighted mean over independent units. A unit's pull is its share times its deviation."""

    units: int
    weight: float
    value: float
    squared_shares: float = 0.0  # The sum over the units.
    cross_term: float = 0.0  # The sum of share times pull.
    pulls: float = 0.0  # The root of the sum of the squared pulls.

    @classmethod
    def of(cls, costs: Floats, weights: Floats, units: Ints | None, counts_copies: bool) -> "Mean":
        total = float(weights.sum())
        value = float((costs * weights).sum()) / total
        shares = weights / total
        pulls = shares * (costs - value)
        if units is not None:
            codes = np.unique(units, return_inverse=True)[1]
            shares, pulls = (np.bincount(codes, one).astype(np.float64) for one in (shares, pulls))
        elif counts_copies:  # Each copy is a unit, with its own part of the row's share and pull.
            shares, pulls = shares / np.sqrt(weights), pulls / np.sqrt(weights)
        count = int(total) if counts_copies and units is None else len(pulls)
        size = float(np.abs(pulls).max()) or 1.0  # Squares of large losses would overflow.
        root = size * math.sqrt(np.square(pulls / size).sum())
        return cls(count, total, value, float(shares @ shares), float(shares @ pulls), root)

    def merged(self, other: "Mean") -> "Mean":
        weight = self.weight + other.weight
        value = self.value + (other.value - self.value) * (other.weight / weight)
        shares = cross_term = squares = 0.0
        for one in (self, other):
            scale, shift = (one.weight / weight) ** 2, one.value - value
            shares += scale * one.squared_shares
            cross_term += scale * (one.cross_term + shift * one.squared_shares)
            squares += scale * (
                one.pulls * one.pulls + shift * (2 * one.cross_term + shift * one.squared_shares)
            )
        return Mean(
            self.units + other.units, weight, value, shares, cross_term, math.sqrt(max(squares, 0))
        )

    @property
    def standard_error(self) -> float | None:
        """How much the mean would vary with the draw of units. None for one unit."""
        return self.pulls * math.sqrt(self.units / (self.units - 1)) if self.units > 1 else None


def standard_error(
    costs: Floats, weights: Floats, units: Ints | None, counts_copies: bool
) -> float | None:
    return Mean.of(costs, weights, units, counts_copies).standard_error


@dataclass(frozen=True)
class Totals:
    rows: int
    copies: int  # The rows that they stand for.
    losses: dict[str, Criterion]  # The main one first.
    means: dict[str, tuple[Mean, ...]]  # The model's, the constant's and their difference's.
    confusions: list[Floats]  # By target. A last row holds the classes never seen in training.
    ruled_out: int
    unseen: int

    @classmethod
    def of(cls, scored: Scored) -> "Totals":
        weights = scored.weights

        def means(loss: Criterion, own: Floats, constant: Floats) -> tuple[Mean, ...]:
            if loss.is_maximum:
                return tuple(
                    Mean(1, 1.0, float(one.max())) for one in (own, constant, own - constant)
                )
            return tuple(
                Mean.of(one, weights, scored.units, scored.counts_copies)
                for one in (own, constant, own - constant)
            )

        confusions, copies = [], weights if scored.counts_copies else np.ones(len(weights))
        for target, predicted in zip(scored.targets, scored.predictions, strict=True):
            table = np.zeros((target.classes + 1, target.classes))
            if target.classes:
                np.add.at(table, (target.codes, predicted_codes(target.column, predicted)), weights)
            confusions.append(table)
        return cls(
            len(weights),
            int(copies.sum()),
            scored.losses,
            {name: means(loss, *scored.costs[name]) for name, loss in scored.losses.items()},
            confusions,
            int(copies[scored.ruled_out].sum()),
            sum(int(copies[one.values < 0].sum()) for one in scored.targets if one.classes),
        )

    def merged(self, other: "Totals") -> "Totals":
        def larger(one: Mean, two: Mean) -> Mean:
            return one if one.value >= two.value else two

        losses = {name: loss for name, loss in self.losses.items() if name in other.losses}
        return Totals(
            self.rows + other.rows,
            self.copies + other.copies,
            losses,
            {
                name: tuple(
                    map(
                        larger if loss.is_maximum else Mean.merged,
                        self.means[name],
                        other.means[name],
                    )
                )
                for name, loss in losses.items()
            },
            list(map(np.add, self.confusions, other.confusions)),
            self.ruled_out + other.ruled_out,
            self.unseen + other.unseen,
        )
