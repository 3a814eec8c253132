"""Builds a dataset from a table: choosing columns, and leaving out rows that cannot be used."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from msgspec import structs

from leastloss import _limits
from leastloss._arrays import Bools, Floats
from leastloss._data.dataset import Dataset, unread
from leastloss._data.events import schema_with_events
from leastloss._data.rows import Rows
from leastloss._errors import InputError, counted, joined, listed, quoted
from leastloss._io.table import Table
from leastloss._messages import Cells, option
from leastloss._schema.binning import empty_band_notes
from leastloss._schema.cells import encode, follow
from leastloss._schema.columns import Schema
from leastloss._schema.inference import infer
from leastloss._schema.roles import Roles, amounts_in, declared_in, targets_in, typed_columns
from leastloss._schema.survival import follow_up_in, tied
from leastloss._schema.targets import Reading, Target
from leastloss._schema.withholding import restored


def usable_rows(table: Table, roles: Roles) -> Table:
    """The table without the rows that have a missing target, or 0 weight, copies or exposure."""
    if table.frame.height == 0:
        raise InputError("The table has no rows.")
    declared = declared_in(table, roles)
    for name in roles.amounts.values():
        table.find(name)
    targets = {name: infer(table, name, declared.get(name))[1] for name in targets_in(table, roles)}
    return _without_unusable(table, targets, roles)


def training_set(table: Table, roles: Roles, reading: Reading) -> Dataset:
    """Infers column types and encodes the rows, for a table that `usable_rows` returned."""
    data = _dataset(table, *typed_columns(table, roles, reading, lambda _: table, lambda _: True))
    schema = schema_with_events(data)
    if schema.survival and (own := data.targets[0].follow_up) and not own.events.any():
        raise InputError(f"No row of {quoted(schema.survival.status.name)} has the event.")
    pairs = zip(data.targets, schema.targets, strict=True)
    targets = tuple(replace(target, column=column) for target, column in pairs)
    notes = (note for one in (*schema.features, *schema.targets) for note in empty_band_notes(one))
    rows = replace(data.rows, targets=targets)
    return replace(data, schema=schema, rows=rows, notes=(*data.notes, *notes))


def scoring_set(
    table: Table, schema: Schema, used: Iterable[int], may_be_empty: bool = False
) -> Dataset:
    """A table with targets, encoded by a model's schema, with weights and copies if present."""
    table, schema, targets = scorable_rows(table, schema, may_be_empty)
    return _dataset(table, schema, encoded_features(table, schema, used), targets)


def training_rows_again(table: Table, schema: Schema) -> Dataset:
    """A model's training table encoded again, including the columns withheld from its file."""
    table, schema, targets = scorable_rows(table, schema, may_be_empty=False)
    schema = restored(schema, table)
    features = encoded_features(table, schema, range(len(schema.features)))
    return _dataset(table, schema, features, targets)


def scorable_rows(
    table: Table, schema: Schema, may_be_empty: bool
) -> tuple[Table, Schema, tuple[Target, ...]]:
    """The table's usable rows, the schema less any absent weights or copies, and the targets."""
    follow(table, schema)
    if table.frame.height == 0:
        raise InputError("The table has no rows.")
    for role, name in {"weights": schema.weights, "copies": schema.copies}.items():
        if name is not None and name not in table.frame:
            table.note(
                "no_weights_column",
                f"The table has no {role} column {quoted(name)}, so each row counts once.",
                columns=[name],
            )
            schema = structs.replace(schema, **{role: None})

    def read_targets() -> dict[str, Floats]:
        read = {one.name: encode(table, table.find(one.name), one) for one in schema.target_sources}
        return read if schema.cost is None else {schema.cost.name: schema.cost.of(*read.values())}

    targets = read_targets()
    whole, table = (
        table,
        _without_unusable(table, targets, schema, may_be_empty),
    )
    targets = targets if table is whole else read_targets()
    return table, schema, tuple(map(Target, schema.targets, targets.values()))


def encoded_features(table: Table, schema: Schema, used: Iterable[int]) -> list[Floats]:
    """The schema's features, encoded. Those not `used` need not be present, and are all NaN."""
    follow(table, schema)
    features = [unread(table.frame.height)] * len(schema.features)
    for index in used:
        column = schema.features[index]
        try:
            name = table.find(column.name)
        except InputError as error:
            raise InputError(f"The model needs the column {quoted(column.name)}. ", error) from None
        features[index] = encode(table, name, column)
        if column.has_levels and (unseen := features[index] < 0).any():
            strays = table.column(name).filter(unseen).unique(maintain_order=True)
            new = joined(list(map(quoted, strays[:5])), total=len(strays))
            levels = (column.raw or column).levels
            known = joined(list(map(quoted, levels[:5])), total=len(levels))
            table.note(
                "unseen_values",
                f"{quoted(name)} has values that training never saw",
                Cells(f": {new}. It had {known}", instead=""),
                ".",
                columns=[column.name],
            )
    return features


def _dataset(
    table: Table, schema: Schema, features: list[Floats], targets: tuple[Target, ...]
) -> Dataset:
    names = schema.weights, schema.copies, schema.exposure, schema.offset
    weights, copies, exposure, offset = (amounts_in(table, name) for name in names)
    weights = np.ones(table.frame.height) if weights is None else weights
    targets = tuple(Target(one.column, one.values, exposure, offset) for one in targets)
    if schema.survival is not None:
        column, times = targets[0].column, tied(targets[0].values)
        follow_up = follow_up_in(table, schema.survival, column.name, times, weights)
        targets = (Target(column, times, None, offset, follow_up),)
    rows = Rows(targets, weights, None, table.row_lines())
    return Dataset(
        schema,
        tuple(features),
        rows if copies is None else rows.with_copies(copies),
        "line" if table.separator else "row",
        tuple(table.notes),
    )


