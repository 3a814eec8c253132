"""The schema: each column's type and levels, by which new tables are read the same way."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Literal

import msgspec
import numpy as np

from leastloss._arrays import Floats
from leastloss._errors import InputError, counted, quoted
from leastloss._io.clock import seconds_in, spell_clock
from leastloss._io.labels import MISSING_MARKERS, DateOrder, DecimalMark, Label, spell_label

Kind = Literal["number", "boolean", "date", "ordinal", "category"]
# How a column of numbers was stored in training. "widened" is doubles that were once float32.
Precision = Literal["double", "single", "widened"]

# In encoded columns a level is its index, a date is microseconds since EPOCH, and missing is NaN.
UNSEEN = -1.0
EPOCH = datetime(1970, 1, 1)
MICROSECONDS_PER_DAY = 86_400_000_000
DATE_RANGE = (-62_135_596_800e6, 253_402_300_799e6)  # The years 1 to 9999.


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The base of every structure that is saved in a model file."""


class Column(Record, frozen=True):
    """A column's name, type and levels, how its text is parsed, and its training range."""

    name: str
    kind: Kind
    levels: tuple[Label, ...] = ()
    verbatim: bool = False  # Whether case and outer spaces tell levels apart.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    # The least and greatest value, and the number missing, among the training rows.
    low: float | None = None
    high: float | None = None
    missing: int = 0
    event: int | None = None  # For a target, the class that is the event.
    is_event_rarer: bool = False  # Whether the event was chosen just for being the rarer class.
    unit: str | None = None  # "%" or a currency, if the training cells showed one.
    absent: tuple[int, ...] = ()  # The levels of a declared order that no training row has.
    # Whether its levels and range were removed for privacy, since the model does not use it. See
    # `withholding.py`.
    is_withheld: bool = False
    # For `Bands` and `Groups`: how the cells are read, before they are put into this one's levels.
    raw: "Column | None" = None
    cuts: tuple[float, ...] = ()  # For `Bands`: each band's upper end, as an encoded raw value.
    groups: tuple[int, ...] = ()  # For `Groups`: by raw level, the code of its group.
    has_found_bins: bool = False  # Whether an earlier fit found them, as `Model.bins` gives them.
    precision: Precision = "double"
    time: Literal["clock", "duration"] | None = None  # For numbers that are seconds.
    # From a Stata or SPSS file: each label with its code, and the code of each level that is one.
    value_labels: tuple[tuple[str, Label], ...] = ()
    codes: tuple[Label | None, ...] = ()
    # The codes that an SPSS file declared missing, and their labels. Other copies may hold them.
    missing_markers: tuple[str, ...] = ()

    @property
    def has_levels(self) -> bool:
        return self.kind not in ("number", "date")

    @property
    def is_binned(self) -> bool:
        """Whether its levels are the user's `Bands` or `Groups`."""
        return self.raw is not None

    def binned(self, raw: Floats) -> Floats:
        """The band or the group of each encoded raw value. Missing and unseen values stay so."""
        if self.cuts:
            return np.where(np.isnan(raw), np.nan, np.searchsorted(self.cuts, raw))
        is_known = raw >= 0
        groups = np.array([*self.groups, 0])[np.where(is_known, raw, 0).astype(np.intp)]
        return np.where(is_known, groups, raw)

    @property
    def event_code(self) -> int:
        """The code of the event class, which probabilities refer to; by default the last."""
        return len(self.levels) - 1 if self.event is None else self.event

    def holds(self, value: float) -> bool:
        """Whether `value` is a valid encoded value for this column."""
        if self.has_levels:
            return value % 1 == 0 and 0 <= value < len(self.levels)
        return self.kind == "number" or DATE_RANGE[0] <= value <= DATE_RANGE[1]

    def spell(self, value: float) -> str:
        """An encoded value as the user would write it, exactly."""
        if self.is_withheld:
            return "(withheld)" if not self.has_levels else f"(value {int(value) + 1})"
        if self.has_levels:
            return spell_label(self.levels[int(value)])
        if self.kind == "number":
            is_clock = self.time == "clock" and math.isfinite(value)
            return spell_clock(value) if is_clock else spell_label(value)
        return moment_of(value).isoformat(" ").removesuffix(" 00:00:00")


