"""Posterior draws of a network's edge weights, as an edge list with the further column "draw"."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxnbda.data.networks.edges import Edges
from jaxnbda.errors import InputError
from jaxnbda.io import cells
from jaxnbda.io.table import Table
from jaxnbda.size_limits import require_within_limit

DRAW_COLUMNS = ("draw", "from", "to", "weight")
MIN_DRAW_COUNT = 2


@dataclass(frozen=True, eq=False)
class EdgeDraws:
    """The draws of a network. A pair that they do not list has no edge.

    Attributes:
        edges: One edge for each pair, with its mean weight. An undirected pair is listed in one direction.
        is_directed: Whether the two directions of a pair are separate edges.
        weights: The draws, which are between 0 and 1, shape (draw, edge).
    """

    edges: Edges
    is_directed: bool
    weights: np.ndarray

    def build_mean_edges(self) -> Edges:
        """Return the mean network, with both directions of each undirected pair."""
        edges = self.edges
        if self.is_directed:
            return edges
        return edges._replace(
            learner_index=np.concatenate([edges.learner_index, edges.source_index]),
            source_index=np.concatenate([edges.source_index, edges.learner_index]),
            weight=np.tile(edges.weight, 2),
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the table from which `read_edge_draws` reads these draws."""
        draw, edge = np.indices(self.weights.shape).reshape(2, -1)
        ids = np.array(self.edges.ids, object)
        endpoints = ids[self.edges.source_index[edge]], ids[self.edges.learner_index[edge]]
        return pd.DataFrame(dict(zip(DRAW_COLUMNS, (draw + 1, *endpoints, self.weights.ravel()), strict=True)))


def read_edge_draws(table: Table, *, is_directed: bool) -> EdgeDraws:
    """Read a table with DRAW_COLUMNS, in which "to" learns from "from". Self-loops are ignored."""
    table.require_columns(list(DRAW_COLUMNS), [])
    endpoint_ids = np.column_stack([cells.read_ids(table, "to"), cells.read_ids(table, "from")])
    weight = cells.read_numbers(table, "weight")
    is_pair = endpoint_ids[:, 0] != endpoint_ids[:, 1]
    table.raise_for_cells(
        is_pair & ~((weight > 0) & (weight < 1)),
        "weight",
        "is not above 0 and below 1. Convert logits to proportions, and omit the pairs that have no edge.",
    )
    codes, ids = pd.factorize(endpoint_ids.ravel())
    require_within_limit(len(ids), "animals", table.name)
    endpoints = codes.reshape(-1, 2) if is_directed else np.sort(codes.reshape(-1, 2))
    rows = np.flatnonzero(is_pair)
    edge_index, edge_keys = pd.factorize(endpoints[rows] @ np.array([len(ids), 1]))
    draw_index, draw_labels = pd.factorize(cells.read_ids(table, "draw")[rows])
    if len(draw_labels) < MIN_DRAW_COUNT:
        raise InputError(f'{table.name} has fewer than {MIN_DRAW_COUNT} draws. Give a single network as file = "...".')
    learner_index, source_index = np.divmod(edge_keys, len(ids))

    cell_keys, first_rows, cell_index = np.unique(
        edge_index * len(draw_labels) + draw_index, return_index=True, return_inverse=True
    )
    has_conflict = np.zeros(len(table), bool)
    has_conflict[rows] = weight[rows] != weight[rows[first_rows[cell_index]]]
    hint = "Keep one." if is_directed else "Keep one or, if direction matters, give directed = true."
    table.raise_for_cells(has_conflict, "weight", f"differs from an earlier weight of this pair and draw. {hint}")
    draw_counts = np.bincount(cell_keys // len(draw_labels))
    if draw_counts.min() < len(draw_labels):
        edge = draw_counts.argmin()
        raise InputError(
            f"{table.name}: {ids[source_index[edge]]!r} and {ids[learner_index[edge]]!r} have a weight in "
            f"{draw_counts[edge]:,} of the {len(draw_labels):,} draws. List each pair in every draw, or in none."
        )

    weights = weight[rows[first_rows]].reshape(len(edge_keys), -1).T
    edges = Edges(
        name=table.name,
        ids=list(ids),
        learner_index=learner_index,
        source_index=source_index,
        weight=weights.mean(axis=0),
        first_row_numbers=table.row_numbers[np.unique(codes, return_index=True)[1] // 2],
    )
    return EdgeDraws(edges=edges, is_directed=is_directed, weights=weights)
