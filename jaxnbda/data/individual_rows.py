"""The base class of tables that can have several rows for one individual."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxnbda.data.frozen import as_read_only


@dataclass(frozen=True, eq=False, kw_only=True)
class IndividualRows:
    """Read-only columns whose rows are sorted by `individual_index` and then by `after`.

    Attributes:
        individual_index: Indices into the diffusion's ids, shape (row,).
        after: The time after which each row applies, shape (row,).
    """

    individual_index: np.ndarray
    after: np.ndarray

    def __post_init__(self) -> None:
        arrays = {name: as_read_only(value) for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        vars(self).update(arrays)

    @property
    def is_first_row(self) -> np.ndarray:
        """Whether each row is the first of its individual, shape (row,)."""
        return np.diff(self.individual_index, prepend=-1) != 0

    def sort_rows(self) -> Self:
        return self._take_rows(np.lexsort((self.after, self.individual_index)))

    def select_individuals(self, is_selected: np.ndarray) -> Self:
        """Keep the rows of the individuals in the mask `is_selected`, and renumber those individuals from 0."""
        selected_rows = self._take_rows(np.flatnonzero(is_selected[self.individual_index]))
        new_index = np.cumsum(is_selected) - 1
        return replace(selected_rows, individual_index=new_index[selected_rows.individual_index])

    def _take_rows(self, row_indices: np.ndarray) -> Self:
        columns: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, pd.DataFrame):
                columns[name] = value.iloc[row_indices].reset_index(drop=True)
            elif isinstance(value, np.ndarray):
                columns[name] = value[row_indices]
        return replace(self, **columns)
