"""A table as it was read, before its columns' types are inferred, and the reading options."""

import codecs
import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from leastloss import _limits
from leastloss._arrays import Bools, Ints
from leastloss._errors import InputError, joined, quoted, unknown
from leastloss._io.column_types import Bands, Groups
from leastloss._io.labels import (
    MISSING_MARKERS,
    DateOrder,
    DecimalMark,
    Label,
    Ordinal,
    plain_label,
    spell_label,
)
from leastloss._io.names import workable
from leastloss._messages import Message, Note, Part, input_option, option, prefixed
from leastloss._note_codes import Code

Declared = (
    Literal["number", "boolean", "date", "categorical", "verbatim", "ordinal"]
    | Ordinal
    | Bands
    | Groups
)


@dataclass(frozen=True, eq=False)
class Input:
    """A table, with settings for what cannot be told from it. It goes wherever a table does.

    Parameters
    ----------
    source : path or data frame
        "-" is standard input.
    sheet : str, optional
        The worksheet's name. By default, the first visible one with a table.
    encoding : str, optional
        Needed for any but UTF-8, UTF-16 and Windows-1252.
    separator : str, optional
        The character between cells.
    header_row : int, optional
        The line or row of the column names, counting from 1. With 0 there are none, and the
        columns are called column_1, column_2 and so on.
    missing : list, optional
        The texts that mean "no value", in place of the usual ones. A number or an ISO date counts
        however it is written or stored, and a labelled code by its label too.
    decimal : {".", ","}, optional
        The decimal mark.
    date_order : {"dmy", "mdy"}, optional
        For dates such as 01/02/2024.
    keep_spelling : bool, default False
        Whether to keep apart the values that differ only in case or outer spaces.

    Examples
    --------
    >>> table = ll.Input({"x": ["1", "2", "none"], "y": [0, 1, 1]}, missing=["none"])
    >>> ll.fit(table, "y").describe()["targets"]
    ['y']
    """

    source: Any
    _: KW_ONLY
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None
    missing: Sequence[Any] | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    keep_spelling: bool = False

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"The separator must be one character; got {quoted(self.separator)}.")
        if self.decimal not in (None, ".", ","):
            raise unknown("decimal mark", self.decimal, ".,")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"The date order must be dmy or mdy; got {quoted(self.date_order)}.")
        if self.header_row is not None:
            _limits.whole("header_row", self.header_row, 0)
        if self.missing is not None:
            given = self.missing if _is_list(self.missing) else [self.missing]
            object.__setattr__(self, "missing", [spell_label(plain_label(one)) for one in given])
        try:
            codecs.encode("", self.encoding or "utf-8").decode(self.encoding or "utf-8")
        except (LookupError, TypeError, AttributeError):
            raise InputError(f"There is no text encoding {quoted(self.encoding)}.") from None

    @property
    def path(self) -> str:
        """The file's path, or "" for a data frame."""
        return os.fspath(self.source) if isinstance(self.source, str | os.PathLike) else ""

    @property
    def name(self) -> str:
        """What messages call the file."""
        return "standard input" if self.path == "-" else Path(self.path).name


