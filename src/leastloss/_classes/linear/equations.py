"""A fitted linear model, in the user's units."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Self, TypeVar

import numpy as np
from msgspec import structs

from leastloss import _expression as ex
from leastloss._arrays import NORMAL_95, Floats
from leastloss._classes.hypothesis import Hypothesis
from leastloss._classes.linear.descent_path import DescentPath
from leastloss._classes.linear.hazard_tests import HazardTest
from leastloss._classes.linear.levels import Credibility, LevelTotals
from leastloss._classes.linear.pieces import pieces_of
from leastloss._classes.linear.prior import Prior, strength_of
from leastloss._classes.linear.relations import Relation
from leastloss._classes.linear.terms import LinearTerm, columns_of
from leastloss._data.dataset import Source
from leastloss._errors import require
from leastloss._losses.base import Criterion, Predictions
from leastloss._losses.links import LINKS, LinkName
from leastloss._schema.columns import Column, Record, Schema

_BLOCK = 1 << 15
Output = Literal["number", "probabilities", "class"]


class Ratio(NamedTuple):
    """An odds, rate or hazard ratio, exp(coefficient), with its 95% interval if it has one."""

    ratio: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, coefficient: float, error: float | None, multiple: float = NORMAL_95) -> "Ratio":
        margin = math.nan if error is None else multiple * error
        ends = coefficient, coefficient - margin, coefficient + margin
        return cls(*(math.exp(one) if one < 709 else None for one in ends))


class Equation(Record, frozen=True):
    """The intercept, coefficients and standard errors of one linear score."""

    intercept: float
    coefficients: tuple[float, ...]
    # The intercept's comes first. None where a coefficient is not determined.
    standard_errors: tuple[float | None, ...] = ()
    robust_errors: tuple[float | None, ...] = ()
    dispersion: float | None = None  # Pearson's estimate, if it scales the standard errors.
    # For each robust error that rests on few rows or groups: its index, and the critical value that
    # replaces 1.96 in its 95% interval.
    multiples: tuple[tuple[int, float], ...] = ()


class LinearEquations(Hypothesis, frozen=True):
    """A linear model's terms, coefficients and predictions. `FittedLinear` adds its display."""

    terms: tuple[LinearTerm, ...]
    # By target: one equation for a number, or a score for each class. The largest score wins.
    equations: tuple[tuple[Equation, ...], ...]
    output: Output
    history: tuple[float, ...] = ()  # The objective after each pass of gradient descent.
    link: LinkName = "identity"
    grouping: tuple[str, int] | None = None  # The clustering column, and its number of groups.
    weighted: bool = False  # Whether the rows had weights, so that intervals use robust errors.
    pooled: tuple[int, ...] = ()  # The columns whose levels with no term were pooled as rare.
    prior: Prior | None = None
    relations: tuple[Relation, ...] = ()  # The linear dependencies between aliased terms.
    # The fixed columns with no base level. An unseen value there adds the training mean, and not 0.
    averaged: tuple[int, ...] = ()
    totals: tuple[LevelTotals, ...] = ()
    credibility: tuple[Credibility, ...] = ()
    # Whether it predicts relative hazards. Its intercept then only centres them, and is not shown.
    is_cox: bool = False
    hazard_tests: tuple[HazardTest, ...] = ()
    path: DescentPath | None = None  # Of gradient descent, for a line on one column.

    @property
    def has_probabilities(self) -> bool:
        return self.output == "probabilities"

    @property
    def counts_only_mistakes(self) -> bool:
        return self.output == "class"

    @property
    def has_standard_errors(self) -> bool:
        return any(one.standard_errors for group in self.equations for one in group)

    @property
    def ratio_name(self) -> str:
        """The name of exp(coefficient): "odds ratio" and the like, or "" if it has none."""
        if self.link == "log":
            return "hazard ratio" if self.is_cox else "rate ratio"
        is_odds = self.has_probabilities and all(len(group) == 2 for group in self.equations)
        return "odds ratio" if is_odds else ""

    @property
    def group_column(self) -> str | None:
        return self.grouping[0] if self.grouping else None

    @property
    def has_robust_intervals(self) -> bool:
        # Credibility already takes weights as inverse variances, and gives no robust errors.
        is_mixed = any(one.deviation for one in self.credibility)
        return (self.weighted and not is_mixed) or self.grouping is not None

    def interval_errors(self, equation: Equation) -> tuple[float | None, ...]:
        """The standard errors that intervals rest on: robust ones, under groups or weights."""
        errors = equation.robust_errors if self.has_robust_intervals else equation.standard_errors
        return errors or (None,) * (len(self.terms) + 1)

    def ratios(self, equation: Equation) -> list[Ratio]:
        """The odds, rate or hazard ratios with their intervals, the intercept's first."""
        values = (equation.intercept, *equation.coefficients)
        ratios = list(
            map(Ratio.of, values, self.interval_errors(equation), self.multiples(equation))
        )
        for at, term in enumerate(self.terms, 1):
            if term.fixed is not None and self.link == "log":  # exp(log(1.1)) may not be 1.1.
                ratios[at] = Ratio(term.fixed, None, None)
        return ratios

    def multiples(self, equation: Equation) -> list[float]:
        """Each coefficient's critical value for a 95% interval, the intercept's first."""
        wider = dict(equation.multiples)
        return [wider.get(at, NORMAL_95) for at in range(len(self.terms) + 1)]

    def with_errors_of(self, other: "LinearEquations") -> Self | None:
        """A copy with another fit's errors and terms. None unless their coefficients agree."""
        if len(other.terms) != len(self.terms):
            return None
        groups = []
        for ours, theirs in zip(self.equations, other.equations, strict=True):
            group = []
            for own, new in zip(ours, theirs, strict=True):
                errors = np.array(new.standard_errors[1:] or [None] * len(self.terms), float)
                if (np.abs(np.subtract(own.coefficients, new.coefficients)) > errors / 100).any():
                    return None
                group.append(
                    structs.replace(new, intercept=own.intercept, coefficients=own.coefficients)
                )
            groups.append(tuple(group))
        return structs.replace(
            self,
            terms=other.terms,
            equations=tuple(groups),
            grouping=other.grouping,
            weighted=other.weighted,
        )

    def level_strengths(self) -> Floats:
        """For each term, what its squared coefficient adds to the mean loss under credibility."""
        strengths = {one.column: one.strength for one in self.credibility}
        return np.array([strengths.get(one.column, 0.0) for one in self.terms])

    def prior_penalty(self, data: Source, loss: Criterion) -> float:
        """What the priors add to the mean loss on these rows."""
        levels = 0.0
        if self.credibility:
            levels = float(self.level_strengths() @ np.square(self.equations[0][-1].coefficients))
        if self.prior is None:
            return levels
        return levels + sum(
            strength_of(data, loss, target)
            * self.prior.squares(np.array([one.coefficients for one in equations]))
            for target, equations in enumerate(self.equations)
        )

    def references(self, schema: Schema) -> dict[int, int]:
        """The base level of each column of categories or bands, by column index."""
        codes: dict[int, set[int]] = {}
        for term in self.terms:
            if term.kind == "level" or (
                term.kind == "rank" and schema.features[term.column].kind == "boolean"
            ):
                codes.setdefault(term.column, set()).update(
                    term.codes if term.kind == "level" else [1]
                )
        left = {at: set(range(len(schema.features[at].levels))) - own for at, own in codes.items()}
        for totals in self.totals:  # Empty bands beside the base have no term either.
            if len(others := left.get(totals.column, set())) > 1:
                others.difference_update(totals.empty_bands)
        for credibility in self.credibility:
            left.pop(credibility.column, None)
        return {
            at: min(others)
            for at, others in left.items()
            if len(others) == 1 and not schema.features[at].is_withheld
        }

    def own_levels(self, column: int) -> tuple[int, ...]:
        """The codes of a column's levels that have terms."""
        return tuple(one.code for one in self.terms if one.column == column and one.kind == "level")

    def pool_sizes(self, schema: Schema) -> dict[int, int]:
        """For each pooled column, the number of levels pooled into its reference level."""
        return {
            at: len(schema.features[at].levels) - len(self.own_levels(at)) for at in self.pooled
        }

    def used_columns(self) -> list[int]:
        every = [one.coefficients for group in self.equations for one in group]
        return sorted(columns_of(itertools.compress(self.terms, np.any(every, axis=0).tolist())))

    def contributions(
        self, equation: Equation, features: Sequence[Floats]
    ) -> Iterator[tuple[tuple[int, ...], Floats]]:
        """For each term, or column of levels: the columns that it reads, and what it adds."""
        for piece in pieces_of(self.terms, equation.coefficients, self.averaged):
            yield piece.columns, piece.on(features, True)

    def score(self, equation: Equation, features: Sequence[Floats], rows: int) -> Floats:
        total = np.full(rows, equation.intercept)
        step = _BLOCK if len(self.terms) < 200 else max(rows, 1)
        fills = False  # Skip the filling of missing values until a NaN appears.
        pieces = list(pieces_of(self.terms, equation.coefficients, self.averaged))
        for start in range(0, rows if pieces else 0, step):  # Blocks stay in the processor's cache.
            block = slice(start, start + step)
            own = [one[block] for one in features]
            while True:
                for piece in pieces:
                    total[block] += piece.on(own, fills)
                if fills or not np.isnan(total[block].min()):
                    break
                fills, total[block] = True, equation.intercept
        return total

    def predict(
        self, features: Sequence[Floats], rows: int, with_probabilities: bool
    ) -> list[Predictions]:
        predictions = []
        for equations in self.equations:
            with np.errstate(over="ignore", invalid="ignore"):
                scores = np.array([self.score(one, features, rows) for one in equations])
                scores = LINKS[self.link].prediction(scores)
            require(
                np.isfinite(scores).all(), "Some values are so large that the prediction overflows."
            )
            if self.output == "number":
                predictions.append(Predictions(scores[0]))
            else:
                predictions.append(
                    Predictions.of_scores(scores, with_probabilities and self.has_probabilities)
                )
        return predictions

    def term_sizes(self, features: Sequence[Floats], rows: int) -> list[Floats]:
        def sizes(equation: Equation) -> Floats:
            added = (np.abs(one) for _, one in self.contributions(equation, features))
            return sum(added, np.full(rows, abs(equation.intercept)))

        added = [functools.reduce(np.maximum, map(sizes, group)) for group in self.equations]
        if self.link == "identity":
            return added
        return [
            (1 + size) * one.values
            for size, one in zip(added, self.predict(features, rows, False), strict=True)
        ]

    def to_expression(self, schema: Schema) -> list[ex.Output]:
        outputs, link = [], LINKS[self.link]
        for equations in self.equations:
            scores = tuple(
                ex.Affine(
                    one.intercept,
                    tuple(
                        piece.to_expression(schema)
                        for piece in pieces_of(self.terms, one.coefficients, self.averaged)
                    ),
                )
                for one in equations
            )
            probabilities = tuple(
                ex.Softmax(scores, index) for index in range(len(scores)) if self.has_probabilities
            )
            is_number = self.output == "number"
            value = link.prediction_expression(scores[0]) if is_number else ex.Largest(scores)
            outputs.append(ex.Output(value, probabilities))
        return outputs

    def shown(self, target: int, column: Column) -> dict[str, Equation]:
        """The equations to display, by class label. For two classes, only the event's."""
        equations = self.equations[target]
        if self.output == "number":
            return {"": equations[0]}
        if len(equations) != 2:
            return {column.spell(code): one for code, one in enumerate(equations)}
        lead = equations[1]
        if column.event_code == 0:
            turned = tuple(0.0 - one for one in lead.coefficients)
            lead = structs.replace(lead, intercept=0.0 - lead.intercept, coefficients=turned)
        return {column.spell(column.event_code): lead}


M = TypeVar("M", bound=LinearEquations)
