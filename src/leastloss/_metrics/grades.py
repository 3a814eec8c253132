"""Grades of predicted risk, each with a one-sided test for more events than expected."""

import itertools
import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from leastloss._arrays import Floats, sums_by
from leastloss._errors import quoted, require
from leastloss._messages import Option, option_name
from leastloss._metrics.observations import Observations

_MOST_EVENTS = 1_000  # With more events, actual or expected, a binomial is as good as exact.
_MOST_RISKS = 500  # A grade with more distinct risks has close ones pooled for its test.
_SCHEMA = {
    "low": pl.Float64,
    "high": pl.Float64,
    "rows": pl.Int64,
    "expected": pl.Float64,
    "actual": pl.Float64,
    "p_value": pl.Float64,
}


def grade_table(observed: Observations, cuts: Any) -> pl.DataFrame:
    """A row for each grade. A prediction on a cut goes below it, as in `Bands`."""
    is_count = observed.power == 1 and not (observed.outcomes % 1).any()
    require(
        observed.kind == "event" or is_count,
        "Grades are for the probability of an event, or for whole counts under Poisson loss.",
    )
    ends = grade_ends(cuts, math.inf if is_count else 1.0, option_name("grades"))
    grades = observed.split(np.searchsorted(ends[1:-1], observed.predictions), len(ends) - 1)
    rows = [
        (low, high, one.rows, one.expected, one.actual, grade_p_value(one))
        for (low, high), one in zip(itertools.pairwise(ends), grades, strict=True)
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row").fill_nan(None)


def grade_ends(cuts: Any, top: float, what: str | Option) -> list[float]:
    """The user's cuts, checked, between 0 and `top`. `what` names the things that they divide."""
    given = list(cuts) if isinstance(cuts, Iterable) and not isinstance(cuts, str) else []
    are_numbers = given and all(isinstance(one, Real) for one in given)
    ends = [0.0, *map(float, given if are_numbers else ()), top]
    require(
        are_numbers and all(low < high for low, high in itertools.pairwise(ends)),
        "The cuts between ",
        what,
        f" must be a list of rising {'risks between 0 and 1' if top == 1 else 'rates over 0'}"
        f", such as 0.01, 0.03, 0.1; got {quoted(cuts)}.",
    )
    return ends


def grade_p_value(grade: Observations) -> float:
    """The chance of at least so many events, if each row's prediction is right."""
    from scipy import special

    if not grade.rows or math.isnan(grade.actual):
        return math.nan
    # Dividing by the design effect gives the effective numbers of events.
    effect = grade.design_effect
    actual, expected = grade.actual / effect, grade.expected / effect
    if actual == 0 or expected == 0:
        return float(actual == 0)
    if grade.kind == "rate":
        return float(special.gammainc(actual, expected))
    is_plain = np.allclose(grade.design.weights / grade.counts, effect, rtol=1e-9, atol=0)
    if is_plain and max(actual, expected) <= _MOST_EVENTS:
        return _exact_tail(grade.predictions, grade.counts, round(actual))
    # The binomial with the same mean and variance. Its tail is defined between whole numbers too.
    risk = min(float(grade.volumes @ grade.predictions**2) / grade.expected, 1.0)
    return float(special.betainc(actual, max(expected / risk - actual + 1, 1e-300), risk))


def _exact_tail(risks: Floats, counts: Floats, events: int) -> float:
    """The upper tail of the Poisson binomial distribution: a sum of unequal Bernoulli trials."""
    events -= round(float(counts[risks == 1].sum()))
    is_open = (risks > 0) & (risks < 1)
    if events <= 0 or not is_open.any():
        return float(events <= 0)
    risks, counts = risks[is_open], np.round(counts[is_open])
    distinct, codes = np.unique(risks, return_inverse=True)
    codes = codes * min(_MOST_RISKS, len(distinct)) // len(distinct)
    trials, means = sums_by(codes, counts), sums_by(codes, counts * risks)
    middle = max(events, float(means.sum()))
    most = int(middle + 12 * math.sqrt(middle)) + 30  # Larger totals add nothing to the tail.
    chances = np.ones(1)
    for size, risk in zip(trials, np.minimum(means / trials, risks.max()), strict=True):
        so_far = np.arange(min(size, most))
        ratios = np.log((size - so_far) / (so_far + 1)) + math.log(risk) - math.log1p(-risk)
        binomial = np.exp(size * math.log1p(-risk) + np.append(0, np.cumsum(ratios)))
        chances = np.convolve(chances, np.trim_zeros(binomial, "b"))[: most + 1]
    return min(float(chances[events:].sum()), 1.0)
