"""`Survival`, and how its columns are read as times to an event."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from leastloss import _limits
from leastloss._arrays import Bools, Floats
from leastloss._errors import InputError, counted, listed, quoted, require, unknown
from leastloss._io.labels import Label, plain_label, spell_label
from leastloss._io.table import Table
from leastloss._messages import option
from leastloss._schema.cells import encode
from leastloss._schema.columns import Column, TimeToEvent, measurement_of
from leastloss._schema.inference import as_classes, infer
from leastloss._schema.levels import code_of_label, is_numeric
from leastloss._schema.risk_sets import FollowUp

_TIME_DIGITS = 10
_ROUND_TIMES = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
_WORDS_FOR_NO_EVENT = re.compile(r"(?i)censor|alive|living")


@dataclass(frozen=True)
class Survival:
    """A target that is the time to an event, which some rows have not had.

    The loss is Cox's partial likelihood, and a prediction is the risk of the event by the horizon.

    Parameters
    ----------
    time : str
        The column of times: to the event, or to the end of follow-up.
    status : str
        The column that says whether the event happened then: 1 or true if it did.
    event : label, optional
        The status that means the event. It is needed for any codes but those.
    censored : list of labels, optional
        All the other codes, for a status with more than two. If one is a competing event, the
        model is of the cause-specific hazard, and its risks overstate the cumulative incidence.
    horizon : float or timedelta, optional
        The time by which risks are given, in the column's units. A column of durations counts in
        seconds, or takes a `timedelta`. By default, a round time near the median.
    entry : str, optional
        A column of the times at which rows came under observation, for delayed entry.
    strata : str, optional
        A column whose values each have a baseline hazard. It is needed at prediction too.

    Examples
    --------
    >>> table = {"days": [2, 3, 5, 7, 8, 10], "died": [1, 1, 0, 1, 1, 0]}
    >>> model = ll.fit(table, ll.Survival("days", "died", horizon=4), ll.Constant())
    >>> model.predict(table).round(2).tolist()[0]
    0.31
    """

    time: str
    status: str
    _: KW_ONLY
    event: Label | None = None
    censored: Sequence[Label] = ()
    horizon: float | timedelta | None = None
    entry: str | None = None
    strata: str | None = None

    def __post_init__(self) -> None:
        names = [
            one for one in (self.time, self.status, self.entry, self.strata) if one is not None
        ]
        require(
            all(isinstance(one, str | int) for one in names)
            and None not in (self.time, self.status),
            "Survival takes the names of columns, as in ll.Survival('days', 'died').",
        )
        require(len(set(names)) == len(names), "Each part of a Survival needs a column of its own.")
        if self.event is not None:
            object.__setattr__(self, "event", plain_label(self.event))
        codes: Any = () if self.censored is None else self.censored
        codes = codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
        object.__setattr__(self, "censored", tuple(map(plain_label, codes)))
        if self.horizon is not None and not isinstance(self.horizon, timedelta):
            horizon = _limits.amount("horizon", self.horizon, positive=True)
            object.__setattr__(self, "horizon", horizon)

    @property
    def _columns(self) -> list[str]:
        return [one for one in (self.time, self.status, self.entry, self.strata) if one is not None]


def tied(times: Floats) -> Floats:
    """The times rounded to ten digits, so that rounding error, as in 0.1 + 0.2, breaks no tie."""
    if (np.rint(times) == times).all() and np.abs(times).max(initial=0) < 10**_TIME_DIGITS:
        return np.array(times, np.float64)
    with np.errstate(all="ignore"):
        places = _TIME_DIGITS - 1 - np.floor(np.log10(np.abs(times)))
        scales = 10.0 ** np.abs(places)
        rounded = np.where(
            places >= 0, np.rint(times * scales) / scales, np.rint(times / scales) * scales
        )
    return np.where(np.isfinite(rounded), rounded, times)


def checked_times(given: Any) -> Floats:
    """One time or a list of them, from a user."""
    times = np.atleast_1d(np.asarray(given))
    require(
        times.ndim == 1 and times.dtype.kind in "iuf" and not np.isnan(times).any(),
        "The times must be a list of numbers, such as [365, 730].",
    )
    return tied(times.astype(np.float64))


def time_to_event(table: Table, survival: Survival) -> TimeToEvent:
    """How the training table's columns are read. Each of its rows has them all."""
    name = table.find(survival.time)
    column, times = infer(table, name)
    require(
        column.kind == "number",
        f"The time {quoted(name)} must hold numbers, such as days since the start of follow-up.",
    )
    status = table.find(survival.status)
    require(
        not (np.isin(times, (0, 1)).all() and table.frame[status].n_unique() > 2),
        f"The time {quoted(name)} holds only 0 and 1, and the status {quoted(status)} has many "
        "values. Are they swapped? The time comes first.",
    )
    times, outcome = tied(times), _status(table, status, survival.event, survival.censored)
    _note_censoring_as_event(table, outcome)
    if survival.horizon is None:
        horizon = float(tied(np.array(_round_time(times))))
    else:
        events = encode(table, status, outcome) == outcome.event_code
        horizon = _checked_horizon(survival.horizon, column, times, events)
    return TimeToEvent(
        outcome,
        horizon,
        is_horizon_chosen=survival.horizon is None,
        entry=None if survival.entry is None else table.find(survival.entry),
        strata=None
        if survival.strata is None
        else infer(table, table.find(survival.strata), "categorical")[0],
    )


