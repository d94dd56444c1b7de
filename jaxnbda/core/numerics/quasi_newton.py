"""Quasi-Newton minimisers from libraries, as a fallback for Newton's method and a check on it."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from jaxnbda.core.numerics.newton import Objective

MAX_ITERATIONS = 1000
# Iteration stops once no element of the gradient exceeds this.
STOPPING_GRADIENT = 1e-9
# The half-width of L-BFGS-B's box, which is far beyond any finite optimum of standardised parameters.
BOX_HALF_WIDTH = 1e3


class _LbfgsState(NamedTuple):
    point: Float[Array, "theta"]
    optax_state: Any
    is_active: Bool[Array, ""]


def minimise_lbfgs(loss: Objective, start: Float[Array, "theta"]) -> Float[Array, "theta"]:
    """Return the minimiser of `loss` that optax's L-BFGS reaches from `start`."""
    import optax

    solver = optax.lbfgs()
    compute_value_and_gradient = optax.value_and_grad_from_state(loss)

    def step_lbfgs(state: _LbfgsState) -> _LbfgsState:
        value, gradient = compute_value_and_gradient(state.point, state=state.optax_state)
        updates, optax_state = solver.update(
            gradient, state.optax_state, state.point, value=value, grad=gradient, value_fn=loss
        )
        has_improved = optax.tree.get(optax_state, "value") < value
        has_iterations_left = optax.tree.get(optax_state, "count") < MAX_ITERATIONS
        return _LbfgsState(
            point=jnp.where(has_improved, state.point + updates, state.point),
            optax_state=optax_state,
            is_active=has_improved & (abs(gradient).max() > STOPPING_GRADIENT) & has_iterations_left,
        )

    initial_state = _LbfgsState(point=start, optax_state=solver.init(start), is_active=jnp.bool_(True))
    return lax.while_loop(lambda state: state.is_active, step_lbfgs, initial_state).point


def minimise_lbfgsb(loss: Objective, start: Float[Array, "theta"]) -> Float[Array, "theta"]:
    """Return the minimiser of `loss` that jaxopt's L-BFGS-B reaches from `start`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        import jaxopt

    solver = jaxopt.LBFGSB(
        loss, maxiter=MAX_ITERATIONS, tol=STOPPING_GRADIENT, stop_if_linesearch_fails=True, verbose=False
    )
    return solver.run(start, (start - BOX_HALF_WIDTH, start + BOX_HALF_WIDTH)).params


MINIMISERS = {"lbfgs": minimise_lbfgs, "lbfgsb": minimise_lbfgsb}
