"""The sweep's fits, and their running totals. Only totals leave the device, unless every fit is requested."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int, UInt64

from jaxnbda.core.inference import single_s
from jaxnbda.core.numerics import random
from jaxnbda.core.numerics.criteria import compute_aicc
from jaxnbda.core.sweep.replicates import Exposures, Population, Records, compute_exposures, simulate_records

# A value's bin is a prefix of its float64 bits: 64 bins for each doubling, so none is over 1.6% wide. The first bin
# holds only 0 and the last only infinity. Their neighbours also hold every finite value beyond the range.
BIN_COUNT = 4096
_BIN_SHIFT = 52 - 6
_FIRST_BIN = int(np.float64(2.0**-24).view(np.int64)) >> _BIN_SHIFT
BIN_EDGES = ((np.arange(BIN_COUNT + 1) + _FIRST_BIN) << _BIN_SHIFT).view(np.float64)

FIT_COLUMNS = "individuals", "events", "estimate", "se", "lower", "upper", "loglik", "asocial_loglik"


class SweepCondition(NamedTuple):
    s: ArrayLike
    key: ArrayLike
    delta_aicc: ArrayLike
    loglik_threshold: ArrayLike  # the fall in log-likelihood from the maximum to a confidence limit
    critical_values: ArrayLike  # (cell,): the likelihood-ratio statistic that a calibrated win exceeds
    bins_statistic: ArrayLike  # whether the histogram is of that statistic rather than of the estimate


class Totals(NamedTuple):
    """Sums over replicates. The estimate is summed over decided replicates in which it is finite."""

    individuals: Float[Any, "fit"]
    events: Float[Any, "fit"]
    social_wins: Float[Any, "fit"]
    asocial_wins: Float[Any, "fit"]
    too_few_events: Float[Any, "fit"]
    calibrated_wins: Float[Any, "fit"]
    overestimate: Float[Any, "fit"]
    underestimate: Float[Any, "fit"]
    finite_estimates: Float[Any, "fit"]
    estimate: Float[Any, "fit"]
    squared_estimate: Float[Any, "fit"]


class Blocking(NamedTuple):
    """The numbers of replicates that are processed at once. `fit_width` divides `simulation_width`."""

    simulation_width: int
    fit_width: int
    has_two_passes: bool  # whether the few slow fits of a block are completed separately


class _Block(NamedTuple):
    replicate_indices: Int[Array, "replicate"]
    keys: UInt64[Array, "replicate"]
    records: Records


def accumulate_fits(
    population: Population, condition: SweepCondition, replicate_indices: Array, *, blocking: Blocking
) -> tuple[Array, Array]:
    """Simulate and fit replicates, and sum the outcomes.

    Args:
        population: The design's arrays.
        condition: The true s and the decision rules.
        replicate_indices: (replicate,), padded at the end with -1.
        blocking: The block widths.

    Returns:
        The fields of `Totals`, shape (1, total, cell), and a histogram, shape (1, cell, bin).
    """
    cell_count = 2 * population.passes_cutoff.shape[1]
    first_bins = jnp.tile(jnp.arange(cell_count, dtype=jnp.int32) * BIN_COUNT, blocking.fit_width)
    simulation_blocks = replicate_indices.reshape(-1, blocking.simulation_width)

    def add_fits(state: tuple[Array, Array], block: _Block) -> tuple[tuple[Array, Array], None]:
        totals, histogram = state
        outcomes, binned_value = _classify_fits(condition, *_fit_block(population, block, blocking))
        is_valid = jnp.repeat(block.replicate_indices >= 0, cell_count)
        totals += jnp.where(is_valid[None], jnp.stack([outcome.astype(float) for outcome in outcomes]), 0)
        bins = first_bins + _find_bin(binned_value)
        return (totals, histogram.at[bins].add(is_valid.astype(jnp.int32), mode="promise_in_bounds")), None

    def add_simulations(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return lax.scan(add_fits, state, _simulate_blocks(population, condition, simulation_blocks[index], blocking))[0]

    totals = jnp.zeros((len(Totals._fields), blocking.fit_width * cell_count))
    histogram = jnp.zeros(cell_count * BIN_COUNT, jnp.int32)
    block_count = (simulation_blocks[:, 0] >= 0).sum()
    totals, histogram = lax.fori_loop(0, block_count, add_simulations, (totals, histogram))
    return totals.reshape(1, len(totals), -1, cell_count).sum(axis=2), histogram.reshape(1, cell_count, BIN_COUNT)


def list_fits(
    population: Population, condition: SweepCondition, replicate_indices: Array, *, blocking: Blocking
) -> Array:
    """Return FIT_COLUMNS of the fits that `accumulate_fits` sums, shape (replicate, column, cell)."""

    def describe_fits(block: _Block) -> Array:
        exposures, likelihood, maximum = _fit_block(population, block, blocking)
        asocial_loglik = -jnp.log(exposures.risk_set_size).sum(axis=0)
        # The exposures have float32's precision. Further bits of a curvature vary with how XLA shards the program.
        se = lax.reduce_precision(
            single_s.compute_standard_error(likelihood, maximum.u), exponent_bits=11, mantissa_bits=23
        )
        columns = (
            exposures.individual_count,
            exposures.event_count,
            likelihood.to_s(maximum.u),
            se,
            *single_s.find_profile_limits(likelihood, maximum, condition.loglik_threshold),
            asocial_loglik + maximum.log_ratio,
            asocial_loglik,
        )
        return jnp.stack([column.reshape(blocking.fit_width, -1) for column in columns], axis=1)

    def describe_simulations(indices: Array) -> Array:
        return lax.map(describe_fits, _simulate_blocks(population, condition, indices, blocking))

    fits = lax.map(describe_simulations, replicate_indices.reshape(-1, blocking.simulation_width))
    return fits.reshape(len(replicate_indices), len(FIT_COLUMNS), -1)


def _simulate_blocks(
    population: Population, condition: SweepCondition, replicate_indices: Array, blocking: Blocking
) -> _Block:
    """Simulate the replicates, and stack them in blocks of `blocking.fit_width`."""
    keys = random.fold_in(condition.key, replicate_indices)
    block = _Block(replicate_indices, keys, simulate_records(population, jnp.asarray(condition.s), keys))
    return jax.tree.map(lambda array: array.reshape(-1, blocking.fit_width, *array.shape[1:]), block)


def _fit_block(
    population: Population, block: _Block, blocking: Blocking
) -> tuple[Exposures, single_s.SingleSLikelihood, single_s.Maximum]:
    exposures = compute_exposures(population, block.records, block.keys)
    likelihood = single_s.build_likelihood(exposures.learner_exposure, exposures.mean_exposure)
    find_maximum = single_s.maximise_in_two_passes if blocking.has_two_passes else single_s.find_maximum
    return exposures, likelihood, find_maximum(likelihood)


def _classify_fits(
    condition: SweepCondition, exposures: Exposures, likelihood: single_s.SingleSLikelihood, maximum: single_s.Maximum
) -> tuple[Totals, Array]:
    """Return each fit's contribution to the totals, and its value for the histogram."""
    event_count = exposures.event_count
    estimate = likelihood.to_s(maximum.u)
    has_enough_events = event_count > 2
    aicc_difference = compute_aicc(0, 0, event_count) - compute_aicc(maximum.log_ratio, 1, event_count)
    social_wins = has_enough_events & (aicc_difference >= condition.delta_aicc)
    asocial_wins = has_enough_events & (-aicc_difference >= condition.delta_aicc)
    statistic = jnp.where(has_enough_events, 2 * maximum.log_ratio, 0)
    critical_values = jnp.resize(condition.critical_values, statistic.shape)
    misses_true_s = (
        maximum.log_ratio - likelihood.compute_log_ratio(likelihood.to_u(condition.s)) > condition.loglik_threshold
    )
    is_summed = (social_wins | asocial_wins) & (estimate < jnp.inf)
    summed_estimate = jnp.where(is_summed, estimate, 0)
    totals = Totals(
        individuals=exposures.individual_count,
        events=event_count,
        social_wins=social_wins,
        asocial_wins=asocial_wins,
        too_few_events=~has_enough_events,
        calibrated_wins=statistic > critical_values,
        overestimate=misses_true_s & (estimate > condition.s),
        underestimate=misses_true_s & (estimate < condition.s),
        finite_estimates=is_summed,
        estimate=summed_estimate,
        squared_estimate=summed_estimate**2,
    )
    return totals, jnp.where(condition.bins_statistic, statistic, estimate)


def _find_bin(value: Array) -> Array:
    index = jnp.clip((lax.bitcast_convert_type(value, jnp.int64) >> _BIN_SHIFT) - _FIRST_BIN, 1, BIN_COUNT - 2)
    return jnp.where(value == 0, 0, jnp.where(value == jnp.inf, BIN_COUNT - 1, index)).astype(jnp.int32)
