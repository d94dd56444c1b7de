"""Fast derivatives of the log-likelihood of one diffusion in which only the set of informed individuals changes.

With the individuals sorted by acquisition, the risk set of step k consists of those from k onwards, so the device can
tabulate a replicate from its order alone. Every rate is a sum of weights exp(design @ theta). The gradient of its log
is therefore a weighted mean of the design, and the Hessian a weighted covariance. The means take one matrix product,
and the second moments of all steps together take its transpose.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnbda.core.model.likelihood import (
    MAX_LOG_WEIGHT,
    MIN_TOTAL_RATE,
    DesignMatrices,
    Theta,
    TimeGrid,
    compute_tada_loglik,
)
from jaxnbda.core.numerics.elementary import compute_log
from jaxnbda.core.numerics.newton import Derivatives, MapRows, compute_derivatives, map_vectorised

# Suffix sums of up to this length are one matrix product. Longer ones are computed in blocks of _SUFFIX_BLOCK_LENGTH.
_MAX_DIRECT_SUFFIX_LENGTH = 64
_SUFFIX_BLOCK_LENGTH = 16
# This many features keep a CPU's multipliers busy, so one pass over the table for all is faster than one for each.
_MANY_FEATURES = 6
# The number of table elements that `sum_exposures` holds at once.
_MAX_TABLE_BLOCK_SIZE = 1 << 16


class Acquisitions(NamedTuple):
    """The events of each replicate. Step k ends with event k, and in TADA one further step ends the diffusion."""

    order: Int[Array | np.ndarray, "*replicate individual"]  # the learners by acquisition, then all other individuals
    is_at_risk: Bool[Array | np.ndarray, "*replicate individual"]  # at the start; indexed like the networks
    is_demonstrator: Bool[Array | np.ndarray, "*replicate individual"]  # indexed like the networks
    is_event: Bool[Array | np.ndarray, "*replicate step"]
    duration: Float[Array | np.ndarray, "*replicate step"]  # 1 for each event of OADA
    time_grid: TimeGrid | None


class CoefficientRoles(NamedTuple):
    """The indices of the coefficients that enter the weights of each kind of route."""

    asocial: tuple[int, ...]
    social: tuple[int, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class StaticStudy:
    """A batch of replicates. The networks include the senders' weights, and are in units of exposure."""

    design: DesignMatrices  # without columns
    networks: Float[Array | np.ndarray, "#replicate sender network receiver"]
    covariates: Float[Array | np.ndarray, "coefficient individual"]
    acquisitions: Acquisitions
    roles: CoefficientRoles = field(metadata={"static": True})

    def select_replicate(self, replicate_index: Int[Array, ""]) -> StaticReplicate:
        """Tabulate the exposure of every individual at risk at every step."""
        events = jax.tree.map(lambda array: array[replicate_index], self.acquisitions)
        networks = self.networks[0 if len(self.networks) == 1 else replicate_index]
        step_count = len(events.is_event)
        is_at_risk = events.is_at_risk[events.order]

        def add_sender(exposure: Array, sender: Array) -> tuple[Array, Array]:
            return exposure + networks[sender], exposure

        initial_exposure = jnp.tensordot(events.is_demonstrator.astype(float), networks, 1)
        _, exposure = lax.scan(add_sender, initial_exposure, events.order[:step_count])
        is_in_risk_set = is_at_risk[None] & np.tri(len(is_at_risk), step_count, dtype=bool).T
        exposure = jnp.where(is_in_risk_set[:, None], exposure[..., events.order], 0)
        learner_exposure = jnp.diagonal(exposure, axis1=0, axis2=2)
        if not self.roles.social:
            # All individuals then have the same weight on the social routes, so one sum stands for them.
            exposure = exposure.sum(axis=2, keepdims=True)
        return StaticReplicate(
            design=self.design,
            exposure=exposure,
            learner_exposure=learner_exposure,
            total_exposures=((events.duration @ is_in_risk_set)[None], jnp.tensordot(events.duration, exposure, 1)),
            is_at_risk=is_at_risk,
            covariates=jnp.asarray(self.covariates)[:, events.order],
            is_event=events.is_event,
            time_grid=events.time_grid,
            roles=self.roles,
        )


