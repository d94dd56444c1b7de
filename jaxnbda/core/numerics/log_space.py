"""Log-space arithmetic whose first two derivatives stay finite over the whole range of float64."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

# To within rounding, 1 - exp(-hazard) is the hazard itself below this range, and 1 above it.
MIN_LOG_HAZARD = -36.0
MAX_LOG_HAZARD = 4.0


@jax.custom_jvp
def compute_log(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return log(x). The second derivative of `jnp.log` squares x, which overflows beyond 1e154."""
    return jnp.log(x)


@compute_log.defjvp
def _compute_log_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,) = primals
    (x_tangent,) = tangents
    scale = 1 / lax.stop_gradient(x)
    return compute_log(x), x_tangent * scale / (x * scale)


def log_sum_exp(log_values: Float[Array, "..."], axis: int = 0) -> Float[Array, "..."]:
    """Return the log of the sum along `axis`, without the guards of `jax.nn.logsumexp` against infinite values."""
    shift = lax.stop_gradient(log_values).max(axis=axis, keepdims=True)
    return jnp.log(jnp.exp(log_values - shift).sum(axis=axis)) + shift.squeeze(axis)


def compute_log_event_probability(log_hazard: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return log(1 - exp(-hazard)), the log probability of an event given its cumulative hazard."""
    hazard = jnp.exp(jnp.clip(log_hazard, MIN_LOG_HAZARD, MAX_LOG_HAZARD))
    return jnp.log(-jnp.expm1(-hazard)) + jnp.minimum(log_hazard - MIN_LOG_HAZARD, 0)