def _checked_horizon(given: float | timedelta, time: Column, times: Floats, events: Bools) -> float:
    """The horizon in the time's units. It must lie between the first event and the last time."""
    name = quoted(time.name)
    if isinstance(given, timedelta):
        require(time.time == "duration", f"{name} holds plain numbers, so give the horizon as one.")
        given = given.total_seconds()
    horizon = float(tied(np.array(given)))
    advice = "Give it in that column's units" + (", which are seconds." if time.time else ".")
    require(
        horizon <= times.max(),
        f"The horizon {horizon:g} is after the longest follow-up in {name}, which is "
        f"{times.max():g}. {advice}",
    )
    first = times[events].min() if events.any() else 0.0
    require(
        horizon >= first,
        f"The horizon {horizon:g} is before the first event in {name}, which is at {first:g}, so "
        f"every risk would be 0. {advice}",
    )
    return horizon


def _note_censoring_as_event(table: Table, status: Column) -> None:
    """Warns where the words suggest that the code taken for the event marks rows without one."""
    event = status.levels[status.event_code]
    is_flag = not isinstance(event, str) and event == 1
    if _WORDS_FOR_NO_EVENT.match(status.name if is_flag else str(event)):
        table.note(
            "event_like_censoring",
            f"The event is {quoted(status.name)} = {quoted(event)}, which sounds like no event. If "
            "so, every risk is reversed: name the other code with ",
            option("event"),
            ".",
            columns=[status.name],
        )


def _round_time(times: Floats) -> float:
    """The round time that is nearest to the median, and within the follow-up."""
    if not (times > 0).any():
        raise InputError("No row has a time above 0.")
    median = float(np.median(times[times > 0]))
    power = math.floor(math.log10(median))
    rounds = [float(f"{one}e{power}") for one in _ROUND_TIMES]
    return min(
        (one for one in rounds if one <= times.max()),
        key=lambda one: abs(one - median),
        default=median,
    )


