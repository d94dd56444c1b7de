"""The figures of `sample`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxnbda.report.plotting.drawing import BLUE, FOREGROUND_COLOUR, label_axes, set_linear_ticks
from jaxnbda.report.plotting.intervals import Interval, draw_intervals
from jaxnbda.specification.parameters import parse_parameter_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxnbda.analyses.sample.result import Sample, SampleComparison
    from jaxnbda.report.plotting.canvas import Canvas

MAX_PANELS = 12
MAX_ROWS = 20
MAX_TRACE_POINTS = 500
# In inches.
ROW_HEIGHT = 0.3
LABEL_MARGIN = 2.2
BAND_OPACITY = 0.25


def draw_forest(result: Sample, canvas: Canvas) -> None:
    """Draw the median and the credible interval of each parameter, with a panel for each scale."""
    rows = result.posterior.set_index("parameter")[["lower", "median", "upper"]].head(MAX_ROWS)
    _draw_rows(canvas, [group for _, group in rows.groupby(_get_scale_name, sort=False)], "Value")


def draw_ranking(result: SampleComparison, canvas: Canvas) -> None:
    """Draw each model's difference from the best, with two standard errors to either side."""
    models = result.models.dropna(subset="difference")
    rows = models["difference"].to_numpy()[:, None] + np.outer(models["difference_se"], [-2, 0, 2])
    labels = [f"{row.model}: {row.networks or 'asocial'}" for row in models.itertuples()]
    _draw_rows(canvas, [pd.DataFrame(rows, index=labels).head(MAX_ROWS)], "Difference from the best model")


def draw_traces(result: Sample, canvas: Canvas) -> None:
    """Draw the chains of each parameter. Those of a positive one are on a log scale."""
    draws = result.draws
    names = result.posterior["parameter"][:MAX_PANELS]
    shown = draws[draws["draw"] % (draws["draw"].max() // MAX_TRACE_POINTS + 1) == 0]
    for axes, name in zip(canvas.add_panel_grid(len(names), panel_height=1.3), names, strict=True):
        is_positive = (draws[name] > 0).all()
        values = shown.pivot(index="draw", columns="chain", values=name)
        axes.plot(values.index, np.log10(values) if is_positive else values, linewidth=0.4, alpha=0.8)
        set_linear_ticks(axes.xaxis)
        set_linear_ticks(axes.yaxis)
        label_axes(axes, title=name, x="Draw", y="log10 of the value" if is_positive else "Value")


def group_predictive_rows(result: Sample) -> list[tuple[tuple[str, ...], pd.DataFrame]]:
    """Return the names and the rows of each panel of the predictive check."""
    table = result.predictive
    assert table is not None
    return list(table.groupby([key for key in ("diffusion", "network") if key in table], sort=False))


def draw_predictive(result: Sample, canvas: Canvas) -> None:
    """Draw the observed statistic of each diffusion, over its distribution in the simulations."""
    is_oada = result.model.method == "oada"
    groups = group_predictive_rows(result)[:MAX_PANELS]
    panels = canvas.add_panel_grid(len(groups), panel_height=2.6 if len(groups) == 1 else 1.8, top=0.7)
    for axes, (names, rows) in zip(panels, groups, strict=True):
        handles = _draw_band(axes, rows, is_oada=is_oada)
        x_label, y_label = ("Order", "Exposure of the learner") if is_oada else ("Time", "Cumulative learners")
        label_axes(axes, title=", ".join(names) if len(groups) > 1 else "", x=x_label, y=y_label)
    canvas.add_legend(handles)


def _draw_band(axes: Axes, rows: pd.DataFrame, *, is_oada: bool) -> list[object]:
    time = rows["time"]
    band = axes.fill_between(
        time, rows["lower"], rows["upper"], color=BLUE, alpha=BAND_OPACITY, linewidth=0, label="Predictive interval"
    )
    (median,) = axes.plot(time, rows["median"], color=BLUE, label="Median")
    (observed,) = axes.plot(time, rows["observed"], "." if is_oada else "-", color=FOREGROUND_COLOUR, label="Observed")
    return [observed, median, band]


def _get_scale_name(parameter: str) -> str:
    spec = parse_parameter_name(parameter)
    if spec.is_coefficient:
        return "coefficient"
    return parameter if spec.is_baseline or spec.is_rule else spec.kind


def _draw_rows(canvas: Canvas, groups: list[pd.DataFrame], x_label: str) -> None:
    """Draw a panel for each group, with an interval for each row of (lower, centre, upper), labelled by the index."""
    panel_height = ROW_HEIGHT * max(map(len, groups))
    panels = canvas.add_panel_grid(len(groups), panel_height=panel_height, max_columns=1, left=LABEL_MARGIN)
    for axes, rows in zip(panels, groups, strict=True):
        intervals = [
            Interval(position=-index, lower=lower, estimate=centre, upper=upper, colour=BLUE, marker="o", label="")
            for index, (lower, centre, upper) in enumerate(rows.to_numpy())
        ]
        draw_intervals(axes, intervals)
        axes.set_yticks(-np.arange(len(rows)), list(rows.index))
    label_axes(panels[-1], x=x_label)
