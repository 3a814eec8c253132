"""Writes and reads a model file. What is read is checked, and none of it is run."""

import math
import os
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import structs

from leastloss import _limits
from leastloss._classes.estimates import check_estimates
from leastloss._classes.hypothesis import Hypothesis
from leastloss._classes.table import MODEL_CLASSES, check_model_class
from leastloss._errors import InputError, quoted, require
from leastloss._files import PathLike, read_bytes
from leastloss._losses.cox import Cox
from leastloss._losses.smooth import check_takes_offset
from leastloss._losses.table import criterion_of, name_for_users_loss, suitable_losses
from leastloss._model.migrations import FORMAT_VERSION, Plain, migrated
from leastloss._model.product import FittedProduct
from leastloss._model.record import ModelRecord
from leastloss._model.saved_notes import loaded_note, saved_note
from leastloss._schema.binning import check_bins
from leastloss._schema.columns import Column
from leastloss._schema.levels import are_distinct
from leastloss._schema.protected import check_protected


def encoded(record: ModelRecord) -> bytes:
    compact = msgspec.json.encode(record.as_saved, enc_hook=saved_note)
    return msgspec.json.format(compact, indent=1) + b"\n"


def read_record(path: PathLike) -> ModelRecord:
    most = _limits.MAX_MODEL_FILE_BYTES
    too_large = InputError(f"{path} is larger than the limit of 1 GiB for a model file.")
    if os.path.isfile(path) and os.path.getsize(path) > most:
        raise too_large
    data = read_bytes(path, most + 1).removeprefix(b"\xef\xbb\xbf")
    if len(data) > most:  # A pipe's size is known only after reading it.
        raise too_large
    try:
        plain = msgspec.json.decode(data, type=dict[str, Any])
        require(plain.get("format") == "leastloss-model", "it does not say that it is one")
        version = plain.get("version")
        if not (type(version) is int and version > FORMAT_VERSION):
            return _checked(migrated(plain))
    except (ValueError, TypeError, OverflowError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a leastloss model file: {error}."
        ) from error
    raise InputError(
        f"{path} has format version {version}, which is newer than the {FORMAT_VERSION} "
        "that this leastloss reads. Upgrade leastloss."
    )


def _checked(plain: dict[str, Any]) -> ModelRecord:
    record = msgspec.convert(_with_unmeasured_losses(plain), ModelRecord, dec_hook=loaded_note)
    record = _with_users_loss_apart(structs.replace(record, model=_fitted_form(record.model)))
    if not isinstance(record.model, FittedProduct):
        check_model_class(record.model_class)
    schema, loss, certificate = record.schema, record.criterion, record.certificate
    require(schema.targets and record.rows > 0 and record.weight > 0, "it has no target or no rows")
    columns = (*schema.features, *schema.targets)
    require(len({column.name for column in columns}) == len(columns), "a column is named twice")
    for column in columns:
        _check_column(column)
    for column in schema.targets:
        suits = column.has_levels if loss.reading == "classes" else column.kind != "date"
        require(
            suits and (column.levels or not column.has_levels), "the loss does not suit a target"
        )
    loss.check(schema.targets)
    require(schema.exposure is None or loss.takes_exposure, "the loss takes no exposure")
    check_takes_offset(loss, schema)
    require(
        isinstance(loss, Cox) == (schema.survival is not None) == (record.hazard is not None),
        "the loss does not suit a target",
    )
    if schema.survival and record.hazard:
        for column in schema.survival.columns:
            _check_column(column)
        require(schema.survival.status.levels and len(schema.targets) == 1, "it has no status")
        record.hazard.check(schema.survival)
    classes = [len(column.levels) for column in schema.targets]
    none = [0] * len(classes)
    check_protected(schema)
    record.model.check(schema, classes if loss.reading == "classes" else none)
    for spot in record.weak_spots:
        require(0 <= spot.column < len(schema.features), "a flag names no column")
    require(loss.name in record.baselines, "the best constants do not match the loss")
    for name, other in suitable_losses(loss, schema).items():
        if baseline := record.baselines.get(name):
            check_estimates(baseline.estimates, classes if other.reading == "classes" else none)
    if record.choice:
        record.choice.check()
        judge = criterion_of(record.choice.loss)
        require(judge.reading == loss.reading, "its choice has another loss")
        judge.check(schema.targets)
    for point in record.size_curve:
        point.check()
    if record.procedure:
        record.procedure.check()
    if record.held_out:
        record.held_out.check(schema)
    for histogram in record.histograms:
        histogram.check(record.model.used_columns())
    if record.widths:
        record.widths.check(record.model.used_columns())
    require(
        record.cutoff is None
        or (0 <= record.cutoff <= 1 and classes == [2] and record.model.has_probabilities),
        "the cut-off does not suit the model",
    )
    require((record.own_loss is None) == (record.surrogate is None), "it has the wrong losses")
    if record.is_as_fitted:
        require(
            0 <= certificate.lower_bound <= certificate.objective
            and certificate.optimal
            == (certificate.objective - certificate.lower_bound <= certificate.tolerance),
            "the certificate contradicts itself",
        )
    else:
        require(
            not (certificate.optimal or certificate.lower_bound or record.held_out),
            "it was changed after its fit, but claims a proof or held-out figures",
        )
    require((schema.cost is None) != isinstance(record.model, FittedProduct), "it has no target")
    return record


