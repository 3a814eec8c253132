"""The base of scorecards and risk scores: whole points, with log odds linear in their total."""

import math
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from msgspec import structs

from leastloss import _expression as ex
from leastloss._arrays import Floats, Ints
from leastloss._classes.additive.pieces import plain_cut
from leastloss._classes.cards.totals import Band, risk_at, tally_totals
from leastloss._classes.hypothesis import Hypothesis, Training
from leastloss._classes.recalibration import Recalibration
from leastloss._data.dataset import Source
from leastloss._display import words
from leastloss._display.svg import dot_text
from leastloss._errors import quoted, require
from leastloss._io.labels import Label
from leastloss._losses.base import Predictions
from leastloss._schema.columns import Column, Schema

MOST_POINTS = 10**12  # Totals of points up to this size are exact in floating point.
# A line of a printed card: its label, and its points (None for a heading).
Line = tuple[str, int | None]


class Part(Protocol):
    """The points that one column, or one question about it, adds to a card's total."""

    @property
    def column(self) -> int: ...
    def points_for(self, values: Floats) -> Ints: ...
    def to_expression(self, column: Column) -> ex.Expression: ...
    def check(self, column: Column) -> None: ...


class Card(Hypothesis, frozen=True):
    """A fitted model that adds up whole points, with the event's log odds linear in the total."""

    event: int
    base: int  # The points that every row starts from.
    bands: tuple[Band, ...]
    # Each column's index, with the candidate cut points that the fit could use.
    cuts: tuple[tuple[int, tuple[float, ...]], ...]

    # Whether the settings, and not the rows, decide which risk a total stands for.
    has_set_scale: ClassVar[bool] = False

    @property
    def parts(self) -> Sequence[Part]:
        raise NotImplementedError

    @property
    def intercept_and_slope(self) -> tuple[float, float]:
        raise NotImplementedError

    def lines(self, schema: Schema) -> list[Line]:
        """The label and points of each line of the printed card."""
        raise NotImplementedError

    def used_columns(self) -> list[int]:
        return sorted({part.column for part in self.parts})

    def added(self, features: Sequence[Floats], rows: int) -> Ints:
        """The points that each part gives each row, as an array of parts x rows."""
        added = [part.points_for(features[part.column]) for part in self.parts]
        return np.array(added, np.int64).reshape(len(added), rows)

    def points(self, features: Sequence[Floats], rows: int) -> Ints:
        total = np.full(rows, self.base, np.int64)
        for part in self.parts:
            total += part.points_for(features[part.column])
        return total

    def without_values(self, columns: Collection[int]) -> Self:
        cuts = tuple((at, () if at in columns else own) for at, own in self.cuts)
        return structs.replace(self, cuts=cuts)

    def log_odds(self, totals: Ints) -> Floats:
        intercept, slope = self.intercept_and_slope
        return intercept + slope * totals

    def risks(self, totals: Sequence[int]) -> list[float]:
        return [float(one) for one in risk_at(self.log_odds(np.array(totals)))]

    def with_bands_counted(self, data: Source) -> Self:
        """A copy with the bands' counts recomputed from `data`, for `verify`.

        Rows whose totals are in no band go into an extra band.
        """
        totals, weights = tally_totals(data, lambda part: self.points(part.features, len(part)))
        sums = np.vstack([weights, weights.sum(axis=0) * risk_at(self.log_odds(totals))])
        insides = [(one.low <= totals) & (totals <= one.high) for one in self.bands]
        bands = [
            Band(one.low, one.high, *sums[:, inside].sum(axis=1).tolist())
            for one, inside in zip(self.bands, insides, strict=True)
        ]
        if (outside := ~np.any(insides, axis=0)).any():
            bands.append(Band(0, 0, *sums[:, outside].sum(axis=1).tolist()))
        return structs.replace(self, bands=tuple(bands))

    def with_bands_moved(self, change: Recalibration, points: int = 0) -> Self:
        """A copy whose bands are so many points higher, and expect the recalibrated rates."""
        bands = (
            structs.replace(
                one,
                low=one.low + points,
                high=one.high + points,
                expected_events=one.weight
                * change.probability(min(one.expected_events / one.weight, 1)),
            )
            for one in self.bands
        )
        return structs.replace(self, bands=tuple(bands))

    def predict(
        self, features: Sequence[Floats], rows: int, with_probabilities: bool
    ) -> list[Predictions]:
        return [self._predictions_at(self.points(features, rows), with_probabilities)]

    def _predictions_at(self, totals: Ints, with_probabilities: bool) -> Predictions:
        scores = np.zeros((2, len(totals)))
        scores[self.event] = self.log_odds(totals)
        return Predictions.of_scores(scores, with_probabilities)

    @property
    def is_higher_safer(self) -> bool:
        return self.intercept_and_slope[1] < 0

    def cut_at_risk(self, risk: float) -> int | None:
        """The cut-off in points that matches a cut-off at this risk, or None if there is none.

        It is given as the lowest total on the side of the higher scores.
        """
        intercept, slope = self.intercept_and_slope
        if not (slope and 0 < risk < 1):
            return None
        border = (math.log(risk) - math.log1p(-risk) - intercept) / slope
        if abs(border) > MOST_POINTS:
            return None
        # A cut-off is often one total's own probability, so compare as a prediction would.
        totals = round(border) + np.arange(-1, 2)
        chances = self._predictions_at(totals, True).probabilities
        assert chances is not None
        reaching = totals[chances[:, self.event] >= risk]
        if len(reaching) in (0, len(totals)):  # The probabilities differ only by rounding here.
            return None
        return int(reaching.min() if slope > 0 else reaching.max() + 1)

    def risk_at_cut(self, points: Any) -> float:
        """A risk that parts the totals of `points` or more from the lower ones."""
        is_number = isinstance(points, Real) and not isinstance(points, bool)
        require(
            is_number and abs(points) <= MOST_POINTS and points % 1 == 0,
            f"A score must be a whole number; got {quoted(points)}.",
        )
        intercept, slope = self.intercept_and_slope
        require(slope, f"This {self.noun} gives every score the same risk, so it cannot be cut.")
        risk = float(risk_at(np.array(intercept + slope * (int(points) - 0.5))))
        require(
            self.cut_at_risk(risk) == points,
            f"At a score of {int(points)} the risk is too close to {round(risk)} to cut there. "
            f"See the {self.noun} for its range of scores.",
        )
        return risk

    def cutoff_in_points(self, cutoff: float) -> str:
        """A sentence that gives the totals whose probability of the event reaches the cut-off."""
        if (cut := self.cut_at_risk(cutoff)) is None:
            return ""
        limit = f"{cut - 1} or less" if self.is_higher_safer else f"{cut} or more"
        return f"That is a score of {limit}."

    def cutoff_line(self, training: Training) -> str:
        """The sentence on any cut-off, for the card's picture."""
        if training.cutoff is None:
            return ""
        outcome = self.outcome(training.schema)
        if (cut := self.cut_at_risk(training.cutoff)) is None:
            return f"Cut-off: it predicts {outcome} at a risk of {training.cutoff:.6g} or more."
        sides = [f"{cut} or more", f"{cut - 1} or less"]
        safe, risky = sides if self.is_higher_safer else sides[::-1]
        return f"Cut-off: it predicts {outcome} at a score of {risky}, and not at {safe}."

    def total_expression(self, schema: Schema) -> ex.Affine:
        added = ((1.0, part.to_expression(schema.features[part.column])) for part in self.parts)
        return ex.Affine(self.base * 1.0, (*added,))

    def to_expression(self, schema: Schema) -> list[ex.Output]:
        total, (intercept, slope) = self.total_expression(schema), self.intercept_and_slope
        scores = [ex.Affine(0.0, ())] * 2
        scores[self.event] = ex.Affine(intercept, ((slope, total),))
        probabilities = tuple(ex.Softmax(tuple(scores), code) for code in (0, 1))
        return [ex.Output(ex.Largest(tuple(scores)), probabilities, total)]

    def check_outcomes(self, schema: Schema, class_counts: Sequence[int]) -> None:
        """The part of `check` that is about the target, and the counts of its values."""
        require(
            list(class_counts) == [2] and self.event == schema.targets[0].event_code,
            "the card does not match the target",
        )
        require(
            self.bands
            and all(
                min(band.events, band.others, band.expected_events) >= 0 < band.weight < 1e200
                and -MOST_POINTS <= band.low <= band.high <= MOST_POINTS
                for band in self.bands
            ),
            "a band of totals is impossible",
        )

    def check(self, schema: Schema, class_counts: Sequence[int]) -> None:
        self.check_outcomes(schema, class_counts)
        require(
            max(map(abs, (self.base, *self.intercept_and_slope))) <= MOST_POINTS,
            "the card's scale is impossible",
        )
        for at, cuts in self.cuts:
            is_known = 0 <= at < len(schema.features)
            require(is_known and all(map(schema.features[at].holds, cuts)), "a cut suits no column")
        for part in self.parts:
            require(0 <= part.column < len(schema.features), "the card names no column")
            part.check(schema.features[part.column])

    def plain_cuts(self, schema: Schema) -> dict[str, list[Label]]:
        columns = [(schema.features[at], cuts) for at, cuts in self.cuts]
        return {one.name: [plain_cut(one, cut) for cut in cuts] for one, cuts in columns}

    def outcome(self, schema: Schema) -> str:
        target = schema.targets[0]
        return f"{words.safe(target.name)} = {words.level(target, self.event)}"

    def graph(self, training: Training) -> list[str]:
        lines = self.lines(training.schema)
        labels = (label if points is None else f"{label}: {points}" for label, points in lines)
        return ["card [label=" + dot_text("\0".join(labels)) + "];"]
