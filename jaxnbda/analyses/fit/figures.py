"""The figures of a fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jaxnbda.analyses.fit.tables import EXPOSURE_COLUMN, NAIVE_EXPOSURE_COLUMN
from jaxnbda.report.plotting import network
from jaxnbda.report.plotting.drawing import (
    BLUE,
    COLOUR_MAP,
    FOREGROUND_COLOUR,
    GREY,
    RED,
    label_axes,
    set_auto_scale,
    set_linear_ticks,
    set_log_scale,
)
from jaxnbda.study.reindexing import select_observed_edges

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

    from jaxnbda.analyses.fit.result import Profile
    from jaxnbda.data.diffusion import Diffusion
    from jaxnbda.report.plotting.canvas import Canvas

# An s at covariates far from the data can approach the range of float64, where a log axis overflows.
LOG_AXIS_RANGE = (1e-200, 1e200)
# A log-scale parameter gets a log axis if the ratio of its largest to its smallest value exceeds this.
LOG_AXIS_MIN_RATIO = 10
# In a figure of several diffusions, a diffusion with more individuals has no id labels.
MAX_LABELLED_INDIVIDUALS = 20
SMALL_NODE_AREA = 22  # in square points
SMALL_MARKER_EVENT_COUNT = 100
NAIVE_COLOUR = "white"
DEMONSTRATOR_COLOUR = RED


def draw_profiles(profiles: Sequence[Profile], canvas: Canvas) -> None:
    """Draw each profile in its own panel."""
    panels = canvas.add_panel_grid(len(profiles), panel_height=1.8, max_columns=2)
    for axes, profile in zip(panels, profiles, strict=True):
        label_axes(axes, x=profile.parameter, y="Relative log-likelihood")
        points = profile.table[np.isfinite(profile.table["value"])]
        if profile.logarithmic:
            points = points[points["value"].between(*LOG_AXIS_RANGE)]
        if not points.empty:
            _draw_profile(axes, profile, points)


def _draw_profile(axes: Axes, profile: Profile, points: pd.DataFrame) -> None:
    x_min = points["value"].min()
    x_max = points["value"].max()
    relative_threshold = profile.threshold - profile.loglik
    if profile.logarithmic and x_max > LOG_AXIS_MIN_RATIO * x_min:
        set_log_scale(axes, "x", x_min, x_max)
    else:
        set_linear_ticks(axes.xaxis)
    axes.set(xlim=(x_min, x_max), ylim=(2 * relative_threshold, -0.15 * relative_threshold))
    set_auto_scale(axes, "y", [2 * relative_threshold, 0])
    axes.plot(points["value"], points["loglik"] - profile.loglik, color=BLUE, linewidth=1.4)
    axes.axhline(relative_threshold, color=FOREGROUND_COLOUR, linewidth=0.8, linestyle=":")
    axes.axvspan(*np.clip([profile.lower, profile.upper], x_min, x_max), color=BLUE, alpha=0.1, linewidth=0)

    if profile.estimate < x_min:
        marker = "<"
    elif profile.estimate > x_max:
        marker = ">"
    else:
        marker = "o"
    axes.plot(np.clip(profile.estimate, x_min, x_max), 0, marker, color=FOREGROUND_COLOUR, markersize=5, clip_on=False)


def draw_diffusions(diffusions: Sequence[Diffusion], network_names: Sequence[str], canvas: Canvas) -> None:
    """Draw each diffusion on one of its networks, with nodes coloured by the order of learning.

    Args:
        diffusions: At most four diffusions.
        network_names: The network to draw for each diffusion.
        canvas: An empty figure.
    """
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    colour_scale = ScalarMappable(Normalize(0, 1), COLOUR_MAP)
    panels = _add_diffusion_panels(canvas, len(diffusions))
    for axes, diffusion, network_name in zip(panels, diffusions, network_names, strict=False):
        layout = network.compute_snapshot_layout(select_observed_edges(diffusion, network_name))
        colours = _compute_node_colours(diffusion, colour_scale)
        if len(diffusions) == 1:
            layout.draw_network(axes, diffusion.ids, colours)
            label_axes(axes, title=network_name)
        else:
            ids = diffusion.ids if len(diffusion.ids) <= MAX_LABELLED_INDIVIDUALS else ()
            layout.draw_network(axes, ids, colours, s=SMALL_NODE_AREA)
            label_axes(axes, title=f"{diffusion.name}: {network_name}")
    for axes in panels[len(diffusions) :]:
        axes.set_axis_off()

    canvas.add_colour_bar(colour_scale, "Order of learning").set_ticks([0, 1], labels=["first", "last"])
    legend_colours = {"did not learn": NAIVE_COLOUR}
    if any(_is_demonstrator(diffusion).any() for diffusion in diffusions):
        legend_colours["demonstrator"] = DEMONSTRATOR_COLOUR
    handles = [
        panels[0].scatter([], [], c=colour, label=label, edgecolors=FOREGROUND_COLOUR)
        for label, colour in legend_colours.items()
    ]
    canvas.add_legend(handles)


def _add_diffusion_panels(canvas: Canvas, diffusion_count: int) -> Sequence[Axes]:
    column_count = min(diffusion_count, 2)
    row_count = math.ceil(diffusion_count / column_count)
    height = {1: 5.6, 2: 3.6}.get(diffusion_count, 6.8)
    return canvas.add_panels(row_count, column_count, height=height, left=0.2, right=1.0, top=0.7, column_gap=0.25)


def _is_demonstrator(diffusion: Diffusion) -> np.ndarray:
    return diffusion.acquisition_time < 0


def _compute_node_colours(diffusion: Diffusion, colour_scale: ScalarMappable) -> np.ndarray:
    """Return the RGBA colour of each individual, shape (individual, 4). Tied learners have the same colour."""
    from matplotlib.colors import to_rgba

    colours = np.where(_is_demonstrator(diffusion)[:, None], to_rgba(DEMONSTRATOR_COLOUR), to_rgba(NAIVE_COLOUR))
    is_learner = np.isfinite(diffusion.acquisition_time)
    sort_keys = np.column_stack([diffusion.acquisition_time, diffusion.tie_order])[is_learner]
    rank = np.unique(sort_keys, axis=0, return_inverse=True)[1].ravel()
    colours[is_learner] = colour_scale.to_rgba(rank / rank.max(initial=1))
    return colours


def draw_exposures(event_shares: pd.DataFrame, network_terms: Sequence[str], canvas: Canvas) -> None:
    """Draw each learner's exposure and the mean exposure of the naive individuals, in a panel for each network term."""
    events = event_shares.sort_values("at", kind="stable")
    is_single_diffusion = events["diffusion"].nunique() == 1
    marker_size = 4 if len(events) < SMALL_MARKER_EVENT_COUNT else 2
    for axes, term in zip(canvas.add_panel_grid(len(network_terms), top=0.65), network_terms, strict=True):
        learner_exposure = events[EXPOSURE_COLUMN.format(term)].to_numpy()
        naive_exposure = events[NAIVE_EXPOSURE_COLUMN.format(term)].to_numpy()
        if is_single_diffusion:
            x = np.arange(1, len(events) + 1)
            x_label = "Order of learning"
            line = (x, naive_exposure)
            line_colour = FOREGROUND_COLOUR
        else:
            # Several diffusions have no common order of learning, so the line is the diagonal.
            x = naive_exposure
            x_label = "Mean exposure of the naive"
            diagonal = np.array([0, naive_exposure.max()])
            line = (diagonal, diagonal)
            line_colour = GREY
        handles = [
            *axes.plot(x, learner_exposure, "o", color=BLUE, markersize=marker_size, alpha=0.8, label="the learner"),
            *axes.plot(*line, color=line_colour, linewidth=1, label="mean of the naive"),
        ]
        if is_single_diffusion:
            set_auto_scale(axes, "x", [0, len(events)], integer=True)
        else:
            set_linear_ticks(axes.xaxis)
        set_linear_ticks(axes.yaxis)
        label_axes(axes, title=term, x=x_label, y="Exposure")
    canvas.add_legend(handles)
