"""The charts and tables that support a model."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from leastloss._arrays import Floats
from leastloss._display import words
from leastloss._display.charts import drawing, fitted_text, sampling_sentence, scatter
from leastloss._display.sections import Chart
from leastloss._display.svg import COLOURS, FAINT
from leastloss._losses.base import Criterion
from leastloss._metrics.evaluation import Evaluation
from leastloss._schema.targets import Target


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
    if scored is None:  # A model file keeps the figures, and not the rows.
        return []
    for target, predicted in zip(scored.targets[:4], scored.predictions, strict=False):
        column = target.column
        if scored.losses[evaluation.loss_name].link == "log":
            chart = Chart(
                f"Actual against predicted {column.name}, {evaluation._figures.method}, in bands "
                "of about equal size. Honest rates lie on the line."
                f"{sampling_sentence(evaluation.rows)}"
            )
            _bands(chart, target, predicted.values, scored.weights)
        elif not target.classes:
            chart = Chart(
                f"Predicted against actual {column.name}, {evaluation._figures.method}. Perfect "
                f"predictions would lie on the line.{sampling_sentence(evaluation.rows)}"
            )
            with drawing(chart) as axes:
                ends = [target.values.min(), target.values.max()]
                axes.plot(ends, ends, color=FAINT, linewidth=1)
                scatter(axes, target.values, predicted.values)
                axes.set(xlabel=fitted_text(f"actual {column.name}", 360), ylabel="predicted")
        elif predicted.probabilities is not None or (
            target.classes == 2 and scored.losses[evaluation.loss_name].reading == "distances"
        ):
            what = (
                words.level(column, column.event_code)
                if target.classes == 2
                else "the likeliest class"
            )
            if predicted.probabilities is None:
                claimed = np.clip(
                    predicted.values if column.event_code else 1 - predicted.values, 0, 1
                )
                happened = target.codes == column.event_code
            else:
                asked = (
                    np.full(len(target.codes), column.event_code)
                    if target.classes == 2
                    else predicted.probabilities.argmax(axis=1)
                )
                claimed, happened = (
                    predicted.probabilities[np.arange(len(asked)), asked],
                    target.codes == asked,
                )
            chart = Chart(
                f"Calibration, {evaluation._figures.method}: how often {what} was right, by the "
                "probability given to it. Honest probabilities lie on the line; larger points "
                "hold more rows."
            )
            _calibration(chart, claimed, happened * 1.0, scored.weights)
        else:
            continue
        charts.append(chart)
    return charts


def _bands(chart: Chart, target: Target, rates: Floats, weights: Floats) -> None:
    """One row's count is mostly luck, so rows of about the same predicted rate are pooled."""
    exposures = target.totals(weights)
    places = np.unique(rates, return_inverse=True)[1]
    sizes = np.bincount(places, exposures)
    tenths = (10 * (np.cumsum(sizes) - sizes / 2) / sizes.sum()).astype(np.intp)
    bands = np.unique(tenths[places], return_inverse=True)[1]
    predicted, actual = (
        np.bincount(bands, exposures * one) / np.bincount(bands, exposures)
        for one in (rates, target.rates)
    )
    with drawing(chart) as axes:
        ends = [min(predicted.min(), actual.min()), max(predicted.max(), actual.max())]
        axes.plot(ends, ends, color=FAINT, linewidth=1)
        axes.plot(predicted, actual, "o", color=COLOURS[0])
        axes.set(xlabel="predicted rate", ylabel="actual rate")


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
