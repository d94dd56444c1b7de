"""Identifying the form of a network's `file`, and reading it as edges."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxnbda.data.networks.edges import (
    EDGE_COLUMN_KEYS,
    Edges,
    convert_array,
    convert_graph,
    read_edge_list,
    read_matrix_edges,
)
from jaxnbda.data.networks.graphml import GRAPHML_SUFFIX, read_graphml
from jaxnbda.data.positions import label_matrix, list_positions
from jaxnbda.data.time_axis import TimeAxis
from jaxnbda.errors import InputError
from jaxnbda.io.reader import compute_checksum, read_bytes
from jaxnbda.io.table import Table, get_aliases
from jaxnbda.io.table_cache import ReadContext
from jaxnbda.validation import get_bool


def read_edges(
    settings: Mapping[str, Any], input_name: str, context: ReadContext, time_axis: TimeAxis, ids: Sequence[str] | None
) -> Edges:
    """Read a matrix, an edge list, a GraphML file, an array or a networkx graph.

    Args:
        settings: The network's keys, of which `file`, `directed`, `from`, `to` and `weight` are used.
        input_name: The name of the network in messages.
        context: The state shared by the diffusion's tables.
        time_axis: Converts the `after` column of an edge list.
        ids: The labels of the rows of an unlabelled array, if there are any.
    """
    error_location = f"{context.location}, {input_name}"
    source = settings["file"]
    directed = get_bool(settings, "directed", error_location)
    aliases = get_aliases(settings, EDGE_COLUMN_KEYS, error_location)
    if isinstance(source, np.ndarray) or hasattr(source, "tocoo"):
        _reject_keys(aliases, EDGE_COLUMN_KEYS, error_location)
        if context.is_positional and ids is None and source.ndim:
            ids = list_positions(source.shape[0])
        return convert_array(source, input_name, ids)
    if hasattr(source, "is_multigraph"):
        _reject_keys(aliases, EDGE_COLUMN_KEYS, error_location)
        return convert_graph(source, input_name)
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == GRAPHML_SUFFIX:
        _reject_keys(aliases, ("from", "to"), error_location)
        return _read_graphml_file(Path(source).expanduser(), aliases.get("weight"), directed, context)

    endpoint_columns = [aliases.get(key, key) for key in ("from", "to")]
    table = context.read_table(source, input_name, endpoint_columns).with_aliases(aliases)
    if not directed:
        table = _infer_endpoint_columns(table, context.notes)
    if aliases or "from" in table or "to" in table:
        return read_edge_list(table, directed, time_axis, context.notes)
    if context.is_positional:
        table = label_matrix(table, ids)
    edges, notes = context.cache.get_or_compute((table, directed), lambda: read_matrix_edges(table, directed))
    context.notes += notes
    return edges


def _reject_keys(aliases: Mapping[str, str], keys: Sequence[str], error_location: str) -> None:
    for key in keys:
        if key in aliases:
            raise InputError(
                f"{error_location}: the key {key} names a column of an edge list, which this is not. Remove it."
            )


def _read_graphml_file(path: Path, weight_attribute: str | None, directed: bool | None, context: ReadContext) -> Edges:
    name = path.as_posix()
    data = context.cache.get_or_compute((path, bytes), lambda: read_bytes(context.cache.directory / path))
    edges, notes = context.cache.get_or_compute(
        (path, weight_attribute, directed), lambda: read_graphml(data, name, weight_attribute, directed)
    )
    context.checksums[name] = compute_checksum(data)
    context.notes += notes
    return edges


def _infer_endpoint_columns(table: Table, notes: list[str]) -> Table:
    """Take the only two columns beside the weights as the endpoints of undirected edges, in either order."""
    if "weight" not in table or "from" in table or "to" in table:
        return table
    other_columns = table.get_other_column_names(["weight", "after"])
    # In a matrix, "weight" would be an animal, and so would have a row as well as a column.
    if len(other_columns) != 2 or table.header[table.get_column_index("weight")] in table.get_text(0):
        return table
    first, second = other_columns
    notes.append(f"{table.name}: {first!r} and {second!r} were taken as the two ends of undirected edges.")
    return table.with_aliases({"from": first, "to": second})
