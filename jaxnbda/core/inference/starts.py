"""Starting points, which the device generates from their indices.

NBDA likelihoods have several local maxima, many of them at infinity. The sequence of starts from an *anchor* is:

- `ANCHOR_START`: the anchor itself;
- `BALANCED_START`: the anchor, with log weights that give every active route an equal share of the total rate;
- one start for each active route, in which that route is dominant;
- from `get_first_random_start`: random shares, and random shifts of the other elements of theta.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnbda.core.inference.search import Goal
from jaxnbda.core.model.rate import LOG_ZERO
from jaxnbda.core.numerics.newton import multiply_vector

ANCHOR_START = 0
BALANCED_START = 1

# The log of each other route's total rate, relative to that of the dominant route.
_MINOR_ROUTE_LOG_SHARE = -4.0


class StartTable(NamedTuple):
    """A row for each start of the sequence. Those that are not random are 0."""

    shift: Float[Array | np.ndarray, "start theta"]  # 0 for the routes
    log_shares: Float[Array | np.ndarray, "start route"]
    position_offset: Float[Array | np.ndarray, " start"]  # how far beyond the anchor a search for a limit starts


def get_first_random_start(route_count: int) -> int:
    return BALANCED_START + 1 + route_count


def generate_start(
    table: StartTable,
    start_index: Int[Array, ""],
    anchor: Float[Array, "theta"],
    goal: Goal[Array],
    compute_log_route_totals: Callable[[Float[Array, "theta"]], Float[Array, " route"]],
    event_count: Float[Array, ""],
) -> Float[Array, "theta"]:
    """Generate one start after `ANCHOR_START`, which satisfies every constraint that `anchor` does.

    Args:
        table: The random part of the sequence.
        start_index: The index of the start in the sequence.
        anchor: A feasible point. The log weights of its inactive routes are `LOG_ZERO`.
        goal: What the search looks for.
        compute_log_route_totals: Returns the log of each route's rate summed over all risk sets, or -inf.
        event_count: The total rate of the start, at which TADA expects as many events as were observed.
    """
    shift, log_shares, position_offset = jax.tree.map(lambda array: array[start_index], table)
    route_count = len(log_shares)
    is_active = anchor[:route_count] > LOG_ZERO / 2
    dominant_rank = start_index - BALANCED_START
    has_dominant_route = (dominant_rank > 0) & (dominant_rank <= route_count)
    log_shares += _MINOR_ROUTE_LOG_SHARE * (has_dominant_route & (is_active.cumsum() != dominant_rank))
    log_shares -= jnp.log((jnp.exp(log_shares) * is_active).sum())

    theta = anchor + position_offset * goal.direction + multiply_vector(goal.projector, shift)
    log_totals = compute_log_route_totals(theta.at[:route_count].set(0))
    log_weights = log_shares + jnp.log(jnp.maximum(event_count, 1)) - jnp.where(jnp.isfinite(log_totals), log_totals, 0)
    correction = jnp.zeros_like(theta).at[:route_count].set(jnp.where(is_active, log_weights - theta[:route_count], 0))
    return theta + multiply_vector(goal.projector, correction)
