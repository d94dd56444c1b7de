"""Models as affine subspaces of theta, so that one compiled program can fit every model of a set."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnbda.core.model.rate import LOG_ZERO
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.runtime import take_rows
from jaxnbda.specification.model import Model
from jaxnbda.specification.transmission import SHARPNESS

# A functional whose projection has a smaller squared norm is constant on the subspace.
_MIN_SQUARED_NORM = 1e-20


class ConstrainedProblems(NamedTuple):
    """A batch of maximisation problems, each for one model and one replicate.

    Attributes:
        replicate_index: The replicate of the risk sets, shape (problem,).
        has_parameter: Whether the model has each parameter, shape (problem, parameter).
        is_free: Whether it has the parameter and does not fix it, shape (problem, parameter).
        is_route_active: Whether each route can have a positive weight, shape (problem, route).
        feasible_point: A theta that satisfies the linear constraints, shape (problem, theta).
        constraint_projector: The projector onto the directions that preserve them, shape (problem, theta, theta).
        projector: The projector onto the directions that are optimised. It also excludes the log intercept where the
            scale is fixed, and in OADA the common factor of all rates, which cancels.
        is_gamma: Whether the baseline is gamma, shape (problem,).
        fixed_log_scale: The unconstrained value of a fixed baseline scale, or NaN, shape (problem,).
    """

    replicate_index: np.ndarray
    has_parameter: np.ndarray
    is_free: np.ndarray
    is_route_active: np.ndarray
    feasible_point: np.ndarray
    constraint_projector: np.ndarray
    projector: np.ndarray
    is_gamma: np.ndarray
    fixed_log_scale: np.ndarray

    @property
    def size(self) -> int:
        return len(self.replicate_index)

    def take_rows(self, rows: np.ndarray | slice) -> ConstrainedProblems:
        return take_rows(self, rows)

    def repeat_for_replicates(self, replicate_count: int) -> ConstrainedProblems:
        """Return each problem once for every replicate, ordered by problem and then by replicate."""
        index, replicate_index = np.divmod(np.arange(self.size * replicate_count, dtype=np.int32), replicate_count)
        return self.take_rows(index)._replace(replicate_index=replicate_index)


def build_problems(
    parameterisation: Parameterisation, models: Sequence[Model], replicate_count: int = 1
) -> ConstrainedProblems:
    """Build a problem for each model and replicate, ordered by model and then by replicate."""
    table = parameterisation.table
    has_parameter = build_membership_matrix(parameterisation, models)
    fixed_values = build_fixed_value_matrix(parameterisation, models)

    is_element_used = np.ones((len(models), parameterisation.theta_size), bool)
    is_element_used[:, parameterisation.theta_social_routes] = (has_parameter & (fixed_values != 0))[:, table.s_slice]
    is_element_used[:, parameterisation.theta_coefficients] = has_parameter[:, table.coefficient_slice]
    is_element_used[:, parameterisation.theta_rule] = False
    is_element_used[:, parameterisation.rules.theta_parameters] = has_parameter[:, table.rule_slice]
    is_element_used[:, parameterisation.theta_log_sds] = (fixed_values != 0)[:, table.sd_slice]
    linear_values = parameterisation.to_unconstrained_scale(fixed_values)
    linear_values[:, table.rule_slice] = parameterisation.rules.replace_infinite_values(
        linear_values[:, table.rule_slice]
    )
    if table.has_baseline:
        is_element_used[:, parameterisation.theta_log_shape] = has_parameter[:, table.shape_index]
        # The scale is not linear in theta, so `project_to_feasible` and the kernel impose its value.
        fixed_log_scale = linear_values[:, table.scale_index].copy()
        linear_values[:, table.scale_index] = np.nan
        excluded_functional = np.isfinite(fixed_log_scale)[:, None] * parameterisation.intercept_design
    else:
        fixed_log_scale = np.full(len(models), np.nan)
        excluded_functional = is_element_used * parameterisation.route_indicator

    feasible_point, constraint_projector = _build_subspaces(parameterisation, is_element_used, linear_values)
    if parameterisation.rules.selector_index is not None:
        variant_indices = [parameterisation.rules.get_variant_index(model) for model in models]
        feasible_point[:, parameterisation.rules.selector_index] = variant_indices
    model_problems = ConstrainedProblems(
        replicate_index=np.zeros(len(models), np.int32),
        has_parameter=has_parameter,
        is_free=has_parameter & np.isnan(fixed_values),
        is_route_active=is_element_used[:, parameterisation.theta_routes],
        feasible_point=feasible_point,
        constraint_projector=constraint_projector,
        projector=_remove_direction(constraint_projector, excluded_functional),
        is_gamma=np.array([model.baseline == "gamma" for model in models]),
        fixed_log_scale=fixed_log_scale,
    )
    return model_problems if replicate_count == 1 else model_problems.repeat_for_replicates(replicate_count)


def build_membership_matrix(parameterisation: Parameterisation, models: Sequence[Model]) -> np.ndarray:
    """Return whether each model has each parameter, shape (model, parameter)."""
    specs = parameterisation.table.specs
    rows = [[spec.is_in_model(model) for spec in specs] for model in models]
    return np.array(rows, bool).reshape(len(models), len(specs))


def build_fixed_value_matrix(parameterisation: Parameterisation, models: Sequence[Model]) -> np.ndarray:
    """Return the natural value at which each model fixes each parameter, or NaN. The shape is (model, parameter)."""
    table = parameterisation.table
    values = np.full((len(models), len(table)), np.nan)
    for model_index, model in enumerate(models):
        for name, value in model.fixed:
            if name != SHARPNESS:
                values[model_index, table.get_index(name)] = value
    return values


def build_free_matrix(parameterisation: Parameterisation, models: Sequence[Model]) -> np.ndarray:
    """Return whether each model estimates each parameter, shape (model, parameter)."""
    is_fixed = ~np.isnan(build_fixed_value_matrix(parameterisation, models))
    return build_membership_matrix(parameterisation, models) & ~is_fixed


def project_to_feasible(
    parameterisation: Parameterisation, problems: ConstrainedProblems, theta: np.ndarray
) -> np.ndarray:
    """Return the point nearest to each row of `theta` that satisfies the constraints of its problem."""
    theta = problems.feasible_point + _multiply_rows(problems.constraint_projector, theta - problems.feasible_point)
    is_scale_fixed = np.isfinite(problems.fixed_log_scale)
    if is_scale_fixed.any():
        log_intercept = parameterisation.compute_log_intercept(
            problems.fixed_log_scale[is_scale_fixed], theta[is_scale_fixed], problems.is_gamma[is_scale_fixed]
        )
        functional = parameterisation.intercept_design[None].repeat(len(log_intercept), axis=0)
        theta[is_scale_fixed] = _move_to_value(
            theta[is_scale_fixed], problems.constraint_projector[is_scale_fixed], functional, log_intercept
        )
    return theta


def add_equality_constraint(
    problems: ConstrainedProblems,
    functional: np.ndarray,
    value: np.ndarray,
    is_baseline_scale: np.ndarray | bool = False,
) -> ConstrainedProblems:
    """Return the problems with the further constraint `functional @ theta == value`.

    Args:
        problems: The problems to constrain.
        functional: Shape (problem, theta).
        value: Shape (problem,).
        is_baseline_scale: Where true, `functional` is the scale's row of `Parameterisation.functionals`, and `value`
            constrains the log scale itself.
    """
    linear_functional = functional * ~np.asarray(is_baseline_scale)[..., None]
    return problems._replace(
        feasible_point=_move_to_value(problems.feasible_point, problems.constraint_projector, linear_functional, value),
        constraint_projector=_remove_direction(problems.constraint_projector, linear_functional),
        projector=_remove_direction(problems.projector, functional),
        fixed_log_scale=np.where(is_baseline_scale, value, problems.fixed_log_scale),
    )


def compute_profile_derivative(
    problems: ConstrainedProblems, functional: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """Compute the derivative of the profile log-likelihood of `functional`, by the envelope theorem.

    Args:
        problems: The problems without the constraint on `functional`.
        functional: Shape (problem, theta).
        gradient: The gradient at the maximum under that constraint, shape (problem, theta).
    """
    return dot_rows(compute_unit_step(problems.projector, functional), gradient)


def dot_rows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compute dot products along the last axis."""
    return np.einsum("...i,...i", left, right)


