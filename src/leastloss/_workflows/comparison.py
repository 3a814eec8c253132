"""What `compare` returns."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from html import escape
from typing import Any

from leastloss._classes.steering import restrictions_of, without_restriction
from leastloss._display import words
from leastloss._display.html import table_html
from leastloss._display.section_text import sections_html, sections_text
from leastloss._display.sections import Section
from leastloss._errors import InputError, joined
from leastloss._losses.base import Criterion
from leastloss._messages import Note, described_notes, worded
from leastloss._metrics import wording
from leastloss._metrics.evaluation import Evaluation
from leastloss._metrics.fairness import disparities
from leastloss._metrics.fairness_text import disparity_sentence, ratio_text
from leastloss._metrics.measures import Measure
from leastloss._metrics.tables import metric_text, shows_metrics
from leastloss._model import summary
from leastloss._model.model import Model
from leastloss._workflows import prices
from leastloss._workflows.comparison_entry import Entry
from leastloss._workflows.differences import difference, difference_in_auc
from leastloss._workflows.prices import Price
from leastloss._workflows.rival_optimizers import optimizer_sentences
from leastloss._workflows.selection import Selection

_ByName = dict[str, Measure]


def _restricts(one: Selection, other: Selection) -> bool:
    """Whether the first class is the second, with more restrictions."""
    model_class = one.model_class
    extra = set(restrictions_of(model_class)) - set(restrictions_of(other.model_class))
    for setting, name in extra:
        model_class = without_restriction(model_class, setting, name)
    return bool(extra) and model_class == other.model_class


def _hedge(gap: Measure) -> str:
    """The end of a sentence on a difference, which says if its interval holds 0."""
    is_open = gap.low is not None and gap.high is not None and gap.low <= 0 <= gap.high
    return ", which chance could explain." if gap.value and is_open else "."


@dataclass(frozen=True, repr=False)
class Comparison:
    """The outcome of `compare`. Printing it gives a table and the verdict.

    Attributes
    ----------
    results : dict of Evaluation
        Each candidate's held-out figures, by name.
    models : dict of Model
        Each candidate fitted to all the rows, by name.
    differences : dict
        Each other model's held-out loss less the reference's, row by row, as `difference` and the
        `low` and `high` of its 95% interval. Below 0 is better. The reference is the formula, or
        else the best model. Where both have an AUC, there are also `auc_difference`, `auc_low` and
        `auc_high`, by DeLong's method. There, above 0 is better.
    restrictions : dict
        For each candidate that is another with more in `fixed`, `keep` or `monotone`, the price of
        that, as in `Alternatives.restrictions`.
    warnings : list of Note
        Columns that seem to give the answer away.
    notes : list of Note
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
    warnings: list[Note]
    notes: list[Note]
    # The names of the candidates that Ctrl-C cut off.
    _unfinished: list[str] = field(default_factory=list)

    @property
    def results(self) -> dict[str, Evaluation]:
        """Each candidate's held-out figures, by name."""
        return {entry.name: entry.selection.held_out for entry in self._entries}

    @property
    def models(self) -> dict[str, Model]:
        """Each candidate fitted to all the rows, by name."""
        return {entry.name: entry.selection.best for entry in self._entries}

    @property
    def differences(self) -> dict[str, dict[str, float | None]]:
        """Each model's paired differences from the first formula or else the best, by name."""
        found = {
            name: {"difference": one.value, "low": one.low, "high": one.high}
            for name, one in self._differences.items()
        }
        for name, one in self._auc_differences.items():
            found[name] |= {"auc_difference": one.value, "auc_low": one.low, "auc_high": one.high}
        return found

    @property
    def restrictions(self) -> dict[str, dict[str, Any]]:
        """The price of each restricted candidate, by name."""
        return {name: one.describe() for name, one in self._prices.items()}

    @cached_property
    def _prices(self) -> dict[str, Price]:
        """Each restricted candidate, beside the least restricted one of the same class."""
        found = {}
        for entry in self._entries:
            own = entry.selection
            alike = (one.selection for one in self._entries if one.optimizer == entry.optimizer)
            freer = [one for one in alike if _restricts(own, one)]
            if freer:
                free = min(freer, key=lambda one: len(restrictions_of(one.model_class)))
                change = difference(own.held_out, free.held_out)
                found[entry.name] = Price(own.best.certificate, free.best, change)
        return found

    @cached_property
    def _formula(self) -> Entry | None:
        return next((entry for entry in self._entries if entry.is_written), None)

    @property
    def _reference(self) -> Entry:
        return self._formula or self._best

    def _paired(self, find: Callable[[Evaluation, Evaluation], Measure | None]) -> _ByName:
        reference = self._reference
        others = (one for one in self._entries if one is not reference)
        found = {
            one.name: find(one.selection.held_out, reference.selection.held_out) for one in others
        }
        return {name: one for name, one in found.items() if one is not None}

    @cached_property
    def _differences(self) -> _ByName:
        return self._paired(difference)

    @cached_property
    def _auc_differences(self) -> _ByName:
        return self._paired(difference_in_auc)

    def _findings(self) -> list[str]:
        """The sentences that follow the verdict."""
        return [*self._against_formula(), *optimizer_sentences(self._entries)]

    def _against_formula(self) -> list[str]:
        """Sentences that compare the formula with the best model, and with models of its size."""
        formula, fitted = self._formula, [one for one in self._entries[1:] if not one.is_written]
        if formula is None or not fitted:
            return []
        best = min(fitted, key=lambda entry: entry.standing)
        gap, title = self._differences[best.name], self._loss.title
        size = self._amount(abs(gap.value)).replace("%", " percentage points")
        sentence = (
            f"Beside the {formula.name}, the {best.name}'s held-out {title} is {size} "
            f"{'lower' if gap.value < 0 else 'higher'}"
            if gap.value
            else f"The {formula.name} and the {best.name} have the same held-out {title}"
        )
        sentences = [sentence + _hedge(gap)]
        if (gain := self._auc_differences.get(best.name)) and gain.value:
            sentences.append(
                f"Its AUC is {metric_text('auc', abs(gain.value))} "
                f"{'higher' if gain.value > 0 else 'lower'}{_hedge(gain)}"
            )
        for entry in (one for one in fitted if one.is_rival):
            proof = entry.selection.best.certificate
            if proof.loss_name == self._loss.name and (proof.lower_bound or proof.optimal):
                sentences.append(
                    f"On these rows the {formula.name} has {self._amount(formula.training_loss)}, "
                    f"and nothing is below {self._amount(proof.lower_bound)} among {proof.scope}."
                )
        return sentences

    def _amount(self, value: float) -> str:
        return words.loss_value(self._loss.name, value)

    def _difference_rows(self) -> list[list[str]]:
        signed = partial(prices.signed, self._loss.name)
        reference, aucs = words.safe(self._reference.name), self._auc_differences
        rows = [[f"held out, less the {reference}'s", "difference", "95% interval"]]
        rows[0] += ["in AUC", "95% interval"] if aucs else []
        for name, one in self._differences.items():
            rows.append([words.safe(name), *prices.measure_cells(one, signed)])
            rows[-1] += prices.measure_cells(aucs.get(name), "{:+.3f}".format) if aucs else []
        return rows if rows[1:] else []

    @property
    def _best(self) -> Entry:
        """The entry of least held-out loss, or the constant if none clearly beats that."""
        clear = [
            entry for entry in self._entries if entry.selection.held_out._figures.beats_constant
        ]
        return min(clear or self._entries[:1], key=lambda entry: entry.standing)

    @property
    def verdict(self) -> str:
        """A sentence on which candidate did best, and which are within noise of it."""
        if not self._unfinished:
            return self._finding()
        stopped = f"Interrupted, with these unfinished: {joined(self._unfinished)}."
        return f"{stopped} {self._finding()}" if self._entries[1:] else stopped

    def _finding(self) -> str:
        best = self._best
        if best is self._entries[0]:
            baseline = words.baseline(best.selection.held_out._schema)
            if self._unfinished:
                return f"So far, nothing beats {baseline} on held-out rows."
            return (
                f"Nothing beats {baseline} on held-out rows: no model found a pattern that "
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
        low = difference(one.selection.held_out, other.selection.held_out).low
        return low is not None and low <= 0

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"

    def _repr_html_(self) -> str:
        paired = table_html(self._difference_rows()) if self._differences else ""
        paired += table_html(prices.price_rows(self._prices)) if self._prices else ""
        paired += sections_html(self._protected_sections())
        text = escape(" ".join([self.verdict, *self._findings()]))
        return f"<div>{table_html(self._table_rows(), 2)}{paired}<p>{text}</p></div>"

    def _table_rows(self) -> list[list[str]]:
        is_survival = self._entries[0].selection.held_out._schema.survival is not None
        key, title = ("concordance", "concordance") if is_survival else ("auc", "AUC")
        rows = [
            ["model", "size", "training", "proved", "held out", "standard error", title, "time"]
        ]
        for entry in self._entries:
            held_out, model = entry.selection.held_out, entry.selection.best
            training, loss, error = (
                "" if value is None else words.loss_value(self._loss.name, value)
                for value in (entry.training_loss, held_out.loss, held_out.standard_error)
            )
            proved = "yes" if model.certificate.optimal else "no"
            if model.certificate.optimal and model._record.surrogate:
                proved = f"for {model.certificate.loss_name}"
            proved = "" if model._record.model.plain_claim else proved
            metrics = (
                held_out._figures.metrics[0] if shows_metrics(held_out._schema.targets[0]) else {}
            )
            rows.append(
                [
                    words.safe(entry.name),
                    model._record.model.size_text(),
                    training,
                    proved,
                    loss,
                    error,
                    metric_text(key, own.value) if (own := metrics.get(key)) else "",
                    f"{entry.seconds:.1f} s",
                ]
            )
        has_auc = any(row[-2] for row in rows[1:])
        return rows if has_auc else [[*row[:-2], row[-1]] for row in rows]

    def _disparity_sections(self) -> list[Section]:
        """Each model's held-out disparity by each protected column, if there are any."""
        try:
            found = {name: disparities(one.fairness) for name, one in self.results.items()}
        except InputError:  # The best model's own figures say why, if they were asked for.
            return []
        has_ratios = bool(self._best.selection.held_out._schema.targets[0].levels)
        said = ratio_text if has_ratios else words.number
        names = list(dict.fromkeys(name for own in found.values() for name in own))
        rows = [
            [words.safe(model), *(said(own[name]) if name in own else "" for name in names)]
            for model, own in found.items()
        ]
        heading = ["model", *map(words.safe, names)]
        return (
            [Section(text=disparity_sentence(has_ratios), table=[heading, *rows])] if names else []
        )

    def _sections(self) -> list[Section]:
        text = f"{self.verdict} The rest of this page describes the {self._best.name}."
        return [
            Section(text=text, table=self._table_rows(), text_columns=2),
            Section(text=" ".join(self._findings()), table=self._difference_rows()),
            *prices.price_sections(self._prices),
            *self._disparity_sections(),
            *(Section(warning=worded(one)) for one in self.warnings),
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
            for text in (
                " ".join([self.verdict, *self._findings()]),
                *(worded("Warning: ", one) for one in self.warnings),
            )
        ]
        table = f"{words.safe(title)}\n{words.aligned(self._table_rows(), left=2)}"
        if self._entries[0].selection.held_out._schema.survival:
            table += "\nThis loss grows with the number of rows, so compare it only down a column."
        paired = words.aligned(self._difference_rows())
        by_group = [
            f"{words.safe(entry.name)}:\n{words.aligned(wording.group_rows(entry.selection.held_out))}"
            for entry in self._entries
            if entry.selection.held_out.groups and (entry.is_written or entry is self._best)
        ]
        code = "\n".join(map(words.safe, settings))
        priced = prices.price_text(self._prices)
        parts = table, code, paired, priced, *by_group, sections_text(self._protected_sections())
        return "\n\n".join(filter(None, [*parts, *remarks]))

    def _protected_sections(self) -> list[Section]:
        """Every model's disparities, and the best one's figures by group."""
        own = self._best.selection.held_out._fairness_sections()
        title = f"The {words.safe(self._best.name)}, by protected group"
        return [
            *self._disparity_sections(),
            *(replace(one, title=one.title and title) for one in own),
        ]

    def describe(self) -> dict[str, Any]:
        """The comparison as plain data, ready for JSON."""
        models = [
            {
                "name": entry.name,
                "size": entry.selection.best._record.model.size_text(),
                "optimizer": entry.selection.best._record.optimizer,
                "training_loss": entry.training_loss,
                "held_out_loss": entry.selection.held_out.loss,
                "standard_error": entry.selection.held_out.standard_error,
                "metrics": entry.selection.held_out.metrics,
                "seconds": entry.seconds,
                "model": entry.selection.best.describe(),
                "certificate": asdict(entry.selection.best.certificate),
                **entry.selection.held_out._described_fairness(with_proxies=entry is self._best),
            }
            for entry in self._entries
        ]
        return {
            "rows": self._rows, "loss": self._loss.name, "models": models, "best": self._best.name,
            "verdict": self.verdict, "differences": self.differences,
            **described_notes(self.warnings, "warning"), **described_notes(self.notes),
            "restrictions": self.restrictions, "unfinished": self._unfinished,
        }  # fmt: skip
