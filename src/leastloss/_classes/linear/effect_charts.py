"""Charts of a linear model's effects: all its coefficients, and the levels of one column."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from leastloss._classes.hypothesis import Training
from leastloss._classes.linear.equations import Equation, LinearEquations
from leastloss._classes.linear.labels import subject, term_label
from leastloss._classes.linear.table import Entry, entries_of
from leastloss._classes.linear.terms import LinearTerm, slot_of
from leastloss._classes.linear.wald import wald_tests
from leastloss._display import svg, words
from leastloss._display.charts import as_factors, drawing, fitted_text
from leastloss._display.sections import Chart
from leastloss._schema.columns import Schema

_MOST_EQUATIONS, _MOST_COEFFICIENTS, _MOST_LEVELS = 6, 20, 40
_LABEL_WIDTH, _LETTER_WIDTH = 272, 7
_BARS = "#e4e8ec"


class _Shown(NamedTuple):
    """One equation, with what its charts share."""

    equation: Equation
    margins: list[float | None]  # Of the 95% intervals, the intercept's first.
    measure: str  # What an effect is, such as "odds ratio of died = yes".


def _shown(model: LinearEquations, training: Training) -> Iterator[_Shown]:
    schema = training.schema
    for target, column in enumerate(schema.targets):
        for label, equation in list(model.shown(target, column).items())[:_MOST_EQUATIONS]:
            if model.is_cox:
                measure = f"hazard ratio of {words.event_of(schema)}"
            elif model.link == "log":
                measure = f"factor on {words.rate_of(schema, column)}"
            elif model.ratio_name:
                measure = f"odds ratio of {words.safe(column.name)} = {words.safe(label)}"
            else:
                name = subject(model, column, label)
                is_share = model.output == "number" and len(column.levels) == 2
                measure = f"change in {f'share of {name[1:-1]}' if is_share else name}"
            tests = wald_tests(model, equation, training.rows)
            yield _Shown(equation, [one.margin for one in tests], measure)


def coefficient_charts(model: LinearEquations, training: Training) -> list[Chart]:
    """For each equation, the effects of its most influential terms, each for a stated change."""
    return [_coefficients(model, one, training.schema) for one in _shown(model, training)]


def _coefficients(model: LinearEquations, shown: _Shown, schema: Schema) -> Chart:
    terms, values = model.terms, np.array(shown.equation.coefficients)
    importance = np.abs(values * [term.standard_deviation for term in terms])
    order = [
        at
        for at in np.argsort(-importance, kind="stable").tolist()
        if importance[at] or (values[at] and terms[at].is_condition(schema))
    ]
    count, which = len(order), "."
    if count > _MOST_COEFFICIENTS:  # A rare term's huge coefficient would dwarf the others.
        order.sort(key=lambda at: terms[at].is_indicator and terms[at].mean < 0.01)
        del order[_MOST_COEFFICIENTS:]
        which = (
            f"; the {len(order)} most influential of {count:,} terms, with conditions that under "
            "1% of the rows meet ranked last."
        )
    changes = [_change(model, terms[at], schema) for at in order]
    steps = np.array([step for step, _ in changes])
    margins = steps * np.array([shown.margins[at + 1] for at in order], float)
    chart = Chart(
        f"{shown.measure[0].upper()}{shown.measure[1:]}, for the stated change in a number, or "
        f"when a condition holds{which}{_interval_sentence(margins)}",
        name="coefficients",
    )
    labels = [
        fitted_text(_name(terms[at], schema), max(_LABEL_WIDTH - _LETTER_WIDTH * len(unit), 60))
        + unit
        for at, (_, unit) in zip(order, changes, strict=True)
    ]
    with drawing(chart, 720, 100 + 22 * len(order), left=290) as axes:
        _draw_effects(axes, model, shown, labels, steps * values[order], margins)
    return chart


def _name(term: LinearTerm, schema: Schema) -> str:
    return " × ".join(
        term_label(one, schema)[1:-1]
        if one.is_condition(schema)
        else words.safe(schema.features[one.column].name)
        for one in term.factors
    )


def _change(model: LinearEquations, term: LinearTerm, schema: Schema) -> tuple[float, str]:
    """The change in a term whose effect is drawn, and the words for it that end its label."""
    if term.is_condition(schema):
        return 1.0, ""
    numbers = [one for one in term.factors if not one.is_condition(schema)]
    column = schema.features[numbers[0].column]
    low, high = column.low or 0.0, column.high or 0.0
    step, kind = _round_step(term.standard_deviation), "number" if numbers[1:] else column.kind
    if numbers[1:]:
        return step, f", per {step:,.12g}"
    if kind == "number" and _has_two_values(model, numbers[0], low, high):
        return high - low, f", {column.spell(high)} against {column.spell(low)}"
    if kind != "number" or (low % 1 == high % 1 == 0 and high - low > 1):
        step = max(step, 1.0)
    unit = {"number": "", "date": " day"}.get(kind, " rank")
    return step, f", per {step:,.12g}{unit}{'s' * bool(unit and step != 1)}"


def _round_step(deviation: float) -> float:
    """The nearest of 1, 2 or 5 times a power of 10."""
    power = math.floor(math.log10(deviation))
    steps = (float(f"{one}e{power}") for one in (1, 2, 5, 10))
    return min(steps, key=lambda one: abs(math.log(one / deviation)))


def _has_two_values(model: LinearEquations, factor: LinearTerm, low: float, high: float) -> bool:
    """Whether a number is always at an end of its range. Only then is its variance so large."""
    own = {one.kind: one for one in model.terms if one.columns == factor.columns}
    if "value" not in own:
        return False
    term, present = own["value"], 1 - (own["missing"].mean if "missing" in own else 0.0)
    most = (term.mean - low) * (high - term.mean) * present
    # With no intercept, a term keeps its root mean square in place of its standard deviation.
    square, ends = term.standard_deviation**2, (most, most + term.mean**2)
    return high > low and any(math.isclose(square, one, rel_tol=1e-6) for one in ends)


def level_charts(model: LinearEquations, training: Training) -> list[Chart]:
    """A chart of the levels' effects, for each categorical or banded column and each equation."""
    columns = {one.column for one in model.terms if one.kind == "level"}
    by_column: dict[int, list[Entry]] = {at: [] for at in model.used_columns() if at in columns}
    for entry in entries_of(model, training.schema):
        if entry.term.kind in ("level", "missing") and entry.term.column in by_column:
            by_column[entry.term.column].append(entry)
    return [
        _levels(model, shown, entries, training.schema)
        for shown in _shown(model, training)
        for entries in by_column.values()
    ]


