"""An evaluation's summary statistics, in the form that a model file stores."""

import math
from collections.abc import Sequence

from msgspec import structs

from leastloss._classes.hypothesis import Hypothesis
from leastloss._errors import require
from leastloss._messages import Note
from leastloss._metrics.chance import is_beyond_chance
from leastloss._metrics.measures import Measure
from leastloss._metrics.scoring import FoldedBy, Scored
from leastloss._metrics.survival_metrics import FollowUpFigures
from leastloss._metrics.totals import Totals
from leastloss._schema.columns import Record, Schema


class LossFigures(Record, frozen=True):
    """One loss's value for the model and for the best constant."""

    title: str
    loss: float
    standard_error: float | None
    baseline_loss: float
    total: float | None = None


class Figures(Record, frozen=True):
    """The losses, confusion matrices and metrics of one evaluation, without its rows."""

    method: str  # Such as "held out by 5-fold cross-validation".
    rows: int
    copies: int | None  # The total of the frequency weights, if there are any.
    losses: dict[str, LossFigures]  # By name, with the main loss first.
    gain_error: float  # The standard error of the row-by-row gain over the constant.
    beats_constant: bool
    confusions: list[list[list[float]]]  # By target, actual class and predicted class.
    log_likelihood: float | None = None
    zero_probability_rows: int = 0
    counts_only_mistakes: bool = False  # Whether the folds' models gave no probabilities.
    notes: tuple[Note, ...] = ()
    metrics: tuple[dict[str, Measure | None], ...] = ()  # For each target, the metrics by name.
    # The first target's actual and expected total, for events or counts.
    totals: tuple[float, ...] = ()
    # The nominal level of the prediction intervals, if they were checked.
    coverage: float | None = None
    folded_by: FoldedBy = None  # If set, rows were ranked only against others of their fold.
    follow_up: FollowUpFigures | None = None  # For a time to an event.

    @classmethod
    def of(
        cls,
        scored: Scored,
        totals: Totals,
        method: str,
        fits: Sequence[Hypothesis],
        coverage: float | None,
    ) -> "Figures":
        """The statistics that follow from `totals`.

        `scored` holds the same rows or a sample of them, and `fits` the models of any folds.
        """
        own, constant, difference = next(iter(totals.means.values()))
        gain, noise = constant.value * (1 - 1e-9) - own.value, difference.standard_error or 0.0
        log = totals.means["log"][0] if "log" in totals.means else None
        is_count, first = next(iter(totals.losses.values())).link == "log", totals.outcomes[0]
        counted = first.residuals if is_count else first.ranking
        # The exposure alone explains most of the rows' totals, so R squared would flatter.
        withheld = {} if scored.targets[0].exposure is None else {"r_squared": None}
        return cls(
            method,
            # Cross-validation splits a row's copies between folds, so count copies there.
            totals.copies if fits else totals.rows,
            None if scored.rows.copies is None else totals.copies,
            {
                name: LossFigures(
                    totals.losses[name].title,
                    one.value,
                    one.standard_error,
                    base.value,
                    one.value * one.weight,
                )
                for name, (one, base, _) in totals.means.items()
            },
            noise,
            bool(gain > 2 * noise or (gain > noise / 4 and is_beyond_chance(scored))),
            [table.tolist() for table in totals.confusions],
            None if log is None else 0.0 - log.value * log.weight,
            totals.ruled_out,
            any(one.counts_only_mistakes for one in fits),
            metrics=tuple(one.metrics(is_count) | withheld for one in totals.outcomes),
            totals=() if counted is None else counted.totals,
            coverage=None if first.coverage is None else coverage,
            folded_by=scored.folded_by,
            follow_up=first.follow_up,
        )

    @classmethod
    def without_target(cls, method: str, rows: int, schema: Schema) -> "Figures":
        empty = [[[0.0] * len(one.levels)] * (len(one.levels) + 1) for one in schema.targets]
        return cls(method, rows, None, {}, 0.0, False, empty)

    @property
    def are_finite(self) -> bool:
        """Whether every loss and total is finite, as JSON requires."""
        values = [structs.astuple(one)[1:] for one in self.losses.values()]
        others = (self.gain_error, self.log_likelihood, *self.totals)
        return all(math.isfinite(one or 0) for group in (*values, others) for one in group)

    def check(self, schema: Schema) -> None:
        """Raises unless loaded figures suit the model's targets."""
        sizes = [len(column.levels) for column in schema.targets]
        shapes = [[len(row) for row in table] for table in self.confusions]
        is_whole = self.method and self.losses and shapes == [[n] * (n + 1) for n in sizes]
        has_metrics = len(self.metrics) in (0, len(sizes)) and len(self.totals) in (0, 2)
        if schema.survival is not None or self.follow_up is not None:
            has_metrics = has_metrics and all((schema.survival, self.follow_up, self.metrics))
        require(is_whole and has_metrics, "its held-out figures do not match the targets")
