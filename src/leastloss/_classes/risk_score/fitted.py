"""A fitted risk score, with the ways in which it is shown."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from msgspec import structs

from leastloss import _expression as ex
from leastloss import _limits
from leastloss._arrays import Floats
from leastloss._classes.additive.user_bins import bands_at, merged_levels
from leastloss._classes.cards.card import Card, Line
from leastloss._classes.cards.pictures import card_picture, charts_of
from leastloss._classes.follow_up import MOST_CURVES_DRAWN, survival_chart
from leastloss._classes.hypothesis import Training
from leastloss._classes.reasons import Reason, above_average
from leastloss._classes.recalibration import Recalibration
from leastloss._classes.risk_score.hazards import TotalGroup, keeping_mean_risk, risk_chart
from leastloss._classes.risk_score.items import Item
from leastloss._classes.risk_score.objective import penalty_of
from leastloss._classes.risk_score.settings import MOST_SHRINKAGE
from leastloss._data.dataset import Dataset
from leastloss._display import words
from leastloss._display.sections import Chart, Section
from leastloss._errors import counted, require
from leastloss._io.column_types import Bands, Groups
from leastloss._losses.base import Predictions
from leastloss._losses.hazards import BaselineHazard
from leastloss._schema.columns import Schema

_TABLE = {"column": pl.String, "question": pl.String, "points": pl.Int64}


class FittedRiskScore(Card, frozen=True, tag="risk_score"):
    """Its line gives the log odds or, for a time to an event, the log of the relative hazard."""

    items: tuple[Item, ...]  # In descending order of points.
    intercept: float
    slope: float
    shrinkage: float = 0.0
    groups: tuple[TotalGroup, ...] = ()  # For a time to an event, in place of `bands`.

    noun: ClassVar[str] = "risk score"

    @property
    def parts(self) -> tuple[Item, ...]:
        return self.items

    @property
    def intercept_and_slope(self) -> tuple[float, float]:
        return self.intercept, self.slope

    def penalty(self, data: Dataset) -> float:
        """What the shrinkage adds to the objective, on rows of classes or of counts."""
        return penalty_of(
            self.log_odds(self.points(data.features, len(data))), self.shrinkage, data
        )

    def predict(
        self, features: Sequence[Floats], rows: int, with_probabilities: bool
    ) -> list[Predictions]:
        if not self.groups:
            return super().predict(features, rows, with_probabilities)
        return [Predictions(np.exp(self.log_odds(self.points(features, rows))))]

    def adjusted_baseline(self, hazard: BaselineHazard, data: Dataset) -> BaselineHazard:
        if not (self.shrinkage and self.slope):
            return hazard
        totals = self.points(data.features, len(data))
        return keeping_mean_risk(hazard, np.exp(self.log_odds(totals)), totals, data)

    def to_expression(self, schema: Schema) -> list[ex.Output]:
        if not self.groups:
            return super().to_expression(schema)
        total = self.total_expression(schema)
        score = ex.Affine(self.intercept, ((self.slope, total),))
        return [ex.Output(ex.Exponential(score), points=total)]

    def check_outcomes(self, schema: Schema, class_counts: Sequence[int]) -> None:
        is_timed = schema.survival is not None
        require(
            bool(self.groups) == is_timed != bool(self.bands), "the card does not match the target"
        )
        if not is_timed:
            super().check_outcomes(schema, class_counts)
        for group in self.groups:
            require(0 < group.rows < 2**63 and group.total >= 0, "a band of totals is impossible")
            group.observed.check(group.rows)

    def check(self, schema: Schema, class_counts: Sequence[int]) -> None:
        super().check(schema, class_counts)
        require(
            self.base == 0 <= self.slope
            and 0 <= self.shrinkage <= MOST_SHRINKAGE
            and len(self.items) <= _limits.MAX_ITEMS
            and all(item.points <= _limits.MAX_ITEM_POINTS for item in self.items),
            "the score's scale is impossible",
        )

    @property
    def term_count(self) -> int:
        return len(self.items)

    def recalibrated(self, change: Recalibration) -> Self:
        line = {"intercept": change.score(self.intercept), "slope": change.slope * self.slope}
        return structs.replace(self, **line, shrinkage=0.0).with_bands_moved(change)

    def reasons(self, schema: Schema) -> list[Reason]:
        """The columns that give most points."""
        items = ((1.0, one.to_expression(schema.features[one.column]), 0.0) for one in self.items)
        return above_average(items, schema)

    def size_text(self) -> str:
        return counted(len(self.items), "item")

    def totals(self, schema: Schema) -> list[int]:
        """Every total that the items can add up to, ascending."""
        totals = {0}
        for at in self.used_columns():
            own = [item for item in self.items if item.column == at]
            values = np.array(
                [one for item in own for one in item.representative_values(schema.features[at])]
            )
            added = np.sum([item.points_for(values) for item in own], axis=0).tolist()
            totals = {total + more for total in totals for more in set(added)}
        return sorted(totals)

    def bins(self, schema: Schema) -> dict[str, Bands | Groups]:
        found = {}
        for at in self.used_columns():
            column, items = schema.features[at], [one for one in self.items if one.column == at]
            if column.has_levels:
                codes = np.arange(len(column.levels), dtype=np.float64)
                answers = np.array([item.answers(codes) for item in items]).T.tolist()
                own = merged_levels(column, list(map(tuple, answers)))
            else:
                own = bands_at(column, [item.threshold for item in items if item.has_threshold])
            if own is not None:
                found[column.name] = own
        return found

    def _questions(self, schema: Schema) -> list[str]:
        return [item.question(schema.features[item.column]) for item in self.items]

    def explain(self, training: Training, features: Sequence[Floats], rows: int) -> list[str]:
        questions = self._questions(training.schema)
        return [
            f"{counted(sum(added), 'point')}: "
            + (
                "; ".join(
                    f"{one} (+{own})" for one, own in zip(questions, added, strict=True) if own
                )
                or "no item applies"
            )
            for added in self.added(features, rows).T.tolist()
        ]

    def _item_rows(self, schema: Schema) -> list[tuple[str, str, int]]:
        return [
            (schema.features[item.column].name, question, item.points)
            for item, question in zip(self.items, self._questions(schema), strict=True)
        ]

    def describe(self, schema: Schema) -> dict[str, Any]:
        outcome = schema.survival.status if schema.survival else schema.targets[0]
        return {
            "event": outcome.levels[outcome.event_code],
            "items": [dict(zip(_TABLE, row, strict=True)) for row in self._item_rows(schema)],
            "cuts": self.plain_cuts(schema),
            "intercept": self.intercept,
            "slope": self.slope,
            "shrinkage": self.shrinkage,
        }

    def description(self, training: Training) -> dict[str, Any]:
        schema, totals = training.schema, self.totals(training.schema)
        seen = {one.total: {"rows": one.rows} | one.observed.figures(schema) for one in self.groups}
        unseen = {"rows": 0, "events": 0, "observed_risk": None} if self.groups else {}
        risks = [
            {"total": total, "risk": risk} | seen.get(total, unseen)
            for total, risk in zip(totals, self._risks(totals, training), strict=True)
        ]
        return self.describe(schema) | {"risks": risks}

    def _risks(self, totals: Sequence[int], training: Training) -> list[float]:
        if not self.groups:
            return self.risks(totals)
        return [training.risk(one) or 0.0 for one in np.exp(self.log_odds(np.array(totals)))]

    def to_table(self, training: Training) -> pl.DataFrame:
        return pl.DataFrame(self._item_rows(training.schema), _TABLE, orient="row")

    def _how_to_read(self, training: Training) -> str:
        schema = training.schema
        risk = words.risk_of(schema) if self.groups else f"risk of {self.outcome(schema)}"
        if not self.items:
            return f"It asks nothing. The {risk} is {words.percent(self._risks([0], training)[0])}."
        return (
            f"Add the points of each line that is true, and look up the {risk}. Where a "
            "value is missing, a line is false unless it says otherwise."
        )

    def _about_risks(self) -> str:
        """What the table of risks needs said: the hazard ratio, and any shrinkage."""
        sentences = []
        if self.groups and self.items:
            ratio = words.factor(math.exp(self.slope) if self.slope < 690 else None)
            sentences += [
                f"Each point multiplies the hazard by {ratio}. Observed risks are Kaplan-Meier's."
            ]
        if self.shrinkage and self.items:
            sentences += [
                f"The risks are shrunk by about {words.percent(self.shrinkage)} towards the "
                "overall one, since a score flatters its training rows. The certificate counts "
                "this shrinkage as a penalty."
            ]
        return " ".join(sentences)

    def _observed_cells(self, schema: Schema) -> tuple[list[str], dict[int, list[str]]]:
        """The headings for the training rows' figures, and those figures by total."""
        cells = {}
        for group in self.groups:
            risk = group.observed.risk(schema)
            observed = "" if risk is None else words.percent(risk)
            cells[group.total] = [f"{group.rows:,}", f"{group.observed.events:,}", observed]
        if self.groups:
            return ["training rows", "events in all follow-up", "observed by the horizon"], cells
        for band in self.bands:
            weight = words.number(band.weight) if band.weight % 1 else f"{band.weight:,.0f}"
            cells[band.low] = [weight, words.percent(band.events / band.weight)]
        return [f"training {'rows' if schema.weights is None else 'weight'}", "observed"], cells

    def _risk_cells(self, training: Training) -> list[list[str]]:
        totals, (headings, seen) = (
            self.totals(training.schema),
            self._observed_cells(training.schema),
        )
        cells, unseen = [["total", "risk", *headings]], ["0", *[""] * (len(headings) - 1)]
        for total, risk in zip(totals, self._risks(totals, training), strict=True):
            # The line never gives a risk of exactly 0 or 1, so do not print 0% or 100%.
            shown = words.percent(min(max(risk, 1e-9), 1 - 1e-9))
            cells.append([str(total), shown, *seen.get(total, unseen)])
        return cells

    def _charts(self, training: Training) -> list[Chart]:
        if not self.groups:
            return charts_of(self, self.bands, training.schema)
        risks = self._risks([one.total for one in self.groups], training)
        caption = "The Kaplan-Meier curve of the training rows with each total."
        if len(self.groups) > MOST_CURVES_DRAWN:
            caption += f" Only the {MOST_CURVES_DRAWN} commonest totals are drawn."
        commonest = sorted(self.groups, key=lambda one: -one.rows)[:MOST_CURVES_DRAWN]
        curves = [(f"total {one.total}", one.observed) for one in self.groups if one in commonest]
        return [
            risk_chart(self.groups, risks, training),
            survival_chart(curves, training.schema, caption),
        ]

    def _item_cells(self, schema: Schema) -> list[list[str]]:
        return [["", "points"], *([one, str(points)] for _, one, points in self._item_rows(schema))]

    def text(self, training: Training) -> str:
        tables = (
            words.aligned(self._item_cells(training.schema)),
            words.aligned(self._risk_cells(training), left=0),
        )
        reading, about = map(words.wrapped, (self._how_to_read(training), self._about_risks()))
        return "\n\n".join(filter(None, [reading, *tables, about])) if self.items else reading

    def lines(self, schema: Schema) -> list[Line]:
        return [(question, points) for _, question, points in self._item_rows(schema)]

    def picture(self, training: Training, title: str) -> str:
        schema, risks = training.schema, [row[:2] for row in self._risk_cells(training)]
        reading = f"{self._how_to_read(training)}\n{self.cutoff_line(training)}"
        return card_picture(self.lines(schema), title, reading, self.text(training), risks)

    def sections(
        self, training: Training, title: str, sample: Dataset | None, lower_bound: float
    ) -> list[Section]:
        schema = training.schema
        return [
            Section(
                text=self._how_to_read(training),
                table=self._item_cells(schema) if self.items else [],
            ),
            Section(
                title="From the total to the risk",
                text=self._about_risks(),
                table=self._risk_cells(training),
                text_columns=0,
                charts=self._charts(training),
            ),
        ]