class Cost(Record, frozen=True):
    """A product's target: each row's cost, from the two columns that its models were fitted to."""

    count: Column
    amount: Column
    is_total: bool  # Whether the amount is for all of a row's claims, and not their average.
    binned: tuple[Column, ...] = ()  # The two models' `Bands` and `Groups`, for tables by factor.

    @property
    def name(self) -> str:
        return self.amount.name if self.is_total else f"{self.count.name} × {self.amount.name}"

    def of(self, counts: Floats, amounts: Floats) -> Floats:
        """The costs. A row with no claims needs no amount."""
        if unknown := int(((counts > 0) & np.isnan(amounts)).sum()):
            raise InputError(
                f"{quoted(self.amount.name)} is missing in {counted(unknown, 'row')} with claims. "
                "To leave out only such rows would understate the cost, so fill them in."
            )
        costs = amounts if self.is_total else counts * amounts
        return np.where((counts == 0) & np.isnan(amounts), 0.0, costs)


class TimeToEvent(Record, frozen=True):
    """The columns that go with a target of times, and the time by which risks are given."""

    status: Column  # Its `event` is the code of the event. Every other code is censoring.
    horizon: float
    is_horizon_chosen: bool = False  # Whether it is a round time, since the user gave none.
    entry: str | None = None
    strata: Column | None = None

    @property
    def censored(self) -> list[int]:
        """The codes of the status that count as censoring."""
        return [one for one in range(len(self.status.levels)) if one != self.status.event_code]

    @property
    def columns(self) -> tuple[Column, ...]:
        entry = None if self.entry is None else Column(self.entry, "number")
        return tuple(one for one in (self.status, entry, self.strata) if one is not None)


class Protected(Record, frozen=True):
    """A column that is never a feature, with any type or bins that the user declared for it."""

    name: str
    kind: str | None = None
    bands: tuple[float | str, ...] = ()
    groups: tuple[tuple[str, tuple[Label, ...]], ...] = ()


class Schema(Record, frozen=True):
    """A table's feature and target columns, and the names of its columns with other roles."""

    features: tuple[Column, ...]
    targets: tuple[Column, ...]
    weights: str | None = None
    missing_markers: tuple[str, ...] = MISSING_MARKERS
    exposure: str | None = None  # If set, a fitted form predicts rates per unit of this column.
    copies: str | None = None
    offset: str | None = None  # A fitted form predicts for an offset of 0.
    decimal: DecimalMark | None = None  # The decimal mark of the weights, exposure and offset.
    # For a model from a file of format 1 or 2, whose cuts and checksum rest on that reading: a
    # float32 is its binary value, and a whole column settles its decimal mark and date order.
    reads_as_format_2: bool = False
    cost: Cost | None = None  # For a product, the columns that its target is worked out from.
    survival: TimeToEvent | None = None  # If set, a fitted form predicts relative hazards.
    protected: tuple[Protected, ...] = ()
    favourable: int | None = None  # The favourable class, if it was named.

    @property
    def target_sources(self) -> tuple[Column, ...]:
        """The columns of a table that the targets are read from."""
        if self.cost is not None:
            return self.cost.count, self.cost.amount
        return (*self.targets, *(self.survival.columns if self.survival else ()))

    @property
    def is_weighted(self) -> bool:
        """Whether rows can differ in how much they count, by their weights or their copies."""
        return self.weights is not None or self.copies is not None

    @property
    def amounts(self) -> list[str]:
        """The names of the weights, copies, exposure and offset columns, where present."""
        names = self.weights, self.copies, self.exposure, self.offset
        return [one for one in names if one is not None]


def moment_of(microseconds: float) -> datetime:
    return EPOCH + timedelta(microseconds=int(microseconds))


def nearest_level(column: Column, value: float) -> int:
    return min(max(math.floor(value + 0.5), 0), len(column.levels) - 1)


def by_target(schema: Schema, values: Sequence[Any]) -> Any:
    """The only item of `values` if there is one target; otherwise a dict by target name."""
    if len(values) == 1:
        return values[0]
    return {column.name: value for column, value in zip(schema.targets, values, strict=True)}


def prediction_name(schema: Schema, target: Column) -> str:
    return "prediction" if len(schema.targets) == 1 else f"prediction_{target.name}"


def probability_name(schema: Schema, target: Column, code: int) -> str:
    return (
        f"probability_{'' if len(schema.targets) == 1 else target.name + '_'}{target.spell(code)}"
    )


def measurement_of(column: Column, label: Label) -> float | None:
    """A number, an ISO date, a time or a value label from an option, encoded; or else None."""
    if isinstance(label, str):
        code_of = {text.strip().lower(): code for text, code in column.value_labels}
        if column.time and (seconds := seconds_in(label.strip())) is not None:
            return seconds
        label = code_of.get(label.strip().lower(), label)
    with suppress(ValueError, OverflowError):
        if column.kind == "date":
            moment = datetime.fromisoformat(str(label))
            elapsed = moment.replace(tzinfo=None) - EPOCH - (moment.utcoffset() or timedelta())
            return float(elapsed // timedelta(microseconds=1))
        if math.isfinite(float(label)):
            return float(label)
    return None
