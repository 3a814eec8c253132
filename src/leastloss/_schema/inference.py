"""Decides a training column's type."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastloss._arrays import Floats
from leastloss._errors import InputError, quoted, unknown
from leastloss._io.clock import spell_clock
from leastloss._io.column_types import Bands, Groups
from leastloss._io.labels import MISSING_MARKERS, Ordinal, spell_label
from leastloss._io.names import name_of
from leastloss._io.singles import as_doubles
from leastloss._io.table import Declared, Table
from leastloss._messages import AS_ORDINAL, Cells, input_option
from leastloss._schema import binning, dates, labelled, levels, numbers, times
from leastloss._schema.cells import (
    cells_of,
    check_all_read,
    checked_finite,
    encode,
    floats_of,
    note_merged_values,
    spelled_moments,
)
from leastloss._schema.columns import Column
from leastloss._schema.missing import (
    note_markers_among_words,
    note_placeholders,
    trimmed_measurements,
    without_codes,
)
from leastloss._schema.precision import precision_of

Typed = tuple[Column, Floats]

_SYNONYMS = {"category": "categorical", "numeric": "number"}
_DECLARABLE = ("number", "boolean", "date", "categorical", "verbatim", "ordinal")
_TYPES = ("ll.Ordinal([...])", "ll.Bands([...])", "ll.Groups({...})")
FEWEST_ROWS_FOR_IDENTIFIERS = 50
_LONG_COLUMN = 2_000
_FEW_CODES = 12
_WHOLE = r"^\s*(0|-?[1-9]\d{0,14})\s*$"
# A number whose spelling adds nothing to its value, unlike 007 or 1.10.
_PLAIN_NUMBER = r"^\s*-?(0|[1-9]\d{0,14})(\.0+|\.\d{0,16}[1-9])?\s*$"
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|key)|id[\W_].*|index|row[\W_]?(names?|num|number|no)?|unnamed: "
    r"0)|.*[a-z](Id|ID)"
)


def infer(table: Table, name: str, declared: Declared | None = None) -> Typed:
    """A column's inferred or declared type, and its values encoded as floats."""
    if isinstance(declared, Bands | Groups):
        column, codes = _binned(table, name, declared)
        return replace(column, has_found_bins=declared._is_found), codes
    column, values = _typed(table, name, declared)
    if column.kind == "category" and np.isnan(values).any():
        written = table.column(name)
        written = labelled.worded(written, table.labelled[name]) if column.codes else written
        note_markers_among_words(written, column.levels, table)
    if column.kind == "category" and declared is None and (unit := _common_unit(column.levels)):
        table.note(
            "numbers_with_unit",
            f"Read {quoted(name)} as categories, though it holds numbers followed by ",
            Cells(quoted(unit), instead="a unit"),
            ". To use them as numbers, take that out of the cells.",
            columns=[name],
        )
    column = replace(column, value_labels=tuple(table.labelled.get(name, {}).items()))
    if column.kind != "date" and not column.time:
        column = replace(column, missing_markers=table.declared_missing.get(name, ()))
    if column.kind == "number":
        precision = precision_of(table.column(name), values)
        column = replace(column, unit=table.units.get(name), precision=precision)
        times.note_seconds(column, table)
    return column, values


def _binned(table: Table, name: str, bins: Bands | Groups) -> Typed:
    if isinstance(bins, Groups):
        is_ordered = isinstance(table.declared.get(name), Ordinal) or name in table.in_code_order
        raw, values = infer(table, name, None if is_ordered else "categorical")
        if not raw.has_levels:  # Its codes are ordered, but too few have labels.
            raw, values = infer(table, name, "categorical")
        column = binning.grouped(raw, bins)
        return column, column.binned(values)
    try:
        raw, values = infer(table, name, bins._raw_type)
    except InputError as error:
        raise InputError(
            f"{quoted(name)} cannot be cut into bands of {bins._raw_type}s. ",
            error,
            " Categories are merged with Groups.",
        ) from None
    column = binning.with_training_values(binning.banded(raw, bins), values)
    return column, column.binned(values)


def _common_unit(values: Sequence[object]) -> str | None:
    """The unit in values such as "32.1 mm", if there are many and all have the same unit."""
    units = set()
    for value in values if len(values) > _FEW_CODES else ():
        found = re.fullmatch(r"[-+]?\d[\d.,]*\s*([^\d\s.,]\S{0,7})", str(value))
        if not found:
            return None
        units.add(found[1])
    return units.pop() if len(units) == 1 else None


