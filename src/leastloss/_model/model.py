"""The class that `fit` and `load` return."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs
from numpy.typing import NDArray

from leastloss import _limits
from leastloss._arrays import Floats, Ints
from leastloss._budget import Budget
from leastloss._certificate import Certificate
from leastloss._classes.cards.card import Card
from leastloss._classes.hypothesis import Hypothesis
from leastloss._classes.protocols import Branching
from leastloss._classes.reasons import ranked
from leastloss._classes.task import Task
from leastloss._data.encoding import (
    encoded_features,
    exposures_in,
    offsets_in,
    scoring_set,
    training_rows_again,
)
from leastloss._errors import InputError, require, unknown
from leastloss._files import PathLike, write_atomically
from leastloss._io.column_types import Bands, Groups, as_found
from leastloss._io.parts import is_in_parts, parts_of
from leastloss._io.passes import fold_parts
from leastloss._io.sources import open_table
from leastloss._io.table import Table
from leastloss._io.warning import warn_of
from leastloss._io.writing import write_table
from leastloss._losses.base import Criterion, Predictions
from leastloss._losses.predictions import answers_of, as_read_by, labels_of
from leastloss._losses.table import LOSSES, criterion_of
from leastloss._messages import AS_SURVIVAL, Note
from leastloss._metrics.evaluation import Evaluation
from leastloss._model import overview, summary
from leastloss._model.column_use import column_use
from leastloss._model.file import encoded, read_record
from leastloss._model.flags import flags_of
from leastloss._model.offset import explanations_with_offset, table_with_offset
from leastloss._model.product import FittedProduct
from leastloss._model.record import ModelRecord
from leastloss._model.request import request_text
from leastloss._model.survival import risks_of
from leastloss._optimizers import Greedy
from leastloss._schema.binning import declared_bins
from leastloss._schema.survival import checked_times, strata_in


class Model:
    """A fitted model, as `fit` and `load` return it.

    It matches a table's columns by name, and needs only those that it uses.

    Attributes
    ----------
    certificate : Certificate
        Its training loss, and how close that is to the best possible.
    held_out : Evaluation or None
        Its figures on unseen rows, if they were measured.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> model
    <Model: A tree for y (2 leaves, depth 1), fitted to 4 rows>
    """

    def __init__(self, record: ModelRecord, loss: Criterion | None = None) -> None:
        self._record = record
        self._loss = loss or record.criterion
        # The evaluation with its rows, which are not saved.
        self._held_out: Evaluation | None = None
        # The same class as it was fitted in each fold, for the report's bands. Not saved either.
        self._fold_fits: Sequence[Hypothesis] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickles are shared as files are, so they too leave out the values of unused columns.
        return Model, (self._record.as_saved, self._loss)

    def __copy__(self) -> "Model":
        return self._with()  # Without this, copying would go through `__reduce__`.

    def __deepcopy__(self, memo: object) -> "Model":
        return self._with()

    @property
    def certificate(self) -> Certificate:
        """Its training loss, and a lower bound for its class."""
        return self._record.certificate

    @property
    def classes(self) -> Any:
        """The labels in the order of `predict_proba`, or None. A list for several targets."""
        labels = [
            labels_of(column) if column.has_levels else None
            for column in self._record.schema.targets
        ]
        return labels[0] if len(labels) == 1 else labels

    @property
    def event(self) -> Any:
        """The class that probabilities and directions are about, or None; a list for several."""
        events = [
            one.levels[one.event_code] if one.has_levels else None
            for one in self._record.schema.targets
        ]
        return events[0] if len(events) == 1 else events

    @property
    def rows(self) -> int:
        """The number of rows that it was fitted to."""
        return self._record.rows

    @property
    def notes(self) -> list[Note]:
        """What a careful user should know about the table and the fit."""
        return list(self._record.notes)

    @property
    def held_out(self) -> Evaluation | None:
        """The figures on unseen rows, if the model was cross-validated."""
        figures = self._record.held_out
        if figures is None:
            return None
        if self._held_out is not None:
            return self._held_out
        evaluation = Evaluation(figures, self._record.schema)
        evaluation._record_model(column_use(self._record), self._record.model, self.cutoff)
        return evaluation

    @property
    def cutoff(self) -> float | None:
        """The probability from which it predicts the event, if `with_cutoff` set one."""
        return self._record.cutoff

    def with_cutoff(self, cutoff: float | None = None, *, points: int | None = None) -> "Model":
        """Gives a copy that predicts the event wherever its probability is at least `cutoff`.

        The certificate stays about the loss that was fitted. Held-out figures are counted again
        for the new decisions; those of a loaded model cannot be, and are dropped.

        Parameters
        ----------
        cutoff : float, optional
            A probability, such as `Evaluation.cutoff` gives.
        points : int, optional
            For a card, a score in its place. A score on the cut goes with the higher scores: a
            scorecard accepts this score or more, and a risk score predicts the event for it.

        Returns
        -------
        Model
            It saves, verifies and exports with the cut-off.

        Examples
        --------
        >>> table = {"x": [1, 1, 1, 2], "y": ["no", "no", "yes", "yes"]}
        >>> ll.fit(table, "y").with_cutoff(0.3).predict({"x": 1}).tolist()
        ['yes']
        """
        classes = [len(one.levels) for one in self._record.schema.targets]
        require(classes == [2], "A cut-off is for a model of one target with two classes.")
        check_gives_probabilities(self._record)
        if points is not None:
            require(cutoff is None, "Give the cut-off as a probability or as a score, not both.")
            if not isinstance(card := self._record.model, Card):
                raise InputError(
                    "Only a scorecard or a risk score has points. Give the cut-off as a risk."
                )
            cutoff = card.risk_at_cut(points)
        cutoff = _limits.share("cutoff", cutoff)
        model = self._with(cutoff=cutoff, held_out=None)
        own = self._held_out
        if own is None or own._scored is None or not own._has_every_row:
            return model
        return model._with_held_out(own._rescored(own._scored.decided_by(cutoff)))

    def predict(self, table: Any) -> NDArray[Any]:
        """Predicts a label or a number for each row; with an exposure, the row's expected total.

        For a time to an event it is the risk by the horizon. That is NaN in a stratum which
        training never saw, or did not follow for so long. A category that training never saw gives
        an `InputWarning`.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The rows. A dict of single values, or a pandas Series, is one row.

        Returns
        -------
        ndarray
            An entry for each row. With several targets, a column for each.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> model = ll.fit(table, "y")
        >>> model.predict({"x": [0, 9]}).tolist()
        ['no', 'yes']
        """
        targets = self._record.schema.targets
        return _side_by_side(
            self._by_part(
                table, lambda one: list(map(answers_of, targets, self._predictions(one, False)))
            )
        )

    def predict_proba(self, table: Any) -> Any:
        """Predicts the probability of each class, in the order of `classes`.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The rows. A dict of single values, or a pandas Series, is one row.

        Returns
        -------
        ndarray
            A row of probabilities for each row. With several targets, a list of such arrays.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> model = ll.fit(table, "y")
        >>> model.predict_proba({"x": 9}).tolist()
        [[0.0, 1.0]]
        """
        probabilities = self._by_part(
            table, lambda one: self._probabilities(self._predictions(one, True))
        )
        return probabilities[0] if len(probabilities) == 1 else probabilities

    def predict_survival(self, table: Any, times: Any) -> Floats:
        """Predicts each row's probability of having had no event by each of some times.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The rows. A dict of single values, or a pandas Series, is one row.
        times : list of float
            In the units of the model's column of times.

        Returns
        -------
        ndarray
            An array of rows x times. It is NaN after the longest follow-up in training.

        Examples
        --------
        >>> table = {"days": [2, 3, 5, 7, 8, 10], "died": [1, 1, 0, 1, 1, 0]}
        >>> model = ll.fit(table, ll.Survival("days", "died"), ll.Constant())
        >>> model.predict_survival(table, [1, 4, 99]).round(2).tolist()[0]
        [1.0, 0.69, nan]
        """
        record, moments = self._record, checked_times(times)
        survival, hazard = record.schema.survival, record.hazard
        if not (survival and hazard):
            raise InputError("Only a model of ", AS_SURVIVAL, " has survival curves.")

        def read(part: Table) -> list[Floats]:
            rows, offsets = part.frame.height, self._offsets(part)
            (relative,) = record.predictions(self._features(part), rows, offsets, False)
            totals = hazard.at(moments, strata_in(part, survival))
            with np.errstate(over="ignore"):  # An infinite cumulative hazard is a survival of 0.
                return [np.exp(-relative.values[:, None] * totals)]

        return self._by_part(table, read)[0]

    def predict_interval(self, table: Any, coverage: float = 0.9) -> Floats:
        """Predicts a range for each row's number, from the errors on held-out rows.

        The range is wider where those errors were larger. It needs a model that was
        cross-validated, and not one that `fit` gave for a class object.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The rows. A dict of single values, or a pandas Series, is one row.
        coverage : float, default 0.9
            The share of new rows that should lie in their ranges.

        Returns
        -------
        ndarray
            `[low, high]` for each row.

        Examples
        --------
        >>> table = {"x": list(range(40)), "y": [x + x % 3 / 2 for x in range(40)]}
        >>> ll.select(table, "y", [ll.Linear()]).best.predict_interval({"x": 10}).round().tolist()
        [[10.0, 11.0]]
        """

        def read(part: Table) -> list[Floats]:
            predicted = self._predictions(part, False)[0].values
            return [self._record.interval(self._features(part), predicted, coverage)]

        return self._by_part(table, read)[0]

    def predict_rank(self, table: Any) -> Floats:
        """Predicts an ordinal target's rank under a loss on distances, before rounding.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The rows. A dict of single values, or a pandas Series, is one row.

        Returns
        -------
        ndarray
            Ranks from 0, for the lowest value.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> ll.fit(table, "y", ll.Constant(), loss="squared").predict_rank({"x": 1}).tolist()
        [0.5]
        """
        if self._loss.reading == "classes" or not all(
            one.has_levels for one in self._record.schema.targets
        ):
            raise InputError(
                "Only an ordinal target under a loss on distances has ranks. Use predict."
            )
        return _side_by_side(
            self._by_part(
                table, lambda part: [one.values for one in self._predictions(part, False)]
            )
        )

    def points(self, table: Any) -> Ints:
        """Adds up a scorecard or a risk score for each row.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The rows. A dict of single values, or a pandas Series, is one row.

        Returns
        -------
        ndarray of int
            Each row's total, from which its probability follows.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> ll.fit(table, "y", ll.RiskScore()).points({"x": [0, 9]}).tolist()
        [0, 1]
        """
        fitted = self._record.model
        return self._by_part(
            table, lambda one: [fitted.points(self._features(one), one.frame.height)]
        )[0]

    def reasons(self, table: Any, most: int = 4) -> list[list[str]]:
        """Names the columns that count most against each row.

        On a scorecard they are those where it is furthest below the best bin. In a linear or
        additive model they are those that raise the event's odds, or the predicted number, most
        above that of an average training row. An interaction is named by all its columns.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The rows. A dict of single values, or a pandas Series, is one row.
        most : int, default 4
            The most reasons for one row.

        Returns
        -------
        list of lists of str
            For each row, its reasons, worst first.

        Examples
        --------
        >>> table = {"x": [1] * 9 + [2] * 9, "y": ["no"] * 8 + ["yes"] * 10}
        >>> ll.fit(table, "y", ll.Scorecard()).reasons({"x": [1, 2]})
        [[], ['x']]
        """
        opened, record, most = self._whole(table), self._record, _limits.whole("most", most, 1)
        reasons = record.model.reasons(record.schema)
        return ranked(reasons, self._features(opened), opened.frame.height, most)

    def flags(self, table: Any) -> NDArray[Any]:
        """Says why each row's prediction may be unreliable, if it may.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The rows. A dict of single values, or a pandas Series, is one row.

        Returns
        -------
        ndarray of str
            The reasons for each row, or an empty string.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> model = ll.fit(table, "y")
        >>> model.flags({"x": [2, 9]}).tolist()
        ['', 'extrapolation: x']
        """
        record = self._record  # A worker needs it whole, and a pickled `Model` is not.
        return self._by_part(table, lambda one: [flags_of(record, one)], warns=False)[0]

    def explain(self, table: Any) -> list[str]:
        """Says why each row got its prediction.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The rows. A dict of single values, or a pandas Series, is one row.

        Returns
        -------
        list of str
            Each row's rule, or its largest terms beside an average row.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> model = ll.fit(table, "y")
        >>> model.explain({"x": 9})
        ['x > 2.5']
        """
        opened = self._whole(table)
        return self._explanations(opened, self._features(opened))

    def encode(self, table: Any, *, signs: bool = False, one_hot: bool = False) -> pl.DataFrame:
        """Gives the numbers that a linear model multiplies by its coefficients.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The rows. A dict of single values, or a pandas Series, is one row.
        signs : bool, default False
            Whether binary columns are -1 and 1, instead of 0 and 1.
        one_hot : bool, default False
            Whether each reference level gets a column too, though it has no coefficient.

        Returns
        -------
        polars.DataFrame
            A column for each coefficient.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": [3.0, 5.0, 7.0, 9.0]}
        >>> ll.fit(table, "y", ll.Linear()).encode(table).columns
        ['x']
        """
        return self._record.model.encoded(self._record.schema, self._whole(table), signs, one_hot)

    def gains(self, table: Any, node: int = 0) -> dict[str, float]:
        """Measures the best single test on each column, at one node of a tree.

        Parameters
        ----------
        table : path, Input, data frame or dict
            The training table.
        node : int, default 0
            An index into `describe()["nodes"]`. 0 is the root.

        Returns
        -------
        dict
            By column: the information gain in bits for classes, or else the fall in the greedy
            criterion.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> model = ll.fit(table, "y")
        >>> round(model.gains(table)["x"], 6)
        1.0
        """
        return self._tree_class._gains(self._record.model, self._task(table), node)

    def describe(self) -> dict[str, Any]:
        """Gives the model and its columns as plain data, ready for JSON.

        Returns
        -------
        dict
            `class`, `terms`, `targets`, `columns`, `used_columns` and `settings`, with the class's
            own keys. `terms` is the leaves less one, or the fitted numbers without the intercept.
            `binned_columns` has the cuts of any `Bands` and the values in any `Groups`.
            Like a model file, it has no values of the columns that the model does not use.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> model = ll.fit(table, "y")
        >>> model.describe()["leaves"]
        2
        """
        return self._record.described()

    def bins(self) -> dict[str, Bands | Groups]:
        """Gives the bins of a scorecard or of additive shapes, ready to edit and fit again.

        Returns
        -------
        dict
            By column, `Bands` or `Groups`, as `columns=` takes them. Any model gives back those
            that it was fitted with. Bins that a fit found were chosen by the outcomes, so a new fit
            that is given them is not cross-validated.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": [1.0, 1.0, 3.0, 3.0]}
        >>> ll.fit(table, "y", ll.Linear(), columns={"x": ll.Bands([2])}).bins()
        {'x': Bands([2])}
        """
        given = declared_bins(self._record.schema)
        found = self._record.model.bins(self._record.shareable.schema)
        return given | {
            name: as_found(one) for name, one in found.items() if one != given.get(name)
        }

    def to_table(self, path: PathLike | None = None) -> pl.DataFrame:
        """Lists the model's parts.

        Parameters
        ----------
        path : str or path, optional
            A .csv, .tsv, .parquet or .xlsx file to write them to as well.

        Returns
        -------
        polars.DataFrame
            A row for each leaf, coefficient, bin, item or entry.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> model = ll.fit(table, "y")
        >>> model.to_table()["rule"].to_list()
        ['x <= 2.5', 'x > 2.5']
        """
        table = table_with_offset(self._record.shown.to_table(self._record.training), self._record)
        if path is not None:
            write_table(table, table.columns, path, sheet="model")
        return table

    def show(self, form: str = "text", *, table: Any = None, node: int = 0) -> str:
        """Gives the model as text or as a picture.

        Parameters
        ----------
        form : str, default "text"
            "text" is what printing gives: a small model whole, or one screen on a long one. "rules"
            has every rule or term. "full" has those, the whole proof, the other candidates and the
            held-out figures. "svg" and "dot" are pictures. "table" is `to_table` as text.
            "columns" says how each was read. "request" is what was asked for, with the `bins`, as
            JSON to edit and give to `leastloss fit --request`. "gains" is a tree beside the result
            of `gains`.
        table, node
            For "gains", as for `gains`.

        Returns
        -------
        str
            The text, or the picture's source.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> model = ll.fit(table, "y")
        >>> model.show("svg")[:4]
        '<svg'
        """
        record = self._record
        forms: dict[str, Callable[[], str]] = {
            "text": self.__str__,
            "full": lambda: overview.full_text(record, self.held_out),
            "rules": lambda: summary.rules_text(record),
            "table": lambda: summary.table_text(self.to_table()),
            "svg": lambda: summary.drawing(record, "svg"),
            "dot": lambda: summary.drawing(record, "dot"),
            "columns": lambda: summary.columns_text(record),
            "request": lambda: request_text(record),
            "gains": lambda: self._tree_class._gains_text(record.model, self._task(table), node),
        }
        if not isinstance(form, str) or form not in forms:
            raise unknown("form", form, forms)
        return forms[form]()

    def save(self, path: PathLike) -> None:
        """Writes the model as JSON. An existing file is replaced whole or not at all.

        Parameters
        ----------
        path : str or path
            The file to write.

        Examples
        --------
        >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
        >>> model = ll.fit(table, "y")
        >>> model.save("model.json")
        """
        write_atomically(path, encoded(self._record))

    def __str__(self) -> str:
        return overview.model_text(self._record, self.held_out)

    def __repr__(self) -> str:
        return f"<Model: {summary.headline(self._record)}>"

    def _repr_html_(self) -> str:
        return overview.model_html(self._record, self.held_out)

    def _with(self, **changes: Any) -> "Model":
        model = Model(structs.replace(self._record, **changes), self._loss)
        model._held_out = self._held_out if "held_out" not in changes else None
        model._fold_fits = self._fold_fits if "model" not in changes else ()
        return model

    def _with_held_out(self, evaluation: Evaluation) -> "Model":
        evaluation._record_model(column_use(self._record), self._record.model, self.cutoff)
        figures = structs.replace(evaluation._figures, notes=tuple(evaluation.notes))
        model = self._with(held_out=figures if figures.are_finite else None)
        model._held_out, model._fold_fits = evaluation, self._fold_fits or evaluation._fits
        return model

    @property
    def _tree_class(self) -> Branching:
        if not isinstance(model_class := self._record.model_class, Branching):
            raise InputError("Only a tree has gains.")
        return model_class

    @property
    def _judging_loss(self) -> Criterion:
        """The loss by which it was chosen, which for factors or decisions is not its own."""
        choice = self._record.choice
        is_own = choice is None or choice.loss_name == self._loss.name
        return self._loss if choice is None or is_own else criterion_of(choice.loss)

    def _was_fitted_to(self, table: Table) -> bool:
        """Whether this is the training table, or for a product that of either model."""
        own = self._record.model
        for record in (
            (own.frequency, own.severity) if isinstance(own, FittedProduct) else [self._record]
        ):
            with suppress(InputError):  # Another table may lack the columns that are not used.
                if record.was_fitted_to(training_rows_again(open_table(table), record.schema)):
                    return True
        return False

    def _has_seen(self, table: Table) -> bool:
        """Whether it was fitted to this table or recalibrated on it, so the rows are not new."""
        record = self._record
        if record.recalibrations:
            with suppress(InputError):
                data = scoring_set(open_table(table), record.schema, record.model.used_columns())
                if any(one.was_made_on(data) for one in record.recalibrations):
                    return True
        return self._was_fitted_to(table)

    def _task(self, table: Any) -> Task:
        schema = self._record.schema
        data = training_rows_again(self._open(table), schema)
        return Task(data, self._loss, Greedy(), Budget.start(None, 1), [])

    @property
    def _as_text(self) -> set[str]:
        schema = self._record.schema
        columns = (*schema.features, *schema.target_sources)
        return {one.name for one in columns if one.kind != "number" or one.decimal == ","}

    def _open(self, source: Any, also: str | None = None) -> Table:
        return open_table(source, as_text={*self._as_text, *filter(None, [also])})

    def _whole(self, source: Any) -> Table:
        return open_table(source, as_text=self._as_text, every_row=True)

    def _by_part(
        self, source: Any, read: Callable[[Table], list[NDArray[Any]]], warns: bool = True
    ) -> list[NDArray[Any]]:
        """Applies `read` to a table. For a table in parts, it joins each part's results."""

        def with_notes(table: Table) -> list[tuple[list[NDArray[Any]], list[Note]]]:
            return [(read(table), table.notes)]

        if is_in_parts(source):
            jobs = [(part, with_notes) for part in parts_of(source, every_row=True)]
            found = fold_parts(jobs, operator.add, self._as_text) or []
        else:
            found = with_notes(self._whole(source))
        # The estimators pass a `Table`. In scikit-learn's folds an unseen category is routine.
        if warns and not isinstance(source, Table):
            warn_of(note for _, notes in found for note in notes)
        by_answer = zip(*(answers for answers, _ in found), strict=True)
        return [np.concatenate(pieces) if pieces[1:] else pieces[0] for pieces in by_answer]

    def _features(self, table: Table) -> list[Floats]:
        return encoded_features(table, self._record.schema, self._record.model.used_columns())

    def _offsets(self, table: Table) -> Floats | None:
        return offsets_in(table, self._record.schema.offset)

    def _explanations(self, table: Table, features: Sequence[Floats]) -> list[str]:
        record = self._record
        texts = record.model.explain(record.training, features, table.frame.height)
        return explanations_with_offset(texts, self._offsets(table), record)

    def _predictions(self, table: Table, with_probabilities: bool) -> list[Predictions]:
        features = self._features(table)
        predictions = self._record.predictions(
            features, table.frame.height, self._offsets(table), with_probabilities
        )
        return self._as_totals(table, features, predictions)

    def _as_totals(
        self, table: Table, features: Sequence[Floats], rates: list[Predictions]
    ) -> list[Predictions]:
        """What users get for a fitted form's rates or relative hazards: totals, or risks."""
        schema, hazard = self._record.schema, self._record.hazard
        if schema.survival and hazard:
            own = features, rates[0].values, strata_in(table, schema.survival)
            return [Predictions(risks_of(self._record.model, hazard, schema, *own))]
        if (name := self._record.schema.exposure) is None:
            return rates
        exposures = exposures_in(table, name)
        return [Predictions(one.values * exposures) for one in rates]

    def _probabilities(self, predictions: Sequence[Predictions]) -> list[Floats]:
        check_gives_probabilities(self._record)
        read = [
            as_read_by(LOSSES["log"], self._loss, *pair)
            for pair in zip(self._record.schema.targets, predictions, strict=True)
        ]
        return [
            np.array(one.probabilities)
            for one in read
            if one is not None and one.probabilities is not None
        ]


