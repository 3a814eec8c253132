"""The sentences under a linear model's equation, on how to read it and its standard errors."""

from collections.abc import Iterable, Sequence

from leastloss._classes.linear.equations import Equation, LinearEquations
from leastloss._classes.linear.hazard_tests import verdict_of_tests
from leastloss._classes.linear.labels import term_label
from leastloss._display import words
from leastloss._errors import counted, joined
from leastloss._schema.columns import Schema

_FEW_GROUPS = 20


def explanations(model: LinearEquations, schema: Schema) -> list[str]:
    sentences = []
    if model.output != "number":
        where = "at 0 and above" if schema.targets[0].event_code else "above 0"
        two = all(len(column.levels) == 2 for column in schema.targets)
        where += "" if schema.offset is None else ", once the offset is added"
        sentences.append(
            f"That class is predicted {where}."
            if two
            else "The class with the largest score is predicted."
        )
    if model.link == "identity" and any(term.is_condition(schema) for term in model.terms):
        sentences.append("[...] is 1 where it holds, and otherwise 0.")
    used = set(model.used_columns())
    references = [
        f"{words.safe(schema.features[at].name)} = {words.level(schema.features[at], code)}"
        for at, code in model.references(schema).items()
        if at in used
    ]
    if references:
        sentences.append(f"Categories are compared with {joined(references, len(references))}.")
    if any(term.kind == "level" for term in model.terms):
        factor = "hazard ratio" if model.is_cox else "factor"
        effect = "adds 0" if model.link == "identity" else f"has a {factor} of 1"
        what = "category or band" if any(one.cuts for one in schema.features) else "category"
        sentences.append(f"A category with no term {effect}.")
        sentences.append(f"So does a missing {what}, unless it has a term of its own.")
    if model.averaged:
        names = joined([words.safe(schema.features[at].name) for at in model.averaged])
        sentences.append(f"In {names}, such a value gets the column's training mean instead.")
    if model.ratio_name == "odds ratio":
        sentences.append("An odds ratio is for a rise of 1 in its term.")
    if model.is_cox:
        sentences.append(
            "A hazard ratio multiplies the rate of the event at every time. The baseline hazard "
            "takes the place of an intercept."
        )
    sentences += _missing_number_sentences(model, schema)
    for at, count in model.pool_sizes(schema).items():
        sentences.append(
            f"The {count:,} rare levels of {words.safe(schema.features[at].name)} are pooled, and "
            "have no term."
        )
    if model.prior:
        sentences.append(
            f"A weak normal prior shrinks {_labels(model, model.prior.terms, schema)}, where "
            "separation leaves the rows with no limit to set, and so no interval."
        )
    if model.hazard_tests:
        sentences.append(verdict_of_tests(model.hazard_tests, schema))
    return sentences + _steering_sentences(model, schema) + _error_sentences(model, schema)


def _missing_number_sentences(model: LinearEquations, schema: Schema) -> list[str]:
    """What stands in for a missing value in the columns of bands, and in those with one slope."""
    sentences, used, columns = [], set(model.used_columns()), schema.features
    with_gaps = {one.column for one in model.terms if one.kind == "missing"}
    based = used.intersection(model.references(schema)).difference(with_gaps, model.averaged)
    if banded := [words.safe(columns[at].name) for at in sorted(based) if columns[at].cuts]:
        sentences.append(f"A missing value of {' or '.join(banded)} gets the base band.")
    slopes = [one for one in model.terms if one.kind in ("value", "rank") and one.column in used]
    if not slopes:
        return sentences
    kinds = {columns[one.column].kind for one in slopes}
    nouns = {
        "number": "number without bands" if any(columns[at].cuts for at in used) else "number",
        "date": "date without bands" if any(columns[at].cuts for at in used) else "date",
        "ordinal": "rank",
        "boolean": "boolean",
    }
    what = " or ".join(noun for kind, noun in nouns.items() if kind in kinds)
    filled = [
        f"{words.safe(columns[one.column].name)} {words.number(one.fill)}"
        for one in slopes
        if columns[one.column].missing
    ]
    sentences.append(
        f"A missing {what} counts as its training mean{': ' if filled else ''}{joined(filled, 6)}."
    )
    if any(one.column in with_gaps for one in slopes):
        sentences.append('Any "is missing" term applies as well.')
    return sentences


