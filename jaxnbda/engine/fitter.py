"""The fit of a model and its null model to every replicate, with optional profile limits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxnbda.engine.constraints import ConstrainedProblems, build_problems
from jaxnbda.engine.estimates import SIDES, Estimates, compute_estimates
from jaxnbda.engine.multistart import ModelSetSearch
from jaxnbda.engine.optimiser import BatchOptimiser, build_maximum_goal
from jaxnbda.engine.profiles import ProfileLimits, ProfileLimitStatus, find_parameter_limits
from jaxnbda.engine.starts import build_plain_starts
from jaxnbda.engine.statistics import compute_normal_quantile
from jaxnbda.runtime import put_rows, take_rows
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import is_s_parameter

# A profile can reach a higher maximum than any start did. The estimates and limits are then computed again from there,
# at most this many times.
MAX_REFITS = 4
# A smaller statistic is the solver's error at a maximum that the null model shares.
_MIN_LR_STATISTIC = 1e-7


class Inference(NamedTuple):
    """The fits of a model and its null model, with a row for each replicate.

    Attributes:
        problems: The problems of the model.
        estimates: Its fits.
        null_estimates: The fits of the null model.
        df: The difference in their numbers of free parameters.
        limits: The limits of the model's parameters, shape (replicate, parameter, side), or None if not requested.
    """

    problems: ConstrainedProblems
    estimates: Estimates
    null_estimates: Estimates
    df: int
    limits: ProfileLimits | None

    @property
    def statistic(self) -> np.ndarray:
        return compute_lr_statistic(self.estimates.loglik, self.null_estimates.loglik)


def compute_lr_statistic(loglik: np.ndarray, null_loglik: np.ndarray) -> np.ndarray:
    """Compute the likelihood-ratio statistic, which is exactly 0 for a maximum on the boundary."""
    statistic = 2 * (loglik - null_loglik)
    return np.where(statistic < _MIN_LR_STATISTIC, 0, statistic)


def has_asocial_test(model: Model) -> bool:
    """Return whether the asocial model is a proper submodel of `model`."""
    return bool(model.networks) and not any(is_s_parameter(name) for name, _ in model.fixed)


def compute_critical_z(model: Model) -> float:
    """Compute the two-sided normal critical value for `model.level`."""
    return compute_normal_quantile((1 + model.level) / 2)


def fit_with_null(optimiser: BatchOptimiser, models: Sequence[Model], *, starts: int, limits: bool) -> Inference:
    """Fit a model and its null model to every replicate.

    Args:
        optimiser: The optimiser for the data.
        models: The model, then its null model.
        starts: The maximum number of random starts.
        limits: Whether to find the profile limits of the model's free parameters.
    """
    replicate_count = optimiser.replicate_count
    all_estimates = ModelSetSearch(optimiser, models, random_starts=starts).fit_models()
    all_problems = build_problems(optimiser.parameterisation, models, replicate_count)
    free_counts = all_problems.is_free.sum(axis=1)
    problems = all_problems.take_rows(slice(replicate_count))
    estimates = take_rows(all_estimates, slice(replicate_count))
    profile_limits = None
    if limits:
        estimates, profile_limits = _find_limits_and_refit(
            optimiser, problems, estimates, compute_critical_z(models[0]), MAX_REFITS
        )
    return Inference(
        problems=problems,
        estimates=estimates,
        null_estimates=take_rows(all_estimates, slice(-replicate_count, None)),
        df=int(free_counts[0] - free_counts[-1]),
        limits=profile_limits,
    )


def _find_limits_and_refit(
    optimiser: BatchOptimiser, problems: ConstrainedProblems, estimates: Estimates, z: float, max_refits: int
) -> tuple[Estimates, ProfileLimits]:
    """Return `estimates` with any higher maxima that the profiles reach, and the limits of every free parameter."""
    shape = (*problems.is_free.shape, len(SIDES))
    limits = ProfileLimits(
        unconstrained=np.full(shape, np.nan),
        status=np.full(shape, ProfileLimitStatus.FAILED),
        theta=np.zeros((*shape, optimiser.parameterisation.theta_size)),
        exceeds_maximum=np.zeros(shape, bool),
    )
    problem_index, parameter_index = np.nonzero(problems.is_free & np.isfinite(estimates.loglik)[:, None])
    if not len(problem_index):
        return estimates, limits
    target_limits = find_parameter_limits(
        optimiser, problems, estimates, problem_index, parameter_index, z, stop_above_maximum=max_refits > 0
    )
    target_problem = problem_index.repeat(len(SIDES))
    target_side = np.tile(np.arange(len(SIDES)), len(problem_index))
    put_rows(limits, (target_problem, parameter_index.repeat(len(SIDES)), target_side), target_limits)

    is_higher = target_limits.exceeds_maximum
    if is_higher.any():
        starts = build_plain_starts(target_limits.theta[is_higher], target_problem[is_higher])
        maxima = optimiser.search(problems, starts, build_maximum_goal(problems))
        rows = np.unique(starts.problem_index)
        refit_problems = problems.take_rows(rows)
        refits = compute_estimates(optimiser, refit_problems, maxima)
        refits, refit_limits = _find_limits_and_refit(optimiser, refit_problems, refits, z, max_refits - 1)
        estimates = jax.tree.map(np.copy, estimates)
        put_rows(estimates, rows, refits)
        put_rows(limits, rows, refit_limits)
    return estimates, limits
