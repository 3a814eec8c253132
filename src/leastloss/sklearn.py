"""Estimators for scikit-learn. Each is a thin wrapper over `leastloss.fit`.

Their parameters are those of `fit` and of the model class. After fitting, `model_` is the
leastloss model, and `certificate_` is its certificate.

Of two classes, `coef_` is about `classes_[1]`, as in scikit-learn. So is `monotone`, unless `event`
is given or the model is a card, whose points and directions are about the event.
"""

from typing import Any

from leastloss import _errors
from leastloss._classes.risk_score.spec import RiskScore
from leastloss._classes.scorecard.spec import Scorecard
from leastloss._losses.decisions import Costs

try:
    from leastloss._sklearn_base import Classifier, Regressor
    from leastloss._sklearn_kinds import (
        AdditiveEstimator,
        AutoEstimator,
        CardClassifier,
        ConstantEstimator,
        LinearEstimator,
        TreeEstimator,
    )
except ImportError:
    raise ImportError(str(_errors.missing_extra("leastloss.sklearn", "sklearn"))) from None

__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "AutoClassifier",
    "AutoRegressor",
    "ConstantClassifier",
    "ConstantRegressor",
    "LinearClassifier",
    "LinearRegressor",
    "RiskScoreClassifier",
    "ScorecardClassifier",
    "TreeClassifier",
    "TreeRegressor",
]


class AutoClassifier(Classifier, AutoEstimator):
    """A readable classifier, whose kind and size are chosen by cross-validation under log loss.

    Parameters
    ----------
    max_terms, monotone, event, loss, columns, time_limit, seed, threads
        As for `leastloss.fit` with no class.

    Examples
    --------
    >>> x = [[at] for at in range(40)]
    >>> AutoClassifier().fit(x, [0] * 20 + [1] * 20).predict([[3], [33]]).tolist()
    [0, 1]
    """


class AutoRegressor(Regressor, AutoEstimator):
    """A readable model for numbers, whose kind and size are chosen by cross-validation.

    Parameters
    ----------
    max_terms, monotone, event, loss, columns, time_limit, seed, threads
        As for `leastloss.fit` with no class.

    Examples
    --------
    >>> x = [[at] for at in range(40)]
    >>> AutoRegressor().fit(x, [0.0] * 20 + [5.0] * 20).predict([[3], [33]]).tolist()
    [0.0, 5.0]
    """


