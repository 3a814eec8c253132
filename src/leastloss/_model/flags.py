"""Marks the rows that are unlike any that the model was fitted to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastloss._data.schema import UNSEEN
from leastloss._data.table import Table
from leastloss._data.training import encoded_features
from leastloss._errors import InputError
from leastloss._record import ModelRecord


def flags_of(record: ModelRecord, table: Table) -> NDArray[Any]:
    flags = np.full(table.frame.height, "", dtype=object)
    used = set(record.model.used_columns())
    for index, column in enumerate(record.schema.features):
        try:
            values = encoded_features(table, record.schema, [index])[index]
        except InputError:
            if index in used:
                raise
            continue  # The model does without it, so it need not be there or be readable.
        unseen = (values == UNSEEN) & column.has_levels
        found = {"unseen category": unseen}
        if column.low is not None and column.high is not None and column.kind != "category":
            outside = ((values < column.low) | (values > column.high)) & ~unseen
            found["unseen category" if column.kind == "boolean" else "extrapolation"] = (
                outside | unseen if column.kind == "boolean" else outside
            )
        if not column.missing:
            found["missing"] = np.isnan(values)
        for kind, rows in found.items():
            if rows.any():
                flags[rows & (flags != "")] += "; "
                flags[rows] += f"{kind}: {column.name}"
    return flags
