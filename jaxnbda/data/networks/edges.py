"""Conversion of each form of network to edges between its own ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnbda.data.time_axis import TimeAxis
from jaxnbda.errors import InputError
from jaxnbda.io import cells
from jaxnbda.io.ids import as_id_list, require_distinct_ids
from jaxnbda.io.matrix import EDGE_LIST_HINT, read_matrix
from jaxnbda.io.table import Table, convert_frame
from jaxnbda.size_limits import require_within_limit
from jaxnbda.validation import MAX_LISTED_ITEMS, ErrorCollector, format_count, format_items

EDGE_COLUMN_KEYS = ("from", "to", "weight")


class Edges(NamedTuple):
    """Directed edges, along each of which a learner can learn from a source.

    Attributes:
        name: The name of the file or object, for messages.
        ids: The individuals that the network names.
        learner_index: Indices into `ids`, shape (edge,).
        source_index: Indices into `ids`, shape (edge,).
        weight: The edge weights, shape (edge,).
        after: The time after which each edge applies, shape (edge,). Only an edge list has it.
        first_row_numbers: The row in which each id first occurs, shape (id,). Only an edge list has it.
    """

    name: str
    ids: Sequence[str]
    learner_index: np.ndarray
    source_index: np.ndarray
    weight: np.ndarray
    after: np.ndarray | None = None
    first_row_numbers: np.ndarray | None = None

    @property
    def is_edge_list(self) -> bool:
        """Whether the network was read from an edge list, the only form that omits unconnected individuals."""
        return self.first_row_numbers is not None


def read_matrix_edges(table: Table, directed: bool | None) -> tuple[Edges, list[str]]:
    """Read a labelled matrix, in which the row learns from the column.

    Args:
        table: The matrix. Its diagonal is ignored.
        directed: The network's setting, or None if it is not given.

    Returns:
        The edges, and notes on how they were read.
    """
    notes: list[str] = []
    ids, matrix = read_matrix(_unstack_matrix(table) if "diffusion" in table else table, notes, directed=directed)
    np.fill_diagonal(matrix, 0)
    if directed is False and (matrix != matrix.T).any():
        row, column = np.argwhere(matrix != matrix.T)[0]
        raise InputError(
            f"{table.name}, row {ids[row]!r}, column {ids[column]!r}: {matrix[row, column]:g} differs across the "
            "diagonal. Make the matrix symmetric, or remove directed = false."
        )
    rows, columns = np.nonzero(matrix)
    is_triangular = len(rows) > 1 and ((rows > columns).all() or (rows < columns).all())
    if is_triangular and not directed:
        notes.append(
            f"{table.name}: one triangle is all 0, so the edges are directed. If they are mutual, leave it blank."
        )
    edges = Edges(name=table.name, ids=ids, learner_index=rows, source_index=columns, weight=matrix[rows, columns])
    return edges, notes


def _unstack_matrix(table: Table) -> Table:
    """Drop the column "diffusion" from one of several stacked matrices, and the columns that only the others fill."""
    table = table.drop_columns([table.get_column_index("diffusion")])
    row_ids = set(table.get_text(0)) if table.header else set()
    unused_columns = {
        index
        for index, name in enumerate(table.header)
        if name not in row_ids and cells.find_missing(table, index).all()
    }
    return table.drop_columns(unused_columns)


def read_edge_list(table: Table, directed: bool | None, time_axis: TimeAxis, notes: list[str]) -> Edges:
    """Read an edge list, in which "to" learns from "from".

    Args:
        table: The edge list.
        directed: Unless it is true, each row gives an edge in both directions.
        time_axis: Converts the column "after".
        notes: Receives the notes.
    """
    endpoint_ids, weight, after = _read_edge_columns(table, time_axis, notes)
    codes, ids = pd.factorize(endpoint_ids.ravel())
    require_within_limit(len(ids), "animals", table.name)
    _, first_cells = np.unique(codes, return_index=True)
    endpoints = codes.reshape(-1, 2)
    if not directed:
        endpoints = np.sort(endpoints)
    learner_index, source_index = endpoints.T

    after_codes, _ = pd.factorize(after)
    edge_keys = (after_codes * len(ids) + learner_index) * len(ids) + source_index
    _, rows, edge_index = np.unique(edge_keys, return_index=True, return_inverse=True)
    first_row = rows[edge_index]
    has_conflict = (weight != weight[first_row]) & (learner_index != source_index)
    if has_conflict.any():
        hint = "Keep one." if directed else "Keep one or, if direction matters, give directed = true."
        messages = [
            f"{table.describe_row(row)}: {endpoint_ids[row, 1]!r} and {endpoint_ids[row, 0]!r} have the weight "
            f"{weight[row]:g}, but {weight[first_row[row]]:g} in row {table.row_numbers[first_row[row]]}. {hint}"
            for row in np.flatnonzero(has_conflict)[:MAX_LISTED_ITEMS]
        ]
        raise InputError(*messages)
    if len(rows) < len(table):
        repeats = format_count(len(table) - len(rows), "repeat")
        notes.append(f"{table.name}: {repeats} of a pair, with the same weight, counted once.")

    endpoints = endpoints[rows]
    if not directed:
        endpoints = np.concatenate([endpoints, endpoints[:, ::-1]])
        rows = np.concatenate([rows, rows])
    return Edges(
        name=table.name,
        ids=list(ids),
        learner_index=endpoints[:, 0],
        source_index=endpoints[:, 1],
        weight=weight[rows],
        after=after[rows],
        first_row_numbers=table.row_numbers[first_cells // 2],
    )


def _read_edge_columns(
    table: Table, time_axis: TimeAxis, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (learner, source) ids of shape (row, 2), and the weights and "after" values of shape (row,)."""
    # Other columns are ignored only if the user has named columns and none is missing: one might hold the weights.
    allow_others = bool(table.aliases) and all(key in table for key in EDGE_COLUMN_KEYS)
    table.require_columns(["from", "to"], ["weight", "after"], hint=EDGE_LIST_HINT, allow_others=allow_others)
    unused_columns = table.get_other_column_names([*EDGE_COLUMN_KEYS, "after"])
    if unused_columns:
        notes.append(f"{table.name}: the column {format_items(unused_columns)} is not used.")
    errors = ErrorCollector()
    with errors.collect():
        endpoint_ids = np.column_stack([cells.read_ids(table, "to"), cells.read_ids(table, "from")])
    with errors.collect():
        weight = cells.read_weights(table, "weight") if "weight" in table else np.ones(len(table))
    with errors.collect():
        after = time_axis.read_times(table, "after", default=-np.inf)
    errors.raise_if_any()
    if "weight" not in table:
        notes.append(f"{table.name}: it has no column 'weight', so every edge counts as 1.")
    return endpoint_ids, weight, after


