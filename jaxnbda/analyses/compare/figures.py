"""The figures of a comparison."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxnbda.analyses.compare.support import KIND_LABELS, is_asocial_hypothesis
from jaxnbda.report.formatting import format_percent
from jaxnbda.report.plotting.drawing import BLUE, FONT_SIZE, GREY, label_axes, set_percent_ticks
from jaxnbda.report.plotting.intervals import Interval, draw_intervals

if TYPE_CHECKING:
    import pandas as pd

    from jaxnbda.report.plotting.canvas import Canvas

MAX_BARS_PER_KIND = 10
MAX_PARAMETER_PANELS = 15
# The space for the heading of each kind of support, in units of the distance between bars.
HEADING_HEIGHT = 1.3


def draw_support(support: pd.DataFrame, canvas: Canvas) -> None:
    """Draw a bar for each row of `Comparison.support`, grouped by kind."""
    rows = support.groupby("kind").head(MAX_BARS_PER_KIND)
    is_first_of_kind = (rows["kind"] != rows["kind"].shift()).to_numpy()
    positions = np.arange(len(rows)) + HEADING_HEIGHT * is_first_of_kind.cumsum()
    label_width = float(np.clip(0.3 + 0.07 * rows["name"].str.len().max(), 1, 4))
    (axes,) = canvas.add_panels(height=0.9 + 0.21 * positions[-1], left=label_width, right=0.6, top=0.1)
    axes.barh(positions, rows["support"], height=0.7, color=np.where(is_asocial_hypothesis(rows), GREY, BLUE))
    for position, has_heading, row in zip(positions, is_first_of_kind, rows.itertuples(), strict=True):
        axes.text(row.support + 0.01, position, format_percent(row.support), va="center", fontsize=FONT_SIZE - 1)
        if has_heading:
            heading = KIND_LABELS[row.kind].capitalize()
            axes.text(0.01, position - 0.95, heading, va="center", fontsize=FONT_SIZE, fontweight="bold")
    axes.set_yticks(positions, rows["name"])
    axes.set(xlim=(0, 1), ylim=(positions[-1] + 0.7, -0.3))
    set_percent_ticks(axes.xaxis)
    label_axes(axes, x="Support")


def draw_averaged_estimates(averaged: pd.DataFrame, canvas: Canvas) -> None:
    """Draw the median and the confidence interval of each row of `Comparison.averaged` in its own panel."""
    rows = averaged.nlargest(MAX_PARAMETER_PANELS, "support").sort_index()
    panels = canvas.add_panel_grid(len(rows), panel_height=0.3, max_columns=2, left=0.3, column_gap=0.45)
    for axes, row in zip(panels, rows.itertuples(), strict=True):
        draw_intervals(axes, [Interval(0, row.lower, row.median, row.upper, BLUE, "o", "median")])
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        label_axes(axes, title=f"{row.parameter} ({format_percent(row.support)})")
