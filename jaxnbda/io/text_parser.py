"""Detection of the separator, header and body of a table in a text file or a sheet."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from jaxnbda.errors import InputError
from jaxnbda.io.cells import THOUSANDS_POINT, convert_full_width, is_missing, map_cells, parse_number
from jaxnbda.io.csv_format import unescape_formula
from jaxnbda.io.non_data_rows import drop_non_data_rows
from jaxnbda.io.table import Table, as_text, as_texts, normalise_column_name
from jaxnbda.validation import MAX_LISTED_ITEMS, format_count, format_items

# The separator and the header are detected in this many rows.
_SAMPLE_ROW_COUNT = 40
# In order of precedence. The comma follows the tab and the semicolon because it may be a decimal mark.
_SEPARATORS = "\t;,|"
_QUOTED_TEXT = re.compile(r'"[^"]*"')
# A number whose comma cannot be a thousands separator, as in 0,125 or 1,5.
_DECIMAL_COMMA = re.compile(r"[-+]?(0?,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,})|\d+,\d+(?=[eE]))([eE][-+]?\d+)?")
# A line that opens or closes a Markdown code block.
_CODE_FENCE = re.compile(r"(?<![^\r\n])[ \t]*```+[ \t]*\w*[ \t]*(?![^\r\n])")

Rows = list[list[str]]


class MergedRange(NamedTuple):
    """The zero-based indices of a block of merged cells."""

    rows: range
    columns: range


def parse_text(text: str, table_name: str, expected_columns: Sequence[str]) -> Table:
    """Split delimited text at the detected separator, and pass the rows to parse_rows."""
    if "```" in text:
        text = _CODE_FENCE.sub("", text)
    separator = _detect_separator(text)
    stream = io.StringIO(text, newline=None)
    lines = map(str.strip, stream) if separator == " " else stream
    rows: Rows = []
    try:
        # After an error, rows holds the rows before it.
        rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise InputError(
            f"{table_name}, row {len(rows) + 1}: a quotation mark is not closed at the end of its cell. "
            "Close or remove it."
        ) from None
    return parse_rows(rows, table_name, expected_columns, separator)


def parse_rows(
    rows: Rows,
    table_name: str,
    expected_columns: Sequence[str],
    separator: str = "",
    merged_ranges: Sequence[MergedRange] = (),
) -> Table:
    """Build a table from the header row and the rows below it.

    Args:
        rows: The cells of every row of the source. A blank line has none.
        table_name: The name of the table in messages.
        expected_columns: Column names that identify the header row, if any are known.
        separator: The separator of a text file, or "" for a sheet.
        merged_ranges: The merged cells of a sheet.
    """
    header_index = _find_header_index(rows, table_name, expected_columns)
    header = [unescape_formula(as_text(name)) for name in rows[header_index]]
    rows = _fill_merged_ranges(rows, header_index, merged_ranges)
    notes = []
    if any(map(any, rows[:header_index])):
        notes.append(f"{table_name}: the header is row {header_index + 1}; the rows above it were taken as a title.")

    row_numbers = np.array([index + 1 for index in range(header_index + 1, len(rows)) if rows[index]], dtype=np.int64)
    body = [row for row in rows[header_index + 1 :] if row]
    if _has_unnamed_row_names(header, body):
        header.insert(0, "")
    body, short_row_numbers = _resize_rows(body, row_numbers, len(header), table_name, separator)
    if short_row_numbers:
        listed_rows = format_items(short_row_numbers, quoted=False)
        notes.append(f"{table_name}: cells missing from the end of row {listed_rows} were taken as empty.")

    grid = np.array(body, dtype=object).reshape(len(body), len(header))
    columns = tuple(_normalise_column(cells) for cells in grid.T.copy())
    may_have_commas = separator != "," or any("," in "".join(row) for row in body)
    has_decimal_comma = may_have_commas and any(_has_decimal_comma(cells, separator) for cells in columns)
    table = Table(
        name=table_name,
        header=tuple(header),
        columns=columns,
        row_numbers=row_numbers,
        notes=tuple(notes),
        decimal_comma=has_decimal_comma or (separator == ";" and _may_have_thousands_points(columns)),
    )
    return drop_non_data_rows(_merge_width_variants(_drop_unnamed_columns(table, header_index + 1)))


def _detect_separator(text: str) -> str:
    """Return the separator that splits the most rows into equally many cells."""
    sample = islice(io.StringIO(text, newline=None), _SAMPLE_ROW_COUNT)
    lines = [_QUOTED_TEXT.sub("x", line) for line in sample if line.strip()]

    def count_consistent_rows(separator: str) -> int:
        return max(Counter(line.count(separator) for line in lines if separator in line).values(), default=0)

    separator = max(_SEPARATORS, key=count_consistent_rows)
    is_in_most_lines = 2 * sum(separator in line for line in lines) > len(lines)
    if not is_in_most_lines and all(" " in line.strip() for line in lines):
        return " "
    return separator


def _find_header_index(rows: Rows, table_name: str, expected_columns: Sequence[str]) -> int:
    """Return the first row with all `expected_columns`, or else the first with over half the maximum cell count."""
    sample = [list(map(as_text, row)) for row in rows[:_SAMPLE_ROW_COUNT]]
    cell_counts = [sum(map(bool, texts)) for texts in sample]
    max_cell_count = max(cell_counts, default=0)
    if not max_cell_count:
        raise InputError(f"{table_name} is empty. It needs a header and, below it, the data.")
    expected_names = set(map(normalise_column_name, expected_columns))
    for index, texts in enumerate(sample):
        if expected_names and expected_names <= set(map(normalise_column_name, texts)):
            return index
    # Row names beside one column have a header in which only half of the cells are filled.
    if "id" in expected_names and max_cell_count == len(sample[0]) == 2 and sample[0][1]:
        return 0
    index = next(index for index, cell_count in enumerate(cell_counts) if 2 * cell_count > max_cell_count)
    return index + 1 if _has_spanning_titles(sample[index:]) else index


def _has_spanning_titles(rows: Rows) -> bool:
    """Return whether the first row has titles that span several of the column names in the second row.

    The first row then has a gap above a name. The second is not data, since it has text above a column of numbers.
    """
    if len(rows) < 3 or len({len(row) for row in rows[:3]}) > 1:
        return False
    titles, names, *body = rows
    # The first column may have no title because it holds row names.
    has_gap = any(name and not title for title, name in zip(titles[1:], names[1:], strict=True))
    if not has_gap or not all(map(_is_column_name, filter(None, names))):
        return False
    columns = ([text for text in texts if not is_missing(text)] for texts in zip_longest(*body, fillvalue=""))
    return any(
        name and texts and not any(map(_is_column_name, texts)) for name, texts in zip(names, columns, strict=False)
    )


def _fill_merged_ranges(rows: Rows, header_index: int, merged_ranges: Sequence[MergedRange]) -> Rows:
    """Copy the value of each merged range below the header to the other cells of that range."""
    if not merged_ranges:
        return rows
    filled_rows = [list(row) for row in rows]
    named_indices = [index for index, name in enumerate(rows[header_index]) if name]
    for merged in merged_ranges:
        top = merged.rows.start
        left = merged.columns.start
        if not header_index < top < len(rows) or left >= len(rows[top]):
            continue
        # A range that extends across from the first column is a subheading or a footnote, not a value of each column.
        column_indices = [left]
        if left > named_indices[0]:
            column_indices += [index for index in named_indices if index in merged.columns]
        for row in filter(None, filled_rows[top : merged.rows.stop]):
            for index in column_indices:
                row[index] = rows[top][left]
    return filled_rows


def _has_unnamed_row_names(header: list[str], body: Rows) -> bool:
    """Return whether the header omits the first column, as that of R's write.table() does."""
    row_length = len(header) + 1
    return bool(header[-1]) and all(len(row) == row_length for row in body) and any(row[-1] for row in body)


