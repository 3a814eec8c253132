"""The report's sections for reviewers: a tariff, grades, every factor, and candidate columns."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from leastloss._display import words
from leastloss._display.sections import Section
from leastloss._errors import counted, joined
from leastloss._metrics import tables, wording
from leastloss._metrics.drift import PREDICTION
from leastloss._metrics.evaluation import Evaluation
from leastloss._metrics.score_bands import score_band_rows, score_labels
from leastloss._render.catalogue import BY_FACTOR, factor_charts
from leastloss._render.review_charts import size_name
from leastloss._render.survival_charts import risk_range

_MOST_CHARTS, _FEWEST_CHARTS, _MOST_CANDIDATES = 24, 3, 60
_SIGNIFICANCE = 0.01  # For all the columns together.
_P_VALUE = "A p-value is the chance of at least so many events, if the predictions are right."


def rival_sections(result: Evaluation) -> list[Section]:
    if (rival := result._rival) is None:
        return []
    title = f"Against {words.safe(rival.name)}, {wording.source(result)}"
    return [
        Section(title=title, text=wording.rival_sentence(rival), table=tables.rival_rows(rival))
    ]


class Grades(NamedTuple):
    """The cuts that the user gave for `Evaluation.grades`, as risks or as scores."""

    cuts: Sequence[float] | None
    points: Sequence[int] | None


def score_band_section(result: Evaluation, title: str, table: pl.DataFrame) -> Section:
    column = result._schema.targets[0]
    text = (
        f"The safest scores come first. The bads are the rows with {words.safe(column.name)} = "
        f"{words.level(column, column.event_code)}. The last two columns are for a cut-off that "
        f"accepts this band and all the safer ones. {_P_VALUE}"
    )
    rows = score_band_rows(table)
    return Section(title=f"{title}, {wording.source(result)}", text=text, table=rows)


def grade_sections(result: Evaluation, grades: Grades) -> list[Section]:
    cuts, points = grades
    if points is not None:
        return [score_band_section(result, "Score bands", result.grades(cuts, points=points))]
    if cuts is None:
        return []
    rows = [["predicted", "rows", "expected", "actual", "p-value"]]
    for low, high, count, expected, actual, p_value in result.grades(cuts).iter_rows():
        ends = f"up to {high:g}" if not low else f"over {low:g} to {high:g}".removesuffix(" to inf")
        chance = "" if p_value is None else f"{p_value:.2g}"
        events = "" if actual is None else words.number(actual)
        rows.append([ends, f"{count:,}", words.number(expected), events, chance])
    if result._scale and (scores := score_labels(result._scale, cuts)):
        rows = [[score, *row] for score, row in zip(["score", *scores], rows, strict=True)]
    text = _P_VALUE + _censoring_sentence(result)
    return [Section(title=f"Grades, {wording.source(result)}", text=text, table=rows)]


def calibration_sections(result: Evaluation) -> list[Section]:
    """For a time to an event, the table of predicted and actual risks."""
    if (table := result._table_or_none("calibration")) is None:
        return []
    rows = [["group", "predictions", "rows", "events", "mean predicted", "actual", "95% interval"]]
    for number, low, high, count, events, *risks in table.iter_rows():
        predicted, actual, *ends = ("" if one is None else words.percent(one) for one in risks)
        counts, interval = (f"{count:,}", f"{events:,}"), " to ".join(filter(None, ends))
        rows.append([str(number), risk_range(low, high), *counts, predicted, actual, interval])
    text = (
        f"The {words.risk_of(result._schema)}, lowest predictions first. The events are those seen "
        "by then. The actual risk is the Kaplan-Meier estimate, which allows for censoring."
    )
    title = f"Calibration, {wording.source(result)}"
    return [Section(title=title, text=text, table=rows, text_columns=2)]


def _censoring_sentence(result: Evaluation) -> str:
    if result._schema.survival is None:
        return ""
    horizon = tables.horizon_text(result._schema)
    return f" The actual events are those that the Kaplan-Meier estimate implies by {horizon}."


def factor_sections(result: Evaluation) -> list[Section]:
    """Actual against expected: for rates by every column, otherwise where there is a pattern."""
    drawers = dict(factor_charts(result))
    if not drawers:
        return []
    columns = result.actual_vs_expected.unique("column", keep="first", maintain_order=True)
    columns = columns.sort("column_p_value", maintain_order=True)
    has_pattern = pl.col("column_p_value") < _SIGNIFICANCE / columns.height
    missed = columns.filter(has_pattern)["column"].to_list()
    if result._rate_rankings:
        shown = columns["column"].to_list()
    else:
        others = columns.filter(~has_pattern & pl.col("used"))["column"].to_list()
        shown = [*missed, *others][: max(len(missed), _FEWEST_CHARTS)]
    shown = shown[:_MOST_CHARTS]
    text = (
        f"Of {counted(columns.height, 'column')}, used or not, the model misses a pattern beyond "
        f"chance in {joined(missed) or 'none'}.{_censoring_sentence(result)}"
    )
    if shown:
        text += (
            f" Grey bars show the {size_name(result._schema)}, and lines are 95% intervals. A red "
            "diamond differs from what was expected, as up to one in twenty will by chance."
        )
    if len(shown) < columns.height:
        text += " The evaluation's table actual_vs_expected has every column."
    title = f"Actual against expected, {wording.source(result)}"
    charts = [drawers[BY_FACTOR + name]() for name in shown]
    return [Section(title=title, text=text, charts=charts, is_grid=True)]


def drift_bin_sections(result: Evaluation) -> list[Section]:
    """The bins of the prediction's PSI, from which a reader can work it out."""
    bins = result.drift_bins.filter(column=list(result.drift)[-1])
    if not bins.height or result._tallies[bins["column"][0]][0].column != PREDICTION:
        return []
    rows = [["prediction" if result._card is None else "score", "expected", "actual", "PSI"]]
    for _, label, expected, actual, term, _ in bins.iter_rows():
        rows.append([label, words.percent(expected), words.percent(actual), f"{term:.4f}"])
    rows.append(["plain PSI", "", "", f"{bins['column_psi'][0]:.4f}"])
    text = (
        "The expected shares are those of the training rows. Each band adds (actual - expected) × "
        "ln(actual / expected). The evaluation's table drift_bins has the same for every column."
    )
    return [Section(text=text, table=rows)]


def candidate_sections(evaluations: Sequence[Evaluation]) -> list[Section]:
    """Every column's information value and fate, from the training rows if they are at hand."""
    ordered = sorted(
        evaluations, key=lambda one: not (one._is_held_out or one._is_on_training_rows)
    )
    for result in ordered:
        if (table := result._table_or_none("information_values")) is not None:
            break
    else:
        return []
    rows = [["column", "in the model?", "information value", "by chance"]]
    for one in table.head(_MOST_CANDIDATES).iter_rows(named=True):
        fate = "yes" if one["used"] else f"no: {words.safe(one['explanation'])}"
        values = (one[key] for key in ("information_value", "by_chance"))
        figures = ["" if value is None else f"{value:.3f}" for value in values]
        rows.append([words.safe(one["column"]), fate, *figures])
    text = (
        "Each column is taken alone, in up to ten bins made without the target, so the values can "
        'differ from those of the model\'s own bins. Noise passes "by chance" one time in twenty.'
    )
    if table.height > _MOST_CANDIDATES:
        text += f" These are the strongest {_MOST_CANDIDATES} of {table.height:,}."
    title = f"Every candidate column, on {words.safe(result._table)}"
    return [Section(title=title, text=text, table=rows, text_columns=2)]
