"""Detection of text encodings."""

import pytest

from jaxnbda.io.reader import read_table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encoding_does_not_depend_on_text_resembling_prose(write_file, encoding):
    ids = ["°/±", "-/€", "Zoë", "Zoé", "Ø’1"]  # noqa: RUF001
    table = read_table(write_file("ids.csv", "\n".join(["§", *ids]).encode(encoding)), "ids")
    assert (table.header, table.get_text(0).tolist()) == (("§",), ids)


@pytest.mark.parametrize(
    ("data", "row"),
    [
        ("id,group\nZoë,1\n".encode() + "Zoë,2\n".encode("cp1252"), 3),
        ("id,group\nAnn,1\n".encode("utf-8-sig") + "Zoë,2\n".encode("cp1252"), 3),
        ("id,group\n春,1\n秋,1\n".encode("shift_jis"), 2),
    ],
)
def test_decoding_error_names_the_row(write_file, assert_input_error, data, row):
    with assert_input_error(f"seen.csv, row {row}", "CSV UTF-8"):
        read_table(write_file("seen.csv", data), "sightings")