def _typed(table: Table, name: str, declared: Declared | None) -> Typed:
    is_undeclared = declared is None
    declared = table.declared.get(name) if declared is None else _checked(declared)
    if declared == "ordinal":
        return _in_own_order(table, name)
    if declared is None and name not in table.labelled and (plain := _plain_text(table, name)):
        return plain
    cells = cells_of(table, name)
    if name in table.labelled:
        if declared not in ("number", "date") and (typed := _labelled(cells, table, declared)):
            return typed
    elif (
        is_undeclared
        and name in table.in_code_order
        and (order := _categories(cells, table, verbatim=False)[0].levels)
    ):
        declared = Ordinal(order)
    if isinstance(declared, Ordinal):
        return _ordinal(cells, table, declared)
    if declared == "boolean" or (declared != "number" and cells.dtype == pl.Boolean):
        return _boolean(cells, table)
    if declared in ("categorical", "verbatim"):
        # A frame may store yes and no as categories just to save memory.
        return _categories(cells, table, declared == "verbatim", or_boolean=is_undeclared)
    if cells.dtype == pl.String and (typed := _measurements(cells, table, declared)):
        return typed
    if cells.dtype == pl.String and declared is None:
        return _categories(cells, table, verbatim=False, or_boolean=True)
    is_date = declared == "date" or (declared is None and cells.dtype.is_temporal())
    time = None if is_date else times.kind_of_dtype(table.column(name).dtype)
    column = Column(name, "date" if is_date else "number", time=time)
    return column, encode(table, name, column)


def _in_own_order(table: Table, name: str) -> Typed:
    """An ordinal column, in the order that its source declares, or that of its codes or numbers."""
    if isinstance(order := table.declared.get(name), Ordinal):
        return _typed(table, name, order)
    labels = table.labelled.get(name)
    if labels and labelled.is_mostly_labelled(cells_of(table, name), labels):
        return _typed(dataclasses.replace(table, in_code_order={name}, declared={}), name, None)
    column = _typed(table, name, "categorical")[0]
    if not levels.is_numeric(column):
        raise InputError(
            f"{quoted(name)} holds neither numbers nor labelled codes, so its order is not known. "
            "List its values, lowest first, with ",
            AS_ORDINAL,
            ".",
        )
    return _typed(table, name, Ordinal(column.levels))


def _labelled(cells: pl.Series, table: Table, declared: Declared | None) -> Typed | None:
    """A column of codes typed by their labels, or None if it is to be typed by the codes."""
    name = name_of(cells)
    labels, is_ordered = table.labelled[name], name in table.in_code_order
    if not labelled.is_mostly_labelled(cells, labels):
        if isinstance(declared, Ordinal):  # Its levels are codes, which their labels also find.
            return _ordinal(cells, table, labelled.order_in_codes(declared, labels))
        labelled.note_unused_labels(cells, table)
        return None
    words, names = labelled.worded(cells, labels), labelled.names_of_codes(cells, labels)
    if declared == "boolean" and not levels.truth_levels(levels.by_frequency(words)):
        return None
    if isinstance(declared, Ordinal):
        declared = labelled.order_in_words(declared, labels)
    elif declared is None and is_ordered and words.count():
        gaps = set(table.markers)
        declared = Ordinal(
            [one for code, one in names.items() if not {one.strip(), spell_label(code)} & gaps]
        )
    as_words = dataclasses.replace(table, frame=words.to_frame(name), labelled={})
    if declared is None:
        column = _categories(words, as_words, verbatim=False, or_boolean=True)[0]
    else:
        column = _typed(as_words, name, declared)[0]
    return (column := labelled.with_codes(column, names)), levels.codes_of(words, column)


def _plain_text(table: Table, name: str) -> Typed | None:
    """A fast path for typing a long text column of integers or a few words; otherwise None."""
    cells = table.column(name)
    if cells.dtype != pl.String or len(cells) < _LONG_COLUMN or table.markers != MISSING_MARKERS:
        return None
    head = cells.head(_LONG_COLUMN).drop_nulls()
    if not table.typed and len(head) and not head.cast(pl.Int64, strict=False).has_nulls():
        values = cells.cast(pl.Int64, strict=False)
        if values.null_count() == cells.null_count() and not numbers.looks_like_codes(cells):
            return Column(name, "number"), floats_of(values)
    if not len(head) or head.str.contains(r"\d").any() or 4 * head.n_unique() > len(head):
        return None
    spellings = levels.by_frequency(cells)
    words = cells_of(Table(pl.DataFrame({"word": spellings}), typed=True), "word")
    if words.str.contains(r"(?i)\d|#|^\s*[-+]?(inf|nan)").any():
        return None
    column = _column_of_words(name, words.drop_nulls().to_list(), table, False, or_boolean=True)
    places = cells.cast(pl.Enum(spellings)).to_physical().cast(pl.UInt32).fill_null(len(spellings))
    return column, np.append(levels.codes_of(words, column), np.nan).take(places.to_numpy())


