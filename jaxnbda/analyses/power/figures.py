"""The figure of `power`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxnbda.analyses.power.findings import describe_learner_count, select_curve_indices
from jaxnbda.analyses.power.result import ALL_S_EFFECT, Power, select_effect_rows
from jaxnbda.analyses.power_curves import TARGET_POWER
from jaxnbda.engine.statistics import compute_wilson_interval
from jaxnbda.report.formatting import (
    format_number,
)
from jaxnbda.report.plotting.drawing import (
    COLOUR_MAP,
    GREY,
    label_axes,
    set_auto_scale,
    set_percent_ticks,
)
from jaxnbda.specification.parameters import is_s_parameter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxnbda.report.plotting.canvas import Canvas

# One for each of at most findings.MAX_CURVES curves.
MARKERS = "o^sDvP<X"


def draw_power(result: Power, canvas: Canvas) -> None:
    """Draw power against effect size and, if there are several numbers of learners, against those."""
    effect_rows = select_effect_rows(result)
    # s = 0 is omitted, so that the axis can be logarithmic.
    size_rows = effect_rows if result.effect == ALL_S_EFFECT or is_s_parameter(result.effect) else result.summary
    panel_count = 2 if len(result.detectable) > 1 else 1
    panels = canvas.add_panel_grid(panel_count, panel_height=2.6, top=0.5 * panel_count)
    _draw_curves(panels[0], size_rows, x_column="size", curve_column="learners", format_label=describe_learner_count)
    label_axes(panels[0], x=f"True {result.effect}", y="Power")
    if panel_count == 2:
        _draw_curves(panels[1], effect_rows, x_column="learners", curve_column="size", format_label=_format_size_label)
        label_axes(panels[1], x="Learners in each diffusion", y="Power")


def _format_size_label(size: float) -> str:
    return f"size {format_number(size)}"


def _draw_curves(
    axes: Axes, rows: pd.DataFrame, *, x_column: str, curve_column: str, format_label: Callable[[float], str]
) -> None:
    """Draw power against `x_column`, with a curve and a 95% Monte Carlo band for each value of `curve_column`."""
    from matplotlib import colormaps

    groups = list(rows.sort_values(x_column).groupby(curve_column, dropna=False))
    indices = select_curve_indices(len(groups))
    colours = colormaps[COLOUR_MAP](np.linspace(0.8, 0, len(indices)) if len(indices) > 1 else [0.3])
    for index, colour, marker in zip(indices, colours, MARKERS, strict=False):
        value, curve = groups[index]
        lower, upper = compute_wilson_interval(curve["power"], curve["replicates"])
        axes.plot(curve[x_column], curve["power"], color=colour, marker=marker, markersize=4, label=format_label(value))
        axes.fill_between(curve[x_column], lower, upper, color=colour, alpha=0.15, lw=0)
    axes.axhline(TARGET_POWER, color=GREY, linewidth=0.8, linestyle=":")
    axes.set_ylim(-0.02, 1.02)
    set_auto_scale(axes, "x", rows[x_column], integer=x_column == "learners")
    set_percent_ticks(axes.yaxis)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize=8)
