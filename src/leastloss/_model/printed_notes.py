"""The notes that a printed result ends with, since it could mislead without them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape

from leastloss._display import words
from leastloss._messages import Note, worded
from leastloss._note_codes import Code

_SERIOUS: tuple[Code, ...] = (
    # The model may answer the wrong question.
    "possible_leak", "looks_like_survival", "event_like_censoring", "offset_scale",
    # Its figures may flatter it.
    "separation", "more_coefficients_than_rows", "few_events", "unstable_linear_rule",
    "bins_from_outcomes", "cutoff_from_held_out", "held_out_without_cutoff",
    # The work was cut short.
    "fit_stopped", "standard_errors_stopped", "choice_stopped", "folds_stopped", "folds_skipped",
)  # fmt: skip
_ARE_APART = ContextVar("notes_are_apart", default=False)


@contextmanager
def notes_apart() -> Iterator[None]:
    """Within it, printed results have no notes, because the caller gives them itself."""
    token = _ARE_APART.set(True)
    try:
        yield
    finally:
        _ARE_APART.reset(token)


def with_notes(text: str, notes: Iterable[Note]) -> str:
    """The text, followed by the serious ones among the notes."""
    return "\n\n".join([text, *map(words.wrapped, _serious(notes))])


def notes_html(notes: Iterable[Note]) -> str:
    return "".join(f"<p>{escape(one)}</p>" for one in _serious(notes))


def _serious(notes: Iterable[Note]) -> list[str]:
    shown = () if _ARE_APART.get() else (one for one in notes if one.code in _SERIOUS)
    return [f"Note: {words.safe(worded(one))}" for one in dict.fromkeys(shown)]
