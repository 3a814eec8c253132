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
@option("--cuts", metavar="0.1,0.3", help="For survival_curves: the risks between the groups.")
@option("-o", "--output", "path", metavar="FILE", required=True, help="A .png, .svg or .pdf file.")
@options.reading
def command(
    model: str,
    name: str,
    table: str | None,
    rival: against.AgainstOptions,
    cuts: str | None,
    path: str,
    reading: options.ReadOptions,
) -> None:
    """Draw one chart of a model's report. An unknown NAME lists those that it has.

    \b
      leastloss plot model.json roc --table validation.csv -o roc.pdf
      leastloss plot cox.json survival_curves --table validation.csv --cuts 0.1,0.3 -o curves.png
      leastloss plot model.json shape:age -o age.png
      leastloss plot line.json descent -o descent.png
      leastloss plot line.json losses --table points.csv -o losses.png
    """
    form = Path(path).suffix.lower().removeprefix(".")
    if form not in _FORMATS:
        raise ll.InputError(f"-o must name a .png, .svg or .pdf file; got {path!r}.")
    output.check_outputs([path], [model, table, rival.path])
    try:
        risks = None if cuts is None else [float(one) for one in options.values_in(cuts)]
    except ValueError:
        raise ll.InputError(f"--cuts takes risks such as 0.1,0.3; got {cuts!r}.") from None
    rows = table and reading.of(table)
    figure = ll.plot(ll.load(model), name, rows, cuts=risks, **rival.arguments)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=form, dpi=200, bbox_inches="tight")
    output.deliver(buffer.getvalue(), path)
