"""The result of scoring a model."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from leastloss._classes.hypothesis import Hypothesis
from leastloss._display import words
from leastloss._display.html import table_html
from leastloss._errors import counted
from leastloss._losses.deviance import ZERO_FLOOR
from leastloss._losses.log import PROBABILITY_FLOOR
from leastloss._metrics.figures import Figures
from leastloss._metrics.scoring import Scored
from leastloss._metrics.totals import Totals
from leastloss._schema.columns import Schema, by_target

_MOST_CLASSES_SHOWN = 12
UNSEEN_CLASS = "(never seen)"


class Evaluation:
    """A model's losses on some rows, each beside that of the best constant for its training rows.

    Attributes
    ----------
    rows : int
        The number of rows that were scored.
    loss_name : str
        The main loss.
    loss, baseline_loss : float
        Its value for the model, and for the constant.
    standard_error : float or None
        That of `loss`, from the draw of the scored rows. None for a maximum, or for one row.
    losses : dict
        Those three figures for every loss that suits the target, by name.
    confusion : dict or None
        For classes, the weight of rows as `{actual: {predicted: weight}}`.
    log_likelihood : float or None
        For a model that gives probabilities.
    zero_probability_rows : int
        The rows whose class or count was given probability 0, which is scored as 1e-15.
    notes : list of str
        What a careful user should know about these figures.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> ll.evaluate(model, table)
    <Evaluation: zero_one 0, best constant 0.5>
    """

    def __init__(
        self,
        figures: Figures,
        schema: Schema,
        scored: Scored | None = None,
        fits: Sequence[Hypothesis] = (),
    ) -> None:
        self._figures, self._schema, self._scored, self._fits = figures, schema, scored, fits
        self.notes, self.rows = list(figures.notes), figures.rows
        self.losses: dict[str, dict[str, Any]] = {
            name: {key: getattr(one, key) for key in ("loss", "standard_error", "baseline_loss")}
            for name, one in figures.losses.items()
        }
        self.loss_name, main = next(iter(figures.losses.items()))
        self.loss, self.baseline_loss = main.loss, main.baseline_loss
        self.standard_error = main.standard_error
        self._confusions = [self._confusion(index) for index in range(len(schema.targets))]
        self.confusion = by_target(schema, self._confusions) if any(self._confusions) else None
        self.log_likelihood = figures.log_likelihood
        self.zero_probability_rows = figures.zero_probability_rows

    @classmethod
    def _of(
        cls,
        scored: Scored,
        schema: Schema,
        method: str,
        notes: Sequence[str],
        fits: Sequence[Hypothesis] = (),
        totals: Totals | None = None,  # Where `scored` holds only a sample of the rows.
    ) -> "Evaluation":
        figures = Figures.of(scored, totals or Totals.of(scored), method, fits)
        evaluation = cls(figures, schema, scored, fits)
        evaluation.notes += notes
        if evaluation._is_worse and figures.counts_only_mistakes:
            evaluation.notes.append(
                "A linear model that counts only its mistakes follows chance in the rows near its "
                "boundary, and here did worse than the constant. Fit it under log loss "
                "(loss='log'); compare shows what the cheapest decisions from that model cost."
            )
        return evaluation

    @property
    def likelihood(self) -> str | None:
        """The likelihood as text, such as "3.1e-4512", since a float would underflow."""
        if self.log_likelihood is None:
            return None
        if not math.isfinite(self.log_likelihood):
            return "0"
        exponent, rest = divmod(self.log_likelihood / math.log(10), 1)
        if exponent >= -3:
            return f"{math.exp(self.log_likelihood):.3g}"
        mantissa, _, carry = f"{10**rest:.1e}".partition("e")
        return f"{mantissa}e{int(exponent) + int(carry)}"

    def describe(self) -> dict[str, Any]:
        """Everything as plain data, ready for JSON."""
        names = (
            "rows", "loss_name", "loss", "standard_error", "baseline_loss", "losses", "confusion",
            "log_likelihood", "likelihood", "zero_probability_rows", "notes",
        )  # fmt: skip
        described = {"method": self._figures.method} | {name: getattr(self, name) for name in names}
        return described | {"confusion": _with_text_keys(self.confusion)}

    def __repr__(self) -> str:
        return (
            f"<Evaluation: {self.loss_name} {self.loss:.6g}, best constant "
            f"{self.baseline_loss:.6g}>"
        )

    def __str__(self) -> str:
        parts = [words.aligned(self._loss_rows())]
        if remarks := self._remarks():
            parts[0] += "\n" + words.wrapped(" ".join(remarks))
        parts += [words.aligned(rows) for rows in self._confusion_rows()]
        return f"{self._title()}:\n" + "\n\n".join(parts)

    def _repr_html_(self) -> str:
        remarks, confusions = " ".join(self._remarks()), map(table_html, self._confusion_rows())
        return (
            f"<div><p><b>{escape(self._title())}</b></p>{table_html(self._loss_rows())}"
            f"<p>{escape(remarks)}</p>{''.join(confusions)}</div>"
        )

    def _title(self) -> str:
        method, copies = self._figures.method, self._figures.copies
        rows = (
            f"{counted(copies, 'row')} as the weights count them"
            if copies
            else counted(self.rows, "row")
        )
        return f"{words.safe(method[0].upper() + method[1:])}, {rows}"

    def _sentence(self) -> str:
        """The main loss beside the constant's, in words."""
        name, error = self.loss_name, self.standard_error
        own, constant = (words.loss_value(name, one) for one in (self.loss, self.baseline_loss))
        if error:
            own += f", give or take {words.loss_value(name, float(f'{2 * error:.2g}'))}"
        if name == "squared" and not self.confusion:
            own += (
                f", so a typical error (its square root) is {words.number(abs(self.loss) ** 0.5)}"
            )
        return (
            f"{self._title()}: the {words.safe(self._figures.losses[name].title)} is {own}. Always "
            f"giving the best single answer gets {constant}. {self._verdict}"
        ).rstrip()

    @property
    def _is_worse(self) -> bool:
        return self.loss > self.baseline_loss * (1 + 1e-9)

    @property
    def _verdict(self) -> str:
        """A sentence, unless the model is clearly better than the constant."""
        if not self._is_worse:
            return (
                ""
                if self._figures.beats_constant
                else "On these rows the model is not clearly better than the constant."
            )
        noise = self._figures.gain_error
        hedge = ", though chance could explain that" * (self.loss - self.baseline_loss < 2 * noise)
        advice = " Try it under log loss." * self._figures.counts_only_mistakes
        return f"On these rows the model is worse than the constant{hedge}.{advice}"

    def _loss_rows(self) -> list[list[str]]:
        rows = [["", "model", "standard error", "best constant"]]
        for name, figures in self.losses.items():
            is_brier = name == "squared" and all(
                len(column.levels) == 2 for column in self._schema.targets
            )
            values = [figures[key] for key in ("loss", "standard_error", "baseline_loss")]
            title = "Brier score" if is_brier else words.safe(self._figures.losses[name].title)
            rows.append(
                [
                    title,
                    *("" if value is None else words.loss_value(name, value) for value in values),
                ]
            )
        return rows

    def _remarks(self) -> list[str]:
        remarks = [self._verdict] if self._verdict else []
        if self.log_likelihood is not None:
            remarks.append(
                f"Log-likelihood {words.number(self.log_likelihood)}, likelihood {self.likelihood}."
            )
        if self.zero_probability_rows and self.log_likelihood is None:
            remarks.append(
                f"Exactly 0 was predicted for {counted(self.zero_probability_rows, 'row')} with "
                f"more, and was scored as {ZERO_FLOOR:g} of the actual; smoothing avoids that."
            )
        elif self.zero_probability_rows:
            remarks.append(
                "Probability zero was given to the class of "
                f"{counted(self.zero_probability_rows, 'row')}, "
                f"and was scored as {PROBABILITY_FLOOR:g}; smoothing avoids that."
            )
        return remarks

    def _confusion(self, index: int) -> dict[Any, dict[Any, float]] | None:
        table, labels = (
            np.array(self._figures.confusions[index]),
            self._schema.targets[index].levels,
        )
        if not labels:
            return None
        rows = (
            table.astype(np.int64) if np.all(table % 1 == 0) and table.max() < 2**53 else table
        ).tolist()
        actual = (*labels, UNSEEN_CLASS) if any(rows[-1]) else labels
        return {
            label: dict(zip(labels, row, strict=True))
            for label, row in zip(actual, rows, strict=False)
        }

    def _confusion_rows(self) -> list[list[list[str]]]:
        tables = []
        for column, confusion in zip(self._schema.targets, self._confusions, strict=True):
            if confusion and len(column.levels) <= _MOST_CLASSES_SHOWN:
                labels = [
                    *(words.level(column, code) for code in range(len(column.levels))),
                    UNSEEN_CLASS,
                ]
                corner = f"{words.safe(column.name)}: actual ↓ predicted →"
                counts = [
                    [label, *map(words.number, row.values())]
                    for label, row in zip(labels, confusion.values(), strict=False)
                ]
                tables.append([[corner, *labels[:-1]], *counts])
        return tables


def _with_text_keys(value: Any) -> Any:
    return (
        {str(key): _with_text_keys(one) for key, one in value.items()}
        if isinstance(value, dict)
        else value
    )
