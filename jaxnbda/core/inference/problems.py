"""One problem: a search from several starts, for one model of one replicate."""

from __future__ import annotations

from functools import partial
from typing import Generic, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxnbda.core.inference.search import ArrayT, Goal, Outcome, SearchState, init_search, select_tree, step_search
from jaxnbda.core.inference.starts import ANCHOR_START, StartTable, generate_start
from jaxnbda.core.model import baseline
from jaxnbda.core.model.general_study import GeneralStudy
from jaxnbda.core.model.likelihood import DesignMatrices
from jaxnbda.core.model.static_study import StaticReplicate
from jaxnbda.core.numerics import quasi_newton
from jaxnbda.core.numerics.newton import MapRows, multiply_vector

Replicate = GeneralStudy | StaticReplicate

# Log-likelihoods that differ by less than this are equal to within rounding. Convergence and then the earlier start
# decide between them.
EQUAL_LOGLIK_TOLERANCE = 5e-9
# Scores closer than this belong to the same local maximum.
SAME_SCORE_TOLERANCE = 1e-4
# Scores of a search for a limit. They exceed every finite position, and a higher maximum invalidates any limit.
_UNBOUNDED_SCORE = 1e100
_ABOVE_MAXIMUM_SCORE = 1e200
# The peak of a maximum: within this distance in each element of theta, and this deviance by its quadratic model.
_PEAK_RADIUS = 0.5
_PEAK_DEVIANCE = 1.0


class Problem(NamedTuple, Generic[ArrayT]):
    """A problem, or a batch of them.

    Attributes:
        replicate_index: The replicate of the study.
        anchor: A feasible theta, from which the starts are generated.
        first_start: The index of the first start in the sequence of `starts`.
        start_count: The number of consecutive starts. It is 0 for the rows that fill a batch, which come last.
        is_gamma: Whether the baseline is gamma. None omits the gamma baseline from the compiled program.
        has_scale_coordinate: Whether the search, and so `goal`, has minus the log scale in place of the log intercept.
            A constraint on the baseline's scale is then linear.
        goal: What to search for.
    """

    replicate_index: Int[ArrayT, "*problem"]
    anchor: Float[ArrayT, "*problem theta"]
    first_start: Int[ArrayT, "*problem"]
    start_count: Int[ArrayT, "*problem"]
    is_gamma: Bool[ArrayT, "*problem"] | None
    has_scale_coordinate: Bool[ArrayT, "*problem"]
    goal: Goal[ArrayT]


class Solution(NamedTuple, Generic[ArrayT]):
    """The end of a problem's best search.

    Attributes:
        theta: The final point.
        loglik: The log-likelihood there.
        gradient: The gradient at the last point evaluated, in the coordinates of the search.
        hessian: The Hessian there.
        outcome: The `Outcome` of the search.
        score: What ranks the searches: the log-likelihood of a maximum, or the position of a limit.
        runner_up_score: The best score that is distinctly lower, or -inf.
        evaluation_count: The number of evaluations in all searches.
    """

    theta: Float[ArrayT, "*problem theta"]
    loglik: Float[ArrayT, "*problem"]
    gradient: Float[ArrayT, "*problem theta"]
    hessian: Float[ArrayT, "*problem theta theta"]
    outcome: Int[ArrayT, "*problem"]
    score: Float[ArrayT, "*problem"]
    runner_up_score: Float[ArrayT, "*problem"]
    evaluation_count: Int[ArrayT, "*problem"]

    @property
    def has_converged(self) -> Bool[ArrayT, "*problem"]:
        return self.outcome == Outcome.CONVERGED  # type: ignore[return-value]


def create_empty_solution(*theta_shape: int) -> Solution[Array]:
    """Return the solution of a problem, or of a batch, before any search. `merge_solutions` always replaces it."""
    *batch_shape, theta_size = theta_shape
    lowest = jnp.full(batch_shape, -jnp.inf, float)
    return Solution(
        theta=jnp.zeros(theta_shape),
        loglik=lowest,
        gradient=jnp.zeros(theta_shape),
        hessian=jnp.zeros((*theta_shape, theta_size)),
        outcome=jnp.full(batch_shape, Outcome.RUNNING, jnp.int32),
        score=lowest,
        runner_up_score=lowest,
        evaluation_count=jnp.zeros(batch_shape, jnp.int32),
    )


def merge_solutions(stored: Solution[Array], new: Solution[Array]) -> Solution[Array]:
    """Combine two solutions of one problem."""
    best = select_tree((new.score > stored.score) | (stored.outcome == Outcome.RUNNING), new, stored)
    scores = jnp.stack([new.score, new.runner_up_score, stored.score, stored.runner_up_score])
    return best._replace(
        runner_up_score=find_runner_up_score(scores, best.score),
        evaluation_count=stored.evaluation_count + new.evaluation_count,
    )


def find_runner_up_score(scores: Float[Array, " search"], best_score: Float[Array, ""]) -> Float[Array, ""]:
    return jnp.where(scores < best_score - SAME_SCORE_TOLERANCE, scores, -jnp.inf).max()


