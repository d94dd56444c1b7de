"""Merged cells, formulas and damaged Excel workbooks."""

import io
import zipfile

import numpy as np
import openpyxl
import pytest

from jaxnbda import Diffusion, read_sightings
from jaxnbda.io.reader import read_table

SHEET_PATH = "xl/worksheets/sheet1.xml"


def build_workbook(rows, merged_ranges=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for reference in merged_ranges:
        workbook.active.merge_cells(reference)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def edit_workbook(data, member, edit):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            target.writestr(name, edit(source.read(name)) if name == member else source.read(name))
    return buffer.getvalue()


def test_merged_cells_share_their_value(write_file, network):
    rows = [["Spring trial"], ["id", "order"], ["a", 1], ["b", 2], ["c", None], ["d", None]]
    diffusion = Diffusion(write_file("events.xlsx", build_workbook(rows, ["A1:B1", "B4:B6"])), network)
    assert diffusion.acquisition_time.tolist() == [1, 2, 2, 2]


def test_merged_subheading_is_not_read_as_a_sighting(write_file, assert_input_error):
    rows = [["id", "group"], ["Monday"], ["a", 1], ["b", 1]]
    with assert_input_error("row 2", "names no group"):
        read_sightings(write_file("seen.xlsx", build_workbook(rows, ["A2:B2"])), id="id", group="group")


def test_formula_requires_a_stored_value(write_file, network, assert_input_error):
    data = build_workbook([["id", "order"], ["a", 1], ["b", "=B2+1"]])
    with assert_input_error("events.xlsx, cell B3", "no stored value"):
        Diffusion(write_file("events.xlsx", data), network)
    for cell, expected in ((b'<c r="B3"><f>B2+1</f><v>2</v>', 2), (b'<c r="B3" t="str"><f>""</f><v/>', np.inf)):

        def store_value(xml, cell=cell):
            return xml[: xml.index(b'<c r="B3"')] + cell + xml[xml.rindex(b"</c>") :]

        assert (
            Diffusion(
                write_file("events.xlsx", edit_workbook(data, SHEET_PATH, store_value)), network
            ).acquisition_time[1]
            == expected
        )


@pytest.mark.parametrize("member", [SHEET_PATH, "xl/workbook.xml", "xl/styles.xml", "[Content_Types].xml"])
def test_damaged_workbook_raises_input_error(write_file, assert_input_error, member):
    data = edit_workbook(build_workbook([["id"], ["a"]]), member, lambda xml: xml[:-40])
    with assert_input_error("events.xlsx is damaged"):
        read_table(write_file("events.xlsx", data), "events")
