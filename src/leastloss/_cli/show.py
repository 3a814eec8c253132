import click

import leastloss as ll
from leastloss._cli import options, output
from leastloss._cli.options import option


@click.command("show")
@click.argument("model")
@option(
    "--as",
    "form",
    type=click.Choice(["text", "full", "rules", "table", "svg", "dot", "columns", "request"]),
    default="text",
    show_default=True,
    help="full has every term, the whole proof, the other candidates and the held-out figures; "
    "table has a row for each leaf, coefficient or bin, and -o can make it .csv or .xlsx; "
    "columns says how each was read; request is the settings and bins, to edit for fit --request.",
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
    if path and path.lower().endswith((".png", ".jpg", ".jpeg", ".pdf")):
        raise ll.InputError(
            f"show writes text and SVG, so it cannot write {path!r}. Use --as svg and a .svg file, "
            "which browsers and slides can show. leastloss plot writes charts as PNG or PDF."
        )
    output.check_outputs([path], [model, gains])
    fitted = ll.load(model)
    if gains is not None and as_json:
        output.deliver(output.json_of(fitted.gains(reading.of(gains), node)), path)
    elif gains is not None:
        output.deliver(fitted.show("gains", table=reading.of(gains), node=node), path)
    elif as_json:
        output.deliver(output.json_of(output.described_model(fitted)), path)
    elif form == "table" and path not in (None, "-") and not str(path).lower().endswith(".txt"):
        fitted.to_table(path)
    else:
        output.notes(fitted.notes if form in ("text", "full") else ())
        output.deliver(fitted.show(form), path)
