"""The chart of the best line under each loss, without and with one outlier."""

from typing import Any, NamedTuple

from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from leastloss._arrays import Floats
from leastloss._classes.linear.charts import label_dates
from leastloss._data.dataset import Dataset
from leastloss._display.charts import drawing, fitted_text, sampling_sentence, scatter
from leastloss._display.panels import side_by_side
from leastloss._display.sections import Chart
from leastloss._display.svg import COLOURS, INK

LINE_STYLES: dict[str, dict[str, Any]] = {
    "squared": {"color": COLOURS[5], "linestyle": "-"},
    "absolute": {"color": COLOURS[2], "linestyle": "--"},
    "worst_case": {"color": COLOURS[3], "linestyle": "-."},
}
_FEW_POINTS = 60  # So few are drawn larger, and over the lines.
_OUTLIER: dict[str, Any] = {"marker": "X", "markersize": 8, "color": INK, "linestyle": ""}


class LossLines(NamedTuple):
    """The best lines on some rows, without and with their outliers."""

    ordinary: Dataset  # The rows but the outliers.
    outliers: tuple[Floats, Floats]  # Their x and their y.
    is_made_up: bool  # Whether the outlier was added, since the table has none.
    ends: Floats  # The least and the greatest value of the column.
    # By loss, the line's heights at the ends.
    without_outlier: dict[str, Floats]
    with_outlier: dict[str, Floats]


def loss_chart(lines: LossLines, table_rows: int, sampled_rows: int) -> Chart:
    rows, schema = lines.ordinary, lines.ordinary.schema
    noun = "outlier" if len(lines.outliers[0]) == 1 else "outliers"
    titles = [f"Without the {noun}", f"With the {noun}"]
    source = "An outlier is a row far from a line that most rows follow."
    if lines.is_made_up:
        titles = ["The rows as they are", "With one made-up outlier"]
        source = "No row stands out, so one is made up for the second panel."
    if sampled_rows < table_rows:
        titles[0] += f" ({sampled_rows:,} sampled)"
        source += f" The lines are fitted to {sampled_rows:,} of the {table_rows:,} rows."
    chart = Chart(
        "The best line under squared, absolute and worst-case loss, and what outliers do to "
        f"each. {source} The faint lines are those of the first panel."
        f"{sampling_sentence(sampled_rows)}",
        name="losses",
    )
    with drawing(chart, 720, 350, 84, 24, top=60) as first:
        panels = side_by_side(first, 36)
        panels[1].sharey(first)
        panels[1].tick_params(labelleft=False)
        fits = lines.without_outlier, lines.with_outlier
        for axes, title, heights in zip(panels, titles, fits, strict=True):
            scatter(axes, rows.features[0], rows.targets[0].values)
            if len(rows) <= _FEW_POINTS:
                axes.lines[0].set(markersize=6, zorder=3)
            for name, style in LINE_STYLES.items():
                axes.plot(lines.ends, heights[name], linewidth=1.8, gid=name, **style)
            axes.set_title(title, fontsize=9, weight="bold", loc="left")
            axes.set_xlabel(fitted_text(schema.features[0].name, 260))
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            label_dates(axes.xaxis, schema.features[0])
        for name, style in LINE_STYLES.items():
            panels[1].plot(lines.ends, lines.without_outlier[name], alpha=0.3, linewidth=1, **style)
        panels[1].plot(*lines.outliers, gid="outlier", **_OUTLIER)
        first.set_ylabel(fitted_text(schema.targets[0].name, 230))
        keys = [
            Line2D([], [], label=f"{name.replace('_', '-')} loss", **one)
            for name, one in LINE_STYLES.items()
        ]
        keys.append(Line2D([], [], label="as on the left", color=INK, alpha=0.3, linewidth=1))
        keys.append(Line2D([], [], label="outlier", **_OUTLIER))
        first.figure.legend(handles=keys, loc="upper center", ncols=len(keys))
    return chart
