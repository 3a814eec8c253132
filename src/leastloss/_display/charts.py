"""Ordinary charts as SVG, drawn by Matplotlib."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from leastloss._classes.linear.fitted import Equation, FittedLinear
from leastloss._data.schema import Schema
from leastloss._display import svg, words
from leastloss._display.linear_text import subject, term_label

_STYLE = {
    "svg.fonttype": "none",  # The browser sets the text, in any script.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": svg.MUTED,
    "legend.frameon": False,
}
_MOST_COEFFICIENTS = 20


@dataclass
class Chart:
    caption: str  # Also its text alternative.
    svg: str = ""
    height: int = 0


def fitted_text(text: str, width: float) -> str:
    return "".join(svg.wrap(text, width, 1))


def _tick(value: float) -> str:
    for size, suffix in ((1e9, " bn"), (1e6, " m")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.5g}{suffix}"
    return f"{value + 0.0:,.6g}"


@contextmanager
def drawing(chart: Chart, width: int = 480, height: int = 320, left: int = 96) -> Iterator[Any]:
    """Gives axes, and then fills in the chart. Sizes are in pixels."""
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": chart.caption}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(width / 96, height / 96))
        axes = figure.add_axes(
            (left / width, 50 / height, 1 - (left + 34) / width, 1 - 82 / height)
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5))
            axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))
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
        buffer = io.StringIO()
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    text = buffer.getvalue()
    text = re.sub(
        r'<g id="[^"]*"', "<g", text[text.index("<svg") :]
    )  # Several charts share a page.
    text = re.sub(r"<style.*?</style>", "", text, flags=re.DOTALL)
    text = re.sub(r"'DejaVu Sans'[^;\"]*sans-serif", svg.FONT, text)
    chart.height = height
    chart.svg = text.replace(
        "<svg ", f'<svg role="img" aria-label="{escape(words.safe(chart.caption))}" ', 1
    )


def coefficient_charts(model: FittedLinear, schema: Schema) -> list[Chart]:
    return [
        _coefficients(model, equation, schema, subject(model, column, label))
        for target, column in enumerate(schema.targets)
        for label, equation in list(model.shown(target, column).items())[:6]
    ]


def _coefficients(model: FittedLinear, equation: Equation, schema: Schema, what: str) -> Chart:
    steps = np.array(
        [
            1.0
            if term.is_indicator or schema.features[term.column].kind == "boolean"
            else term.spread
            for term in model.terms
        ]
    )
    effects = steps * equation.coefficients
    reach = np.abs(np.array(equation.coefficients) * [term.spread for term in model.terms])
    order = [at for at in np.argsort(-reach, kind="stable") if effects[at]]
    omits_rare = len(order) > _MOST_COEFFICIENTS
    if omits_rare:  # One odd row can have a coefficient that would squeeze all the others.
        terms = model.terms
        order.sort(key=lambda at: terms[at].is_indicator and terms[at].mean < 0.01)
        del order[_MOST_COEFFICIENTS:]
    errors = (
        [1.96 * steps[at] * (equation.standard_errors[at + 1] or 0) for at in order]
        if equation.standard_errors
        else None
    )
    chart = Chart(
        f"Change in the {what} for one standard deviation of a number, or when a [condition] holds"
        + (
            f"; the {len(order)} most influential of {np.count_nonzero(effects):,} terms, with "
            "conditions that under 1% of the rows meet ranked last."
            if omits_rare
            else "."
        )
        + (" Lines are 95% intervals." if errors else " This fit has no intervals.")
    )
    with drawing(chart, 720, 100 + 22 * len(order), left=290) as axes:
        axes.axvline(0, color=svg.FAINT, linewidth=1)
        if order:
            axes.errorbar(
                effects[order],
                range(len(order)),
                xerr=errors,
                fmt="o",
                color=svg.COLOURS[0],
                markersize=4,
            )
        axes.set_yticks(
            range(len(order)),
            [fitted_text(term_label(model.terms[at], schema), 272) for at in order],
        )
        axes.set_ylim(len(order) - 0.4, -0.6)
        axes.set_xlabel(fitted_text(f"change in {what}", 400))
    return chart
