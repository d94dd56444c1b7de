"""Profile-likelihood confidence limits of any smooth function of the parameters.

The limits are the function's least and greatest values over the confidence region: all parameters whose
log-likelihood reaches a threshold. They are found by sequential quadratic programming (SciPy's SLSQP), which calls
only programs that the fit has already compiled.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from jaxnbda.core.inference.problems import Solution
from jaxnbda.engine.constraints import ConstrainedProblems
from jaxnbda.engine.optimiser import BatchOptimiser

# From theta (point, theta) to values (point,).
ParameterFunction = Callable[[np.ndarray], np.ndarray]

# A point counts as inside the region if its log-likelihood is at most this far below the threshold.
LOGLIK_TOLERANCE = 5e-4
START_COUNT = 3
# Along a direction with less curvature than this, such as a ray to infinity, the step unit stops growing.
_MIN_CURVATURE = 0.1
# In step units, which are about one standard error.
_DIFFERENCE_STEP = 1e-6
_MAX_DISTANCE = 100.0
# The objective is the function in units of this proportion of its range, a typical standard error.
_OBJECTIVE_UNIT = 0.1
# A limit within this proportion of the range from one of its ends is that end, reached at infinite theta.
_END_TOLERANCE = 1e-5
_SLSQP_OPTIONS = {"maxiter": 60, "ftol": 1e-6}


def find_function_limits(
    optimiser: BatchOptimiser,
    problem: ConstrainedProblems,
    function: ParameterFunction,
    value_range: tuple[float, float],
    candidates: np.ndarray,
    threshold: float,
    start_count: int = START_COUNT,
) -> tuple[float, float]:
    """Find the least and greatest value of `function` where the log-likelihood is at least `threshold`.

    Args:
        optimiser: The optimiser for the data.
        problem: One model, with its fixed parameters.
        function: A smooth function of theta, evaluated at a batch of points.
        value_range: Its finite infimum and supremum over all theta.
        candidates: (point, theta) starting points, of which the most extreme inside the region are used. The
            region can be unbounded or disconnected, so they should include the maximum and each parameter's limits.
        threshold: The log-likelihood on the boundary of the region.
        start_count: The number of candidates from which each limit is sought.

    Returns:
        The lower and upper limit, each attained inside the region. Both are NaN if no candidate is inside it.
    """
    solutions = _evaluate_loglik(optimiser, problem, candidates)
    is_inside = solutions.loglik >= threshold - LOGLIK_TOLERANCE
    points = solutions.theta[is_inside]
    hessians = solutions.hessian[is_inside]
    if not len(points) or np.isnan(values := function(points)).any():
        return np.nan, np.nan
    _, distinct_indices = np.unique(points, axis=0, return_index=True)
    width = value_range[1] - value_range[0]
    limits = []
    for sign, end in zip((1, -1), value_range, strict=True):

        def compute_distance(theta: np.ndarray, sign: int = sign, end: float = end) -> np.ndarray:
            return sign * (function(theta) - end) / width

        distance = float(np.min(sign * (values - end) / width))
        for index in distinct_indices[np.argsort(sign * values[distinct_indices], kind="stable")[:start_count]]:
            if distance > _END_TOLERANCE:
                local_minimum = _minimise_in_region(
                    optimiser, problem, compute_distance, points[index], hessians[index], threshold
                )
                distance = min(distance, local_minimum)
        limits.append(end + sign * width * distance if distance > _END_TOLERANCE else end)
    return limits[0], limits[1]


def _evaluate_loglik(
    optimiser: BatchOptimiser, problem: ConstrainedProblems, theta: np.ndarray
) -> Solution[np.ndarray]:
    """Evaluate the log-likelihood and its derivatives at each point, as an optimisation with no free direction."""
    problems = problem.take_rows(np.zeros(len(theta), int))
    return optimiser.maximise_from_starts(problems._replace(projector=np.zeros_like(problems.projector)), theta)


def _minimise_in_region(
    optimiser: BatchOptimiser,
    problem: ConstrainedProblems,
    objective: ParameterFunction,
    start: np.ndarray,
    hessian: np.ndarray,
    threshold: float,
) -> float:
    """Return the least `objective` at any iterate inside the region, which is valid even if SLSQP does not converge."""
    parameterisation = optimiser.parameterisation
    eigenvalues, eigenvectors = np.linalg.eigh(problem.projector[0])
    free_axes = eigenvectors[:, eigenvalues > 0.5]
    if not free_axes.size:
        return np.inf
    curvature, hessian_axes = np.linalg.eigh(free_axes.T @ np.nan_to_num(hessian, posinf=0, neginf=0) @ free_axes)
    basis = (free_axes @ hessian_axes / np.sqrt(np.maximum(abs(curvature), _MIN_CURVATURE))).T
    offsets = _DIFFERENCE_STEP * np.eye(len(basis) + 1, len(basis), k=-1)
    min_objective = np.inf

    def compute_theta(steps: np.ndarray) -> np.ndarray:
        theta = start + steps @ basis
        if np.isfinite(problem.fixed_log_scale[0]):
            # With a fixed scale, the kernel's gradient assumes that all log weights vary with the shape.
            log_intercept = parameterisation.compute_log_intercept(problem.fixed_log_scale, theta, problem.is_gamma)
            theta += np.outer(
                log_intercept - theta @ parameterisation.intercept_design, parameterisation.route_indicator
            )
        return theta

    @functools.lru_cache(maxsize=1)
    def evaluate_step(*step: float) -> tuple[float, np.ndarray, float, np.ndarray]:
        """Return the objective and its gradient, then the constraint and its gradient."""
        nonlocal min_objective
        theta = compute_theta(np.array(step) + offsets)
        values = objective(theta)
        solutions = _evaluate_loglik(optimiser, problem, theta[:1])
        slack = solutions.loglik[0] - threshold
        if slack >= -LOGLIK_TOLERANCE:
            min_objective = np.fmin(min_objective, values[0])
        gradient = (values[1:] - values[0]) / _DIFFERENCE_STEP
        return values[0] / _OBJECTIVE_UNIT, gradient / _OBJECTIVE_UNIT, slack, basis @ solutions.gradient[0]

    with np.errstate(all="ignore"):
        result = minimize(
            lambda step: evaluate_step(*step)[0],
            np.zeros(len(basis)),
            jac=lambda step: evaluate_step(*step)[1],
            method="SLSQP",
            bounds=[(-_MAX_DISTANCE, _MAX_DISTANCE)] * len(basis),
            constraints={
                "type": "ineq",
                "fun": lambda step: evaluate_step(*step)[2],
                "jac": lambda step: evaluate_step(*step)[3],
            },
            options=_SLSQP_OPTIONS,
        )
    # An earlier iterate can be lower than the solution merely because it uses LOGLIK_TOLERANCE.
    solution_objective = result.fun * _OBJECTIVE_UNIT
    is_solved = result.success and solution_objective < min_objective + LOGLIK_TOLERANCE
    return float(solution_objective if is_solved else min_objective)