@dataclass
class Table:
    """The cells of a table as they were read, with their line numbers and notes on the reading."""

    frame: pl.DataFrame
    file: Input | None = None
    typed: bool = False  # Whether the source has types of its own, which are then respected.
    notes: list[Note] = field(default_factory=list)
    # Column types that the data frame itself declares.
    declared: dict[str, Declared] = field(default_factory=dict)
    separator: str | None = None
    # The original heading of each column that was renamed.
    header: dict[str, str] = field(default_factory=dict)
    # Each row's line number in the source. If None, they count up from `first_line`.
    lines: Ints | None = None
    first_line: int = 1
    letters: dict[str, str] | None = None  # Each column's letter, if the source is a worksheet.
    model_markers: tuple[str, ...] = MISSING_MARKERS
    # Whether a model's schema settles how cells are read. If not, the other cells of a column do.
    follows_model: bool = False
    model_decimal: DecimalMark | None = None  # The mark for a column that has none of its own.
    follows_format_2: bool = False  # See `Schema.reads_as_format_2`.
    # True for prediction: empty rows and apparent totals or footnotes are kept.
    keeps_every_row: bool = False
    # The lines that look like totals or footnotes, but were kept for prediction.
    footer_lines: list[int] = field(default_factory=list)
    # By column, an error that is raised only if that column is used.
    faults: dict[str, Message] = field(default_factory=dict)
    # By column, the "%" or currency sign found in its cells.
    units: dict[str, str] = field(default_factory=dict)
    # For each Stata or SPSS column with value labels, the code of each label. The cells are codes.
    labelled: dict[str, dict[str, Label]] = field(default_factory=dict)
    # For each SPSS column with codes that are declared missing, those codes and their labels.
    declared_missing: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The columns of codes that are ordered, lowest code first.
    in_code_order: set[str] = field(default_factory=set)
    # For each Stata, SPSS or SAS column of dates, the numbers that the file stores.
    date_counts: dict[str, pl.Series] = field(default_factory=dict)
    periods: set[str] = field(default_factory=set)  # Those that count weeks, months or years.
    # For each column of both text and numbers, the texts of the cells that are stored as numbers.
    number_cells: dict[str, set[str]] = field(default_factory=dict)
    # The line numbers of all rows, including those left out of the fit.
    every_line: Ints | None = None
    # The decimal marks that some column uses unambiguously. None until checked.
    decimals: set[DecimalMark] | None = None

    @property
    def settings(self) -> Input:
        return self.file or _NO_SETTINGS

    @property
    def markers(self) -> tuple[str, ...]:
        """The texts that mean a missing value."""
        given = self.settings.missing
        return self.model_markers if given is None else ("", *(text.strip() for text in given))

    def find(self, name: object) -> str:
        """The name of the column that matches `name`, ignoring case and spacing if need be."""
        if not isinstance(name, Label):
            raise InputError(
                f"A column is given by its name, and not as {type(name).__name__} values. Put the "
                "target in the table, as in ll.fit(X.assign(y=y), 'y'); or, for fit(X, y), use "
                "leastloss.sklearn."
            )
        if isinstance(name, str) and name in self.frame:
            return name
        try:
            return closest_name(name, self.frame.columns)
        except InputError as error:
            causes = "header_like_values", "spaces_as_separator"
            hints = [note for note in self.notes if note.code in causes]
            advice: tuple[Part, ...] = ()
            if self.separator and self.frame.width == 1 and str(name) in self.frame.columns[0]:
                advice = (
                    " Each line was read as one cell. Name the character between cells with ",
                    input_option("separator"),
                    ".",
                )
            raise InputError(error, *prefixed(" ", hints), *advice) from None

    def set_fault(self, name: str, *problem: Part) -> None:
        """Records a column's problem and its remedy, as an error for when the column is used."""
        leave_out = ", or leave the column out with ", option("ignore"), "."
        self.faults[name] = Message(f"{quoted(name)} ", *problem, *leave_out)

    def order_codes_of(self, names: Iterable[str]) -> None:
        """Has each of these columns that holds labelled codes read in the order of its codes."""
        self.in_code_order = self.in_code_order | (self.labelled.keys() & set(names))

    def column(self, name: str) -> pl.Series:
        """The cells of one column, unparsed."""
        if name in self.faults:
            raise InputError(self.faults[name])
        return workable(self.frame[name])

    def line_of(self, row: int) -> int:
        return row + self.first_line if self.lines is None else int(self.lines[row])

    def row_lines(self) -> Ints:
        height = self.frame.height
        return np.arange(height) + self.first_line if self.lines is None else self.lines[:height]

    def place_of(self, row: int, name: str | None = None) -> str:
        """Where a row is in the source, for a message: "line 5", "row 5" or "cell B5"."""
        if self.letters and name:
            return f"cell {self.letters[name]}{self.line_of(row)}"
        return f"{'line' if self.separator else 'row'} {self.line_of(row)}"

    def cite(self, name: str, faulty: pl.Series, most: int = 5) -> str:
        """The values and places of the column's cells where `faulty` is true, for a message."""
        rows = faulty.arg_true()
        cells = self.frame[name]
        cited = [f"{quoted(cells[row])} ({self.place_of(row, name)})" for row in rows.head(most)]
        return joined(cited, total=len(rows))

    def note(self, code: Code, *parts: Part | Exception, columns: Iterable[str] = ()) -> None:
        """Adds a note, unless the table has it already."""
        if (note := Note(code, *parts, columns=columns)) not in self.notes:
            self.notes.append(note)

    def keeping(self, keep: Bools) -> "Table":
        """The table with only the rows where `keep` is true."""
        rows = keep.nonzero()[0]
        lines = rows + self.first_line if self.lines is None else self.lines[rows]
        return replace(self, frame=self.frame.filter(keep), lines=lines)


def _is_list(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str)


_NO_SETTINGS = Input("")


def closest_name(name: object, names: Sequence[str]) -> str:
    """The only one of `names` that equals `name`, ignoring case and spacing if need be."""
    wanted = _loosely(str(name))
    matches = [one for one in names if one == name] or [
        one for one in names if _loosely(one) == wanted
    ]
    if len(matches) != 1:
        raise unknown("column", name, names)
    return matches[0]


def _loosely(name: str) -> str:
    import unicodedata

    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def check_width(columns: int) -> None:
    if columns > _limits.MAX_COLUMNS:
        raise InputError(
            f"The table has {columns:,} columns; the limit is {_limits.MAX_COLUMNS:,}."
        )
