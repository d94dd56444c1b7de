"""Elementary functions for inner loops, where XLA's own take two to four times as long on a CPU.

Except for `compute_log`, they omit the special cases of the general functions and cannot be differentiated.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Float32

# The number of terms of the atanh series that reaches the precision of a float, by its size in bits.
LOG_TERM_COUNTS = {32: 4, 64: 10}
# From this argument on, 1 - exp(-x) rounds to 1 in float32.
MAX_EXPONENTIAL_ARGUMENT = 20.0
EXPONENTIAL_TERM_COUNT = 7
EXPONENTIAL_HALVING_COUNT = 2


def evaluate_polynomial(coefficients: Sequence[Any], x: Array) -> Array:
    """Apply Horner's rule to coefficients in order of increasing degree."""
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients[::-1])


def compute_series_log(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return log(x) for positive, normal x, from its exponent and an atanh series."""
    float_info = jnp.finfo(x.dtype)
    integer_type = np.dtype(f"int{float_info.bits}")
    bits = lax.bitcast_convert_type(x, integer_type)
    exponent = (bits - np.sqrt(0.5).astype(x.dtype).view(integer_type)) >> float_info.nmant
    mantissa = lax.bitcast_convert_type(bits - (exponent << float_info.nmant), x.dtype)
    z = (mantissa - 1) / (mantissa + 1)
    series = evaluate_polynomial([2 / (2 * k + 1) for k in range(LOG_TERM_COUNTS[float_info.bits])], z * z)
    return exponent.astype(jnp.int32).astype(x.dtype) * math.log(2) + z * series


@jax.custom_jvp
def compute_log(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return log(x) for x >= 0 or NaN. A subnormal x counts as 0."""
    is_tiny = x < jnp.finfo(x.dtype).tiny
    return jnp.where(is_tiny, -jnp.inf, jnp.where(x < jnp.inf, compute_series_log(x), x))


compute_log.defjvps(lambda tangent, _, x: tangent / x)


def compute_exponential_cdf(x: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """Return 1 - exp(-x) for x >= 0, with a relative error below 2e-6, by scaling and squaring a series of expm1."""
    scaled = jnp.minimum(x, MAX_EXPONENTIAL_ARGUMENT) * 2.0**-EXPONENTIAL_HALVING_COUNT
    expm1 = scaled * evaluate_polynomial([1 / math.factorial(k + 1) for k in range(EXPONENTIAL_TERM_COUNT)], scaled)
    for _ in range(EXPONENTIAL_HALVING_COUNT):
        expm1 *= expm1 + 2
    return expm1 / (expm1 + 1)
