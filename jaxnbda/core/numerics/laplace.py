"""The Laplace approximation of an integral over standard normal variables `u`, and its derivatives of any order.

    log integral = g(mode) - log det(-g''(mode)) / 2,    g(u) = conditional log-likelihood(u) - u'u / 2

The mode is found by a truncated Newton method (Nocedal and Wright 2006, section 7.1), which needs no matrix. It is
differentiated by the implicit function theorem, and the determinant by Jacobi's formula, so the Hessian is inverted
once however many derivatives are taken.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Bool, Float, Int

from jaxnbda.core.numerics.precision import BlockInverse, BlockMatrix, BorderedInverse, BorderedMatrix, Levels

LevelMatrix = BlockMatrix | BorderedMatrix

MAX_ITERATIONS = 200
# A step with a smaller gain is the last. It squares the error, which the determinant inherits at first order.
_FINAL_GAIN = 1e-11
# The range of the relative residual at which conjugate gradients stop.
_RESIDUAL_TOLERANCES = (1e-6, 0.03)
# In units of an intercept, which is a log rate.
_INITIAL_TRUST_RADIUS = 3.0
_RADIUS_DIVISOR = 4
_RADIUS_GROWTH = 2
_RELATIVE_ROUNDING = 1e-13


class Integrand(Protocol):
    """A log-likelihood as a function of the intercepts, which are `sd * u`."""

    @property
    def sd(self) -> Levels: ...

    def compute_loglik(self, intercepts: Levels) -> Float[Array, ""]: ...

    def compute_information(self, intercepts: Levels) -> LevelMatrix:
        """Return minus the Hessian of the log-likelihood."""

    def estimate_curvature(self, intercepts: Levels) -> Levels:
        """Return a cheap, non-negative estimate of the diagonal of the information."""


IntegrandBuilder = Callable[[Array, Any], Integrand]


class LaplaceApproximation(NamedTuple):
    loglik: Float[Array, ""]  # NaN if no mode was found
    mode: Levels
    covariance: BlockInverse | BorderedInverse  # of `u`


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def approximate_integral(build_integrand: IntegrandBuilder, theta: Array, data: Any) -> LaplaceApproximation:
    """Integrate the likelihood `build_integrand(theta, data)` over its intercepts. `data` has no derivatives."""
    integrand = build_integrand(theta, data)
    mode = find_mode(integrand)
    covariance, log_determinant = _compute_precision(integrand, mode).compute_inverse()
    loglik = _compute_log_density(integrand, mode) - log_determinant / 2
    return LaplaceApproximation(loglik=loglik, mode=mode, covariance=covariance)


@approximate_integral.defjvp
def _approximate_integral_jvp(
    build_integrand: IntegrandBuilder, primals: tuple[Array, Any], tangents: tuple[Array, Any]
) -> tuple[LaplaceApproximation, LaplaceApproximation]:
    theta, data = primals
    theta_tangent, _ = tangents
    approximation = approximate_integral(build_integrand, theta, data)
    _, mode, covariance = approximation

    def differentiate_log_density(theta: Array) -> tuple[Array, Array]:
        return jax.value_and_grad(partial(_compute_log_density, build_integrand(theta, data)))(mode)

    def compute_precision(theta: Array, mode: Levels) -> LevelMatrix:
        return _compute_precision(build_integrand(theta, data), mode)

    _, (density_tangent, gradient_tangent) = jax.jvp(differentiate_log_density, (theta,), (theta_tangent,))
    mode_tangent = covariance.multiply_vector(gradient_tangent)
    _, precision_tangent = jax.jvp(compute_precision, (theta, mode), (theta_tangent, mode_tangent))
    covariance_tangent, log_determinant_tangent = covariance.compute_tangents(precision_tangent)
    return approximation, LaplaceApproximation(
        loglik=density_tangent - log_determinant_tangent / 2, mode=mode_tangent, covariance=covariance_tangent
    )


class _ModeSearch(NamedTuple):
    point: Levels
    radius: Float[Array, ""]
    iteration_count: Int[Array, ""]
    is_finished: Bool[Array, ""]


def find_mode(integrand: Integrand) -> Levels:
    """Return the `u` that maximises g, or NaN. This function has no derivatives."""
    compute_log_density = partial(_compute_log_density, integrand)

    def take_step(search: _ModeSearch) -> _ModeSearch:
        (value, gradient), differentiate = jax.linearize(jax.value_and_grad(compute_log_density), search.point)
        diagonal = 1 + integrand.sd**2 * integrand.estimate_curvature(integrand.sd * search.point)
        step, _ = cg(
            lambda vector: -differentiate(vector)[1],
            gradient,
            tol=jnp.clip(jnp.sqrt(gradient @ (gradient / diagonal)), *_RESIDUAL_TOLERANCES),
            M=lambda vector: vector / diagonal,
        )
        # Where g is not concave, Newton's direction can descend.
        step = jnp.where(step @ gradient > 0, step, gradient / diagonal)
        step_size = abs(integrand.sd * step).max()
        is_clipped = step_size > search.radius
        proposal = search.point + jnp.where(is_clipped, search.radius / step_size, 1) * step
        is_accepted = compute_log_density(proposal) >= value - _RELATIVE_ROUNDING * (1 + abs(value))
        is_finished = ~(step @ gradient > _FINAL_GAIN)
        accepted_radius = jnp.where(is_clipped, _RADIUS_GROWTH, 1) * search.radius
        return _ModeSearch(
            point=jnp.where(is_accepted | is_finished, proposal, search.point),
            radius=jnp.where(is_accepted, accepted_radius, jnp.minimum(step_size, search.radius) / _RADIUS_DIVISOR),
            iteration_count=search.iteration_count + 1,
            is_finished=is_finished,
        )

    search = _ModeSearch(
        point=jnp.zeros_like(integrand.sd),
        radius=jnp.float64(_INITIAL_TRUST_RADIUS),
        iteration_count=jnp.int32(0),
        is_finished=jnp.bool_(False),
    )
    search = lax.while_loop(
        lambda search: ~search.is_finished & (search.iteration_count < MAX_ITERATIONS), take_step, search
    )
    return jnp.where(search.is_finished, search.point, jnp.nan)


def _compute_log_density(integrand: Integrand, u: Levels) -> Float[Array, ""]:
    return integrand.compute_loglik(integrand.sd * u) - u @ u / 2


def _compute_precision(integrand: Integrand, u: Levels) -> LevelMatrix:
    """Return -g''(u)."""
    return integrand.compute_information(integrand.sd * u).to_precision(integrand.sd)
