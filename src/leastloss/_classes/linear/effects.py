"""Each column's effect in a linear model, over all the column's terms."""

import math

from leastloss._classes.effects import ColumnEffect, Effects
from leastloss._classes.linear.equations import LinearEquations, Ratio
from leastloss._classes.linear.labels import equation_subject
from leastloss._classes.linear.terms import LinearTerm
from leastloss._display import words
from leastloss._schema.columns import Schema

_LONGEST_LABEL = 18
_Fitted = list[tuple[LinearTerm, float]]  # One column's terms, with their coefficients.


def linear_effects(model: LinearEquations, schema: Schema) -> Effects:
    effects, is_log = [], model.link == "log"
    for target, column in enumerate(schema.targets):
        for label, equation in model.shown(target, column).items():
            by_column: dict[tuple[int, ...], _Fitted] = {}
            for term, coefficient in zip(model.terms, equation.coefficients, strict=True):
                if coefficient:
                    by_column.setdefault(term.columns, []).append((term, coefficient))
            subject = equation_subject(model, schema, column, label)
            for columns, own in by_column.items():
                size, detail = _standard_deviation(own), _detail(own, schema, is_log)
                size_text = words.plus_or_minus(size, is_log)
                for at in columns:  # A pair's effect counts for each of its columns.
                    others = (schema.features[one].name for one in columns if one != at)
                    text = "".join(f"with {words.safe(name)}: " for name in others) + detail
                    effects.append(ColumnEffect(at, target, subject, size, size_text, text))
    return Effects(effects, "the standard deviation of its terms' sum over the training rows")


def _standard_deviation(own: _Fitted) -> float:
    """That of the terms' sum. A column's indicators are disjoint, and a gap has the mean value."""
    if own[0][0].kind == "pair" and len(own) > 1:  # No two of its terms are nonzero together.
        means = [term.mean * value for term, value in own]
        squares = math.hypot(*means, *(term.standard_deviation * value for term, value in own))
        return math.sqrt(max((squares - sum(means)) * (squares + sum(means)), 0.0))
    indicators = [(term.mean, value) for term, value in own if term.is_indicator]
    mean = sum(share * value for share, value in indicators)
    rest = max(1 - sum(share for share, _ in indicators), 0.0)
    return math.hypot(
        math.sqrt(rest) * mean,
        *(math.sqrt(share) * (value - mean) for share, value in indicators),
        *(term.standard_deviation * value for term, value in own if not term.is_indicator),
    )


def _detail(own: _Fitted, schema: Schema, is_log: bool) -> str:
    """A number's coefficient, or the least and the largest of a category's."""

    def described(term: LinearTerm, value: float) -> str:
        if is_log:
            amount = f"×{words.factor(Ratio.of(value, None).ratio)}"
        else:
            amount = f"{'+' if value > 0 else ''}{words.number(value, 3)}"
        if term.kind == "missing":
            return f"{amount} (missing)"
        levels, units = [], []
        for one in term.factors:
            column = schema.features[one.column]
            if one.is_condition(schema):
                level = words.level(column, one.code if one.kind == "level" else 1)
                levels.append(words.shortened(level, _LONGEST_LABEL))
            else:
                units.append({"date": "day", "number": "unit"}.get(column.kind, "rank"))
        amount += f" per {' × '.join(units)}" if units else ""
        return f"{amount} ({', '.join(levels)})" if levels else amount

    if len(own) <= 2:
        return "; ".join(described(*one) for one in own)
    least, *_, largest = sorted(own, key=lambda one: one[1])
    return f"{len(own):,} terms, {described(*least)} to {described(*largest)}"
