"""Numbers as people write them."""

import re
from dataclasses import dataclass

import polars as pl

from leastloss._data.schema import DecimalMark
from leastloss._data.table import Table
from leastloss._errors import InputError, listed, quoted

_SIGNS = "$€£¥₹₩₽₺₪₫฿₴₦₱¢"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[{_SIGNS}]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|kr\.?|zł|Kč)"
_GAPS = " \u00a0\u202f\u2009'\u2019"
_LOOSE = re.compile(
    rf"\s*[-+\u2212(]?\s*{_CURRENCY}?\s*-?[.,]?\d[\d.,{_GAPS}]*([eE][-+]?\d+)?\s*({_CURRENCY}|%)?[-)]?\s*"
)
_MARKS: tuple[DecimalMark, DecimalMark] = (".", ",")


def looks_numeric(cell: str) -> bool:
    return len(cell) < 400 and _LOOSE.fullmatch(cell) is not None


def looks_measured(cell: str) -> bool:
    """Whole numbers can head a column, as years do; decimals hardly can."""
    return re.fullmatch(r"\s*-?\d+[.,]\d+\s*", cell) is not None


def looks_like_codes(cells: pl.Series) -> bool:
    """Leading zeros, or more digits than a float64 keeps."""
    lengths = cells.str.len_bytes()
    suspects = cells.filter((cells.str.starts_with("0") & (lengths > 1)) | (lengths > 15))
    if len(suspects) == 0 or cells.str.contains("[.,eE]").any():
        return False
    return bool(suspects.str.contains(r"^0\d+$|^\d{16,}$").any())


@dataclass(frozen=True)
class Parsed:
    values: pl.Series  # Null where a cell is missing or no number.
    decimal: DecimalMark | None = None


def parse(cells: pl.Series, table: Table, usual: DecimalMark | None = None) -> Parsed:
    """`cells` are trimmed, and null where missing. `usual` is the mark of the training table."""
    chosen = table.settings.decimal
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count() and chosen != ",":
        dotted = cells.filter(cells.str.contains(".", literal=True))
        if len(dotted) == 0:
            return Parsed(plain)
        if not _could_be_thousands(dotted.head(50)) or not _could_be_thousands(dotted):
            return Parsed(plain, ".")
    if not cells.str.contains(r"\d").any():
        return Parsed(plain)
    readings = {mark: _read(cells, mark) for mark in _MARKS}
    if chosen is None:
        point, comma = (readings[mark] for mark in _MARKS)
        if point.equals(comma):
            return Parsed(_checked(point, cells, table))
        if point.null_count() != comma.null_count():
            chosen = min(_MARKS, key=lambda mark: readings[mark].null_count())
        elif 2 * (point.null_count() - cells.null_count()) >= cells.count():
            return Parsed(point)  # Mostly words.
        else:
            chosen = _settle(cells, point.ne_missing(comma), table, usual)
    return Parsed(_checked(readings[chosen], cells, table), chosen)


def _could_be_thousands(dotted: pl.Series) -> bool:
    return bool(dotted.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$").all())


def _read(cells: pl.Series, decimal: DecimalMark) -> pl.Series:
    group = f"[{',' if decimal == '.' else '.'}{_GAPS}]"
    mark = re.escape(decimal)
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    cell = pl.col("cell")
    bare = (
        cell.str.replace(rf"^([-+\u2212(]?)\s*{_CURRENCY}\s*", "${1}")
        .str.replace(rf"\s*(?:{_CURRENCY}|%)(\)?)$", "${1}")
        .str.replace(r"^\((.*[.,].*|\d+)\)$|^([^-]*)-$", "-${1}${2}")
        .str.replace_all("\u2212", "-", literal=True)
    )
    valid = cell.str.contains(rf"^[-+]?(?:{grouped}|\d*)(?:{mark}\d*)?(?:[eE][-+]?\d+)?$")
    digits = cell.str.replace_all(group, "").str.replace(decimal, ".", literal=True)
    # Moving the point in the text is exact, where dividing by 100 is not.
    shifted = digits + pl.when("percent").then(pl.lit("e-2")).otherwise(pl.lit(""))
    return (
        cells.rename("cell")
        .to_frame()
        .select(bare, percent=cell.str.contains(r"%\)?$"))
        .select(pl.when(valid).then(shifted).cast(pl.Float64, strict=False))
        .to_series()
    )


def _settle(
    cells: pl.Series, doubtful: pl.Series, table: Table, usual: DecimalMark | None
) -> DecimalMark:
    """Decides whether 1,234 and 1.234 are near one or above a thousand."""
    marks = marks_in(table)
    if len(marks) == 1:
        return next(iter(marks))
    if usual:
        return usual
    has_comma = cells.filter(doubtful).str.contains(",", literal=True).any()
    if not has_comma and table.separator != ";" and not marks:
        return "."
    if table.separator == "," and not marks:
        table.note(
            f"Read the commas in {quoted(cells.name)} as thousands separators. Change this with "
            "--decimal."
        )
        return "."
    raise InputError(
        f"The numbers in {quoted(cells.name)} can be read with a decimal point or a decimal "
        f"comma: {table.cite(cells.name, doubtful)}. Settle it with --decimal . or --decimal , "
        "(in Python, ll.Input(path, decimal=...))."
    )


def marks_in(table: Table) -> set[DecimalMark]:
    if table.decimals is None:
        table.decimals = set()
        for series in table.frame.head(2000):
            if series.dtype == pl.Float64 and table.separator:
                table.decimals.add(".")
            elif series.dtype == pl.String:
                cells = series.str.strip_chars().drop_nulls()
                counts = {mark: _read(cells, mark).count() for mark in _MARKS}
                best = max(_MARKS, key=counts.__getitem__)
                if counts["."] != counts[","] and 2 * counts[best] > len(cells):
                    table.decimals.add(best)
    return table.decimals


def _checked(values: pl.Series, cells: pl.Series, table: Table) -> pl.Series:
    """Refuses a column whose numbers are in different units."""
    if values.count() < cells.count():
        return values
    name = cells.name
    currencies = cells.str.extract(f"({_CURRENCY})").drop_nulls().unique().sort()
    if len(currencies) > 1:
        raise InputError(
            f"{quoted(name)} mixes the currencies {listed(currencies)}. Convert them to one."
        )
    percent = cells.str.contains("%", literal=True)
    if percent.any():
        if (bare := ~percent & (values != 0)).any():
            raise InputError(
                f"{quoted(name)} mixes percentages with plain numbers: {table.cite(name, bare)}. "
                "Write them all one way."
            )
        table.note(f"Read the percentages in {quoted(name)} as fractions: 50% is 0.5.")
    return values


def last_is_sum(series: pl.Series) -> bool:
    cells = series.cast(pl.String).str.strip_chars()
    for mark in _MARKS:
        values = _read(cells, mark)
        total, above = values[-1], values.head(-1)
        if total and (above != 0).sum() > 1 and abs(above.sum() - total) <= 1e-4 * abs(total):
            return True
    return False
