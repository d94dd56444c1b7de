"""Each form of network, and its alignment with the individuals."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_matrix, csr_array

from jaxnbda import Diffusion, Sightings

GROUP_MATRIX = pd.DataFrame(
    {"Ann": [1, 1, 1, 1], "Bob": [1, 1, 1, 0], "Cleo": [1, 0, 0, 0], "Dirk": [0, 1, 0, 0], "Eve": [0, 0, 1, 1]}
)


def list_snapshots(diffusion):
    return [(after, matrix.toarray().tolist()) for after, matrix in diffusion.networks["social"]]


def make_edge_list(network):
    return network.rename_axis("to").reset_index().melt("to", var_name="from", value_name="weight")


@pytest.mark.parametrize(
    "convert",
    [
        lambda network: network,
        lambda network: network.iloc[[2, 0, 3, 1], ::-1],
        lambda network: network.to_numpy()[::-1, ::-1] + np.eye(4),
        lambda network: csr_array(network.to_numpy()[::-1, ::-1]),
        lambda network: {"file": coo_matrix(network.to_numpy()[::-1, ::-1])},
        lambda network: {"file": make_edge_list(network), "directed": True},
        lambda network: {"file": make_edge_list(network).to_dict("list"), "directed": True},
        lambda network: nx.from_pandas_edgelist(make_edge_list(network), "from", "to", "weight", nx.DiGraph),
    ],
)
def test_row_learns_from_column_in_every_form(network, convert):
    diffusion = Diffusion(["a"], convert(network), individuals=list("dcba"))
    assert diffusion.ids == tuple("abcd")
    assert list_snapshots(diffusion) == [(-np.inf, network.to_numpy().tolist())]


def test_unlabelled_array_is_numbered_from_zero():
    weights = np.random.default_rng(1).random((12, 12))
    diffusion = Diffusion([10, 2], weights)
    ten = diffusion.ids.index("10")
    two = diffusion.ids.index("2")
    assert diffusion.acquisition_time[[ten, two]].tolist() == [1, 2]
    assert diffusion.networks["social"][0][1][ten, two] == weights[10, 2]


def test_edge_list_is_undirected_and_may_omit_individuals():
    edges = {"from": ["a", "b", "a"], "to": ["b", "a", "a"], "weight": [2, 2, 9]}
    assert list_snapshots(Diffusion(None, edges, individuals=list("abc"))) == [
        (-np.inf, [[0, 2, 0], [2, 0, 0], [0, 0, 0]])
    ]
    graph = nx.Graph([("a", "b")])
    graph.add_node("c")
    assert list_snapshots(Diffusion(None, graph)) == [(-np.inf, [[0, 1, 0], [1, 0, 0], [0, 0, 0]])]


def test_edges_with_equal_after_form_one_snapshot(write_file):
    file = write_file("edges.csv", "from,to,weight,after\na,b,0,9\nb,a,3,5\na,b,1,\n")
    assert list_snapshots(Diffusion(None, {"file": file, "directed": True})) == [
        (-np.inf, [[0, 0], [1, 0]]),
        (5, [[0, 3], [0, 0]]),
        (9, [[0, 0], [0, 0]]),
    ]


def test_network_parts_are_sorted_by_after(network):
    diffusion = Diffusion(None, [{"file": network.T, "after": 15}, {"file": network, "after": 2}])
    assert list_snapshots(diffusion) == [(2, network.to_numpy().tolist()), (15, network.T.to_numpy().tolist())]


def test_matrix_requires_all_individuals_unless_missing_is_unconnected(network, assert_input_error):
    with assert_input_error("lacks 2 individuals of the study: 'e', 'f'", 'missing = "unconnected"'):
        Diffusion(None, network, individuals=list("abef"))
    diffusion = Diffusion(None, {"file": network, "missing": "unconnected"}, individuals=list("abe"))
    assert list_snapshots(diffusion) == [(-np.inf, [[0, 0.25, 0], [0.625, 0, 0], [0, 0, 0]])]
    assert "counted as unconnected: 'e'" in diffusion.describe()
    assert "left out: 'c', 'd'" in diffusion.describe()


def test_edge_list_rejects_unknown_ids_unless_ignored(write_file, assert_input_error):
    file = write_file("edges.csv", "from,to,weight\nAnn,Bob,1\nAnn,Bobb,2\n")
    with assert_input_error("edges.csv, row 3: no individual is called 'Bobb'. Did you mean 'Bob'?"):
        Diffusion(None, file, individuals=["Ann", "Bob"])
    diffusion = Diffusion(None, {"file": file, "others": "ignore"}, individuals=["Ann", "Bob"])
    assert list_snapshots(diffusion) == [(-np.inf, [[0, 1], [1, 0]])]


def test_stacked_matrices_are_split_by_diffusion(write_file):
    file = write_file("nets.csv", "diffusion,id,a,b,c\nx,a,0,1,\nx,b,2,0,\ny,b,,0,3\ny,c,,4,0\n")
    assert list_snapshots(Diffusion(None, file, name="x")) == [(-np.inf, [[0, 1], [2, 0]])]
    assert list_snapshots(Diffusion(None, file, name="y")) == [(-np.inf, [[0, 3], [4, 0]])]


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        (
            {"from": ["a", "b"], "to": ["b", "a"], "weight": [1, 2]},
            "row 2: 'b' and 'a' have the weight 2, but 1 in row 1",
        ),
        ({"from": ["a"], "to": ["b"], "weight": [-1]}, "row 1, column 'weight': '-1' is not a weight"),
        ({"from": ["a"], "to": ["b"], "wieght": [1]}, "Did you mean 'weight'?"),
        (np.array([[0, np.nan], [1, 0]]), "row 'a', column 'b': nan is not a weight"),
        (np.ones((3, 3)), "3 rows for 2 individuals"),
        (np.ones((2, 3)), "must be a square matrix"),
        (nx.MultiGraph([("a", "b")]), "multigraph"),
        ({"file": np.ones((2, 2)), "direted": True}, "Did you mean 'directed'?"),
        ({"file": np.ones((2, 2)), "directed": "no"}, "must be true or false"),
        ({"file": {"id": ["a", "b"], "a": [0, 1], "b": [2, 0]}, "directed": False}, "differs across the diagonal"),
        ([{"file": np.ones((2, 2))}] * 2, "its own 'after'"),
        (["a.csv", "b.csv"], "a network that changes"),
        ({"a|b": np.ones((2, 2))}, "cannot name a network"),
        ({"social": {"after": 3}}, "names no table"),
        ({"sightings": GROUP_MATRIX, "cutoff": 1.5}, "cutoff must be an integer"),
        ({"sightings": GROUP_MATRIX, "index": "sir"}, "Did you mean 'sri'?"),
    ],
)
def test_diffusion_rejects_invalid_network(assert_input_error, source, expected_text):
    with assert_input_error(expected_text):
        Diffusion(None, source, individuals=["a", "b"])


def test_sightings_give_network_of_association_index():
    for source, index in ((Sightings(GROUP_MATRIX), "shrunk"), ({"sightings": GROUP_MATRIX, "index": "hwi"}, "hwi")):
        diffusion = Diffusion(["Bob"], source)
        assert list_snapshots(diffusion) == [(-np.inf, Sightings(GROUP_MATRIX).compute_association(index).tolist())]
        assert (diffusion.counts.tolist(), diffusion.sightings["social"].index) == ([4, 3, 1, 1, 2], index)
        assert diffusion.included() is diffusion


@pytest.mark.parametrize("individuals", [None, ["Ann", "Cleo", "Zed"]])
def test_unseen_individual_has_zero_sightings(individuals):
    diffusion = Diffusion(["Zed"], Sightings(GROUP_MATRIX), individuals=individuals)
    network = diffusion.sightings["social"]
    assert (diffusion.ids[-1], diffusion.counts[-1]) == ("Zed", 0)
    assert tuple(network.sightings.ids[index] for index in network.id_indices) == diffusion.ids
    assert "never seen, and given 0 sightings: 'Zed'" in diffusion.describe()


@pytest.mark.parametrize("individuals", [None, ["Ann", "Cloe"]])
def test_unseen_id_is_rejected_if_likely_typo(assert_input_error, individuals):
    with assert_input_error("no individual called 'Cloe'. Did you mean 'Cleo'?", 'unseen = ["Cloe"]'):
        Diffusion(["Cloe"], Sightings(GROUP_MATRIX), individuals=individuals)
    assert "Cloe" in Diffusion(["Cloe"], {"sightings": GROUP_MATRIX, "unseen": True}, individuals=individuals).ids


def test_sightings_table_is_split_by_diffusion():
    table = pd.concat([GROUP_MATRIX.assign(diffusion="x"), GROUP_MATRIX[:2].assign(diffusion="y")], ignore_index=True)
    assert Diffusion(None, {"social": {"sightings": table}}, name="y").counts.tolist() == [2, 2, 1, 1, 0]