def _checked(declared: object) -> Declared:
    if isinstance(declared, Ordinal):
        return declared
    kind = _SYNONYMS.get(str(declared), declared)
    if kind not in _DECLARABLE:
        raise unknown("column type", declared, (*_DECLARABLE, *_TYPES))
    return kind  # type: ignore[return-value]


def _measurements(written: pl.Series, table: Table, declared: Declared | None) -> Typed | None:
    """A text column parsed as numbers or dates, or None if it holds neither."""
    name = name_of(written)
    cells = trimmed_measurements(written, table)
    if cells.count() == 0:
        return None
    if declared != "number" and dates.looks_like_dates(cells):
        moments = dates.parse(cells, table)
        if declared is None and not _mostly_read(moments.values, cells):
            return None
        check_all_read(moments.values, cells, table, "dates")
        note_placeholders(written, cells, table)
        values = note_merged_values(floats_of(moments.values), cells, table, are_dates=True)
        column = Column(name, "date", date_order=moments.order)
        return column, without_codes(values, table, column)
    if declared == "date":
        return None
    if (timed := times.parse(cells)) and (declared or _mostly_read(timed.seconds, cells)):
        check_all_read(timed.seconds, cells, table, "times")
        note_placeholders(written, cells, table)
        column = Column(name, "number", time=timed.kind)
        return column, without_codes(floats_of(timed.seconds), table, column)
    if declared is None and numbers.looks_like_codes(cells):
        if cells.str.contains(r"^\d+$").all():
            table.note(
                "codes_as_categories",
                f"Kept {quoted(name)} as categories: its numbers look like codes.",
                columns=[name],
            )
        return None
    parsed = numbers.parse(cells, table)
    if declared is None:
        if not _mostly_read(parsed.values, cells):
            return None
        if (
            table.typed
            and table.column(name).count() == parsed.values.count()
            and not parsed.decimal
        ):
            if cells.n_unique() > _FEW_CODES:
                table.note(
                    "text_as_categories",
                    f"Kept {quoted(name)} as categories: it is text, though it looks like numbers.",
                    columns=[name],
                )
            return None
    check_all_read(parsed.values, cells, table, "numbers")
    note_placeholders(written, cells, table)
    if declared is None and parsed.decimal == ".":
        numbers.note_merged_codes(cells, parsed.values, table)
    column = Column(name, "number", decimal=parsed.decimal)
    values = checked_finite(without_codes(floats_of(parsed.values), table, column), table, name)
    return column, note_merged_values(values, cells, table)


def _mostly_read(values: pl.Series, cells: pl.Series) -> bool:
    """Whether so many cells parsed that the others are typos, and not a sign of categories."""
    read, total = values.count(), cells.count()
    if read == total or 2 * read <= total:
        return read == total
    strays = cells.filter(values.is_null()).drop_nulls().unique()
    if (
        values.n_unique() <= 10
        and strays.str.contains(r"^[<>]=? ?\d+$|^\d+ ?(\+|or more|more)$").all()
    ):
        return False  # A scale such as 0, 1, 2, 3+.
    if values.n_unique() <= 4 and total - read >= 0.2 * total and total >= 20:
        return False  # A few codes, of which some are words.
    return len(strays) <= 5 or read >= 0.9 * total


def _boolean(cells: pl.Series, table: Table) -> Typed:
    spelled = cells.dtype == pl.String and levels.truth_levels(levels.by_frequency(cells))
    column = Column(name_of(cells), "boolean", spelled or (False, True))
    return _with_known_levels(column, table, "yes or no")


