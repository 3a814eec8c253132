"""Counts again the figures that a model's text and report print about its training rows."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec

from leastloss._budget import Budget
from leastloss._classes.constant.fitted import FittedConstant
from leastloss._classes.recounting import recount
from leastloss._classes.task import Task
from leastloss._data.dataset import Dataset
from leastloss._errors import joined
from leastloss._losses.table import suitable_losses
from leastloss._model.model import Model
from leastloss._optimizers import Exact
from leastloss._workflows.fitting import baseline_hazard, baselines_of
from leastloss._workflows.verifying.check import Check

# The tolerance: too small to show in print, but larger than a refit's rounding error.
_RELATIVE_ERROR = 1e-4


def totals_checked(model: Model, data: Dataset) -> Check:
    """Checks the rows, their weight, the columns' ranges, and the best constants."""
    record, best = model._record, baselines_of(data, model._loss)
    used = record.model.used_columns()
    stated: dict[str, Any] = {"rows": record.copies or record.rows, "weight": record.weight}
    found: dict[str, Any] = {"rows": data.sample_size, "weight": data.total_weight}
    for figures, schema in ((stated, record.schema), (found, data.measured_schema)):
        for column in (*(schema.features[at] for at in used), *schema.targets):
            figures[f"range and gaps of {column.name}"] = [column.low, column.high, column.missing]
    for name, loss in suitable_losses(model._loss, data.schema).items():
        if (baseline := record.baselines.get(name)) is not None:
            own = recount(FittedConstant(baseline.estimates), data, loss)[0]
            stated[f"best constant's {name} loss"] = [baseline.training_loss, own]
            found[f"best constant's {name} loss"] = [best[name].training_loss] * 2
    stated["baseline hazard"], found["baseline hazard"] = map(
        msgspec.to_builtins, (record.hazard, baseline_hazard(record.model, data, model._loss))
    )
    if record.surrogate:
        stated["training loss"] = record.training_loss
        found["training loss"] = recount(record.model, data, model._loss)[0]
    wrong = list(_differences(stated, found))
    return _check("totals", "The table's totals, ranges and best constants", wrong)


def model_figures_checked(model: Model, data: Dataset, budget: Budget) -> Check | None:
    """Checks the counts in each leaf or bin, and standard errors. None if they cannot be had."""
    record = model._record
    again = record.model_class._recounted(
        record.model, Task(data, model._loss, Exact(), budget, [])
    )
    if again is None:
        return None
    wrong = list(_differences(_as_plain(record.model), _as_plain(again)))
    return _check("figures", "The model's own counts and errors", wrong)


def _as_plain(value: Any) -> Any:
    """Plain data with every field. msgspec omits a float's default only if it is that object."""
    if isinstance(value, msgspec.Struct):
        fields = map(_as_plain, msgspec.structs.astuple(value))
        return dict(zip(value.__struct_encode_fields__, fields, strict=True))
    return list(map(_as_plain, value)) if isinstance(value, tuple) else msgspec.to_builtins(value)


def _check(name: str, subject: str, wrong: list[str]) -> Check:
    if not wrong:
        return Check(name, True, f"{subject} are as the rows give them.")
    return Check(name, False, f"{subject} are not as the rows give them: {joined(wrong, 3)}.")


def _differences(stated: Any, found: Any, place: str = "", noise: float = 0) -> Iterator[str]:
    """Where two values of plain data differ by more than rounding, in words."""
    if isinstance(stated, dict) and isinstance(found, dict):
        # A mean near 0 has rounding error on the scale of the other numbers in its record.
        noise = 1e-12 * max((abs(one) for one in found.values() if type(one) is float), default=0)
        for key in stated | found:
            # A model file leaves out the numbers that are 0.
            yield from _differences(
                stated.get(key, 0.0), found.get(key, 0.0), f"{place} {key}".strip(), noise
            )
    elif isinstance(stated, list | tuple) and isinstance(found, list | tuple):
        if len(stated) != len(found):
            yield f"{place} has {len(stated)} entries, and not {len(found)}"
        for at, pair in enumerate(zip(stated, found, strict=False)):
            yield from _differences(*pair, f"{place}[{at}]")
    elif isinstance(stated, float) and isinstance(found, float):
        if not math.isclose(stated, found, rel_tol=_RELATIVE_ERROR, abs_tol=noise):
            yield f"{place} is {stated:.6g}, and not {found:.6g}"
    elif stated != found:
        yield f"{place} is {stated!r:.40}, and not {found!r:.40}"
