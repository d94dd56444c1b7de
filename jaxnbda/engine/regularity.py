"""The tests that select, after a fast first pass, the fits and limits that need the full search.

A likelihood that is nearly quadratic and narrow seldom has another local maximum nearby, let alone a higher one.
experiments/screening.py measures how often a fit that passes these tests would change under the full search.
"""

from __future__ import annotations

import numpy as np

from jaxnbda.core.inference.problems import Solution
from jaxnbda.engine.constraints import ConstrainedProblems
from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.engine.starts import has_free_coefficient

# A single study with at most this many events always gets the full search, which then costs little. So does a
# replicate with `social` coefficients, whose maxima the tests too often miss. With random effects, neither does.
LARGE_SAMPLE_EVENT_COUNT = 100
# A local maximum competes with the best one if its log-likelihood is within this distance.
COMPETING_MODE_GAP = 10.0
# Bounds on a regular fit's standardised coefficients and their standard errors.
MAX_REGULAR_COEFFICIENT = 3.0
MAX_REGULAR_STANDARD_ERROR = 1.0
# The curvature along a route's log weight vanishes with the route's share of the total rate.
VANISHED_ROUTE_CURVATURE = 0.01

# Added to the information, so that it can be inverted where a route has vanished.
_RIDGE = 1e-4


def is_screened(optimiser: BatchOptimiser, problems: ConstrainedProblems) -> np.ndarray:
    """Return whether each problem skips the full search if it is regular."""
    event_count = optimiser.statistics.event_count
    parameterisation = optimiser.parameterisation
    is_batch = len(event_count) > 1
    has_social_coefficient = has_free_coefficient(parameterisation, problems, ["social"])
    is_large_sample = event_count[problems.replicate_index] > LARGE_SAMPLE_EVENT_COUNT
    return is_large_sample | (is_batch & ~has_social_coefficient) | bool(parameterisation.groupings)


def is_regular_maximum(
    optimiser: BatchOptimiser, problems: ConstrainedProblems, maxima: Solution[np.ndarray]
) -> np.ndarray:
    """Return whether the best maximum from each problem's deterministic starts needs no further starts."""
    is_regular = is_screened(optimiser, problems) & maxima.has_converged
    is_regular &= maxima.runner_up_score < maxima.score - COMPETING_MODE_GAP
    parameterisation = optimiser.parameterisation
    coefficients = parameterisation.theta_coefficients
    projector = problems.projector[is_regular]
    identity = np.eye(parameterisation.theta_size)
    information = (1 + _RIDGE) * identity - projector - projector @ maxima.hessian[is_regular] @ projector
    variance = np.einsum("pij,pji->pi", np.linalg.inv(information), projector)[:, coefficients]
    is_narrow = abs(variance) < MAX_REGULAR_STANDARD_ERROR**2
    is_moderate = abs(maxima.theta[is_regular, coefficients]) < MAX_REGULAR_COEFFICIENT
    is_regular[is_regular] = (is_narrow & is_moderate).all(axis=1)
    return is_regular


def has_vanished_route(problems: ConstrainedProblems, solutions: Solution[np.ndarray]) -> np.ndarray:
    """Return whether a route has so little weight that the search could not tell if more would raise the likelihood."""
    is_active = problems.is_route_active
    curvature = abs(solutions.hessian.diagonal(axis1=1, axis2=2))[:, : is_active.shape[1]]
    return (is_active & (curvature < VANISHED_ROUTE_CURVATURE)).any(axis=1) & (is_active.sum(axis=1) > 1)


def is_regular_limit(optimiser: BatchOptimiser, limits: Solution[np.ndarray], has_limit: np.ndarray) -> np.ndarray:
    """Return whether each limit of a regular fit, found from the Wald limit, needs no further starts."""
    coefficients = limits.theta[:, optimiser.parameterisation.theta_coefficients]
    return has_limit & (abs(coefficients) < MAX_REGULAR_COEFFICIENT).all(axis=1)
