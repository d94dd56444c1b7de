"""The Sellke construction of a diffusion.

Each individual draws an Exp(1) threshold once, and learns when its integrated rate reaches that threshold. A
diffusion therefore needs no random number after its start.
"""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from jaxnbda.core.numerics import random


def get_max_waiting_time(dtype: DTypeLike) -> float:
    """Return the finite value that stands for an infinite waiting time. Its reciprocal is a normal number."""
    return float(np.finfo(dtype).max) * 1e-8


def draw_thresholds(key: Array, individual_count: int) -> Float[Array, "individual"]:
    return -jnp.log(random.to_uniform(random.fold_in(key, jnp.arange(individual_count)), jnp.float64))


def find_next_learner(
    residual_thresholds: Float[Array, "individual"], rate: Float[Array, "individual"]
) -> tuple[Array, Array]:
    """Return the individual that reaches its threshold first, and its waiting time.

    On a CPU argmin is ten times as slow as min, so each index replaces the last mantissa bits of its waiting time.
    The waiting time is about `get_max_waiting_time` if every rate is 0.
    """
    float_type = residual_thresholds.dtype
    integer_type = np.dtype(f"int{8 * float_type.itemsize}")
    max_waiting_time = get_max_waiting_time(float_type)
    waiting_times = jnp.clip(residual_thresholds / rate, 1 / max_waiting_time, max_waiting_time)
    index_mask = (1 << len(waiting_times).bit_length()) - 1
    indices = jnp.arange(len(waiting_times), dtype=integer_type)
    tagged_times = lax.bitcast_convert_type(waiting_times, integer_type) & ~index_mask | indices
    waiting_time = lax.bitcast_convert_type(tagged_times, float_type).min()
    return (lax.bitcast_convert_type(waiting_time, integer_type) & index_mask).astype(jnp.int32), waiting_time


def update_thresholds(
    residual_thresholds: Float[Array, "individual"], rate: Float[Array, "individual"], duration: Array, learner: Array
) -> Float[Array, "individual"]:
    """Return the residual thresholds after `duration`, at the end of which `learner` learns."""
    is_learner = jnp.arange(len(residual_thresholds), dtype=jnp.int32) == learner
    return jnp.where(is_learner, jnp.inf, residual_thresholds - rate * duration)
