"""Estimates, standard errors and statuses at the best point found, including estimates at 0 or infinity."""

from __future__ import annotations

import enum
from typing import NamedTuple, Self

import jax
import numpy as np

from jaxnbda.core.inference.problems import Solution
from jaxnbda.engine.constraints import ConstrainedProblems, add_equality_constraint, dot_rows
from jaxnbda.engine.optimiser import BatchOptimiser, build_maximum_goal
from jaxnbda.engine.parameterisation import ASOCIAL_ROUTE
from jaxnbda.engine.starts import DEGENERATE_COEFFICIENT, build_plain_starts
from jaxnbda.runtime import put_rows
from jaxnbda.specification.parameters import ParameterTable

# A direction with less curvature, which is a standard error of 1,000 on the unconstrained scale, is flat.
FLAT_CURVATURE = 1e-6
# This distance along a flat direction represents infinity, if the profile there is within PLATEAU_TOLERANCE of the
# maximum.
INFINITE_DISTANCE = 10.0
PLATEAU_TOLERANCE = 1e-6
# The signs of the directions towards a parameter's lower and upper end.
SIDES: tuple[float, ...] = (-1.0, 1.0)

# A functional is flat if a unit step along the flat directions can change it by more than this.
_MIN_FLAT_STEP_SCALE = 0.01
# Estimation restarts from a probe that exceeds the maximum by more than this, at most _MAX_RESTARTS times.
_MIN_PROBE_IMPROVEMENT = 10 * PLATEAU_TOLERANCE
_MAX_RESTARTS = 3
# A probe that starts this far below the maximum has left its plateau, and is in effect a further start.
_MAX_PROBE_DEFICIT = 20
# A search that has not converged is continued by each of these in turn. L-BFGS needs a further compilation.
_CONTINUATION_SOLVERS = ("newton", "newton", "newton", "lbfgs", "newton", "newton")
_MIN_DIVISOR = 1e-300


class StatusCode(enum.IntEnum):
    """An integer that arrays can hold, with the label that result tables show."""

    label: str

    def __new__(cls, value: int, label: str = "") -> Self:
        member = int.__new__(cls, value)
        member._value_ = value
        member.label = label
        return member


class EstimateStatus(StatusCode):
    """The status of a parameter. That of a fit is the maximum over its parameters."""

    INTERIOR = 0, "interior"
    NOT_IDENTIFIED = 1, "not identified"
    BOUNDARY = 2, "boundary"
    UNBOUNDED = 3, "unbounded"
    DEGENERATE = 4, "degenerate"
    FAILED = 5, "failed"


class Information(NamedTuple):
    """The eigendecomposition of minus the Hessian at a maximum. A constrained direction is 0, with a curvature of 1."""

    point: np.ndarray  # (problem, theta): the maximiser, less its log intercept
    curvature: np.ndarray  # (problem, direction)
    directions: np.ndarray  # (problem, theta, direction)


class Estimates(NamedTuple):
    """The fits of a batch of problems.

    Attributes:
        theta: The maximiser, shape (problem, theta).
        loglik: The maximum, or NaN if the fit failed, shape (problem,).
        status: The `EstimateStatus` of the fit, shape (problem,).
        unconstrained: The estimates on the unconstrained scale, shape (problem, parameter). One is infinite at an end
            of its range, and NaN if it is not identified or not in the model.
        standard_error: The standard errors of `unconstrained`.
        parameter_status: The `EstimateStatus` of each parameter, shape (problem, parameter).
        information: The observed information at `theta`.
        is_regular: Whether the maximum passed the tests of `regularity`, shape (problem,).
    """

    theta: np.ndarray
    loglik: np.ndarray
    status: np.ndarray
    unconstrained: np.ndarray
    standard_error: np.ndarray
    parameter_status: np.ndarray
    information: Information
    is_regular: np.ndarray


class LocalGeometry(NamedTuple):
    """The quadratic approximation of the profiles of some functionals. Fields have shape (problem, functional).

    Attributes:
        is_flat: Whether the functional changes along a flat direction of the log-likelihood.
        variance: Its asymptotic variance, omitting flat directions.
        tangent: The derivative of theta along its profile, with a last axis over theta.
        flat_direction_offset: The coordinate of theta, less its log intercept, along its flat direction.
        step_scale: Its change for a unit step along that direction.
    """

    is_flat: np.ndarray
    variance: np.ndarray
    tangent: np.ndarray
    flat_direction_offset: np.ndarray
    step_scale: np.ndarray


