"""Sightings as recorded in the field: composite labels, reused labels and lists of members."""

import itertools

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.cli import run_command

GROUPS = ["A B", "A C", "A B", "B D", "A B C", "D", "A C"]
DATES = ["2030-06-01"] * 3 + ["2030-06-02"] * 2 + ["2030-06-03"] * 2
MEMBER_LISTS = pd.DataFrame({"date": DATES, "sighting": [1, 2, 3, 1, 2, 1, 2], "id": GROUPS})
LONG_TABLE = MEMBER_LISTS.assign(id=MEMBER_LISTS["id"].str.split()).explode("id").reset_index(drop=True)


def assert_expected_counts(sightings):
    assert (sightings.ids, sightings.group_count) == (tuple("ABCD"), 7)
    assert sightings.counts.tolist() == [5, 4, 3, 2]
    assert sightings.compute_association("sri")[0].tolist() == [0, 0.5, 0.6, 0]


@pytest.mark.parametrize("group", ["date,sighting", "Date, Sighting", ["date", "sighting"]])
def test_several_columns_identify_a_group(group):
    assert_expected_counts(nb.Sightings(LONG_TABLE, id="id", group=group))


def test_several_columns_identify_a_group_of_a_matrix():
    matrix = LONG_TABLE[["date", "sighting"]].join(pd.get_dummies(LONG_TABLE["id"], dtype=int))
    assert_expected_counts(nb.Sightings(matrix, group="date,sighting"))


def test_composite_group_joins_spellings_of_a_date():
    table = LONG_TABLE.assign(date=["1-Jun-30", *LONG_TABLE["date"][1:]])
    assert_expected_counts(nb.Sightings(table, id="id", group="date,sighting"))


def test_composite_labels_are_not_concatenated():
    table = {"site": ["1", "11"], "flock": ["11", "1"], "id": ["A", "B"]}
    assert nb.Sightings(table, id="id", group="site,flock").group_count == 2


def test_column_name_with_a_comma_is_one_column():
    table = LONG_TABLE.assign(**{"flock, no.": LONG_TABLE["date"] + "_" + LONG_TABLE["sighting"].astype(str)})
    assert_expected_counts(nb.Sightings(table, id="id", group="flock, no."))


def test_group_labels_reused_on_other_dates_are_rejected(assert_input_error):
    with assert_input_error("'sighting' recurs on other dates", "--group date,sighting", "--period date"):
        nb.Sightings(LONG_TABLE, id="id", group="sighting")


def test_group_labels_reused_within_a_period_are_rejected(assert_input_error):
    with assert_input_error("--group date,sighting"):
        nb.Sightings(LONG_TABLE.assign(season="summer"), id="id", group="sighting", period="season")


def test_dates_of_birth_and_times_of_day_are_not_label_reuse():
    flock = LONG_TABLE.groupby(["date", "sighting"]).ngroup()
    table = pd.DataFrame(
        {
            "born": LONG_TABLE["id"].map({"A": "2001-01-01", "B": "2009-05-01", "C": "2004-01-01", "D": "2020-02-02"}),
            "seen": [f"{date} 10:{minute:02}" for minute, date in enumerate(LONG_TABLE["date"])],
            "flock": flock,
            "id": LONG_TABLE["id"],
        }
    )
    sightings = nb.Sightings(table, id="id", group="flock")
    assert_expected_counts(sightings)
    assert sightings.notes == ()


@pytest.fixture
def monthly_survey():
    rng = np.random.default_rng(0)
    rows = [
        (year, month, day, group, animal)
        for year, month, day, group in itertools.product((2015, 2016), (5, 6), (3, 11, 19), (1, 2))
        for animal in rng.choice(list("ABCDEFGH"), 3, replace=False)
    ]
    return pd.DataFrame(rows, columns=["year", "month", "day", "group", "id"])


@pytest.mark.parametrize(
    ("period", "expected_hint"),
    [(None, "--period year,month,day"), ("day", "--period year,month,day "), ("month", "--period year,month ")],
)
def test_repeating_part_of_a_date_is_rejected(monthly_survey, assert_input_error, period, expected_hint):
    with assert_input_error(expected_hint):
        nb.Sightings(monthly_survey, id="id", group="group", period=period)


def test_several_columns_identify_a_period(monthly_survey):
    dated = monthly_survey[["group", "id"]].assign(date=pd.to_datetime(monthly_survey[["year", "month", "day"]]))
    expected = nb.Sightings(dated, id="id", group="group", period="date")
    actual = nb.Sightings(monthly_survey, id="id", group="group", period="year,month,day")
    assert (actual.group_count, actual.period_count) == (24, 12)
    np.testing.assert_array_equal([actual.together, actual.apart], [expected.together, expected.apart])


def test_consecutive_periods_may_span_many_dates(monthly_survey):
    assert nb.Sightings(monthly_survey, id="id", group="month,day,group", period="year").period_count == 2


@pytest.mark.parametrize(
    ("text", "name"), [(" ", "space"), (";", "semicolon"), ("; ", "semicolon"), (", ", "comma"), ("|", "pipe")]
)
def test_member_lists_are_rejected_until_split(write_file, assert_input_error, text, name):
    table = MEMBER_LISTS.assign(id=MEMBER_LISTS["id"].str.replace(" ", text), scan=range(7))
    path = write_file("scans.csv", table.to_csv(index=False))
    with assert_input_error(f"row 2, column 'id': 'A{text}B' looks like a list", f"--id-separator {name} "):
        nb.read_sightings(path, id="id", group="scan")
    assert_expected_counts(nb.read_sightings(path, id="id", group="scan", id_separator=name))
    assert_expected_counts(nb.read_sightings(path, id="id", id_separator=text.strip() or text))


