"""The individuals' covariates, transmission weights and risk status, all of which may change over time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxnbda.data.individual_rows import IndividualRows
from jaxnbda.data.time_axis import TimeAxis
from jaxnbda.errors import InputError
from jaxnbda.io import cells
from jaxnbda.io.table import Table, as_text, normalise_column_name
from jaxnbda.validation import ErrorCollector

RATE_WEIGHTS = re.compile(r"rate\((.+)\)")
_RESERVED_COLUMNS = ("", "id", "after", "at_risk", "diffusion")


@dataclass(frozen=True, eq=False, kw_only=True)
class Individuals(IndividualRows):
    """Values that apply from a row's `after` until the individual's next row. Each first row has after = -inf.

    Attributes:
        weight: The transmission weight, shape (row,).
        at_risk: Whether the individual can learn, shape (row,).
        covariates: A column for each covariate. A missing value is NaN among numbers, and "" among text.
        table_name: The name of the input table, for messages.
        row_numbers: The row numbers in that table, shape (row,).
        all_numbers: The observed values of each numeric covariate in that table, which no cut-off changes.
    """

    weight: np.ndarray
    at_risk: np.ndarray
    covariates: pd.DataFrame
    table_name: str
    row_numbers: np.ndarray
    all_numbers: dict[str, np.ndarray] | None = None

    def get_covariate(self, name: str) -> pd.Series | None:
        """Return the covariate called `name`, matched as a column of a `Table` is, or None if there is none."""
        if name in self.covariates:
            return self.covariates[name]
        for column_name in self.covariates:
            if normalise_column_name(column_name) == normalise_column_name(name):
                return self.covariates[column_name]
        return None

    def get_all_numbers(self, name: str) -> np.ndarray:
        """Return `all_numbers` of the covariate called `name`, or no values if it is not a numeric column."""
        column = self.get_covariate(name)
        return np.zeros(0) if column is None else (self.all_numbers or {}).get(str(column.name), np.zeros(0))

    def find_rows(self, time: np.ndarray, individual_index: np.ndarray | None = None) -> np.ndarray:
        """Return the index of the row that applies to each individual at its `time`.

        Args:
            time: Times or orders, shape (..., individual).
            individual_index: The individual of each time, if the last axis of `time` does not list all in order.
        """
        first_rows = np.flatnonzero(self.is_first_row)
        if individual_index is None:
            individual_index = np.arange(len(first_rows))
        # Ranking `after` turns each sorted (individual_index, after) pair into one integer key for a binary search.
        change_times, after_rank = np.unique(self.after, return_inverse=True)
        key_stride = len(change_times) + 1
        row_keys = self.individual_index * key_stride + after_rank
        query_keys = individual_index * key_stride + np.searchsorted(change_times, time)
        return np.maximum(np.searchsorted(row_keys, query_keys) - 1, first_rows[individual_index])

    def is_event(self, acquisition_time: np.ndarray, individual_index: np.ndarray | None = None) -> np.ndarray:
        """Return whether each individual learned while at risk. The arguments are those of `find_rows`."""
        has_learned = np.isfinite(acquisition_time)
        if self.at_risk.all():
            return has_learned
        return has_learned & self.at_risk[self.find_rows(acquisition_time, individual_index)]


def make_default_individuals(individual_count: int) -> Individuals:
    """Make individuals that are always at risk, and have weight 1 and no covariates."""
    individual_index = np.arange(individual_count)
    return Individuals(
        individual_index=individual_index,
        after=np.full(individual_count, -np.inf),
        weight=np.ones(individual_count),
        at_risk=np.ones(individual_count, bool),
        covariates=pd.DataFrame(index=pd.RangeIndex(individual_count)),
        table_name="",
        row_numbers=individual_index + 1,
    )


def read_individuals(
    table: Table,
    individual_index: np.ndarray,
    weight_column: str | None,
    time_axis: TimeAxis,
    arrival_times: np.ndarray,
) -> Individuals:
    """Read a table of individuals.

    Args:
        table: The table. Every column without a reserved name is a covariate.
        individual_index: The individual of each row, shape (row,).
        weight_column: The column of transmission weights, or None for weights of 1.
        time_axis: Converts the column "after".
        arrival_times: The time after which each individual is first present, shape (individual,).
    """
    errors = ErrorCollector()
    with errors.collect():
        after = _read_after(table, individual_index, time_axis, arrival_times)
    with errors.collect():
        weight = _read_weights(table, weight_column)
    with errors.collect():
        at_risk = _read_at_risk(table)
    with errors.collect():
        covariates = _read_covariates(table)
    errors.raise_if_any()
    individuals = Individuals(
        individual_index=individual_index,
        after=after,
        weight=weight,
        at_risk=at_risk,
        covariates=covariates,
        table_name=table.name,
        row_numbers=table.row_numbers,
        all_numbers={
            str(name): column.dropna().to_numpy() for name, column in covariates.items() if column.dtype == float
        },
    )
    return individuals.sort_rows()


def _read_after(
    table: Table, individual_index: np.ndarray, time_axis: TimeAxis, arrival_times: np.ndarray
) -> np.ndarray:
    """Read the column "after", and replace each individual's earliest value by -inf."""
    after = time_axis.read_times(table, "after", default=-np.inf)
    is_duplicate = pd.MultiIndex.from_arrays([individual_index, after]).duplicated()
    table.raise_for_cells(
        is_duplicate, "id", "has a row already. Keep one, or give each its own value in a column 'after'."
    )
    min_after = np.full(len(arrival_times), np.inf)
    np.minimum.at(min_after, individual_index, after)
    is_first_row = after == min_after[individual_index]
    # No values are needed before time 0, or before the individual arrives.
    starts_late = is_first_row & (after > np.maximum(arrival_times[individual_index], 0))
    table.raise_for_cells(starts_late, "id", "has no values from the start. Add a row for it with an empty 'after'.")
    return np.where(is_first_row, -np.inf, after)


