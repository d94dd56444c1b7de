"""The result of a comparison of models."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.analyses.compare import averaging
from jaxnbda.analyses.compare.ranking import BEST_MODEL_INDEX, SE_COLUMN, SHARE_COLUMNS, RankedModels
from jaxnbda.analyses.compare.support import LABEL_COLUMNS
from jaxnbda.analyses.rate_ratios import add_rate_ratios
from jaxnbda.engine.attribution import compute_social_shares, rescale_to_own_diffusions
from jaxnbda.engine.constraints import ConstrainedProblems, build_problems
from jaxnbda.engine.estimates import Estimates
from jaxnbda.engine.fitter import compute_critical_z
from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.engine.profiles import ProfileLimits, find_parameter_limits
from jaxnbda.runtime import take_rows
from jaxnbda.study.study import Study

# At this ratio of standard errors, the threshold of a 95% inflated limit is over 400 log-likelihood units below the
# maximum, so the limit is uninformative.
MAX_SE_INFLATION = 15
# The maximum number of models whose shares are computed in one batch, which bounds the memory used.
SHARE_BATCH_SIZE = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(RankedModels):
    """A set of fitted models. `averaged`, `social_share` and `lower_limits` are computed on first access.

    Attributes:
        study: The study before its cut-off is applied.
    """

    study: Study
    _optimiser: BatchOptimiser
    _estimates: Estimates

    @cached_property
    def averaged(self) -> pd.DataFrame:
        table = self._average_estimates()
        indices = table.index.to_numpy()
        if self._has_limits and self._weight.any():
            conditional_limits = self._find_conditional_limits(indices)
            best_se = self.models[list(map(SE_COLUMN.format, table["parameter"]))].to_numpy(float)[BEST_MODEL_INDEX]
            with np.errstate(divide="ignore", invalid="ignore"):
                se_inflation = table["se"].to_numpy() / best_se
            inflated_limits = self._find_inflated_limits(indices, se_inflation)
        else:
            conditional_limits = np.full((len(indices), 2), np.nan)
            inflated_limits = np.full((len(indices), 2), np.nan)
        level = self._best_model.level
        extended_limits = averaging.extend_to_zero(conditional_limits, table["support"].to_numpy(), level)
        is_rule = np.array([self._parameter_table.specs[index].is_rule for index in indices], bool)
        table[["lower", "upper"]] = np.where(is_rule[:, None], conditional_limits, extended_limits)
        table[["inflated_lower", "inflated_upper"]] = inflated_limits
        table[["lower_if_included", "upper_if_included"]] = conditional_limits
        return add_rate_ratios(table.reset_index(drop=True))

    @cached_property
    def lower_limits(self) -> pd.DataFrame | None:
        """The lower limit of each s, and the share there, in each of the 200 best models that estimate it.

        It is None if `limits` was False, or if no model estimates an s.
        """
        parameterisation = self._optimiser.parameterisation
        s_slice = self._parameter_table.s_slice
        is_estimated = self._is_free[:, s_slice] & np.isfinite(self._estimates.loglik)[:, None]
        is_selected = is_estimated & (is_estimated.cumsum(axis=0) <= averaging.MAX_PROFILED_MODELS)
        if not (self._has_limits and is_selected.any()):
            return None
        network_index, model_index = np.nonzero(is_selected.T)
        parameter_index = np.arange(len(self._parameter_table))[s_slice][network_index]
        critical_z = compute_critical_z(self._best_model)
        limits = self._find_model_limits(model_index, parameter_index, critical_z, sides=(-1.0,))
        shares, _ = self._compute_shares(model_index, limits.theta)
        estimates = self._estimates.unconstrained[model_index, parameter_index]

        table = self.models.iloc[model_index].filter([*LABEL_COLUMNS, "weight"]).reset_index(drop=True)
        table.insert(0, "parameter", [self._parameter_table.names[index] for index in parameter_index])
        return table.assign(
            estimate=parameterisation.to_natural_scale(estimates, parameter_index),
            lower=parameterisation.to_natural_scale(limits.unconstrained, parameter_index),
            share_lower=shares[np.arange(len(network_index)), network_index],
            model=model_index + 1,
        )

    @cached_property
    def model_shares(self) -> pd.DataFrame:
        s_slice = self._parameter_table.s_slice
        model_index = np.flatnonzero(np.isfinite(self.models["aicc"]))
        share, share_all_events = self._compute_shares(model_index, self._estimates.theta[model_index])
        shares = (share, share_all_events, rescale_to_own_diffusions(self._optimiser.parameterisation, share))
        row_index, network_index = np.nonzero(self._has_parameter[model_index, s_slice])
        return pd.DataFrame(
            {
                "model": model_index[row_index] + 1,
                "parameter": np.array(self._parameter_table.names[s_slice], object)[network_index],
                **{name: values[row_index, network_index] for name, values in zip(SHARE_COLUMNS, shares, strict=True)},
            }
        )

    def _take_fits(self, indices: np.ndarray) -> dict[str, Any]:
        return {"_estimates": take_rows(self._estimates, indices)}

    @property
    def _has_limits(self) -> bool:
        return bool(self.run.settings["limits"])

    def _find_conditional_limits(self, parameter_indices: np.ndarray) -> np.ndarray:
        """Find the tail-area limits, shape (parameter, 2). They are NaN for a fixed or unaveraged parameter."""
        limits = np.full((len(parameter_indices), 2), np.nan)
        is_valid = ((self._is_free == self._has_parameter).all(axis=0) & self._is_averaged)[parameter_indices]
        limits[is_valid] = averaging.find_conditional_limits(
            self._optimiser,
            self.specifications,
            self._estimates,
            self.models["aicc"].to_numpy(),
            parameter_indices[is_valid],
        )
        return limits

    def _find_inflated_limits(self, parameter_indices: np.ndarray, se_inflation: np.ndarray) -> np.ndarray:
        """Find the best model's profile limits, shape (parameter, 2), with the critical z times `se_inflation`."""
        limits = np.full((len(parameter_indices), 2), np.nan)
        is_valid = self._is_free[BEST_MODEL_INDEX, parameter_indices] & (se_inflation < MAX_SE_INFLATION)
        if not is_valid.any():
            return limits
        parameter_index = parameter_indices[is_valid]
        model_index = np.full(len(parameter_index), BEST_MODEL_INDEX)
        critical_z = compute_critical_z(self._best_model) * se_inflation[is_valid]
        unconstrained = self._find_model_limits(model_index, parameter_index, critical_z).unconstrained
        natural = self._optimiser.parameterisation.to_natural_scale(unconstrained, parameter_index.repeat(2))
        limits[is_valid] = natural.reshape(-1, 2)
        return limits

    def _find_model_limits(
        self,
        model_index: np.ndarray,
        parameter_index: np.ndarray,
        critical_z: float | np.ndarray,
        sides: tuple[float, ...] = (-1.0, 1.0),
    ) -> ProfileLimits:
        """Find the profile limits of parameter `parameter_index[i]` in model `model_index[i]`, for each i."""
        problems = self._build_problems(model_index)
        estimates = take_rows(self._estimates, model_index)
        problem_index = np.arange(len(model_index))
        return find_parameter_limits(
            self._optimiser, problems, estimates, problem_index, parameter_index, critical_z, sides
        )

    def _compute_shares(self, model_index: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Compute the shares of model `model_index[i]` at `theta[i]`, for each i.

        Returns:
            The shares of the eligible events and of all events, shape (2, i, network). That of an unidentified s is 0,
            as its estimate is in the averages.
        """
        if len(model_index) == 0:
            return np.zeros((2, 0, len(self._parameter_table.networks)))
        batch_count = math.ceil(len(model_index) / SHARE_BATCH_SIZE)
        batches = [
            compute_social_shares(self._optimiser, self._build_problems(model_index[rows]), theta[rows])
            for rows in np.array_split(np.arange(len(model_index)), batch_count)
        ]
        is_identified = ~np.isnan(self._estimates.unconstrained[model_index, self._parameter_table.s_slice])
        return np.concatenate(batches, axis=1) * is_identified

    def _build_problems(self, model_index: np.ndarray) -> ConstrainedProblems:
        return build_problems(self._optimiser.parameterisation, [self.specifications[index] for index in model_index])