class _ProbeResult(NamedTuple):
    is_end_reached: np.ndarray  # (problem, parameter, side)
    has_improved: np.ndarray  # (problem,): whether a probe exceeded the maximum
    theta: np.ndarray  # (problem, theta): the first such probe, or else the maximiser


def format_status(codes: np.ndarray, status_type: type[StatusCode] = EstimateStatus) -> np.ndarray:
    """Return the label of each code, as an object array."""
    return np.array([member.label for member in status_type], object)[codes]


def decompose_information(problems: ConstrainedProblems, maxima: Solution[np.ndarray]) -> Information:
    """Decompose minus the Hessian of each maximum within the free directions of its problem."""
    projector = problems.projector
    complement = np.eye(projector.shape[1]) - projector
    information = complement - projector @ np.where(np.isfinite(maxima.hessian), maxima.hessian, 0) @ projector
    curvature, eigenvectors = np.linalg.eigh(information)
    point = _remove_log_intercept(problems, maxima.theta)
    return Information(point=point, curvature=curvature, directions=projector @ eigenvectors)


def compute_local_geometry(information: Information, functionals: np.ndarray) -> LocalGeometry:
    """Approximate the profiles of `functionals`, shape (problem, functional, theta), near each maximum."""
    point, curvature, directions = information
    is_flat_direction = (curvature < FLAT_CURVATURE)[:, None]
    loadings = functionals @ directions
    flat_loadings = loadings * is_flat_direction
    step_scale = np.sqrt(dot_rows(flat_loadings, flat_loadings))
    is_flat = step_scale > _MIN_FLAT_STEP_SCALE
    covariances = np.where(is_flat_direction, 0, loadings / np.maximum(curvature, FLAT_CURVATURE)[:, None])
    direction = np.where(is_flat[..., None], flat_loadings, covariances)
    unit_step = direction / np.maximum(dot_rows(direction, loadings), _MIN_DIVISOR)[..., None]
    tangent = np.einsum("pfd,ptd->pft", unit_step, directions)
    return LocalGeometry(
        is_flat=is_flat,
        variance=dot_rows(covariances, loadings),
        tangent=tangent,
        flat_direction_offset=dot_rows(tangent, point[:, None]) * step_scale,
        step_scale=step_scale,
    )


def _remove_log_intercept(problems: ConstrainedProblems, theta: np.ndarray) -> np.ndarray:
    """Subtract from the log weights of the routes a common part that the baseline determines.

    That part can exceed INFINITE_DISTANCE, as it does for a gamma baseline with a large shape. A vanished route would
    then seem to be far from its lower end.
    """
    route_count = problems.is_route_active.shape[1]
    log_weights = np.where(problems.is_route_active, theta[:, :route_count], -np.inf)
    log_intercept = np.where(problems.is_gamma, log_weights.max(axis=1), theta[:, ASOCIAL_ROUTE]).clip(0)
    return theta - log_intercept[:, None] * (np.arange(theta.shape[1]) < route_count)


