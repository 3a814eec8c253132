"""Column names that polars would take for patterns."""

import polars as pl

_GUARD = "\0"


def workable(series: pl.Series) -> pl.Series:
    """Most methods fail on a series named like ^x.*$, so such a name gets a guard in front."""
    name = series.name
    return series.rename(_GUARD + name) if name[:1] == "^" and name[-1] == "$" else series


def name_of(series: pl.Series) -> str:
    """The name as the user wrote it."""
    return series.name[1:] if series.name.startswith(_GUARD + "^") else series.name


def only(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    return pl.DataFrame([frame[name] for name in names])
