import os
from typing import Any

import click

import leastloss as ll
from leastloss._cli import options, output
from leastloss._cli.options import option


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
@option("--explain", is_flag=True, help="Add each row's rule, or what each column adds.")
@option("--points", is_flag=True, help="Add the total of a scorecard or risk score.")
@option("--reasons", is_flag=True, help="Scorecard: add the four columns that lost most points.")
@option("--interval", type=float, metavar="P", help="Add a range with this coverage, such as 0.9.")
@option("--cutoff", type=float, metavar="P", help="Predict the event from this probability up.")
@options.cutoff_points
@option(
    "--encoded",
    type=click.Choice(["0/1", "-1/1"]),
    help="Give instead the numbers that a linear model multiplies.",
)
@option("--one-hot", is_flag=True, help="As --encoded, with a column for every category.")
@options.cluster
@options.json_flag
@options.reading
def command(
    model: str,
    table: str,
    path: str | None,
    probabilities: bool,
    explain: bool,
    points: bool,
    reasons: bool,
    interval: float | None,
    cutoff: float | None,
    cutoff_points: int | None,
    encoded: Any,
    one_hot: bool,
    as_json: bool,
    reading: options.ReadOptions,
) -> None:
    """Add a model's predictions to a table.

    Gives the table's columns as written, then `prediction`, then `flags`, which marks rows unlike
    any in training. Columns are matched by name, and only those that the model uses are needed.
    """
    if not (path and os.path.isdir(path)):
        output.check_outputs([path], [model, table])
    added = {"probabilities": probabilities, "explain": explain, "as_json": as_json}
    output.notes(
        ll.write_predictions(
            options.loaded(model, cutoff, cutoff_points),
            reading.of(table),
            path or "-",
            encoded=encoded,
            one_hot=one_hot,
            points=points,
            reasons=reasons,
            interval=interval,
            **added,
        )
    )
