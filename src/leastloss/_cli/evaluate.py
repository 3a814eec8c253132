import click

import leastloss as ll
from leastloss._cli import options, output


@click.command("evaluate")
@click.argument("model")
@click.argument("table")
@options.loss
@options.cluster
@options.json_flag
@options.reading
def command(
    model: str, table: str, loss: options.LossOptions, as_json: bool, reading: options.ReadOptions
) -> None:
    """Score a model on a table, beside the best constant for its training rows."""
    evaluation = ll.evaluate(ll.load(model), reading.of(table), loss=loss.chosen)
    output.notes(evaluation.notes)
    output.result(evaluation, evaluation.describe(), as_json)
