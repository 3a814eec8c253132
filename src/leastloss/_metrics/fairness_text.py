"""The figures by protected group, in sentences and tables. They give no legal verdict."""

from collections.abc import Callable, Collection
from typing import Any

import polars as pl

from leastloss._display import words
from leastloss._display.sections import Section
from leastloss._errors import counted, joined
from leastloss._messages import option, worded
from leastloss._metrics.fairness import FEW_ROWS, compared_groups, favourable_classes
from leastloss._metrics.proxies import LEAST_STRENGTH
from leastloss._metrics.tables import shows_metrics
from leastloss._schema.columns import Schema

_Row = dict[str, Any]
_MOST_PROXIES = 10


def ratio_text(ratio: float) -> str:
    return f"{ratio:.3f}"


_Columns = dict[str, tuple[str, Callable[[float], str]]]  # By figure, its heading and its format.
_OF_ANSWERS: _Columns = {
    "favourable_rate": ("favourable", words.percent),
    "impact_ratio": ("impact ratio", ratio_text),
    "mean_prediction": ("mean prediction", words.number),
    "mean_error": ("mean error", words.number),
}
_OF_ERRORS: _Columns = {
    "true_positive_rate": ("true positive rate", words.percent),
    "false_positive_rate": ("false positive rate", words.percent),
    "error_rate": ("error rate", words.percent),
}


def fairness_sections(
    table: pl.DataFrame, proxies: pl.DataFrame, schema: Schema, used: Collection[str]
) -> list[Section]:
    """What the figures mean, and then each protected column's tables and proxies."""
    sections = [Section(title="By protected group", text=_introduction(schema))]
    for column in schema.protected:
        name = words.safe(column.name)
        groups = table.filter(pl.col("column") == column.name).to_dicts()
        if not groups:
            sections.append(Section(text=f"The table has no column {name}."))
            continue
        own = proxies.filter(pl.col("column") == column.name).to_dicts()
        findings = _finding(name, groups), _on_proxies(name, own, column.name in used)
        sections += [
            Section(table=_rows(name, groups, _OF_ANSWERS, with_sizes=True)),
            Section(table=_rows(name, groups, _OF_ERRORS, with_sizes=False)),
            Section(text=" ".join(filter(None, findings))),
        ]
    return sections


def disparity_sentence(has_ratios: bool) -> str:
    """What the figures of `disparities` are, for a table with a column of them for each."""
    measure = "lowest impact ratio" if has_ratios else "range of the mean predictions"
    return (
        f"Under each protected column is the held-out {measure} among its groups. Those of under "
        f"{FEW_ROWS} rows are left out, if two others remain."
    )


def _introduction(schema: Schema) -> str:
    column, intervals = schema.targets[0], "In brackets are 95% intervals."
    if not column.levels:
        unit = f", for each unit of {words.safe(schema.exposure)}" if schema.exposure else ""
        what = f"the {words.risk_of(schema)}" if schema.survival else words.safe(column.name)
        return (
            f"The figures are of {what}{unit}. A mean error above 0 means that the predictions are "
            f"too high. {intervals}"
        )
    if (is_favourable := favourable_classes(schema)) is None:
        return worded(
            "For the favourable rates of more than two classes, name one with ",
            option("favourable"),
            f". {intervals}",
        )
    classes = [words.level(column, code) for code in is_favourable.nonzero()[0].tolist()]
    positive = words.level(column, column.event_code) if shows_metrics(column) else "another class"
    return (
        f"The favourable rate is the share predicted as {' or '.join(classes)}, and the impact "
        f"ratio is that over the most favoured group's. A positive is a prediction of {positive}. "
        f"{intervals}"
    )


def _rows(name: str, groups: list[_Row], columns: _Columns, with_sizes: bool) -> list[list[str]]:
    """A table of those of the figures that some group has. It is empty if there are none."""
    shown = {key: own for key, own in columns.items() if any(_has(one, key) for one in groups)}
    rows = [[name, *["rows"] * with_sizes, *(heading for heading, _ in shown.values())]]
    for one in groups:
        cells = (_with_interval(one, key, said) for key, (_, said) in shown.items())
        rows.append([words.safe(one["group"]), *[f"{one['rows']:,}"] * with_sizes, *cells])
    return rows if shown else []


def _has(group: _Row, key: str) -> bool:
    return group.get(key) is not None


def _with_interval(group: _Row, key: str, said: Callable[[float], str]) -> str:
    if not _has(group, key):
        return ""
    ends = [group[f"{key}_{end}"] for end in ("low", "high")]
    return said(group[key]) + ("" if None in ends else f" ({' to '.join(map(said, ends))})")


def _finding(name: str, groups: list[_Row]) -> str:
    """Sentences on the lowest impact ratio, if there is one."""
    if (rates := {one.get("favourable_rate") for one in groups}) in ({0}, {1}):
        return (
            f"{'Every' if 1 in rates else 'No'} row gets the favourable decision, so these rates "
            f"say nothing of how the model treats the groups of {name}. Set a cut-off that "
            "divides the rows, and look again."
        )
    if len(groups) < 2 or not _has(groups[0], "impact_ratio"):
        return ""
    compared = [groups[at] for at in compared_groups(one["rows"] for one in groups)]
    among = f", among groups of {FEW_ROWS} rows or more," if len(compared) < len(groups) else ""
    lowest = min(compared, key=lambda one: one["impact_ratio"])
    top = next(one for one in groups if not _has(one, "impact_ratio_low"))
    if lowest["impact_ratio"] == 1:
        return f"The favourable rate by {name}{among} is the same for all."
    sentence = (
        f"The lowest impact ratio by {name}{among} is {ratio_text(lowest['impact_ratio'])}, for "
        f"{words.safe(lowest['group'])} against {words.safe(top['group'])}."
    )
    if (smaller := min(lowest, top, key=lambda one: one["rows"]))["rows"] < FEW_ROWS:
        sentence += (
            f" It is imprecise, as {words.safe(smaller['group'])} has only "
            f"{counted(smaller['rows'], 'row')}."
        )
    return sentence


def _on_proxies(name: str, proxies: list[_Row], is_used: bool) -> str:
    itself = f"The model uses {name} itself. " if is_used else ""
    if not proxies:
        return (
            f"{itself}No feature was found to stand in for {name} alone, with a strength of "
            f"{LEAST_STRENGTH} or more."
        )
    named = [
        f"{words.safe(one['feature'])} ({one['strength']:.2f}{'' if one['used'] else ', not used'})"
        for one in proxies
    ]
    return (
        f"{itself}These features stand in for {name}, with their strength from 0 to 1: "
        f"{joined(named, _MOST_PROXIES)}."
    )