def _status(table: Table, name: str, event: Label | None, censored: Sequence[Label]) -> Column:
    column, values = infer(table, name)
    if column.kind == "number" and np.isin(values, (0, 1)).all():
        column = Column(name, "category", (0, 1))
        event = 1 if event is None else event
    elif event is None and set(column.codes) == {0, 1}:  # Labelled codes, from Stata or SPSS.
        event = column.levels[column.codes.index(1)]
    elif not column.has_levels:
        column = as_classes(Column(name, "number"), values, False)[0]
    if censored:
        return _with_censored(column, event, censored)
    require(
        len(column.levels) <= 2,
        f"The status {quoted(name)} has {len(column.levels):,} codes: {listed(column.levels)}. "
        "Competing events are not modelled. To censor at them, name the event with ",
        option("event"),
        " and all the other codes with ",
        option("censored"),
        ". That gives cause-specific hazards, whose risks overstate the cumulative incidence.",
    )
    if event is None:
        require(
            column.kind == "boolean",
            f"The status {quoted(name)} has the codes {listed(column.levels)}, and not 0 and 1. "
            "Say which is the event, with ",
            option("event"),
            ".",
        )
        return structs.replace(column, event=1)
    return structs.replace(column, event=_code_of(column, event))


def _code_of(status: Column, label: Label) -> int:
    if (code := code_of_label(status, label)) is None:
        raise unknown(f"status in {quoted(status.name)} called", label, status.levels)
    return code


def _with_censored(status: Column, event: Label | None, censored: Sequence[Label]) -> Column:
    """The status with its event, if each of its other codes is named as censored."""
    require(event is not None, option("censored"), " needs ", option("event"), " too.")
    assert event is not None
    code = _code_of(status, event)
    for label in censored:
        status = _with_level(status, label)
    named = {_code_of(status, label) for label in censored}
    require(code not in named, f"The status {quoted(event)} cannot be both the event and censored.")
    others = [one for at, one in enumerate(status.levels) if at != code and at not in named]
    require(
        not others,
        f"The status {quoted(status.name)} also has {listed(others)}. Name every code but the "
        "event with ",
        option("censored"),
        ".",
    )
    return structs.replace(status, event=code)


def _with_level(status: Column, label: Label) -> Column:
    """The status with a code that no training row has, since a validation table may have it."""
    if status.kind != "category" or status.codes or code_of_label(status, label) is not None:
        return status
    if not is_numeric(status):
        return structs.replace(status, levels=(*status.levels, spell_label(label)))
    if (number := measurement_of(status, label)) is None:
        return status
    return structs.replace(status, levels=(*status.levels, number if number % 1 else int(number)))


def follow_up_in(
    table: Table, own: TimeToEvent, time: str, times: Floats, weights: Floats
) -> FollowUp:
    """The rows' follow-up, checked. `times` are those of the column `time`, already `tied`."""
    codes = encode(table, table.find(own.status.name), own.status)
    if (codes < 0).any():
        raise InputError(
            f"The status {quoted(own.status.name)} should be {listed(own.status.levels)}, but has "
            f"{table.cite(table.find(own.status.name), pl.Series(codes < 0))}."
        )
    entries = None
    if own.entry is None:
        _refuse(table, times < 0, f"The time {quoted(time)} is below 0")
    else:
        entries = tied(encode(table, table.find(own.entry), Column(own.entry, "number")))
        _refuse(table, entries >= times, f"{quoted(own.entry)} is not before {quoted(time)}")
    return FollowUp(codes == own.status.event_code, entries, strata_in(table, own), weights, None)


def strata_in(table: Table, own: TimeToEvent) -> Floats | None:
    """Each row's stratum as a code, or None if the model has no strata."""
    if own.strata is None:
        return None
    try:
        name = table.find(own.strata.name)
    except InputError as error:
        raise InputError(f"The model needs the strata {quoted(own.strata.name)}. ", error) from None
    return encode(table, name, own.strata)


def _refuse(table: Table, wrong: Bools, fault: str) -> None:
    if wrong.any():
        others = f", and in {counted(wrong.sum() - 1, 'more row')}" if wrong.sum() > 1 else ""
        raise InputError(f"{fault} on {table.place_of(int(wrong.argmax()))}{others}.")
