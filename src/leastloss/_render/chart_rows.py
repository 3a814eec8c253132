"""Which rows a chart shows. A figure has no caption, so it names them on itself."""

from collections.abc import Collection

from matplotlib.figure import Figure

from leastloss._display import words
from leastloss._display.charts import fitted_text
from leastloss._display.svg import MUTED
from leastloss._errors import InputError, listed, quoted
from leastloss._messages import option
from leastloss._metrics.evaluation import Evaluation
from leastloss._render.catalogue import BY_FACTOR

_TRAINING = "Rows: the training table"
# The charts that show training rows: what each says of them, and its like for another table.
_OF_TRAINING_ROWS = {
    "kaplan_meier": (_TRAINING, "survival_curves"),
    "totals": (_TRAINING, "roc"),
    "risk_by_total": (_TRAINING, "calibration"),
    "weight_of_evidence": (_TRAINING, BY_FACTOR),
    "shape": ("Grey bars: the training rows", BY_FACTOR),
    "residuals": (_TRAINING, "predicted_vs_actual"),
    "fitted_line": (_TRAINING, "predicted_vs_actual"),
    "losses": (_TRAINING, ""),
    "instability": (_TRAINING, ""),
}
_LINE = 16  # The height of the label, in pixels.


def training_label(name: str) -> str:
    """What a chart of the fit says about its rows, or nothing if it shows none."""
    return _OF_TRAINING_ROWS.get(name.partition(":")[0], ("", ""))[0]


def evaluation_label(result: Evaluation) -> str:
    return f"Rows: {'held out from ' * result._is_held_out}{words.safe(result._table)}"


def other_table_error(name: str, available: Collection[str]) -> InputError:
    """The error for a chart of the fit with another table, whose own charts are `available`."""
    kind, _, column = name.partition(":")
    like = _OF_TRAINING_ROWS.get(kind, ("", ""))[1]
    like += column if like == BY_FACTOR else ""
    advice = f" That table has the charts {listed(available)}." if available else ""
    return InputError(
        f"The chart {quoted(name)} is of the training rows, and the table given is another. To "
        "draw it, leave out ",
        option("table"),
        ".",
        f" For that table's rows, draw {quoted(like)}." if like in available else advice,
    )


def add_label(figure: Figure, label: str) -> None:
    """Writes the label in a new line at the foot of the figure."""
    width, height = figure.get_size_inches() * 96
    kept = height / (height + _LINE)
    for axes, box in [(one, one.get_position()) for one in figure.axes]:
        axes.set_position((box.x0, 1 - kept * (1 - box.y0), box.width, kept * box.height))
    for text in figure.texts:
        text.set_y(1 - kept * (1 - text.get_position()[1]))
    figure.set_size_inches(width / 96, (height + _LINE) / 96)
    style = {"color": MUTED, "fontsize": 8, "parse_math": False, "usetex": False}
    figure.text(1 - 8 / width, 6 / (height + _LINE), fitted_text(label, width), style, ha="right")
