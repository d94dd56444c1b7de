"""Newton steps with exact Hessians, for likelihoods that are not concave and whose maxima often lie at infinity.

Steps come from a modified LDL' factorisation (Gill and Murray 1974). It is plain arithmetic, so it vectorises over a
batch, which an eigendecomposition does not.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

Objective = Callable[[Float[Array, "theta"]], Float[Array, ""]]
# `map_vectorised` or `lax.map`. A fused loop needs the second, since only its products with a vector are fast.
MapRows = Callable[[Callable[[Array], Array], Array], Array]

_MIN_CURVATURE = 1e-14
# Along a direction with a smaller derivative, the Newton step would be rounding noise.
_MIN_DERIVATIVE = 1e-11


class Derivatives(NamedTuple):
    loglik: Float[Array, ""]
    gradient: Float[Array, "theta"]
    hessian: Float[Array, "theta theta"]


class NewtonStep(NamedTuple):
    """A step as a sum over conjugate directions.

    Attributes:
        directions: The directions, as rows.
        curvature: Minus the second derivative along each, modified to be positive.
        length: The step along each.
        gain: The derivative along the whole step, which is twice the improvement of the quadratic model.
        is_clipped: Whether the trust radius limited the step along each.
        is_convex: Whether the step includes a direction in which the objective is convex.
    """

    directions: Float[Array, "direction theta"]
    curvature: Float[Array, " direction"]
    length: Float[Array, " direction"]
    gain: Float[Array, ""]
    is_clipped: Bool[Array, " direction"]
    is_convex: Bool[Array, ""]

    def solve_for_gradient(self, vector: Float[Array, "theta"]) -> Float[Array, "theta"]:
        """Return the step that the same curvature would give for a gradient of `vector`."""
        return multiply_vector(
            self.directions.T, _drop_noise(multiply_vector(self.directions, vector)) / self.curvature
        )


def map_vectorised(function: Callable[[Array], Array], rows: Array) -> Array:
    return jax.vmap(function)(rows)


def compute_derivatives(
    objective: Objective, theta: Float[Array, "theta"], map_rows: MapRows = map_vectorised
) -> Derivatives:
    """Compute the value, gradient and Hessian by forward-over-reverse differentiation."""
    gradient, multiply_hessian, value = jax.linearize(
        lambda theta: jax.value_and_grad(objective)(theta)[::-1], theta, has_aux=True
    )
    hessian = map_rows(multiply_hessian, jnp.eye(len(theta)))
    return Derivatives(loglik=value, gradient=gradient, hessian=hessian)


def multiply_vector(matrix: Float[Array, "row column"], vector: Float[Array, " column"]) -> Float[Array, " row"]:
    """Return `matrix @ vector` in a form that XLA fuses. For a few columns, that is faster than a library call."""
    return (matrix * vector[None]).sum(axis=1)


def compute_newton_step(
    gradient: Float[Array, "theta"],
    hessian: Float[Array, "theta theta"],
    projector: Float[Array, "theta theta"],
    trust_radius: Float[Array, ""],
) -> NewtonStep:
    """Compute an ascent step within the range of `projector`, of at most `trust_radius` along each direction."""
    size = len(gradient)
    identity = jnp.eye(size)
    # Constrained directions get a curvature of 1, which separates them from the free directions that are flat.
    information = identity - projector - projector @ hessian @ projector

    def eliminate_column(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        system, curvature = state
        row = system[index]
        is_later = jnp.arange(size) > index
        coupling = jnp.where(is_later, row[:size], 0)
        # A positive definite matrix always satisfies this bound, which keeps the multipliers moderate.
        min_pivot = coupling**2 / jnp.maximum(jnp.maximum(abs(jnp.diagonal(system)), abs(coupling)), _MIN_CURVATURE)
        pivot = jnp.maximum(abs(row[index]), jnp.maximum(min_pivot.max(), abs(row[-1]) / trust_radius))
        pivot = jnp.maximum(pivot, _MIN_CURVATURE)
        return system - (coupling / pivot)[:, None] * row[None], jnp.where(jnp.arange(size) == index, pivot, curvature)

    system = jnp.hstack([information, projector, multiply_vector(projector, gradient)[:, None]])
    system, curvature = lax.fori_loop(0, size, eliminate_column, (system, jnp.zeros(size)))
    derivative = _drop_noise(system[:, -1])
    length = derivative / curvature
    return NewtonStep(
        directions=system[:, size:-1],
        curvature=curvature,
        length=length,
        gain=(derivative * length).sum(),
        is_clipped=abs(derivative) / trust_radius >= curvature,
        is_convex=((jnp.diagonal(system) < 0) & (derivative != 0)).any(),
    )


def _drop_noise(derivative: Float[Array, " direction"]) -> Float[Array, " direction"]:
    return jnp.where(abs(derivative) > _MIN_DERIVATIVE, derivative, 0)
