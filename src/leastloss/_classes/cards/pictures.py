"""A card as a picture, and the report's charts of its totals."""

from collections.abc import Sequence

import numpy as np

from leastloss._classes.cards.card import Card, Line
from leastloss._classes.cards.totals import Band
from leastloss._display import svg, words
from leastloss._display.sections import Chart
from leastloss._schema.columns import Schema

_MARGIN, _LABELS, _NUMBERS, _BARS = 16, 340, 50, 130
_ACROSS = 8  # The number of totals on each line of the picture's risk table.


def card_picture(
    lines: Sequence[Line],
    title: str,
    reading: str,
    description: str,
    risks: Sequence[Sequence[str]] = (),
) -> str:
    """An SVG of a card: its lines with bars for their points, instructions, and any risk table.

    Each line of `reading` is a paragraph.
    """
    inner, y, parts = _LABELS + _NUMBERS + _BARS, float(_MARGIN), list[str]()

    def write(text: str, x: float, width: float, bold: bool = False) -> float:
        wrapped = svg.wrap(text, width, 12)
        parts.append(svg.text(x, y, wrapped, full=text, bold=bold))
        return svg.LINE * len(wrapped) + 3

    y += write(title, _MARGIN, inner, bold=True)
    largest = max((points or 0 for _, points in lines), default=0) or 1
    for label, points in lines:
        if points is None:
            parts.append(svg.box(_MARGIN, y + 4, inner, 1, svg.FAINT))
            y += 9
            y += write(label, _MARGIN, inner, bold=True)
            continue
        end = _MARGIN + _LABELS + _NUMBERS
        parts.append(svg.text(end - 8, y, [str(points)], anchor="end"))
        parts.append(svg.box(end, y + 3, _BARS * max(points, 0) / largest, 11, svg.COLOURS[0]))
        y += write(label, _MARGIN + 12, _LABELS - 12)
    parts.append(svg.box(_MARGIN, y + 4, inner, 1, svg.FAINT))
    y += 9
    for paragraph in filter(None, reading.split("\n")):
        y += write(paragraph, _MARGIN, inner)
    for start in range(1, len(risks), _ACROSS):
        y += 8
        for at, pair in enumerate([risks[0], *risks[start : start + _ACROSS]]):
            x, anchor = (
                (_MARGIN + (at + 1) * inner / (_ACROSS + 1), "end") if at else (_MARGIN, "start")
            )
            parts.append(svg.text(x, y, [pair[0]], bold=True, anchor=anchor))
            parts.append(svg.text(x, y + svg.LINE, [pair[1]], anchor=anchor))
        y += 2 * svg.LINE
    return svg.picture(inner + 2 * _MARGIN, y + _MARGIN, title, description, parts)


def charts_of(card: Card, bands: Sequence[Band], schema: Schema) -> list[Chart]:
    """Two charts: each class's histogram of totals, and observed against predicted risk."""
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    from leastloss._display.charts import drawing, fitted_text

    target, first, last = schema.targets[0], card.bands[0], card.bands[-1]
    histograms = Chart(
        f"How the training rows of each value of {target.name} are distributed by total. The less "
        "they overlap, the better the card tells them apart.",
        name="totals",
    )
    edges = np.unique([end for one in card.bands for end in (one.low, one.high + 1)])
    weights = np.zeros((2, len(edges) - 1))
    for one in card.bands:
        weights[:, np.searchsorted(edges, one.low)] = one.events, one.others
    with drawing(histograms) as axes:
        for own, code, colour in zip(weights, (card.event, 1 - card.event), (1, 0), strict=True):
            # Matplotlib leaves out a label that starts with an underscore.
            label = " " + fitted_text(words.level(target, code), 150)
            style = {"fill": True, "alpha": 0.55, "color": svg.COLOURS[colour], "label": label}
            axes.stairs(own / (own.sum() or 1), edges - 0.5, **style)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlabel="total points", ylabel="share of the class")

    rates = Chart(
        f"The predicted risk of {card.outcome(schema)} by total, and how often it happened among "
        "the training rows.",
        name="risk_by_total",
    )
    totals = np.linspace(first.low, last.high, 100)
    with drawing(rates) as axes:
        axes.plot(totals, card.risks(totals.tolist()), color=svg.COLOURS[0], label="predicted")
        middles = [_middle(card, band) for band in bands]
        observed = [band.events / band.weight for band in bands]
        axes.plot(middles, observed, "o", color=svg.COLOURS[1], label="observed")
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlabel="total points", ylabel="risk")
    return [histograms, rates]


def _middle(card: Card, band: Band) -> float:
    """The total at which to plot a band: that whose risk is nearest the band's mean risk."""
    totals = np.linspace(band.low, band.high, 50)
    distances = np.abs(np.array(card.risks(totals.tolist())) - band.expected_events / band.weight)
    return float(totals[distances.argmin()])
