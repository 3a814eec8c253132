"""An ONNX graph of standard operators, in float64 throughout."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from leastloss import _expression as ex
from leastloss._errors import missing_extra
from leastloss._export.results import capitals_of, inputs_of, keys_among, results_of
from leastloss._io.labels import spell_label
from leastloss._losses.predictions import labels_of
from leastloss._model.record import ModelRecord
from leastloss._schema.columns import Column, Schema
from leastloss._schema.levels import SPACES, is_numeric

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise missing_extra("Exporting to ONNX", "onnx") from None

_OPSET, _IR_VERSION = 20, 9  # The first with RegexFullMatch.
_OPERATORS = {
    "+": "Add", "*": "Mul", "/": "Div", "^": "Pow", "exp": "Exp", "ln": "Log", "abs": "Abs",
    "floor": "Floor", "<": "Less", "<=": "LessOrEqual", "=": "Equal", "and": "And", "or": "Or",
    "not": "Not", "missing": "IsNaN",
}  # fmt: skip
_INPUT_NOTES = {
    "number": "NaN if missing",
    "date": "microseconds since 1970 in UTC; NaN if missing",
}


def to_onnx(record: ModelRecord) -> bytes:
    schema = inputs_of(record)
    exposures = [at for at, one in enumerate(schema.features) if one.name == schema.exposure]
    # Even a constant needs one input, to tell it how many rows there are.
    columns = [
        schema.features[index] for index in sorted({*record.model.used_columns(), *exposures})
    ] or [
        *schema.features,
        Column("rows", "number"),
    ][:1]
    graph = _Graph(schema, columns)
    for result in results_of(record):
        value = graph.for_every_row(graph.number(result.value))
        kind = TensorProto.DOUBLE
        if result.column.has_levels:
            labels = labels_of(result.column)
            if labels.dtype == object:
                labels = np.array([spell_label(label) for label in labels], dtype=object)
            value = graph.node(
                "Gather", graph.constant(labels), graph.node("Cast", value, to=TensorProto.INT64)
            )
            kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        graph.output(result.name, value, kind, ["rows"])
        if result.probabilities:
            axis = graph.constant(np.array([1], np.int64))
            probabilities = [
                graph.node("Unsqueeze", graph.for_every_row(graph.number(one)), axis)
                for one in result.probabilities.values()
            ]
            name = result.name.replace("prediction", "probabilities", 1)
            graph.output(
                name,
                graph.node("Concat", *probabilities, axis=1),
                TensorProto.DOUBLE,
                ["rows", len(probabilities)],
            )
        for name, total in result.points.items():
            whole = graph.node(
                "Cast", graph.for_every_row(graph.number(total)), to=TensorProto.INT64
            )
            graph.output(name, whole, TensorProto.INT64, ["rows"])
    inputs = [
        helper.make_tensor_value_info(
            column.name,
            TensorProto.STRING if column.has_levels else TensorProto.DOUBLE,
            ["rows"],
            _INPUT_NOTES.get(column.kind, "empty if missing"),
        )
        for column in columns
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "leastloss", inputs, graph.outputs, graph.constants),
        producer_name="leastloss",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    return bytes(model.SerializeToString())


class _Graph:
    def __init__(self, schema: Schema, inputs: list[Column]) -> None:
        self.schema, self.first_input = schema, inputs[0].name
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []
        self._taken = {column.name for column in inputs}
        self._known: dict[object, str] = {}

    def _fresh(self, wanted: str | None = None) -> str:
        name = wanted or f"t{len(self._taken)}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        key = (operator, inputs, tuple(attributes.items()))
        if key not in self._known:
            self._known[key] = self._fresh()
            self.nodes.append(
                helper.make_node(operator, list(inputs), [self._known[key]], **attributes)
            )
        return self._known[key]

    def constant(self, value: Any) -> str:
        key = repr(value) if isinstance(value, float) else object()
        if key not in self._known:
            self._known[key] = self._fresh()
            self.constants.append(numpy_helper.from_array(np.asarray(value), self._known[key]))
        return self._known[key]

    def output(self, name: str, value: str, kind: int, shape: list[Any]) -> None:
        name = self._fresh(name)
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def for_every_row(self, value: str) -> str:
        return self.node("Expand", value, self.node("Shape", self.first_input))

    def _chain(self, operator: str, parts: Iterable[str]) -> str:
        return functools.reduce(functools.partial(self.node, operator), parts)

    def number(self, part: ex.Expression) -> str:
        node, constant = self.node, self.constant
        match part:
            case ex.Constant(value):
                return constant(value)
            case ex.Case(branches, otherwise):
                result = self.number(otherwise)
                for when, then in reversed(branches):
                    result = node(
                        "Where",
                        self._chain("And", map(self._condition, when)),
                        self.number(then),
                        result,
                    )
                return result
            case ex.Value(index, fill, origin, unit):
                name = self.schema.features[index].name
                scaled = (
                    name
                    if (origin, unit) == (0, 1)
                    else node("Div", node("Sub", name, constant(origin)), constant(unit))
                )
                return node("Where", node("IsNaN", name), constant(fill), scaled)
            case ex.Affine(intercept, terms):
                return self._chain(
                    "Add",
                    [
                        constant(intercept),
                        *(node("Mul", constant(factor), self.number(one)) for factor, one in terms),
                    ],
                )
            case ex.Reading(index):
                return self.schema.features[index].name
            case ex.Apply():
                return self._applied(part)
            case ex.Exponential(inner):
                return node("Exp", self.number(inner))
            case ex.Exposed(rate, index):
                return node("Mul", self.schema.features[index].name, self.number(rate))
            case ex.Clipped(inner):
                return self._between(self.number(inner), 1)
            case ex.Nearest(inner, count):
                return self._between(
                    node("Floor", node("Add", self.number(inner), constant(0.5))), count - 1
                )
        scores = [self.number(one) for one in part.scores]
        top = self._chain("Max", scores)
        if isinstance(part, ex.Softmax):
            odds = [node("Exp", node("Sub", one, top)) for one in scores]
            return node("Div", odds[part.index], self._chain("Add", odds))
        result = constant(0.0)
        for code, score in enumerate(scores[1:], 1):
            result = node(
                "Where", node("GreaterOrEqual", score, top), constant(float(code)), result
            )
        return result

    def _applied(self, part: ex.Apply) -> str:
        given = [
            self._condition(one) if isinstance(one, ex.Condition) else self.number(one)
            for one in part.arguments
        ]
        if part.function in _OPERATORS:
            operator = _OPERATORS[part.function]
            is_chain = part.function in ("+", "and", "or")
            return self._chain(operator, given) if is_chain else self.node(operator, *given)
        result = given.pop()
        while given:
            then = given.pop()
            if part.function == "case":
                result = self.node("Where", given.pop(), then, result)
            else:
                result = self.node("Where", self.node("IsNaN", then), result, then)
        return result

    def _between(self, value: str, most: int) -> str:
        return self.node(
            "Min", self.node("Max", value, self.constant(0.0)), self.constant(float(most))
        )

    def _missing(self, column: Column) -> str:
        if not column.has_levels:
            return self.node("IsNaN", column.name)
        return self.node(
            "RegexFullMatch",
            column.name,
            pattern=_padded([_literal(text, False) for text in self.schema.missing_markers]),
        )

    def _condition(self, condition: ex.Condition) -> str:
        column, node = self.schema.features[condition.column], self.node
        match condition:
            case ex.Missing():
                return self._missing(column)
            case ex.Equals(_, value):
                return node("Equal", column.name, self.constant(value))
            case ex.AtMost(_, threshold, if_missing):
                if if_missing:  # Every comparison with NaN is false.
                    return node("Not", node("Greater", column.name, self.constant(threshold)))
                return node("LessOrEqual", column.name, self.constant(threshold))
        if not condition.codes:
            absent = self._missing(column)
            return absent if condition.if_missing else node("And", absent, node("Not", absent))
        texts = [_literal(key, not column.verbatim) for key in keys_among(condition, column)]
        if is_numeric(column):
            texts = [text + ("0*" if "{2e}" in text else r"(?:\.0*)?") for text in texts]
        found = node(
            "RegexFullMatch",
            column.name,
            pattern="|".join(texts) if column.verbatim else _padded(texts),
        )
        return (
            node("Or", found, self._missing(column))
            if condition.if_missing
            else node("And", found, node("Not", self._missing(column)))
        )


def _literal(text: str, any_case: bool) -> str:
    def escaped(letter: str) -> str:
        return letter if letter.isascii() and letter.isalnum() else f"\\x{{{ord(letter):x}}}"

    spellings = ([letter, *(capitals_of(letter) if any_case else ())] for letter in text)
    return "".join(
        escaped(one[0]) if len(one) == 1 else f"[{''.join(map(escaped, one))}]" for one in spellings
    )


def _padded(patterns: list[str]) -> str:
    spaces = f"[{_literal(SPACES, False)}]*"
    return f"{spaces}(?:{'|'.join(patterns)}){spaces}"
