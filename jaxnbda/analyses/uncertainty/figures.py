"""The figure of `uncertainty`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxnbda.analyses.uncertainty.findings import MAX_CUTOFFS
from jaxnbda.analyses.uncertainty.result import Uncertainty, has_cutoffs
from jaxnbda.report.plotting.drawing import (
    BLUE,
    FOREGROUND_COLOUR,
    RED,
    label_axes,
)
from jaxnbda.report.plotting.intervals import Interval, draw_intervals

if TYPE_CHECKING:
    from jaxnbda.report.plotting.canvas import Canvas

MAX_PARAMETER_PANELS = 6
# The vertical distance between cut-offs: three intervals and a gap.
CUTOFF_SPACING = 4


def draw_estimates(result: Uncertainty, canvas: Canvas) -> None:
    """Draw a panel for each parameter, with the observed fit and a summary of the draws at each cut-off."""
    cutoffs = list(result.run.settings["cutoffs"])[:MAX_CUTOFFS]
    summary = result.summary[result.summary["cutoff"].isin(cutoffs)]
    groups = list(summary.groupby("parameter", sort=False))[:MAX_PARAMETER_PANELS]
    tick_labels = [str(cutoff) for cutoff in cutoffs] if has_cutoffs(result) else []
    panels = canvas.add_panel_grid(len(groups), panel_height=0.4 + 0.55 * len(cutoffs), max_columns=2, top=0.75)
    for axes, (name, rows) in zip(panels, groups, strict=True):
        handles = draw_intervals(axes, list(_build_intervals(rows, cutoffs)))
        axes.set_yticks(-CUTOFF_SPACING * np.arange(len(tick_labels)), tick_labels)
        label_axes(axes, title=name, y="Cut-off" if tick_labels else "")
    canvas.add_legend(handles)


def _build_intervals(rows: pd.DataFrame, cutoffs: list[int]) -> Iterator[Interval]:
    for row in rows.itertuples():
        position = -CUTOFF_SPACING * cutoffs.index(row.cutoff)
        yield Interval(
            position=position + 1,
            lower=row.observed_lower,
            estimate=row.observed_estimate,
            upper=row.observed_upper,
            colour=FOREGROUND_COLOUR,
            marker="o",
            label="observed: confidence interval",
        )
        yield Interval(
            position=position,
            lower=row.lower_median,
            estimate=row.estimate_median,
            upper=row.upper_median,
            colour=BLUE,
            marker="s",
            label="draws: median interval",
        )
        yield Interval(
            position=position - 1,
            lower=row.estimate_low,
            estimate=row.estimate_median,
            upper=row.estimate_high,
            colour=RED,
            marker="D",
            label="draws: spread of estimates",
        )
