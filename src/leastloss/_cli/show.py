from collections.abc import Callable

import click

from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.tree.fitted import FittedTree
from leastloss._cli import options, output
from leastloss._cli.options import option
from leastloss._display import pictures, summary, words
from leastloss._display.linear_text import linear_text
from leastloss._display.rules import rules_text
from leastloss._display.tree_text import tree_text
from leastloss._model.model import Model, load
from leastloss._record import ModelRecord


def _rules(record: ModelRecord) -> str:
    return (
        linear_text(record.model, record.schema, whole=True)
        if isinstance(record.model, FittedLinear)
        else rules_text(record)
    )


_FORMS: dict[str, Callable[[ModelRecord], str]] = {
    "text": summary.summary,
    "rules": _rules,
    "svg": pictures.model_svg,
    "dot": pictures.model_dot,
    "columns": lambda record: words.aligned(summary.column_rows(record), left=4),
}


@click.command("show")
@click.argument("model")
@option(
    "--as",
    "form",
    type=click.Choice(list(_FORMS)),
    default="text",
    show_default=True,
    help="columns says how each was read.",
)
@option(
    "--gains", metavar="TABLE", help="List each column's gain at a node of a tree, on this table."
)
@option("--node", type=int, default=0, metavar="N", help="The node for --gains; 0 is the root.")
@option("-o", "--output", "path", metavar="FILE", help="Write to this file.")
@options.json_flag
@options.reading
def command(
    model: str,
    form: str,
    gains: str | None,
    node: int,
    path: str | None,
    as_json: bool,
    reading: options.ReadOptions,
) -> None:
    """Show a saved model."""
    output.check_outputs([path], [model, gains])
    fitted = load(model)
    if gains is not None:
        found = fitted.gains(reading.of(gains), node)
        output.deliver(output.json_of(found) if as_json else _gains_text(fitted, found, node), path)
    elif as_json:
        described = {
            "rows": fitted._record.rows,
            "loss": fitted.certificate.loss_name,
            "model": fitted.describe(),
        }
        output.deliver(
            output.json_of(described | {"certificate": fitted.certificate, "notes": fitted.notes}),
            path,
        )
    else:
        output.notes(fitted.notes if form == "text" else ())
        output.deliver(_FORMS[form](fitted._record), path)


def _gains_text(model: Model, gains: dict[str, float], node: int) -> str:
    record = model._record
    assert isinstance(record.model, FittedTree)
    measure = (
        "information gain (bits)"
        if record.criterion.reading == "classes"
        else f"fall in {record.criterion.impurity().title}"
    )
    rows = [
        [words.safe(name), f"{gain:.4f}" if measure.endswith(")") else words.number(gain)]
        for name, gain in gains.items()
    ]
    return (
        f"{tree_text(record.model, record.schema, numbered=True)}\n\n"
        f"{words.aligned([[f'at node {node}', measure], *rows])}"
    )
