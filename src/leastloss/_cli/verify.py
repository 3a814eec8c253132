import click

from leastloss._cli import options, output
from leastloss._display import words
from leastloss._evaluation.verification import verified
from leastloss._model.model import load

_MARKS = {True: "ok", False: "FAILED", None: "unsettled"}


@click.command("verify")
@click.argument("model")
@click.argument("table")
@click.option(
    "--search",
    is_flag=True,
    help="Also prove the bound again. Without this, only a convex fit has it checked.",
)
@options.effort
@options.cluster
@options.json_flag
@options.reading
def command(
    model: str,
    table: str,
    search: bool,
    effort: options.EffortOptions,
    as_json: bool,
    reading: options.ReadOptions,
) -> None:
    """Check a model's certificate against its training table.

    Exits with 1 unless every check passes.
    """
    budget, fitted = effort.start(), load(model)
    opened = fitted._open(reading.of(table))
    checks = verified(fitted, opened, budget if search else None)
    passed = all(check.passed for check in checks)
    output.notes(opened.notes)
    lines = [f"{_MARKS[check.passed]:9}  {words.safe(check.finding)}" for check in checks]
    if not search and all(check.name != "conditions" for check in checks):
        lines.append("The lower bound was not checked; add --search to prove it again.")
    output.result("\n".join(lines), {"verified": passed, "checks": checks}, as_json)
    if budget.interrupted:
        raise KeyboardInterrupt
    click.get_current_context().exit(0 if passed else 1)
