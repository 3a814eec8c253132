"""Writes a linear model as text: its equations, with their errors and ratios."""

from collections.abc import Sequence

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.linear.equations import Equation, LinearEquations, Ratio
from leastloss._classes.linear.explanations import explanations
from leastloss._classes.linear.labels import equation_subject, term_label
from leastloss._classes.linear.table import Entry, entries_of
from leastloss._classes.linear.terms import LinearTerm
from leastloss._display import words
from leastloss._schema.columns import Schema

_MOST_LINES = 60
_MOST_CREDIBLE_LINES = 12  # For each column with credibility.
_TERMS_SHOWN = 3


def linear_text(model: LinearEquations, schema: Schema, whole: bool = False) -> str:
    parts = []
    for target, column in enumerate(schema.targets):
        for label, equation in model.shown(target, column).items():
            title = equation_subject(model, schema, column, label)
            if model.link == "log":
                title += (
                    ", as a product of hazard ratios"
                    if model.is_cox
                    else ", as a base times factors"
                )
            parts.append(f"{title}:\n{_lines(model, equation, schema, whole)}")
    return "\n\n".join([*parts, words.wrapped(" ".join(explanations(model, schema)))]).rstrip()


def _printed(
    model: LinearEquations, equation: Equation, schema: Schema, whole: bool
) -> tuple[list[Entry], int]:
    """The entries to print, and the number of terms that are left out to keep the text short."""
    values, terms = equation.coefficients, model.terms
    places = sorted(
        (at for at, one in enumerate(terms) if values[at] or one.fixed is not None),
        key=lambda at: -abs(values[at]) * terms[at].standard_deviation,
    )
    count = len(places)
    if not whole:
        for prior in model.credibility:
            rest = set(
                [at for at in places if terms[at].column == prior.column][_MOST_CREDIBLE_LINES:]
            )
            places = [at for at in places if at not in rest]
        del places[_MOST_LINES:]
    shown, columns = set(places), {terms[at].column for at in places if terms[at].kind == "level"}

    def is_printed(entry: Entry) -> bool:
        if entry.place in shown:
            return True
        # A band that has the base's number is printed too, so that the bands have no holes.
        is_listed = entry.place is None or schema.features[entry.term.column].is_binned
        is_level = entry.term.kind == "level" and entry.term.column in columns
        return is_listed and is_level and not entry.number(values)

    return list(filter(is_printed, entries_of(model, schema))), count - len(places)


def _lines(model: LinearEquations, equation: Equation, schema: Schema, whole: bool) -> str:
    entries, hidden = _printed(model, equation, schema, whole)
    values = [equation.intercept, *(one.number(equation.coefficients) for one in entries)]
    numbers = [words.number(one, 6) for one in values]
    errors = _error_columns(equation, entries)
    ratios = _ratio_columns(model, equation, entries) if model.ratio_name else []
    if model.link == "log":
        labels = ["", "  base", *(f"  × {_occasion(one.term, schema)}" for one in entries)]
        columns = [labels, *ratios, ["log", *numbers], *errors]
    else:
        for at, entry in enumerate(entries, 1):
            numbers[at] = numbers[at] if entry.term.fixed is None else _as_given(entry.term.fixed)
        sums = [f"  - {one[1:]}" if one[0] == "-" else f"  + {one}" for one in numbers]
        labels = ["", "", *(f"× {term_label(one.term, schema)}" for one in entries)]
        columns = [["", *sums], labels, *errors, *([one[0], "", *one[2:]] for one in ratios)]
    rows = [row for row in zip(*columns, strict=True) if any(row)]
    if model.is_cox:
        del rows[1]  # The intercept's.
        if not entries:
            return "  1 for every row"
    more = f"\n  ... and {hidden:,} terms of smaller effect; {words.SHOW_ALL}"
    return words.aligned(rows, left=len(columns)) + (more if hidden else "")


