"""Reading the events table, which records who learned when."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnbda.data.positions import number_rows
from jaxnbda.data.time_axis import TimeAxis
from jaxnbda.errors import InputError
from jaxnbda.io import cells
from jaxnbda.io.ids import as_id_list
from jaxnbda.io.table import Table
from jaxnbda.io.table_cache import ReadContext
from jaxnbda.size_limits import require_within_limit
from jaxnbda.validation import ErrorCollector, format_items

_AXIS_COLUMNS = ("order", "time")
EVENT_COLUMNS = (*_AXIS_COLUMNS, "transmits_after")

_COVARIATE_HINT = "If this events table has a row for every animal and holds covariates, give it as individuals too."
_COLUMN_HINT = (
    "An events table with other column names needs the diffusion's keys id, and order or time, "
    f'as in order = "solve_order". {_COVARIATE_HINT}'
)
_NON_LEARNER_HINT = "Leave it empty for an individual that never learned."


class EventRows(NamedTuple):
    """The values of an events table. The fields are those of `Diffusion`, but each array has shape (row,)."""

    axis: str
    acquisition_time: np.ndarray  # inf for a row that has neither a time nor an order
    tie_order: np.ndarray
    transmits_after: np.ndarray


def is_id_sequence(source: Any) -> bool:
    """Return whether `source` is a one-dimensional collection of ids, rather than a table or its path."""
    is_table = isinstance(source, str | os.PathLike | Mapping) or getattr(source, "ndim", 1) != 1
    return isinstance(source, Iterable) and not is_table


def read_id_table(
    source: Any, input_name: str, context: ReadContext, id_column: str | None, *, has_all_individuals: bool = False
) -> Table:
    """Read a table whose ids are in `id_column` or, if it has no column of that name, in the column "id"."""
    if id_column is None:
        if has_all_individuals and context.is_positional:
            return number_rows(context.read_table(source, input_name, use_row_names=False))
        return context.read_table(source, input_name)
    table = context.read_table(source, input_name, (id_column,))
    if id_column not in table and "id" in table:
        return table
    return table.with_aliases({"id": id_column})


def read_events_table(source: Any, context: ReadContext, aliases: Mapping[str, str], *, has_covariates: bool) -> Table:
    """Read a diffusion's events table, and check its columns.

    Args:
        source: A table, the ids in order of acquisition, or None.
        context: The state shared by the diffusion's tables.
        aliases: The user's names for any of the columns "id", "order" and "time".
        has_covariates: Whether the same table serves as the individuals.
    """
    axis_aliases = {axis: aliases[axis] for axis in _AXIS_COLUMNS if axis in aliases}
    source = _as_table_source(source)
    table = read_id_table(source, "events", context, aliases.get("id"), has_all_individuals=has_covariates)
    table = table.with_aliases(axis_aliases)
    _require_event_columns(table, axis_aliases, has_covariates=has_covariates)
    if not has_covariates:
        unused_columns = table.get_other_column_names(["id", *EVENT_COLUMNS])
        if unused_columns:
            context.notes.append(
                f"{table.name}: the column {format_items(unused_columns)} is not used. {_COVARIATE_HINT}"
            )
    require_within_limit(len(table), "events", table.name)
    return table


def _as_table_source(events: Any) -> Any:
    """Convert a sequence of ids, None or a table without columns to a dict of columns."""
    if isinstance(events, set | frozenset):
        raise InputError("events: a set has no order. Give a list of ids, in the order in which they learned.")
    if events is None or is_id_sequence(events):
        ids = as_id_list(events)
        return {"id": ids, "order": np.arange(1, len(ids) + 1)}
    if isinstance(events, Mapping | pd.DataFrame) and not len(events.keys()):
        return {"id": []}
    return events


def _require_event_columns(table: Table, axis_aliases: Mapping[str, str], *, has_covariates: bool) -> None:
    has_axis = any(axis in table for axis in _AXIS_COLUMNS)
    allow_others = has_axis and "id" in table and (has_covariates or bool(axis_aliases))
    table.require_columns(["id"], EVENT_COLUMNS, hint=_COLUMN_HINT, allow_others=allow_others)
    if len(table) and not has_axis:
        raise InputError(f"{table.name} has no column 'order' or 'time'. Add one: the order of rows is never used.")
    for axis in _AXIS_COLUMNS:
        if axis_aliases and axis not in axis_aliases and axis in table:
            raise InputError(
                f"{table.name}: the column {axis!r} may or may not be the {axis} of acquisition. "
                f'If it is, give {axis} = "{axis}" too; otherwise rename the column.'
            )


def read_event_rows(table: Table, time_axis: TimeAxis, notes: list[str]) -> EventRows:
    """Read the values of an events table. The axis is time unless the table has only orders."""
    errors = ErrorCollector()
    with errors.collect():
        is_duplicate = pd.Index(cells.read_ids(table, "id")).duplicated()
        table.raise_for_cells(is_duplicate, "id", "has a row already. Keep one.")
    with errors.collect():
        time = time_axis.read_times(table, "time", default=np.nan)
        table.raise_for_cells(np.isinf(time), "time", f"is not a time. {_NON_LEARNER_HINT}")
    with errors.collect():
        order = cells.read_numbers(table, "order") if "order" in table else np.full(len(table), np.nan)
        table.raise_for_cells(np.isinf(order), "order", f"is not a finite order. {_NON_LEARNER_HINT}")
    with errors.collect():
        transmits_after = time_axis.read_times(table, "transmits_after", default=-np.inf)
    errors.raise_if_any()

    # Only the conversion of date serials makes a time smaller than the number in its cell.
    if "time" in table and (cells.coerce_numbers(table, "time") > time).any():
        notes.append(f"{table.name}: the times were taken as Excel date serials, and count days from start.")

    has_time = ~np.isnan(time)
    has_order = ~np.isnan(order)
    if "time" not in table or (has_order.any() and not has_time.any()):
        return EventRows(
            axis="order",
            acquisition_time=np.where(has_order, order, np.inf),
            tie_order=np.zeros(len(table)),
            transmits_after=transmits_after,
        )
    _check_order_against_time(table, order, time, notes)
    return EventRows(
        axis="time",
        acquisition_time=np.where(has_time, time, np.inf),
        tie_order=np.where(has_order, order, 0.0),
        transmits_after=transmits_after,
    )


def _check_order_against_time(table: Table, order: np.ndarray, time: np.ndarray, notes: list[str]) -> None:
    """Require that `order` can break ties in `time`. Both have shape (row,), with NaN for an empty cell."""
    has_order = ~np.isnan(order)
    table.raise_for_cells(
        has_order & np.isnan(time), "time", "is not a time, yet the row has an order. Give both or neither."
    )
    table.raise_for_cells(
        ~has_order & np.isin(time, time[has_order]),
        "order",
        "is not an order, but other events at the same time have one. Give an order to all of them.",
    )
    time_permutation = np.lexsort((order[has_order], time[has_order]))
    if (np.diff(order[has_order][time_permutation]) < 0).any():
        notes.append(f"{table.name}: 'order' does not follow 'time'. Time decides, and order only among equal times.")
