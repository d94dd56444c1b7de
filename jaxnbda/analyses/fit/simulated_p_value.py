"""The simulated p-value of a fit: a parametric bootstrap of its likelihood-ratio test."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxnbda.analyses.fit.result import Fit, fit_model
from jaxnbda.engine.multistart import DEFAULT_RANDOM_START_COUNT
from jaxnbda.engine.replicated import compute_monte_carlo_p_values, compute_simulated_p_value, simulate_null_statistics
from jaxnbda.engine.simulated_test import REPLICATE_COUNTS, choose_replicate_count, has_unreliable_test, is_borderline
from jaxnbda.engine.statistics import compute_chi_squared_p_value
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.study.inclusion import is_inclusion_outcome_dependent
from jaxnbda.study.study import Study


def needs_simulated_test(result: Fit) -> bool:
    """Return whether the fit has a chi-squared test that is invalid, or too approximate to decide on."""
    if np.isnan(result.p_value):
        return False
    return is_inclusion_outcome_dependent(result.study) or bool(
        is_borderline(result._chi_squared_p_value, result.model)
    )


def run_simulated_test(result: Fit, *, replicates: int | None, seed: int, progress: bool) -> Fit:
    """Return `result` with its simulated p-value, or with the reason that it has none.

    Args:
        result: A fit that has a chi-squared p-value.
        replicates: The number of asocial diffusions, or None to choose it from the cost of a refit.
        seed: The seed of the simulation.
        progress: Whether to show a progress bar.
    """
    if replicates == 0:
        return replace(result, _simulation_error="replicates is 0.")
    replicate_count = _choose_default_replicate_count(result) if replicates is None else replicates
    if replicate_count == 0:
        reason = "refitting a study of this size is slow. To simulate anyway, give replicates (--replicates 999)."
        return replace(result, _simulation_error=reason)
    try:
        null_statistics = _simulate_statistics(result, replicate_count, seed=seed, progress=progress)
    except InputError as error:
        return replace(result, _simulation_error=str(error))
    return add_simulated_p_value(result, null_statistics, seed)


def add_simulated_p_value(result: Fit, null_statistics: np.ndarray, seed: int) -> Fit:
    """Return `result` with the p-value that `null_statistics` give.

    Args:
        result: The fit to the observed diffusions.
        null_statistics: The likelihood-ratio statistic of each asocial replicate, NaN where its fit failed.
        seed: The seed of those replicates, which is recorded in `run`.
    """
    valid_count = np.count_nonzero(np.isfinite(null_statistics))
    if valid_count == 0:
        return replace(result, _simulation_error="no simulated diffusion could be fitted.")
    p_value = compute_simulated_p_value(null_statistics, result._inference)
    summary = result.fit.assign(simulated_p_value=p_value, simulations=valid_count)
    if has_unreliable_test(result.model):
        summary = summary.assign(p_value=p_value, chi_squared_p_value=result._chi_squared_p_value)
    return replace(result, run=replace(result.run, seed=seed), fit=summary, _simulation_error="")


def compute_batch_p_values(study: Study, model: Model, statistic: np.ndarray, df: int) -> np.ndarray:
    """Return the p-value against asocial learning of each replicate of `study`, given its `statistic`.

    Where `fit` would replace the chi-squared p-value, all replicates share one simulation of the asocial fit to the
    events of `study`, and keep the larger of the two p-values. It is NaN if that fit is impossible.
    """
    p_values = np.array(compute_chi_squared_p_value(statistic, df))
    is_simulated = is_borderline(p_values, model) & has_unreliable_test(model)
    if not is_simulated.any():
        return p_values
    simulated_p_values = np.full(is_simulated.sum(), np.nan)
    if any(diffusion.is_event.any() for diffusion in study.included().diffusions):
        result = fit_model(study, model, solver="newton", starts=DEFAULT_RANDOM_START_COUNT, limits=False)
        # The simulation's error is common to the whole batch, so a larger batch needs a larger one.
        count = max(_choose_default_replicate_count(result), min(len(statistic), max(REPLICATE_COUNTS)))
        null_statistics = _simulate_statistics(result, count, seed=0, progress=False)
        simulated_p_values = compute_monte_carlo_p_values(null_statistics, statistic[is_simulated])
    p_values[is_simulated] = np.maximum(p_values[is_simulated], simulated_p_values)
    return p_values


def _simulate_statistics(result: Fit, replicate_count: int, *, seed: int, progress: bool) -> np.ndarray:
    return simulate_null_statistics(
        result.study,
        result.model,
        result._optimiser.parameterisation,
        result._inference,
        replicates=replicate_count,
        seed=seed,
        progress=progress,
    )


def _choose_default_replicate_count(result: Fit) -> int:
    # Under rule keep there is no other valid test, so the cost does not reduce the count.
    if is_inclusion_outcome_dependent(result.study):
        return max(REPLICATE_COUNTS)
    count = choose_replicate_count(result._optimiser, result._inference.problems)
    return max(count, min(REPLICATE_COUNTS)) if has_unreliable_test(result.model) else count