def start_search(
    replicate: Replicate, table: StartTable, problem: Problem[Array], start_index: Int[Array, ""], *, solver: str
) -> SearchState:
    """Return the initial state of one search. A `solver` other than "newton" first maximises from the start."""
    anchor = _to_coordinates(replicate.design, problem, problem.anchor)
    event_count = jnp.asarray(replicate.event_count)
    start = lax.cond(
        start_index == ANCHOR_START,
        lambda: anchor,
        lambda: generate_start(
            table, start_index, anchor, problem.goal, replicate.compute_log_route_totals, event_count
        ),
    )
    if solver == "newton":
        return init_search(start)

    def compute_loss(shift: Array) -> Array:
        theta = _to_theta(replicate.design, problem, start + multiply_vector(problem.goal.projector, shift))
        return -replicate.compute_log_likelihood(theta, problem.is_gamma)

    shift = quasi_newton.MINIMISERS[solver](compute_loss, jnp.zeros_like(start))
    return init_search(start + multiply_vector(problem.goal.projector, jnp.where(jnp.isfinite(shift), shift, 0)))


def advance_search(
    replicate: Replicate, problem: Problem[Array], state: SearchState, *, map_rows: MapRows
) -> SearchState:
    """Take one iteration of a search."""
    to_theta = partial(_to_theta, replicate.design, problem)
    return step_search(
        problem.goal, state, replicate.compute_derivatives(state.proposal.point, to_theta, problem.is_gamma, map_rows)
    )


def stop_duplicate_search(
    design: DesignMatrices, problem: Problem[Array], best: Solution[Array], state: SearchState
) -> SearchState:
    """Stop a maximisation whose next point lies within the peak of `best`, an earlier search of the same problem."""
    offset = multiply_vector(
        problem.goal.projector, state.proposal.point - _to_coordinates(design, problem, best.theta)
    )
    deviance = -(offset * multiply_vector(best.hessian, offset)).sum()
    is_within_peak = best.has_converged & (abs(offset).max() < _PEAK_RADIUS) & (deviance < _PEAK_DEVIANCE)
    is_maximising = (state.outcome == Outcome.RUNNING) & (problem.goal.direction == 0).all()
    is_duplicate = is_maximising & is_within_peak & (state.derivatives.loglik < best.loglik)
    return state._replace(outcome=jnp.where(is_duplicate, jnp.int32(Outcome.DUPLICATE), state.outcome))


def finish_search(
    design: DesignMatrices, problem: Problem[Array], start_index: Int[Array, ""], state: SearchState
) -> Solution[Array]:
    """Return the solution of one search whose outcome is final."""
    point = state.proposal.point
    has_converged = state.outcome == Outcome.CONVERGED
    loglik = state.derivatives.loglik + jnp.where(has_converged, state.proposal.gain / 2, 0)
    maximum_score = loglik + EQUAL_LOGLIK_TOLERANCE * (3 * has_converged + 1 / (1 + start_index))
    maximum_score = jnp.where(state.outcome == Outcome.DUPLICATE, -jnp.inf, maximum_score)
    limit_score = jnp.select(
        [has_converged, state.outcome == Outcome.UNBOUNDED, state.outcome == Outcome.ABOVE_MAXIMUM],
        [(point * problem.goal.target).sum(), _UNBOUNDED_SCORE, _ABOVE_MAXIMUM_SCORE],
        -jnp.inf,
    )
    return Solution(
        theta=_to_theta(design, problem, point),
        loglik=loglik,
        gradient=state.derivatives.gradient,
        hessian=state.derivatives.hessian,
        outcome=state.outcome,
        score=jnp.where((problem.goal.direction != 0).any(), limit_score, maximum_score),
        runner_up_score=jnp.float64(-jnp.inf),
        evaluation_count=state.iteration_count,
    )


def _to_coordinates(design: DesignMatrices, problem: Problem[Array], theta: Array) -> Float[Array, "theta"]:
    if design.log_shape_index is None:
        return theta
    is_gamma = False if problem.is_gamma is None else problem.is_gamma
    log_intercept = design.compute_log_intercept(theta)
    shape = baseline.compute_shape(design.get_log_shape(theta), is_gamma)
    shift = -baseline.compute_log_scale(log_intercept, shape, is_gamma) - log_intercept
    return theta + jnp.where(problem.has_scale_coordinate, shift, 0) * design.route_mask


def _to_theta(design: DesignMatrices, problem: Problem[Array], point: Array) -> Float[Array, "theta"]:
    """Invert `_to_coordinates`."""
    if design.log_shape_index is None:
        return point
    is_gamma = False if problem.is_gamma is None else problem.is_gamma
    log_scale = -design.compute_log_intercept(point)
    shape = baseline.compute_shape(design.get_log_shape(point), is_gamma)
    shift = baseline.compute_log_intercept(log_scale, shape, is_gamma) + log_scale
    return point + jnp.where(problem.has_scale_coordinate, shift, 0) * design.route_mask
