"""What counts as wrong. A loss declares what it can do, and optimizers dispatch on that."""

from typing import Any

from leastloss._data.schema import Label, Record, Schema
from leastloss._errors import InputError, unknown
from leastloss._losses.base import Criterion
from leastloss._losses.custom import Custom, Loss
from leastloss._losses.decisions import Costs, Decisions
from leastloss._losses.log import Log
from leastloss._losses.pinball import Pinball, Quantile
from leastloss._losses.squared import Squared
from leastloss._losses.worst_case import WorstCase

__all__ = [
    "NAMED",
    "Costs",
    "Criterion",
    "Loss",
    "LossLike",
    "LossRecord",
    "Quantile",
    "criterion_of",
    "record_of",
    "resolve_loss",
    "suitable_losses",
]

LossLike = str | Quantile | Costs | Loss
NAMED: dict[str, Criterion] = {
    loss.name: loss for loss in (Decisions(), Pinball(), Squared(), WorstCase(), Log())
}


class LossRecord(Record, frozen=True):
    name: str
    level: float | None = None
    costs: tuple[tuple[Label, Label, float], ...] | None = None
    custom: bool = False


def resolve_loss(given: Any) -> Criterion | None:
    """None stands for "auto"."""
    if isinstance(given, Criterion):
        return given
    if isinstance(given, Quantile):
        return Pinball(given.level)
    if isinstance(given, Costs):
        return Decisions(tuple((*pair, amount) for pair, amount in given.amounts.items()))
    if isinstance(given, Loss):
        return Custom(str(given.name), given)
    if isinstance(given, type) and issubclass(given, Loss):
        raise InputError(f"Pass an instance of the loss: {given.__name__}().")
    if not isinstance(given, str) or given not in ("auto", *NAMED):
        raise unknown("loss", given, ("auto", *NAMED))
    return NAMED.get(given)


def record_of(loss: Criterion) -> LossRecord:
    return LossRecord(loss.name, **loss.settings())


def criterion_of(record: LossRecord) -> Criterion:
    if record.custom:
        return Custom(record.name, None)
    given: LossLike = record.name
    if record.level is not None:
        given = Quantile(record.level)
    elif record.costs is not None:
        given = Costs({(actual, predicted): amount for actual, predicted, amount in record.costs})
    loss = resolve_loss(given)
    if loss is None:
        raise InputError("The loss has no name.")
    return loss


def suitable_losses(own: Criterion, schema: Schema) -> dict[str, Criterion]:
    """Those by which a model trained under `own` can be judged, itself first."""
    names: tuple[str, ...]
    if all(len(column.levels) == 2 for column in schema.targets):
        names = ("zero_one", "log", "squared")
    elif own.reading == "classes":
        names = ("zero_one", "log")
    else:
        names = ("absolute", "squared", "worst_case")
    return {own.name: own} | {name: NAMED[name] for name in names if name != own.name}
