"""The colours, labels and scales that all figures share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxnbda.report.formatting import format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Blue and vermilion from Okabe and Ito's colour-blind-safe palette. Series also differ in marker, for greyscale print.
BLUE = "#0072b2"
RED = "#d55e00"
GREY = "#8c8c8c"
FOREGROUND_COLOUR = "#1a1a1a"
COLOUR_MAP = "viridis"
FONT_SIZE = 9
PANEL_TITLE_ID = "panel_title"  # the gid by which `Canvas` finds the titles

TICK_STEPS = (1, 2, 5, 10)
# A logarithmic axis with at most this ratio of maximum to minimum has two ticks in each decade.
MAX_HALF_DECADE_RATIO = 300
# Values are right-skewed if their median is below this fraction of their maximum.
SKEWED_MEDIAN_FRACTION = 0.3


def label_axes(axes: Axes, *, title: str = "", x: str = "", y: str = "") -> None:
    # With an explicit y, matplotlib does not measure every tick label to position the title.
    axes.set_title(title, loc="left", y=1, fontsize=FONT_SIZE + 0.5, fontweight="bold", gid=PANEL_TITLE_ID)
    axes.set_xlabel(x, fontsize=FONT_SIZE)
    axes.set_ylabel(y, fontsize=FONT_SIZE)


def set_percent_ticks(axis: Axis) -> None:
    """Label an axis of proportions in percent."""
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(6, steps=TICK_STEPS))
    axis.set_major_formatter(lambda proportion, _: f"{100 * proportion:g}%")


def set_linear_ticks(axis: Axis) -> None:
    """Label a linear axis with few enough ticks for a narrow panel."""
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(4, steps=TICK_STEPS))
    axis.set_major_formatter(lambda value, _: format_number(value, 4))


def set_log_scale(axes: Axes, axis_name: Literal["x", "y"], minimum: float, maximum: float) -> None:
    """Make an axis logarithmic, with ticks that suit values from `minimum` to `maximum`."""
    from matplotlib.ticker import LogLocator, NullLocator

    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    axes.set(**{f"{axis_name}scale": "log"})
    if maximum <= MAX_HALF_DECADE_RATIO * minimum:
        axis.set_major_locator(LogLocator(subs=(1, 3), numticks=8))
    else:
        axis.set_major_locator(LogLocator(subs=(1,), numticks=5))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: format_number(value))


def set_auto_scale(
    axes: Axes, axis_name: Literal["x", "y"], values: Any, *, integer: bool = False, min_log_ratio: float = 30
) -> None:
    """Give an axis a logarithmic scale if `values` are positive, right-skewed and widely spread, or else a linear one.

    Args:
        axes: The panel.
        axis_name: Which of its axes to set.
        values: The values plotted along that axis.
        integer: Restrict the ticks of a linear scale to integers.
        min_log_ratio: The smallest ratio of maximum to minimum that gets a logarithmic scale.
    """
    from matplotlib.ticker import MaxNLocator

    minimum = np.min(values)
    maximum = np.max(values)
    is_skewed = np.median(values) < SKEWED_MEDIAN_FRACTION * maximum
    if minimum > 0 and maximum >= min_log_ratio * minimum and is_skewed:
        set_log_scale(axes, axis_name, minimum, maximum)
        return
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    axis.set_major_locator(MaxNLocator(6, integer=integer, steps=TICK_STEPS, min_n_ticks=1))
    if minimum == maximum:
        # An integer axis ends short of the neighbouring integers, so that it has a single tick.
        limits = (minimum - 0.9, maximum + 0.9) if integer else (0, 2 * maximum or 1)
        axes.set(**{f"{axis_name}lim": limits})
    axis.set_major_formatter(lambda value, _: format_number(value))
