"""What every fitted model offers: its predictions, and the ways in which it is shown."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from leastloss import _expression as ex
from leastloss._arrays import Bools, Floats, Ints
from leastloss._classes.effects import Effects
from leastloss._classes.reasons import Reason
from leastloss._classes.recalibration import Recalibration
from leastloss._data.dataset import Dataset
from leastloss._display import words
from leastloss._display.sections import Section
from leastloss._errors import InputError
from leastloss._io.column_types import Bands, Groups
from leastloss._io.table import Table
from leastloss._losses.base import Estimate, Predictions
from leastloss._losses.hazards import BaselineHazard
from leastloss._messages import option_name
from leastloss._schema.columns import Record, Schema


@dataclass(frozen=True)
class Training:
    """The training table's schema, number of rows and total weight, as a model keeps them."""

    schema: Schema
    rows: int
    weight: float
    fold_fits: Sequence["Hypothesis"] = ()  # The models of any folds, for a report.
    hazard: BaselineHazard | None = None  # For a time to an event.
    cutoff: float | None = None  # The model's cut-off, for a card's picture.

    def risk(self, relative: float) -> float | None:
        """The risk by the horizon at this relative hazard, or None if no one baseline gives it."""
        survival = self.schema.survival
        if survival is None or survival.strata is not None or self.hazard is None:
            return None
        return float(self.hazard.risks(np.array([relative]), None, survival.horizon)[0])


@dataclass(frozen=True)
class FlagRule:
    """A rule that flags unreliable predictions, from several columns of a row at once."""

    kind: str
    named: tuple[int, ...]  # The columns listed in the warning's text, as in "separation: age".
    read: tuple[int, ...]  # The columns that `rows` needs.
    rows: Callable[[Sequence[Floats], int], Bools]  # Maps features and row count to a mask.


