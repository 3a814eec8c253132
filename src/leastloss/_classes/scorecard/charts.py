"""The report's charts of a scorecard's weights of evidence."""

from collections.abc import Sequence

from leastloss._classes.scorecard.bins import Characteristic
from leastloss._display import svg
from leastloss._display.sections import Chart, Section
from leastloss._schema.columns import Column, Schema

_MOST_CHARTS, _MOST_BINS = 24, 30


def evidence_sections(parts: Sequence[Characteristic], schema: Schema) -> list[Section]:
    """A section with a chart for each of the card's first columns that has few enough bins."""
    drawn = [part for part in parts if len(part.bins) <= _MOST_BINS][:_MOST_CHARTS]
    if not drawn:
        return []
    text = (
        "A bar is a bin's weight of evidence in the training rows, and above 0 is safer than "
        "average. The bin's points are on the right. A grey bin gets its column's average points. "
        "Bins with no rows are left out."
    )
    if len(drawn) < len(parts):
        text += " The columns that have no chart are in the card's table."
    charts = [_evidence_chart(part, schema.features[part.column]) for part in drawn]
    return [Section(title="Weights of evidence", text=text, charts=charts, is_grid=True)]


def _evidence_chart(part: Characteristic, column: Column) -> Chart:
    from matplotlib.ticker import MaxNLocator

    from leastloss._display.charts import drawing, fitted_text

    evidence, information = part.evidence()
    lines = [line for line in part.shown(column) if evidence[line[0]] is not None]
    chart = Chart(
        f"The bins of {column.name}, whose information value is {information:.3f}.",
        name=f"weight_of_evidence:{column.name}",
    )
    places = range(len(lines))
    colours = [svg.FAINT if one.is_average else svg.COLOURS[0] for _, one, _ in lines]
    with drawing(chart, 352, 84 + 19 * len(lines), left=136, right=50) as axes:
        axes.barh(places, [evidence[at] for at, _, _ in lines], 0.7, color=colours)
        axes.axvline(0, color=svg.MUTED, linewidth=1)
        axes.set_yticks(places, [fitted_text(label, 124) for _, _, label in lines], fontsize=8)
        axes.set_ylim(len(lines) - 0.4, -0.6)
        style = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
        for place, text in enumerate(["points", *(str(one.points) for _, one, _ in lines)], -1):
            axes.text(1.26, place, text, fontsize=8, **style)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.set_title(fitted_text(column.name, 160), loc="left", fontsize=9, fontweight="bold")
        axes.set_xlabel("weight of evidence")
    return chart
