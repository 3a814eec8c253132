"""Checks that a loaded linear model is consistent with itself and with its schema."""

import math
from collections.abc import Sequence

from leastloss._classes.linear.equations import LinearEquations
from leastloss._classes.linear.relations import are_places
from leastloss._classes.linear.terms import LinearTerm
from leastloss._errors import require
from leastloss._losses.links import LINKS
from leastloss._schema.columns import Schema


def check_model(model: LinearEquations, schema: Schema, class_counts: Sequence[int]) -> None:
    require(
        [len(group) for group in model.equations] == [count or 1 for count in class_counts],
        "the equations do not match the targets",
    )
    require(
        (model.output == "number") == (not any(class_counts)), "the output does not match the loss"
    )
    for equation in (one for group in model.equations for one in group):
        require(
            len(equation.coefficients) == len(model.terms),
            "the coefficients do not match the terms",
        )
        require(
            {len(equation.standard_errors), len(equation.robust_errors)}
            <= {0, len(model.terms) + 1},
            "the standard errors do not match the terms",
        )
    for term in model.terms:
        _check_term(term, schema)
    codes = [(one.column, code) for one in model.terms if one.kind == "level" for code in one.codes]
    require(
        len({one.key for one in model.terms}) == len(model.terms) and len(set(codes)) == len(codes),
        "a term is repeated",
    )
    if model.path:
        require(len(model.terms) == 1, "only a line on one column has a path of gradient descent")
        model.path.check()
    _check_regularization(model, schema)
    _check_steering(model, schema)
    _check_hazards(model, schema)


def _check_term(term: LinearTerm, schema: Schema) -> None:
    unsuited = "a term does not suit its column"
    require(0 <= term.column < len(schema.features), "a term names no column")
    require(term.kind != "step" and not term.rise, unsuited)
    require(not term.also or term.kind == "level", unsuited)
    if term.kind == "pair":
        require(
            len(term.parts) == len(set(term.columns)) == 2
            and term.columns[0] == term.column
            and all(one.kind in ("value", "rank", "level") for one in term.parts),
            "a pair does not join two columns",
        )
        for part in term.parts:
            _check_term(part, schema)
        return
    column = schema.features[term.column]
    suits = term.kind == "missing" or column.has_levels == (term.kind != "value")
    places = term.codes if column.has_levels else (term.origin,)
    require(suits and all(map(column.holds, places)) and term.unit > 0, unsuited)
    require((term.unit != 1 or term.origin == 0) and not term.parts and not term.is_empty, unsuited)
    require(max(term.codes) - min(term.codes) == len(term.also), "a term's bands are not adjacent")


def _check_regularization(model: LinearEquations, schema: Schema) -> None:
    categories = {at for at, one in enumerate(schema.features) if one.kind == "category"}
    require(categories.issuperset(model.pooled), "a pooled column holds no categories")
    relations = list(model.relations)
    if prior := model.prior:
        relations += filter(None, [prior.direction])
        require(
            len(prior.terms) == len(prior.deviations)
            and are_places(prior.terms, model.terms)
            and all(one > 0 for one in prior.deviations),
            "the prior does not match the terms",
        )
    require(all(one.fits(model.terms) for one in relations), "a relation does not match the terms")


def _check_hazards(model: LinearEquations, schema: Schema) -> None:
    require(
        model.is_cox == (schema.survival is not None) and (model.link == "log" or not model.is_cox),
        "its hazard ratios do not match its target",
    )
    tested = [one.columns for one in model.hazard_tests]
    require(
        (model.is_cox or not tested)
        and len(set(tested)) == len(tested)
        and {(), *(one.columns for one in model.terms)}.issuperset(tested)
        and all(one.is_possible for one in model.hazard_tests),
        "its tests of proportional hazards are impossible",
    )


def _check_steering(model: LinearEquations, schema: Schema) -> None:
    for records in (model.totals, model.credibility):
        columns = [one.column for one in records]
        require(
            columns == sorted(set(columns) & set(range(len(schema.features))))
            and all(one.suits(schema.features[one.column]) for one in records),
            "the figures by level do not match the columns",
        )
    has_levels = {
        one.column for one in model.terms if one.kind == "level" and one.fixed is not None
    }
    require(
        list(model.averaged) == sorted(has_levels & set(model.averaged)), "a column is not fixed"
    )
    fixed = [(at, one.fixed) for at, one in enumerate(model.terms) if one.fixed is not None]
    if not fixed and not model.credibility:
        return
    shown = list(model.shown(0, schema.targets[0]).values())
    require(len(shown) == len(model.equations) == 1, "its steering needs one equation")
    for at, value in fixed:
        require(
            (value > 0 or model.link != "log")
            and math.isclose(
                shown[0].coefficients[at], LINKS[model.link].score(value), rel_tol=1e-12
            ),
            "a fixed value differs from its coefficient",
        )