def _build_subspaces(
    parameterisation: Parameterisation, is_element_used: np.ndarray, linear_values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a feasible point and a projector for each model, with the finite `linear_values` as constraints."""
    point = np.where(is_element_used, 0, LOG_ZERO * parameterisation.route_indicator)
    point[:, parameterisation.theta_log_sds] = LOG_ZERO * ~is_element_used[:, parameterisation.theta_log_sds]
    projector = is_element_used[:, None] * np.eye(parameterisation.theta_size)
    is_constrained = np.isfinite(linear_values)
    for index in np.flatnonzero(is_constrained.any(axis=0)):
        rows = is_constrained[:, index]
        functional = np.broadcast_to(parameterisation.functionals[index], point[rows].shape)
        point[rows] = _move_to_value(point[rows], projector[rows], functional, linear_values[rows, index])
        projector[rows] = _remove_direction(projector[rows], functional)
    return point, projector


def _multiply_rows(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def compute_unit_step(projector: np.ndarray, functional: np.ndarray) -> np.ndarray:
    """Compute the shortest step in the range of `projector` that increases `functional` by 1, or 0 if there is none."""
    direction = _multiply_rows(projector, functional)
    squared_norm = dot_rows(direction, direction)[:, None]
    return np.divide(direction, squared_norm, out=np.zeros_like(direction), where=squared_norm > _MIN_SQUARED_NORM)


def _move_to_value(theta: np.ndarray, projector: np.ndarray, functional: np.ndarray, value: np.ndarray) -> np.ndarray:
    return theta + compute_unit_step(projector, functional) * (value - dot_rows(theta, functional))[:, None]


def _remove_direction(projector: np.ndarray, functional: np.ndarray) -> np.ndarray:
    """Restrict `projector` to the directions along which `functional` is constant."""
    unit_step = compute_unit_step(projector, functional)
    return projector - unit_step[:, :, None] * _multiply_rows(projector, functional)[:, None]
