"""Studies from the tables that R's STbayes package takes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.individuals import read_covariate_column
from jaxnbda.errors import InputError, suggest_closest
from jaxnbda.io import cells
from jaxnbda.io.reader import read_table
from jaxnbda.io.table import Table
from jaxnbda.study.study import Study
from jaxnbda.validation import ErrorCollector, format_count, get_choice

_KEY_COLUMNS = ("", "id", "trial", "time", "focal", "other")
# Older versions of STbayes used these column names, with `from` learning from `to`.
_LEGACY_COLUMNS = {"from": "focal", "to": "other"}
# For each column, the column of event_data that must contain its values.
_FOREIGN_KEYS = {"id": "id", "focal": "id", "other": "id", "trial": "trial"}
_REQUIRED_TABLES = ("event_data", "networks")
_INDIVIDUAL_TABLES = ("ILV_tv", "t_weights", "ILV_c")
_HIGH_RESOLUTION_TABLES = ("networks", "t_weights")
_REQUIRED_COLUMNS = {
    "event_data": ("id", "trial", "time", "t_end"),
    "networks": ("trial", "focal", "other"),
    "ILV_c": ("id",),
    "ILV_tv": ("id", "trial", "time"),
    "t_weights": ("id", "trial", "t_weight"),
}


def from_stbayes(
    event_data: Any,
    networks: Any,
    *,
    network_type: str = "undirected",
    ILV_c: Any = None,
    ILV_tv: Any = None,
    ILVi: Sequence[str] | None = None,
    ILVs: Sequence[str] | None = None,
    ILVm: Sequence[str] | None = None,
    t_weights: Any = None,
    high_res: bool = False,
) -> Study:
    """Return a study with one diffusion for each trial. The arguments are those of STbayes's import_user_STb.

    Args:
        event_data: Columns id, trial, time and t_end. Time 0 marks a demonstrator, and a time after t_end an
            individual that never learned.
        networks: Columns trial, focal, other, optionally time, and one for each network. `focal` learns from
            `other`. Here and in the tables below, `time` numbers the intervals between events.
        network_type: "undirected" or "directed".
        ILV_c: Constant covariates, by id.
        ILV_tv: Time-varying covariates, by id, trial and time.
        ILVi: The covariates of asocial learning.
        ILVs: The covariates of social learning.
        ILVm: The multiplicative covariates.
        t_weights: Transmission weights: columns id, trial, t_weight and optionally time.
        high_res: Whether rows of `networks` and `t_weights` with `time` t instead hold in (t - 1, t].
    """
    network_type = get_choice({"network_type": network_type}, "network_type", ("undirected", "directed"), "STbayes")
    tables = _read_tables(event_data=event_data, networks=networks, ILV_c=ILV_c, ILV_tv=ILV_tv, t_weights=t_weights)
    _require_foreign_keys(tables)

    diffusions = []
    errors = ErrorCollector()
    for trial in dict.fromkeys(tables["event_data"].get_text("trial")):
        trial_tables = {name: _select_trial(table, trial) for name, table in tables.items()}
        with errors.collect():
            diffusions.append(
                _convert_trial(trial, trial_tables, is_directed=network_type == "directed", high_res=high_res)
            )
    errors.raise_if_any()
    checksums = {name: value for table in tables.values() for name, value in table.checksums.items()}
    model = {"method": "tada", "asocial": ILVi, "social": ILVs, "multiplicative": ILVm}
    return Study(diffusions, model, checksums=checksums)


def _read_tables(**sources: Any) -> dict[str, Table]:
    """Read the tables that are required or not None, and check their required columns."""
    tables = {}
    errors = ErrorCollector()
    for table_name, source in sources.items():
        if source is None and table_name not in _REQUIRED_TABLES:
            continue
        with errors.collect():
            table = read_table(source, table_name, _REQUIRED_COLUMNS[table_name])
            table = replace(table, header=tuple(_LEGACY_COLUMNS.get(column, column) for column in table.header))
            for column_name in _REQUIRED_COLUMNS[table_name]:
                cells.read_ids(table, column_name)
            tables[table_name] = table
    errors.raise_if_any()
    return tables


def _require_foreign_keys(tables: dict[str, Table]) -> None:
    """Raise InputError for every individual or trial that event_data lacks."""
    errors = ErrorCollector()
    for table in tables.values():
        for column_name, event_column_name in _FOREIGN_KEYS.items():
            if column_name in table:
                with errors.collect():
                    _require_known_values(table, column_name, set(tables["event_data"].get_text(event_column_name)))
    errors.raise_if_any()


def _require_known_values(table: Table, column_name: str, known_values: Collection[str]) -> None:
    is_unknown = ~cells.map_cells(known_values.__contains__, table.get_text(column_name), bool)
    table.raise_for_cells(
        is_unknown, column_name, lambda value: f"is not in the event data.{suggest_closest(value, known_values)}"
    )


def _select_trial(table: Table, trial: str) -> Table:
    return table.take_rows(table.get_text("trial") == trial) if "trial" in table else table


def _convert_trial(trial: str, tables: dict[str, Table], *, is_directed: bool, high_res: bool) -> Diffusion:
    events = tables["event_data"]
    ids = events.get_text("id")
    time, end_time = _read_event_times(events)
    is_demonstrator = time == 0
    is_learner = (time > 0) & (time <= end_time)
    interval_starts = np.r_[-np.inf, np.unique(time[is_learner])]
    if high_res:
        tables = tables | {"networks": _fill_empty_times(tables["networks"])}

    def get_row_starts(table_name: str) -> np.ndarray | None:
        table = tables[table_name]
        if "time" not in table:
            return None
        if high_res and table_name == "t_weights":
            _require_every_time(table, end_time)
        if high_res and table_name in _HIGH_RESOLUTION_TABLES:
            return _get_unit_starts(table)
        return _get_interval_starts(table, interval_starts)

    frames = [_read_covariates(tables[name], get_row_starts(name)) for name in _INDIVIDUAL_TABLES if name in tables]
    diffusion = Diffusion(
        replace(events, header=("id", "time"), columns=(ids, np.where(is_learner, time, np.nan)), parent=None),
        _build_networks(tables["networks"], get_row_starts("networks"), is_directed),
        name=trial,
        individuals=_join_individuals(pd.unique(ids), frames),
        demonstrators=ids[is_demonstrator],
        weights="t_weight" if "t_weights" in tables else None,
        end_time=end_time,
    )
    demonstrators = format_count(np.count_nonzero(is_demonstrator), "demonstrator")
    non_learners = format_count(np.count_nonzero(time > end_time), "non-learner")
    note = (
        f"{events.name}, trial {trial}: as in STbayes, {demonstrators} came from time 0 "
        f"and {non_learners} from times after t_end."
    )
    return diffusion.replace(notes=(*diffusion.notes, note))


def _read_event_times(events: Table) -> tuple[np.ndarray, float]:
    """Return the time in each row of one trial, and the trial's end time."""
    time = cells.read_numbers(events, "time")
    end_times = cells.read_numbers(events, "t_end")
    events.raise_for_cells(
        ~(time >= 0), "time", "is not a time. Give 0 for a demonstrator, or one after t_end for no learning."
    )
    events.raise_for_cells(end_times != end_times[0], "t_end", "differs within its trial. Give the trial one t_end.")
    return time, end_times[0]


