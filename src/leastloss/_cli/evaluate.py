from typing import Any

import click
import polars as pl

import leastloss as ll
from leastloss._cli import against, options, output
from leastloss._cli import protected as protected_options
from leastloss._cli.options import option


@click.command("evaluate")
@click.argument("model")
@click.argument("table")
@options.split
@option("--group", metavar="COL", help="Related rows, which the intervals allow for.")
@options.cutoffs
@options.cutoff_points
@option("--interval", type=float, metavar="P", help="Check the intervals of this coverage.")
@against.flags
@option(
    "--grades",
    metavar="P,P,...",
    help="Cut the predicted risks into grades here, and test each for too many events.",
)
@option(
    "--grade-points",
    metavar="N,N,...",
    help="For a card, start a band at each of these scores, with its bad rate and accept rate.",
)
@protected_options.columns
@protected_options.favourable
@options.loss
@option(
    "-o",
    "--output",
    "saved",
    metavar="MODEL",
    help="Save the model with its cut-off. With only --cost, that is the cheapest.",
)
@option("--report", metavar="PAGE.html", help="Write a report page.")
@options.cluster
@options.json_flag
@options.reading
def command(
    model: str,
    table: str,
    split: options.SplitOptions,
    group: str | None,
    cutoffs: options.CutoffOptions,
    cutoff_points: int | None,
    interval: float | None,
    rival: against.AgainstOptions,
    grades: str | None,
    grade_points: str | None,
    protected: tuple[str, ...],
    favourable: str | None,
    loss: options.LossOptions,
    saved: str | None,
    report: str | None,
    as_json: bool,
    reading: options.ReadOptions,
) -> None:
    """Score a model on a table, beside the best constant for its training rows.

    Without the target, the table still shows how far its rows have drifted from those.

    \b
      leastloss evaluate model.json this_year.csv --by region
      leastloss evaluate model.json validation.csv --sensitivity 0.95 -o screening.json
      leastloss evaluate model.json policies.csv --against premium --report page.html
    """
    output.check_outputs([saved, report], [model, table, rival.path])
    cuts = _cuts(grades, float, "--grades takes numbers, as in 0.01,0.03,0.1")
    points = _cuts(grade_points, int, "--grade-points takes whole scores, as in 520,540,560")
    given: dict[str, Any] = vars(cutoffs) | {"points": cutoff_points}
    aims = {name: aim for name, aim in given.items() if aim is not None}
    if saved and not aims and isinstance(loss.chosen, ll.Costs):
        aims = {"costs": loss.chosen}
    if len(aims) > 1 or (saved and not aims):
        raise ll.InputError(
            "Give one of --cutoff, --cutoff-points, --sensitivity and --specificity."
        )
    fitted, rows = options.loaded(model, cutoffs.cutoff, cutoff_points), reading.of(table)
    chooses = bool(aims.keys() - {"cutoff", "points"})
    if table == "-" and (report or chooses):
        raise ll.InputError("This reads the table twice, so it needs a file.")
    if chooses:
        fitted = fitted.with_cutoff(ll.evaluate(fitted, rows).cutoff(**aims))
        output.note(
            f"Chose the cut-off {fitted.cutoff!r} on these rows, which flatters it a little."
        )
    shared: dict[str, Any] = vars(split) | rival.arguments | {"group": group}
    shared |= {"protected": protected or None, "favourable": favourable}
    evaluation = ll.evaluate(fitted, rows, loss=loss.chosen, coverage=interval, **shared)
    graded = evaluation.grades(cuts, points=points) if cuts or points else None
    if saved is not None:
        fitted.save(saved)
    output.notes(evaluation.notes)
    text, described = str(evaluation), evaluation.describe(tables=as_json)
    if fitted.cutoff is not None:
        described["cutoff"] = fitted.cutoff
    if graded is not None:
        shown = _grades_text(graded) if points is None else _score_bands_text(graded)
        text, described["grades"] = f"{text}\n\n{shown}", graded.to_dicts()
    output.result(text, described, as_json)
    if report is not None:
        shared |= {"grades": cuts, "grade_points": points}
        ll.report(fitted, report, table=rows, command=output.command_line(), **shared)


def _cuts(text: str | None, kind: type, rule: str) -> list[Any] | None:
    try:
        return None if text is None else list(map(kind, text.split(",")))
    except ValueError:
        raise ll.InputError(f"{rule}; got {text!r}.") from None


def _score_bands_text(bands: pl.DataFrame) -> str:
    formats = {
        "low": ("from", "d"),
        "high": ("to", "d"),
        "rows": ("rows", ","),
        "goods": ("goods", ".7g"),
        "bads": ("bads", ".7g"),
        "bad_rate": ("bad rate", ".1%"),
        "expected": ("expected", ".1f"),
        "p_value": ("p-value", ".2g"),
        "accept_rate": ("accept rate", ".1%"),
        "accepted_bad_rate": ("bad rate of accepts", ".1%"),
    }
    rows = [[heading for heading, _ in formats.values()]]
    for one in bands.iter_rows(named=True):
        cells = ((one[key], style) for key, (_, style) in formats.items())
        rows.append(["" if value is None else format(value, style) for value, style in cells])
    return _aligned(
        "Score bands, safest first. Accepts are this band and all the safer ones:", rows
    )


def _grades_text(grades: pl.DataFrame) -> str:
    rows = [["over", "up to", "rows", "expected", "actual", "p-value"]]
    for low, high, count, expected, actual, p_value in grades.iter_rows():
        chance = "" if p_value is None else f"{p_value:.2g}"
        events = "" if actual is None else f"{actual:.6g}"
        rows.append([f"{low:g}", f"{high:g}", f"{count:,}", f"{expected:.6g}", events, chance])
    return _aligned("Grades, each tested for more events than expected:", rows)


def _aligned(title: str, rows: list[list[str]]) -> str:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)
    return "\n".join([title, *lines])
