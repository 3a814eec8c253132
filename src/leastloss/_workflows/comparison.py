"""What `compare` returns."""

from dataclasses import asdict, dataclass
from html import escape
from typing import Any

from leastloss._display import words
from leastloss._display.html import table_html
from leastloss._display.sections import Section
from leastloss._losses.base import Criterion
from leastloss._metrics.evaluation import Evaluation
from leastloss._metrics.totals import standard_error
from leastloss._model import summary
from leastloss._model.model import Model
from leastloss._workflows.selection import Selection


@dataclass(frozen=True)
class Entry:
    name: str
    selection: Selection
    training_loss: float
    seconds: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """The outcome of `compare`. Printing it gives a table and the verdict.

    Attributes
    ----------
    results : dict of Evaluation
        Each candidate's held-out figures, by name.
    models : dict of Model
        Each candidate fitted to all the rows, by name.
    warnings : list of str
        Columns that seem to give the answer away.
    notes : list of str
        What a careful user should know about the table and the fits.

    Examples
    --------
    >>> table = {"x": list(range(40)), "y": ["no"] * 20 + ["yes"] * 20}
    >>> ll.compare(table, "y", {"stump": ll.Tree(max_depth=1)}).verdict
    'The stump has the lowest held-out error rate.'
    """

    _entries: list[Entry]  # The constant first.
    _loss: Criterion
    _rows: int
    warnings: list[str]
    notes: list[str]

    @property
    def results(self) -> dict[str, Evaluation]:
        """Each candidate's held-out figures, by name."""
        return {entry.name: entry.selection.held_out for entry in self._entries}

    @property
    def models(self) -> dict[str, Model]:
        """Each candidate fitted to all the rows, by name."""
        return {entry.name: entry.selection.best for entry in self._entries}

    @property
    def _best(self) -> Entry:
        """The constant, unless some model clearly beats it."""
        clear = [
            entry for entry in self._entries if entry.selection.held_out._figures.beats_constant
        ]
        return min(clear or self._entries[:1], key=lambda entry: entry.selection.held_out.loss)

    @property
    def verdict(self) -> str:
        """A sentence on which candidate did best, and which are within noise of it."""
        best = self._best
        if best is self._entries[0]:
            return (
                "Nothing beats the constant on held-out rows: no model found a pattern that "
                "holds up."
            )
        close = [
            entry.name
            for entry in self._entries[1:]
            if entry is not best and self._within_noise(entry, best)
        ]
        rest = (
            f" The {' and the '.join(close)} {'is' if len(close) == 1 else 'are'} within noise of "
            "it."
            if close
            else ""
        )
        return f"The {best.name} has the lowest held-out {self._loss.title}.{rest}"

    def _within_noise(self, one: Entry, other: Entry) -> bool:
        ours, theirs = one.selection.held_out, other.selection.held_out
        mine, its, name = ours._scored, theirs._scored, self._loss.name
        if self._loss.is_maximum or not (mine and its) or len(mine.weights) != len(its.weights):
            return False
        difference = mine.costs[name][0] - its.costs[name][0]
        noise = standard_error(difference, mine.weights, mine.units, mine.counts_copies)
        return ours.loss - theirs.loss <= 2 * (noise or 0)

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"

    def _repr_html_(self) -> str:
        return f"<div>{table_html(self._table_rows(), 2)}<p>{escape(self.verdict)}</p></div>"

    def _table_rows(self) -> list[list[str]]:
        rows = [["model", "size", "training", "proved", "held out", "standard error", "time"]]
        for entry in self._entries:
            held_out, model = entry.selection.held_out, entry.selection.best
            training, loss, error = (
                "" if value is None else words.loss_value(self._loss.name, value)
                for value in (entry.training_loss, held_out.loss, held_out.standard_error)
            )
            proved = "yes" if model.certificate.optimal else "no"
            rows.append(
                [
                    words.safe(entry.name),
                    model._record.model.size_text(),
                    training,
                    proved,
                    loss,
                    error,
                    f"{entry.seconds:.1f} s",
                ]
            )
        return rows

    def _sections(self) -> list[Section]:
        text = f"{self.verdict} The rest of this page describes the {self._best.name}."
        return [
            Section(text=text, table=self._table_rows(), text_columns=2),
            *(Section(warning=one) for one in self.warnings),
        ]

    def __str__(self) -> str:
        method = self._entries[-1].selection.held_out._figures.method
        title = (
            f"{self._loss.title[0].upper()}{self._loss.title[1:]} for "
            f"{summary.targets_of(self._entries[0].selection.best._record)}, {method}:"
        )
        settings = [
            f"{entry.name}: {entry.selection.model_class._as_code()}"
            for entry in self._entries[1:]
            if entry.name != entry.selection.model_class._as_code()
        ]
        remarks = [
            words.wrapped(words.safe(text))
            for text in (self.verdict, *(f"Warning: {one}" for one in self.warnings))
        ]
        table = f"{words.safe(title)}\n{words.aligned(self._table_rows(), left=2)}"
        return "\n\n".join(filter(None, [table, "\n".join(map(words.safe, settings)), *remarks]))

    def describe(self) -> dict[str, Any]:
        """The comparison as plain data, ready for JSON."""
        models = [
            {
                "name": entry.name,
                "size": entry.selection.best._record.model.size_text(),
                "training_loss": entry.training_loss,
                "held_out_loss": entry.selection.held_out.loss,
                "standard_error": entry.selection.held_out.standard_error,
                "seconds": entry.seconds,
                "model": entry.selection.best.describe(),
                "certificate": asdict(entry.selection.best.certificate),
            }
            for entry in self._entries
        ]
        return {
            "rows": self._rows, "loss": self._loss.name, "models": models, "best": self._best.name,
            "verdict": self.verdict, "warnings": self.warnings, "notes": self.notes,
        }  # fmt: skip
