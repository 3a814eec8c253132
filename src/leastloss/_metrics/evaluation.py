"""The result of scoring a model."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from leastloss._arrays import Floats, Ints
from leastloss._classes.cards.card import Card
from leastloss._classes.hypothesis import Hypothesis
from leastloss._errors import InputError, counted, require
from leastloss._io.table import Table
from leastloss._losses.decisions import Costs
from leastloss._messages import Note, described_notes, option
from leastloss._metrics import survival_wording, wording
from leastloss._metrics.cutoffs import chosen_cutoff
from leastloss._metrics.drift_bins import Tallies, drift_table, plain_indices
from leastloss._metrics.fairness_review import FairnessTables
from leastloss._metrics.figures import Figures, LossFigures
from leastloss._metrics.information import ColumnUse
from leastloss._metrics.measures import Measure
from leastloss._metrics.ranking import MOST_STEPS, Ranking
from leastloss._metrics.row_predictions import predictions_of
from leastloss._metrics.scoring import Scored
from leastloss._metrics.strata import Grouping
from leastloss._metrics.totals import Totals
from leastloss._schema.columns import Column, Schema, by_target

# What messages call a new table that has no file name.
ANOTHER_TABLE = "a table other than the training table"
_NOT_MEASURED = LossFigures("", math.nan, None, math.nan, math.nan)


class Evaluation(FairnessTables):
    """A model's losses on some rows, each beside that of the best constant for its training rows.

    Attributes
    ----------
    rows : int
        The number of rows that were scored.
    loss_name : str
        The main loss.
    loss, baseline_loss : float
        Its value for the model, and for the constant. They are NaN if the table has no target.
    standard_error : float or None
        That of `loss`, from the draw of the scored rows. None for a maximum, or for one row.
    losses : dict
        Those three figures for every loss that suits the target, by name.
    total_loss : float
        The weighted sum, of which `loss` is the mean.
    metrics : dict
        For an event: auc, gini, ks, average_precision, sensitivity, specificity, precision,
        calibration_slope, calibration_intercept, calibration_in_the_large and
        actual_over_expected. For a number: rmse, r_squared, the coverage of any prediction
        intervals, and for rates actual_over_expected and the gini of `lorenz`. One that these rows
        leave undefined is None. With several targets, a dict for each. With folds by time or group,
        rows are ranked only against others of their fold. For a time to an event: concordance and
        calibration_slope, and at the horizon auc, brier, baseline_brier, actual_over_expected and
        calibration_in_the_large. Its loss grows with the rows, so compare that only on one table.
    intervals : dict
        Each metric's 95% interval, as `(low, high)`, or None.
    decisions : dict or None
        For classes, the share of the rows that is given each.
    groups : dict of Evaluation
        With `by`, the same figures for each group. None is the key for rows with no value.
    confusion : dict or None
        For classes, the weight of rows as `{actual: {predicted: weight}}`.
    log_likelihood : float or None
        For a model that gives probabilities.
    zero_probability_rows : int
        The rows whose class or count was given probability 0, which is scored as 1e-15.
    notes : list of Note
        What a careful user should know about these figures.
    actual_vs_expected : polars.DataFrame
        The actual and expected totals in the bins of every column, used or not.
    lorenz, double_lift : polars.DataFrame
        The Lorenz curve of rates, and with `against=` the double lift table.
    against : dict or None
        With `against=`, the loss and Gini of the model and of the tariff.
    information_values, weights_of_evidence : polars.DataFrame
        For two classes, every column's strength and why it is left out, and its bins.
    net_benefit : polars.DataFrame
        For an event, the decision curve. The method `grades` tests bands of risk or of score.
    acceptance : dict or None
        For a card with a cut-off, the `accept_rate` and the `accepted_bad_rate`.
    calibration : polars.DataFrame
        For an event or a time to one, the predicted and actual risk in groups. For the latter,
        `survival_curves` gives the groups' Kaplan-Meier estimates and numbers at risk.
    drift_bins : polars.DataFrame
        The expected and actual shares from which each index in `drift` is worked out.
    fairness, proxies : polars.DataFrame
        The rates and errors in each protected group, and the features that stand in for them.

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
        self._ranking: Ranking | None = None  # Pooled over folds, for choosing a cut-off.
        self._rankings: list[Ranking] = []  # One for each set of rows that may be ranked together.
        # The line number of every row of the table. None if `scored` is only a sample.
        self._table_lines: Ints | None = None
        # The PSI by column, with the prediction's last.
        self._drift: dict[str, float] | None = None
        self._tallies: Tallies = {}
        self._drift_rows = 0.0  # The effective sample size behind `_drift`.
        self._by: Column | None = None
        self._is_on_training_rows = False
        self._grouping: Grouping | None = None
        self.groups: dict[Any, Evaluation] = {}
        self.notes, self.rows = list(figures.notes), figures.rows
        self.losses: dict[str, dict[str, Any]] = {
            name: {key: getattr(one, key) for key in ("loss", "standard_error", "baseline_loss")}
            for name, one in figures.losses.items()
        }
        self.loss_name, main = next(iter(figures.losses.items()), ("", _NOT_MEASURED))
        self.loss, self.baseline_loss = main.loss, main.baseline_loss
        self.standard_error, self.total_loss = main.standard_error, main.total
        self._confusions = [self._confusion(index) for index in range(len(schema.targets))]
        self.confusion = by_target(schema, self._confusions) if any(self._confusions) else None
        self._count_decisions([np.sum(table, axis=0) for table in figures.confusions])
        self.log_likelihood = figures.log_likelihood
        self.zero_probability_rows = figures.zero_probability_rows
        self.metrics = self._by_metric(lambda one: one.value)
        self.intervals = self._by_metric(
            lambda one: None if one.low is None else (one.low, one.high)
        )

    @classmethod
    def _of(
        cls,
        scored: Scored,
        schema: Schema,
        method: str,
        notes: Sequence[Note] = (),
        fits: Sequence[Hypothesis] = (),
        totals: Totals | None = None,  # Sums over all rows, if `scored` is only a sample.
        coverage: float | None = None,
    ) -> "Evaluation":
        totals = totals or Totals.of(scored)
        figures = Figures.of(scored, totals, method, fits, coverage)
        evaluation = cls(figures, schema, scored, fits)
        evaluation._ranking = totals.outcomes[0].ranking
        evaluation._rankings = totals.outcomes[0].rankings
        evaluation._rate_rankings = totals.outcomes[0].rate_rankings
        evaluation.notes += [*notes, *survival_wording.notes(figures, schema)]
        if evaluation._is_worse and figures.counts_only_mistakes:
            evaluation.notes.append(
                Note(
                    "unstable_linear_rule",
                    "A linear model that counts only its mistakes follows chance in the rows near "
                    "its boundary, and here did worse than the constant. Fit it under log loss (",
                    option("loss", "log"),
                    "); compare shows what the cheapest decisions from that model cost.",
                )
            )
        if evaluation._ranking and evaluation._ranking.is_pooled:
            evaluation.notes.append(
                Note(
                    "probabilities_tied",
                    f"There are over {MOST_STEPS:,} different probabilities, so close ones were "
                    "taken as ties. The metrics of ranking and calibration hold to about six "
                    "digits.",
                )
            )
        return evaluation

    def _with_rows(
        self, table_lines: Ints, grouping: Grouping | None, cells: Table | None = None
    ) -> "Evaluation":
        """Records the table's line numbers and cells, evaluates any groups, and returns self."""
        self._cells = cells
        self._table_lines, self._grouping, scored = table_lines, grouping, self._scored
        if grouping is not None and scored is not None:
            self._by, figures = grouping.strata.column, self._figures
            for label, rows in grouping.split(scored.lines).items():
                part = scored.subgroup(rows)
                self.groups[label] = Evaluation._of(
                    part, self._schema, figures.method, (), self._fits, None, figures.coverage
                )._with_rows(np.unique(part.lines), None, cells)
        return self

    def _record_model(self, use: ColumnUse, fitted: Hypothesis, cutoff: float | None) -> None:
        """Records the model's use of columns, its cut-off and any card, here and in the groups."""
        card = fitted if isinstance(fitted, Card) and self._has_two_classes else None
        for one in (self, *self.groups.values()):
            one._use, one._card, one._cutoff = use, card, cutoff

    def _rescored(self, scored: Scored, coverage: float | None = None) -> "Evaluation":
        """A new evaluation of the same rows with other scores, keeping the notes and groups."""
        assert self._table_lines is not None
        method = self._figures.method
        again = Evaluation._of(scored, self._schema, method, (), self._fits, None, coverage)
        again.notes = list(self.notes)
        return again._with_rows(self._table_lines, self._grouping, self._cells)

    @property
    def _is_held_out(self) -> bool:
        return self._figures.method.startswith("held out")

    @property
    def _table(self) -> str:
        """What messages call the table that was scored."""
        if self._is_held_out:
            return "the training table"
        name = self._figures.method.partition("on ")[2]
        return "the new table" if name == ANOTHER_TABLE else name

    @property
    def _has_every_row(self) -> bool:
        return self._table_lines is not None

    def _by_metric(self, read: Callable[[Measure], Any]) -> Any:
        found = [
            {name: one and read(one) for name, one in metrics.items()}
            for metrics in self._figures.metrics
        ]
        return by_target(self._schema, found) if found else {}

    def _count_decisions(self, weights: Sequence[Floats]) -> None:
        self._decisions = [
            dict(zip(column.levels, (one / (one.sum() or 1)).tolist(), strict=True))
            for column, one in zip(self._schema.targets, weights, strict=True)
        ]
        self.decisions: Any = (
            by_target(self._schema, self._decisions) if any(self._decisions) else None
        )

    @property
    def predictions(self) -> pl.DataFrame:
        """Each row's `prediction`, `probability` of the event, and `fold`, in the table's order.

        For a time to an event, the prediction is the risk by the horizon. A row that was not scored
        has nulls. Where a row's copies fell in several folds, each share is a line of its own, with
        the `row`, from 0, and the `weight`.
        """
        if self._scored is None or self._table_lines is None:
            raise InputError(
                "These figures keep no rows: they come from a model file, a table in parts, or a "
                "table with no target. Use predict."
            )
        return predictions_of(self._scored, self._schema, self._table_lines)

    @property
    def drift(self) -> dict[str, float]:
        """The population stability index of each used column, and of the "prediction".

        It compares the rows given to `evaluate` with the training rows. Over 0.25 is a large shift,
        for a batch of any size: where chance could explain an index, it is capped. It is raised
        where the usual ten bins hide a shift, as in a tail or among rare levels.
        """
        require(self._drift is not None, "Drift is measured by evaluate, on a new table.")
        require(self._drift, wording.NO_DRIFT)
        return dict(self._drift or {})

    @property
    def drift_bins(self) -> pl.DataFrame:
        """For each `column` of `drift` and each `bin`, the `expected` and `actual` share of rows.

        `psi` is what the bin adds to the plain PSI, `column_psi`, which is neither capped nor
        raised. A card's prediction is binned by score.
        """
        tallies = {name: self._tallies[name] for name in self.drift}
        return drift_table(tallies, self._schema, self._card)

    @property
    def _plain_drift(self) -> dict[str, float]:
        return plain_indices(self._tallies)

    @property
    def acceptance(self) -> dict[str, float | None] | None:
        """For a card with a cut-off, the `accept_rate` and the `accepted_bad_rate`; else None.

        A row is accepted if it is not predicted to be the event. The bad rate is the event's among
        the accepted rows that have a target, or None if there are none.
        """
        if self._card is None or self._cutoff is None:
            return None
        event = self._card.event
        accepted = np.array(self._figures.confusions[0])[:, 1 - event]
        return {
            "accept_rate": self._decisions[0][self._schema.targets[0].levels[1 - event]],
            "accepted_bad_rate": float(accepted[event] / accepted.sum())
            if accepted.any()
            else None,
        }

    def cutoff(
        self,
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        costs: Costs | None = None,
    ) -> float:
        """Chooses a cut-off for `Model.with_cutoff`, from these rows' probabilities.

        Parameters
        ----------
        sensitivity : float, optional
            The highest cut-off that catches at least this share of the events.
        specificity : float, optional
            The lowest cut-off that clears at least this share of the other rows.
        costs : Costs, optional
            The cut-off whose mistakes cost least.

        Returns
        -------
        float
            A probability of the event.

        Examples
        --------
        >>> table = {"x": [1, 1, 1, 1, 2], "y": ["no", "no", "no", "yes", "yes"]}
        >>> ll.evaluate(ll.fit(table, "y"), table).cutoff(sensitivity=0.95)
        0.25
        """
        classes = [len(one.levels) for one in self._schema.targets]
        require(classes == [2], "A cut-off is for a model of one target with two classes.")
        require(
            self._scored,
            "A cut-off needs scored rows, which a model file does not keep. Evaluate the model on "
            "a table with the target, and ask that evaluation.",
        )
        if self._ranking is None:
            raise InputError(
                "A cut-off needs probabilities. Fit the model with ", option("loss", "log"), "."
            )
        column = self._schema.targets[0]
        return chosen_cutoff(self._ranking, column, sensitivity, specificity, costs)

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

    def describe(self, *, tables: bool = False) -> dict[str, Any]:
        """The figures as plain data, ready for JSON.

        With `tables`, it also has those of `actual_vs_expected`, `lorenz`, `information_values`,
        `weights_of_evidence`, `net_benefit`, `calibration`, `survival_curves` and `drift_bins`
        that suit the model, each as a list of rows.
        """
        names = (
            "rows", "loss_name", "loss", "standard_error", "baseline_loss", "losses", "confusion",
            "log_likelihood", "likelihood", "zero_probability_rows", "total_loss",
            "metrics", "intervals",
        )  # fmt: skip
        described = {"method": self._figures.method, "table": self._table}
        described |= {name: getattr(self, name) for name in names} | described_notes(self.notes)
        groups = [{"group": label, **one.describe()} for label, one in self.groups.items()]
        extras: dict[str, Any] = {
            "drift": self._drift,
            "drift_bins": tables and self._drift and self.drift_bins.to_dicts(),
            "acceptance": self.acceptance,
            "by": self._by and self._by.name,
            "groups": groups,
            "follow_up": self._figures.follow_up and structs.asdict(self._figures.follow_up),
        }
        if self._rival is not None:
            extras |= {"against": self.against, "double_lift": self.double_lift.to_dicts()}
        extras |= self._described_tables() if tables else {}
        return (
            described
            | self._described_fairness(with_proxies=tables)
            | {name: _with_text_keys(getattr(self, name)) for name in ("confusion", "decisions")}
            | {name: value for name, value in extras.items() if value}
        )

    def __repr__(self) -> str:
        if not self.losses:
            return f"<Evaluation: {counted(self.rows, 'row')} with no target>"
        if self._schema.survival is not None:
            own = {name: self.metrics.get(name) for name in ("concordance", "brier")}
            texts = (
                f"{name} {'none' if one is None else f'{one:.4g}'}" for name, one in own.items()
            )
            return f"<Evaluation: {', '.join(texts)}>"
        return (
            f"<Evaluation: {self.loss_name} {self.loss:.6g}, best constant "
            f"{self.baseline_loss:.6g}>"
        )

    def __str__(self) -> str:
        return wording.as_text(self)

    def _repr_html_(self) -> str:
        return wording.as_html(self)

    @property
    def _is_worse(self) -> bool:
        return self.loss > self.baseline_loss * (1 + 1e-9)

    def _confusion(self, index: int) -> dict[Any, dict[Any, float]] | None:
        table, labels = (
            np.array(self._figures.confusions[index]),
            self._schema.targets[index].levels,
        )
        if not labels or not self.losses:
            return None
        rows = (
            table.astype(np.int64) if np.all(table % 1 == 0) and table.max() < 2**53 else table
        ).tolist()
        actual = (*labels, wording.UNSEEN_CLASS) if any(rows[-1]) else labels
        return {
            label: dict(zip(labels, row, strict=True))
            for label, row in zip(actual, rows, strict=False)
        }


def _with_text_keys(value: Any) -> Any:
    return (
        {str(key): _with_text_keys(one) for key, one in value.items()}
        if isinstance(value, dict)
        else value
    )
