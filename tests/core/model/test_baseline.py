"""The baseline hazards and their parameter transforms."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

from jaxnbda import runtime
from jaxnbda.core.model import baseline

# (time / scale, shape), in both tails and on both sides of the switch between the continued fractions.
GAMMA_POINTS = [
    (1e-9, 0.3),
    (1e-9, 6),
    (0.5, 0.02),
    (1, 1.1),
    (3.6, 1.7),
    (3.8, 1.7),
    (800, 2.2),
    (290, 301),
    (330, 301),
]
# The value, gradient and Hessian, as orders of differentiation in (log_scale, log_shape).
DERIVATIVE_ORDERS = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]


def compute_gamma_log_hazards(parameters):
    """Return the logs of the cumulative hazard and of the hazard at time 1."""
    log_scale, log_shape = parameters
    log_intercept = baseline.compute_log_intercept(log_scale, jnp.exp(log_shape), True)
    log_hazards = baseline.compute_log_hazards(jnp.zeros(1), log_shape, log_intercept, jnp.array(True))
    return jnp.concatenate(log_hazards) + log_intercept


def compute_exact_cumulative_hazard(log_scale, log_shape):
    x = mpmath.exp(-log_scale)
    shape = mpmath.exp(log_shape)
    if x < shape:
        return -mpmath.log1p(-mpmath.gammainc(shape, 0, x, regularized=True))
    return -mpmath.log(mpmath.gammainc(shape, x, regularized=True))


def compute_exact_log_cumulative_hazard(log_scale, log_shape):
    return mpmath.log(compute_exact_cumulative_hazard(log_scale, log_shape))


def compute_exact_log_hazard(log_scale, log_shape):
    shape = mpmath.exp(log_shape)
    log_density = -shape * log_scale - mpmath.exp(-log_scale) - mpmath.loggamma(shape)
    return log_density + compute_exact_cumulative_hazard(log_scale, log_shape)


def test_gamma_log_hazards_and_two_derivatives_match_mpmath():
    def compute_derivatives(parameters):
        function = compute_gamma_log_hazards
        hessian = jax.hessian(function)(parameters).reshape(2, -1)
        return jnp.column_stack([function(parameters), jax.jacrev(function)(parameters), hessian])

    points = np.log(GAMMA_POINTS) * [-1, 1]
    with runtime.enable_float64():
        results = np.asarray(jax.jit(jax.vmap(compute_derivatives))(points))
    for point, actual in zip(points.tolist(), results, strict=True):
        with mpmath.workdps(25):
            expected = [
                [float(mpmath.diff(function, point, order)) for order in DERIVATIVE_ORDERS]
                for function in (compute_exact_log_cumulative_hazard, compute_exact_log_hazard)
            ]
        np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("is_gamma", [False, True])
def test_transforms_are_equal_in_numpy_and_jax(is_gamma):
    def apply_transforms(xp, log_shape):
        shape = baseline.compute_shape(log_shape, is_gamma, xp)
        log_intercept = baseline.compute_log_intercept(0.7, shape, is_gamma, xp)
        return shape, log_intercept, baseline.compute_log_scale(log_intercept + 1, shape, is_gamma, xp)

    log_shape = np.array([-30, -10, -1, 0, 2, 8, 30.0])
    with runtime.enable_float64():
        actual = np.array(jax.jit(apply_transforms, static_argnums=0)(jnp, log_shape))
    np.testing.assert_allclose(actual, apply_transforms(np, log_shape), rtol=1e-11, atol=1e-14)
