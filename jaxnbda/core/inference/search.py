"""One search from one start: for a local maximum of the log-likelihood, or for a profile-likelihood limit.

Both are a trust-region Newton method that evaluates the likelihood once in each iteration. A search for a limit also
moves its *target* to where the quadratic model of the profile crosses the threshold (Venzon and Moolgavkar 1988). The
target's value is its *position*, which increases outwards from the estimate. A maximisation has a target of 0.
"""

from __future__ import annotations

import enum
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxnbda.core.numerics.newton import Derivatives, NewtonStep, compute_newton_step, multiply_vector

# JAX arrays in `core`, and NumPy arrays on the host.
ArrayT = TypeVar("ArrayT")

# Elements of theta are logs, or effects per standard deviation, so one set of distances suits them all.
INITIAL_TRUST_RADIUS = 2.0
INITIAL_MOVE_RADIUS = 3.0
_MAX_TRUST_RADIUS = 64.0
_MIN_RADIUS = 1e-9
_RADIUS_DIVISOR = 4
_MOVE_RADIUS_GROWTH = 3
# Beyond `Goal.plateau_position`, a profile with a smaller slope is constant to infinity. After _MAX_DISTANCE, any is.
_PLATEAU_SLOPE = 1e-6
_MAX_DISTANCE = 280.0

# Ratios of the improvement to that of the quadratic model. Along a ray to infinity the ratio is 1.26 and Newton steps
# never shrink, so those of at least _MIN_EXTRAPOLATED_STEP are extrapolated.
_POOR_RATIO = 0.25
_RAY_RATIO = 1.15
_MIN_EXTRAPOLATED_STEP = 0.25
_EXTRAPOLATION_GROWTH = 3
_MAX_EXTRAPOLATION = 9

# Bounds on `NewtonStep.gain` at convergence. Where |loglik| exceeds _LOGLIK_SCALE, the first grows in proportion.
_GAIN_TOLERANCE = 1e-9
_LIMIT_GAIN_TOLERANCE = 1e-6
_LOGLIK_SCALE = 1000
# A short final step is taken without evaluation. It squares the error, so it can have a larger gain. That to a maximum
# is shorter, since it is also the relative error of the Hessian.
_FINAL_STEP_GAIN_TOLERANCE = 1e-4
_MAX_FINAL_STEP = 1e-4
_MAX_FINAL_LIMIT_STEP = 0.02
_LIMIT_MARGIN_TOLERANCE = 0.01
# The rounding error of a log-likelihood is about _RELATIVE_ROUNDING * (_ROUNDING_OFFSET + |loglik|).
_RELATIVE_ROUNDING = 1e-14
_ROUNDING_OFFSET = 10
# A search is abandoned once its gain is less than this proportion of its distance below `Goal.threshold`.
_HOPELESS_GAIN_RATIO = 0.01


class Outcome(enum.IntEnum):
    RUNNING = 0
    CONVERGED = 1
    UNBOUNDED = 2  # The limit is infinite.
    ABOVE_MAXIMUM = 3  # The search for a limit reached a point above `Goal.max_loglik`.
    ABANDONED = 4  # The search cannot improve on what is known.
    FAILED = 5
    DUPLICATE = 6  # The search is about to reach a maximum that an earlier one found.


class Goal(NamedTuple, Generic[ArrayT]):
    """What a search looks for.

    Attributes:
        projector: The projector onto the free directions that leave the target constant.
        target: The linear functional of theta whose limit is sought.
        direction: A feasible step that increases the target by 1.
        threshold: The log-likelihood at the limit. For a maximisation, the best one known so far, or -inf.
        max_loglik: The log-likelihood above which a search for a limit stops.
        min_position: The outermost limit known so far, or -inf.
        plateau_position: The position from which a flat profile counts as unbounded.
        max_iterations: The number of evaluations after which the search fails.
    """

    projector: Float[ArrayT, "*problem theta theta"]
    target: Float[ArrayT, "*problem theta"]
    direction: Float[ArrayT, "*problem theta"]
    threshold: Float[ArrayT, "*problem"]
    max_loglik: Float[ArrayT, "*problem"]
    min_position: Float[ArrayT, "*problem"]
    plateau_position: Float[ArrayT, "*problem"]
    max_iterations: Int[ArrayT, "*problem"]


