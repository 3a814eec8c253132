"""An additive model's part of the report, and its picture: shapes in a grid, pairs and rules."""

from collections.abc import Sequence

from leastloss._classes.additive import text
from leastloss._classes.additive.fold_bands import FoldBand, comparable_fits
from leastloss._classes.additive.pair_chart import pair_chart
from leastloss._classes.additive.rule_text import rule_label
from leastloss._classes.additive.scores import AdditiveScores, ShapeSum
from leastloss._classes.additive.shape_chart import WIDTH, ChartScale, ShapeView, shape_chart
from leastloss._classes.hypothesis import Hypothesis
from leastloss._display import svg, words
from leastloss._display.charts import is_for_figure
from leastloss._display.sections import Chart, Section
from leastloss._errors import counted, joined
from leastloss._schema.columns import Schema

_MOST_CHARTS, _MOST_CLASSES, _CHARTS_IN_A_ROW = 24, 6, 3
_LEAST_PAIR_WIDTH = 520
_MOST_FOR_BANDS = 0.25  # How far bands may widen the scale at each end, as a share of its range.


def model_sections(
    model: AdditiveScores, schema: Schema, fold_fits: Sequence[Hypothesis] = ()
) -> list[Section]:
    """The shapes, pairs and rules of each score. The folds' models give the shapes their bands."""
    fits = comparable_fits(model, fold_fits)
    sections = [Section(text=text.reading_notes(model, schema, in_tables=False))]
    if any(len(shape.columns) == 1 for score in model.scores for shape in score.shapes):
        sections.append(Section(text=_chart_notes(model, len(fits))))
    for score in model.scores[:_MOST_CLASSES]:
        singles, pairs = _charts(model, score, schema, fits)
        verb, subject = (
            "multiplies" if score.link == "log" else "adds to",
            text.subject(score, schema),
        )
        intro = text.how_to_read(score, schema, "chart")
        if left_out := sum(len(shape.columns) == 1 for shape in score.shapes) - len(singles):
            intro += f" The {left_out} weakest columns are only in the tables at the end."
        shaped = {shape.columns[0] for shape in score.shapes if len(shape.columns) == 1}
        if joint := [
            schema.features[at].name for at in text.column_sizes(score) if at not in shaped
        ]:
            intro += (
                f" Used only together with other columns, and so with no chart: {joined(joint)}."
            )
        title = f"What {verb} the {subject}"
        sections.append(Section(title=title, text=intro, charts=singles, is_grid=True))
        if pairs:
            sections.append(Section(title="What pairs of columns do besides"))
        sections += [
            Section(picture=one.svg, width=_LEAST_PAIR_WIDTH, caption=one.caption) for one in pairs
        ]
        if score.rules:
            sections.append(_rule_section(model, score, schema))
    if len(model.scores) == 1 and model.scores[0].shapes:
        intro = "A made-up row, with the middle or commonest value of each column."
        table = text.worked_example(model, model.scores[0], schema)
        sections.append(Section(title="A worked example", text=intro, table=table, text_columns=2))
    return sections


def _chart_notes(model: AdditiveScores, folds: int) -> str:
    """How to read the charts of the shapes."""
    own = " of a score" if len(model.scores) > 1 else ""
    notes = f"The charts{own} share one scale, and grey bars show where the training rows lie."
    if not folds:
        return notes
    rivals = "Related columns and rules" if model.rule_count else "Related columns"
    return (
        f"{notes} A blue band runs from the lowest to the highest of the shapes in the {folds} "
        "cross-validation folds, centred alike. It shows how much a shape depends on the rows "
        f"that it was fitted to, and is not a confidence interval. {rivals} can stand in for each "
        "other, so a shape can vary more than the predictions do."
    )


