import io
from pathlib import Path

import click

import leastloss as ll
from leastloss._cli import against, options, output
from leastloss._cli.options import option

_FORMATS = ("png", "svg", "pdf")


@click.command("plot")
@click.argument("model")
@click.argument("name")
@option(
    "--table", metavar="TABLE", help="The rows, for charts of the predictions or of the points."
)
@against.flags
@option("-o", "--output", "path", metavar="FILE", required=True, help="A .png, .svg or .pdf file.")
@options.reading
def command(
    model: str,
    name: str,
    table: str | None,
    rival: against.AgainstOptions,
    path: str,
    reading: options.ReadOptions,
) -> None:
    """Draw one chart of a model's report. An unknown NAME lists those that it has.

    \b
      leastloss plot model.json roc --table validation.csv -o roc.pdf
      leastloss plot model.json shape:age -o age.png
      leastloss plot line.json descent -o descent.png
      leastloss plot line.json losses --table points.csv -o losses.png
    """
    form = Path(path).suffix.lower().removeprefix(".")
    if form not in _FORMATS:
        raise ll.InputError(f"-o must name a .png, .svg or .pdf file; got {path!r}.")
    output.check_outputs([path], [model, table, rival.path])
    figure = ll.plot(ll.load(model), name, table and reading.of(table), **rival.arguments)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=form, dpi=200, bbox_inches="tight")
    output.deliver(buffer.getvalue(), path)
