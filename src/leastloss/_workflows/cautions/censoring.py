"""Notes on times to an event: one that is fitted as a plain target, and too short a follow-up."""

import re

from leastloss._data.dataset import Source
from leastloss._errors import listed, quoted
from leastloss._messages import AS_SURVIVAL, Note, option
from leastloss._model.record import ModelRecord
from leastloss._schema.columns import Column

_TIME = re.compile(
    r"time|\b(days?|weeks?|months?|years?|duration|tenure|follow ?up|surv\w*|stop)\b"
)
_STATUS = re.compile(
    r"status|\b(fu|f)?stat\b|\b(event|cens\w*|dea(d|th)|died|deceased|alive|delta|observed|"
    r"fail\w*|relapse\w*|recur\w*|churn\w*|default\w*|lapsed?|arrest)\b"
)
# Words by which a time or a status is about something other than follow-up.
_OTHER = re.compile(r"marital|smok|employ|\b(age|at|in|since|prior|previous|birth|year$)\b")


def censoring_notes(data: Source) -> list[Note]:
    """A pointer to `Survival`, if the target looks like a time with a status, or the reverse."""
    schema = data.measured_schema
    if schema.survival or schema.exposure or len(schema.targets) > 1:
        return []
    (target,) = schema.targets
    times = [one.name for one in (target, *schema.features) if _is_a_time(one)]
    statuses = [one.name for one in (target, *schema.features) if _is_a_status(one)]
    if (
        not (times and statuses)
        or target.name not in (times[0], statuses[0])
        or times[0] == statuses[0]
    ):
        return []
    harm = (
        "A censored time is only a lower bound, so this model's predictions are too short."
        if target.name == times[0]
        else "The length of follow-up is not known in advance, so it must not be a feature."
    )
    return [
        Note(
            "looks_like_survival",
            f"{quoted(times[0])} and {quoted(statuses[0])} look like a time to an event and its "
            f"status. If they are, make both the target, with ",
            AS_SURVIVAL,
            f". {harm}",
            columns=[times[0], statuses[0]],
        )
    ]


def _words(name: str) -> str:
    return re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def _is_a_time(column: Column) -> bool:
    name = _words(column.name)
    is_measured = column.kind == "number" and column.low is not None and column.low >= 0
    return (
        is_measured
        and not _has_few_codes(column)
        and bool(_TIME.search(name))
        and not _OTHER.search(name)
    )


def _is_a_status(column: Column) -> bool:
    name = _words(column.name)
    # Good or bad is a lender's verdict, and a time beside it is usually the loan's agreed term.
    if {str(level).lower() for level in column.levels} == {"good", "bad"}:
        return False
    return _has_few_codes(column) and bool(_STATUS.search(name)) and not _OTHER.search(name)


def _has_few_codes(column: Column) -> bool:
    if column.has_levels:
        return 2 <= len(column.levels) <= 3
    return (column.low, column.high) in ((0, 1), (1, 2), (0, 2))


def follow_up_notes(record: ModelRecord) -> list[Note]:
    """A note on the strata in which no row was followed up to the horizon."""
    own, hazard = record.schema.survival, record.hazard
    if not (own and own.strata and hazard):
        return []
    pairs = zip(own.strata.levels, hazard.curves, strict=True)
    if not (short := [level for level, curve in pairs if curve.end < own.horizon]):
        return []
    return [
        Note(
            "short_follow_up",
            f"No row of these strata of {quoted(own.strata.name)} was followed up to the horizon, "
            f"so their risks are missing: {listed(short)}. Give an earlier ",
            option("horizon"),
            ".",
            columns=[own.strata.name],
        )
    ]