def tabulate_replicates(study: StaticStudy, replicate_indices: Int[Array, " replicate"]) -> StaticReplicate:
    """Tabulate replicates, along a leading axis of every array."""
    return jax.vmap(study.select_replicate)(replicate_indices)


def sum_exposures(
    study: StaticStudy, replicate_indices: Int[Array, " replicate"]
) -> Float[Array, "replicate 2 route step"]:
    """Return the exposure of each learner, and its sum over the risk set. That of the asocial route is 1."""
    pooled_study = replace(study, roles=CoefficientRoles(asocial=(), social=()))

    def sum_replicate(replicate_index: Array) -> Array:
        replicate = pooled_study.select_replicate(replicate_index)
        risk_set_size = replicate.sum_over_risk_sets(jnp.ones((1, len(replicate.is_at_risk))))
        learner_exposure = jnp.vstack([replicate.is_event, replicate.learner_exposure * replicate.is_event[None]])
        return jnp.stack([learner_exposure, jnp.vstack([risk_set_size, replicate.exposure[..., 0].T])])

    table_size = study.networks[0, 0].size * study.acquisitions.is_event.shape[1]
    return lax.map(sum_replicate, replicate_indices, batch_size=max(1, _MAX_TABLE_BLOCK_SIZE // table_size))


class _Weights(NamedTuple):
    """The weights of the asocial route, or of all social routes, as a product of two factors."""

    routes: np.ndarray  # their indices in theta
    coefficients: np.ndarray  # the indices in theta of the coefficients that apply to them
    features: Float[Array, "feature individual"]  # 1, then the covariate of each coefficient
    individual: Float[Array, " individual"]
    log_route: Float[Array, " route"]  # without the factor that is common to all routes


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class StaticReplicate:
    """One replicate, with its individuals sorted by acquisition."""

    design: DesignMatrices
    exposure: Float[Array, "step network individual"]  # 0 outside the risk set
    learner_exposure: Float[Array, "network step"]
    total_exposures: tuple[Float[Array, "route individual"], ...]  # asocial and social; over events, or over time
    is_at_risk: Bool[Array, " individual"]
    covariates: Float[Array, "coefficient individual"]
    is_event: Bool[Array, " step"]
    time_grid: TimeGrid | None
    roles: CoefficientRoles = field(metadata={"static": True})

    @property
    def event_count(self) -> Int[Array, ""]:
        return self.is_event.sum()

    def select_replicate(self, replicate_index: Int[Array, ""]) -> StaticReplicate:
        """Act as a batch of one replicate that is already tabulated."""
        return self

    def sum_over_risk_sets(self, values: Float[Array, "row individual"]) -> Float[Array, "row step"]:
        is_always_at_risk = self.is_at_risk & (np.arange(len(self.is_at_risk)) >= len(self.is_event))
        return _sum_suffixes(self._select_learners(values)) + (values @ is_always_at_risk.astype(float))[:, None]

    def compute_log_route_totals(self, theta: Theta) -> Float[Array, " route"]:
        """Return the log of each route's rate, summed over all risk sets."""
        log_totals = [
            jnp.log(total_exposure @ weights.individual) + weights.log_route
            for total_exposure, weights in zip(self.total_exposures, self._compute_weights(theta), strict=True)
        ]
        return jnp.concatenate(log_totals)

    def compute_log_likelihood(self, theta: Theta, is_gamma: Bool[Array, ""] | None) -> Float[Array, ""]:
        return self.compute_derivatives(theta, lambda theta: theta, is_gamma, map_vectorised).loglik

    def compute_derivatives(
        self, point: Theta, to_theta: Callable[[Theta], Theta], is_gamma: Bool[Array, ""] | None, map_rows: MapRows
    ) -> Derivatives:
        """Differentiate the log-likelihood at `to_theta(point)` with respect to `point`.

        Args:
            point: The coordinates of theta.
            to_theta: A change of coordinates, which may only add one amount to the log weights of all routes.
            is_gamma: Selects the baseline, as in `baseline.compute_log_hazards`.
            map_rows: How to multiply matrices.
        """
        theta = to_theta(point)
        blocks = self._compute_weights(theta)
        # Each of the two factors of a weight takes half of the range of float64.
        log_unit = jnp.concatenate([weights.log_route for weights in blocks]).max() - MAX_LOG_WEIGHT / 2
        route_weights = [jnp.exp(weights.log_route - log_unit) for weights in blocks]
        learner_sums, total_sums = zip(
            self._sum_asocial(blocks[0].features * blocks[0].individual[None]),
            self._sum_social(blocks[1].features * blocks[1].individual[None], map_rows),
            strict=True,
        )
        learner_rate, learner_mean = _compute_means(
            blocks, route_weights, learner_sums, 1.0 - self.is_event, len(theta)
        )
        total_rate, total_mean = _compute_means(blocks, route_weights, total_sums, MIN_TOTAL_RATE, len(theta))

        # The *slopes* are the derivatives of the log-likelihood with respect to the two log rates of each step.
        if self.time_grid is None:
            learner_slope = self.is_event.astype(float)
            total_slope = -learner_slope
            loglik = compute_log(learner_rate / total_rate) @ learner_slope
            gradient = (learner_mean - total_mean) @ learner_slope
            hessian = jnp.zeros((len(theta), len(theta)))
        else:
            time_grid = self.time_grid

            def compute_linearised_loglik(point: Theta, log_learner_rate: Array, log_total_rate: Array) -> Array:
                shift = to_theta(point) - lax.stop_gradient(theta)
                log_rates = (log_learner_rate + shift @ learner_mean)[None], log_total_rate + shift @ total_mean
                return compute_tada_loglik(to_theta(point), self.design, time_grid, self.is_event, is_gamma, *log_rates)

            log_rates = compute_log(learner_rate) + log_unit, compute_log(total_rate) + log_unit
            learner_slope, total_slope = jax.grad(compute_linearised_loglik, (1, 2))(point, *log_rates)
            loglik, gradient, hessian = compute_derivatives(
                lambda x: compute_linearised_loglik(x, *log_rates), point, map_rows
            )

        hessian -= map_rows(learner_mean.dot, learner_mean * learner_slope[None])
        hessian -= map_rows(total_mean.dot, total_mean * total_slope[None])
        learner_factor = learner_slope / learner_rate
        total_factor = total_slope / total_rate
        weight_slopes = (
            self._transpose_asocial(learner_factor, total_factor),
            self._transpose_social(learner_factor, total_factor),
        )
        for weights, route_weight, weight_slope in zip(blocks, route_weights, weight_slopes, strict=True):
            log_weight_slope = weight_slope * (route_weight[:, None] * weights.individual[None])
            hessian += _sum_second_moments(weights, log_weight_slope, len(theta), map_rows)
        return Derivatives(loglik=loglik, gradient=gradient, hessian=hessian)

    def _compute_weights(self, theta: Theta) -> list[_Weights]:
        route_count = 1 + len(self.learner_exposure)
        blocks = []
        block_routes = np.split(np.arange(route_count), [1])
        for routes, indices, total_exposure in zip(block_routes, self.roles, self.total_exposures, strict=True):
            individual_count = total_exposure.shape[1]
            terms = (self.covariates[index] * theta[route_count + index] for index in indices)
            log_weight = sum(terms, jnp.zeros(individual_count))
            shift = log_weight.max() - MAX_LOG_WEIGHT / 2
            features = jnp.stack([jnp.ones(individual_count), *(self.covariates[index] for index in indices)])
            weights = _Weights(
                routes=routes,
                coefficients=route_count + np.array(indices, int),
                features=features,
                individual=jnp.exp(log_weight - shift),
                log_route=theta[routes] + shift,
            )
            blocks.append(weights)
        return blocks

    def _sum_asocial(self, values: Float[Array, "feature individual"]) -> tuple[Array, Array]:
        """Return the learner's value and the risk set's sum, each of shape (feature, 1, step)."""
        return self._select_learners(values)[:, None], self.sum_over_risk_sets(values)[:, None]

    def _select_learners(self, values: Float[Array, "row individual"]) -> Float[Array, "row step"]:
        """Return the values of the individual who leaves the risk set at each step, or 0 if it is not at risk."""
        return (values * self.is_at_risk[None])[:, : len(self.is_event)]

    def _sum_social(self, values: Float[Array, "feature individual"], map_rows: MapRows) -> tuple[Array, Array]:
        """Return the learner's value and the risk set's sum, times exposure, each of shape (feature, network, step)."""
        learner_values = values[:, None, : len(self.is_event)] * self.learner_exposure[None]
        step_count, network_count, individual_count = self.exposure.shape
        table = self.exposure.reshape(-1, individual_count)
        sums = map_rows(values.dot, table).T if len(values) >= _MANY_FEATURES else map_rows(table.dot, values)
        return learner_values, sums.reshape(-1, step_count, network_count).swapaxes(1, 2)

    def _transpose_asocial(self, learner_factor: Array, total_factor: Array) -> Float[Array, "1 individual"]:
        transpose = jax.linear_transpose(self._sum_asocial, self.total_exposures[0])
        return transpose((learner_factor[None, None], total_factor[None, None]))[0]

    def _transpose_social(self, learner_factor: Array, total_factor: Array) -> Float[Array, "network individual"]:
        learner_part = learner_factor[None] * self.learner_exposure
        if self.roles.social:
            learner_part = jnp.pad(learner_part, ((0, 0), (0, len(self.is_at_risk) - len(self.is_event))))
        else:
            learner_part = learner_part.sum(axis=1, keepdims=True)
        return learner_part + jnp.tensordot(total_factor, self.exposure, 1)


def _compute_means(
    blocks: list[_Weights],
    route_weights: list[Array],
    sums: tuple[Array, ...],
    rate_offset: Float[Array, " step"] | float,
    theta_size: int,
) -> tuple[Float[Array, " step"], Float[Array, "theta step"]]:
    """Return a rate, and the gradient of its log, from each block's `sums` of shape (feature, route, step)."""
    rate = jnp.zeros(sums[0].shape[-1]) + rate_offset
    rate_gradient = [jnp.zeros_like(rate)] * theta_size
    for weights, route_weight, block_sums in zip(blocks, route_weights, sums, strict=True):
        for position, route in enumerate(weights.routes):
            for feature, index in enumerate([route, *weights.coefficients]):
                rate_gradient[index] += block_sums[feature, position] * route_weight[position]
            rate += rate_gradient[route]
    return rate, jnp.stack(rate_gradient) * (1 / rate)[None]


def _sum_second_moments(
    weights: _Weights, log_weight_slope: Float[Array, "route individual"], theta_size: int, map_rows: MapRows
) -> Float[Array, "theta theta"]:
    """Sum the outer products of the design over routes and individuals, each multiplied by its `log_weight_slope`."""
    route_count = len(weights.routes)
    rows = jnp.vstack([log_weight_slope, weights.features[1:] * log_weight_slope.sum(axis=0, keepdims=True)])
    moments = map_rows(rows.dot, weights.features)
    route_block = jnp.eye(route_count) * moments[:1, :route_count]
    block = jnp.vstack([jnp.hstack([route_block, moments[1:, :route_count].T]), moments[1:]])
    selection = np.eye(theta_size)[np.concatenate([weights.routes, weights.coefficients])]
    return selection.T @ block @ selection


def _sum_suffixes(values: Float[Array, "*row length"]) -> Float[Array, "*row length"]:
    """Return the sum from each element to the end. On a CPU, `cumsum` is several times slower."""
    *row_shape, length = values.shape
    if length <= _MAX_DIRECT_SUFFIX_LENGTH:
        return values @ np.tri(length)
    padding = [(0, 0)] * len(row_shape) + [(0, _SUFFIX_BLOCK_LENGTH - length % _SUFFIX_BLOCK_LENGTH)]
    blocks = jnp.pad(values, padding).reshape(*row_shape, -1, _SUFFIX_BLOCK_LENGTH)
    within_block = _sum_suffixes(blocks)
    block_totals = jnp.pad(within_block[..., 1:, 0], [*padding[:-1], (0, 1)])
    later_blocks = _sum_suffixes(block_totals)
    return (within_block + later_blocks[..., None]).reshape(*row_shape, -1)[..., :length]
