"""The replicates of the cut-off sweep: a diffusion, and its exposures under every rule and cut-off.

A cell is a rule and a cut-off. Cells are ordered as every cut-off under `drop`, then every cut-off under `keep`.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Float32, Int, UInt64

from jaxnbda.core.model.rate import compute_rate
from jaxnbda.core.numerics import random
from jaxnbda.core.numerics.elementary import compute_series_log
from jaxnbda.core.numerics.fusion import prevent_fusion, sum_rows
from jaxnbda.core.simulation import sellke
from jaxnbda.core.simulation.network_noise import EdgeDistribution, sample_edge_weights, take_rows
from jaxnbda.core.sweep.edge_sums import EdgeSums, sum_directed_edges, sum_symmetric_edges

# Independent random streams of a replicate.
THRESHOLD_STREAM = 0
EDGE_STREAM = 1
DETECTION_STREAM = 2
# Up to this population size, float32 leaves `sellke.find_next_learner` 11 mantissa bits to compare waiting times.
MAX_FLOAT32_POPULATION = 4095


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Population:
    observed_weights: Float32[Any, "individual individual"]  # the association index, symmetric and quantised
    observed_strength: Float[Any, "individual cutoff"]  # the sum of those weights to all who pass the cut-off
    edge_distribution: EdgeDistribution
    # If true, the behaviour spreads on a draw and the observed weights are fitted. If false, the reverse. It is
    # traced, so that the default sweep and the published method share a compilation.
    is_posterior: ArrayLike
    passes_cutoff: Float32[Any, "individual cutoff"]  # 1 if seen often enough, else 0
    levels: Int[Any, "individual"]  # the number of cut-offs passed, which are the lowest ones
    demonstrators: Int[Any, "demonstrator"]
    can_learn: Bool[Any, "individual"]  # false for demonstrators and padding
    # The expected number of sightings that would reveal the behaviour, over the whole diffusion.
    # None if every acquisition is recorded when it occurs.
    detection_rate: Float[Any, "individual"] | None
    learner_count: int = field(metadata={"static": True})


class Records(NamedTuple):
    """The demonstrators, then the recorded learners in their recorded order, then the unrecorded learners."""

    individuals: Int[Array, "replicate informed"]
    is_recorded: Bool[Array, "replicate informed"]


class Exposures(NamedTuple):
    """The last axis is the fit: replicate, then cell."""

    learner_exposure: Float[Array, "event fit"]
    mean_exposure: Float[Array, "event fit"]  # of the risk set; 0 where the learner is excluded
    risk_set_size: Float[Array, "event fit"]  # 1 where the learner is excluded
    event_count: Float[Array, "fit"]
    individual_count: Float[Array, "fit"]


def sample_rows(
    distribution: EdgeDistribution, keys: UInt64[Array, "replicate"], individuals: Int[Array, "replicate row"]
) -> Float32[Array, "replicate row individual"]:
    """Sample the edge weights from `individuals` to all, in each replicate's own network."""
    row_keys = random.fold_in(keys, EDGE_STREAM).repeat(individuals.shape[1])
    return sample_edge_weights(distribution, row_keys, individuals.ravel()).reshape(*individuals.shape, -1)


def simulate_records(population: Population, s: Float[Array, ""], keys: UInt64[Array, "replicate"]) -> Records:
    """Simulate one diffusion for each key, and the record that an observer makes of it."""
    learners, times = _simulate_diffusions(population, s, keys)
    is_recorded = jnp.ones(learners.shape, bool)
    if population.detection_rate is not None:
        end_time = times[:, -1:]
        draw_delays = jax.vmap(sellke.draw_thresholds, (0, None))
        delays = draw_delays(random.fold_in(keys, DETECTION_STREAM), population.learner_count)
        times += end_time * delays / take_rows(population.detection_rate, learners)
        times, learners = lax.sort((times, learners), num_keys=1)
        is_recorded = times <= end_time
    demonstrators = jnp.tile(population.demonstrators, (len(keys), 1))
    return Records(
        individuals=jnp.hstack([demonstrators, learners]),
        is_recorded=jnp.hstack([jnp.ones(demonstrators.shape, bool), is_recorded]),
    )


