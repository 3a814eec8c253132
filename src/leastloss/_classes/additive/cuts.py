"""Chooses a column's candidate cuts: round numbers near its quantiles."""

import numpy as np

from leastloss._arrays import Floats
from leastloss._schema.columns import Column

_DATE_UNITS = ("Y", "M", "D", "h", "m", "s", "ms")


def cuts_for(
    column: Column, distinct: Floats, rows: Floats, most: int, fewest_rows: float
) -> Floats:
    """At most `most` cuts, each with `fewest_rows` on both sides. `rows` counts each value."""
    if len(distinct) < 2:
        return np.zeros(0)
    below = np.cumsum(rows)
    if len(distinct) <= most + 1:
        lows, highs = distinct[:-1], np.nextafter(distinct[1:], -np.inf)
        # A short value is its own best cut: "up to 28 days", and not "up to 30".
        is_short = [one % 1 == 0 or float(f"{one:.3g}") == one for one in lows.tolist()]
        highs = np.where(is_short, lows, highs)
    else:
        # Each cut may lie anywhere within half a bin of its quantile.
        borders = distinct[np.searchsorted(below, below[-1] * (np.arange(most) + 0.5) / most)]
        lows, highs = borders[:-1], borders[1:]
    cuts = np.unique((_round_moments if column.kind == "date" else _round_numbers)(lows, highs))
    under = np.append(0, below)[np.searchsorted(distinct, cuts, side="right")]
    is_wide = np.minimum(under, below[-1] - under) >= fewest_rows * (1 - 1e-9)
    return np.asarray(cuts[is_wide & (np.diff(under, prepend=0) > 0) & (cuts < distinct[-1])])


def _round_numbers(lows: Floats, highs: Floats) -> Floats:
    """The roundest number from each low to its high."""
    cuts, middles = lows.copy(), lows / 2 + highs / 2
    powers = np.floor(np.log10(np.clip(highs - lows, 1e-200, None)))
    # Dividing by a power of ten gives the float nearest to the decimal; multiplying may not.
    times, over = 10 ** np.maximum(powers, 0), 10 ** np.maximum(-powers, 0)
    for step in (1, 5, 10):
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = np.round(middles * over / times / step) * step * times / over
        cuts = np.where((lows <= rounded) & (rounded <= highs) & (lows < highs), rounded, cuts)
    return cuts + 0.0


def _round_moments(lows: Floats, highs: Floats) -> Floats:
    """The start of a year from each low to its high, or else of a month, and so on."""
    cuts, moments = lows.copy(), np.floor(highs).astype(np.int64).astype("M8[us]")
    for unit in reversed(_DATE_UNITS):
        rounded = moments.astype(f"M8[{unit}]").astype("M8[us]").astype(np.int64) * 1.0
        cuts = np.where(lows <= rounded, rounded, cuts)
    return cuts
