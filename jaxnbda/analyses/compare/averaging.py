"""Akaike weights, and model-averaged estimates and confidence limits. docs/methods.md gives the formulae."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from jaxnbda.engine.averaged_limits import find_averaged_limits
from jaxnbda.engine.constraints import build_free_matrix, build_problems
from jaxnbda.engine.estimates import Estimates
from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.profile_targets import ProfileMembers, build_targets
from jaxnbda.runtime import take_rows
from jaxnbda.specification.model import Model

# A model with no more weight than this cannot change a reported digit of a limit.
NEGLIGIBLE_WEIGHT = 1e-7
# The maximum number of models that are profiled for one parameter.
MAX_PROFILED_MODELS = 200


class AveragedEstimate(NamedTuple):
    """One parameter, averaged over a model set. The fields are columns of `Comparison.averaged`."""

    support: float = np.nan  # the weight of the models that have the parameter
    estimate: float = np.nan  # the weighted mean
    median: float = np.nan
    se: float = np.nan  # the unconditional standard error
    se_weight: float = np.nan  # the weight of the models that contribute to `se`


class ModelValues(NamedTuple):
    """One parameter in each model of a set. The fields are arguments of `average_parameter`."""

    has_parameter: np.ndarray
    value: np.ndarray
    standard_error: np.ndarray  # 0 where the parameter is absent or fixed


def compute_akaike_weights(aicc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each model's difference from the lowest AICc, and its Akaike weight.

    Both are NaN where `aicc` is NaN, and everywhere if no AICc is finite.
    """
    with np.errstate(invalid="ignore"):
        delta_aicc = aicc - np.fmin.reduce(aicc)
    relative_likelihood = np.exp(-delta_aicc / 2)
    return delta_aicc, relative_likelihood / (np.nansum(relative_likelihood) or np.nan)