class Proposal(NamedTuple):
    """The next point to evaluate, and what is expected of it."""

    point: Float[Array, "theta"]
    min_loglik: Float[Array, ""]  # for its acceptance
    gain: Float[Array, ""]
    step_size: Float[Array, ""]  # of the Newton step, before extrapolation
    is_clipped: Bool[Array, ""]
    is_extrapolated: Bool[Array, ""]
    move: Float[Array, ""]  # the signed distance along the profile's tangent


class TrustRegion(NamedTuple):
    radius: Float[Array, ""]
    extrapolation: Float[Array, ""]
    move_radius: Float[Array, ""]
    previous_move: Float[Array, ""]  # the last accepted move


class SearchState(NamedTuple):
    point: Float[Array, "theta"]  # the last accepted point
    derivatives: Derivatives  # at `point`
    proposal: Proposal
    region: TrustRegion
    iteration_count: Int[Array, ""]
    outcome: Int[Array, ""]


def init_search(start: Float[Array, "theta"]) -> SearchState:
    zero = jnp.zeros(())
    return SearchState(
        point=start,
        derivatives=Derivatives(loglik=zero - jnp.inf, gradient=0 * start, hessian=jnp.zeros(start.shape * 2)),
        proposal=Proposal(
            point=start,
            min_loglik=zero - jnp.inf,
            gain=zero - 1,
            step_size=zero,
            is_clipped=jnp.bool_(False),
            is_extrapolated=jnp.bool_(False),
            move=zero,
        ),
        region=TrustRegion(
            radius=zero + INITIAL_TRUST_RADIUS,
            extrapolation=zero + 1,
            move_radius=zero + INITIAL_MOVE_RADIUS,
            previous_move=zero,
        ),
        iteration_count=jnp.int32(0),
        outcome=jnp.int32(Outcome.RUNNING),
    )


def step_search(goal: Goal[Array], state: SearchState, evaluation: Derivatives) -> SearchState:
    """Accept or reject the proposal, whose derivatives are `evaluation`, and make the next one.

    Once the outcome is final, the state no longer changes, and the point of its proposal is the result.
    """
    is_finite = jnp.isfinite(evaluation.loglik + evaluation.gradient.sum() + evaluation.hessian.sum())
    is_accepted = is_finite & (evaluation.loglik >= state.proposal.min_loglik)
    region = _update_region(state, is_accepted, evaluation.loglik - state.derivatives.loglik)
    point, derivatives = select_tree(is_accepted, (state.proposal.point, evaluation), (state.point, state.derivatives))

    proposal, outcome = _propose_point(goal, point, derivatives, region)
    iteration_count = state.iteration_count + 1
    has_failed = jnp.isinf(derivatives.loglik) | (
        (outcome == Outcome.RUNNING) & (iteration_count >= goal.max_iterations)
    )
    next_state = SearchState(
        point=point,
        derivatives=derivatives,
        proposal=proposal._replace(point=jnp.where(has_failed, point, proposal.point)),
        region=region,
        iteration_count=iteration_count,
        outcome=jnp.where(has_failed, Outcome.FAILED, outcome).astype(jnp.int32),
    )
    return select_tree(state.outcome == Outcome.RUNNING, next_state, state)


def select_tree(condition: Bool[Array, ""], if_true: ArrayT, if_false: ArrayT) -> ArrayT:
    return jax.tree.map(lambda *leaves: jnp.where(condition, *leaves), if_true, if_false)


