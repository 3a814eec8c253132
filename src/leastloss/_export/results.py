"""What every export computes, as named expressions."""

from dataclasses import dataclass

from msgspec import structs

from leastloss import _expression as ex
from leastloss._model.cutoff import decision_expression
from leastloss._model.record import ModelRecord
from leastloss._schema.columns import (
    Column,
    Schema,
    nearest_level,
    prediction_name,
    probability_name,
)


@dataclass(frozen=True)
class Result:
    column: Column  # The target. If it has levels, `value` is the index of one.
    name: str
    value: ex.Expression
    probabilities: dict[str, ex.Expression]  # By name, in the order of the classes.
    points: dict[str, ex.Expression]  # A card's total, by the name of its column.


def inputs_of(record: ModelRecord) -> Schema:
    """The schema, with any exposure among the features."""
    schema = record.schema
    if schema.exposure in (None, *(column.name for column in schema.features)):
        return schema
    return structs.replace(
        schema, features=(*schema.features, Column(str(schema.exposure), "number"))
    )


def results_of(record: ModelRecord) -> list[Result]:
    schema = inputs_of(record)
    results = []
    for column, output in zip(schema.targets, record.model.to_expression(schema), strict=True):
        value, probabilities = output.value, output.probabilities
        if column.has_levels and record.criterion.reading == "distances":
            value, probabilities = _from_ranks(value, column)
        if record.cutoff is not None:
            value = decision_expression(column, record.cutoff, probabilities[column.event_code])
        if schema.exposure is not None:
            value = ex.Exposed(value, [one.name for one in schema.features].index(schema.exposure))
        names = [probability_name(schema, column, code) for code in range(len(probabilities))]
        results.append(
            Result(
                column,
                prediction_name(schema, column),
                value,
                dict(zip(names, probabilities, strict=True)),
                {} if output.points is None else {_points_name(schema): output.points},
            )
        )
    return results


def _points_name(schema: Schema) -> str:
    name, taken = "points", {one.name.lower() for one in (*schema.features, *schema.targets)}
    while name in taken:
        name += "_new"
    return name


def _from_ranks(
    rank: ex.Expression, column: Column
) -> tuple[ex.Expression, tuple[ex.Expression, ...]]:
    count = len(column.levels)
    probabilities: tuple[ex.Expression, ...]
    if not isinstance(rank, ex.Case | ex.Constant):
        value: ex.Expression = ex.Nearest(rank, count)
        probabilities = (ex.Affine(1.0, ((-1.0, ex.Clipped(rank)),)), ex.Clipped(rank))
    else:
        value = ex.mapped(rank, lambda one: nearest_level(column, one))
        probabilities = (
            ex.mapped(rank, lambda one: 1 - min(max(one, 0), 1)),
            ex.mapped(rank, lambda one: min(max(one, 0), 1)),
        )
    return value, probabilities if count == 2 else ()
