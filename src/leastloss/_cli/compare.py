import click

from leastloss._cli import options, output
from leastloss._errors import InputError
from leastloss._evaluation.validation import prepare_folds
from leastloss._files import write_atomically
from leastloss._selection.compare import compared


@click.command("compare")
@click.argument("table")
@options.columns
@options.loss
@options.tree
@options.folds
@options.effort
@options.cluster
@click.option("--report", metavar="PAGE.html", help="Write a report page.")
@options.json_flag
@options.reading
def command(
    table: str,
    columns: options.ColumnOptions,
    loss: options.LossOptions,
    tree: options.TreeOptions,
    folds: options.FoldOptions,
    effort: options.EffortOptions,
    report: str | None,
    as_json: bool,
    reading: options.ReadOptions,
) -> None:
    """Compare a constant, a greedy tree, an exact tree and a linear model on the same folds.

    The linear model's penalty is chosen by cross-validation, and so is the trees' size unless an
    option sets it.
    """
    budget = effort.start()
    output.check_outputs([report], [table])
    if folds.count == 0:
        raise InputError("compare needs cross-validation: --cv must be 2 or more.")
    data, criterion, plan = prepare_folds(
        reading.of(table),
        columns.roles,
        loss.chosen,
        [tree.tree],
        folds.count,
        effort.seed,
        folds.group,
        folds.time_order,
    )
    with budget.running():
        comparison = compared(data, criterion, tree.tree, not tree.sets_size, plan, budget)
    output.notes(comparison.notes)
    output.result(comparison, comparison.describe(), as_json)
    if report is not None:
        from leastloss._report.page import report_page

        best = comparison.best.selection
        notes = list(dict.fromkeys([*best.best.notes, *comparison.notes]))
        write_atomically(
            report,
            report_page(
                best.best._record,
                data,
                [best.held_out],
                best.size_curve,
                notes,
                output.command_line(),
                comparison,
            ),
        )
