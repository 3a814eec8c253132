"""An evaluation in sentences and tables."""

from html import escape
from typing import Any

from leastloss._display import words
from leastloss._display.html import table_html
from leastloss._display.section_text import sections_html, sections_text
from leastloss._errors import counted, joined
from leastloss._losses.deviance import ZERO_FLOOR
from leastloss._losses.log import PROBABILITY_FLOOR
from leastloss._metrics import survival_wording, tables
from leastloss._metrics.double_lift import Rival
from leastloss._metrics.score_bands import score_range, score_text
from leastloss._metrics.shifts import MUCH_DRIFT, SOME_DRIFT
from leastloss._metrics.tables import TextTable

UNSEEN_CLASS = "(never seen)"
NO_DRIFT = (
    "Drift needs the distribution of the training rows, which a model saved by leastloss 0.1.0 "
    "lacks. Fit the model again."
)
_MOST_CLASSES_SHOWN = 12
_FEW_ROWS_FOR_DRIFT = 100
_MOST_ROWS_FOR_A_LIKELIHOOD = 30  # With more rows, the likelihood is too small to be worth showing.
Evaluation = Any  # The real class imports this module, so it cannot be imported here.


def as_text(result: Evaluation) -> str:
    lead = [words.aligned(rows)] if (rows := leading_rows(result)) else []
    lead += filter(None, [words.wrapped(" ".join(remarks(result)))])
    parts = ["\n".join(lead), *(words.aligned(*one) for one in _tables(result))]
    parts.append(sections_text(result._fairness_sections()))
    return f"{title(result)}:\n" + "\n\n".join(filter(None, parts))


def as_html(result: Evaluation) -> str:
    losses = table_html(rows) if (rows := leading_rows(result)) else ""
    return (
        f"<div><p><b>{escape(title(result))}</b></p>{losses}"
        f"<p>{escape(' '.join(remarks(result)))}</p>"
        f"{''.join(table_html(*one) for one in _tables(result))}"
        f"{sections_html(result._fairness_sections())}</div>"
    )


def _tables(result: Evaluation) -> list[tuple[TextTable, int]]:
    """The tables of metrics, groups and drift, each with its number of leading text columns."""
    found = [(rows, 1) for rows in (*metric_tables(result), *confusion_rows(result))]
    if result._rival is not None:
        found.append((tables.rival_rows(result._rival), 1))
    if result.groups:
        found.append((group_rows(result), 1))
    if result._drift:
        found.append((tables.drift_rows(result._drift, result._plain_drift), 2))
    return found


def leading_rows(result: Evaluation) -> TextTable:
    """The first table: the losses, or the metrics of a time to an event. Empty with no target."""
    if result._schema.survival is not None:
        return survival_wording.metric_rows(result._figures, result._schema)
    return loss_rows(result) if result.losses else []


def metric_tables(result: Evaluation) -> list[TextTable]:
    if result._schema.survival is not None:  # They are in the leading table.
        return []
    pairs = zip(result._schema.targets, result._figures.metrics, strict=False)
    return list(filter(None, (tables.metric_rows(*pair, result._figures) for pair in pairs)))


def group_rows(result: Evaluation) -> TextTable:
    return tables.group_rows(result._by, result._schema.targets[0], result.groups)


def title(result: Evaluation) -> str:
    return _how_scored(result, f" of {result._table}" if result._is_held_out else "")


def source(result: Evaluation) -> str:
    """Where the rows are from, as the end of a heading."""
    return f"{'held out from' if result._is_held_out else 'on'} {words.safe(result._table)}"


def rival_sentence(rival: Rival) -> str:
    """A sentence on the difference between the model's loss and the rival's."""
    change = rival.figures["model"]["loss"] - rival.figures["against"]["loss"]
    error = rival.figures["standard_error"]
    rebased = [rival.figures[side].get("rebased_loss") for side in ("model", "against")]
    scaled = ""
    if None not in rebased:
        scaled = (
            " That includes any loading or change of units. With both scaled to the actual total, "
            f"it is {' against '.join(map(words.number, rebased))}."
        )
    return (
        f"The model's {words.safe(rival.loss_title)} is {words.number(abs(change), 3)} "
        f"{'higher' if change > 0 else 'lower'} than that of {words.safe(rival.name)} as it stands"
        + (f", give or take {words.number(2 * error, 2)}." if error else ".")
        + scaled
    )