def _update_region(state: SearchState, is_accepted: Bool[Array, ""], improvement: Float[Array, ""]) -> TrustRegion:
    proposal = state.proposal
    region = state.region
    is_first = state.iteration_count == 0
    is_good = is_accepted & (is_first | (2 * improvement > _POOR_RATIO * proposal.gain))
    is_on_ray = is_accepted & ~is_first & (2 * improvement > _RAY_RATIO * proposal.gain)
    grown_radius = jnp.where(proposal.is_clipped & is_on_ray, 2 * region.radius, region.radius)
    shrunk_radius = jnp.where(proposal.is_extrapolated, region.radius, proposal.step_size / _RADIUS_DIVISOR)
    after_step = region._replace(
        radius=jnp.clip(jnp.where(is_good, grown_radius, shrunk_radius), _MIN_RADIUS, _MAX_TRUST_RADIUS),
        extrapolation=jnp.where(
            is_on_ray, jnp.minimum(_EXTRAPOLATION_GROWTH * region.extrapolation, _MAX_EXTRAPOLATION), 1
        ),
    )

    # Moves in alternate directions bracket the limit, so the radius then halves, as in bisection.
    distance = abs(proposal.move)
    has_reversed = proposal.move * region.previous_move < 0
    accepted_radius = jnp.where(
        has_reversed,
        jnp.minimum(region.move_radius, abs(region.previous_move)) / 2,
        jnp.maximum(region.move_radius, _MOVE_RADIUS_GROWTH * distance),
    )
    after_move = TrustRegion(
        radius=jnp.maximum(region.radius, INITIAL_TRUST_RADIUS * is_accepted),
        extrapolation=region.extrapolation,
        move_radius=jnp.where(is_accepted, accepted_radius, distance / _RADIUS_DIVISOR),
        previous_move=jnp.where(is_accepted, proposal.move, region.previous_move),
    )
    return select_tree(proposal.move == 0, after_step, after_move)


def _propose_point(
    goal: Goal[Array], point: Float[Array, "theta"], derivatives: Derivatives, region: TrustRegion
) -> tuple[Proposal, Int[Array, ""]]:
    """Return the next proposal from `point`, and the outcome so far."""
    loglik, gradient, hessian = derivatives
    # Far from a maximum the log-likelihood of TADA falls exponentially, so Newton steps would have length 1. The outer
    # product makes them the steps for -log(-loglik), and is negligible otherwise.
    far_weight = (loglik < goal.threshold - _LOGLIK_SCALE) | (abs(gradient).max() > _LOGLIK_SCALE)
    hessian += jnp.outer(gradient, gradient * (far_weight / (abs(loglik) + _LOGLIK_SCALE)))
    newton = compute_newton_step(gradient, hessian, goal.projector, region.radius)
    is_extrapolated = (abs(newton.length) > _MIN_EXTRAPOLATED_STEP) & ~newton.is_clipped & (region.extrapolation > 1)
    step = multiply_vector(newton.directions.T, newton.length * jnp.where(is_extrapolated, region.extrapolation, 1))
    step_size = abs(newton.length).max()
    is_limit_search = (goal.direction != 0).any()
    is_final_step = step_size < jnp.where(is_limit_search, _MAX_FINAL_LIMIT_STEP, _MAX_FINAL_STEP)
    is_final_step &= ~newton.is_clipped.any() & ~newton.is_convex

    # `margin` is the height of the profile above the threshold, according to the quadratic model.
    margin = loglik + newton.gain / 2 - goal.threshold
    profile = _follow_profile(goal, point, gradient, hessian, newton, margin, region)
    is_on_profile = (newton.gain < abs(margin) / 2) | ((step_size < 0.5) & ~newton.is_clipped.any())
    is_moving = is_limit_search & is_on_profile & (newton.gain < jnp.minimum(region.move_radius, 1))
    change = jnp.where(is_moving, profile.change, 0)
    move = change * abs(profile.tangent).max()

    is_stalled = region.radius <= _MIN_RADIUS
    is_hopeless = newton.gain < _HOPELESS_GAIN_RATIO * -margin
    gain_tolerance = _GAIN_TOLERANCE * jnp.maximum(1, abs(loglik) / _LOGLIK_SCALE)
    is_maximum = is_stalled | (
        ~newton.is_convex & (newton.gain < jnp.where(is_final_step, _FINAL_STEP_GAIN_TOLERANCE, gain_tolerance))
    )
    maximum_outcome = jnp.select(
        [is_maximum, is_hopeless & ~newton.is_convex & ~newton.is_clipped.any()],
        [Outcome.CONVERGED, Outcome.ABANDONED],
        Outcome.RUNNING,
    )

    limit_gain_tolerance = jnp.where(is_final_step, _FINAL_STEP_GAIN_TOLERANCE, _LIMIT_GAIN_TOLERANCE)
    is_limit = (abs(margin) < _LIMIT_MARGIN_TOLERANCE) & profile.is_near_root
    is_limit &= is_stalled | (newton.gain < limit_gain_tolerance)
    is_cornered = region.move_radius < _MIN_RADIUS
    limit_outcome = jnp.select(
        [
            loglik > goal.max_loglik,
            is_limit | (is_cornered & (margin > -_LIMIT_MARGIN_TOLERANCE)),
            (loglik > goal.threshold) & profile.is_plateau,
            is_cornered | ((is_hopeless | is_stalled) & profile.is_blocked),
        ],
        [Outcome.ABOVE_MAXIMUM, Outcome.CONVERGED, Outcome.UNBOUNDED, Outcome.ABANDONED],
        Outcome.RUNNING,
    )
    outcome = jnp.where(is_limit_search, limit_outcome, maximum_outcome)

    is_running = outcome == Outcome.RUNNING
    has_converged = outcome == Outcome.CONVERGED
    step = jnp.where(is_running | (has_converged & is_final_step), step, 0)
    change = jnp.where(is_running, change, jnp.where(has_converged & is_limit_search & is_limit, profile.change, 0))
    predicted_loglik = goal.threshold + margin + change * (profile.slope - profile.curvature * change / 2)
    min_move_loglik = jnp.minimum(predicted_loglik, loglik) - 2 * (abs(margin) + newton.gain) - _LIMIT_MARGIN_TOLERANCE
    rounding = _RELATIVE_ROUNDING * (_ROUNDING_OFFSET + abs(loglik))
    proposal = Proposal(
        point=point + step + change * profile.tangent,
        min_loglik=jnp.where(move == 0, loglik - rounding, min_move_loglik),
        gain=newton.gain,
        step_size=step_size,
        is_clipped=newton.is_clipped.any(),
        is_extrapolated=is_extrapolated.any(),
        move=move,
    )
    return proposal, outcome


