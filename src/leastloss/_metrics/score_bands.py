"""A card's rows in bands of score, and the rows that a cut-off accepts.

A cut in points is always the lowest score of the band above it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastloss._classes.cards.card import Card
from leastloss._display import words
from leastloss._errors import quoted, require
from leastloss._metrics.deciles import Bands
from leastloss._metrics.grades import grade_p_value
from leastloss._metrics.observations import Observations
from leastloss._metrics.ranking import Ranking

_SCHEMA = {
    **dict.fromkeys(("low", "high", "rows"), pl.Int64),
    **dict.fromkeys(("goods", "bads", "bad_rate", "expected", "p_value"), pl.Float64),
    **dict.fromkeys(("accept_rate", "accepted_bad_rate"), pl.Float64),
}


def checked_cuts(points: Any) -> list[Any]:
    """The user's scores as a list. `Card.risk_at_cut` checks each one."""
    given = list(points) if isinstance(points, Iterable) and not isinstance(points, str) else []
    require(
        given and all(given.count(one) == 1 for one in given),
        f"Score bands need a list of different scores, such as 520, 540; got {quoted(points)}.",
    )
    return given


def decile_cuts(card: Card, ranking: Ranking) -> list[int]:
    """The scores that cut the rows into up to ten bands of about equal weight."""
    cuts = map(card.cut_at_risk, Bands.of_rankings([ranking]).low[:-1].tolist())
    return list({one for one in cuts if one is not None})


def score_band_table(observed: Observations, card: Card, points: Sequence[Any]) -> pl.DataFrame:
    """A row for each band, safest first. The accepted rows are those of this band or a safer."""
    by_risk = sorted((card.risk_at_cut(one), int(one)) for one in points)
    codes = np.searchsorted([risk for risk, _ in by_risk], observed.predictions)
    cuts: list[int | None] = [None, *(cut for _, cut in by_risk), None]
    rows, accepted, accepted_bads = [], 0.0, 0.0
    for at, band in enumerate(observed.split(codes, len(points) + 1)):
        accepted, accepted_bads = accepted + band.exposure, accepted_bads + band.actual
        rows.append(
            (
                *score_range(card, cuts[at], cuts[at + 1]),
                band.rows,
                float(band.design.weights @ (1 - band.outcomes)),
                band.actual,
                band.actual / (band.exposure or math.nan),
                band.expected,
                grade_p_value(band),
                min(accepted / observed.exposure, 1.0),
                accepted_bads / (accepted or math.nan),
            )
        )
    return pl.DataFrame(rows, _SCHEMA, orient="row").fill_nan(None)


def score_range(
    card: Card, safer: int | None, riskier: int | None
) -> tuple[int | None, int | None]:
    """The lowest and the highest score between two cuts. An open end is None."""
    low, above = (riskier, safer) if card.is_higher_safer else (safer, riskier)
    return low, None if above is None else above - 1


def score_text(low: int | None, high: int | None) -> str:
    if low is None:
        return "any score" if high is None else f"{high} or less"
    if high is None:
        return f"{low} or more"
    return "no score" if low > high else str(low) if low == high else f"{low} to {high}"


def score_labels(card: Card, risks: Sequence[float]) -> list[str] | None:
    """The scores of each band between these rising risks, if every risk lies between two scores.

    A risk on a cut is in the band below it.
    """
    cuts = [card.cut_at_risk(math.nextafter(one, 1)) for one in risks]
    if None in cuts:
        return None
    ends = zip([None, *cuts], [*cuts, None], strict=True)
    return [score_text(*score_range(card, *pair)) for pair in ends]


def score_band_rows(table: pl.DataFrame) -> list[list[str]]:
    """A table of score bands as text."""
    formats: dict[str, tuple[str, Callable[[float], str]]] = {
        "rows": ("rows", "{:,}".format),
        "goods": ("goods", words.number),
        "bads": ("bads", words.number),
        "bad_rate": ("bad rate", words.percent),
        "expected": ("expected bads", words.number),
        "p_value": ("p-value", "{:.2g}".format),
        "accept_rate": ("accept rate", words.percent),
        "accepted_bad_rate": ("bad rate of accepts", words.percent),
    }
    rows = [["score", *(heading for heading, _ in formats.values())]]
    for one in table.iter_rows(named=True):
        cells = ("" if one[key] is None else said(one[key]) for key, (_, said) in formats.items())
        rows.append([score_text(one["low"], one["high"]), *cells])
    return rows
