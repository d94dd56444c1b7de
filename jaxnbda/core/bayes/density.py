"""The posterior density: the priors, and the likelihood of `fit` at the parameters that a position determines."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnbda.core.bayes.coordinates import CoordinateMap, GammaCorrection
from jaxnbda.core.bayes.edges import UncertainEdges
from jaxnbda.core.bayes.effects import VaryingEffects
from jaxnbda.core.bayes.priors import Densities, Vector, compute_standard_normal_log_density
from jaxnbda.core.model import likelihood
from jaxnbda.core.model.likelihood import DesignMatrices, RiskSets

# A larger potential counts as infinite. Its gradient would overflow NumPyro's kinetic energy, which traps a chain.
MAX_POTENTIAL = 1e30


class Position(NamedTuple):
    """A point of the sampler's space, or several along leading axes."""

    coordinates: Vector  # one for each parameter that any model of the set leaves free
    latents: Float[Array | np.ndarray, " latent"]  # standardised: the varying effects, then the uncertain edges


class TermIndex(NamedTuple):
    """The pointwise term to which each summand of the likelihood belongs. Padding has the index `len(is_valid)`."""

    event: Int[Array | np.ndarray, " event"]
    remainder: Int[Array | np.ndarray, " remainder"]  # the ties of OADA, or the steps of TADA
    is_valid: Bool[Array | np.ndarray, " term"]


class TermMask(NamedTuple):
    """The summands of the likelihood on which a posterior is conditional."""

    event: Bool[Array | np.ndarray, " event"]
    remainder: Bool[Array | np.ndarray, " remainder"]


class Evaluation(NamedTuple):
    log_density: Float[Array | np.ndarray, " *draw"]
    logliks: Float[Array | np.ndarray, "*draw term"]  # whatever the mask
    route_counts: Float[Array | np.ndarray, "*draw route"]  # the expected number of events by each route


class Target(NamedTuple):
    """The unnormalised posterior of one model, with time in units of the longest diffusion."""

    coordinate_map: CoordinateMap
    densities: Densities
    gamma_correction: GammaCorrection | None
    design: DesignMatrices
    risk_sets: RiskSets
    is_gamma: Bool[Array | np.ndarray, ""] | None
    mask: TermMask
    effects: VaryingEffects
    edges: UncertainEdges | None

    def compute_potential(self, position: Position) -> Float[Array, ""]:
        """Return the negative log density."""
        log_prior, arguments = self._resolve_position(position)
        # A prior can reach values at which the likelihood overflows, and a mask does not remove NaN from a gradient.
        has_data = self.mask.event.any() | self.mask.remainder.any()
        for name in sorted(arguments.keys() & {"theta", "intercepts"}):
            arguments[name] = jnp.where(has_data, arguments[name], 0)
        log_density = log_prior + self._sum_terms(*likelihood.compute_log_likelihood_terms(**arguments))
        return jnp.where(abs(log_density) < MAX_POTENTIAL, -log_density, jnp.inf)

    def evaluate_position(self, term_index: TermIndex, position: Position) -> Evaluation:
        log_prior, arguments = self._resolve_position(position)
        event_logliks, remainders = likelihood.compute_log_likelihood_terms(**arguments)
        term_count = len(term_index.is_valid)
        logliks = jax.ops.segment_sum(event_logliks, term_index.event, term_count)
        logliks += jax.ops.segment_sum(remainders, term_index.remainder, term_count)
        probabilities = likelihood.compute_route_probabilities(**arguments)
        return Evaluation(
            log_density=log_prior + self._sum_terms(event_logliks, remainders),
            logliks=logliks,
            route_counts=jnp.where((term_index.event < term_count)[None], probabilities, 0).sum(axis=1),
        )

    def _sum_terms(self, event_logliks: Array, remainders: Array) -> Float[Array, ""]:
        return jnp.where(self.mask.event, event_logliks, 0).sum() + jnp.where(self.mask.remainder, remainders, 0).sum()

    def _resolve_position(self, position: Position) -> tuple[Float[Array, ""], dict[str, Any]]:
        """Return the log prior, and the keywords of the likelihood."""
        variates, values = self.coordinate_map.convert_coordinates(position.coordinates)
        theta = values[: len(self.design.log_intercept)]
        log_prior = jnp.log(self.coordinate_map.variate_unit).sum()
        if self.gamma_correction is not None:
            shift, log_jacobian = self.gamma_correction.compute_terms(theta, self.design, self.is_gamma)
            variates += shift
            log_prior += log_jacobian
        log_prior += self.densities.compute_log_density(variates).sum()
        arguments = {"theta": theta, "design": self.design, "risk_sets": self.risk_sets, "is_gamma": self.is_gamma}
        if self.design.random is not None:
            log_prior += compute_standard_normal_log_density(position.latents[: self.effects.latent_count])
            intercepts = self.effects.compute_intercepts(values, position.latents)
            padding = len(self.design.random.log_sd_index) - intercepts.shape[1]
            arguments["intercepts"] = jnp.pad(intercepts, [(0, 0), (0, padding)])
        if self.edges is not None:
            latents = jnp.asarray(position.latents[self.effects.latent_count :])
            log_prior += self.edges.compute_log_prior(latents)
            arguments["risk_sets"] = self.edges.update_risk_sets(self.risk_sets, latents)
        return log_prior, arguments


def differentiate_potential(target: Target, positions: Position) -> tuple[Float[Array, " point"], Position]:
    """Return the potential at each position, and its gradient."""
    return lax.map(jax.value_and_grad(target.compute_potential), positions)


def evaluate_positions(target: Target, term_index: TermIndex, positions: Position) -> Evaluation:
    return lax.map(lambda position: target.evaluate_position(term_index, position), positions)
