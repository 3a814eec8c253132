"""Charts of a linear model: its coefficients, its residuals and its line."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator

from leastloss._classes.linear.equations import Equation, LinearEquations
from leastloss._classes.linear.text import subject, term_label
from leastloss._data.dataset import Dataset
from leastloss._display import svg, words
from leastloss._display.charts import as_factors, drawing, fitted_text, sampling_sentence, scatter
from leastloss._display.sections import Chart
from leastloss._display.svg import COLOURS, FAINT
from leastloss._losses.base import Predictions
from leastloss._losses.links import LINKS
from leastloss._schema.columns import DATE_RANGE, Column, Schema, moment_of

_MOST_COEFFICIENTS = 20


def coefficient_charts(model: LinearEquations, schema: Schema) -> list[Chart]:
    return [
        _coefficients(
            model,
            equation,
            schema,
            subject(model, column, label)
            if model.link == "identity"
            else words.rate_of(schema, column),
        )
        for target, column in enumerate(schema.targets)
        for label, equation in list(model.shown(target, column).items())[:6]
    ]


def _coefficients(model: LinearEquations, equation: Equation, schema: Schema, what: str) -> Chart:
    steps = np.array(
        [1.0 if term.is_condition(schema) else term.standard_deviation for term in model.terms]
    )
    effects = steps * equation.coefficients
    importance = np.abs(
        np.array(equation.coefficients) * [term.standard_deviation for term in model.terms]
    )
    order = [at for at in np.argsort(-importance, kind="stable") if effects[at]]
    omits_rare = len(order) > _MOST_COEFFICIENTS
    if omits_rare:  # A rare term's huge coefficient would dwarf the others, so rank it last.
        terms = model.terms
        order.sort(key=lambda at: terms[at].is_indicator and terms[at].mean < 0.01)
        del order[_MOST_COEFFICIENTS:]
    multiples = model.multiples(equation)
    errors = (
        [multiples[at + 1] * steps[at] * (known[at + 1] or 0) for at in order]
        if any(known := model.interval_errors(equation))
        else None
    )
    change = "Factor on" if model.link == "log" else "Change in"
    title, label = f"{change} the {what}", f"{change.lower()} {what}"
    if model.is_cox:
        title, label = f"Hazard ratio of {words.event_of(schema)}", "hazard ratio"
    chart = Chart(
        f"{title} for one standard deviation of a number, or when a [condition] holds"
        + (
            f"; the {len(order)} most influential of {np.count_nonzero(effects):,} terms, with "
            "conditions that under 1% of the rows meet ranked last."
            if omits_rare
            else "."
        )
        + (" Lines are 95% intervals." if errors else " This fit has no intervals."),
        name="coefficients",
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
        if model.link == "log":
            as_factors(axes.xaxis)
        axes.set_xlabel(fitted_text(label, 400))
    return chart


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
