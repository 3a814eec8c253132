import click

from leastloss._cli import options, output
from leastloss._evaluation.validation import evaluate
from leastloss._model.model import load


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
    evaluation = evaluate(load(model), reading.of(table), loss=loss.chosen)
    output.notes(evaluation.notes)
    output.result(evaluation, evaluation.describe(), as_json)
