"""A linear model as equations."""

from leastloss._classes.linear.fitted import Equation, FittedLinear
from leastloss._classes.linear.terms import Term
from leastloss._data.schema import Column, Schema
from leastloss._display import words
from leastloss._errors import joined

_MOST_LINES = 60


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


def subject(model: FittedLinear, column: Column, label: str) -> str:
    """What one equation gives."""
    name = words.safe(column.name)
    if model.output == "number":
        if len(column.levels) == 2:
            return f"[{name} = {words.level(column, 1)}]"
        return f"rank of {name}" if column.has_levels else name
    measure = "log odds" if model.has_shares and len(column.levels) == 2 else "score"
    return f"{measure} of {name} = {words.safe(label)}"


def explanations(model: FittedLinear, schema: Schema) -> list[str]:
    sentences = []
    if model.output != "number":
        two = all(len(column.levels) == 2 for column in schema.targets)
        sentences.append(
            "That class is predicted at 0 and above."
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


def linear_text(model: FittedLinear, schema: Schema, whole: bool = False) -> str:
    parts = [
        f"{subject(model, column, label)}:\n{_lines(model, equation, schema, whole)}"
        for target, column in enumerate(schema.targets)
        for label, equation in model.shown(target, column).items()
    ]
    return "\n\n".join([*parts, words.wrapped(" ".join(explanations(model, schema)))]).rstrip()


def _lines(model: FittedLinear, equation: Equation, schema: Schema, whole: bool) -> str:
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
    more = f"\n  ... and {hidden:,} terms of smaller effect; see show --as rules" if hidden else ""
    return words.aligned(cells, left=3) + more
