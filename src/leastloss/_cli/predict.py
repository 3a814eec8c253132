import functools
import operator
from collections.abc import Callable
from pathlib import Path

import click

from leastloss._cli import options, output
from leastloss._cli.options import option
from leastloss._data.parts import Part, fold_parts, is_in_parts, parts_of
from leastloss._data.sources import open_table
from leastloss._data.table import Input, Table
from leastloss._data.writing import csv_of, write_table
from leastloss._errors import InputError
from leastloss._files import check_writable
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
    help="Write .csv, .tsv, .parquet or .xlsx, and not standard output. For a table in parts, a "
    "new folder.",
)
@option("--probabilities", is_flag=True, help="Add a column for each class.")
@option("--explain", is_flag=True, help="Add each row's rule, or its largest linear terms.")
@option(
    "--encoded",
    type=click.Choice(["0/1", "-1/1"]),
    help="Give instead the numbers that a linear model multiplies.",
)
@options.cluster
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
    fitted, source = load(model), reading.of(table)

    def answered(opened: Table) -> Annotated:
        if not encoded:
            return annotated(fitted, opened, probabilities, explain)
        frame = encoded_table(fitted._record, opened, signs=encoded == "-1/1")
        return Annotated(frame, frame.columns)

    if is_in_parts(source) and path and path != "-" and not Path(path).suffix and not as_json:
        output.notes(_write_parts(source, answered, Path(path)))
        return
    output.check_outputs([path], [model, table])
    opened = open_table(source, as_text=None)
    result = answered(opened)
    output.notes(opened.notes)
    if as_json:
        output.deliver(result.frame.write_json(), path)
    elif path is None or path == "-":
        output.deliver(csv_of(result.frame, result.header), None)
    else:
        write_table(result.frame, result.header, path)


def _write_parts(source: Input, answered: Callable[[Table], Annotated], folder: Path) -> list[str]:
    """Each worker writes the parts that it reads. Gives the first few notes."""
    parts, folder = parts_of(source), folder.absolute()
    check_writable(folder.parent / "_")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder.name} is already there. Name a new or empty folder.")
    folder.mkdir(exist_ok=True)

    def write(part: Part, table: Table) -> list[str]:
        result, suffix = answered(table), "csv" if part.span is None else "parquet"
        write_table(result.frame, result.header, folder / f"part-{part.number:05}.{suffix}")
        return [f"In {part.name}: {note}" for note in table.notes]

    jobs = [(part, functools.partial(write, part)) for part in parts]
    return (fold_parts(jobs, operator.add, as_text=None) or [])[:10]
