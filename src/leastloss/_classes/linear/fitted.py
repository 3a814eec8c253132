"""A fitted linear model, with the ways in which it is shown."""

import itertools
import textwrap
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from leastloss._arrays import Floats
from leastloss._classes.effects import Effects
from leastloss._classes.hypothesis import FlagRule, Training
from leastloss._classes.linear import flags, recalibrating, withholding
from leastloss._classes.linear.checks import check_model
from leastloss._classes.linear.describing import described_linear
from leastloss._classes.linear.effects import linear_effects
from leastloss._classes.linear.equations import Equation, LinearEquations
from leastloss._classes.linear.hazard_tests import table_of_tests, verdict_of_tests
from leastloss._classes.linear.labels import subject, term_label
from leastloss._classes.linear.pieces import pieces_of
from leastloss._classes.linear.table import linear_table
from leastloss._classes.linear.terms import LinearTerm, columns_of, names_of
from leastloss._classes.linear.text import largest_terms, linear_text
from leastloss._classes.reasons import Reason, above_average
from leastloss._classes.recalibration import Recalibration
from leastloss._data.dataset import Dataset
from leastloss._data.encoding import encoded_features
from leastloss._display import svg, words
from leastloss._display.sections import Section
from leastloss._display.svg import dot_text
from leastloss._errors import counted, require
from leastloss._io.table import Table
from leastloss._schema.columns import Column, Schema

_MOST_TERMS_ON_A_PAGE = 1000
_MOST_ENCODED_CELLS = 2_000_000_000


