"""The tables of an evaluation that reviewers ask for. Each is computed on first use."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastloss._arrays import Ints
from leastloss._classes.cards.card import Card
from leastloss._classes.hypothesis import Hypothesis
from leastloss._errors import InputError, require
from leastloss._io.table import Table
from leastloss._messages import AS_SURVIVAL, option
from leastloss._metrics import actual_vs_expected, information, risk_groups, survival_wording
from leastloss._metrics.double_lift import Rival
from leastloss._metrics.event_calibration import event_calibration
from leastloss._metrics.factors import factors_of
from leastloss._metrics.figures import Figures
from leastloss._metrics.grades import grade_table
from leastloss._metrics.information import ColumnUse, InformationTables
from leastloss._metrics.lorenz import RateRanking, lorenz_points
from leastloss._metrics.net_benefit import net_benefit_table
from leastloss._metrics.observations import Observations
from leastloss._metrics.ranking import Ranking
from leastloss._metrics.score_bands import checked_cuts, decile_cuts, score_band_table
from leastloss._metrics.scoring import Scored
from leastloss._metrics.tables import shows_metrics
from leastloss._schema.columns import Schema

_USE_EVALUATE = "Use evaluate, on a table with the target."


class ReviewTables:
    """The part of `Evaluation` that looks at its rows again. None of it goes in a model file."""

    _schema: Schema
    _figures: Figures
    _scored: Scored | None
    _fits: Sequence[Hypothesis]
    _ranking: Ranking | None
    _rankings: list[Ranking]
    _table_lines: Ints | None
    _rate_rankings: Sequence[RateRanking] = ()  # For rates: one for each set of comparable rows.
    _cells: Table | None = None  # The table as it was read, with the columns that no model saw.
    _use: ColumnUse | None = None  # None if there are only the folds' models.
    _card: Card | None = None  # The model, if it is a card for two classes.
    _cutoff: float | None = None  # The model's.
    _rival: Rival | None = None
    # For a table in parts: evaluates the model again with the parts gathered in memory.
    _gather: "Callable[[], ReviewTables] | None" = None

    @cached_property
    def lorenz(self) -> pl.DataFrame:
        """For rates, the Lorenz curve: `exposure_share` and `actual_share`, lowest rates first.

        There is a point after each distinct predicted rate, so ties lie on one straight line.
        `metrics["gini"]` is 1 less twice the area under it.
        """
        self._rows_for("A Lorenz curve")
        require(
            self._rate_rankings,
            "A Lorenz curve is for rates: a model under Poisson, gamma or Tweedie loss.",
        )
        points = lorenz_points(self._rate_rankings)
        if points is None:
            raise InputError("There is no Lorenz curve, since every actual value is 0.")
        return pl.DataFrame({"exposure_share": points[0], "actual_share": points[1]})

    @property
    def against(self) -> dict[str, Any] | None:
        """With `against=`, the loss and Gini of the "model" and of what it is set "against".

        For rates, `rebased_loss` is the loss once the predictions are scaled to the actual total.
        `standard_error` is that of the difference between the two losses.
        """
        return None if self._rival is None else self._rival.figures

    @property
    def double_lift(self) -> pl.DataFrame:
        """With `against=`, the `actual`, `model` and `against` rates in bands of equal exposure.

        The bands go by the model's prediction over the other's, from `low` to `high`.
        """
        if self._rival is None:
            raise InputError("A double lift needs a tariff: give ", option("against"), ".")
        return self._rival.double_lift

    @cached_property
    def actual_vs_expected(self) -> pl.DataFrame:
        """The `actual` and `expected` totals, `exposure` and `ratio` in the bins of every column.

        That includes the columns that are not `used`. A bin `differs` if the ratio's 95% interval
        leaves out 1, and `column_p_value` tests whether a column's ratios differ from each other.
        """
        what = "Actual against expected"
        self._check_predictions(what)
        scored, cells = self._cells_for(what)
        names = [one.name for one in self._schema.features]
        in_folds = {names[at] for one in self._fits for at in one.used_columns()}
        return actual_vs_expected.actual_vs_expected_table(
            Observations.of(scored),
            factors_of(cells, self._schema, scored, actual_vs_expected.MOST_LEVELS),
            in_folds if self._use is None else self._use.used,
        )

    @property
    def information_values(self) -> pl.DataFrame:
        """For two classes, every column's `information_value`, and any `reason` it is not `used`.

        The columns are binned alike, and `by_chance` is the value that noise passes one time in 20.
        """
        return self._information.columns

    @property
    def weights_of_evidence(self) -> pl.DataFrame:
        """The bins of `information_values`, with `rows`, `event_rate` and `weight_of_evidence`."""
        return self._information.bins

    @cached_property
    def net_benefit(self) -> pl.DataFrame:
        """For an event, the net benefit at each `threshold` of the `model`, and of `treat_all`.

        A row is treated if its risk is at least the threshold. Treating none has a benefit of 0.
        For a time to an event it is at the horizon, from the treated rows' Kaplan-Meier estimate.
        """
        self._check_predictions("Net benefit")
        if self._schema.survival is not None:
            return net_benefit_table(Observations.of(self._rows_for("Net benefit")))
        if self._ranking is None:
            raise InputError("Net benefit is for a model of the probability of an event.")
        return net_benefit_table(Observations.of_ranking(self._ranking))

    def grades(
        self, cuts: Sequence[float] | None = None, *, points: Sequence[int] | None = None
    ) -> pl.DataFrame:
        """Puts the rows in grades by their risk or their score, and tests each for too many events.

        Parameters
        ----------
        cuts : list of float, optional
            The rising probabilities between the grades; for counts under Poisson loss, the rates.
            A prediction on a cut goes below it.
        points : list of int, optional
            For a scorecard or a risk score, the scores at which a band starts, in any order. A
            score on a cut goes with the higher scores. Given neither, a card gets its deciles.

        Returns
        -------
        polars.DataFrame
            For each grade: `low`, `high`, `rows`, the `expected` and `actual` events, and
            `p_value`, the chance of at least so many if the predictions are right. For a time to
            an event, the actual events are those that the grade's Kaplan-Meier estimate implies by
            the horizon, or null if it was not followed for so long.

            Bands of score come safest first. Their `low` and `high` are scores, or null at an open
            end. In place of `actual` they have `goods`, `bads` (the events) and `bad_rate`. They
            also have the `accept_rate` and `accepted_bad_rate` of accepting this band and all the
            safer ones.

        Examples
        --------
        >>> table = {"x": [1, 1, 1, 1, 2, 2], "y": [0, 0, 0, 1, 1, 1]}
        >>> model = ll.fit(table, "y", ll.Tree(max_depth=1))
        >>> ll.evaluate(model, table).grades([0.5])["actual"].to_list()
        [1.0, 2.0]
        """
        self._check_predictions("A table of grades")
        require(cuts is None or points is None, "Give the grades as risks or as scores, not both.")
        if cuts is not None:
            return grade_table(self._graded_rows(), cuts)
        card = self._scale
        if card is None or self._ranking is None:
            raise InputError(
                "Each fold's card has its own scale, so held-out rows have no common score. "
                f"{_USE_EVALUATE}"
                if self._card or (self._has_two_classes and self._fold_cards)
                else "Only a scorecard or a risk score of two classes has bands of score. Give the "
                "cuts between the grades as risks, such as 0.01, 0.03, 0.1."
            )
        scores = decile_cuts(card, self._ranking) if points is None else checked_cuts(points)
        return score_band_table(self._graded_rows(), card, scores)

    @property
    def _fold_cards(self) -> list[Card]:
        return [one for one in self._fits if isinstance(one, Card)]

    @property
    def _scale(self) -> Card | None:
        """A card whose scale turns these rows' probabilities into scores, if there is one."""
        card = self._card
        if self._use is None and self._fits and len(self._fold_cards) == len(self._fits):
            card = self._fold_cards[0]
        is_held_out = self._figures.method.startswith("held out")
        return card if card and (card.has_set_scale or not is_held_out) else None

    def _graded_rows(self) -> Observations:
        if self._table_lines is None and self._ranking and self._schema.weights is None:
            return Observations.of_ranking(self._ranking)
        whole = self._in_memory
        require(
            whole._table_lines is not None,
            f"These grades need every row, which folds in parts do not keep. {_USE_EVALUATE}",
        )
        return Observations.of(whole._rows_for("A table of grades"))

    @cached_property
    def calibration(self) -> pl.DataFrame:
        """For an event, the `predicted` and `actual` risk in up to ten groups, lowest risks first.

        The actual risk has a 95% interval, from `actual_low` to `actual_high`. For a time to an
        event it is the Kaplan-Meier estimate at the horizon.
        """
        what = "A calibration table"
        self._check_predictions(what)
        if self._schema.survival is not None:
            return risk_groups.calibration_table(self._rows_for(what))
        require(self._ranking, f"{what} is for the probability of an event, or the time to one.")
        return event_calibration(self._rankings)

    def survival_curves(
        self, cuts: Sequence[float] | None = None, times: Sequence[float] | None = None
    ) -> pl.DataFrame:
        """Gives the Kaplan-Meier curves of groups of predicted risk, with the numbers at risk.

        Parameters
        ----------
        cuts : list of float, optional
            The rising risks by the horizon between the groups. A risk on a cut goes below it. By
            default there are up to four groups of about equal size.
        times : list of float, optional
            When to read the curves. By default, at a few round times.

        Returns
        -------
        polars.DataFrame
            For each `group`, with its `low` and `high` risk, and each `time`: the rows `at_risk`,
            the `events` so far, and the `survival` with its 95% interval, `survival_low` and
            `survival_high`. Those three are null after the group's follow-up has ended.

        Examples
        --------
        >>> table = {"days": [2, 3, 5, 7, 8, 10], "died": [1, 1, 0, 1, 1, 0]}
        >>> model = ll.fit(table, ll.Survival("days", "died"), ll.Constant())
        >>> ll.evaluate(model, table).survival_curves(times=[0, 4])["at_risk"].to_list()
        [6, 4]
        """
        return risk_groups.curve_table(self._risk_groups(cuts), times)

    def _risk_groups(self, cuts: Sequence[float] | None = None) -> risk_groups.Groups:
        return risk_groups.risk_groups(self._followed_rows("A table of survival curves"), cuts)

    def _followed_rows(self, what: str) -> Scored:
        require(self._schema.survival, f"{what} is for a model of ", AS_SURVIVAL, ".")
        return self._rows_for(what)

    @cached_property
    def _information(self) -> InformationTables:
        require(self._has_two_classes, "Information values are for one target with two classes.")
        scored, cells = self._cells_for("A table of information values")
        if self._use is None:
            raise InputError(f"Why a column is left out depends on the model. {_USE_EVALUATE}")
        happened = scored.targets[0].values == scored.targets[0].column.event_code
        require(0 < happened.sum() < len(happened), "Information values need rows of both classes.")
        observed = Observations.of_events(happened, np.zeros(len(happened)), scored.design)
        factors = factors_of(cells, self._schema, scored, information.MOST_LEVELS)
        return information.information_tables(observed, factors, self._use)

    @property
    def _has_two_classes(self) -> bool:
        return [len(one.levels) for one in self._schema.targets] == [2]

    @cached_property
    def _in_memory(self) -> "ReviewTables":
        return self if self._gather is None else self._gather()

    def _rows_for(self, what: str) -> Scored:
        if self._scored is None:
            raise InputError(
                f"{what} needs scored rows, and these figures come from a model file or a table "
                f"with no target. {_USE_EVALUATE}"
            )
        require(len(self._schema.targets) == 1, f"{what} is for a model of one target.")
        rows = self._scored.with_predictions
        require(len(rows.weights), f"{what} needs risks, and the model gives none to these rows.")
        return rows

    def _cells_for(self, what: str) -> tuple[Scored, Table]:
        self._rows_for(what)
        whole = self._in_memory
        if whole._cells is None:
            raise InputError(
                f"{what} needs the table's columns, which are not kept for the folds or groups of "
                f"a table that is very large or in parts. {_USE_EVALUATE}"
            )
        return whole._rows_for(what), whole._cells

    def _check_predictions(self, what: str) -> None:
        """Raises unless each row has a predicted number, or a probability of one event."""
        scored, column = self._rows_for(what), self._schema.targets[0]
        require(
            shows_metrics(column), f"{what} is about one class. Name it with ", option("event"), "."
        )
        if (follow_up := self._figures.follow_up) and follow_up.actual_risk is None:
            raise InputError(*survival_wording.not_reached(self._schema))
        require(
            not column.levels or scored.answers[0].probabilities is not None,
            f"{what} needs probabilities. Fit the model with ",
            option("loss", "log"),
            ".",
        )

    def _table_or_none(self, name: str) -> pl.DataFrame | None:
        """One of the tables, or None if it does not suit this model or would gather parts."""
        if self._cells is None and name not in ("lorenz", "net_benefit", "calibration"):
            return None
        try:
            table: pl.DataFrame = getattr(self, name)
        except InputError:
            return None
        return table

    def _described_tables(self) -> dict[str, Any]:
        """The tables that suit the model, as lists of rows. The Lorenz curve is at each percent."""
        names = "actual_vs_expected", "information_values", "weights_of_evidence", "net_benefit"
        tables = {name: self._table_or_none(name) for name in (*names, "calibration")}
        with suppress(InputError):
            tables["survival_curves"] = self.survival_curves()
        if (curve := self._table_or_none("lorenz")) is not None:
            shares = np.arange(101) / 100
            heights = np.interp(shares, curve["exposure_share"], curve["actual_share"])
            tables["lorenz"] = pl.DataFrame([shares, heights], curve.columns, orient="col")
        return {name: one.to_dicts() for name, one in tables.items() if one is not None}