def test_member_lists_with_two_separators_need_both(assert_input_error):
    table = MEMBER_LISTS.assign(id=["A;B", "A C", "A;B", "B;D", "A;B;C", "D", "A;C"])
    with assert_input_error("'A C' looks like a list", "--id-separator semicolon,space "):
        nb.Sightings(table, id="id", id_separator="semicolon")
    assert_expected_counts(nb.Sightings(table, id="id", id_separator="semicolon,space"))


def test_member_lists_with_periods_and_an_excluded_id():
    actual = nb.Sightings(MEMBER_LISTS, id="id", id_separator="space", period="date", exclude="D")
    expected = nb.Sightings(LONG_TABLE, id="id", group="sighting", period="date", exclude="D")
    assert (actual.ids, actual.counts.tolist()) == (tuple("ABC"), [3, 2, 3])
    np.testing.assert_array_equal([actual.together, actual.apart], [expected.together, expected.apart])


def test_ids_may_contain_spaces(assert_input_error):
    table = {"group": [1, 1, 2, 2], "id": ["Big Bob", "Little Bob", "Bob", "Big Bob"]}
    assert nb.Sightings(table, id="id", group="group").counts.tolist() == [2, 1, 1]
    table = {"group": [1, 1, 2], "id": ["Mary Jane", "Mary", "Jane"]}
    with assert_input_error("--id-separator none"):
        nb.Sightings(table, id="id", group="group")
    assert len(nb.Sightings(table, id="id", group="group", id_separator="none").ids) == 3


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"id": "id", "id_separator": "spaces"}, "Did you mean 'space'?"),
        ({"id_separator": "space"}, "--id-separator needs --id"),
        ({"id": "id"}, "give --id-separator"),
        ({"id": "id", "group": "date,sightng"}, "Did you mean 'sighting'?"),
    ],
)
def test_invalid_options_are_rejected(assert_input_error, options, expected_text):
    with assert_input_error(expected_text):
        nb.Sightings(MEMBER_LISTS, **options)


def test_study_file_reads_composite_groups_and_member_lists(write_file):
    write_file("scans.csv", MEMBER_LISTS.to_csv(index=False))
    write_file("events.csv", "id,order\nA,1\n")
    network = '{ sightings = "scans.csv", id = "id", group = ["date", "sighting"], id_separator = "space" }'
    study = nb.read_study(
        write_file("study.toml", f'[[diffusion]]\nevents = "events.csv"\nnetworks.social = {network}\n')
    )
    for source in (study, nb.read_study(nb.write_study(study, "copy"))):
        assert_expected_counts(source.diffusions[0].sightings["social"].sightings)


def test_unnamed_column_is_rejected_only_in_a_matrix(write_file, assert_input_error):
    path = write_file("long.csv", "flock,bird,notes,\n1,A,,\n1,B,,\n2,B,late,check ring\n")
    assert nb.read_sightings(path, id="bird", group="flock").counts.tolist() == [1, 2]
    with assert_input_error("column 3 has values but no title"):
        nb.read_sightings(write_file("matrix.csv", "A,B,,C\n1,1,0,0\n0,1,1,1\n"))


def test_member_list_without_members_is_skipped():
    table = pd.concat([MEMBER_LISTS[:2], pd.DataFrame({"date": ["(day)"]}), MEMBER_LISTS[2:]], ignore_index=True)
    sightings = nb.Sightings(table, id="id", group="date,sighting", id_separator="space")
    assert_expected_counts(sightings)
    assert "row 3 lists no member in 'id'" in sightings.describe()


def test_group_labels_are_normalised_and_formula_errors_rejected(assert_input_error):
    labels = LONG_TABLE["sighting"][1:].astype(str).tolist()
    table = LONG_TABLE.assign(sighting=["\N{FULLWIDTH DIGIT ONE}", *labels])
    assert_expected_counts(nb.Sightings(table, id="id", group="date,sighting"))
    with assert_input_error("'#REF!' names no group"):
        nb.Sightings(LONG_TABLE.assign(sighting=["#REF!", *labels]), id="id", group="date,sighting")


def test_check_command_accepts_composite_group_and_id_separator(write_file, capsys):
    path = write_file("scans.csv", MEMBER_LISTS.to_csv(index=False))
    assert run_command(["check", path, "--id", "id", "--group", "date,sighting", "--id-separator", "space"]) == 0
    assert "4 animals in 7 groups" in capsys.readouterr().out


def test_write_study_keeps_ids_that_look_like_lists(tmp_path):
    table = {"group": [1, 1, 2], "id": ["Mary Jane", "Mary", "Jane"]}
    study = nb.Study(nb.Diffusion(["Mary"], nb.Sightings(table, id="id", group="group", id_separator="none")))
    (copy,) = nb.read_study(nb.write_study(study, tmp_path)).diffusions
    assert dict(zip(copy.ids, copy.counts, strict=True)) == {"Jane": 1, "Mary": 1, "Mary Jane": 1}
