"""The usual kinds of model, side by side on the same folds."""

import time
from dataclasses import dataclass
from typing import Any

from leastloss._budget import Budget
from leastloss._cautions.columns import deciding_column_notes, row_number_notes
from leastloss._classes.constant import Constant
from leastloss._classes.linear.spec import Linear
from leastloss._classes.tree.spec import Tree
from leastloss._data.dataset import Dataset
from leastloss._display import summary, words
from leastloss._errors import InputError
from leastloss._evaluation.folds import Folds
from leastloss._evaluation.scoring import decided
from leastloss._evaluation.totals import standard_error
from leastloss._evaluation.trials import Candidate, fold_notes
from leastloss._losses import NAMED, Criterion
from leastloss._losses.base import Form
from leastloss._optimizers import Greedy
from leastloss._selection.select import Selection, candidates_of, range_up_to, selected, settings_of


@dataclass(frozen=True)
class Entry:
    name: str
    selection: Selection
    training_loss: float
    seconds: float


@dataclass(frozen=True)
class Comparison:
    entries: list[Entry]  # The constant first.
    loss: Criterion
    rows: int
    warnings: list[str]
    notes: list[str]

    @property
    def best(self) -> Entry:
        """The constant, unless some model clearly beats it."""
        clear = [entry for entry in self.entries if entry.selection.held_out._beats_the_constant]
        return min(clear or self.entries[:1], key=lambda entry: entry.selection.held_out.loss)

    @property
    def verdict(self) -> str:
        best = self.best
        if best is self.entries[0]:
            return (
                "Nothing beats the constant on held-out rows: no model found a pattern that "
                "holds up."
            )
        close = [
            entry.name
            for entry in self.entries[1:]
            if entry is not best and self._within_noise(entry, best)
        ]
        rest = (
            f" The {' and the '.join(close)} {'is' if len(close) == 1 else 'are'} within noise of "
            "it."
            if close
            else ""
        )
        return f"The {best.name} has the lowest held-out {self.loss.title}.{rest}"

    def _within_noise(self, one: Entry, other: Entry) -> bool:
        ours, theirs = one.selection.held_out, other.selection.held_out
        if self.loss.is_maximum or ours._totals.rows != theirs._totals.rows:
            return False
        difference = ours._scored.costs[self.loss.name][0] - theirs._scored.costs[self.loss.name][0]
        return ours.loss - theirs.loss <= 2 * (
            standard_error(
                difference, ours._scored.weights, ours._scored.units, ours._scored.counts_copies
            )
            or 0
        )

    def table_rows(self) -> list[list[str]]:
        rows = [["model", "size", "training", "proved", "held out", "standard error", "time"]]
        for entry in self.entries:
            held_out, model = entry.selection.held_out, entry.selection.best
            training, loss, error = (
                "" if value is None else words.loss_value(self.loss.name, value)
                for value in (entry.training_loss, held_out.loss, held_out.standard_error)
            )
            proved = "yes" if model.certificate.optimal else "no"
            rows.append(
                [
                    entry.name,
                    summary.size_of(model._record),
                    training,
                    proved,
                    loss,
                    error,
                    f"{entry.seconds:.1f} s",
                ]
            )
        return rows

    def __str__(self) -> str:
        method = self.entries[-1].selection.held_out._method
        title = (
            f"{self.loss.title.capitalize()} for "
            f"{summary.targets_of(self.entries[0].selection.best._record)}, {method}:"
        )
        settings = [
            f"{entry.name}: {settings_of(entry.selection.model_class)}"
            for entry in self.entries[1:]
        ]
        remarks = [
            words.wrapped(words.safe(text))
            for text in (self.verdict, *(f"Warning: {one}" for one in self.warnings))
        ]
        return "\n\n".join(
            [
                f"{words.safe(title)}\n{words.aligned(self.table_rows(), left=2)}",
                "\n".join(settings),
                *remarks,
            ]
        )

    def describe(self) -> dict[str, Any]:
        models = [
            {
                "name": entry.name,
                "size": summary.size_of(entry.selection.best._record),
                "training_loss": entry.training_loss,
                "held_out_loss": entry.selection.held_out.loss,
                "standard_error": entry.selection.held_out.standard_error,
                "seconds": entry.seconds,
                "model": entry.selection.best.describe(),
                "certificate": entry.selection.best.certificate,
            }
            for entry in self.entries
        ]
        return {
            "rows": self.rows, "loss": self.loss.name, "models": models, "best": self.best.name,
            "verdict": self.verdict, "warnings": self.warnings, "notes": self.notes,
        }  # fmt: skip


def compared(
    data: Dataset, loss: Criterion, tree: Tree, choose_size: bool, folds: Folds, budget: Budget
) -> Comparison:
    trees = range_up_to(tree, data, loss) if choose_size else [tree]
    smooth = NAMED["log"] if loss.form is Form.DECISIONS else loss
    contenders = {
        "constant": (0.1, [Candidate(Constant(), loss, None)]),
        "greedy tree": (0.25, candidates_of(trees, loss, Greedy())),
        "exact tree": (0.6, candidates_of(trees, loss, None)),
        "linear model": (1.0, candidates_of(range_up_to(Linear(), data, smooth)[1:], smooth, None)),
    }
    warnings, entries = deciding_column_notes(data, range(len(data.features))), []
    notes = [*data.notes, *row_number_notes(data), *fold_notes(data, folds.manner, 0, 0)]
    for name, (share, candidates) in contenders.items():
        started = time.monotonic()
        try:
            selection = selected(data, candidates, loss, folds, budget.stage(share).from_now())
        except InputError as error:
            if name != "linear model":
                raise
            notes.append(f"Left out the linear model. {error}")
            continue
        if not isinstance(selection, Selection) or budget.interrupted:
            raise KeyboardInterrupt
        predictions = selection.best._record.model.predict(
            data.features, len(data), with_shares=True
        )
        if candidates[0].loss != loss:
            predictions = decided(loss, data, predictions)
            notes.append(
                "The linear model is fitted and proved under log loss, and then takes the "
                "cheapest decision."
            )
        training_loss = loss.mean_and_total(
            loss.row_costs(data.targets, predictions), data.weights
        )[0]
        entries.append(Entry(name, selection, training_loss, time.monotonic() - started))
        notes += [
            f"{name.capitalize()}: {note}" for note in selection.held_out.notes if note not in notes
        ]
    return Comparison(entries, loss, len(data), warnings, notes)
