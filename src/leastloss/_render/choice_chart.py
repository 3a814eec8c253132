"""The chart of what size buys: each candidate's held-out loss against its terms."""

from typing import Any

from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from leastloss._display import words
from leastloss._display.charts import drawing, fitted_text
from leastloss._display.sections import Chart
from leastloss._display.svg import COLOURS, MUTED
from leastloss._model.choice import Choice, Standing
from leastloss._render.size_charts import LEGEND_LINE, RING, add_legend_above

_MOST_RATIO = 2.0  # The scale ends at this multiple of the least loss, if not before.
_WIDTH, _PLOT_HEIGHT = 480, 310
_KIND_COLOURS = (COLOURS[1], COLOURS[2], COLOURS[0], COLOURS[5], COLOURS[3], COLOURS[4])


def loss_limits(choice: Choice) -> tuple[float, float]:
    """The ends of the chart's scale. The constant and poor kinds must not squash the rest."""
    least = min(one.loss for one in choice.standings)
    worst = max((one.loss for one in choice.standings if one.terms), default=least)
    if least > 0:
        worst = min(worst, least * _MOST_RATIO)
    worst = max(worst, choice.standings[choice.chosen].loss)
    trained = (one.training_loss for one in choice.standings if one.training_loss is not None)
    least = min(least, min(trained, default=least))
    margin = (worst - least) * 0.08 or abs(least) * 0.05 or 1.0
    return least - margin, worst + margin


def choice_chart(choice: Choice, loss_title: str) -> Chart:
    (low, high), winner = loss_limits(choice), choice.standings[choice.chosen]
    chart = Chart(_caption(choice, loss_title, high))
    kinds: dict[str, list[Standing]] = {}
    for one in sorted(choice.standings, key=lambda own: own.terms):
        kinds.setdefault(one.kind, []).append(one)
    styles = _styles(choice)
    keys = [Line2D([], [], label=fitted_text(kind, 250), **styles[kind]) for kind in styles]
    keys.append(Line2D([], [], label="chosen", **RING))
    trained = [one for own in kinds.values() for one in own if one.training_loss is not None]
    if trained:
        dotted = {"color": styles[trained[0].kind]["color"], "linestyle": ":", "marker": "x"}
        keys.append(Line2D([], [], label="training (the rest are held out)", **dotted))
    top = 14 + LEGEND_LINE * ((len(keys) + 1) // 2)
    with drawing(chart, _WIDTH, _PLOT_HEIGHT + top, top=top) as axes:
        for kind, own in kinds.items():
            style, shown = styles[kind], [one for one in _lower_edge(own) if one.loss <= high]
            line = style | {"marker": ""}
            axes.plot([one.terms for one in shown], [one.loss for one in shown], **line)
            for one in own:
                dot = style | {"markerfacecolor": "white" if one.is_estimate else style["color"]}
                if one.loss > high:
                    dot |= {"marker": "^", "markersize": 6}
                axes.plot(one.terms, min(one.loss, high), clip_on=False, zorder=3, **dot)
        if trained:
            axes.plot(*_least_by_terms(trained), markersize=4, **dotted)
        axes.plot(winner.terms, winner.loss, clip_on=False, zorder=4, **RING)
        most = max(1, *(one.terms for one in choice.standings))
        axes.set(xlim=(-0.05 * most, 1.05 * most), ylim=(low, high), xlabel="terms")
        axes.set_ylabel(fitted_text(loss_title if trained else f"held-out {loss_title}", 240))
        axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        if choice.loss_name == "zero_one":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        add_legend_above(axes, keys)
    return chart


def _least_by_terms(trained: list[Standing]) -> tuple[list[int], list[float]]:
    """Each size, and the least training loss at that size."""
    losses: dict[int, list[float]] = {}
    for one in trained:
        losses.setdefault(one.terms, []).append(one.training_loss or 0.0)
    return list(losses), list(map(min, losses.values()))


def _lower_edge(own: list[Standing]) -> list[Standing]:
    """The candidates that a kind's line joins. A kind can have two ranges, as lasso and ridge."""
    return [
        one
        for one in own
        if not any(other.terms <= one.terms and other.loss < one.loss for other in own)
        or not any(other.terms >= one.terms and other.loss < one.loss for other in own)
    ]


def _styles(choice: Choice) -> dict[str, dict[str, Any]]:
    """By kind. A kind as factors has the colour of the same kind as a sum, with square marks."""
    colours, styles = {"constant": MUTED}, {}
    for one in choice.standings:
        family = one.kind.removesuffix(", as factors")
        colours.setdefault(family, _KIND_COLOURS[(len(colours) - 1) % len(_KIND_COLOURS)])
        styles[one.kind] = {
            "color": colours[family],
            "marker": "s" if one.multiplies else "o",
            "markersize": 4.5,
            "linestyle": "--" if one.multiplies else "-",
            "linewidth": 1,
        }
    return styles


def _caption(choice: Choice, loss_title: str, high: float) -> str:
    sentences = [f"What size buys: each candidate's held-out {loss_title} against its terms."]
    if any(one.training_loss is not None for one in choice.standings):
        sentences.append("The dotted line is one kind's loss on the rows that it was fitted to.")
    if any(one.is_estimate for one in choice.standings):
        sentences.append("Hollow marks are estimates from only some of the folds.")
    if above := [one for one in choice.standings if one.loss > high]:
        sentences.append("Triangles are above the scale.")
        sentences += [
            f"The constant gets {words.loss_value(choice.loss_name, one.loss)}."
            for one in above
            if one.kind == "constant"
        ]
    return " ".join(sentences)