def _get_interval_starts(table: Table, interval_starts: np.ndarray) -> np.ndarray:
    """Return the start of each row's interval. As in STbayes, the rank of a row's time is its interval index."""
    time = cells.read_numbers(table, "time")
    table.raise_for_cells(np.isnan(time), "time", "names no interval. Fill it in.")
    distinct_times, interval_index = np.unique(time, return_inverse=True)
    if len(distinct_times) > len(interval_starts):
        raise InputError(
            f"{table.name} has {len(distinct_times)} times in a trial with "
            f"{format_count(len(interval_starts), 'interval')}. "
            "If networks and t_weights have rows for each unit of time, use --high-res (in Python, high_res=True)."
        )
    return interval_starts[interval_index]


def _get_unit_starts(table: Table) -> np.ndarray:
    """Return the start of each row's unit of time in high_res data."""
    time = cells.read_numbers(table, "time")
    table.raise_for_cells(~(time >= 1) | (time != np.floor(time)), "time", "is not a unit of time. Count them from 1.")
    return np.where(time == 1, -np.inf, time - 1)


def _require_every_time(table: Table, end_time: float) -> None:
    time = cells.read_numbers(table, "time")
    # The first time without rows is at most one more than the number of rows.
    expected_times = np.arange(1, min(np.ceil(end_time), len(time) + 1) + 1)
    if len(missing_times := np.setdiff1d(expected_times, time)):
        raise InputError(
            f"{table.name} has no rows for time {missing_times[0]:g} in a trial with t_end = {end_time:g}. "
            "With high_res, give rows for each unit of time; a weight may be 0."
        )


