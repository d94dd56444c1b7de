"""Random edge weights, given how often each pair was seen together and apart."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Float32, Int, UInt64

from jaxnbda.core.numerics import random
from jaxnbda.core.numerics.fusion import prevent_fusion

# The number of pairs in a tile: one vector register of float32.
TILE = 16
# Edge weights are multiples of this, so their float64 sums are exact and a running total can return to exactly 0.
EDGE_WEIGHT_RESOLUTION = 2.0**-32
# Up to this many rows, comparing with every queue end is faster than a binary search.
MAX_LINEAR_SEARCH_ROWS = 64
# With this table size, the distribution function of an unlisted weight has an error below 1e-4.
FACTOR_TABLE_SIZE = 2**12
# The factors of a row are a random slice of a pool of this size, so two of them have a correlation of about 0.002.
FACTOR_POOL_SIZE = 2**18


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EdgeDistribution:
    """The distribution of every edge weight.

    Most pairs were never seen together, and their weights are cheap to draw: for a <= 1, Beta(a, c) is the
    product of Beta(a, 1 - a), which is the same for all of them, and Beta(1, a + c - 1). The other pairs are listed
    for each individual. The lists differ widely in length, so they are divided into tiles.
    """

    unlisted_shape: Float32[Any, "individual individual"]  # a + c - 1, or inf for a weight of 0
    # Equally probable values of Beta(a, 1 - a), which are all 1 if a = 1. They are shuffled, and repeat cyclically.
    factor_pool: Float32[Any, "pool+individual"]
    offset_mask: ArrayLike  # selects the bits of an offset into the pool: none if it is constant, so it stays in cache
    first_tile: Int[Any, "individual+1"]
    partners: Int[Any, "tile slot"]  # the other individual of each listed pair, out of bounds in an empty slot
    shapes: Float32[Any, "tile 2 slot"]  # the Beta shapes or, if `is_resampled`, the counts together and apart
    mode_probability: Float[Any, "tile slot"]  # if `is_resampled`, the probability of the same counts again
    is_resampled: ArrayLike  # traced, so that one compilation serves both noise models
    # For the half-weight index: the half-weighted count apart, divided by the full count apart.
    half_weight_ratio: Float32[Any, "individual individual"] | None
    has_small_shapes: bool = field(metadata={"static": True})  # whether any listed shape is below 1


def take_rows(table: Array, indices: Array) -> Array:
    """Return table[indices] without bounds checks."""
    return table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def quantise_edge_weights(weights: Float32[Any, "..."]) -> Float32[Any, "..."]:
    """Round NumPy or JAX weights down to multiples of EDGE_WEIGHT_RESOLUTION."""
    return weights.__array_namespace__().floor(weights / EDGE_WEIGHT_RESOLUTION) * EDGE_WEIGHT_RESOLUTION


def sample_edge_weights(
    distribution: EdgeDistribution, keys: UInt64[Array, "row"], individuals: Int[Array, "row"]
) -> Float32[Array, "row individual"]:
    """Sample the edge weights from `individuals` to all. Rows with the same key belong to the same network."""
    row_keys = random.fold_in(keys, individuals)
    unlisted_shape = take_rows(distribution.unlisted_shape, individuals)
    individual_count = unlisted_shape.shape[1]
    weights = random.sample_beta_one(random.draw_bits(row_keys, individual_count), unlisted_shape)
    # A contiguous slice of the shuffled pool is several times as fast as a look-up for each pair.
    offsets = prevent_fusion((random.fold_in(row_keys, 0) & distribution.offset_mask).astype(jnp.int32))
    slice_pool = jax.vmap(lambda offset: lax.dynamic_slice(distribution.factor_pool, [offset], [individual_count]))
    weights *= slice_pool(offsets)
    weights = _sample_listed_pairs(distribution, ~keys, individuals, weights)
    if distribution.half_weight_ratio is not None:
        weights /= weights + (1 - weights) * take_rows(distribution.half_weight_ratio, individuals)
    return quantise_edge_weights(weights)


def sample_networks(
    distribution: EdgeDistribution, key: Array, network_indices: Int[Array, "network"]
) -> Float32[Array, "network individual individual"]:
    """Sample whole symmetric networks."""
    size = len(distribution.unlisted_shape)
    individuals = jnp.tile(jnp.arange(size, dtype=jnp.int32), len(network_indices))
    weights = sample_edge_weights(distribution, random.fold_in(key, network_indices).repeat(size), individuals)
    upper_triangle = jnp.triu(weights.reshape(-1, size, size), 1)
    return upper_triangle + upper_triangle.swapaxes(1, 2)


def _sample_listed_pairs(distribution: EdgeDistribution, keys: Array, individuals: Array, weights: Array) -> Array:
    """Return `weights` with the listed pairs drawn. Each iteration draws as many tiles as there are rows."""
    row_count, column_count = weights.shape
    first_tile = take_rows(distribution.first_tile, individuals)
    tile_counts = take_rows(distribution.first_tile, individuals + 1) - first_tile
    queue_ends = jnp.cumsum(tile_counts)
    tile_offsets = first_tile - (queue_ends - tile_counts)
    search_method = "compare_all" if row_count <= MAX_LINEAR_SEARCH_ROWS else "scan"

    def sample_chunk(chunk_index: Array, weights: Array) -> Array:
        # The last chunk repeats the last tile, and so writes the same values again.
        queue_index = jnp.minimum(chunk_index * row_count + jnp.arange(row_count, dtype=jnp.int32), queue_ends[-1] - 1)
        rows = jnp.searchsorted(queue_ends, queue_index, side="right", method=search_method)
        tiles = take_rows(tile_offsets, rows) + queue_index
        draws = _sample_tiles(distribution, random.fold_in(take_rows(keys, rows), tiles), tiles)
        partners = take_rows(distribution.partners, tiles)
        # A CPU scatters faster with one index than with two.
        indices = jnp.where(partners < column_count, rows.astype(jnp.int64)[:, None] * column_count + partners, -1)
        return weights.at[indices.ravel()].set(draws.ravel(), mode="drop", wrap_negative_indices=False)

    chunk_count = -(-queue_ends[-1] // row_count)
    return lax.fori_loop(0, chunk_count, sample_chunk, weights.ravel()).reshape(weights.shape)


def _sample_tiles(distribution: EdgeDistribution, keys: Array, tiles: Array) -> Array:
    shapes = take_rows(distribution.shapes, tiles)

    def resample_counts() -> Array:
        together = shapes[:, 0].astype(float)
        apart = shapes[:, 1].astype(float)
        bits = random.fold_in(keys[:, None], jnp.arange(TILE)[None])
        count = random.sample_binomial(bits, together, apart, take_rows(distribution.mode_probability, tiles))
        return (count / (together + apart)).astype(jnp.float32)

    def sample_posterior() -> Array:
        return random.sample_beta(keys, shapes, has_small_shapes=distribution.has_small_shapes)

    return lax.cond(distribution.is_resampled, resample_counts, sample_posterior)
