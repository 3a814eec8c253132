"""The page's first sentences: what is predicted, how well, against what, and what to beware of."""

from leastloss._display import words
from leastloss._errors import counted, joined
from leastloss._metrics import survival_wording, tables, wording
from leastloss._metrics.evaluation import Evaluation
from leastloss._metrics.measures import Measure
from leastloss._model import summary
from leastloss._model.record import ModelRecord
from leastloss._schema.columns import Column

_FEW_EVENTS, _FEW_ROWS = 50, 100
_COLUMNS_NAMED = 4


def opening(record: ModelRecord, evaluations: list[Evaluation], notes: list[str]) -> list[str]:
    """The report's summary sentences, led by the first evaluation on rows not used in training.

    No sentence mixes figures from two tables.
    """
    unseen = [one for one in evaluations if not one._is_on_training_rows]
    sentences, is_scored = [_what(record)], False
    for result in unseen:
        if not result.losses:
            sentences.append(f"There is no target in {result._table}, so it is not scored there.")
        elif is_scored:
            sentences.append(f"For comparison, {_where(result)}, {_in_brief(result)}.")
        else:
            where, is_scored = _where(result), True
            sentences += [f"{where[0].upper()}{where[1:]}, {_finding(result)}."]
            sentences += filter(None, [wording.acceptance_sentence(result), _against(result)])
        if result is unseen[0] and result._drift:
            sentences.append(wording.drift_sentence(result))
    if not is_scored:
        sentences.append("No rows were held out, so nothing is known of how it does on new ones.")
    return [*sentences, _beware(unseen, notes)]


def _where(result: Evaluation) -> str:
    rows = counted(result._figures.copies or result.rows, "row")
    return f"{'in cross-validation on' if result._is_held_out else 'on'} {rows} of {result._table}"


def _leading_metrics(result: Evaluation) -> dict[str, Measure | None]:
    metrics = result._figures.metrics
    return (
        metrics[0] if len(metrics) == 1 and tables.shows_metrics(result._schema.targets[0]) else {}
    )


def _in_brief(result: Evaluation) -> str:
    if result._schema.survival is not None:
        return f"its {survival_wording.concordance_clause(result._figures)}".removesuffix(
            ", where 0.5 is guessing"
        )
    title = result._figures.losses[result.loss_name].title
    loss = f"its {title} is {words.loss_value(result.loss_name, result.loss)}"
    auc = _leading_metrics(result).get("auc")
    return f"its AUC is {tables.metric_text('auc', auc.value)} and {loss}" if auc else loss


def _what(record: ModelRecord) -> str:
    schema, column = record.schema, record.schema.targets[0]
    subject = summary.targets_of(record)
    if len(schema.targets) == 1 and len(column.levels) == 2:
        subject = f"whether {subject} is {words.level(column, column.event_code)}"
    elif schema.survival is not None:
        subject = f"the {words.risk_of(schema)},"
    elif record.criterion.link == "log":
        subject = f"the {words.rate_of(schema, column)}"
    columns = record.model.used_columns()
    if len(columns) > _COLUMNS_NAMED and (effects := record.model.effects(record.schema)):
        columns = list(dict.fromkeys([*(one.column for one in effects.ranked()), *columns]))
    used = [schema.features[at].name for at in columns]
    source = f" from {joined(used, _COLUMNS_NAMED)}" if used else ", with one answer for every row"
    if schema.offset is not None:
        source = f" from the offset {schema.offset}" + (
            f" and {joined(used, _COLUMNS_NAMED)}" if used else ""
        )
    if source.startswith(","):
        subject = subject.removesuffix(",")
        if schema.survival and schema.survival.strata:
            source = f", with one answer for each {schema.survival.strata.name}"
    return f"This {record.model.noun} predicts {subject}{source}."


