"""The log-likelihood with any random intercepts integrated out, by the Laplace approximation.

Its cost is that of the Hessian with respect to the intercepts, which every derivative with respect to `theta`
differentiates again. That Hessian is therefore assembled from its `HessianStructure`.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnbda.core.model import likelihood
from jaxnbda.core.model.intercepts import HessianStructure, RandomDesign, build_indicators, sum_by_level
from jaxnbda.core.model.likelihood import DesignMatrices, Rates, RiskSets, Theta
from jaxnbda.core.model.tied_events import SimultaneousTies, UnorderedTies, differentiate_simultaneous_loglik
from jaxnbda.core.numerics.laplace import LevelMatrix, approximate_integral, find_mode
from jaxnbda.core.numerics.log_space import log_sum_exp
from jaxnbda.core.numerics.precision import BlockMatrix, BorderedMatrix, Levels

# Bounds the memory of a Hessian without structure: its rows in one batch, times the array elements of the likelihood.
_MAX_BATCH_ELEMENTS = 1 << 20

IsGamma = Bool[Array, ""] | None
Offsets = tuple[Float[Array, "chunk column"], Float[Array, "1 term event"]]


def compute_marginal_log_likelihood(
    theta: Theta, design: DesignMatrices, risk_sets: RiskSets, is_gamma: IsGamma
) -> Float[Array, ""]:
    """Return the log-likelihood that a fit maximises. The arguments are those of `compute_log_likelihood`."""
    if design.random is None:
        return likelihood.compute_log_likelihood(theta, design, risk_sets, is_gamma)
    return approximate_integral(_build_integrand, theta, (design, risk_sets, is_gamma)).loglik


def estimate_intercepts(
    theta: Theta, design: DesignMatrices, risk_sets: RiskSets, is_gamma: IsGamma
) -> Float[Array, "2 level"]:
    """Return the conditional modes of the intercepts, and their standard errors given `theta`."""
    assert design.random is not None
    _, mode, covariance = approximate_integral(_build_integrand, theta, (design, risk_sets, is_gamma))
    variance = covariance.get_diagonal()
    return jnp.stack([design.random.compute_sd(theta) * mode, design.random.compute_sd(theta) * jnp.sqrt(variance)])


def compute_modal_route_probabilities(
    theta: Theta, design: DesignMatrices, risk_sets: RiskSets, is_gamma: IsGamma
) -> Float[Array, "route event"]:
    """Return the probability that each event came by each route, at the conditional modes of any intercepts."""
    intercepts = None
    # Otherwise a learner's intercept multiplies all terms of its rate, and cancels.
    if design.random is not None and design.random.structure is HessianStructure.GENERAL:
        integrand = _build_integrand(theta, (design, risk_sets, is_gamma))
        intercepts = (integrand.sd * find_mode(integrand))[None]
    return likelihood.compute_route_probabilities(theta, design, risk_sets, is_gamma, intercepts)


class _ConditionalLikelihood(NamedTuple):
    """The log-likelihood at one `theta` as a function of the intercepts. It implements `laplace.Integrand`."""

    theta: Theta
    design: DesignMatrices
    risk_sets: RiskSets
    is_gamma: IsGamma
    random: RandomDesign
    learner_level: Int[Array, "grouping term event"]
    rates: Rates  # without intercepts
    sd: Levels

    def compute_loglik(self, intercepts: Levels) -> Float[Array, ""]:
        return self._compute_offset_loglik(self._compute_offsets(intercepts))

    def estimate_curvature(self, intercepts: Levels) -> Levels:
        """Return each level's expected number of events."""
        column_slope, learner_slope = jax.grad(self._compute_offset_loglik)(self._compute_offsets(intercepts))
        return self._sum_by_level(-column_slope, jnp.zeros_like(learner_slope[0]))

    def compute_information(self, intercepts: Levels) -> LevelMatrix:
        if self.random.structure is HessianStructure.GENERAL:
            return BlockMatrix(self._compute_general_information(intercepts)[None])
        offsets = self._compute_offsets(intercepts)
        if self.random.structure is HessianStructure.MULTINOMIAL:
            return BlockMatrix(self._compute_multinomial_information(offsets)[None])
        # In TADA only the offsets of one learner's terms interact, so the row sums of their Hessian suffice.
        ones = jax.tree.map(jnp.ones_like, offsets)
        _, (column_curvature, learner_curvature) = jax.jvp(jax.grad(self._compute_offset_loglik), (offsets,), (ones,))
        weights = -column_curvature, -learner_curvature[0]
        if self.random.structure is HessianStructure.DIAGONAL:
            return BlockMatrix(self._sum_by_level(*weights)[:, None, None])
        selector = jnp.asarray(self.random.border_selector)
        border_row = jnp.where(selector.any(axis=0), selector.argmax(axis=0), len(selector))
        border = self._sum_outer_products(*weights, border_row, len(selector))
        return BorderedMatrix(diagonal=self._sum_by_level(*weights), border=border, selector=selector)

    def _compute_offsets(self, intercepts: Levels) -> Offsets:
        return self.random.compute_offsets(intercepts[None], self.learner_level, len(self.rates.log_route_rates))

    def _compute_offset_loglik(self, offsets: Offsets) -> Float[Array, ""]:
        rates = self.rates.add_offsets(*offsets)
        return likelihood.compute_loglik_from_rates(self.theta, self.design, self.risk_sets, self.is_gamma, rates)

    def _sum_by_level(
        self, column_weight: Float[Array, "chunk column"], learner_weight: Float[Array, "term event"]
    ) -> Levels:
        return jax.linear_transpose(self._compute_offsets, self.sd)((column_weight, learner_weight[None]))[0]

    def _sum_outer_products(
        self,
        column_weight: Float[Array, "chunk column"],
        learner_weight: Float[Array, "term event"],
        level_row: Int[Array, " level"],
        row_count: int,
    ) -> Float[Array, "row level"]:
        """Sum weight * z z' over columns and learners, where z indicates their levels.

        The result holds each level's row at its `level_row`, or omits it if that is `row_count`.
        """
        weight = jnp.concatenate([column_weight.ravel(), learner_weight.ravel()])
        level = jnp.hstack([array.reshape(len(array), -1) for array in (self.random.column_level, self.learner_level)])
        return (
            jnp.zeros((row_count, len(self.sd)))
            .at[level_row[level][:, None], level[None]]
            .add(weight[None, None], mode="drop")
        )

    def _compute_general_information(self, intercepts: Levels) -> Float[Array, "level level"]:
        def compute_row(direction: Levels) -> Levels:
            return -jax.jvp(jax.grad(self.compute_loglik), (intercepts,), (direction,))[1]

        element_count = self.rates.log_weights.size + self.rates.log_route_rates.size
        if isinstance(ties := self.risk_sets.tied_events, UnorderedTies):
            member_count = ties.event_index.shape[1]
            element_count += ties.event_index.size * member_count * 2**member_count
        directions = jnp.eye(len(intercepts))
        batch_size = max(_MAX_BATCH_ELEMENTS // element_count, 1)
        if batch_size >= len(directions):
            return jax.vmap(compute_row)(directions)
        return lax.map(jax.checkpoint(compute_row), directions, batch_size=batch_size)

    def _compute_multinomial_information(self, offsets: Offsets) -> Float[Array, "level level"]:
        """Sum, over the events of OADA, the covariance of the level indicators z under the shares of the total rate."""
        rates = self.rates.add_offsets(*offsets)
        is_untied = self.risk_sets.is_untied
        ties = self.risk_sets.tied_events
        weights, log_unit = rates.scale_weights()
        log_other_rates = rates.compute_log_totals()
        log_learner_rates = log_sum_exp(rates.log_route_rates)[0]
        # The shares of a tied event are those among the individuals outside its tie.
        log_totals = jnp.where(is_untied, log_sum_exp(jnp.stack([log_learner_rates, log_other_rates])), log_other_rates)
        learner_share = is_untied * jnp.exp(jnp.where(is_untied, log_learner_rates - log_totals, 0))
        inverse_totals = jnp.exp(log_unit - log_totals.reshape(len(weights), -1))

        level_count = len(self.sd)
        level_rates = sum_by_level(weights[..., None] * rates.exposures, self.random.column_level, level_count)
        is_learner_level = build_indicators(self.learner_level[:, 0], level_count)
        other_mean = level_rates.reshape(level_count, -1) * inverse_totals.reshape(1, -1)
        information = -_compute_gram(is_untied[None] * other_mean + learner_share[None] * is_learner_level)

        event_weight = jnp.asarray(is_untied, float)
        if isinstance(ties, SimultaneousTies):
            slope, hessian = differentiate_simultaneous_loglik(ties, log_learner_rates - log_other_rates)
            mean = other_mean[:, ties.event_index]
            log_odds_gradient = is_learner_level[:, ties.event_index] - mean
            information -= (mean * slope[None]) @ mean.T + log_odds_gradient @ hessian @ log_odds_gradient.T
            event_weight = event_weight.at[ties.event_index].add(slope)
        step_weight = inverse_totals * event_weight.reshape(inverse_totals.shape)
        column_share = weights * jnp.einsum("cns,cs->cn", rates.exposures, step_weight)
        shares = column_share, learner_share[None]
        if len(self.learner_level) == 1:
            return information + jnp.diag(self._sum_by_level(*shares))
        return information + self._sum_outer_products(*shares, jnp.arange(level_count), level_count)


def _build_integrand(theta: Theta, data: tuple[DesignMatrices, RiskSets, IsGamma]) -> _ConditionalLikelihood:
    design, risk_sets, is_gamma = data
    assert design.random is not None
    return _ConditionalLikelihood(
        theta=theta,
        design=design,
        risk_sets=risk_sets,
        is_gamma=is_gamma,
        random=design.random,
        learner_level=jnp.asarray(risk_sets.learner_level),
        rates=likelihood.compute_rates(theta, design, risk_sets),
        sd=design.random.compute_sd(theta),
    )


@jax.custom_jvp
def _compute_gram(matrix: Float[Array, "row column"]) -> Float[Array, "row row"]:
    """Return `matrix @ matrix.T`. Its symmetry halves the matrix products of every derivative."""
    return matrix @ matrix.T


@_compute_gram.defjvp
def _compute_gram_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    product = tangents[0] @ primals[0].T
    return _compute_gram(*primals), product + product.T
