"""What the estimators of one kind of model share: their parameters and fitted attributes."""

from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted, column_or_1d

from leastloss import _errors
from leastloss._classes.additive.spec import Additive
from leastloss._classes.constant.spec import Constant
from leastloss._classes.linear.spec import Linear
from leastloss._classes.tree.spec import Tree
from leastloss._sklearn_base import Classifier, Estimator


class AutoEstimator(Estimator):
    """The parameters of the automatic choice."""

    _model_class = None

    def __init__(
        self,
        *,
        max_terms: int | None = None,
        monotone: Any = None,
        event: Any = None,
        loss: Any = "auto",
        columns: Any = None,
        time_limit: float | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.max_terms, self.monotone, self.event, self.loss = max_terms, monotone, event, loss
        self.columns, self.time_limit, self.seed, self.threads = columns, time_limit, seed, threads


class TreeEstimator(Estimator):
    """A tree's parameters, importances and leaves."""

    _model_class = Tree

    def __init__(
        self,
        *,
        max_depth: int | None = 3,
        max_leaves: int | None = None,
        min_leaf_rows: int = 1,
        leaf_penalty: float = 0.0,
        splits: str = "binary",
        smoothing: float = 0.0,
        monotone: Any = None,
        bins: int | None = None,
        max_levels: int | None = None,
        event: Any = None,
        loss: Any = "auto",
        optimizer: Any = "auto",
        columns: Any = None,
        time_limit: float | None = None,
        threads: int | None = None,
    ) -> None:
        self.max_depth, self.max_leaves, self.min_leaf_rows = max_depth, max_leaves, min_leaf_rows
        self.leaf_penalty, self.splits, self.smoothing = leaf_penalty, splits, smoothing
        self.monotone, self.bins, self.max_levels, self.event = monotone, bins, max_levels, event
        self.loss, self.optimizer, self.columns = loss, optimizer, columns
        self.time_limit, self.threads = time_limit, threads

    @property
    def feature_importances_(self) -> Any:
        """Each column's share of the fall in Gini impurity, or in variance between the nodes."""
        check_is_fitted(self, "model_")
        record: Any = self.model_._record
        return record.model.importances(len(record.schema.features))

    def apply(self, X: Any) -> Any:
        """The node at which each row ends, as an index into `model_.describe()["nodes"]`."""
        table = self._table(X)
        tree: Any = self.model_._record.model
        return tree.apply(self.model_._features(table), table.frame.height)


class LinearEstimator(Estimator):
    """A linear model's parameters and coefficients."""

    _model_class = Linear

    def __init__(
        self,
        *,
        intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        monotone: Any = None,
        reference: Any = None,
        keep: Any = None,
        fixed: Any = None,
        credibility: Any = None,
        pairs: Any = None,
        event: Any = None,
        loss: Any = "auto",
        optimizer: Any = "auto",
        columns: Any = None,
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        self.intercept, self.l1, self.l2 = intercept, l1, l2
        self.monotone, self.reference, self.event = monotone, reference, event
        self.keep, self.fixed, self.credibility, self.pairs = keep, fixed, credibility, pairs
        self.loss, self.optimizer, self.columns = loss, optimizer, columns
        self.time_limit, self.seed = time_limit, seed

    @property
    def coef_(self) -> Any:
        """A slope for each column of X, shaped as scikit-learn's coefficients are.

        What a gap adds is in `model_.to_table()`. If some column has several coefficients, as
        categories do, these are those of the columns of `model_.encode` instead.
        """
        every = self._shaped(lambda equation: equation.coefficients)
        record: Any = self.model_._record
        slopes = [at for at, term in enumerate(record.model.terms) if term.kind != "missing"]
        columns = [record.model.terms[at].column for at in slopes]
        if len(set(columns)) < len(columns):
            return every
        lined_up = np.zeros((*every.shape[:-1], len(record.schema.features)))
        lined_up[..., columns] = every[..., slopes]
        return lined_up

    @property
    def intercept_(self) -> Any:
        """The intercepts, shaped as scikit-learn's are."""
        return self._shaped(lambda equation: equation.intercept)

    def _shaped(self, read: Any) -> Any:
        check_is_fitted(self, "model_")
        record: Any = self.model_._record
        # Of two classes, scikit-learn's coefficients are the second's, whichever is the event.
        equations = [
            one
            for by_class in record.model.equations
            for one in (by_class[1:] if len(by_class) == 2 else by_class)
        ]
        values = np.array([read(one) for one in equations])
        return values[0] if self._flat and not is_classifier(self) else values


class AdditiveEstimator(Estimator):
    """An additive model's parameters."""

    _model_class = Additive

    def __init__(
        self,
        *,
        l1: float | None = None,
        max_terms: int | None = None,
        pairs: Any = 0,
        rules: int = 0,
        shapes: str = "lines",
        monotone: Any = None,
        cuts: Any = None,
        special: Any = None,
        keep: Any = None,
        fixed: Any = None,
        credibility: Any = None,
        event: Any = None,
        loss: Any = "auto",
        columns: Any = None,
        time_limit: float | None = None,
    ) -> None:
        self.l1, self.max_terms, self.pairs, self.shapes = l1, max_terms, pairs, shapes
        self.rules, self.keep, self.fixed, self.credibility = rules, keep, fixed, credibility
        self.monotone, self.cuts, self.special, self.event = monotone, cuts, special, event
        self.loss, self.columns, self.time_limit = loss, columns, time_limit


class ConstantEstimator(Estimator):
    """A constant's parameters."""

    _model_class = Constant

    def __init__(self, *, smoothing: float = 0.0, loss: Any = "auto") -> None:
        self.smoothing, self.loss = smoothing, loss


class CardClassifier(Classifier):
    """What scorecards and risk scores share: one target of two classes, and points."""

    _follows_event = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits the card to the rows of X and the target y. A weight counts copies of its row."""
        is_flat = y is None or np.asarray(y).ndim == 1
        return super().fit(X, y if is_flat else column_or_1d(y, warn=True), sample_weight)

    def points(self, X: Any) -> Any:
        """Each row's total, in whole points."""
        table = self._table(X)
        return self.model_.points(table)

    def _check_classes(self) -> None:
        _errors.require(
            len(self._classes[0]) <= 2,
            f"Only binary classification is supported. y has {len(self._classes[0])} classes.",
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = tags.classifier_tags.multi_label = False
        tags.target_tags.multi_output = False
        return tags
