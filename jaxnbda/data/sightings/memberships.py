"""Reading which individuals were in which group, from each layout of a table of sightings."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnbda.data.sightings.group_labels import assign_groups
from jaxnbda.data.sightings.member_lists import NO_SEPARATOR, require_single_ids, split_members
from jaxnbda.data.sightings.spellings import require_no_respelt_ids
from jaxnbda.errors import InputError
from jaxnbda.io import cells
from jaxnbda.io.ids import as_id_list, match_ids, require_distinct_ids
from jaxnbda.io.table import COMMENT_COLUMNS, Table
from jaxnbda.size_limits import require_within_limit
from jaxnbda.validation import MAX_LISTED_ITEMS, ErrorCollector, format_items, require_known

# One column name, or several in a list or a comma list.
ColumnNames = str | Sequence[str] | None

_INVALID_FLAG_MESSAGE = "is not 0 or 1."
_FLAG_HINT = "Write 1 if the animal was in the group, and 0 or nothing if not."
_LAYOUT_HINT = (
    "If each row is one sighting, name the columns with --id and --group. "
    "If the column is not an animal, name it with --group, --period or --exclude."
)
_SUM_COLUMNS = ("total", "totals", "sum")


class Memberships(NamedTuple):
    """One entry for each time that an individual was recorded in a group."""

    ids: Sequence[str]
    individual_index: np.ndarray  # (entry,) indices into ids
    group_index: np.ndarray  # (entry,) from 0 to group_count - 1
    group_count: int
    period_index: np.ndarray | None = None  # (group,) from 0


def list_column_names(*options: ColumnNames) -> list[str]:
    """List the columns that the options name, splitting comma lists."""
    items = [item for option in options for item in as_id_list(option)]
    names = [name.strip() for item in items for name in item.split(",")]
    return [name for name in names if name]


def find_excluded(ids: Sequence[str], exclude: Sequence[str], table_name: str, notes: list[str]) -> np.ndarray:
    """Return whether each of the distinct `ids` is in `exclude`, all of which must be among them."""
    indices = match_ids(exclude, ids, table_name, notes)
    unknown_ids = [name for name, index in zip(exclude, indices, strict=True) if index < 0]
    require_known(unknown_ids, ids, "id to exclude", table_name)
    if exclude:
        notes.append(f"{table_name}: excluded {format_items(sorted(set(exclude)))}.")
    return np.isin(np.arange(len(ids)), indices)


def read_memberships(
    table: Table,
    *,
    id_column: str | None,
    group: ColumnNames,
    period: ColumnNames,
    separators: Sequence[str],
    exclude: Sequence[str],
    transpose: bool,
    notes: list[str],
) -> Memberships:
    """Read a table in the layout that the options imply. They are those of `Sightings`."""
    if not len(table):
        raise InputError(f"{table.name} has no rows below its header.")
    if transpose:
        if id_column or group or period:
            raise InputError("--transpose is for a plain matrix of animals by groups. Drop --id, --group and --period.")
        return _read_transposed_matrix(table, exclude, notes)
    group_columns = _resolve_column_names(table, group)
    period_columns = _resolve_column_names(table, period)
    if not id_column:
        return _read_group_matrix(table, group_columns, period_columns, exclude, notes)
    if not group_columns and list(separators) in ([], [NO_SEPARATOR]):
        message = f"{table.name}: --id needs --group, the column that says who was seen together."
        if period:
            message += f" If all animals of one period were together, give --group {','.join(period_columns)}."
        raise InputError(
            f"{message} If each cell lists a whole group, give --id-separator, such as space or semicolon."
        )
    return _read_long_table(table, id_column, group_columns, period_columns, separators, exclude, notes)


def read_sparse_memberships(matrix: Any, exclude: Sequence[str], notes: list[str]) -> Memberships:
    """Read a SciPy sparse array of 0 and 1 with shape (group, individual). The ids count from 0."""
    group_count, individual_count = matrix.shape
    require_within_limit(individual_count, "animals", "sightings")
    require_within_limit(group_count, "groups", "sightings")
    all_ids = np.arange(individual_count).astype(str)
    is_kept = ~find_excluded(all_ids.tolist(), exclude, "sightings", notes)
    ids = all_ids[is_kept].tolist()
    entries = matrix.tocsc()[:, is_kept].tocoo()
    entries.eliminate_zeros()
    is_invalid = entries.data != 1
    if is_invalid.any():
        index = is_invalid.argmax()
        cell = f"row {entries.row[index] + 1}, column {ids[entries.col[index]]!r}"
        raise InputError(f"sightings, {cell}: {entries.data[index]} {_INVALID_FLAG_MESSAGE} Correct it.")
    return Memberships(ids=ids, individual_index=entries.col, group_index=entries.row, group_count=group_count)


def _resolve_column_names(table: Table, option: ColumnNames) -> list[str]:
    """List the columns that `option` names. A column of the table may itself have a comma in its name."""
    names = []
    for item in as_id_list(option):
        names += [item] if item and item in table else list_column_names(item)
    return names


def _read_long_table(
    table: Table,
    id_column: str,
    group_columns: Sequence[str],
    period_columns: Sequence[str],
    separators: Sequence[str],
    exclude: Sequence[str],
    notes: list[str],
) -> Memberships:
    """Read a table with a column of ids: one in each cell or, with `separators`, all members of a group."""
    _require_long_columns(table, id_column, group_columns, period_columns)
    list_separators = [separator for separator in separators if separator != NO_SEPARATOR]
    if list_separators:
        table, entry_ids, entry_rows = _expand_member_lists(table, id_column, list_separators, notes)
    else:
        entry_ids = table.get_text(id_column)
    id_codes, distinct_ids = pd.factorize(entry_ids)
    is_kept = ~find_excluded(list(distinct_ids), exclude, table.name, notes)[id_codes]
    entry_ids = entry_ids[is_kept]
    individual_index, ids = pd.factorize(entry_ids)

    errors = ErrorCollector()
    if list_separators:
        entry_rows = entry_rows[is_kept]
        row_individual = None
    else:
        table = table.take_rows(is_kept)
        entry_rows = np.arange(len(table))
        row_individual = individual_index
        with errors.collect():
            cells.read_ids(table, id_column)
    with errors.collect():
        row_group, period_index = assign_groups(table, group_columns, period_columns, row_individual, notes)
    errors.raise_if_any()

    group_index = row_group[entry_rows]
    if NO_SEPARATOR not in separators:
        require_single_ids(table, id_column, entry_rows, entry_ids, group_index, separators)
    require_no_respelt_ids(table, list(ids), entry_rows, individual_index, group_index)
    return Memberships(
        ids=list(ids),
        individual_index=individual_index,
        group_index=group_index,
        group_count=int(row_group.max(initial=-1)) + 1,
        period_index=period_index,
    )


def _require_long_columns(
    table: Table, id_column: str, group_columns: Sequence[str], period_columns: Sequence[str]
) -> None:
    errors = ErrorCollector()
    for column in (id_column, *group_columns, *period_columns):
        with errors.collect():
            table.get_column_index(column)
    errors.raise_if_any()
    if table.get_column_index(id_column) in map(table.get_column_index, group_columns):
        raise InputError(
            f"{table.name}: --id and --group both name {id_column!r}. Name the column of animals and of groups."
        )


def _expand_member_lists(
    table: Table, id_column: str, separators: Sequence[str], notes: list[str]
) -> tuple[Table, np.ndarray, np.ndarray]:
    """Split each cell of `id_column` into one entry for each member.

    Returns:
        The table without its rows that list no member, and the id and the row index of each entry.
    """
    member_lists = split_members(table.get_text(id_column), separators)
    member_counts = np.array([len(members) for members in member_lists])
    has_members = member_counts > 0
    if not has_members.all():
        row_numbers = format_items(table.row_numbers[~has_members], quoted=False)
        notes.append(f"{table.name}: row {row_numbers} lists no member in {id_column!r}, and was skipped.")
        table = table.take_rows(has_members)
    entry_ids = np.array(list(chain.from_iterable(member_lists)), dtype=object)
    entry_rows = np.repeat(np.arange(len(table)), member_counts[has_members])
    return table, entry_ids, entry_rows


def _read_group_matrix(
    table: Table, group_columns: Sequence[str], period_columns: Sequence[str], exclude: Sequence[str], notes: list[str]
) -> Memberships:
    """Read a matrix with a row for each group and a column for each individual."""
    columns = _find_flag_columns(table, [*group_columns, *period_columns], notes)
    all_ids = [table.header[column] for column in columns]
    require_distinct_ids(all_ids, f"{table.name}: the header", "The first row must give each column an id of its own.")
    require_within_limit(len(columns), "animals", table.name)
    kept_indices = np.flatnonzero(~find_excluded(all_ids, exclude, table.name, notes))
    individual_index, entry_rows = _find_marked_cells(table, [columns[index] for index in kept_indices])
    row_group, period_index = assign_groups(table, group_columns, period_columns, None, notes)
    group_count = int(row_group.max(initial=-1)) + 1
    if group_count < len(table):
        notes.append(f"{table.name}: rows with the same {format_items(group_columns)} were joined into one group.")
    return Memberships(
        ids=[all_ids[index] for index in kept_indices],
        individual_index=individual_index,
        group_index=row_group[entry_rows],
        group_count=group_count,
        period_index=period_index,
    )


def _read_transposed_matrix(table: Table, exclude: Sequence[str], notes: list[str]) -> Memberships:
    """Read a matrix with a row for each individual. The ids precede the flags, or else count from 0."""
    columns = _find_flag_columns(table, [], notes)
    has_id_column = bool(columns) and columns[0] > 0
    ids = cells.read_ids(table, columns[0] - 1) if has_id_column else np.arange(len(table)).astype(str)
    require_distinct_ids(ids.tolist(), f"{table.name}: the first column")
    is_kept = ~find_excluded(ids.tolist(), exclude, table.name, notes)
    group_index, individual_index = _find_marked_cells(table.take_rows(is_kept), columns)
    return Memberships(
        ids=ids[is_kept].tolist(), individual_index=individual_index, group_index=group_index, group_count=len(columns)
    )


def _find_flag_columns(table: Table, label_columns: Sequence[str], notes: list[str]) -> list[int]:
    """Return the indices of a matrix's columns of 0 and 1: all but row names, comments and `label_columns`."""
    label_indices = {table.get_column_index(name) for name in label_columns}
    columns = [index for index, name in enumerate(table.header) if name and index not in label_indices]
    # R writes its row names in a first column that has no name.
    first_named_column = 1 if table.header[:1] == ("",) else 0
    if columns and columns[0] == first_named_column and _has_row_labels(table, columns[0]):
        notes.append(f"{table.name}: the column {table.header[columns[0]]!r} was taken as labels of the rows.")
        del columns[0]
    flag_columns = []
    for column in columns:
        name = table.header[column]
        if name.casefold() in ("group", *COMMENT_COLUMNS) and np.isnan(cells.coerce_flags(table, column)).any():
            notes.append(f"{table.name}: the column {name!r} was not taken as an animal.")
        else:
            flag_columns.append(column)
    for name in table.header:
        if name.casefold() in _SUM_COLUMNS:
            notes.append(f"{table.name}: {name!r} may be a sum. If so, leave it out with --exclude {name}.")
    return flag_columns


