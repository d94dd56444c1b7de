"""Ids for the tables of a diffusion with `match_by = "position"`, in which an individual is a row number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxnbda.errors import InputError
from jaxnbda.io import cells
from jaxnbda.io.table import Table
from jaxnbda.validation import format_count

MATCH_BY = ("id", "position")


def list_positions(count: int) -> list[str]:
    """Return the ids "1", "2" and so on."""
    return [str(position) for position in range(1, count + 1)]


def number_rows(table: Table) -> Table:
    """Return the table with its row positions as the column "id", unless it has one."""
    if "id" in table:
        return table
    gap_indices = np.flatnonzero(np.diff(table.row_numbers) > 1)
    if len(gap_indices) and table.parent is None:
        raise InputError(
            f"{table.describe_row(gap_indices[0])}: the next row holds no data, so the later positions are ambiguous. "
            'Delete that row or, if it is an individual, add a column "id" with the numbers 1, 2 and so on.'
        )
    ids = np.array(list_positions(len(table)), object)
    parent = table.parent and number_rows(table.parent)
    return replace(table, header=(*table.header, "id"), columns=(*table.columns, ids), parent=parent)


def label_matrix(table: Table, ids: Sequence[str] | None) -> Table:
    """Replace the header and any row names of a matrix with `ids` or, if that is None, with their positions."""
    if _has_row_names(table):
        table = table.drop_columns([0])
    if len(table.header) != len(table):
        raise InputError(
            f"{table.name} has {format_count(len(table), 'row')} below its header, and "
            f'{format_count(len(table.header), "column")}. With match_by = "position", a matrix is square and has a '
            "header row, whose text is ignored. Add that row, and leave any title above the row names empty."
        )
    if ids is None:
        ids = list_positions(len(table))
    if len(ids) != len(table):
        raise InputError(
            f"{table.name} has {format_count(len(table), 'row')} for {format_count(len(ids), 'individual')}. "
            'With match_by = "position", give it one row and one column for each individual, in their order.'
        )
    return replace(table, header=("", *ids), columns=(np.array(ids, object), *table.columns), parent=None)


def _has_row_names(table: Table) -> bool:
    # A matrix without a header also has one more column than rows, but its first title is a weight.
    return len(table.header) == len(table) + 1 and np.isnan(cells.parse_number(table.header[0]))
