"""A second spelling of an id in an edge list or in sightings does not become another individual."""

import pytest

from jaxnbda import Diffusion, Sightings

EDGES = "from,to,weight\nAsh,Elm,1\n{},Fir,1\n"


@pytest.mark.parametrize("spelling", ["ASH", "A sh", "Ash."])
def test_second_spelling_is_rejected(write_file, assert_input_error, spelling):
    edges = write_file("edges.csv", EDGES.format(spelling))
    with assert_input_error(f"edges.csv, row 3: {spelling!r} appears to be another spelling of 'Ash'"):
        Diffusion(["Ash"], edges)
    with assert_input_error("another spelling"):
        Diffusion(["Elm"], edges)
    with assert_input_error("another spelling of 'Ash'", "remove the rows"):
        Diffusion(["Ash"], {"social": {"file": edges, "others": "ignore"}}, individuals=["Ash", "Elm", "Fir"])


def test_spellings_that_another_table_declares_are_distinct_individuals(write_file):
    edges = write_file("edges.csv", EDGES.format("ASH"))
    expected_ids = "ASH", "Ash", "Elm", "Fir"
    assert Diffusion(["Ash"], edges, individuals=expected_ids).ids == expected_ids
    assert Diffusion(["Ash", "ASH"], edges).ids == expected_ids


def test_single_sighting_under_a_second_spelling_is_rejected(assert_input_error):
    options = {"id": "members", "id_separator": "space"}
    with assert_input_error("row 3: 'ASH', seen once, appears to be another spelling of 'Ash'"):
        Sightings({"members": ["Ash Elm", "Ash", "ASH Elm"]}, **options)
    for members in (["Ash Elm", "Ash", "ASH Ash"], ["Ash Elm", "Ash", "ASH Elm", "ASH"]):
        assert set(Sightings({"members": members}, **options).ids) == {"ASH", "Ash", "Elm"}
