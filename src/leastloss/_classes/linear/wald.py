"""The 95% intervals of a linear model's coefficients, and the Wald tests that agree with them."""

import math
from typing import NamedTuple

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.linear.equations import Equation, LinearEquations

FEWEST_ROWS, ENOUGH = 1.5, 15.0  # The effective counts between which an interval is widened.


class Wald(NamedTuple):
    """How sure one coefficient is. Both are None if it has no interval."""

    margin: float | None  # Half the width of its 95% interval.
    p_value: float | None  # Two-sided, against a coefficient of 0.


def widened_multiples(counts: Floats, groups: int, is_cox: bool) -> Floats:
    """The critical values for robust errors that rest on these effective numbers of groups."""
    from scipy import special

    # Student's t, and the usual G / (G - 1) with the effective number in place of G.
    is_corrected = groups and not is_cox  # Cox's errors lack it, as in R.
    bias = counts / (counts - 1) * ((groups - 1) / groups if is_corrected else 1)
    return np.asarray(special.stdtrit(counts - 1, 0.975) * np.sqrt(bias))


def wald_tests(model: LinearEquations, equation: Equation, rows: float) -> list[Wald]:
    """Each coefficient's margin and p-value, the intercept's first, for a fit to so many rows."""
    from scipy import special

    errors = np.array(model.interval_errors(equation), float)
    multiples, freedom = np.array(model.multiples(equation)), np.full(len(errors), math.inf)
    is_least_squares = model.output == "number" and model.link == "identity"
    is_mixed = any(one.deviation for one in model.credibility)
    if is_least_squares and not (is_mixed or model.has_robust_intervals):
        freedom[:] = max(rows - np.isfinite(errors).sum(), 1)
        multiples = special.stdtrit(freedom, 0.975)
    elif equation.multiples:  # A model keeps only the critical values, so find their counts again.
        counts, places = np.geomspace(ENOUGH, FEWEST_ROWS, 2000), list(dict(equation.multiples))
        known = widened_multiples(counts, model.grouping[1] if model.grouping else 0, model.is_cox)
        freedom[places] = np.interp(multiples[places], known, counts) - 1
    margins, sizes = multiples * errors, np.abs([equation.intercept, *equation.coefficients])
    with np.errstate(all="ignore"):
        p_values = 2 * special.stdtr(freedom, -sizes / margins * special.stdtrit(freedom, 0.975))
    pairs = zip(margins.tolist(), p_values.tolist(), strict=True)
    return [Wald(*(None if math.isnan(one) else one for one in pair)) for pair in pairs]
