"""Rows that are not data are skipped, or rejected with a message that names their kind."""

import numpy as np
import openpyxl
import pytest

from jaxnbda import Diffusion, Study, read_sightings
from jaxnbda.io.cells import parse_number
from jaxnbda.io.reader import read_table
from tests.support.tables import read_weights

EDGES = "V1,V2,weight\na,b,0.5\nb,c,2\n"
EXPECTED_WEIGHTS = [[0, 0.5, 0], [0.5, 0, 2], [0, 2, 0]]
TRIANGLE_EDGES = f"{EDGES}a,c,0.25\n"
TRIANGLE_WEIGHTS = [[0, 0.5, 0.25], [0.5, 0, 2], [0.25, 2, 0]]


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_code_fences_are_skipped(write_file, separator, line_end):
    text = f"```csv\n{EDGES}```\n".replace(",", separator).replace("\n", line_end)
    assert read_weights(write_file("edges.csv", text.encode())) == EXPECTED_WEIGHTS


@pytest.mark.parametrize(
    ("text", "expected_texts"),
    [
        (f"{TRIANGLE_EDGES}Total,,7\n", ("row 5", "totals row")),
        (EDGES.replace("\n", "\nm,,h\n", 1), ("row 2", "row of units")),
        ("Pair,,Kind\nfrom ring,to ring,type\na,b,x\n", ("row 2 is a second header row",)),
        (f"```\n{EDGES}c,d,x\n```", ("row 5", "is not a number")),
    ],
)
def test_error_names_the_kind_of_row(write_file, assert_input_error, text, expected_texts):
    with assert_input_error(*expected_texts):
        Diffusion(None, write_file("edges.csv", text))


@pytest.mark.parametrize(
    ("text", "expected_note"),
    [
        (f"{TRIANGLE_EDGES}Total,,2.75\n", "row 5 holds the sums"),
        (f"{TRIANGLE_EDGES}Total,-,2.75\n", "row 5 holds the sums"),
        (f"{TRIANGLE_EDGES}Total,NA,2.75\n", "row 5 holds the sums"),
        (f"{TRIANGLE_EDGES},,\n,Sum:,2.76\n", "row 6 holds the sums"),
        (f"{TRIANGLE_EDGES}TOTAL,,2.75\n".replace(",", ";").replace(".", ","), "row 5 holds the sums"),
        (TRIANGLE_EDGES.replace("\n", "\n,,-\n", 1), "row 2 holds units"),
        (TRIANGLE_EDGES.replace("\n", "\n(id),(id),min\n", 1), "row 2 holds units"),
        (TRIANGLE_EDGES.replace("\n", "\nring,ring,(minutes)\n", 1), "row 2 holds units"),
        (f"Pair,,Value\n{TRIANGLE_EDGES}", "the header is row 2"),
        (f"Pair,Value,\n{TRIANGLE_EDGES}", "the header is row 2"),
        (TRIANGLE_EDGES.replace("a,c", "\uff41,c"), "'\uff41' as 'a'"),
        ("id,a,b,c,Total\na,0,.5,.25,.75\nb,.5,0,2,2.5\nc,.25,2,0,2.25\nTotal,.75,2.5,2.25,5.5\n", "sums of the rows"),
    ],
)
def test_unambiguous_rows_are_skipped_with_a_note(write_file, text, expected_note):
    path = write_file("network.csv", text)
    assert read_weights(path) == TRIANGLE_WEIGHTS
    assert expected_note in "".join(Diffusion(None, path).notes)


def test_totals_row_of_sightings_is_not_a_group(write_file):
    sightings = read_sightings(write_file("groups.csv", "group,a,b\ng1,1,1\ng2,1,0\ng3,1,1\nTotal,3,2\n"))
    assert sightings.counts.tolist() == [3, 2]


