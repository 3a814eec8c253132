"""`InputWarning`: the notes on new rows, for the methods that return only an array."""

import inspect
import warnings
from collections.abc import Iterable

from leastloss._messages import Note, without_cells

# The notes that mean that some row's prediction may not be about the values that were intended.
_CODES = ("unseen_values", "spreadsheet_errors", "numbers_as_dates", "short_rows", "totals_kept")


class InputWarning(UserWarning):
    """Every row got its prediction, but some had values that may not be as you meant them.

    The usual cause is a category that training never saw. `Model.flags` finds its rows. To silence
    these, call `warnings.simplefilter("ignore", ll.InputWarning)`; with "error", they are raised.

    Examples
    --------
    >>> import warnings
    >>> model = ll.fit({"town": ["Leeds", "York"], "y": [1.0, 2.0]}, "y", ll.Lookup())
    >>> with warnings.catch_warnings(action="error", category=ll.InputWarning):
    ...     model.predict({"town": "Yrok"})  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    leastloss._io.warning.InputWarning: 'town' has values that training never saw...
    """


def warn_of(notes: Iterable[Note]) -> None:
    """Issues a warning, at the user's own line, for each note that bears on the predictions.

    Cell values are left out. They do not belong in logs, and Python remembers each different text.
    """
    for note in dict.fromkeys(without_cells(one, ()) for one in notes if one.code in _CODES):
        advice = " Model.flags finds those rows." if note.code == "unseen_values" else ""
        warnings.warn(f"{note}{advice}", InputWarning, stacklevel=_level_of_user())


def _level_of_user() -> int:
    """The `stacklevel`, for this function's caller, of the nearest frame outside the package."""
    frame, level = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").startswith("leastloss."):
        frame, level = frame.f_back, level + 1
    return level
