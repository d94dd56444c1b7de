"""Replicates of a study's events that the user supplies.

An invalid event is recorded as the problem of its replicate, so that the other replicates can still be fitted.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.event_checks import check_events
from jaxnbda.errors import InputError
from jaxnbda.io import cells
from jaxnbda.io.ids import match_ids
from jaxnbda.io.reader import read_table
from jaxnbda.io.table import as_texts
from jaxnbda.size_limits import MAX_INPUT_SIZES, require_within_limit
from jaxnbda.study.study import Study
from jaxnbda.validation import require_known

_NUMERIC_COLUMNS = ("order", "time", "transmits_after")
_CODE_POINT_COUNT = sys.maxunicode + 1


class DiffusionEventDraws(NamedTuple):
    """Replicates of one diffusion's events: the arrays of `Diffusion`, with the shape (replicate, individual)."""

    axis: str
    acquisition_time: np.ndarray
    tie_order: np.ndarray
    transmits_after: np.ndarray


class EventDraws(NamedTuple):
    """Replicates of the events of all the diffusions of a study."""

    labels: np.ndarray  # (replicate,)
    events: list[DiffusionEventDraws]  # one for each diffusion
    problems: np.ndarray  # (replicate,) an error message, or "" for a valid replicate

    def build_study(self, study: Study) -> Study:
        """Return `study` with the events of each diffusion's largest replicate, untied, for validating a model."""
        diffusions = []
        for diffusion, events in zip(study.diffusions, self.events, strict=True):
            largest_index = np.isfinite(events.acquisition_time).sum(axis=1).argmax()
            diffusions.append(
                diffusion.replace(
                    axis=events.axis,
                    acquisition_time=events.acquisition_time[largest_index],
                    tie_order=np.arange(len(diffusion.ids)),
                )
            )
        return study.replace(diffusions)

    def reject_large_ties(self, study: Study, size_key: str) -> EventDraws:
        """Return a copy in which each replicate whose unordered tie exceeds the limit `size_key` is invalid."""
        max_tie_size = MAX_INPUT_SIZES[size_key]
        problems = self.problems.copy()
        for stratum in study.strata:
            keys = np.hstack([_compute_tie_keys(study.diffusions[index], self.events[index]) for index in stratum])
            keys.sort(axis=1)
            has_large_tie = (keys[:, max_tie_size:] == keys[:, :-max_tie_size]).any(axis=1)
            problems[has_large_tie] = f"It has an unordered tie of more than {max_tie_size} events."
        is_valid = (problems == "")[:, None]
        valid_events = [
            events._replace(acquisition_time=np.where(is_valid, events.acquisition_time, np.inf))
            for events in self.events
        ]
        return self._replace(events=valid_events, problems=problems)


def read_orders(orders: Any, study: Study) -> EventDraws:
    """Read replicates of a study's events.

    Args:
        orders: A sequence of ids for each replicate, or an events table with a column `replicate`.
        study: The study whose events the replicates replace.
    """
    rows, labels = _read_event_rows(orders, study)
    individual_count = sum(len(diffusion.ids) for diffusion in study.diffusions)
    require_within_limit(len(labels) * individual_count, "simulated animals")
    is_acquisition = rows["order"].notna() | rows["time"].notna()

    problems = np.full(len(labels), "", object)
    all_events = []
    for diffusion in study.diffusions:
        diffusion_rows = rows[is_acquisition & (rows["diffusion"] == diffusion.name)]
        events, problems = _build_event_draws(diffusion_rows, diffusion, problems)
        all_events.append(events)
    return EventDraws(labels=labels, events=all_events, problems=problems)


def _compute_tie_keys(diffusion: Diffusion, events: DiffusionEventDraws) -> np.ndarray:
    """Return keys (replicate, individual) that are equal for tied events, and NaN where there is no event."""
    is_event = diffusion.individuals.is_event(events.acquisition_time)
    # Complex numbers sort lexicographically, here by time and then by tie order.
    return np.where(is_event, events.acquisition_time, np.nan) + 1j * events.tie_order


