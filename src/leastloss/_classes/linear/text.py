"""Writes a linear model as text: its equations, and how to read them."""

from collections.abc import Iterable, Sequence

import numpy as np

from leastloss._arrays import Floats
from leastloss._classes.linear.equations import Equation, LinearEquations, Ratio
from leastloss._classes.linear.hazard_tests import verdict_of_tests
from leastloss._classes.linear.table import Entry, entries_of
from leastloss._classes.linear.terms import LinearTerm
from leastloss._display import words
from leastloss._errors import counted, joined
from leastloss._schema.columns import Column, Schema

_MOST_LINES = 60
_MOST_CREDIBLE_LINES = 12  # For each column with credibility.
_TERMS_SHOWN = 3
_FEW_GROUPS = 20


def term_label(term: LinearTerm, schema: Schema) -> str:
    if term.kind == "pair":
        return " × ".join(term_label(one, schema) for one in term.parts)
    column = schema.features[term.column]
    name = words.safe(column.name)
    if term.kind == "missing":
        return f"[{name} is missing]"
    if term.kind == "level" or column.kind == "boolean":
        return f"[{name} = {words.level(column, term.code if term.kind == 'level' else 1)}]"
    if column.kind == "date":
        return f"{name} (days since {column.spell(term.origin)})"
    return f"{name} (rank from 0)" if term.kind == "rank" else name


def subject(model: LinearEquations, column: Column, label: str) -> str:
    """The left-hand side of one equation, such as "log odds of default = yes"."""
    name = words.safe(column.name)
    if model.is_cox:
        return "log of the relative hazard"
    if model.output == "number":
        if len(column.levels) == 2:
            return f"[{name} = {words.level(column, 1)}]"
        name = f"rank of {name}" if column.has_levels else name
        return name if model.link == "identity" else f"{model.link} of {name}"
    measure = "log odds" if model.has_probabilities and len(column.levels) == 2 else "score"
    return f"{measure} of {name} = {words.safe(label)}"


def equation_subject(model: LinearEquations, schema: Schema, column: Column, label: str) -> str:
    """What one equation gives as it is printed: under a log link, the rate and not its log."""
    name = words.rate_of(schema, column) if model.link == "log" else subject(model, column, label)
    return name if schema.offset is None else f"{name} before the offset"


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


def linear_text(model: LinearEquations, schema: Schema, whole: bool = False) -> str:
    parts = []
    for target, column in enumerate(schema.targets):
        for label, equation in model.shown(target, column).items():
            title = equation_subject(model, schema, column, label)
            if model.link == "log":
                title += (
                    ", as a product of hazard ratios"
                    if model.is_cox
                    else ", as a base times factors"
                )
            parts.append(f"{title}:\n{_lines(model, equation, schema, whole)}")
    return "\n\n".join([*parts, words.wrapped(" ".join(explanations(model, schema)))]).rstrip()


def _printed(
    model: LinearEquations, equation: Equation, schema: Schema, whole: bool
) -> tuple[list[Entry], int]:
    """The entries to print, and the number of terms that are left out to keep the text short."""
    values, terms = equation.coefficients, model.terms
    places = sorted(
        (at for at, one in enumerate(terms) if values[at] or one.fixed is not None),
        key=lambda at: -abs(values[at]) * terms[at].standard_deviation,
    )
    count = len(places)
    if not whole:
        for prior in model.credibility:
            rest = set(
                [at for at in places if terms[at].column == prior.column][_MOST_CREDIBLE_LINES:]
            )
            places = [at for at in places if at not in rest]
        del places[_MOST_LINES:]
    shown, columns = set(places), {terms[at].column for at in places if terms[at].kind == "level"}

    def is_printed(entry: Entry) -> bool:
        if entry.place in shown:
            return True
        # A band that has the base's number is printed too, so that the bands have no holes.
        is_listed = entry.place is None or schema.features[entry.term.column].is_binned
        is_level = entry.term.kind == "level" and entry.term.column in columns
        return is_listed and is_level and not entry.number(values)

    return list(filter(is_printed, entries_of(model, schema))), count - len(places)


def _lines(model: LinearEquations, equation: Equation, schema: Schema, whole: bool) -> str:
    entries, hidden = _printed(model, equation, schema, whole)
    values = [equation.intercept, *(one.number(equation.coefficients) for one in entries)]
    numbers = [words.number(one, 6) for one in values]
    errors = _error_columns(equation, entries)
    ratios = _ratio_columns(model, equation, entries) if model.ratio_name else []
    if model.link == "log":
        labels = ["", "  base", *(f"  × {_occasion(one.term, schema)}" for one in entries)]
        columns = [labels, *ratios, ["log", *numbers], *errors]
    else:
        for at, entry in enumerate(entries, 1):
            numbers[at] = numbers[at] if entry.term.fixed is None else _as_given(entry.term.fixed)
        sums = [f"  - {one[1:]}" if one[0] == "-" else f"  + {one}" for one in numbers]
        labels = ["", "", *(f"× {term_label(one.term, schema)}" for one in entries)]
        columns = [["", *sums], labels, *errors, *([one[0], "", *one[2:]] for one in ratios)]
    rows = [row for row in zip(*columns, strict=True) if any(row)]
    if model.is_cox:
        del rows[1]  # The intercept's.
        if not entries:
            return "  1 for every row"
    more = f"\n  ... and {hidden:,} terms of smaller effect; {words.SHOW_ALL}"
    return words.aligned(rows, left=len(columns)) + (more if hidden else "")


