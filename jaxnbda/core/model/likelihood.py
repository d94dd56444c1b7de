"""The log-likelihood of every method, for one replicate.

`theta` holds the log weights of the routes, the coefficients of the standardised covariates and, if there is a
baseline, its log shape. Then come the parameters of transmission rules, and the log sds of random effects. The shapes
below are those of one replicate; the host stacks replicates on a leading axis.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnbda.core.model import baseline
from jaxnbda.core.model.intercepts import RandomDesign, RouteIntercepts
from jaxnbda.core.model.rate import LOG_ZERO, compute_log_weights
from jaxnbda.core.model.tied_events import (
    SimultaneousTies,
    UnorderedTies,
    compute_simultaneous_loglik,
    compute_unordered_loglik,
)
from jaxnbda.core.model.transmission import Connections, Expansion, RuleDesign
from jaxnbda.core.numerics.log_space import compute_log, compute_log_event_probability, log_sum_exp

# The largest log weight of a chunk is shifted to this value, so that weights e^1250 times smaller do not underflow.
MAX_LOG_WEIGHT = 600.0
# Added to every total rate. A total that underflows is then overstated, which cannot raise the likelihood.
MIN_TOTAL_RATE = 1e-285
# A learner's exposure under a rule counts as 0 below this, so that its reciprocal is finite.
MIN_RULE_EXPOSURE = 1e-280
# The rise of the log cumulative hazard over a step that starts at time 0. It stands for infinity.
FIRST_STEP_LOG_GROWTH = 50
# Keeps the log finite where the cumulative hazard is constant over a step, to within rounding.
MIN_LOG_GROWTH = 1e-30

Theta = Float[Array, " parameter"]
# Consecutive columns of the exposures. Those that depend on theta are separate, so that no other is differentiated.
ExposureBlocks = tuple[Expansion, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class DesignMatrices:
    """The maps from `theta` that all replicates of a study share.

    A *column* pools the individuals whose weight on a route is the same function of `theta`. Each chunk has only the
    columns that its steps need.
    """

    columns: Float[Array | np.ndarray, "parameter chunk column"]
    log_intercept: Float[Array | np.ndarray, " parameter"]
    route_mask: Float[Array | np.ndarray, " parameter"]  # 1 for the log weight of a route
    log_shape_index: int | None = field(metadata={"static": True})  # None without a baseline
    rule: RuleDesign | None = None  # None under simple transmission
    random: RandomDesign | None = None  # None without random effects

    def compute_log_intercept(self, theta: Theta) -> Float[Array, ""]:
        """Return the log weight of the asocial route with covariates at zero."""
        return theta @ self.log_intercept

    def get_log_shape(self, theta: Theta) -> Float[Array, ""]:
        return theta[self.log_shape_index]


class TimeGrid(NamedTuple):
    """The steps of TADA, in units of the longest diffusion."""

    log_end_time: Float[Array | np.ndarray, " step"]
    is_first: Bool[Array | np.ndarray, " step"]  # whether it starts at time 0, not at the end of the previous step
    is_valid: Bool[Array | np.ndarray, " step"]  # false for padding
    event_count: Float[Array | np.ndarray, " step"] | None  # at the end of the step; None in discrete time
    learner_step: Int[Array | np.ndarray, "term event"] | None  # the steps of its period; None in continuous time

    def compute_durations(self) -> Float[np.ndarray, "*replicate step"]:
        """Return the length of each step, which is 0 for padding. The arrays must be on the host."""
        end_time = np.exp(self.log_end_time)
        start_time = np.where(self.is_first, 0, np.roll(end_time, 1, axis=-1))
        return (end_time - start_time) * np.asarray(self.is_valid)


class RiskSets(NamedTuple):
    """The data of one replicate.

    A learner's rate is a sum of *terms*: one for each step of its period in discrete time, or one for its rate before
    an unordered tie and one for each member of that tie. Otherwise there is a single term.

    The exposures are those of simple transmission. `apply_rule` replaces the social ones from the connections, which
    exist only under a rule. The last columns are then those of each social route in turn, one for each receiver.
    """

    exposure: Float[Array | np.ndarray, "chunk column step"]  # over the risk set; has the learner in continuous time
    learner_design: Float[Array | np.ndarray, "parameter route term event"]
    learner_log_exposure: Float[Array | np.ndarray, "route term event"]
    is_untied: Bool[Array | np.ndarray, " event"]  # false for padding, and for the tied events of OADA
    tied_events: SimultaneousTies | UnorderedTies | None
    time_grid: TimeGrid | None  # None in OADA
    connections: Connections | None = None  # the cells are (chunk, receiver, step)
    learner_connections: Connections | None = None  # the cells are (term, event)
    learner_level: Int[Array | np.ndarray, "grouping term event"] | None = None  # None without random effects


class Rates(NamedTuple):
    """The rates of one replicate at one `theta`, without the baseline hazard."""

    log_weights: Float[Array, "chunk column"]
    exposure_blocks: ExposureBlocks
    log_route_rates: Float[Array, "route term event"]  # of each learner

    @property
    def exposures(self) -> Float[Array, "chunk column step"]:
        return jnp.hstack([block.compute_sum() for block in self.exposure_blocks])

    def add_offsets(
        self, column_offset: Float[Array, "chunk column"], learner_offset: Float[Array, "#route term event"]
    ) -> Rates:
        return self._replace(
            log_weights=self.log_weights + column_offset, log_route_rates=self.log_route_rates + learner_offset
        )

    def scale_weights(self) -> tuple[Float[Array, "chunk column"], Float[Array, "chunk 1"]]:
        """Return the weights in a unit at which they do not overflow, and the log of that unit."""
        log_unit = lax.stop_gradient(self.log_weights).max(axis=1, keepdims=True) - MAX_LOG_WEIGHT
        return jnp.exp(self.log_weights - log_unit), log_unit

    def compute_log_totals(self) -> Float[Array, " step"]:
        """Return the log of the rate summed over each risk set."""
        weights, log_unit = self.scale_weights()
        block_ends = np.cumsum([block.constant.shape[1] for block in self.exposure_blocks[:-1]], dtype=int)
        products = [partial(jnp.einsum, "cn,cns->cs", part) for part in jnp.hsplit(weights, block_ends)]
        total_rates = reduce(jnp.add, map(Expansion.compute_sum, self.exposure_blocks, products))
        return (compute_log(total_rates + MIN_TOTAL_RATE) + log_unit).ravel()


def compute_rates(
    theta: Theta, design: DesignMatrices, risk_sets: RiskSets, intercepts: RouteIntercepts | None = None
) -> Rates:
    """Return the rates, given any random `intercepts`."""
    blocks, learner_log_exposure = _compute_exposures(theta, design, risk_sets)
    log_route_rates = compute_log_weights(theta, risk_sets.learner_design) + learner_log_exposure
    rates = Rates(compute_log_weights(theta, design.columns), blocks, log_route_rates)
    if intercepts is None:
        return rates
    assert design.random is not None
    assert risk_sets.learner_level is not None
    route_count = len(rates.log_route_rates)
    return rates.add_offsets(*design.random.compute_offsets(intercepts, risk_sets.learner_level, route_count))


def apply_rule(theta: Theta, design: DesignMatrices, risk_sets: RiskSets) -> RiskSets:
    """Return the risk sets with the exposures that the transmission rule gives at `theta`, and without connections."""
    blocks, learner_log_exposure = _compute_exposures(theta, design, risk_sets)
    return risk_sets._replace(
        exposure=jnp.hstack([block.compute_sum() for block in blocks]),
        learner_log_exposure=learner_log_exposure,
        connections=None,
        learner_connections=None,
    )


def _compute_exposures(
    theta: Theta, design: DesignMatrices, risk_sets: RiskSets
) -> tuple[ExposureBlocks, Float[Array | np.ndarray, "route term event"]]:
    """Return the exposures of the risk sets, and the log exposures of the learners."""
    if design.rule is None or risk_sets.connections is None or risk_sets.learner_connections is None:
        return (Expansion(risk_sets.exposure),), risk_sets.learner_log_exposure
    social_exposure = design.rule.expand_exposures(theta, risk_sets.connections).map_arrays(jnp.hstack)
    learner_exposure = design.rule.compute_exposures(theta, risk_sets.learner_connections)
    is_zero = learner_exposure < MIN_RULE_EXPOSURE
    learner_log_exposure = jnp.where(is_zero, LOG_ZERO, compute_log(jnp.where(is_zero, 1, learner_exposure)))
    blocks = Expansion(risk_sets.exposure[:, : -social_exposure.constant.shape[1]]), social_exposure
    return blocks, jnp.vstack([risk_sets.learner_log_exposure[:1], learner_log_exposure])


def compute_log_likelihood(
    theta: Theta,
    design: DesignMatrices,
    risk_sets: RiskSets,
    is_gamma: Bool[Array, ""] | None,
    intercepts: RouteIntercepts | None = None,
) -> Float[Array, ""]:
    """Return the log-likelihood given any random intercepts, with time in units of the longest diffusion.

    Args:
        theta: The parameters.
        design: The maps from `theta` that all replicates share.
        risk_sets: The data of one replicate.
        is_gamma: Selects the baseline, as in `baseline.compute_log_hazards`.
        intercepts: The random intercepts, which are otherwise 0. `marginal` integrates them out.
    """
    rates = compute_rates(theta, design, risk_sets, intercepts)
    return compute_loglik_from_rates(theta, design, risk_sets, is_gamma, rates)


def compute_log_likelihood_terms(
    theta: Theta,
    design: DesignMatrices,
    risk_sets: RiskSets,
    is_gamma: Bool[Array, ""] | None,
    intercepts: RouteIntercepts | None = None,
) -> tuple[Float[Array, " event"], Float[Array, " remainder"]]:
    """Return the summands of the log-likelihood: those of the events, and those of OADA's ties or TADA's steps."""
    return _compute_terms(theta, design, risk_sets, is_gamma, compute_rates(theta, design, risk_sets, intercepts))


def compute_loglik_from_rates(
    theta: Theta,
    design: DesignMatrices,
    risk_sets: RiskSets,
    is_gamma: Bool[Array, ""] | None,
    rates: Rates,
    route_log_offset: Float[Array, "route event"] | None = None,
) -> Float[Array, ""]:
    """Return the log-likelihood of `rates`.

    `route_log_offset` is added to the log rates in the numerators of OADA. The derivative with respect to it is the
    probability of each route.
    """
    event_logliks, remainders = _compute_terms(theta, design, risk_sets, is_gamma, rates, route_log_offset)
    return event_logliks.sum() + remainders.sum()


def _compute_terms(
    theta: Theta,
    design: DesignMatrices,
    risk_sets: RiskSets,
    is_gamma: Bool[Array, ""] | None,
    rates: Rates,
    route_log_offset: Float[Array, "route event"] | None = None,
) -> tuple[Float[Array, " event"], Float[Array, " remainder"]]:
    log_total_rates = rates.compute_log_totals()
    log_route_rates = rates.log_route_rates
    if risk_sets.time_grid is None:
        event_logliks, remainders = _compute_oada_terms(
            log_route_rates, log_total_rates, risk_sets.tied_events, route_log_offset
        )
    else:
        log_baseline = _compute_log_baseline(theta, design, risk_sets.time_grid, is_gamma)
        event_logliks, remainders = _compute_tada_terms(
            log_sum_exp(log_route_rates), log_total_rates, risk_sets.time_grid, log_baseline
        )
    return jnp.where(risk_sets.is_untied, event_logliks, 0), remainders


def compute_tada_loglik(
    theta: Theta,
    design: DesignMatrices,
    time_grid: TimeGrid,
    is_event: Bool[Array | np.ndarray, " event"],
    is_gamma: Bool[Array, ""] | None,
    log_learner_rates: Float[Array, "term event"],
    log_total_rates: Float[Array, " step"],
) -> Float[Array, ""]:
    """Return the log-likelihood of TADA from the rates, which do not include the baseline hazard."""
    log_baseline = _compute_log_baseline(theta, design, time_grid, is_gamma)
    event_logliks, step_logliks = _compute_tada_terms(log_learner_rates, log_total_rates, time_grid, log_baseline)
    return jnp.where(is_event, event_logliks, 0).sum() + step_logliks.sum()


def compute_route_probabilities(
    theta: Theta,
    design: DesignMatrices,
    risk_sets: RiskSets,
    is_gamma: Bool[Array, ""] | None,
    intercepts: RouteIntercepts | None = None,
) -> Float[Array, "route event"]:
    """Return the probability that each event came by each route. The arguments are those of the log-likelihood."""
    rates = compute_rates(theta, design, risk_sets, intercepts)
    log_route_rates = rates.log_route_rates
    if isinstance(risk_sets.tied_events, UnorderedTies):
        # The likelihood is linear in each learner's rate, so this gradient weights each order by its posterior.
        zero_offset = jnp.zeros_like(log_route_rates[:, 0])
        return jax.grad(compute_loglik_from_rates, argnums=5)(theta, design, risk_sets, is_gamma, rates, zero_offset)
    time_grid = risk_sets.time_grid
    if time_grid is not None and time_grid.learner_step is not None:
        log_baseline = _compute_log_baseline(theta, design, time_grid, is_gamma)
        log_route_rates += log_baseline.integrated[time_grid.learner_step][None]
    return jax.nn.softmax(log_sum_exp(log_route_rates, axis=1), axis=0)


class _LogBaseline(NamedTuple):
    integrated: Float[Array, " step"]  # the hazard integrated over the step
    at_end: Float[Array, " step"]  # the hazard at the end of the step


def _compute_log_baseline(
    theta: Theta, design: DesignMatrices, time_grid: TimeGrid, is_gamma: Bool[Array, ""] | None
) -> _LogBaseline:
    log_cumulative, log_hazard = baseline.compute_log_hazards(
        jnp.asarray(time_grid.log_end_time), design.get_log_shape(theta), design.compute_log_intercept(theta), is_gamma
    )
    has_previous = time_grid.is_valid & ~time_grid.is_first
    log_growth = jnp.where(has_previous, log_cumulative - jnp.roll(log_cumulative, 1), FIRST_STEP_LOG_GROWTH)
    log_integrated = log_cumulative + jnp.log(-jnp.expm1(-jnp.maximum(log_growth, MIN_LOG_GROWTH)))
    return _LogBaseline(integrated=jnp.where(time_grid.is_valid, log_integrated, LOG_ZERO), at_end=log_hazard)


def _compute_oada_terms(
    log_route_rates: Float[Array, "route term event"],
    log_total_rates: Float[Array, " step"],
    tied_events: SimultaneousTies | UnorderedTies | None,
    route_log_offset: Float[Array, "route event"] | None,
) -> tuple[Float[Array, " event"], Float[Array, " tie"]]:
    """Return the log-likelihood of each event as if it were untied, and that of each tie."""
    log_learner_rates = log_sum_exp(log_route_rates)
    log_numerators = log_learner_rates
    if route_log_offset is not None:
        log_numerators = log_sum_exp(log_route_rates + route_log_offset[:, None])
    event_count = log_learner_rates.shape[1]
    log_other_rates = log_total_rates[:event_count]
    event_logliks = log_numerators[0] - log_sum_exp(jnp.stack([log_learner_rates[0], log_other_rates]))
    if tied_events is None:
        return event_logliks, jnp.zeros(0)
    if isinstance(tied_events, UnorderedTies):
        return event_logliks, compute_unordered_loglik(tied_events, log_learner_rates, log_numerators, log_total_rates)
    return event_logliks, compute_simultaneous_loglik(tied_events, log_learner_rates[0] - log_other_rates)


def _compute_tada_terms(
    log_learner_rates: Float[Array, "term event"],
    log_total_rates: Float[Array, " step"],
    time_grid: TimeGrid,
    log_baseline: _LogBaseline,
) -> tuple[Float[Array, " event"], Float[Array, " step"]]:
    """Return the part of the log-likelihood that belongs to each event, and that which belongs to each step."""
    log_survival = -jnp.exp(log_total_rates + log_baseline.integrated)
    if time_grid.event_count is not None:
        return log_learner_rates[0], log_survival + log_baseline.at_end * time_grid.event_count
    log_period_hazards = log_sum_exp(log_learner_rates + log_baseline.integrated[time_grid.learner_step])
    return compute_log_event_probability(log_period_hazards), log_survival