def _ordinal(cells: pl.Series, table: Table, order: Ordinal) -> Typed:
    texts = [spell_label(level) for level in order.levels]
    if len(set(texts)) < len(texts):
        raise InputError(f"The order of {quoted(name_of(cells))} names a value twice.")
    if clash := [text for text in texts if text in table.markers]:
        raise InputError(
            f"The order of {quoted(name_of(cells))} has {quoted(clash[0])}, which marks a missing "
            "value. Leave it out of the order, or set the markers with ",
            input_option("missing"),
            ".",
        )
    verbatim = table.settings.keep_spelling or len(set(map(levels.canonical, texts))) < len(texts)
    column = Column(name_of(cells), "ordinal", tuple(order.levels), verbatim)
    column, codes = _with_known_levels(column, table, "one of the values in its declared order")
    absent = np.setdiff1d(np.arange(len(texts)), codes)
    return replace(column, absent=tuple(absent.tolist())), codes


def _with_known_levels(column: Column, table: Table, wanted: str) -> Typed:
    codes = encode(table, column.name, column)
    if (codes < 0).any():
        stray = table.cite(column.name, pl.Series(codes < 0))
        raise InputError(
            f"Each cell of {quoted(column.name)} should be {wanted}, but it has {stray}."
        )
    return column, codes


def _categories(cells: pl.Series, table: Table, verbatim: bool, or_boolean: bool = False) -> Typed:
    name = name_of(cells)
    if cells.dtype.is_temporal():
        cells = spelled_moments(cells)
    elif table.column(name).dtype in (pl.Time, pl.Duration):
        seconds = cells.drop_nulls().unique()
        texts = pl.Series(list(map(spell_clock, seconds)), dtype=pl.String)
        cells = cells.replace_strict(seconds, texts, default=None, return_dtype=pl.String)
    may_be_numbers = cells.dtype == pl.String and not (table.typed or verbatim or or_boolean)
    if may_be_numbers and cells.str.contains(_WHOLE).all():
        cells = cells.str.strip_chars().cast(pl.Int64)
    elif may_be_numbers and cells.str.contains(_PLAIN_NUMBER).all():
        cells = cells.str.strip_chars().cast(pl.Float64)
    if cells.dtype != pl.String:
        cells = as_doubles(cells).fill_nan(None) if cells.dtype.is_float() else cells
        if cells.dtype.is_float():
            checked_finite(floats_of(cells), table, name)
        column = Column(name, "category", tuple(cells.drop_nulls().unique().sort()))
        return column, levels.codes_of(cells, column)
    column = _column_of_words(name, levels.by_frequency(cells), table, verbatim, or_boolean)
    return column, levels.codes_of(cells, column)


def _column_of_words(
    name: str, spellings: list[str], table: Table, verbatim: bool, or_boolean: bool
) -> Column:
    if verbatim or table.settings.keep_spelling:
        return Column(name, "category", tuple(sorted(spellings)), verbatim=True)
    truths = levels.truth_levels(spellings) if or_boolean else None
    column = Column(
        name, "boolean" if truths else "category", truths or levels.merged_levels(spellings)
    )
    levels.note_merges(spellings, column, table)
    return column


def as_classes(column: Column, values: Floats, are_floats: bool) -> Typed:
    """A numeric column converted to categories, with a class for each distinct value."""
    distinct = np.unique(values)
    codes = values > distinct[0] if len(distinct) == 2 else np.searchsorted(distinct, values)
    whole = not are_floats and bool(np.all(distinct % 1 == 0)) and np.abs(distinct).max() < 2**53
    labels = tuple((distinct.astype(np.int64) if whole else distinct).tolist())
    return replace(column, kind="category", levels=labels), codes.astype(np.float64)


def _is_unnamed_first(table: Table, name: str) -> bool:
    return name == table.frame.columns[0] and not table.header.get(name, name).strip()


def is_named_like_an_identifier(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(name) is not None


def may_be_identifier(table: Table, name: str) -> bool:
    """Whether a column is named like an identifier, or is an unnamed first column."""
    return _is_unnamed_first(table, name) or is_named_like_an_identifier(name)


def is_identifier(table: Table, column: Column, values: Floats) -> bool:
    """Whether a column only identifies rows, so should not be a feature.

    Categories must be nearly all distinct. Numbers must be distinct integers, and named like an ID.
    """
    if len(values) < FEWEST_ROWS_FOR_IDENTIFIERS and not _is_unnamed_first(table, column.name):
        return False
    if column.kind == "category":
        return len(column.levels) >= (0.95 if len(values) >= 100 else 1) * len(values)
    if column.kind != "number" or not may_be_identifier(table, column.name):
        return False
    return bool(np.all(values % 1 == 0)) and len(np.unique(values)) == len(values)