def _read_weights(table: Table, column: str | None) -> np.ndarray:
    if column is None:
        return np.ones(len(table))
    if column not in table and RATE_WEIGHTS.fullmatch(column):
        raise InputError(
            f"{table.name} has no column {column!r}. To compute rates from counts, move weights = {column!r} from the "
            "diffusion to [model]."
        )
    return cells.read_weights(table, column)


def _read_at_risk(table: Table) -> np.ndarray:
    """Read the optional column "at_risk", in which an empty cell means true."""
    if "at_risk" not in table:
        return np.ones(len(table), bool)
    flags = np.where(table.get_text("at_risk") == "", 1, cells.coerce_flags(table, "at_risk"))
    table.raise_for_cells(np.isnan(flags), "at_risk", "is not true or false. Correct it.")
    return flags == 1


def _read_covariates(table: Table) -> pd.DataFrame:
    id_column = table.header[table.get_column_index("id")]
    names = [
        name for name in table.header if name != id_column and normalise_column_name(name) not in _RESERVED_COLUMNS
    ]
    return pd.DataFrame({name: read_covariate_column(table, name) for name in names}, index=pd.RangeIndex(len(table)))


def read_covariate_column(table: Table, column: str) -> np.ndarray | pd.Categorical:
    """Read a covariate as numbers if every cell is a number or missing, and otherwise as text.

    A categorical column keeps the order of its levels, and a boolean column is text.
    """
    is_missing = cells.find_missing(table, column)
    numbers = cells.coerce_numbers(table, column)
    is_categorical = column in table.categorical
    is_boolean = table.get_cells(column).dtype == bool
    if not is_categorical and not is_boolean and (np.isnan(numbers) == is_missing).all():
        return numbers
    text = np.where(is_missing, "", table.get_text(column))
    if not is_categorical:
        return text
    return pd.Categorical(text, categories=list(dict.fromkeys([*table.categorical[column], ""])))


def get_levels(columns: Sequence[pd.Series]) -> list[str]:
    """Return the levels that occur in one covariate, pooled over diffusions. The first is the default reference.

    Levels of categorical columns keep their declared order. Any others follow, sorted without regard to case.
    """
    observed = {as_text(value) for column in columns for value in column.unique()} - {""}
    declared = [level for column in columns if column.dtype == "category" for level in column.cat.categories]
    alphabetical = sorted(observed, key=lambda level: (level.casefold(), level))
    return [level for level in dict.fromkeys([*declared, *alphabetical]) if level in observed]