def _without_unusable(
    table: Table, targets: dict[str, Floats], named: Roles | Schema, may_be_empty: bool = False
) -> Table:
    absent: Bools = np.logical_or.reduce([np.isnan(values) for values in targets.values()])
    if absent.all() and not may_be_empty:
        raise InputError(f"No row has a value for {listed(targets)}.")
    if absent.any():
        places = joined(
            [table.place_of(row) for row in absent.nonzero()[0][:5]], total=int(absent.sum())
        )
        table.note(
            "missing_target",
            f"Left out {counted(absent.sum(), 'row')} with no value for {listed(targets)}: "
            f"{places}.",
            columns=targets,
        )
    if (weights := amounts_in(table, named.weights)) is not None:
        _check_amounts(table, "weight", weights, absent)
        if zeros := int(((weights == 0) & ~absent).sum()):
            absent |= weights == 0
            table.note(
                "zero_weight",
                f"Left out {counted(zeros, 'row')} of weight 0.",
                columns=[table.find(named.weights)],
            )
        if absent.all() and not may_be_empty:
            raise InputError("All the weights are zero, so there is nothing to fit.")
    if (copies := amounts_in(table, named.copies)) is not None:
        _check_copies(table, copies, absent)
        if zeros := int(((copies == 0) & ~absent).sum()):
            absent |= copies == 0
            table.note(
                "zero_copies",
                f"Left out {counted(zeros, 'row')} with 0 copies.",
                columns=[table.find(named.copies)],
            )
        if absent.all() and not may_be_empty:
            raise InputError("Every row has 0 copies, and so a weight of zero: nothing is left.")
    if named.exposure is not None:
        is_unexposed = (exposures_in(table, named.exposure, absent) == 0) & ~absent
        for name, values in targets.items():
            if (wrong := is_unexposed & (values != 0)).any():
                row, count = int(wrong.argmax()), int(wrong.sum())
                others = f" There are {count:,} such rows." if count > 1 else ""
                raise InputError(
                    f"The exposure on {table.place_of(row)} is 0, but {quoted(name)} is "
                    f"{values[row]:g} there.{others} Nothing can happen without exposure: correct "
                    "each such row, or leave it out."
                )
        if is_unexposed.any():
            absent |= is_unexposed
            table.note(
                "zero_exposure",
                f"Left out {counted(is_unexposed.sum(), 'row')} of exposure 0.",
                columns=[table.find(named.exposure)],
            )
        if absent.all() and not may_be_empty:
            raise InputError("All the exposures are zero, so there is nothing to fit.")
    offsets_in(table, named.offset, absent)
    return replace(table.keeping(~absent), every_line=table.row_lines()) if absent.any() else table


def exposures_in(table: Table, name: str, is_excused: Bools | None = None) -> Floats:
    try:
        table.find(name)
    except InputError as error:
        raise InputError(
            f"The model needs the exposure {quoted(name)}; give it as 1 for a rate. ", error
        ) from None
    exposures = amounts_in(table, name)
    assert exposures is not None
    _check_amounts(table, "exposure", exposures, is_excused)
    return exposures


def offsets_in(table: Table, name: str | None, is_excused: Bools | None = None) -> Floats | None:
    """The offset column's values, or None. Each must be finite, unless `is_excused` there."""
    if name is None:
        return None
    try:
        table.find(name)
    except InputError as error:
        raise InputError(f"The model needs the offset {quoted(name)}. {error}") from None
    offsets = amounts_in(table, name)
    assert offsets is not None
    wrong = ~np.isfinite(offsets)
    if (wrong := wrong if is_excused is None else wrong & ~is_excused).any():
        raise InputError(
            f"The offset {quoted(name)} on {table.place_of(int(wrong.argmax()))} is missing or not "
            "finite. Every row needs one; an offset of 0 changes nothing."
        )
    return offsets


def _check_amounts(table: Table, noun: str, amounts: Floats, is_excused: Bools | None) -> None:
    usable = (amounts == 0) | (
        (amounts >= _limits.SMALLEST_AMOUNT) & (amounts <= _limits.LARGEST_AMOUNT)
    )
    if (wrong := ~usable if is_excused is None else ~usable & ~is_excused).any():
        row = int(wrong.argmax())
        subject = "A weight" if noun == "weight" else "An exposure"
        found = "missing" if np.isnan(amounts[row]) else f"{amounts[row]:g}"
        raise InputError(
            f"The {noun} on {table.place_of(row)} is {found}. {subject} cannot be negative or "
            "missing: it must be 0, or from 1e-50 to 1e50."
        )


def _check_copies(table: Table, copies: Floats, is_excused: Bools) -> None:
    usable = (copies >= 0) & (copies <= _limits.MAX_COPIES) & (np.floor(copies) == copies)
    if (wrong := ~usable & ~is_excused).any():
        row = int(wrong.argmax())
        found = "missing" if np.isnan(copies[row]) else f"{copies[row]:g}"
        raise InputError(
            f"The number of copies on {table.place_of(row)} is {found}. It must be a whole number "
            "from 0 to 1e15. To say how much each row matters, use ",
            option("weights"),
            ".",
        )
    if copies[~is_excused].sum() > _limits.MAX_COPIES:
        raise InputError("The copies add up to over 1e15 rows, which is the limit.")
