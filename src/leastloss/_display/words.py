"""Formats numbers, levels, predictions and tables as text."""

import itertools
import math
import re
import textwrap
import unicodedata
from collections.abc import Sequence

from leastloss._errors import counted, joined
from leastloss._losses.base import Estimate
from leastloss._schema.binning import members_of
from leastloss._schema.columns import Column, Schema, nearest_level

SHOW_ALL = 'see show("rules") or show --as rules'  # Where to find what a text leaves out.
LINE_WIDTH = 100
_CONTROLS = frozenset(map(chr, (*range(0x202A, 0x202F), *range(0x2066, 0x206A), 0xFFFE, 0xFFFF)))
_OUR_LABELS = re.compile(r"missing( or special)?|any other|exactly .*|.* \*|'.*'", re.IGNORECASE)


def safe(text: str) -> str:
    """The text with line breaks and control characters escaped, so that it is safe to print."""
    if text.isprintable():
        return text
    return "".join(
        repr(letter)[1:-1]
        if unicodedata.category(letter) in ("Cc", "Zl", "Zp") or letter in _CONTROLS
        else letter
        for letter in text
    )


def wrapped(text: str) -> str:
    return textwrap.fill(text, LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


def shortened(text: str, most: int) -> str:
    """The text, cut with an ellipsis if it has more than `most` characters."""
    return text if len(text) <= most else f"{text[: most - 1].rstrip()}…"


def with_article(noun: str) -> str:
    """The noun with "A" or "An" before it, to start a sentence."""
    return f"{'An' if noun[0] in 'aeiou' else 'A'} {noun}"


def number(value: float, digits: int = 4) -> str:
    """A number rounded for reading. It is not for thresholds, which are shown exactly."""
    if 10**digits <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def factor(value: float | None, beside: float | None = None) -> str:
    """A ratio as text, with enough digits to tell it (or `beside`, if given) from 1."""
    if value is None:
        return "over 1e300"
    distance = abs((value if beside is None else beside) - 1)
    if not 0 < distance < 0.1 or abs(value - 1) > 0.5:
        return f"{value:#.3g}" if value < 99 else number(value, 3)
    return f"{value:.{min(1 - math.floor(math.log10(distance)), 12)}f}"


def plus_or_minus(size: float, is_log: bool = False) -> str:
    """A standard deviation, such as "±0.41". That of a logarithm is given as a factor."""
    return f"×/÷ {factor(math.exp(min(size, 700)))}" if is_log else f"±{number(size, 3)}"


def rate_of(schema: Schema, target: Column) -> str:
    """A phrase for what a log-link model predicts: "expected claims for each unit of years"."""
    if schema.survival is not None:
        return f"relative hazard of {event_of(schema)}"
    per = "" if schema.exposure is None else f" for each unit of {safe(schema.exposure)}"
    return f"expected {safe(target.name)}{per}"


def event_of(schema: Schema) -> str:
    """The event of a time to an event, such as "died = 1"."""
    assert schema.survival is not None
    status = schema.survival.status
    return f"{safe(status.name)} = {level(status, status.event_code)}"


def risk_of(schema: Schema) -> str:
    """A phrase for what a survival model predicts: "risk of died = 1 by days 1825"."""
    assert schema.survival is not None
    time = schema.targets[0]
    return (
        f"risk of {event_of(schema)} by {safe(time.name)} = {time.spell(schema.survival.horizon)}"
    )


def baseline(schema: Schema, plain: str = "the constant") -> str:
    """What a model is compared with: `plain`, unless there is an offset."""
    return plain if schema.offset is None else "the offset alone with the best constant"


def percent(share: float) -> str:
    text = f"{share:.1%}".replace(".0%", "%")
    # Show 0% or 100% only if the proportion is exactly that.
    return {"100%": ">99.9%", "0%": "<0.1%"}.get(text, text) if 0 < share < 1 else text


def loss_value(name: str, value: float) -> str:
    return percent(value) if name == "zero_one" and value <= 1 else number(value)


def level(column: Column, code: int) -> str:
    """A level's name, in quotes if it could be read as a list or as one of our own labels."""
    text = safe(column.spell(code))
    is_ambiguous = text != text.strip() or "," in text or not text or _OUR_LABELS.fullmatch(text)
    return repr(column.spell(code)) if is_ambiguous else text


def level_set(column: Column, codes: Sequence[int], most: int = 1000) -> str:
    """A condition on a column's levels, without the column's name: "= a", "<= b" or "in {a, b}"."""
    if column.cuts and len(codes):
        return " or ".join(_range_text(*ends) for ends in _band_ranges(column, codes))
    if len(codes) == 1:
        return f"= {level(column, codes[0])}"
    if column.kind == "ordinal" and codes[-1] - codes[0] == len(codes) - 1 < len(column.levels) - 1:
        if codes[0] == 0:
            return f"<= {level(column, codes[-1])}"
        if codes[-1] == len(column.levels) - 1:
            return f">= {level(column, codes[0])}"
    return f"in {{{joined([level(column, code) for code in codes], most)}}}"


def level_condition(column: Column, codes: Sequence[int]) -> str:
    """A condition on a column's levels, with its name. Bands read as "25 < age <= 60"."""
    name = safe(column.name)
    if not (column.cuts and len(codes)):
        return f"{name} {level_set(column, codes)}"
    texts = [range_condition(name, *ends) for ends in _band_ranges(column, codes)]
    return texts[0] if len(texts) == 1 else f"({' or '.join(texts)})"


def range_condition(name: str, low: str, high: str) -> str:
    """The condition that a value is over `low` and at most `high`. An open end is ""."""
    return f"{low} < {name} <= {high}" if low and high else f"{name} {_range_text(low, high)}"


def _range_text(low: str, high: str) -> str:
    ends = [f"{sign} {end}" for sign, end in ((">", low), ("<=", high)) if end]
    return " and ".join(ends) or "is not missing"


def _band_ranges(column: Column, codes: Sequence[int]) -> list[tuple[str, str]]:
    """The ends of each run of neighbouring bands, in raw values."""
    assert column.raw is not None
    ends = ["", *map(column.raw.spell, column.cuts), ""]
    return [(ends[first], ends[last + 1]) for first, last in runs(codes)]


def runs(codes: Sequence[int]) -> list[tuple[int, int]]:
    """The first and the last of each run of consecutive codes."""
    by_gap = itertools.groupby(enumerate(sorted(codes)), lambda pair: pair[1] - pair[0])
    found = ([code for _, code in run] for _, run in by_gap)
    return [(run[0], run[-1]) for run in found]


def group_legend(columns: Sequence[Column], most: int = 1000) -> str:
    """A line for each group of these columns, with up to `most` of the raw values in it."""
    return "\n".join(map(wrapped, group_sentences(columns, most)))


def group_sentences(columns: Sequence[Column], most: int) -> list[str]:
    lines = []
    for column in columns:
        if (raw := column.raw) is None or column.cuts or column.is_withheld:
            continue
        for group, codes in enumerate(members_of(column)):
            if [raw.spell(code) for code in codes[:2]] != [column.spell(group)]:
                values = joined([level(raw, code) for code in codes[:most]], most, len(codes))
                lines.append(f"{safe(column.name)} = {level(column, group)} stands for {values}.")
    return lines


def answer(column: Column, estimate: Estimate) -> str:
    """A leaf's prediction as text: a class, or a rounded number."""
    if column.has_levels:
        return level(column, nearest_level(column, estimate.value))
    # Add digits when the target's range is small beside its values, so that leaves differ.
    extent = (column.high or 0) - (column.low or 0)
    digits = 4 + sum(0 < extent * 10**power < abs(estimate.value) for power in range(1, 12))
    return number(estimate.value, digits)


def rate(column: Column, estimate: Estimate) -> str:
    """The observed proportion of a class among a leaf's rows, as text, such as "80% yes".

    Costs and smoothing do not affect it. With two classes it is always that of the event, so that
    leaves can be compared.
    """
    if estimate.counts:
        code = column.event_code if len(column.levels) == 2 else int(estimate.value)
        return f"{percent(estimate.counts[code] / sum(estimate.counts))} {level(column, code)}"
    if len(column.levels) == 2:
        probability = estimate.value if column.event_code else 1 - estimate.value
        return f"probability of {level(column, column.event_code)} {number(probability)}"
    return f"rank {number(estimate.value)}" if column.has_levels and estimate.value % 1 else ""


def outcome(schema: Schema, estimates: Sequence[Estimate]) -> str:
    """A leaf's predictions for all the targets, as text."""
    answers = list(map(answer, schema.targets, estimates))
    if len(answers) == 1:
        return answers[0]
    return ", ".join(
        f"{safe(column.name)} {text}" for column, text in zip(schema.targets, answers, strict=True)
    )


def support(
    schema: Schema, estimates: Sequence[Estimate], rows: int, weight: float | None = None
) -> str:
    """The evidence behind a leaf, as text: its rows, their weight and the class proportions."""
    parts = [counted(rows, "row")]
    if schema.weights is not None and weight is not None:
        parts.append(f"weight {number(weight)}")
    return ", ".join(parts + [text for text in map(rate, schema.targets, estimates) if text])


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """A plain table, with the first `left` columns flush left."""

    def width(text: str) -> int:
        return sum(
            0
            if unicodedata.combining(letter)
            else 1 + (unicodedata.east_asian_width(letter) in "WF")
            for letter in text
        )

    widths = [max(map(width, cells)) for cells in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        pads = [" " * (most - width(cell)) for cell, most in zip(row, widths, strict=True)]
        cells = [
            cell + pad if place < left else pad + cell
            for place, (cell, pad) in enumerate(zip(row, pads, strict=True))
        ]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)
