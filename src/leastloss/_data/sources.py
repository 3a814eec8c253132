"""Opens whatever the user passed as a table."""

import io
import os
import sys
import zlib
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from leastloss._data.frames import STORED_INDEXES, table_of_frame
from leastloss._data.parts import gathered, is_in_parts, parts_of
from leastloss._data.table import Input, Table, check_width
from leastloss._errors import InputError
from leastloss._files import read_bytes


def open_table(source: object, *, as_text: Collection[str] | None = ()) -> Table:
    """`as_text` names the columns whose cells are needed as written; None means all."""
    if isinstance(source, Table):
        return replace(source, notes=list(source.notes))
    if is_in_parts(source):
        return gathered(parts_of(source))
    given = source if isinstance(source, Input) else Input(source)
    table = (
        _read(given, as_text)
        if isinstance(given.source, str | os.PathLike)
        else table_of_frame(given.source)
    )
    table.file = given
    check_width(table.frame.width)
    return table


def _read(file: Input, as_text: Collection[str] | None) -> Table:
    from leastloss._data import delimited

    start = b"" if file.path == "-" or not os.path.isfile(file.path) else read_bytes(file.path, 4)
    plain = start and not start.startswith((b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf"))
    if plain and file.sheet is None and (table := delimited.read_regular(file, as_text)):
        return table
    data = sys.stdin.buffer.read() if file.path == "-" else read_bytes(file.path)
    if data.startswith(b"\x1f\x8b"):
        data = _unzipped(data, file)
    if data.startswith(b"PK\x03\x04"):
        from leastloss._data.workbook import read_workbook

        return read_workbook(data, file)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            f"{file.name} is an old (.xls) or password-protected workbook. Save it as .xlsx or CSV."
        )
    if file.sheet is not None:
        raise InputError(f"{file.name} is not a workbook, so it has no sheet to choose.")
    if data.startswith(b"PAR1") and (b"\0" in data[:4096] or str(file.path).endswith(".parquet")):
        return _read_parquet(data, file)
    regular = None if plain else delimited.read_regular(file, as_text, data)
    return regular or delimited.read_any(data, file)


def _unzipped(data: bytes, file: Input) -> bytes:
    import gzip

    try:
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{file.name} is a damaged or truncated gzip file: {error}.") from error


def _read_parquet(data: bytes, file: Input) -> Table:
    try:
        frame = pl.read_parquet(io.BytesIO(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{file.name} is a damaged or truncated Parquet file: {error}") from error
    return table_of_frame(frame.drop(STORED_INDEXES, strict=False))
