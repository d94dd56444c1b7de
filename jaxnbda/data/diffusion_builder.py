"""Matching a diffusion's tables by id, and checking them against one another."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxnbda.data.event_checks import EventChecks, check_events
from jaxnbda.data.events import (
    EVENT_COLUMNS,
    EventRows,
    is_id_sequence,
    read_event_rows,
    read_events_table,
    read_id_table,
)
from jaxnbda.data.individuals import make_default_individuals, read_individuals
from jaxnbda.data.networks.alignment import align_network, align_sightings, require_no_typos
from jaxnbda.data.networks.parts import NetworkPart, as_named_networks, read_network_parts
from jaxnbda.data.networks.spellings import require_consistent_spellings
from jaxnbda.data.periods import parse_periods
from jaxnbda.data.presence import ALWAYS_PRESENT, read_presence
from jaxnbda.data.time_axis import TimeAxis, infer_time_axis
from jaxnbda.errors import InputError, suggest_closest
from jaxnbda.io import cells
from jaxnbda.io.ids import as_id_list, describe_near_duplicates, match_ids
from jaxnbda.io.row_labels import is_summary_label
from jaxnbda.io.table import Table, as_text
from jaxnbda.io.table_cache import ReadContext
from jaxnbda.size_limits import require_within_limit
from jaxnbda.validation import ErrorCollector, format_count, format_items, require_known

_NON_LEARNER_HINT = "For one who never learned, leave the time empty."


class DiffusionBuilder:
    """The construction of a `Diffusion` in two phases: `read_tables`, and then `match_tables`.

    Each step runs as far as the earlier ones allow, so that one InputError reports every problem.
    """

    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._location = context.location
        self._notes = context.notes
        self._errors = ErrorCollector()
        self._attributes: dict[str, Any] = {}
        self._ids: list[str] = []
        # A table is absent if it was not given or could not be read.
        self._tables: dict[str, Table] = {}
        self._network_parts: dict[str, list[NetworkPart]] = {}
        self._event_rows: EventRows | None = None
        self._events_have_covariates = False
        # This accepts both dates and numbers, so an unreadable events table causes no errors in other tables.
        self._time_axis = TimeAxis(origin=0.0)

    def read_tables(
        self, *, events: Any, networks: Any, individuals: Any, presence: Any, start: Any, aliases: Mapping[str, str]
    ) -> None:
        """Read each table by itself. `aliases` has the user's names for any of "id", "order" and "time"."""
        self._events_have_covariates = _is_same_table(events, individuals)
        with self._errors.collect():
            self._read_events(events, start, aliases)
        if presence is not None:
            with self._errors.collect():
                table = read_id_table(presence, "presence", self._context, aliases.get("id"))
                table.require_columns(["id"], ["after", "until"])
                self._tables["presence"] = table

        # Matching needs the ids, so an error in their source is fatal.
        fatal_errors = ErrorCollector()
        listed_ids = None
        if individuals is not None:
            with fatal_errors.collect():
                listed_ids = self._read_individual_ids(individuals, aliases.get("id"))
        network_errors = self._errors if listed_ids else fatal_errors
        with network_errors.collect():
            self._read_networks(networks, listed_ids)
        if not fatal_errors.messages:
            with fatal_errors.collect():
                self._ids = listed_ids or self._collect_network_ids()
        if fatal_errors.messages:
            self._errors.add(*fatal_errors.messages)
            self._errors.raise_if_any()

    def match_tables(self, *, demonstrators: Any, weights: Any, end_time: Any, periods: Any) -> dict[str, Any]:
        """Match the tables by id, and return the attributes of the `Diffusion`."""
        demonstrator_ids = as_id_list(demonstrators)
        if "individuals" not in self._tables:
            self._add_unseen_ids(demonstrator_ids)
        require_within_limit(len(self._ids), "animals", self._location)
        input_ids = tuple(self._ids)
        self._ids = sorted(input_ids)
        self._notes += describe_near_duplicates(self._ids, "individuals", self._location)
        self._attributes = {
            "ids": tuple(self._ids),
            "input_ids": input_ids,
            "origin": self._time_axis.origin,
            "is_origin_inferred": self._time_axis.origin is not None and not self._time_axis.has_start,
            # The remaining values are defaults, which also stand in for invalid input during the later checks.
            "end_time": None,
            "periods": None,
            "presence": ALWAYS_PRESENT,
            "individuals": make_default_individuals(len(self._ids)),
            "cutoff": None,
            "rule": "drop",
            "counts": None,
        }
        with self._errors.collect():
            self._match_presence()
        with self._errors.collect():
            self._match_individuals(weights)
        with self._errors.collect():
            self._match_networks()
        with self._errors.collect():
            require_consistent_spellings(self._list_all_parts(), self._tables, demonstrator_ids)
        with self._errors.collect():
            self._check_unconnected_individuals()
        with self._errors.collect():
            self._check_skipped_totals()
        with self._errors.collect():
            self._read_end_time(end_time)
        if periods is not None:
            with self._errors.collect():
                self._attributes["periods"] = parse_periods(periods, self._time_axis, self._location)
        is_demonstrator = self._match_demonstrators(demonstrator_ids)
        with self._errors.collect():
            self._match_events(is_demonstrator)
        self._errors.raise_if_any()
        return self._attributes | {"notes": tuple(dict.fromkeys(self._notes)), "checksums": self._context.checksums}

    def _read_events(self, events: Any, start: Any, aliases: Mapping[str, str]) -> None:
        table = read_events_table(events, self._context, aliases, has_covariates=self._events_have_covariates)
        self._tables["events"] = table
        self._time_axis = infer_time_axis(table, start, self._location)
        self._event_rows = read_event_rows(table, self._time_axis, self._notes)

    def _read_individual_ids(self, individuals: Any, id_column: str | None) -> list[str]:
        """Read the table of individuals, and return its distinct ids in order of appearance."""
        source = {"id": as_id_list(individuals)} if is_id_sequence(individuals) else individuals
        table = read_id_table(source, "individuals", self._context, id_column, has_all_individuals=True)
        self._tables["individuals"] = table
        ids = list(dict.fromkeys(cells.read_ids(table, "id")))
        if not ids:
            raise InputError(f"{table.name} has no rows for {self._location}. Give each individual one.")
        return ids

    def _read_networks(self, networks: Any, listed_ids: list[str] | None) -> None:
        errors = ErrorCollector()
        for name, source in as_named_networks(networks, self._location).items():
            with errors.collect():
                self._network_parts[name] = read_network_parts(source, name, self._context, self._time_axis, listed_ids)
        errors.raise_if_any()

    def _list_all_parts(self) -> list[NetworkPart]:
        return [part for parts in self._network_parts.values() for part in parts]

    def _collect_network_ids(self) -> list[str]:
        ids: list[str] = []
        for part in self._list_all_parts():
            ids += _find_unknown_ids(part.edges.ids, ids)
        if not ids:
            raise InputError(f"{self._location} has no individuals. Give it a network, or a table of individuals.")
        return ids

    def _add_unseen_ids(self, demonstrator_ids: list[str]) -> None:
        """Add the demonstrators and learners that are in no network, since sightings omit anyone never seen."""
        sightings_part = next((part for part in self._list_all_parts() if part.sightings), None)
        if sightings_part is None:
            return
        event_ids = self._tables["events"].get_text("id") if "events" in self._tables else ()
        referenced_ids = dict.fromkeys(name for name in (*demonstrator_ids, *event_ids) if name)
        unseen_ids = _find_unknown_ids(list(referenced_ids), self._ids)
        unreferenced_ids = [name for name in self._ids if name not in referenced_ids]
        with self._errors.collect():
            require_no_typos(unseen_ids, unreferenced_ids, sightings_part)
        self._ids += unseen_ids

    def _match_rows(self, table: Table) -> np.ndarray:
        """Return the index of each row's individual, shape (row,)."""
        individual_index = match_ids(cells.read_ids(table, "id"), self._ids, table.name, self._notes)
        id_source = self._tables["individuals"].name if "individuals" in self._tables else "any network"
        table.raise_for_cells(
            individual_index < 0, "id", lambda name: f"is not in {id_source}.{suggest_closest(name, self._ids)}"
        )
        return individual_index

    def _match_presence(self) -> None:
        if "presence" in self._tables:
            table = self._tables["presence"]
            self._attributes["presence"] = read_presence(table, self._match_rows(table), self._time_axis, self._notes)

    def _match_individuals(self, weights: Any) -> None:
        table = self._tables.get("individuals")
        if weights is not None and (table is None or not isinstance(weights, str)):
            raise InputError(f"{self._location}: weights names a column of individuals. Give that table, and the name.")
        if table is None:
            return
        if self._events_have_covariates and "events" in self._tables:
            events = self._tables["events"]
            table = table.drop_columns({events.get_column_index(name) for name in EVENT_COLUMNS if name in events})
        arrival_times = self._attributes["presence"].get_arrival_times(len(self._ids))
        individual_index = self._match_rows(table)
        self._attributes["individuals"] = read_individuals(
            table, individual_index, weights, self._time_axis, arrival_times
        )

    def _match_networks(self) -> None:
        networks = {}
        for name, parts in self._network_parts.items():
            with self._errors.collect():
                networks[name] = align_network(parts, self._ids, f"{self._location}, network {name!r}", self._notes)
        static_sightings = {
            name: parts[0] for name, parts in self._network_parts.items() if len(parts) == 1 and parts[0].sightings
        }
        sightings = {name: align_sightings(part, self._ids) for name, part in static_sightings.items()}
        edge_draws = {name: parts[0].draws for name, parts in self._network_parts.items() if parts[0].draws}
        self._attributes |= {"networks": networks, "sightings": sightings, "edge_draws": edge_draws}

        counts_name = self._select_counts_network(static_sightings)
        if counts_name is not None:
            network = sightings[counts_name]
            self._attributes |= {
                "cutoff": static_sightings[counts_name].cutoff,
                "rule": static_sightings[counts_name].rule,
                "counts": network.sightings.counts[network.id_indices],
            }

    def _select_counts_network(self, static_sightings: Mapping[str, NetworkPart]) -> str | None:
        """Return the name of the network that supplies sighting counts: that with the cut-off, or else the first."""
        distinct_cutoffs = {
            (part.sightings, part.cutoff, part.rule) for part in self._list_all_parts() if part.cutoff is not None
        }
        names_with_cutoff = [name for name, part in static_sightings.items() if part.cutoff is not None]
        if len(distinct_cutoffs) > 1 or (distinct_cutoffs and not names_with_cutoff):
            raise InputError(
                f"{self._location}: cutoff applies to all tables. Give it to one network, which does not change."
            )
        return next(iter(names_with_cutoff or static_sightings), None)

    def _check_unconnected_individuals(self) -> None:
        """Report the individuals that no edge list has. A totals row or a footnote would be read as one of them."""
        table = self._tables.get("individuals")
        parts = self._list_all_parts()
        if table is None or not parts or not all(part.edges.is_edge_list for part in parts):
            return
        ids = table.get_text("id")
        connected_ids = list({name for part in parts for name in part.edges.ids})
        is_unconnected = match_ids(ids, connected_ids, table.name, []) < 0
        is_footer = cells.map_cells(is_summary_label, ids, bool)
        hint = "Remove the row or, if it is an animal, give it an edge of weight 0."
        table.raise_for_cells(is_unconnected & is_footer, "id", f"is in no network. {hint}")
        if is_unconnected.any():
            unconnected_ids = format_items(np.unique(ids[is_unconnected]))
            self._notes.append(f"{table.name}: in no edge list, and so unconnected: {unconnected_ids}.")

    def _check_skipped_totals(self) -> None:
        """Reject a row that was dropped as totals if another table has an individual with its label."""
        for label, location in self._context.skipped_totals.items():
            if label in self._ids or any(label in part.edges.ids for part in self._list_all_parts()):
                raise InputError(
                    f"{location}: the numbers are the sums of their columns, but {label!r} is also an individual. "
                    "Remove the row or, if it is that individual's, move it above another row."
                )

    def _read_end_time(self, argument: Any) -> None:
        if argument is None:
            return
        end_time = self._time_axis.parse_time(argument, f"{self._location}, end_time")
        if self._event_rows is not None and not 0 < end_time < np.inf:
            raise InputError(f"{self._location}: end_time = {as_text(argument)} is not after time 0. Correct it.")
        self._attributes["end_time"] = end_time

    def _match_demonstrators(self, demonstrator_ids: list[str]) -> np.ndarray:
        """Return whether each individual is a demonstrator, shape (individual,)."""
        is_demonstrator = np.zeros(len(self._ids), bool)
        with self._errors.collect():
            indices = match_ids(demonstrator_ids, self._ids, self._location, self._notes)
            is_demonstrator[indices[indices >= 0]] = True
            unknown_ids = [name for name, index in zip(demonstrator_ids, indices, strict=True) if index < 0]
            require_known(unknown_ids, self._ids, "individual called", f"{self._location}, demonstrators")
        return is_demonstrator

    def _match_events(self, is_demonstrator: np.ndarray) -> None:
        if "events" not in self._tables:
            return
        table = self._tables["events"]
        individual_index = self._match_rows(table)
        rows = self._event_rows
        if rows is None:
            return
        end_time = self._attributes["end_time"]
        # A planned diffusion has no events, so only end_time can show that its axis is time.
        is_planned = not np.isfinite(rows.acquisition_time).any()
        axis = "time" if is_planned and end_time is not None else rows.axis
        checks = check_events(
            individual_index,
            rows.acquisition_time,
            is_demonstrator=is_demonstrator,
            individuals=self._attributes["individuals"],
            presence=self._attributes["presence"],
            end_time=end_time if axis == "time" else None,
        )
        self._report_invalid_events(table, rows.acquisition_time, checks, axis)
        if axis == "time" and checks.is_event.any():
            self._notes += _describe_events_at_end(table, rows.acquisition_time[checks.is_event], end_time)

        def scatter_rows(row_values: np.ndarray, default: float) -> np.ndarray:
            values = np.full(len(self._ids), default, row_values.dtype)
            values[individual_index] = row_values
            return values

        self._attributes |= {
            "axis": axis,
            "acquisition_time": np.where(is_demonstrator, -np.inf, scatter_rows(rows.acquisition_time, np.inf)),
            "tie_order": scatter_rows(rows.tie_order, 0),
            "transmits_after": scatter_rows(rows.transmits_after, -np.inf),
            "events_table_name": table.name,
            "event_row_numbers": scatter_rows(table.row_numbers, 0),
        }

    def _report_invalid_events(
        self, table: Table, acquisition_time: np.ndarray, checks: EventChecks, axis: str
    ) -> None:
        with self._errors.collect():
            message = f"is a demonstrator, and so cannot learn. Empty its {axis}, or take it off the demonstrators."
            table.raise_for_cells(checks.is_demonstrator & np.isfinite(acquisition_time), "id", message)
        with self._errors.collect():
            message = "is not after 0. If the individual knew from the start, empty it and name it in demonstrators."
            table.raise_for_cells(checks.is_not_positive, axis, message)
        with self._errors.collect():
            table.raise_for_cells(checks.is_after_end, "time", f"is after end_time. {_NON_LEARNER_HINT}")
        with self._errors.collect():
            message = "learns while absent. Correct the event, or its interval (after, until] in presence."
            table.raise_for_cells(checks.is_absent, "id", message)


def _describe_events_at_end(table: Table, event_times: np.ndarray, end_time: float | None) -> list[str]:
    """Return a note on events at the end of observation, which is how some programs code those who never learned."""
    event_count = np.count_nonzero(event_times == (end_time or event_times.max()))
    # Without end_time, observation ends with the last event, so one is expected.
    expected_count = 1 if end_time is None else 0
    if event_count <= expected_count:
        return []
    events = format_count(event_count, "event")
    return [f"{table.name}: {events} at the very end counted as learning. {_NON_LEARNER_HINT}"]


def _is_same_table(first: Any, second: Any) -> bool:
    if isinstance(first, str | os.PathLike) and isinstance(second, str | os.PathLike):
        return Path(first) == Path(second)
    return first is second and first is not None and not is_id_sequence(first)


def _find_unknown_ids(names: Sequence[str], known_ids: Sequence[str]) -> list[str]:
    return [names[index] for index in np.flatnonzero(match_ids(names, known_ids, "", []) < 0).tolist()]
