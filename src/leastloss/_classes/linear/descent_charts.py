"""Charts of gradient descent: its path over the loss, and the loss after each pass."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from leastloss._arrays import Floats
from leastloss._classes.linear.descent_path import DescentPath
from leastloss._classes.linear.equations import LinearEquations
from leastloss._classes.linear.labels import term_label
from leastloss._display import words
from leastloss._display.charts import drawing, fitted_text, tick_text
from leastloss._display.panels import side_by_side
from leastloss._display.sections import Chart
from leastloss._display.svg import COLOURS, INK, MUTED
from leastloss._errors import counted
from leastloss._schema.columns import Schema

_BANDS = 7
_ROUND = [1, 2, 5, 10]
_PATH = COLOURS[5]
# With a column's mean this many standard deviations from 0, the contours are too thin to read.
_FAR_FROM_ZERO = 4
_MOST_ARROWS, _MOST_NUMBERS = 12, 6
_WIDTH, _HEIGHT, _LEFT, _RIGHT = 720, 400, 84, 130


def descent_charts(model: LinearEquations, schema: Schema, lower_bound: float) -> list[Chart]:
    charts = [_path_chart(model, model.path, schema)] if model.path else []
    return [*charts, _loss_curve(model.history, lower_bound)] if model.history else charts


def _loss_curve(history: tuple[float, ...], lower_bound: float) -> Chart:
    first, least = words.number(history[0]), words.number(min(history))
    chart = Chart(
        f"The objective after each pass of gradient descent. It starts at {first}, and its least "
        f"value is {least}.",
        name="loss_curve",
    )
    with drawing(chart) as axes:
        axes.plot(history, color=COLOURS[0], label="objective")
        if lower_bound:
            axes.axhline(lower_bound, color=MUTED, linestyle="--", linewidth=1, label="lower bound")
        if 0 < 100 * history[0] < max(history):  # A line that diverges would hide its start.
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: tick_text(value)))
            axes.yaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=_ROUND, integer=True))
        axes.set(xlabel="passes over the rows")
    return chart


def _path_chart(model: LinearEquations, path: DescentPath, schema: Schema) -> Chart:
    name, title = term_label(model.terms[0], schema), _outcome_text(path)
    deviation = path.reach[1] / path.reach[0]
    origins = {"intercept": 0.0}
    caption = (
        f"{title}. Each point is a line, and darker bands have a lower loss. The numbers "
        "count the steps. A step that turns straight back is drawn as an arc."
    )
    if abs(path.centre) > _FAR_FROM_ZERO * deviation:
        origins[f"height of the line at {words.number(path.centre)}"] = path.centre
        caption += (
            f" As {name} is far from 0, the valley is narrow. The second panel has the same "
            "lines, by their height amid the rows."
        )
    if path.sampled_rows:
        caption += f" The bands are estimated from {path.sampled_rows:,} of the rows."
    chart = Chart(caption, name="descent")
    width = _WIDTH if len(origins) > 1 else _WIDTH - 160
    with drawing(chart, width, _HEIGHT, _LEFT, _RIGHT, top=56) as first:
        panels = side_by_side(first, _LEFT + 10) if len(origins) > 1 else [first]
        for axes, (label, origin) in zip(panels, origins.items(), strict=True):
            bands = _draw_bands(axes, path, origin)
            _draw_steps(axes, path, origin, is_named=axes is first)
            axes.set(xlabel=fitted_text(f"slope of {name}", 290 / len(panels) + 60), ylabel=label)
            axes.xaxis.set_major_locator(MaxNLocator(9 - 3 * len(panels), steps=_ROUND))
            axes.yaxis.set_major_locator(MaxNLocator(6, steps=_ROUND))
        first.figure.text(_LEFT / width, 1 - 20 / _HEIGHT, title, weight="bold")
        _draw_scale(panels[-1], bands, path, width)
    return chart


def _outcome_text(path: DescentPath) -> str:
    rate = f"Learning rate {path.learning_rate:g}" if path.learning_rate else "Automatic steps"
    outcomes = {
        "diverges": "too large, so the descent diverges",
        "bounces": "too large, so the descent never settles",
        "crawls": f"still falling after {counted(path.steps[-1], 'step')}",
        "falls": counted(path.steps[-1], "step"),
    }
    return f"{rate}: {outcomes[path.outcome]}"


def _draw_bands(axes: Any, path: DescentPath, origin: float) -> Any:
    """Draws the contours, with the intercept taken at `origin`, and sets the axes' limits."""
    (slopes, heights), distance = path.grid, path.centre - origin
    levels, shades = np.linspace(0, 1, _BANDS + 1), np.linspace(0.55, 0.08, _BANDS)
    surface = slopes, heights - distance * slopes, path.roots
    bands = axes.contourf(*surface, levels, colors=colormaps["Blues"](shades))
    axes.contour(*surface, levels[1:], colors=COLOURS[0], linewidths=0.4)
    (slope, height), (across, up) = path.best, path.reach
    middle, up = height - distance * slope, float(np.hypot(up, distance * across))
    axes.set(xlim=(slope - across, slope + across), ylim=(middle - up, middle + up))
    label = "optimum" if path.is_optimum else "best pass"
    axes.plot(
        slope, middle, "*", color=INK, markersize=11, zorder=5, label=None if origin else label
    )
    return bands


