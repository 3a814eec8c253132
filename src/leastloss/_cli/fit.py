import os
from dataclasses import fields
from typing import Any

import click

import leastloss as ll
from leastloss._cli import against, class_options, options, output
from leastloss._cli import request as saved_request
from leastloss._cli.options import option
from leastloss._cli.sections import Sectioned

_MODEL_CLASSES: dict[str, Any] = {
    "tree": ll.Tree,
    "linear": ll.Linear,
    "additive": ll.Additive,
    "scorecard": ll.Scorecard,
    "risk-score": ll.RiskScore,
    "constant": ll.Constant,
    "lookup": ll.Lookup,
    "formula": ll.Formula,
}


@click.command("fit", cls=Sectioned)
@click.argument("table")
@options.columns
@option(
    "--model",
    type=click.Choice(["auto", *list(_MODEL_CLASSES)[:-1]]),
    help="By default auto, which takes the simplest kind that is about as good as the best. A "
    "tree's own options, or --optimizer, mean a tree.",
)
@saved_request.option
@class_options.formula
@options.loss
@option(
    "--optimizer",
    default="auto",
    metavar="NAME",
    help="exact (until proved), greedy, local or gradient. By default, the best for the model.",
)
@class_options.tree
@class_options.by_column
@class_options.additive
@option("--base-points", type=int, metavar="N", help="Scorecard: a score.  [default: 600]")
@option(
    "--base-odds",
    type=float,
    metavar="X",
    help="Scorecard: the odds against the event there.  [default: 50]",
)
@option(
    "--double-odds",
    type=float,
    metavar="X",
    help="Scorecard: the points that double them.  [default: 20]",
)
@option("--max-items", type=int, metavar="N", help="Risk score: the most questions.  [default: 5]")
@option(
    "--max-points", type=int, metavar="N", help="Risk score: the most points for one.  [default: 5]"
)
@option(
    "--shrinkage",
    type=float,
    metavar="X",
    help="Risk score: how far risks are pulled in, or 0 for none. By default it is estimated.",
)
@option("--smoothing", type=float, metavar="X", help="Pseudo-rows in each leaf.")
@option("--l1", type=float, metavar="X", help="Linear, additive, scorecard: the penalty on sizes.")
@option("--l2", type=float, metavar="X", help="Linear: penalty on their squares.")
@option("--no-intercept", is_flag=True, help="Linear: no constant term.")
@option("--bins", type=int, metavar="N", help="Trees: cut numbers into this many bins.")
@option("--max-levels", type=int, metavar="N", help="Trees: pool rare categories, to leave N.")
@option("--batch-size", type=int, metavar="N", help="Gradient descent: rows for each step.")
@option("--learning-rate", type=float, metavar="X", help="Gradient descent: a fixed size of step.")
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
@options.split
@options.cutoffs
@option("--test", metavar="TABLE", help="Also score the model on this table.")
@against.flags
@option("--alternatives", is_flag=True, help="Also fit the best model without each column.")
@option(
    "--stability",
    type=int,
    metavar="N",
    help="Also refit on N bootstrap resamples, to see how stable the model is.",
)
@options.effort
@options.cluster
@option("-o", "--output", "saved", metavar="MODEL", help="Save the model to this file.")
@option("--report", metavar="PAGE.html", help="Write a report page.")
@options.json_flag
@options.reading
def command(
    table: str,
    columns: options.ColumnOptions,
    model: str | None,
    request: saved_request.SavedRequest,
    formula: tuple[str, ...],
    loss: options.LossOptions,
    optimizer: str,
    tree: class_options.TreeOptions,
    by_column: class_options.ByColumnOptions,
    additive: class_options.AdditiveOptions,
    no_intercept: bool,
    batch_size: int | None,
    learning_rate: float | None,
    subtree_depth: int | None,
    select: bool,
    folds: options.FoldOptions,
    split: options.SplitOptions,
    cutoffs: options.CutoffOptions,
    test: str | None,
    rival: against.AgainstOptions,
    alternatives: bool,
    stability: int | None,
    effort: options.EffortOptions,
    saved: str | None,
    report: str | None,
    as_json: bool,
    reading: options.ReadOptions,
    **settings: Any,
) -> None:
    """Fit a model to a table, and say what was proved.

    TABLE is a CSV, workbook, Parquet, Feather, Stata, SPSS or SAS file, a folder or glob of files,
    or - for standard input.
    With no options, cross-validation chooses the kind of model and its size.
    Ctrl-C stops the search, and keeps the best so far.

    \b
      leastloss fit penguins.csv --target species
      leastloss fit loans.csv --target status --event bad --model scorecard --monotone debt=rising
      leastloss fit patients.csv --target died --model risk-score --max-items 4
      leastloss fit loans.csv --target status --cost bad good 5 --max-leaves 8 -o model.json
      leastloss fit policies.csv --target claims --exposure years --model linear
      leastloss fit houses.xlsx --target price --model linear --loss absolute
    """
    request_path = click.get_current_context().meta.get("request_path")
    output.check_outputs([saved, report], [table, test, rival.path, request_path])
    if rival.against and report is None:
        raise ll.InputError("--against needs --report here. For its figures alone, use evaluate.")
    tariff = rival.arguments
    if "-" in (saved, report):
        raise ll.InputError("-o and --report need the name of a file.")
    given = (
        tree.given
        | additive.given
        | by_column.given
        | {name: value for name, value in settings.items() if value is not None}
    )
    roles = request.with_roles(columns.arguments)
    if model in (None, request.model) and not formula:
        model, given = request.model, request.with_settings(given, roles["columns"])
    tuning = {
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "subtree_depth": subtree_depth,
    }
    if formula:
        if model is not None:
            raise ll.InputError("Give --model or --formula. To see both, use compare --formula.")
        written = class_options.formula_of(formula)
        assert written is not None
        model, given = "formula", given | {"expression": written.expression}
    with output.even_if_interrupted(
        lambda: ll.study(
            reading.of(table),
            **_class_arguments(model, given | ({"intercept": False} if no_intercept else {})),
            optimizer=_optimizer(optimizer, tuning),
            loss=loss.chosen,
            choose=select or None,
            test=test and reading.of(test),
            alternatives=alternatives,
            stability=stability,
            size_curve=report is not None,
            **roles,
            **folds.arguments,
            **vars(split),
            **vars(cutoffs),
            **vars(effort),
        )
    ) as study:
        if study.stopped_by and not study.model.describe()["used_columns"]:
            saved, report = _unless_there(saved), _unless_there(report)
        if saved is not None:
            study.model.save(saved)
        output.notes(study.notes)
        output.result(study, study.describe(tables=as_json), as_json)
        if report is not None:
            # With no held-out or test rows, the page's evidence is from the training rows.
            is_unscored = not (study.held_out or test or study.stopped_by or table == "-")
            rows = reading.of(table) if is_unscored else None
            ll.report(study, report, table=rows, command=output.command_line(), **tariff)


