"""Force-directed layout and drawing of networks."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxnbda.report.formatting import join_sentences
from jaxnbda.report.plotting.drawing import BLUE, FOREGROUND_COLOUR

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

    from jaxnbda.data.networks.records import NetworkSnapshots

# More nodes or labels than these are illegible, and the layout's cost is quadratic in the number of nodes.
MAX_NODES = 2_500
MAX_LABELS = 70
# A network with more nodes than MAX_LABELS is reduced to this many of each node's strongest edges.
BACKBONE_EDGE_COUNT = 4

# Only this many of each node's strongest edges attract. With all of them, a dense network collapses to one cluster.
ATTRACTING_EDGE_COUNT = 10
# Beyond this quantile of the distances from the centre, distances shrink, so that a few outliers do not set the scale.
CORE_QUANTILE = 0.85
# The width of the ring that then holds the outliers, relative to that quantile.
OUTLIER_RING_WIDTH = 0.25
# The strength of the attraction to the origin, which keeps disconnected components close.
GRAVITY = 1.0
# Added to every squared distance, so that a node's distance from itself is above float32 rounding error.
SOFTENING = 0.05
FINAL_STEP_LENGTH = 0.05
ITERATION_COUNT = 300
LARGE_NETWORK_ITERATION_COUNT = 80
LARGE_NETWORK_NODE_COUNT = 500
# These two prevent division by zero, for an isolated node and for a node in equilibrium.
MIN_EDGE_WEIGHT = 1e-30
FORCE_EPSILON = 1e-9
# The relative difference below which edge weights count as equal.
TIE_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkLayout:
    """The coordinates of the nodes of a network, or of its MAX_NODES strongest nodes."""

    individual_indices: np.ndarray  # (node,) indices into the full network
    coordinates: np.ndarray  # (node, 2)
    edge_weights: np.ndarray  # (node, node), symmetric, and scaled to a maximum of 1

    def draw_network(self, axes: Axes, ids: Sequence[str], colours: Any = None, **style: Any) -> PathCollection:
        """Draw the network, and return the collection of its nodes.

        Args:
            axes: The panel.
            ids: The label of each individual of the full network, or an empty sequence for no labels.
            colours: The colour of each individual of the full network, or values for a colour map.
            **style: Keywords of `Axes.scatter`.
        """
        node_count = len(self.individual_indices)
        scale = np.clip(8 / np.sqrt(node_count), 0.25, 1)
        self._draw_edges(axes, scale)
        default_style = {"s": 60 * scale**1.2, "edgecolors": FOREGROUND_COLOUR, "linewidths": 0.5 * scale, "zorder": 2}
        node_colours = BLUE if colours is None else np.asarray(colours)[self.individual_indices]
        x, y = self.coordinates.T
        nodes = axes.scatter(x, y, c=node_colours, **(default_style | style))
        if ids and node_count <= MAX_LABELS:
            self._draw_labels(axes, ids)
        axes.set_axis_off()
        return nodes

    def _draw_edges(self, axes: Axes, scale: float) -> None:
        from matplotlib.collections import LineCollection

        edges = np.argwhere(np.triu(self.edge_weights))
        edges = edges[np.argsort(self.edge_weights[*edges.T], kind="stable")]
        weights = self.edge_weights[*edges.T]
        # If the total weight exceeds the number of nodes, lighter lines keep the drawing legible.
        weights = weights * np.clip(len(self.individual_indices) / (weights.sum() or 1), 0.3, 1)
        greys = np.repeat(0.78 - 0.55 * weights[:, None], 3, axis=1)
        widths = scale * (0.4 + 2 * weights)
        axes.add_collection(LineCollection(list(self.coordinates[edges]), linewidths=widths, colors=greys, zorder=1))

    def _draw_labels(self, axes: Axes, ids: Sequence[str]) -> None:
        background = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.3}
        for index, point in zip(self.individual_indices, self.coordinates, strict=True):
            axes.annotate(
                ids[index], point, xytext=(0, 6), textcoords="offset points", ha="center", fontsize=6.5, bbox=background
            )


def compute_layout(network: np.ndarray) -> NetworkLayout:
    """Compute a deterministic layout of `network`, shape (individual, individual), ignoring edge directions."""
    strengths = network.sum(axis=0) + network.sum(axis=1) - 2 * network.diagonal()
    individual_indices = np.sort(np.argsort(-strengths, kind="stable")[:MAX_NODES])
    weights = network[np.ix_(individual_indices, individual_indices)]
    weights = np.maximum(weights, weights.T)
    np.fill_diagonal(weights, 0)
    weights = (weights / (weights.max() or 1)).astype(np.float32)
    if len(weights) > MAX_LABELS:
        weights = _select_backbone(weights)
    coordinates = _contract_outliers(_compute_coordinates(weights))
    return NetworkLayout(individual_indices=individual_indices, coordinates=coordinates, edge_weights=weights)


def compute_snapshot_layout(snapshots: NetworkSnapshots) -> NetworkLayout:
    """Compute the layout of a network that may change over time, from the maximum weight of each edge."""
    max_weights = functools.reduce(lambda left, right: left.maximum(right), (matrix for _, matrix in snapshots))
    return compute_layout(max_weights.toarray())


def describe_drawing(individual_count: int) -> str:
    """Return the sentences of a caption that explain the drawing of a network of this size."""
    node_limit = f"Only the {MAX_NODES:,} best connected animals are shown." if individual_count > MAX_NODES else ""
    edge_limit = f"Only the {BACKBONE_EDGE_COUNT} strongest connections of each animal are drawn."
    return join_sentences(
        node_limit,
        "Close associates lie near each other, and darker, thicker lines are stronger connections.",
        edge_limit if individual_count > MAX_LABELS else "",
    )


def _find_strongest_neighbours(edge_weights: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of each node's `count` strongest neighbours, shape (node, count), strongest first."""
    # Equal weights are ordered at random, so that the first nodes of a binary network do not become hubs.
    tie_breakers = np.random.default_rng(0).random(edge_weights.shape, np.float32)
    return np.argsort(-edge_weights * (1 + TIE_TOLERANCE * tie_breakers), axis=1)[:, :count]


