"""Sums of the edge weights among the informed individuals of a replicate, for every cut-off at once.

Cut-offs are nested, so each individual has a level: the number of cut-offs that it passes, or -1 if its acquisition is
not recorded. Adding its edge weights to that one level, and accumulating over levels at the end, takes one addition
for each pair, whatever the number of cut-offs. The weights are quantised, so every sum is exact.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Float32, Int

from jaxnbda.core.numerics.fusion import prevent_fusion
from jaxnbda.core.simulation.network_noise import take_rows

# Up to this many individuals for each informed one, adding whole rows is faster than selecting the informed columns.
MAX_WHOLE_ROW_RATIO = 3


class EdgeSums(NamedTuple):
    """The sums over the recorded individuals of at least each level."""

    incoming: Float[Array, "informed replicate level"]  # from those who were informed earlier
    outgoing: Float[Array, "informed replicate level"]  # to those who were informed later


def sum_symmetric_edges(
    weights: Float32[Array, "individual individual"],
    individuals: Int[Array, "replicate informed"],
    levels: Int[Array, "replicate informed"],
    level_count: int,
) -> EdgeSums:
    """Sum the edges of a symmetric network that all replicates share."""
    if len(weights) <= MAX_WHOLE_ROW_RATIO * individuals.shape[1]:
        columns = individuals
        incoming, totals = _add_rows(lambda k: take_rows(weights, individuals[:, k]), columns, levels, level_count)
    else:
        columns = _get_positions(individuals)
        informed_weights = _select_columns(take_rows(weights, individuals), individuals)
        incoming, totals = _add_rows(lambda k: informed_weights[:, k], columns, levels, level_count)
    outgoing = jax.vmap(_read_columns, (None, 1), -1)(totals, columns) - incoming
    return EdgeSums(incoming=_accumulate_levels(incoming), outgoing=_accumulate_levels(outgoing))


def sum_directed_edges(
    rows: Float32[Array, "replicate informed individual"],
    individuals: Int[Array, "replicate informed"],
    levels: Int[Array, "replicate informed"],
    level_count: int,
) -> EdgeSums:
    """Sum the edges of each replicate's own network, given the weights from each informed individual to all."""
    columns = _get_positions(individuals)
    weights = _select_columns(rows, individuals)
    incoming, _ = _add_rows(lambda k: weights[:, k], columns, levels, level_count)
    outgoing, _ = _add_rows(lambda k: weights[:, :, k], columns, levels, level_count, reverse=True)
    return EdgeSums(incoming=_accumulate_levels(incoming), outgoing=_accumulate_levels(outgoing))


def _add_rows(
    get_rows: Callable[[Array], Array], columns: Array, levels: Array, level_count: int, *, reverse: bool = False
) -> tuple[Float[Array, "level replicate informed"], Float[Array, "level replicate column"]]:
    """Add the row of each informed individual in turn to the total of its level.

    Args:
        get_rows: Maps a position in the order of the informed to its weights, shape (replicate, column).
        columns: The column of each informed individual, shape (replicate, informed). Its own weight there is 0.
        levels: The level of each informed individual, shape (replicate, informed).
        level_count: One more than the number of cut-offs.
        reverse: Whether to start with the last individual.

    Returns:
        The totals in each individual's column when its row is added, and the final totals.
    """
    replicate_indices = jnp.arange(len(levels), dtype=jnp.int32)

    def add_row(totals: Array, position: Array) -> tuple[Array, Array]:
        level_totals = totals.at[levels[:, position], replicate_indices]
        totals = level_totals.add(get_rows(position).astype(float), mode="drop", wrap_negative_indices=False)
        return totals, _read_columns(totals, columns[:, position])

    positions = jnp.arange(levels.shape[1], dtype=jnp.uint32)
    zeros = jnp.zeros((level_count, *jax.eval_shape(get_rows, positions[0]).shape))
    totals, running_totals = lax.scan(add_row, zeros, positions, reverse=reverse)
    return prevent_fusion(jnp.moveaxis(running_totals, 0, -1)), totals


def _read_columns(totals: Float[Array, "level replicate column"], columns: Int[Array, "replicate"]) -> Array:
    replicate_indices = jnp.arange(len(columns), dtype=jnp.int32)
    return totals.at[:, replicate_indices, columns].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _accumulate_levels(sums: Float[Array, "level replicate informed"]) -> Float[Array, "informed replicate level"]:
    cumulative_sums = lax.scan(lambda total, row: (total + row,) * 2, jnp.zeros_like(sums[0]), sums, reverse=True)[1]
    return prevent_fusion(cumulative_sums.T)


def _select_columns(rows: Array, individuals: Array) -> Float32[Array, "replicate informed informed"]:
    return jax.vmap(jax.vmap(take_rows, (0, None)))(rows, individuals)


def _get_positions(individuals: Array) -> Array:
    return lax.broadcasted_iota(jnp.int32, individuals.shape, 1)
