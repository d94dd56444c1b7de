"""`match_by = "position"`, against the same tables with ids."""

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb

IDS = ["1", "2", "3"]
MATRIX = np.array([[0, 1, 2], [3, 0, 4], [5, 6, 0]])
STUDY = """
[[diffusion]]
match_by = "position"
events = "{events}"
individuals = "individuals.csv"
networks.social = "matrix.csv"
"""


@pytest.mark.parametrize(
    "matrix_text",
    ["V3,V1,V2\n0,1,2\n3,0,4\n5,6,0\n", ",3,1,2\n3,0,1,2\n1,3,0,4\n2,5,6,0\n", "x,y,z\nx,0,1,2\ny,3,0,4\nz,5,6,0\n"],
)
@pytest.mark.parametrize("events", ["events.csv", "individuals.csv"])
def test_study_equals_that_with_ids(write_file, get_contents, matrix_text, events):
    write_file("matrix.csv", matrix_text)
    write_file("events.csv", "id,order\n3,1\n1,2\n")
    write_file("individuals.csv", "age\n7\n8\n9\n" if events == "events.csv" else "age,order\n7,2\n8,\n9,1\n")
    (actual,) = nb.read_study(write_file("study.toml", STUDY.format(events=events))).diffusions
    expected = nb.Diffusion(["3", "1"], pd.DataFrame(MATRIX, IDS, IDS), individuals={"id": IDS, "age": [7, 8, 9]})
    assert get_contents(actual) == get_contents(expected)


def test_row_names_of_individuals_are_ignored(write_file, get_contents):
    frame = pd.DataFrame({"age": [7, 8, 9]})
    expected = nb.Diffusion([2, 1], MATRIX, individuals=frame.assign(id=IDS))
    for individuals in (write_file("individuals.csv", frame.to_csv()), frame.set_axis([2, 3, 1])):
        actual = nb.Diffusion([2, 1], MATRIX, individuals=individuals, match_by="position")
        assert get_contents(actual) == get_contents(expected)


def test_row_names_beside_one_column_are_ids_without_positions(write_file):
    diffusion = nb.Diffusion(["b"], MATRIX, individuals=write_file("individuals.csv", ",age\na,7\nb,8\nc,9\n"))
    assert diffusion.ids == ("a", "b", "c")


def test_matrix_follows_individuals_or_is_numbered_from_one(get_contents):
    actual = nb.Diffusion(["c"], pd.DataFrame(MATRIX), individuals=["c", "a", "b"], match_by="position")
    assert actual.networks["social"][0][1].toarray().tolist() == [[0, 4, 3], [6, 0, 5], [1, 2, 0]]
    expected = nb.Diffusion([3], pd.DataFrame(MATRIX, IDS, IDS))
    assert get_contents(nb.Diffusion([3], MATRIX, match_by="position")) == get_contents(expected)


@pytest.mark.parametrize(
    ("text", "individuals", "phrase"),
    [("0,1,2\n3,0,4\n5,6,0\n", None, "has a header row"), ("x,y\n0,1\n1,0\n", IDS, "2 rows for 3 individuals")],
)
def test_matrix_of_wrong_shape_is_rejected(write_file, assert_input_error, text, individuals, phrase):
    with assert_input_error(phrase):
        nb.Diffusion([1], write_file("matrix.csv", text), individuals=individuals, match_by="position")


def test_empty_row_between_individuals_is_rejected(write_file, assert_input_error):
    individuals = write_file("individuals.csv", "age,sex\n7,F\n,\n9,M\n")
    with assert_input_error("positions are ambiguous"):
        nb.Diffusion([1], {"a": {"from": [1], "to": [2]}}, individuals=individuals, match_by="position")
