"""A target under a loss, as a function of the rows' scores. Arrays are by equation and row."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leastloss._arrays import Bools, Floats
from leastloss._classes.additive.scores import orientation_of
from leastloss._data.cache import Cache
from leastloss._data.dataset import Dataset, Source
from leastloss._losses.base import Criterion, Form
from leastloss._schema.columns import Column

_NEVER = -40.0  # The score of a class that no training row has.


class Response(ABC):
    """The solver's loss. The user's is `loss_unit` times it."""

    target: int
    has_constant_curvature: ClassVar[bool] = False
    loss_unit = 1.0
    score_unit = 1.0  # The user's score is `centre` plus this times the solver's.
    centre = 0.0

    @abstractmethod
    def start(self) -> tuple[Floats, Bools]:
        """The best intercepts, and which equations are worth fitting."""

    def code_of(self, equation: int) -> int | None:
        """The class that an equation scores, or None for a number."""
        return None

    def orientation(self, column: Column) -> Floats:
        """By equation: 1 if the number or the event's probability rises with its score, else -1."""
        codes = [self.code_of(at) for at in range(len(self.start()[0]))]
        return np.array([orientation_of(column, code) for code in codes], np.float64)

    @abstractmethod
    def costs_and_gradients(self, part: Dataset, scores: Floats) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def means(self, part: Dataset, scores: Floats) -> Floats | None:
        """Probabilities p, for a Hessian of diag(p) - p p'. None if the Hessian is 1."""

    @abstractmethod
    def dual(self, part: Dataset, scores: Floats, moves: Floats) -> tuple[Floats, Floats]:
        """Gradients near those after a move, and each row's least cost - gradient * score."""

    @abstractmethod
    def intercept_reach(self, objective: float, l1: float) -> float:
        """A bound on the intercepts of some best model, given an objective that is reached."""


@dataclass(frozen=True)
class Distances(Response):
    """Half the squared error of the standardized target."""

    target: int
    centre: float = 0.0
    spread: float = 1.0

    has_constant_curvature = True

    @classmethod
    def of(cls, data: Source, target: int) -> "Distances":
        def mean_of(change: Callable[[Floats], Floats]) -> float:
            sums = data.map(lambda part: change(part.targets[target].values) @ part.weights, ())
            return float(sum(sums) / data.total_weight)

        column = data.measured_schema.targets[target]
        centre = min(max(mean_of(lambda y: y), column.low or 0.0), column.high or 0.0)
        return cls(target, centre, math.sqrt(mean_of(lambda y: np.square(y - centre))) or 1.0)

    def __post_init__(self) -> None:
        object.__setattr__(self, "loss_unit", 2 * self.spread**2)
        object.__setattr__(self, "score_unit", self.spread)

    def _actual(self, part: Dataset) -> Floats:
        return (part.targets[self.target].values - self.centre) / self.spread

    def start(self) -> tuple[Floats, Bools]:
        return np.zeros(1), np.ones(1, bool)

    def costs_and_gradients(self, part: Dataset, scores: Floats) -> tuple[Floats, Floats]:
        errors = scores - self._actual(part)
        return np.square(errors[0]) / 2, errors

    def means(self, part: Dataset, scores: Floats) -> None:
        return None

    def dual(self, part: Dataset, scores: Floats, moves: Floats) -> tuple[Floats, Floats]:
        errors = scores + moves - self._actual(part)
        return errors, -errors[0] * (self._actual(part) + errors[0] / 2)

    def intercept_reach(self, objective: float, l1: float) -> float:
        return 1.0


@dataclass(frozen=True)
class Classes(Response):
    """Log loss. The classes in `codes` have an equation each, and any other scores 0."""

    target: int
    shares: tuple[float, ...]
    codes: tuple[int, ...]
    floor: float = 0.0  # Wrong classes with less probability than this are taken to have none.

    @classmethod
    def of(cls, data: Source, target: int) -> "Classes":
        counts = np.sum(
            data.map(lambda part: part.targets[target].counts(part.weights), ()), axis=0
        )
        codes = [data.schema.targets[target].event_code] if len(counts) == 2 else range(len(counts))
        return cls(target, tuple((counts / counts.sum()).tolist()), tuple(codes))

    def start(self) -> tuple[Floats, Bools]:
        shares = np.array(self.shares)
        logs = np.log(shares, where=shares > 0, out=np.full(len(shares), _NEVER))
        reference = logs[1 - self.codes[0]] if len(shares) == 2 else logs[shares > 0].mean()
        is_open = (shares > 0) & (np.count_nonzero(shares) > 1)
        return logs[list(self.codes)] - reference, is_open[list(self.codes)]

    @property
    def _is_plain_odds(self) -> bool:
        """Whether the quicker formulas for two classes apply."""
        return len(self.shares) == 2 and not self.floor

    def code_of(self, equation: int) -> int:
        return self.codes[equation]

    def _costs_and_probabilities(
        self, part: Dataset, scores: Floats
    ) -> tuple[Floats, Floats, Bools]:
        """Also whether each class is the row's own. The last two have a line for every class."""
        is_actual = _IS_ACTUAL.get(
            part,
            self.target,
            lambda: part.targets[self.target].values == np.arange(len(self.shares))[:, None],
        )
        leads = np.zeros(is_actual.shape)
        leads[list(self.codes)] = scores
        leads -= leads.max(axis=0)
        odds = np.exp(leads)
        if self.floor:
            odds *= is_actual | (odds > self.floor)
        total = odds.sum(axis=0)
        leads *= is_actual
        return np.log(total) - leads.sum(axis=0), np.divide(odds, total, out=odds), is_actual

    def costs_and_gradients(self, part: Dataset, scores: Floats) -> tuple[Floats, Floats]:
        if self._is_plain_odds:
            turns = 1 - 2.0 * (part.targets[self.target].values == self.codes[0])
            against = np.minimum(scores * turns, 700)
            odds = np.exp(against)
            return np.log1p(odds[0]) + (scores[0] * turns - against[0]), turns * odds / (1 + odds)
        costs, probabilities, is_actual = self._costs_and_probabilities(part, scores)
        own = slice(self.codes[0], self.codes[-1] + 1)
        return costs, probabilities[own] - is_actual[own]

    def means(self, part: Dataset, scores: Floats) -> Floats:
        if self._is_plain_odds:
            return np.asarray(1 / (1 + np.exp(np.minimum(-scores, 700))))
        return self._costs_and_probabilities(part, scores)[1][list(self.codes)]

    def dual(self, part: Dataset, scores: Floats, moves: Floats) -> tuple[Floats, Floats]:
        _, probabilities, is_actual = self._costs_and_probabilities(part, scores)
        changes = np.zeros(is_actual.shape)
        changes[list(self.codes)] = moves
        moved = np.maximum(probabilities * (1 + changes - (probabilities * changes).sum(axis=0)), 0)
        moved /= moved.sum(axis=0)
        entropies = -(moved * np.log(np.maximum(moved, 1e-300))).sum(axis=0)
        return (moved - is_actual)[list(self.codes)], entropies

    def intercept_reach(self, objective: float, l1: float) -> float:
        # The penalty limits the mean size of the shapes, and the rarest class limits the rest.
        return objective * (1 + 4 / l1) / min(one for one in self.shares if one)


_IS_ACTUAL = Cache[int, Bools]()


def response_for(data: Source, loss: Criterion, target: int) -> Response:
    return (Classes if loss.form is Form.LIKELIHOOD else Distances).of(data, target)
