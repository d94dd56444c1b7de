"""The tables of a fit. Every `inference` here has one replicate: the observed diffusions."""

from __future__ import annotations

import numpy as np
import pandas as pd

from jaxnbda.analyses.rate_ratios import compute_rate_ratios
from jaxnbda.core.numerics.criteria import compute_aicc
from jaxnbda.engine import attribution
from jaxnbda.engine.estimates import compute_natural_estimates, format_status
from jaxnbda.engine.fitter import Inference, has_asocial_test
from jaxnbda.engine.intercept_estimates import estimate_random_intercepts
from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.engine.profiles import ProfileLimitStatus
from jaxnbda.engine.statistics import compute_chi_squared_p_value
from jaxnbda.specification.model import Model

# The order of the `side` axis of confidence limits.
SIDES = ("lower", "upper")
# The columns of `event_shares` for one network term.
EXPOSURE_COLUMN = "exposure:{}"
NAIVE_EXPOSURE_COLUMN = "naive_exposure:{}"


def build_summary_table(optimiser: BatchOptimiser, inference: Inference, model: Model) -> pd.DataFrame:
    """Build `Fit.fit`, without the simulated p-value."""
    event_count = int(optimiser.statistics.event_count[0])
    parameter_count = inference.problems.is_free.sum(axis=1)
    loglik = inference.estimates.loglik
    null_loglik = inference.null_estimates.loglik
    p_value = compute_chi_squared_p_value(inference.statistic, inference.df) if has_asocial_test(model) else np.nan
    return pd.DataFrame(
        {
            "loglik": loglik,
            "aicc": compute_aicc(loglik, parameter_count, event_count),
            "events": event_count,
            "parameters": parameter_count,
            "asocial_loglik": null_loglik,
            "asocial_aicc": compute_aicc(null_loglik, parameter_count - inference.df, event_count),
            "df": inference.df,
            "p_value": p_value,
            "status": format_status(inference.estimates.status),
        }
    )


def build_estimate_table(optimiser: BatchOptimiser, inference: Inference) -> pd.DataFrame:
    """Build `Fit.parameters`. It has the columns `lower_status` and `upper_status` only if there are limits."""
    parameterisation = optimiser.parameterisation
    values, standard_errors = compute_natural_estimates(optimiser, inference.estimates)
    columns = {
        "parameter": np.array(parameterisation.table.names, object),
        "estimate": values[0],
        "se": standard_errors[0],
        "lower": np.full(len(parameterisation.table), np.nan),
        "upper": np.full(len(parameterisation.table), np.nan),
        "status": format_status(inference.estimates.parameter_status[0]),
    }
    limits = inference.limits
    if limits is not None:
        for side_index, side in enumerate(SIDES):
            columns[side] = parameterisation.to_natural_scale(limits.unconstrained[0, :, side_index])
            columns[f"{side}_status"] = format_status(limits.status[0, :, side_index], ProfileLimitStatus)
    columns |= compute_rate_ratios(columns)
    return pd.DataFrame({name: values[inference.problems.is_free[0]] for name, values in columns.items()})


def compute_route_probabilities(optimiser: BatchOptimiser, inference: Inference) -> np.ndarray:
    """Return an array of shape (point, route, event), for the estimate and then for any limits of each s."""
    theta = inference.estimates.theta
    if inference.limits is not None:
        theta = np.vstack([theta, *inference.limits.theta[0, optimiser.parameterisation.table.s_slice]])
    return optimiser.compute_route_probabilities(inference.problems.take_rows(np.zeros(len(theta), int)), theta)


