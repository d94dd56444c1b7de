"""The proportion of events that came through each network (%ST), and the exposure of each learner.

An event is *eligible* if an individual of its diffusion was already informed, so that it could have been social.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.engine.constraints import ConstrainedProblems
from jaxnbda.engine.fitter import Inference
from jaxnbda.engine.function_limits import START_COUNT, find_function_limits
from jaxnbda.engine.optimiser import BatchOptimiser, Statistics
from jaxnbda.engine.parameterisation import ASOCIAL_ROUTE, Parameterisation
from jaxnbda.engine.statistics import compute_loglik_threshold
from jaxnbda.engine.steps import round_to_period
from jaxnbda.specification.event_order import resolve_diffusion
from jaxnbda.specification.model import HOMOGENEOUS
from jaxnbda.specification.parameters import split_network_term

# A share this close to 0 or 1 is the numerical residue of an s that is 0 or infinite.
SHARE_TOLERANCE = 1e-7


def compute_social_shares(optimiser: BatchOptimiser, problems: ConstrainedProblems, theta: np.ndarray) -> np.ndarray:
    """Return the expected proportion of events that came through each network.

    Args:
        optimiser: Holds the observed study.
        problems: The models.
        theta: Their parameters, shape (problem, parameter).

    Returns:
        The proportions of the eligible events and of all events, shape (2, problem, network).
    """
    return summarise_route_probabilities(optimiser, optimiser.compute_route_probabilities(problems, theta))


def summarise_route_probabilities(optimiser: BatchOptimiser, probabilities: np.ndarray) -> np.ndarray:
    """Return the result of `compute_social_shares` from `probabilities`, shape (problem, route, event)."""
    social_counts = _count_social_events(optimiser, probabilities)
    eligible_count = count_eligible_events(optimiser.parameterisation).sum()
    event_count = optimiser.statistics.event_count[0]
    shares = np.stack([social_counts / (count or np.nan) for count in (eligible_count, event_count)])
    return np.where(abs(shares - shares.round()) < SHARE_TOLERANCE, shares.round(), shares)


def rescale_to_own_diffusions(parameterisation: Parameterisation, shares: np.ndarray) -> np.ndarray:
    """Convert `shares`, shape (network,), to proportions within the diffusions in which each network has edges."""
    diffusions = parameterisation.study.diffusions
    eligible_counts = count_eligible_events(parameterisation)
    network_counts = np.array(
        [
            eligible_counts @ [_has_edges(diffusion, term) for diffusion in diffusions]
            for term in parameterisation.networks
        ]
    )
    return shares * (eligible_counts.sum() / np.where(network_counts > 0, network_counts, np.nan))


def find_share_limits(optimiser: BatchOptimiser, inference: Inference, level: float) -> np.ndarray:
    """Find the profile-likelihood confidence limits of each share of the eligible events.

    Args:
        optimiser: Holds the observed study.
        inference: The fit of one model, with the limits of its parameters.
        level: The confidence level.

    Returns:
        The lower and upper limits, shape (network, 2).
    """
    assert inference.limits is not None
    parameterisation = optimiser.parameterisation
    threshold = inference.estimates.loglik[0] - compute_loglik_threshold(level)
    eligible_count = count_eligible_events(parameterisation).sum() or np.nan
    # A share that depends only on one s increases with it, so the limits of s are the best starting points.
    is_monotonic = len(parameterisation.networks) == 1 and set(parameterisation.coefficient_roles) <= {"multiplicative"}
    is_monotonic &= not parameterisation.rules.bounds
    start_count = 1 if is_monotonic or inference.estimates.is_regular[0] else START_COUNT
    has_limit = ~np.isnan(inference.limits.unconstrained[0])
    if is_monotonic and has_limit[parameterisation.table.s_slice].all():
        has_limit[parameterisation.table.s_slice.stop :] = False
    limit_points = inference.limits.theta[0][has_limit]
    candidates = np.vstack([inference.estimates.theta, inference.null_estimates.theta, limit_points])

    def compute_share(network_index: int, theta: np.ndarray) -> np.ndarray:
        problems = inference.problems.take_rows(np.zeros(len(theta), int))
        probabilities = optimiser.compute_route_probabilities(problems, theta)
        return _count_social_events(optimiser, probabilities)[:, network_index] / eligible_count

    limits = [
        find_function_limits(
            optimiser, inference.problems, partial(compute_share, index), (0, 1), candidates, threshold, start_count
        )
        for index in range(len(parameterisation.networks))
    ]
    return np.array(limits, float).reshape(-1, 2)


def compute_event_exposures(statistics: Statistics) -> np.ndarray:
    """Return the exposure of each learner and the mean of its risk set, shape (2, replicate, route, event).

    Both are in `exposure_units`, at the first step of the event at which the learner was at risk.
    """
    learner_exposure, total_exposure = statistics.sum_event_exposures()
    # The asocial exposure is 1 for an individual and 0 for padding, so its sum is the size of the risk set.
    return np.stack([learner_exposure, total_exposure / np.maximum(total_exposure[:, [ASOCIAL_ROUTE]], 1)])


def _count_social_events(optimiser: BatchOptimiser, probabilities: np.ndarray) -> np.ndarray:
    """Return the expected number of events that came through each network, shape (problem, network)."""
    event_index = np.hstack(optimiser.statistics.event_index)[0]
    return probabilities[:, optimiser.parameterisation.theta_social_routes, event_index[event_index >= 0]].sum(axis=2)


def count_eligible_events(parameterisation: Parameterisation) -> np.ndarray:
    """Return the number of eligible events, shape (diffusion,)."""
    is_oada = not parameterisation.has_baseline
    counts = []
    for observed in parameterisation.study.diffusions:
        diffusion = resolve_diffusion(observed, parameterisation.first_model)
        acquisition_time = round_to_period(diffusion.acquisition_time, diffusion.get_periods(parameterisation.method))
        tie_order = diffusion.tie_order if is_oada else np.zeros_like(diffusion.tie_order)
        is_earliest = acquisition_time == acquisition_time.min()
        innovation_count = int(diffusion.is_event[is_earliest & (tie_order == tie_order[is_earliest].min())].sum())
        if is_oada and parameterisation.ties == "unordered":
            # All but one member of an unordered tie learned after another member.
            innovation_count = min(innovation_count, 1)
        counts.append(diffusion.is_event.sum() - innovation_count)
    return np.array(counts)


def _has_edges(diffusion: Diffusion, term: str) -> bool:
    return any(
        any(matrix.nnz for _, matrix in diffusion.networks[name]) if name in diffusion.networks else name == HOMOGENEOUS
        for name in split_network_term(term)
    )
