"""Fragments of HTML, for notebooks and the report."""

from collections.abc import Sequence
from html import escape

from leastloss._classes.linear.fitted import FittedLinear
from leastloss._classes.lookup import FittedLookup
from leastloss._display import summary
from leastloss._display.pictures import model_svg
from leastloss._record import ModelRecord


def table_html(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first row is the heading. Columns after the first `left` hold numbers."""

    def line(cells: Sequence[str], tag: str) -> str:
        sides = ["left"] * left + ["right"] * len(cells)
        return "".join(
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=False)
        )

    body = "".join(f"<tr>{line(row, 'td')}</tr>\n" for row in rows[1:])
    return f"<table><thead><tr>{line(rows[0], 'th')}</tr></thead><tbody>\n{body}</tbody></table>"


def model_html(record: ModelRecord) -> str:
    picture = "" if isinstance(record.model, FittedLookup) else model_svg(record)
    text = (
        f"<pre>{escape(summary.body(record))}</pre>"
        if isinstance(record.model, FittedLookup | FittedLinear)
        else ""
    )
    facts = f"{summary.training_sentence(record)} {summary.proof_sentence(record)}"
    return (
        f"<div><p><b>{escape(summary.headline(record))}</b></p><div "
        f'style="overflow-x:auto">{picture}</div>{text}<p>{escape(facts)}</p></div>'
    )


def evaluation_html(
    title: str, losses: list[list[str]], remarks: list[str], confusions: list[list[list[str]]]
) -> str:
    return (
        f"<div><p><b>{escape(title)}</b></p>{table_html(losses)}<p>{escape(' '.join(remarks))}</p>"
        f"{''.join(map(table_html, confusions))}</div>"
    )
