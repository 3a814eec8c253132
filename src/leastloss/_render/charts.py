"""The report's evaluation charts: ROC curve, calibration and scatter."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, PercentFormatter

from leastloss._arrays import Floats
from leastloss._display import words
from leastloss._display.charts import drawing, fitted_text, sampling_sentence, scatter
from leastloss._display.sections import Chart
from leastloss._display.svg import COLOURS, FAINT
from leastloss._metrics.deciles import Bands
from leastloss._metrics.discrimination import roc_points
from leastloss._metrics.ranking import Ranking
from leastloss._schema.columns import Column
from leastloss._schema.targets import Target

_CURVE_POINTS = 300


def as_percent(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value + 0.0:.3g}%"))


def roc_curve(
    folds: list[Ranking], column: Column, point: tuple[float, float], label: str
) -> Chart:
    event = words.level(column, column.event_code)
    chart = Chart(
        f"The ROC curve. Each cut-off catches a share of the rows that are {event}, and flags a "
        "share of the others too. Guessing lies on the diagonal. The dot is where this model is."
    )
    if len(folds) > 1:
        chart.caption += " The curve is the mean of the folds' curves."
    false, true = roc_points(folds)
    kept = np.unique(((false + true) * _CURVE_POINTS).astype(np.intp), return_index=True)[1]
    with drawing(chart) as axes:
        axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
        axes.plot([*false[kept], 1], [*true[kept], 1], color=COLOURS[0])
        axes.plot(*point, "o", color=COLOURS[5], label=label, clip_on=False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(np.linspace(0, 1, 5))
            axis.set_major_formatter(PercentFormatter(1))
        axes.set(
            xlabel="1 - specificity (other rows flagged)",
            ylabel="sensitivity (events caught)",
            xlim=(-0.04, 1.04),
            ylim=(-0.06, 1.06),
        )
    return chart


def calibration(bands: Bands, what: str, is_share: bool, ranges: Floats | None = None) -> Chart:
    """`ranges` has the two ends of each band's 95% interval, in the order of `bands`."""
    chart = Chart(
        f"Calibration: the actual against the predicted {what}, in bands of about equal size. "
        "Well calibrated predictions lie on the line."
    )
    predicted, actual = bands.expected / bands.sizes, bands.actual / bands.sizes
    with drawing(chart) as axes:
        ends = [0, max(predicted.max(), (actual if ranges is None else ranges).max())]
        axes.plot(ends, ends, color=FAINT, linewidth=1)
        if ranges is not None:
            chart.caption += " The upright lines are 95% intervals."
            axes.vlines(predicted, *ranges.T, color=COLOURS[0], linewidth=1)
        axes.plot(predicted, actual, "o", color=COLOURS[0])
        for axis in (axes.xaxis, axes.yaxis) if is_share else ():
            as_percent(axis)
        axes.set(xlabel="predicted", ylabel="actual")
    return chart


def predicted_against_actual(target: Target, predicted: Floats, rows: int) -> Chart:
    name = target.column.name
    chart = Chart(
        f"Predicted against actual {name}. Perfect predictions would lie on the line."
        f"{sampling_sentence(rows)}"
    )
    with drawing(chart) as axes:
        ends = [target.values.min(), target.values.max()]
        axes.plot(ends, ends, color=FAINT, linewidth=1)
        scatter(axes, target.values, predicted)
        axes.set(xlabel=fitted_text(f"actual {name}", 360), ylabel="predicted")
    return chart
