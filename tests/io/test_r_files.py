"""Tables in files that R saved. r_inputs/tables.R made them."""

import shutil
import time

import pytest

import jaxnbda as nb
from jaxnbda.io.reader import read_table
from jaxnbda.specification.covariates import encode_covariates
from tests.support import R_INPUT_DIRECTORY

INPUTS = R_INPUT_DIRECTORY
TABLES = INPUTS / "tables.RData"


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("birds", "count", ["1", "", "3"]),
        ("birds", "is_adult", ["TRUE", "", "FALSE"]),
        ("birds", "zoned", ["2024-01-15 09:10:00", "2024-07-15 23:30:15", ""]),
        ("birds", "parsed", ["2024-01-15 09:10:00", "2024-07-15 23:30:15", ""]),
        ("birds", "day", ["2024-01-15", "2024-07-15", ""]),
        ("birds", "age", ["adult", "", "juvenile"]),
        ("birds", "mass_z", ["-1", "0", "1"]),
        ("birds", "position.y", ["4", "5", "6"]),
        ("birds", "partners", ["b, c", "a", ""]),
        ("counts", 0, ["g1", "g2"]),
        ("counts", "a", ["1", "0"]),
        ("text_matrix", "order", ["2", "1"]),
        ("mixed/network", "2", ["0", "1"]),
    ],
)
def test_read_table_gives_the_values_that_r_prints(name, column, expected):
    assert read_table(f"{TABLES}#{name}", "table").get_text(column).tolist() == expected


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="The time zone of the process cannot be set.")
def test_times_without_a_zone_are_local_and_noted(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        table = read_table(f"{TABLES}#unzoned", "events")
    time.tzset()
    assert table.get_text("time").tolist() == ["2024-01-15 21:00:00"]
    assert "no time zone" in table.notes[0]


def test_default_workspace_name_is_an_r_file(tmp_path):
    shutil.copy(TABLES, tmp_path / ".RData")
    assert read_table(tmp_path / ".RData#counts", "table").header == ("", "a", "b")


def test_first_level_of_a_factor_is_the_reference_after_conversion(tmp_path):
    events = {"id": ["a", "c"], "trial": 1, "time": [1, 2], "t_end": 3}
    networks = {"trial": [1], "focal": ["a"], "other": ["c"], "kin": [1]}
    birds = read_table(f"{TABLES}#birds", "birds").take_rows([0, 2])
    study = nb.from_stbayes(events, networks, ILV_c=birds, ILVi=["age"])
    for version in (study, nb.read_study(nb.write_study(study, tmp_path))):
        assert list(encode_covariates(version.diffusions, ["age"], version.model().reference)["age"]) == ["age[adult]"]


def test_nbda_object_given_as_a_table_points_to_convert(assert_input_error):
    with assert_input_error("jaxnbda convert"):
        read_table(INPUTS / "herd.rds", "sightings")
