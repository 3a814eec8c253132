"""Finds one chart of a result by its name, and gives it as a Matplotlib figure."""

import io
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.figure import Figure

from leastloss._display.charts import figures_only, finished
from leastloss._display.sections import Chart, Section
from leastloss._errors import InputError, listed, quoted
from leastloss._messages import Message, Option, option
from leastloss._metrics.evaluation import Evaluation
from leastloss._render import catalogue, chart_rows
from leastloss._render.catalogue import Entry
from leastloss._render.page import PageContent, model_sections

# A function that lists charts, with the evaluation that they show, or None for those of the fit.
_Source = tuple[Evaluation | None, Callable[[], Sequence[Entry]]]
_PICTURES = ("tree", "card", "scorecard", "pair", "picture", "model")
_MOST_NAMES = 100
_BY_DESCENT = Message(
    "That chart needs a linear model that was fitted with ", option("optimizer", "gradient"), "."
)
_NEEDS = {
    "descent": _BY_DESCENT,
    "loss_curve": _BY_DESCENT,
    "losses": Message(
        "That chart needs a model of a number from one column of numbers, and as ",
        option("table"),
        " the four or more rows that it was fitted to.",
    ),
    "fitted_line": Message(
        "That chart needs a linear model that uses one column of numbers, and as ",
        option("table"),
        " the rows that it was fitted to.",
    ),
    "residuals": Message(
        "That chart needs a linear model of a number, and as ",
        option("table"),
        " the rows that it was fitted to. For other rows, draw 'predicted_vs_actual'.",
    ),
    "size_curve": Message(
        "That chart needs a comparison, or a model whose kind or number of leaves was chosen by "
        "cross-validation. For a tree of a given size, fit it with ",
        Option("report", "PAGE", "ll.study(..., size_curve=True)"),
        ".",
    ),
}


def figure_named(
    name: str,
    result: PageContent | Evaluation,
    has_other_table: bool = False,
    cuts: Sequence[float] | None = None,
) -> Figure:
    """The chart of that name. Where several evaluations have it, that of the page's first.

    With `has_other_table`, the first is of a table that the user gave, and no other rows are drawn.
    """
    if has_other_table and isinstance(result, PageContent):
        result = result._replace(evaluations=result.evaluations[:1])
    sources = _sources(result, name.startswith(catalogue.BY_FACTOR), cuts)
    known: list[str] = []
    with figures_only():
        for rows, source in sources:
            entries = _numbered(source())
            if "loss_curve" in entries:  # With over two coefficients there is no other picture.
                entries.setdefault("descent", entries["loss_curve"])
            if name not in entries:
                known += entries
                continue
            if rows is None and has_other_table and not name.startswith("coefficients"):
                own = [one for scored, names in sources if scored for one, _ in names()]
                raise chart_rows.other_table_error(name, own)
            label = chart_rows.evaluation_label(rows) if rows else chart_rows.training_label(name)
            if rows and has_other_table and rows._is_on_training_rows:
                label = "Rows: the table of the recalibration"
            return _figure(entries[name](), label)
    raise _unknown(name, list(dict.fromkeys(known)), result)


def _figure(chart: Chart, label: str) -> Figure:
    if label:
        chart_rows.add_label(chart.figure, label)
    figure = finished(chart)
    # A notebook shows a figure that pyplot never saw only if it has this method.
    vars(figure)["_repr_png_"] = partial(_as_png, figure)
    return figure


def _sources(
    result: PageContent | Evaluation, is_by_factor: bool, cuts: Sequence[float] | None
) -> list[_Source]:
    """The sources of charts, in the order that finds the wanted one with least work."""
    evaluations = [result] if isinstance(result, Evaluation) else result.evaluations
    cutoff = None if isinstance(result, Evaluation) else result.model.cutoff
    sources: list[_Source] = [
        (one, partial(catalogue.evaluation_charts, one, cutoff, cuts)) for one in evaluations
    ]
    if isinstance(result, PageContent):
        record = result.model._record.shareable
        of_the_fit: list[Callable[[], Sequence[Entry]]] = [
            lambda: _named_in(result.refits()),
            lambda: [*result.compared_sizes, *result.loss_lines],
            partial(catalogue.size_charts, record),
            lambda: _named_in([*model_sections(record, result), *result.compared, *result.prices]),
        ]
        sources += [(None, one) for one in of_the_fit]
    by_factor = [(one, partial(catalogue.factor_charts, one)) for one in evaluations]
    return [*by_factor, *sources] if is_by_factor else [*sources, *by_factor]


def _named_in(sections: Sequence[Section]) -> list[Entry]:
    def given(chart: Chart) -> Chart:
        return chart

    charts = (chart for section in sections for chart in section.charts)
    return [(one.name, partial(given, one)) for one in charts if one.name and one.figure]


def _numbered(entries: Sequence[Entry]) -> dict[str, Callable[[], Chart]]:
    """The entries by name. A name that repeats, for each class or target, gets ":2" and so on."""
    seen, found = Counter[str](), {}
    for name, draw in entries:
        seen[name] += 1
        found[name if seen[name] == 1 else f"{name}:{seen[name]}"] = draw
    return found


def _unknown(name: str, known: list[str], result: PageContent | Evaluation) -> InputError:
    evaluations = [result] if isinstance(result, Evaluation) else result.evaluations
    text = f"This result has no chart {quoted(name)}. "
    text += f"It has {listed(known, _MOST_NAMES)}." if known else "It has none."
    if name in _NEEDS:
        return InputError(text, " ", _NEEDS[name])
    if name.partition(":")[0] in _PICTURES:
        text += (
            " A tree, a card and the grid of a pair are not Matplotlib figures. For their SVG, use "
            'model.show("svg"), or leastloss show MODEL --as svg.'
        )
    elif not any(one._scored for one in evaluations):
        text += " Charts of the predictions need a table with the target."
    elif name == "double_lift":
        text += " A double lift needs a tariff to set the model against."
    return InputError(text)


def _as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120, bbox_inches="tight")
    return buffer.getvalue()
