"""What printing a `Selection` or a `Study` gives."""

from collections.abc import Sequence
from html import escape

from leastloss._messages import Note
from leastloss._metrics.evaluation import Evaluation
from leastloss._model.model import Model
from leastloss._model.overview import is_long
from leastloss._model.printed_notes import notes_apart, notes_html, with_notes


def result_text(
    model: Model,
    choice: str,
    held_out: Evaluation | None,
    notes: Sequence[Note],
    asked_for: Sequence[object] = (),
) -> str:
    """The model, how it was chosen, its held-out figures, any other results, and serious notes.

    A long model's overview stands for the tables that `show("full")` has, so that the text stays
    on one screen. Figures by group or at a cut-off were asked for, so they are always printed.
    """
    if is_long(model._record):
        choice = "" if model._record.choice else choice
        is_plain = model.cutoff is None and not model._record.schema.protected
        if held_out and model.held_out and not held_out.groups and is_plain:
            held_out = None
    with notes_apart():
        text = "\n\n".join(map(str, filter(None, [model, choice, held_out, *asked_for])))
    return with_notes(text, model._record.shareable_notes(notes))


def result_html(
    model: Model,
    held_out: Evaluation | None,
    notes: Sequence[Note],
    asked_for: Sequence[object] = (),
) -> str:
    """The same for a notebook. The model's own cell has the held-out figures that it carries."""
    others = filter(None, [None if model.held_out else held_out, *asked_for])
    with notes_apart():
        cells = model._repr_html_() + "".join(
            one._repr_html_() if isinstance(one, Evaluation) else f"<pre>{escape(str(one))}</pre>"
            for one in others
        )
    return cells + notes_html(model._record.shareable_notes(notes))
