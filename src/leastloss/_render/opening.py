"""The page's first sentences: what is predicted, how well, against what, and what to beware of."""

from leastloss._display import words
from leastloss._errors import counted, joined
from leastloss._metrics import tables, wording
from leastloss._metrics.evaluation import Evaluation
from leastloss._model import summary
from leastloss._model.record import ModelRecord

_FEW_EVENTS, _FEW_ROWS = 50, 100


def opening(record: ModelRecord, evaluations: list[Evaluation], notes: list[str]) -> list[str]:
    unseen = [one for one in evaluations if not one._is_on_training_rows]
    scored = [one for one in unseen if one.losses]
    if not scored:
        return [
            _what(record),
            "No rows were held out, so nothing is known of how it does on new ones.",
            _beware(unseen, notes),
        ]
    return [_what(record), _how_well(scored[0]), _against(scored[0]), _beware(unseen, notes)]


def _what(record: ModelRecord) -> str:
    schema, column = record.schema, record.schema.targets[0]
    subject = summary.targets_of(record)
    if len(schema.targets) == 1 and len(column.levels) == 2:
        subject = f"whether {subject} is {words.level(column, column.event_code)}"
    elif record.criterion.link == "log":
        subject = f"the {words.rate_of(schema, column)}"
    used = [schema.features[at].name for at in record.model.used_columns()]
    source = f" from {joined(used, 4)}" if used else ", with one answer for every row"
    return f"This {record.model.noun} predicts {subject}{source}."


def _how_well(result: Evaluation) -> str:
    figures, column = result._figures, result._schema.targets[0]
    metrics = figures.metrics[0] if len(figures.metrics) == 1 and tables.is_told(column) else {}
    found = {name: tables.metric_text(name, one.value) for name, one in metrics.items() if one}
    if "sensitivity" in found and "specificity" in found:
        event = words.level(column, column.event_code)
        finding = (
            f"it catches {found['sensitivity']} of the rows that are {event}, and clears "
            f"{found['specificity']} of the others"
        )
        if auc := metrics.get("auc"):
            ends = tables.range_text("auc", auc)
            finding += f"; its AUC is {found['auc']} ({ends}), where 0.5 is guessing"
    elif "actual_over_expected" in found and figures.totals:
        actual, expected = map(words.number, figures.totals)
        finding = f"it expects a total of {expected}, and the actual total is {actual}"
    elif "rmse" in found:
        finding = f"its typical error (RMSE) is {found['rmse']}"
        if share := metrics.get("r_squared"):
            finding += f", and it explains {max(share.value, 0):.0%} of the variance"
    elif "zero_one" in result.losses:
        finding = f"it gets {words.percent(1 - min(result.losses['zero_one']['loss'], 1))} right"
    else:
        finding = f"its {figures.losses[result.loss_name].title} is {words.number(result.loss)}"
    rows = counted(figures.copies or result.rows, "row")
    is_folded = "cross-validation" in figures.method
    return (
        f"{f'In cross-validation on {rows}' if is_folded else f'On a test of {rows}'}, {finding}."
    )


def _against(result: Evaluation) -> str:
    name, title = result.loss_name, result._figures.losses[result.loss_name].title
    own, constant = (words.loss_value(name, one) for one in (result.loss, result.baseline_loss))
    return f"Its {title} there is {own}, against {constant} for giving every row the same answer."


def _beware(unseen: list[Evaluation], notes: list[str]) -> str:
    """The gravest caution that applies, and a pointer to the others."""
    cautions = [one for result in unseen for one in _cautions(result)]
    cautions += [one for result in unseen[:1] for one in _few_rows(result)]
    caution = (
        cautions[0]
        if cautions
        else "it shows what goes together in these rows, and not what causes what"
    )
    more = f"; see also the {counted(len(set(notes)), 'note')} at the end" if notes else ""
    return f"Beware that {caution}{more}."


def _cautions(result: Evaluation) -> list[str]:
    figures, column, found = result._figures, result._schema.targets[0], []
    metrics = figures.metrics[0] if figures.metrics and tables.is_told(column) else {}
    if moved := [
        name for name, index in (result._drift or {}).items() if index > tables.MUCH_DRIFT
    ]:
        found.append(f"the new rows differ much from the training rows, in {joined(moved, 3)}")
    if result.losses and (verdict := wording.verdict(result)):
        found.append(verdict[0].lower() + verdict[1:].partition(".")[0])
    if (caught := metrics.get("sensitivity")) and caught.value < 0.5:
        event = words.level(column, column.event_code)
        found.append(
            f"its decisions miss most rows that are {event}, and a lower cut-off would catch more"
        )
    if (ratio := metrics.get("actual_over_expected")) and not (ratio.low or 0) <= 1 <= (
        ratio.high or 1
    ):
        found.append(f"the actual total is {words.factor(ratio.value)} times what it expects")
    if (slope := metrics.get("calibration_slope")) and (slope.high or 1) < 0.9:
        found.append("its probabilities are more extreme than the outcomes bear out")
    return found


def _few_rows(result: Evaluation) -> list[str]:
    figures, column, found = result._figures, result._schema.targets[0], []
    if (
        column.levels
        and tables.is_told(column)
        and figures.totals
        and figures.totals[0] < _FEW_EVENTS
    ):
        found.append(
            f"these figures rest on {counted(figures.totals[0], 'event')}, so they are rough"
        )
    elif (figures.copies or result.rows) < _FEW_ROWS:
        found.append(f"these figures rest on {counted(result.rows, 'row')}, so they are rough")
    return found
