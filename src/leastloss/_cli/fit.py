from dataclasses import fields, replace
from typing import Any

import click

from leastloss._cli import options, output
from leastloss._cli.options import option
from leastloss._data.dataset import Dataset
from leastloss._data.parts import is_in_parts
from leastloss._data.sources import open_table
from leastloss._errors import InputError
from leastloss._files import write_atomically
from leastloss._fitting import MODEL_CLASSES, ModelClass
from leastloss._optimizers import Gradient, Greedy, Local, Optimizer, resolve_optimizer
from leastloss._selection.study import Plan, studied


@click.command("fit")
@click.argument("table")
@options.columns
@option("--model", type=click.Choice(list(MODEL_CLASSES)), default="tree", show_default=True)
@options.loss
@option(
    "--optimizer",
    default="auto",
    metavar="NAME",
    help="exact (until proved), greedy, local or gradient. By default, the best for the model.",
)
@options.tree
@option("--smoothing", type=float, metavar="X", help="Pseudo-rows in each leaf.")
@option("--l1", type=float, metavar="X", help="Linear: penalty on the coefficients' sizes.")
@option("--l2", type=float, metavar="X", help="Linear: penalty on their squares.")
@option("--no-intercept", is_flag=True, help="Linear: no constant term.")
@option("--bins", type=int, metavar="N", help="Greedy trees: cut numbers into this many bins.")
@option("--batch-size", type=int, metavar="N", help="Gradient descent: rows for each step.")
@option(
    "--subtree-depth",
    type=int,
    metavar="N",
    help="Local search: the depth that is solved again exactly.",
)
@option("--default", metavar="VALUE", help="Lookup: the prediction for other rows.")
@option(
    "--select",
    is_flag=True,
    help="Choose a size within the limits given, or a linear model's penalty.",
)
@options.folds
@option("--test", metavar="TABLE", help="Also score the model on this table.")
@options.effort
@options.cluster
@option("-o", "--output", "saved", metavar="MODEL", help="Save the model to this file.")
@option("--report", metavar="PAGE.html", help="Write a report page.")
@options.json_flag
@options.reading
def command(
    table: str,
    columns: options.ColumnOptions,
    model: str,
    loss: options.LossOptions,
    optimizer: str,
    tree: options.TreeOptions,
    no_intercept: bool,
    bins: int | None,
    batch_size: int | None,
    subtree_depth: int | None,
    select: bool,
    folds: options.FoldOptions,
    test: str | None,
    effort: options.EffortOptions,
    saved: str | None,
    report: str | None,
    as_json: bool,
    reading: options.ReadOptions,
    **settings: Any,
) -> None:
    """Fit a model to a table, and say what was proved.

    TABLE is a CSV, TSV, xlsx or Parquet file, a folder or glob of files, or - for standard input.
    With no size option, a tree's size is chosen by cross-validation. Ctrl-C stops the search, and
    keeps the best so far.

    \b
      leastloss fit penguins.csv --target species
      leastloss fit loans.csv --target status --cost bad good 5 --max-leaves 8 -o model.json
      leastloss fit houses.xlsx --target price --model linear --loss absolute
    """
    budget = effort.start()
    output.check_outputs([saved, report], [table, test])
    if "-" in (saved, report):
        raise InputError("-o and --report need the name of a file.")
    given = tree.given | {name: value for name, value in settings.items() if value is not None}
    plan = Plan(
        _model_class(model, given | ({"intercept": False} if no_intercept else {})),
        _optimizer(
            optimizer, {"bins": bins, "batch_size": batch_size, "subtree_depth": subtree_depth}
        ),
        folds.count,
        insists=folds.cv is not None or select or bool(folds.group or folds.time_order),
        chooses=select or (model == "tree" and not tree.sets_size and folds.count > 0),
        must_choose=select,
        wants_curve=report is not None,
        group=folds.group,
        time_order=folds.time_order,
    )
    held: Any = None if test is None else reading.of(test)
    if held is not None and not is_in_parts(held):
        held = open_table(held, as_text=None)  # A fault in it is better heard of before the fit.
    study = studied(reading.of(table), columns.roles, loss.chosen, plan, budget)
    if saved is not None:
        study.model.save(saved)
    if held is not None:
        study.test_on(held, reading.of(test or "").name)

    output.notes(study.notes)
    output.result(study, study.describe(), as_json)
    if report is not None:
        from leastloss._report.page import report_page

        page = report_page(
            study.model._record,
            study.data if isinstance(study.data, Dataset) else study.data.sample(5_000, 0),
            study.evaluations,
            study.size_curve,
            study.notes,
            output.command_line(),
        )
        write_atomically(report, page)
    if budget.interrupted:
        raise KeyboardInterrupt


def _model_class(name: str, settings: dict[str, Any]) -> ModelClass:
    known = {one.name for one in fields(MODEL_CLASSES[name])}
    for setting in sorted(settings.keys() - known):
        flag = "no-intercept" if setting == "intercept" else setting.replace("_", "-")
        raise InputError(f"--{flag} does not apply to --model {name}.")
    return MODEL_CLASSES[name](**settings)


def _optimizer(name: str, settings: dict[str, Any]) -> Optimizer | None:
    owners: dict[str, Any] = {"bins": Greedy, "batch_size": Gradient, "subtree_depth": Local}
    given = {setting: value for setting, value in settings.items() if value is not None}
    for setting in given:
        if owners[setting].name != name:
            raise InputError(
                f"--{setting.replace('_', '-')} needs --optimizer {owners[setting].name}."
            )
    optimizer = resolve_optimizer(name)
    return optimizer and replace(optimizer, **given)
