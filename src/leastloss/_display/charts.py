"""Ordinary charts as SVG, drawn by Matplotlib."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from leastloss._arrays import Floats, Ints
from leastloss._display import svg, words
from leastloss._display.sections import Chart

_STYLE = {
    "svg.fonttype": "none",  # Keep text as text, so that the browser can show any alphabet.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": svg.MUTED,
    "legend.frameon": False,
}
_WANTS_FIGURES = ContextVar("wants_figures", default=False)


_FIGURE_DPI = 200  # So that a saved picture stays sharp when it is stretched over a slide.
_MOST_POINTS = 1500
_DOTS = {
    "marker": "o",
    "linestyle": "",
    "markersize": 3,
    "markeredgewidth": 0,
    "color": svg.COLOURS[0],
}


def fitted_text(text: str, width: float) -> str:
    """The text on one line, cut with an ellipsis if it is wider than `width` pixels."""
    return "".join(svg.wrap(text, width, 1))


def tick_text(value: float) -> str:
    for size, suffix in ((1e9, " bn"), (1e6, " m")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.5g}{suffix}"
    return f"{value + 0.0:,.6g}"


@contextmanager
def figures_only() -> Iterator[None]:
    """Within it, `drawing` keeps each chart's figure, and does not render it."""
    token = _WANTS_FIGURES.set(True)
    try:
        yield
    finally:
        _WANTS_FIGURES.reset(token)


def is_for_figure() -> bool:
    """Whether a chart is being drawn to stand alone, and not as part of a page."""
    return _WANTS_FIGURES.get()


@contextmanager
def _styled(chart: Chart) -> Iterator[None]:
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": chart.caption}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def finished(chart: Chart) -> Figure:
    """A kept figure, laid out once so that its ticks are made in our style."""
    figure: Figure = chart.figure
    figure.set_dpi(_FIGURE_DPI)
    with _styled(chart):
        figure.draw_without_rendering()
    return figure


@contextmanager
def drawing(
    chart: Chart,
    width: int = 480,
    height: int = 320,
    left: int = 96,
    right: int = 34,
    *,
    top: int = 32,
    bottom: int = 50,
) -> Iterator[Any]:
    """Yields Matplotlib axes to draw on, then stores the SVG in `chart`.

    The size and the four margins are in pixels.
    """
    with _styled(chart):
        figure = Figure(figsize=(width / 96, height / 96))
        axes = figure.add_axes(
            (left / width, bottom / height, 1 - (left + right) / width, 1 - (top + bottom) / height)
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5))
            axis.set_major_formatter(FuncFormatter(lambda value, _: tick_text(value)))
        yield axes
        if axes.get_legend_handles_labels()[0]:
            axes.legend(
                loc="lower left",
                bbox_to_anchor=(0, 1.01),
                ncols=3,
                borderaxespad=0,
                columnspacing=1.2,
                handletextpad=0.4,
            )
        if _WANTS_FIGURES.get():
            chart.figure = figure
            return
        buffer = io.StringIO()
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    text = buffer.getvalue()
    # Drop the groups' ids, which would clash between the charts of one page.
    text = re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :])
    text = re.sub(r"<style.*?</style>", "", text, flags=re.DOTALL)
    text = re.sub(r"'DejaVu Sans'[^;\"]*sans-serif", svg.FONT, text)
    chart.height = height
    chart.svg = text.replace(
        "<svg ", f'<svg role="img" aria-label="{escape(words.safe(chart.caption))}" ', 1
    )


def _rows_to_draw(count: int) -> Ints:
    return np.random.default_rng(0).permutation(count)[:_MOST_POINTS]


def sampling_sentence(count: int) -> str:
    return (
        f" A sample of {_MOST_POINTS:,} of the {count:,} rows is shown."
        if count > _MOST_POINTS
        else ""
    )


def scatter(axes: Any, x: Floats, y: Floats) -> None:
    rows = _rows_to_draw(len(x))
    axes.plot(x[rows], y[rows], alpha=0.9 if len(x) < 100 else 0.4, **_DOTS)


def as_factors(axis: Any) -> None:
    """Labels an axis that is in natural logarithms with round multipliers, such as x2."""
    low, high = np.clip(axis.get_view_interval(), -600, 600)
    factors: Any
    if high - low < 1.5:
        factors = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(np.exp(low), np.exp(high))
    elif high - low < 4:
        factors = np.exp2(np.arange(np.floor(low / np.log(2)), high / np.log(2)))
    else:
        factors = 10.0 ** np.asarray(
            MaxNLocator(5, integer=True).tick_values(low / np.log(10), high / np.log(10))
        )
    kept = [one for one in factors if np.exp(low) <= one <= np.exp(high)]
    axis.set_ticks(np.log(kept), [f"×{one:.6g}" for one in kept])