def _simulate_diffusions(population: Population, s: Array, keys: Array) -> tuple[Array, Array]:
    """Return the learners in order and their acquisition times, each of shape (replicate, event)."""
    size = len(population.can_learn)
    dtype = jnp.float32 if size <= MAX_FLOAT32_POPULATION else jnp.float64
    s = s.astype(dtype)

    posterior = replace(population.edge_distribution, is_resampled=False)

    def add_transmitters(rate: Array, individuals: Array) -> Array:
        def add_observed_weights() -> Array:
            return compute_rate(rate, s, take_rows(population.observed_weights, individuals).astype(dtype))

        def add_sampled_weights() -> Array:
            return compute_rate(rate, s, sample_rows(posterior, keys, individuals[:, None])[:, 0].astype(dtype))

        return lax.cond(population.is_posterior, add_sampled_weights, add_observed_weights)

    def simulate_event(
        state: tuple[Array, Array], demonstrator: Array
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        residual_thresholds, rate = state
        learners, waiting_times = jax.vmap(sellke.find_next_learner)(residual_thresholds, rate)
        # Demonstrators pass through the same loop, so that the edge sampler is compiled once.
        learners = prevent_fusion(jnp.where(demonstrator < 0, learners, demonstrator))
        waiting_times = prevent_fusion(jnp.where(demonstrator < 0, waiting_times, 0))
        residual_thresholds = jax.vmap(sellke.update_thresholds)(residual_thresholds, rate, waiting_times, learners)
        return (residual_thresholds, add_transmitters(rate, learners)), (learners, waiting_times)

    uniforms = prevent_fusion(random.to_uniform(random.draw_bits(random.fold_in(keys, THRESHOLD_STREAM), size)))
    thresholds = jnp.where(population.can_learn[None], -compute_series_log(uniforms.astype(dtype)), jnp.inf)

    def simulate_social_diffusions() -> tuple[Array, Array]:
        schedule = jnp.pad(population.demonstrators, (0, population.learner_count), constant_values=-1)
        learners, waiting_times = lax.scan(simulate_event, (thresholds, jnp.ones_like(thresholds)), schedule)[1]
        events = slice(len(population.demonstrators), None)
        return learners[events].T, waiting_times[events].T.astype(float).cumsum(axis=1)

    def simulate_asocial_diffusions() -> tuple[Array, Array]:
        """Every rate stays 1, so the acquisition times are the lowest thresholds."""
        negated_times, learners = lax.top_k(-thresholds, population.learner_count)
        return learners, -negated_times.astype(float)

    return lax.cond(s > 0, simulate_social_diffusions, simulate_asocial_diffusions)


def compute_exposures(population: Population, records: Records, keys: UInt64[Array, "replicate"]) -> Exposures:
    """Compute the exposures of every event in every cell, on the fitted network.

    The total exposure of the risk set is a running sum. By learning, an individual adds its weights to everyone who
    is still naive, and removes the exposure that it had itself.
    """
    demonstrator_count = len(population.demonstrators)
    cutoff_count = population.passes_cutoff.shape[1]
    levels = jnp.where(records.is_recorded, take_rows(population.levels, records.individuals), -1)
    (incoming, outgoing), to_naive = _sum_weights(population, records, levels, keys)

    def split_rules(by_level: Array) -> Array:
        """Select each cell's column: that of its cut-off under `drop`, and that of all levels under `keep`."""
        is_drop = np.array([True, False]).reshape(1, 1, 2, 1)
        return jnp.where(is_drop, by_level[:, :, None, 1:], by_level[:, :, None, :1])

    def to_fits(cells: Array) -> Array:
        return prevent_fusion(cells).reshape(len(cells), -1)

    def advance_risk_set(
        state: tuple[Array, Array], event: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        total_exposure, naive_count = state
        is_included, change = event
        risk_set_size = jnp.where(is_included > 0, naive_count, 1)
        state = total_exposure + is_included * change, naive_count - is_included
        return state, (is_included * total_exposure / risk_set_size, risk_set_size)

    min_levels = np.outer([1, 0], np.arange(1, cutoff_count + 1)).reshape(1, 1, -1)
    is_included = to_fits((prevent_fusion(levels.T.astype(float))[..., None] >= min_levels).astype(float))
    change = to_fits(split_rules(outgoing - incoming) + to_naive[:, :, None])
    included_count = sum_rows(is_included)
    count_by_rule = included_count.reshape(-1, 2, cutoff_count)
    individual_count = (population.passes_cutoff.sum(axis=0)[None, None] + count_by_rule - count_by_rule[:, :1]).ravel()
    start = jnp.zeros_like(individual_count), individual_count
    mean_exposure, risk_set_size = lax.scan(advance_risk_set, start, (is_included, change))[1]
    return Exposures(
        learner_exposure=to_fits(split_rules(incoming))[demonstrator_count:],
        mean_exposure=mean_exposure[demonstrator_count:],
        risk_set_size=risk_set_size[demonstrator_count:],
        event_count=included_count - is_included[:demonstrator_count].sum(axis=0),
        individual_count=individual_count,
    )


def _sum_weights(population: Population, records: Records, levels: Array, keys: Array) -> tuple[EdgeSums, Array]:
    """Sum the fitted edge weights of each informed individual.

    Returns:
        The sums over the recorded individuals, and those over all others who pass each cut-off, with the shape
        (informed, replicate, cutoff).
    """
    individuals, is_recorded = records
    level_count = population.passes_cutoff.shape[1] + 1

    def sum_observed_weights() -> tuple[EdgeSums, Array]:
        sums = sum_symmetric_edges(population.observed_weights, individuals, levels, level_count)
        return sums, take_rows(population.observed_strength, individuals.T) - (sums.incoming + sums.outgoing)[..., 1:]

    def sum_sampled_weights() -> tuple[EdgeSums, Array]:
        rows = sample_rows(population.edge_distribution, keys, individuals)
        is_naive = jnp.ones((len(rows), rows.shape[2]), bool)
        is_naive = is_naive.at[jnp.arange(len(rows))[:, None], individuals].set(~is_recorded)
        # By default a GPU would round the weights to the ten mantissa bits of TF32.
        to_naive = jnp.dot(jnp.where(is_naive[:, None], rows, 0), population.passes_cutoff, precision="highest")
        return sum_directed_edges(rows, individuals, levels, level_count), to_naive.swapaxes(0, 1).astype(float)

    return lax.cond(population.is_posterior, sum_observed_weights, sum_sampled_weights)
