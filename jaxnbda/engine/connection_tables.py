"""The arguments of a transmission rule, for every risk set and learner.

A rule is not linear, so the connections of different individuals cannot be pooled: each covariate row has a column.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from jaxnbda.core.model.transmission import Connections
from jaxnbda.runtime import round_up_size


class _Entries(NamedTuple):
    """The individuals of some risk sets that are connected to an informed one."""

    row: np.ndarray  # (entry,)
    replicate: np.ndarray  # (entry,)
    step_in_chunk: np.ndarray  # (entry,)
    sums: np.ndarray  # (2, entry, network)


class ConnectionTables:
    """An accumulator of connections. Each `sums` has a first axis over the fields of `Connections`.

    Attributes:
        learner_sums: The connections of the learners, shape (2, replicate, term, event, network).
    """

    def __init__(self, learner_shape: tuple[int, ...], network_count: int, chunk_length: int) -> None:
        self.learner_sums = np.zeros((len(Connections._fields), *learner_shape, network_count))
        self._chunk_length = chunk_length
        self._entries: dict[int, list[_Entries]] = defaultdict(list)

    def add_risk_sets(self, step_indices: np.ndarray, row: np.ndarray, sums: np.ndarray, is_summed: np.ndarray) -> None:
        """Record consecutive steps. `row` and `is_summed` broadcast to the shape (replicate, step, individual)."""
        is_exposed = is_summed & sums[0].any(axis=-1)
        row = np.broadcast_to(row, is_exposed.shape)
        for chunk in range(step_indices[0] // self._chunk_length, step_indices[-1] // self._chunk_length + 1):
            is_in_chunk = step_indices // self._chunk_length == chunk
            replicate, step, individual = np.nonzero(is_exposed & is_in_chunk[:, None])
            entries = _Entries(
                row=row[replicate, step, individual],
                replicate=replicate,
                step_in_chunk=step_indices[step] % self._chunk_length,
                sums=sums[:, replicate, step, individual],
            )
            self._entries[chunk].append(entries)

    def tabulate_risk_sets(self, default_rows: np.ndarray) -> tuple[np.ndarray, Connections]:
        """Build the table of the risk sets.

        Args:
            default_rows: For each chunk, a covariate row with which to pad its columns.

        Returns:
            The covariate rows, shape (chunk, column), and sums of shape (replicate, chunk, column, step, network).
        """
        used_rows = {
            chunk: np.unique(np.concatenate([entries.row for entries in parts]))
            for chunk, parts in self._entries.items()
        }
        column_count = round_up_size(max(map(len, used_rows.values()), default=1))
        rows = np.repeat(default_rows[:, None], column_count, axis=1)
        field_count, replicate_count, *_, network_count = self.learner_sums.shape
        sums = np.zeros((field_count, replicate_count, *rows.shape, self._chunk_length, network_count))
        for chunk, chunk_rows in used_rows.items():
            rows[chunk, : len(chunk_rows)] = chunk_rows
            for entries in self._entries[chunk]:
                column = np.searchsorted(chunk_rows, entries.row)
                sums[:, entries.replicate, chunk, column, entries.step_in_chunk] = entries.sums
        return rows, Connections(*sums)
