"""Gathers the cautions for one fit."""

from leastloss._classes.model_class import CONSTANT, ModelClass
from leastloss._data.dataset import Source
from leastloss._errors import quoted
from leastloss._model.record import ModelRecord
from leastloss._workflows.cautions.columns import deciding_column_notes, row_number_notes
from leastloss._workflows.cautions.few_rows import rare_class_notes, rare_value_notes

_GOOD_FIT = 0.25  # Of the constant's loss. A model that uses a deciding column does this well.


def cautions(record: ModelRecord, data: Source) -> list[str]:
    if record.model_class._own_columns is not None:
        return []  # Nothing was learned from these rows.
    fitted, loss = record.model, record.certificate.loss_name
    is_good = record.certificate.loss <= _GOOD_FIT * record.baselines[loss].training_loss
    notes = deciding_column_notes(data, fitted.used_columns()) if is_good else []
    if record.model_class._complexity() != CONSTANT:
        notes += row_number_notes(data)
        notes += [] if fitted.used_columns() else no_gain_notes(record)
    return [
        *notes,
        *rare_class_notes(data),
        *rare_value_notes(data, [one for one in record.weak_spots if one.reason == "rare"]),
        *weight_notes(data, record.model_class, fitted.has_standard_errors),
    ]


def no_gain_notes(record: ModelRecord) -> list[str]:
    """The note for a model that could have used the columns, and came out as a constant."""
    if record.loss.name != "zero_one" or not record.schema.features or not record.certificate.loss:
        return []
    return [
        "The model always predicts the commonest class, since no rule was found to make fewer "
        "errors. The columns may still change the odds: loss='log' looks for that, and "
        "ll.Costs says that one kind of mistake is worse."
    ]


def weight_notes(data: Source, model_class: ModelClass, has_errors: bool) -> list[str]:
    affected = model_class._settings_in_rows() + ["the standard errors"] * has_errors
    if not affected or data.schema.weights is None or data.has_whole_weights:
        return []
    return [
        f"The weights in {quoted(data.schema.weights)} are not counts, but for "
        f"{' and '.join(affected)} a weight of 1 is one row. So the {len(data):,} rows count as "
        f"{data.total_weight:.4g}. Scale the weights to a mean of 1 if that is not meant."
    ]
