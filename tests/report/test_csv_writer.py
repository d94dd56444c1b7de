"""Result tables as CSV files."""

import csv

import numpy as np
import pandas as pd
import pytest

from jaxnbda.report.csv_writer import write_csv


def write_and_read_cells(frame, directory):
    path = directory / "table.csv"
    write_csv(frame, path)
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def test_write_csv_keeps_full_precision(tmp_path):
    values = [1 / 3, -3.2, 5e-324, 1.7e308, np.inf, -np.inf, np.nan]
    _, *rows = write_and_read_cells(pd.DataFrame({"value": values, "count": range(-1, 6)}), tmp_path)
    assert [float(value) for value, _ in rows[:4]] == values[:4]
    assert rows[4:] == [["inf", "3"], ["-inf", "4"], ["", "5"]]
    assert rows[1] == ["-3.2", "0"]


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_write_csv_escapes_formulas(dtype, tmp_path):
    formulas = ["=1+1", "+A", "-A1", "@x", "\t=1", "-2+3"]
    plain_texts = ["B/M-G", "-3.2", "-inf", "007", 'a,"b"\nc', "Zoë", ""]
    frame = pd.DataFrame({"=name": pd.Series([*formulas, *plain_texts, None], dtype=dtype), "n": 1})
    header, *rows = write_and_read_cells(frame, tmp_path)
    assert header == ["'=name", "n"]
    assert [row[0] for row in rows] == [*(f"'{formula}" for formula in formulas), *plain_texts, ""]


@pytest.mark.parametrize("row_count", [0, 4, 25_000])
@pytest.mark.parametrize("names", [["text", "double", "single", "count", "flag"], ["double"]])
def test_write_csv_equals_pandas(tmp_path, row_count, names):
    columns = {
        "text": ['a,"b', "", None, "c\nd"],
        "double": [np.nan, -np.inf, 1e16, 1 / 3e5],
        "single": np.float32([0.1, np.nan, 3, 4]),
        "count": [1, -2, 2**60, 1],
        "flag": [True, False, True, True],
    }
    frame = pd.DataFrame(columns)[names].take(np.arange(row_count) % 4)
    write_csv(frame, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes() == frame.to_csv(index=False, lineterminator="\n").encode()