def convert_array(array: Any, name: str, ids: Sequence[str] | None) -> Edges:
    """Convert a NumPy or SciPy array whose rows and columns follow `ids` or, if that is None, are numbered from 0."""
    from scipy.sparse import coo_array

    if array.ndim != 2 or array.shape[0] != array.shape[1] or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a square matrix of numbers, not {array.dtype} of shape {array.shape}.")
    row_count = array.shape[0]
    require_within_limit(row_count, "animals", name)
    if ids is not None and len(ids) != row_count:
        raise InputError(
            f"{name} has {row_count} rows for {len(ids)} individuals. Give it one row and one column for each, in "
            "their order, or match by id with a DataFrame labelled by id."
        )
    ids = as_id_list(range(row_count) if ids is None else ids)
    entries = coo_array(array, dtype=np.float64, copy=True)
    entries.sum_duplicates()
    is_invalid = ~(np.isfinite(entries.data) & (entries.data >= 0)) & (entries.row != entries.col)
    if is_invalid.any():
        messages = [
            f"{name}, row {ids[entries.row[index]]!r}, column {ids[entries.col[index]]!r}: "
            f"{entries.data[index]:g} is not a weight. Give a number that is 0 or more."
            for index in np.flatnonzero(is_invalid)[:MAX_LISTED_ITEMS]
        ]
        raise InputError(*messages)
    return Edges(name=name, ids=ids, learner_index=entries.row, source_index=entries.col, weight=entries.data)


def convert_graph(graph: Any, name: str) -> Edges:
    """Convert a networkx graph, in which the target of a directed edge learns from its source."""
    if graph.is_multigraph():
        raise InputError(f"{name} is a multigraph. Give a graph with one edge, and one weight, for each pair.")
    links = list(graph.edges(data="weight", default=1))
    return convert_links(as_id_list(graph.nodes), links, graph.is_directed(), name)


def convert_links(ids: Sequence[str], links: Sequence[tuple[Any, Any, Any]], directed: bool, name: str) -> Edges:
    """Build the edges of a graph from all of its `ids` and its (from, to, weight) `links`."""
    require_distinct_ids(ids, name)
    table = convert_frame(pd.DataFrame(links, columns=list(EDGE_COLUMN_KEYS)), name)
    edges = read_edge_list(table, directed, TimeAxis(), notes=[])
    node_index = pd.Index(ids).get_indexer(edges.ids)
    return Edges(
        name=name,
        ids=ids,
        learner_index=node_index[edges.learner_index],
        source_index=node_index[edges.source_index],
        weight=edges.weight,
    )
