"""Reading one sheet of an Excel workbook."""

from __future__ import annotations

import io
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from jaxnbda.errors import InputError
from jaxnbda.io.table import as_text, normalise_column_name
from jaxnbda.io.text_parser import MergedRange, Rows
from jaxnbda.validation import format_items, require_known


class Sheet(NamedTuple):
    rows: Rows  # each of full width, or else empty
    merged_ranges: list[MergedRange]  # their value is in their first cell only
    notes: tuple[str, ...] = ()


def read_sheet(data: bytes, file_name: str, sheet_name: str, expected_columns: Sequence[str]) -> Sheet:
    """Read a sheet as text.

    Args:
        data: The content of the workbook.
        file_name: The file name, for messages.
        sheet_name: The sheet to read, or "" for the only one that has a table.
        expected_columns: Column names that identify a table, if any are known.
    """
    if not zipfile.is_zipfile(io.BytesIO(data)) and not data.startswith(b"PK"):
        raise InputError(f"{file_name} is not an Excel workbook. If it is text, give its name the ending .csv.")
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, which are not read.
            return _parse_sheet(data, file_name, sheet_name, expected_columns)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged archive or damaged XML.
        raise InputError(
            f"{file_name} is damaged, or is not an Excel workbook ({type(error).__name__}). "
            "Open it in a spreadsheet program and save a copy as .xlsx or .csv."
        ) from error


def _parse_sheet(data: bytes, file_name: str, sheet_name: str, expected_columns: Sequence[str]) -> Sheet:
    import openpyxl

    workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    if sheet_name:
        require_known([sheet_name], [sheet.title for sheet in workbook.worksheets], "sheet", file_name)
    filled_sheets = {}
    for sheet in [workbook[sheet_name]] if sheet_name else workbook.worksheets:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would truncate the table.
        rows = [[as_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True)]
        if any(map(any, rows)):
            filled_sheets[sheet.title] = rows
    if not filled_sheets:
        return Sheet(rows=[], merged_ranges=[])
    titles = [title for title, rows in filled_sheets.items() if not _is_prose(rows, expected_columns)]
    title, *other_titles = titles or filled_sheets
    if other_titles:
        raise InputError(
            f"{file_name} has the sheets {format_items(filled_sheets)}. Name one, as in {file_name}#{title}."
        )
    merged_ranges, unevaluated_cells = _scan_sheet(workbook[title])
    if unevaluated_cells:
        raise InputError(
            f"{file_name}, cell {format_items(unevaluated_cells, quoted=False)}: the formula has no stored value. "
            "Open the workbook in a spreadsheet program and save it, which stores the values."
        )
    rows = filled_sheets.pop(title)
    width = max(map(len, rows))
    note = f"{file_name}: the sheet {format_items(filled_sheets)} has no table and was skipped."
    return Sheet(
        rows=[row + [""] * (width - len(row)) if any(row) else [] for row in rows],
        merged_ranges=merged_ranges,
        notes=(note,) if filled_sheets else (),
    )


def _is_prose(rows: Rows, expected_columns: Sequence[str]) -> bool:
    """Return whether a sheet is a read-me: phrases, at most one in a row, and none of them an expected column name."""
    if any(sum(map(bool, row)) > 1 for row in rows):
        return False
    texts = ["".join(row) for row in rows]
    expected_names = set(map(normalise_column_name, expected_columns))
    return any(" " in text for text in texts) and expected_names.isdisjoint(map(normalise_column_name, texts))


def _scan_sheet(sheet: Any) -> tuple[list[MergedRange], list[str]]:
    """Return the merged ranges, and the references of the cells whose formula has no stored value.

    In read-only mode openpyxl reports both as empty cells. Its other mode keeps an object for every cell in memory.
    """
    from openpyxl.utils import range_boundaries

    merged_ranges = []
    unevaluated_cells = []
    with sheet._get_source() as source:
        for _, element in ElementTree.iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "c" and element.find("{*}f") is not None:
                value = element.findtext("{*}v")
                # Only a formula of type "str" can evaluate to an empty value.
                if value is None or (not value and element.get("t") != "str"):
                    unevaluated_cells.append(element.get("r", "?"))
            elif tag == "mergeCell":
                left, top, right, bottom = range_boundaries(element.get("ref"))
                merged_ranges.append(MergedRange(rows=range(top - 1, bottom), columns=range(left - 1, right)))
            elif tag == "row":
                element.clear()
    return merged_ranges, unevaluated_cells
