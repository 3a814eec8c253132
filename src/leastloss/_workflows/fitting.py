"""Finds the optimizer for a model class and a loss, and certifies what it returns."""

from dataclasses import replace
from typing import TypeVar

from leastloss._budget import Budget
from leastloss._certificate import Certificate, Claim, certify
from leastloss._classes.condensing import by_class, condensed
from leastloss._classes.constant.fitted import FittedConstant
from leastloss._classes.exactness import fits_exactly
from leastloss._classes.hypothesis import Hypothesis
from leastloss._classes.model_class import Method, ModelClass
from leastloss._classes.offsets import check_class_takes_offset, with_offset_rounding
from leastloss._classes.recounting import predictions_for, recount, recounts
from leastloss._classes.task import Task
from leastloss._data.cache import Cache
from leastloss._data.dataset import Dataset, Source
from leastloss._errors import InputError, quoted
from leastloss._losses.base import Criterion
from leastloss._losses.hazards import BaselineHazard
from leastloss._losses.table import LOSSES, record_of, suitable_losses
from leastloss._messages import Note
from leastloss._metrics.drift import training_histograms
from leastloss._metrics.scoring import Baseline
from leastloss._model.migrations import FORMAT_VERSION
from leastloss._model.model import Model
from leastloss._model.record import ModelRecord
from leastloss._model.survival import hazard_of_stated_risks
from leastloss._optimizers import OPTIMIZERS, Optimizer
from leastloss._workflows.cautions.few_rows import rare_values, separated_values
from leastloss._workflows.cautions.fits import cautions

_Rows = TypeVar("_Rows", bound=Source)
_BASELINES = Cache[Criterion, dict[str, Baseline]]()


def method_for(
    model_class: ModelClass, loss: Criterion, optimizer: Optimizer | None, in_parts: bool = False
) -> Method:
    name = type(model_class).__name__
    serving = [one for one in model_class._methods if one.serves(loss)]
    if not serving:
        if loss.is_users and any(one.optimizer == "gradient" for one in model_class._methods):
            raise InputError(
                f"{name} needs the derivative of the loss {quoted(loss.name)}: give it a "
                "gradient method."
            )
        served = [one for one in LOSSES if model_class._serves(LOSSES[one])]
        raise InputError(
            f"{name} cannot be fitted under {loss.name} loss. Use {' or '.join(served)}."
        )
    for method in serving:
        is_wanted = optimizer is None or optimizer.name == method.optimizer
        if is_wanted and (not in_parts or method.in_parts(loss)):
            return method
    if in_parts:
        by = "" if optimizer is None else f" by the {optimizer.name} optimizer"
        raise InputError(
            f"{name} under {loss.name} loss{by} cannot be fitted to a table in parts. These can: "
            "constants; additive models and scorecards, under their own losses; "
            "exact linear models under a convex loss; and greedy trees under zero_one, costs, log, "
            "squared, poisson, gamma and Tweedie loss. The exact "
            "optimizer for trees gathers the parts, if they fit in memory."
        )
    assert optimizer is not None
    choices = " or ".join(method.optimizer for method in serving)
    raise InputError(
        f"The {optimizer.name} optimizer cannot fit {name} under {loss.name} loss. Use {choices}."
    )


def search(
    data: Source,
    model_class: ModelClass,
    loss: Criterion,
    optimizer: Optimizer | None,
    budget: Budget,
    notes: list[Note],
    is_trial: bool = False,
) -> tuple[Hypothesis, Claim]:
    model_class = model_class._for_loss(loss)
    if data.schema.survival is not None:
        model_class._check_schema(data.schema)
    method = method_for(model_class, loss, optimizer, not isinstance(data, Dataset))
    check_class_takes_offset(model_class, loss, data.schema)
    if optimizer is None and method.may_not_end:
        budget = budget.or_default()
    return method.fit(
        model_class,
        Task(
            data,
            loss,
            optimizer or OPTIMIZERS[method.optimizer],
            budget,
            notes,
            optimizer is None,
            is_trial,
        ),
    )


