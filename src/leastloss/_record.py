"""Everything that a model is, which is also its file format."""

import os
from typing import Any, Literal

import msgspec

from leastloss import _limits
from leastloss._certificate import Certificate
from leastloss._classes.common import check_estimates, require
from leastloss._classes.constant import FittedConstant
from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.lookup import FittedLookup
from leastloss._classes.tree.fitted import FittedTree
from leastloss._data.levels import keys_of
from leastloss._data.schema import Column, Record, Schema
from leastloss._errors import InputError
from leastloss._files import PathLike, read_bytes
from leastloss._losses import Criterion, LossRecord, criterion_of, suitable_losses
from leastloss._losses.base import Estimate

FORMAT_VERSION = 2  # Version 1 lacks the fields from `caveat` on, and is read as it is.
Fitted = FittedConstant | FittedLinear | FittedLookup | FittedTree


class Baseline(Record, frozen=True):
    """The best constant for the training rows under one loss."""

    estimates: tuple[Estimate, ...]
    training_loss: float


class WeakSpot(Record, frozen=True):
    """Values of one feature at which the training rows give the model little to go on."""

    column: int
    reason: Literal["rare", "separation"]
    codes: tuple[int, ...] = ()
    missing: bool = False
    below: float | None = None  # The values under this are among them,
    above: float | None = None  # and those over this.


class ModelRecord(Record, frozen=True):
    format: Literal["leastloss-model"]
    version: int
    schema: Schema
    loss: LossRecord
    settings: dict[str, bool | int | float | str | None]  # Of the model class.
    optimizer: str
    model: Fitted
    certificate: Certificate
    baselines: dict[str, Baseline]  # By loss.
    rows: int
    weight: float
    checksum: str
    notes: tuple[str, ...] = ()
    caveat: str = ""  # Why there is no proof, and what was proved instead.
    weak_spots: tuple[WeakSpot, ...] = ()

    @property
    def criterion(self) -> Criterion:
        return criterion_of(self.loss)


class _Heading(msgspec.Struct):
    format: Any = None
    version: Any = None


def encoded(record: ModelRecord) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"


def read_record(path: PathLike) -> ModelRecord:
    most = _limits.MAX_MODEL_FILE_BYTES
    too_large = InputError(f"{path} is larger than the limit of 1 GiB for a model file.")
    if os.path.isfile(path) and os.path.getsize(path) > most:
        raise too_large
    data = read_bytes(path, most + 1).removeprefix(b"\xef\xbb\xbf")
    if len(data) > most:  # A pipe has no size to ask for.
        raise too_large
    try:
        heading = msgspec.json.decode(data, type=_Heading)
        require(heading.format == "leastloss-model", "it does not say that it is one")
        is_newer = type(heading.version) is int and heading.version > FORMAT_VERSION
        if not is_newer:
            record = msgspec.json.decode(data, type=ModelRecord)
            _check(record)
            return record
    except (msgspec.DecodeError, InputError, RecursionError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a leastloss model file: {error}."
        ) from error
    raise InputError(
        f"{path} has format version {heading.version}, which is newer than the {FORMAT_VERSION} "
        "that this leastloss reads. Upgrade leastloss."
    )


def _check(record: ModelRecord) -> None:
    schema, loss, certificate = record.schema, record.criterion, record.certificate
    require(record.version >= 1, "its format version never existed")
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
    classes = [len(column.levels) for column in schema.targets]
    none = [0] * len(classes)
    record.model.check(schema, classes if loss.reading == "classes" else none)
    for spot in record.weak_spots:
        require(0 <= spot.column < len(schema.features), "a flag names no column")
    suitable = suitable_losses(loss, schema)
    require(set(record.baselines) == set(suitable), "the best constants do not match the loss")
    for name, baseline in record.baselines.items():
        check_estimates(
            baseline.estimates, classes if suitable[name].reading == "classes" else none
        )
    require(
        0 <= certificate.lower_bound <= certificate.objective
        and certificate.optimal
        == (certificate.objective - certificate.lower_bound <= certificate.tolerance),
        "the certificate contradicts itself",
    )


def _check_column(column: Column) -> None:
    require(column.has_levels or not column.levels, "a column of numbers has levels")
    require(column.kind != "boolean" or len(column.levels) == 2, "a boolean needs two values")
    keys = [key for code in range(len(column.levels)) for key in keys_of(column, code)]
    require(len(set(keys)) == len(keys), "a column repeats a value")
    if column.low is not None or column.high is not None:
        require(
            column.low is not None
            and column.high is not None
            and column.low <= column.high
            and column.holds(column.low)
            and column.holds(column.high),
            "a column has an impossible range",
        )
