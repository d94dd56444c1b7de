"""The simulation of one stratum under any model that can be fitted, by the Sellke construction.

The axis is time or, in OADA, the number of events so far. Networks are constant within a *snapshot*, which consists
of whole segments.
"""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt64

from jaxnbda.core.model import baseline
from jaxnbda.core.model.rate import compute_rate
from jaxnbda.core.numerics import random
from jaxnbda.core.simulation import sellke
from jaxnbda.core.simulation.intercepts import InterceptInputs
from jaxnbda.core.simulation.rule_networks import RuleNetworks

# The cumulative hazard is tabulated at these log times, and interpolated on log scales. That is exact for the
# constant and Weibull baselines. For the gamma, the points are 0.1% of the study's duration apart near its end.
LOG_TIMES = np.sinh(np.linspace(-7.5, 5, 8192)) * 0.6

Scalar = Float[Array, ""]
SnapshotIndex = Int[Array, ""] | int


class Periods(Protocol):
    """A pytree that divides time into periods."""

    def find_ends(self, times: Scalar, xp: ModuleType) -> Scalar: ...


class BaselineInputs(NamedTuple):
    """The time axis of TADA."""

    time_unit: Float[ArrayLike, ""]
    log_shape: Float[ArrayLike, ""]
    log_intercept: Float[ArrayLike, ""]
    is_gamma: Bool[ArrayLike, ""] | None  # as in `baseline.compute_log_hazards`
    is_discrete: Bool[ArrayLike, ""]
    periods: Periods  # used only if `is_discrete`


class DenseNetwork(NamedTuple):
    """A matrix for each snapshot."""

    weight: Float[Array | np.ndarray, "snapshot sender receiver"]

    def compute_exposure(
        self, snapshot_index: SnapshotIndex, sender_weights: Float[Array, " sender"]
    ) -> Float[Array, " receiver"]:
        """Return the exposure from all senders."""
        return sender_weights @ self.weight[snapshot_index]

    def compute_row(self, snapshot_index: SnapshotIndex, sender: Int[Array, ""]) -> Float[Array, " receiver"]:
        """Return the weight of the edge from `sender` to each individual."""
        return jnp.asarray(self.weight)[snapshot_index, sender]


class SparseNetwork(NamedTuple):
    """Edges sorted by snapshot and then by sender, with the methods of `DenseNetwork`. Duplicate edges are summed.

    The homogeneous network has no stored edges. It connects all individuals with equal `diffusion_index`.
    """

    sender: Int[Array | np.ndarray, " edge"]
    receiver: Int[Array | np.ndarray, " edge"]
    weight: Float[Array | np.ndarray, " edge"]
    row_start: Int[Array | np.ndarray, "snapshot sender+1"]  # the index of each sender's first edge
    # Ranges from 0, whose static lengths are at least the edge count of any row and of any snapshot.
    row_offsets: Int[Array | np.ndarray, " row_edge"]
    snapshot_offsets: Int[Array | np.ndarray, " snapshot_edge"]
    diffusion_index: Int[Array | np.ndarray, " individual"]
    homogeneous_weight: Float[Array | np.ndarray, " individual"]

    def compute_exposure(
        self, snapshot_index: SnapshotIndex, sender_weights: Float[Array, " sender"]
    ) -> Float[Array, " receiver"]:
        row_start = jnp.asarray(self.row_start)[snapshot_index]
        edges = row_start[0] + self.snapshot_offsets
        totals = jnp.zeros_like(sender_weights).at[self.diffusion_index].add(sender_weights)
        factors = jnp.where(edges < row_start[-1], sender_weights[self.sender[edges]], 0)
        return self._add_edges(totals[self.diffusion_index], edges, factors)

    def compute_row(self, snapshot_index: SnapshotIndex, sender: Int[Array, ""]) -> Float[Array, " receiver"]:
        row_start = jnp.asarray(self.row_start)[snapshot_index]
        edges = row_start[sender] + self.row_offsets
        is_same_diffusion = jnp.equal(self.diffusion_index, self.diffusion_index[sender])
        return self._add_edges(is_same_diffusion, edges, edges < row_start[sender + 1])

    def _add_edges(self, homogeneous_exposure: Array, edges: Int[Array, " edge"], factors: Array) -> Array:
        """Add the weights of `edges`, multiplied by `factors`, to the weighted homogeneous exposure."""
        exposure = homogeneous_exposure * self.homogeneous_weight
        return exposure.at[self.receiver[edges]].add(factors * self.weight[edges])


