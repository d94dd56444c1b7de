"""The figures of `bootstrap`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxnbda.analyses.bootstrap.result import EXPOSURE_LEAD_PREFIX, TIME_CURVE
from jaxnbda.engine.statistics import ALPHA
from jaxnbda.report.plotting.drawing import (
    BLUE,
    FOREGROUND_COLOUR,
    RED,
    label_axes,
    set_auto_scale,
    set_linear_ticks,
)

if TYPE_CHECKING:
    from jaxnbda.report.plotting.canvas import Canvas

HISTOGRAM_BIN_COUNT = 40
MAX_CURVE_PANELS = 6


def draw_null_distribution(test_table: pd.DataFrame, null_statistics: np.ndarray, canvas: Canvas) -> None:
    """Draw a histogram of `null_statistics`, with the observed statistic and critical value of `test_table`."""
    (test,) = test_table.itertuples()
    (axes,) = canvas.add_panel_grid(1, panel_height=2.4, top=0.45)
    valid_statistics = null_statistics[np.isfinite(null_statistics)]
    bin_edges = np.linspace(0, max(valid_statistics.max(), test.statistic, 1), HISTOGRAM_BIN_COUNT + 1)
    axes.hist(valid_statistics, bin_edges.tolist(), color=BLUE, alpha=0.7)
    critical_line = axes.axvline(
        test.critical_value, color=FOREGROUND_COLOUR, linestyle=":", label=f"threshold for {ALPHA:.0%}"
    )
    observed_line = axes.axvline(test.statistic, color=RED, linewidth=2, label="observed")
    canvas.add_legend([observed_line, critical_line])
    set_auto_scale(axes, "y", [0, len(valid_statistics)], integer=True)
    label_axes(axes, x="Likelihood-ratio statistic", y="Asocial diffusions")


def draw_curves(curves: pd.DataFrame, canvas: Canvas) -> None:
    """Draw each observed curve over the median and 95% band of the simulated ones."""
    # TIME_CURVE is last, and is always drawn.
    groups = list(curves.groupby("curve", sort=False))[-MAX_CURVE_PANELS:]
    for axes, (name, rows) in zip(canvas.add_panel_grid(len(groups), top=0.65), groups, strict=True):
        event = rows["event"]
        handles = [
            *axes.plot(event, rows["observed"], color=RED, linewidth=1.8, label="observed", zorder=3),
            *axes.plot(event, rows["median"], "--", color=BLUE, linewidth=1, label="simulated median"),
            axes.fill_between(event, rows["low"], rows["high"], color=BLUE, alpha=0.2, lw=0, label="95% of simulated"),
        ]
        set_auto_scale(axes, "x", [0, len(rows)], integer=True)
        set_linear_ticks(axes.yaxis)
        if name == TIME_CURVE:
            label_axes(axes, title="Pace", x="Order of learning", y="Time")
        else:
            network_term = name.removeprefix(EXPOSURE_LEAD_PREFIX)
            label_axes(axes, title=network_term, x="Order of learning", y="Summed exposure lead")
    canvas.add_legend(handles)
