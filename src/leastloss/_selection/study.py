"""What `leastloss fit` does: a model, with the evidence on how it holds up."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leastloss._budget import Budget
from leastloss._classes.linear.spec import Linear
from leastloss._classes.tree.spec import Tree
from leastloss._data.dataset import Dataset, Source
from leastloss._data.training import Roles
from leastloss._errors import InputError
from leastloss._evaluation.evaluation import Evaluation
from leastloss._evaluation.folds import Folds
from leastloss._evaluation.in_parts import PartFolds, validated_in_parts
from leastloss._evaluation.trials import Candidate, limited
from leastloss._evaluation.validation import evaluate, prepare_folds, validated
from leastloss._fitting import ModelClass, fit_dataset, prepare_parts, stays_in_parts
from leastloss._losses import Criterion
from leastloss._model.model import Model
from leastloss._optimizers import Optimizer
from leastloss._selection.select import (
    Selection,
    candidates_of,
    range_up_to,
    selected,
    size_curve_of,
)

_FEWEST_ROWS_TO_CHOOSE = 20


@dataclass(frozen=True)
class Plan:
    model_class: ModelClass
    optimizer: Optimizer | None
    folds: int
    insists: bool  # Whether the user asked for folds, so that too few rows is an error.
    chooses: bool
    must_choose: bool
    wants_curve: bool
    group: str | None
    time_order: str | None


@dataclass
class Study:
    data: Source
    model: Model
    held_out: Evaluation | None = None
    selection: Selection | None = None
    test: Evaluation | None = None
    size_curve: list[dict[str, Any]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def evaluations(self) -> list[Evaluation]:
        return [one for one in (self.held_out, self.test) if one is not None]

    @property
    def notes(self) -> list[str]:
        held_out = (note for one in self.evaluations for note in one.notes)
        return list(dict.fromkeys([*self.model.notes, *self.remarks, *held_out]))

    def test_on(self, table: Any, name: str) -> None:
        self.test = evaluate(self.model, table)
        self.test._method = f"tested on {name}"
        self.test.notes = [f"In {name}: {note}" for note in self.test.notes]

    def describe(self) -> dict[str, Any]:
        evaluations = self.evaluations
        described = {
            "rows": len(self.data),
            "loss": self.model.certificate.loss_name,
            "model": self.model.describe(),
            "certificate": self.model.certificate,
            "held_out": evaluations[0].describe() if evaluations else None,
            "notes": self.notes,
        }
        if self.test is not None:
            described["test"] = self.test.describe()
        return described | ({"size_curve": self.size_curve} if self.size_curve else {})

    def __str__(self) -> str:
        choice = [self.selection._choice()] if self.selection else []
        return "\n\n".join(map(str, [self.model, *choice, *self.evaluations]))


def studied(source: Any, roles: Roles, loss: Any, plan: Plan, budget: Budget) -> Study:
    if plan.chooses and (plan.folds == 0 or not isinstance(plan.model_class, Tree | Linear)):
        raise InputError("--select needs a tree or a linear model, and cross-validation.")
    if not plan.must_choose and stays_in_parts(source, plan.model_class, plan.optimizer):
        return _in_parts(source, roles, loss, plan, budget)
    data, criterion, folds = prepare_folds(
        source,
        roles,
        loss,
        [plan.model_class],
        plan.folds or 2,
        budget.seed,
        plan.group,
        plan.time_order,
    )
    remarks = []
    if plan.folds and not plan.insists and data.copies < 2 * plan.folds:
        plan = replace(plan, folds=0, chooses=False)
        remarks.append(
            "There are too few rows to hold any out, so nothing is known about unseen rows."
        )
    elif plan.chooses and not plan.insists and data.copies < _FEWEST_ROWS_TO_CHOOSE:
        plan = replace(plan, chooses=False)
        remarks.append(
            "There are too few rows to choose a size by, so this is the best tree of depth 3 or "
            "less."
        )
    with budget.running():
        study = (_chosen if plan.chooses else _fixed)(data, criterion, folds, plan, budget)
    study.remarks += remarks
    return study


def _in_parts(source: Any, roles: Roles, loss: Any, plan: Plan, budget: Budget) -> Study:
    model_class, optimizer = plan.model_class, plan.optimizer
    data, criterion = prepare_parts(source, roles.without(plan.group), loss, model_class, optimizer)
    folds = None
    if plan.folds and (plan.insists or data.copies >= 2 * plan.folds):
        folds = PartFolds.of(data, plan.folds, budget.seed, plan.group, plan.time_order)
    with budget.running():
        share = budget.share(0.6 if folds else 1)
        study = Study(data, fit_dataset(data, model_class, criterion, optimizer, share))
        if folds and not budget.interrupted:
            candidate = Candidate(model_class, criterion, optimizer)
            study.held_out = validated_in_parts(candidate, folds, budget)
    if plan.chooses:
        study.remarks.append(
            "A table in parts gets a greedy tree of depth 3, unless an option sets its size. If it "
            "fits in memory, --select chooses the size, and --optimizer exact proves a tree."
        )
    return study


def _chosen(data: Dataset, loss: Criterion, folds: Folds, plan: Plan, budget: Budget) -> Study:
    assert isinstance(plan.model_class, Tree | Linear)
    candidates = candidates_of(range_up_to(plan.model_class, data, loss), loss, plan.optimizer)
    outcome = selected(data, candidates, loss, folds, budget)
    if isinstance(outcome, Selection):
        return Study(data, outcome.best, outcome.held_out, outcome, size_curve=outcome.size_curve)
    return Study(
        data, outcome, remarks=["Interrupted before cross-validation could choose a size."]
    )


def _fixed(data: Dataset, loss: Criterion, folds: Folds, plan: Plan, budget: Budget) -> Study:
    candidate = Candidate(plan.model_class, loss, plan.optimizer)
    if plan.folds:
        folds.outer(np.arange(len(data)))  # Too few rows is better heard of before the search.
    study = Study(
        data,
        fit_dataset(
            data, plan.model_class, loss, plan.optimizer, budget.share(0.6 if plan.folds else 1)
        ),
    )
    if not plan.folds or budget.interrupted:
        return study
    budget = limited(budget, [candidate], 1.6)
    with_curve = plan.wants_curve and isinstance(plan.model_class, Tree)
    study.held_out = validated(data, candidate, folds, budget.share(0.6 if with_curve else 1))
    if with_curve and isinstance(plan.model_class, Tree):
        study.size_curve = size_curve_of(data, candidate, study.model, folds, budget)
    return study