class Hypothesis(Record, frozen=True, tag_field="class"):
    """A fitted model, over encoded columns. Its fields are its form in a model file.

    A subclass must give the methods that raise NotImplementedError. The others have defaults.
    """

    noun: ClassVar[str]  # The model's name in text, as in "A tree for species".
    origin: ClassVar[str] = "fitted to"  # The verb in its headline, as in "fitted to 344 rows".
    picture_says_all: ClassVar[bool] = False  # Whether a notebook shows the picture with no text.
    # Whether it is fitted to read each term, so that more print whole if the user named it.
    is_read_by_term: ClassVar[bool] = False
    flags_rare_values: ClassVar[bool] = True
    gives_reasons: ClassVar[bool] = False  # Whether it has reason codes, as a scorecard does.
    plain_claim: ClassVar[str] = ""  # Text to replace "Proved optimal", where that would mislead.

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def has_probabilities(self) -> bool:
        """Whether the model predicts probabilities when its loss is on classes."""
        return True

    @property
    def counts_only_mistakes(self) -> bool:
        """Whether the model was fitted to 0/1 loss or costs, which is less stable than log loss."""
        return not self.has_probabilities

    @property
    def states_risks(self) -> bool:
        """Whether its expression is the risk by the horizon. `predict` gives a hazard even so."""
        return False

    @property
    def group_column(self) -> str | None:
        """The column by which the model's standard errors are clustered, if any."""
        return None

    @property
    def chosen_penalty(self) -> float:
        """The weight of any penalty that the fit set for itself."""
        return 0.0

    @property
    def term_count(self) -> int:
        """The model's size: its leaves less one, or its fitted numbers without the intercept."""
        return 0

    def used_columns(self) -> list[int]:
        """The indices of the features that its predictions depend on."""
        raise NotImplementedError

    def rows_reading(self, column: int, features: Sequence[Floats], rows: int) -> Bools:
        """A mask of the rows whose predictions depend on the feature `column`."""
        return np.ones(rows, bool)

    def as_trained(self, column: int, values: Floats) -> Floats:
        """A feature's values in the codes of its training histogram. Only a product's differ."""
        return values

    def flag_rules(self) -> list[FlagRule]:
        """Rules that flag the rows whose predictions the training data did not determine."""
        return []

    def predict(
        self, features: Sequence[Floats], rows: int, with_probabilities: bool
    ) -> list[Predictions]:
        """The predictions for these rows, one entry for each target."""
        raise NotImplementedError

    def adjusted_baseline(self, hazard: BaselineHazard, data: Dataset) -> BaselineHazard:
        """The baseline to predict by, given Efron's estimate from these rows and this model."""
        return hazard

    def as_searched(self) -> "Hypothesis":
        """What its certificate is about. That is itself, unless it was refitted after a search."""
        return self

    def with_estimates(self, change: Callable[[Estimate], Estimate]) -> "Hypothesis":
        """The model with `change` applied to each leaf's estimate, if it has leaves."""
        return self

    def recalibrated(self, change: Recalibration) -> "Hypothesis":
        """The model whose score is changed so. It has one target: a number, or two classes."""
        raise InputError(f"{self._named.capitalize()} cannot be recalibrated.")

    def without_values(self, columns: Collection[int]) -> Self:
        """A copy that holds no values of these columns, which it does not use."""
        return self

    def term_sizes(self, features: Sequence[Floats], rows: int) -> list[Floats]:
        """For a model that adds terms up: by target, the sum of each row's absolute terms."""
        return []

    def to_expression(self, schema: Schema) -> list[ex.Output]:
        """A formula for each target, from which every export is written."""
        raise NotImplementedError

    def check(self, schema: Schema, class_counts: Sequence[int]) -> None:
        """Raises an error if a loaded model is inconsistent. A numeric target has 0 classes."""
        raise NotImplementedError

    def describe(self, schema: Schema) -> dict[str, Any]:
        """The class's own keys of `Model.describe`."""
        raise NotImplementedError

    def description(self, training: Training) -> dict[str, Any]:
        """`describe`, with any figures that need more than the schema, such as risks."""
        return self.describe(training.schema)

    def size_text(self) -> str:
        """The model's size as text, such as "4 leaves, depth 2"."""
        raise NotImplementedError

    def text(self, training: Training) -> str:
        """The model for a terminal. A large one may be cut short."""
        raise NotImplementedError

    def whole_text(self, training: Training) -> str:
        """The model as text with every rule or term, never shortened."""
        return self.text(training)

    def explain(self, training: Training, features: Sequence[Floats], rows: int) -> list[str]:
        """Why each row got its prediction."""
        raise NotImplementedError

    def to_table(self, training: Training) -> pl.DataFrame:
        """A row for each leaf, coefficient or other part."""
        raise NotImplementedError

    def picture(self, training: Training, title: str) -> str | None:
        """The model as SVG, if its class has a picture."""
        return None

    def graph(self, training: Training) -> list[str] | None:
        """The model as the statements of a DOT graph, if its class has one."""
        return None

    def effects(self, schema: Schema) -> Effects | None:
        """How much each column moves the predictions, or None if the class does not rank them."""
        return None

    def sections(
        self, training: Training, title: str, sample: Dataset | None, lower_bound: float
    ) -> list[Section]:
        """The model's sections of the report. `sample` has some training rows, or is None."""
        return [Section(picture=self.picture(training, title) or "", code=self.text(training))]

    def stability(self, fits: Sequence["Hypothesis"], schema: Schema) -> list[Section]:
        """Report sections on how well the models from the cross-validation folds agree."""
        return []

    def bins(self, schema: Schema) -> dict[str, Bands | Groups]:
        """By column, the bins that the fit found, as types that would give them to a new fit."""
        return {}

    def points(self, features: Sequence[Floats], rows: int) -> Ints:
        raise InputError(f"Only a scorecard or a risk score has points; this is {self._named}.")

    def cutoff_in_points(self, cutoff: float) -> str:
        """For a card, a sentence that gives a probability cut-off as a score."""
        return ""

    def reasons(self, schema: Schema) -> list[Reason]:
        """What can count against a row, from which each row's reason codes are ranked."""
        raise InputError(
            "Only cards, and linear and additive models of one number or of two classes, give "
            f"reasons; this is {self._named}. Use ",
            option_name("explain"),
            ".",
        )

    @property
    def _named(self) -> str:
        return words.with_article(self.noun).lower()

    def encoded(self, schema: Schema, table: Table, signs: bool, one_hot: bool) -> pl.DataFrame:
        """A linear model's design matrix for this table. Other models raise an error."""
        raise InputError("Only a linear model encodes its columns.")
