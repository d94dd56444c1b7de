"""Reading a square matrix that has ids in its header and in its first column."""

from __future__ import annotations

import numpy as np

from jaxnbda.errors import InputError
from jaxnbda.io import cells
from jaxnbda.io.ids import match_ids, require_distinct_ids
from jaxnbda.io.table import COMMENT_COLUMNS, Table
from jaxnbda.size_limits import require_within_limit
from jaxnbda.validation import MAX_LISTED_ITEMS, ErrorCollector, format_count, format_items

EDGE_LIST_HINT = (
    "An edge list has the columns from, to and weight, or the network's keys name its columns, as in "
    '{ file = "edges.csv", from = "V1", to = "V2", weight = "sri" }.'
)


def read_matrix(table: Table, notes: list[str], *, directed: bool | None = None) -> tuple[list[str], np.ndarray]:
    """Read the ids and weights of a matrix.

    Args:
        table: The matrix. Its rows and columns may be in different orders.
        notes: The list that receives a note about each assumption made.
        directed: Unless this is true, a matrix with one empty triangle is read as symmetric.

    Returns:
        The ids, and the weights in that order, shape (id, id). The diagonal is not validated, and may be NaN.
    """
    require_within_limit(len(table), "animals", table.name)
    table = _select_matrix_columns(table)
    ids, column_indices = _read_labels(table, notes)
    weights = np.empty((len(ids), len(ids)))
    for id_index, column_index in enumerate(column_indices):
        weights[:, id_index] = cells.coerce_numbers(table, column_index)
    diagonal = weights.diagonal().copy()
    np.fill_diagonal(weights, 0)

    is_triangular = not directed and _has_empty_triangle(np.isnan(weights), np.argsort(column_indices))
    _require_valid_weights(table, weights, column_indices, is_triangular)
    if is_triangular:
        notes.append(f"{table.name}: only one triangle is filled, so the matrix was taken as symmetric.")
        weights = np.fmax(weights, weights.T)
    if empty_count := np.count_nonzero(np.isnan(weights)):
        notes.append(f"{table.name}: {format_count(empty_count, 'empty cell')} counted as 0.")
        np.nan_to_num(weights, copy=False)
    np.fill_diagonal(weights, diagonal)
    return ids, weights


def _select_matrix_columns(table: Table) -> Table:
    """Move a column named id to the front, and drop comment columns."""
    if len(table.header) <= len(table):
        return table
    id_index = table.get_column_index("id") if "id" in table and table.header[0] else 0
    ids = set(table.get_text(id_index))
    if table.header[id_index] in ids:  # "id" is the id of an individual.
        id_index = 0
        ids = set(table.get_text(0))
    weight_indices = [
        index
        for index, name in enumerate(table.header)
        if index != id_index and (name in ids or name.casefold() not in COMMENT_COLUMNS)
    ]
    return table.select_columns([id_index, *weight_indices])


def _require_valid_weights(table: Table, weights: np.ndarray, column_indices: list[int], is_triangular: bool) -> None:
    """Raise InputError for negative or infinite weights, and for NaN that stands for neither 0 nor its transpose."""
    is_nan = np.isnan(weights)
    # If zeros are written off the diagonal, an empty cell is more likely an unknown value than another zero.
    has_explicit_zeros = np.count_nonzero(weights == 0) > len(weights)
    is_column_valid = (np.isfinite(weights) & (weights >= 0)).all(axis=0)
    errors = ErrorCollector()
    for id_index in np.flatnonzero(~is_column_valid).tolist():
        if len(errors.messages) >= MAX_LISTED_ITEMS:
            break
        column_index = column_indices[id_index]
        may_be_nan = cells.find_missing(table, column_index) & is_triangular & ~is_nan[id_index]
        if not has_explicit_zeros:
            may_be_nan |= table.get_text(column_index) == ""
        is_out_of_range = (weights[:, id_index] < 0) | np.isinf(weights[:, id_index])
        with errors.collect():
            table.raise_for_cells(is_nan[:, id_index] & ~may_be_nan, column_index, _describe_invalid_weight)
            table.raise_for_cells(is_out_of_range, column_index, "is not a number that is 0 or more.")
    errors.raise_if_any()


