"""What happened to a group of training rows, such as a leaf, whose target is a time to an event."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from leastloss._arrays import Ints
from leastloss._data.dataset import Dataset
from leastloss._display import svg, words
from leastloss._display.sections import Chart
from leastloss._errors import counted, require
from leastloss._losses.hazards import KaplanMeier
from leastloss._schema.columns import Record, Schema

_MOST_STEPS = 100
_LINE_STYLES = ("-", "--", ":")
_COLOURS = svg.COLOURS[:-1]  # The last is a yellow that is too pale for a line.
MOST_CURVES_DRAWN = len(_COLOURS) * len(_LINE_STYLES)


class Observed(Record, frozen=True):
    """A group's events and its Kaplan-Meier curve, which is exact at the times that it keeps."""

    events: int  # Each copy counts, and weights do not.
    end: float  # The longest follow-up.
    times: tuple[float, ...] = ()
    survival: tuple[float, ...] = ()  # Just after each time.

    @classmethod
    def of(cls, data: Dataset, rows: Ints, most_steps: int = _MOST_STEPS) -> "Observed":
        """Thinning keeps the step that holds at the horizon, the last, and even falls between."""
        target, own = data.targets[0].take(rows), data.schema.survival
        assert target.follow_up is not None and own is not None
        events = int(data.counts[rows] @ target.follow_up.events)
        end = float(target.values.max(initial=0))
        if not events:
            return cls(0, end)
        curve = KaplanMeier.of(target)
        kept = np.arange(len(curve.times))
        if len(kept) > most_steps:
            # Levels lie between those of whole rows, so that rounding does not move a step.
            shares = np.arange(1, most_steps - 1) / (most_steps - 2 + math.pi / 4)
            falls = np.searchsorted(1 - curve.survival, shares * (1 - curve.survival[-1]))
            at_horizon = max(int(np.searchsorted(curve.times, own.horizon, side="right")) - 1, 0)
            kept = np.unique([*falls.tolist(), at_horizon, len(kept) - 1])
        return cls(events, end, (*curve.times[kept].tolist(),), (*curve.survival[kept].tolist(),))

    def risk(self, schema: Schema) -> float | None:
        """The Kaplan-Meier risk by the horizon, or None if the follow-up ended too early."""
        assert schema.survival is not None
        horizon = schema.survival.horizon
        left = (1.0, *self.survival)[int(np.searchsorted(self.times, horizon, side="right"))]
        return 1 - left if horizon <= self.end or left == 0 else None

    def text(self, schema: Schema) -> str:
        risk = self.risk(schema)
        seen = "none followed to" if risk is None else f"observed {words.percent(risk)} by"
        return f"{counted(self.events, 'event')} in all, {seen} the horizon"

    def figures(self, schema: Schema) -> dict[str, Any]:
        return {"events": self.events, "observed_risk": self.risk(schema)}

    def curve(self) -> dict[str, Any]:
        return {"times": list(self.times), "survival": list(self.survival), "end": self.end}

    def check(self, rows: float = math.inf) -> None:
        require(
            len(self.times) == len(self.survival) <= self.events <= rows
            and (np.diff(self.times) > 0).all()
            and (np.diff([1, *self.survival, 0]) <= 0).all()
            and max(self.times, default=self.end) <= self.end,
            "a survival curve is impossible",
        )


def survival_chart(groups: Sequence[tuple[str, Observed]], schema: Schema, caption: str) -> Chart:
    """The groups' Kaplan-Meier curves, with their labels in a legend."""
    from matplotlib.ticker import PercentFormatter

    from leastloss._display.charts import drawing, fitted_text

    assert schema.survival is not None
    chart = Chart(f"{caption} The upright line is the horizon.", name="kaplan_meier")
    with drawing(chart, width=640, height=360, right=110) as axes:
        for at, (_, own) in enumerate(groups):
            style, code = divmod(at, len(_COLOURS))
            colour, levels = _COLOURS[code], (1.0, *own.survival)
            line = {"where": "post", "color": colour, "linestyle": _LINE_STYLES[style]}
            axes.step((min((0.0, *own.times)), *own.times, own.end), (*levels, levels[-1]), **line)
        labels, place = [label for label, _ in groups], {"bbox_to_anchor": (1, 1)}
        axes.legend(axes.lines, labels, loc="upper left", fontsize=8, labelspacing=0.3, **place)
        axes.axvline(schema.survival.horizon, color=svg.MUTED, linewidth=0.8)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(
            xlabel=fitted_text(schema.targets[0].name, 400),
            ylabel=fitted_text(f"share without {words.event_of(schema)}", 260),
            ylim=(-0.02, 1.02),
        )
    return chart
