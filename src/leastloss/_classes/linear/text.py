"""A linear model as equations."""

from collections.abc import Sequence

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.linear.equations import Equation, LinearEquations
from leastloss._classes.linear.terms import Term
from leastloss._display import words
from leastloss._errors import joined
from leastloss._schema.columns import Column, Schema

_MOST_LINES = 60
_TERMS_SHOWN = 3


def term_label(term: Term, schema: Schema) -> str:
    column = schema.features[term.column]
    name = words.safe(column.name)
    if term.kind == "missing":
        return f"[{name} is missing]"
    if term.kind == "level" or column.kind == "boolean":
        return f"[{name} = {words.level(column, term.code if term.kind == 'level' else 1)}]"
    if column.kind == "date":
        return f"{name} (days since {column.spell(term.origin)})"
    return f"{name} (rank from 0)" if term.kind == "rank" else name


def subject(model: LinearEquations, column: Column, label: str) -> str:
    """What one equation gives."""
    name = words.safe(column.name)
    if model.output == "number":
        if len(column.levels) == 2:
            return f"[{name} = {words.level(column, 1)}]"
        name = f"rank of {name}" if column.has_levels else name
        return name if model.link == "identity" else f"{model.link} of {name}"
    measure = "log odds" if model.has_probabilities and len(column.levels) == 2 else "score"
    return f"{measure} of {name} = {words.safe(label)}"


def explanations(model: LinearEquations, schema: Schema) -> list[str]:
    sentences = []
    if model.offset is not None:
        name = words.safe(schema.features[model.offset].name)
        sentences.append(f"The {model.link} of {name} is added, with no coefficient.")
    if model.output != "number":
        where = "at 0 and above" if schema.targets[0].event_code else "above 0"
        two = all(len(column.levels) == 2 for column in schema.targets)
        sentences.append(
            f"That class is predicted {where}."
            if two
            else "The class with the largest score is predicted."
        )
    if any(
        term.is_indicator or schema.features[term.column].kind == "boolean" for term in model.terms
    ):
        sentences.append("[...] is 1 where it holds, and otherwise 0.")
    if any(term.kind == "level" for term in model.terms):
        sentences.append("A category with no term adds 0.")
    filled = [
        f"{words.safe(schema.features[term.column].name)} {words.number(term.fill)}"
        for term in model.terms
        if not term.is_indicator and schema.features[term.column].missing
    ]
    if not all(term.is_indicator for term in model.terms):
        sentences.append(
            "A missing number counts as its training "
            f"mean{': ' if filled else ''}{joined(filled, 6)}."
        )
    return sentences


def linear_text(model: LinearEquations, schema: Schema, whole: bool = False) -> str:
    parts = [
        f"{subject(model, column, label)}:\n{_lines(model, equation, schema, whole)}"
        for target, column in enumerate(schema.targets)
        for label, equation in model.shown(target, column).items()
    ]
    return "\n\n".join([*parts, words.wrapped(" ".join(explanations(model, schema)))]).rstrip()


def _lines(model: LinearEquations, equation: Equation, schema: Schema, whole: bool) -> str:
    places = [place for place, value in enumerate(equation.coefficients) if value]
    hidden = 0 if whole else max(len(places) - _MOST_LINES, 0)
    by_effect = sorted(
        places, key=lambda place: abs(equation.coefficients[place]) * model.terms[place].spread
    )
    errors = [
        f"± {words.number(error, 3)}" if error is not None else ""
        for error in equation.standard_errors
    ]
    errors = errors or [""] * (len(model.terms) + 1)
    rows = [(equation.intercept, "", errors[0])] + [
        (
            equation.coefficients[place],
            f"× {term_label(model.terms[place], schema)}",
            errors[place + 1],
        )
        for place in sorted(by_effect[hidden:])
    ]
    cells = [
        [f"  {'-' if value < 0 else '+'} {words.number(abs(value), 6)}", label, error]
        for value, label, error in rows
    ]
    if equation.standard_errors:
        cells.insert(0, ["", "", "standard error"])
    more = (
        f"\n  ... and {hidden:,} terms of smaller effect; show it as rules for all"
        if hidden
        else ""
    )
    return words.aligned(cells, left=3) + more


def largest_terms(
    model: LinearEquations, schema: Schema, target: int, features: Sequence[Floats], rows: int
) -> list[str]:
    """What each column adds, beside an average training row.

    With three or more classes, that is to the winner's lead over the mean score.
    """
    columns = model.used_columns()
    equations = model.equations[target]

    def effects(equation: Equation) -> Floats:
        added = np.zeros((len(columns), rows))
        for column, values in model.contributions(equation, features):
            added[columns.index(column)] += values
        for term, coefficient in zip(model.terms, equation.coefficients, strict=True):
            if coefficient:
                added[columns.index(term.column)] -= coefficient * term.mean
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
    names = [schema.features[column].name for column in columns]
    order = np.argsort(-np.abs(added), axis=0, kind="stable")[:_TERMS_SHOWN]
    return [
        "; ".join(
            f"{names[at]} {'+' if added[at, row] >= 0 else ''}{words.number(added[at, row], 3)}"
            for at in order[:, row]
        )
        or "always"
        for row in range(rows)
    ]
