"""A rule for each leaf, with the conditions on one column merged."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from leastloss import _expression as ex
from leastloss._classes.lookup import FittedLookup
from leastloss._classes.tree.fitted import FittedTree
from leastloss._data.schema import Column
from leastloss._display import words
from leastloss._record import ModelRecord


@dataclass(frozen=True)
class Rule:
    node: int | None
    conditions: tuple[str, ...]
    outcome: str
    support: str
    is_fallback: bool = False  # For rows that match no other rule.

    @property
    def premise(self) -> str:
        if self.is_fallback:
            return " and ".join((*self.conditions, "no other rule applies"))
        return " and ".join(self.conditions) or "always"


@dataclass(frozen=True)
class _Allowed:
    """What one column may hold on the way to a leaf."""

    codes: frozenset[int]
    low: float = -math.inf
    high: float = math.inf
    exactly: float | None = None
    present: bool = True
    missing: bool = True

    def narrowed(self, condition: ex.Condition, holds: bool) -> "_Allowed":
        match condition:
            case ex.AtMost(_, threshold, if_missing):
                low, high = (
                    (self.low, min(self.high, threshold))
                    if holds
                    else (max(self.low, threshold), self.high)
                )
                return replace(
                    self, low=low, high=high, missing=self.missing and if_missing == holds
                )
            case ex.Among(_, codes, if_missing):
                kept = self.codes.intersection(codes) if holds else self.codes.difference(codes)
                return replace(
                    self,
                    codes=kept,
                    present=bool(kept),
                    missing=self.missing and if_missing == holds,
                )
            case ex.Equals(_, value):
                return replace(self, exactly=value, missing=False)
            case ex.Missing():
                return replace(
                    self, present=self.present and not holds, missing=self.missing and holds
                )

    def worded(self, column: Column) -> str:
        name = words.safe(column.name)
        if not self.present:
            return f"{name} is missing"
        if self.exactly is not None:
            text = f"{name} = {column.spell(self.exactly)}"
        elif column.has_levels and (len(self.codes) < len(column.levels) or not column.missing):
            text = f"{name} {words.level_set(column, sorted(self.codes))}"
        elif math.isfinite(self.low) and math.isfinite(self.high):
            text = f"{column.spell(self.low)} < {name} <= {column.spell(self.high)}"
        elif math.isfinite(self.high):
            text = f"{name} <= {column.spell(self.high)}"
        elif math.isfinite(self.low):
            text = f"{name} > {column.spell(self.low)}"
        else:
            return f"{name} is not missing"
        return f"({text} or missing)" if self.missing and column.missing else text


def rules_of(record: ModelRecord) -> list[Rule]:
    """For trees, lookups and constants."""
    schema, model = record.schema, record.model

    def narrowed(
        allowed: dict[int, _Allowed], condition: ex.Condition, holds: bool
    ) -> dict[int, _Allowed]:
        index = condition.column
        before = allowed.get(index) or _Allowed(
            frozenset(range(len(schema.features[index].levels)))
        )
        return allowed | {index: before.narrowed(condition, holds)}

    def walk(
        part: ex.Expression, allowed: dict[int, _Allowed], is_fallback: bool = False
    ) -> Iterator[Rule]:
        if isinstance(part, ex.Constant):
            conditions = tuple(one.worded(schema.features[index]) for index, one in allowed.items())
            yield Rule(part.node, conditions, *_result(record, part.node, is_fallback), is_fallback)
            return
        assert isinstance(part, ex.Case)
        for conditions_, then in part.branches:
            inside = allowed
            for condition in conditions_:
                inside = narrowed(inside, condition, True)
            yield from walk(then, inside)
        if len(part.branches) == 1 and isinstance(model, FittedTree):
            yield from walk(part.otherwise, narrowed(allowed, part.branches[0][0][0], False))
        else:
            yield from walk(part.otherwise, allowed, is_fallback=True)

    rules = list(walk(model.to_expression(schema)[0].value, {}))
    if isinstance(model, FittedTree):  # In the order of the picture.
        rules.sort(key=lambda rule: (rule.is_fallback, rule.node))
    return rules


def _result(record: ModelRecord, node: int | None, is_fallback: bool) -> tuple[str, str]:
    schema, model = record.schema, record.model
    weight: float | None = None
    if isinstance(model, FittedTree):
        one = model.nodes[node or 0]
        estimates, rows, weight = one.estimates, one.rows, one.weight
    elif isinstance(model, FittedLookup):
        estimates = model.default if node is None else model.entries[node].estimates
        rows = model.entries[node or 0].rows
    else:
        estimates, rows, weight = model.estimates, record.rows, record.weight  # type: ignore[union-attr]
    return words.outcome(schema, estimates), "no rows" if is_fallback else words.support(
        schema, estimates, rows, weight
    )


def rules_text(record: ModelRecord) -> str:
    return "\n".join(
        f"{'if ' if rule.conditions or rule.is_fallback else ''}{rule.premise} → {rule.outcome}  "
        f"({rule.support})"
        for rule in rules_of(record)
    )