def _rule_section(model: AdditiveScores, score: ShapeSum, schema: Schema) -> Section:
    """A table of the score's rules, grouped by column."""
    rows = [["column", "rule", text.amount_name(score, schema), "rows"]]
    for at, rules in text.rules_by_column(score).items():
        rows += [
            [
                "" if place else words.safe(schema.features[at].name),
                rule_label(rule, model, schema),
                text.rule_amount_text(rule, score, schema),
                words.percent(rule.share),
            ]
            for place, rule in enumerate(rules)
        ]
    intro = (
        "Each rule is listed once: under the column of its slope, or else under its most important "
        'column. "Rows" is the share of the training rows to which it applies.'
    )
    title = f"Rules for the {text.subject(score, schema)}, by column"
    return Section(title=title, text=intro, table=rows, text_columns=2, is_grouped=True)


def sheet_of(model: AdditiveScores, schema: Schema, title: str, description: str) -> str:
    """All the charts as one picture, with each score's rules below its charts."""
    parts, top, page = [], 8.0, _CHARTS_IN_A_ROW * WIDTH
    width = page
    for score in model.scores[:_MOST_CLASSES]:
        heading = svg.wrap(text.how_to_read(score, schema, "chart"), page - 48, 2)
        parts.append(svg.text(12, top, heading, bold=True))
        top += 11 + svg.LINE * len(heading)
        singles, pairs = _charts(model, score, schema, [])
        starts = range(0, len(singles), _CHARTS_IN_A_ROW)
        rows = [singles[at : at + _CHARTS_IN_A_ROW] for at in starts] + [[one] for one in pairs]
        for row in rows:
            for place, chart in enumerate(row):
                parts.append(
                    chart.svg.replace("<svg ", f'<svg x="{place * WIDTH}" y="{top:.0f}" ', 1)
                )
                width = max(width, chart.width)
            top += max(chart.height for chart in row) + 8
        for line in text.rule_lines(model, score, schema):
            is_title, lines = not line.startswith(" "), svg.wrap(line.strip(), page - 48, 3)
            parts.append(svg.text(12 if is_title else 28, top, lines, full=line, bold=is_title))
            top += svg.LINE * len(lines)
        top += 8
    return svg.picture(width, top, title, description, parts)


def _shared_scale(views: Sequence[ShapeView], is_log: bool, title: str) -> ChartScale:
    """A scale that holds every shape, and as much of the bands as does not squash the shapes."""
    values = [0.0, *(value for view in views for value in view.values)]
    with_bands = [*values, *(end for view in views for end in view.band_ends)]
    extent = max(values) - min(values)
    low = max(min(with_bands), min(values) - _MOST_FOR_BANDS * extent)
    high = min(max(with_bands), max(values) + _MOST_FOR_BANDS * extent)
    margin = 0.05 * extent or 1.0
    return ChartScale(low - margin, high + margin, is_log, title)


def _charts(
    model: AdditiveScores, score: ShapeSum, schema: Schema, fits: Sequence[AdditiveScores]
) -> tuple[list[Chart], list[Chart]]:
    """The charts of the score's columns, the most important first, and those of its pairs."""
    sizes = text.column_sizes(score)
    shapes = {one.columns[0]: one for one in score.shapes if len(one.columns) == 1}
    views = {
        at: ShapeView.of(
            shapes[at], model.axes[at], schema, FoldBand(model, score, at, fits) if fits else None
        )
        for at in sorted(shapes, key=lambda one: -sizes[one])[:_MOST_CHARTS]
    }
    is_log, title = score.link == "log", text.amount_name(score, schema)
    if not is_log:
        total = "prediction" if score.code is None else "log odds" if score.is_log_odds else "score"
        title = f"adds to the {total}"
    scale = _shared_scale(list(views.values()), is_log, title)
    singles = []
    for at, view in views.items():
        caption = f"{view.column.name} {text.typical_effect(shapes[at], score)}"
        if rules := sum(at in one.columns for one in score.rules):
            caption += f" by itself, and is in {counted(rules, 'rule')}"
        own_scale = _shared_scale([view], is_log, title) if is_for_figure() else scale
        singles.append(shape_chart(view, own_scale, f"{caption}."))
    pairs = [
        pair_chart(model, score, shape, schema, max(-scale.low, scale.high))
        for shape in score.shapes
        if len(shape.columns) == 2
    ]
    return singles, pairs
