"""The report's sections for one evaluation: losses, metrics, charts, deciles and drift."""

from contextlib import suppress

import numpy as np

from leastloss._display import words
from leastloss._display.sections import Section
from leastloss._errors import InputError
from leastloss._metrics import tables, wording
from leastloss._metrics.deciles import Bands
from leastloss._metrics.evaluation import Evaluation
from leastloss._metrics.shifts import MUCH_DRIFT, SOME_DRIFT
from leastloss._metrics.tables import TextTable
from leastloss._render import catalogue, review
from leastloss._render.review_charts import size_name
from leastloss._schema.columns import Schema


def sections_of(
    result: Evaluation, cutoff: float | None, is_leading: bool, grades: review.Grades
) -> list[Section]:
    """One evaluation's sections. To keep the page short, only the leading one goes by factor."""
    losses = wording.leading_rows(result)
    sections = [
        Section(title=wording.title(result), text=" ".join(wording.remarks(result)), table=losses),
        *(
            Section(table=one)
            for one in (*wording.metric_tables(result), *wording.confusion_rows(result))
        ),
        *review.rival_sections(result),
        *_by_prediction(result, cutoff),
    ]
    if is_leading:
        sections += review.grade_sections(result, grades) + review.factor_sections(result)
    sections += result._fairness_sections()
    if result._by:
        text = "A small group's figures are mostly chance."
        title = f"By {words.safe(result._by.name)}, {wording.source(result)}"
        sections.append(Section(title=title, text=text, table=wording.group_rows(result)))
    if result._drift and not result._is_on_training_rows:
        text = (
            "The population stability index compares these rows with the training rows. By a rule "
            f"of thumb, under {SOME_DRIFT} is little and over {MUCH_DRIFT} is large. An index that "
            "chance could explain is capped (≤), and one is raised if its ten bins hide a shift. "
            "The plain PSI has neither correction."
        )
        table = tables.drift_rows(result._drift, result._plain_drift)
        title = f"Drift, {wording.source(result)}"
        sections.append(Section(title=title, text=text, table=table, text_columns=2))
        sections += review.drift_bin_sections(result)
    return sections


def _by_prediction(result: Evaluation, cutoff: float | None) -> list[Section]:
    """Sections with the charts and the decile table. Empty if the evaluation kept no rows."""
    scored, ranking = result._scored, result._ranking
    if scored is None:
        return []
    drawn = [draw() for _, draw in catalogue.evaluation_charts(result, cutoff)]
    if result._schema.survival is not None:
        return [Section(charts=drawn), *review.calibration_sections(result)]
    bands, folds = catalogue.bands_of(result, scored), scored.comparable_rows
    if bands is None or len(bands.sizes) < 2:
        return [Section(charts=drawn)]
    # With weights, grades would bring a table's parts into memory.
    if len(folds) == 1 and result._scale and (result._has_every_row or not result._schema.weights):
        with suppress(InputError):  # Scores whose risks round to 0 or 1 cannot be cut.
            by_score = review.score_band_section(result, "Deciles of score", result.grades())
            return [Section(charts=drawn), by_score]
    text = "The rows in order of their prediction, highest first. " + (
        "Equal predictions stay together."
        if len(folds) == 1
        else "Each band has a tenth of every fold, so equal predictions may be shared out."
    )
    if ranking is None and len(scored.weights) < result.rows and scored.rows.copies is None:
        text += f" This is a sample of {len(scored.weights):,} rows."
    table = _decile_rows(bands, result._schema)
    title = f"Deciles, {wording.source(result)}"
    return [Section(charts=drawn), Section(title=title, text=text, table=table, text_columns=2)]


def _decile_rows(bands: Bands, schema: Schema) -> TextTable:
    column = schema.targets[0]
    said = words.percent if column.levels else words.number
    rows = [["band", "predictions", size_name(schema), "mean predicted", "actual"]]
    for at, (low, high, rows_in, actual, expected) in enumerate(zip(*bands, strict=True), 1):
        ends = " to ".join(dict.fromkeys(map(said, (low, high))))
        rows.append(
            [str(at), ends, words.number(rows_in), said(expected / rows_in), said(actual / rows_in)]
        )
    if column.levels and bands.actual.any():
        event, caught = words.level(column, column.event_code), np.cumsum(bands.actual)
        rows[0] += [f"rows of {event}", f"share of all {event} so far"]
        for row, own, so_far in zip(rows[1:], bands.actual, caught / caught[-1], strict=True):
            row += [words.number(own), words.percent(so_far)]
    return rows