def _levels(model: LinearEquations, shown: _Shown, entries: list[Entry], schema: Schema) -> Chart:
    at, count = entries[0].term.column, len(entries)
    column, size_name = schema.features[at], words.safe(schema.exposure or "rows")
    totals = next((one.exposures for one in model.totals if one.column == at), None)
    sizes = np.array([totals[slot_of(one.term)] if totals else 0.0 for one in entries])
    kept = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS])
    entries, sizes = [entries[one] for one in kept], sizes[kept]
    margins = np.array([one.error(shown.margins) for one in entries], float)
    title = words.safe(column.name)
    if count > len(entries):
        title += f": the {len(entries)} largest of {count:,} levels"
    if any(one.kind == "pair" and at in one.columns for one in model.terms):
        title += ", without its pairs"
    chart = Chart(
        f"The {shown.measure}, by {title}.{_interval_sentence(margins)}",
        name=f"shape:{column.name}",
    )

    def label(entry: Entry) -> str:
        term = entry.term
        name = "missing" if term.kind == "missing" else words.level(column, term.code)
        mark = "" if entry.status == "fitted" else f" ({entry.status})"
        return fitted_text(name, 200 - _LETTER_WIDTH * len(mark)) + mark

    effects = [one.number(shown.equation.coefficients) for one in entries]
    with drawing(chart, 660, 100 + 22 * len(entries), left=218) as axes:
        if sizes.any():
            across = axes.get_yaxis_transform()
            axes.barh(range(len(sizes)), sizes / sizes.max(), 0.7, color=_BARS, transform=across)
            note = fitted_text(f"bars: {size_name}", 110)
            axes.set_title(note, loc="right", fontsize=8, color=svg.MUTED)
        _draw_effects(axes, model, shown, list(map(label, entries)), effects, margins)
        axes.set_title(fitted_text(title, 280), loc="left", fontsize=9, fontweight="bold")
    return chart


def _interval_sentence(margins: Any) -> str:
    has_some = np.isfinite(margins).any()
    return " Lines are 95% intervals." if has_some else " This fit has no intervals."


def _draw_effects(
    axes: Any,
    model: LinearEquations,
    shown: _Shown,
    labels: Sequence[str],
    effects: Any,
    margins: Any,
) -> None:
    """A point for each label, from the top down, with a line where its margin is not NaN."""
    places, margins = range(len(labels)), np.nan_to_num(margins)
    lows, highs = effects - margins, effects + margins
    axes.axvline(0, color=svg.FAINT, linewidth=1)
    axes.hlines(places, lows, highs, color=svg.COLOURS[0])
    axes.plot(effects, places, "o", color=svg.COLOURS[0], markersize=4)
    axes.set_yticks(places, labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    low, high = lows.min(initial=0), highs.max(initial=0)
    room = 0.05 * (high - low) or 0.1
    axes.set_xlim(low - room, high + room)
    if model.ratio_name:
        as_factors(axes.xaxis)
    axes.set_xlabel(fitted_text(shown.measure, 400))
