"""The quantities whose profile likelihood is computed, and the evaluation of a profile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnbda.core.inference.problems import Solution
from jaxnbda.engine.constraints import ConstrainedProblems, add_equality_constraint
from jaxnbda.engine.estimates import Estimates, Information, compute_local_geometry
from jaxnbda.engine.optimiser import BatchOptimiser, build_maximum_goal
from jaxnbda.engine.starts import (
    Starts,
    build_grid_starts,
    build_plain_starts,
    build_random_starts,
    build_route_starts,
    build_sd_starts,
    concatenate_starts,
    count_random_starts,
)
from jaxnbda.runtime import take_rows
from jaxnbda.specification.parameters import SCALE

# The maximum number of random starts for one point of a profile.
PROFILE_RANDOM_START_COUNT = 48
# Beyond this many units of `step_scale` from its origin, a flat profile is taken to be constant to infinity.
PLATEAU_DISTANCE = 20.0

_MAX_STEP_SCALE = 1e4


class ProfileTargets(NamedTuple):
    """Confidence limits to find. At each, the mean tail area of its members' profiles is that of a normal at `z`.

    With several members, this is the model-averaged tail area interval of Fletcher and Turek (2011).

    Attributes:
        functional: The functional of theta that is profiled, shape (target, theta).
        is_baseline_scale: Whether the log scale is profiled instead, as in `add_equality_constraint`, shape (target,).
        is_log_scale: Whether the profiled value is a log, shape (target,).
        side: -1 for a lower limit and 1 for an upper limit, shape (target,).
        z: The critical value of the signed root deviance, shape (target,).
    """

    functional: np.ndarray
    is_baseline_scale: np.ndarray
    is_log_scale: np.ndarray
    side: np.ndarray
    z: np.ndarray


class ProfileMembers(NamedTuple):
    """The fits over which each target is averaged, ordered by target. Every array has a row for each member.

    Attributes:
        target_index: The member's target.
        weight: Its weight. Those of one target sum to 1.
        problems: Its model and replicate.
        theta: Its maximiser.
        max_loglik: The log-likelihood from which its deviance is measured.
        unconstrained: Its estimate of the profiled value.
        information: The observed information at its maximiser.
        is_regular: Whether its maximum needed no full search.
    """

    target_index: np.ndarray
    weight: np.ndarray
    problems: ConstrainedProblems
    theta: np.ndarray
    max_loglik: np.ndarray
    unconstrained: np.ndarray
    information: Information
    is_regular: np.ndarray


class ProfilePrediction(NamedTuple):
    """What the Hessian predicts of each member's profile. A *position* is an unconstrained value times the side.

    Attributes:
        estimate_position: The position of the maximiser. It is finite even if it represents an infinite estimate.
        origin: That position or, if the profile is flat there, the position from which the plateau extends.
        standard_error: That of the position, or 0 if the profile is flat.
        tangent: The derivative of theta with respect to position along the profile, shape (member, theta).
        step_scale: The change of position that a unit step of theta can make, and at least 1.
    """

    estimate_position: np.ndarray
    origin: np.ndarray
    standard_error: np.ndarray
    tangent: np.ndarray
    step_scale: np.ndarray


def build_members(
    problems: ConstrainedProblems, estimates: Estimates, problem_index: np.ndarray, unconstrained: np.ndarray
) -> ProfileMembers:
    """Build one member for each target, from its `problem_index` and its `unconstrained` estimate."""
    return ProfileMembers(
        target_index=np.arange(len(problem_index)),
        weight=np.ones(len(problem_index)),
        problems=problems.take_rows(problem_index),
        theta=estimates.theta[problem_index],
        max_loglik=estimates.loglik[problem_index],
        unconstrained=unconstrained,
        information=take_rows(estimates.information, problem_index),
        is_regular=estimates.is_regular[problem_index],
    )


def build_targets(
    optimiser: BatchOptimiser, parameter_index: np.ndarray, side: np.ndarray, z: float | np.ndarray
) -> ProfileTargets:
    """Build targets for parameters of the table. `parameter_index` and `side` have shape (target,)."""
    parameterisation = optimiser.parameterisation
    is_scale = np.array([name == SCALE for name in parameterisation.names], bool)
    return ProfileTargets(
        functional=parameterisation.functionals[parameter_index],
        is_baseline_scale=is_scale[parameter_index],
        is_log_scale=parameterisation.is_log_scale[parameter_index],
        side=side,
        z=np.broadcast_to(z, side.shape),
    )


def evaluate_profile(
    optimiser: BatchOptimiser,
    problems: ConstrainedProblems,
    targets: ProfileTargets,
    value: np.ndarray,
    warm_starts: Sequence[np.ndarray],
    needs_multistart: np.ndarray | bool = False,
) -> Solution[np.ndarray]:
    """Maximise each problem with its target fixed at a value.

    Args:
        optimiser: The optimiser for the data.
        problems: One problem for each target.
        targets: The quantities to fix.
        value: Their unconstrained values, shape (problem,).
        warm_starts: One or more arrays of shape (problem, theta).
        needs_multistart: Whether each problem also gets deterministic and random starts, for all or for each.
    """
    constrained = add_equality_constraint(problems, targets.functional, value, targets.is_baseline_scale)
    groups = [build_plain_starts(theta) for theta in warm_starts]
    groups.append(build_sd_starts(optimiser.parameterisation, problems, warm_starts[0]))
    rows = np.flatnonzero(np.broadcast_to(needs_multistart, problems.size))
    groups.append(build_profile_starts(optimiser, constrained, warm_starts[0][rows], rows))
    return optimiser.search(constrained, concatenate_starts(*groups), build_maximum_goal(constrained))


def build_profile_starts(
    optimiser: BatchOptimiser,
    problems: ConstrainedProblems,
    theta: np.ndarray,
    problem_index: np.ndarray,
    start_factor: np.ndarray | int = 1,
) -> Starts:
    """Build the starts of a full search for the problems in `problem_index`, including route starts from `theta`."""
    parameterisation = optimiser.parameterisation
    random_start_count = np.zeros(problems.size, int)
    random_start_count[problem_index] = start_factor * count_random_starts(
        parameterisation, problems.take_rows(problem_index), PROFILE_RANDOM_START_COUNT
    )
    return concatenate_starts(
        build_route_starts(problems, theta, problem_index),
        build_grid_starts(parameterisation, problems, problem_index),
        build_random_starts(parameterisation, 0, random_start_count),
    )


def compute_target_values(
    optimiser: BatchOptimiser, targets: ProfileTargets, theta: np.ndarray, is_gamma: np.ndarray
) -> np.ndarray:
    """Compute the unconstrained value of each target at its row of `theta`."""
    parameterisation = optimiser.parameterisation
    value = np.einsum("mt,mt->m", theta, targets.functional)
    if not targets.is_baseline_scale.any():
        return value
    log_scale = parameterisation.compute_unconstrained(theta, is_gamma)[:, parameterisation.table.scale_index]
    return np.where(targets.is_baseline_scale, log_scale, value)


def predict_profiles(optimiser: BatchOptimiser, targets: ProfileTargets, members: ProfileMembers) -> ProfilePrediction:
    """Predict the profile of each member. `targets` has a row for each member."""
    parameterisation = optimiser.parameterisation
    value = compute_target_values(optimiser, targets, members.theta, members.problems.is_gamma)
    gradient = targets.functional
    if targets.is_baseline_scale.any():
        jacobian = parameterisation.compute_jacobian(members.theta, members.problems.is_gamma)
        scale_gradient = jacobian[:, parameterisation.table.scale_index]
        gradient = np.where(targets.is_baseline_scale[:, None], scale_gradient, gradient)
    geometry = compute_local_geometry(members.information, gradient[:, None])
    geometry = take_rows(geometry, np.s_[:, 0])
    flat_offset = geometry.flat_direction_offset * geometry.step_scale * geometry.is_flat
    return ProfilePrediction(
        estimate_position=value * targets.side,
        origin=(value - flat_offset) * targets.side,
        standard_error=np.where(geometry.is_flat, 0, np.sqrt(geometry.variance)),
        tangent=geometry.tangent * targets.side[:, None],
        step_scale=np.clip(np.linalg.norm(gradient, axis=1), 1, _MAX_STEP_SCALE),
    )