def _describe_invalid_weight(text: str) -> str:
    if cells.is_missing(text):
        return "is not a number. Write 0 for no connection."
    return cells.describe_invalid_number(text)


def _has_empty_triangle(is_nan: np.ndarray, column_order: np.ndarray) -> bool:
    """Return whether exactly one triangle is all NaN, with the ids in the order of the rows or of the columns."""
    pair_count = len(is_nan) * (len(is_nan) - 1) // 2
    if not pair_count <= np.count_nonzero(is_nan) < 2 * pair_count:
        return False
    reordered = is_nan[np.ix_(column_order, column_order)]
    masks = (is_nan, is_nan.T, reordered, reordered.T)
    return any(np.count_nonzero(np.triu(mask, 1)) == pair_count for mask in masks)


def _read_labels(table: Table, notes: list[str]) -> tuple[list[str], list[int]]:
    """Return the id of each row, and the index of that id's column."""
    header = table.header
    if not len(table) or not header:
        raise InputError(f"{table.name} has no rows below its header.")
    # R's write.csv() puts row numbers before a data frame's own column of ids.
    has_r_row_numbers = header[0] == "" and len(header) == len(table) + 2 and _has_row_numbers(table, 0)
    label_index = 1 if has_r_row_numbers else 0
    has_labels = len(header) > len(table) or header[0].casefold() in ("", "id")
    first_weight_index = label_index + 1 if has_labels else label_index
    column_ids = list(header[first_weight_index:])
    require_distinct_ids(column_ids, f"{table.name}: the header")
    if len(column_ids) == len(table) and not (has_labels and _has_row_ids(table, label_index, column_ids)):
        notes.append(f"{table.name}: the rows have no ids, and were taken to be in the order of the columns.")
        return column_ids, list(range(first_weight_index, len(header)))

    row_ids = list(cells.read_ids(table, label_index))
    row_indices = _match_columns_to_rows(list(header[label_index + 1 :]), row_ids, table.name, notes)
    return row_ids, (label_index + 1 + np.argsort(row_indices)).tolist()


def _match_columns_to_rows(column_ids: list[str], row_ids: list[str], table_name: str, notes: list[str]) -> np.ndarray:
    """Return the row index of each column's id. The rows and the columns must have the same ids."""
    if len(column_ids) != len(row_ids) and not _has_common_id(column_ids, row_ids):
        raise InputError(f"{table_name} is not a matrix, since its header has none of its ids. {EDGE_LIST_HINT}")
    hint = f"A matrix has one row for each animal. {EDGE_LIST_HINT}"
    require_distinct_ids(row_ids, f"{table_name}: the first column", hint)
    row_indices = match_ids(column_ids, row_ids, table_name, notes)
    ids_without_row = [column_ids[index] for index in np.flatnonzero(row_indices < 0)]
    ids_without_column = [row_ids[index] for index in np.setdiff1d(np.arange(len(row_ids)), row_indices)]
    mismatches = []
    if ids_without_row:
        mismatches.append(f"there is a column but no row for {format_items(ids_without_row)}")
    if ids_without_column:
        mismatches.append(f"there is a row but no column for {format_items(ids_without_column)}")
    if mismatches:
        raise InputError(
            f"{table_name}: {'; '.join(mismatches)}. "
            f"A matrix has the same ids in its header and its first column. {EDGE_LIST_HINT}"
        )
    return row_indices


def _has_row_ids(table: Table, label_index: int, column_ids: list[str]) -> bool:
    """Return whether the row labels are ids, as opposed to row numbers that match no column."""
    return not _has_row_numbers(table, label_index) or _has_common_id(column_ids, list(table.get_text(label_index)))


def _has_common_id(column_ids: list[str], row_ids: list[str]) -> bool:
    return bool((match_ids(column_ids, row_ids, location="", notes=[]) >= 0).any())


def _has_row_numbers(table: Table, column_index: int) -> bool:
    """Return whether the column counts the rows from 0 or from 1."""
    values = cells.coerce_numbers(table, column_index)
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())