def build_weight_columns(aicc: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns of `Comparison.models` that depend on the other models of the set."""
    delta_aicc, weight = compute_akaike_weights(aicc)
    with np.errstate(over="ignore"):
        return {"delta_aicc": delta_aicc, "weight": weight, "evidence_ratio": np.exp(delta_aicc / 2)}


def average_parameter(
    weight: np.ndarray, has_parameter: np.ndarray, value: np.ndarray, standard_error: np.ndarray
) -> AveragedEstimate:
    """Average one parameter over a model set (Burnham & Anderson 2002). All arguments have shape (model,).

    Args:
        weight: The Akaike weights, 0 for a failed fit.
        has_parameter: Whether the model has the parameter.
        value: The estimates. NaN, for a parameter that is absent or not identified, counts as 0.
        standard_error: Their standard errors. A model that has the parameter but no finite standard error is left
            out of the unconditional standard error.
    """
    has_weight = weight > 0
    if not has_weight.any():
        return AveragedEstimate()
    weight = weight[has_weight]
    has_parameter = has_parameter[has_weight]
    value = np.where(np.isnan(value), 0, value)[has_weight]
    standard_error = np.where(has_parameter, standard_error[has_weight], 0)

    has_se = np.isfinite(standard_error)
    se_weight = weight[has_se].sum()
    with np.errstate(invalid="ignore", over="ignore"):
        mean = weight @ value
        rescaled_weight = weight[has_se] / se_weight
        centre = mean if np.isfinite(mean) else rescaled_weight @ value[has_se]
        variance = rescaled_weight @ (standard_error[has_se] ** 2 + (value[has_se] - centre) ** 2)
    order = np.argsort(value)
    return AveragedEstimate(
        support=weight[has_parameter].sum(),
        estimate=mean,
        median=value[order][np.argmax(weight[order].cumsum() > 0.5)],
        se=np.sqrt(variance) if (has_se & has_parameter).any() else np.nan,
        se_weight=se_weight,
    )


def average_where_estimated(
    weight: np.ndarray, has_parameter: np.ndarray, value: np.ndarray, standard_error: np.ndarray
) -> AveragedEstimate:
    """Average as `average_parameter` does, but over only the models with a value. No value of a rule means "absent"."""
    conditional_weight = np.where(np.isnan(value), 0, weight)
    conditional_weight /= conditional_weight.sum() or 1
    average = average_parameter(conditional_weight, has_parameter, value, standard_error)
    return average._replace(support=weight @ has_parameter if weight.any() else np.nan)


def subsample_models(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Select at most `MAX_PROFILED_MODELS` models to represent all those whose `weight` is not negligible.

    If there are more, half are the models with most weight. The others are a systematic sample of the rest, with
    probability proportional to weight, and share the weight of the rest equally.

    Returns:
        The indices of the models, which can repeat, and their weights.
    """
    order = np.argsort(-weight, kind="stable")
    order = order[weight[order] > NEGLIGIBLE_WEIGHT]
    if len(order) <= MAX_PROFILED_MODELS:
        return order, weight[order]
    head, tail = np.split(order, [MAX_PROFILED_MODELS // 2])
    sample_size = MAX_PROFILED_MODELS - len(head)
    cumulative_weight = weight[tail].cumsum()
    tail_weight = cumulative_weight[-1]
    quantiles = (np.arange(sample_size) + 0.5) / sample_size
    sample = tail[np.searchsorted(cumulative_weight, quantiles * tail_weight)]
    sample_weight = np.full(sample_size, tail_weight / sample_size)
    return np.concatenate([head, sample]), np.concatenate([weight[head], sample_weight])


def find_conditional_limits(
    optimiser: BatchOptimiser,
    models: Sequence[Model],
    estimates: Estimates,
    aicc: np.ndarray,
    parameter_indices: np.ndarray,
) -> np.ndarray:
    """Find each parameter's tail-area confidence limits, averaged over only the models that estimate it.

    The critical value is a quantile of t on events - K - 1 degrees of freedom, K being the parameter count of the best
    of those models. Its AICc is finite exactly if that is at least 1. Otherwise the interval is the whole range.

    Args:
        optimiser: The optimiser of the model set.
        models: The model set.
        estimates: The maximum of each model.
        aicc: The AICc, NaN for a failed fit, shape (model,).
        parameter_indices: Indices into the parameter table.

    Returns:
        The lower and upper limit on the natural scale, shape (parameter, 2). NaN if every such model failed.
    """
    parameterisation = optimiser.parameterisation
    is_free = build_free_matrix(parameterisation, models)
    conditional_aicc = np.where(is_free[:, parameter_indices].T, aicc, np.nan)  # (parameter, model)
    limits = np.where(np.isinf(conditional_aicc).any(axis=1, keepdims=True), [-np.inf, np.inf], np.nan)
    has_weights = np.isfinite(conditional_aicc).any(axis=1)
    if has_weights.any():
        # Each parameter has two targets: its lower and its upper limit.
        target_parameter = parameter_indices[has_weights].repeat(2)
        target_aicc = conditional_aicc[has_weights].repeat(2, axis=0)
        target_side = np.resize([-1.0, 1.0], len(target_parameter))
        best_parameter_count = is_free[np.nanargmin(target_aicc, axis=1)].sum(axis=1)
        degrees_of_freedom = optimiser.statistics.event_count[0] - best_parameter_count - 1
        critical_value = stdtrit(degrees_of_freedom, (1 + models[0].level) / 2)
        targets = build_targets(optimiser, target_parameter, target_side, critical_value)
        members = _build_members(parameterisation, models, estimates, target_parameter, target_aicc)
        limits[has_weights] = find_averaged_limits(optimiser, targets, members).reshape(-1, 2)
    # Adding 0.0 converts -0.0 to 0.0.
    return parameterisation.to_natural_scale(limits, parameter_indices[:, None]) + 0.0


def _build_members(
    parameterisation: Parameterisation,
    models: Sequence[Model],
    estimates: Estimates,
    target_parameter: np.ndarray,
    target_aicc: np.ndarray,
) -> ProfileMembers:
    """Select and weight the models of each target. `target_aicc` (target, model) is NaN for a model to leave out."""
    sample_indices = []
    sample_weights = []
    for aicc in target_aicc:
        _, weight = compute_akaike_weights(aicc)
        indices, weights = subsample_models(np.nan_to_num(weight))
        sample_indices.append(indices)
        sample_weights.append(weights / weights.sum())
    model_index = np.concatenate(sample_indices)
    target_index = np.arange(len(target_parameter)).repeat([len(indices) for indices in sample_indices])
    return ProfileMembers(
        target_index=target_index,
        weight=np.concatenate(sample_weights),
        problems=build_problems(parameterisation, [models[index] for index in model_index]),
        theta=estimates.theta[model_index],
        max_loglik=estimates.loglik[model_index],
        unconstrained=estimates.unconstrained[model_index, target_parameter[target_index]],
        information=take_rows(estimates.information, model_index),
        is_regular=estimates.is_regular[model_index],
    )


def extend_to_zero(limits: np.ndarray, support: np.ndarray, level: float) -> np.ndarray:
    """Extend `limits` (parameter, 2) to 0 where the models without the parameter outweigh one tail of the interval."""
    extended = np.column_stack([np.minimum(limits[:, 0], 0), np.maximum(limits[:, 1], 0)])
    return np.where(support[:, None] < (1 + level) / 2, extended, limits)
