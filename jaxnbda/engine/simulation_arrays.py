"""The conversion of a stratum to the simulation kernel's inputs, and of the kernel's results to events.

An acquisition is *exogenous* if it is not an event: that of a demonstrator, or of an individual that learned while
not at risk. It recurs in every replicate, unless the individual learns sooner.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jaxnbda.core.model.rate import LOG_ZERO
from jaxnbda.core.simulation.diffusion import (
    BaselineInputs,
    DenseNetwork,
    SimulatedTimes,
    SimulationInputs,
    SparseNetwork,
)
from jaxnbda.core.simulation.rule_networks import RuleNetworks
from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.periods import UNIT_PERIODS
from jaxnbda.engine.parameterisation import ASOCIAL_ROUTE, Parameterisation
from jaxnbda.engine.random_effects import build_intercept_inputs
from jaxnbda.engine.steps import compute_dense_rank, round_to_period
from jaxnbda.engine.study_arrays import MAX_SPARSE_DENSITY, Events, Timeline
from jaxnbda.runtime import pad_array, round_up_size
from jaxnbda.specification.event_order import resolve_diffusion
from jaxnbda.specification.model import HOMOGENEOUS
from jaxnbda.specification.parameters import split_network_term

# Log weights are clipped to this magnitude, so that no rate underflows and stops a diffusion.
MAX_ABS_LOG_WEIGHT = 300.0
# A route with a lower log weight is absent from the model, or has s = 0.
MIN_ACTIVE_LOG_WEIGHT = LOG_ZERO / 10
MIN_INDIVIDUAL_AXIS_SIZE = 32
# A network with at most this many matrix entries over all snapshots (32 MiB) is stored dense at any density.
SMALL_ENTRY_COUNT = 1 << 22

WeightedRoutes = Sequence[tuple[str, float]]  # the network term and the relative weight of each social route


class _NetworkBlock(NamedTuple):
    """One network of one diffusion, which is a diagonal block of the stratum's network."""

    matrix: Any  # sparse, shape (receiver, sender)
    weight: float
    offset: int  # the index of the diffusion's first individual in the stratum


class EventSchedule(NamedTuple):
    """The position of each successive event of a stratum. OADA reuses the observed positions, including their ties."""

    point: np.ndarray
    tie_order: np.ndarray
    transmits_after: np.ndarray

    def find_tie_ends(self) -> np.ndarray:
        """Return the index of the first event after the tie of each event."""
        rank = compute_dense_rank(self.point[None], self.tie_order[None]).ravel()
        return np.searchsorted(rank, rank, "right")


def is_exogenous(diffusion: Diffusion) -> np.ndarray:
    """Return whether the acquisition of each individual is exogenous."""
    return (diffusion.acquisition_time < np.inf) & ~diffusion.is_event


