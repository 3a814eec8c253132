import click

import leastloss as ll
from leastloss._cli import class_options, options, output
from leastloss._cli.sections import Sectioned


@click.command("compare", cls=Sectioned)
@click.argument("table")
@options.columns
@class_options.formula
@options.loss
@class_options.tree
@click.option(
    "--optimizer",
    multiple=True,
    metavar="NAME",
    help="Compare one class under each of these: exact, greedy, local or gradient. Repeatable.",
)
@click.option(
    "--model",
    type=click.Choice(["tree", "linear"]),
    help="The class that --optimizer searches. By default a tree.",
)
@click.option(
    "--learning-rate",
    multiple=True,
    type=float,
    metavar="X",
    help="For --optimizer gradient: a fixed size of step. Repeatable.",
)
@options.folds
@options.split
@options.effort
@options.cluster
@click.option("--report", metavar="PAGE.html", help="Write a report page.")
@options.json_flag
@options.reading
def command(
    table: str,
    columns: options.ColumnOptions,
    formula: tuple[str, ...],
    loss: options.LossOptions,
    tree: class_options.TreeOptions,
    optimizer: tuple[str, ...],
    model: str | None,
    learning_rate: tuple[float, ...],
    folds: options.FoldOptions,
    split: options.SplitOptions,
    effort: options.EffortOptions,
    report: str | None,
    as_json: bool,
    reading: options.ReadOptions,
) -> None:
    """Compare a constant, greedy and exact trees, and linear and additive models on the same folds.

    The penalties are chosen by cross-validation, and so is the trees' size unless an
    option sets it. --formula puts today's rule, or a column of predictions, beside them.
    Ctrl-C prints the models that were finished.

    \b
      leastloss compare loans.csv --target status --event bad --formula "debt > 0.4 * income"
      leastloss compare diners.csv --target wait --max-leaves 6 --optimizer greedy --optimizer exact
    """
    output.check_outputs([report], [table])
    if folds.cv == 0:
        raise ll.InputError("compare needs cross-validation: --cv must be 2 or more.")
    if model is not None and not optimizer:
        raise ll.InputError("--model names the class for --optimizer here, so give that too.")
    if model == "linear" and tree.given:
        raise ll.InputError("A tree's options do not apply to --model linear.")
    if learning_rate and "gradient" not in optimizer:
        raise ll.InputError("--learning-rate needs --optimizer gradient.")
    descents = [ll.Gradient(learning_rate=one) for one in learning_rate] or [ll.Gradient()]
    optimizers: list[str | ll.Gradient] = []
    for name in optimizer:
        optimizers += descents if name == "gradient" else [name]
    with output.even_if_interrupted(
        lambda: ll.compare(
            reading.of(table),
            candidates=[ll.Linear()] if model == "linear" else None,
            optimizer=optimizers or "auto",
            formula=class_options.formula_of(formula),
            tree=tree.tree,
            choose=None,
            loss=loss.chosen,
            **columns.arguments,
            **folds.arguments,
            **vars(split),
            **vars(effort),
        )
    ) as comparison:
        output.notes(comparison.notes)
        output.result(comparison, comparison.describe(), as_json)
        # An early Ctrl-C leaves only the constant, which must not replace an earlier page.
        if report is not None and len(comparison.models) > 1:
            ll.report(comparison, report, command=output.command_line())
