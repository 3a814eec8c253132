"""How a model class is searched. Each optimizer is a value that holds its own settings."""

from dataclasses import dataclass
from typing import ClassVar

from leastloss import _limits
from leastloss._errors import require, unknown
from leastloss._messages import option_name


@dataclass(frozen=True)
class Exact:
    """The optimizer that searches until the best model is proved, or until the time limit.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> ll.fit(table, "y", optimizer=ll.Exact()).certificate.optimal
    True
    """

    name: ClassVar[str] = "exact"


@dataclass(frozen=True, kw_only=True)
class Greedy:
    """The optimizer that grows a tree from the top, one test at a time. It proves nothing.

    Parameters
    ----------
    bins : int, optional
        Cut each column of numbers into at most this many bins, which is faster. By default every
        threshold is tried, except that a table in parts gets 255 bins.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> ll.fit(table, "y", optimizer=ll.Greedy(bins=16)).certificate.loss
    0.0
    """

    name: ClassVar[str] = "greedy"
    bins: int | None = None

    def __post_init__(self) -> None:
        if self.bins is not None:
            _limits.whole("bins", self.bins, 2, _limits.MAX_LEVELS_IN_PARTS)


@dataclass(frozen=True, kw_only=True)
class Local:
    """The optimizer that improves a quick answer until no small change helps. It proves nothing.

    Parameters
    ----------
    subtree_depth : int, default 2
        For trees, the depth of the subtrees that are solved again exactly.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> ll.fit(table, "y", optimizer=ll.Local()).certificate.loss
    0.0
    """

    name: ClassVar[str] = "local"
    subtree_depth: int = 2

    def __post_init__(self) -> None:
        _limits.whole("subtree_depth", self.subtree_depth, 1, _limits.MAX_DEPTH)


@dataclass(frozen=True, kw_only=True)
class Gradient:
    """Gradient descent for linear models.

    The model is the best pass, and `plot(model, "descent")` draws the way there.

    Parameters
    ----------
    batch_size : int, optional
        Rows for each step. By default, all of them.
    max_epochs : int, default 2000
        The most passes over the rows.
    learning_rate : float, optional
        Each step is this times the gradient of the mean loss, on columns scaled to a mean of 0 and
        a standard deviation of 1. By default it chooses its own steps. If the rate is too large,
        the model's text and notes say so. Under squared loss on one column, keep it below 1.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": [3.0, 5.0, 7.0, 9.0]}
    >>> ll.fit(table, "y", ll.Linear(), optimizer=ll.Gradient()).certificate.loss < 1e-9
    True
    """

    name: ClassVar[str] = "gradient"
    batch_size: int | None = None
    max_epochs: int = 2000
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        _limits.whole("max_epochs", self.max_epochs, 1)
        if self.learning_rate is not None:
            rate = _limits.amount("learning_rate", self.learning_rate)
            require(rate > 0, option_name("learning_rate"), " must be above 0.")
        if self.batch_size is not None:
            _limits.whole("batch_size", self.batch_size, 1)


Optimizer = Exact | Greedy | Local | Gradient
OPTIMIZERS: dict[str, Optimizer] = {
    one.name: one for one in (Exact(), Greedy(), Local(), Gradient())
}


def resolve_optimizer(given: object) -> Optimizer | None:
    """The optimizer that an argument names, or None for "auto"."""
    if isinstance(given, Optimizer):
        return given
    if not isinstance(given, str) or given not in ("auto", *OPTIMIZERS):
        raise unknown("optimizer", given, ("auto", *OPTIMIZERS))
    return OPTIMIZERS.get(given)
