"""The figures of `check`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.sightings.sightings import Sightings
from jaxnbda.report.formatting import (
    format_number,
)
from jaxnbda.report.plotting import network
from jaxnbda.report.plotting.drawing import (
    BLUE,
    COLOUR_MAP,
    FOREGROUND_COLOUR,
    RED,
    label_axes,
    set_auto_scale,
)
from jaxnbda.study.reindexing import select_observed_edges

if TYPE_CHECKING:
    from jaxnbda.report.plotting.canvas import Canvas

ROLE_COLOURS = {"demonstrator": RED, "learner": BLUE, "naive": "#ffffff"}


def draw_sighting_counts(sighting_counts: pd.Series, canvas: Canvas) -> None:
    """Draw the distribution of sightings per individual, and the number of individuals that each cut-off retains."""
    distinct_counts, frequencies = np.unique(sighting_counts, return_counts=True)
    retained_counts = frequencies[::-1].cumsum()[::-1]
    bar_width = float(np.clip(100 / distinct_counts[-1], 1, 6))
    frequency_axes, retained_axes = canvas.add_panels(1, 2, height=3)
    frequency_axes.vlines(distinct_counts, 0, frequencies, color=BLUE, linewidth=bar_width)
    retained_axes.plot(distinct_counts, retained_counts, color=BLUE, drawstyle="steps-pre", marker="o", markersize=2)
    label_axes(frequency_axes, title="a  Sightings of each animal", x="Sightings", y="Animals")
    label_axes(retained_axes, title="b  Animals left", x="Cut-off (sightings)", y="Animals")
    for axes in (frequency_axes, retained_axes):
        set_auto_scale(axes, "x", distinct_counts, integer=True)
        set_auto_scale(axes, "y", [0, frequencies.sum()], integer=True)
        axes.set_ylim(bottom=0)


def draw_sightings_network(sightings: Sightings, canvas: Canvas) -> None:
    """Draw the network of simple ratio indices, with nodes coloured by sighting count."""
    (axes,) = canvas.add_panels(height=6, left=0.2, right=1.0)
    layout = network.compute_layout(sightings.compute_association("sri"))
    nodes = layout.draw_network(axes, sightings.ids, sightings.counts.clip(1), cmap=COLOUR_MAP, norm="log")
    colour_bar = canvas.add_colour_bar(nodes, "Sightings")
    ticks = np.unique(np.geomspace(1, sightings.counts.max(), 6).round()).tolist()
    colour_bar.set_ticks(ticks, labels=[format_number(tick) for tick in ticks])
    colour_bar.minorticks_off()


def draw_study_network(diffusion: Diffusion, network_name: str, roles: pd.Series, canvas: Canvas) -> None:
    """Draw one network of `diffusion`, with each node coloured by its entry in `roles`."""
    (axes,) = canvas.add_panels(height=6, left=0.2, top=0.6)
    layout = network.compute_snapshot_layout(select_observed_edges(diffusion, network_name))
    layout.draw_network(axes, diffusion.ids, roles.map(ROLE_COLOURS).tolist())
    label_axes(axes, title=f"{diffusion.name}: {network_name}")
    handles = [
        axes.scatter([], [], c=ROLE_COLOURS[role], label=role, edgecolors=FOREGROUND_COLOUR, linewidths=0.5)
        for role in sorted(set(roles))
    ]
    canvas.add_legend(handles)
