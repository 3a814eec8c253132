"""From encoded predictions to what users and other losses expect."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastloss._data.schema import Column, Schema
from leastloss._losses.base import Criterion, Predictions


def labels_of(column: Column) -> NDArray[Any]:
    kinds = {type(level) for level in column.levels}
    return np.array(column.levels, dtype=object if str in kinds or len(kinds) > 1 else None)


def codes_of(column: Column, predictions: Predictions) -> NDArray[np.intp]:
    """The class, or the level nearest to the predicted rank."""
    return np.clip(np.floor(predictions.values + 0.5), 0, len(column.levels) - 1).astype(np.intp)


def answers_of(column: Column, predictions: Predictions) -> NDArray[Any]:
    return (
        labels_of(column)[codes_of(column, predictions)]
        if column.has_levels
        else predictions.values
    )


def as_read_by(
    loss: Criterion, own: Criterion, column: Column, predictions: Predictions
) -> Predictions | None:
    """With two classes, a rank is a probability and the reverse. None if there are none to give."""
    if loss.reading == own.reading:
        return None if loss.needs_shares and predictions.shares is None else predictions
    if loss.reading == "distances":
        return None if predictions.shares is None else Predictions(predictions.shares[:, 1])
    share = np.clip(predictions.values, 0, 1)
    return Predictions(
        codes_of(column, predictions).astype(np.float64), np.column_stack([1 - share, share])
    )


def prediction_name(schema: Schema, target: Column) -> str:
    return "prediction" if len(schema.targets) == 1 else f"prediction_{target.name}"


def probability_name(schema: Schema, target: Column, code: int) -> str:
    return (
        f"probability_{'' if len(schema.targets) == 1 else target.name + '_'}{target.spell(code)}"
    )
