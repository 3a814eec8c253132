"""Reads one file or frame, in whichever format it has."""

import io
import os
import sys
import zlib
from collections.abc import Collection

import polars as pl

from leastloss._errors import InputError
from leastloss._files import read_bytes
from leastloss._io.frames import STORED_INDEXES, table_of_frame
from leastloss._io.table import Input, Table, check_width


def read_table(given: Input, as_text: Collection[str] | None) -> Table:
    """The table in one file or frame. `as_text` is as for `open_table`."""
    is_file = isinstance(given.source, str | os.PathLike)
    table = _read(given, as_text) if is_file else table_of_frame(given.source)
    table.file = given
    check_width(table.frame.width)
    return table


def _read(file: Input, as_text: Collection[str] | None) -> Table:
    from leastloss._io import delimited

    start = b"" if file.path == "-" or not os.path.isfile(file.path) else read_bytes(file.path, 4)
    plain = start and not start.startswith((b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf"))
    if plain and file.sheet is None and (table := delimited.read_regular(file, as_text)):
        return table
    data = sys.stdin.buffer.read() if file.path == "-" else read_bytes(file.path)
    if data.startswith(b"\x1f\x8b"):
        data = _unzipped(data, file)
    if data.startswith(b"PK\x03\x04"):
        from leastloss._io.workbook import read_workbook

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
