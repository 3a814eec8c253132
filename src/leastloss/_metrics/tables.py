"""Metrics, groups and drift as rows of text, for the terminal and the page."""

from collections.abc import Mapping
from typing import Any

from leastloss._display import words
from leastloss._io.labels import spell_label
from leastloss._metrics.double_lift import Rival
from leastloss._metrics.figures import Figures
from leastloss._metrics.measures import Measure
from leastloss._metrics.shifts import verdict_on
from leastloss._schema.columns import Column, Schema

TextTable = list[list[str]]
_TITLES = {
    "concordance": "concordance",
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "average_precision": "average precision",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
    "calibration_in_the_large": "calibration in the large",
    "brier": "Brier score",
    "rmse": "RMSE",
    "r_squared": "R squared",
    "actual_over_expected": "actual / expected",
    "coverage": "interval coverage",
}
_SHARES = ("sensitivity", "specificity", "precision", "coverage")
_BY_GROUP = ("auc", *_SHARES[:3], "rmse", "r_squared", "actual_over_expected", "coverage")


def metric_title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " "))


def metric_text(name: str, value: float) -> str:
    if name in _SHARES:
        return words.percent(value)
    is_plain = name not in ("rmse", "brier", "baseline_brier") and abs(value) < 1000
    return f"{round(value, 3) + 0.0:.3f}" if is_plain else words.number(value)


def range_text(name: str, measure: Measure) -> str:
    if measure.low is None or measure.high is None:
        return ""
    return f"{metric_text(name, measure.low)} to {metric_text(name, measure.high)}"


def horizon_text(schema: Schema) -> str:
    """The horizon of a time to an event, such as "days = 1825"."""
    assert schema.survival is not None
    time = schema.targets[0]
    return f"{words.safe(time.name)} = {time.spell(schema.survival.horizon)}"


def shows_metrics(column: Column) -> bool:
    """Whether a target's metrics are shown: with over two classes, only if an event was named."""
    return len(column.levels) in (0, 2) or column.event is not None


def metric_rows(
    column: Column, metrics: Mapping[str, Measure | None], figures: Figures
) -> TextTable:
    subject = words.safe(column.name)
    if column.levels:
        subject += f" = {words.level(column, column.event_code)}"
    titles = _TITLES | {"coverage": f"inside the {words.percent(figures.coverage or 0)} interval"}
    rows = [
        [title, metric_text(name, one.value), range_text(name, one)]
        for name, title in titles.items()
        if (one := metrics.get(name))
    ]
    return (
        [[f"for {subject}", "model", "95% interval"], *rows]
        if rows and shows_metrics(column)
        else []
    )


def group_rows(by: Column, column: Column, groups: Mapping[Any, Any]) -> TextTable:
    """A table of the first target's main metrics, with a row for each subgroup's Evaluation."""

    def cells(one: Any) -> dict[str, str]:
        figures, found = one._figures, {"rows": f"{one._figures.copies or one.rows:,}"}
        if figures.follow_up is not None:
            found |= _survival_cells(figures)
        elif figures.losses:
            title = words.safe(figures.losses[one.loss_name].title)
            found[title] = words.loss_value(one.loss_name, one.loss)
        if len(column.levels) == 2 and one._confusions[0]:
            actual = {label: sum(row.values()) for label, row in one._confusions[0].items()}
            share = actual[column.levels[column.event_code]] / sum(actual.values())
            found[f"actual {words.level(column, column.event_code)}"] = words.percent(share)
        for code in [column.event_code] if len(column.levels) == 2 else range(len(column.levels)):
            if len(column.levels) <= 6:
                share = one._decisions[0][column.levels[code]]
                found[f"predicted {words.level(column, code)}"] = words.percent(share)
        metrics = figures.metrics[0] if figures.metrics and shows_metrics(column) else {}
        keys = _BY_GROUP if column.levels else (*_BY_GROUP, "gini")  # For classes it repeats AUC.
        for key in (key for key in keys if key in metrics and figures.follow_up is None):
            found[_TITLES[key]] = metric_text(key, metrics[key].value) if metrics[key] else ""
        # Only periods can drift. Other subgroups are expected to differ from the whole.
        if one._drift and by.kind == "date":
            found["drift"] = index_text(one._drift, one._plain_drift, list(one._drift)[-1])
        return found

    by_label = {
        "(missing)" if label is None else words.safe(spell_label(label)): cells(one)
        for label, one in groups.items()
    }
    titles = max(by_label.values(), key=len)
    rows = [[label, *(found.get(key, "") for key in titles)] for label, found in by_label.items()]
    return [[words.safe(by.name), *titles], *rows]


def _survival_cells(figures: Figures) -> dict[str, str]:
    """A subgroup's figures for a time to an event. The loss would only show the group's size."""
    own, metrics = figures.follow_up, figures.metrics[0]
    assert own is not None
    found = {"events": f"{own.events:,}"}
    for title, name in (("concordance", "concordance"), ("AUC", "auc"), ("Brier", "brier")):
        found[title] = metric_text(name, one.value) if (one := metrics.get(name)) else ""
    for title, risk in (("actual risk", own.actual_risk), ("expected", own.expected_risk)):
        found[title] = "" if risk is None else words.percent(risk)
    return found


def rival_rows(rival: Rival) -> TextTable:
    """A table of the model's figures beside those of what it is set against."""
    loss = words.safe(rival.loss_title)
    titles = {"loss": loss, "rebased_loss": f"{loss}, scaled to the actual total"}
    titles |= {key: _TITLES[key] for key in ("concordance", "gini", "actual_over_expected")}
    rows = [["", "model", words.safe(rival.name)]]
    for key, title in titles.items():
        values = [rival.figures[side].get(key) for side in ("model", "against")]
        if None not in values:
            texts = (
                metric_text(key, one) if key in _TITLES else words.number(one) for one in values
            )
            rows.append([title, *texts])
    return rows


def index_text(
    drift: Mapping[str, float], plain: Mapping[str, float], name: str, digits: int = 3
) -> str:
    """One PSI as text. If it was capped, because chance could explain more, it reads "≤ 0.05"."""
    index = drift[name]
    return f"≤ {index:.3g}" if index < plain[name] * (1 - 1e-9) else f"{index:.{digits}f}"


def drift_rows(drift: Mapping[str, float], plain: Mapping[str, float]) -> TextTable:
    """A table of the PSI: the prediction's first, and then the columns' in descending order."""
    *columns, prediction = drift.items()
    rows = [
        [
            words.safe(name),
            verdict_on(index),
            index_text(drift, plain, name),
            f"{plain[name]:.3f}",
        ]
        for name, index in (prediction, *sorted(columns, key=lambda pair: -pair[1]))
    ]
    return [["drift from the training rows", "shift", "stability index", "plain PSI"], *rows]
