"""The ratio or the difference of two s or two coefficients, with its standard error and profile limits."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxnbda.engine.constraints import build_problems
from jaxnbda.engine.estimates import SIDES, LocalGeometry, compute_local_geometry
from jaxnbda.engine.fitter import Inference, compute_critical_z
from jaxnbda.engine.multistart import ModelSetSearch
from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.profile_targets import ProfileTargets, build_members
from jaxnbda.engine.profiles import find_parameter_limits, find_profile_limits
from jaxnbda.engine.risk_sets import build_observed_risk_sets
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import format_s_name, join_network_term


class ContrastEstimate(NamedTuple):
    """A ratio or a difference on the natural scale."""

    estimate: float
    standard_error: float
    lower: float
    upper: float


def compute_contrast(
    optimiser: BatchOptimiser, model: Model, inference: Inference, first_index: int, second_index: int, kind: str
) -> ContrastEstimate:
    """Compare two s or two coefficients of one fit. The ratio of two coefficients is that of their rate ratios.

    Args:
        optimiser: The optimiser for the data.
        model: The model that was fitted.
        inference: Its fit to one replicate.
        first_index: The index of the first parameter in the parameter table.
        second_index: The index of the parameter by which it is divided, or which is subtracted from it.
        kind: "ratio" or "difference".
    """
    indices = [first_index, second_index]
    if optimiser.parameterisation.table.specs[first_index].is_s:
        pair = _ParameterPair(optimiser, model, inference, indices)
        return pair.compute_difference() if kind == "difference" else pair.compute_ratio()
    difference = _compute_coefficient_difference(optimiser, model, inference, indices)
    if kind == "difference":
        return difference
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp([difference.estimate, difference.lower, difference.upper])
    return ContrastEstimate(estimate=ratio, standard_error=ratio * difference.standard_error, lower=lower, upper=upper)


def _compute_coefficient_difference(
    optimiser: BatchOptimiser, model: Model, inference: Inference, indices: list[int]
) -> ContrastEstimate:
    parameterisation = optimiser.parameterisation
    estimates = inference.estimates
    units = parameterisation.natural_units[indices]
    # The search needs a functional of about unit length, whatever the units of the covariates.
    unit = units.max()
    functional = (units * [1, -1] / unit) @ parameterisation.functionals[indices]
    geometry = compute_local_geometry(estimates.information, functional[None, None])
    # Two infinite coefficients can have a finite difference, which only theta determines.
    difference = estimates.theta[0] @ functional
    standard_error = np.sqrt(geometry.variance.item())
    if geometry.is_flat.item():
        with np.errstate(invalid="ignore"):
            difference = (units * [1, -1] / unit) @ estimates.unconstrained[0, indices]
        standard_error = np.nan
    lower, upper = _find_functional_limits(optimiser, model, inference, functional, difference, is_log_scale=False)
    return ContrastEstimate(*(unit * np.array([difference, standard_error, lower, upper])))


def _find_functional_limits(
    optimiser: BatchOptimiser,
    model: Model,
    inference: Inference,
    functional: np.ndarray,
    estimate: float,
    *,
    is_log_scale: bool,
) -> np.ndarray:
    """Return the lower and the upper profile limit of `functional @ theta`, whose estimate is `estimate`."""
    side_count = len(SIDES)
    targets = ProfileTargets(
        functional=np.tile(functional, (side_count, 1)),
        is_baseline_scale=np.zeros(side_count, bool),
        is_log_scale=np.full(side_count, is_log_scale),
        side=np.array(SIDES),
        z=np.full(side_count, compute_critical_z(model)),
    )
    members = build_members(
        inference.problems, inference.estimates, np.zeros(side_count, int), np.full(side_count, estimate)
    )
    return find_profile_limits(optimiser, targets, members).unconstrained


class _ParameterPair:
    """Two s of one fit, and the log of their ratio, which is linear in theta."""

    def __init__(self, optimiser: BatchOptimiser, model: Model, inference: Inference, indices: list[int]) -> None:
        parameterisation = optimiser.parameterisation
        self._optimiser = optimiser
        self._model = model
        self._inference = inference
        self._estimates = inference.estimates
        self._indices = indices
        self._values = parameterisation.to_natural_scale(self._estimates.unconstrained)[0, indices]
        self._functionals = parameterisation.functionals[indices]

        first_unit, second_unit = parameterisation.natural_units[indices]
        self._ratio_unit = first_unit / second_unit
        self._ratio_functional = self._functionals[0] - self._functionals[1]
        self._ratio_geometry = self._compute_geometry(self._ratio_functional)
        self._is_ratio_flat = self._ratio_geometry.is_flat.item()
        self._log_ratio_at_theta = self._estimates.theta[0] @ self._ratio_functional

    def compute_ratio(self) -> ContrastEstimate:
        first, second = self._values
        # Two infinite s can have a finite ratio, which only theta determines.
        log_ratio = self._log_ratio_at_theta
        if self._is_ratio_flat:
            with np.errstate(divide="ignore", invalid="ignore"):
                log_ratio = np.log(first / second / self._ratio_unit)
        ratio = np.exp(log_ratio) * self._ratio_unit
        standard_error = np.nan if self._is_ratio_flat else ratio * np.sqrt(self._ratio_geometry.variance.item())

        log_limits = _find_functional_limits(
            self._optimiser, self._model, self._inference, self._ratio_functional, log_ratio, is_log_scale=True
        )
        lower, upper = np.exp(log_limits) * self._ratio_unit
        return ContrastEstimate(estimate=ratio, standard_error=standard_error, lower=lower, upper=upper)

    @np.errstate(divide="ignore", invalid="ignore")
    def compute_difference(self) -> ContrastEstimate:
        first, second = self._values
        difference = first - second
        if first == second == np.inf and not self._is_ratio_flat:
            # Two infinite s differ infinitely, unless their ratio is 1.
            difference = np.sign(self._log_ratio_at_theta + np.log(self._ratio_unit)) * np.inf
        standard_error = np.nan
        if np.isfinite(self._estimates.standard_error[0, self._indices]).all():
            gradient = np.nan_to_num(first * self._functionals[0] - second * self._functionals[1], posinf=0, neginf=0)
            standard_error = np.sqrt(self._compute_geometry(gradient).variance.item())
        lower, upper = self._find_difference_limits()
        return ContrastEstimate(estimate=difference, standard_error=standard_error, lower=lower, upper=upper)

    def _find_difference_limits(self) -> tuple[float, float]:
        """Find the limits from two reparameterised models, one for each sign of the difference.

        Since s_a a + s_b b = (s_a - s_b) a + s_b (a + b), a positive difference is the s of a in a model with the terms
        a and a|b. A negative difference is minus the s of b in a model with b and a|b.
        """
        original = self._optimiser.parameterisation
        terms = [original.table.specs[index].term for index in self._indices]
        other_terms = [term for term in self._model.networks if term not in terms]
        models = [replace(self._model, networks=(term, *other_terms, join_network_term(terms))) for term in terms]
        parameterisation = Parameterisation(original.study, models)
        statistics = build_observed_risk_sets(parameterisation, use_min_padding=True)
        optimiser = BatchOptimiser(parameterisation, statistics, self._optimiser.method)
        estimates = ModelSetSearch(optimiser, models).fit_models()

        # Deviance is measured from the maximum of the original model, which is at least that of either new model.
        deviance = 2 * np.maximum(self._estimates.loglik[0] - estimates.loglik, 0)
        squared_z = compute_critical_z(self._model) ** 2 - deviance
        model_index = np.flatnonzero(squared_z > 0)
        s_indices = np.array([parameterisation.table.get_index(format_s_name(term)) for term in terms])
        problems = build_problems(parameterisation, models)
        limits = find_parameter_limits(
            optimiser, problems, estimates, model_index, s_indices[model_index], np.sqrt(squared_z[model_index])
        )
        target_model = model_index.repeat(len(SIDES))
        sign = np.array([1, -1])[target_model]
        differences = parameterisation.to_natural_scale(limits.unconstrained, s_indices[target_model]) * sign
        return differences.min(), differences.max()

    def _compute_geometry(self, functional: np.ndarray) -> LocalGeometry:
        return compute_local_geometry(self._estimates.information, functional[None, None])
