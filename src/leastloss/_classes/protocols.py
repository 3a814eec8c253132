"""Optional interfaces of model classes. Workflows test for these, and never for a class."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from leastloss._budget import Budget
from leastloss._classes.model_class import ModelClass
from leastloss._classes.task import Task
from leastloss._data.dataset import Dataset
from leastloss._io.labels import Label
from leastloss._losses.base import Criterion


class Tunable(ModelClass):
    """A class with a size or a penalty that cross-validation can choose."""

    # Whether to choose by the typical rows if a few huge errors make cross-validation inconclusive.
    _heeds_typical_rows: ClassVar[bool] = False

    @abstractmethod
    def _candidates(self, data: Dataset, loss: Criterion, budget: Budget) -> Sequence[ModelClass]:
        """The range of classes that `select(up_to=self)` tries beside the constant."""

    @property
    def _leaves_size_open(self) -> bool:
        """Whether the user set no size or penalty, so that `study` is to choose one."""
        return False

    def _within(self, terms: int) -> "Tunable":
        """The class limited to so many terms, as far as its settings can do that."""
        return self

    def _sparser(self, candidates: Sequence[ModelClass]) -> Sequence[ModelClass]:
        """Further candidates with fewer terms, for a class that `_within` cannot limit."""
        return ()

    def _for_more_rows(self, ratio: float) -> "Tunable":
        """The class for `ratio` times as many rows as its penalty or leaf size was chosen on."""
        return self

    def _unchosen(self, loss: Criterion) -> "Tunable":
        """The class to fit if its size was left open, but there are no folds to choose it by."""
        return self

    def _pseudo_rows(self, loss: Criterion) -> float:
        """The smoothing for `select`'s candidates: one pseudo-row if the loss needs it, else 0."""
        return float(loss.needs_smoothing)


class Branching(Tunable):
    """A class of trees, whose models have a depth, a number of leaves, and a gain at each node."""

    @abstractmethod
    def _without_size(self) -> ModelClass:
        """The settings that trees of all sizes on one size curve have in common."""

    @abstractmethod
    def _size(self, fitted: Any) -> int:
        """The number of leaves at which this fit is shown on a size curve."""

    @abstractmethod
    def _smaller(self, fitted: Any) -> Sequence[ModelClass]:
        """The smaller tree classes that come before this one on a curve of loss against size."""

    @abstractmethod
    def _up_to_depth(self, depth: int) -> ModelClass:
        """This class limited to `depth`: the trees that a certificate's `proved_depth` covers."""

    @abstractmethod
    def _gains(self, fitted: Any, task: Task, node: int) -> dict[str, float]:
        """By column, the most that one test at a node lowers the impurity."""

    @abstractmethod
    def _gains_text(self, fitted: Any, task: Task, node: int) -> str:
        """The tree with its nodes numbered, and the gains at one of them."""


class Written(ModelClass):
    """A model class with a single member, which the user wrote, so nothing is fitted."""

    @property
    @abstractmethod
    def _own_columns(self) -> list[str]:
        """The columns that the model names."""

    @property
    @abstractmethod
    def _own_classes(self) -> list[Label]:
        """The target's classes that the model names, which the table need not have."""

    @property
    @abstractmethod
    def _others_predictions(self) -> list[str]:
        """The columns that hold another system's predictions, which no fitted model may use."""

    @abstractmethod
    def _states_probabilities(self, data: Dataset) -> bool:
        """Whether the model gives these rows probabilities, and not only classes."""

    @abstractmethod
    def _rival(self) -> tuple[str, ModelClass] | None:
        """A label and a class of fitted models of the same size, to compare with; or None."""