class _Profile(NamedTuple):
    """The quadratic model of the profile log-likelihood, as a function of position."""

    tangent: Float[Array, "theta"]
    slope: Float[Array, ""]
    curvature: Float[Array, ""]  # minus the second derivative
    change: Float[Array, ""]  # of position, towards the outer crossing of the threshold
    is_near_root: Bool[Array, ""]
    is_plateau: Bool[Array, ""]
    is_blocked: Bool[Array, ""]  # whether an inward search has reached `Goal.min_position`, or passed a maximum


def _follow_profile(
    goal: Goal[Array],
    point: Float[Array, "theta"],
    gradient: Float[Array, "theta"],
    hessian: Float[Array, "theta theta"],
    newton: NewtonStep,
    margin: Float[Array, ""],
    region: TrustRegion,
) -> _Profile:
    coupling = multiply_vector(hessian, goal.direction)
    tangent = goal.direction + newton.solve_for_gradient(coupling)
    slope = (gradient * tangent).sum()
    curvature = -(coupling * tangent).sum()

    # This form of the outer root of the quadratic is stable, and is continuous where the root ceases to exist.
    discriminant = slope**2 + 2 * curvature * margin
    denominator = jnp.sqrt(jnp.maximum(discriminant, 0)) - slope
    has_root = (denominator > 0) | ((margin < 0) & (discriminant > 0))
    root = jnp.where(has_root, 2 * margin / denominator, jnp.where(margin < 0, -jnp.inf, jnp.inf))
    max_change = region.move_radius / abs(tangent).max()
    # A profile that rises outwards from below the threshold may reach a separate part of the confidence region.
    ascent = jnp.minimum(slope / abs(curvature), max_change)
    is_rising = (margin < 0) & (slope > 0) & (slope * ascent > _HOPELESS_GAIN_RATIO * -margin)
    is_rising &= (curvature < 0) | (discriminant < 0)
    root = jnp.where(is_rising, ascent, root)

    position = (point * goal.target).sum()
    min_change = jnp.minimum(goal.min_position - position, 0)
    is_at_min_position = min_change > -_MIN_RADIUS
    distance = position - goal.plateau_position
    return _Profile(
        tangent=tangent,
        slope=slope,
        curvature=curvature,
        change=jnp.clip(root, jnp.where(is_at_min_position, 0, jnp.maximum(min_change, -max_change)), max_change),
        is_near_root=(abs(root) < _MAX_FINAL_LIMIT_STEP) & (root >= min_change) & ~is_rising,
        is_plateau=((distance > 0) & (abs(slope) < _PLATEAU_SLOPE)) | (distance > _MAX_DISTANCE),
        is_blocked=(is_at_min_position & (root < 0)) | (is_rising & (region.previous_move < 0)),
    )