class TreeClassifier(Classifier, TreeEstimator):
    """The best tree for classes; by default, the one with the fewest errors.

    Parameters
    ----------
    max_depth, max_leaves, min_leaf_rows, leaf_penalty, splits, smoothing, monotone
        As for `leastloss.Tree`.
    bins, max_levels
        As for `leastloss.Tree`.
    event, loss, optimizer, columns, time_limit, threads
        As for `leastloss.fit`.

    Examples
    --------
    >>> TreeClassifier().fit([[1], [2], [3], [4]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class TreeRegressor(Regressor, TreeEstimator):
    """The best tree for numbers; by default, under squared loss.

    Parameters
    ----------
    max_depth, max_leaves, min_leaf_rows, leaf_penalty, splits, smoothing, monotone
        As for `leastloss.Tree`.
    bins, max_levels
        As for `leastloss.Tree`.
    event, loss, optimizer, columns, time_limit, threads
        As for `leastloss.fit`.

    Examples
    --------
    >>> TreeRegressor().fit([[1], [2], [3], [4]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class LinearClassifier(Classifier, LinearEstimator):
    """The best linear classifier; by default, logistic regression with no penalty.

    Parameters
    ----------
    intercept, l1, l2, monotone, reference, keep, fixed, credibility, pairs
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


class LinearRegressor(Regressor, LinearEstimator):
    """The best linear model for numbers; by default, least squares.

    Parameters
    ----------
    intercept, l1, l2, monotone, reference, keep, fixed, credibility, pairs
        As for `leastloss.Linear`.
    event, loss, optimizer, columns, time_limit, seed
        As for `leastloss.fit`.

    Examples
    --------
    >>> LinearRegressor().fit([[1], [2], [3], [4]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class ConstantClassifier(Classifier, ConstantEstimator):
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


class ConstantRegressor(Regressor, ConstantEstimator):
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


class AdditiveClassifier(Classifier, AdditiveEstimator):
    """An additive model for classes; by default, under log loss.

    Parameters
    ----------
    l1, max_terms, pairs, rules, shapes, monotone, cuts, special, keep, fixed, credibility
        As for `leastloss.Additive`. The columns of an array are called x0, x1 and so on.
    event, loss, columns, time_limit
        As for `leastloss.fit`.

    Examples
    --------
    >>> AdditiveClassifier(l1=0).fit([[1], [1], [2], [2]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class AdditiveRegressor(Regressor, AdditiveEstimator):
    """An additive model for numbers; by default, under squared loss.

    Parameters
    ----------
    l1, max_terms, pairs, rules, shapes, monotone, cuts, special, keep, fixed, credibility
        As for `leastloss.Additive`. The columns of an array are called x0, x1 and so on.
    event, loss, columns, time_limit
        As for `leastloss.fit`.

    Examples
    --------
    >>> AdditiveRegressor(l1=0).fit([[1], [1], [2], [2]], [0, 1, 0, 1]).certificate_.optimal
    True
    """


class ScorecardClassifier(CardClassifier):
    """A scorecard for two classes. `points` gives each row's score.

    Parameters
    ----------
    l1, max_terms, monotone, cuts, special, base_points, base_odds, double_odds, keep, fixed
        As for `leastloss.Scorecard`. The columns of an array are called x0, x1 and so on.
    event, loss, columns, time_limit
        As for `leastloss.fit`.

    Examples
    --------
    >>> x, y = [[1], [1], [2], [2], [2]], [0, 1, 0, 0, 1]
    >>> card = ScorecardClassifier(l1=0, base_odds=1).fit(x, y)
    >>> card.points([[1], [2]]).tolist()
    [600, 620]
    """

    _model_class = Scorecard

    def __init__(
        self,
        *,
        l1: float | None = None,
        max_terms: int | None = 30,
        monotone: Any = None,
        cuts: Any = None,
        special: Any = None,
        base_points: int = 600,
        base_odds: float = 50,
        double_odds: float = 20,
        keep: Any = None,
        fixed: Any = None,
        event: Any = None,
        loss: Any = "auto",
        columns: Any = None,
        time_limit: float | None = None,
    ) -> None:
        self.l1, self.max_terms, self.monotone = l1, max_terms, monotone
        self.cuts, self.special, self.event = cuts, special, event
        self.keep, self.fixed = keep, fixed
        self.base_points, self.base_odds, self.double_odds = base_points, base_odds, double_odds
        self.loss, self.columns, self.time_limit = loss, columns, time_limit


class RiskScoreClassifier(CardClassifier):
    """A risk score for two classes. `points` gives each row's total.

    Parameters
    ----------
    max_items, max_points, monotone, keep, shrinkage
        As for `leastloss.RiskScore`. The columns of an array are called x0, x1 and so on.
    event, loss, optimizer, columns, time_limit
        As for `leastloss.fit`.

    Examples
    --------
    >>> RiskScoreClassifier().fit([[1], [1], [2], [2], [2]], [0, 1, 0, 1, 1]).certificate_.optimal
    True
    """

    _model_class = RiskScore

    def __init__(
        self,
        *,
        max_items: int = 5,
        max_points: int = 5,
        monotone: Any = None,
        keep: Any = None,
        shrinkage: float | None = None,
        event: Any = None,
        loss: Any = "auto",
        optimizer: Any = "auto",
        columns: Any = None,
        time_limit: float | None = None,
    ) -> None:
        self.max_items, self.max_points, self.monotone = max_items, max_points, monotone
        self.event, self.loss, self.optimizer = event, loss, optimizer
        self.columns, self.time_limit = columns, time_limit
        self.keep, self.shrinkage = keep, shrinkage
