"""The vector `theta` that is optimised for a set of models, and its relation to the parameters that users see.

Each parameter of the `ParameterTable` has a value on two scales. The *natural* scale is that of the model's formula.
The *unconstrained* value is the natural value divided by its unit, and for s and the baseline the log of that ratio.
The parameters of transmission rules have the maps of `core.numerics.bounds`.
Every unconstrained value except that of the baseline's scale is a linear functional of theta.

In shapes, `parameter` is an axis over the table and `theta` is an axis over the elements of theta.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import digamma

from jaxnbda.core.model import baseline
from jaxnbda.core.numerics.bounds import Bounds
from jaxnbda.data.diffusion import Diffusion
from jaxnbda.engine.rule_layout import RuleLayout
from jaxnbda.errors import InputError
from jaxnbda.specification.covariates import encode_covariates
from jaxnbda.specification.model import HOMOGENEOUS, Model
from jaxnbda.specification.parameters import ROLES, build_parameter_table, split_network_term, split_weighted_term
from jaxnbda.specification.random_effects import encode_groupings, stack_row_levels
from jaxnbda.specification.weights import apply_weights, get_common_weights, get_weights
from jaxnbda.study.study import Study

# Selects columns of a `parameter` axis.
ParameterIndex = int | slice | np.ndarray

ASOCIAL_ROUTE = 0
# The unit of a network's exposure is its typical value when this proportion of the individuals is informed.
_TYPICAL_INFORMED_PROPORTION = 0.25


class Parameterisation:
    """The layout of `theta`, which all models of a set share, and the maps between it and their parameters.

    Attributes:
        table: The parameters of all models.
        first_model: The source of the settings that all models share.
        theta_routes: The log weights of the routes: the asocial route, then `theta_social_routes`.
        theta_social_routes: The log weight of each network term.
        theta_coefficients: The coefficients of the standardised covariates.
        theta_log_shape: The index of the baseline's log shape, which exists only if `has_baseline`.
        theta_rule: The elements that belong to transmission rules, which `rules` describes.
        theta_log_sds: The log standard deviation of each random effect.
        groupings: The levels of each random effect.
        row_levels: The level of each row of `covariates` among those of all groupings, shape (grouping, row).
        covariates: Standardised covariates, shape (row, coefficient). The rows are those of every diffusion's
            individuals, followed by `zero_covariate_row`.
        zero_covariate_row: The row of an individual whose covariates are all 0 before standardisation.
        row_offsets: The first row of each diffusion, and the end of the last.
        applies_to_route: Whether a coefficient enters a route's log weight, shape (route, coefficient).
        exposure_units: The divisor of each route's exposure, shape (route,).
        time_unit: The divisor of times, which is the end of the longest diffusion.
        natural_units: The natural value of one unit of each parameter, shape (parameter,).
    """

    def __init__(self, study: Study, models: Sequence[Model]) -> None:
        if weights := get_common_weights(models):
            study = study.replace(apply_weights(study.diffusions, weights))
        self.study = study
        self.first_model = models[0]
        self.method = self.first_model.method
        self.ties = self.first_model.ties
        self.has_gamma_baseline = any(model.baseline == "gamma" for model in models)

        covariate_names = dict.fromkeys(name for role in ROLES for model in models for name in getattr(model, role))
        encoded = encode_covariates(study.diffusions, covariate_names, self.first_model.reference)
        self.table = build_parameter_table(models, encoded)
        self.names = self.table.names
        self.networks = self.table.networks
        self.is_log_scale = self.table.is_log_scale
        self.has_baseline = self.table.has_baseline
        self.route_count = 1 + len(self.networks)
        self.coefficient_count = len(self.table.coefficients)

        self.theta_routes = slice(0, self.route_count)
        self.theta_social_routes = slice(ASOCIAL_ROUTE + 1, self.route_count)
        self.theta_coefficients = slice(self.route_count, self.route_count + self.coefficient_count)
        self.theta_log_shape = self.theta_coefficients.stop
        self.rules = RuleLayout(study.diffusions, models, self.table, self.theta_log_shape + self.has_baseline)
        self.theta_rule = slice(self.rules.theta_parameters.start, self.rules.theta_stop)
        self.groupings = encode_groupings(study.diffusions, self.first_model.random)
        self.row_levels = stack_row_levels(self.groupings)
        self.theta_log_sds = slice(self.theta_rule.stop, self.theta_rule.stop + len(self.groupings))
        self.theta_size = self.theta_log_sds.stop

        row_counts = [len(diffusion.individuals.individual_index) for diffusion in study.diffusions]
        self.row_offsets = np.cumsum([0, *row_counts])
        self.zero_covariate_row = sum(row_counts)
        values = np.zeros((sum(row_counts), self.coefficient_count))
        for index, spec in enumerate(self.table.coefficients):
            values[:, index] = np.concatenate(encoded[spec.term][spec.label])
        covariate_sd = values.std(axis=0)
        covariate_sd[covariate_sd == 0] = 1
        self.covariates = (np.vstack([values, np.zeros(self.coefficient_count)]) - values.mean(axis=0)) / covariate_sd

        self.coefficient_roles = np.array([spec.kind for spec in self.table.coefficients], str)
        self.applies_to_route = np.empty((self.route_count, self.coefficient_count), bool)
        self.applies_to_route[ASOCIAL_ROUTE] = self.coefficient_roles != "social"
        self.applies_to_route[self.theta_social_routes] = self.coefficient_roles != "asocial"

        network_units = [_estimate_typical_exposure(study.diffusions, term) for term in self.networks]
        if self.rules.is_saturating:
            network_units = [1.0] * len(self.networks)
        self.exposure_units = np.array([1, *network_units])
        self.rule_design = self.rules.build_design(np.array(network_units))
        self.time_unit = max(map(_get_last_time, study.diffusions)) or 1.0
        self.natural_units = np.ones(len(self.table))
        self.natural_units[self.table.s_slice] = 1 / np.array(network_units)
        self.natural_units[self.table.rule_slice] = self.rules.natural_units
        self.natural_units[self.table.coefficient_slice] = 1 / covariate_sd
        if self.has_baseline:
            self.natural_units[self.table.scale_index] = self.time_unit

    @property
    def loglik_offset_per_event(self) -> float:
        """What converts the log-likelihood to the user's unit of time. Only that of continuous time is a density."""
        return -float(np.log(self.time_unit)) if self.method == "tada" else 0.0

    def build_design(self, route: np.ndarray, row: np.ndarray) -> np.ndarray:
        """Build the design for which `theta @ design` is the log weight of each `route` for the individual in `row`.

        Returns:
            Shape (theta, ...), where the other axes are those of `route` and `row` broadcast together.
        """
        route, row = np.broadcast_arrays(route, row)
        design = np.zeros((*row.shape, self.theta_size))
        design[..., self.theta_routes] = route[..., None] == np.arange(self.route_count)
        design[..., self.theta_coefficients] = self.covariates[row] * self.applies_to_route[route]
        return np.moveaxis(design, -1, 0)

    @cached_property
    def intercept_design(self) -> np.ndarray:
        """The functional for the log intercept: the asocial log weight at covariates of 0. Shape (theta,)."""
        return self.build_design(np.array(ASOCIAL_ROUTE), np.array(self.zero_covariate_row))

    @cached_property
    def zero_covariate_design(self) -> np.ndarray:
        """Each coefficient's factor in each route's log weight at covariates of 0. Shape (route, coefficient)."""
        return self.covariates[self.zero_covariate_row] * self.applies_to_route

    @cached_property
    def route_indicator(self) -> np.ndarray:
        """The direction that multiplies all rates by one factor: 1 for each route's log weight. Shape (theta,)."""
        indicator = np.zeros(self.theta_size)
        indicator[self.theta_routes] = 1
        return indicator

    @cached_property
    def functionals(self) -> np.ndarray:
        """The linear functional for each unconstrained value, shape (parameter, theta).

        The row of the baseline's scale is minus the log intercept, which at a given shape increases with the scale.
        """
        identity = np.eye(self.theta_size)
        social_routes = np.arange(self.route_count)[self.theta_social_routes]
        social_design = self.build_design(social_routes, np.array(self.zero_covariate_row))
        functionals = np.zeros((len(self.table), self.theta_size))
        functionals[self.table.s_slice] = social_design.T - self.intercept_design
        functionals[self.table.rule_slice] = identity[self.rules.theta_parameters]
        functionals[self.table.coefficient_slice] = identity[self.theta_coefficients]
        functionals[self.table.sd_slice] = identity[self.theta_log_sds]
        if self.has_baseline:
            functionals[self.table.scale_index] = -self.intercept_design
            functionals[self.table.shape_index] = identity[self.theta_log_shape]
        return functionals

    def compute_shape(self, theta: np.ndarray, is_gamma: np.ndarray | bool) -> np.ndarray:
        """Compute the baseline's shape from `theta` of shape (..., theta)."""
        return baseline.compute_shape(theta[..., self.theta_log_shape], is_gamma, np)

    def compute_log_intercept(
        self, log_scale: np.ndarray, theta: np.ndarray, is_gamma: np.ndarray | bool
    ) -> np.ndarray:
        """Compute the log intercept at which the baseline has `log_scale`, given the shape in `theta`."""
        return baseline.compute_log_intercept(log_scale, self.compute_shape(theta, is_gamma), is_gamma, np)

    def compute_unconstrained(self, theta: np.ndarray, is_gamma: np.ndarray) -> np.ndarray:
        """Compute the unconstrained values, shape (fit, parameter), from `theta` of shape (fit, theta)."""
        values = theta @ self.functionals.T
        if self.has_baseline:
            log_intercept = -values[:, self.table.scale_index]
            shape = self.compute_shape(theta, is_gamma)
            values[:, self.table.scale_index] = baseline.compute_log_scale(log_intercept, shape, is_gamma, np)
        return values

    def compute_jacobian(self, theta: np.ndarray, is_gamma: np.ndarray) -> np.ndarray:
        """Compute the Jacobian of `compute_unconstrained`, shape (fit, parameter, theta)."""
        jacobian = np.repeat(self.functionals[None], len(theta), axis=0)
        if self.has_baseline:
            scale_index = self.table.scale_index
            shape = self.compute_shape(theta, is_gamma)
            log_scale = self.compute_unconstrained(theta, is_gamma)[:, scale_index]
            jacobian[:, scale_index] /= shape[:, None]
            jacobian[:, scale_index, self.theta_log_shape] = -log_scale - is_gamma * digamma(shape + 1)
        return jacobian

    def compute_theta(self, unconstrained: Any, is_gamma: bool, xp: ModuleType = np) -> Any:
        """Invert `compute_unconstrained` for one fit, in the array namespace `xp`.

        In OADA the log intercept is arbitrary, and is set to 0.
        """
        table = self.table
        coefficients = unconstrained[table.coefficient_slice]
        # The asocial route's weight is 1, relative to the intercept.
        log_weights = xp.concatenate([xp.zeros(1), unconstrained[table.s_slice]])
        log_shapes = xp.zeros(0)
        if self.has_baseline:
            log_shapes = unconstrained[table.shape_index, None]
            shapes = baseline.compute_shape(log_shapes, is_gamma, xp)
            log_weights += baseline.compute_log_intercept(unconstrained[table.scale_index], shapes, is_gamma, xp)
        log_weights -= self.zero_covariate_design @ coefficients
        rule_values = xp.pad(
            unconstrained[table.rule_slice], (0, self.theta_rule.stop - self.rules.theta_parameters.stop)
        )
        return xp.concatenate([log_weights, coefficients, log_shapes, rule_values, unconstrained[table.sd_slice]])

    def to_natural_scale(self, unconstrained: np.ndarray, index: ParameterIndex = slice(None)) -> np.ndarray:
        """Convert unconstrained values of the parameters that `index` selects to the natural scale."""
        with np.errstate(over="ignore"):
            scaled = np.where(self.is_log_scale[index], np.exp(unconstrained), unconstrained)
            return self._map_rule_columns(Bounds.constrain, unconstrained, scaled, index) * self.natural_units[index]

    def to_unconstrained_scale(self, natural: np.ndarray, index: ParameterIndex = slice(None)) -> np.ndarray:
        """Invert `to_natural_scale`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = natural / self.natural_units[index]
            unconstrained = np.where(self.is_log_scale[index], np.log(scaled), scaled)
            return self._map_rule_columns(Bounds.unconstrain, scaled, unconstrained, index)

    def compute_natural_slope(self, natural: np.ndarray) -> np.ndarray:
        """Compute the derivative of `to_natural_scale` where it equals `natural`, shape (..., parameter)."""
        scaled = natural / self.natural_units
        slope = np.where(self.is_log_scale, scaled, 1)
        return self._map_rule_columns(Bounds.compute_slope, scaled, slope, slice(None)) * self.natural_units

    def _map_rule_columns(
        self, method: Callable[..., np.ndarray], values: np.ndarray, default: np.ndarray, index: ParameterIndex
    ) -> np.ndarray:
        """Return `method(bounds, values)` where `index` selects a rule's parameter, and elsewhere `default`."""
        for rule_index, bounds in self.rules.bounds.items():
            with np.errstate(invalid="ignore", over="ignore"):
                default = np.where(np.arange(len(self.table))[index] == rule_index, method(bounds, values), default)
        return default

    def convert_theta(self, source: Parameterisation, source_theta: np.ndarray) -> np.ndarray:
        """Return the theta that gives the same rates as `source_theta` gives in `source`.

        The two must parameterise the same model. The conversion never computes s, which may be 0 or infinite.
        """
        if source.names != self.names:
            unshared_names = ", ".join(sorted(set(self.names) ^ set(source.names)))
            raise InputError(
                f"{unshared_names} applies only to individuals that the cut-off excludes. "
                "Merge that level with another."
            )
        coefficients = self.table.coefficient_slice
        theta = source_theta.copy()
        theta[self.theta_coefficients] *= source.natural_units[coefficients] / self.natural_units[coefficients]
        source_offset = source.zero_covariate_design @ source_theta[self.theta_coefficients]
        offset = self.zero_covariate_design @ theta[self.theta_coefficients]
        theta[self.theta_routes] += source_offset - offset + np.log(self.exposure_units / source.exposure_units)
        if self.has_baseline:
            shape = np.exp(source_theta[self.theta_log_shape])
            theta[self.theta_routes] += shape * np.log(self.time_unit / source.time_unit)
        return theta


def _estimate_typical_exposure(diffusions: Sequence[Diffusion], term: str) -> float:
    """Estimate an individual's exposure through a network term. It sets only the unit in which s is optimised."""
    exposures = [
        strength * get_weights(diffusion, split_weighted_term(term)[1]).mean() * _TYPICAL_INFORMED_PROPORTION
        for diffusion in diffusions
        for network in split_network_term(term)
        for strength in _compute_mean_strengths(diffusion, network)
    ]
    positive_exposures = [exposure for exposure in exposures if exposure > 0]
    return float(np.mean(positive_exposures)) if positive_exposures else 1.0


def _compute_mean_strengths(diffusion: Diffusion, network: str) -> list[float]:
    """Compute an individual's mean total edge weight in each snapshot of `network` that the diffusion has."""
    if network in diffusion.networks:
        return [matrix.data.sum() / matrix.shape[0] for _, matrix in diffusion.networks[network]]
    return [len(diffusion.ids)] if network == HOMOGENEOUS else []


def _get_last_time(diffusion: Diffusion) -> float:
    return float(diffusion.end_time or diffusion.acquisition_time[diffusion.is_event].max(initial=0))
