"""The intervals during which individuals are present."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxnbda.data.individual_rows import IndividualRows
from jaxnbda.data.time_axis import TimeAxis
from jaxnbda.io.table import Table
from jaxnbda.validation import ErrorCollector, format_items


@dataclass(frozen=True, eq=False, kw_only=True)
class Presence(IndividualRows):
    """Disjoint intervals (after, until]. An individual that has no interval is always present."""

    until: np.ndarray

    def is_present(self, individual_index: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Return whether each individual is present at its `time`. `individual_index` broadcasts against `time`."""
        if not len(self.individual_index):
            return np.ones(np.shape(time), bool)
        start_row = np.searchsorted(self.individual_index, individual_index, side="left")
        stop_row = np.searchsorted(self.individual_index, individual_index, side="right")
        interval_count = stop_row - start_row
        is_present = np.broadcast_to(interval_count == 0, np.shape(time)).copy()
        for offset in range(interval_count.max(initial=0)):
            # An individual with fewer intervals tests its last one again.
            row = np.minimum(start_row + offset, stop_row - 1)
            is_present |= (self.after[row] < time) & (time <= self.until[row])
        return is_present

    def get_arrival_times(self, individual_count: int) -> np.ndarray:
        """Return the time after which each individual is first present, shape (individual,)."""
        is_first_row = self.is_first_row
        arrival_times = np.full(individual_count, -np.inf)
        arrival_times[self.individual_index[is_first_row]] = self.after[is_first_row]
        return arrival_times


ALWAYS_PRESENT = Presence(individual_index=np.empty(0, np.intp), after=np.empty(0), until=np.empty(0))


def read_presence(table: Table, individual_index: np.ndarray, time_axis: TimeAxis, notes: list[str]) -> Presence:
    """Read a presence table, and merge each individual's overlapping intervals.

    Args:
        table: A table with the optional columns "after" and "until".
        individual_index: The individual of each row, shape (row,).
        time_axis: Converts those two columns.
        notes: Receives the notes.
    """
    errors = ErrorCollector()
    with errors.collect():
        after = time_axis.read_times(table, "after", default=-np.inf)
    with errors.collect():
        until = time_axis.read_times(table, "until", default=np.inf)
    errors.raise_if_any()
    table.raise_for_cells(
        after > until, "until", "comes before the row's 'after'. A presence interval is (after, until]."
    )
    is_empty = after == until
    if is_empty.any():
        row_numbers = format_items(table.row_numbers[is_empty], quoted=False)
        notes.append(f"{table.name}: the interval (after, until] in row {row_numbers} is empty, since after = until.")
    if not len(table):
        return ALWAYS_PRESENT
    return _merge_intervals(Presence(individual_index=individual_index, after=after, until=until).sort_rows())


def _merge_intervals(intervals: Presence) -> Presence:
    """Merge each individual's sorted intervals wherever they overlap or touch."""
    max_until = pd.Series(intervals.until).groupby(intervals.individual_index).cummax().to_numpy()
    is_merged_start = intervals.is_first_row | (intervals.after > np.roll(max_until, 1))
    is_merged_end = np.roll(is_merged_start, -1)
    return Presence(
        individual_index=intervals.individual_index[is_merged_start],
        after=intervals.after[is_merged_start],
        until=max_until[is_merged_end],
    )