def check_gives_probabilities(record: ModelRecord) -> None:
    require(
        record.schema.survival is None,
        "This model's prediction is itself a probability: the risk by the horizon.",
    )
    if record.criterion.reading == "classes":
        if not record.model.has_probabilities:
            raise InputError(
                f"A {record.model.noun} under {record.loss.name} gives no probabilities. "
                "Fit it under log."
            )
    elif any(len(column.levels) != 2 for column in record.schema.targets):
        raise InputError("This model predicts numbers, not classes, so it has no probabilities.")


def check_model(given: object, function: str) -> None:
    require(isinstance(given, Model), f"{function} takes a model first, as fit or load returns it.")


def _side_by_side(columns: list[NDArray[Any]]) -> NDArray[Any]:
    if len(columns) == 1:
        return columns[0]
    alike = len({column.dtype for column in columns}) == 1
    return np.column_stack(columns if alike else [column.astype(object) for column in columns])


def load(path: PathLike) -> Model:
    """Opens a saved model, from this release or an earlier one. Nothing in the file is run.

    Parameters
    ----------
    path : str or path
        A file that `Model.save` wrote.

    Returns
    -------
    Model
        The model, with its certificate.

    Raises
    ------
    InputError
        If the file is damaged, or comes from a newer release.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> model.save("model.json")
    >>> ll.load("model.json").certificate == model.certificate
    True
    """
    return Model(read_record(path))
