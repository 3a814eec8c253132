"""The parts of a report page, as a model class hands them over."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Chart:
    caption: str  # Also its text alternative.
    svg: str = ""
    height: int = 0
    width: int = 0


@dataclass(frozen=True, kw_only=True)
class Section:
    """The parts that are given are shown in this order."""

    title: str = ""
    picture: str = ""  # SVG.
    width: int = 0  # In pixels. On a narrower page the picture scrolls, and does not shrink.
    caption: str = ""
    text: str = ""
    table: Sequence[Sequence[str]] = ()  # Its heading first.
    text_columns: int = 1  # The table's later columns hold numbers.
    charts: Sequence[Chart] = ()
    code: str = ""
    warning: str = ""
    is_appendix: bool = False