def _resize_rows(
    body: Rows, row_numbers: np.ndarray, column_count: int, table_name: str, separator: str
) -> tuple[Rows, list[int]]:
    """Return the rows with `column_count` cells each, and the numbers of the non-empty rows that were padded."""
    resized_rows = list(body)
    short_row_numbers = []
    problems = []
    for index, row in enumerate(body):
        if len(row) == column_count:
            continue
        is_short = len(row) < column_count and any(map(as_text, row))
        has_extra_values = any(map(as_text, row[column_count:]))
        # Consecutive spaces are one separator, so the column of a missing cell cannot be determined.
        if has_extra_values or (is_short and separator == " "):
            problems.append(
                f"{table_name}, row {row_numbers[index]}: {format_count(len(row), 'cell')} under a header of "
                f"{column_count}. Give each column one cell, and put quotation marks around a cell that holds the "
                "separator."
            )
        elif is_short:
            short_row_numbers.append(int(row_numbers[index]))
        resized_rows[index] = row[:column_count] + [""] * (column_count - len(row))
    if problems:
        raise InputError(*problems[:MAX_LISTED_ITEMS])
    return resized_rows, short_row_numbers


def _normalise_column(cells: np.ndarray) -> np.ndarray:
    """Trim, normalise and unescape the cells. Most columns need none of that, and skip the call for each cell."""
    text = "".join(cells)
    if not (text.isascii() and text.isprintable() and " " not in text):
        cells = as_texts(cells)
    return map_cells(unescape_formula, cells, object) if "'" in text else cells