def _as_given(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def _error_columns(equation: Equation, entries: Sequence[Entry]) -> list[list[str]]:
    """The columns of standard errors. The first says why an entry that is not fitted has none."""
    columns = [
        [
            title,
            *(
                "" if error is None else f"± {words.number(error, 3)}"
                for error in (own[0], *(one.error(own) for one in entries))
            ),
        ]
        for title, own in (
            ("standard error", equation.standard_errors),
            ("robust", equation.robust_errors),
        )
        if own
    ]
    marks = {"base": "base level", "fixed": "fixed", "empty": "empty band"}
    for at, entry in enumerate(entries, 2):
        if entry.status in marks:
            columns = columns or [[""] * (len(entries) + 2)]
            columns[0][at] = marks[entry.status]
    return columns


def _occasion(term: LinearTerm, schema: Schema) -> str:
    conditions = [term_label(one, schema)[1:-1] for one in term.factors if one.is_condition(schema)]
    numbers = [term_label(one, schema) for one in term.factors if not one.is_condition(schema)]
    clauses = ("for each 1 of ", " × ".join(numbers)), ("if ", " and ".join(conditions))
    return ", ".join(start + rest for start, rest in clauses if rest)


def _ratio_columns(
    model: LinearEquations, equation: Equation, entries: Sequence[Entry]
) -> list[list[str]]:
    all_ratios = model.ratios(equation)
    ratios = [all_ratios[0], *(one.ratio(all_ratios) for one in entries)]
    values = [words.factor(one.ratio) for one in ratios]
    # With no prior, a missing standard error means that the ratio is not identified, so hide it.
    errors = () if model.link == "log" or model.prior else equation.standard_errors
    for at, entry in enumerate(entries, 1):
        is_estimate = entry.status == "fitted" and entry.number(equation.coefficients)
        if entry.term.fixed is not None and model.link == "log":
            values[at] = _as_given(entry.term.fixed)
        elif errors and is_estimate and entry.error(errors) is None:
            values[at] = ""
    columns = [[model.ratio_name, *values]]
    intervals = list(map(_interval_text, ratios))
    return [*columns, ["95% interval", *intervals]] if any(intervals) else columns


def _interval_text(ratio: Ratio) -> str:
    """The interval's ends, with enough digits to tell them apart."""
    if ratio.low is None:
        return ""
    low, high = (words.factor(end, ratio.ratio) for end in (ratio.low, ratio.high))
    for digits in range(4, 9):
        if low == high and ratio.high is not None:
            low, high = (f"{end:#.{digits}g}" for end in (ratio.low, ratio.high))
    return f"{low} to {high}"


def largest_terms(
    model: LinearEquations, schema: Schema, target: int, features: Sequence[Floats], rows: int
) -> list[str]:
    """For each row, the columns and pairs that move its score most from the average row's, as text.

    With three or more classes, the score is the predicted class's less the mean of all.
    """
    equations = model.equations[target]
    is_used = np.any([one.coefficients for group in model.equations for one in group], axis=0)
    columns = sorted({term.columns for term, one in zip(model.terms, is_used, strict=True) if one})
    places = {one: at for at, one in enumerate(columns)}

    def effects(equation: Equation) -> Floats:
        means = np.zeros(len(columns))
        for term, coefficient in zip(model.terms, equation.coefficients, strict=True):
            if coefficient:
                means[places[term.columns]] += coefficient * term.mean
        added = np.zeros((len(columns), rows))
        for own, values in model.contributions(equation, features):
            added[places[own]] += values
        added -= means[:, None]
        return added

    if len(equations) <= 2:
        added = effects(*model.shown(target, schema.targets[target]).values())
    else:
        winners = model.predict(features, rows, with_probabilities=False)[target].values
        added = sum(
            (
                effects(one) * ((winners == code) - 1 / len(equations))
                for code, one in enumerate(equations)
            ),
            np.zeros(1),
        )
    names = [" × ".join(schema.features[at].name for at in own) for own in columns]
    order = np.argsort(-np.abs(added), axis=0, kind="stable")[:_TERMS_SHOWN]

    def worded(value: float) -> str:
        if model.link == "log":
            return f"×{words.factor(Ratio.of(value, None).ratio)}"
        return f"{'+' if value >= 0 else ''}{words.number(value, 3)}"

    return [
        "; ".join(f"{names[at]} {worded(added[at, row])}" for at in order[:, row]) or "always"
        for row in range(rows)
    ]