def _draw_steps(axes: Any, path: DescentPath, origin: float, is_named: bool) -> None:
    slopes = np.array(path.slopes)
    lines = np.column_stack([slopes, path.heights - (path.centre - origin) * slopes])
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
    places = (lines - low) / (high - low)  # As shares of the panel.
    is_inside = (np.abs(places - 0.5) <= 0.5).all(axis=1)
    if path.outcome == "diverges":
        is_inside = np.logical_and.accumulate(is_inside)
    bends = _bends(places)
    dots = {"color": _PATH, "marker": "o", "markersize": 3.5, "zorder": 4}
    joins = {"linewidth": 0.6, "linestyle": "" if bends.any() else "-"}
    # Only some later steps were kept. Dots for those would look like ever longer steps.
    is_early = np.array(path.steps) == np.arange(len(lines))
    axes.plot(*lines[is_inside & is_early].T, label="steps" if is_named else None, **dots, **joins)
    if (is_late := is_inside & ~np.append(is_early[1:], is_early[-1])).any():
        axes.plot(*lines[is_late].T, color=_PATH, linewidth=0.8, zorder=4)
    start = {"marker": "s", "markersize": 6, "markerfacecolor": "white", "linestyle": ""}
    axes.plot(*lines[0], label="start" if is_named else None, **dots | start)
    numbered = [places[0], np.array([0.5, 0.5])]  # The start and the optimum have marks.
    for at in np.flatnonzero(is_inside[:-1])[:_MOST_ARROWS] + 1:
        tail, head = places[at - 1], places[at]
        if not is_inside[at]:
            head = _edge_towards(tail, head)
        if np.hypot(*(head - tail)) > 0.04:
            _draw_arrow(axes, tail, head, bends[at - 1])
        is_clear = np.abs(numbered - head).max(axis=1).min() > 0.06
        if is_inside[at] and is_clear and len(numbered) < _MOST_NUMBERS + 2:
            numbered.append(head)
            # A number goes beyond the end of an arc, and otherwise clear of the path's slant.
            side = 7 if head[0] > 0.5 or (not bends.any() and path.centre >= origin) else -7
            axes.annotate(
                str(path.steps[at]),
                lines[at],
                (side, 6),
                textcoords="offset points",
                ha="center",
                color=INK,
            )


def _bends(places: Floats) -> Floats:
    """How much to curve each arrow. Steps to and fro along one line would hide one another."""
    moves = np.diff(places[: _MOST_ARROWS + 1], axis=0)
    moves /= np.hypot(*moves.T)[:, None].clip(1e-300)
    turns_back = (moves[:-1] * moves[1:]).sum(axis=1) < -0.99
    return np.asarray(-0.3 * (np.append(turns_back, False) | np.append(False, turns_back)))


def _edge_towards(inside: Floats, outside: Floats) -> Floats:
    """Where the way from one point to another leaves the panel."""
    move = outside - inside
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.where(move, ((move > 0) - inside) / move, np.inf)
    return np.asarray(inside + shares.min() * move)


def _draw_arrow(axes: Any, tail: Floats, head: Floats, bend: float) -> None:
    style = {
        "arrowstyle": "-|>",
        "color": _PATH,
        "connectionstyle": f"arc3,rad={bend}",
        "shrinkA": 2,
        "shrinkB": 2,
    }
    axes.annotate("", head, tail, xycoords="axes fraction", arrowprops=style, annotation_clip=False)


def _draw_scale(beside: Any, bands: Any, path: DescentPath, width: int) -> None:
    box, figure = beside.get_position(), beside.figure
    scale = figure.colorbar(
        bands, figure.add_axes((box.x1 + 16 / width, box.y0, 12 / width, box.height))
    )
    values = path.least + path.rise * bands.levels**2
    # Enough digits to tell the first two contours apart.
    digits = int(np.clip(np.log10(abs(values[1]) * _BANDS**2 / path.rise) + 2, 3, 8))
    scale.set_ticks(bands.levels, labels=[_scale_text(one, digits) for one in values])
    scale.set_label("loss, with any penalty")
    scale.outline.set_visible(False)


def _scale_text(value: float, digits: int) -> str:
    is_long = abs(value) >= 1e6 and digits <= 5  # `tick_text` shortens it, to at most five digits.
    return tick_text(float(f"{value:.{digits}g}")) if is_long else words.number(value, digits)