def _merge_width_variants(table: Table) -> Table:
    """Replace each text in full-width characters by its ordinary form, if the table has that form too."""
    non_ascii_texts = {text for cells in table.columns if not "".join(cells).isascii() for text in set(cells)}
    variants = {text: narrow_text for text in non_ascii_texts if (narrow_text := convert_full_width(text)) != text}
    if variants:
        all_texts = set().union(*table.columns)
        variants = {text: narrow_text for text, narrow_text in variants.items() if narrow_text in all_texts}
    if not variants:
        return table
    columns = tuple(map_cells(lambda text: variants.get(text, text), cells, object) for cells in table.columns)
    pairs = format_items([f"{text!r} as {variants[text]!r}" for text in sorted(variants)], quoted=False)
    return replace(table, columns=columns, notes=(*table.notes, f"{table.name}: full-width text was read: {pairs}."))


def _has_decimal_comma(cells: np.ndarray, separator: str) -> bool:
    texts_with_comma = (text for text in set(cells) if "," in text)
    # Spreadsheets separate with semicolons only in locales where the comma is the decimal mark.
    return any(separator == ";" or _DECIMAL_COMMA.fullmatch(text) for text in texts_with_comma)


def _may_have_thousands_points(columns: Sequence[np.ndarray]) -> bool:
    """Return whether there are numbers such as 45.018, and none such as 0.5 whose point must be a decimal mark."""
    texts = {text for cells in columns for text in set(cells) if "." in text}
    numbers = [text for text in texts if not np.isnan(parse_number(text))]
    return bool(numbers) and all(map(THOUSANDS_POINT.fullmatch, numbers))


def _drop_unnamed_columns(table: Table, header_row_number: int) -> Table:
    """Drop unnamed columns other than leading row names, and record a problem for each that has values."""
    filled_indices = [index for index, cells in enumerate(table.columns) if table.header[index] or (cells != "").any()]
    kept_indices = filled_indices[:1]
    problems = []
    hint = "Name it or remove it."
    if len(table) and all(_is_column_name(table.columns[index][0]) for index in filled_indices[1:]):
        hint += f" If row {table.row_numbers[0]} is a second header row, combine the two rows into one."
    for index in filled_indices[1:]:
        if table.header[index]:
            kept_indices.append(index)
        else:
            problems.append(
                f"{table.name}, row {header_row_number}: column {index + 1} has values but no title. {hint}"
            )
    return replace(table.select_columns(kept_indices), unnamed_column_problems=tuple(problems[:MAX_LISTED_ITEMS]))


def _is_column_name(text: str) -> bool:
    return not is_missing(text) and bool(np.isnan(parse_number(text, decimal_comma=True)))