def _unless_there(path: str | None) -> str | None:
    """The path, or None if a file is there. A run that was stopped must not replace it."""
    if path is None or not os.path.exists(path):
        return path
    output.note(f"The run was stopped with only a constant, so {path!r} was left as it was.")
    return None


def _class_arguments(name: str | None, settings: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `study` that say what may be fitted."""
    shared = {"max_terms", "monotone"}  # `study` takes these for any kind of model.
    if settings.keys() <= shared:
        return {"model_class": name, **settings}
    if name not in (None, "auto", *_MODEL_CLASSES):
        raise ll.InputError(f"There is no kind of model {name!r}.")
    kind = _MODEL_CLASSES.get(name or "tree")
    known = {one.name for one in fields(kind)} if kind else set()
    for setting in sorted(settings.keys() - known - shared):
        flag = "no-intercept" if setting == "intercept" else setting.replace("_", "-")
        if name is None:
            raise ll.InputError(f"--{flag} needs a --model that has it.")
        raise ll.InputError(f"--{flag} does not apply to --model {name}.")
    own = {setting: settings.pop(setting) for setting in known & settings.keys()}
    return {"model_class": _MODEL_CLASSES[name or "tree"](**own), **settings}


def _optimizer(name: str, settings: dict[str, Any]) -> Any:
    owners: dict[str, Any] = {
        "batch_size": ll.Gradient,
        "learning_rate": ll.Gradient,
        "subtree_depth": ll.Local,
    }
    given = {setting: value for setting, value in settings.items() if value is not None}
    for setting in given:
        if owners[setting].name != name:
            raise ll.InputError(
                f"--{setting.replace('_', '-')} needs --optimizer {owners[setting].name}."
            )
    return owners[next(iter(given))](**given) if given else name