class SimulationInputs(NamedTuple):
    """What all replicates of a stratum share."""

    network: DenseNetwork | SparseNetwork | RuleNetworks  # the first two are weighted sums over the social routes
    snapshot_end: Float[Array | np.ndarray, " snapshot"]
    segment_end: Float[Array | np.ndarray, " segment"]
    asocial_weight: Float[Array | np.ndarray, "segment individual"]  # 0 outside the risk set
    social_weight: Float[Array | np.ndarray, "segment individual"]  # for a unit of exposure
    transmission_weight: Float[Array | np.ndarray, "segment individual"]
    transmission_start: Float[Array | np.ndarray, " individual"]  # infinite unless the acquisition is exogenous
    transmission_delay: Float[Array | np.ndarray, " event"]
    max_event_count: Int[ArrayLike, ""]  # -1 for no limit
    end: Float[ArrayLike, ""]
    baseline: BaselineInputs | None  # None in OADA
    intercepts: InterceptInputs | None  # None without random effects


class SimulatedTimes(NamedTuple):
    """Points on the simulation's axis, which are infinite for what did not happen."""

    acquisition: Float[Array | np.ndarray, "replicate individual"]  # exact even in discrete time
    transmission_start: Float[Array | np.ndarray, "replicate individual"]
    end: Float[Array | np.ndarray, " replicate"]


class _Segment(NamedTuple):
    segment_index: Int[Array, ""]
    end: Scalar
    snapshot_index: SnapshotIndex
    asocial_weight: Float[Array, " individual"]
    social_weight: Float[Array, " individual"]
    transmission_weight: Float[Array, " individual"]


class _State(NamedTuple):
    time: Scalar
    end: Scalar
    event_count: Int[Array, ""]
    residual_thresholds: Float[Array, " individual"]
    acquisition_time: Float[Array, " individual"]
    transmission_start: Float[Array, " individual"]
    is_in_exposure: Bool[Array, " individual"]  # whether its edges have been added to `exposure`
    exposure: Float[Array, " individual"]


class _Transition(NamedTuple):
    """A move along the axis, to the next event or the next change of rates."""

    is_event: Bool[Array, ""]
    event_time: Scalar
    recorded_time: Scalar  # of the event; in discrete time, the end of its period
    elapsed_hazard: Scalar  # the increase in the cumulative baseline hazard
    time: Scalar
    end: Scalar
    earliest_end: Scalar  # where the diffusion ends if this is its last event


class _HazardTable(NamedTuple):
    """The cumulative baseline hazard, and its inverse."""

    log_cumulative: Float[Array, " time"]  # at LOG_TIMES
    time_unit: Float[ArrayLike, ""]
    is_discrete: Bool[ArrayLike, ""]
    periods: Periods

    def to_hazard(self, time: Scalar) -> Scalar:
        return jnp.exp(jnp.interp(jnp.log(time / self.time_unit), LOG_TIMES, self.log_cumulative))

    def to_time(self, hazard: Scalar) -> Scalar:
        return jnp.exp(jnp.interp(jnp.log(hazard), self.log_cumulative, LOG_TIMES)) * self.time_unit


