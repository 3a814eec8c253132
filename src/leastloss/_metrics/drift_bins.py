"""The bins behind the population stability index, and the columns that have gone missing."""

from collections.abc import Iterator, Mapping

import polars as pl

from leastloss._classes.cards.card import Card
from leastloss._classes.scorecard.bins import range_labels
from leastloss._display import words
from leastloss._errors import quoted
from leastloss._messages import Note
from leastloss._metrics.drift import EXPOSURE, PREDICTION, TrainingHistogram
from leastloss._metrics.score_bands import score_labels
from leastloss._metrics.shifts import DriftSums, psi_terms
from leastloss._schema.columns import Column, Schema

# By name, the training histogram of the usual PSI, with the new rows' sums in its bins.
Tallies = Mapping[str, tuple[TrainingHistogram, DriftSums]]
_SCHEMA = {
    **dict.fromkeys(("column", "bin"), pl.String),
    **dict.fromkeys(("expected", "actual", "psi", "column_psi"), pl.Float64),
}
_MORE_MISSING = 0.2  # The rise in a column's share of missing values that gets a note.
_SIGNIFICANCE = 0.01


def plain_indices(tallies: Tallies) -> dict[str, float]:
    """The textbook PSI of each name, with no allowance for chance or for hidden shifts."""
    return {
        name: float(psi_terms(histogram.shares, sums.shares).sum()) if sums.rows else 0.0
        for name, (histogram, sums) in tallies.items()
    }


def drift_table(tallies: Tallies, schema: Schema, card: Card | None) -> pl.DataFrame:
    """A row for each bin that has training rows or new rows."""
    rows, totals = [], plain_indices(tallies)
    for name, (histogram, sums) in tallies.items():
        if sums.rows:
            labels = [*_labels(histogram, schema, card), "missing"]
            terms = psi_terms(histogram.shares, sums.shares).tolist()
            bins = zip(labels, histogram.shares, sums.shares.tolist(), terms, strict=True)
            rows += [(name, *one, totals[name]) for one in bins if one[1] or one[2]]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _labels(histogram: TrainingHistogram, schema: Schema, card: Card | None) -> list[str]:
    if histogram.column >= 0:
        column = schema.features[histogram.column]
    else:
        column = schema.targets[0] if histogram.codes else Column("", "number")
    if histogram.codes:
        # A product's histogram has the codes of its first model's bins, which the schema lacks.
        binned = [one.name for one in schema.cost.binned] if schema.cost else []
        is_named = column.has_levels and column.name not in binned
        named = (
            words.level(column, code) if is_named and column.holds(code) else f"level {code + 1}"
            for code in histogram.codes
        )
        return [*named, "any other"]
    if histogram.column == PREDICTION and card and (scores := score_labels(card, histogram.cuts)):
        return scores
    # A cut lies midway between two values, so show it without the rounding error of that.
    cuts = [float(f"{one:.12g}") if column.kind == "number" else one for one in histogram.cuts]
    return range_labels(column, cuts)


def missing_notes(tallies: Tallies) -> Iterator[Note]:
    """A note for each used column that is missing in all rows, or far more than in training."""
    for name, (histogram, sums) in tallies.items():
        if histogram.column in (PREDICTION, EXPOSURE) or not sums.rows:
            continue
        before, now = histogram.shares[-1], float(sums.shares[-1])
        is_all = not sums.counts[:-1].any()
        if (is_all or now - before >= _MORE_MISSING) and _is_beyond_chance(before, now, sums.rows):
            extent = "every row" if is_all else f"{words.percent(now)} of the rows"
            yield Note(
                "more_missing",
                f"The model uses {quoted(name)}, which is missing in {extent} here, against "
                f"{words.percent(before)} of the training rows. The figures show how the model "
                "does without those values.",
                columns=[name],
            )


def _is_beyond_chance(before: float, now: float, rows: float) -> bool:
    """Whether a binomial test finds the share `now` higher than `before`."""
    from scipy import special

    return bool(special.betainc(now * rows, (1 - now) * rows + 1, before) < _SIGNIFICANCE)
