"""File types, members of workbooks and R files, checksums, and unreadable files."""

import gzip
import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata

from jaxnbda import Diffusion, Study, read_sightings
from tests.support.tables import MATRIX_CSV, read_weights


@pytest.mark.parametrize("suffix", [".xlsx", ".rds", ".RData"])
def test_workbooks_and_r_files_match_data_frames(tmp_path, network, get_contents, suffix):
    tables = {
        "events": pd.DataFrame({"id": ["b", "a"], "time": [1.5, 4.0]}),
        "networks": network.rename_axis("id").reset_index(),
        "individuals": pd.DataFrame({"id": list("dcba"), "sex": list("MFFM"), "age": [1.0, 2.5, 3.0, 4.0]}),
        "presence": pd.DataFrame({"id": ["c"], "after": [2.0], "until": [np.nan]}),
    }
    paths = {name: tmp_path / f"{name}{suffix}" for name in tables}
    for name, frame in tables.items():
        object_frame = frame.astype(
            {column_name: object for column_name, column in frame.items() if column.dtype != float}
        )
        if suffix == ".xlsx":
            frame.to_excel(paths[name], index=False)
        elif suffix == ".rds":
            rdata.write_rds(paths[name], object_frame)
        else:
            rdata.write_rda(paths[name], {name: object_frame})
    assert get_contents(Diffusion(**paths)) == get_contents(Diffusion(**tables))


def test_file_with_several_tables_requires_member_name(tmp_path, network, assert_input_error):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        network.to_excel(writer, sheet_name="early")
        network.T.to_excel(writer, sheet_name="late")
    rdata.write_rda(tmp_path / "all.RData", {"early": network.to_numpy(), "late": network.to_numpy().T})
    for name in ("book.xlsx", "all.RData"):
        with assert_input_error(f"{name}#early"):
            read_weights(tmp_path / name)
        with assert_input_error("Did you mean 'late'?"):
            read_weights(tmp_path / f"{name}#lat")
        assert read_weights(tmp_path / f"{name}#late") == network.T.to_numpy().tolist()


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (gzip.compress(MATRIX_CSV.encode(), mtime=0), "a gzip file"),
        (b"RDX3\nX\n\0\0\0\3", "an R file"),
        (b"PK\x03\x04\0\0", ".xlsx"),
        (b"", "is empty"),
        ('id,a,b\na,0,"1\nb,1,0\n', "row 2: a quotation mark"),
        ("id,a,b\na,0,1\nb,1,0,7\n", "row 3: 4 cells under a header of 3"),
        ("id,a,a\na,0,1\na,1,0\n", "repeats the id 'a'"),
        ("id,a,b\na,0,1\nc,1,0\n", "a column but no row for 'b'"),
        ("id,a,b\na,0,-1\nb,1,0\n", "row 2, column 'b': '-1'"),
        ("id,a,b,c\na,0,NA,0\nb,1,0,0\nc,0,0,0\n", "row 2, column 'b': 'NA'"),
        ('id,a,b\na,0,"1,234"\nb,1,0\n', "decimal mark or a thousands separator"),
    ],
)
def test_invalid_file_error_names_the_cause(write_file, assert_input_error, content, expected_text):
    with assert_input_error("net.csv", expected_text):
        read_weights(write_file("net.csv", content))


@pytest.mark.parametrize(("name", "expected_text"), [("t.xlsx", "not an Excel workbook"), ("t.rds", "as an R file")])
def test_text_with_wrong_extension_is_rejected(write_file, assert_input_error, name, expected_text):
    with assert_input_error(name, expected_text):
        read_weights(write_file(name, MATRIX_CSV))


def test_missing_file_error_suggests_similar_name(write_file, assert_input_error):
    write_file("sightings.csv", MATRIX_CSV)
    with assert_input_error("Did you mean 'sightings.csv'?"):
        read_sightings("sigthings.csv")


def test_same_file_name_in_two_directories_has_two_checksums(write_file):
    files = [write_file("north/net.csv", MATRIX_CSV), write_file("south/net.csv", MATRIX_CSV.replace(",", "\t"))]
    study = Study([Diffusion(None, file) for file in files])
    assert study.checksums == {file: hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files}


def test_unnamed_column_is_skipped_in_long_table_only(write_file, assert_input_error):
    write_file("long.csv", "flock,bird,notes,\n1,A,,\n1,B,,\n2,B,late,check ring\n")
    assert read_sightings("long.csv", id="bird", group="flock").counts.tolist() == [1, 2]
    assert Diffusion(None, {"sightings": "long.csv", "id": "bird", "group": "flock"}).counts.tolist() == [1, 2]
    write_file("matrix.csv", "A,B,\n1,1,0\n0,1,1\n")
    for network in ("matrix.csv", {"social": {"sightings": "matrix.csv"}}):
        with assert_input_error("column 3 has values but no title"):
            Diffusion(None, network)


def test_error_for_table_in_memory_names_its_diffusion(network, assert_input_error):
    with assert_input_error("diffusion 'north', events, row 2"):
        Diffusion(["a", "z"], network, name="north")