def compute_estimates(
    optimiser: BatchOptimiser,
    problems: ConstrainedProblems,
    maxima: Solution[np.ndarray],
    is_regular: np.ndarray | bool = False,
    *,
    has_full_search: np.ndarray | bool = True,
    max_restarts: int = _MAX_RESTARTS,
) -> Estimates:
    """Compute estimates at the best maxima found.

    Args:
        optimiser: The optimiser for the data.
        problems: The problems that were maximised.
        maxima: Their best solutions.
        is_regular: Whether each passed the tests of `regularity`.
        has_full_search: Whether each problem's probes of flat directions continue from far below its maximum.
        max_restarts: How often to restart from a higher point that the probes of flat directions find.
    """
    parameterisation = optimiser.parameterisation
    maxima = _finish_stalled_searches(optimiser, problems, maxima)
    theta = maxima.theta
    functionals = np.broadcast_to(parameterisation.functionals, (problems.size, *parameterisation.functionals.shape))
    information = decompose_information(problems, maxima)
    geometry = compute_local_geometry(information, functionals)
    probes = _probe_flat_directions(optimiser, problems, maxima, geometry, has_full_search)

    is_at_lower, is_at_upper = _resolve_ends(optimiser, problems, theta, probes.is_end_reached)
    unconstrained = np.select(
        [is_at_lower & is_at_upper, is_at_lower, is_at_upper],
        [np.nan, -np.inf, np.inf],
        parameterisation.compute_unconstrained(theta, problems.is_gamma),
    )
    variance = geometry.variance
    if parameterisation.has_baseline:
        # The scale is not linear in theta, so its variance needs the delta method.
        jacobian = parameterisation.compute_jacobian(theta, problems.is_gamma)
        variance = compute_local_geometry(information, jacobian).variance
    has_failed = ~(np.isfinite(maxima.loglik) & maxima.has_converged)
    parameter_status = _classify_estimates(unconstrained, parameterisation.table)
    parameter_status = np.where(has_failed[:, None], EstimateStatus.FAILED, parameter_status)
    parameter_status = np.where(problems.is_free, parameter_status, EstimateStatus.INTERIOR)
    estimates = Estimates(
        theta=theta,
        loglik=np.where(has_failed, np.nan, maxima.loglik),
        status=np.where(has_failed, EstimateStatus.FAILED, parameter_status.max(axis=1, initial=0)),
        unconstrained=np.where(problems.has_parameter & ~has_failed[:, None], unconstrained, np.nan),
        standard_error=np.where(problems.is_free & ~geometry.is_flat & ~has_failed[:, None], np.sqrt(variance), np.nan),
        parameter_status=parameter_status,
        information=information,
        is_regular=is_regular & ~has_failed,
    )
    if max_restarts and probes.has_improved.any():
        rows = probes.has_improved
        refit_problems = problems.take_rows(rows)
        new_maxima = optimiser.maximise_from_starts(refit_problems, probes.theta[rows])
        refits = compute_estimates(optimiser, refit_problems, new_maxima, max_restarts=max_restarts - 1)
        put_rows(estimates, rows, refits)
    return estimates


def compute_natural_estimates(optimiser: BatchOptimiser, estimates: Estimates) -> tuple[np.ndarray, np.ndarray]:
    """Return the estimates and their delta-method standard errors on the natural scale, shape (problem, parameter)."""
    parameterisation = optimiser.parameterisation
    values = parameterisation.to_natural_scale(estimates.unconstrained)
    return values, estimates.standard_error * parameterisation.compute_natural_slope(values)


def _finish_stalled_searches(
    optimiser: BatchOptimiser, problems: ConstrainedProblems, maxima: Solution[np.ndarray]
) -> Solution[np.ndarray]:
    """Return a copy of `maxima` in which those that did not converge are continued."""
    maxima = jax.tree.map(np.copy, maxima)
    for solver in _CONTINUATION_SOLVERS:
        is_stalled = ~maxima.has_converged & np.isfinite(maxima.loglik)
        if is_stalled.any():
            solutions = optimiser.maximise_from_starts(problems.take_rows(is_stalled), maxima.theta[is_stalled], solver)
            put_rows(maxima, is_stalled, solutions)
    return maxima