def fit_dataset(
    data: Source,
    model_class: ModelClass,
    loss: Criterion,
    optimizer: Optimizer | None,
    budget: Budget,
) -> Model:
    notes, model_class = list(data.notes), model_class._for_loss(loss)
    fitted, claim = search(data, model_class, loss, optimizer, budget, notes)
    baselines = baselines_of(data, loss)
    certificate, unconstrained = _certified(fitted, claim, model_class, data, loss), None
    if claim.unconstrained is not None:
        unconstrained = _certified(*claim.unconstrained, model_class, data, loss)
    method = method_for(model_class, loss, optimizer, not isinstance(data, Dataset))
    rare = rare_values(data, fitted.used_columns()) if fitted.flags_rare_values else []
    record = ModelRecord(
        format="leastloss-model",
        version=FORMAT_VERSION,
        schema=data.measured_schema,
        loss=record_of(loss),
        settings=model_class._as_plain(),
        optimizer=method.optimizer,
        model=fitted,
        certificate=certificate,
        baselines=baselines,
        rows=len(data),
        copies=None if data.schema.copies is None else data.sample_size,
        weight=data.total_weight,
        checksum=f"{data.checksum:016x}",
        caveat="" if certificate.optimal else claim.caveat,
        weak_spots=(*rare, *separated_values(data, claim.separating)),
        hit_work_limit=certificate.stopped_by == "time_limit" and budget.counts_work,
        unconstrained=unconstrained,
        hazard=baseline_hazard(fitted, data, loss),
        own_loss=recount(fitted, data, loss)[0] if model_class._surrogate(loss) else None,
        histograms=training_histograms(fitted, data, loss),
    )
    return Model(record, loss)._with(notes=(*notes, *cautions(record, data)))


def proved_on(
    model_class: ModelClass, data: _Rows, loss: Criterion
) -> tuple[_Rows | Dataset, Criterion]:
    """The rows and the loss that the class's certificates are about."""
    surrogate = model_class._surrogate(loss)
    return (data, loss) if surrogate is None else (surrogate.rows(data), surrogate.loss)


def _certified(
    fitted: Hypothesis, claim: Claim, model_class: ModelClass, data: Source, loss: Criterion
) -> Certificate:
    if surrogate := model_class._surrogate(loss):
        claim = replace(claim, scope=f"{claim.scope}, {surrogate.clause}")
    data, loss = proved_on(model_class, data, loss)
    fitted = fitted.as_searched()
    mean, total = recount(fitted, data, loss)
    claim = with_offset_rounding(claim, data, loss, mean)
    return certify(claim, loss.name, mean, total, lambda: is_exact_fit(fitted, data, loss, mean))


def baseline_hazard(fitted: Hypothesis, data: Source, loss: Criterion) -> BaselineHazard | None:
    """The baseline hazard that goes with a model of these rows, if they are times to an event."""
    if (survival := data.schema.survival) is None:
        return None
    rows = data.in_memory()
    relative = predictions_for(fitted, rows, loss)[0].values
    hazard = BaselineHazard.of(rows.targets[0], relative, survival)
    if fitted.states_risks:
        return hazard_of_stated_risks(hazard, survival.horizon)
    return fitted.adjusted_baseline(hazard, rows)


def is_exact_fit(fitted: Hypothesis, data: Source, loss: Criterion, mean_loss: float) -> bool:
    """Whether the model's loss is zero but for rounding, and also tiny beside the constant's."""
    if data.schema.survival is not None:  # No finite model has a Cox loss of 0, but for no risk.
        return mean_loss == 0
    is_tiny = mean_loss <= 1e-6 * baselines_of(data, loss)[loss.name].training_loss
    return mean_loss == 0 or (is_tiny and fits_exactly(fitted, data, loss))


def baselines_of(data: Source, own: Criterion) -> dict[str, Baseline]:
    def compute() -> dict[str, Baseline]:
        # With an offset, the one baseline model is scored under every loss.
        has_offset = data.schema.offset is not None
        losses = [own] if has_offset else list(suitable_losses(own, data.schema).values())
        rows = by_class(data)
        pairs = [
            (FittedConstant(tuple(loss.best(*one) for one in by_target)), loss)
            for loss, by_target in zip(losses, condensed(rows, losses), strict=True)
        ]
        return {
            loss.name: Baseline(constant.estimates, mean)
            for (constant, loss), (mean, _) in zip(pairs, recounts(pairs, rows), strict=True)
        }

    return _BASELINES.get(data, own, compute)
