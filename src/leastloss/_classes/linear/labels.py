"""The names of a linear model's terms and equations, as its text and charts show them."""

from leastloss._classes.linear.equations import LinearEquations
from leastloss._classes.linear.terms import LinearTerm
from leastloss._display import words
from leastloss._schema.columns import Column, Schema


def term_label(term: LinearTerm, schema: Schema) -> str:
    if term.kind == "pair":
        return " × ".join(term_label(one, schema) for one in term.parts)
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
    """The left-hand side of one equation, such as "log odds of default = yes"."""
    name = words.safe(column.name)
    if model.is_cox:
        return "log of the relative hazard"
    if model.output == "number":
        if len(column.levels) == 2:
            return f"[{name} = {words.level(column, 1)}]"
        name = f"rank of {name}" if column.has_levels else name
        return name if model.link == "identity" else f"{model.link} of {name}"
    measure = "log odds" if model.has_probabilities and len(column.levels) == 2 else "score"
    return f"{measure} of {name} = {words.safe(label)}"


def equation_subject(model: LinearEquations, schema: Schema, column: Column, label: str) -> str:
    """What one equation gives as it is printed: under a log link, the rate and not its log."""
    name = words.rate_of(schema, column) if model.link == "log" else subject(model, column, label)
    return name if schema.offset is None else f"{name} before the offset"
