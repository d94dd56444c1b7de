"""The CSV writer for results and studies, and the inverse of its formula escaping."""

from __future__ import annotations

import re
from itertools import chain
from typing import BinaryIO

import numpy as np
import pandas as pd

# Text that already starts with apostrophes is escaped too, so that unescape_formula restores every text exactly.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-(inf|\d[\d,]*\.?\d*(e[+-]?\d+)?)")
_OTHER_SEPARATOR = re.compile(r"[;|\t\r]")
_SPECIAL_CHARACTER = re.compile(r'[,"\n]')
_CHUNK_ROW_COUNT = 10_000


def write_frame(frame: pd.DataFrame, file: BinaryIO, *, byte_order_mark: bool = False) -> None:
    """Write `frame` as UTF-8 CSV, with numbers at full precision, NaN as an empty cell, and formulas escaped.

    Args:
        frame: The table. Its index is not written.
        file: The destination, which stays open.
        byte_order_mark: Whether to write the mark even if all text is ASCII. Other text always gets it, since
            Excel decodes a file without one in the system code page.
    """
    header = [escape_formula(str(name)) for name in frame.columns]
    labels = {index: _factorise_text(column) for index, (_, column) in enumerate(frame.items()) if _is_text(column)}
    all_text = "".join(chain(header, *(texts for _, texts in labels.values())))
    # Unquoted, such a character in an id could be detected as the separator when the file is read.
    quote_all = bool(_OTHER_SEPARATOR.search(all_text))
    # Unquoted, the only cell of a row would be a blank line if it is empty.
    empty_cell = '""' if quote_all or len(header) == 1 else ""

    def quote_text(text: str) -> str:
        if quote_all or _SPECIAL_CHARACTER.search(text):
            return '"' + text.replace('"', '""') + '"'
        return text or empty_cell

    columns = [column.to_numpy() for _, column in frame.items()]
    for index, (codes, texts) in labels.items():
        # A missing value has the code -1, which selects the last cell.
        columns[index] = np.array([*map(quote_text, texts), empty_cell], dtype=object)[codes]

    encoding = "utf-8-sig" if byte_order_mark or not all_text.isascii() else "utf-8"
    file.write(f"{','.join(map(quote_text, header))}\n".encode(encoding))
    for start in range(0, len(frame), _CHUNK_ROW_COUNT):
        cells = [_format_cells(values[start : start + _CHUNK_ROW_COUNT], empty_cell) for values in columns]
        file.write("\n".join([*map(",".join, zip(*cells, strict=True)), ""]).encode())


def _is_text(column: pd.Series) -> bool:
    return not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf")


def _factorise_text(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, unique_values = pd.factorize(column)
    return codes, [escape_formula(str(value)) for value in unique_values]


def _format_cells(values: np.ndarray, empty_cell: str) -> list[str]:
    """Return text unchanged, and numbers as the shortest text that reads back, four times as fast as `to_csv`."""
    if values.dtype == object:
        return values.tolist()
    # The addition turns -0.0, which would share a code with 0.0, into 0.0. R's NA is a signalling NaN.
    with np.errstate(invalid="ignore"):
        codes, numbers = pd.factorize(values + 0)
    texts = map(repr, numbers.tolist()) if numbers.dtype == np.float64 else map(str, numbers)
    return np.array([*texts, empty_cell], dtype=object)[codes].tolist()


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that escape_formula adds."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
