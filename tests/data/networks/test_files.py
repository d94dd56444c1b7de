"""Edge lists with other column names, and GraphML."""

import pytest

from jaxnbda import Diffusion

DIRECTED = [[0, 0, 0], [0.5, 0, 0], [2, 0, 0]]
UNDIRECTED = [[0, 0.5, 2], [0.5, 0, 0], [2, 0, 0]]
GRAPHML = """<?xml version="1.0" encoding="utf-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="w" for="edge" attr.name="weight" attr.type="double"/>
<key id="v" for="node" attr.name="name" attr.type="string"/>
<graph edgedefault="undirected">
<node id="n2"><data key="v">Cleo</data></node>
<node id="n0"><data key="v">Ann</data></node>
<node id="n1"><data key="v">Bob</data></node>
<edge source="n0" target="n1"><data key="w">0.5</data></edge>
<edge source="n0" target="n2"><data key="w">2</data></edge>
</graph>
</graphml>
"""


def read_weights(file, keys=None):
    return Diffusion(None, {"file": file, **(keys or {})}).networks["social"][0][1].toarray().tolist()


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("V1,V2,weight\na,b,0.5\na,c,2\n", {}, UNDIRECTED),
        ("V1,V2,sri\na,b,0.5\na,c,2\n", {"weight": "sri"}, UNDIRECTED),
        ("x,y,weight,sri\na,b,9,0.5\na,c,9,2\n", {"from": "x", "to": "y", "weight": "sri"}, UNDIRECTED),
        ("x,y,weight\nb,a,0.5\nc,a,2\n", {"from": "y", "to": "x", "directed": True}, DIRECTED),
        ("from,to,weight\nb,a,0.5\nc,a,2\n", {"from": "to", "to": "from", "directed": True}, DIRECTED),
        ("id,a,weight\na,0,1\nweight,2,0\n", {}, [[0, 1], [2, 0]]),
    ],
)
def test_edge_list_accepts_column_aliases(write_file, text, keys, expected):
    assert read_weights(write_file("edges.csv", text), keys) == expected


@pytest.mark.parametrize(
    ("weight_column", "keys"), [("sri", {}), ("sri", {"from": "V1", "to": "V2"}), ("weight", {"directed": True})]
)
def test_edge_list_with_unknown_columns_asks_for_keys(write_file, assert_input_error, weight_column, keys):
    with assert_input_error("An edge list has the columns from, to and weight", 'from = "V1"'):
        read_weights(write_file("edges.csv", f"V1,V2,{weight_column}\na,b,1\na,c,2\nb,c,3\nb,d,4\n"), keys)


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        (GRAPHML, {}, UNDIRECTED),
        (GRAPHML.replace("undirected", "directed"), {}, DIRECTED),
        (GRAPHML.replace('"weight"', '"Weight"'), {}, UNDIRECTED),
        (GRAPHML.replace('"weight"', '"sri"'), {"weight": "sri"}, UNDIRECTED),
        (
            GRAPHML.replace('"double"/>', '"double"><default>2</default></key>').replace('<data key="w">2</data>', ""),
            {},
            UNDIRECTED,
        ),
    ],
    ids=["undirected", "directed", "capital", "named", "default"],
)
def test_graphml_gives_its_weights(write_file, text, keys, expected):
    assert read_weights(write_file("network.graphml", text), keys) == expected


def test_graphml_keeps_ids_and_isolated_nodes(write_file):
    diffusion = Diffusion(None, write_file("network.graphml", GRAPHML))
    assert (diffusion.ids, list(diffusion.checksums)) == (("Ann", "Bob", "Cleo"), ["network.graphml"])
    text = GRAPHML.replace('"n', '"0').replace("</graph>", '<node id="NA"/></graph>')
    assert Diffusion(None, write_file("plain.graphml", text)).ids == ("00", "01", "02", "NA")


@pytest.mark.parametrize(
    ("name", "text", "expected_text"),
    [
        ("network.graphml", GRAPHML[:-30], "cannot be read as GraphML"),
        ("network.graphml", GRAPHML.replace('"weight"', '"sri"'), 'weight = "sri"'),
        ("network.graphml", GRAPHML.replace('<data key="w">2</data>', ""), "has no 'weight'"),
        ("network.xml", GRAPHML, "the ending .graphml"),
    ],
    ids=["truncated", "other attribute", "missing weight", "other suffix"],
)
def test_unreadable_graphml_names_the_cause(write_file, assert_input_error, name, text, expected_text):
    with assert_input_error(name, expected_text):
        read_weights(write_file(name, text))