def _build_event_draws(
    rows: pd.DataFrame, diffusion: Diffusion, problems: np.ndarray
) -> tuple[DiffusionEventDraws, np.ndarray]:
    """Return the replicates of one diffusion, and a copy of `problems` with the first failed check of each."""
    axis = _select_axis(rows, diffusion)
    id_codes, distinct_ids = pd.factorize(rows["id"].array, use_na_sentinel=False)
    distinct_ids = as_texts(np.asarray(distinct_ids, object))
    individual_index = match_ids(distinct_ids, diffusion.ids, "orders", [])[id_codes]
    replicate_index = rows["replicate"].to_numpy()
    event_time = rows[axis].to_numpy(float)
    is_demonstrator = diffusion.acquisition_time == -np.inf

    checks = check_events(
        individual_index,
        event_time,
        is_demonstrator=is_demonstrator,
        individuals=diffusion.individuals,
        presence=diffusion.presence,
        end_time=diffusion.end_time if axis == "time" else None,
    )
    cell_index = replicate_index * len(diffusion.ids) + np.maximum(individual_index, 0)
    invalid_rows = {
        "is no individual of the study": individual_index < 0,
        "learns twice": np.bincount(cell_index)[cell_index] > 1,
        "is a demonstrator": checks.is_demonstrator,
        "has an order but no time": np.isnan(event_time),
        "learns outside (0, end_time]": np.isinf(event_time) | checks.is_not_positive | checks.is_after_end,
        "learns while absent": checks.is_absent,
    }
    problems = problems.copy()
    for message, is_invalid in reversed(invalid_rows.items()):
        invalid_ids = distinct_ids[id_codes[is_invalid]]
        problems[replicate_index[is_invalid]] = [f"{individual_id!r} {message}." for individual_id in invalid_ids]

    shape = (len(problems), len(diffusion.ids))
    acquisition_time = np.full(shape, np.inf)
    acquisition_time[replicate_index, individual_index] = event_time
    acquisition_time[problems != ""] = np.inf
    acquisition_time[:, is_demonstrator] = -np.inf
    tie_order = np.zeros(shape)
    if axis == "time":
        tie_order[replicate_index, individual_index] = rows["order"].fillna(0)
    transmits_after = np.full(shape, -np.inf)
    transmits_after[replicate_index, individual_index] = rows["transmits_after"].fillna(-np.inf)
    transmits_after[:, is_demonstrator] = diffusion.transmits_after[is_demonstrator]
    events = DiffusionEventDraws(
        axis=axis, acquisition_time=acquisition_time, tie_order=tie_order, transmits_after=transmits_after
    )
    return events, problems


def _select_axis(rows: pd.DataFrame, diffusion: Diffusion) -> str:
    """Return the axis of `rows`, which may differ from that of `diffusion` only if none of its tables varies."""
    if rows.empty:
        return diffusion.axis
    axis = "time" if rows["time"].notna().any() else "order"
    if axis != diffusion.axis and diffusion.is_event.any() and _has_varying_tables(diffusion):
        ending = ", and no times." if axis == "time" else "."
        raise InputError(
            f"The tables of {diffusion.name!r} change by {diffusion.axis}, so orders needs a column "
            f"{diffusion.axis!r}{ending}"
        )
    return axis


def _has_varying_tables(diffusion: Diffusion) -> bool:
    """Return whether any input except the events refers to a time or an order."""
    change_times: list[Any] = [
        diffusion.individuals.after,
        diffusion.presence.after,
        diffusion.presence.until,
        [after for snapshots in diffusion.networks.values() for after, _ in snapshots],
        diffusion.transmits_after[diffusion.acquisition_time == -np.inf],
    ]
    return any(np.isfinite(times).any() for times in change_times)