class Stratum:
    """Diffusions that share a risk set, concatenated along the individual axis. In TADA it has one diffusion."""

    def __init__(self, parameterisation: Parameterisation, diffusion_indices: Sequence[int]) -> None:
        self._parameterisation = parameterisation
        self._diffusion_indices = diffusion_indices
        self._is_oada = not parameterisation.has_baseline
        self.diffusions = [parameterisation.study.diffusions[index] for index in diffusion_indices]
        self._periods = self.diffusions[0].get_periods(parameterisation.method)
        if self._is_oada:
            model = parameterisation.first_model
            self.diffusions = [resolve_diffusion(diffusion, model) for diffusion in self.diffusions]
        self._timelines = [Timeline(diffusion, parameterisation.networks) for diffusion in self.diffusions]
        offsets = np.cumsum([0, *(len(diffusion.ids) for diffusion in self.diffusions)])
        self._individual_slices = [slice(start, stop) for start, stop in pairwise(offsets)]
        self._axis_size = round_up_size(int(offsets[-1]), MIN_INDIVIDUAL_AXIS_SIZE)
        self._schedule = _build_schedule(self.diffusions)
        if self._is_oada and parameterisation.ties == "unordered":
            # Unequal delays would reveal the order within a tie, so all of its members get the longest.
            longest_delay = self._schedule.transmits_after[self._schedule.find_tie_ends() - 1]
            self._schedule = self._schedule._replace(transmits_after=longest_delay)

    def build_inputs(
        self, theta: np.ndarray, is_gamma: bool, max_event_count: int, end: float, intercept_key: np.uint64
    ) -> SimulationInputs:
        """Build the kernel's inputs.

        Args:
            theta: The parameters, shape (parameter,).
            is_gamma: Whether the baseline is gamma.
            max_event_count: The number of events after which the stratum ends, or -1 for no limit.
            end: The point on the kernel's axis at which it ends otherwise. It may be infinite.
            intercept_key: The random key of any intercepts, which all strata share.
        """
        timelines = self._timelines
        segment_end = _build_interval_ends(timeline.change_points for timeline in timelines)
        snapshot_end = _build_interval_ends(
            starts for timeline in timelines for starts in timeline.snapshot_starts.values()
        )
        network, asocial_weight, social_weight = self._compute_rate_factors(theta, segment_end, snapshot_end)
        rows = pad_array(self._find_covariate_rows(segment_end), None, self._axis_size)
        return SimulationInputs(
            network=network,
            snapshot_end=self._to_kernel_axis(snapshot_end),
            segment_end=self._to_kernel_axis(segment_end),
            asocial_weight=asocial_weight,
            social_weight=social_weight,
            transmission_weight=self._concatenate_individuals(
                timeline.transmission_weight[timeline.find_segment(segment_end)] for timeline in timelines
            ),
            transmission_start=self._concatenate_individuals(map(self._find_transmission_starts, self.diffusions)),
            transmission_delay=pad_array(self._compute_delays().astype(float), self._axis_size),
            max_event_count=np.int32(max_event_count),
            end=np.float64(end),
            baseline=None if self._is_oada else self._build_baseline_inputs(theta, is_gamma),
            intercepts=build_intercept_inputs(self._parameterisation, theta, rows, intercept_key),
        )

    def convert_to_events(self, times: SimulatedTimes) -> dict[int, Events]:
        """Convert the kernel's results to the events of each diffusion, by its index in the study."""
        acquisition, transmission_start, end = map(np.asarray, times)
        events = {}
        for index, diffusion, individuals in zip(
            self._diffusion_indices, self.diffusions, self._individual_slices, strict=True
        ):
            observed = Events.from_diffusion(diffusion, len(end))
            points = acquisition[:, individuals]
            if self._is_oada:
                simulated = self._convert_orders(observed, points)
            else:
                simulated = self._convert_times(observed, points, transmission_start[:, individuals], end)
            is_observed = is_exogenous(diffusion) & (points == np.inf)
            events[index] = simulated._replace(
                acquisition_time=np.where(is_observed, observed.acquisition_time, simulated.acquisition_time),
                tie_order=np.where(is_observed, observed.tie_order, simulated.tie_order),
                transmits_after=np.where(is_observed, observed.transmits_after, simulated.transmits_after),
            )
        return events

    def _convert_orders(self, observed: Events, order: np.ndarray) -> Events:
        # Index -1 selects the appended values, which are those of an individual that never learns.
        event_index = np.where(np.isfinite(order), order, -1).astype(int)
        return observed._replace(
            acquisition_time=np.append(self._schedule.point, np.inf)[event_index],
            tie_order=np.append(self._schedule.tie_order, 0)[event_index],
            transmits_after=np.append(self._schedule.transmits_after, -np.inf)[event_index],
            end_time=np.full(len(order), np.nan),
        )

    def _convert_times(
        self, observed: Events, exact_time: np.ndarray, transmission_start: np.ndarray, end: np.ndarray
    ) -> Events:
        (timeline,) = self._timelines
        recorded_time = round_to_period(exact_time, self._periods)
        # If `end` is infinite the risk set became empty, and the naive individuals were at risk until they left.
        finite_time = np.where(np.isfinite(recorded_time), recorded_time, 0)
        last_change = finite_time.max(axis=1, initial=timeline.change_points.max(initial=0))
        return observed._replace(
            # An individual that leaves within its period keeps its exact time, since an absent one has no event.
            acquisition_time=np.where(timeline.is_at_risk(recorded_time), recorded_time, exact_time),
            tie_order=np.zeros(exact_time.shape),
            transmits_after=np.where(transmission_start > recorded_time, transmission_start, -np.inf),
            end_time=np.where(np.isfinite(end), end, round_to_period(last_change, self._periods)),
        )

    def _build_baseline_inputs(self, theta: np.ndarray, is_gamma: bool) -> BaselineInputs:
        parameterisation = self._parameterisation
        return BaselineInputs(
            time_unit=np.float64(parameterisation.time_unit),
            log_shape=theta[parameterisation.theta_log_shape],
            log_intercept=theta @ parameterisation.intercept_design,
            is_gamma=np.True_ if is_gamma else None,
            is_discrete=np.bool_(self._periods is not None),
            periods=self._periods or UNIT_PERIODS,
        )

    def _compute_rate_factors(
        self, theta: np.ndarray, segment_end: np.ndarray, snapshot_end: np.ndarray
    ) -> tuple[DenseNetwork | SparseNetwork | RuleNetworks, np.ndarray, np.ndarray]:
        """Return `network`, `asocial_weight` and `social_weight` of `SimulationInputs`.

        The social routes share their coefficients, so they merge into the strongest of them. The edges of the others
        are scaled by their relative weights, which cannot overflow.
        """
        parameterisation = self._parameterisation
        social_log_weights = theta[parameterisation.theta_social_routes]
        strongest_route = 1 + int(social_log_weights.argmax()) if parameterisation.networks else ASOCIAL_ROUTE
        route_weights = np.exp(social_log_weights - theta[strongest_route])
        network: DenseNetwork | SparseNetwork | RuleNetworks
        if parameterisation.rule_design is None:
            edge_factors = route_weights / parameterisation.exposure_units[1:]
            network = self._merge_networks(
                list(zip(parameterisation.networks, edge_factors, strict=True)), snapshot_end
            )
        else:
            network = self._build_rule_networks(theta, route_weights, segment_end, snapshot_end)
        all_rows = np.arange(len(parameterisation.covariates))
        design = parameterisation.build_design(np.array([[ASOCIAL_ROUTE], [strongest_route]]), all_rows[None])
        log_weights = np.tensordot(theta, design, 1)[:, self._find_covariate_rows(segment_end)]
        if self._is_oada:
            # Only ratios of rates matter.
            log_weights -= log_weights.max() - MAX_ABS_LOG_WEIGHT
        weights = np.exp(np.clip(log_weights, -MAX_ABS_LOG_WEIGHT, MAX_ABS_LOG_WEIGHT))
        can_learn = self._concatenate_individuals(_can_learn(timeline, segment_end) for timeline in self._timelines)
        asocial_weight, social_weight = pad_array(weights, None, None, self._axis_size) * can_learn
        if theta[strongest_route] <= MIN_ACTIVE_LOG_WEIGHT:
            social_weight = np.zeros_like(social_weight)
        return network, asocial_weight, social_weight

    def _build_rule_networks(
        self, theta: np.ndarray, route_weights: np.ndarray, segment_end: np.ndarray, snapshot_end: np.ndarray
    ) -> RuleNetworks:
        assert self._parameterisation.rule_design is not None
        names = self._parameterisation.rules.networks
        return RuleNetworks(
            design=self._parameterisation.rule_design,
            theta=theta,
            route_weights=route_weights,
            networks=tuple(self._merge_networks([(name, 1.0)], snapshot_end) for name in names),
            has_self_connection=self._concatenate_individuals(
                np.tile([[timeline.has_self_connections(name)] for name in names], len(timeline.diffusion.ids))
                for timeline in self._timelines
            ).T,
            is_present=self._concatenate_individuals(
                timeline.is_present[timeline.find_segment(segment_end)] for timeline in self._timelines
            ),
        )

    def _find_covariate_rows(self, points: np.ndarray) -> np.ndarray:
        """Return the row of `Parameterisation.covariates` at each point, shape (point, individual)."""
        rows = [
            timeline.row[timeline.find_segment(points)] + self._parameterisation.row_offsets[index]
            for index, timeline in zip(self._diffusion_indices, self._timelines, strict=True)
        ]
        return np.hstack(rows)

    def _merge_networks(self, routes: WeightedRoutes, points: np.ndarray) -> DenseNetwork | SparseNetwork:
        """Return the weighted sum of the routes' networks, with a snapshot for each point."""
        entry_count = len(points) * self._axis_size**2
        if entry_count > SMALL_ENTRY_COUNT:
            snapshots = [self._list_blocks(routes, point) for point in points]
            edge_count = sum(block.matrix.nnz for blocks in snapshots for block in blocks)
            if edge_count <= MAX_SPARSE_DENSITY * entry_count:
                return self._build_sparse_network(routes, snapshots)
        return self._build_dense_network(routes, points)

    def _build_dense_network(self, routes: WeightedRoutes, points: np.ndarray) -> DenseNetwork:
        merged = np.zeros((len(points), self._axis_size, self._axis_size))
        for timeline, individuals in zip(self._timelines, self._individual_slices, strict=True):
            size = len(timeline.diffusion.ids)
            single_senders = np.broadcast_to(np.eye(size), (len(points), size, size))
            sender_points = points[:, None].repeat(size, axis=1)
            for term, weight in routes:
                exposure = timeline.compute_exposure(term, sender_points, single_senders, network_draws={})
                merged[:, individuals, individuals] += weight * exposure
        return DenseNetwork(merged)

    def _list_blocks(self, routes: WeightedRoutes, point: float) -> list[_NetworkBlock]:
        return [
            _NetworkBlock(matrix, weight, int(individuals.start))
            for timeline, individuals in zip(self._timelines, self._individual_slices, strict=True)
            for term, weight in routes
            for matrix in timeline.get_sparse_matrices(term, point)
        ]

    def _build_sparse_network(self, routes: WeightedRoutes, snapshots: list[list[_NetworkBlock]]) -> SparseNetwork:
        size = self._axis_size
        # The key of an edge is `snapshot_index * size + sender`. The first arrays allow for a network without edges.
        keys, receivers, weights = [np.zeros(0, np.int64)], [np.zeros(0, np.int32)], [np.zeros(0)]
        for snapshot_index, blocks in enumerate(snapshots):
            for block in blocks:
                entries = block.matrix.tocoo()
                keys.append(entries.col.astype(np.int64) + snapshot_index * size + block.offset)
                receivers.append(entries.row + block.offset)
                weights.append(entries.data * block.weight)
        key = np.concatenate(keys)
        order = np.argsort(key, kind="stable")
        key = key[order]
        row_start = np.searchsorted(key, size * np.arange(len(snapshots))[:, None] + np.arange(size + 1))
        edge_axis_size = round_up_size(len(key))
        homogeneous_weight = sum(weight * split_network_term(term).count(HOMOGENEOUS) for term, weight in routes)
        sizes = [len(diffusion.ids) for diffusion in self.diffusions]
        # A stored network of that name replaces the homogeneous one, as in `Timeline.compute_exposure`.
        is_homogeneous = [HOMOGENEOUS not in diffusion.networks for diffusion in self.diffusions]
        return SparseNetwork(
            sender=pad_array((key % size).astype(np.int32), edge_axis_size),
            receiver=pad_array(np.concatenate(receivers, dtype=np.int32)[order], edge_axis_size),
            weight=pad_array(np.concatenate(weights)[order], edge_axis_size),
            row_start=row_start,
            row_offsets=np.arange(round_up_size(int(np.diff(row_start).max()))),
            snapshot_offsets=np.arange(round_up_size(int(np.ptp(row_start, axis=1).max()))),
            diffusion_index=pad_array(np.repeat(np.arange(len(sizes)), sizes), size),
            homogeneous_weight=pad_array(np.repeat(is_homogeneous, sizes) * float(homogeneous_weight), size),
        )

    def _find_transmission_starts(self, diffusion: Diffusion) -> np.ndarray:
        """Return the point on the kernel's axis from which each exogenous learner transmits, and otherwise infinity."""
        is_selected = is_exogenous(diffusion)
        acquisition_time = diffusion.acquisition_time[is_selected]
        informed_from = self._to_kernel_axis(round_to_period(acquisition_time, self._periods))
        if self._is_oada:
            is_same_point = self._schedule.point == acquisition_time[:, None]
            is_later = is_same_point & (self._schedule.tie_order > diffusion.tie_order[is_selected, None])
            informed_from -= is_later.sum(axis=1)
        starts = np.full(len(is_selected), np.inf)
        starts[is_selected] = np.maximum(informed_from, self._to_kernel_axis(diffusion.transmits_after[is_selected]))
        return starts

    def _compute_delays(self) -> np.ndarray:
        """Return the distance on the kernel's axis from each event until its learner transmits."""
        schedule = self._schedule
        if not self._is_oada:
            return np.maximum(schedule.transmits_after - round_to_period(schedule.point, self._periods), 0)
        event_index = np.arange(len(schedule.point))
        earliest_start = event_index + 1 if self._parameterisation.ties == "unordered" else schedule.find_tie_ends()
        return np.maximum(earliest_start, self._to_kernel_axis(schedule.transmits_after)) - event_index

    def _to_kernel_axis(self, points: np.ndarray) -> np.ndarray:
        """Return the number of events up to each point in OADA, and otherwise the points themselves."""
        if not self._is_oada:
            return points
        return np.where(points < np.inf, np.searchsorted(self._schedule.point, points, "right"), np.inf)

    def _concatenate_individuals(self, arrays: Iterable[np.ndarray]) -> np.ndarray:
        """Concatenate an array of each diffusion along the last axis, and pad that axis."""
        concatenated = np.hstack(list(arrays))
        return pad_array(concatenated, *concatenated.shape[:-1], self._axis_size)


