"""A study's log-likelihood as a JAX function, for users' own optimisers and samplers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnbda import runtime
from jaxnbda.analyses.sources import as_study, require_events
from jaxnbda.core.model.marginal import compute_marginal_log_likelihood
from jaxnbda.core.model.rate import LOG_ZERO
from jaxnbda.engine.parameter_values import get_free_names
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.risk_sets import build_observed_risk_sets
from jaxnbda.errors import InputError
from jaxnbda.runtime import take_rows
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import SHAPE
from jaxnbda.study.study import Study

# Added to a parameter before its log is taken, so that the log and the gradient stay finite at s = 0.
LOG_EPSILON = 1e-100

VectorFunction = Callable[[jax.Array], jax.Array]


def log_likelihood(study: Study | str | Path, **model: Any) -> LogLikelihood:
    """Return the log-likelihood of a model, as a pure function of its free parameters.

    Any random intercepts are integrated out by the Laplace approximation, as in `fit`.

    Args:
        study: A study, a diffusion or the path of a study file.
        **model: Keys of [model], which override the study's.
    """
    study = require_events(as_study(study))
    return LogLikelihood(study.included(), study.model(**model))


class LogLikelihood:
    """A function of the free parameters, given as a dict or as a vector in the order of `names`.

    It supports jax.grad, jax.hessian, jax.jit and jax.vmap, and computes in float64. Without jax_enable_x64, a direct
    call returns a NumPy float64, and JAX rounds the arguments and results of a transformed call to float32.
    """

    def __init__(self, study: Study, model: Model) -> None:
        parameterisation = Parameterisation(study, [model])
        statistics = build_observed_risk_sets(parameterisation)
        self.names = get_free_names(parameterisation, model)
        fixed = {SHAPE: 1.0, **dict(model.fixed)}
        fixed_values = np.array([fixed.get(name, 0) for name in parameterisation.names], float)
        free_indices = np.array([parameterisation.table.get_index(name) for name in self.names], int)
        is_gamma = model.baseline == "gamma"

        def compute_loglik(free_values: jax.Array) -> jax.Array:
            values = jnp.asarray(fixed_values).at[free_indices].set(free_values)
            theta = parameterisation.compute_theta(_unconstrain_values(parameterisation, values), is_gamma, jnp)
            design, risk_sets = jax.tree.map(jnp.asarray, (statistics.design, take_rows(statistics.risk_sets, 0)))
            loglik = compute_marginal_log_likelihood(theta, design, risk_sets, jnp.array(True) if is_gamma else None)
            return loglik + statistics.loglik_offset[0]

        self._compute_directly = jax.jit(compute_loglik)
        self._compute_in_float64 = _wrap_in_float64(compute_loglik)

    def __call__(self, parameters: Mapping[str, Any] | Any) -> jax.Array | np.float64:
        vector = self._convert_to_vector(parameters)
        is_x64_enabled = jax.dtypes.canonicalize_dtype(np.float64) == np.float64
        if is_x64_enabled or not isinstance(vector, np.ndarray):
            return self._compute_in_float64(jnp.asarray(vector))
        # The caller's next operation would round a JAX array to float32. The call may be a constant in a trace.
        with runtime.enable_float64(), jax.ensure_compile_time_eval():
            return np.float64(self._compute_directly(vector))

    def _convert_to_vector(self, parameters: Mapping[str, Any] | Any) -> jax.Array | np.ndarray:
        """Validate the parameters, and return them as a NumPy vector unless any of them is traced."""
        names = ", ".join(self.names)
        if isinstance(parameters, Mapping):
            if set(parameters) != set(self.names):
                raise InputError(f"parameters must have the keys {names}, not {', '.join(map(str, parameters))}.")
            parameters = [parameters[name] for name in self.names]
        is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(parameters))
        try:
            vector = jnp.asarray(parameters, float) if is_traced else np.asarray(parameters, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"parameters must have a number for each of {names}, not {parameters!r}.") from None
        if vector.shape != (len(self.names),):
            raise InputError(f"parameters must have one value for each of {names}, not the shape {vector.shape}.")
        return vector


def _unconstrain_values(parameterisation: Parameterisation, natural_values: jax.Array) -> jax.Array:
    """Convert all parameters to the unconstrained scale, with finite values and gradients at the ends of a range."""
    values = natural_values / parameterisation.natural_units
    is_log_scale = parameterisation.table.is_log_scale
    unconstrained = jnp.where(is_log_scale, jnp.log(jnp.where(is_log_scale, values + LOG_EPSILON, 1)), values)
    for index, bounds in parameterisation.rules.bounds.items():
        value = bounds.unconstrain(values[index], jnp, LOG_EPSILON)
        unconstrained = unconstrained.at[index].set(jnp.where(jnp.isposinf(value), -LOG_ZERO, value))
    return unconstrained


def _wrap_in_float64(function: VectorFunction) -> VectorFunction:
    """Wrap `function` so that it and all its derivatives are computed in float64, whatever the caller's precision.

    Reverse mode would run outside the float64 context, so each derivative is wrapped as a function of its own.
    """
    jitted = jax.jit(function)

    def evaluate_on_host(x: np.ndarray) -> np.ndarray:
        with runtime.enable_float64():
            return np.asarray(jitted(np.asarray(x, float)), x.dtype)

    @functools.cache
    def get_jacobian_function() -> VectorFunction:
        return _wrap_in_float64(jax.jacfwd(function))

    @jax.custom_jvp
    def evaluate_by_callback(x: jax.Array) -> jax.Array:
        with runtime.enable_float64():
            shape = jitted.eval_shape(jax.ShapeDtypeStruct(x.shape, np.float64)).shape
        return jax.pure_callback(evaluate_on_host, jax.ShapeDtypeStruct(shape, x.dtype), x, vmap_method="sequential")

    @evaluate_by_callback.defjvp
    def evaluate_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
        return evaluate_by_callback(*primals), get_jacobian_function()(*primals) @ tangents[0]

    return lambda x: jitted(x) if x.dtype == np.float64 else evaluate_by_callback(x)
