"""Works a recalibration into a linear model's coefficients."""

from msgspec import structs

from leastloss._classes.linear.equations import Equation, M
from leastloss._classes.recalibration import Recalibration


def recalibrated(model: M, change: Recalibration) -> M:
    """The model with a new score. Only the errors of coefficients that did not move are kept."""
    change.check_keeps_fixed(any(term.fixed is not None for term in model.terms))
    *zero, own = model.equations[0]  # Of two classes, the first has the score 0.
    shift = -change.shift if zero and change.target.event_code == 0 else change.shift
    new = Equation(
        shift + change.slope * own.intercept, tuple(change.slope * one for one in own.coefficients)
    )
    credibility = model.credibility
    if change.slope == 1:
        plain, robust = (
            one and (None, *one[1:]) for one in (own.standard_errors, own.robust_errors)
        )
        new = structs.replace(
            own, intercept=new.intercept, standard_errors=plain, robust_errors=robust
        )
    else:
        model = structs.replace(model, hazard_tests=())
        credibility = tuple(
            structs.replace(one, deviation=change.slope * one.deviation, raw=(), weights=())
            for one in credibility
        )
    return structs.replace(
        model, equations=((*zero, new),), credibility=credibility, history=(), path=None
    )
