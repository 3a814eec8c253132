"""Errors, and helpers for wording them."""

from collections.abc import Iterable, Sequence
from typing import Any

from leastloss._messages import Cells, Message, Part


class LeastLossError(Exception):
    """The base of every error that leastloss raises.

    Examples
    --------
    >>> issubclass(ll.InputError, ll.LeastLossError)
    True
    """


class InputError(LeastLossError, ValueError):
    """A table, an option or a file cannot be used. The message says why.

    Examples
    --------
    >>> ll.Tree(max_depth=-1)
    Traceback (most recent call last):
    leastloss._errors.InputError: max_depth must be a whole number, 0 or more; got -1.
    """

    def __init__(self, *parts: Part | Exception) -> None:
        super().__init__(Message(*parts))


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a search.

    Attributes
    ----------
    result
        The best that the call had found.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> try:
    ...     model = ll.fit(table, "y")
    ... except ll.Interrupted as interrupt:
    ...     model = interrupt.result
    """

    def __init__(self, result: Any) -> None:
        super().__init__("The search was interrupted; `result` holds the best found so far.")
        self.result = result


def quoted(value: object) -> str:
    """The value's repr, shortened to 60 characters."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:56]}...{text[-1]}"


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """A count with its noun in the singular or plural: "1 row", "2,000 rows"."""
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"


def joined(items: Sequence[str], most: int = 8, total: int | None = None) -> str:
    """The first `most` items with commas between them, followed by "and 3 more" if need be."""
    rest = (len(items) if total is None else total) - min(most, len(items))
    return ", ".join(items[:most]) + (f" and {rest:,} more" if rest else "")


def listed(values: Iterable[object], most: int = 8) -> str:
    return joined([quoted(value) for value in values], most)


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for an unknown name, suggesting the closest known name or listing them all."""
    import difflib

    choices = {str(choice).casefold(): choice for choice in known}
    wanted = str(name).casefold()[:200]
    # A slip seldom changes the first letter, so a name with another must be much closer.
    alike = [one for one in choices if one[:1] == wanted[:1]]
    close = difflib.get_close_matches(wanted, choices, 1, 0.75) or difflib.get_close_matches(
        wanted, alike, 1
    )
    if close:
        advice = f" Did you mean {quoted(choices[close[0]])}?"
    else:
        advice = f" The choices are {listed(choices.values(), 20)}." if choices else ""
    return InputError(f"There is no {what} {quoted(name)}.", Cells(advice, instead=""))


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(f"{purpose} needs the extra {extra!r}: run pip install 'leastloss[{extra}]'.")


def require(condition: object, *fault: Part) -> None:
    """Raises an `InputError` with this message unless the condition holds."""
    if not condition:
        raise InputError(*fault)
