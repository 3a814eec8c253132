"""Recomputes a model's loss from its predictions, independently of its optimizer."""

import operator
from collections.abc import Sequence

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.hypothesis import Hypothesis
from leastloss._data.dataset import Dataset, Source
from leastloss._errors import InputError, counted, quoted
from leastloss._losses.base import Criterion, Predictions


def predictions_for(
    fitted: Hypothesis, data: Dataset, loss: Criterion, with_probabilities: bool = True
) -> list[Predictions]:
    """The predictions for these rows, with any offset, of a model fitted under this loss."""
    own = fitted.predict(data.features, len(data), with_probabilities or loss.needs_probabilities)
    pairs = zip(data.targets, own, strict=True)
    return [loss.with_offset(target.column, one, target.offset) for target, one in pairs]


def term_sizes_for(fitted: Hypothesis, data: Dataset, loss: Criterion) -> list[Floats]:
    """By target, each row's sum of absolute terms and offset: the scale of its rounding error."""
    sizes, offsets = fitted.term_sizes(data.features, len(data)), data.targets[0].offset
    if offsets is None:
        return sizes
    own = sizes[0] if sizes else np.abs(fitted.predict(data.features, len(data), False)[0].values)
    if loss.link == "log":  # Under a log link, the offset's rounding is a relative error.
        return [own * np.exp(offsets) * (2 + np.abs(offsets))]
    return [own + np.abs(offsets)]


def recount(fitted: Hypothesis, data: Source, loss: Criterion) -> tuple[float, float]:
    """The model's mean and total loss on these rows."""
    return recounts([(fitted, loss)], data)[0]


def recounts(
    pairs: Sequence[tuple[Hypothesis, Criterion]], data: Source
) -> list[tuple[float, float]]:
    """The mean and total loss of each (model, loss) pair, in one pass over the rows."""

    def totals_of(part: Dataset) -> list[float]:
        totals = []
        for fitted, loss in pairs:
            predictions = predictions_for(fitted, part, loss, False)
            costs = loss.row_costs(part.targets, predictions)
            totals.append(loss.mean_and_total(costs, part.weights)[1])
        return totals

    used = sorted({column for fitted, _ in pairs for column in fitted.used_columns()})
    by_block = data.fold(lambda part: list(map(totals_of, part.blocks())), operator.add, used)
    by_loss = zip(*by_block, strict=True)
    return [
        (max(parts), max(parts))
        if loss.is_maximum
        else (sum(parts) / data.total_weight, sum(parts))
        for (_, loss), parts in zip(pairs, by_loss, strict=True)
    ]


def check_rows(data: Source, loss: Criterion) -> None:
    """Raises an error naming the first row whose target is outside the loss's domain."""

    def check(part: Dataset) -> None:
        for target in part.targets:
            if (refused := loss.refused(target.values)) and refused[0].any():
                row, count = int(refused[0].argmax()), int(refused[0].sum())
                others = f", and {counted(count - 1, 'more row')} like it" if count > 1 else ""
                raise InputError(
                    f"{quoted(target.column.name)} is {target.values[row]:g} on {part.line_word} "
                    f"{part.lines[row]}{others}. ",
                    refused[1],
                )

    if loss.refused(np.zeros(0)) is not None:
        data.map(check, ())
