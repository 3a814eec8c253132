"""A model's saved request: what was asked for, as JSON to edit and give to `leastloss fit`."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

from leastloss._io.column_types import Bands, Groups, as_found
from leastloss._io.labels import MISSING_MARKERS
from leastloss._model.record import ModelRecord
from leastloss._model.survival import described_survival
from leastloss._schema.binning import declared_bins
from leastloss._schema.columns import Column
from leastloss._schema.protected import declared_type


def request_text(record: ModelRecord) -> str:
    """The request, with the bins that the fit found. Each setting has a line."""
    schema, given = record.shareable.schema, declared_bins(record.schema)
    # A target's type follows from the loss, unless it has an order.
    typed = (*schema.features, *(one for one in schema.targets if one.kind == "ordinal"))
    columns = {one.name: kind for one in typed if (kind := _type(one))}
    columns |= {name: (_unedited if one._is_found else _plain)(one) for name, one in given.items()}
    settled = {*given, *(one.name for one in schema.features if one.kind == "boolean")}
    found = {name: one for name, one in record.model.bins(schema).items() if name not in settled}
    for one in schema.protected:
        if (own := declared_type(one)) is not None:
            columns[one.name] = _plain(own) if isinstance(own, Bands | Groups) else own
    first, survival = schema.targets[0], described_survival(schema) if schema.survival else {}
    request = {
        "comment": "This fits the model without its recalibration."
        if record.recalibrations
        else None,
        "target": [one.name for one in schema.targets],
        "event": first.levels[first.event]
        if first.event is not None and not schema.targets[1:]
        else None,
        **{role: getattr(schema, role) for role in ("weights", "copies", "exposure", "offset")},
        **{key: value for key, value in survival.items() if key != "time"},
        "protected": [one.name for one in schema.protected] or None,
        "favourable": None if schema.favourable is None else first.levels[schema.favourable],
        "group": _group(record),
        "missing": None if schema.missing_markers == MISSING_MARKERS else schema.missing_markers,
        "loss": _loss(record),
        "model": record.model.kind.replace("_", "-"),
        "settings": _changed_settings(record),
        "features": [one.name for one in schema.features],
        "columns": columns,
        "bins": {name: _unedited(one) for name, one in found.items()} or None,
    }
    return _written({key: value for key, value in request.items() if value is not None}, "")


def fingerprint(bins: Mapping[str, Any]) -> str:
    """A short checksum, by which the command tells the bins that the user has edited."""
    return f"{zlib.crc32(json.dumps(bins).encode()):08x}"


def held_as_found(bins: Bands | Groups) -> Bands | Groups:
    """Bins that a request holds just as a fit found them, marked so that no fold scores them."""
    return as_found(bins)


def _group(record: ModelRecord) -> str | None:
    """The column of groups, if the model's errors or its credibility depend on it."""
    if record.procedure and record.settings.get("credibility"):
        return record.procedure.group or record.model.group_column
    return record.model.group_column


def _changed_settings(record: ModelRecord) -> dict[str, Any]:
    model_class = record.model_class
    return {name: record.settings[name] for name in model_class._changed_settings()}


def _loss(record: ModelRecord) -> Any:
    return (
        {"name": record.loss.name, **record.loss.settings}
        if record.loss.settings
        else record.loss.name
    )


def _type(column: Column) -> Any:
    """A column's type, where a file's cells might not show it. None leaves it to be inferred."""
    if column.is_withheld and (column.is_binned or column.kind == "ordinal"):
        return None
    if column.kind == "ordinal":
        return {"ordinal": column.levels}
    if column.kind == "category":
        return "verbatim" if column.verbatim else "categorical"
    return "date" if column.kind == "date" else None


def _plain(bins: Bands | Groups) -> dict[str, Any]:
    if isinstance(bins, Bands):
        return {"bands": bins.cuts}
    return {"ordered_groups" if bins.ordered else "groups": bins.groups}


def _unedited(bins: Bands | Groups) -> dict[str, Any]:
    return _plain(bins) | {"unedited": fingerprint(_plain(bins))}


def _written(value: Any, indent: str) -> str:
    """JSON in which a value is on one line if it fits, so that it is easy to edit."""
    line = json.dumps(value, ensure_ascii=False)
    if not (isinstance(value, Mapping) and value) or (len(indent) > 2 and len(line) < 80):
        return line
    entries = (
        f"{indent}  {json.dumps(key, ensure_ascii=False)}: {_written(one, indent + '  ')}"
        for key, one in value.items()
    )
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"