class FittedLinear(LinearEquations, frozen=True, tag="linear"):
    noun: ClassVar[str] = "linear model"
    is_read_by_term: ClassVar[bool] = True

    def check(self, schema: Schema, class_counts: Sequence[int]) -> None:
        check_model(self, schema, class_counts)

    def describe(self, schema: Schema) -> dict[str, Any]:
        return described_linear(self, schema)

    def flag_rules(self) -> list[FlagRule]:
        return flags.flag_rules(self)

    def without_values(self, columns: Collection[int]) -> Self:
        return withholding.without_values(self, columns)

    @property
    def term_count(self) -> int:
        equations = (one for group in self.equations for one in group)
        return sum(int(np.count_nonzero(one.coefficients)) for one in equations)

    def recalibrated(self, change: Recalibration) -> Self:
        return recalibrating.recalibrated(self, change)

    def reasons(self, schema: Schema) -> list[Reason]:
        shown = [one for _, _, one in self._all_shown(schema)]
        if len(shown) > 1:
            return super().reasons(schema)
        pairs = zip(self.terms, shown[0].coefficients, strict=True)
        means: dict[tuple[int, ...], float] = {}
        for term, value in pairs:
            means[term.columns] = means.get(term.columns, 0.0) + value * term.mean
        # The first piece on some columns takes the mean of them all.
        terms = (
            (*piece.to_expression(schema), means.pop(piece.columns, 0.0))
            for piece in pieces_of(self.terms, shown[0].coefficients, self.averaged)
        )
        return above_average(terms, schema)

    def size_text(self) -> str:
        return counted(self.term_count, "coefficient")

    def text(self, training: Training) -> str:
        return linear_text(self, training.schema)

    def whole_text(self, training: Training) -> str:
        text = linear_text(self, training.schema, whole=True)
        if not self.hazard_tests:
            return text
        tests = words.aligned(table_of_tests(self.hazard_tests, training.schema))
        return f"{text}\n\nTests of proportional hazards:\n{textwrap.indent(tests, '  ')}"

    def explain(self, training: Training, features: Sequence[Floats], rows: int) -> list[str]:
        by_target = [
            largest_terms(self, training.schema, target, features, rows)
            for target in range(len(self.equations))
        ]
        return [" | ".join(parts) for parts in zip(*by_target, strict=True)]

    def to_table(self, training: Training) -> pl.DataFrame:
        return linear_table(self, training.schema, training.rows)

    def effects(self, schema: Schema) -> Effects:
        return linear_effects(self, schema)

    def picture(self, training: Training, title: str) -> str:
        from leastloss._classes.linear.effect_charts import coefficient_charts  # Slow to import.

        parts, top = [], 0.0
        for chart in coefficient_charts(self, training):
            parts.append(chart.svg.replace("<svg ", f'<svg y="{top:.0f}" ', 1))
            top += chart.height
        return svg.picture(720, top, title, self.text(training), parts)

    def graph(self, training: Training) -> list[str]:
        lines = [
            f"term{at} [label={dot_text(term_label(term, training.schema))}];"
            for at, term in enumerate(self.terms)
        ]
        for index, (column, label, equation) in enumerate(self._all_shown(training.schema)):
            name = subject(self, column, label)
            name += "" if self.is_cox else f"\0intercept {words.number(equation.intercept, 6)}"
            lines.append(f"sum{index} [label={dot_text(name)}, style=filled];")
            lines += [
                f'term{at} -> sum{index} [label="{words.number(value, 6)}"];'
                for at, value in enumerate(equation.coefficients)
                if value
            ]
        return lines

    def sections(
        self, training: Training, title: str, sample: Dataset | None, lower_bound: float
    ) -> list[Section]:
        # Imported late: Matplotlib is slow to load.
        from leastloss._classes.linear import charts
        from leastloss._classes.linear.descent_charts import descent_charts
        from leastloss._classes.linear.effect_charts import coefficient_charts, level_charts
        from leastloss._display.charts import is_for_figure

        drawn = coefficient_charts(self, training)
        if is_for_figure():  # A page has these numbers in its equation.
            drawn += level_charts(self, training)
        if sample is not None and not self.is_cox:  # A censored time has no such residual.
            drawn += charts.residual_charts(self, training.schema, sample)
        text = self.text(training)
        whole = linear_text(self, training.schema, len(self.terms) <= _MOST_TERMS_ON_A_PAGE)
        sections = [
            Section(charts=drawn + descent_charts(self, training.schema, lower_bound)),
            Section(title="As an equation", code=text),
        ]
        if self.hazard_tests:
            sections.append(
                Section(
                    title="Proportional hazards",
                    text="Each test asks whether a column's hazard ratios change with time. "
                    + verdict_of_tests(self.hazard_tests, training.schema),
                    table=table_of_tests(self.hazard_tests, training.schema),
                )
            )
        if whole != text:
            sections.append(Section(title="The whole equation", code=whole, is_appendix=True))
        return sections

    def encoded(self, schema: Schema, table: Table, signs: bool, one_hot: bool) -> pl.DataFrame:
        terms = [
            one
            for one in self.terms
            if not any(schema.features[at].is_withheld for at in one.columns)
        ]
        if one_hot:
            terms = [
                term
                for _, own in itertools.groupby(terms, lambda one: one.columns)
                for term in _every_level(list(own), schema)
            ]
        require(
            len(terms) * table.frame.height <= _MOST_ENCODED_CELLS,
            f"The encoded table would pass the limit of {_MOST_ENCODED_CELLS:,} cells. Encode "
            "fewer rows.",
        )
        features = encoded_features(table, schema, columns_of(terms))
        columns = {}
        for name, term in zip(names_of(terms, schema), terms, strict=True):
            values, is_binary = term.on(features), term.is_condition(schema)
            if is_binary and signs:
                values = 2 * values - 1
            columns[name] = (
                values.astype(np.int8) if is_binary and np.all(values % 1 == 0) else values
            )
        return pl.DataFrame(columns)

    def _all_shown(self, schema: Schema) -> list[tuple[Column, str, Equation]]:
        """A (target, class label, equation) triple for each equation that is displayed."""
        return [
            (column, *pair)
            for target, column in enumerate(schema.targets)
            for pair in self.shown(target, column).items()
        ]


def _every_level(terms: list[LinearTerm], schema: Schema) -> list[LinearTerm]:
    """One column's terms, with one for its base level too if it holds categories or bands."""
    at, column = terms[0].column, schema.features[terms[0].column]
    if terms[0].kind == "pair" or not (column.kind == "category" or column.is_binned):
        return terms
    levels = [LinearTerm(at, "level", code) for code in range(len(column.levels))]
    return levels + [term for term in terms if term.kind == "missing"]
