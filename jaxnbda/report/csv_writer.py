"""Result tables as CSV files."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from jaxnbda.io.csv_format import write_frame
from jaxnbda.report.page import ReportTable


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` at full precision. Infinities are written as inf and -inf, and NaN as an empty cell."""
    with path.open("wb") as file:
        write_frame(frame, file)


def write_paper_table(table: ReportTable, path: Path) -> None:
    """Write every row of `table` as the report formats it, with a byte order mark for spreadsheet programs."""
    formatted = pd.DataFrame(table.format_rows(len(table.frame)), columns=table.frame.columns)
    with path.open("wb") as file:
        write_frame(formatted, file, byte_order_mark=True)
