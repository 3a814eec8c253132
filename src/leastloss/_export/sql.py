"""One SELECT statement."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from sqlglot import exp
from sqlglot.dialects import DIALECTS

from leastloss import _expression as ex
from leastloss._errors import InputError, unknown
from leastloss._export.results import capitals_of, inputs_of, keys_among, results_of
from leastloss._export.sql_parts import (
    LINE_BREAK,
    Sql,
    call,
    case_of,
    cast,
    chain,
    grouped,
    identifier,
    one_of,
    string,
)
from leastloss._io.labels import Label, spell_label
from leastloss._model.record import ModelRecord
from leastloss._schema.columns import Column, Schema, moment_of
from leastloss._schema.levels import SPACES, folded, is_numeric, keys_of

TESTED_DIALECTS = ("duckdb", "sqlite", "postgres")
_FUNCTIONS: dict[ex.Function, Any] = {
    "+": exp.Add, "*": exp.Mul, "^": exp.Pow, "exp": exp.Exp, "ln": exp.Ln, "abs": exp.Abs,
    "floor": exp.Floor, "<": exp.LT, "<=": exp.LTE, "=": exp.EQ, "and": exp.And, "or": exp.Or,
    "not": exp.Not,
}  # fmt: skip


def to_sql(record: ModelRecord, dialect: str, table: str, probabilities: bool) -> str:
    known = sorted(name.lower() for name in DIALECTS)
    dialect = {"postgresql": "postgres"}.get(str(dialect).lower(), str(dialect).lower())
    if dialect not in known:
        raise unknown("SQL dialect", dialect, known)
    parts = str(table).split(".")
    if not all(parts) or len(parts) > 3:
        raise InputError("The table must be a name, or schema.name.")
    writer = _Writer(inputs_of(record), dialect, parts[-1])
    selected: list[Sql] = [exp.Star()]
    try:
        for result in results_of(record):
            value = (
                writer.label(result.value, result.column)
                if result.column.has_levels
                else writer.double(result.value)
            )
            selected.append(exp.alias_(value, identifier(result.name), copy=False))
            if probabilities:
                selected += [
                    exp.alias_(writer.double(one), identifier(name), copy=False)
                    for name, one in result.probabilities.items()
                ]
            selected += [
                exp.alias_(cast(writer.number(one), "BIGINT"), identifier(name), copy=False)
                for name, one in result.points.items()
            ]
        source = exp.Table(
            **dict(zip(("this", "db", "catalog"), map(identifier, reversed(parts)), strict=False))
        )
        text = (
            exp.Select(expressions=selected)
            .from_(source, copy=False)
            .sql(dialect, copy=False, pretty=True, max_text_width=100)
        )
    except RecursionError:
        raise InputError("The model is too deeply nested to write as SQL.") from None
    if "\0" in text:
        raise InputError("SQL cannot hold the NUL character that a name or value has.")
    # The pretty printer would indent after a line break inside a name.
    text = text.replace(LINE_BREAK, "\n")
    return (
        text
        if dialect in TESTED_DIALECTS
        else f"/* Untested dialect: check the results against the model's. */\n{text}"
    )


class _Writer:
    def __init__(self, schema: Schema, dialect: str, table: str) -> None:
        self.schema, self.dialect, self.table = schema, dialect, table

    def label(self, part: ex.Expression, target: Column) -> Sql:
        def named(code: int) -> Sql:
            return self._label(
                target.levels[code],
                len({type(one) for one in target.levels}) > 1 and not is_numeric(target),
            )

        match part:
            case ex.Constant(value):
                return named(int(value))
            case ex.Case(branches, otherwise):
                return case_of(
                    ((self._all(when), self.label(then, target)) for when, then in branches),
                    self.label(otherwise, target),
                )
            case ex.Nearest(value, count):
                steps = range(count - 1, 0, -1)
                return case_of(
                    (
                        (
                            chain(
                                exp.GTE,
                                [
                                    chain(exp.Add, [self.number(value), self._float(0.5)]),
                                    self._float(code),
                                ],
                            ),
                            named(code),
                        )
                        for code in steps
                    ),
                    named(0),
                )
            case ex.Largest((first, second)):
                return case_of(
                    [(chain(exp.GTE, [self.number(second), self.number(first)]), named(1))],
                    named(0),
                )
            case ex.Apply():
                codes = range(len(target.levels) - 1, 0, -1)
                return case_of(
                    ((self._float(one), named(one)) for one in codes), named(0), self.number(part)
                )
        assert isinstance(part, ex.Largest)
        later = (
            (self.number(part.scores[code]), named(code))
            for code in range(len(part.scores) - 1, 0, -1)
        )
        return case_of(later, named(0), self._extreme(exp.Greatest, *map(self.number, part.scores)))

    def double(self, part: ex.Expression) -> Sql:
        """PostgreSQL takes literals as decimals, and would round them unlike the model."""
        is_literal = isinstance(part, ex.Constant | ex.Case) or (
            isinstance(part, ex.Affine) and not part.terms
        )
        needs_cast = is_literal and self.dialect not in ("duckdb", "sqlite")
        return cast(self.number(part), "DOUBLE") if needs_cast else self.number(part)

    def number(self, part: ex.Expression) -> Sql:
        match part:
            case ex.Constant(value):
                return exp.Null() if math.isnan(value) else self._float(value)
            case ex.Reading(index):
                return self._reading(index)
            case ex.Apply():
                return self._applied(part)
            case ex.Case(branches, otherwise):
                return case_of(
                    ((self._all(when), self.number(then)) for when, then in branches),
                    self.number(otherwise),
                )
            case ex.Value(index, fill, origin, unit):
                measure = self._reading(index)
                if unit != 1 or origin:
                    moved = grouped(chain(exp.Sub, [measure, self._float(origin)]))
                    measure = self._divided(moved, self._float(unit))
                return exp.Coalesce(this=measure, expressions=[self._float(fill)])
            case ex.Affine(intercept, terms):
                products = [
                    grouped(self.double(one))
                    if factor == 1
                    else chain(exp.Mul, [self._float(factor), grouped(self.double(one))])
                    for factor, one in terms
                ]
                return chain(exp.Add, [self._float(intercept), *products])
            case ex.Exponential(value):
                return exp.Exp(this=self.double(value))
            case ex.Exposed(rate, index):
                return chain(exp.Mul, [self._measure(index), self.double(rate)])
            case ex.Clipped(value):
                return self._between(self.double(value), 0, 1)
        assert isinstance(part, ex.Softmax)
        # Some databases raise an error when an exponential overflows or underflows.
        odds = [
            exp.Exp(
                this=self._between(
                    chain(
                        exp.Sub, [self.double(one), grouped(self.double(part.scores[part.index]))]
                    ),
                    -700,
                    700,
                )
            )
            for code, one in enumerate(part.scores)
            if code != part.index
        ]
        return exp.Div(
            this=self._float(1), expression=grouped(chain(exp.Add, [self._float(1), *odds]))
        )

    def _reading(self, index: int) -> Sql:
        measure = self._measure(index)
        can_be_nan = self._has_nan and self.schema.features[index].kind != "date"
        return exp.Nullif(this=measure, expression=self._nan()) if can_be_nan else measure

    def _applied(self, part: ex.Apply) -> Sql:
        function = part.function
        given = [
            self._condition(one) if isinstance(one, ex.Condition) else self.double(one)
            for one in part.arguments
        ]
        if function == "case":
            return case_of(zip(given[:-1:2], given[1::2], strict=True), given[-1])
        if function == "coalesce":
            return exp.Coalesce(this=given[0], expressions=given[1:]) if given[1:] else given[0]
        if function == "/":
            return self._divided(*map(grouped, given))
        if function == "missing":
            return exp.Is(this=grouped(given[0]), expression=exp.Null())
        kind = _FUNCTIONS[function]
        if issubclass(kind, exp.Binary):
            return chain(kind, map(grouped, given))
        return kind(this=grouped(given[0]) if function == "not" else given[0])

    def _divided(self, top: Sql, bottom: Sql) -> Sql:
        """The flags say that the dialect's own division is meant, with no cast or guard."""
        typed, safe = self.dialect in ("sqlite", "postgres"), self.dialect in ("duckdb", "sqlite")
        return exp.Div(this=top, expression=bottom, typed=typed, safe=safe)

    def _all(self, conditions: Iterable[ex.Condition]) -> Sql:
        parts = [self._condition(one) for one in conditions]
        return (
            parts[0]
            if len(parts) == 1
            else chain(exp.And, [grouped(one) if isinstance(one, exp.Or) else one for one in parts])
        )

    def _condition(self, condition: ex.Condition) -> Sql:
        index = condition.column
        match condition:
            case ex.Missing():
                return self._missing(index)
            case ex.Equals(_, value):
                return self._compared(exp.EQ, index, value)
            case ex.AtMost(_, threshold):
                present = self._compared(exp.LTE, index, threshold)
            case ex.Among(_, codes):
                present = self._among(condition) if codes else None
        options = [
            one
            for one in (present, self._missing(index) if condition.if_missing else None)
            if one is not None
        ]
        return chain(exp.Or, options or [exp.false()])

    def _among(self, condition: ex.Among) -> Sql:
        index, column = condition.column, self.schema.features[condition.column]
        if is_numeric(column):
            if all(type(level) is int for level in column.levels):  # They may not fit a double.
                return one_of(
                    self._column(index),
                    [self._label(column.levels[code], False) for code in condition.codes],
                )
            return one_of(
                self._measure(index),
                [self._exact(float(column.levels[code])) for code in condition.codes],
            )
        keys = keys_among(condition, column)
        found = one_of(self._key(index), list(map(string, keys)))
        if not column.verbatim and set(keys) & set(map(folded, self.schema.missing_markers)):
            return chain(exp.And, [found, exp.Not(this=grouped(self._missing(index)))])
        return found

    def _missing(self, index: int) -> Sql:
        column = self.schema.features[index]
        tests = [
            exp.Is(
                this=self._moment(index) if column.kind == "date" else self._column(index),
                expression=exp.Null(),
            )
        ]
        if column.has_levels and not is_numeric(column):
            tests.append(
                one_of(self._trimmed(index), list(map(string, self.schema.missing_markers)))
            )
        elif column.kind != "date" and self._has_nan:
            tests.append(chain(exp.EQ, [self._measure(index), self._nan()]))
        return chain(exp.Or, tests)

    def _compared(self, kind: Any, index: int, value: float) -> Sql:
        if self.schema.features[index].kind != "date":
            return kind(this=self._measure(index), expression=self._exact(value))
        if self.dialect == "sqlite":
            return kind(
                this=self._moment(index),
                expression=string(moment_of(value).isoformat(" ", "milliseconds")),
            )
        return kind(
            this=self._moment(index),
            expression=cast(string(moment_of(value).isoformat(" ")), "TIMESTAMP"),
        )

    def _column(self, index: int) -> Sql:
        # SQLite would read a lone quoted name that is no column as text.
        return exp.Column(
            this=identifier(self.schema.features[index].name),
            table=identifier(self.table) if self.dialect == "sqlite" else None,
        )

    def _trimmed(self, index: int) -> Sql:
        return exp.Trim(this=cast(self._column(index), "TEXT"), expression=string(SPACES))

    def _key(self, index: int) -> Sql:
        column = self.schema.features[index]
        if column.verbatim:
            return cast(self._column(index), "TEXT")
        key = self._trimmed(index)
        # Not every database lowers letters beyond ASCII, so those that matter are named.
        letters = {
            letter
            for code in range(len(column.levels))
            for text in keys_of(column, code)
            for letter in text
        }
        for letter in sorted(letters) if self.dialect != "duckdb" else ():
            for capital in () if letter.isascii() else capitals_of(letter):
                key = call("REPLACE", key, string(capital), string(letter))
        return exp.Lower(this=key)

    def _moment(self, index: int) -> Sql:
        if self.dialect == "sqlite":
            return call("STRFTIME", string("%Y-%m-%d %H:%M:%f"), self._column(index))
        return cast(self._column(index), "TIMESTAMP")

    def _measure(self, index: int) -> Sql:
        """A number, or a date as microseconds."""
        if self.schema.features[index].kind != "date":
            return cast(self._column(index), "DOUBLE")
        if self.dialect == "sqlite":
            days = grouped(
                chain(exp.Sub, [call("JULIANDAY", self._column(index)), self._float(2440587.5)])
            )
            return chain(
                exp.Mul,
                [
                    call("ROUND", chain(exp.Mul, [days, self._float(86_400_000)])),
                    self._float(1000),
                ],
            )
        if self.dialect == "duckdb":
            return cast(call("EPOCH_US", self._moment(index)), "DOUBLE")
        moment = self._moment(index)
        seconds = (
            exp.Extract(this=exp.var("EPOCH"), expression=moment)
            if self.dialect == "postgres"
            else exp.TimeToUnix(this=moment)
        )
        return cast(chain(exp.Mul, [seconds, exp.Literal.number(1_000_000)]), "DOUBLE")

    @property
    def _has_nan(self) -> bool:
        return self.dialect in (
            "duckdb",
            "postgres",
            "redshift",
            "snowflake",
            "spark",
            "databricks",
        )

    def _nan(self) -> Sql:
        return cast(string("NaN"), "DOUBLE")

    def _extreme(self, kind: Any, first: Sql, *rest: Sql) -> Sql:
        return kind(this=first, expressions=list(rest), ignore_nulls=True) if rest else first

    def _between(self, value: Sql, low: float, high: float) -> Sql:
        return self._extreme(
            exp.Least, self._extreme(exp.Greatest, value, self._float(low)), self._float(high)
        )

    def _label(self, label: Label, as_text: bool) -> Sql:
        if isinstance(label, str) or as_text:
            return string(spell_label(label))
        if isinstance(label, bool):
            return exp.Boolean(this=label)
        return (
            exp.Literal.number(label) if isinstance(label, int) else self.double(ex.Constant(label))
        )

    def _float(self, value: float) -> Sql:
        text = repr(float(value))
        # Without an exponent, DuckDB reads a literal as a decimal.
        return exp.Literal(
            this=text + "e0" if self.dialect == "duckdb" and "e" not in text else text,
            is_string=False,
        )

    def _exact(self, value: float) -> Sql:
        """SQLite can misread a literal's last bit, so a doubtful one is built from integers."""
        slip = abs(Fraction(repr(value)) - Fraction(value)) / Fraction(
            math.ulp(math.nextafter(value, 0))
        )
        if self.dialect != "sqlite" or (
            slip < 0.47 and not re.search(r"e[-+](?!0\d$)", repr(value))
        ):
            return self._float(value)
        mantissa, exponent = math.frexp(value)
        result, exponent = cast(exp.Literal.number(int(mantissa * 2**53)), "DOUBLE"), exponent - 53
        while exponent:
            step = max(-60, min(60, exponent))
            power = exp.Literal.number(2 ** abs(step))
            result = (
                exp.Mul(this=result, expression=power)
                if step > 0
                else exp.Div(this=result, expression=power, typed=True, safe=True)
            )
            exponent -= step
        return grouped(result)
