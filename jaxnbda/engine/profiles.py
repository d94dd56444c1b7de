"""Profile-likelihood confidence limits, for single models, and profiles to plot."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxnbda import runtime
from jaxnbda.engine.constraints import ConstrainedProblems
from jaxnbda.engine.estimates import SIDES, Estimates, StatusCode
from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.engine.profile_targets import (
    ProfileMembers,
    ProfileTargets,
    build_members,
    build_targets,
    evaluate_profile,
)
from jaxnbda.engine.single_limits import SingleLimitSearch
from jaxnbda.runtime import take_rows

# Each run of starts has its own matrices, so targets times theta_size squared bounds the memory of a search.
MAX_MATRIX_ELEMENTS = 1 << 18

# The critical value that sets the range of a traced profile whose fit has no limits.
_DEFAULT_TRACE_Z = 1.96
# A trace extends beyond a finite limit by this proportion of the range of the finite limits and estimate.
_TRACE_MARGIN_PROPORTION = 0.15
_MIN_TRACE_RANGE = 0.05
# On a side without a finite limit, it extends by this unconstrained distance, within which the profile flattens.
_UNBOUNDED_TRACE_MARGIN = 6


class ProfileLimitStatus(StatusCode):
    FOUND = 0, "found"
    AT_ZERO = 1, "at zero"  # The profile stays above the threshold as the parameter approaches 0.
    UNBOUNDED = 2, "unbounded"  # It stays above the threshold to infinity.
    FAILED = 3, "failed"
    AT_BOUNDARY = 4, "at boundary"  # It stays above the threshold to a finite end other than 0.


class ProfileLimits(NamedTuple):
    """Confidence limits, with leading axis (target,) from a search and (replicate, parameter, side) in an `Inference`.

    Attributes:
        unconstrained: The limits on the unconstrained scale, or NaN where there is none.
        status: Their `ProfileLimitStatus`.
        theta: The maximiser at the limit, or at the last position searched, with a last axis over theta.
        exceeds_maximum: Whether the search stopped, without a limit, at a `theta` that is higher than the maximum.
    """

    unconstrained: np.ndarray
    status: np.ndarray
    theta: np.ndarray
    exceeds_maximum: np.ndarray


def find_parameter_limits(
    optimiser: BatchOptimiser,
    problems: ConstrainedProblems,
    estimates: Estimates,
    problem_index: np.ndarray,
    parameter_index: np.ndarray,
    z: float | np.ndarray,
    sides: tuple[float, ...] = SIDES,
    *,
    stop_above_maximum: bool = False,
) -> ProfileLimits:
    """Find the limits of parameters within their own models.

    Args:
        optimiser: The optimiser for the data.
        problems: The problems that were fitted.
        estimates: Their fits.
        problem_index: The problem of each interval, shape (interval,).
        parameter_index: The parameter of each interval.
        z: The critical value of the signed root deviance, for all intervals or for each.
        sides: The limits to find: -1 for the lower and 1 for the upper.
        stop_above_maximum: Whether a search stops at a point that is higher than its fit's maximum.

    Returns:
        Limits ordered by interval and then by side.
    """
    z = np.broadcast_to(z, problem_index.shape).repeat(len(sides))
    parameter_index = np.broadcast_to(parameter_index, problem_index.shape).repeat(len(sides))
    problem_index = problem_index.repeat(len(sides))
    targets = build_targets(optimiser, parameter_index, np.resize(sides, len(problem_index)), z)
    unconstrained = estimates.unconstrained[problem_index, parameter_index]
    members = build_members(problems, estimates, problem_index, unconstrained)
    limits = find_profile_limits(optimiser, targets, members, stop_above_maximum=stop_above_maximum)
    end = np.where(targets.side < 0, *optimiser.parameterisation.table.ranges[parameter_index].T)
    is_at_finite_end = np.isinf(limits.unconstrained) & np.isfinite(end)
    end_status = np.where(end == 0, ProfileLimitStatus.AT_ZERO, ProfileLimitStatus.AT_BOUNDARY)
    return limits._replace(status=np.where(is_at_finite_end, end_status, limits.status))


def find_profile_limits(
    optimiser: BatchOptimiser, targets: ProfileTargets, members: ProfileMembers, *, stop_above_maximum: bool = False
) -> ProfileLimits:
    """Find the limit of each target in the fit of its one member, in batches that bound the memory."""
    batch_size = max(1, MAX_MATRIX_ELEMENTS // optimiser.parameterisation.theta_size**2)
    batches = []
    for start in range(0, len(targets.side), batch_size):
        batch = take_rows((targets, members), slice(start, start + batch_size))
        batches.append(SingleLimitSearch(optimiser, *batch, stop_above_maximum=stop_above_maximum).find_limits())
    limits = runtime.concatenate_trees(batches)
    unconstrained = limits.position * targets.side
    status = np.select(
        [np.isnan(unconstrained), np.isfinite(unconstrained), targets.is_log_scale & (unconstrained < 0)],
        [ProfileLimitStatus.FAILED, ProfileLimitStatus.FOUND, ProfileLimitStatus.AT_ZERO],
        ProfileLimitStatus.UNBOUNDED,
    )
    return ProfileLimits(
        unconstrained=unconstrained, status=status, theta=limits.theta, exceeds_maximum=limits.exceeds_maximum
    )


def trace_profile(
    optimiser: BatchOptimiser,
    problem: ConstrainedProblems,
    estimates: Estimates,
    parameter_index: int,
    limits: tuple[np.ndarray, np.ndarray] | None,
    point_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Evaluate one parameter's profile on a grid that extends a little beyond its limits.

    Args:
        optimiser: The optimiser for the data.
        problem: One problem.
        estimates: Its fit.
        parameter_index: The parameter to profile.
        limits: Its unconstrained limits, shape (side,), and theta at them, shape (side, theta). None to compute them.
        point_count: The size of the grid.

    Returns:
        The unconstrained values of the grid, and the profile log-likelihood at each.
    """
    if limits is None:
        default_limits = find_parameter_limits(
            optimiser, problem, estimates, np.zeros(1, int), np.array([parameter_index]), _DEFAULT_TRACE_Z
        )
        limits = (default_limits.unconstrained, default_limits.theta)
    limit_values, limit_theta = limits
    landmarks = np.array([*limit_values, estimates.unconstrained[0, parameter_index]])
    is_finite = np.isfinite(landmarks)
    finite_landmarks = landmarks[is_finite] if is_finite.any() else np.zeros(1)
    margin = _TRACE_MARGIN_PROPORTION * max(np.ptp(finite_landmarks), _MIN_TRACE_RANGE)
    if len(finite_landmarks) == 1:
        margin += 1
    lower_margin, upper_margin = np.where(np.isfinite(limit_values), margin, _UNBOUNDED_TRACE_MARGIN)
    values = np.linspace(finite_landmarks.min() - lower_margin, finite_landmarks.max() + upper_margin, point_count)

    is_regular = estimates.is_regular[0] and is_finite.all()
    solutions = evaluate_profile(
        optimiser,
        problem.take_rows(np.zeros(point_count, int)),
        build_targets(optimiser, np.full(point_count, parameter_index), side=np.ones(point_count), z=0),
        values,
        warm_starts=[np.tile(theta, (point_count, 1)) for theta in (estimates.theta[0], *limit_theta)],
        needs_multistart=np.full(point_count, not is_regular),
    )
    return values, solutions.loglik
