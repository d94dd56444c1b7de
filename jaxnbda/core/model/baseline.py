"""Baseline hazards, on a time axis whose longest diffusion ends at 1.

The scale is not an element of `theta`. It follows from the *log intercept*, which is the log weight of the asocial
route with covariates at zero: -shape * log(scale), minus lgamma(shape + 1) for the gamma baseline. Divided by that
intercept, each hazard has a finite limit as the scale grows, so an infinite s is a straight ray in every model. The
constant baseline is the Weibull with a shape of 1.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float
from scipy.special import gammaln

from jaxnbda.core.numerics.log_space import MIN_LOG_HAZARD

# The range of the log shape, beyond which the shape counts as 0 or infinite.
WEIBULL_LOG_SHAPES = (-25.0, 25.0)
# The continued fraction is accurate within this range.
GAMMA_LOG_SHAPES = (-9.0, 7.0)
# Convergence is slowest near x = shape, where this many terms give 1e-12 at the largest shape.
FRACTION_TERM_COUNT = 64

Scalar = Float[ArrayLike, ""]
TimeSeries = Float[Array, " time"]


def compute_shape(log_shape: Any, is_gamma: Any, xp: ModuleType = jnp) -> Any:
    """Return the shape, clipped to the range that the baseline supports.

    This transform and the next two are elementwise. The host sets the array namespace `xp` to NumPy, since JAX would
    compile a program for each array shape.
    """
    lower = xp.where(is_gamma, GAMMA_LOG_SHAPES[0], WEIBULL_LOG_SHAPES[0])
    upper = xp.where(is_gamma, GAMMA_LOG_SHAPES[1], WEIBULL_LOG_SHAPES[1])
    # jnp.clip would halve the derivative at either end.
    return xp.exp(xp.where(log_shape < lower, lower, xp.where(log_shape > upper, upper, log_shape)))


def compute_log_intercept(log_scale: Any, shape: Any, is_gamma: Any, xp: ModuleType = jnp) -> Any:
    """Return the log intercept that corresponds to `log_scale`."""
    compute_log_gamma = lax.lgamma if xp is jnp else gammaln
    return -shape * log_scale - is_gamma * compute_log_gamma(shape + 1)


def compute_log_scale(log_intercept: Any, shape: Any, is_gamma: Any, xp: ModuleType = jnp) -> Any:
    """Invert `compute_log_intercept`."""
    return (compute_log_intercept(0, shape, is_gamma, xp) - log_intercept) / shape


def compute_log_hazards(
    log_time: TimeSeries, log_shape: Scalar, log_intercept: Scalar, is_gamma: Bool[ArrayLike, ""] | None
) -> tuple[TimeSeries, TimeSeries]:
    """Return the logs of the cumulative hazard and of the hazard, each minus `log_intercept`.

    `is_gamma` selects the gamma or the Weibull baseline. None selects the Weibull when the function is traced, which
    leaves the gamma out of the compiled program.
    """
    shape = compute_shape(log_shape, False if is_gamma is None else is_gamma)
    weibull_cumulative = shape * log_time
    weibull_hazard = jnp.log(shape) + (shape - 1) * log_time
    if is_gamma is None:
        return weibull_cumulative, weibull_hazard
    # The unused branch gets safe arguments, since a NaN there would reach the gradient.
    gamma_cumulative, gamma_hazard = _compute_gamma_log_hazards(
        log_time, jnp.where(is_gamma, shape, 1), jnp.where(is_gamma, log_intercept, 0)
    )
    return jnp.where(is_gamma, gamma_cumulative, weibull_cumulative), jnp.where(is_gamma, gamma_hazard, weibull_hazard)


def _compute_gamma_log_hazards(
    log_time: TimeSeries, shape: Float[Array, ""], log_intercept: Float[Array, ""]
) -> tuple[TimeSeries, TimeSeries]:
    x = jnp.exp(log_time - compute_log_scale(log_intercept, shape, True))
    is_lower = _is_lower_tail(shape, x)
    # log_mass is the log of time * density. Like log_tail, it lacks log_intercept.
    log_mass = jnp.log(shape) + shape * log_time - x
    log_tail = log_mass - jnp.log(_compute_tail_ratio(jnp.full_like(x, shape), x))
    lower_tail = jnp.exp(jnp.where(is_lower, jnp.maximum(log_tail + log_intercept, MIN_LOG_HAZARD), -1))
    cumulative = jnp.where(is_lower, -jnp.log1p(-lower_tail), -log_tail - log_intercept)
    log_cumulative = jnp.log(cumulative) + jnp.where(is_lower, log_tail - jnp.log(lower_tail), -log_intercept)
    return log_cumulative, log_mass - log_time + jnp.where(is_lower, cumulative, -log_tail - log_intercept)


def _is_lower_tail(shape: Float[Array, "..."], x: TimeSeries) -> Bool[Array, " time"]:
    return x < shape + 2


def _evaluate_continued_fraction(shape: TimeSeries, x: TimeSeries) -> TimeSeries:
    """Return x^shape e^-x divided by the lower incomplete gamma function, or by the upper one where x is large."""
    is_lower = _is_lower_tail(shape, x)
    leading_term = jnp.where(is_lower, shape - x, x - shape + 1)
    numerator_factor = jnp.where(is_lower, x, shape)

    def prepend_term(remainder: TimeSeries, term_index: Float[Array, ""]) -> tuple[TimeSeries, None]:
        numerator = term_index * (numerator_factor - term_index * ~is_lower)
        return numerator / (leading_term + term_index * (2 - is_lower) + remainder), None

    remainder, _ = lax.scan(prepend_term, jnp.zeros_like(x), jnp.arange(FRACTION_TERM_COUNT, 0.0, -1))
    return leading_term + remainder


_compute_tail_ratio = jax.custom_jvp(_evaluate_continued_fraction)


@_compute_tail_ratio.defjvp
def _compute_tail_ratio_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """Take both partial derivatives in forward mode, so that reverse mode need not store every term."""

    def differentiate_along(direction: Float[Array, "2"]) -> tuple[Array, Array]:
        unit_tangents = tuple(jnp.full_like(primals[0], component) for component in direction)
        return jax.jvp(_evaluate_continued_fraction, primals, unit_tangents)

    value, (shape_derivative, x_derivative) = jax.vmap(differentiate_along, out_axes=(None, 0))(jnp.eye(2))
    shape_tangent, x_tangent = tangents
    return value, shape_derivative * shape_tangent + x_derivative * x_tangent