def simulate_events(
    inputs: SimulationInputs, key: UInt64[Array, ""], replicate_indices: Int[Array, " replicate"]
) -> SimulatedTimes:
    """Simulate a batch of replicates, each of which depends only on `key` and its own index."""
    hazard_table = None if inputs.baseline is None else _tabulate_hazard(inputs.baseline)

    def simulate_replicate(replicate_index: Int[Array, ""]) -> SimulatedTimes:
        replicate_inputs = _apply_intercepts(inputs, replicate_index)
        segment_indices = jnp.arange(len(inputs.segment_end))
        initial_state = _initialise_state(inputs, random.fold_in(key, replicate_index))
        state, _ = lax.scan(partial(_simulate_segment, replicate_inputs, hazard_table), initial_state, segment_indices)
        return SimulatedTimes(
            acquisition=state.acquisition_time, transmission_start=state.transmission_start, end=state.end
        )

    return jax.vmap(simulate_replicate)(replicate_indices)


def _apply_intercepts(inputs: SimulationInputs, replicate_index: Int[Array, ""]) -> SimulationInputs:
    if inputs.intercepts is None:
        return inputs
    factor = inputs.intercepts.draw_rate_factors(replicate_index)
    return inputs._replace(asocial_weight=factor * inputs.asocial_weight, social_weight=factor * inputs.social_weight)


def _tabulate_hazard(inputs: BaselineInputs) -> _HazardTable:
    log_cumulative, _ = baseline.compute_log_hazards(
        jnp.asarray(LOG_TIMES), inputs.log_shape, inputs.log_intercept, inputs.is_gamma
    )
    return _HazardTable(
        log_cumulative=log_cumulative,
        time_unit=inputs.time_unit,
        is_discrete=inputs.is_discrete,
        periods=inputs.periods,
    )


def _initialise_state(inputs: SimulationInputs, key: UInt64[Array, ""]) -> _State:
    individual_count = len(inputs.transmission_start)
    return _State(
        time=jnp.zeros(()),
        end=jnp.asarray(inputs.end),
        event_count=jnp.int32(0),
        residual_thresholds=sellke.draw_thresholds(key, individual_count),
        acquisition_time=jnp.full(individual_count, jnp.inf, float),
        transmission_start=jnp.asarray(inputs.transmission_start),
        is_in_exposure=jnp.zeros(individual_count, bool),
        exposure=jnp.zeros(individual_count),
    )


def _simulate_segment(
    inputs: SimulationInputs, hazard_table: _HazardTable | None, state: _State, segment_index: Int[Array, ""]
) -> tuple[_State, None]:
    segment_end = inputs.segment_end[segment_index]
    snapshot_index = jnp.searchsorted(inputs.snapshot_end, segment_end) if len(inputs.snapshot_end) > 1 else 0
    segment = _Segment(
        segment_index=segment_index,
        end=segment_end,
        snapshot_index=snapshot_index,
        asocial_weight=inputs.asocial_weight[segment_index],
        social_weight=inputs.social_weight[segment_index],
        transmission_weight=inputs.transmission_weight[segment_index],
    )
    is_transmitting = state.transmission_start <= state.time
    exposure = state.exposure
    if not isinstance(inputs.network, RuleNetworks):
        sender_weights = jnp.where(is_transmitting, segment.transmission_weight, 0)
        exposure = inputs.network.compute_exposure(snapshot_index, sender_weights)

    def is_within_segment(state: _State) -> Bool[Array, ""]:
        return state.time < jnp.minimum(segment_end, state.end)

    state = state._replace(is_in_exposure=is_transmitting, exposure=exposure)
    return lax.while_loop(is_within_segment, partial(_advance_state, inputs, hazard_table, segment), state), None


