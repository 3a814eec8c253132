"""The charts of a time to an event: calibration at the horizon, and curves by risk group."""

from itertools import cycle

import numpy as np
import polars as pl

from leastloss._arrays import Floats
from leastloss._display import words
from leastloss._display.charts import drawing, fitted_text, tick_text
from leastloss._display.sections import Chart
from leastloss._display.svg import COLOURS, FAINT, MUTED
from leastloss._losses.hazards import KaplanMeier
from leastloss._metrics.risk_groups import Groups, curve_table
from leastloss._metrics.tables import horizon_text
from leastloss._render.charts import as_percent
from leastloss._schema.columns import Schema
from leastloss._schema.targets import Target

_MOST_STEPS = 400
_LINE = 15  # The height of a row of numbers at risk, in pixels.
_GROUP_COLOURS = (COLOURS[0], COLOURS[2], COLOURS[1], COLOURS[5], COLOURS[3], COLOURS[4])


def risk_range(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(map(words.percent, (low, high))))


def calibration(table: pl.DataFrame, schema: Schema) -> Chart:
    chart = Chart(
        f"Calibration: the actual against the predicted {words.risk_of(schema)}, in groups of "
        "about equal size. The actual risks are Kaplan-Meier estimates, with 95% intervals. Well "
        "calibrated predictions lie on the line."
    )
    if table["actual"].has_nulls():
        chart.caption += " A group that was not followed for so long is left out."
    predicted, actual, low, high = (
        table.select("predicted", "actual", "actual_low", "actual_high").to_numpy().T
    )
    with drawing(chart) as axes:
        ends = [0, np.nanmax([predicted, actual, high], initial=0)]
        axes.plot(ends, ends, color=FAINT, linewidth=1)
        axes.vlines(predicted, low, high, color=COLOURS[0], linewidth=1)
        axes.plot(predicted, actual, "o", color=COLOURS[0])
        for axis in (axes.xaxis, axes.yaxis):
            as_percent(axis)
        axes.set_xlabel(fitted_text(f"predicted risk by {horizon_text(schema)}", 360))
        axes.set_ylabel("actual (Kaplan-Meier)")
    return chart


def survival_curves(groups: Groups, schema: Schema) -> Chart:
    chart = Chart(
        f"Kaplan-Meier curves of the share without {words.event_of(schema)}, in groups by the "
        f"predicted risk by {horizon_text(schema)}, with the numbers at risk."
    )
    table, below = curve_table(groups), 56 + _LINE * (len(groups) + 1)
    times, horizon = table["time"].unique().sort().to_list(), next(iter(groups.values())).horizon
    if (table["at_risk"] >= 100_000).any():  # Long numbers need more room.
        table = table.filter(pl.col("time").is_in(times := times[::2]))
    end = max(one.target.values.max() for one in groups.values()) or 1.0
    with drawing(chart, height=250 + below, left=148, right=20, top=16, bottom=below) as axes:

        def write(text: str, time: float, line: int, colour: str, is_label: bool = False) -> None:
            """Writes in a line of the table under the axis. A label goes in the left margin."""
            axes.annotate(
                text,
                (time, 0),
                (-24 * is_label, -0.75 * (54 + _LINE * line)),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                ha="right" if is_label else "center",
                color=colour,
                fontsize=8,
                annotation_clip=False,
            )

        write("number at risk", 0, 0, MUTED, is_label=True)
        # A group between the user's cuts may be empty, so its number is not its line.
        for line, (number, colour) in enumerate(zip(groups, cycle(_GROUP_COLOURS)), 1):
            across, up = _steps(groups[number].target)
            axes.step(across, up, where="post", color=colour, linewidth=1.3)
            axes.text(across[-1], up[-1], f" {number}", color=colour, va="center", fontsize=8)
            own = table.filter(group=number)
            write(f"{number}: {risk_range(own['low'][0], own['high'][0])}", 0, line, colour, True)
            for time, count in own.select("time", "at_risk").iter_rows():
                write(f"{count:,}", time, line, colour)
        if horizon <= end:
            axes.axvline(horizon, color=FAINT, linewidth=1, linestyle=":", zorder=0)
        axes.set_xticks(times, list(map(tick_text, times)), fontsize=8)
        as_percent(axes.yaxis)
        axes.set(xlim=(0, 1.02 * end), ylim=(max(axes.get_ylim()[0], 0), None))
        axes.set_xlabel(fitted_text(schema.targets[0].name, 280))
        axes.set_ylabel(fitted_text(f"share without {words.event_of(schema)}", 230))
    return chart


def _steps(target: Target) -> tuple[Floats, Floats]:
    """The corners of a Kaplan-Meier curve up to the end of follow-up, thinned if they are many."""
    curve = KaplanMeier.of(target)
    places = np.linspace(0, len(curve.times) - 1, min(len(curve.times), _MOST_STEPS))
    times = np.hstack([0, curve.times[np.rint(places).astype(np.intp)], target.values.max()])
    return times[times >= 0], curve.at(times[times >= 0])
