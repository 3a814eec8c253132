"""Two panels in one chart."""

from typing import Any

from matplotlib.ticker import FuncFormatter, MaxNLocator

from leastloss._display.charts import tick_text


def side_by_side(axes: Any, gap: int) -> list[Any]:
    """Narrows the axes of `drawing`, and adds a second panel `gap` pixels to their right."""
    figure, box = axes.figure, axes.get_position()
    width = (box.width - gap / (96 * figure.get_figwidth())) / 2
    axes.set_position((box.x0, box.y0, width, box.height))
    other = figure.add_axes((box.x1 - width, box.y0, width, box.height))
    for axis in (other.xaxis, other.yaxis):
        axis.set_major_locator(MaxNLocator(5))
        axis.set_major_formatter(FuncFormatter(lambda value, _: tick_text(value)))
    return [axes, other]