def build_social_share_table(
    optimiser: BatchOptimiser, inference: Inference, route_probabilities: np.ndarray, level: float
) -> pd.DataFrame:
    """Build `Fit.social_share`, with confidence limits at `level` if `inference` has limits."""
    parameterisation = optimiser.parameterisation
    s_slice = parameterisation.table.s_slice
    network_count = len(parameterisation.table.networks)
    limits_shape = (network_count, len(SIDES))
    shares, shares_all_events = attribution.summarise_route_probabilities(optimiser, route_probabilities)
    share_limits = np.full(limits_shape, np.nan)
    share_at_s_limit = np.full(limits_shape, np.nan)
    has_s_limit = np.zeros(limits_shape, bool)
    if inference.limits is not None:
        share_limits = attribution.find_share_limits(optimiser, inference, level)
        has_s_limit = ~np.isnan(inference.limits.unconstrained[0, s_slice])
        network_index = np.arange(network_count)
        own_shares = shares[1:].reshape(*limits_shape, network_count)[network_index, :, network_index]
        share_at_s_limit[has_s_limit] = own_shares[has_s_limit]
    columns = {
        "share": shares[0],
        "lower": share_limits[:, 0],
        "upper": share_limits[:, 1],
        "share_all_events": shares_all_events[0],
        "share_own_diffusions": attribution.rescale_to_own_diffusions(parameterisation, shares[0]),
        "share_at_lower_s": share_at_s_limit[:, 0],
        "share_at_upper_s": share_at_s_limit[:, 1],
    }
    # The share of an unidentified s depends on where the optimiser stopped. Only its lower limit, 0, is known.
    is_arbitrary = _is_s_unidentified(optimiser, inference) & (shares_all_events[0] != 0)
    columns = {name: np.where(is_arbitrary, np.nan, values) for name, values in columns.items()}
    for name in ("lower", "share_at_lower_s"):
        columns[name][is_arbitrary & has_s_limit[:, 0]] = 0
    return pd.DataFrame({"parameter": np.array(parameterisation.table.names[s_slice], object), **columns})


def build_event_share_table(
    optimiser: BatchOptimiser, inference: Inference, route_probabilities: np.ndarray
) -> pd.DataFrame:
    """Build `Fit.event_shares`, with the events in the order of the likelihood."""
    parameterisation = optimiser.parameterisation
    parameters = parameterisation.table
    # The event of each individual of all diffusions, which is negative for an individual without one.
    event_of_individual = np.hstack(optimiser.statistics.event_index)[0]
    learner_indices = np.flatnonzero(event_of_individual >= 0)
    learner_indices = learner_indices[np.argsort(event_of_individual[learner_indices])]
    event_indices = event_of_individual[learner_indices]

    # These arrays have shape (route, event). Route 0 is asocial learning.
    probabilities = route_probabilities[0][:, event_indices]
    is_arbitrary = _is_s_unidentified(optimiser, inference) @ probabilities[1:] > 0
    probabilities[:, is_arbitrary | np.isnan(inference.estimates.loglik)] = np.nan
    exposures = attribution.compute_event_exposures(optimiser.statistics)[:, 0]
    learner_exposure, naive_exposure = exposures[..., event_indices] * parameterisation.exposure_units[:, None]

    diffusions = parameterisation.study.diffusions
    diffusion_names = np.array([diffusion.name for diffusion in diffusions for _ in diffusion.ids])
    ids = np.array([individual_id for diffusion in diffusions for individual_id in diffusion.ids], object)
    acquisition_times = np.concatenate([diffusion.acquisition_time for diffusion in diffusions])
    columns = {
        "diffusion": diffusion_names[learner_indices],
        "id": ids[learner_indices],
        "at": acquisition_times[learner_indices],
        "asocial": probabilities[0],
    }
    columns.update(zip(parameters.names[parameters.s_slice], probabilities[1:], strict=True))
    columns.update(zip(map(EXPOSURE_COLUMN.format, parameters.networks), learner_exposure[1:], strict=True))
    columns.update(zip(map(NAIVE_EXPOSURE_COLUMN.format, parameters.networks), naive_exposure[1:], strict=True))
    return pd.DataFrame(columns)


def build_intercept_table(optimiser: BatchOptimiser, inference: Inference) -> pd.DataFrame | None:
    """Build `Fit.random_effects`, or return None for a model without them."""
    groupings = optimiser.parameterisation.groupings
    if not groupings:
        return None
    estimate, se = estimate_random_intercepts(optimiser, inference)
    return pd.DataFrame(
        {
            "term": [grouping.name for grouping in groupings for _ in grouping.levels],
            "level": [level for grouping in groupings for level in grouping.levels],
            "estimate": estimate,
            "se": se,
        }
    )


def _is_s_unidentified(optimiser: BatchOptimiser, inference: Inference) -> np.ndarray:
    """Return whether each s has no estimate, shape (network,)."""
    return np.isnan(inference.estimates.unconstrained[0, optimiser.parameterisation.table.s_slice])
