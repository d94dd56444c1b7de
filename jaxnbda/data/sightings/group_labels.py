"""The group and the sampling period of each row of a table of sightings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from unicodedata import normalize

import numpy as np
import pandas as pd

from jaxnbda.data.sightings.label_reuse import check_label_reuse, find_date_columns
from jaxnbda.io import cells, dates
from jaxnbda.io.ids import describe_near_duplicates
from jaxnbda.io.table import Table
from jaxnbda.validation import ErrorCollector, format_count, format_items


def assign_groups(
    table: Table,
    group_columns: Sequence[str],
    period_columns: Sequence[str],
    individual_index: np.ndarray | None,
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray | None]:
    """Number the groups and the sampling periods from 0.

    Args:
        table: The sightings.
        group_columns: The columns that together identify a group within a period. If empty, each row is a group.
        period_columns: The columns that together identify a period. It may be empty.
        individual_index: The individual of each row, shape (row,), or None if a row can have several.
        notes: Receives the notes.

    Returns:
        The group of each row, shape (row,), and the period of each group, shape (group,), or None without periods.
    """
    errors = ErrorCollector()
    with errors.collect():
        row_label = _encode_labels(table, group_columns, "group", notes) if group_columns else np.arange(len(table))
    with errors.collect():
        row_period = _encode_labels(table, period_columns, "period", notes)
    errors.raise_if_any()
    _, first_rows, row_group = np.unique(row_period * len(table) + row_label, return_index=True, return_inverse=True)
    label_count = row_label.max(initial=-1) + 1
    if len(first_rows) > label_count:
        notes.append(
            f"{table.name}: some labels in {format_items(group_columns)} recur in several periods, and are a new "
            "group in each."
        )

    date_columns = find_date_columns(table, individual_index) if group_columns or period_columns else None
    if date_columns and period_columns:
        check_label_reuse(table, date_columns, "period", period_columns, row_period, np.zeros_like(row_period), notes)
    if date_columns and group_columns:
        check_label_reuse(table, date_columns, "group", group_columns, row_group, row_period, notes)
    period_index = row_period[first_rows] if period_columns else None
    return row_group, period_index


def _encode_labels(table: Table, columns: Sequence[str], option: str, notes: list[str]) -> np.ndarray:
    """Give each distinct combination of the columns' values a code, in order of first appearance.

    `option` is "group" or "period".
    """
    # A single column of groups is text, even if its labels look like dates.
    accepts_dates = option == "period" or len(columns) > 1
    combined_codes = np.zeros(len(table), np.int64)
    for column in columns:
        codes = _encode_dates(table, column, option, notes) if accepts_dates else None
        if codes is None:
            codes = _encode_text(table, column, option, notes)
        combined_codes, _ = pd.factorize(combined_codes * len(table) + codes)
    return combined_codes


def _encode_text(table: Table, column: str, option: str, notes: list[str]) -> np.ndarray:
    """Give each distinct label a code, after Unicode normalisation."""
    text = table.get_text(column)
    is_missing = cells.find_missing(table, column) | cells.map_cells(_is_formula_error, text, bool)
    table.raise_for_cells(is_missing, column, f"names no {option}. Fill it in or remove the row.")
    codes, labels = pd.factorize(cells.map_cells(partial(normalize, "NFKC"), text, object))
    notes += describe_near_duplicates(labels, f"{option}s", table.name)
    return codes


def _is_formula_error(text: str) -> bool:
    """Return whether a cell is a spreadsheet's error value, such as #REF! or #NAME?."""
    return text.startswith("#") and text.endswith(("!", "?"))


def _encode_dates(table: Table, column: str, option: str, notes: list[str]) -> np.ndarray | None:
    """Give all spellings of a date one code, or return None if the column does not hold dates."""
    day_first, month_first = dates.parse_date_column(table, column)
    is_date = ~np.isnan(day_first)
    if 2 * is_date.sum() < len(table):
        table.raise_for_cells(is_date, column, f"is a date among labels that are not. Write all {option}s alike.")
        return None
    table.raise_for_cells(~is_date, column, dates.INVALID_DATE_MESSAGE)
    codes, _ = pd.factorize(day_first)
    month_first_codes, _ = pd.factorize(month_first)
    # Only which rows share a date matters, so the order of day and month seldom needs to be known.
    if (codes != month_first_codes).any():
        table.raise_for_cells(day_first != month_first, column, dates.AMBIGUOUS_DATE_MESSAGE)
    if option == "period" and (day_first % 1).any():
        days = format_count(len(np.unique(np.floor(day_first))), "day")
        notes.append(f"{table.name}: {column!r} has times of day, so each moment is a period, not each of its {days}.")
    return codes
