"""What `stability` returns."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median_low
from typing import Any

import numpy as np
import polars as pl

from leastloss._display import words
from leastloss._display.section_text import sections_html, sections_text
from leastloss._display.sections import Chart, Section
from leastloss._errors import counted
from leastloss._messages import Note, described_notes, worded
from leastloss._metrics.tables import metric_text, metric_title, shows_metrics
from leastloss._model.model import Model
from leastloss._workflows.refits import figures_of, kind_of

_MOST_COLUMNS = 30
_NOT_SHOWN = (
    "ks",
    "calibration_intercept",
    "calibration_in_the_large",
    "precision",
    "baseline_brier",
)
_OF_DECISIONS = ("sensitivity", "specificity")
_FROM_0_TO_1 = (
    *_OF_DECISIONS, "precision", "average_precision", "auc", "concordance", "ks", "brier",
    "baseline_brier", "zero_one",
)  # fmt: skip
# The values that a figure can take. A loss is here by its own name, if it has an upper end.
_RANGES = dict.fromkeys(_FROM_0_TO_1, (0.0, 1.0)) | {
    **dict.fromkeys(("loss", "rmse", "actual_over_expected"), (0.0, math.inf)),
    "gini": (-1.0, 1.0),
    "r_squared": (-math.inf, 1.0),
}


@dataclass(frozen=True, repr=False)
class Stability:
    """The outcome of `stability`. Printing it gives the tables, and `report` and `plot` take it.

    Attributes
    ----------
    model : Model
        The model whose procedure was repeated.
    repeats, failed : int
        The refits that the figures rest on, and the resamples that could not be fitted.
    columns : dict
        For each feature, the share of the refits that use it, highest first.
    kinds : dict
        For each kind of model, the share of the refits that are of it.
    terms : list of int
        The size of each refit.
    apparent, optimism, corrected : dict
        For the "loss" and each metric: the model's figure on its training rows; the mean of a
        refit's figure on its resample less that on the training rows; and their difference,
        kept within the values that the figure can take.
    predictions : polars.DataFrame
        For each row of the table: the model's `prediction`, the `low` and `high` of the middle 95%
        of the refits' predictions, their `mean_absolute_change`, and for classes the `flip_rate`,
        the share that decide otherwise. For classes the prediction is the event's probability.
    change : dict
        Over all the rows: the `mean_absolute_change`, any `flip_rate`, and the `low` and `high`
        between which 95% of the changes lie.
    notes : list of Note
        What a careful user should know about the refits.

    Examples
    --------
    >>> table = {"x": list(range(40)), "y": ["no"] * 20 + ["yes"] * 20}
    >>> ll.stability(ll.fit(table, "y", ll.Tree(max_depth=1)), table, repeats=5).kinds
    {'tree': 1.0}
    """

    model: Model
    repeats: int
    failed: int
    columns: dict[str, float]
    kinds: dict[str, float]
    terms: list[int]
    apparent: dict[str, float]
    optimism: dict[str, float]
    predictions: pl.DataFrame
    change: dict[str, float]
    notes: list[Note]
    _units: str  # What was resampled, such as "the rows".
    _steps: list[str]  # What each refit chose again, such as "size".

    @property
    def corrected(self) -> dict[str, float]:
        """The optimism-corrected figures, each clipped to the values that its metric can take."""
        is_rate = self.model._judging_loss.name == "zero_one"
        ranges = _RANGES | {"loss": _RANGES["zero_one" if is_rate else "loss"]}
        found = {}
        for name, optimism in self.optimism.items():
            low, high = ranges.get(name, (-math.inf, math.inf))
            found[name] = min(max(self.apparent[name] - optimism, low), high)
        return found

    def describe(self) -> dict[str, Any]:
        """The figures as plain data, ready for JSON. Those by row are left out."""
        names = (
            "repeats", "failed", "columns", "kinds", "terms", "change", "apparent", "optimism",
            "corrected",
        )  # fmt: skip
        described = {name: getattr(self, name) for name in names}
        return described | {"loss": self.model._judging_loss.name} | described_notes(self.notes)

    def __repr__(self) -> str:
        return f"<Stability: {counted(self.repeats, 'refit')}, {self.failed:,} failed>"

    def __str__(self) -> str:
        return sections_text(self._sections())

    def _repr_html_(self) -> str:
        return f"<div>{sections_html(self._sections())}</div>"

    def _sections(self, charts: Sequence[Chart] = ()) -> list[Section]:
        lead = Section(title="Stability on resamples", text=self._introduction())
        if not self.repeats:
            return [lead]
        optimism = (
            "The optimism is how much a refit's figure on its own resample exceeds that on the "
            "training table, on average. The corrected figure is the apparent one less that, kept "
            "within its range. It still flatters a model that fits its rows almost exactly."
        )
        return [
            lead,
            Section(text=optimism, table=self._optimism_rows()),
            Section(text=self._on_changes(), charts=charts),
            Section(text=self._on_sizes(), table=self._kind_rows()),
            Section(table=self._column_rows(), text_columns=2),
        ]

    def _drawn_sections(self) -> list[Section]:
        from leastloss._render import stability_charts  # It brings Matplotlib with it.

        if not self.repeats:
            return self._sections()
        charts = [stability_charts.instability(self.predictions, self._subject, self._is_share)]
        if self.columns:
            charts.append(stability_charts.column_shares(self.columns, self._used))
        return self._sections(charts)

    def _introduction(self) -> str:
        chosen = (
            f", with its {' and '.join(self._steps)} chosen again each time" if self._steps else ""
        )
        lead = (
            f"The model was refitted to {counted(self.repeats, 'bootstrap resample')} of "
            f"{self._units}{chosen}."
        )
        # These bear on how to read every figure, so they are said here too.
        codes = "no_procedure", "refits_failed", "refits_skipped"
        remarks = [worded(one) for one in self.notes if one.code in codes]
        return " ".join([lead, *remarks] if self.repeats else ["No refit was finished.", *remarks])

    def _optimism_rows(self) -> list[list[str]]:
        loss, held_out = self.model._judging_loss, self.model.held_out
        unseen = figures_of(held_out) if held_out and held_out.loss_name == loss.name else {}
        rows = [["", "apparent", "optimism", "corrected", *["cross-validated"] * bool(unseen)]]
        # Sensitivity and specificity would be at a cut-off of 0.5, unless the user chose one.
        decides = self.model.cutoff is not None or loss.name in ("zero_one", "costs")
        hidden = _NOT_SHOWN if decides else (*_NOT_SHOWN, *_OF_DECISIONS)
        for name, corrected in self.corrected.items():
            if name in hidden or (name == "gini" and "auc" in self.optimism):
                continue
            said = (
                partial(words.loss_value, loss.name)
                if name == "loss"
                else partial(metric_text, name)
            )
            cells = [said(self.apparent[name]), _signed(said, self.optimism[name]), said(corrected)]
            if unseen:
                cells.append(said(unseen[name]) if name in unseen else "")
            rows.append([words.safe(loss.title) if name == "loss" else metric_title(name), *cells])
        return rows

    @property
    def _is_share(self) -> bool:
        """Whether the predictions are probabilities or risks."""
        schema = self.model._record.schema
        has_classes = self.model._loss.reading == "classes" or len(schema.targets[0].levels) == 2
        return has_classes or schema.survival is not None

    @property
    def _subject(self) -> str:
        schema = self.model._record.schema
        column = schema.targets[0]
        if schema.survival is not None:
            return words.risk_of(schema)
        if not self._is_share:
            return f"predicted {words.safe(column.name)}"
        event = words.level(column, column.event_code)
        return f"probability of {event if shows_metrics(column) else 'its predicted class'}"

    @property
    def _used(self) -> set[str]:
        record = self.model._record
        return {record.schema.features[at].name for at in record.model.used_columns()}

    def _on_changes(self) -> str:
        def said(change: float) -> str:
            return words.number(100 * change if self._is_share else change, 3)

        mean, unit = self.change["mean_absolute_change"], " percentage points" * self._is_share
        ends = " and ".join(_signed(said, self.change[end]) for end in ("low", "high"))
        text = (
            f"From the model to a refit, one row's {self._subject} moves by {said(mean)}{unit} on "
            f"average, and 95% of the changes lie between {ends}."
        )
        if "flip_rate" in self.change:
            text += f" Its decision flips {words.percent(self.change['flip_rate'])} of the time."
        return text

    def _on_sizes(self) -> str:
        low, high = min(self.terms), max(self.terms)
        own = self.model._record.model.term_count
        if low == high:
            return f"The model has {counted(own, 'term')}, and every refit has {low:,}."
        return (
            f"The model has {counted(own, 'term')}. The refits have {low:,} to {high:,}, with a "
            f"median of {median_low(self.terms):,}."
        )

    def _kind_rows(self) -> list[list[str]]:
        if list(self.kinds) == [own := kind_of(self.model)] and "kind" not in self._steps:
            return []
        shares = Counter(self.kinds | {own: self.kinds.get(own, 0.0)}).most_common()
        rows = [
            [kind + " (the model's)" * (kind == own), words.percent(one)] for kind, one in shares
        ]
        return [["kind", "refits"], *rows]

    def _column_rows(self) -> list[list[str]]:
        used = self._used
        names = [name for name, share in self.columns.items() if share or name in used]
        shown = [name for at, name in enumerate(names) if at < _MOST_COLUMNS or name in used]
        rows = [
            [words.safe(name), "yes" if name in used else "no", words.percent(self.columns[name])]
            for name in shown
        ]
        if rest := [share for name, share in self.columns.items() if name not in shown]:
            most = f"up to {words.percent(max(rest))}" if np.any(rest) else "0%"
            rows.append([counted(len(rest), "other column"), "no", most])
        return [["column", "in the model", "refits that use it"], *rows] if rows else []


def _signed(said: Any, value: float) -> str:
    return f"{'-' if value < 0 else '+'}{said(abs(value))}"
