"""Charts of training and held-out loss against size: for trees, and for a comparison."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from leastloss._arrays import Floats
from leastloss._display.charts import drawing, fitted_text
from leastloss._display.sections import Chart
from leastloss._display.svg import COLOURS, INK, MUTED
from leastloss._losses.base import Criterion, Form
from leastloss._model.sizes import SizePoint

RING: dict[str, Any] = {
    "marker": "o",
    "markersize": 11,
    "markerfacecolor": "none",
    "color": INK,
    "linestyle": "",
}
LEGEND_LINE = 19
_WIDE_RANGE = 20  # Sizes that pass this get a logarithmic axis.
_MOST_RATIO = 2.2  # The scale may end at this multiple of the least held-out loss,
_FEWEST_SHOWN = 6  # if that leaves so many points.


class Series(NamedTuple):
    """One compared model's losses, at its one size or at each size that was tried."""

    name: str
    terms: Sequence[int]
    training: Sequence[float]
    held_out: Sequence[float]


def tree_sizes(curve: Sequence[SizePoint], loss: Criterion) -> Chart:
    chart = Chart(
        f"The {loss.title} by size of tree. Training loss falls with size; held-out loss "
        "shows where overfitting starts. Filled circles are proved best for their size, and "
        "hollow ones are not."
    )
    leaves, training, held_out = np.transpose(
        [(one.leaves, one.training_loss, one.held_out_loss) for one in curve]
    )
    title = loss.title
    if loss.form is Form.PARTIAL_LIKELIHOOD:
        training, held_out = training - training[0], held_out - held_out[0]
        title = f"change in {title}"
        chart.caption += " This loss grows with the number of rows, so each line starts from 0."
    best = int(held_out.argmin())
    with drawing(chart, top=46) as axes:
        axes.plot(leaves, training, color=COLOURS[0], label="training")
        for x, y, one in zip(leaves, training, curve, strict=True):
            fill = COLOURS[0] if one.proved else "white"
            axes.plot(x, y, "o", color=COLOURS[0], markerfacecolor=fill)
        if not all(one.proved for one in curve):
            axes.plot(
                [], [], "o", color=COLOURS[0], markerfacecolor="white", label="not proved best"
            )
        axes.plot(leaves, held_out, "s--", color=COLOURS[1], markersize=4, label="held out")
        axes.plot(leaves[best], held_out[best], label="least held out", **RING)
        _set_size_axis(axes, leaves, "most leaves allowed")
        _set_loss_axis(axes, loss, title)
        chart.caption += _cut_off_top(axes, held_out, held_out[best:].max())
    return chart


def compared_sizes(models: Sequence[Series], loss: Criterion) -> Chart:
    chart = Chart(
        f"Each model's {loss.title} against its terms. The further its held-out loss is above its "
        "training loss, the more it overfits. A tree whose size was chosen has a line for each."
    )
    colours = [MUTED, *(COLOURS[at % 6] for at in range(len(models) - 1))]  # The constant's first.
    training_style: dict[str, Any] = {"marker": "o", "markerfacecolor": "white", "linestyle": ":"}
    held_out_style: dict[str, Any] = {"marker": "s", "markersize": 4.5}
    keys = [
        Line2D([], [], color=colour, linewidth=5, label=fitted_text(one.name, 230))
        for one, colour in zip(models, colours, strict=True)
    ]
    keys.append(Line2D([], [], color=INK, label="held out", **held_out_style))
    keys.append(Line2D([], [], color=INK, label="training", **training_style))
    top = 14 + LEGEND_LINE * ((len(keys) + 1) // 2)
    with drawing(chart, 480, 310 + top, top=top) as axes:
        for one, colour in zip(models, colours, strict=True):
            if len(one.terms) == 1:
                ends = [*one.training, *one.held_out]
                axes.plot([*one.terms] * 2, ends, color=colour, alpha=0.3, linewidth=3)
            axes.plot(one.terms, one.training, color=colour, **training_style)
            axes.plot(one.terms, one.held_out, color=colour, **held_out_style)
        _set_size_axis(axes, np.concatenate([one.terms for one in models]), "terms")
        _set_loss_axis(axes, loss, loss.title)
        held_out = np.concatenate([one.held_out for one in models])
        largest = max((one.held_out[-1] for one in models[1:]), default=0.0)
        chart.caption += _cut_off_top(axes, held_out, largest)
        add_legend_above(axes, keys)
    return chart


def add_legend_above(axes: Any, keys: list[Line2D]) -> None:
    axes.figure.legend(
        handles=keys, loc="upper left", ncols=2, fontsize=8, columnspacing=1, borderaxespad=0
    )


def _set_size_axis(axes: Any, sizes: Floats, label: str) -> None:
    axes.set_xlabel(label)
    if sizes.max() <= _WIDE_RANGE:
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
        return
    axes.set_xscale("function", functions=(np.log1p, np.expm1))  # It has room for 0 terms.
    base = 2 if sizes.max() < 500 else 10
    ticks = [0, *(base**power for power in range(12))]
    ticks = [one for one in ticks if sizes.min() <= one <= sizes.max()]
    axes.set_xticks(ticks, [f"{one:,}" for one in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlim(0.85 * (sizes.min() + 1) - 1, 1.15 * sizes.max())


def _set_loss_axis(axes: Any, loss: Criterion, title: str) -> None:
    axes.set_ylabel(fitted_text(title, 230))
    if loss.name == "zero_one":
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _cut_off_top(axes: Any, held_out: Floats, needed: float) -> str:
    """Lowers the top of the scale, if the smallest models would squash the rest, and says so."""
    top = max(_MOST_RATIO * held_out.min(), 1.1 * needed)
    shown = np.unique(held_out[held_out <= top])
    if held_out.min() <= 0 or held_out.max() <= top or len(shown) < _FEWEST_SHOWN:
        return ""
    low = axes.dataLim.y0
    axes.set_ylim(low - 0.06 * (top - low), top)
    return " The smallest models are above the scale."
