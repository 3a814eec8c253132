"""Sets out a fitted linear model for the check of its optimality conditions."""

from functools import partial

import numpy as np
from scipy import sparse

from leastloss._arrays import Floats, Ints
from leastloss._classes.directions import directions_of, orientation_of
from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.linear.settings import LinearSettings
from leastloss._classes.linear.terms import Term, terms_for
from leastloss._classes.optimality import Directions, Penalties, lowest_along
from leastloss._data.dataset import Dataset
from leastloss._losses.base import Criterion


def lowest_objective_nearby(
    fitted: FittedLinear, model_class: LinearSettings, loss: Criterion, data: Dataset
) -> float | None:
    penalties = []
    if model_class._is_penalized or model_class.monotone:
        spreads = np.append(0.0, spreads_of(fitted, model_class, data))
        directions = directions_of(model_class.monotone, data.schema)
        wanted = [0, *(directions.get(one.column, 0) * one.slope for one in fitted.terms)]
        for column, equations in zip(data.schema.targets, fitted.equations, strict=True):
            at = np.array([(one.intercept, *one.coefficients) for one in equations])
            if len(at) > 2 and not model_class._is_penalized:
                at -= at[column.event_code]
            codes = range(len(at)) if len(at) > 1 else [None]
            signs = np.outer([orientation_of(column, code) for code in codes], wanted) * 1.0
            l1, l2 = model_class.l1 * spreads, model_class.l2 * spreads**2
            penalties.append(Penalties(l1, l2, at, signs if directions else None))
    return lowest_along(
        fitted, data, loss, partial(_directions, fitted, model_class, data), penalties
    )


def spreads_of(fitted: FittedLinear, model_class: LinearSettings, data: Dataset) -> Floats:
    """What scales each term's penalty."""
    columns, shares = _columns(fitted.terms, data).tocsc(), data.weights / data.total_weight
    spreads = []
    for at in range(len(fitted.terms)):
        rows, values = (
            one[columns.indptr[at] : columns.indptr[at + 1]]
            for one in (columns.indices, columns.data)
        )
        held = shares[rows]
        rest = 1 - held.sum() if held.sum() < 0.9 else np.delete(shares, rows).sum()
        values, held = np.append(values, 0.0), np.append(held, rest)
        for _ in range(2 * model_class.intercept):  # The second mends the first's rounding.
            values = values - held @ values
        size = np.abs(values).max() or 1.0
        spreads.append(size * np.sqrt(held @ (values / size) ** 2))
    return np.array(spreads)


def _directions(fitted: FittedLinear, model_class: LinearSettings, data: Dataset) -> Directions:
    rows = len(data)
    if model_class._is_penalized or model_class.monotone:
        constant = sparse.csr_array(np.full((rows, 1), float(model_class.intercept)))
        values = sparse.hstack([constant, _columns(fitted.terms, data)], format="csr")
        return Directions(values, 0 * values)
    # From the table and not from the model, which may have left some out.
    terms = terms_for(data, model_class.intercept, {})
    categories = {term.column for term in terms if term.kind == "level"}
    groups = [_levels(data.features[column]) for column in sorted(categories)]
    groups += [np.zeros(rows, np.intp)] * model_class.intercept
    numbers = [one.of(data.features[one.column]) for one in terms if one.column not in categories]
    return Directions.spanning(numbers, groups, rows)


def _levels(values: Floats) -> Ints:
    """Each row's level plus 1, or 0 where it is missing."""
    return np.nan_to_num(values + 1).astype(np.intp)


def _columns(terms: tuple[Term, ...], data: Dataset) -> sparse.csr_array:
    places: dict[int, dict[int, int]] = {}
    entries = [(np.zeros(0), np.zeros(0, np.intp), np.zeros(0, np.intp))]
    for at, term in enumerate(terms):
        if term.kind == "level":
            places.setdefault(term.column, {})[term.code + 1] = at
        else:
            entries.append(
                (term.of(data.features[term.column]), np.arange(len(data)), np.full(len(data), at))
            )
    for column, place_of in places.items():
        found = np.array([place_of.get(one, -1) for one in _levels(data.features[column]).tolist()])
        hits = np.flatnonzero(found >= 0)
        entries.append((np.ones(len(hits)), hits, found[hits]))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (rows, columns)), (len(data), len(terms)))
