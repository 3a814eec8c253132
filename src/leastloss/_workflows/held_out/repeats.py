"""Finds records that a table holds more than once, so that each can stay in one fold.

A model that is tested on a copy of a training row looks better than it is. But a table of a few
coarse columns repeats by nature, and holding its equal rows out together would understate a model.
So rows count as repeats only if chance cannot account for them.

A cell is a set of rows with equal features, and a record is a set that has equal targets too.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from leastloss._arrays import Floats, Ints
from leastloss._data.dataset import Dataset, Source
from leastloss._io.table import Table
from leastloss._schema.cells import encode

# With fewer distinct records, equal rows are taken to be natural, and not duplicates.
_FEWEST_RECORDS = 20
_FEW_VALUES = 20  # A number with more values than this is a measurement.
_UNSEEN_MEASUREMENT = 0.01  # The pseudo-count of a measurement that no other record has.
_MOST_MATCHES_OF_INDIVIDUALS = 0.5  # Expected by chance, for a typical row of a table of counts.
_EXCESS = 1.5  # Repeats must be this many times as common as chance would make them.
_VALUES_IN_A_PASS = 20_000_000
# Repeats may differ in a few columns of bookkeeping, such as a reference number or a load date.
_MOST_BOOKKEEPING = 3
_MOST_VALUES_TO_SEARCH = 2_000_000
_FEWEST_NEAR_REPEATS = 0.1  # As a share of the rows.
# The most that the targets of repeats may differ, as a share of how often those of other rows do.
_MOST_DISAGREEMENT, _MOST_WITH_BOOKKEEPING = 0.5, 0.1


def repeats_in(data: Source, time_order: str | None = None) -> Ints | None:
    """A number for each row, shared by the repeats of one record. None if there are none."""
    every = [at for at, one in enumerate(data.schema.features) if one.name != time_order]
    if not every:
        return None
    outcomes = _codes(
        sum(_hashes(one.values, at) for at, one in enumerate(data.in_memory(()).targets))
    )
    cells = _codes(sum(_hashes(values, at) for at, values in _columns(data, every)))
    if data.sample_size > len(data):
        return cells if _lists_individuals(data, every, cells, outcomes) else None
    found = [_unlikely_repeats(data, every, cells, outcomes, _MOST_DISAGREEMENT)]
    if len(data) * len(every) <= _MOST_VALUES_TO_SEARCH:
        found += [
            _unlikely_repeats(data, kept, wider, outcomes, _MOST_WITH_BOOKKEEPING)
            for kept, wider in _without_bookkeeping(dict(_columns(data, every)))
        ]
    groupings = [one for one in found if one is not None]
    return min(groupings, key=np.max) if groupings else _even_repeats(cells, outcomes)


def before_binning(data: Source, table: Table | None) -> Source:
    """The rows with the raw values of the user's `Bands` and `Groups`, if `table` has their cells.

    Rows that only those bins make alike are different records.
    """
    if table is None or not isinstance(data, Dataset):
        return data
    cells, columns = replace(table, notes=[]), data.schema.features
    features = tuple(
        values if one.raw is None else encode(cells, cells.find(one.name), one.raw)
        for one, values in zip(columns, data.features, strict=True)
    )
    schema = structs.replace(data.schema, features=tuple(one.raw or one for one in columns))
    return replace(data, schema=schema, features=features)


def _lists_individuals(data: Source, columns: list[int], cells: Ints, outcomes: Ints) -> bool:
    """Whether the copies in a table of counts would be taken for duplicates if written out.

    They would if chance could not make rows match in these columns, and a cell's targets agree.
    """
    if (records := _records(cells, outcomes)) is None:
        return False
    if np.median(_matches_by_chance(data, columns, cells)) >= _MOST_MATCHES_OF_INDIVIDUALS:
        return False
    copies = data.in_memory(()).rows.counts
    in_cell, in_record = (np.bincount(one, copies)[one] for one in (cells, records))
    has_match = in_cell > 1
    differing = (in_cell - in_record)[has_match] / (in_cell[has_match] - 1)
    usually = 1 - np.bincount(outcomes, copies)[outcomes[has_match]] / copies.sum()
    return bool(differing @ copies[has_match] <= _MOST_DISAGREEMENT * usually @ copies[has_match])


def _without_bookkeeping(columns: dict[int, Floats]) -> Iterator[tuple[list[int], Ints]]:
    """Yields smaller and smaller sets of columns, each with its groups of equal rows.

    Each step drops the columns that most keep duplicate rows from matching.
    """
    rows, numbering = len(next(iter(columns.values()))), []
    for at, values in columns.items():
        numbering += [at] if len(np.unique(values)) > 0.95 * rows else []
        if len(numbering) >= _MOST_BOOKKEEPING:
            return
    hashes = {at: _hashes(values, at) for at, values in columns.items() if at not in numbering}
    whole = sum(hashes.values(), np.zeros(rows, np.uint64))
    if len(hashes) <= len(numbering):
        return
    if numbering:
        yield list(hashes), _codes(whole)
    if len(hashes) > len(numbering) + 2:
        best = min(hashes, key=lambda at: len(np.unique(whole - hashes[at])))
        yield [at for at in hashes if at != best], _codes(whole - hashes[best])


def _unlikely_repeats(
    data: Source, columns: list[int], cells: Ints, outcomes: Ints, most_disagreement: float
) -> Ints | None:
    """Groups the rows of each cell, if such matches are too common and their targets agree."""
    if cells.max() + 1 == len(cells) or (records := _records(cells, outcomes)) is None:
        return None
    sizes, by_chance = np.bincount(cells)[cells], _matches_by_chance(data, columns, cells)
    is_sparse = by_chance < 1
    is_repeat = is_sparse & (sizes > 1)
    expected = -np.expm1(-by_chance[is_sparse]).sum()
    if is_repeat.sum() <= _EXCESS * expected + 3 * np.sqrt(expected):
        return None
    # Correlated columns also match often, but then the targets of the matches differ as usual.
    differing = (sizes - np.bincount(records)[records])[is_repeat] / (sizes[is_repeat] - 1)
    usually = 1 - (np.bincount(outcomes)[outcomes[is_repeat]] - 1) / (len(cells) - 1)
    if differing.sum() > most_disagreement * usually.sum():
        return None
    # A few near matches are no sign of bookkeeping, as any table of many coarse columns has some.
    if most_disagreement < _MOST_DISAGREEMENT and is_repeat.mean() < _FEWEST_NEAR_REPEATS:
        return None
    return _codes(np.where(is_repeat, cells, len(cells) + np.arange(len(cells))))


def _records(cells: Ints, outcomes: Ints) -> Ints | None:
    """A number for each row, shared by equal rows. None if there are too few distinct ones."""
    records = _codes(cells * (outcomes.max() + 1) + outcomes)
    return records if records.max() + 1 >= _FEWEST_RECORDS else None


def _even_repeats(cells: Ints, outcomes: Ints) -> Ints | None:
    """Groups the rows of a table in which every record comes some multiple of k times."""
    if cells.max() + 1 == len(cells) or (records := _records(cells, outcomes)) is None:
        return None
    times = int(np.gcd.reduce(np.bincount(records)))
    # Where the features settle the target, this is a designed table with replicates.
    if times == 1 or records.max() == cells.max():
        return None
    return np.argsort(np.argsort(records, kind="stable")) // times


def _matches_by_chance(data: Source, columns: list[int], cells: Ints) -> Floats:
    """For each row, how many others would have its features if the columns were independent."""
    sizes = np.bincount(cells)[cells]
    others = len(cells) - sizes + 1.0
    logs = np.full(len(cells), np.log(len(cells)))
    for at, values in _columns(data, columns):
        codes = _codes(values)
        is_measurement = not data.schema.features[at].has_levels and codes.max() >= _FEW_VALUES
        elsewhere = np.bincount(codes)[codes] - sizes
        logs += np.log((elsewhere + (_UNSEEN_MEASUREMENT if is_measurement else 1)) / others)
    return np.asarray(np.exp(logs))


def _columns(data: Source, wanted: list[int]) -> Iterator[tuple[int, Floats]]:
    """These features with their values. A table in parts is read a few columns at a time."""
    step = len(wanted) if isinstance(data, Dataset) else max(_VALUES_IN_A_PASS // len(data), 1)
    for start in range(0, len(wanted), step):
        some = wanted[start : start + step]
        features = data.in_memory(some).features
        yield from ((at, features[at]) for at in some)


def _hashes(values: Floats, column: int) -> Any:
    """A 64-bit hash of each value. Sums of these over the columns tell rows apart."""
    # Adding 0 makes -0.0 into 0.0, and every missing value gets the same bits.
    hashes = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        hashes += np.uint64(column + 1)
        hashes ^= hashes >> np.uint64(31)
        hashes *= np.uint64(multiplier)
    return hashes ^ hashes >> np.uint64(29)


def _codes(values: Any) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def merged_groups(one: Ints, other: Ints) -> Ints:
    """Groups in which rows are together if either grouping links them, however indirectly."""
    from scipy.sparse import coo_array, csgraph

    size = int(one.max() + other.max()) + 2
    links = coo_array((np.ones(len(one)), (one, other + one.max() + 1)), (size, size))
    return _codes(csgraph.connected_components(links, directed=False)[1][one])
