"""Every column of a scored table as a factor: a few bins that give no one row's value away."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Decimal

import numpy as np

from leastloss._arrays import Bools, Floats, Ints, sums_by
from leastloss._display import words
from leastloss._errors import InputError
from leastloss._io.table import Declared, Table
from leastloss._metrics.scoring import Scored
from leastloss._quantiles import quantile_cuts
from leastloss._schema.cells import encode
from leastloss._schema.columns import Column, Schema
from leastloss._schema.inference import infer, is_identifier

POOLED, MISSING = "any other", "missing"
_FEWEST_ROWS = 10  # A named level has at least this many rows, and at least the root of all.
_BANDS = 10
_LEEWAY = 0.02  # The share of the rows by which a cut may move, to fall on a round number.
_ADDRESS = re.compile(r"\S@\S+\.\w")


@dataclass(frozen=True)
class Factor:
    """One column's bins, and the bin of each scored row. No bin is empty."""

    name: str  # As the model spells it, if it knows the column.
    labels: list[str]  # Empty if the column cannot be read, or only identifies rows.
    codes: Ints
    ordered: int = 0  # How many of the first bins are in the order of their values.
    is_constant: bool = False


def factors_of(table: Table, schema: Schema, scored: Scored, most_levels: int) -> Iterator[Factor]:
    """Each column but those of the targets, weights, copies, exposure and offset, in order."""
    table = replace(table, notes=[])  # Remarks on reading these columns are not the evaluation's.
    features = (*schema.features, *(schema.cost.binned if schema.cost else ()))
    known = {_found(table, one.name): one for one in features}
    strata = schema.survival and schema.survival.strata
    roles = (*(one.name for one in schema.target_sources if one is not strata), *schema.amounts)
    others = {_found(table, name) for name in roles} - known.keys()
    places = np.searchsorted(table.row_lines(), scored.lines)
    for heading in (one for one in table.frame.columns if one not in others):
        own = known.get(heading)
        name = heading if own is None else own.name
        try:
            column, values = _read(table, heading, own)
        except InputError:
            yield Factor(name, [], places[:0])
            continue
        if own is None and (
            is_identifier(table, column, values) or _numbers_groups(column, values[places], scored)
        ):
            yield Factor(name, [], places[:0])
        else:
            yield _factor(name, column, values[places], scored, most_levels)


def _groups(scored: Scored) -> Ints | None:
    """Each row's group, if the user gave `group=`."""
    return scored.units if scored.folded_by is not None or scored.folds is None else None


def _numbers_groups(column: Column, values: Floats, scored: Scored) -> bool:
    """Whether the column is the groups' ID: whole numbers, each of which only one group has."""
    groups, is_present = _groups(scored), ~np.isnan(values)
    if groups is None or column.kind != "number" or (values[is_present] % 1).any():
        return False
    pairs = np.unique([values[is_present], groups[is_present]], axis=1)
    numbers, units = (len(np.unique(one)) for one in pairs)
    # Folds join the groups that have equal records, so one of theirs may have several numbers.
    is_one_each = numbers == units or (scored.folds is not None and numbers < is_present.sum())
    return bool(numbers == pairs.shape[1] > 1 and is_one_each)


def _found(table: Table, name: str) -> str | None:
    try:
        return table.find(name)
    except InputError:
        return None


def _read(table: Table, name: str, known: Column | None) -> tuple[Column, Floats]:
    """The column as the model reads it. Plain categories are read anew, for any new levels."""
    declared: Declared | None = None
    if known is not None:
        if known.kind == "category" and (known.is_withheld or not known.is_binned):
            declared = "verbatim" if known.verbatim else "categorical"
        elif not (known.is_withheld and known.has_levels):
            return known if not known.is_withheld else _shown(known), encode(table, name, known)
    return infer(table, name, declared)


def _shown(column: Column) -> Column:
    """A withheld column of numbers or dates, which can then spell the ends of its bands."""
    return Column(column.name, column.kind)