def _how_scored(result: Evaluation, source: str = "") -> str:
    method, copies = result._figures.method, result._figures.copies
    rows = counted(copies or result.rows, "row") + source
    if (follow_up := result._figures.follow_up) is not None:
        rows += f", with {counted(follow_up.events, 'event')}"
    return f"{words.safe(method[0].upper() + method[1:])}, {rows}"


def sentence(result: Evaluation) -> str:
    """Sentences that compare the model's main loss with that of the best constant."""
    name, error, figures = result.loss_name, result.standard_error, result._figures
    if figures.follow_up is not None:
        return (
            f"{_how_scored(result)}: the {survival_wording.concordance_clause(figures)}. "
            f"{survival_wording.horizon_sentences(figures, result._schema)} {verdict(result)}"
        ).rstrip()
    own, constant = (words.loss_value(name, one) for one in (result.loss, result.baseline_loss))
    if error:
        own += f", give or take {words.loss_value(name, float(f'{2 * error:.2g}'))}"
    if name == "squared" and not result.confusion:
        own += f", so the RMSE (a typical error) is {words.number(abs(result.loss) ** 0.5)}"
    baseline = words.baseline(result._schema, "always giving the best single answer").capitalize()
    return (
        f"{_how_scored(result)}: the {words.safe(result._figures.losses[name].title)} is {own}. "
        f"{baseline} gets {constant}. {verdict(result)}"
    ).rstrip()


def verdict(result: Evaluation) -> str:
    """A warning that the model is not clearly better than the constant, or "" if it is."""
    baseline = words.baseline(result._schema)
    if not result._is_worse:
        return (
            ""
            if result._figures.beats_constant
            else f"On these rows the model is not clearly better than {baseline}."
        )
    is_significant = result.loss - result.baseline_loss >= 2 * result._figures.gain_error
    hedge = "" if is_significant else ", though chance could explain that"
    advice = " Try it under log loss." if result._figures.counts_only_mistakes else ""
    measure = "" if result._schema.survival is None else " by Cox loss"
    return f"On these rows the model is worse than {baseline}{measure}{hedge}.{advice}"


def loss_rows(result: Evaluation) -> list[list[str]]:
    baseline = "best constant" if result._schema.offset is None else "offset and constant"
    rows = [["", "model", "standard error", baseline, "total"]]
    for name, figures in result.losses.items():
        is_brier = name == "squared" and all(
            len(column.levels) == 2 for column in result._schema.targets
        )
        total = result._figures.losses[name].total
        values = [figures[key] for key in ("loss", "standard_error", "baseline_loss")]
        label = "Brier score" if is_brier else words.safe(result._figures.losses[name].title)
        rows.append(
            [
                label,
                *("" if value is None else words.loss_value(name, value) for value in values),
                "" if total is None or name == "worst_case" else words.number(total),
            ]
        )
    return rows


def remarks(result: Evaluation) -> list[str]:
    column, remarks = result._schema.targets[0], list[str]()
    if result.losses:
        remarks += filter(None, [verdict(result)])
    elif shares := list(result._decisions[0].items())[:_MOST_CLASSES_SHOWN]:
        given = (
            f"{words.level(column, at)} {words.percent(one)}" for at, (_, one) in enumerate(shares)
        )
        remarks.append(f"Predicted: {', '.join(given)}.")
    if result._figures.totals and tables.shows_metrics(column):
        actual, expected = map(words.number, result._figures.totals)
        what = f"Rows of {words.level(column, column.event_code)}" if column.levels else "In total"
        remarks.append(f"{what}: {actual} actual, {expected} expected.")
    remarks += filter(None, [acceptance_sentence(result)])
    if result._figures.follow_up is None:
        remarks += _on_metrics(result)
    else:
        remarks += survival_wording.remarks(result._figures, result._schema)
    if result._drift is not None and not result._is_on_training_rows:
        remarks.append(drift_sentence(result))
    if result.log_likelihood is not None and result.rows <= _MOST_ROWS_FOR_A_LIKELIHOOD:
        remarks.append(
            f"Log-likelihood {words.number(result.log_likelihood)}, likelihood {result.likelihood}."
        )
    # Where only some folds' models give probabilities, there is no log loss to remark on.
    is_deviance = result.log_likelihood is None and "zero_one" not in result.losses
    if result.zero_probability_rows and result._schema.survival is not None:
        remarks.append(
            f"A risk of exactly 0 was given to {counted(result.zero_probability_rows, 'row')} with "
            f"the event. The loss and the slope take that as {ZERO_FLOOR:g} of the largest hazard."
        )
    elif result.zero_probability_rows and is_deviance:
        remarks.append(
            f"Exactly 0 was predicted for {counted(result.zero_probability_rows, 'row')} with "
            f"more, and was scored as {ZERO_FLOOR:g} of the actual; smoothing avoids that."
        )
    elif result.zero_probability_rows and result.log_likelihood is not None:
        remarks.append(
            "Probability zero was given to the class of "
            f"{counted(result.zero_probability_rows, 'row')}, "
            f"and was scored as {PROBABILITY_FLOOR:g}; smoothing avoids that."
        )
    return remarks


