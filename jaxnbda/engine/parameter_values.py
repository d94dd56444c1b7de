"""Validation of the parameter values that users give, and their conversion to theta."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real

import numpy as np

from jaxnbda.core.model.rate import LOG_ZERO
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import MAX_SD, RULE_KIND, S_KIND, SD_KIND, ParameterSpec, Transform
from jaxnbda.validation import require_known, validate_number

# The kinds of parameter that have no default value, and how a user can remove one from the model.
_ALTERNATIVES = {
    S_KIND: "leave its network out of the model",
    RULE_KIND: 'set transmission to "simple"',
    SD_KIND: "leave its term out of random",
}

# The unconstrained value that represents an infinite s or coefficient. Other rates are then lost in rounding.
INFINITE_UNCONSTRAINED_VALUE = 40.0


def get_free_names(parameterisation: Parameterisation, model: Model) -> tuple[str, ...]:
    """Return the names of the parameters that `model` has and does not fix."""
    fixed = dict(model.fixed)
    return tuple(spec.name for spec in parameterisation.table.get_model_parameters(model) if spec.name not in fixed)


def validate_parameter_mapping(parameters: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(parameters, Mapping):
        raise InputError(f'Give the parameters by name, as in {{"s:social": 4}}, not as {parameters!r}.')
    return dict(parameters)


def build_theta(parameterisation: Parameterisation, model: Model, parameters: Mapping[str, float]) -> np.ndarray:
    """Validate parameter values on the natural scale and convert them to theta.

    Args:
        parameterisation: A parameterisation of `model`.
        model: The source of fixed values, which `parameters` can override.
        parameters: Values by name. Each s, sd and parameter of a rule needs one unless it is fixed. Coefficients
            default to 0, and the baseline's scale and shape to 1.
    """
    table = parameterisation.table
    model_names = [spec.name for spec in table.get_model_parameters(model)]
    require_known(validate_parameter_mapping(parameters), model_names, "parameter", "parameters")
    defaults = {spec.name: 1.0 if spec.is_baseline else 0.0 for spec in table if spec.kind not in _ALTERNATIVES}
    values = {**defaults, **dict(model.fixed), **parameters}
    for spec in table:
        if spec.name not in values:
            raise InputError(f"Give a value of {spec.name!r}, or {_ALTERNATIVES[spec.kind]}.")
        _validate_value(spec, values[spec.name])

    unconstrained = parameterisation.to_unconstrained_scale(np.array([values[name] for name in table.names], float))
    unconstrained[table.rule_slice] = parameterisation.rules.replace_infinite_values(unconstrained[table.rule_slice])
    lowest_values = np.where(table.is_log_scale, LOG_ZERO, -INFINITE_UNCONSTRAINED_VALUE)
    substitutes = np.where(unconstrained > 0, INFINITE_UNCONSTRAINED_VALUE, lowest_values)
    unconstrained = np.where(np.isfinite(unconstrained), unconstrained, substitutes)
    return parameterisation.compute_theta(unconstrained, model.baseline == "gamma")


def _validate_value(spec: ParameterSpec, value: float) -> None:
    if spec.is_baseline:
        if validate_number(spec.name, value) == 0:
            raise InputError(f"{spec.name} must be above 0, not {value!r}.")
    elif spec.is_rule:
        if isinstance(value, bool) or not (isinstance(value, Real) and spec.lower <= value <= spec.upper):
            raise InputError(f"{spec.name} must be a number from {spec.lower:g} to {spec.upper:g}, not {value!r}.")
    elif spec.is_sd:
        validate_number(spec.name, value, minimum=0, maximum=MAX_SD)
    elif spec.transform is Transform.LOG:
        if value != np.inf:
            validate_number(spec.name, value, minimum=0)
    elif value not in (np.inf, -np.inf):
        validate_number(spec.name, value, minimum=-np.inf)