def _can_learn(timeline: Timeline, points: np.ndarray) -> np.ndarray:
    """Return whether each individual is at risk and before any exogenous acquisition, shape (point, individual)."""
    diffusion = timeline.diffusion
    is_informed = is_exogenous(diffusion) & (points[:, None] >= diffusion.acquisition_time)
    return timeline.at_risk[timeline.find_segment(points)] & ~is_informed


def _build_schedule(diffusions: Sequence[Diffusion]) -> EventSchedule:
    """Return the observed events in order, extended at their mean spacing to one event for each individual."""
    point = np.concatenate([diffusion.acquisition_time[diffusion.is_event] for diffusion in diffusions])
    tie_order = np.concatenate([diffusion.tie_order[diffusion.is_event] for diffusion in diffusions])
    transmits_after = np.concatenate([diffusion.transmits_after[diffusion.is_event] for diffusion in diffusions])
    order = np.lexsort((transmits_after, tie_order, point))
    individual_count = sum(len(diffusion.ids) for diffusion in diffusions)
    last_point = point.max(initial=0)
    has_event_times = any(diffusion.axis == "time" and diffusion.is_event.any() for diffusion in diffusions)
    spacing = last_point / len(point) if has_event_times else 1
    later_points = last_point + spacing * np.arange(1, individual_count - len(point) + 1)
    return EventSchedule(
        point=np.append(point[order], later_points),
        tie_order=pad_array(tie_order[order].astype(float), individual_count),
        transmits_after=pad_array(transmits_after[order], individual_count, value=-np.inf),
    )


def _build_interval_ends(boundaries: Iterable[np.ndarray]) -> np.ndarray:
    """Return the distinct finite boundaries in ascending order, padded with at least one infinity."""
    points = np.unique(np.concatenate([np.zeros(0), *boundaries]))
    points = points[np.isfinite(points)]
    return pad_array(points, round_up_size(len(points) + 1), value=np.inf)