def _fill_empty_times(table: Table) -> Table:
    """Add a self-loop, which is ignored, wherever high_res networks stop having rows: no one is connected then."""
    if "time" not in table or not len(table):
        return table
    time = cells.read_numbers(table, "time")
    empty_times = np.setdiff1d(np.r_[1, time + 1], time)
    extended = table.take_rows(np.r_[np.arange(len(table)), np.zeros(len(empty_times), int)])
    columns = list(extended.columns)
    columns[table.get_column_index("time")] = np.r_[time, empty_times]
    columns[table.get_column_index("other")] = np.r_[table.get_text("other"), extended.get_text("focal")[len(table) :]]
    return replace(extended, columns=tuple(columns), parent=None)


def _join_individuals(ids: np.ndarray, frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Return a row for each individual at each time when a value of any frame changes."""
    individuals = pd.DataFrame({"id": ids})
    if starts := [frame[["after"]] for frame in frames if "after" in frame]:
        individuals = individuals.merge(pd.concat(starts).drop_duplicates(), how="cross")
    for frame in frames:
        keys = individuals[["id"]]
        if "after" in frame:
            frame_starts = np.unique(np.r_[-np.inf, frame["after"]])
            keys = keys.assign(after=frame_starts[np.searchsorted(frame_starts, individuals["after"], "right") - 1])
        values = keys.merge(frame, "left").drop(columns=list(keys))
        individuals = individuals.merge(values, left_index=True, right_index=True)
    return individuals


def _list_value_columns(table: Table) -> list[str]:
    return [name for name in table.header if name.casefold() not in _KEY_COLUMNS]


def _read_covariates(table: Table, row_starts: np.ndarray | None) -> pd.DataFrame:
    """Return the value columns of `table`, keyed by id and, if `row_starts` is given, by `after`."""
    keys = {"id": table.get_text("id")}
    if row_starts is not None:
        keys["after"] = row_starts
    table.raise_for_cells(pd.DataFrame(keys).duplicated().to_numpy(), "id", "has a row already. Keep one.")
    return pd.DataFrame(keys | {name: read_covariate_column(table, name) for name in _list_value_columns(table)})


def _build_networks(table: Table, row_starts: np.ndarray | None, is_directed: bool) -> dict[str, Any]:
    """Return the settings of an edge list for each value column of `table`."""
    source_ids = table.get_text("other")
    learner_ids = table.get_text("focal")
    after = np.full(len(table), -np.inf) if row_starts is None else row_starts
    if not is_directed:
        # STbayes does not mirror a table that already has both directions of every edge.
        edges = set(zip(source_ids, learner_ids, after, strict=True))
        is_directed = edges == set(zip(learner_ids, source_ids, after, strict=True))
    networks = {}
    for name in _list_value_columns(table):
        columns = (source_ids, learner_ids, after, cells.read_weights(table, name))
        networks[name] = {
            "file": replace(table, header=("from", "to", "after", "weight"), columns=columns, parent=None),
            "directed": is_directed,
            "others": "ignore",  # The table may name individuals of other trials.
        }
    return networks