def _fitted_form(plain: object) -> Hypothesis:
    fields = msgspec.convert(plain, Plain)
    kind = str(fields.get("class"))
    if kind == "product":
        parts = (msgspec.convert(fields.get(key), Plain) for key in ("frequency", "severity"))
        return FittedProduct(*(_checked(migrated(one)) for one in parts))
    require(kind in MODEL_CLASSES, f"its class {quoted(kind)} is unknown to this version")
    return msgspec.convert(fields, MODEL_CLASSES[kind]._fitted)


def _with_unmeasured_losses(plain: Plain) -> Plain:
    """The file with NaN, which JSON writes as null, for the losses that a changed model lacks."""

    def restored(given: object, *keys: str) -> Plain:
        fields = msgspec.convert(given, Plain)
        return fields | {key: math.nan for key in keys if fields.get(key, 0) is None}

    baselines = msgspec.convert(plain.get("baselines"), Plain)
    return plain | {
        "certificate": restored(plain.get("certificate"), "loss", "total_loss", "objective", "gap"),
        "baselines": {name: restored(one, "training_loss") for name, one in baselines.items()},
    }


def _with_users_loss_apart(record: ModelRecord) -> ModelRecord:
    """Renames a user's loss if a built-in one has taken its name since the file was saved."""
    old, new = record.loss.name, name_for_users_loss(record.loss.name)
    if not record.loss.custom or old == new:
        return record
    return structs.replace(
        record,
        loss=structs.replace(record.loss, name=new),
        certificate=replace(record.certificate, loss_name=new),
        baselines={new if name == old else name: one for name, one in record.baselines.items()},
    )


def _check_column(column: Column) -> None:
    check_bins(column)
    if column.raw is not None:
        _check_column(column.raw)
    require(
        column.event is None or column.event in range(len(column.levels)), "the event is no class"
    )
    require(column.has_levels or not column.levels, "a column of numbers has levels")
    require(column.kind != "boolean" or len(column.levels) == 2, "a boolean needs two values")
    require(
        len(column.codes) in (0, len(column.levels)), "a column's codes do not match its values"
    )
    require(are_distinct(column), "a column repeats a value")
    if column.low is not None or column.high is not None:
        require(
            column.low is not None
            and column.high is not None
            and column.low <= column.high
            and column.holds(column.low)
            and column.holds(column.high),
            "a column has an impossible range",
        )
