"""Detection of group or period labels that restart on each date, and so would merge unrelated rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnbda.errors import InputError
from jaxnbda.io import cells, dates
from jaxnbda.io.table import Table
from jaxnbda.validation import format_items

_DATE_PART_COLUMNS = ("year", "yr", "month", "mon", "week", "day")  # most significant first
_DATE_COLUMNS = ("date", "period")
_DATE_SAMPLE_SIZE = 20
# Reused labels are rejected if they have more than this proportion of the rows. Fewer are likely to be typos.
_MAX_REUSED_PROPORTION = 0.1


class DateColumns(NamedTuple):
    """The columns that date the rows of a table.

    Attributes:
        names: The column names, most significant first.
        interpretations: Days or ranks with NaN for unknown, each of shape (row,). There are two if day and month
            can be read either way round.
    """

    names: list[str]
    interpretations: Sequence[np.ndarray]


def find_date_columns(table: Table, individual_index: np.ndarray | None) -> DateColumns | None:
    """Find a column of dates or, failing that, columns such as year, month and day.

    Args:
        table: The sightings.
        individual_index: The individual of each row, shape (row,), or None if a row can have several.
    """
    unique_names = [name for name in table.header if name and table.header.count(name) == 1]
    for name in unique_names:
        if _has_dates(table, name) and not _is_constant_per_individual(table, name, individual_index):
            return DateColumns(names=[name], interpretations=dates.parse_date_column(table, name))
    for known_names in (_DATE_PART_COLUMNS, _DATE_COLUMNS):
        candidates = [name for known_name in known_names for name in unique_names if name.casefold() == known_name]
        names = [name for name in candidates if not _is_constant_per_individual(table, name, individual_index)]
        if names:
            return DateColumns(names=names, interpretations=[_rank_rows(table, names)])
    return None


def _has_dates(table: Table, column: str) -> bool:
    sample = table.get_cells(column)[:_DATE_SAMPLE_SIZE]
    date_count = sum(isinstance(cell, str) and not np.isnan(dates.parse_date(cell)).all() for cell in sample)
    return 2 * date_count > len(sample)


def _is_constant_per_individual(table: Table, column: str, individual_index: np.ndarray | None) -> bool:
    """Return whether the column describes the individual, as a date of birth does, and not the sighting."""
    if individual_index is None:
        return False
    codes, _ = pd.factorize(table.get_text(column))
    individual_count = len(pd.unique(individual_index))
    combination_count = len(pd.unique(codes * len(table) + individual_index))
    return combination_count == individual_count and individual_count < len(table)


def _rank_rows(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Rank the rows lexicographically by `columns`: numbers by value, and text by first appearance."""
    rank = np.zeros(len(table), np.int64)
    for column in columns:
        numbers = cells.coerce_numbers(table, column)
        if np.isnan(numbers).any():
            codes, _ = pd.factorize(table.get_text(column))
        else:
            codes, _ = pd.factorize(numbers, sort=True)
        rank, _ = pd.factorize(rank * len(table) + codes, sort=True)
    return rank.astype(float)


def check_label_reuse(
    table: Table,
    date_columns: DateColumns,
    option: str,
    label_columns: Sequence[str],
    row_label: np.ndarray,
    row_scope: np.ndarray,
    notes: list[str],
) -> None:
    """Reject labels that restart on each date or in each month, and note those that only span several dates.

    Args:
        table: The sightings.
        date_columns: The columns that date its rows.
        option: "group" or "period".
        label_columns: The columns that `option` names.
        row_label: The code of each row's values in those columns, shape (row,).
        row_scope: The code of the set of rows within which a label must be unique, shape (row,).
        notes: Receives the notes.
    """
    # A row is marked only if every interpretation of the dates marks it.
    masks = [_find_reused_rows(day, row_label, row_scope) for day in date_columns.interpretations]
    is_spanning, is_reused = np.all(masks, axis=0)
    date_names = format_items(date_columns.names)
    unique_columns = _suggest_label_columns(table, date_columns.names, label_columns)
    hint = f"give --{option} {_format_argument(unique_columns)} (in a study, {option} = {unique_columns!r})"
    if option == "group" and not row_scope.any():
        hint += f" or, to count dates and not groups, add --period {_format_argument(date_columns.names)}"
    if is_reused.mean() > _MAX_REUSED_PROPORTION:
        raise InputError(
            f"{table.describe_row(is_reused.argmax())}: the label in {format_items(label_columns)} recurs on other "
            f"dates ({date_names}), which would all count as one {option}. If labels were reused, {hint}. "
            f"If each label is one {option}, use a copy of the table without the dates."
        )
    # Unlike a group, a period can be expected to last several days.
    is_suspect = is_spanning if option == "group" else is_reused
    if is_suspect.any():
        notes.append(
            f"{table.name}: some {option}s span several values of {date_names}, and each counts as one {option}. "
            f"If their labels were reused, {hint}."
        )


def _suggest_label_columns(table: Table, date_names: list[str], label_columns: Sequence[str]) -> list[str]:
    """Return the columns that would make the labels unique across dates."""
    label_names = [table.header[table.get_column_index(column)] for column in label_columns]
    if set(label_names) <= set(date_names):
        # A month is identified by the year and the month, without the day.
        return date_names[: max(map(date_names.index, label_names)) + 1]
    return list(dict.fromkeys([*date_names, *label_names]))


def _format_argument(column_names: Sequence[str]) -> str:
    """Join names into a comma list for the command line, quoted if it has a space."""
    argument = ",".join(column_names)
    return f'"{argument}"' if " " in argument else argument


def _find_reused_rows(day: np.ndarray, row_label: np.ndarray, row_scope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows whose label spans several days, and those whose label is reused.

    A label is reused if it spans at least half of its scope's days, and other labels occur in between.
    """
    days = pd.Series(day)
    first_day = days.groupby(row_label).transform("min").to_numpy()
    last_day = days.groupby(row_label).transform("max").to_numpy()
    label_span = last_day - first_day
    days_by_scope = days.groupby(row_scope)
    scope_span = (days_by_scope.transform("max") - days_by_scope.transform("min")).to_numpy()

    # Offsetting each scope's days lets one sorted array count the rows in every label's range.
    offset = row_scope * (days.max() - days.min() + 1)
    sorted_days = np.sort(day + offset)
    range_start = np.searchsorted(sorted_days, first_day + offset, side="left")
    range_stop = np.searchsorted(sorted_days, last_day + offset, side="right")
    label_row_count = np.bincount(row_label)[row_label]
    is_interleaved = range_stop - range_start > (1 + _MAX_REUSED_PROPORTION) * label_row_count

    is_spanning = label_span >= 1
    return is_spanning, is_spanning & is_interleaved & (2 * label_span >= scope_span)
