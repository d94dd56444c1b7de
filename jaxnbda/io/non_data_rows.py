"""Removal of the rows of a sheet that are not data: empty rows, repeats of the header, units and totals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxnbda.io.cells import coerce_numbers, find_missing, is_missing, parse_number
from jaxnbda.io.row_labels import is_placeholder, is_total_label, is_unit, is_unit_word
from jaxnbda.io.table import Table
from jaxnbda.validation import format_items

# A spreadsheet exports rounded values, but adds the unrounded ones.
_SUM_RELATIVE_TOLERANCE = 0.01
# With fewer terms a sum is a likely value of a real row, as the order 3 is after 1 and 2.
_MIN_TERM_COUNT = 3


def drop_non_data_rows(table: Table) -> Table:
    """Drop the rows that are not data from a table of text, and add a note on each."""
    empty_indices = np.arange(len(table))
    header_indices = np.arange(len(table))
    for name, cells in zip(table.header, table.columns, strict=True):
        empty_indices = empty_indices[cells[empty_indices] == ""]
        header_indices = header_indices[cells[header_indices] == name]
    table = _drop_rows(table, {"is empty": empty_indices, "repeats the header": header_indices})
    if len(table) > 1 and _has_units_row(table):
        table = _drop_rows(table, {"holds units": np.array([0])})
    return _drop_totals(table) if len(table) > _MIN_TERM_COUNT else table


def _drop_rows(table: Table, indices_by_reason: dict[str, np.ndarray]) -> Table:
    notes = [
        f"{table.name}: row {format_items(table.row_numbers[indices], quoted=False)} {reason} and was skipped."
        for reason, indices in indices_by_reason.items()
        if len(indices)
    ]
    if not notes:
        return table
    kept_indices = np.delete(np.arange(len(table)), np.concatenate(list(indices_by_reason.values())))
    return replace(table.take_rows(kept_indices), notes=(*table.notes, *notes), parent=None)


def _has_units_row(table: Table) -> bool:
    """Return whether the first row has units above columns of numbers.

    A unit such as "m" or "g" may be an id or a level, so the row's other cells must then be placeholders. Beside a
    unit word such as "years", they can be any text but a number.
    """
    texts = [cells[0] for cells in table.columns]
    has_only_units = is_placeholder(texts[0]) and all(map(is_unit, texts))
    has_unit_word = np.array([index > 0 and is_unit_word(text) for index, text in enumerate(texts)])
    if not (has_only_units or has_unit_word.any()):
        return False
    if any(text and text in table.header for text in texts):
        return False
    body = table.take_rows(np.arange(1, len(table)))
    is_numeric = np.array([_is_numeric_column(body, index) for index in range(len(texts))])
    if not has_only_units:
        return bool((has_unit_word & is_numeric).any() and all(np.isnan(parse_number(text)) for text in texts))
    is_filled = np.array(texts) != ""
    is_word = np.array([not is_placeholder(text) for text in texts])
    return bool((is_filled & is_numeric).any() and not (is_word & ~is_numeric).any())


def _is_numeric_column(table: Table, column_index: int) -> bool:
    is_number = ~np.isnan(coerce_numbers(table, column_index))
    return bool(is_number.any() and (is_number | find_missing(table, column_index)).all())


def _drop_totals(table: Table) -> Table:
    """Drop a last row that has a label such as "Total" and otherwise only the sums of its columns.

    If the label is in the header too, the table is a matrix. Its last column is then dropped with the row, provided
    that it holds the sums of the rows.
    """
    last_row = (cells[-1] for cells in table.columns)
    last_texts = {index: text for index, text in enumerate(last_row) if not (is_missing(text) or is_placeholder(text))}
    label_index = next((index for index, text in last_texts.items() if is_total_label(text)), None)
    if label_index is None:
        return table
    label = last_texts.pop(label_index)
    if not last_texts or any((cells[:-1] == label).any() for cells in table.columns):
        return table
    numbers = np.column_stack([coerce_numbers(table, index) for index in last_texts])
    if not _has_column_sums(numbers):
        return table
    if label in table.header:
        has_corner = table.header[-1] == label and len(table.header) - 1 in last_texts
        if not (has_corner and _has_column_sums(numbers.T)):
            return table
        note = f"{table.name}: the column {label!r} holds the sums of the rows and was skipped."
        table = replace(table.drop_columns([len(table.header) - 1]), notes=(*table.notes, note))
    table = replace(table, skipped_totals={label: table.describe_row(-1)})
    return _drop_rows(table, {"holds the sums of the columns": np.array([len(table) - 1])})


def _has_column_sums(numbers: np.ndarray) -> bool:
    """Return whether the last row of `numbers`, shape (row, column), is the sum of the others. NaN counts as 0."""
    terms = np.nan_to_num(numbers[:-1], posinf=np.nan, neginf=np.nan)
    is_sum = np.isclose(numbers[-1], terms.sum(axis=0), rtol=_SUM_RELATIVE_TOLERANCE, atol=0)
    return bool(is_sum.all() and np.count_nonzero(terms, axis=0).max() >= _MIN_TERM_COUNT)
