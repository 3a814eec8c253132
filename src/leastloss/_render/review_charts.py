"""The charts that reviewers ask for: Lorenz, double lift, decision curve, and by factor."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from leastloss._arrays import NORMAL_95, Floats
from leastloss._display import words
from leastloss._display.charts import drawing, fitted_text, tick_text
from leastloss._display.sections import Chart
from leastloss._display.svg import COLOURS, FAINT, INK, MUTED
from leastloss._metrics.double_lift import Rival
from leastloss._metrics.tables import horizon_text
from leastloss._schema.columns import Schema

_CURVE_POINTS = 400
_BARS = "#e4e8ec"
_MOST_RATIO = 3.0  # Intervals do not widen a chart of ratios past this.


def size_name(schema: Schema) -> str:
    """What the rows are measured in: their exposure, their weight or their number."""
    return words.safe(schema.exposure or ("weight" if schema.weights else "rows"))


def lorenz_curve(
    curve: pl.DataFrame, gini: float, schema: Schema, rival: Rival | None = None
) -> Chart:
    name = schema.targets[0].name
    chart = Chart(
        f"The Lorenz curve: the share of {name} in the rows of lowest predicted rate. Guessing "
        f"lies on the diagonal. The Gini index, {gini:.3f}, is twice the area between the two."
    )
    lines = [(curve.to_numpy().T, "-", "model", gini)]
    if rival is not None and rival.lorenz is not None:
        other = rival.figures["against"]["gini"]
        lines.append((rival.lorenz, "--", fitted_text(rival.name, 110), other))
        chart.caption += f" That of {rival.name} is {other:.3f}."
    with drawing(chart) as axes:
        axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
        for ((across, up), style, label, index), colour in zip(lines, COLOURS, strict=False):
            if len(across) > _CURVE_POINTS:
                shares = np.linspace(0, 1, _CURVE_POINTS)
                across, up = shares, np.interp(shares, across, up)
            # Matplotlib leaves out a label that starts with an underscore.
            axes.plot(across, up, style, color=colour, label=f" {label}, Gini {index:.3f}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(np.linspace(0, 1, 5))
            axis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel(fitted_text(f"share of {size_name(schema)}, lowest rates first", 360))
        axes.set_ylabel(fitted_text(f"share of {name}", 230))
    return chart


def double_lift(rival: Rival, schema: Schema, is_rate: bool) -> Chart:
    table, scale = rival.double_lift, " Each line is over its own mean." if is_rate else ""
    chart = Chart(
        f"The double lift: bands of equal {size_name(schema)}, from where the model is lowest "
        f"beside {rival.name} to where it is highest. The better follows the actual line.{scale}"
    )
    bands = np.arange(table.height) + 1
    lines = {
        "actual": ("actual", "o-", INK),
        "model": ("model", "s-", COLOURS[0]),
        # Matplotlib leaves out a label that starts with an underscore.
        "against": (" " + fitted_text(rival.name, 130), "^--", COLOURS[1]),
    }
    with drawing(chart) as axes:
        for key, (label, style, colour) in lines.items():
            values = table[key].to_numpy()
            mean = np.average(values, weights=table["exposure"].to_numpy()) if is_rate else 1
            axes.plot(bands, values / (mean or 1), style, color=colour, markersize=4, label=label)
        ticks, sign = _band_ticks(rival), "/" if rival.is_by_ratio else "-"
        axes.set_xticks(bands, ticks, fontsize=8 if max(map(len, ticks)) < 6 else 6)
        axes.set_xlabel(fitted_text(f"model {sign} {rival.name}, in each band", 360))
        axes.set_ylabel("rate over its mean" if is_rate else "mean")
    return chart


def _band_ticks(rival: Rival) -> list[str]:
    """For each band of a double lift, the ratio or the difference of the two mean predictions."""
    ours, theirs = rival.double_lift.select("model", "against").to_numpy().T
    if not rival.is_by_ratio:
        return [tick_text(float(f"{one:.2g}")) for one in ours - theirs]
    ratios = np.divide(ours, theirs, out=np.where(ours > 0, np.inf, 1.0), where=theirs > 0)
    return [f"{one:.2f}" if 0.1 <= one < 10 else words.number(one, 2) for one in ratios]


def decision_curve(table: pl.DataFrame, schema: Schema) -> Chart:
    at = "" if schema.survival is None else f", at {horizon_text(schema)}"
    chart = Chart(
        f"The decision curve{at}. Net benefit is the events caught, less the false alarms times "
        "the threshold's odds, for each row. The model is worth using where its line is the "
        "highest."
    )
    thresholds, model, everyone = table.to_numpy().T
    top = np.nanmax([model, everyone], initial=0.0) or 0.01
    # The chart ends a little after the last threshold at which the model gains anything to see.
    last = thresholds[model > top / 50].max(initial=thresholds[4])
    shown = thresholds <= 1.25 * last
    with drawing(chart) as axes:
        axes.plot(thresholds[shown], model[shown], color=COLOURS[0], label="model", zorder=3)
        axes.plot(thresholds[shown], everyone[shown], "--", color=COLOURS[1], label="treat all")
        axes.axhline(0, color=MUTED, linewidth=1, label="treat none")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlabel="threshold of risk", ylabel="net benefit", ylim=(-0.2 * top, 1.08 * top))
    return chart


def factor_chart(bins: pl.DataFrame, as_ratio: bool) -> Chart:
    """One column's rows of `actual_vs_expected`, as ratios or as differences of means."""
    name, p_value = bins["column"][0], bins["column_p_value"][0]
    chance = "under 0.001" if p_value < 0.001 else f"{p_value:.2g}"
    use = "in the model" if bins["used"][0] else "not in the model"
    chart = Chart(f"By {name}, which is {use}: the p-value of a pattern is {chance}.")
    sizes, differs = bins["exposure"].to_numpy(), bins["differs"].to_numpy()
    if as_ratio:
        values, low, high = bins.select("ratio", "ratio_low", "ratio_high").to_numpy().T
    else:
        values = (bins["actual"] - bins["expected"]).to_numpy() / sizes
        margins = NORMAL_95 * bins["standard_error"].to_numpy() / sizes
        low, high = values - margins, values + margins
    places = np.arange(bins.height)
    with drawing(chart, 352, 84 + 19 * bins.height, left=150, right=24) as axes:
        across = axes.get_yaxis_transform()
        axes.barh(places, sizes / sizes.max(), 0.7, color=_BARS, transform=across)
        axes.axvline(float(as_ratio), color=MUTED, linewidth=1)
        for own, colour, marker in ((~differs, COLOURS[0], "o"), (differs, COLOURS[5], "D")):
            axes.hlines(places[own], low[own], high[own], color=colour, linewidth=1)
            axes.plot(values[own], places[own], marker, color=colour, markersize=4)
        axes.set_yticks(places, [fitted_text(one, 138) for one in bins["level"]], fontsize=8)
        axes.set_ylim(bins.height - 0.4, -0.6)
        _scale(axes, values, np.append(low, high), as_ratio)
        axes.set_title(fitted_text(name, 180), loc="left", fontsize=9, fontweight="bold")
        axes.set_xlabel("actual / expected" if as_ratio else "mean actual - expected")
    return chart


def _scale(axes: Any, values: Floats, ends: Floats, as_ratio: bool) -> None:
    shown = np.hstack(
        [values, np.minimum(ends, _MOST_RATIO) if as_ratio else ends, float(as_ratio)]
    )
    low, high = np.nanmin(shown), np.nanmax(shown)
    margin = 0.06 * (high - low) or 0.1
    axes.set_xlim(low - margin, high + margin)
    axes.xaxis.set_major_locator(MaxNLocator(3 if as_ratio else 2, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: tick_text(value)))
