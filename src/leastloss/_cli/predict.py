import click

from leastloss._cli import options, output
from leastloss._cli.options import option
from leastloss._data.sources import open_table
from leastloss._data.writing import csv_of, write_table
from leastloss._model.annotated import Annotated, annotated
from leastloss._model.inspection import encoded_table
from leastloss._model.model import load


@click.command("predict")
@click.argument("model")
@click.argument("table")
@option(
    "-o",
    "--output",
    "path",
    metavar="FILE",
    help="Write .csv, .tsv, .parquet or .xlsx, and not standard output.",
)
@option("--probabilities", is_flag=True, help="Add a column for each class.")
@option("--explain", is_flag=True, help="Add each row's rule, or its largest linear terms.")
@option(
    "--encoded",
    type=click.Choice(["0/1", "-1/1"]),
    help="Give instead the numbers that a linear model multiplies.",
)
@options.json_flag
@options.reading
def command(
    model: str,
    table: str,
    path: str | None,
    probabilities: bool,
    explain: bool,
    encoded: str | None,
    as_json: bool,
    reading: options.ReadOptions,
) -> None:
    """Add a model's predictions to a table.

    Gives the table's columns as written, then `prediction`, then `flags`, which marks rows unlike
    any in training. Columns are matched by name, and only those that the model uses are needed.
    """
    output.check_outputs([path], [model, table])
    fitted, opened = load(model), open_table(reading.of(table), as_text=None)
    if encoded:
        frame = encoded_table(fitted._record, opened, signs=encoded == "-1/1")
        result = Annotated(frame, frame.columns)
    else:
        result = annotated(fitted, opened, probabilities, explain)
    output.notes(opened.notes)
    if as_json:
        output.deliver(result.frame.write_json(), path)
    elif path is None or path == "-":
        output.deliver(csv_of(result.frame, result.header), None)
    else:
        write_table(result.frame, result.header, path)
