"""Fits the lines that the chart "losses" shows: one for each loss, without and with an outlier."""

from dataclasses import replace

import numpy as np

from leastloss._arrays import Floats
from leastloss._budget import Budget
from leastloss._classes.hypothesis import Hypothesis
from leastloss._classes.linear.spec import Linear
from leastloss._data.dataset import Dataset
from leastloss._display.sections import Chart
from leastloss._losses.table import LOSSES
from leastloss._render.loss_chart import LINE_STYLES, LossLines, loss_chart
from leastloss._workflows.fitting import search

_FEWEST_ROWS = 4
_STANDS_OUT = 2.5  # A row is an outlier if its residual is this many times any other's.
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
    # The line of absolute loss is the one that an outlier moves least, so it shows the outlier.
    fitted = _heights(_best_line(points, "absolute"), x)
    sizes = np.abs(y - fitted)
    *_, second, farthest = np.argsort(sizes, kind="stable").tolist()
    is_real = sizes[farthest] > max(_STANDS_OUT * sizes[second], 1e-9 * np.abs(y).max())
    if is_real:
        ordinary, every = points.take(np.delete(np.arange(len(x)), farthest)), points
        outlier = x[farthest], y[farthest]
    else:
        # Near an end it has leverage. Above the line's low end, it keeps the picture compact.
        rises = fitted[x.argmax()] > fitted[x.argmin()]
        like = int(np.argsort(x)[round((0.1 if rises else 0.9) * (len(x) - 1))])
        distance = max(_MADE_UP_RESIDUAL * sizes[farthest], np.ptp(y)) or 1.0
        outlier = x[like], fitted[like] + distance
        ordinary, every = points, _with_row(points, like, outlier[1])
    ends = np.array([x.min(), x.max()])
    before, after = (
        {name: _heights(_best_line(rows, name), ends) for name in LINE_STYLES}
        for rows in (ordinary, every)
    )
    return LossLines(ordinary, outlier, not is_real, ends, before, after)


def _with_row(points: Dataset, like: int, value: float) -> Dataset:
    """The rows, and a single further one that is like the row `like` but has this target."""
    copies = None if points.rows.copies is None else np.append(points.counts, 1.0)
    more = points.take(np.append(np.arange(len(points)), like), copies)
    target = replace(more.targets[0], values=np.append(points.targets[0].values, value))
    return replace(more, rows=replace(more.rows, targets=(target,)))


def _best_line(rows: Dataset, loss: str) -> Hypothesis:
    return search(rows, Linear(), LOSSES[loss], None, Budget.start(None, 1), [])[0]


def _heights(line: Hypothesis, x: Floats) -> Floats:
    return line.predict([x], len(x), False)[0].values
