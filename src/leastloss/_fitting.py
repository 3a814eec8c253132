"""`fit`, and the one table of which optimizer serves which model class and loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from msgspec import structs

from leastloss._budget import Budget
from leastloss._cautions.few_rows import rare_values, separated_values
from leastloss._cautions.fits import cautions
from leastloss._certificate import Claim, certify
from leastloss._classes.common import Task
from leastloss._classes.condensing import condensed
from leastloss._classes.constant import Constant, FittedConstant, fit_constant
from leastloss._classes.exactness import fits_exactly
from leastloss._classes.linear.spec import Linear
from leastloss._classes.lookup import Lookup, fit_lookup
from leastloss._classes.recounting import recount, recounts
from leastloss._classes.tree.fitting import fit_tree
from leastloss._classes.tree.spec import Tree
from leastloss._data.dataset import Dataset, Source
from leastloss._data.partitioned import Partitioned
from leastloss._data.parts import is_in_parts
from leastloss._data.sources import open_table
from leastloss._data.table import Declared, Table
from leastloss._data.training import Roles, training_set, usable_rows
from leastloss._errors import InputError, Interrupted, quoted
from leastloss._losses import NAMED, Criterion, LossLike, record_of, resolve_loss, suitable_losses
from leastloss._losses.base import Form
from leastloss._model.model import Model
from leastloss._optimizers import OPTIMIZERS, Exact, Optimizer, resolve_optimizer
from leastloss._record import FORMAT_VERSION, Baseline, Fitted, ModelRecord

ModelClass = Tree | Linear | Constant | Lookup
MODEL_CLASSES: dict[str, type[ModelClass]] = {
    "tree": Tree,
    "linear": Linear,
    "constant": Constant,
    "lookup": Lookup,
}


@dataclass(frozen=True)
class Method:
    model_class: type
    optimizer: str
    fit: Callable[[Any, Task], tuple[Fitted, Claim]]
    serves: Callable[[Criterion], bool] = lambda _: True
    may_not_end: bool = False  # Whether "auto" gives it the default time limit.
    in_parts: Callable[[Criterion], bool] = lambda _: False  # Whether passes are enough for it.


def _fit_linear(spec: Linear, task: Task) -> tuple[Fitted, Claim]:
    from leastloss._classes.linear.fitting import fit_linear  # It brings SciPy with it.

    return fit_linear(spec, task)


# For "auto", the first that serves.
METHODS = (
    Method(Tree, "exact", fit_tree, may_not_end=True),
    Method(Tree, "local", fit_tree),
    Method(Tree, "greedy", fit_tree, in_parts=lambda loss: loss.has_bin_sums),
    Method(
        Linear,
        "exact",
        _fit_linear,
        lambda loss: loss.form not in (Form.DECISIONS, Form.OTHER),
        in_parts=lambda _: True,
    ),
    Method(
        Linear, "exact", _fit_linear, lambda loss: loss.form is Form.DECISIONS, may_not_end=True
    ),
    Method(Linear, "local", _fit_linear, lambda loss: loss.form is Form.DECISIONS),
    Method(Linear, "gradient", _fit_linear, lambda loss: loss.differentiable),
    Method(Constant, "exact", fit_constant, in_parts=lambda _: True),
    Method(Lookup, "exact", fit_lookup),
)


def fit(
    table: Any,
    target: str | Sequence[str],
    model_class: ModelClass = Tree(),  # noqa: B008 (it is immutable)
    *,
    loss: LossLike = "auto",
    optimizer: str | Optimizer = "auto",
    features: Sequence[str] | None = None,
    columns: Mapping[str, Declared] | None = None,
    weights: str | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Model:
    """Finds the model of a class with the least loss on a table, and certifies how close it is.

    Args:
        table: A path, an `ll.Input`, or a pandas, polars or Arrow table. A Dask DataFrame, a
            folder or a glob is read in parts, and need not fit in memory.
        target: The column to predict, or a list of them.
        model_class: What may be learned: a `Tree`, `Linear`, `Constant` or `Lookup`.
        loss: "zero_one", "absolute", "squared", "worst_case", "log", a `Quantile`, `Costs` or your
            own `Loss`. "auto" is squared for numbers, and else zero_one (log for `Linear`).
        optimizer: "exact", "greedy", "local", "gradient", or an object of that name. "auto" is the
            best for the class and loss; it stops a search after 10 s unless `time_limit` is given.
        features: The columns to use. By default all the others, but for identifiers.
        columns: Types by column: "number", "boolean", "date", "categorical", "verbatim"
            (categories that keep case and spaces apart) or an `Ordinal`.
        weights: A column that counts copies of each row.
        time_limit: Seconds for the whole call. The best model so far is then returned.
        seed: For the optimizers that draw samples. No tree depends on it.
        threads: By default, one for each processor.

    Raises:
        InputError: The table or an option cannot be used.
        Interrupted: On Ctrl-C, holding the best model so far.
    """
    budget = Budget.start(time_limit, threads, seed)
    chosen = resolve_optimizer(optimizer)
    roles = Roles(target, features, columns, weights)
    data: Source
    if stays_in_parts(table, model_class, chosen):
        data, criterion = prepare_parts(table, roles, loss, model_class, chosen)
    else:
        _, data, criterion = prepare(table, roles, loss, [model_class])
    with budget.running():
        model = fit_dataset(data, model_class, criterion, chosen, budget)
    if budget.interrupted:
        raise Interrupted(model)
    return model


def prepare(
    source: Any, roles: Roles, loss: Any, model_classes: Sequence[object]
) -> tuple[Table, Dataset, Criterion]:
    """Reads the table, and settles the loss."""
    criterion = _asked_for(loss, model_classes)
    table = usable_rows(open_table(source, as_text={*(roles.columns or ()), *roles.ignore}), roles)
    data = training_set(table, roles, criterion.reading if criterion else "either")
    return table, data, _settled(criterion, model_classes, data)


def stays_in_parts(source: object, model_class: object, optimizer: Optimizer | None) -> bool:
    """An exact tree search needs every row at hand, so asking for one gathers the parts."""
    return is_in_parts(source) and not (
        isinstance(model_class, Tree) and isinstance(optimizer, Exact)
    )


def prepare_parts(
    source: Any, roles: Roles, loss: Any, model_class: ModelClass, optimizer: Optimizer | None
) -> tuple[Partitioned, Criterion]:
    criterion = _asked_for(loss, [model_class])
    method_for(model_class, criterion or NAMED["squared"], optimizer, in_parts=True)  # Early.
    data = Partitioned.for_training(source, roles, criterion.reading if criterion else "either")
    return data, _settled(criterion, [model_class], data)


def _asked_for(loss: Any, model_classes: Sequence[object]) -> Criterion | None:
    for model_class in model_classes:
        if not isinstance(model_class, ModelClass):
            raise InputError(
                "A model class is an object such as ll.Tree(max_depth=3); got "
                f"{quoted(model_class)}."
            )
    return resolve_loss(loss)


def _settled(loss: Criterion | None, model_classes: Sequence[object], data: Source) -> Criterion:
    targets = data.schema.targets
    if loss is None:
        for_classes = "log" if all(isinstance(one, Linear) for one in model_classes) else "zero_one"
        loss = NAMED[for_classes if all(column.levels for column in targets) else "squared"]
    loss.check(targets)
    for rows in condensed(data, [loss])[0] if loss.in_python else ():
        loss.check_best(*rows)
    return loss


def method_for(
    model_class: ModelClass, loss: Criterion, optimizer: Optimizer | None, in_parts: bool = False
) -> Method:
    name = type(model_class).__name__
    serving = [
        one for one in METHODS if isinstance(model_class, one.model_class) and one.serves(loss)
    ]
    if not serving:
        raise InputError(
            f"{name} needs the derivative of the loss {quoted(loss.name)}: give it a gradient "
            "method."
        )
    for method in serving:
        is_wanted = optimizer is None or optimizer.name == method.optimizer
        if is_wanted and (not in_parts or method.in_parts(loss)):
            return method
    if in_parts:
        by = "" if optimizer is None else f" by the {optimizer.name} optimizer"
        raise InputError(
            f"{name} under {loss.name} loss{by} cannot be fitted to a table in parts. These can: "
            "constants; exact linear models under squared, log, absolute, quantile and worst_case "
            "loss; and greedy trees under zero_one, costs, log and squared loss. The exact "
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
    notes: list[str],
) -> tuple[Fitted, Claim]:
    method = method_for(model_class, loss, optimizer, not isinstance(data, Dataset))
    if optimizer is None and method.may_not_end:
        budget = budget.or_default()
    return method.fit(
        model_class,
        Task(
            data, loss, optimizer or OPTIMIZERS[method.optimizer], budget, notes, optimizer is None
        ),
    )


def fit_dataset(
    data: Source,
    model_class: ModelClass,
    loss: Criterion,
    optimizer: Optimizer | None,
    budget: Budget,
) -> Model:
    notes = list(data.notes)
    fitted, claim = search(data, model_class, loss, optimizer, budget, notes)
    baselines = baselines_of(data, loss)
    mean, total = recount(fitted, data, loss)
    certificate = certify(
        claim, loss.name, mean, total, lambda: is_exact_fit(fitted, data, loss, mean)
    )
    method = method_for(model_class, loss, optimizer, not isinstance(data, Dataset))
    rare = [] if isinstance(model_class, Lookup) else rare_values(data, fitted.used_columns())
    record = ModelRecord(
        format="leastloss-model",
        version=FORMAT_VERSION,
        schema=data.measured_schema,
        loss=record_of(loss),
        settings=asdict(model_class),
        optimizer=method.optimizer,
        model=fitted,
        certificate=certificate,
        baselines=baselines,
        rows=len(data),
        weight=data.total_weight,
        checksum=f"{data.checksum:016x}",
        caveat="" if certificate.optimal else claim.caveat,
        weak_spots=(*rare, *separated_values(data, claim.separating)),
    )
    return Model(structs.replace(record, notes=(*notes, *cautions(record, data))), loss)


def is_exact_fit(fitted: Fitted, data: Source, loss: Criterion, mean_loss: float) -> bool:
    """Whether the model's loss is zero but for rounding, and also tiny beside the constant's."""
    is_tiny = mean_loss <= 1e-6 * baselines_of(data, loss)[loss.name].training_loss
    return mean_loss == 0 or (is_tiny and fits_exactly(fitted, data, loss))


def baselines_of(data: Source, own: Criterion) -> dict[str, Baseline]:
    def compute() -> dict[str, Baseline]:
        losses = list(suitable_losses(own, data.schema).values())
        pairs = [
            (FittedConstant(tuple(loss.best(*rows) for rows in by_target)), loss)
            for loss, by_target in zip(losses, condensed(data, losses), strict=True)
        ]
        return {
            loss.name: Baseline(constant.estimates, mean)
            for (constant, loss), (mean, _) in zip(pairs, recounts(pairs, data), strict=True)
        }

    return data.remembered(("baselines", own), compute)
