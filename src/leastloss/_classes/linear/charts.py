"""Charts of a linear model: its residuals and its line."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator

from leastloss._classes.linear.equations import LinearEquations
from leastloss._data.dataset import Dataset
from leastloss._display.charts import drawing, fitted_text, sampling_sentence, scatter
from leastloss._display.sections import Chart
from leastloss._display.svg import COLOURS, FAINT
from leastloss._losses.base import Predictions
from leastloss._losses.links import LINKS
from leastloss._schema.columns import DATE_RANGE, Column, Schema, moment_of


def residual_charts(model: LinearEquations, schema: Schema, data: Dataset) -> list[Chart]:
    charts, target = [], data.targets[0]
    predicted = model.predict(data.features, len(data), with_probabilities=True)[0]
    if target.offset is not None and model.output == "number":
        predicted = Predictions(LINKS[model.link].with_offset(predicted.values, target.offset))
    if model.output == "number" or (predicted.probabilities is not None and target.classes == 2):
        fitted = (
            target.totals(predicted.values)
            if predicted.probabilities is None
            else predicted.probabilities[:, 1]
        )
        if (
            len(data.features) == 1
            and not data.schema.features[0].has_levels
            and model.used_columns()
            and target.offset is None  # With an offset, no single line fits the rows.
        ):
            charts.append(_fitted_line(schema, model, data))
        if model.output != "number":
            return charts  # A class's residuals lie on two lines whatever the fit.
        reading = "A curve or a funnel shows what a straight line misses."
        if model.link == "log":
            reading = "They should widen as the fitted value grows. A curve shows what is missed."
        charts.append(
            Chart(
                f"Residuals (actual less fitted {target.column.name}) on the training rows. "
                f"{reading}"
                f"{sampling_sentence(len(data))}",
                name="residuals",
            )
        )
        with drawing(charts[-1]) as axes:
            axes.axhline(0, color=FAINT, linewidth=1)
            scatter(axes, fitted, target.values - fitted)
            axes.set(xlabel="fitted", ylabel="residual")
    return charts


def label_dates(axis: Any, column: Column) -> None:
    """Labels the axis with dates, if the column holds them."""
    if column.kind == "date":
        axis.set_major_locator(MaxNLocator(3))
        axis.set_major_formatter(
            FuncFormatter(
                lambda value, _: moment_of(np.clip(value, *DATE_RANGE)).date().isoformat()
            )
        )


def _fitted_line(schema: Schema, model: LinearEquations, data: Dataset) -> Chart:
    column, target = schema.features[0], data.targets[0]
    assert column.low is not None and column.high is not None
    beyond = (column.high - column.low) / 5 or 1.0
    x = np.linspace(column.low - beyond, column.high + beyond, 120)
    line = model.predict([x], len(x), with_probabilities=True)[0]
    chart = Chart(
        f"The rows and the fitted line. In the shaded parts, outside {column.spell(column.low)} to "
        f"{column.spell(column.high)}, the line is an extrapolation that no row "
        f"supports.{sampling_sentence(len(data))}",
        name="fitted_line",
    )
    with drawing(chart) as axes:
        axes.axvspan(x[0], column.low, color="#eceff2", label="extrapolation")
        axes.axvspan(column.high, x[-1], color="#eceff2")
        scatter(axes, data.features[0], target.rates)
        axes.plot(
            x,
            line.values if line.probabilities is None else line.probabilities[:, 1],
            color=COLOURS[5],
            label="model",
        )
        label_dates(axes.xaxis, column)
        axes.set(
            xlim=(x[0], x[-1]),
            xlabel=fitted_text(column.name, 360),
            ylabel=fitted_text(target.column.name, 230),
        )
    return chart
