"""Tables that come in parts: a Dask DataFrame, or a folder or glob of files."""

import functools
import glob
import os
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import numpy as np
import polars as pl

from leastloss import _cluster, _limits
from leastloss._data.frames import STORED_INDEXES, table_of_frame
from leastloss._data.table import Input, Table, check_width
from leastloss._errors import InputError, LeastLossError, listed
from leastloss._files import read_bytes

T = TypeVar("T")
_CELLS_IN_A_PART = 1 << 24
_FAN_IN = 4
_LINE_BITS = 40
_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".csv.gz", ".tsv.gz")


@dataclass
class JoinedTable(Table):
    """Rows from any parts. Each of `lines` holds a part's number above a line's."""

    part_names: Sequence[str] = ()

    def place_of(self, row: int, name: str | None = None) -> str:
        part, line = divmod(self.line_of(row), 1 << _LINE_BITS)
        return f"{'line' if self.separator else 'row'} {line} of {self.part_names[part]}"

    @classmethod
    def like(cls, table: Table, parts: Sequence["Part"]) -> "JoinedTable":
        own = {one.name: getattr(table, one.name) for one in fields(Table)}
        own["letters"] = None
        return cls(**own, part_names=[part.name for part in parts])


@dataclass(frozen=True)
class Part:
    number: int
    name: str
    settings: Input  # Its source is a file's path, or nothing for a Dask partition.
    span: tuple[int, int] | None = None  # The first row and number of rows, in a Parquet file.
    keys: tuple[tuple[str, str], ...] = ()  # From folders named like "year=2024".
    partition: Any = None

    def table(
        self, frame: Any, as_text: Collection[str] | None, only: Collection[str] | None
    ) -> Table:
        from leastloss._data.sources import open_table

        if self.span is not None:
            table = self._parquet(only)
        elif self.settings.path:
            table = open_table(self.settings, as_text=as_text)
        else:
            table = table_of_frame(frame)
        table.file = self.settings
        for name, value in self.keys:
            if name not in table.frame:
                plain = table.typed and value.isdecimal() and str(int(value)) == value
                cell = (
                    None
                    if value == "__HIVE_DEFAULT_PARTITION__"
                    else int(value)
                    if plain
                    else value
                )
                cells = pl.repeat(cell, table.frame.height, eager=True)
                table.frame = table.frame.with_columns(cells.alias(name))
        check_width(table.frame.width)
        return table

    def places(self, table: Table) -> np.ndarray:
        """For a `JoinedTable`."""
        return table.row_lines() + (self.number << _LINE_BITS)

    def _parquet(self, only: Collection[str] | None) -> Table:
        assert self.span is not None
        try:
            lazy = pl.scan_parquet(self.settings.path, glob=False, hive_partitioning=False)
            names = [name for name in lazy.collect_schema() if name not in STORED_INDEXES]
            if only and set(only) <= set(names):
                names = [name for name in names if name in only]
            table = table_of_frame(lazy.slice(*self.span).select(names).collect())
        except _PARQUET_ERRORS as error:
            raise InputError(f"It is a damaged or truncated Parquet file: {error}") from error
        table.first_line += self.span[0]
        return table


_PARQUET_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def is_in_parts(source: object) -> bool:
    given = source.source if isinstance(source, Input) else source
    if isinstance(given, str | os.PathLike):
        path = os.fspath(given)
        return os.path.isdir(path) or (glob.escape(path) != path and not os.path.exists(path))
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(given, frames.DataFrame)


def parts_of(source: object) -> list[Part]:
    given = source if isinstance(source, Input) else Input(source)
    if not given.path:
        settings = replace(given, source="")
        return [
            Part(number, f"partition {number}", settings, partition=partition)
            for number, partition in enumerate(given.source.to_delayed())
        ]
    parts: list[Part] = []
    paths = _files_of(given.path)
    root = (
        given.path
        if os.path.isdir(given.path)
        else os.path.commonpath([one.parent for one in paths])
    )
    for path in paths:
        name = path.relative_to(root)
        keys = tuple(
            (unquote(key), unquote(value))
            for key, _, value in (folder.partition("=") for folder in name.parent.parts)
            if key and value
        )
        settings = replace(given, source=os.path.abspath(path))
        for span in _spans_of(path):
            parts.append(Part(len(parts), str(name), settings, span, keys))
    return parts


def _files_of(pattern: str) -> list[Path]:
    """Names that start with _ or . are a writer's own records."""
    if os.path.isdir(pattern):
        found = [
            path
            for path in Path(pattern).rglob("*")
            if path.name.lower().endswith(_SUFFIXES)
            and not any(step.startswith(("_", ".")) for step in path.relative_to(pattern).parts)
        ]
    else:
        found = [Path(one) for one in glob.glob(pattern, recursive=True)]
    paths = [path for path in found if not path.is_dir() and not path.name.startswith("_")]
    if not paths:
        raise InputError(f"There is no Parquet or CSV file in {pattern}.")
    return sorted(paths, key=lambda path: (path.parent, len(path.name), path.name))  # 9 before 10.


