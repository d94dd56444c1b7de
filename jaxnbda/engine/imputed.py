"""The imputations of a study as the replicates of one batch, and the pooling of their fits."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import fdtrc, stdtrit

from jaxnbda.core.model.stacked_study import StackedStudy
from jaxnbda.engine.averaged_limits import find_averaged_limits
from jaxnbda.engine.estimates import SIDES
from jaxnbda.engine.fitter import Inference, compute_critical_z
from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.profile_targets import build_members, build_targets
from jaxnbda.engine.risk_sets import SufficientStatistics, build_risk_sets
from jaxnbda.engine.study_arrays import Events, StudyArrays
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study

# A smaller proportion of variance between imputations counts as this, so that degrees of freedom are finite.
_MIN_VARIANCE_PROPORTION = 1e-5


@dataclass(frozen=True, eq=False, kw_only=True)
class ImputedStatistics(SufficientStatistics):
    """The statistics of all imputations. `design` and `risk_sets` are those of the first."""

    stacked_study: StackedStudy

    @property
    def study(self) -> Any:
        return self.stacked_study


class PooledEstimates(NamedTuple):
    """The result of Rubin's rules. Each array has the shape (parameter,)."""

    mean: np.ndarray
    standard_error: np.ndarray
    between_proportion: np.ndarray  # of the total variance


def build_imputed_optimiser(studies: Sequence[Study], model: Model) -> BatchOptimiser:
    """Build an optimiser with a replicate for each of `studies`, which differ only in the values of covariates."""
    parameterisation = Parameterisation(studies[0], [model])
    variants = [_adopt_covariates(parameterisation, Parameterisation(study, [model])) for study in studies]
    # Rows share a column only if they do in every imputation. The exposures are then the same in all.
    route_keys = np.stack([StudyArrays(variant).column_keys for variant in variants], axis=-1)
    flat_keys = route_keys.reshape(-1, len(variants))
    _, first_index, inverse = np.unique(flat_keys, axis=0, return_index=True, return_inverse=True)
    column_keys = first_index[inverse].reshape(len(route_keys), -1)
    events = [Events.from_diffusion(diffusion) for diffusion in parameterisation.study.diffusions]

    def build_statistics(variant: Parameterisation) -> SufficientStatistics:
        study_arrays = StudyArrays(variant)
        study_arrays.column_keys = column_keys
        return build_risk_sets(study_arrays, events)

    first = build_statistics(parameterisation)
    stacked_study = _stack_studies(first.study, (build_statistics(variant).study for variant in variants[1:]))
    repeated = {
        name: getattr(first, name).repeat(len(studies), axis=0)
        for name in ("total_exposure", "event_count", "loglik_offset")
    }
    return BatchOptimiser(parameterisation, ImputedStatistics(**(vars(first) | repeated), stacked_study=stacked_study))


def apply_rubins_rules(estimate: np.ndarray, standard_error: np.ndarray) -> PooledEstimates:
    """Pool arrays of shape (imputation, parameter) (Rubin 1987)."""
    with np.errstate(invalid="ignore", over="ignore"):
        between_variance = (1 + 1 / len(estimate)) * estimate.var(axis=0, ddof=1)
        total_variance = (standard_error**2).mean(axis=0) + between_variance
        return PooledEstimates(
            mean=estimate.mean(axis=0),
            standard_error=np.sqrt(total_variance),
            between_proportion=between_variance / total_variance,
        )


def pool_lr_statistics(statistics: np.ndarray, df: int) -> tuple[float, float, float]:
    """Return the statistic D2 of Li et al. (1991), the second df of its F distribution, and its p-value."""
    count = len(statistics)
    variance_increase = (1 + 1 / count) * np.sqrt(statistics).var(ddof=1)
    statistic = (statistics.mean() / df - variance_increase * (count + 1) / (count - 1)) / (1 + variance_increase)
    statistic = max(statistic, 0.0)
    denominator_df = df ** (-3 / count) * (count - 1) * (1 + 1 / max(variance_increase, _MIN_VARIANCE_PROPORTION)) ** 2
    return statistic, denominator_df, fdtrc(df, denominator_df, statistic)


def find_pooled_limits(optimiser: BatchOptimiser, inference: Inference, rows: np.ndarray, model: Model) -> np.ndarray:
    """Find the limits at which the mean tail area of the imputations' profiles is that of the confidence level.

    This is the combination of likelihood profiles of Heinze et al. (2013). The baseline's scale, which is not linear
    in theta, gets Rubin's interval on the log scale instead.

    Args:
        optimiser: The optimiser for all imputations.
        inference: Their fits.
        rows: The imputations to pool.
        model: The fitted model.

    Returns:
        The limits on the natural scale, shape (parameter, side). They are NaN for a parameter that is not free.
    """
    parameterisation = optimiser.parameterisation
    table = parameterisation.table
    estimates = inference.estimates
    is_profiled = inference.problems.is_free[0].copy()
    limits = np.full((len(table), len(SIDES)), np.nan)
    if table.has_baseline:
        is_profiled[table.scale_index] = False
        pooled = apply_rubins_rules(estimates.unconstrained[rows], estimates.standard_error[rows])
        mean, standard_error, between_proportion = (values[table.scale_index] for values in pooled)
        df = (len(rows) - 1) / max(between_proportion, _MIN_VARIANCE_PROPORTION) ** 2
        limits[table.scale_index] = mean + np.array(SIDES) * standard_error * stdtrit(df, (1 + model.level) / 2)
    if is_profiled.any():
        target_parameter = np.flatnonzero(is_profiled).repeat(len(SIDES))
        sides = np.resize(SIDES, len(target_parameter))
        targets = build_targets(optimiser, target_parameter, sides, compute_critical_z(model))
        target_index = np.arange(len(target_parameter)).repeat(len(rows))
        member_rows = np.resize(rows, len(target_index))
        unconstrained = estimates.unconstrained[member_rows, target_parameter[target_index]]
        members = build_members(inference.problems, estimates, member_rows, unconstrained)
        members = members._replace(target_index=target_index, weight=members.weight / len(rows))
        limits[is_profiled] = find_averaged_limits(optimiser, targets, members).reshape(-1, len(SIDES))
    return parameterisation.to_natural_scale(limits.T).T


def _adopt_covariates(parameterisation: Parameterisation, source: Parameterisation) -> Parameterisation:
    """Return `parameterisation` with the covariates of `source`, standardised as its own are."""
    coefficients = parameterisation.table.coefficient_slice
    zero_row = parameterisation.zero_covariate_row
    values = (source.covariates - source.covariates[zero_row]) / source.natural_units[coefficients]
    variant = copy.copy(parameterisation)
    variant.covariates = values * parameterisation.natural_units[coefficients] + parameterisation.covariates[zero_row]
    return variant


def _stack_studies(first: Any, others: Iterable[Any]) -> StackedStudy:
    first_leaves, structure = jax.tree.flatten(first)
    stacks = [[leaf] for leaf in first_leaves]
    for study in others:
        for stack, leaf in zip(stacks, jax.tree.leaves(study), strict=True):
            stack.append(stack[0] if np.array_equal(leaf, stack[0]) else leaf)
    leaves = [np.stack(stack[:1] if all(leaf is stack[0] for leaf in stack) else stack) for stack in stacks]
    return StackedStudy(leaves=leaves, structure=structure)
