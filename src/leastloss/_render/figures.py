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
from leastloss._render import catalogue
from leastloss._render.catalogue import Entry
from leastloss._render.page import PageContent, model_sections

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
    "size_curve": Message(
        "That chart needs a comparison, or a model whose kind or number of leaves was chosen by "
        "cross-validation. For a tree of a given size, fit it with ",
        Option("report", "PAGE", "ll.study(..., size_curve=True)"),
        ".",
    ),
}


def figure_named(name: str, result: PageContent | Evaluation) -> Figure:
    """The chart of that name. Where several evaluations have it, that of the page's first."""
    sources = _sources(result, name.startswith(catalogue.BY_FACTOR))
    known: list[str] = []
    with figures_only():
        for source in sources:
            entries = _numbered(source())
            if (
                "loss_curve" in entries
            ):  # With more than two coefficients there is no other picture.
                entries.setdefault("descent", entries["loss_curve"])
            if name in entries:
                figure = finished(entries[name]())
                # A notebook shows a figure that pyplot never saw only if it has this method.
                vars(figure)["_repr_png_"] = partial(_as_png, figure)
                return figure
            known += entries
    raise _unknown(name, list(dict.fromkeys(known)), result)


def _sources(
    result: PageContent | Evaluation, is_by_factor: bool
) -> list[Callable[[], Sequence[Entry]]]:
    """Functions that list the charts, in the order that finds the wanted one with least work."""
    evaluations = [result] if isinstance(result, Evaluation) else result.evaluations
    cutoff = None if isinstance(result, Evaluation) else result.model.cutoff
    sources: list[Callable[[], Sequence[Entry]]] = [
        partial(catalogue.evaluation_charts, one, cutoff) for one in evaluations
    ]
    if isinstance(result, PageContent):
        record = result.model._record.shareable
        sources.append(lambda: _named_in(result.refits()))
        sources.append(lambda: [*result.compared_sizes, *result.loss_lines])
        sources.append(partial(catalogue.size_charts, record))
        sources.append(
            lambda: _named_in([*model_sections(record, result), *result.compared, *result.prices])
        )
    by_factor = [partial(catalogue.factor_charts, one) for one in evaluations]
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
