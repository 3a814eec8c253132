"""Estimators for scikit-learn. Each is a thin wrapper over `leastloss.fit`.

Their parameters are those of `fit` and of the model class. After fitting, `model_` is the
leastloss model, and `certificate_` is its certificate.
"""

from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np

from leastloss import _errors
from leastloss._classes.additive.spec import Additive
from leastloss._classes.constant.spec import Constant
from leastloss._classes.linear.spec import Linear
from leastloss._classes.model_class import CONSTANT
from leastloss._classes.tree.spec import Tree
from leastloss._io.table import Table
from leastloss._losses.decisions import Costs
from leastloss._losses.predictions import predicted_codes
from leastloss._losses.table import resolve_loss
from leastloss._workflows.fit import fit

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.validation import check_is_fitted

    from leastloss._sklearn_inputs import features_table, training_table
except ImportError:
    raise ImportError(str(_errors.missing_extra("leastloss.sklearn", "sklearn"))) from None

__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "ConstantClassifier",
    "ConstantRegressor",
    "LinearClassifier",
    "LinearRegressor",
    "TreeClassifier",
    "TreeRegressor",
]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    _model_class: ClassVar[Any]
    loss: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits the model to the rows of X and the target y. A weight counts copies of its row."""
        settings = self.get_params(deep=False)
        model_class = self._model_class(
            **{
                one.name: settings.pop(one.name)
                for one in fields(self._model_class)
                if one.name in settings
            }
        )
        loss = resolve_loss(self.loss)
        if loss is not None and loss.reading == "classes" and not is_classifier(self):
            raise _errors.InputError(f"The loss {loss.name} is for classes. Use a classifier.")
        table, roles, self._flat = training_table(
            self, X, y, sample_weight, settings.pop("columns", None)
        )
        if loss is None and not is_classifier(self):
            settings["loss"] = "squared"
        self.model_ = fit(
            table,
            roles.target,
            model_class,
            features=roles.features,
            columns=roles.columns,
            weights=roles.weights,
            **settings,
        )
        self.certificate_ = self.model_.certificate
        return self

    def predict(self, X: Any) -> Any:
        """Predicts a value for each row of X."""
        table = self._table(X)
        predicted = self.model_.predict(table)
        return predicted if self._flat else predicted.reshape(table.frame.height, -1)

    def _table(self, X: Any) -> Table:
        check_is_fitted(self, "model_")
        return features_table(self, X, self.model_._record.schema)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags


class _Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = self._model_class()._complexity() == CONSTANT
        return tags


class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> Any:
        predicted = super().predict(X)
        return predicted.astype(np.result_type(*(one.dtype for one in self._classes)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.poor_score = self._model_class()._complexity() == CONSTANT
        return tags

    @property
    def _classes(self) -> list[Any]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _gives_probabilities(self) -> bool:
        return True

    @available_if(lambda self: self._gives_probabilities())  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Predicts each class's probability, in the order of `classes_`."""
        table = self._table(X)
        predictions = self.model_._predictions(table, with_probabilities=True)
        columns = self.model_._record.schema.targets
        arranged = []
        for classes, column, predicted, known in zip(
            self._classes,
            columns,
            predictions,
            self.model_._probabilities(predictions),
            strict=True,
        ):
            # scikit-learn gives a tie to the first class, so the chosen one gets the last bit.
            chosen = np.arange(len(known)), predicted_codes(column, predicted)
            tied = (known[chosen] == known.max(axis=1)) & (known.argmax(axis=1) != chosen[1])
            known[chosen] = np.where(tied, np.nextafter(known[chosen], 1), known[chosen])
            # A class whose rows all weigh nothing is unknown to the model.
            full = np.zeros((len(known), len(classes)))
            full[:, [classes.tolist().index(level) for level in column.levels]] = known
            arranged.append(full)
        return arranged if len(arranged) > 1 else arranged[0]


class _Tree(_Estimator):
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
        event: Any = None,
        loss: Any = "auto",
        optimizer: Any = "auto",
        columns: Any = None,
        time_limit: float | None = None,
        threads: int | None = None,
    ) -> None:
        self.max_depth, self.max_leaves, self.min_leaf_rows = max_depth, max_leaves, min_leaf_rows
        self.leaf_penalty, self.splits, self.smoothing = leaf_penalty, splits, smoothing
        self.monotone, self.event = monotone, event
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


