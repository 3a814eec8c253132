"""The result of scoring a model."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from leastloss._classes.common import by_target
from leastloss._data.schema import Schema
from leastloss._display import words
from leastloss._errors import counted
from leastloss._evaluation.chance import is_beyond_chance
from leastloss._evaluation.scoring import Scored
from leastloss._evaluation.totals import Totals
from leastloss._losses.log import PROBABILITY_FLOOR
from leastloss._record import Fitted

_MOST_CLASSES_SHOWN = 12
UNSEEN_CLASS = "(never seen)"


class Evaluation:
    """A model's losses on some rows, each beside that of the best constant for the training rows.

    Attributes:
        loss_name: The main loss, which `loss`, `baseline_loss` and `standard_error` describe.
        standard_error: From the draw of the scored rows. None for a maximum, or for one row.
        losses: Those three figures for every loss that suits the target, by name.
        confusion: For classes, the weight of rows as `{actual: {predicted: weight}}`; else None.
        log_likelihood: For probabilities; else None.
        zero_probability_rows: Rows whose class was given probability 0. They count as 1e-15.
    """

    def __init__(
        self,
        scored: Scored,
        schema: Schema,
        method: str,
        notes: Sequence[str],
        fits: Sequence[Fitted] = (),
        totals: Totals | None = None,  # Where `scored` holds only a sample of the rows.
    ) -> None:
        self._scored, self._schema, self._method, self._fits = scored, schema, method, fits
        self._totals = totals = totals or Totals.of(scored)
        self.notes = list(notes)
        # Cross-validation parts the copies of a row, so there it is they that are counted.
        self.rows = totals.copies if fits else totals.rows
        self.losses: dict[str, dict[str, Any]] = {
            name: {
                "loss": own.value,
                "standard_error": own.standard_error,
                "baseline_loss": constant.value,
            }
            for name, (own, constant, _) in totals.means.items()
        }
        self.loss_name = next(iter(self.losses))
        self.loss: float = self.losses[self.loss_name]["loss"]
        self.baseline_loss: float = self.losses[self.loss_name]["baseline_loss"]
        self.standard_error: float | None = self.losses[self.loss_name]["standard_error"]
        self._confusions = [self._confusion(index) for index in range(len(scored.targets))]
        self.confusion = by_target(schema, self._confusions) if any(self._confusions) else None
        self.log_likelihood: float | None = None
        self.zero_probability_rows = 0
        if "log" in totals.losses and totals.losses["log"].needs_shares:
            self.log_likelihood = 0.0 - totals.means["log"][0].value * totals.means["log"][0].weight
            self.zero_probability_rows = totals.ruled_out
        if self._is_worse and any(not one.has_shares for one in fits):
            self.notes.append(
                "A linear model that counts only its mistakes follows chance in the rows near its "
                "boundary, and here did worse than the constant. Fit it under log loss "
                "(--loss log); compare shows what the cheapest decisions from that model cost."
            )

    @property
    def likelihood(self) -> str | None:
        """As text, such as "3.1e-4512", since a float would underflow."""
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
        described = {"method": self._method} | {name: getattr(self, name) for name in names}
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
        from leastloss._display.html import evaluation_html

        return evaluation_html(
            self._title(), self._loss_rows(), self._remarks(), self._confusion_rows()
        )

    def _title(self) -> str:
        method, copies = words.safe(self._method[0].upper() + self._method[1:]), self._totals.copies
        if not self._scored.counts_copies:
            return f"{method}, {counted(self.rows, 'row')}"
        return f"{method}, {counted(copies, 'row')} as the weights count them"

    @property
    def _is_worse(self) -> bool:
        return self.loss > self.baseline_loss * (1 + 1e-9)

    @cached_property
    def _beats_the_constant(self) -> bool:
        """By two standard errors of the row-by-row difference, or beyond what shuffling gives."""
        noise = self._totals.means[self.loss_name][2].standard_error or 0
        gain = self.baseline_loss * (1 - 1e-9) - self.loss
        return gain > 2 * noise or (gain > noise / 4 and is_beyond_chance(self._scored))

    @property
    def _verdict(self) -> str:
        """A sentence, unless the model is clearly better than the constant."""
        if not self._is_worse:
            return (
                ""
                if self._beats_the_constant
                else "On these rows the model is not clearly better than the constant."
            )
        noise = self._totals.means[self.loss_name][2].standard_error or 0
        hedge = ", though chance could explain that" * (self.loss - self.baseline_loss < 2 * noise)
        advice = " Try it under log loss." * any(not one.has_shares for one in self._fits)
        return f"On these rows the model is worse than the constant{hedge}.{advice}"

    def _loss_rows(self) -> list[list[str]]:
        rows = [["", "model", "standard error", "best constant"]]
        for name, figures in self.losses.items():
            is_brier = name == "squared" and all(
                len(column.levels) == 2 for column in self._schema.targets
            )
            values = [figures[key] for key in ("loss", "standard_error", "baseline_loss")]
            title = "Brier score" if is_brier else words.safe(self._scored.losses[name].title)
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
        if self.zero_probability_rows:
            remarks.append(
                "Probability zero was given to the class of "
                f"{counted(self.zero_probability_rows, 'row')}, "
                f"and was scored as {PROBABILITY_FLOOR:g}; smoothing avoids that."
            )
        return remarks

    def _confusion(self, index: int) -> dict[Any, dict[Any, float]] | None:
        table, labels = self._totals.confusions[index], self._schema.targets[index].levels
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
