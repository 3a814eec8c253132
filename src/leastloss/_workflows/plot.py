"""`plot`: one chart of the report, as a Matplotlib figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from leastloss._errors import require
from leastloss._messages import option
from leastloss._metrics.evaluation import Evaluation
from leastloss._workflows.against import Against
from leastloss._workflows.report import Reportable, page_content

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastloss._model.model import Model
    from leastloss._render.page import PageContent


def plot(
    result: Reportable | Evaluation,
    name: str,
    table: Any = None,
    *,
    against: "str | Model | None" = None,
    against_is_rate: bool = False,
    cuts: Sequence[float] | None = None,
) -> "Figure":
    """Draws one chart of the report as a Matplotlib figure, for a paper or a slide.

    Parameters
    ----------
    result : Model, Selection, Comparison, Study, Alternatives, Stability or Evaluation
        Charts of the predictions are of the rows that the report leads with: a new table's, or
        else the held-out rows, or else the training rows. The figure names its rows.
    name : str
        Such as "roc", "calibration", "decision_curve", "lorenz", "double_lift", "size_curve",
        "survival_curves", "coefficients", "shape:age" or "actual_vs_expected:age". For a line on
        one column, "descent" is the path of gradient descent over the loss, and "losses" has the
        best line under three losses. An unknown name raises an error that lists those which the
        result has.
    table : path, Input, data frame or dict, optional
        As for `report`. A chart of the training rows, such as "kaplan_meier" or "risk_by_total",
        refuses any other table.
    against, against_is_rate
        As for `evaluate`, for "double_lift".
    cuts : list of float, optional
        For "survival_curves", the rising risks between the groups, as for
        `Evaluation.survival_curves`.

    Returns
    -------
    matplotlib.figure.Figure
        It is not registered with pyplot. Save it with `savefig`, or show it in a notebook.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4], "y": ["no", "no", "yes", "yes"]}
    >>> model = ll.fit(table, "y")
    >>> ll.plot(model, "roc", table=table).savefig("roc.png")
    """
    from leastloss._render.figures import figure_named  # It brings Matplotlib with it.

    require(
        isinstance(result, Reportable | Evaluation),
        "plot takes a Model, Selection, Comparison, Study, Alternatives, Stability or "
        "Evaluation first.",
    )
    require(isinstance(name, str), "plot takes the name of a chart second, such as 'roc'.")
    require(
        cuts is None or name == "survival_curves",
        option("cuts"),
        " is only for the chart 'survival_curves'.",
    )
    rival = Against.of(against, against_is_rate)
    if not isinstance(result, Evaluation):
        content = page_content(result, table, None, rival)
        return figure_named(name, content, table is not None and _has_other_table(content), cuts)
    require(table is None, "An evaluation has its own rows. For another table, give the model.")
    return figure_named(name, rival.added_to(result) if rival else result, cuts=cuts)


def _has_other_table(content: "PageContent") -> bool:
    """Whether the table that the page was given is not the training table."""
    if content.model._record.recalibrations:  # The rows of a recalibration do not count as new.
        return content.sample is None
    return content.evaluations[0]._table.startswith("the new table")
