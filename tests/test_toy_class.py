"""A new model class is a settings class, a fitted form and one entry in the table."""

from dataclasses import dataclass, field

import numpy as np
import pytest

import leastloss as ll
from conformance import CHECKS, Case
from leastloss import _expression as ex
from leastloss._certificate import Claim
from leastloss._classes.estimates import check_estimates, outputs_of
from leastloss._classes.model_class import Method, ModelClass
from leastloss._classes.rules import Leaf, RuleList
from leastloss._classes.table import MODEL_CLASSES
from leastloss._errors import require
from leastloss._losses.base import Estimate, Predictions
from leastloss._losses.table import LOSSES


class FittedHalves(RuleList, frozen=True, tag="halves"):
    column: int
    threshold: float
    estimates: tuple[tuple[Estimate, ...], ...]  # By side, then by target.
    rows: tuple[int, ...]

    noun = "pair of halves"
    negates_tests = True

    def used_columns(self):
        return [self.column]

    def nodes_reached(self, features, rows):
        return (features[self.column] > self.threshold).astype(int)

    def leaf(self, node, training):
        return Leaf(self.estimates[node], self.rows[node])

    def predict(self, features, rows, with_probabilities):
        sides = self.nodes_reached(features, rows)
        return [
            Predictions.of(pair, sides, with_probabilities)
            for pair in zip(*self.estimates, strict=True)
        ]

    def to_expression(self, schema):
        def case(target, read):
            low, high = (ex.Constant(read(self.estimates[side][target]), side) for side in (0, 1))
            return ex.Case((((ex.AtMost(self.column, self.threshold, True),), low),), high)

        return outputs_of(self.estimates[0], case)

    def check(self, schema, class_counts):
        require(0 <= self.column < len(schema.features), "it names no column")
        for estimates in self.estimates:
            check_estimates(estimates, class_counts)

    def describe(self, schema):
        return {"threshold": self.threshold}

    def size_text(self):
        return "2 halves"


def fit_halves(spec, task):
    data = task.data
    [(name, threshold)] = spec.cut.items()
    column = [one.name for one in data.schema.features].index(name)
    is_high = data.features[column] > threshold
    sides = [data.take(np.flatnonzero(rows)) for rows in (~is_high, is_high)]
    estimates = tuple(
        tuple(task.loss.best(one, side.weights) for one in side.targets) for side in sides
    )
    fitted = FittedHalves(column, threshold, estimates, tuple(map(len, sides)))
    return fitted, Claim(scope="every pair of constants at this cut", by_formula=True)


@dataclass(frozen=True)
class Halves(ModelClass):
    """One constant for each side of a stated cut."""

    cut: dict[str, float] = field(default_factory=lambda: {"x": 0.1}, hash=False)

    _fitted = FittedHalves
    _methods = (Method("exact", fit_halves),)

    def _complexity(self):
        return (1, 2)

    def _penalty(self, fitted, data, loss):
        return 0.0

    def _broken_limits(self, fitted, data):
        cut = {data.schema.features[fitted.column].name: fitted.threshold}
        return [] if cut == self.cut else ["cut"]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("loss", ["log", "squared", "quantile"])
@pytest.mark.long
def test_it_conforms(loss, check, tmp_path, monkeypatch):
    monkeypatch.setitem(MODEL_CLASSES, "halves", Halves)
    CHECKS[check](Case(Halves(), LOSSES[loss], tmp_path))


def test_a_class_that_is_not_in_the_table_fails_closed(tmp_path, monkeypatch):
    case = Case(Halves(), LOSSES["squared"], tmp_path)
    monkeypatch.setitem(MODEL_CLASSES, "halves", Halves)
    model = case.fit()
    model.save(tmp_path / "model.json")
    monkeypatch.undo()
    for attempt in (
        case.fit,
        lambda: ll.verify(model, case.table),
        lambda: ll.load(tmp_path / "model.json"),
    ):
        with pytest.raises(ll.InputError, match="class"):
            attempt()
