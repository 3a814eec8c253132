"""The charts and tables that support a model."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from leastloss._arrays import Floats, Ints
from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.tree.fitted import FittedTree
from leastloss._data.dataset import Dataset
from leastloss._data.schema import DATE_RANGE, Schema, moment_of
from leastloss._display import words
from leastloss._display.charts import Chart, drawing, fitted_text
from leastloss._display.svg import COLOURS, FAINT, MUTED
from leastloss._display.tree_text import branch_label
from leastloss._evaluation.evaluation import Evaluation
from leastloss._losses import Criterion
from leastloss._record import ModelRecord

_MOST_POINTS = 1500
_DOTS = {"marker": "o", "linestyle": "", "markersize": 3, "markeredgewidth": 0, "color": COLOURS[0]}


def _some(count: int) -> Ints:
    return np.random.default_rng(0).permutation(count)[:_MOST_POINTS]


def _sampling(count: int) -> str:
    return (
        f" A sample of {_MOST_POINTS:,} of the {count:,} rows is shown."
        if count > _MOST_POINTS
        else ""
    )


def _dots(axes: Any, x: Floats, y: Floats) -> None:
    rows = _some(len(x))
    axes.plot(x[rows], y[rows], alpha=0.9 if len(x) < 100 else 0.4, **_DOTS)


def size_curve(curve: list[dict[str, Any]], loss: Criterion) -> Chart:
    chart = Chart(
        f"The {loss.title} by size of tree. Training loss never rises with size; held-out loss "
        "shows "
        "what holds up. Filled points are proved best for their size, and hollow ones are not."
    )
    leaves, training = [one["leaves"] for one in curve], [one["training_loss"] for one in curve]
    with drawing(chart) as axes:
        axes.plot(leaves, training, color=COLOURS[0], label="training")
        for x, y, one in zip(leaves, training, curve, strict=True):
            axes.plot(
                x,
                y,
                "o",
                color=COLOURS[0],
                markerfacecolor=COLOURS[0] if one["proved"] else "white",
            )
        axes.plot(
            leaves,
            [one["held_out_loss"] for one in curve],
            "s--",
            color=COLOURS[1],
            markersize=4,
            label="held out",
        )
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
        if loss.name == "zero_one":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlabel="most leaves allowed", ylabel=fitted_text(loss.title, 230))
    return chart


def fit_charts(evaluation: Evaluation) -> list[Chart]:
    """Calibration for probabilities, and predicted against actual for numbers."""
    charts, scored = [], evaluation._scored
    for target, predicted in zip(scored.targets[:4], scored.predictions, strict=False):
        column = target.column
        if not target.classes:
            chart = Chart(
                f"Predicted against actual {column.name}, {evaluation._method}. Perfect "
                f"predictions would lie on the line.{_sampling(evaluation.rows)}"
            )
            with drawing(chart) as axes:
                ends = [target.values.min(), target.values.max()]
                axes.plot(ends, ends, color=FAINT, linewidth=1)
                _dots(axes, target.values, predicted.values)
                axes.set(xlabel=fitted_text(f"actual {column.name}", 360), ylabel="predicted")
        elif predicted.shares is not None or (
            target.classes == 2 and scored.losses[evaluation.loss_name].reading == "distances"
        ):
            what = words.level(column, 1) if target.classes == 2 else "the likeliest class"
            if predicted.shares is None:
                claimed, happened = np.clip(predicted.values, 0, 1), target.codes == 1
            else:
                asked = (
                    np.ones(len(target.codes), np.intp)
                    if target.classes == 2
                    else predicted.shares.argmax(axis=1)
                )
                claimed, happened = (
                    predicted.shares[np.arange(len(asked)), asked],
                    target.codes == asked,
                )
            chart = Chart(
                f"Calibration, {evaluation._method}: how often {what} was right, by the "
                "probability given to it. Honest probabilities lie on the line; larger points "
                "hold more rows."
            )
            _calibration(chart, claimed, happened * 1.0, scored.weights)
        else:
            continue
        charts.append(chart)
    return charts


def _calibration(chart: Chart, claimed: Floats, happened: Floats, weights: Floats) -> None:
    bins = np.unique(np.minimum(claimed * 10, 9).astype(np.intp), return_inverse=True)[1]
    total = np.bincount(bins, weights)
    with drawing(chart) as axes:
        axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
        axes.scatter(
            np.bincount(bins, weights * claimed) / total,
            np.bincount(bins, weights * happened) / total,
            10 + 160 * total / total.max(),
            COLOURS[0],
            zorder=3,
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(np.linspace(0, 1, 5))
            axis.set_major_formatter(PercentFormatter(1))
        axes.set(
            xlabel="probability given",
            ylabel="how often it happened",
            xlim=(-0.04, 1.04),
            ylim=(-0.06, 1.06),
        )


def linear_charts(record: ModelRecord, data: Dataset) -> list[Chart]:
    model = record.model
    assert isinstance(model, FittedLinear)
    charts, target = [], data.targets[0]
    predicted = model.predict(data.features, len(data), with_shares=True)[0]
    if model.output == "number" or (predicted.shares is not None and target.classes == 2):
        fitted = predicted.values if predicted.shares is None else predicted.shares[:, 1]
        if (
            len(data.features) == 1
            and not data.schema.features[0].has_levels
            and model.used_columns()
        ):
            charts.append(_fitted_line(record, model, data))
        charts.append(
            Chart(
                f"Residuals (actual less fitted {target.column.name}) on the training rows. A "
                f"curve or a funnel shows what a straight line misses.{_sampling(len(data))}"
            )
        )
        with drawing(charts[-1]) as axes:
            axes.axhline(0, color=FAINT, linewidth=1)
            _dots(axes, fitted, target.values - fitted)
            axes.set(xlabel="fitted", ylabel="residual")
    if model.history:
        charts.append(
            Chart(
                "The objective after each pass of gradient descent, from "
                f"{words.number(model.history[0])} to {words.number(min(model.history))}."
            )
        )
        with drawing(charts[-1]) as axes:
            axes.plot(model.history, color=COLOURS[0], label="objective")
            if record.certificate.lower_bound:
                axes.axhline(
                    record.certificate.lower_bound,
                    color=MUTED,
                    linestyle="--",
                    linewidth=1,
                    label="lower bound",
                )
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.set(xlabel="passes over the rows")
    return charts


def _fitted_line(record: ModelRecord, model: FittedLinear, data: Dataset) -> Chart:
    column, target = record.schema.features[0], data.targets[0]
    assert column.low is not None and column.high is not None
    beyond = (column.high - column.low) / 5 or 1.0
    x = np.linspace(column.low - beyond, column.high + beyond, 120)
    line = model.predict([x], len(x), with_shares=True)[0]
    chart = Chart(
        f"The rows and the fitted line. In the shaded parts, outside {column.spell(column.low)} to "
        f"{column.spell(column.high)}, the line is an extrapolation that no row "
        f"supports.{_sampling(len(data))}"
    )
    with drawing(chart) as axes:
        axes.axvspan(x[0], column.low, color="#eceff2", label="extrapolation")
        axes.axvspan(column.high, x[-1], color="#eceff2")
        _dots(axes, data.features[0], target.values)
        axes.plot(
            x,
            line.values if line.shares is None else line.shares[:, 1],
            color=COLOURS[5],
            label="model",
        )
        if column.kind == "date":
            axes.xaxis.set_major_locator(MaxNLocator(3))
            axes.xaxis.set_major_formatter(
                FuncFormatter(
                    lambda value, _: moment_of(np.clip(value, *DATE_RANGE)).date().isoformat()
                )
            )
        axes.set(
            xlim=(x[0], x[-1]),
            xlabel=fitted_text(column.name, 360),
            ylabel=fitted_text(target.column.name, 230),
        )
    return chart


def stability_rows(evaluation: Evaluation, schema: Schema) -> list[list[str]]:
    """Which columns the folds' trees asked about first and second."""
    trees = [one for one in evaluation._fits if isinstance(one, FittedTree)]
    first, second = Counter[int](), Counter[int]()
    cuts: dict[int, list[str]] = {}
    for tree in trees:
        root = tree.nodes[0]
        if root.test:
            first[root.test.column] += 1
            cuts.setdefault(root.test.column, []).append(
                branch_label(root.test, schema.features[root.test.column], 0, 3)
            )
        second.update({test.column for child in root.children if (test := tree.nodes[child].test)})
    folds = len(evaluation._fits)
    rows = [
        [
            words.safe(schema.features[column].name),
            "; ".join(sorted(set(cuts.get(column, ())))),
            f"{first[column]} of {folds}",
            f"{second[column]} of {folds}",
        ]
        for column in sorted(first + second, key=lambda column: (-first[column], -second[column]))
    ]
    return [["column", "first cuts", "asked first", "asked second"], *rows] if rows else []
