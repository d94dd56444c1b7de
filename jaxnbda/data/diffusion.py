"""One behaviour spreading through one population."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from jaxnbda.data.diffusion_builder import DiffusionBuilder
from jaxnbda.data.frozen import Frozen
from jaxnbda.data.individuals import Individuals
from jaxnbda.data.networks.edge_draws import EdgeDraws
from jaxnbda.data.networks.records import CUTOFF_RULES, NetworkSnapshots, SightingsNetwork
from jaxnbda.data.notes import format_notes
from jaxnbda.data.periods import UNIT_PERIODS, Periods, parse_periods, require_covering_periods
from jaxnbda.data.positions import MATCH_BY
from jaxnbda.data.presence import Presence
from jaxnbda.data.time_axis import TimeAxis
from jaxnbda.errors import InputError
from jaxnbda.io.dates import format_date
from jaxnbda.io.table import as_text, get_aliases
from jaxnbda.io.table_cache import ReadContext, TableCache
from jaxnbda.validation import format_count, format_items, get_choice, get_integer, require_known, validate_choice

DEFAULT_DIFFUSION_NAME = "diffusion"
# The attributes of shape (individual,), and their element types.
_INDIVIDUAL_ARRAY_TYPES = {
    "acquisition_time": float,
    "tie_order": float,
    "transmits_after": float,
    "event_row_numbers": int,
    "counts": int,
}


class Diffusion(Frozen):
    """The spread of one behaviour: who learned when, and the networks along which they may have learned.

    A table is a path, a DataFrame or a dict of columns.

    Args:
        events: A table, the ids in order of acquisition, or None for a planned diffusion.
        networks: A dict of networks by name, or one network, which is called "social". A network is a matrix, an
            edge list, an array in the order of `individuals`, a networkx graph, a `Sightings`, or settings as in a
            study file.
        name: The diffusion's name, which also selects the rows of any table that has a column "diffusion".
        individuals: A table of covariates, or the ids. It may be the same table as `events`.
        demonstrators: The ids of the individuals that are informed from the start.
        weights: The column of `individuals` that holds transmission weights.
        presence: A table of the intervals (after, until] during which individuals are present.
        end_time: The end of observation. The default is the time of the last event.
        periods: For the discrete method, the length of each period or a list of their ends. The default is 1.
        stratum: A label for diffusions that share one axis and one risk set.
        start: The date of time 0, if times are dates.
        id: The column of ids, if it has another name.
        order: The column of orders of acquisition, if it has another name.
        time: The column of times of acquisition, if it has another name.
        match_by: "id", or "position" to ignore the labels of matrices and to number individuals without ids from 1.
        table_cache: A cache through which several diffusions read each file once.
    """

    name: str
    stratum: str | None
    ids: tuple[str, ...]  # sorted
    input_ids: tuple[str, ...]  # in the order of `individuals` or the networks, which is that of any unlabelled array
    axis: str  # "time" or "order"
    origin: float | None  # time 0 in days since 1970, if there are dates
    is_origin_inferred: bool  # whether the events are dated without `start`, which only oada accepts
    end_time: float | None  # None unless it was given, or periods were listed
    periods: Periods | None = None  # None unless they were given
    acquisition_time: np.ndarray  # (individual,) the time or order; inf for never, and -inf for a demonstrator
    tie_order: np.ndarray  # (individual,) the order among equal times; 0 for none
    transmits_after: np.ndarray  # (individual,) -inf for none
    individuals: Individuals
    presence: Presence
    networks: dict[str, NetworkSnapshots]
    sightings: dict[str, SightingsNetwork]  # the networks that come from one set of sightings
    # The networks that are the mean of draws. The default serves the diffusions that version 0.1 pickled.
    edge_draws: Mapping[str, EdgeDraws] = MappingProxyType({})
    cutoff: int | None  # the minimum number of sightings, which `included` applies
    rule: str  # one of CUTOFF_RULES
    counts: np.ndarray | None  # (individual,) numbers of sightings
    events_table_name: str  # for messages
    last_excluded_event_time: float = 0.0  # among the individuals that `select_individuals` removed
    event_row_numbers: np.ndarray  # (individual,) for messages; 0 for none
    notes: tuple[str, ...]
    checksums: dict[str, str]

    def __init__(
        self,
        events: Any,
        networks: Any,
        *,
        name: str | None = None,
        individuals: Any = None,
        demonstrators: Any = (),
        weights: str | None = None,
        presence: Any = None,
        end_time: Any = None,
        periods: Any = None,
        stratum: str | None = None,
        start: Any = None,
        id: str | None = None,
        order: str | None = None,
        time: str | None = None,
        match_by: str = "id",
        table_cache: TableCache | None = None,
    ) -> None:
        name = as_text(name) or None
        is_positional = validate_choice("match_by", match_by, MATCH_BY) == "position"
        context = ReadContext(name, table_cache or TableCache(), is_positional=is_positional)
        column_names = {"id": id, "order": order, "time": time}
        aliases = get_aliases(column_names, list(column_names), context.location)
        builder = DiffusionBuilder(context)
        builder.read_tables(
            events=events, networks=networks, individuals=individuals, presence=presence, start=start, aliases=aliases
        )
        attributes = builder.match_tables(
            demonstrators=demonstrators, weights=weights, end_time=end_time, periods=periods
        )
        self._set_attributes(name=name or DEFAULT_DIFFUSION_NAME, stratum=as_text(stratum) or None, **attributes)
        if self.periods is not None:
            self._apply_periods(self.periods)

    def _apply_periods(self, periods: Periods) -> None:
        """Set and check `periods`, and make the end of the last listed one the default `end_time`."""
        self._set_attributes(periods=periods)
        if self.origin is not None:
            self._set_attributes(**vars(self.map_times(periods.snap_to_boundaries)))
        last_time = self.acquisition_time[self.is_event].max(initial=self.end_time or 0)
        require_covering_periods(periods, last_time, self._location)
        if periods.is_listed and self.end_time is None:
            axis = self.axis if self.is_event.any() else "time"
            self._set_attributes(end_time=float(periods.boundaries[-1]), axis=axis)

    def get_periods(self, method: str) -> Periods | None:
        """Return the periods in which `method` fits the events, or None if it does not use any."""
        return (self.periods or UNIT_PERIODS) if method == "discrete" else None

    @property
    def is_event(self) -> np.ndarray:
        """Whether each individual learned while at risk, shape (individual,)."""
        return self.individuals.is_event(self.acquisition_time)

    @property
    def _location(self) -> str:
        return f"diffusion {self.name!r}"

    def replace(self, **attributes: Any) -> Diffusion:
        """Return a copy with `attributes` replaced. They must be valid: only their names and shapes are checked."""
        require_known(attributes, vars(self), "attribute", self._location)
        expected_shape = (len(attributes.get("ids", self.ids)),)
        for name, dtype in _INDIVIDUAL_ARRAY_TYPES.items():
            if attributes.get(name) is None:
                continue
            values: np.ndarray = np.asarray(attributes[name], dtype)
            if values.shape != expected_shape:
                raise InputError(
                    f"{name} has the shape {values.shape}, not {expected_shape}. Give one value for each individual."
                )
            attributes[name] = values
        diffusion = self._copy_with(**attributes)
        if not isinstance(diffusion.periods, Periods | None):
            diffusion._apply_periods(parse_periods(diffusion.periods, TimeAxis(diffusion.origin), self._location))
        return diffusion

    def select_individuals(self, mask: Any) -> Diffusion:
        """Restrict every table to the individuals in `mask`, a boolean array of shape (individual,)."""
        mask = np.asarray(mask)
        expected_shape = self.acquisition_time.shape
        if mask.dtype != bool or mask.shape != expected_shape:
            raise InputError(
                f"mask must be a boolean array of shape {expected_shape}, not {mask.dtype} of shape {mask.shape}."
            )
        indices = np.flatnonzero(mask)
        ids = tuple(self.ids[index] for index in indices)
        id_set = set(ids)
        excluded_times = self.acquisition_time[self.is_event & ~mask]
        arrays = {name: getattr(self, name) for name in _INDIVIDUAL_ARRAY_TYPES}
        return self._copy_with(
            ids=ids,
            input_ids=tuple(name for name in self.input_ids if name in id_set),
            individuals=self.individuals.select_individuals(mask),
            presence=self.presence.select_individuals(mask),
            last_excluded_event_time=float(excluded_times.max(initial=self.last_excluded_event_time)),
            networks={
                name: tuple((after, matrix[indices][:, indices]) for after, matrix in snapshots)
                for name, snapshots in self.networks.items()
            },
            sightings={
                name: network._replace(id_indices=network.id_indices[indices])
                for name, network in self.sightings.items()
            },
            **{name: values[indices] for name, values in arrays.items() if values is not None},
        )

    def included(self, cutoff: int | None = None, rule: str | None = None) -> Diffusion:
        """Return the diffusion without the individuals that a cut-off on sightings excludes.

        Args:
            cutoff: The minimum number of sightings. The default is the diffusion's own, if it has one.
            rule: "drop", or "keep" to retain all learners and demonstrators. The default is the diffusion's own.
        """
        settings = {"cutoff": self.cutoff if cutoff is None else cutoff, "rule": rule or self.rule}
        cutoff = get_integer(settings, "cutoff", self._location)
        rule = get_choice(settings, "rule", CUTOFF_RULES, self._location)
        if cutoff is None:
            return self
        if self.counts is None:
            raise InputError(
                f"{self._location}: a cut-off needs sightings. Name a table of them as one of its networks."
            )
        is_included = self.compute_inclusion_mask(self.acquisition_time, cutoff, rule)
        if not is_included.any():
            raise InputError(
                f"{self._location}: a cut-off of {cutoff} leaves nobody. Set cutoff to at most {self.counts.max()}, "
                "the largest number of sightings."
            )
        diffusion = self if is_included.all() else self.select_individuals(is_included)
        return diffusion._copy_with(cutoff=cutoff, rule=rule)

    def compute_inclusion_mask(self, acquisition_time: np.ndarray, cutoff: int, rule: str) -> np.ndarray:
        """Return whether a cut-off includes each individual, given `acquisition_time` of shape (..., individual)."""
        assert self.counts is not None
        is_exempt = (acquisition_time < np.inf) & (rule == "keep")
        return (self.counts >= cutoff) | is_exempt

    def shift_origin(self, origin: float) -> Diffusion:
        """Return the same dates counted from another time 0. `origin` is in days since 1970."""
        assert self.origin is not None
        offset = self.origin - origin
        return self.map_times(lambda times: times + offset)._copy_with(origin=origin)

    def map_times(self, convert: Callable[[Any], Any]) -> Diffusion:
        """Return the diffusion with an increasing function applied to each time. A length of periods is unchanged."""
        presence = self.presence
        periods = self.periods
        if periods is not None and periods.is_listed:
            periods = Periods.from_ends(convert(periods.boundaries[1:]))
        return self._copy_with(
            end_time=None if self.end_time is None else float(convert(self.end_time)),
            periods=periods,
            acquisition_time=convert(self.acquisition_time),
            transmits_after=convert(self.transmits_after),
            individuals=dataclasses.replace(self.individuals, after=convert(self.individuals.after)),
            presence=dataclasses.replace(presence, after=convert(presence.after), until=convert(presence.until)),
            networks={
                name: tuple((float(convert(after)), matrix) for after, matrix in snapshots)
                for name, snapshots in self.networks.items()
            },
        )

    def format_summary(self) -> str:
        """Return one line with the numbers of individuals and events, the end time and the networks."""
        event_times = self.acquisition_time[self.is_event]
        demonstrator_count = np.count_nonzero(self.acquisition_time == -np.inf)
        clauses = [format_count(len(self.ids), "animal"), f"{format_count(len(event_times), 'event')} by {self.axis}"]
        if demonstrator_count:
            clauses.append(format_count(demonstrator_count, "demonstrator"))
        if self.axis == "time" and self.end_time is not None:
            clauses.append(f"ending at {self.end_time:.12g}")
        elif self.axis == "time" and len(event_times):
            clauses.append(f"ending at {event_times.max():.12g} (the last event, as no end_time is given)")
        networks = f"networks {format_items(self.networks)}" if self.networks else "no network"
        return f"{self.name}: {', '.join(clauses)}; {networks}."

    def collect_notes(self) -> list[str]:
        """Return the notes from reading the tables, and those on the origin, empty networks and the cut-off."""
        notes = list(self.notes)
        if self.origin is not None:
            note = f"{self._location}: dates count days from {format_date(self.origin)}."
            if self.is_origin_inferred:
                note += " tada and discrete need start, the date on which observation began."
            notes.append(note)
        empty_networks = [
            name for name, snapshots in self.networks.items() if not any(matrix.nnz for _, matrix in snapshots)
        ]
        if empty_networks:
            notes.append(f"{self._location}: there are no connections in {format_items(empty_networks)}.")
        if self.cutoff is not None:
            included = self.included()
            if len(included.ids) < len(self.ids):
                notes.append(self._describe_cutoff(included))
        return notes

    def _describe_cutoff(self, included: Diffusion) -> str:
        individuals = format_count(len(included.ids), "animal")
        events = format_count(int(included.is_event.sum()), "event")
        note = f"{self._location}: a cut-off of {self.cutoff} ({self.rule}) leaves {individuals} and {events}."
        informed_ids = {self.ids[index] for index in np.flatnonzero(self.acquisition_time < np.inf)}
        excluded_ids = sorted(informed_ids.difference(included.ids))
        if excluded_ids:
            note += f" Informed, but left out: {format_items(excluded_ids)}."
        return note

    def describe(self) -> str:
        """Return a summary of the input, followed by any notes on it."""
        return "\n".join([self.format_summary(), *format_notes(self.collect_notes())])

    __repr__ = describe