def _steering_sentences(model: LinearEquations, schema: Schema) -> list[str]:
    sentences = []
    if any(one.fixed is not None for one in model.terms):
        sentences.append("A fixed value was given, and the others were fitted around it.")
    if any(one.empty_bands for one in model.totals):
        sentences.append("An empty band had no training rows, and counts as its nearest neighbour.")
    if any(one.kind == "pair" for one in model.terms):
        sentences.append(
            "A pair's term applies on top of its two columns' own terms, which are for the other "
            "column's base level, or its 0."
        )
    if cells := sum(one.is_empty for one in model.terms):
        sentences.append(
            f"The pairs have {counted(cells, 'combination')} with no training rows, and so no term."
        )
    scale = " in logarithms" if model.link == "log" else " in log odds" if model.ratio_name else ""
    for prior in model.credibility:
        sentences.append(
            f"The levels of {words.safe(schema.features[prior.column].name)} are shrunk towards "
            "their overall mean by credibility. The estimated standard deviation between them is "
            f"{words.number(prior.deviation)}{scale}."
        )
    if model.grouping and any(one.deviation for one in model.credibility):
        sentences.append(
            f"The standard errors do not allow for the groups of {words.safe(model.grouping[0])}, "
            "so there are no intervals."
        )
    return sentences


def _labels(model: LinearEquations, places: Iterable[int], schema: Schema) -> str:
    """The labels of the terms at these indices, as one string. The intercept's index is -1."""
    return joined(
        [term_label(model.terms[at], schema) if at >= 0 else "the intercept" for at in places], 6
    )


def _error_sentences(model: LinearEquations, schema: Schema) -> list[str]:
    equations, sentences = [one for group in model.equations for one in group], []
    if dispersions := [
        words.number(one.dispersion, 3) for one in equations if one.dispersion is not None
    ]:
        sentences.append(
            "The standard errors allow for overdispersion: they are scaled by Pearson's estimate "
            f"of the dispersion, {joined(dispersions)}."
        )
    if not any(one.robust_errors for one in equations):
        return sentences
    intervals = ", and the intervals," if model.ratio_name and model.has_robust_intervals else ""
    if model.grouping is None:
        sentences.append(
            f"The robust standard errors{intervals} assume only that the rows are independent."
        )
    else:
        name, count = model.grouping
        sentences.append(
            f"The robust standard errors{intervals} allow for related rows within each of the "
            f"{count:,} groups of {words.safe(name)}."
            + (" That is too few to trust them." if count < _FEW_GROUPS else "")
        )
    if model.weighted:
        sentences.append(
            "With weights, both kinds of standard error are robust."
            if model.has_probabilities or model.is_cox
            else "The others take a row's variance to be inversely proportional to its weight."
        )
    if model.ratio_name and not intervals and (understated := _understated(equations)):
        sentences.append(
            f"For {_labels(model, understated, schema)}, the robust error is over twice the one "
            "that the interval uses, so the interval is too narrow. Quote the robust error."
        )
    units = "rows" if model.grouping is None else "groups"
    withheld = {
        at - 1
        for one in equations
        for at, robust in enumerate(one.robust_errors)
        if robust is None and one.standard_errors[at] is not None
    }
    if withheld:
        sentences.append(
            f"Too few {units} inform {_labels(model, sorted(withheld), schema)} for a robust "
            f"standard error{' or an interval' if intervals else ''}."
        )
    if few := sorted({at - 1 for one in equations for at, _ in one.multiples}):
        effect = "the intervals are widened" if intervals else "the robust errors may be too small"
        sentences.append(f"Few {units} inform {_labels(model, few, schema)}, so {effect} there.")
    return sentences


def _understated(equations: Sequence[Equation]) -> list[int]:
    """The terms whose robust standard error is over twice the model's own."""
    pairs = (
        pair
        for one in equations
        for pair in enumerate(zip(one.standard_errors[1:], one.robust_errors[1:], strict=False))
    )
    return sorted({at for at, (own, robust) in pairs if own and robust and robust > 2 * own})