@pytest.mark.parametrize(
    "text",
    [
        "id,order\na,1\nb,2\nTotal,3\n",
        "id,order\na,1\nb,2\nc,3\nTotal,4\n",
        "id,order\na,1\nb,2\nc,3\nTotal,\n",
        "id,order\na,1\nb,2\nc,6\nMean,3\n",
        "id,sex,age\na,F,1\nb,F,2\nc,M,3\nTotal,F,6\n",
        "id,age,mass\na,1,9\nb,2,8\nc,3,9\nTotal,6,9\n",
        "id,group\nTotal,1\nb,1\nc,1\nTotal,3\n",
        "id,a,b,c,Total\na,0,1,1,2\nb,1,0,1,2\nc,1,1,0,2\nTotal,2,2,2,\n",
        "from,to\nm,s\ng,h\n",
        "id,sex,age\nd,m,-\ne,f,3\n",
        "sex,id,age\n-,d,-\nf,e,3\n",
        "id,age\n-,\ne,3\n",
    ],
)
def test_data_rows_that_resemble_totals_or_units_are_kept(write_file, text):
    table = read_table(write_file("table.csv", text), "table")
    assert [",".join(row) for row in (table.header, *zip(*table.columns, strict=True))] == text.splitlines()


def test_row_of_sums_is_rejected_if_its_label_is_an_individual(write_file, assert_input_error):
    edges = write_file("edges.csv", f"{TRIANGLE_EDGES}a,Total,1\n")
    with assert_input_error("events.csv, row 5", "'Total' is also an individual", "move it above"):
        Diffusion(write_file("events.csv", "id,time\na,1\nb,2\nc,3\nTotal,6\n"), edges)
    diffusion = Diffusion(write_file("events.csv", "id,time\na,1\nb,2\nTotal,6\nc,3\n"), edges)
    assert dict(zip(diffusion.ids, diffusion.acquisition_time, strict=True)) == {"a": 1, "b": 2, "c": 3, "Total": 6}


def test_column_names_match_whatever_separates_their_words(write_file):
    path = write_file("animals.csv", "Ring,Solve Order,At Risk,body.mass\na,2,yes,5\nb,1,yes,6\nc,,no,7\n")
    diffusion = Diffusion(path, write_file("edges.csv", EDGES), individuals=path, id="ring", order="solve_order")
    assert diffusion.acquisition_time.tolist() == [2, 1, np.inf]
    assert diffusion.individuals.at_risk.tolist() == [True, True, False]
    assert list(diffusion.individuals.covariates) == ["body.mass"]
    assert diffusion.individuals.get_covariate("body_mass").tolist() == [5, 6, 7]


def test_read_me_sheet_is_skipped(tmp_path, assert_input_error):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Collected in spring"])
    sheet = workbook.create_sheet("edges")
    for line in EDGES.splitlines():
        sheet.append(line.split(","))
    path = tmp_path / "book.xlsx"
    workbook.save(path)
    assert read_weights(path) == EXPECTED_WEIGHTS
    assert "the sheet 'Sheet' has no table" in read_table(path, "table").notes[0]
    with assert_input_error("Name one"):
        read_table(path, "table", ["collected in spring"])


def test_thousands_separators_are_not_read_as_decimal_marks(write_file, assert_input_error):
    def read_times(text):
        return Diffusion(write_file("events.csv", text), write_file("edges.csv", EDGES)).acquisition_time[:2].tolist()

    assert read_times("id;time\na;1 250\nb;45\u00a0018,5\n") == [1250, 45018.5]
    assert read_times("id;time\na;1.250\nb;0.5\n") == [1.25, 0.5]
    assert read_times("id,time\na,1.250\nb,45.018\n") == [1.25, 45.018]
    with assert_input_error("'45.018'", "thousands separator"):
        read_times("id;time\na;950\nb;45.018\n")
    individuals = write_file("animals.csv", "id;mass\na;950\nb;1.250\nc;2.100\n")
    with assert_input_error("has '1.250' among numbers"):
        Study([Diffusion(["a", "b"], "edges.csv", individuals=individuals)]).model(asocial=["mass"])


def test_parse_number_reads_full_width_forms_but_not_superscripts():
    assert parse_number("\uff0d\uff10\uff0e\uff18") == -0.8
    assert parse_number("\uff11\uff0c\uff15", decimal_comma=True) == 1.5
    assert np.isnan(parse_number("10\N{SUPERSCRIPT TWO}"))
    assert np.isnan(parse_number("\uff11\uff3f\uff12"))
