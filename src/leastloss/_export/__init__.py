"""A model in other languages, agreeing with it on every row."""

from leastloss._errors import InputError, unknown
from leastloss._model.model import Model, check_gives_probabilities


def export(
    model: Model,
    to: str,
    *,
    dialect: str = "duckdb",
    table: str = "data",
    probabilities: bool = False,
) -> str | bytes:
    """The model as SQL or Python text, or as the bytes of an ONNX file.

    Args:
        to: "sql", "python" or "onnx".
        dialect: For SQL: "duckdb", "sqlite" or "postgres"; or, untested, another of sqlglot's.
        table: For SQL, the table to select from. A dot separates it from its schema.
        probabilities: For SQL, add a column for each class. The others always have them.
    """
    if not isinstance(model, Model):
        raise InputError("export takes a model first, as fit or load returns it.")
    record = model._record
    if probabilities:
        check_gives_probabilities(record)
    if to == "sql":
        from leastloss._export.sql import to_sql

        return to_sql(record, dialect, table, probabilities)
    if to == "python":
        from leastloss._export.python import to_python

        return to_python(record)
    if to == "onnx":
        from leastloss._export.onnx import to_onnx

        return to_onnx(record)
    raise unknown("export format", to, ("sql", "python", "onnx"))
