"""Validation of a user's transmission rule, at the start values of its parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np

from jaxnbda import runtime
from jaxnbda.errors import InputError
from jaxnbda.specification.transmission import TransmissionRule

# The rule is evaluated at every pair of these values of `informed` and `uninformed`.
_PROBE_VALUES = (0.0, 0.001, 0.1, 0.5, 1.0, 2.0, 7.0, 50.0)
# A smaller value counts as 0.
_ZERO_TOLERANCE = 1e-12


@functools.lru_cache(maxsize=32)
def check_user_rule(rule: TransmissionRule, network_count: int) -> None:
    """Raise InputError unless `rule` can be fitted to a model with `network_count` networks."""
    # An isolate, with no connection of either kind, is never passed to the function.
    pairs = np.array(list(product(_PROBE_VALUES, repeat=2))[1:])
    informed, uninformed = np.repeat(pairs.T[:, None, :, None], network_count, axis=-1)
    values, derivatives, coupling = _evaluate_rule(rule, informed, uninformed)
    is_exposed = informed > 0

    def require_property(is_valid: np.ndarray, problem: str, remedy: str) -> None:
        if not is_valid.all():
            cell = tuple(np.argwhere(~is_valid)[0])
            starts = "".join(f", {parameter.label} = {parameter.start:g}" for parameter in rule.parameters)
            raise InputError(
                f"transmission rule {rule.name!r} {problem}: it returns {values[cell]:g} at informed = "
                f"{informed[cell]:g}, uninformed = {uninformed[cell]:g}{starts}. {remedy}"
            )

    mask_remedy = "Replace such arguments with jnp.where before taking a log or dividing."
    require_property(np.isfinite(values), "is not finite", mask_remedy)
    require_property(values >= 0, "is negative", "Return a rate that is 0 or more.")
    require_property(
        is_exposed | (values < _ZERO_TOLERANCE), "is not 0 where informed is 0", "Subtract its value there."
    )
    require_property(~is_exposed | np.isfinite(derivatives), "has no finite gradient or Hessian", mask_remedy)
    require_property(
        ~is_exposed | (coupling <= _ZERO_TOLERANCE * (1 + values)),
        "combines different individuals or networks",
        "Compute each element of the result from the same element of informed and uninformed.",
    )
    if not values.any():
        raise InputError(f"transmission rule {rule.name!r} is 0 at all start values. Give a start at which it is not.")


def _evaluate_rule(rule: TransmissionRule, informed: np.ndarray, uninformed: np.ndarray) -> list[np.ndarray]:
    """Return each cell's value, the sum of its derivatives, and its change when every second cell changes."""
    labels = [parameter.label for parameter in rule.parameters]

    def compute_values(parameters: jax.Array, *connections: jax.Array) -> jax.Array:
        values = jnp.asarray(rule.function(*connections, **dict(zip(labels, parameters, strict=True))), float)
        if values.shape != informed.shape:
            raise InputError(
                f"transmission rule {rule.name!r} returns the shape {values.shape} for arguments of the shape "
                f"{informed.shape}. Return one value for each element of informed."
            )
        return values

    is_changed = np.indices(informed.shape).sum(axis=0) % 2 == 1

    def compute_all(parameters: jax.Array, *connections: jax.Array) -> list[jax.Array]:
        values = compute_values(parameters, *connections)
        derivatives = jnp.zeros_like(values)
        if labels:
            derivatives = jax.vmap(functools.partial(_sum_cell_derivatives, compute_values, parameters))(
                *(jnp.broadcast_to(sums.reshape(-1, 1, 1, 1), (sums.size, *sums.shape)) for sums in connections)
            ).reshape(informed.shape)
        changed_values = compute_values(parameters, *(sums + is_changed for sums in connections))
        return [values, derivatives, jnp.where(is_changed, 0, abs(changed_values - values))]

    starts = np.array([parameter.start for parameter in rule.parameters], float)
    try:
        with runtime.enable_float64():
            return list(map(np.asarray, jax.jit(compute_all)(starts, informed, uninformed)))
    except InputError:
        raise
    except Exception as error:
        call = ", ".join(["informed", "uninformed", *(f"{label}=..." for label in labels)])
        raise InputError(
            f"transmission rule {rule.name!r} fails when JAX traces function({call}): {type(error).__name__}: "
            f"{str(error).partition(chr(10))[0]} Write it with jax.numpy, use jnp.where instead of if, and list every "
            "parameter in parameters."
        ) from error


def _sum_cell_derivatives(
    compute_values: Callable[..., jax.Array], parameters: jax.Array, *connections: jax.Array
) -> jax.Array:
    """Sum the gradient and Hessian in reverse mode, as a fit does. Only that reveals a NaN behind jnp.where."""

    def compute_total(parameters: jax.Array) -> jax.Array:
        return compute_values(parameters, *connections).sum()

    return jax.grad(compute_total)(parameters).sum() + jax.hessian(compute_total)(parameters).sum()