def _has_row_labels(table: Table, column: int) -> bool:
    """Return whether a column numbers the rows, or most of its cells are not 0 or 1."""
    is_not_flag = np.isnan(cells.coerce_flags(table, column))
    if 2 * is_not_flag.sum() > len(table):
        return True
    return bool(len(table) > 1 and is_not_flag.any() and (np.diff(cells.coerce_numbers(table, column)) == 1).all())


def _find_marked_cells(table: Table, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each cell that holds 1, the index of its column within `columns` and the index of its row."""
    rows_by_column = []
    errors = ErrorCollector()
    for column in columns:
        flags = cells.coerce_flags(table, column)
        rows_by_column.append(np.flatnonzero(flags == 1))
        is_invalid = np.isnan(flags)
        if is_invalid.any() and len(errors.messages) < MAX_LISTED_ITEMS:
            with errors.collect():
                _raise_for_invalid_flags(table, column, is_invalid)
    errors.raise_if_any()
    column_indices = np.repeat(np.arange(len(columns)), [len(rows) for rows in rows_by_column])
    row_indices = np.concatenate([np.empty(0, np.intp), *rows_by_column])
    return column_indices, row_indices


def _raise_for_invalid_flags(table: Table, column: int, is_invalid: np.ndarray) -> None:
    if 2 * is_invalid.sum() > len(table):
        # The column as a whole is misread, so one cell is enough.
        is_first_invalid = np.arange(len(table)) == is_invalid.argmax()
        table.raise_for_cells(is_first_invalid, column, f"{_INVALID_FLAG_MESSAGE} {_LAYOUT_HINT}")
    else:
        table.raise_for_cells(is_invalid, column, f"{_INVALID_FLAG_MESSAGE} {_FLAG_HINT}")
