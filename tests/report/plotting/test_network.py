"""The force-directed layout of networks."""

import numpy as np
import pytest

from jaxnbda.report.plotting import network


def test_layout_separates_disconnected_cliques():
    clique = np.arange(60) % 6
    is_same_clique = clique[:, None] == clique
    coordinates = network.compute_layout(is_same_clique.astype(float)).coordinates
    distance = np.linalg.norm(coordinates[:, None] - coordinates, axis=2)
    assert distance[is_same_clique].max() < distance[~is_same_clique].min()
    assert distance[np.triu_indices(60, 1)].min() > 0.1


@pytest.mark.parametrize("node_count", [1, 2, 9])
def test_layout_gives_isolated_nodes_distinct_coordinates(node_count):
    coordinates = network.compute_layout(np.zeros((node_count, node_count))).coordinates
    assert np.isfinite(coordinates).all()
    assert len(np.unique(coordinates.round(1), axis=0)) == node_count


def test_layout_of_large_network_keeps_strongest_nodes(monkeypatch):
    monkeypatch.setattr(network, "MAX_NODES", 2)
    edge_weights = np.diag([9.0, 0, 0, 0])
    edge_weights[1, 3] = 1
    assert network.compute_layout(edge_weights).individual_indices.tolist() == [1, 3]
    assert "Only the 2 best connected" in network.describe_drawing(4)


def test_layout_of_dense_network_keeps_the_strongest_edges_of_each_node():
    weights = np.triu(np.random.default_rng(0).permutation(80 * 80).reshape(80, 80) + 1.0, 1)
    weights += weights.T
    is_drawn = network.compute_layout(weights).edge_weights > 0
    assert is_drawn[np.arange(80), weights.argmax(axis=1)].all()
    assert is_drawn.sum() <= 2 * 80 * network.BACKBONE_EDGE_COUNT
    assert "Only the 4 strongest connections" in network.describe_drawing(80)


def test_layout_of_binary_network_creates_no_hubs():
    assert (network.compute_layout(np.ones((80, 80))).edge_weights > 0).sum(axis=1).max() < 20


def test_layout_is_not_dominated_by_isolated_nodes():
    coordinates = network.compute_layout(np.pad(np.ones((20, 20)), (0, 2))).coordinates
    distances = np.hypot(*coordinates.T)
    assert distances[:20].max() < distances[20:].min()
    assert distances.max() <= (1 + network.OUTLIER_RING_WIDTH) * distances[:20].max()