class _Linear(_Estimator):
    _model_class = Linear

    def __init__(
        self,
        *,
        intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        monotone: Any = None,
        reference: Any = None,
        event: Any = None,
        loss: Any = "auto",
        optimizer: Any = "auto",
        columns: Any = None,
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        self.intercept, self.l1, self.l2 = intercept, l1, l2
        self.monotone, self.reference, self.event = monotone, reference, event
        self.loss, self.optimizer, self.columns = loss, optimizer, columns
        self.time_limit, self.seed = time_limit, seed

    @property
    def coef_(self) -> Any:
        """The coefficients of the columns of `model_.encode`, shaped as scikit-learn's are."""
        return self._shaped(lambda equation: equation.coefficients)

    @property
    def intercept_(self) -> Any:
        """The intercepts, shaped as scikit-learn's are."""
        return self._shaped(lambda equation: equation.intercept)

    def _shaped(self, read: Any) -> Any:
        check_is_fitted(self, "model_")
        record: Any = self.model_._record
        equations = [
            one
            for at, column in enumerate(record.schema.targets)
            for one in record.model.shown(at, column).values()
        ]
        values = np.array([read(one) for one in equations])
        return values[0] if self._flat and not is_classifier(self) else values


class _Additive(_Estimator):
    _model_class = Additive

    def __init__(
        self,
        *,
        l1: float | None = None,
        max_terms: int | None = None,
        pairs: Any = 0,
        shapes: str = "lines",
        monotone: Any = None,
        cuts: Any = None,
        special: Any = None,
        event: Any = None,
        loss: Any = "auto",
        columns: Any = None,
        time_limit: float | None = None,
    ) -> None:
        self.l1, self.max_terms, self.pairs, self.shapes = l1, max_terms, pairs, shapes
        self.monotone, self.cuts, self.special, self.event = monotone, cuts, special, event
        self.loss, self.columns, self.time_limit = loss, columns, time_limit


class _Constant(_Estimator):
    _model_class = Constant

    def __init__(self, *, smoothing: float = 0.0, loss: Any = "auto") -> None:
        self.smoothing, self.loss = smoothing, loss


class TreeClassifier(_Classifier, _Tree):
    """The best tree for classes; by default, the one with the fewest errors.

    Parameters
    ----------
    max_depth, max_leaves, min_leaf_rows, leaf_penalty, splits, smoothing, monotone
        As for `leastloss.Tree`.
    event, loss, optimizer, columns, time_limit, threads
        As for `leastloss.fit`.

    Examples
    --------
    >>> TreeClassifier().fit([[1], [2], [3], [4]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class TreeRegressor(_Regressor, _Tree):
    """The best tree for numbers; by default, under squared loss.

    Parameters
    ----------
    max_depth, max_leaves, min_leaf_rows, leaf_penalty, splits, smoothing, monotone
        As for `leastloss.Tree`.
    event, loss, optimizer, columns, time_limit, threads
        As for `leastloss.fit`.

    Examples
    --------
    >>> TreeRegressor().fit([[1], [2], [3], [4]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class LinearClassifier(_Classifier, _Linear):
    """The best linear classifier; by default, logistic regression with no penalty.

    Parameters
    ----------
    intercept, l1, l2, monotone, reference
        As for `leastloss.Linear`.
    event, loss, optimizer, columns, time_limit, seed
        As for `leastloss.fit`.

    Examples
    --------
    >>> LinearClassifier().fit([[1], [2], [3], [4]], [0, 1, 0, 1]).certificate_.optimal
    True
    """

    def _gives_probabilities(self) -> bool:
        return not (self.loss == "zero_one" or isinstance(self.loss, Costs))


class LinearRegressor(_Regressor, _Linear):
    """The best linear model for numbers; by default, least squares.

    Parameters
    ----------
    intercept, l1, l2, monotone, reference
        As for `leastloss.Linear`.
    event, loss, optimizer, columns, time_limit, seed
        As for `leastloss.fit`.

    Examples
    --------
    >>> LinearRegressor().fit([[1], [2], [3], [4]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class ConstantClassifier(_Classifier, _Constant):
    """The best single class.

    Parameters
    ----------
    smoothing
        As for `leastloss.Constant`.
    loss
        As for `leastloss.fit`.

    Examples
    --------
    >>> ConstantClassifier().fit([[1], [2], [3], [4]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class ConstantRegressor(_Regressor, _Constant):
    """The best single number.

    Parameters
    ----------
    smoothing
        As for `leastloss.Constant`.
    loss
        As for `leastloss.fit`.

    Examples
    --------
    >>> ConstantRegressor().fit([[1], [2], [3], [4]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class AdditiveClassifier(_Classifier, _Additive):
    """An additive model for classes; by default, under log loss.

    Parameters
    ----------
    l1, max_terms, pairs, shapes, monotone, cuts, special
        As for `leastloss.Additive`. The columns of an array are called x0, x1 and so on.
    event, loss, columns, time_limit
        As for `leastloss.fit`.

    Examples
    --------
    >>> AdditiveClassifier(l1=0).fit([[1], [1], [2], [2]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class AdditiveRegressor(_Regressor, _Additive):
    """An additive model for numbers; by default, under squared loss.

    Parameters
    ----------
    l1, max_terms, pairs, shapes, monotone, cuts, special
        As for `leastloss.Additive`. The columns of an array are called x0, x1 and so on.
    event, loss, columns, time_limit
        As for `leastloss.fit`.

    Examples
    --------
    >>> AdditiveRegressor(l1=0).fit([[1], [1], [2], [2]], [0, 1, 0, 1]).certificate_.optimal
    True
    """
