"""Results go to standard output, and notes to standard error."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click
import msgspec

import leastloss as ll
from leastloss._cli.flags import as_flag
from leastloss._display.words import safe
from leastloss._files import write_atomically, write_stdout
from leastloss._io.outputs import check_outputs as check_outputs
from leastloss._messages import described_notes as described_notes
from leastloss._messages import options_worded_by, worded
from leastloss._model.printed_notes import notes_apart
from leastloss._model.request import fingerprint as fingerprint
from leastloss._model.request import held_as_found as held_as_found


@contextmanager
def with_flags() -> Iterator[None]:
    """A context in which notes and errors name command flags, and not Python's arguments.

    Printed results have no notes in it, since the commands write those to standard error.
    """
    with options_worded_by(as_flag), notes_apart():
        yield


def note(text: str | Exception, kind: str = "Note") -> None:
    click.echo(f"{kind}: {safe(worded(text))}", err=True)


def notes(texts: Iterable[str]) -> None:
    for text in dict.fromkeys(texts):
        note(text)


def json_of(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode()


def result(text: object, described: Any, as_json: bool) -> None:
    deliver(json_of(described) if as_json else str(text), None)


def described_model(model: ll.Model) -> dict[str, Any]:
    described = model.describe()
    return {
        "rows": model.rows,
        "loss": "cox" if "survival" in described else model.certificate.loss_name,
        "model": described,
        "held_out": model.held_out and model.held_out.describe(),
        "certificate": model.certificate,
        **described_notes(model.notes),
    }


def new_model(model: ll.Model, path: str | None, as_json: bool) -> None:
    """Saves a model if there is a path, and prints it."""
    if path == "-":
        raise ll.InputError("-o needs the name of a file.")
    if path is not None:
        model.save(path)
    notes(model.notes)
    result(model, described_model(model), as_json)


def deliver(content: str | bytes, path: str | None) -> None:
    if isinstance(content, str) and path in (None, "-") and sys.stdout.isatty():
        # Text for a terminal is written in the terminal's encoding, and not as UTF-8.
        click.echo(content.rstrip("\n"))
        return
    if isinstance(content, str):
        content = (content.rstrip("\n") + "\n").encode()
    if path is None or path == "-":
        write_stdout(content)
    else:
        write_atomically(path, content)


def command_line() -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["leastloss", *sys.argv[1:]])


@contextmanager
def even_if_interrupted(work: Callable[[], Any]) -> Iterator[Any]:
    """Gives the work's result. After Ctrl-C it gives the best so far, and then ends the command."""
    try:
        found = work()
    except ll.Interrupted as interrupt:
        yield interrupt.result
        raise
    yield found
