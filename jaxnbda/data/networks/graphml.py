"""Reading a network in GraphML."""

from __future__ import annotations

import re
import warnings
from numbers import Real
from typing import Any

from jaxnbda.data.networks.edges import Edges, convert_links
from jaxnbda.errors import InputError
from jaxnbda.io.table import as_text
from jaxnbda.validation import format_items, require_known

GRAPHML_SUFFIX = ".graphml"
_GENERATED_NODE_ID = re.compile(r"n\d+")


def read_graphml(
    data: bytes, name: str, weight_attribute: str | None, directed: bool | None
) -> tuple[Edges, list[str]]:
    """Read the one graph of a GraphML file, in which the target of a directed edge learns from its source.

    Args:
        data: The content of the file.
        name: The file name, for messages.
        weight_attribute: The edge attribute that holds the weights, or None for the one called "weight".
        directed: The network's setting, which must agree with the file if it is given.

    Returns:
        The edges, and notes on how they were read.
    """
    graph = _parse_graph(data, name)
    if directed is not None and directed != graph.is_directed():
        kind = "directed" if graph.is_directed() else "undirected"
        raise InputError(f"{name} declares its edges {kind}. Remove the network's key directed, or correct the file.")
    notes: list[str] = []
    ids = _get_node_ids(graph, name, notes)
    attribute = _select_weight_attribute(graph, name, weight_attribute)
    if attribute is None:
        notes.append(f"{name}: it has no edge attribute 'weight', so every edge counts as 1.")
    default = 1 if attribute is None else graph.graph["edge_default"].get(attribute)
    links = [
        (ids[source], ids[target], attributes.get(attribute, default))
        for source, target, attributes in graph.edges(data=True)
    ]
    unweighted_edges = [f"{source!r} to {target!r}" for source, target, weight in links if weight is None]
    if unweighted_edges:
        raise InputError(
            f"{name}: the edge from {format_items(unweighted_edges, quoted=False)} has no {attribute!r}. Add it."
        )
    return convert_links(list(ids.values()), links, graph.is_directed(), name), notes


def _parse_graph(data: bytes, name: str) -> Any:
    from networkx import GraphMLReader

    try:
        with warnings.catch_warnings(action="ignore"):  # They concern ports and attribute types, which are not needed.
            graphs = list(GraphMLReader()(string=data))
    except Exception as error:  # networkx raises its own errors, XML errors, and built-in ones for bad values.
        raise InputError(
            f"{name} cannot be read as GraphML ({error}). Export it again, or export an edge list as .csv."
        ) from error
    if len(graphs) != 1:
        raise InputError(f"{name} has {len(graphs)} GraphML graphs. Export one graph, or an edge list as .csv.")
    return graphs[0]


def _get_node_ids(graph: Any, name: str, notes: list[str]) -> dict[str, str]:
    """Map each node to its animal's id. igraph numbers the nodes n0, n1, ..., and keeps ids in the attribute "name"."""
    names = dict(graph.nodes(data="name"))
    if names and None not in names.values() and all(map(_GENERATED_NODE_ID.fullmatch, names)):
        notes.append(f"{name}: the node attribute 'name' was taken as the id.")
        return {node: as_text(node_name) for node, node_name in names.items()}
    return {node: as_text(node) for node in names}


def _select_weight_attribute(graph: Any, name: str, weight_attribute: str | None) -> str | None:
    """Return the edge attribute that holds the weights, or None if the graph is unweighted."""
    example_values = dict(graph.graph["edge_default"])
    for _, _, attributes in graph.edges(data=True):
        example_values |= attributes
    if weight_attribute is not None:
        require_known([weight_attribute], example_values, "edge attribute", name)
        return weight_attribute
    matches = [attribute for attribute in example_values if attribute.casefold() == "weight"]
    if matches:
        return "weight" if "weight" in matches else matches[0]
    numeric_attributes = [attribute for attribute, value in example_values.items() if isinstance(value, Real)]
    if numeric_attributes:
        raise InputError(
            f"{name} has no edge attribute 'weight', but has {format_items(numeric_attributes)}. "
            "Name the one that holds the weights with the network's key weight, "
            f'as in weight = "{numeric_attributes[0]}".'
        )
    return None
