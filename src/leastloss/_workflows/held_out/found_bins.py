"""Keeps cross-validation from scoring bins on the rows whose outcomes chose them.

We cannot tell whether the earlier fit saw these rows, so we assume that it did.
"""

from collections.abc import Sequence

from leastloss._errors import InputError, listed
from leastloss._messages import Note
from leastloss._schema.columns import Schema

_REMEDY = (
    "Give only the bins that you changed, and each fold finds the rest. If the earlier fit saw "
    "none of these rows, write its bins out as your own."
)


def features_with_found_bins(schema: Schema) -> tuple[str, ...]:
    """The names of the features whose bins an earlier fit found, as `Model.bins` gives them."""
    return tuple(one.name for one in schema.features if one.has_found_bins)


def refuse_found_bins(names: Sequence[str]) -> None:
    """Raises an error if any feature's bins came from an earlier fit."""
    if names:
        raise InputError(
            f"{_cause(names)}, so figures from folds or resamples of its rows would flatter the "
            f"model. To use them all, fit one class and judge it on another table. {_REMEDY}"
        )


def found_bins_note(names: Sequence[str]) -> Note:
    """The note on a fit that did without cross-validation because of these features."""
    text = (
        f"{_cause(names)}, so cross-validation would flatter the model. There are no held-out "
        f"figures, and no size was chosen by them: judge it on another table. {_REMEDY}"
    )
    return Note("bins_from_outcomes", text, columns=names)


def _cause(names: Sequence[str]) -> str:
    return f"An earlier fit chose the bins of {listed(names)} by looking at outcomes"