def _as_given(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def _error_columns(equation: Equation, entries: Sequence[Entry]) -> list[list[str]]:
    """The columns of standard errors. The first says why an entry that is not fitted has none."""
    columns = [
        [
            title,
            *(
                "" if error is None else f"± {words.number(error, 3)}"
                for error in (own[0], *(one.error(own) for one in entries))
            ),
        ]
        for title, own in (
            ("standard error", equation.standard_errors),
            ("robust", equation.robust_errors),
        )
        if own
    ]
    marks = {"base": "base level", "fixed": "fixed", "empty": "empty band"}
    for at, entry in enumerate(entries, 2):
        if entry.status in marks:
            columns = columns or [[""] * (len(entries) + 2)]
            columns[0][at] = marks[entry.status]
    return columns


def _occasion(term: LinearTerm, schema: Schema) -> str:
    conditions = [term_label(one, schema)[1:-1] for one in term.factors if one.is_condition(schema)]
    numbers = [term_label(one, schema) for one in term.factors if not one.is_condition(schema)]
    clauses = ("for each 1 of ", " × ".join(numbers)), ("if ", " and ".join(conditions))
    return ", ".join(start + rest for start, rest in clauses if rest)


def _ratio_columns(
    model: LinearEquations, equation: Equation, entries: Sequence[Entry]
) -> list[list[str]]:
    all_ratios = model.ratios(equation)
    ratios = [all_ratios[0], *(one.ratio(all_ratios) for one in entries)]
    values = [words.factor(one.ratio) for one in ratios]
    # With no prior, a missing standard error means that the ratio is not identified, so hide it.
    errors = () if model.link == "log" or model.prior else equation.standard_errors
    for at, entry in enumerate(entries, 1):
        is_estimate = entry.status == "fitted" and entry.number(equation.coefficients)
        if entry.term.fixed is not None and model.link == "log":
            values[at] = _as_given(entry.term.fixed)
        elif errors and is_estimate and entry.error(errors) is None:
            values[at] = ""
    columns = [[model.ratio_name, *values]]
    intervals = list(map(_interval_text, ratios))
    return [*columns, ["95% interval", *intervals]] if any(intervals) else columns


def _interval_text(ratio: Ratio) -> str:
    """The interval's ends, with enough digits to tell them apart."""
    if ratio.low is None:
        return ""
    low, high = (words.factor(end, ratio.ratio) for end in (ratio.low, ratio.high))
    for digits in range(4, 9):
        if low == high and ratio.high is not None:
            low, high = (f"{end:#.{digits}g}" for end in (ratio.low, ratio.high))
    return f"{low} to {high}"


def largest_terms(
    model: LinearEquations, schema: Schema, target: int, features: Sequence[Floats], rows: int
) -> list[str]:
    """For each row, the columns and pairs that move its score most from the average row's, as text.

    With three or more classes, the score is the predicted class's less the mean of all.
    """
    equations = model.equations[target]
    is_used = np.any([one.coefficients for group in model.equations for one in group], axis=0)
    columns = sorted({term.columns for term, one in zip(model.terms, is_used, strict=True) if one})
    places = {one: at for at, one in enumerate(columns)}

    def effects(equation: Equation) -> Floats:
        means = np.zeros(len(columns))
        for term, coefficient in zip(model.terms, equation.coefficients, strict=True):
            if coefficient:
                means[places[term.columns]] += coefficient * term.mean
        added = np.zeros((len(columns), rows))
        for own, values in model.contributions(equation, features):
            added[places[own]] += values
        added -= means[:, None]
        return added

    if len(equations) <= 2:
        added = effects(*model.shown(target, schema.targets[target]).values())
    else:
        winners = model.predict(features, rows, with_probabilities=False)[target].values
        added = sum(
            (
                effects(one) * ((winners == code) - 1 / len(equations))
                for code, one in enumerate(equations)
            ),
            np.zeros(1),
        )
    names = [" × ".join(schema.features[at].name for at in own) for own in columns]
    order = np.argsort(-np.abs(added), axis=0, kind="stable")[:_TERMS_SHOWN]

    def worded(value: float) -> str:
        if model.link == "log":
            return f"×{words.factor(Ratio.of(value, None).ratio)}"
        return f"{'+' if value >= 0 else ''}{words.number(value, 3)}"

    return [
        "; ".join(f"{names[at]} {worded(added[at, row])}" for at in order[:, row]) or "always"
        for row in range(rows)
    ]
