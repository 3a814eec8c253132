"""Runs a page of the manual, and checks what it shows against what its code gives.

    python tests/manual.py docs/credit.md ...    Also draws those pages' pictures again.

A `text` block must be part of what the code before it printed, with `...` for whatever is left out.
A comment on the line above the block changes that:

    <!-- file: NAME -->    It is part of that file, which the code wrote.
    <!-- varies -->        It comes from a search whose path depends on the processor's rounding.
    <!-- not output -->    It is a formula or a sketch.

A picture in `docs/pictures` is the file of the same name that its page's code writes.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from click.testing import CliRunner

from leastloss._cli import cli

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?:<!-- ([^\n]*) -->\n)? *```(\w*)\n(.*?)```", re.DOTALL)
NUMBER = re.compile(r"[-+]?\d[\d,]*(?<!,)(?:\.(\d+))?(?:e([-+]?\d+))?")
TOKEN = re.compile(rf"{NUMBER.pattern}|[^\W\d]+|[^\s\w─┌┐┬┴└┘═╞╡╪-]")


def tokens(text):
    """Words, numbers and signs. Spaces and a table's rules are left out, as their widths vary."""
    return [found[0] for found in TOKEN.finditer(text)]


def are_alike(shown, printed, share):
    """Whether two tokens are equal, or are numbers within this share, or one in the last digit."""
    number = NUMBER.fullmatch(shown)
    if shown == printed or not (number and NUMBER.fullmatch(printed)):
        return shown == printed
    one, other = (float(text.replace(",", "")) for text in (shown, printed))
    last_digit = 10.0 ** (int(number[2] or 0) - len(number[1])) if number[1] else 0
    return abs(one - other) <= max(share * abs(one), 1.01 * last_digit)


def end_of(wanted, printed, start, share):
    """Where the first match of these tokens ends, from `start` on; or None."""
    for at in range(start, len(printed) - len(wanted) + 1):
        if all(are_alike(one, printed[at + step], share) for step, one in enumerate(wanted)):
            return at + len(wanted)
    return None


def missing_from(output, shown, varies=False):
    """The parts of `shown` that `output` lacks. If it `varies`, a third of its lines may differ."""
    printed = tokens(output)
    if varies:
        lines = [one for one in re.split(r"\n|\.\.\.", shown) if tokens(one)]
        lacking = [one for one in lines if end_of(tokens(one), printed, 0, 0.1) is None]
        return lacking if 3 * len(lacking) > len(lines) else []
    start, lacking = 0, []
    for part in shown.split("..."):
        if (end := end_of(tokens(part), printed, start, 0.002)) is None:
            lacking.append(part.strip())
        start = end or start
    return lacking


def command(*arguments):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def printed_by(language, code, names):
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        return printed.getvalue()
    lines = (one.strip() for one in code.replace("\\\n", "").splitlines())
    commands = (shlex.split(one, comments=True) for one in lines if one.startswith("leastloss "))
    return "".join(command(*words[1:]) for words in commands)


def pictures_of(page):
    return re.findall(r"\]\((?:docs/)?pictures/([^)]+)\)", page.read_text("utf-8"))


def faults_of(page):
    """Runs the page's code in the current folder, and lists what the page shows wrongly."""
    if page.name != "README.md":  # It starts from an empty folder.
        command("examples")
    names, output, is_shown, faults = {}, "", False, []
    for remark, language, body in BLOCK.findall(page.read_text("utf-8")):
        if language in ("python", "sh"):
            output, is_shown = (
                ("" if is_shown else output) + printed_by(language, body, names),
                False,
            )
        elif language == "text" and remark != "not output":
            is_file, is_shown = remark.startswith("file: "), True
            source = Path(remark[6:]).read_text("utf-8") if is_file else output
            if lacking := missing_from(source, body, remark == "varies"):
                faults.append(
                    "\n".join(["The page shows:", *lacking, "but the code gave:", source])
                )
    unwritten = [name for name in pictures_of(page) if not Path(name).exists()]
    return faults + [f"The page's code does not write {name}." for name in unwritten]


if __name__ == "__main__":
    for path in [Path(one).resolve() for one in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            print(path.name, *faults_of(path), sep="\n\n")
            for picture in filter(Path.exists, map(Path, pictures_of(path))):
                shutil.copy(picture, ROOT / "docs" / "pictures")
