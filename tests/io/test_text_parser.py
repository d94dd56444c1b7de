"""Delimited text in any common format gives the same table."""

import pytest

from jaxnbda import Diffusion
from tests.support.tables import MATRIX_CSV, read_weights

MATRIX_VARIANTS = {
    "byte-order mark": MATRIX_CSV.encode("utf-8-sig"),
    "UTF-16": MATRIX_CSV.encode("utf-16"),
    "Windows-1252": MATRIX_CSV.encode("cp1252"),
    "decomposed accents": MATRIX_CSV.replace("ë", "e\N{COMBINING DIAERESIS}", 1),
    "CRLF": MATRIX_CSV.replace("\n", "\r\n"),
    "CR": MATRIX_CSV.replace("\n", "\r"),
    "tabs": MATRIX_CSV.replace(",", "\t"),
    "semicolons": MATRIX_CSV.replace(",", ";"),
    "decimal commas": MATRIX_CSV.replace(",", ";").replace(".", ","),
    "title rows": "Associations\nspring, 2021\n\n" + MATRIX_CSV,
    "empty rows and columns": MATRIX_CSV.replace("\n", ",,\n") + ",,,,,\n\n",
    "spaces after commas": MATRIX_CSV.replace(",", ", "),
    "R's write.csv": MATRIX_CSV.replace("id", '""'),
    "R's write.table": '"Zoë" "Ann" "Bo"\n"Zoë" 0 0.5 1.25\n"Ann" 0.75 0 0\n"Bo" 2 0 0\n',
    "no row names": "Zoë,Ann,Bo\n0,0.5,1.25\n0.75,0,0\n2,0,0\n",
    "rows and columns in other orders": "id,Bo,Zoë,Ann\nAnn,0,0.75,0\nZoë,1.25,0,0.5\nBo,0,2,0\n",
    "ids last, and remarks": "Zoë,Ann,Bo,Notes,ID\n0,0.5,1.25,,Zoë\n0.75,0,0,ill,Ann\n2,0,0,,Bo\n",
    "blank for 0": "id,Zoë,Ann,Bo\nZoë,,0.5,1.25\nAnn,0.75,,\nBo,2,,\n",
    "a diagonal of 1 or more": "id,Zoë,Ann,Bo\nZoë,1,0.5,1.25\nAnn,0.75,12,0\nBo,2,0,NA\n",
}
EXPECTED_WEIGHTS = [[0, 0, 0.75], [0, 0, 2], [0.5, 1.25, 0]]  # Ann, Bo, Zoë


@pytest.mark.parametrize("variant", MATRIX_VARIANTS)
def test_format_variants_give_the_same_matrix(write_file, variant):
    assert read_weights(write_file("net.csv", MATRIX_VARIANTS[variant])) == EXPECTED_WEIGHTS
    assert Diffusion(None, "net.csv").ids == ("Ann", "Bo", "Zoë")
