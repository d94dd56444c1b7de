"""The figures of a sweep. Each `summary` is that of one number of learners."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxnbda.analyses.power_curves import TARGET_POWER
from jaxnbda.analyses.sweep.recommendation import Recommendation, get_power_column, match_choices
from jaxnbda.engine.statistics import ALPHA, compute_wilson_interval
from jaxnbda.report.formatting import format_number
from jaxnbda.report.plotting.drawing import (
    BLUE,
    COLOUR_MAP,
    FONT_SIZE,
    FOREGROUND_COLOUR,
    GREY,
    RED,
    label_axes,
    set_auto_scale,
    set_percent_ticks,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

    from jaxnbda.report.plotting.canvas import Canvas

CUTOFF_LABEL = "Cut-off (sightings)"
RULE_STYLES: dict[str, dict[str, Any]] = {
    "drop": {"color": BLUE, "marker": "o", "label": "drop: learners too are excluded"},
    "keep": {"color": RED, "marker": "^", "label": "keep: learners stay in", "markerfacecolor": "white"},
}
RING_STYLE: dict[str, Any] = {"marker": "o", "ms": 11, "fillstyle": "none", "ls": "", "clip_on": False, "zorder": 4}
TARGET_LINE_STYLE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}
MAX_MARKERS = 25
# The most values of s that an axis or a legend names.
MAX_S_LABELS = 8


def draw_cutoffs(summary: pd.DataFrame, recommendation: Recommendation, s: float, canvas: Canvas) -> None:
    """Draw figures 3 and 4 of Wild & Hoppitt (2018), with both rules in each panel. If `s` is 0, draw figure 4."""
    power_column = get_power_column(summary)
    panels = [
        (s, power_column, f"Power at s = {format_number(s)}", "Social model wins", TARGET_POWER),
        (s, "coverage", f"Coverage at s = {format_number(s)}", "95% interval contains true s", 0.95),
        (0, power_column, "False positives at s = 0", "Social model wins", ALPHA),
        (0, "coverage", "Coverage at s = 0", "95% interval contains true s", 0.95),
    ][0 if s else 2 :]
    grid = canvas.add_panels(
        len(panels) // 2, 2, height=5.9 if s else 3.4, top=0.85 if recommendation.calibrated else 0.7
    )
    handles = {}
    for axes, letter, (true_s, column, title, y_label, target) in zip(grid, "abcd", panels, strict=False):
        axes.axhline(target, **TARGET_LINE_STYLE)
        for rule, rows in summary[summary["s"] == true_s].groupby("rule"):
            handles[rule] = _draw_line(axes, rule, rows["cutoff"], rows[column])
            _draw_band(axes, rule, rows, column)
            if column == "calibrated_wins":
                axes.plot(rows["cutoff"], rows["social_wins"], "--", color=RULE_STYLES[rule]["color"], linewidth=0.9)
            if rule == recommendation.rule:
                row = rows[rows["cutoff"] == recommendation.cutoff]
                (handles["ring"],) = axes.plot(
                    row["cutoff"], row[column], **RING_STYLE, color=FOREGROUND_COLOUR, label="recommended"
                )
        if column == "coverage":
            lower = min(axes.get_ylim()[0], 0.9)
            upper = 1.0
        else:
            lower = 0.0
            upper = 1 if true_s else min(axes.get_ylim()[1], 1)
        margin = 0.025 * (upper - lower)
        axes.set_ylim(max(lower, 0) - margin, upper + margin)
        set_auto_scale(axes, "x", summary["cutoff"].unique(), integer=True)
        set_percent_ticks(axes.yaxis)
        label_axes(axes, title=f"{letter}  {title}", x=CUTOFF_LABEL, y=y_label)
    if recommendation.calibrated:
        (handles["uncalibrated"],) = grid[0].plot(
            [], [], "--", color=FOREGROUND_COLOUR, linewidth=0.9, label="before calibration"
        )
    canvas.add_legend([handles[name] for name in (*RULE_STYLES, "ring", "uncalibrated") if name in handles])


def draw_power_map(summary: pd.DataFrame, recommendation: Recommendation, canvas: Canvas) -> None:
    """Draw power by cut-off and s. Each s has a row of equal height, however the values are spaced."""
    grid = canvas.add_panels(1, 2, height=3.6, right=1.0)
    for axes, (rule, rows) in zip(grid, summary[summary["s"] > 0].groupby("rule"), strict=True):
        power = rows.pivot(index="s", columns="cutoff", values=get_power_column(summary))
        cutoffs = power.columns.to_numpy()
        x_edges = np.concatenate([cutoffs[:1] - 0.3, (cutoffs[1:] + cutoffs[:-1]) / 2, cutoffs[-1:] + 0.3])
        y_edges = np.arange(len(power) + 1) - 0.5
        mesh = axes.pcolormesh(x_edges, y_edges, power, cmap=COLOUR_MAP, vmin=0, vmax=1, rasterized=True)
        if (is_inflated := has_inflated_power(recommendation, rows[rows["s"] == power.index[0]])).any():
            hatch_tops = np.where(is_inflated, y_edges[-1], y_edges[0])
            axes.stairs(
                hatch_tops,
                x_edges,
                baseline=y_edges[0],
                hatch="//",
                fill=False,
                linewidth=0,
                edgecolor=FOREGROUND_COLOUR,
            )
        if rule == recommendation.rule:
            position = np.array([recommendation.cutoff, power.index.get_loc(recommendation.s)])
            axes.plot(*position, **RING_STYLE, color="white", markeredgewidth=3)
            axes.plot(*position, **RING_STYLE, color=FOREGROUND_COLOUR)
        set_auto_scale(axes, "x", cutoffs, integer=True)
        tick_indices = _select_label_indices(len(power))
        axes.set_yticks(tick_indices, [format_number(power.index[index]) for index in tick_indices])
        axes.set(xlim=x_edges[[0, -1]], ylim=y_edges[[0, -1]])
        label_axes(axes, title=f"Rule {rule}", x=CUTOFF_LABEL, y="True s")
    set_percent_ticks(
        canvas.add_colour_bar(mesh, "Calibrated power" if recommendation.calibrated else "Power").ax.yaxis
    )


def draw_smallest_s(detectable: pd.DataFrame, canvas: Canvas) -> None:
    (axes,) = canvas.add_panels(height=3.4, top=0.45)
    finite = detectable.replace(np.inf, np.nan)
    canvas.add_legend(
        [_draw_line(axes, rule, rows["cutoff"], rows["smallest_s"]) for rule, rows in finite.groupby("rule")]
    )
    axes.update_datalim([(cutoff, 1) for cutoff in finite["cutoff"]], updatey=False)
    set_auto_scale(axes, "x", finite["cutoff"], integer=True)
    # The best cut-offs are the lowest points, which a few high ones would flatten on a linear scale.
    set_auto_scale(axes, "y", finite["smallest_s"].dropna(), min_log_ratio=10)
    if axes.get_yscale() == "linear":
        axes.set_ylim(0, 1.1 * finite["smallest_s"].max())
    label_axes(axes, x=CUTOFF_LABEL, y=f"Smallest s with {TARGET_POWER:.0%} power")


def draw_learners(recommendations: Mapping[int, Recommendation], canvas: Canvas) -> None:
    """Draw the power of the best safe choice against the number of learners, with a line for each s."""
    from matplotlib import colormaps

    (axes,) = canvas.add_panels(height=3.4, right=1.3)
    columns = {count: item.best_by_s.set_index("s")["power"] for count, item in sorted(recommendations.items())}
    power = pd.DataFrame(columns).iloc[::-1]
    power = power.iloc[_select_label_indices(len(power))]
    colours = colormaps[COLOUR_MAP](np.linspace(0, 0.85, len(power)))
    axes.axhline(TARGET_POWER, **TARGET_LINE_STYLE)
    for (s, values), colour in zip(power.iterrows(), colours, strict=True):
        axes.plot(
            values.index, values, "o-", color=colour, markersize=4, linewidth=1.2, label=f"s = {format_number(s)}"
        )
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=FONT_SIZE)
    axes.set_ylim(-0.025, 1.025)
    set_auto_scale(axes, "x", power.columns, integer=True)
    set_percent_ticks(axes.yaxis)
    is_calibrated = any(item.calibrated for item in recommendations.values())
    label_axes(axes, x="Learners", y="Calibrated power" if is_calibrated else "Power")


def has_inflated_power(recommendation: Recommendation, rows: pd.DataFrame) -> np.ndarray:
    """Return whether false positives inflate the power of each row."""
    return match_choices(rows, recommendation.unsafe) & (not recommendation.calibrated)


def _select_label_indices(s_count: int) -> range:
    return range(0, s_count, -(-s_count // MAX_S_LABELS))


def _draw_line(axes: Axes, rule: str, cutoffs: pd.Series, values: pd.Series) -> Line2D:
    # A fraction spaces the markers evenly along the line, where one on every point would hide it.
    marker_spacing = 0.06 if values.count() > MAX_MARKERS else None
    return axes.plot(cutoffs, values, **RULE_STYLES[rule], markevery=marker_spacing, markersize=4, linewidth=1.2)[0]


def _draw_band(axes: Axes, rule: str, rows: pd.DataFrame, column: str) -> None:
    bounds = compute_wilson_interval(rows[column].to_numpy(), rows["replicates"].to_numpy())
    # A band around a single point would have no width.
    width = 0 if len(rows) > 1 else 6
    axes.fill_between(rows["cutoff"].to_numpy(), *bounds, color=RULE_STYLES[rule]["color"], alpha=0.25, linewidth=width)
