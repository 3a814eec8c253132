"""A fit's certificate: its loss, and a proved lower bound on that of any model in its class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from leastloss._budget import StopReason

MOST_TOLERANCE = 1e-6  # The largest gap that counts as optimal, relative to the objective.


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """A model's training loss, and a lower bound for every model in `scope`.

    Attributes
    ----------
    loss_name : str
        The loss that the other fields measure. For a tree or a risk score of a time to an event it
        is "poisson", which stands in for Cox's loss, and `scope` names the exposure. A tree's
        figures are then for its tests, with the leaf rates that the search gave them.
    loss, total_loss : float
        Its weighted mean and sum over the training rows. For worst_case, both are the maximum.
    penalty : float
        What the model's size, coefficients or smoothing add.
    objective : float
        `loss + penalty`.
    lower_bound : float
        No model in `scope` has a lower objective. It is 0 where nothing is proved.
    gap : float
        `objective - lower_bound`.
    tolerance : float
        The gap that floating-point rounding can account for. It is at most 1e-6 of the objective,
        unless every row is fitted exactly but for its own rounding.
    optimal : bool
        Whether the gap is within the tolerance.
    stopped_by : str
        "proof", "finished" (with no proof), "interrupt", or "time_limit", which also stands for the
        default work limit.
    scope : str
        The set of models that the bound covers, in words.
    proved_depth : int or None
        For an unfinished tree search: no tree this deep or less is better.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> model.certificate.stopped_by
    'proof'
    """

    loss_name: str
    loss: float
    total_loss: float
    penalty: float
    objective: float
    lower_bound: float
    gap: float
    tolerance: float
    optimal: bool
    stopped_by: StopReason
    scope: str
    proved_depth: int | None = None


@dataclass(frozen=True, kw_only=True)
class Claim:
    """The lower bound that an optimizer reports, with its scope.

    It holds no loss, which `fit` recomputes from the model's predictions.
    """

    scope: str
    lower_bound: float = 0.0
    tolerance: float = 0.0
    penalty: float = 0.0
    by_formula: bool = False  # Whether the model is a closed-form optimum, and so needs no bound.
    stopped_by: StopReason = "finished"
    proved_depth: int | None = None
    caveat: str = ""  # Why there is no proof. It is shown only if the gap exceeds the tolerance.
    # The features that separate the classes, so have no finite coefficient.
    separating: tuple[int, ...] = ()
    # For a fit with monotone constraints: the model fitted without them, and its claim.
    unconstrained: "tuple[Any, Claim] | None" = None


def certify(
    claim: Claim, loss_name: str, loss: float, total_loss: float, fits_exactly: Callable[[], bool]
) -> Certificate:
    """The certificate from an optimizer's claim and the loss recomputed from the predictions."""
    objective = loss + claim.penalty
    lower_bound = max(
        0.0, objective - claim.tolerance / 2 if claim.by_formula else claim.lower_bound
    )
    tolerance = min(claim.tolerance, MOST_TOLERANCE * objective)
    if not lower_bound <= objective + claim.tolerance:
        lower_bound = 0.0  # A bound above the model's own objective is wrong, so discard it.
    lower_bound = min(lower_bound, objective)
    if objective - lower_bound > tolerance and not claim.penalty and fits_exactly():
        lower_bound, tolerance = 0.0, objective
    optimal = objective - lower_bound <= tolerance
    return Certificate(
        loss_name=loss_name,
        loss=loss,
        total_loss=total_loss,
        penalty=claim.penalty,
        objective=objective,
        lower_bound=float(lower_bound),
        gap=float(objective - lower_bound),
        tolerance=float(tolerance),
        optimal=bool(optimal),
        stopped_by="proof" if optimal and claim.stopped_by == "finished" else claim.stopped_by,
        scope=claim.scope,
        proved_depth=None if optimal else claim.proved_depth,
    )
