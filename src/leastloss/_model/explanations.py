"""Why each row got its prediction."""

from collections.abc import Sequence

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.linear.fitted import Equation, FittedLinear
from leastloss._classes.lookup import FittedLookup
from leastloss._classes.tree.fitted import FittedTree
from leastloss._display import words
from leastloss._display.rules import rules_of
from leastloss._record import ModelRecord

_TERMS_SHOWN = 3


def explanations_of(record: ModelRecord, features: Sequence[Floats], rows: int) -> list[str]:
    model = record.model
    if isinstance(model, FittedLinear):
        by_target = [
            _largest_terms(record, model, target, features, rows)
            for target in range(len(model.equations))
        ]
        return [" | ".join(parts) for parts in zip(*by_target, strict=True)]
    premises = {rule.node: rule.premise for rule in rules_of(record)}
    if isinstance(model, FittedTree):
        return [premises[node] for node in model.apply(features, rows).tolist()]
    found = model.find(features, rows) if isinstance(model, FittedLookup) else [-1] * rows
    return [premises[None if entry < 0 else entry] for entry in found]


def _largest_terms(
    record: ModelRecord, model: FittedLinear, target: int, features: Sequence[Floats], rows: int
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
        added = effects(equations[-1])
    else:
        winners = model.predict(features, rows, with_shares=False)[target].values
        added = sum(
            (
                effects(one) * ((winners == code) - 1 / len(equations))
                for code, one in enumerate(equations)
            ),
            np.zeros(1),
        )
    names = [record.schema.features[column].name for column in columns]
    order = np.argsort(-np.abs(added), axis=0, kind="stable")[:_TERMS_SHOWN]
    return [
        "; ".join(
            f"{names[at]} {'+' if added[at, row] >= 0 else ''}{words.number(added[at, row], 3)}"
            for at in order[:, row]
        )
        or "always"
        for row in range(rows)
    ]