def _advance_state(
    inputs: SimulationInputs, hazard_table: _HazardTable | None, segment: _Segment, state: _State
) -> _State:
    """Add one new transmitter to the exposure and, unless others are pending, move to the next event or change."""
    individuals = jnp.arange(len(state.exposure), dtype=jnp.int32)
    is_transmitting = state.transmission_start <= state.time
    is_pending_transmitter = is_transmitting & ~state.is_in_exposure
    sender = jnp.where(is_pending_transmitter, individuals, 0).max()
    if isinstance(inputs.network, RuleNetworks):
        exposure = inputs.network.compute_exposure(
            segment.segment_index, segment.snapshot_index, is_transmitting, segment.transmission_weight
        )
    else:
        sender_weight = is_pending_transmitter[sender] * segment.transmission_weight[sender]
        exposure = state.exposure + sender_weight * inputs.network.compute_row(segment.snapshot_index, sender)
    can_move = is_pending_transmitter.sum() <= 1

    rate = compute_rate(segment.asocial_weight, segment.social_weight, exposure)
    learner, waiting_time = sellke.find_next_learner(state.residual_thresholds, rate)
    has_learner = can_move & (waiting_time < sellke.get_max_waiting_time(float) / 2)
    if hazard_table is None:
        move = _move_in_order(state, waiting_time, can_move, has_learner)
    else:
        move = _move_in_time(state, waiting_time, can_move, has_learner, hazard_table, segment.end)

    learner = jnp.where(move.is_event, learner, -1)
    is_learner = individuals == learner
    is_last_event = move.is_event & (state.event_count + 1 == inputs.max_event_count)
    transmission_start = move.recorded_time + inputs.transmission_delay[state.event_count]
    return _State(
        time=move.time,
        end=jnp.where(is_last_event, jnp.minimum(move.end, move.earliest_end), move.end),
        event_count=state.event_count + move.is_event,
        residual_thresholds=sellke.update_thresholds(state.residual_thresholds, rate, move.elapsed_hazard, learner),
        acquisition_time=jnp.where(is_learner, move.event_time, state.acquisition_time),
        transmission_start=jnp.where(is_learner, transmission_start, state.transmission_start),
        is_in_exposure=state.is_in_exposure | (is_pending_transmitter & (individuals == sender)),
        exposure=exposure,
    )


def _move_in_order(
    state: _State, waiting_time: Scalar, can_move: Bool[Array, ""], has_learner: Bool[Array, ""]
) -> _Transition:
    """Move to the next event of OADA. The diffusion ends if no individual can learn."""
    time = state.time + can_move
    return _Transition(
        is_event=has_learner,
        event_time=state.time,
        recorded_time=state.time,
        elapsed_hazard=waiting_time * can_move,
        time=time,
        end=jnp.where(can_move & ~has_learner, state.time, state.end),
        earliest_end=time,
    )


def _move_in_time(
    state: _State,
    waiting_time: Scalar,
    can_move: Bool[Array, ""],
    has_learner: Bool[Array, ""],
    hazard_table: _HazardTable,
    segment_end: Scalar,
) -> _Transition:
    """Move to the next event of TADA, unless the rates change first. `waiting_time` is in cumulative hazard."""
    next_transmission_time = jnp.where(state.transmission_start > state.time, state.transmission_start, jnp.inf).min()
    next_change = jnp.minimum(jnp.minimum(segment_end, next_transmission_time), state.end)
    next_change = jnp.where(can_move, next_change, state.time)
    current_hazard = hazard_table.to_hazard(state.time)
    hazard_until_change = hazard_table.to_hazard(next_change) - current_hazard
    is_event = has_learner & (waiting_time < hazard_until_change)
    event_time = jnp.clip(
        hazard_table.to_time(current_hazard + waiting_time), jnp.nextafter(state.time, next_change), next_change
    )
    time = jnp.where(is_event, event_time, next_change)
    recorded_time = jnp.where(hazard_table.is_discrete, hazard_table.periods.find_ends(time, jnp), time)
    finite_hazard = jnp.minimum(hazard_until_change, sellke.get_max_waiting_time(float))
    return _Transition(
        is_event=is_event,
        event_time=event_time,
        recorded_time=recorded_time,
        elapsed_hazard=jnp.where(is_event, waiting_time, finite_hazard),
        time=time,
        end=state.end,
        earliest_end=recorded_time,
    )