def _read_event_rows(orders: Any, study: Study) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a row for each event, and the labels that its column `replicate` indexes.

    The other columns are id, diffusion and _NUMERIC_COLUMNS.
    """
    if isinstance(orders, str | os.PathLike | pd.DataFrame | Mapping):
        rows, labels = _read_event_table(orders)
    else:
        rows, labels = _flatten_id_sequences(orders)
    if rows.empty:
        raise InputError("orders has no events. Give those of each replicate.")
    diffusion_names = [diffusion.name for diffusion in study.diffusions]
    if "diffusion" not in rows or rows["diffusion"].isna().all():
        if len(diffusion_names) > 1:
            raise InputError("The study has several diffusions, so orders must be a table with a column 'diffusion'.")
        rows["diffusion"] = pd.Categorical.from_codes(np.zeros(len(rows), np.int8), diffusion_names)
    require_known(rows["diffusion"].unique(), diffusion_names, "diffusion", "orders")
    missing_columns = {name: np.nan for name in _NUMERIC_COLUMNS if name not in rows}
    return rows.assign(**missing_columns), labels


def _read_event_table(source: Any) -> tuple[pd.DataFrame, np.ndarray]:
    table = read_table(source, "orders", ["replicate", "id"])
    table.require_columns(["replicate", "id"], ["diffusion", *_NUMERIC_COLUMNS])
    if "order" not in table and "time" not in table:
        raise InputError(f"{table.name} has no column 'order' or 'time'. Add one: the order of rows is never used.")
    if isinstance(source, pd.DataFrame) and "replicate" in source:
        row_labels = np.asarray(source["replicate"])  # The labels of a DataFrame keep their dtype.
    else:
        row_labels = table.get_text("replicate")
    replicate_index, labels = pd.factorize(row_labels, use_na_sentinel=False)
    numeric_columns = {name: cells.read_numbers(table, name) for name in _NUMERIC_COLUMNS if name in table}
    rows = pd.DataFrame({"replicate": replicate_index, "id": table.get_text("id"), **numeric_columns})
    if "diffusion" in table:
        rows["diffusion"] = pd.Categorical(table.get_text("diffusion"))
    return rows, np.asarray(labels)


def _flatten_id_sequences(orders: Any) -> tuple[pd.DataFrame, np.ndarray]:
    if isinstance(orders, np.ndarray) and orders.ndim == 2:
        ids = orders.ravel()
        event_counts = np.full(len(orders), orders.shape[1])
    else:
        orders = list(orders) if isinstance(orders, Iterable) else [orders]
        if any(isinstance(sequence, str) or not hasattr(sequence, "__len__") for sequence in orders):
            raise InputError("orders: give a list of ids for each replicate, or a table with a column 'replicate'.")
        ids = np.array([individual_id for sequence in orders for individual_id in sequence], object)
        event_counts = np.array([len(sequence) for sequence in orders], int)
    labels = np.arange(len(orders))
    first_row_indices = event_counts.cumsum() - event_counts
    order = np.arange(1.0, len(ids) + 1) - first_row_indices.repeat(event_counts)
    columns = {
        "replicate": labels.repeat(event_counts),
        "id": pd.Categorical.from_codes(*_factorise_ids(ids)),
        "order": order,
    }
    return pd.DataFrame(columns, copy=False), labels


def _factorise_ids(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `pd.factorize(ids)`, without creating a Python object for each element of an array of strings."""
    if ids.dtype.kind != "U" or not ids.size:
        return pd.factorize(ids)
    codes = np.zeros(len(ids), np.int64)
    for code_points in ids.astype(str, copy=False).view(np.uint32).reshape(len(ids), -1).T:
        codes, _ = pd.factorize(codes * _CODE_POINT_COUNT + code_points)
    distinct_ids = np.empty(codes.max() + 1, ids.dtype)
    distinct_ids[codes] = ids
    return codes, distinct_ids