def acceptance_sentence(result: Evaluation) -> str:
    """For a card with a cut-off, the share of rows that it accepts, and their event rate."""
    if result._card is None or (found := result.acceptance) is None:
        return ""
    card, column = result._card, result._schema.targets[0]
    cut = card.cut_at_risk(result._cutoff)
    # The folds' cards may put the same risk at other scores.
    is_in_points = cut is not None and (card.has_set_scale or not result._is_held_out)
    scores = f" (scores of {score_text(*score_range(card, None, cut))})" if is_in_points else ""
    sentence = (
        f"At its cut-off it {'accepts' if card.is_higher_safer else 'clears'} "
        f"{words.percent(found['accept_rate'])} of the rows{scores}"
    )
    if (rate := found["accepted_bad_rate"]) is None:
        return f"{sentence}."
    event = words.level(column, column.event_code)
    return f"{sentence}, and {words.percent(rate)} of those are {event}."


def drift_sentence(result: Evaluation) -> str:
    """Sentences on how much the table differs from the training rows, and in which columns."""
    if not result._drift:
        return NO_DRIFT
    columns, of_prediction = list(result._drift.items()), ""
    if columns[-1][0].removesuffix("_new") == "prediction":  # A changed model has no such entry.
        shown = tables.index_text(result._drift, result._plain_drift, columns.pop()[0], 2)
        of_prediction = (
            f" The prediction's population stability index (PSI) is {shown}, where "
            f"over {MUCH_DRIFT} is large."
        )
    worst = max(result._drift.values())
    mark = MUCH_DRIFT if worst > MUCH_DRIFT else SOME_DRIFT
    moved = [words.safe(name) for name, index in columns if index > mark]
    extent = "much" if worst > MUCH_DRIFT else "somewhat" if worst > SOME_DRIFT else "little"
    where = f", in {joined(moved, 5)}" if moved else ""
    is_small = result._drift_rows < _FEW_ROWS_FOR_DRIFT and worst <= MUCH_DRIFT
    hedge = ", though so few rows show only a gross shift" if is_small else ""
    return (
        f"Drift: the rows of {words.safe(result._table)} differ {extent} from the training rows"
        f"{where}{hedge}.{of_prediction}"
    )


def _on_metrics(result: Evaluation) -> list[str]:
    """Remarks on how folds affected the metrics, and on any bias in the predicted log odds."""
    figures, column, found = result._figures, result._schema.targets[0], []
    metrics = figures.metrics[0] if figures.metrics and tables.shows_metrics(column) else {}
    if figures.folded_by and "auc" in metrics:
        found.append(
            f"The folds differ by {figures.folded_by}, so AUC, Gini, KS, average precision and the "
            "calibration slope compare only rows of the same fold. The others pool the folds."
        )
        if metrics["auc"] is None:
            found.append("No fold has both outcomes.")
    elif figures.folded_by and "gini" in metrics:
        found.append(
            f"The folds differ by {figures.folded_by}, so Gini compares only rows of the same fold."
        )
    if figures.folded_by == "time" and metrics.get("r_squared"):
        found.append("The folds differ by time, so R squared is of the variance within each fold.")
    shift = metrics.get("calibration_in_the_large")
    if shift and not (shift.low or 0) <= 0 <= (shift.high or 0):
        found.append(
            f"The predicted log odds are too {'low' if shift.value > 0 else 'high'} by "
            f"{abs(shift.value):.2f} overall (calibration in the large)."
        )
    return found


def confusion_rows(result: Evaluation) -> list[list[list[str]]]:
    found = []
    for column, confusion in zip(result._schema.targets, result._confusions, strict=True):
        if confusion and len(column.levels) <= _MOST_CLASSES_SHOWN:
            labels = [
                *(words.level(column, code) for code in range(len(column.levels))),
                UNSEEN_CLASS,
            ]
            corner = f"{words.safe(column.name)}: actual ↓ predicted →"
            counts = [
                [label, *map(words.number, row.values())]
                for label, row in zip(labels, confusion.values(), strict=False)
            ]
            found.append([[corner, *labels[:-1]], *counts])
    return found
