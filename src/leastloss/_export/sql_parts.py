"""Small pieces of SQL, as sqlglot expressions."""

import functools
from collections.abc import Iterable
from typing import Any

from sqlglot import exp

Sql = Any
LINE_BREAK = "\U0010fffd\U0010fffe"


def identifier(name: str) -> Sql:
    return exp.Identifier(this=name.replace("\n", LINE_BREAK), quoted=True)


def string(text: str) -> Sql:
    return exp.Literal.string(text)


def cast(value: Sql, kind: str) -> Sql:
    return exp.Cast(this=value, to=exp.DataType.build(kind))


def call(name: str, *arguments: Sql) -> Sql:
    return exp.Anonymous(this=name, expressions=list(arguments))


def chain(kind: Any, parts: Iterable[Sql]) -> Sql:
    return functools.reduce(lambda left, right: kind(this=left, expression=right), parts)


def grouped(value: Sql) -> Sql:
    return exp.Paren(this=value) if isinstance(value, exp.Binary) else value


def one_of(value: Sql, choices: list[Sql]) -> Sql:
    return (
        exp.EQ(this=value, expression=choices[0])
        if len(choices) == 1
        else exp.In(this=value, expressions=choices)
    )


def case_of(pairs: Iterable[tuple[Sql, Sql]], otherwise: Sql, subject: Sql = None) -> Sql:
    ifs = [exp.If(this=when, true=then) for when, then in pairs]
    return exp.Case(this=subject, ifs=ifs, default=otherwise) if ifs else otherwise