def _spans_of(path: Path) -> Sequence[tuple[int, int] | None]:
    if path.suffix.lower() not in (".parquet", ".pq") and read_bytes(path, 5) != b"PAR1\x15":
        return [None]
    try:
        lazy = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        rows, columns = lazy.select(pl.len()).collect().item(), len(lazy.collect_schema())
    except _PARQUET_ERRORS as error:
        raise InputError(f"{path} is a damaged or truncated Parquet file: {error}") from error
    step = max(_CELLS_IN_A_PART // max(columns, 1), 1)
    return [(start, step) for start in range(0, max(rows, 1), step)]


def fold_parts(
    jobs: Sequence[tuple[Part, Callable[[Table], T | None]]],
    merge: Callable[[T, T], T],
    as_text: Collection[str] | None,
    only: Collection[str] | None = None,
) -> T | None:
    """Reads each part afresh, so that memory stays flat and a lost worker costs only its tasks.

    Results are merged in a fixed order, so that rounding does not depend on who did what.
    """
    client = _cluster.current_client()
    uses_dask = client is not None or jobs[0][0].partition is not None
    if uses_dask:
        import dask

    def step(work: Callable[..., Any], *inputs: Any) -> Any:
        return dask.delayed(work, name=None, pure=False)(*inputs) if uses_dask else work(*inputs)

    def folded(start: int, stop: int) -> Any:
        if stop - start == 1:
            part, read = jobs[start]
            work = _Reading(replace(part, partition=None), read, as_text, only)
            return step(work, part.partition)
        size = -(-(stop - start) // _FAN_IN)
        pieces = [folded(first, min(first + size, stop)) for first in range(start, stop, size)]
        return step(functools.partial(_merged, merge), *pieces)

    result = folded(0, len(jobs))
    if uses_dask:
        result = _computed(result, [part for part, _ in jobs], client)
    return result[0] if result else None


@dataclass(frozen=True)
class _Reading:
    part: Part
    read: Callable[[Table], Any]
    as_text: Collection[str] | None
    only: Collection[str] | None

    def __call__(self, frame: Any) -> list[Any]:
        try:
            result = self.read(self.part.table(frame, self.as_text, self.only))
        except InputError as error:
            raise InputError(f"In {self.part.name}: {error}") from None
        return [] if result is None else [result]


def _merged(merge: Callable[[T, T], T], *pieces: list[T]) -> list[T]:
    results = [result for piece in pieces for result in piece]
    return [functools.reduce(merge, results)] if results else []


def _computed(task: Any, parts: Sequence[Part], client: Any) -> Any:
    import dask

    if client is not None:
        _cluster.check_can_work(client)
    try:
        with _cluster.failures_named(client):
            return task.compute()
    except LeastLossError:
        raise
    except Exception:
        # Dask's error does not say whose it is, so the partitions are tried one by one.
        for part in (part for part in parts if part.partition is not None):
            try:
                dask.delayed(len)(part.partition).compute()
            except Exception as error:
                raise InputError(f"Dask cannot read {part.name}: {error}") from error
        raise


def check_alike(one: tuple[str, Sequence[str]], other: tuple[str, Sequence[str]]) -> None:
    """Each is a part's name and columns."""
    if odd := sorted(set(one[1]) ^ set(other[1])):
        raise InputError(
            f"The parts of a table need the same columns, but only one of {one[0]} and "
            f"{other[0]} has {listed(odd)}."
        )


def merged_declarations(one: Table, other: Table) -> None:
    """Into the first."""
    for name, kind in other.declared.items():
        if one.declared.setdefault(name, kind) != kind:
            raise InputError(f"The parts order the values of {name!r} differently. Declare it.")


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    plain = [
        frame.select(frames[0].columns).cast(
            {pl.selectors.categorical() | pl.selectors.enum(): pl.String}
        )
        for frame in frames
    ]
    try:
        return pl.concat(plain, how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"A column has different types in different parts: {error}") from error


def gathered(
    parts: Sequence[Part],
    as_text: Collection[str] | None = None,
    trim: Callable[[Table], Table] = lambda table: table,
) -> Table:
    """One table in memory, for the work that needs every row at hand."""

    def read(part: Part, table: Table) -> Table:
        table = trim(table)
        notes = [f"In {part.name}: {note}" for note in table.notes]
        return replace(JoinedTable.like(table, [part]), lines=part.places(table), notes=notes)

    def merge(one: Any, other: Any) -> Any:
        check_alike(*((table.part_names[0], table.frame.columns) for table in (one, other)))
        if (one.frame.height + other.frame.height) * one.frame.width > _limits.MAX_GATHERED_CELLS:
            raise InputError(
                "This needs the whole table in memory, and its parts hold more than "
                f"{_limits.MAX_GATHERED_CELLS:,} cells. See docs/scaling.md for what works in "
                "parts."
            )
        if 0 in (one.frame.height, other.frame.height):
            return one if one.frame.height else other
        one = replace(one, declared=dict(one.declared), notes=(one.notes + other.notes)[:20])
        merged_declarations(one, other)
        lines = np.concatenate([one.lines, other.lines])
        return replace(one, frame=stacked([one.frame, other.frame]), lines=lines)

    table = fold_parts([(part, functools.partial(read, part)) for part in parts], merge, as_text)
    assert table is not None
    return JoinedTable.like(table, parts)
