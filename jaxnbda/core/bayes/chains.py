"""NumPyro's No-U-Turn sampler (Hoffman & Gelman 2014), run in blocks of iterations.

`numpyro.infer.MCMC` takes several times as long to compile, and compiles again for each model and length of chain.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.random import define_prng_impl
from jaxtyping import Array, Bool, Float, Int, UInt32
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

from jaxnbda.core.bayes.density import Position, Target
from jaxnbda.core.numerics import random

BLOCK_LENGTH = 250


class Preconditioner(NamedTuple):
    """The affine map from the chains' variables to the coordinates, which makes the posterior nearly standard."""

    centre: Float[Array | np.ndarray, " coordinate"]
    factor: Float[Array | np.ndarray, "coordinate coordinate"]


class Draws(NamedTuple):
    """Iterations of chains, along leading axes."""

    position: Position
    values: Float[Array | np.ndarray, "*draw value"]  # from `CoordinateMap.convert_coordinates`
    potential: Float[Array | np.ndarray, " *draw"]
    energy: Float[Array | np.ndarray, " *draw"]
    acceptance: Float[Array | np.ndarray, " *draw"]
    step_count: Int[Array | np.ndarray, " *draw"]
    is_divergent: Bool[Array | np.ndarray, " *draw"]


class ChainStart(NamedTuple):
    variables: dict[str, Any]  # the fields of `Position`, before the preconditioner
    potential: Float[Array | np.ndarray, " chain"]
    gradient: dict[str, Any]
    key: UInt32[Array | np.ndarray, "chain 2"]


def initialise_chains(starts: ChainStart, *, warmup: int) -> HMCState:
    """Return the first state of each chain."""
    return jax.vmap(lambda start: _build_sampler(None, start, warmup, 0.0)[0])(starts)


def advance_chains(
    target: Target,
    preconditioner: Preconditioner,
    target_acceptance: Float[Array, ""],
    states: HMCState,
    *,
    warmup: int,
) -> tuple[HMCState, Draws]:
    """Run BLOCK_LENGTH iterations of each chain. The first `warmup` iterations of a chain adapt its sampler."""

    def to_position(variables: dict[str, Any]) -> Position:
        coordinates = preconditioner.centre + (preconditioner.factor * variables["coordinates"][None]).sum(axis=1)
        return Position(coordinates=coordinates, latents=variables.get("latents", np.zeros(0)))

    def advance_chain(state: HMCState) -> tuple[HMCState, Draws]:
        start = ChainStart(state.z, state.potential_energy, state.z_grad, state.rng_key)
        _, draw_state = _build_sampler(
            lambda variables: target.compute_potential(to_position(variables)), start, warmup, target_acceptance
        )

        def run_iteration(state: HMCState, _: None) -> tuple[HMCState, tuple[Any, ...]]:
            state = draw_state(state)
            return state, (
                state.z,
                state.potential_energy,
                state.energy,
                state.accept_prob,
                state.num_steps,
                state.diverging,
            )

        state, (variables, *statistics) = lax.scan(run_iteration, _map_keys(_wrap_key, state), length=BLOCK_LENGTH)
        positions = jax.vmap(to_position)(variables)
        _, values = jax.vmap(target.coordinate_map.convert_coordinates)(positions.coordinates)
        return _map_keys(jax.random.key_data, state), Draws(positions, values, *statistics)

    # Chains take different numbers of steps, so vectorising them would make each wait for the others.
    return lax.map(advance_chain, states)


def _build_sampler(
    compute_potential: Callable[[Any], Array] | None, start: ChainStart, warmup: int, target_acceptance: Any
) -> tuple[HMCState, Callable[[HMCState], HMCState]]:
    """Return the initial state and the transition. NumPyro configures the transition while it builds that state."""
    initialise_state, draw_state = hmc(compute_potential, algo="NUTS")
    state = initialise_state(
        ParamInfo(start.variables, start.potential, start.gradient),
        warmup,
        dense_mass=[("coordinates",)],
        target_accept_prob=target_acceptance,
        trajectory_length=None,
        rng_key=_wrap_key(start.key),
    )
    return _map_keys(jax.random.key_data, state), draw_state


def _map_keys(function: Callable[[Array], Array], state: HMCState) -> HMCState:
    adapt_state = state.adapt_state._replace(rng_key=function(state.adapt_state.rng_key))
    return state._replace(rng_key=function(state.rng_key), adapt_state=adapt_state)


def _wrap_key(words: Any) -> Array:
    return jax.random.wrap_key_data(words, impl=_SPLITMIX)


def _draw_integers(words: UInt32[Array, "2"], shape: tuple[int, ...]) -> Array:
    key = (words[0].astype(jnp.uint64) << 32) | words[1]
    return random.fold_in(key, np.arange(np.prod(shape, dtype=int)).reshape(shape))


def _to_words(keys: Array) -> UInt32[Array, "*shape 2"]:
    return jnp.stack([keys >> 32, keys], axis=-1).astype(jnp.uint32)


# NUTS splits several keys in every step, and on a CPU each Threefry call costs as much as a small likelihood.
_SPLITMIX = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _to_words(random.fold_in(np.uint64(0), seed)),
    split=lambda words, shape: _to_words(_draw_integers(words, shape)),
    random_bits=lambda words, bit_width, shape: (_draw_integers(~words, shape) >> (64 - bit_width)).astype(
        f"uint{bit_width}"
    ),
    fold_in=lambda words, data: _to_words(random.fold_in(_draw_integers(words, ()), data)),
    name="splitmix64",
    tag="splitmix",
)
