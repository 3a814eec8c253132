"""A linear model as a table: a row for each term, each base level and each empty band."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from leastloss._classes.linear.equations import Equation, LinearEquations, Ratio
from leastloss._classes.linear.terms import LinearTerm, names_of, slot_of
from leastloss._classes.linear.wald import wald_tests
from leastloss._classes.steering import GAPS
from leastloss._schema.columns import Schema

_TEXTS = ("target", "class", "term", "column", "reference", "level", "status")


class Entry(NamedTuple):
    """One row of the table, apart from the intercept's."""

    term: LinearTerm
    place: int | None  # The model's term whose coefficient it has. None if that is the base's 0.
    status: str  # "fitted", "fixed", "base", or "empty" if no training row has it.

    def number(self, values: Sequence[float]) -> float:
        return 0.0 if self.place is None else values[self.place]

    def error(self, errors: Sequence[float | None]) -> float | None:
        """Its entry in a list of errors that starts with the intercept's, if it has one."""
        if self.place is None or self.status != "fitted" or not errors:
            return None
        return errors[self.place + 1]

    def ratio(self, ratios: Sequence[Ratio]) -> Ratio:
        own = Ratio(1.0, None, None) if self.place is None else ratios[self.place + 1]
        return own if self.status == "fitted" else Ratio(own.ratio, None, None)


def entries_of(model: LinearEquations, schema: Schema) -> list[Entry]:
    """The model's terms, with each column's base level and empty bands in their places."""
    entries, firsts = [], dict[int, int]()
    for at, term in enumerate(model.terms):
        status = "fitted" if term.is_fitted else "empty" if term.is_empty else "fixed"
        entries.append(Entry(term, at, status))
        entries += [Entry(LinearTerm(term.column, "level", one), at, "empty") for one in term.also]
        if term.kind == "level":
            firsts.setdefault(term.column, at)
    listed = {(one.term.column, one.term.code) for one in entries if one.term.kind == "level"}
    totals = {one.column: one for one in model.totals}
    for at, base in model.references(schema).items():
        if schema.features[at].kind != "boolean" or at in totals:
            empty = totals[at].empty_bands if at in totals else ()
            entries += [
                Entry(LinearTerm(at, "level", code), None, "base" if code == base else "empty")
                for code in {base, *empty}
                if (at, code) not in listed
            ]

    def order(entry: Entry) -> tuple[int, int]:
        term = entry.term
        return (firsts[term.column], term.code) if term.kind == "level" else (entry.place or 0, 0)

    return sorted(entries, key=order)


def linear_table(model: LinearEquations, schema: Schema, sample_size: float) -> pl.DataFrame:
    entries = entries_of(model, schema)
    labels = [("intercept", None, None, None, "fitted"), *_labels(model, entries, schema)]
    figures = _level_figures(model, entries)
    key = model.ratio_name.replace(" ", "_")
    ratios = (key, f"{key}_low", f"{key}_high") if key else ()
    names = (*figures, "coefficient", "standard_error", "robust_standard_error", *ratios, "p_value")
    rows = [
        (column.name, label or None, *texts, *own, *numbers)
        for target, column in enumerate(schema.targets)
        for label, equation in model.shown(target, column).items()
        for texts, numbers, *own in zip(
            labels, _numbers(model, equation, entries, sample_size), *figures.values(), strict=True
        )
    ]
    if model.is_cox:
        del rows[0]  # The intercept's.
    types = {**dict.fromkeys(_TEXTS, pl.String), **dict.fromkeys(names, pl.Float64)}
    return pl.DataFrame(rows, types, orient="row")


def _labels(
    model: LinearEquations, entries: Sequence[Entry], schema: Schema
) -> list[tuple[str | None, ...]]:
    """Each entry's name, column, base level, own level and status."""
    terms = list({one.key: one for one in (*model.terms, *(own.term for own in entries))}.values())
    names = dict(zip((one.key for one in terms), names_of(terms, schema), strict=True))
    bases = {at: schema.features[at].spell(code) for at, code in model.references(schema).items()}

    def level(term: LinearTerm) -> str | None:
        if term.kind == "missing":
            return GAPS
        own = [one for one in term.factors if one.kind == "level"]
        return " × ".join(schema.features[one.column].spell(one.code) for one in own) or None

    return [
        (
            names[term.key],
            " × ".join(schema.features[at].name for at in term.columns),
            None if term.kind in ("missing", "pair") else bases.get(term.column),
            level(term),
            status,
        )
        for term, _, status in entries
    ]


def _numbers(
    model: LinearEquations, equation: Equation, entries: Sequence[Entry], sample_size: float
) -> list[tuple[Any, ...]]:
    """The coefficient, errors, any ratio and p-value of the intercept, and then of each entry."""
    p_values = [one.p_value for one in wald_tests(model, equation, sample_size)]
    ratios = model.ratios(equation) if model.ratio_name else []
    errors = equation.standard_errors, equation.robust_errors
    first = equation.intercept, *((*one, None)[0] for one in errors), *(ratios[0] if ratios else ())
    return [
        (*first, p_values[0]),
        *(
            (
                one.number(equation.coefficients),
                *map(one.error, errors),
                *(one.ratio(ratios) if ratios else ()),
                one.error(p_values),
            )
            for one in entries
        ),
    ]


def _level_figures(model: LinearEquations, entries: Sequence[Entry]) -> dict[str, list[Any]]:
    """The table's columns that only levels have, by name."""
    by_name: dict[str, dict[int, Sequence[float | None]]] = {
        "exposure": {one.column: one.exposures for one in model.totals}
    }
    if model.credibility:
        by_name["raw"] = {one.column: one.raw for one in model.credibility}
        by_name["credibility"] = {one.column: one.weights for one in model.credibility}

    def figure(by_column: dict[int, Sequence[float | None]], term: LinearTerm) -> float | None:
        own = by_column.get(term.column)
        return own[slot_of(term)] if own and term.kind in ("level", "missing") else None

    return {
        name: [None, *(figure(by_column, one.term) for one in entries)]
        for name, by_column in by_name.items()
    }
