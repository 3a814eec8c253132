"""What is known of each column: enough to read a new table the same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import msgspec
import numpy as np

from leastloss._errors import InputError, quoted

Label = bool | int | float | str
Kind = Literal["number", "boolean", "date", "ordinal", "category"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

# In encoded columns a level is its index, a date is microseconds since EPOCH, and missing is NaN.
UNSEEN = -1.0
EPOCH = datetime(1970, 1, 1)
MICROSECONDS_PER_DAY = 86_400_000_000
DATE_RANGE = (-62_135_596_800e6, 253_402_300_799e6)  # The years 1 to 9999.
MISSING_MARKERS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "?")


@dataclass(frozen=True)
class Ordinal:
    """Declares that a column's values have an order, lowest first."""

    levels: Sequence[Label]

    def __post_init__(self) -> None:
        if isinstance(self.levels, str) or len(self.levels) == 0:
            raise InputError("Ordinal takes a list of values, such as ['low', 'high'].")
        object.__setattr__(self, "levels", tuple(map(plain_label, self.levels)))


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A part of a model file."""


class Column(Record, frozen=True):
    name: str
    kind: Kind
    levels: tuple[Label, ...] = ()
    verbatim: bool = False  # Whether case and outer spaces tell levels apart.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    # Of the training rows:
    low: float | None = None
    high: float | None = None
    missing: int = 0

    @property
    def has_levels(self) -> bool:
        return self.kind not in ("number", "date")

    def holds(self, value: float) -> bool:
        """Whether this could be one of the column's encoded values."""
        if self.has_levels:
            return value % 1 == 0 and 0 <= value < len(self.levels)
        return self.kind == "number" or DATE_RANGE[0] <= value <= DATE_RANGE[1]

    def spell(self, value: float) -> str:
        """An encoded value as the user would write it, exactly."""
        if self.has_levels:
            return spell_label(self.levels[int(value)])
        if self.kind == "number":
            return spell_label(value)
        return moment_of(value).isoformat(" ").removesuffix(" 00:00:00")


class Schema(Record, frozen=True):
    features: tuple[Column, ...]
    targets: tuple[Column, ...]
    weights: str | None = None
    missing_markers: tuple[str, ...] = MISSING_MARKERS


def plain_label(given: object) -> Label:
    label = given.item() if isinstance(given, np.generic) else given
    if not isinstance(label, Label) or label != label:
        raise InputError(f"A value must be text, a number or a boolean; got {quoted(given)}.")
    return label


def spell_label(label: Label) -> str:
    if isinstance(label, float):
        return repr(float(label) + 0.0).removesuffix(".0")
    return str(label)


def moment_of(microseconds: float) -> datetime:
    return EPOCH + timedelta(microseconds=int(microseconds))
