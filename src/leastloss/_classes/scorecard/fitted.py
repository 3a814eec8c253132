"""A fitted scorecard, with the ways in which it is shown."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from msgspec import structs

from leastloss import _expression as ex
from leastloss._arrays import Floats
from leastloss._classes.additive.user_bins import bands_at, merged_levels
from leastloss._classes.cards.card import MOST_POINTS, Card, Line
from leastloss._classes.cards.pictures import card_picture, charts_of
from leastloss._classes.cards.totals import merged
from leastloss._classes.hypothesis import Training
from leastloss._classes.reasons import Reason
from leastloss._classes.recalibration import Recalibration
from leastloss._classes.scorecard.bins import Bin, Characteristic
from leastloss._classes.scorecard.charts import evidence_sections
from leastloss._classes.scorecard.settings import Scale
from leastloss._data.dataset import Dataset
from leastloss._display import words
from leastloss._display.sections import Section
from leastloss._errors import counted, joined, require
from leastloss._io.column_types import Bands, Groups
from leastloss._schema.columns import Schema

_MOST_LEVELS = 6  # The most levels listed for one bin in a terminal.
_MOST_MEMBERS = 50  # The most values listed under the card for one group, or for "any other".
_AVERAGE = (
    "A bin marked * had too few rows, or too little effect, for points of its own, and gets its "
    "column's average."
)
_TABLE = {
    "column": pl.String,
    "values": pl.String,
    "rows": pl.Int64,
    "event_rate": pl.Float64,
    "weight_of_evidence": pl.Float64,
    "points": pl.Int64,
    "information_value": pl.Float64,
}


def _bin_cells(one: Bin, label: str) -> list[str]:
    rate = words.percent(one.events / one.weight) if one.weight else ""
    mark = " *" if one.is_average else " (fixed)" if one.is_fixed else ""
    return [f"{label}{mark}", str(one.points), f"{one.rows:,}", rate]


class FittedScorecard(Card, frozen=True, tag="scorecard"):
    scale: Scale
    characteristics: tuple[Characteristic, ...]  # In descending order of their range of points.
    l1: float

    noun: ClassVar[str] = "scorecard"
    gives_reasons: ClassVar[bool] = True
    has_set_scale: ClassVar[bool] = True

    @property
    def parts(self) -> tuple[Characteristic, ...]:
        return self.characteristics

    @property
    def intercept_and_slope(self) -> tuple[float, float]:
        return self.scale.intercept, self.scale.slope

    @property
    def term_count(self) -> int:
        return sum(part.term_count for part in self.characteristics)

    def check(self, schema: Schema, class_counts: Sequence[int]) -> None:
        scale = self.scale
        require(
            scale.odds > 0 <= self.l1 and 1 <= scale.double_odds <= MOST_POINTS, "it has no scale"
        )
        super().check(schema, class_counts)
        require(len(self.used_columns()) == len(self.parts), "the card repeats a column")

    @property
    def chosen_penalty(self) -> float:
        return self.l1

    def size_text(self) -> str:
        return f"{counted(self.term_count, 'term')}, {counted(len(self.parts), 'column')}"

    def reasons(self, schema: Schema) -> list[Reason]:
        return [
            Reason(
                (column := schema.features[part.column]).name,
                ex.Affine(float(part.best_points), ((-1.0, part.to_expression(column)),)),
            )
            for part in self.parts
        ]

    def recalibrated(self, change: Recalibration) -> Self:
        """The same bins, with the nearest whole base. A slope changes the scale's PDO."""
        scale = structs.replace(self.scale, double_odds=self.scale.double_odds / change.slope)
        require(scale.double_odds >= 1, "That slope would leave under 1 point to double the odds.")
        move = round((change.score(self.scale.intercept) - scale.intercept) / scale.slope)
        return structs.replace(self, scale=scale, base=self.base + move).with_bands_moved(
            change, move
        )

    def explain(self, training: Training, features: Sequence[Floats], rows: int) -> list[str]:
        names = [words.safe(training.schema.features[part.column].name) for part in self.parts]
        return [
            "; ".join(
                [
                    f"{self.base + sum(added)} points = base {self.base}",
                    *(f"{name} {points:+}" for name, points in zip(names, added, strict=True)),
                ]
            )
            for added in self.added(features, rows).T.tolist()
        ]

    def describe(self, schema: Schema) -> dict[str, Any]:
        return {
            "terms": self.term_count,
            "event": schema.targets[0].levels[self.event],
            "base": self.base,
            "bins": [dict(zip(_TABLE, row, strict=True)) for row in self._bin_rows(schema)],
            "cuts": self.plain_cuts(schema),
            "l1": self.l1,
        }

    def _bin_rows(self, schema: Schema) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = []
        for part in self.parts:
            column, (evidence, information) = schema.features[part.column], part.evidence()
            for at, one, label in part.shown(column):
                rate, weight = one.events / one.weight if one.weight else None, evidence[at]
                rows.append((column.name, label, one.rows, rate, weight, one.points, information))
        return rows

    def to_table(self, training: Training) -> pl.DataFrame:
        base = (None, "base", None, None, None, self.base, None)
        schema = training.schema
        table = pl.DataFrame([base, *self._bin_rows(schema)], _TABLE, orient="row")
        lines = (line for part in self.parts for line in part.shown(schema.features[part.column]))
        is_fixed = [False, *(one.is_fixed for _, one, _ in lines)]
        table = table.with_columns(fixed=pl.Series(is_fixed)) if any(is_fixed) else table
        members: list[str | None] = [None]
        for part in self.parts:
            column = schema.features[part.column]
            own = part.members(column)
            members += [", ".join(own[at]) or None for at, _, _ in part.shown(column)]
        return table.with_columns(members=pl.Series(members)) if any(members) else table

    def _legend(self, schema: Schema) -> list[str]:
        """A sentence on the values in each of the user's groups, and in each "any other"."""
        sentences = []
        for part in self.parts:
            column = schema.features[part.column]
            sentences += words.group_sentences([column], _MOST_MEMBERS)
            if others := part.members(column)[-2]:
                sentences.append(
                    f'In {words.safe(column.name)}, "any other" holds '
                    f"{joined(others, _MOST_MEMBERS)}, besides any value that training never saw."
                )
        return sentences

    def bins(self, schema: Schema) -> dict[str, Bands | Groups]:
        found = {}
        for part in self.parts:
            column = schema.features[part.column]
            if column.has_levels:
                places = part.places(np.arange(len(column.levels), dtype=np.float64))
                own = merged_levels(column, places.tolist(), len(part.bins) - 2)
            else:
                special = [one.values[0] for one in part.bins if one.kind == "special"]
                own = bands_at(column, part.cuts, special)
            if own is not None:
                found[column.name] = own
        return found

    def _how_to_read(self, schema: Schema) -> str:
        scale, outcome = self.scale, self.outcome(schema)
        odds = f"{scale.odds:g} to 1" if scale.odds >= 1 else f"1 to {1 / scale.odds:.4g}"
        start = (
            f"Start from {self.base} points, and add one line for each column."
            if self.parts
            else f"Every row gets {self.base} points."
        )
        return (
            f"{start} A higher score is safer: at {scale.points} the odds against {outcome} are "
            f"{odds}, and they double with every {scale.double_odds:g} points."
        )

    def _cells(self, schema: Schema, most_levels: int = 1_000_000) -> list[list[str]]:
        """The card as a table of text, with a line that names each column."""
        cells = [["", "points", "rows", "event rate"]]
        for part in self.parts:
            column = schema.features[part.column]
            cells.append([words.safe(column.name), "", "", ""])
            for _, one, label in part.shown(column, most_levels):
                cells.append(_bin_cells(one, f"  {label}"))
        return cells

    def _text(self, schema: Schema, most_levels: int) -> str:
        if not self.parts:
            return words.wrapped(self._how_to_read(schema))
        cells = self._cells(schema, most_levels)
        is_cut = cells != self._cells(schema)
        step = math.ceil(2 * self.scale.double_odds)
        low, high = self.bands[0].low, self.bands[-1].high
        step *= max(math.ceil((high - low) / step / 9), 1)
        totals = range(low + (self.scale.points - low) % step, high + 1, step) or [low]
        risks = [["score", *map(str, totals)], ["risk", *map(words.percent, self.risks(totals))]]
        notes = f"{_AVERAGE} For every category, {words.SHOW_ALL}." if is_cut else _AVERAGE
        return "\n\n".join(
            [
                words.wrapped(self._how_to_read(schema)),
                words.aligned(cells),
                "\n".join(map(words.wrapped, [notes, *self._legend(schema)])),
                words.aligned(risks),
            ]
        )

    def text(self, training: Training) -> str:
        return self._text(training.schema, _MOST_LEVELS)

    def whole_text(self, training: Training) -> str:
        return self._text(training.schema, 1_000_000)

    def lines(self, schema: Schema) -> list[Line]:
        cells = self._cells(schema)[1:]
        return [(label.strip(), int(points) if points else None) for label, points, *_ in cells]

    def picture(self, training: Training, title: str) -> str:
        schema = training.schema
        footer = f"{self._how_to_read(schema)} {_AVERAGE if self.parts else ''}"
        footer = "\n".join([footer, self.cutoff_line(training), *self._legend(schema)])
        return card_picture(self.lines(schema), title, footer, self.whole_text(training))

    def sections(
        self, training: Training, title: str, sample: Dataset | None, lower_bound: float
    ) -> list[Section]:
        schema, bands = training.schema, merged(self.bands, 10)
        card = [
            [
                "column",
                "values",
                "points",
                "rows",
                "event rate",
                "weight of evidence",
                "information value",
            ]
        ]
        for part in self.parts:
            column, (evidence, information) = schema.features[part.column], part.evidence()
            for at, one, label in part.shown(column):
                card.append(
                    [
                        words.safe(column.name) if at == 0 else "",
                        *_bin_cells(one, label),
                        "" if evidence[at] is None else f"{evidence[at]:+.2f}",
                        f"{information:.3f}" if at == 0 else "",
                    ]
                )
        footnote = (
            f"{_AVERAGE} The points allow for the other columns. Event rates, weights of "
            "evidence and information values look at one column alone."
        )
        total = sum(band.weight for band in bands)
        rates = [
            [
                f"{band.low} to {band.high}",
                words.percent(band.weight / total),
                words.percent(min(band.expected_events / band.weight, 1)),
                words.percent(band.events / band.weight),
            ]
            for band in bands
        ]
        return [
            Section(
                text=self._how_to_read(schema), table=card if self.parts else [], text_columns=2
            ),
            Section(text=footnote if self.parts else ""),
            *(Section(text=one) for one in self._legend(schema)),
            *evidence_sections(self.parts, schema),
            Section(
                title="Scores of the training rows",
                table=[["score", "share of rows", "predicted rate", "observed rate"], *rates],
                charts=charts_of(self, bands, schema),
            ),
        ]
