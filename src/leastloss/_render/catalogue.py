"""The charts of a result by name. The report and `plot` both take theirs from here."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from leastloss._display import words
from leastloss._display.sections import Chart
from leastloss._losses.table import criterion_of
from leastloss._metrics import tables
from leastloss._metrics.deciles import Bands
from leastloss._metrics.evaluation import Evaluation
from leastloss._metrics.event_calibration import event_calibration
from leastloss._metrics.scoring import Scored
from leastloss._model.record import ModelRecord
from leastloss._render import charts, review_charts, survival_charts
from leastloss._render.choice_chart import choice_chart
from leastloss._render.size_charts import tree_sizes

# A chart's name, and a function that draws it.
Entry = tuple[str, Callable[[], Chart]]
BY_FACTOR = "actual_vs_expected:"
_MOST_TARGETS_DRAWN = 4


def evaluation_charts(
    result: Evaluation, cutoff: float | None, cuts: Sequence[float] | None = None
) -> list[Entry]:
    """The charts of an evaluation's predictions. There are none if it kept no rows.

    `cuts` are the risks between the groups of the survival curves.
    """
    if result._scored is None:
        return []
    if result._schema.survival is None:
        entries = [*_prediction_charts(result, result._scored, cutoff), *_review_charts(result)]
    else:
        entries = [*_survival_charts(result, cuts), *_review_charts(result)]
    return [(name, partial(_naming_rows, draw, result)) for name, draw in entries]


def factor_charts(result: Evaluation) -> list[Entry]:
    """A chart of actual against expected for each column of the table."""
    table, scored = result._table_or_none("actual_vs_expected"), result._scored
    if table is None or scored is None:
        return []
    as_ratio = scored.has_rates or bool(scored.targets[0].classes or result._schema.survival)
    return [
        (
            BY_FACTOR + bins["column"][0],
            partial(_naming_rows, partial(review_charts.factor_chart, bins, as_ratio), result),
        )
        for bins in table.partition_by("column", maintain_order=True)
    ]


def size_charts(record: ModelRecord) -> list[Entry]:
    """The chart of what size buys, among the kinds or among trees, if there is one."""
    if choice := record.choice:
        return [("size_curve", partial(choice_chart, choice, criterion_of(choice.loss).title))]
    if len(curve := record.size_curve) > 1:
        return [("size_curve", partial(tree_sizes, curve, record.criterion))]
    return []


def bands_of(result: Evaluation, scored: Scored, at: int = 0) -> Bands | None:
    """The deciles of one target's predicted number, or of the first's probability of the event."""
    target = scored.targets[at]
    if not target.classes:
        sizes, folds = target.totals(scored.weights), scored.comparable_rows
        return Bands.of_rows(scored.predictions[at].values, target.rates, sizes, folds)
    has_event = result._ranking is not None and tables.shows_metrics(target.column)
    return Bands.of_rankings(result._rankings) if has_event else None


def _naming_rows(draw: Callable[[], Chart], result: Evaluation) -> Chart:
    chart = draw()
    source = "held out from" if result._is_held_out else "those of"
    chart.caption += f" The rows are {source} {result._table}."
    return chart


def _prediction_charts(result: Evaluation, scored: Scored, cutoff: float | None) -> Iterator[Entry]:
    column = result._schema.targets[0]

    def calibration(at: int, what: str) -> Chart:
        bands = bands_of(result, scored, at)
        assert bands is not None
        if not scored.targets[at].classes:
            return charts.calibration(bands, what, False)
        ranges = event_calibration(result._rankings).select("actual_low", "actual_high")
        return charts.calibration(bands, what, True, ranges.to_numpy()[::-1])

    if result._ranking is not None and tables.shows_metrics(column):
        metrics = result._figures.metrics[0]
        caught, cleared = metrics["sensitivity"], metrics["specificity"]
        if caught and cleared and metrics["auc"]:
            label = "the model's decisions" if cutoff is None else f"cut-off {cutoff:.3g}"
            point = 1 - cleared.value, caught.value
            yield "roc", partial(charts.roc_curve, result._rankings, column, point, label)
        event = words.level(column, column.event_code)
        yield "calibration", partial(calibration, 0, f"share of {event}")
    elif scored.predictions[0].probabilities is not None:
        yield "calibration", partial(_likeliest_calibration, scored)
    for at, target in enumerate(scored.targets[:_MOST_TARGETS_DRAWN]):
        if target.classes:
            continue
        # Single counts are too noisy for a scatter plot.
        if scored.losses[result.loss_name].link == "log":
            yield "calibration", partial(calibration, at, f"rate of {target.column.name}")
        else:
            own = target, scored.predictions[at].values, result.rows
            yield "predicted_vs_actual", partial(charts.predicted_against_actual, *own)


def _reaches_horizon(result: Evaluation) -> bool:
    own = result._figures.follow_up
    return own is not None and own.actual_risk is not None


def _survival_charts(result: Evaluation, cuts: Sequence[float] | None) -> Iterator[Entry]:
    schema = result._schema
    if _reaches_horizon(result):
        yield "calibration", lambda: survival_charts.calibration(result.calibration, schema)
    if result._scored is not None and len(result._scored.with_predictions.weights):
        curves = survival_charts.survival_curves
        yield "survival_curves", lambda: curves(result._risk_groups(cuts), schema)


def _likeliest_calibration(scored: Scored) -> Chart:
    chances = scored.predictions[0].probabilities
    assert chances is not None
    is_right = chances.argmax(axis=1) == scored.targets[0].codes
    bands = Bands.of_rows(
        chances.max(axis=1), is_right * 1.0, scored.weights, scored.comparable_rows
    )
    return charts.calibration(bands, "share of the likeliest class", True)


def _review_charts(result: Evaluation) -> Iterator[Entry]:
    schema, is_rate = result._schema, bool(result._rate_rankings)
    if len(schema.targets) > 1:
        return
    has_event = result._ranking is not None and tables.shows_metrics(schema.targets[0])
    if has_event or _reaches_horizon(result):
        yield "decision_curve", lambda: review_charts.decision_curve(result.net_benefit, schema)
    if is_rate and (gini := result.metrics["gini"]) is not None:
        curve = review_charts.lorenz_curve
        yield "lorenz", lambda: curve(result.lorenz, gini, schema, result._rival)
    if result._rival is not None:
        yield "double_lift", partial(review_charts.double_lift, result._rival, schema, is_rate)