def _select_backbone(edge_weights: np.ndarray) -> np.ndarray:
    """Keep the edges that are among the BACKBONE_EDGE_COUNT strongest of either of their nodes."""
    is_kept = np.zeros(edge_weights.shape, bool)
    np.put_along_axis(is_kept, _find_strongest_neighbours(edge_weights, BACKBONE_EDGE_COUNT), True, axis=1)
    return np.where(is_kept | is_kept.T, edge_weights, 0)


def _contract_outliers(coordinates: np.ndarray) -> np.ndarray:
    """Move the nodes beyond CORE_QUANTILE into a ring around the others, in the same order of distance."""
    offsets = coordinates - coordinates.mean(axis=0)
    distances = np.hypot(*offsets.T) + FORCE_EPSILON
    core_radius = np.quantile(distances, CORE_QUANTILE)
    ring_width = OUTLIER_RING_WIDTH * core_radius
    contracted = np.minimum(
        distances, core_radius + ring_width * np.tanh((distances - core_radius).clip(0) / ring_width)
    )
    return offsets * (contracted / distances)[:, None]


def _compute_coordinates(edge_weights: np.ndarray) -> np.ndarray:
    """Run force-directed placement (Fruchterman & Reingold 1991), in which all nodes repel and edges attract."""
    node_count = len(edge_weights)
    neighbours = _find_strongest_neighbours(edge_weights, ATTRACTING_EDGE_COUNT)
    neighbour_weights = np.take_along_axis(edge_weights, neighbours, axis=1)
    stiffness = (neighbour_weights / np.maximum(neighbour_weights[:, :1], MIN_EDGE_WEIGHT)).ravel()
    sources = np.arange(node_count).repeat(neighbours.shape[1])
    targets = neighbours.ravel()

    initial_sd = np.sqrt(node_count) / 2
    coordinates = np.random.default_rng(0).normal(0, initial_sd, (node_count, 2)).astype(np.float32)
    iteration_count = ITERATION_COUNT if node_count < LARGE_NETWORK_NODE_COUNT else LARGE_NETWORK_ITERATION_COUNT
    for max_step_length in np.geomspace(initial_sd, FINAL_STEP_LENGTH, iteration_count):
        force = _compute_repulsion(coordinates) - GRAVITY * coordinates
        displacement = coordinates[targets] - coordinates[sources]
        attraction = displacement * (stiffness * np.hypot(*displacement.T))[:, None]
        np.add.at(force, sources, attraction)
        np.subtract.at(force, targets, attraction)
        coordinates += force * np.minimum(1, max_step_length / (np.hypot(*force.T) + FORCE_EPSILON))[:, None]
    return coordinates


def _compute_repulsion(coordinates: np.ndarray) -> np.ndarray:
    """Sum displacement / distance^2 over the other nodes, by two matrix products to avoid a (node, node, 2) array."""
    squared_norms = (coordinates**2).sum(axis=1)
    ones = np.ones(len(coordinates), np.float32)
    # |x - y|^2 = -2 x.y + |x|^2 + |y|^2
    left_factor = np.column_stack([-2 * coordinates, squared_norms + SOFTENING, ones])
    right_factor = np.column_stack([coordinates, ones, squared_norms])
    squared_distances = left_factor @ right_factor.T
    sums = np.reciprocal(squared_distances, out=squared_distances) @ np.column_stack([coordinates, ones])
    return coordinates * sums[:, 2:] - sums[:, :2]
