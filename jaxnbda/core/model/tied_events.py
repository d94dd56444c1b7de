"""The probability that tied events of OADA precede all other events, summed over their orders."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnbda.core.numerics.log_space import compute_log_event_probability, log_sum_exp

# Keeps the total rate positive for a subset after which the risk set is empty.
MIN_TOTAL_RATE = 1e-100


class SimultaneousTies(NamedTuple):
    """Ties whose members cannot have learned from each other."""

    event_index: Int[Array | np.ndarray, " tied_event"]
    tie_index: Int[Array | np.ndarray, " tied_event"]  # ascending; padding belongs to a tie that is not valid
    is_valid: Bool[Array | np.ndarray, " tie"]
    log_nodes: Float[Array | np.ndarray, " node"]  # from `build_quadrature`
    log_node_weights: Float[Array | np.ndarray, " node"]


class UnorderedTies(NamedTuple):
    """Ties whose members learned one after another, in an unknown order.

    Under simple transmission each member adds a term to the rates, which `sender_step` holds. Under another rule the
    terms do not add, so each proper subset of the members has its own term and `subset_step`.
    """

    event_index: Int[Array | np.ndarray, "tie member"]
    sender_step: Int[Array | np.ndarray, "tie member"] | None  # the step at which only this member transmits
    is_valid: Bool[Array | np.ndarray, "tie member"]  # padding comes last
    subset_step: Int[Array | np.ndarray, "tie proper_subset"] | None = None  # by bit mask


def build_quadrature(max_tie_size: int) -> tuple[Float[np.ndarray, " node"], Float[np.ndarray, " node"]]:
    """Return the log nodes and log weights for integrals of exp(-t) f(t), accurate to 1e-8 up to `max_tie_size`.

    This is the trapezoid rule after the double-exponential substitution t = exp(u - exp(-u)). The integrand peaks
    below t = max_tie_size + 1, with a width in u of at least 1 / sqrt(max_tie_size + 1).
    """
    spacing = 1 / np.sqrt(max(max_tie_size + 8, 64))
    u = np.arange(-3.2, np.log(max_tie_size + 8 * np.sqrt(max_tie_size) + 30), spacing)
    log_nodes = u - np.exp(-u)
    return log_nodes, log_nodes - np.exp(log_nodes) + np.log(spacing * (1 + np.exp(-u)))


def compute_simultaneous_loglik(
    tied_events: SimultaneousTies, log_odds: Float[Array, " event"]
) -> Float[Array, " tie"]:
    """Return the log-likelihood of each tie.

    The first individual outside a tie learns after a time t ~ Exp(1), by which every member must have learned.

    Args:
        tied_events: The tied events.
        log_odds: The log of each learner's rate divided by the total rate outside its tie.
    """
    log_integrand = _compute_log_integrand(tied_events, _compute_log_node_hazards(tied_events, log_odds))
    return jnp.where(tied_events.is_valid, log_sum_exp(log_integrand, axis=1), 0)


def differentiate_simultaneous_loglik(
    tied_events: SimultaneousTies, log_odds: Float[Array, " event"]
) -> tuple[Float[Array, " tied_event"], Float[Array, "tied_event tied_event"]]:
    """Return the gradient and the Hessian of the log-likelihood of all ties, with respect to their `log_odds`."""
    log_hazards = _compute_log_node_hazards(tied_events, log_odds)
    node_probability = jax.nn.softmax(_compute_log_integrand(tied_events, log_hazards), axis=1)
    node_probability = (node_probability * tied_events.is_valid[:, None])[tied_events.tie_index]
    compute_slope = jax.grad(lambda log_hazards: compute_log_event_probability(log_hazards).sum())
    slope, curvature = jax.jvp(compute_slope, (log_hazards,), (jnp.ones_like(log_hazards),))
    gradient = (node_probability * slope).sum(axis=1)
    residual = slope - gradient[:, None]
    is_same_tie = tied_events.tie_index[:, None] == tied_events.tie_index[None]
    slope_covariance = is_same_tie * ((node_probability * residual) @ residual.T)
    return gradient, slope_covariance + jnp.diag((node_probability * curvature).sum(axis=1))


def _compute_log_node_hazards(
    tied_events: SimultaneousTies, log_odds: Float[Array, " event"]
) -> Float[Array, "tied_event node"]:
    return log_odds[tied_events.event_index][:, None] + tied_events.log_nodes[None]


def _compute_log_integrand(
    tied_events: SimultaneousTies, log_hazards: Float[Array, "tied_event node"]
) -> Float[Array, "tie node"]:
    log_all_learned = jax.ops.segment_sum(
        compute_log_event_probability(log_hazards),
        tied_events.tie_index,
        len(tied_events.is_valid),
        indices_are_sorted=True,
    )
    return log_all_learned + tied_events.log_node_weights[None]


def compute_unordered_loglik(
    tied_events: UnorderedTies,
    log_learner_rates: Float[Array, "term event"],
    log_numerators: Float[Array, "term event"],
    log_other_rates: Float[Array, " step"],
) -> Float[Array, " tie"]:
    """Return the log-likelihood of each tie, by dynamic programming over the subsets that have learned.

    Args:
        tied_events: The tied events.
        log_learner_rates: A learner's rate before its tie, followed by the terms of `UnorderedTies`.
        log_numerators: The same rates, as they enter the numerators of the likelihood.
        log_other_rates: The total rate of the individuals outside the tie.
    """
    member_count = tied_events.event_index.shape[1]
    # A subset is a bit mask of members. is_informed and without_member have the shape (member, subset).
    subsets = np.arange(2**member_count)
    members = np.arange(member_count)[:, None]
    is_informed = ((subsets >> members) & 1).astype(bool)
    without_member = subsets ^ (1 << members)

    compute_next = _compute_next_probability if tied_events.subset_step is None else _compute_next_under_rule
    next_probability = compute_next(tied_events, log_learner_rates, log_numerators, log_other_rates, is_informed)
    last_probability = jnp.where(is_informed[None], next_probability[:, members, without_member], 0)
    is_empty = jnp.zeros_like(last_probability[:, 0]).at[:, 0].set(1)

    def extend_subsets(_: int, probability: Float[Array, "tie subset"]) -> Float[Array, "tie subset"]:
        return is_empty + (probability[:, without_member] * last_probability).sum(axis=1)

    # After k iterations, this is the probability that the first events are those of a subset, up to size k.
    probability = lax.fori_loop(0, member_count, extend_subsets, is_empty)
    full_subset = (1 << tied_events.is_valid.sum(axis=1, keepdims=True)) - 1
    return jnp.log(jnp.take_along_axis(probability, full_subset, axis=1))[:, 0]


def _compute_next_under_rule(
    tied_events: UnorderedTies,
    log_learner_rates: Float[Array, "proper_subset event"],
    log_numerators: Float[Array, "proper_subset event"],
    log_other_rates: Float[Array, " step"],
    is_informed: Bool[np.ndarray, "member subset"],
) -> Float[Array, "tie member subset"]:
    """Return the same as `_compute_next_probability`, from the rates after each subset has learned."""
    is_naive = tied_events.is_valid[..., None] & ~is_informed[None, :, :-1]

    def select_naive(log_rates: Float[Array, "proper_subset event"]) -> Float[Array, "tie member proper_subset"]:
        return jnp.where(is_naive, log_rates.T[tied_events.event_index], -jnp.inf)

    log_rates = jnp.hstack([select_naive(log_learner_rates), log_other_rates[tied_events.subset_step][:, None]])
    probability = jnp.exp(select_naive(log_numerators) - log_sum_exp(log_rates, axis=1)[:, None])
    return jnp.pad(probability, [(0, 0), (0, 0), (0, 1)])


def _compute_next_probability(
    tied_events: UnorderedTies,
    log_learner_rates: Float[Array, "term event"],
    log_numerators: Float[Array, "term event"],
    log_other_rates: Float[Array, " step"],
    is_informed: Bool[np.ndarray, "member subset"],
) -> Float[Array, "tie member subset"]:
    """Return the probability that each member learns next, after each subset has learned."""
    has_term = np.vstack([np.ones(is_informed.shape[1]), is_informed])
    member_terms = jnp.where(tied_events.is_valid[None], log_learner_rates[:, tied_events.event_index], -jnp.inf)
    numerator_terms = jnp.where(tied_events.is_valid[None], log_numerators[:, tied_events.event_index], -jnp.inf)
    other_terms = jnp.hstack(
        [
            log_other_rates[tied_events.event_index[:, :1]],
            jnp.where(tied_events.is_valid, log_other_rates[tied_events.sender_step], -jnp.inf),
        ]
    )
    shift = lax.stop_gradient(jnp.maximum(member_terms.max(axis=(0, 2)), other_terms.max(axis=1)))[:, None]
    member_rates = jnp.einsum("ptm,ps->tms", jnp.exp(member_terms - shift[None]), has_term)
    numerators = jnp.einsum("ptm,ps->tms", jnp.exp(numerator_terms - shift[None]), has_term)
    total_rate = jnp.exp(other_terms - shift) @ has_term + jnp.where(is_informed[None], 0, member_rates).sum(axis=1)
    return numerators / (total_rate[:, None] + MIN_TOTAL_RATE)
