"""Marks the rows that are unlike those that the model was fitted to, or like very few of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastloss._data.encoding import encoded_features
from leastloss._errors import InputError
from leastloss._io.table import Table
from leastloss._model.record import ModelRecord
from leastloss._schema.columns import UNSEEN


def flags_of(record: ModelRecord, table: Table) -> NDArray[Any]:
    flags = np.full(table.frame.height, "", dtype=object)
    used = set(record.model.used_columns())
    features = encoded_features(table, record.schema, used)
    for index, column in enumerate(record.schema.features):
        try:
            values = (
                features if index in used else encoded_features(table, record.schema, [index])
            )[index]
        except InputError:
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
        for spot in (one for one in record.weak_spots if one.column == index):
            is_read = record.model.rows_reading(index, features, len(flags))
            present, absent = np.isin(values, spot.codes) & is_read, np.isnan(values) & is_read
            if spot.reason == "rare":
                found |= {"rare category": present, "rarely missing": absent & spot.missing}
                continue
            if spot.below is not None and spot.above is not None:
                present |= ((values < spot.below) | (values > spot.above)) & ~unseen
            found["separation"] = found.get("separation", False) | present | (absent & spot.missing)
        for kind, rows in found.items():
            if rows.any():
                flags[rows & (flags != "")] += "; "
                flags[rows] += f"{kind}: {column.name}"
    return flags
