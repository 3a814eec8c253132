"""What an additive fit says of itself: its scope, why it has a gap, and notes."""

from collections.abc import Sequence

from leastloss._classes.additive.fitted import FittedAdditive
from leastloss._classes.additive.settings import AdditiveSettings
from leastloss._errors import counted, listed, quoted
from leastloss._schema.columns import Schema

_LARGE_LOG_ODDS = 15.0


def scope_of(spec: AdditiveSettings, fitted: FittedAdditive, schema: Schema) -> str:
    pairs = f" and {counted(len(fitted.pairs), 'pair')}" * bool(fitted.pairs)
    directions = ", whose terms keep the stated directions" * bool(spec.monotone)
    return (
        f"every additive model of {spec.shapes}, of any size, on the chosen cuts of "
        f"{counted(len(schema.features), 'column')}{pairs}{directions}"
    )


def caveat_for(schema: Schema, dropped: int, doubtful: Sequence[int]) -> str:
    if doubtful:
        names = listed(schema.features[at].name for at in doubtful)
        return f"With no penalty, rounding hides the best shapes for {names}."
    if dropped:
        return (
            f"To keep it small, pruning dropped {counted(dropped, 'weak term')} of the best model."
        )
    return "There are too many terms, or the numbers span too many digits, to close the gap."


def notes_on(fitted: FittedAdditive, schema: Schema) -> list[str]:
    notes = []
    for axis in fitted.axes:
        if (
            not axis.is_ordered
            and axis.shares[-2] > 0.2
            and len(schema.features[axis.column].levels) > 20
        ):
            notes.append(
                f"{axis.shares[-2]:.0%} of the rows have a value of "
                f"{quoted(schema.features[axis.column].name)} "
                "that is too rare for a term of its own. Those values are taken as one."
            )
    separating = {
        schema.features[at].name
        for score in fitted.scores
        for shape in score.shapes
        for at in shape.columns
        if not fitted.l1
        and (score.code is not None or score.link == "log")
        and max(abs(one.coefficient) for one in shape.terms) > _LARGE_LOG_ODDS
    }
    if separating and fitted.scores[0].code is None:
        notes.append(
            f"Some ranges of {listed(sorted(separating))} seem to hold only zeros, so their "
            "factors have no best value above 0. A penalty prevents that."
        )
    elif separating:
        notes.append(
            f"Some ranges of {listed(sorted(separating))} seem to separate the classes, "
            "so their terms have no finite best value and their probabilities are too sure. A "
            "penalty prevents that."
        )
    return notes
