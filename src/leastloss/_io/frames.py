"""Tables that are already in memory."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from leastloss._errors import InputError, listed
from leastloss._io.labels import Ordinal
from leastloss._io.table import Declared, Table, check_width

# What pandas and Dask call an unnamed index in a Parquet file. It is no column of the user's.
STORED_INDEXES = ("__index_level_0__", "__null_dask_index__")


def table_of_frame(source: Any) -> Table:
    declared: dict[str, Declared] = {}
    pandas = sys.modules.get("pandas")
    if isinstance(source, pl.DataFrame):
        frame = source
    elif isinstance(source, pl.LazyFrame):
        frame = source.collect()
    elif pandas and isinstance(source, pandas.DataFrame):
        frame = _from_pandas(source, declared)
    elif (pandas and isinstance(source, pandas.Series)) or _is_one_row(source):
        frame = pl.DataFrame([_cell_of(str(name), value) for name, value in source.items()])
    elif isinstance(source, Mapping) or hasattr(source, "__arrow_c_stream__"):
        try:
            frame = pl.DataFrame(source, strict=False)
        except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
            raise InputError(f"The table cannot be read: {error}") from error
    else:
        raise InputError(
            "A table must be a path, a dict of columns or of one row, or a pandas, polars or "
            f"Arrow table; got {type(source).__name__}."
        )
    for name, dtype in zip(frame.columns, frame.dtypes, strict=True):
        if isinstance(dtype, pl.Enum) and len(dtype.categories):
            declared[name] = Ordinal(dtype.categories.to_list())
        elif isinstance(dtype, pl.Categorical):
            declared[name] = "categorical"
    return Table(frame, typed=True, declared=declared)


def _is_one_row(source: Any) -> bool:
    return isinstance(source, Mapping) and all(
        isinstance(value, str) or not isinstance(value, Iterable) for value in source.values()
    )


def _cell_of(name: str, value: Any) -> pl.Series:
    pandas = sys.modules.get("pandas")
    if value is None or (pandas.isna(value) is True if pandas else value != value):
        return pl.Series(name, [None], dtype=pl.String)
    return _series_of(name, [value])


def _from_pandas(source: Any, declared: dict[str, Declared]) -> pl.DataFrame:
    """Converts a pandas frame column by column, since polars' own conversion needs pyarrow."""
    check_width(source.shape[1])
    names = Counter(str(name) for name in source.columns)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(f"The table has more than one column named {listed(repeated)}.")
    columns = []
    for name, (_, series) in zip(names, source.items(), strict=True):
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
            columns.append(pl.Series(name, np.ascontiguousarray(series.to_numpy())))
            continue
        if series.dtype.name == "category":
            levels = _series_of(name, series.cat.categories.tolist())
            if not (levels.dtype.is_numeric() or levels.dtype == pl.Boolean):
                levels = levels.cast(pl.String)
            ordered = series.cat.ordered and len(levels) > 0
            declared[name] = Ordinal(levels.to_list()) if ordered else "categorical"
            codes = series.cat.codes.to_numpy()
        else:
            try:
                codes, distinct = series.factorize()
            except TypeError:  # Lists and the like: an error only if the column is used.
                columns.append(pl.Series(name, series.tolist(), dtype=pl.Object))
                continue
            levels = _series_of(name, distinct.tolist())
        columns.append(levels.extend_constant(None, 1).gather(codes))  # Code -1 is missing.
    return pl.DataFrame(columns)


def _series_of(name: str, values: list[Any]) -> pl.Series:
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    kinds = {type(value) for value in values}
    if kinds == {int, float}:
        return pl.Series(name, values, dtype=pl.Float64)
    if len(kinds) == 1:
        try:
            series = pl.Series(name, values)
            if series.dtype != pl.Object:
                return series
        except (TypeError, OverflowError):
            pass
    return pl.Series(name, [str(value) for value in values], dtype=pl.String)
