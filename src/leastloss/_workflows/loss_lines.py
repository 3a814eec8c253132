"""Fits the lines that the chart "losses" shows: one for each loss, without and with outliers."""

from dataclasses import replace

import numpy as np

from leastloss._arrays import Floats, Ints
from leastloss._budget import Budget
from leastloss._classes.hypothesis import Hypothesis
from leastloss._classes.linear.spec import Linear
from leastloss._data.dataset import Dataset
from leastloss._display.sections import Chart
from leastloss._losses.table import LOSSES
from leastloss._render.loss_chart import LINE_STYLES, LossLines, loss_chart
from leastloss._workflows.fitting import search

_FEWEST_ROWS = 4
_STANDS_OUT = 2.5  # Outliers' residuals are over this many times those of all the other rows.
_MOST_FOR_MEDIANS = 500
_MADE_UP_RESIDUAL = 5  # As a multiple of the largest real one.


def has_loss_lines(sample: Dataset) -> bool:
    """Whether the rows are points in a plane: one column of numbers, and a number to predict."""
    schema = sample.schema
    columns = (*schema.features, *schema.targets)
    if len(schema.features) != 1 or len(columns) != 2 or any(one.has_levels for one in columns):
        return False
    if schema.exposure or schema.offset or schema.survival:
        return False
    x = sample.features[0][~np.isnan(sample.features[0])]
    return len(x) >= _FEWEST_ROWS and bool(x.min() < x.max())


def drawn_loss_lines(sample: Dataset, table_rows: int) -> Chart:
    points = sample.take(np.flatnonzero(~np.isnan(sample.features[0])))
    return loss_chart(_loss_lines(points), table_rows, len(sample))


def _loss_lines(points: Dataset) -> LossLines:
    x, y = points.features[0], points.targets[0].values
    resistant = _resistant_line(x, y)
    sizes = np.abs(y - resistant)
    outliers = _outliers(sizes, 1e-9 * np.abs(y).max())
    if len(outliers):
        ordinary, every = points.take(np.delete(np.arange(len(x)), outliers)), points
        marked = x[outliers], y[outliers]
    else:
        # A point near an end tilts the lines most. Above the lower end, it keeps the y axis short.
        rises = resistant[x.argmax()] > resistant[x.argmin()]
        like = int(np.argsort(x)[round((0.1 if rises else 0.9) * (len(x) - 1))])
        value = resistant[like] + (max(_MADE_UP_RESIDUAL * sizes.max(), np.ptp(y)) or 1.0)
        ordinary, every = points, _with_row(points, like, value)
        marked = x[[like]], np.array([value])
    ends = np.array([x.min(), x.max()])
    before, after = (
        {name: _heights(_best_line(rows, name), ends) for name in LINE_STYLES}
        for rows in (ordinary, every)
    )
    return LossLines(ordinary, marked, not len(outliers), ends, before, after)


def _resistant_line(x: Floats, y: Floats) -> Floats:
    """Each row's height on Siegel's line of repeated medians, which no few rows can move."""
    from scipy.stats import siegelslopes

    # Its cost is the square of the rows. Even steps along x always include both ends.
    ranks = np.linspace(0, len(x) - 1, min(len(x), _MOST_FOR_MEDIANS)).round().astype(int)
    rows = np.argsort(x, kind="stable")[ranks]
    slope, intercept = siegelslopes(y[rows], x[rows] - x.min())
    return np.asarray(intercept + slope * (x - x.min()))


def _outliers(sizes: Floats, rounding: float) -> Ints:
    """The rows beyond the widest jump in the residuals' sizes, among the largest third of them."""
    order = np.argsort(-sizes, kind="stable")[: max(len(sizes) // 3, 1) + 1]
    jumps = sizes[order[:-1]] / np.maximum(sizes[order[1:]], rounding or 1.0)
    return order[: jumps.argmax() + 1 if jumps.max() > _STANDS_OUT else 0]


def _with_row(points: Dataset, like: int, value: float) -> Dataset:
    """The rows and a copy of the row `like`, whose target is `value`."""
    copies = None if points.rows.copies is None else np.append(points.counts, 1.0)
    more = points.take(np.append(np.arange(len(points)), like), copies)
    target = replace(more.targets[0], values=np.append(points.targets[0].values, value))
    return replace(more, rows=replace(more.rows, targets=(target,)))


def _best_line(rows: Dataset, loss: str) -> Hypothesis:
    return search(rows, Linear(), LOSSES[loss], None, Budget.start(None, 1), [])[0]


def _heights(line: Hypothesis, x: Floats) -> Floats:
    return line.predict([x], len(x), False)[0].values