def _factor(name: str, column: Column, values: Floats, scored: Scored, most_levels: int) -> Factor:
    is_present, counts = ~np.isnan(values), scored.rows.counts
    distinct, steps = np.unique(values[is_present], return_inverse=True)
    sizes = sums_by(steps, counts[is_present])
    is_shared = sizes >= max(_FEWEST_ROWS, math.sqrt(counts.sum()))
    if (groups := _groups(scored)) is not None:
        # With `group=`, a value that only one group has may be that person's.
        pairs = np.unique([steps, groups[is_present]], axis=1)
        is_shared &= sums_by(pairs[0], None, len(distinct)) > 1
    if column.has_levels:
        is_named = _named_levels(column, distinct, sizes, is_shared, most_levels)
        labels = [words.level(column, int(one)) for one in distinct[is_named]]
        bins = np.where(is_named, np.cumsum(is_named) - 1, len(labels))
    elif len(distinct) <= most_levels and is_shared.all():
        labels, bins = list(map(column.spell, distinct.tolist())), np.arange(len(distinct))
    else:
        cuts = _cuts(column, distinct, sizes)
        labels, bins = _band_labels(column, cuts), np.searchsorted(cuts, distinct)
    codes = np.full(len(values), len(labels) + 1)
    codes[is_present] = bins[steps]
    filled, codes = np.unique(codes, return_inverse=True)
    every_label = [*labels, POOLED, MISSING]
    return Factor(
        name,
        [every_label[one] for one in filled],
        codes,
        0 if column.kind == "category" else int((filled < len(labels)).sum()),
        len(distinct) + (not is_present.all()) == 1,
    )


def _named_levels(
    column: Column, codes: Floats, sizes: Floats, is_shared: Bools, most: int
) -> Bools:
    """Which levels have a bin of their own: the user's bands, or the commonest shared ones."""
    if column.cuts:
        return codes >= 0
    is_named = np.zeros(len(codes), bool)
    shared = np.flatnonzero(is_shared & (codes >= 0))
    for at in shared[np.argsort(-sizes[shared], kind="stable")][:most]:
        is_named[at] = not _ADDRESS.search(column.spell(codes[at]))
    return is_named


def _cuts(column: Column, distinct: Floats, sizes: Floats) -> list[float]:
    """Round cuts near the deciles, with fewer where a band would have few rows."""
    running, cuts, below = np.cumsum(sizes), list[float](), 0.0
    count = int(min(running[-1] // (2 * _FEWEST_ROWS), _BANDS))
    rounded = _period_end if column.kind == "date" else _roundest
    for at in quantile_cuts(sizes, max(count, 2)):
        beyond = np.searchsorted(running, running[at] + _LEEWAY * running[-1], side="right")
        cut = rounded(float(distinct[at]), float(distinct[min(beyond, len(distinct) - 1)]))
        rows = running[np.searchsorted(distinct, cut, side="right") - 1]
        if min(rows - below, running[-1] - rows) >= _FEWEST_ROWS:
            cuts.append(cut)
            below = rows
    return cuts


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is at least `low` and under `high`."""
    exact = Decimal(repr(low))
    first = Decimal(repr(max(abs(low), abs(high)))).adjusted() + 1
    for power in range(first, first - 18, -1):
        cut = float(exact.quantize(Decimal(1).scaleb(power), ROUND_CEILING)) + 0.0
        if low <= cut < high:
            return cut
    return low


def _period_end(low: float, high: float) -> float:
    """The last day of a year or a month, or else a day, that is at least `low` and under `high`."""
    moment = np.datetime64(int(low), "us")
    ends = [(moment.astype(f"M8[{unit}]") + 1).astype("M8[D]") - 1 for unit in "YMD"]
    cuts = (float(one.astype("M8[us]").astype(np.int64)) for one in (*ends, ends[-1] + 1))
    return next((cut for cut in cuts if low <= cut < high), low)


def _band_labels(column: Column, cuts: list[float]) -> list[str]:
    ends = list(map(column.spell, cuts))
    middle = [f"over {low} to {high}" for low, high in itertools.pairwise(ends)]
    return [f"up to {ends[0]}", *middle, f"over {ends[-1]}"] if ends else ["any value"]
