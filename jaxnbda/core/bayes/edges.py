"""Uncertain edge weights: their priors, and their effect on the arrays of the likelihood.

Exposures are linear in the edge weights. The arrays are built once for the prior mean network, and a position adds the
exposures of its deviation from that network. Methods with an argument `xp` take NumPy arrays as well.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnbda.core.bayes.priors import compute_standard_normal_log_density
from jaxnbda.core.model.likelihood import MIN_RULE_EXPOSURE, RiskSets
from jaxnbda.core.model.rate import LOG_ZERO
from jaxnbda.core.model.transmission import Connections

# With this shift, `approximate_tail` is exact at 0 to two decimals.
_TAIL_SHIFT = 0.8

EdgeVector = Float[Array | np.ndarray, " edge"]


def approximate_tail(deviates: Any, xp: ModuleType = jnp) -> Any:
    """Approximate minus the log of the standard normal's upper tail probability, by an increasing function."""
    return xp.logaddexp(deviates + _TAIL_SHIFT, 0) ** 2 / 2


class BetaEdges(NamedTuple):
    """Independent edges with Beta(a, b) priors, and one latent variable each.

    For a small shape, the logit's density has a long tail on one side and a cliff on the other, at which NUTS diverges.
    The map from the latent variable approximates the quantile function, so that its density is nearly normal.
    """

    a: EdgeVector
    b: EdgeVector
    log_beta: EdgeVector  # the log of the Beta function
    centre: EdgeVector
    slope: EdgeVector

    @property
    def latent_count(self) -> int:
        return len(self.a)

    def compute_logits(self, latents: Any, xp: ModuleType = jnp) -> Any:
        tails = approximate_tail(latents, xp) / self.b - approximate_tail(-latents, xp) / self.a
        return self.centre + self.slope * latents + tails

    def compute_log_prior(self, latents: Float[Array, " latent"]) -> Float[Array, ""]:
        logits, slopes = jax.jvp(self.compute_logits, (latents,), (jnp.ones_like(latents),))
        return (jnp.log(slopes) + logits * self.a - jax.nn.softplus(logits) * (self.a + self.b) - self.log_beta).sum()


class NormalEdges(NamedTuple):
    """Edges whose logits are multivariate normal, with the covariance `factor.T @ factor`, which may be singular."""

    mean: EdgeVector
    factor: Float[Array | np.ndarray, "latent edge"]

    @property
    def latent_count(self) -> int:
        return len(self.factor)

    def compute_logits(self, latents: Any, xp: ModuleType = jnp) -> Any:
        return self.mean + xp.matmul(latents, self.factor)

    def compute_log_prior(self, latents: Float[Array, " latent"]) -> Float[Array, ""]:
        return compute_standard_normal_log_density(latents)


class UncertainEdges(NamedTuple):
    """All uncertain edges of a study. A *placement* is one use of an uncertain network in one diffusion.

    A *cell* is a flat index into `RiskSets.exposure` or, under a transmission rule, into each array of `connections`.
    A learner's cell is the corresponding index for the learners. An index past the end selects nothing.
    """

    priors: tuple[BetaEdges | NormalEdges, ...]  # consecutive parts of the edges, and of the latent variables
    mean_weights: EdgeVector
    edge_index: Int[Array | np.ndarray, "placement sender receiver"]
    senders: Float[Array | np.ndarray, "field placement step sender"]  # the factors of exposure, or of `Connections`
    cell: Int[Array | np.ndarray, "placement step receiver"]
    learner_source: Int[Array | np.ndarray, " learner"]  # a flat index into the axes of `cell`
    learner_cell: Int[Array | np.ndarray, " learner"]

    @property
    def latent_count(self) -> int:
        return sum(prior.latent_count for prior in self.priors)

    def compute_weights(self, latents: Any, xp: ModuleType = jnp) -> Any:
        """Convert latent variables of shape (..., latent) to edge weights of shape (..., edge)."""
        logits = [prior.compute_logits(part, xp) for prior, part in self._split_latents(latents, xp)]
        return (1 + xp.tanh(xp.concatenate(logits, axis=-1) / 2)) / 2

    def compute_log_prior(self, latents: Float[Array, " latent"]) -> Float[Array, ""]:
        return jnp.stack([prior.compute_log_prior(part) for prior, part in self._split_latents(latents, jnp)]).sum()

    def update_risk_sets(self, risk_sets: RiskSets, latents: Float[Array, " latent"]) -> RiskSets:
        """Return `risk_sets`, which has the mean weights, with the edge weights of `latents`."""
        deviations = jnp.append(self.compute_weights(latents) - self.mean_weights, 0)[self.edge_index]
        changes = jnp.einsum("fpts,psr->fptr", self.senders, deviations)
        learner_changes = changes.reshape(len(changes), -1)[:, self.learner_source]
        if risk_sets.connections is not None and risk_sets.learner_connections is not None:
            return risk_sets._replace(
                connections=Connections(*map(_add_changes, risk_sets.connections, [self.cell] * 2, changes)),
                learner_connections=Connections(
                    *map(_add_changes, risk_sets.learner_connections, [self.learner_cell] * 2, learner_changes)
                ),
            )
        learner_exposure = _add_changes(jnp.exp(risk_sets.learner_log_exposure), self.learner_cell, learner_changes[0])
        is_zero = learner_exposure < MIN_RULE_EXPOSURE
        return risk_sets._replace(
            exposure=_add_changes(risk_sets.exposure, self.cell, changes[0]),
            learner_log_exposure=jnp.where(is_zero, LOG_ZERO, jnp.log(jnp.where(is_zero, 1, learner_exposure))),
        )

    def _split_latents(self, latents: Any, xp: ModuleType) -> list[tuple[BetaEdges | NormalEdges, Any]]:
        ends = np.cumsum([prior.latent_count for prior in self.priors])
        return list(zip(self.priors, xp.split(latents, ends[:-1], axis=-1), strict=True))


def _add_changes(table: Array | np.ndarray, cell: Array | np.ndarray, changes: Array) -> Array:
    """Add `changes` to the flat indices `cell` of `table`. Rounding can leave a sum below 0, which is clipped."""
    return jnp.maximum(jnp.ravel(table).at[cell].add(changes, mode="drop"), 0).reshape(table.shape)