def _finding(result: Evaluation) -> str:
    """A clause with the main result, in the metrics that suit the kind of target."""
    figures, column = result._figures, result._schema.targets[0]
    metrics = _leading_metrics(result)
    found = {name: tables.metric_text(name, one.value) for name, one in metrics.items() if one}
    if figures.follow_up is not None:
        finding = f"its {survival_wording.concordance_clause(figures)}"
    elif result._card and (gini := metrics.get("gini")) and (ks := metrics.get("ks")):
        finding = (
            f"its Gini is {found['gini']} ({tables.range_text('gini', gini)}) and its KS is "
            f"{found['ks']} ({tables.range_text('ks', ks)}), where 0 is guessing; its AUC is "
            f"{found['auc']}"
        )
        if result._cutoff is not None and "sensitivity" in found and "specificity" in found:
            finding += f"; with its cut-off {_decisions(column, found)}"
    elif "sensitivity" in found and "specificity" in found:
        finding = _decisions(column, found)
        if result._cutoff is None and "log" in result.losses:
            finding += ", with no cut-off set"
        if auc := metrics.get("auc"):
            ends = tables.range_text("auc", auc)
            finding += f"; its AUC is {found['auc']} ({ends}), where 0.5 is guessing"
    elif "actual_over_expected" in found and figures.totals:
        actual, expected = map(words.number, figures.totals)
        finding = f"it expects a total of {expected}, and the actual total is {actual}"
    elif "rmse" in found:
        finding = f"its RMSE (typical error) is {found['rmse']}"
        if share := metrics.get("r_squared"):
            finding += f", and it explains {max(share.value, 0):.0%} of the variance"
    elif "zero_one" in result.losses:
        finding = f"it gets {words.percent(1 - min(result.losses['zero_one']['loss'], 1))} right"
    else:
        finding = f"its {figures.losses[result.loss_name].title} is {words.number(result.loss)}"
    return finding


def _decisions(column: Column, found: dict[str, str]) -> str:
    event = words.level(column, column.event_code)
    return (
        f"it catches {found['sensitivity']} of the rows that are {event} (sensitivity), and "
        f"clears {found['specificity']} of the others (specificity)"
    )


def _against(result: Evaluation) -> str:
    """A sentence that compares the model's loss with that of the best constant."""
    if result._schema.survival is not None:  # Cox loss means little to a reader.
        return survival_wording.horizon_sentences(result._figures, result._schema)
    name, title = result.loss_name, result._figures.losses[result.loss_name].title
    own, constant = (words.loss_value(name, one) for one in (result.loss, result.baseline_loss))
    baseline = words.baseline(result._schema, "giving every row the same answer")
    return f"Its {title} there is {own}, against {constant} for {baseline}."


def _beware(unseen: list[Evaluation], notes: list[str]) -> str:
    """A sentence with the most serious caution that applies, and a pointer to the notes."""
    cautions = [
        f"{'in cross-validation' if result._is_held_out else f'on {result._table}'}, {one}"
        for result in [one for one in unseen if one.losses][:1]
        for one in (*_cautions(result), *_few_rows(result))
    ]
    caution = (
        cautions[0]
        if cautions
        else "it shows what goes together in these rows, and not what causes what"
    )
    more = f"; see also the {counted(len(set(notes)), 'note')} at the end" if notes else ""
    return f"Beware that {caution}{more}."


def _cautions(result: Evaluation) -> list[str]:
    figures, column, found = result._figures, result._schema.targets[0], []
    metrics = figures.metrics[0] if figures.metrics and tables.shows_metrics(column) else {}
    if verdict := wording.verdict(result):
        found.append(verdict.removeprefix("On these rows ").partition(".")[0])
    caught = metrics.get("sensitivity")
    misses_most = caught and caught.value < 0.5 and result._cutoff is None
    event = words.level(column, column.event_code) if misses_most else ""
    if misses_most and result._card is None:
        found.append(
            f"its decisions miss most rows that are {event}, and a lower cut-off would catch more"
        )
    if (ratio := metrics.get("actual_over_expected")) and not (ratio.low or 0) <= 1 <= (
        ratio.high or 1
    ):
        what = "total" if figures.follow_up is None else "risk"
        found.append(f"the actual {what} is {words.factor(ratio.value)} times what it expects")
    if (slope := metrics.get("calibration_slope")) and (slope.high or 1) < 0.9:
        found.append("its probabilities are more extreme than the outcomes bear out")
    if misses_most and result._card is not None:  # A card is judged by its ranking first.
        found.append(f"no cut-off is set, and without one it misses most rows that are {event}")
    return found


def _few_rows(result: Evaluation) -> list[str]:
    figures, column, found = result._figures, result._schema.targets[0], []
    if figures.follow_up is not None and figures.follow_up.events < _FEW_EVENTS:
        events = counted(figures.follow_up.events, "event")
        found.append(f"the figures rest on {events}, so they are imprecise")
    elif (
        column.levels
        and tables.shows_metrics(column)
        and figures.totals
        and figures.totals[0] < _FEW_EVENTS
    ):
        found.append(
            f"the figures rest on {counted(figures.totals[0], 'event')}, so they are imprecise"
        )
    elif (figures.copies or result.rows) < _FEW_ROWS:
        found.append(f"the figures rest on {counted(result.rows, 'row')}, so they are imprecise")
    return found