def _probe_flat_directions(
    optimiser: BatchOptimiser,
    problems: ConstrainedProblems,
    maxima: Solution[np.ndarray],
    geometry: LocalGeometry,
    has_full_search: np.ndarray | bool,
) -> _ProbeResult:
    """Find the ends of each flat parameter's range at which the likelihood attains its maximum.

    An end is reached if theta is already beyond INFINITE_DISTANCE on that side, or if the profile at that distance is
    as high as the maximum.
    """
    sides = np.array(SIDES)
    is_flat = (geometry.is_flat & problems.is_free & np.isfinite(maxima.loglik)[:, None])[..., None]
    is_end_reached = is_flat & (geometry.flat_direction_offset[..., None] * sides > INFINITE_DISTANCE)
    has_improved = np.zeros(problems.size, bool)
    theta = maxima.theta.copy()
    problem_index, parameter_index, side_index = np.nonzero(is_flat & ~is_end_reached)
    if len(problem_index):
        probed = (problem_index, parameter_index)
        distance = sides[side_index] * INFINITE_DISTANCE - geometry.flat_direction_offset[probed]
        shift = distance * geometry.step_scale[probed]
        starts = theta[problem_index] + shift[:, None] * geometry.tangent[probed]
        functional = optimiser.parameterisation.functionals[parameter_index]
        constrained = add_equality_constraint(
            problems.take_rows(problem_index), functional, dot_rows(starts, functional)
        )
        max_loglik = maxima.loglik[problem_index]
        is_optional = ~np.broadcast_to(has_full_search, problems.size)[problem_index]
        probes = _run_probes(optimiser, constrained, starts, max_loglik, is_optional)
        is_end_reached[problem_index, parameter_index, side_index] = probes.loglik > max_loglik - PLATEAU_TOLERANCE
        for row in reversed(np.flatnonzero(probes.loglik > max_loglik + _MIN_PROBE_IMPROVEMENT)):
            has_improved[problem_index[row]] = True
            theta[problem_index[row]] = probes.theta[row]
    return _ProbeResult(is_end_reached=is_end_reached, has_improved=has_improved, theta=theta)


def _run_probes(
    optimiser: BatchOptimiser,
    problems: ConstrainedProblems,
    starts: np.ndarray,
    max_loglik: np.ndarray,
    is_optional: np.ndarray,
) -> Solution[np.ndarray]:
    """Maximise each problem from its start. An optional one is only evaluated if it starts far below `max_loglik`."""
    goal = build_maximum_goal(problems, max_loglik - PLATEAU_TOLERANCE)
    first_goal = goal._replace(max_iterations=np.where(is_optional, np.int32(1), goal.max_iterations))
    probes = optimiser.search(problems, build_plain_starts(starts), first_goal)
    rows = np.flatnonzero(is_optional & ~probes.has_converged & (probes.loglik > max_loglik - _MAX_PROBE_DEFICIT))
    if len(rows):
        put_rows(probes, rows, optimiser.search(problems, build_plain_starts(starts[rows], rows), goal))
    return probes


def _resolve_ends(
    optimiser: BatchOptimiser, problems: ConstrainedProblems, theta: np.ndarray, is_end_reached: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each parameter is at its lower end, and whether it is at its upper end.

    The coefficients of a route whose weight has vanished are unidentified, and so is s at covariates of 0, which then
    reaches both ends. That s is nevertheless 0 or infinite for every actual individual, and is reported as such.
    """
    parameterisation = optimiser.parameterisation
    table = parameterisation.table
    is_at_lower = is_end_reached[..., 0]
    is_at_upper = is_end_reached[..., 1]

    # Unconstrained values at the mean of the covariates. That of the scale is only proportional to it.
    central_value = np.zeros(is_at_lower.shape)
    asocial_log_weight = theta[:, ASOCIAL_ROUTE]
    central_value[:, table.s_slice] = theta[:, parameterisation.theta_social_routes] - asocial_log_weight[:, None]
    if table.has_baseline:
        central_value[:, table.scale_index] = -asocial_log_weight

    central_value *= is_at_lower & is_at_upper
    if central_value[:, table.s_slice].any():
        has_exposure = optimiser.statistics.has_exposure[problems.replicate_index]
        central_value[:, table.s_slice] *= has_exposure[:, parameterisation.theta_social_routes]
    return is_at_lower & (central_value < INFINITE_DISTANCE), is_at_upper & (central_value > -INFINITE_DISTANCE)


def _classify_estimates(unconstrained: np.ndarray, table: ParameterTable) -> np.ndarray:
    is_end_finite = np.isfinite(np.where(unconstrained < 0, *table.ranges.T))
    is_coefficient = np.array([spec.is_coefficient for spec in table], bool)
    conditions = {
        EstimateStatus.NOT_IDENTIFIED: np.isnan(unconstrained),
        EstimateStatus.BOUNDARY: is_end_finite & np.isinf(unconstrained),
        EstimateStatus.UNBOUNDED: np.isinf(unconstrained),
        EstimateStatus.DEGENERATE: is_coefficient & (abs(unconstrained) > DEGENERATE_COEFFICIENT),
    }
    return np.select(list(conditions.values()), list(conditions), EstimateStatus.INTERIOR)
