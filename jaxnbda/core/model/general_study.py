"""A batch of replicates of any study, whose log-likelihood is differentiated automatically."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnbda.core.model.likelihood import DesignMatrices, RiskSets, Theta, apply_rule
from jaxnbda.core.model.marginal import (
    compute_marginal_log_likelihood,
    compute_modal_route_probabilities,
    estimate_intercepts,
)
from jaxnbda.core.numerics.newton import Derivatives, MapRows, compute_derivatives


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class GeneralStudy:
    """The arguments of the likelihood. All methods but the first need a single replicate, without its axis."""

    design: DesignMatrices
    risk_sets: RiskSets
    column_route: Int[Array | np.ndarray, "chunk column"]
    total_exposure: Float[Array | np.ndarray, "*replicate chunk column"]  # over all events, or integrated over time
    event_count: Int[Array | np.ndarray, " *replicate"]
    route_count: int = field(metadata={"static": True})

    def select_replicate(self, replicate_index: Int[Array, ""]) -> GeneralStudy:
        arrays = self.risk_sets, self.total_exposure, self.event_count
        risk_sets, total_exposure, event_count = jax.tree.map(
            lambda array: array[0 if len(array) == 1 else replicate_index], arrays
        )
        return replace(self, risk_sets=risk_sets, total_exposure=total_exposure, event_count=event_count)

    def compute_log_route_totals(self, theta: Theta) -> Float[Array, " route"]:
        """Return the log of each route's rate, summed over all risk sets."""
        log_weights = jnp.tensordot(theta, self.design.columns, 1).ravel()
        shift = log_weights.max()
        is_route_column = self.column_route.reshape(-1, 1) == jnp.arange(self.route_count)[None]
        total_exposure = jnp.asarray(self.total_exposure)
        if self.design.rule is not None:
            # This ignores that the steps of TADA differ in length, which is accurate enough for a start.
            simple_exposure = self.risk_sets.exposure.sum(axis=2)
            rule_exposure = apply_rule(theta, self.design, self.risk_sets).exposure.sum(axis=2)
            total_exposure *= rule_exposure / jnp.where(simple_exposure > 0, simple_exposure, 1)
        return jnp.log((jnp.exp(log_weights - shift) * total_exposure.ravel()) @ is_route_column) + shift

    def compute_log_likelihood(self, theta: Theta, is_gamma: Bool[Array, ""] | None) -> Float[Array, ""]:
        return compute_marginal_log_likelihood(theta, self.design, self.risk_sets, is_gamma)

    def compute_derivatives(
        self, point: Theta, to_theta: Callable[[Theta], Theta], is_gamma: Bool[Array, ""] | None, map_rows: MapRows
    ) -> Derivatives:
        """Differentiate the log-likelihood at `to_theta(point)` with respect to `point`."""
        study = self
        if self.design.rule is not None:
            study = replace(self, design=replace(self.design, rule=replace(self.design.rule, is_second_order=True)))
        if self.design.random is not None and self.risk_sets.time_grid is None:
            return study._differentiate_at_fixed_asocial_weight(point, map_rows)
        return compute_derivatives(
            lambda point: study.compute_log_likelihood(to_theta(point), is_gamma), point, map_rows
        )

    def _differentiate_at_fixed_asocial_weight(self, theta: Theta, map_rows: MapRows) -> Derivatives:
        """Save one costly row of the Hessian of OADA, in which a common factor of all routes cancels."""
        loglik, gradient, hessian = compute_derivatives(
            lambda others: self.compute_log_likelihood(jnp.concatenate([theta[:1], others]), None), theta[1:], map_rows
        )
        jacobian = jnp.vstack([-self.design.route_mask[1:], jnp.eye(len(gradient))])
        return Derivatives(loglik=loglik, gradient=jacobian @ gradient, hessian=jacobian @ hessian @ jacobian.T)


def compute_batch_route_probabilities(
    study: GeneralStudy, points: tuple[Int[Array, " point"], Float[Array, "point theta"], Bool[Array, " point"] | None]
) -> Float[Array, "point route event"]:
    """Compute the probability that each event came by each route, for each (replicate index, theta, is_gamma)."""

    def compute_probabilities(replicate_index: Array, theta: Theta, is_gamma: Array | None) -> Array:
        replicate = study.select_replicate(replicate_index)
        return compute_modal_route_probabilities(theta, replicate.design, replicate.risk_sets, is_gamma)

    return jax.vmap(compute_probabilities)(*points)


def estimate_batch_intercepts(
    study: GeneralStudy, points: tuple[Int[Array, " point"], Float[Array, "point theta"], Bool[Array, " point"] | None]
) -> Float[Array, "point 2 level"]:
    """Estimate the random intercepts and their standard errors, for each (replicate index, theta, is_gamma)."""

    def estimate_at_point(point: tuple[Array, Theta, Array | None]) -> Array:
        replicate_index, theta, is_gamma = point
        replicate = study.select_replicate(replicate_index)
        return estimate_intercepts(theta, replicate.design, replicate.risk_sets, is_gamma)

    return jax.lax.map(estimate_at_point, points)
