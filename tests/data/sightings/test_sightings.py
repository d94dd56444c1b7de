"""Each layout of sightings, and the association indices."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from jaxnbda import Sightings, read_sightings

MATRIX = "a,b,c\n1,1,0\n1,0,0\n1,1,1\n0,0,1\n"
SRI = [[0, 2 / 3, 1 / 4], [2 / 3, 0, 1 / 3], [1 / 4, 1 / 3, 0]]
LONG_OPTIONS = {"id": "id", "group": "group"}
LAYOUTS = {
    "no row names": (MATRIX, {}),
    "R's row names": ('"",a,b,c\n1,1,1,0\n2,1,0,0\n3,1,1,1\n4,0,0,1\n', {}),
    "R's write.table": ('"a" "b" "c"\n"1" 1 1 0\n"2" 1 0 0\n"3" 1 1 1\n"4" 0 0 1\n', {}),
    "labels of groups": ("flock,a,b,c\nf1,1,1,0\nf2,1,0,0\nf3,1,1,1\nf4,0,0,1\n", {}),
    "labels last, and comments": ("a,b,c,group,notes\n1,1,0,1,\n1,0,0,2,rain\n1,1,1,3,\n0,0,1,4,\n", {}),
    "blanks": (MATRIX.replace("0", ""), {}),
    "booleans": (MATRIX.replace("0", "FALSE").replace("1", "TRUE"), {}),
    "an empty group": (MATRIX + "0,0,0\n", {}),
    "transposed": ("id,g1,g2,g3,g4\nc,0,0,1,1\na,1,1,1,0\nb,1,0,1,0\n", {"transpose": True}),
    "long": ("id,group\nc,4\na,1\nb,1\na,2\na,3\nb,3\nc,3\n", LONG_OPTIONS),
}
REAL_TABLES = {
    "wild_hoppitt_or5.csv": ({}, 331, 60, "X"),
    "wytham_tits_gbi.csv": ({}, 347, 151, None),
    "tits_spring_2021_gbi.csv": ({}, 476, 157, "01101775E5"),
    "sarasota_dolphins_2013_gbi.csv": ({}, 1514, 545, "CL-4898"),
    "sarasota_dolphins_1993_2014_long.csv": ({"id": "Code", "group": "Group"}, 26104, 1921, "None"),
    "kitimat_humpbacks_long.csv": ({"id": "id", "group": "groupid"}, 4064, 530, "72"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_same_network(write_file, layout):
    content, options = LAYOUTS[layout]
    sightings = read_sightings(write_file("seen.csv", content), **options)
    assert (sightings.ids, sightings.counts.tolist()) == (("a", "b", "c"), [3, 2, 2])
    np.testing.assert_allclose(sightings.compute_association("sri"), SRI)


@pytest.mark.parametrize("array_type", [np.asarray, csr_array, pd.DataFrame])
def test_arrays_are_numbered_from_zero(array_type):
    sightings = Sightings(array_type(np.array([[1, 1, 0], [1, 0, 0], [1, 1, 1], [0, 0, 1]])))
    assert sightings.ids == ("0", "1", "2")
    np.testing.assert_allclose(sightings.network("sri"), SRI)


def test_describe_reports_matrix_orientation(write_file):
    text = read_sightings(write_file("seen.csv", LAYOUTS["transposed"][0])).describe()
    assert "the columns were taken as the animals ('g1', 'g2', 'g3'...)" in text
    assert "--transpose" in text


def test_duplicate_membership_counts_once_with_note(write_file):
    sightings = read_sightings(write_file("seen.csv", LAYOUTS["long"][0] + "a,1\n"), **LONG_OPTIONS)
    np.testing.assert_allclose(sightings.compute_association("sri"), SRI)
    assert "1 repeat of an id within a group counted once" in sightings.describe()


def test_placeholder_id_is_noted_and_can_be_excluded(write_file):
    file = write_file("seen.csv", LAYOUTS["long"][0] + "".join(f"None,{group}\n" for group in range(5, 10)))
    assert "--exclude None" in read_sightings(file, **LONG_OPTIONS).describe()
    np.testing.assert_allclose(read_sightings(file, exclude="None", **LONG_OPTIONS).compute_association("sri"), SRI)


def test_periods_count_a_pair_once_and_join_spellings_of_a_date(write_file):
    rows = (
        "id,group,day\na,1,22/10/2016\nb,1,22/10/2016\na,2,2016-10-22\nb,2,22-Oct-16\na,3,2016-10-23\nb,4,2016-10-23\n"
    )
    sightings = read_sightings(write_file("seen.csv", rows + "a,5,2016-10-24\n"), period="day", **LONG_OPTIONS)
    assert (sightings.period_count, sightings.counts.tolist()) == (3, [3, 2])
    assert (sightings.compute_association("sri")[0, 1], sightings.compute_association("hwi")[0, 1]) == (1 / 3, 1 / 2.5)


@pytest.mark.parametrize(
    ("content", "options", "expected_text"),
    [
        (MATRIX + "0,2,0\n", {}, "seen.csv, row 6, column 'b': '2' is not 0 or 1"),
        (MATRIX.replace("c", "a"), {}, "repeats the id 'a'"),
        ("a,b,c\n", {}, "no rows"),
        (MATRIX, {"exclude": "bb"}, "Did you mean 'b'?"),
        (LAYOUTS["long"][0], {}, "--id and --group"),
        (LAYOUTS["long"][0], {"id": "id", "group": "gruop"}, "Did you mean 'group'?"),
        (LAYOUTS["long"][0] + "a,NA\n", LONG_OPTIONS, "row 9, column 'group': 'NA' names no group"),
        (
            "id,group,day\na,1,2016-10-22\nb,1,2016-10-22\nc,2,J\n",
            LONG_OPTIONS | {"period": "day"},
            "row 4, column 'day': 'J'",
        ),
        (
            "id,group,day\na,1,01/02/2016\nb,2,2016-02-01\n",
            LONG_OPTIONS | {"period": "day"},
            "the day or the month first",
        ),
    ],
)
def test_read_sightings_rejects_invalid_tables(write_file, assert_input_error, content, options, expected_text):
    with assert_input_error(expected_text):
        read_sightings(write_file("seen.csv", content), **options)


@pytest.mark.parametrize("index", ["sri", "hwi"])
@pytest.mark.parametrize("unit", ["group", "period"])
def test_indices_equal_the_reference(shared_directory, index, unit):
    period = "period" if unit == "period" else None
    network = read_sightings(shared_directory / "sightings/indices_input.csv", period=period, **LONG_OPTIONS).network(
        index
    )
    expected = pd.read_csv(shared_directory / "sightings/indices_expected.csv")
    actual = [network.loc[a, b] for a, b in zip(expected.a, expected.b, strict=True)]
    np.testing.assert_allclose(actual, expected[f"{index}_by_{unit}"], atol=1e-14)


@pytest.mark.parametrize("name", REAL_TABLES)
def test_real_tables_are_read_without_editing(shared_directory, name):
    options, group_count, individual_count, unusual_id = REAL_TABLES[name]
    sightings = read_sightings(shared_directory / "sightings" / name, **options)
    assert (sightings.group_count, len(sightings.ids)) == (group_count, individual_count)
    assert unusual_id is None or unusual_id in sightings.ids


def test_real_dates_are_read_or_rejected(shared_directory, assert_input_error):
    dolphins = shared_directory / "sightings/sarasota_dolphins_1993_2014_long.csv"
    assert read_sightings(dolphins, id="Code", group="Group", period="Date").period_count == 3312
    with assert_input_error("column 'ymd': 'J' is not a date"):
        read_sightings(
            shared_directory / "sightings/kitimat_humpbacks_long.csv", id="id", group="groupid", period="ymd"
        )
